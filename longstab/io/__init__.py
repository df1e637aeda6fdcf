"""From files to frames."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from longstab.io.cells import Spelling, convert
from longstab.io.delimited import read_grid
from longstab.io.formats import TYPED, WORKBOOKS, load
from longstab.io.sheet import count_names, cut_table, rename
from longstab.panel.columns import as_names, listed, shown

__all__ = ["read"]


def read(
    path: str | os.PathLike[str],
    *,
    id: str | Sequence[str] | None = None,
    time: str | None = None,
    y: str | Sequence[str] | None = None,
    columns: str | Sequence[str] = (),
    sheet: str | None = None,
    sep: str | None = None,
    decimal: str | None = None,
    dayfirst: bool | None = None,
    na_values: str | Sequence[str] = (),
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
    columns : list of str, optional
        Further columns to match in that way, such as groups and covariates.
    sheet : str, optional
        The sheet of a workbook, or the data frame in an .RData file, if several could be meant.
    sep : str, optional
        The separator of a text file. By default tab, semicolon, bar, comma and space are considered.
    decimal : {".", ","}, optional
        The decimal mark. The other mark then separates thousands.
    dayfirst : bool, optional
        Whether ``01/02/2024`` is 1 February (True) or 2 January (False).
    na_values : list of str, optional
        Further spellings of a missing value, such as ``"-99"``.
    encoding : str, optional
        The encoding of a text file. The default is UTF-8, with or without a byte-order mark.

    Returns
    -------
    pandas.DataFrame
        ``attrs["unused_rows"]`` counts any rows of units, totals or notes, and a result reports them.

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
    roles = {
        str(name): role
        for role, names in [("a further column", columns), ("y", y), ("time", time), ("id", id)]
        for name in as_names(names)
    }
    suffix = file.suffix.lower()
    if suffix in TYPED:
        table = _choose(load(file), sheet, roles, lambda frame: [frame.columns])
        table = rename(table.set_axis(pd.RangeIndex(1, len(table) + 1)), roles)
    else:
        if suffix in WORKBOOKS:
            grid = _choose(load(file), sheet, roles, lambda cells: cells.head(100).to_numpy())
        else:
            grid, sep = read_grid(file, roles, sep, encoding)
        table = cut_table(grid, roles, sep)
    spelling = Spelling(sep, decimal, dayfirst, tuple(map(str, as_names(na_values))))
    return convert(table, roles, spelling, typed=suffix in TYPED)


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
