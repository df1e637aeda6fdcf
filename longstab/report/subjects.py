"""The table of subjects: its first rows as text, and all of them packed for the page's script."""

from __future__ import annotations

import base64
import gzip
import json
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby

import numpy as np
import pandas as pd
import xarray as xr

from longstab._typing import Floats, Ints
from longstab.plotting.partition import Numbering, method_labels
from longstab.report.material import ReportInputs
from longstab.results import settings_of, sources, subjects
from longstab.results.names import cluster_names, is_named

PAGE = 25
MOST_ROWS = 100_000
MOST_BYTES = 3_000_000
GUIDES = {
    "stability": "The least stable come first. A sampling-limited subject is unsettled mainly by who else is in the "
    "sample, a flipping one by the representation, and a borderline one by the model's own doubt. “Freq.” is the "
    "share of replicates that gave the cluster shown.",
    "labels": "The least supported come first. Support is the share of replicates that gave the subject its label.",
    "fit": "The least certain come first. A posterior takes the model as true.",
}


@dataclass(frozen=True)
class TableColumn:
    group: str
    heading: str
    kind: str  # "text", "number" or "cluster"
    cells: list[str]


@dataclass(frozen=True)
class SubjectTable:
    """``packed`` is the cells of the first ``n_rows`` subjects by column, as JSON in gzip in base64."""

    guide: str
    columns: list[TableColumn]
    packed: str
    n_rows: int
    n_subjects: int

    @property
    def page(self) -> int:
        return min(PAGE, self.n_rows)

    @property
    def groups(self) -> list[tuple[str, int]]:
        return [(name, len(list(run))) for name, run in groupby(column.group for column in self.columns)]


def subject_table(material: ReportInputs) -> SubjectTable:
    ds = material.ds
    frame = subjects(ds).head(MOST_ROWS)
    columns = [_ids(frame.index, level) for level in range(frame.index.nlevels)]
    columns.append(
        TableColumn("", "cluster", "text" if is_named(ds) else "cluster", frame["label"].astype(str).tolist())
    )
    status = frame["status"].astype(str) if "status" in frame else pd.Series("", frame.index)
    flagged = (status + frame["outlier"].map({True: ", outlier", False: ""})).str.removeprefix(", ")
    if (flagged != "").any():
        columns.append(TableColumn("", "status", "text", flagged.tolist()))
    if not (posterior := frame.filter(regex="^posterior_")).columns.empty:
        columns.append(TableColumn("", "posterior", "number", _numbers(posterior.max(axis=1), 2)))
    columns.append(TableColumn("", "visits", "number", _numbers(frame["n_visits"], 0)))
    if material.found.is_given:
        guide = GUIDES["labels"]
        columns.append(TableColumn("", "support", "number", _numbers(frame["support"], 2)))
    elif material.found.stability:
        guide = GUIDES["stability"]
        if is_named(ds):
            names = cluster_names(ds.sel(material.partition.index))
            guide += f" By number, the clusters are: {'; '.join(f'{c}, {name}' for c, name in enumerate(names))}."
        columns += _of_replicates(ds, ds.indexes["subject"].get_indexer(frame.index))
    else:
        guide = GUIDES["fit"]
    n_rows = len(frame)
    while len(packed := _pack(columns, n_rows)) > MOST_BYTES:
        n_rows = int(0.95 * n_rows * MOST_BYTES / len(packed))
    return SubjectTable(guide, columns, packed, n_rows, ds.sizes["subject"])


def _of_replicates(ds: xr.Dataset, rows: Ints) -> Iterator[TableColumn]:
    for term, *_ in sources.terms(ds, settings_of(ds)):
        yield TableColumn("variance", term, "number", _numbers(ds[f"subject_{term}_variance"].values[rows], 3))
    frequencies = np.take_along_axis(ds["label_frequency"].values, ds["labels"].values[..., None], axis=-1)
    each = zip(method_labels(ds), Numbering(ds).labels, frequencies.reshape(-1, ds.sizes["subject"]), strict=True)
    for name, labels, frequency in each:
        yield TableColumn(name, "cluster", "cluster", _numbers(labels[rows], 0))
        yield TableColumn(name, "freq.", "number", _numbers(frequency[rows], 2))


def _ids(index: pd.Index, level: int) -> TableColumn:
    ids = index.get_level_values(level)
    return TableColumn("", str(ids.name), "number" if ids.dtype.kind in "iuf" else "text", list(map(str, ids.tolist())))


def _numbers(values: pd.Series | Floats | Ints, decimals: int) -> list[str]:
    return ["" if value != value else f"{value:.{decimals}f}" for value in values.tolist()]


def _pack(columns: list[TableColumn], n_rows: int) -> str:
    text = json.dumps([column.cells[:n_rows] for column in columns], separators=(",", ":"))
    return base64.b64encode(gzip.compress(text.encode(), 4, mtime=0)).decode()
