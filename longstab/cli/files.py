"""Reading a command's input."""

from __future__ import annotations

import re
from argparse import Namespace
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import pandas as pd

import longstab
from longstab.panel.columns import listed, shown

RESULT, SUBJECTS, REPORT = "result.nc", "subjects.csv", "report.html"
EVIDENCE = {kind: f"{kind}.nc" for kind in ("select_k", "controls", "external")}
READING = "names", "sheet", "sep", "decimal", "dayfirst", "na_values", "encoding"


def given(args: Namespace, *names: str) -> dict[str, Any]:
    """Those of these options that were given, so that the library's defaults hold for the rest."""
    return {name: value for name in names if (value := getattr(args, name, None)) is not None}


def columns(args: Namespace) -> dict[str, Any]:
    """id, time and y as far as they were given, with a single name not in a list."""
    named = given(args, "id", "time", "y")
    if len(times := named.get("time", ())) > 1:
        named["time"] = [float(each) if re.fullmatch(r"-?\d*\.?\d+", each) else each for each in times]
    return {role: names[0] if isinstance(names, list) and len(names) == 1 else names for role, names in named.items()}


def read(args: Namespace, named: dict[str, Any], others: Iterable[str]) -> pd.DataFrame:
    order, measured, others = getattr(args, "time_order", None), dict(named), list(others)
    if order:
        if not isinstance(named.get("time"), str) or len(set(order)) < len(order):
            raise ValueError("--time-order needs one column as --time, and names each visit once.")
        # Visits such as "baseline", 1 and 2 are labels, which need not be numbers or dates.
        others.append(measured.pop("time"))
    frame = longstab.read(args.file, **measured, columns=others, **given(args, *READING))
    if order:
        visits = frame[named["time"]].map(str, na_action="ignore")
        if unknown := sorted(set(visits.dropna()) - set(order)):
            raise ValueError(
                f"--time-order lacks {listed(unknown)}, found in {shown(named['time'])}. Name every visit."
            )
        frame[named["time"]] = pd.Categorical(visits, order, ordered=True)
    return frame


def result_file(path: Path) -> Path:
    return path / RESULT if path.is_dir() else path
