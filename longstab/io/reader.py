"""Any table, by the kind of its file."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from numbers import Real
from pathlib import Path
from typing import Any

import pandas as pd

from longstab._checks import checks_names
from longstab.io.cells import Spelling, convert
from longstab.io.delimited import read_grid
from longstab.io.formats import TYPED, WORKBOOKS, load
from longstab.io.sheet import HEAD, count_names, cut_table, rename
from longstab.panel.codes import NaValues, as_codes
from longstab.panel.columns import as_names, listed, shown


@checks_names
def read(
    path: str | os.PathLike[str],
    *,
    id: str | Sequence[str] | None = None,
    time: str | Sequence[str | float] | None = None,
    y: str | Sequence[str] | None = None,
    columns: str | Sequence[str] = (),
    names: Sequence[str] | None = None,
    sheet: str | None = None,
    sep: str | None = None,
    decimal: str | None = None,
    dayfirst: bool | None = None,
    na_values: NaValues = None,
    encoding: str | None = None,
) -> pd.DataFrame:
    """Read a table from a text, Excel, Parquet, Feather, Stata, SPSS, SAS or R file.

    The file's extension gives its kind; any other extension is read as delimited text. What can be read in two ways,
    such as ``1,234`` or ``01/02/2024``, is settled by the rest of the file or by an option, and is otherwise an error.

    Parameters
    ----------
    path : str or path
        The file.
    id, time, y : str or list of str, optional
        The columns that will be analysed. They locate the header, match whatever its letter case and spacing, and
        come back under these names. Once `y` is given, other columns that cannot be converted stay text.
        "first:last" is a run of columns.
    columns : list of str, optional
        Further columns to match in that way, such as groups and covariates.
    names : list of str, optional
        The name of every column, for a text file or workbook that has no header.
    sheet : str, optional
        The sheet of a workbook, or the data frame or matrix in an .RData file, if several could be meant.
    sep : str, optional
        The separator of a text file. By default tab, semicolon, bar, comma and space are considered.
    decimal : {".", ","}, optional
        The decimal mark. The other mark then separates thousands.
    dayfirst : bool, optional
        Whether ``01/02/2024`` is 1 February (True) or 2 January (False).
    na_values : list of float or str, optional
        Codes for a missing value, such as ``[-99, "lost"]``. A number matches however it is spelt. ``[]`` tells an
        analysis of the frame that every value is real.
    encoding : str, optional
        The encoding of a text, SPSS, SAS or R file. The default is the one that the file states, or else UTF-8.

    Returns
    -------
    pandas.DataFrame
        ``attrs["unused_rows"]`` counts any rows of units, totals or notes, and a result reports them.
        ``attrs`` also hands `na_values` and `dayfirst` on to an analysis.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "chicks.csv")
    ...     _ = path.write_text("Feeding trial\\n\\nChick;Day;Weight\\n01;0;42,5\\n01;2;.\\n")
    ...     read(path, id="chick", time="day", y="weight")
      chick  day  weight
    0    01    0    42.5
    1    01    2     NaN
    """
    if decimal not in (None, ".", ","):
        raise ValueError(f"decimal must be '.' or ',', not {decimal!r}.")
    file = Path(path).expanduser()
    if not file.is_file():
        raise FileNotFoundError(f"{file} is a folder. Name a file in it." if file.is_dir() else f"No such file: {file}")
    # In a list of times, a number is the time itself.
    clocks = [time] if isinstance(time, Real) else [each for each in as_names(time) if not isinstance(each, Real)]
    roles = {
        str(name): role
        for role, given in [("a further column", columns), ("y", y), ("time", clocks), ("id", id)]
        for name in as_names(given)
    }
    codes, header = as_codes(na_values), [str(name) for name in as_names(names)]
    sought, suffix = {} if header else roles, file.suffix.lower()
    if suffix in TYPED:
        if header:
            raise ValueError(f"{file.name} names its own columns. Leave out `names`, which is for text and workbooks.")
        table = _choose(load(file, encoding), sheet, roles, lambda frame: [frame.columns])
        # Row names are the ids of a wide table, unless they only count its rows.
        subjects = None if isinstance(table.index, pd.RangeIndex) or table.index.name in table else table.index
        table = table.set_axis(pd.RangeIndex(1, len(table) + 1))
    else:
        if suffix in WORKBOOKS:
            grid = _choose(load(file, encoding), sheet, sought, lambda cells: cells.head(HEAD).to_numpy())
        else:
            grid, sep = read_grid(file, sought, sep, encoding)
        table, subjects = cut_table(grid, roles, sep, header), None
    table, roles = rename(table, roles)
    spelling = Spelling(sep, decimal, dayfirst, tuple(str(code).strip() for code in as_names(na_values)))
    frame = convert(table, roles, spelling, typed=suffix in TYPED)
    told = {"na_values": None if codes is None else list(codes), "dayfirst": dayfirst}
    frame.attrs |= {option: value for option, value in told.items() if value is not None}
    return frame if subjects is None else frame.set_axis(subjects)


def _choose(
    tables: dict[str, pd.DataFrame], sheet: str | None, roles: dict[str, str], headers: Callable[[pd.DataFrame], Any]
) -> pd.DataFrame:
    """The table that was asked for, or the only one that has the named columns."""
    if sheet is not None:
        if sheet not in tables:
            raise ValueError(f"The file has no sheet {shown(sheet)}. Its sheets are {listed(tables)}.")
        return tables[sheet]
    found = {name: count_names(headers(table), roles) for name, table in tables.items() if table.shape[1]}
    best = [name for name, count in found.items() if count == max(found.values())]
    if not best:
        raise ValueError("The file holds no table. Check the export that made it.")
    if len(best) > 1 and found[best[0]] == len(roles):
        raise ValueError(f"The data could be in any of {listed(best)}. Choose one with the option `sheet`.")
    return tables[best[0]]
