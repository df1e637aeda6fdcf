"""A run becomes a Dataset."""

from __future__ import annotations

import json
import platform
import zlib
from dataclasses import asdict
from functools import cache
from importlib.metadata import version
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

import longstab
from longstab._typing import Floats, Ints
from longstab.engine.records import Reference, Run
from longstab.results.measures import measures
from longstab.results.observations import covariate_variables, panel_arrays
from longstab.results.values import plain_index
from longstab.results.variables import labelled
from longstab.statistics import align, align_references

FORMAT_VERSION = 1


@cache
def versions() -> dict[str, str]:
    """The versions of the software that decides a result."""
    packages = {name: version(name) for name in ("numpy", "scipy", "numba", "pandas", "xarray", "scikit-learn")}
    return {"longstab": longstab.__version__, "python": platform.python_version(), **packages}


def provenance(kind: str, settings: dict[str, Any]) -> dict[str, Any]:
    """The attributes of a result of any kind."""
    return {
        "kind": kind,
        "format_version": FORMAT_VERSION,
        "settings": json.dumps({**settings, "versions": versions()}),
    }


def pair_coordinates(subjects: pd.Index, representations: Any) -> dict[str, Any]:
    return {
        "subject_i": subjects.rename("subject_i"),
        "subject_j": subjects.rename("subject_j"),
        "representation_i": np.array(list(representations), str),
        "representation_j": np.array(list(representations), str),
    }


def sign(ds: xr.Dataset) -> xr.Dataset:
    """Put one number in both the attributes and the variables. `xr.concat` keeps only the first result's attributes."""
    settings = json.loads(ds.attrs["settings"])
    # Without the outcome's range, so that its units change no variable.
    settings["schema"] = settings.get("schema", {}) | {"y_low": None, "y_high": None}
    key = zlib.crc32(json.dumps(settings).encode())
    return ds.assign(labelled({"settings_key": key})).assign_attrs(settings_key=key)


def stamp(ds: xr.Dataset) -> xr.Dataset:
    """Record the sizes that the statistics describe, by which a slice is noticed later, and `sign` the result."""
    ds.attrs["sizes"] = json.dumps(dict(sorted(ds.sizes.items())))
    return sign(ds)


def build(run: Run, truth: Ints | None = None) -> xr.Dataset:
    """The result of a run. The run's replicates are renumbered in place, and the result shares their arrays.

    ``truth`` holds each subject's known class as a code from 0, or -1 where it is unknown.
    """
    panel, boot, k = run.panel, run.replicates, run.settings["k"]
    references = _reference_arrays(list(run.references.values()), k)
    for m, reference in enumerate(references["labels"]):
        order = np.arange(boot.labels.shape[1])[:, None], align(boot.labels[m], reference, k)
        boot.class_curves[m], boot.class_shares[m] = boot.class_curves[m][order], boot.class_shares[m][order]
        if run.restarts.labels.size:
            align(run.restarts.labels[m], reference, k)
    arrays = {
        "representation_weight": np.asarray(run.weights, float),
        **references,
        "boot_labels": boot.labels,
        "boot_counts": boot.counts,
        "fit_status": boot.status,
        "boot_class_curve": boot.class_curves,
        "boot_class_share": boot.class_shares,
        "restart_labels": run.restarts.labels,
        "restart_status": run.restarts.status,
        "grid_time": run.grid,
        "outlier": run.outlier,
        "truth": None if truth is None else np.asarray(truth),
        **panel_arrays(panel),
    }
    unused_rows = {reason: int(count) for reason, count in panel.unused_rows.items()}
    settings = {**run.settings, "schema": asdict(panel.schema), "unused_rows": unused_rows}
    subjects = plain_index(panel.ids)
    coordinates = {
        "representation": np.array(list(run.references), str),
        "subject": subjects,
        "replicate": np.arange(boot.labels.shape[1]),
        "cluster": np.arange(k),
        "outcome": np.array(panel.schema.y, str),
        "left_out": plain_index(panel.left_out.index if len(panel.left_out) else panel.ids[:0]),
        **pair_coordinates(subjects, run.references),
    }
    variables = labelled(measures(arrays, settings) | arrays) | covariate_variables(panel)
    return stamp(xr.Dataset(variables, coordinates, provenance("stability", settings)))


def _padded(blocks: list[Floats], axis: int) -> Floats:
    """Stack arrays that differ in their number of features."""
    shape = np.max([block.shape for block in blocks], axis=0)
    stacked = np.full((len(blocks), *shape), np.nan)
    for target, block in zip(stacked, blocks, strict=True):
        target.swapaxes(0, axis)[: block.shape[axis]] = block.swapaxes(0, axis)
    return stacked


def _reference_arrays(fits: list[Reference], k: int) -> dict[str, Any]:
    labels = np.array([fit.labels for fit in fits], np.int8)
    ordered = list(zip(fits, align_references(labels, k), strict=True))
    posterior = np.full((*labels.shape, k), np.nan)
    for target, (fit, old) in zip(posterior, ordered, strict=True):
        if fit.posterior is not None:
            target[:] = fit.posterior[:, old]
    features = _padded([fit.features for fit in fits], axis=1)
    names = [[*fit.feature_names, *[""] * (features.shape[2] - len(fit.feature_names))] for fit in fits]
    return {
        "labels": labels,
        "reference_status": np.array([fit.status for fit in fits], np.int8),
        "log_likelihood": np.array([fit.log_likelihood for fit in fits], float),
        "n_parameters": np.array([fit.n_parameters for fit in fits], float),
        "model_posterior": posterior,
        "class_share": np.stack([fit.class_shares[old] for fit, old in ordered]),
        "class_curve": np.stack([fit.class_curves[old] for fit, old in ordered]),
        "features": features,
        "feature_name": np.array(names, str),
        "penalised": np.stack([fit.penalised for fit in fits]),
        "mean_curve": np.stack([fit.mean_curve for fit in fits]),
        "feature_curve": _padded([fit.feature_curves for fit in fits], axis=0),
    }
