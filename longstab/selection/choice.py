"""The k that each criterion prefers."""

from __future__ import annotations

import numpy as np
import xarray as xr

from longstab.null_models.replicates import REPEATABLE
from longstab.statistics.sequential import LEVEL

CRITERIA = ("bic", "icl", "lrt", "relative_stability")


def best_k(ds: xr.Dataset) -> list[list[float]]:
    """The choices, by criterion and representation. One is NaN where its criterion could not be computed."""
    stable = [_most_stable(ds.isel(representation=m)) for m in range(ds.sizes["representation"])]
    return [*likelihood_choices(ds), stable]


def likelihood_choices(ds: xr.Dataset) -> list[list[float]]:
    """Those of the first three criteria."""
    fits = [ds.isel(representation=m) for m in range(ds.sizes["representation"])]
    return [
        [_lowest(fit["bic"]) for fit in fits],
        [_lowest(fit["icl"]) for fit in fits],
        [_last_rejection(fit["lrt_p_value"]) for fit in fits],
    ]


def _lowest(criterion: xr.DataArray) -> float:
    return float(criterion.idxmin("k"))


def _last_rejection(p_values: xr.DataArray) -> float:
    tests = p_values.values[1:]
    if np.isnan(tests[0]):
        return np.nan
    return float(p_values["k"][np.cumprod(tests <= LEVEL).sum()])


def _most_stable(fit: xr.Dataset) -> float:
    if not fit.sizes["panel"]:
        return np.nan
    repeatable = (fit["jaccard"].min("cluster") >= REPEATABLE) & ~fit["nearly_empty"]
    beyond = repeatable & (fit["ari"] > fit["control_ari"].max(["control", "panel"]))
    return _lowest(-fit["relative_stability"].where(beyond)) if beyond.any() else 1.0
