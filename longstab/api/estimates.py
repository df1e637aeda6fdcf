"""A result's parameters, class shares, class curves and survival curves, as frames in the user's units."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, cast

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike
from scipy.special import ndtri, softmax, stdtr, stdtrit

from longstab._checks import check_choice, check_level
from longstab._typing import Bools, Floats, Ints
from longstab.api.stored import FittedModels
from longstab.clustering.method import Method, absent
from longstab.families.discrete import Binomial
from longstab.growth import GrowthMixture
from longstab.growth.event.weibull import Hazards, at_bounds
from longstab.growth.shares import LogitPart
from longstab.mixture.estimates import PARTS, Estimate
from longstab.mixture.standard_errors import MAX_PARAMETERS, SamplingDistribution
from longstab.panel.times import scaled_times
from longstab.parameters import Parameters
from longstab.results.members import needs_model
from longstab.results.stored_fits import blaming_the_file

BOUNDARY, UNDETERMINED = "on a boundary", "not determined"
NO_LIKELIHOOD, TOO_LARGE = "no likelihood", f"over {MAX_PARAMETERS} parameters"
BEFOREHAND = "adjusted beforehand"
TESTED = ("curve", "covariate", "membership", "hazard")  # The parts whose parameters may be zero.
IF_REAL = (
    "Tests of the classes' curves, and contrasts between them, hold only if the classes are real. Clustering makes "
    "its clusters differ."
)

Interval = Callable[[Floats, Floats], tuple[Floats, Floats]]  # From estimates and half-widths to the two limits.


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
    tested = np.array([row.part in TESTED for row in rows]) & (se > 0)
    statistic = np.abs(estimate) / np.where(tested, se, np.nan)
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
            "p_value": 2 * stdtr(errors.df if errors else np.inf, -statistic),
            "flag": flag,
        }
    )
    frame.attrs["representation"] = name
    if stored.settings.k > 1:
        frame.attrs["note"] = IF_REAL
    if "replicate" in stored.ds.dims:
        comparable = np.array([row.comparable for row in rows])
        sd, count = _replicate_sd(stored, name, values) if comparable.any() else (np.nan, 0)
        frame["replicate_sd"], frame.attrs["n_replicates"] = np.where(comparable, sd, np.nan), count
    return frame[[not np.any(row.fixed) for row in rows]].reset_index(drop=True)


def _followed(grid: Floats, class_curve: Floats, times: Floats) -> Bools:
    """``[cluster, outcome, time]``: whether a time is within one step of the grid from the class's follow-up."""
    known, step = ~np.isnan(class_curve), (grid[:, 1:2] - grid[:, :1]) * (1 + 1e-9)
    first = np.where(known, grid, np.inf).min(axis=2, keepdims=True)
    last = np.where(known, grid, -np.inf).max(axis=2, keepdims=True)
    return (first - step <= times) & (times <= last + step)


