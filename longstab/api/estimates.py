"""A result's parameters, class curves and survival curves, as frames in the user's units."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import NamedTuple, cast

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike
from scipy.special import ndtri, stdtrit

from longstab._checks import check_choice, check_level
from longstab._typing import Bools, Floats
from longstab.api.stored import FittedModels
from longstab.clustering.method import Method, absent
from longstab.growth import GrowthMixture
from longstab.growth.event.weibull import Hazards, at_bounds
from longstab.mixture.estimates import PARTS, Estimate
from longstab.mixture.standard_errors import MAX_PARAMETERS, SamplingDistribution
from longstab.panel.times import scaled_times
from longstab.parameters import Parameters
from longstab.results.kept import blaming_the_file
from longstab.results.members import needs_model

BOUNDARY, UNDETERMINED = "on a boundary", "not determined"
NO_LIKELIHOOD, TOO_LARGE = "no likelihood", f"over {MAX_PARAMETERS} parameters"
BEFOREHAND = "adjusted beforehand"


class _Uncertainty(NamedTuple):
    se: Floats
    determined: Bools
    reach: float  # Of an interval, in standard errors.


def _uncertainty(
    errors: SamplingDistribution | None, function: Callable[[Parameters], Floats], parameters: Parameters, level: float
) -> _Uncertainty:
    check_level(level)
    if errors is None:
        shape = function(parameters).shape[1:]
        return _Uncertainty(np.full(shape, np.nan), np.ones(shape, bool), np.nan)
    upper = (1 + level) / 2
    reach = ndtri(upper) if np.isinf(errors.df) else stdtrit(errors.df, upper)
    return _Uncertainty(*errors.of(function, parameters), float(reach))


def _chosen(stored: FittedModels, representation: str | None) -> str:
    if representation is None:
        return stored.names[0]
    check_choice("representation", representation, stored.names)
    return representation


def _replicate_sd(stored: FittedModels, name: str, function: Callable[[Parameters], Floats]) -> tuple[Floats, int]:
    """Over the replicates that have all their clusters, and the number of those."""
    values = np.concatenate([function(batch)[~absent(batch).any(axis=1)] for batch in stored.replicates(name)])
    return values.std(axis=0, ddof=1) if len(values) > 1 else np.full(values.shape[1:], np.nan), len(values)


def _adjusted_beforehand(method: Method) -> bool:
    """Then a likelihood of the features knows nothing of the uncertainty in the covariates' effects."""
    return method.input is method.encoding and bool(method.encoding.adjustments)


def _estimates(method: Method, parameters: Parameters) -> list[Estimate]:
    before = method.encoding.covariate_estimates(parameters) if _adjusted_beforehand(method) else ()
    return sorted([*method.estimates(parameters), *before], key=lambda each: PARTS.index(each.part))


@blaming_the_file()
def parameters(ds: xr.Dataset, representation: str | None = None, level: float = 0.95, **own: object) -> pd.DataFrame:
    """See ``ds.longstab.parameters``."""
    needs_model(ds, "parameters")
    stored = FittedModels(ds, **own)
    name = _chosen(stored, representation)
    method, fitted, errors = stored.method(name), stored.reference(name), stored.errors(name)
    rows = _estimates(method, fitted)

    def values(parameters: Parameters) -> Floats:
        columns = [row.values for row in _estimates(method, parameters)][: len(rows)]
        return np.column_stack(np.broadcast_arrays(*columns, parameters["class_size"][:, 0])[:-1])

    estimate, (se, determined, reach) = values(fitted)[0], _uncertainty(errors, values, fitted, level)
    empty = absent(fitted)[0]
    determined = determined & [row.cluster is None or not empty[row.cluster] for row in rows]
    at_bound = np.array([np.any(row.at_bound) for row in rows])
    without = NO_LIKELIHOOD if np.isnan(stored.ds["n_parameters"].values[stored.names.index(name)]) else TOO_LARGE
    before = [bool(errors) and _adjusted_beforehand(method) and row.part in ("curve", "covariate") for row in rows]
    flag = np.select([at_bound, ~determined, before], [BOUNDARY, UNDETERMINED, BEFOREHAND], "" if errors else without)
    estimate, se = np.where(flag == UNDETERMINED, np.nan, estimate), np.where(flag == "", se, np.nan)
    positive = np.array([row.positive for row in rows]) & (estimate > 0)
    factor = np.exp(np.minimum(reach * se / np.where(positive, estimate, np.inf), 700))
    frame = pd.DataFrame(
        {
            "part": [row.part for row in rows],
            "outcome": [row.outcome for row in rows],
            "cluster": pd.array([row.cluster for row in rows], "Int64"),
            "term": [row.term for row in rows],
            "estimate": estimate,
            "se": se,
            "low": np.where(positive, estimate / factor, estimate - reach * se),
            "high": np.where(positive, estimate * factor, estimate + reach * se),
            "flag": flag,
        }
    )
    frame.attrs["representation"] = name
    if "replicate" in stored.ds.dims:
        comparable = np.array([row.comparable for row in rows])
        sd, count = _replicate_sd(stored, name, values) if comparable.any() else (np.nan, 0)
        frame["replicate_sd"], frame.attrs["n_replicates"] = np.where(comparable, sd, np.nan), count
    return frame


