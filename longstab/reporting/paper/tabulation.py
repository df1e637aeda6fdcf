"""A table by its name, from whichever result holds it, and rounded for print."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from longstab._checks import check_choice, check_count, check_level
from longstab.api import as_fit, continuum
from longstab.reporting.paper import model_tables, outside_tables
from longstab.reporting.summaries import replicate
from longstab.results import kinds
from longstab.results.evidence import Evidence
from longstab.results.partition import Reported, reported
from longstab.results.verdicts import is_given, overlap

# Each table, and the kind of evidence that holds it.
TABLES = {
    "k": "select_k",
    "parameters": None,
    "classification": None,
    "survival": None,
    "hazards": None,
    "baseline": "external",
    "predictors": "predictors",
    "effects": "external",
    "replication": "replicate",
}


def table(
    ds: xr.Dataset,
    name: str | None,
    evidence: Evidence,
    *,
    representation: str | None = None,
    clusterer: str | None = None,
    data: pd.DataFrame | None = None,
    variables: Any = None,
    times: Any = None,
    level: float = 0.95,
    digits: int | None = 3,
) -> pd.DataFrame:
    """See ``ds.longstab.table``."""
    result = kinds.read(ds)
    name = "replication" if name is None and isinstance(result, kinds.Replication) else name
    if digits is not None:
        check_count("digits", digits, 0, 15)
    if isinstance(result, kinds.ContinuumResult) and name in (None, "continuum"):
        frame = continuum.table(result, times)
        return frame if digits is None else _rounded(frame, digits)
    check_choice("name", name, TABLES)
    assert name is not None
    if isinstance(result, kinds.Prediction) and name in ("classification", "baseline"):
        result, clusterer = kinds.read(as_fit(ds, representation, clusterer)), None
    check_level(level)
    own = reported(result.ds, representation, clusterer) if isinstance(result, kinds.WithFits) else None
    source = ds if result.kind == TABLES[name] else evidence.get(str(TABLES[name]))
    if own and source is not None and own.partition.representation in np.ravel(source["representation"]):
        representation = own.partition.representation

    if name == "baseline" and own and (variables is not None or source is None):
        frame = outside_tables.baseline_of_fit(own, data, variables, digits)
    elif source is not None:
        frame = _of_evidence(source, name, representation, level, digits)
    elif own and name not in ("effects", "replication"):
        frame = _of_fit(own, name, level, times)
    else:
        raise kinds.KINDS.get(str(TABLES[name]), kinds.WithFits).refusal(result, f"The table {name!r}")
    return frame if digits is None else _rounded(frame, digits)


def _of_evidence(
    source: xr.Dataset, name: str, representation: str | None, level: float, digits: int | None
) -> pd.DataFrame:
    if name == "replication":
        return replicate.table(source)
    if name == "k":
        return model_tables.k_table(source, representation)
    if name == "baseline":
        return outside_tables.baseline_of_external(source, representation, digits)
    return (outside_tables.effects if name == "effects" else outside_tables.predictors)(source, representation, level)


def _of_fit(own: Reported, name: str, level: float, times: Any) -> pd.DataFrame:
    makers = {
        "k": lambda: model_tables.one_k(own),
        "parameters": lambda: model_tables.parameters(own, level),
        "classification": lambda: model_tables.classification(own, level),
        "survival": lambda: model_tables.survival(own, times, level),
        "hazards": lambda: model_tables.hazards(own, level),
        "predictors": lambda: model_tables.membership(own, level),
    }
    return makers[name]()


def tables(ds: xr.Dataset, evidence: Evidence) -> dict[str, pd.DataFrame]:
    """All that a result of `stability` or `fit` and its evidence can give."""
    own = reported(ds)
    has_estimates, model = not is_given(ds) and model_tables.has_parameters(own), own.settings.model
    applies = {
        "k": "select_k" in evidence or bool(own.fit["log_likelihood"].notnull()),
        "parameters": has_estimates,
        "survival": has_estimates and bool(model.event_columns),
        "hazards": has_estimates and bool(model.hazard_formula),
        "classification": own.settings.k > 1 and isinstance(kinds.read(ds), kinds.WithSubjects),
        "baseline": "external" in evidence and evidence["external"].sizes["baseline"] > 0,
        "predictors": "predictors" in evidence or bool(own.settings.k > 1 and model.membership_formula),
        "effects": "external" in evidence,
        "replication": "replicate" in evidence,
    }
    return {name: table(ds, name, evidence) for name in TABLES if applies[name]}


def _rounded(frame: pd.DataFrame, digits: int) -> pd.DataFrame:
    """To so many decimals, or significant digits where that keeps more: a slope per day may be 0.0004."""

    def rounded(value: float, heading: str) -> float:
        value = overlap(value, digits) if "Jaccard" in heading and digits > 1 else value
        is_chance = heading.startswith("posterior") or heading.endswith("share")  # Its far digits say nothing.
        is_vast = heading.startswith("odds") and value > 10**digits
        significant = is_vast or (abs(value) < 1 and not is_chance)
        return float(f"{value:.{digits}g}") if significant else round(value, digits)

    floats = frame.select_dtypes("float").items()
    return frame.assign(**{str(name): [rounded(value, str(name)) for value in values] for name, values in floats})
