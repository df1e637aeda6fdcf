"""Find the table in a grid of cells: its header, its rows, and what surrounds them."""

from __future__ import annotations

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from longstab._typing import Bools
from longstab.io.cells import is_missing
from longstab.panel.columns import listed, no_such_column, parse_numbers, run_ends, shown, with_runs

# The header must be among this many rows at the top.
HEAD = 100

_NUMBER = re.compile(r"[-+−(]?[.,]?\d[\d.,\s]*(?:[eE][-+]?\d+)?\)?")
_TOTAL = re.compile(r"(?:grand |sub)?(?:totals?|sum|summe|gesamt|mean|average|median|sd|count):?", re.IGNORECASE)


def fold(name: Any) -> str:
    """A column name without its letter case and its way of separating words."""
    return re.sub(r"[\s_]+", " ", unicodedata.normalize("NFKC", str(name))).strip().casefold()


def count_names(rows: Iterable[Iterable[Any]], names: Iterable[str]) -> int:
    """The most of these names that any one row holds."""
    wanted = [fold(name) for name in names]
    folded = (set(map(fold, row)) for row in rows) if wanted else ()
    return max(
        (sum(name in row or bool(run_ends(name, row.__contains__)) for name in wanted) for row in folded), default=0
    )


def _place(name: str, header: list[str], roles: dict[str, str]) -> list[int]:
    exact = [i for i, label in enumerate(header) if label == name]
    return exact or [i for i, label in enumerate(header) if fold(label) == fold(name) and label not in roles]


def rename(table: pd.DataFrame, roles: dict[str, str]) -> tuple[pd.DataFrame, dict[str, str]]:
    """Strip the column names, spell the named ones as the user does, and give each column of a run its role."""
    header = [str(name).strip() for name in table.columns]
    names = header.copy()
    for name, role in roles.items():
        run = run_ends(name, lambda end: bool(_place(end, header, roles)))
        for end in run or [name]:
            if not (found := _place(end, header, roles)):
                raise no_such_column(end, role, header)
            if len(found) > 1:
                raise ValueError(
                    f"{shown(end)} could be any of the columns {listed(header[i] for i in found)}. "
                    "Spell it as in the file or, if they have the same name, rename one."
                )
            names[found[0]] = end
    each = {str(column): role for name, role in roles.items() for column in with_runs([name], names)}
    return table.set_axis(names, axis=1), each


def _filled(cells: pd.Series) -> Bools:
    codes, distinct = pd.factorize(cells)
    return np.array([*(bool(str(cell).strip()) for cell in distinct.to_numpy()), False])[codes]


def _is_number(cell: Any) -> bool:
    return bool(_NUMBER.fullmatch(str(cell).strip()))


def _over_numbers(cells: np.ndarray) -> Bools:
    """The columns in which the first row has a word, and the rows below have mostly numbers."""
    below = [[_is_number(cell) for cell in column if not is_missing(str(cell).strip())] for column in cells[1:].T]
    words = [any(map(str.isalpha, str(cell))) and not is_missing(str(cell).strip()) for cell in cells[0]]
    numbers = [_is_number(cell) for cell in cells[0]]
    return np.array([2 * sum(column) > len(column) for column in below]) & np.array(words) & ~np.array(numbers)


def _is_data(cells: np.ndarray, roles: dict[str, str]) -> bool:
    """Whether the first row is a subject's values. A wide header has numbers too, but in order, and beside a name."""
    row = [str(cell).strip() for cell in cells[0]]
    numbers = [cell for cell in row if _is_number(cell)]
    if not numbers or not row[0] or _over_numbers(cells).any():
        return False
    times = {name for name, role in roles.items() if role == "y"}
    if len(numbers) == len(row):
        numbered_columns = row == [str(i) for i in range(len(row))]
        return not (roles and (numbered_columns or len(times) == len(roles)))
    for label, column in zip(row, cells[(cells != cells[0]).any(axis=1)].T, strict=True):
        # S01 above S02, or "female" above more of the same.
        alike = (_shape(cell) == _shape(label) for cell in column)
        if label and not _is_number(label) and (is_missing(label) or any(alike)):
            return True
    values = pd.Index(parse_numbers(pd.Series(numbers).str.replace(",", "."))[0])
    alphabetical = numbers == sorted(numbers) and values[0] == values.min()
    in_order = values.is_monotonic_increasing or values.is_monotonic_decreasing or alphabetical
    return not (in_order and values.is_unique) and not times


def _shape(cell: Any) -> str:
    return re.sub(r"\d+", "0", str(cell).strip())


def _heads_numbers(cells: np.ndarray, named: Bools, usual: Bools) -> bool:
    """Whether the first row names most of the columns in use, and the very next row has numbers under its words."""
    if len(cells) < 2 or 2 * np.sum(named & usual) <= usual.sum():
        return False
    return bool(_over_numbers(cells[:2]).any()) and not _over_numbers(cells[1:]).any()


