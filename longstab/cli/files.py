"""Reading a command's input."""

from __future__ import annotations

import re
from argparse import Namespace
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import longstab
from longstab.cli import arguments
from longstab.cli.arguments import READING
from longstab.panel.columns import as_names, listed, shown
from longstab.panel.subjects import encode_ids, subject_ids

RESULT, SUBJECTS, REPORT, SUPPLEMENT = "result.nc", "subjects.csv", "report.html", "supplement.html"
EVIDENCE = {kind: f"{kind}.nc" for kind in arguments.EVIDENCE}


def given(args: Namespace, *names: str) -> dict[str, Any]:
    """The named options that the user gave. The rest are left out, so that the library's defaults hold."""
    return {name: value for name in names if (value := getattr(args, name, None)) is not None}


def columns(args: Namespace) -> dict[str, Any]:
    """id, time and y as far as they were given, with a single name not in a list."""
    named = given(args, "id", "time", "y")
    if len(times := named.get("time", ())) > 1:
        named["time"] = [float(each) if re.fullmatch(r"-?\d*\.?\d+", each) else each for each in times]
    return {role: names[0] if isinstance(names, list) and len(names) == 1 else names for role, names in named.items()}


def inputs(args: Namespace) -> list[Path]:
    """The files that a command reads, and must not replace."""
    return [Path(name).expanduser() for name in given(args, "file", "subject_data", "labels").values()]


def _evaluated(frame: pd.DataFrame, expression: str, option: str) -> pd.Series:
    """Evaluate an expression on the frame. Unlike in pandas, a comparison with a missing value is missing."""
    try:
        values = pd.Series(frame.eval(expression, local_dict={}, global_dict={}), frame.index)
    except Exception as error:  # pandas raises many kinds.
        raise ValueError(
            f"{option} cannot compute {expression!r}: {str(error).rstrip('.')}. The columns are {listed(frame, 30)}."
        ) from error
    names = {quoted or plain for quoted, plain in re.findall(r"`([^`]*)`|(\w+)", expression)}
    known = frame.loc[:, frame.columns.isin(names)].notna().all(axis=1)
    return values.astype(float).where(known) if values.dtype == bool and not known.all() else values


def _joined(frame: pd.DataFrame, subjects: pd.DataFrame, id: list[str]) -> pd.DataFrame:
    if twice := [name for name in subjects if name in frame and name not in id]:
        raise ValueError(f"Both FILE and --subject-data have the column {listed(twice)}. Rename or remove one.")
    subjects = subjects.dropna(subset=id)
    ids = subject_ids(subjects, id)
    if ids.has_duplicates:
        raise ValueError(f"--subject-data has several rows for subject {shown(ids[ids.duplicated()][0])}. Keep one.")
    codes, own_ids = encode_ids(frame, id)
    rows = np.append(ids.get_indexer(own_ids), -1)[codes]
    if (rows < 0).all():
        raise ValueError(f"None of the ids of --subject-data, such as {listed(ids[:3], 3)}, is in FILE.")
    own = subjects.drop(columns=id).reset_index(drop=True).reindex(rows).set_axis(frame.index)
    return frame.assign(**own)


def _in_order(visits: pd.Series, order: list[str]) -> pd.Categorical:
    visits = visits.map(str, na_action="ignore")
    if unknown := sorted(set(visits.dropna()) - set(order)):
        raise ValueError(f"--time-order lacks {listed(unknown)}, found in {shown(visits.name)}. Name every visit.")
    return pd.Categorical(visits, order, ordered=True)


def read(args: Namespace, named: dict[str, Any], others: Iterable[str]) -> pd.DataFrame:
    """FILE, with the columns of --subject-data and --define. Those that are `named`, and `others`, must be there."""
    order, measured, others = getattr(args, "time_order", None), dict(named), list(others)
    if order:
        if not isinstance(named.get("time"), str) or len(set(order)) < len(order):
            raise ValueError("--time-order needs one column as --time, and names each visit once.")
        # Visits such as "baseline", 1 and 2 are labels, which need not be numbers or dates.
        others.append(measured.pop("time"))
    id, subjects = list(map(str, as_names(named.get("id")))), pd.DataFrame()
    if args.subject_data:
        if not id:
            raise ValueError("--subject-data needs --id, the column that both files have.")
        subjects = longstab.read(args.subject_data, id=id, **given(args, "na_values", "decimal", "encoding"))
    elsewhere = {*subjects.columns, *dict(args.define or ())} - set(id)
    sought = {role: [name for name in as_names(names) if name not in elsewhere] for role, names in measured.items()}
    columns = [name for name in others if name not in elsewhere and name not in as_names(measured.get("y"))]
    frame = longstab.read(args.file, **sought, columns=columns, **given(args, *READING))

    if args.subject_data:
        frame = _joined(frame, subjects, id)
    for name, expression in args.define or ():
        frame[name] = _evaluated(frame, expression, "--define")
    if order:
        frame[named["time"]] = _in_order(frame[named["time"]], order)
    return frame


def selected(args: Namespace, frame: pd.DataFrame) -> pd.DataFrame:
    """The rows that meet --where. The result counts the others."""
    if args.where is None:
        return frame
    met = _evaluated(frame, args.where, "--where").fillna(0)
    if not met.isin([0, 1]).all() or not met.any():
        raise ValueError(f"--where needs a condition that some rows meet, such as 'years <= 2', not {args.where!r}.")
    kept = frame[met == 1]
    if n_unused := len(frame) - len(kept):
        kept.attrs["unused_rows"] = frame.attrs.get("unused_rows", {}) | {f"not {args.where}": n_unused}
    return kept


def result_file(path: Path) -> Path:
    return path / RESULT if path.is_dir() else path
