"""What the report says, section by section."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from itertools import groupby, zip_longest
from typing import NamedTuple

import numpy as np
import pandas as pd

from longstab.report.figures import plots
from longstab.report.images import Picture, pictures
from longstab.report.material import ReportInputs
from longstab.reporting.paper import tables
from longstab.results.headline import headline
from longstab.results.text import without_advice

# A heading, and the names of its summaries, figures and tables, in order. One with none of them is left out.
OUTLINE = {
    "clusters": (
        "The clusters",
        ["classes", "survival", "trajectories", "table classification", "table parameters", "table baseline"],
    ),
    "trust": (
        "How far to trust them",
        ["summary", "agreement", "budget", "heatmaps", "flow_representations", "flow_clusterers", "subject"],
    ),
    "k": ("How many", ["table k", "each_k", "select_k", "summary select_k"]),
    "controls": ("Classes or a continuum", ["summary controls", "gap", "power"]),
    "predictors": ("Who is in which cluster", ["summary predictors", "table predictors"]),
    "external": ("Outside evidence", ["table effects", "external", "summary external"]),
}
SHARED_DECIMALS, MOST_DECIMALS = 3, 6
LARGEST_PLAIN = 1e9


class Table(NamedTuple):
    title: str
    note: str
    headings: list[str]
    numeric: list[bool]
    rows: list[tuple[str, ...]]


Part = str | Table | Picture


class Section(NamedTuple):
    name: str
    heading: str
    parts: list[Part]


def finding(material: ReportInputs) -> dict[str, str]:
    """The summary's opening. Its next step is for the author, and is none once it is to write this page."""
    entries = headline(material.ds, material.evidence)
    if not material.subjects or ".report(" in entries["Next"]:
        del entries["Next"]
    return entries


def sections(material: ReportInputs, baseline: pd.DataFrame | None) -> list[Section]:
    frames = tables(material.ds, material.evidence) | ({} if baseline is None else {"baseline": baseline})
    parts: dict[str, list[Part]] = {name: [picture] for name, picture in pictures(plots(material)).items()}
    parts |= {f"table {name}": [table(frame, name.capitalize())] for name, frame in frames.items()}
    # The columns in these summaries would only repeat the tables.
    tabulated = "summary predictors", *([] if material.has_replicates else ["summary"])
    for name, text in _summaries(material).items():
        parts[name] = [each for each in summary_parts(text) if not (isinstance(each, Table) and name in tabulated)]
    every = (
        Section(name, heading, [part for each in contents for part in parts.get(each, [])])
        for name, (heading, contents) in OUTLINE.items()
    )
    return [section for section in every if section.parts]


def _summaries(material: ReportInputs) -> Mapping[str, str]:
    """Of the evidence, and of the result what follows the opening."""
    own = material.ds.longstab.summary(ids=material.subjects).partition("\n\n")[2]
    every = {"summary": own} | {f"summary {name}": each.longstab.summary() for name, each in material.evidence.items()}
    return {name: without_advice(text, material.evidence) for name, text in every.items()}


def summary_parts(summary: str) -> Iterator[str | Table]:
    """A summary has a paragraph on each line. It indents its lists, and its tables, whose columns two spaces part."""
    for indented, run in groupby(summary.splitlines(), lambda line: line.startswith(" ")):
        lines = list(run)
        ink = "".join("x" if "".join(place).strip() else " " for place in zip_longest(*lines, fillvalue=" "))
        columns = [slice(*found.span()) for found in re.finditer("x+( x+)*", ink)]
        if indented and len(columns) > 1:
            headings, *rows = (tuple(line[column].strip() for column in columns) for line in lines)
            yield Table("", "", list(headings), [False] * len(columns), rows)
        else:
            yield from (line.strip() for line in lines if line)


def table(frame: pd.DataFrame, title: str) -> Table:
    columns = [column for _, column in frame.items()]
    numeric = [column.dtype.kind in "fiu" for column in columns]
    cells = [
        _numbers(column) if is_numeric else _texts(column) for column, is_numeric in zip(columns, numeric, strict=True)
    ]
    title, note = frame.attrs.get("title", title), frame.attrs.get("note", "")
    return Table(title, note, list(map(str, frame.columns)), numeric, list(zip(*cells, strict=True)))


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
