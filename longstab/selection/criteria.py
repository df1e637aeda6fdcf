"""The criteria of one fit, from its likelihood and its posterior probabilities, and the k that each prefers."""

from __future__ import annotations

from typing import Any

import numpy as np
import xarray as xr

from longstab._typing import Floats, Ints
from longstab.statistics import diagnostics
from longstab.statistics.sequential import LEVEL

CRITERIA = ("bic", "icl", "lrt", "relative_stability")


def information_criteria(log_likelihood: Any, n_parameters: Any, n_subjects: int) -> dict[str, Any]:
    """AIC, BIC and Sclove's (1987) sample-size adjusted BIC, of numbers or arrays."""
    return {
        "aic": -2 * log_likelihood + 2 * n_parameters,
        "bic": diagnostics.bic(log_likelihood, n_parameters, n_subjects),
        "sabic": -2 * log_likelihood + n_parameters * np.log((n_subjects + 2) / 24),
    }


def likelihood_criteria(
    log_likelihood: float, n_parameters: float, posterior: Floats, weights: Floats
) -> dict[str, Any]:
    """Those, ICL and relative entropy, from ``posterior[subject, cluster]`` of the fitted subjects."""
    criteria = information_criteria(log_likelihood, n_parameters, len(posterior))
    return criteria | {
        "log_likelihood": log_likelihood,
        "n_parameters": n_parameters,
        "icl": criteria["bic"] - 2 * np.sum(weights * np.log(posterior.max(axis=1))),
        "entropy": diagnostics.relative_entropy(posterior),
    }


def classification_criteria(posterior: Floats, labels: Ints, shares: Floats) -> dict[str, Floats]:
    """Each cluster's average posterior probability of assignment, and its odds of correct classification."""
    k = posterior.shape[1]
    own = np.take_along_axis(posterior, labels[:, None], axis=1)[:, 0]
    # An empty cluster has no APPA, and one without any doubt has infinite odds.
    with np.errstate(divide="ignore", invalid="ignore"):
        appa = np.bincount(labels, own, k) / np.bincount(labels, minlength=k)
        return {"appa": appa, "occ": appa / (1 - appa) * (1 - shares) / shares}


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
    """The largest k up to which every likelihood-ratio test rejects."""
    tests = p_values.values[1:]
    if np.isnan(tests[0]):
        return np.nan
    return float(p_values["k"][np.cumprod(tests <= LEVEL).sum()])


def _most_stable(fit: xr.Dataset) -> float:
    """Among the k that repeat, and do so better than any control, the one of highest relative stability. Else 1."""
    if not fit.sizes["panel"]:
        return np.nan
    repeatable = (fit["jaccard"].min("cluster") >= diagnostics.FAIRLY_STABLE) & ~fit["nearly_empty"]
    beyond = repeatable & (fit["ari"] > fit["control_ari"].max(["control", "panel"]))
    return _lowest(-fit["relative_stability"].where(beyond)) if beyond.any() else 1.0