def _followed(grid: Floats, class_curve: Floats, times: Floats) -> Bools:
    """``[cluster, outcome, time]``: whether a time is within one step of the grid from the class's follow-up."""
    known, step = ~np.isnan(class_curve), (grid[:, 1:2] - grid[:, :1]) * (1 + 1e-9)
    first = np.where(known, grid, np.inf).min(axis=2, keepdims=True)
    last = np.where(known, grid, -np.inf).max(axis=2, keepdims=True)
    return (first - step <= times) & (times <= last + step)


@blaming_the_file()
def curves(
    ds: xr.Dataset,
    times: ArrayLike | None = None,
    representation: str | None = None,
    level: float = 0.95,
    covariates: Mapping[str, object] | None = None,
    **own: object,
) -> pd.DataFrame:
    """See ``ds.longstab.curves``."""
    stored = FittedModels(ds, **own)
    name, schema = _chosen(stored, representation), stored.settings.schema
    method, fitted, grid = stored.method(name), stored.reference(name), stored.ds["grid_time"].values
    errors = None if covariates and _adjusted_beforehand(method) else stored.errors(name)
    if covariates is not None:
        method = replace(method, encoding=method.encoding.at_covariates(covariates))
    at = grid if times is None else np.tile(scaled_times(times, schema), (len(grid), 1))

    def values(parameters: Parameters) -> Floats:
        return method.curves(parameters, at)

    se, determined, reach = _uncertainty(errors, values, fitted, level)
    shown = _followed(grid, stored.ds["class_curve"].values[stored.names.index(name)], at)
    # A class of zeros alone has no finite curve on the link's scale, and a plain one on the outcome's.
    shown &= determined | np.array([[not family.from_sums] for family in stored.families])
    estimate, margin = np.where(shown, values(fitted)[0], np.nan), np.where(determined, reach * se, np.nan)
    ends = [family.interval(estimate[:, j], margin[:, j]) for j, family in enumerate(stored.families)]
    low, high = np.stack(ends, axis=2)
    columns = {"estimate": estimate, "low": low, "high": high}
    if "replicate" in stored.ds.dims:
        columns["replicate_sd"] = np.where(shown, _replicate_sd(stored, name, values)[0], np.nan)
    cluster, outcome, point = np.indices(estimate.shape).reshape(3, -1)
    time = at[outcome, point] if times is None else pd.Index(np.ravel(times))[point]
    keys = {"outcome": np.array(schema.y)[outcome]} if len(schema.y) > 1 else {}
    frame = pd.DataFrame(
        keys | {"cluster": cluster, "time": time} | {key: each.ravel() for key, each in columns.items()}
    )
    frame.attrs["representation"] = name
    return frame


def survival(
    ds: xr.Dataset,
    times: ArrayLike | None = None,
    representation: str | None = None,
    level: float = 0.95,
    covariates: Mapping[str, object] | None = None,
    **own: object,
) -> pd.DataFrame:
    """See ``ds.longstab.survival``."""
    stored = FittedModels(ds, **own)
    if "survival_time" not in stored.ds:
        raise ValueError("This result models no event. Use clusterer=longstab.GrowthMixture(event=('end', 'died')).")
    name, grid = _chosen(stored, representation), stored.ds["survival_time"].values
    at, fitted = grid if times is None else np.ravel(times), stored.reference(name)
    if at.dtype.kind not in "fiu":
        raise ValueError(f"times must be numbers, in the units of the event's own columns, not {times!r:.200}.")
    event = cast(GrowthMixture, stored.clusterer).event_model
    design = None if covariates is None else event.terms.at(covariates)[:, 1:]
    competing, ends = len(event.causes) > 1, np.clip(at, grid[0], grid[-1])

    def hazard(parameters: Parameters) -> Floats:
        """``[fit, class, cause, time]``: −log(1 − incidence), which for one cause is the cumulative hazard."""
        hazards = Hazards.of(parameters, design)
        if competing:
            return np.moveaxis(-np.log1p(-hazards.incidence(grid[0], ends) * (1 - 1e-15)), 1, -1)
        return np.moveaxis(hazards.between(grid[0], ends), 1, -1)

    def chance(cumulative: Floats) -> Floats:
        return -np.expm1(-cumulative) if competing else np.exp(-cumulative)

    se, determined, reach = _uncertainty(stored.errors(name), hazard, fitted, level)
    shown = determined & (grid[0] <= at) & (at <= grid[-1])
    cumulative = np.where(shown, hazard(fitted)[0], np.nan)
    # The interval is made for the log of the cumulative hazard, which keeps it between 0 and 1.
    factor = np.exp(np.minimum(reach * se / np.where(cumulative > 0, cumulative, np.inf), 300))
    factor[at_bounds(fitted)[0][0]] = np.nan
    low, high = np.sort([chance(cumulative * factor), chance(cumulative / factor)], axis=0)
    columns = {"estimate": chance(cumulative), "low": low, "high": high}
    if "replicate" in stored.ds.dims:
        spread = _replicate_sd(stored, name, lambda parameters: chance(hazard(parameters)))[0]
        columns["replicate_sd"] = np.where(shown, spread, np.nan)
    cluster, cause, point = np.indices(cumulative.shape).reshape(3, -1)
    keys = {"cluster": cluster} | ({"cause": np.array(event.causes)[cause]} if competing else {}) | {"time": at[point]}
    frame = pd.DataFrame(keys | {key: each.ravel() for key, each in columns.items()})
    frame.attrs["representation"] = name
    return frame
