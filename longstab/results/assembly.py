"""A run becomes a Dataset."""

from __future__ import annotations

import json
import platform
import zlib
from collections.abc import Mapping
from functools import cache
from importlib.metadata import version
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

import longstab
from longstab._typing import Bools, Floats, Ints
from longstab.engine import Analysis
from longstab.engine.records import Reference, Run, side_by_side
from longstab.engine.settings import Settings
from longstab.models.errors import Errors
from longstab.panel import Panel
from longstab.results import kept, recorded
from longstab.results.event import event_arrays
from longstab.results.measures import measures
from longstab.results.observations import covariate_variables, panel_arrays
from longstab.results.values import plain_index
from longstab.results.variables import labelled
from longstab.statistics import align, align_references
from longstab.statistics.diagnostics import bic, nearly_empty

FORMAT_VERSION = 2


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


def identity(analysis: Analysis) -> dict[str, Any]:
    """All that decides an analysis's fits, but for the seed, as JSON values."""
    release = {"version": longstab.__version__, "format": FORMAT_VERSION}
    return {"data": analysis.digest(), **release, **recorded.as_json(analysis.settings())}


def pair_coordinates(subjects: pd.Index, representations: Any) -> dict[str, Any]:
    return {
        "subject_i": subjects.rename("subject_i"),
        "subject_j": subjects.rename("subject_j"),
        "representation_i": np.array(list(representations), str),
        "representation_j": np.array(list(representations), str),
    }


def _signature(attributes: Mapping[Any, Any]) -> dict[str, int]:
    settings = json.loads(attributes["settings"])
    # Without the outcome's range, so that its units change no variable.
    settings["schema"] = settings.get("schema", {}) | {"y_low": None, "y_high": None}
    return {"settings_key": zlib.crc32(json.dumps(settings).encode())}


def sign(ds: xr.Dataset) -> xr.Dataset:
    """Put one number in both the attributes and the variables. `xr.concat` keeps only the first result's attributes."""
    signature = _signature(ds.attrs)
    return ds.assign(labelled(signature)).assign_attrs(signature)


def _sized(ds: xr.Dataset) -> xr.Dataset:
    ds.attrs["sizes"] = json.dumps(dict(sorted(ds.sizes.items())))
    return ds


def stamp(ds: xr.Dataset) -> xr.Dataset:
    """Record the sizes that the statistics describe, by which a slice is noticed later, and `sign` the result."""
    return sign(_sized(ds))


def build(run: Run, truth: Ints | None = None) -> xr.Dataset:
    """The result of a run. The run's replicates are renumbered in place, and the result shares their arrays.

    ``truth`` holds each subject's known class as a code from 0, or -1 where it is unknown.
    """
    panel, boot, k = run.panel, run.replicates, run.settings.k
    references = _reference_arrays(list(run.references.values()), k)
    for m, (reference, fit) in enumerate(zip(references["labels"], run.references.values(), strict=True)):
        order = np.arange(boot.labels.shape[1])[:, None], align(boot.labels[m], reference, k)
        kept.renumber_rows(boot.parameters[m], fit.kept, order[1])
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
        "boot_parameters": side_by_side(list(boot.parameters), references["fit_parameters"].shape[1]),
        "restart_labels": run.restarts.labels,
        "restart_status": run.restarts.status,
        "grid_time": run.grid,
        "outlier": run.outlier,
        "truth": None if truth is None else np.asarray(truth),
        **panel_arrays(panel),
    }
    coordinates = _coordinates(panel, run.settings)
    coordinates |= {
        "replicate": np.arange(boot.labels.shape[1]),
        # With an index, `xr.concat` can pad the results of clusterers that have fewer parameters.
        "parameter": np.arange(references["fit_parameters"].shape[1]),
        **pair_coordinates(coordinates["subject"], run.references),
    }
    variables = labelled(measures(arrays, run.settings) | arrays) | covariate_variables(panel)
    # Signed as it is made: adding a variable afterwards would align all the others again.
    signature = _signature(attributes := provenance("stability", recorded.as_json(run.settings)))
    return _sized(xr.Dataset(variables | labelled(signature), coordinates, attributes | signature))


def build_fit(
    panel: Panel, outlier: Bools, grid: Floats, fit: Reference, errors: Errors | None, settings: Settings
) -> xr.Dataset:
    """The result of one fit. It has the variables of a run's reference, without the dimension ``representation``."""
    arrays: dict[str, Any] = (
        _reference_arrays([fit], settings.k) | {"grid_time": grid, "outlier": outlier} | panel_arrays(panel)
    )
    arrays["bic"] = bic(arrays["log_likelihood"], arrays["n_parameters"], int(np.sum(~outlier)))
    arrays["cluster_size"] = np.bincount(fit.labels, minlength=settings.k)[None]
    arrays["nearly_empty"] = nearly_empty(arrays["cluster_size"])
    if fit.kept:
        arrays |= kept.error_arrays([fit.kept.parameters], [errors], arrays["fit_parameters"].shape[1])
    variables = labelled(arrays) | covariate_variables(panel)
    ds = xr.Dataset(variables, _coordinates(panel, settings), provenance("fit", recorded.as_json(settings)))
    return stamp(ds.isel(representation=0))


def _coordinates(panel: Panel, settings: Settings) -> dict[str, Any]:
    return {
        "representation": np.array(list(settings.representations), str),
        "subject": plain_index(panel.ids),
        "cluster": np.arange(settings.k),
        "outcome": np.array(panel.schema.y, str),
        "left_out": plain_index(panel.left_out.index if len(panel.left_out) else panel.ids[:0]),
    }


def _padded(blocks: list[Floats], axis: int) -> Floats:
    """Stack arrays that differ in their number of features."""
    shape = np.max([block.shape for block in blocks], axis=0)
    stacked = np.full((len(blocks), *shape), np.nan)
    for target, block in zip(stacked, blocks, strict=True):
        target.swapaxes(0, axis)[: block.shape[axis]] = block.swapaxes(0, axis)
    return stacked


def _reference_arrays(fits: list[Reference], k: int) -> dict[str, Any]:
    labels = np.array([fit.labels for fit in fits], np.int8)
    former = align_references(labels, k)
    ordered, portraits = list(zip(fits, former, strict=True)), [fit.portrait for fit in fits]
    posterior = np.full((*labels.shape, k), np.nan)
    for target, (fit, old) in zip(posterior, ordered, strict=True):
        if fit.posterior is not None:
            target[:] = fit.posterior[:, old]
    features = _padded([each.features for each in portraits], axis=1)
    names = [[*each.feature_names, *[""] * (features.shape[2] - len(each.feature_names))] for each in portraits]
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
        "penalised": np.stack([each.penalised for each in portraits]),
        "mean_curve": np.stack([each.mean_curve for each in portraits]),
        "feature_curve": _padded([each.feature_curves for each in portraits], axis=0),
        **kept.kept_arrays([fit.kept for fit in fits], former),
        **event_arrays([fit.event for fit in fits], former),
    }