def _header_row(grid: pd.DataFrame, filled: Bools, roles: dict[str, str]) -> int:
    """The first row with most of the named columns or, failing that, with a name for each column in general use."""
    counts = [count_names([row], roles) for row in grid.head(HEAD).to_numpy()]
    usual = filled[: 10 * HEAD].mean(axis=0) > 0.5
    for row, named in enumerate(filled[:HEAD]):
        # Row names have no header: an empty first cell from pandas, one cell too few from R.
        from_r = row == 0 and len(filled) > 1 and named.sum() == usual.sum() - 1 > 2 and named[:-1].all()
        # A title or a row of group headings also leaves columns without a name, but no numbers follow at once.
        has_names = np.all(named[1:] | ~usual[1:]) or _heads_numbers(
            grid.iloc[row : row + HEAD].to_numpy(), named, usual
        )
        if counts[row] == max(counts) and (counts[row] or has_names or from_r):
            if _is_data(grid.iloc[row : row + HEAD].to_numpy(), roles):
                break
            return row
    raise ValueError(
        f"No header was found: the file starts with {listed(grid.iloc[0][filled[0]], 5)}. If it has none, name its "
        f"columns with the option `names`. A header must be among the first {HEAD} rows, and where its times "
        "are out of order or stand alone, y= must name them."
    )


def _under_names(grid: pd.DataFrame, names: Sequence[str]) -> pd.DataFrame:
    """A grid without a header, under one of the user's."""
    used = np.flatnonzero([_filled(cells).any() for _, cells in grid.items()])
    width = int(used.max(initial=-1)) + 1
    # A column may be empty throughout: a margin, or a visit that no one has had yet.
    if len(names) == len(used):
        grid = grid.take(used, axis=1)
    elif width <= len(names) < grid.shape[1]:
        grid = grid.iloc[:, : len(names)]
    elif len(names) != grid.shape[1] or width < len(names):
        raise ValueError(f"The file has {width} columns, but `names` has {len(names)}. It must name each, in order.")
    return pd.DataFrame(np.vstack([np.array(names, dtype=object), grid.to_numpy()]), range(len(grid) + 1))


def _rows_without_data(table: pd.DataFrame, header: list[str], filled: Bools) -> dict[int, str]:
    """The rows that repeat the header, give units below it, or hold totals or notes at the end."""
    cells = table.to_numpy()
    found = {}
    last = len(header) - 1
    for row in np.flatnonzero(cells[:, last] == header[last]).tolist():
        if list(cells[row]) == header:
            found[row] = "repeated header"
    numeric = np.array([np.mean([_is_number(cell) for cell in sample]) > 0.5 for sample in cells[:HEAD].T])
    words = np.array([not is_missing(str(cell).strip()) for cell in cells[0]]) & filled[0]
    starts_with_digit = any(str(cell).strip()[:1].isdigit() or _is_number(cell) for cell in cells[0])
    if np.any(words & numeric) and not starts_with_digit:
        found.setdefault(0, "row of units")
    for row in range(len(cells) - 1, max(len(cells) - HEAD, 0), -1):
        first = int(filled[row].argmax())
        label = str(cells[row, first]).strip()
        if _is_number(label) or np.count_nonzero(cells[:, first] == cells[row, first]) > 1:
            break
        if _TOTAL.fullmatch(label):
            found[row] = "row of totals"
        elif filled[row].sum() == 1 < len(header) and (numeric[first] or re.search(r"^\W|:|\s\w+\s", label)):
            found[row] = "note below the table"
        else:
            break
    return found


def cut_table(grid: pd.DataFrame, roles: dict[str, str], sep: str | None, names: Sequence[str]) -> pd.DataFrame:
    """The data rows under their column names, indexed by their row numbers in the file."""
    grid = _under_names(grid, names) if names else grid.set_axis(pd.RangeIndex(1, len(grid) + 1))
    filled = np.column_stack([_filled(cells) for _, cells in grid.items()])
    rows, columns = filled.any(axis=1), filled.any(axis=0)
    if not rows.any():
        raise ValueError("The file has only empty cells. Check the export that made it.")
    grid = grid.iloc[np.flatnonzero(rows), np.flatnonzero(columns)]
    filled = filled[rows][:, columns]
    top = 0 if names else _header_row(grid, filled, roles)
    if names and len(grid) > 2 and _over_numbers(grid.iloc[1:HEAD].to_numpy())[0]:
        raise ValueError(
            f"The file starts with {listed(grid.iloc[1][filled[1]], 5)}, which is a header or a title. "
            "Leave out `names`, which is for a file that starts with data."
        )
    if top == len(grid) - 1:
        raise ValueError("The file has a header but no rows of data. Check the export that made it.")
    columns = filled[top:].any(axis=0)
    named, filled = filled[top, columns], filled[top + 1 :, columns]
    header, table = list(grid.iloc[top].to_numpy()[columns]), grid.iloc[top + 1 :].take(np.flatnonzero(columns), axis=1)

    if sep and not named[-1]:
        if named[:-1].all() and filled[:, -1].mean() > 0.5 and table.iloc[:, 0].is_unique:
            # R's write.table() starts each row with its name, and the header with nothing.
            header, named = ["", *header[:-1]], np.roll(named, 1)
        elif sep in ", ":
            # The separator may be part of a value, and then the cells after it have moved.
            raise ValueError(
                f"Row {table.index[filled[:, -1]][0]} has more cells than the header has names. Name the last column, "
                f"or put quotes around values that contain {sep!r}, such as numbers with a decimal comma."
            )
    skipped = _rows_without_data(table, header, filled)
    data = np.ones(len(table), dtype=bool)
    data[list(skipped)] = False
    if sep == " " and not filled[data].all():
        raise ValueError(
            f"Row {table.index[data & ~filled.all(axis=1)][0]} has too few cells, and spaces do not show which one is "
            "missing. Write NA in its place."
        )
    table = table.set_axis([name if named[i] else f"Unnamed: {i}" for i, name in enumerate(header)], axis=1)
    if skipped:
        table = table[data]
        table.attrs["unused_rows"] = dict(Counter(skipped.values()))
    return table
