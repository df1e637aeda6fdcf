"""Find the table in a grid of cells: its header, its rows, and what surrounds them."""

from __future__ import annotations

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from longstab._typing import Bools
from longstab.io.cells import is_missing
from longstab.panel.columns import listed, no_such_column, shown

# The header must be among this many rows at the top.
HEAD = 100

_NUMBER = re.compile(r"[-+−(]?[.,]?\d[\d.,\s]*(?:[eE][-+]?\d+)?\)?")
_TOTAL = re.compile(r"(?:grand |sub)?(?:totals?|sum|summe|gesamt|mean|average|median|sd|count):?", re.IGNORECASE)


def _fold(name: Any) -> str:
    """A column name without its letter case and its way of separating words."""
    return re.sub(r"[\s_]+", " ", unicodedata.normalize("NFKC", str(name))).strip().casefold()


def count_names(rows: Iterable[Iterable[Any]], names: Iterable[str]) -> int:
    """The most of these names that any one row holds."""
    wanted = [_fold(name) for name in names]
    folded = (set(map(_fold, row)) for row in rows) if wanted else ()
    return max((sum(name in row for name in wanted) for row in folded), default=0)


def rename(table: pd.DataFrame, roles: dict[str, str]) -> pd.DataFrame:
    """Strip the column names, and spell the named ones as the user does."""
    header = [str(name).strip() for name in table.columns]
    names = header.copy()
    for name, role in roles.items():
        found = [i for i, label in enumerate(header) if label == name] or [
            i for i, label in enumerate(header) if _fold(label) == _fold(name) and label not in roles
        ]
        if not found:
            raise no_such_column(name, role, header)
        if len(found) > 1:
            raise ValueError(
                f"{shown(name)} could be any of the columns {listed(header[i] for i in found)}. "
                "Spell it as in the file or, if they have the same name, rename one."
            )
        names[found[0]] = name
    return table.set_axis(names, axis=1)


def _filled(cells: pd.Series) -> Bools:
    codes, distinct = pd.factorize(cells)
    return np.array([*(bool(str(cell).strip()) for cell in distinct.to_numpy()), False])[codes]


def _is_number(cell: Any) -> bool:
    return bool(_NUMBER.fullmatch(str(cell).strip()))


def _header_row(grid: pd.DataFrame, filled: Bools, roles: dict[str, str]) -> int:
    """The first row with most of the named columns or, failing that, with a name for each column in general use."""
    counts = [count_names([row], roles) for row in grid.head(HEAD).to_numpy()]
    if max(counts) > 0:
        return int(np.argmax(counts))
    usual = filled[: 10 * HEAD].mean(axis=0) > 0.5
    for row, named in enumerate(filled[:HEAD]):
        # Row names have no header: an empty first cell from pandas, one cell too few from R.
        from_r = row == 0 and len(filled) > 1 and named.sum() == usual.sum() - 1 > 2 and named[:-1].all()
        if np.all(named[1:] | ~usual[1:]) or from_r:
            if all(map(_is_number, grid.iloc[row])):
                break
            return row
    raise ValueError(
        f"No header was found: the file starts with {listed(grid.iloc[0][filled[0]], 5)}. One of the first {HEAD} "
        "rows must name the columns."
    )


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


def cut_table(grid: pd.DataFrame, roles: dict[str, str], sep: str | None) -> pd.DataFrame:
    """The data rows under their column names, indexed by their row numbers in the file."""
    filled = np.column_stack([_filled(cells) for _, cells in grid.items()])
    rows, columns = filled.any(axis=1), filled.any(axis=0)
    if not rows.any():
        raise ValueError("The file has only empty cells. Check the export that made it.")
    grid = grid.set_axis(pd.RangeIndex(1, len(grid) + 1)).iloc[np.flatnonzero(rows), np.flatnonzero(columns)]
    filled = filled[rows][:, columns]
    top = _header_row(grid, filled, roles)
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
    table = rename(table[data] if skipped else table, roles)
    if skipped:
        table.attrs["unused_rows"] = dict(Counter(skipped.values()))
    return table
