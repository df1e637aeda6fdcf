"""The table of subjects: its first rows as text, and all of them packed for the page's script."""

from __future__ import annotations

import base64
import gzip
import json
from dataclasses import dataclass

import pandas as pd
import xarray as xr

from longstab.results import subjects

PAGE = 25
MOST_ROWS = 100_000
MOST_BYTES = 3_000_000


@dataclass(frozen=True)
class Column:
    group: str
    heading: str
    kind: str  # "text", "number" or "cluster"
    cells: list[str]


@dataclass(frozen=True)
class Table:
    """``packed`` is the cells of the ``n_rows`` least stable subjects by column, as JSON in gzip in base64."""

    columns: list[Column]
    packed: str
    n_rows: int


def table(ds: xr.Dataset) -> Table:
    frame = subjects(ds).head(MOST_ROWS)
    columns = [_ids(frame.index, level) for level in range(frame.index.nlevels)]
    flags = frame["outlier"].map({True: ", outlier", False: ""})
    columns += [
        Column("", "status", "text", (frame["status"].astype(str) + flags).tolist()),
        Column("variance", "sampling", "number", _numbers(frame["sampling_variance"], 3)),
        Column("variance", "representation", "number", _numbers(frame["representation_variance"], 3)),
        Column("", "visits", "number", _numbers(frame["n_visits"], 0)),
    ]
    for name in ds["representation"].values.tolist():
        columns.append(Column(name, "cluster", "cluster", _numbers(frame[f"label_{name}"], 0)))
        columns.append(Column(name, "freq.", "number", _numbers(frame[f"frequency_{name}"], 2)))
    n_rows = len(frame)
    while len(packed := _pack(columns, n_rows)) > MOST_BYTES:
        n_rows = int(0.95 * n_rows * MOST_BYTES / len(packed))
    return Table(columns, packed, n_rows)


def _ids(index: pd.Index, level: int) -> Column:
    ids = index.get_level_values(level)
    return Column("", str(ids.name), "number" if ids.dtype.kind in "iuf" else "text", list(map(str, ids.tolist())))


def _numbers(values: pd.Series, decimals: int) -> list[str]:
    return ["" if value != value else f"{value:.{decimals}f}" for value in values.tolist()]


def _pack(columns: list[Column], n_rows: int) -> str:
    text = json.dumps([column.cells[:n_rows] for column in columns], separators=(",", ":"))
    return base64.b64encode(gzip.compress(text.encode(), 4, mtime=0)).decode()