@dataclass(frozen=True, eq=False)
class _ClassCurves:
    """One method's class curves at some times, with what their intervals and their frame need."""

    stored: FittedModels
    name: str  # Of the representation.
    method: Method
    errors: SamplingDistribution | None
    level: float
    times: ArrayLike | None  # As the user gave them.
    at: Floats  # outcome, time
    statistic: str | None  # By default, each family's own.

    @classmethod
    def of(
        cls,
        stored: FittedModels,
        times: ArrayLike | None,
        representation: str | None,
        level: float,
        covariates: Mapping[str, object] | None,
        statistic: str | None,
    ) -> _ClassCurves:
        name, grid = _chosen(stored, representation), stored.ds["grid_time"].values
        method = stored.method(name)
        errors = None if covariates and _adjusted_beforehand(method) else stored.errors(name)
        if covariates is not None:
            method = replace(method, encoding=method.encoding.at_covariates(covariates))
        at = grid if times is None else np.tile(scaled_times(times, stored.settings.schema), (len(grid), 1))
        return cls(stored, name, method, errors, level, times, at, statistic)

    def values(self, parameters: Parameters) -> Floats:
        """``[fit, cluster, outcome, time]``."""
        return self.method.curves(parameters, self.at, self.statistic)

    @cached_property
    def shown(self) -> Bools:
        """``[cluster, outcome, time]``: whether the class was followed that far, and the data determine its curve."""
        ds = self.stored.ds
        followed = _followed(
            ds["grid_time"].values, ds["class_curve"].values[self.stored.names.index(self.name)], self.at
        )
        determined = _uncertainty(self.errors, self.values, self.stored.reference(self.name), self.level).determined
        # A class of zeros alone has no finite curve on the link's scale, and a plain one on the outcome's.
        return followed & (determined | np.array([[not family.from_sums] for family in self.stored.families]))

    def frame(
        self,
        function: Callable[[Parameters], Floats],
        shown: Bools,
        keys: Mapping[str, Ints],
        intervals: Sequence[Interval],
    ) -> pd.DataFrame:
        """``function(parameters)[fit, row, outcome, time]`` as a frame.

        `keys` name its rows, and `intervals` are by outcome.
        """
        stored, fitted = self.stored, self.stored.reference(self.name)
        se, determined, reach = _uncertainty(self.errors, function, fitted, self.level)
        estimate = np.where(shown, function(fitted)[0], np.nan)
        # The median of a count or a grade moves in steps, of which the delta method sees nothing.
        is_discrete = np.array([[family.is_count or family.levels is not None] for family in stored.families])
        margin = np.where(determined & ~(is_discrete & (self.statistic == "median")), reach * se, np.nan)
        low, high = np.stack([interval(estimate[:, j], margin[:, j]) for j, interval in enumerate(intervals)], axis=2)
        figures = {"estimate": estimate, "low": low, "high": high}
        if "replicate" in stored.ds.dims:
            figures["replicate_sd"] = np.where(shown, _replicate_sd(stored, self.name, function)[0], np.nan)

        row, outcome, point = np.indices(estimate.shape).reshape(3, -1)
        outcomes = stored.settings.schema.y
        columns: dict[str, Any] = {"outcome": np.array(outcomes)[outcome]} if len(outcomes) > 1 else {}
        columns |= {key: values[row] for key, values in keys.items()}
        columns["time"] = self.at[outcome, point] if self.times is None else pd.Index(np.ravel(self.times))[point]
        frame = pd.DataFrame(columns | {key: each.ravel() for key, each in figures.items()})
        frame.attrs["representation"] = self.name
        return frame


def _symmetric(estimate: Floats, margin: Floats) -> tuple[Floats, Floats]:
    return estimate - margin, estimate + margin


def _of_probability(estimate: Floats, margin: Floats) -> tuple[Floats, Floats]:
    """An interval that is symmetric in the log odds."""
    return Binomial().interval(estimate, margin)


@blaming_the_file()
def curves(
    ds: xr.Dataset,
    times: ArrayLike | None = None,
    representation: str | None = None,
    level: float = 0.95,
    covariates: Mapping[str, object] | None = None,
    statistic: str | None = None,
    **own: object,
) -> pd.DataFrame:
    """See ``ds.longstab.curves``."""
    if statistic is not None:
        check_choice("statistic", statistic, ("mean", "median", "grades"))
    stored = FittedModels(ds, **own)
    found = _ClassCurves.of(stored, times, representation, level, covariates, statistic)
    if statistic == "grades":
        return _grades(replace(found, statistic="mean"))
    intervals = [family.interval for family in stored.families]
    return found.frame(found.values, found.shown, {"cluster": np.arange(stored.settings.k)}, intervals)


def _grades(found: _ClassCurves) -> pd.DataFrame:
    """The probability of each grade of each ordinal outcome, which is the mean curve of that grade's indicator."""
    model, outcomes = cast(GrowthMixture, found.method.clusterer), found.stored.settings.schema.y
    families, clusters = found.stored.families, {"cluster": np.arange(found.stored.settings.k)}
    frames = []
    for j, family in enumerate(families):
        for grade, indicator in family.indicators().items():
            scored = replace(model, families=(*families[:j], indicator, *families[j + 1 :]))  # type: ignore[call-arg]
            own = replace(found, method=replace(found.method, clusterer=scored))
            frame = own.frame(own.values, found.shown, clusters, [_of_probability] * len(families))
            frame.insert(list(frame).index("estimate"), "grade", grade)
            frames.append(frame[frame["outcome"] == outcomes[j]] if len(families) > 1 else frame)
    if not frames:
        raise ValueError("statistic='grades' needs an ordinal outcome. Fit a growth mixture with family='ordinal'.")
    return pd.concat(frames).sort_index(kind="stable", ignore_index=True)


