"""A panel as variables of a result, and back; and the digests by which results of other data are told apart."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from longstab._typing import Floats, Ints
from longstab.engine.settings import Settings
from longstab.panel.model import Curves, Panel, Schema
from longstab.results.values import from_json, to_json

COVARIATE = "observed_covariate_"

LENGTH = 16  # Hexadecimal digits. This guards against mistakes, and not against forgery.


def _joined(parts: list[Any]) -> Any:
    return parts[0] if len(parts) == 1 else np.concatenate(parts)


def _follow_up(panel: Panel) -> Floats:
    first, last = np.full(panel.n_subjects, np.inf), np.full(panel.n_subjects, -np.inf)
    for curves in panel.outcomes:
        seen = curves.n_visits > 0
        first[seen] = np.minimum(first[seen], curves.time[curves.offsets[:-1][seen]])
        last[seen] = np.maximum(last[seen], curves.time[curves.offsets[1:][seen] - 1])
    return np.maximum(last - first, 0)


def visit_counts(observed: Mapping[Any, Any], n_subjects: int) -> Ints:
    """Outcomes seen at one time share a visit. An older file's ``n_visits`` counts each, so users are shown this."""
    subject, outcome, time = (np.asarray(observed[f"observed_{name}"]) for name in ("subject", "outcome", "time"))
    if outcome.any():
        rows = pd.DataFrame({"subject": subject, "time": time})
        rows["repeat"] = rows.groupby([subject, time, outcome]).cumcount()
        subject = rows.drop_duplicates()["subject"].to_numpy()
    return np.bincount(subject, minlength=n_subjects)


def panel_arrays(panel: Panel) -> dict[str, Any]:
    positions = np.arange(panel.n_subjects, dtype=np.int32)
    sizes = [len(curves.y) for curves in panel.outcomes]
    arrays = {
        "follow_up": _follow_up(panel),
        "group": panel.groups,
        "stratum": panel.strata,
        "weight": panel.weights,
        "subject_position": positions,
        "observed_time": _joined([curves.time for curves in panel.outcomes]),
        "observed_value": _joined([curves.y for curves in panel.outcomes]),
        "observed_subject": _joined([np.repeat(positions, curves.n_visits) for curves in panel.outcomes]),
        "observed_outcome": np.repeat(np.arange(len(sizes), dtype=np.int16), sizes),
        "left_out_reason": panel.left_out.to_numpy(dtype=str),
        "n_unused_rows": sum(panel.unused_rows.values()),
    }
    return {"n_visits": visit_counts(arrays, panel.n_subjects), **arrays}


def covariate_variables(panel: Panel) -> dict[str, xr.Variable]:
    """Covariates by number, since a column's name may be none that netCDF allows. All but numbers become codes."""
    if panel.outcomes[0].covariates is None:
        return {}
    frame = pd.concat([curves.covariates for curves in panel.outcomes])
    variables = {}
    for number, (name, column) in enumerate(frame.items()):
        attrs = {"long_name": str(name)}
        if pd.api.types.is_numeric_dtype(column):
            values = column.to_numpy()
        else:
            levels = pd.Categorical(column)
            values = levels.codes
            attrs["levels"] = json.dumps([to_json(level) for level in levels.categories])
            attrs["type"] = "ordered" if levels.ordered else "category" if column.dtype == "category" else "plain"
        variables[f"{COVARIATE}{number}"] = xr.Variable("observation", values, attrs)
    return variables


def _covariate(variable: xr.Variable) -> Any:
    if "levels" not in variable.attrs:
        return variable.values
    levels = pd.Index([from_json(level) for level in json.loads(variable.attrs["levels"])], tupleize_cols=False)
    column = pd.Categorical.from_codes(variable.values, levels, ordered=variable.attrs["type"] == "ordered")
    return column.astype(column.categories.dtype) if variable.attrs["type"] == "plain" else column


def subject_index(ds: xr.Dataset, schema: Schema, dimension: str = "subject") -> pd.Index:
    """Ids under the name of the user's column. Several columns are joined, as their values are: "site/number"."""
    return ds.indexes[dimension].rename("/".join(schema.id) or dimension)


def read_panel(ds: xr.Dataset, settings: Settings) -> Panel:
    stored = [variable for name, variable in ds.variables.items() if str(name).startswith(COVARIATE)]
    covariates = pd.DataFrame({variable.attrs["long_name"]: _covariate(variable) for variable in stored})
    outcomes = []
    for outcome in range(ds.sizes["outcome"]):
        rows = ds["observed_outcome"].values == outcome
        visits = np.bincount(ds["observed_subject"].values[rows], minlength=ds.sizes["subject"])
        time, y = ds["observed_time"].values[rows], ds["observed_value"].values[rows]
        own = covariates[rows].reset_index(drop=True) if stored else None
        outcomes.append(Curves(np.append(0, np.cumsum(visits)), time, y, own))
    groups, strata, weights = (ds[name].values if name in ds else None for name in ("group", "stratum", "weight"))
    left_out = pd.Series(ds["left_out_reason"].values, subject_index(ds, settings.schema, "left_out"), dtype=object)
    ids = subject_index(ds, settings.schema)
    return Panel(ids, tuple(outcomes), settings.schema, groups, strata, left_out, settings.unused_rows, weights)


def data_fingerprint(panel: Panel) -> str:
    """Of the analysed subjects' ids, times and values. The order of the rows does not change it."""
    digest = hashlib.sha256("\0".join(map(str, panel.ids)).encode(errors="backslashreplace"))
    for curves in panel.outcomes:
        for values in curves.offsets, curves.time, curves.y:
            digest.update((values + 0.0).astype("<f8").tobytes())  # Adding zero turns -0.0 into 0.0.
    return digest.hexdigest()[:LENGTH]


def partition_fingerprints(ds: xr.Dataset) -> list[str]:
    """Of each reference partition in a result that has its subjects. Other numbers for the clusters change it."""
    partitions = ds["labels"].transpose(..., "subject").values.reshape(-1, ds.sizes["subject"]).astype(np.int8)
    return [hashlib.sha256(labels.tobytes()).hexdigest()[:LENGTH] for labels in partitions]
