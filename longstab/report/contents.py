"""What the report says, section by section."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from longstab.report.figures import plots
from longstab.report.images import Picture, pictures
from longstab.report.material import ReportInputs
from longstab.reporting import document
from longstab.reporting.advice import WRITE_UP, next_step
from longstab.reporting.curves import cluster_tables
from longstab.reporting.details import details
from longstab.reporting.paper import tables
from longstab.reporting.paper.outside_tables import publishable
from longstab.reporting.summary import describe, headline

# A heading, and the names of its summaries, figures and tables, in order. One with none of them is left out.
OUTLINE = {
    "clusters": (
        "The clusters",
        [
            "clusters",
            "classes",
            "survival",
            "trajectories",
            "fit",
            "table survival",
            "table hazards",
            "table classification",
            "table parameters",
            "table baseline",
        ],
    ),
    "trust": (
        "How far to trust them",
        ["details", "agreement", "budget", "heatmaps", "flow_representations", "flow_clusterers", "subject"],
    ),
    "k": ("How many", ["table k", "each_k", "select_k", "summary select_k"]),
    "controls": ("Classes or a continuum", ["summary controls", "gap", "power"]),
    "predictors": ("Who is in which cluster", ["summary predictors", "table predictors"]),
    "external": ("Outside evidence", ["table effects", "external", "summary external"]),
    "replicate": ("In another cohort", ["table replication", "replication", "summary replicate"]),
}
SHARED_DECIMALS, MOST_DECIMALS = 3, 6
LARGEST_PLAIN = 1e9


class PageTable(NamedTuple):
    title: str
    note: str
    headings: list[str]
    numeric: list[bool]
    rows: list[tuple[str, ...]]


Part = str | PageTable | Picture


class Section(NamedTuple):
    name: str
    heading: str
    parts: list[Part]


def finding(material: ReportInputs) -> dict[str, str]:
    """The short summary. Its next step is for the author, and is none once it is to write this page."""
    entries = headline(material.found, material.audience)
    if not material.subjects or next_step(material.found).name == WRITE_UP:
        del entries["Next"]
    return entries


def sections(material: ReportInputs, baseline: pd.DataFrame | None) -> list[Section]:
    frames = tables(material.ds, material.evidence) | ({} if baseline is None else {"baseline": baseline})
    if "baseline" in frames and not material.subjects:
        frames["baseline"] = publishable(frames["baseline"])
    audience = material.audience
    blocks = {"clusters": cluster_tables(material.found), "details": details(material.found, audience)}
    blocks |= {f"summary {name}": iter(describe(each, audience)) for name, each in material.evidence.items()}
    parts: dict[str, list[Part]] = {name: list(_parts(each)) for name, each in blocks.items()}
    parts |= {name: [picture] for name, picture in pictures(plots(material)).items()}
    parts |= {f"table {name}": [table(frame, name.capitalize())] for name, frame in frames.items()}
    every = (
        Section(name, heading, [part for each in contents for part in parts.get(each, [])])
        for name, (heading, contents) in OUTLINE.items()
    )
    return [section for section in every if section.parts]


def _parts(blocks: Iterable[document.Block]) -> Iterator[Part]:
    for block in blocks:
        match block:
            case document.Table(columns, caption):
                yield from filter(None, [caption])
                yield PageTable(
                    "", "", list(columns), [False] * len(columns), list(zip(*columns.values(), strict=True))
                )
            case document.Items(lines):
                yield from lines
            case document.Entry(heading, text):
                yield f"{heading}: {text}"
            case _:
                yield block


def table(frame: pd.DataFrame, title: str) -> PageTable:
    columns = [column for _, column in frame.items()]
    numeric = [column.dtype.kind in "fiu" for column in columns]
    cells = [
        _numbers(column) if is_numeric else _texts(column) for column, is_numeric in zip(columns, numeric, strict=True)
    ]
    title, note = frame.attrs.get("title", title), frame.attrs.get("note", "")
    return PageTable(title, note, list(map(str, frame.columns)), numeric, list(zip(*cells, strict=True)))


def _texts(column: pd.Series) -> list[str]:
    return ["" if pd.isna(value) else str(value) for value in column]


def _numbers(column: pd.Series) -> list[str]:
    """They come rounded. A column shares its decimals, but for the small numbers that need more."""
    values = column.to_numpy(float, na_value=np.nan)
    needed = [len(np.format_float_positional(value).partition(".")[2]) for value in values]
    # Posteriors that all round to 0 or 1 are still no counts.
    shared = min(max(needed, default=0), SHARED_DECIMALS) or SHARED_DECIMALS * (column.dtype.kind == "f")
    plain = (np.array(needed) <= MOST_DECIMALS) & (np.abs(values) < LARGEST_PLAIN)
    # Vast odds come with three digits, and zeros after the point would claim more.
    decimals = np.where((np.abs(values) >= 1000) & (values == values.round()), 0, np.maximum(needed, shared))
    forms = (f"z,.{own}f" if is_plain else ".3g" for own, is_plain in zip(decimals, plain, strict=True))
    cells = (format(value, form).replace("-", "−") for value, form in zip(values, forms, strict=True))
    return ["" if cell == "nan" else cell for cell in cells]