@blaming_the_file()
def contrasts(
    ds: xr.Dataset,
    times: ArrayLike | None = None,
    representation: str | None = None,
    level: float = 0.95,
    covariates: Mapping[str, object] | None = None,
    statistic: str | None = None,
    **own: object,
) -> pd.DataFrame:
    """See ``ds.longstab.contrasts``."""
    if statistic is not None:
        check_choice("statistic", statistic, ("mean", "median"))
    stored = FittedModels(ds, **own)
    if stored.settings.k < 2:
        raise ValueError("This model has k=1, and contrasts compare classes. Fit it with k=2 or more.")
    found = _ClassCurves.of(stored, times, representation, level, covariates, statistic)
    against, cluster = np.triu_indices(stored.settings.k, 1)

    def differences(parameters: Parameters) -> Floats:
        values = found.values(parameters)
        return values[:, cluster] - values[:, against]

    shown = found.shown[cluster] & found.shown[against]
    frame = found.frame(differences, shown, {"cluster": cluster, "against": against}, [_symmetric] * len(found.at))
    frame.attrs["note"] = IF_REAL
    return frame


@blaming_the_file()
def shares(ds: xr.Dataset, representation: str | None = None, level: float = 0.95, **own: object) -> pd.DataFrame:
    """See ``ds.longstab.shares``."""
    check_level(level)
    stored = FittedModels(ds, **own)
    name = _chosen(stored, representation)
    m = stored.names.index(name)
    estimate = stored.ds["class_share"].values[m]
    margin = np.full(len(estimate), np.nan)
    if stored.settings.k > 1 and (errors := stored.errors(name)):
        fitted = stored.reference(name)
        if not stored.clusterer.membership_formula and fitted.keys() & {"class_share", "class_logit"}:
            estimate = _common_shares(fitted)[0]
            se, determined, reach = _uncertainty(errors, _common_shares, fitted, level)
            margin = np.where(determined, reach * se, np.nan)
        # A model without its data cannot average over the subjects' covariates.
        elif stored.clusterer.membership_formula and "subject" in stored.ds.dims:
            estimate, margin = _shares_by_covariates(stored, fitted, errors, level)
    low, high = _of_probability(estimate, margin)
    frame = pd.DataFrame({"cluster": np.arange(len(estimate)), "estimate": estimate, "low": low, "high": high})
    if "replicate" in stored.ds.dims:
        frame["replicate_sd"] = pd.DataFrame(stored.ds["boot_class_share"].values[m]).std()
    frame.attrs["representation"] = name
    return frame


def _common_shares(parameters: Parameters) -> Floats:
    """``[fit, cluster]``. A model with an event holds them as the intercepts of a logit."""
    if "class_logit" in parameters:
        return softmax(parameters["class_logit"][:, :, 0], axis=1)
    return parameters["class_share"]


def _shares_by_covariates(
    stored: FittedModels, fitted: Parameters, errors: SamplingDistribution, level: float
) -> tuple[Floats, Floats]:
    """The means of the subjects' prior class probabilities, and the half-widths of their intervals.

    The error has two uncorrelated parts: that of the coefficients, and that of having sampled these covariates.
    """
    analysis, terms = stored.analysis, cast(GrowthMixture, stored.clusterer).membership_terms
    assert terms is not None
    logit = LogitPart(terms.design(analysis.data))
    weights = analysis.everyone[0] / analysis.everyone.sum()

    def mean_shares(parameters: Parameters) -> Floats:
        return weights @ np.exp(logit.log_shares(parameters))

    estimate = mean_shares(fitted)[0]
    se, determined, reach = _uncertainty(errors, mean_shares, fitted, level)
    deviations = pd.DataFrame(weights[:, None] * (np.exp(logit.log_shares(fitted)[0]) - estimate))
    totals = deviations if analysis.panel.groups is None else deviations.groupby(analysis.panel.groups).sum()
    return estimate, np.where(determined, reach * np.sqrt(se**2 + np.sum(totals.to_numpy() ** 2, axis=0)), np.nan)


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
