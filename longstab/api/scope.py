"""Whether a model describes new subjects at all, or they come in other units.

The rules are loose on purpose: one subject, a baseline visit or the sickest tenth of a cohort must pass.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import xarray as xr

from longstab._typing import Bools, Floats, Ints
from longstab.api.stored import FittedModels
from longstab.growth.traits import Terms
from longstab.panel.columns import shown
from longstab.panel.model import Curves
from longstab.representations import Data, Visits

FEWEST_SUBJECTS = 5  # Fewer may all be unusual by chance. They are flagged, and never refused.
FAR_SDS = 20  # Of a covariate. A category with a share of 0.25 % lies so far out.


class Scope(NamedTuple):
    """One outcome's times and values in the fitted data. What a result does not know is NaN."""

    first: float
    last: float
    low: float
    high: float
    short_gap: float  # Between a subject's visits: the 5th percentile.
    spread: float  # Of the values: the interquartile range.


def _gaps(time: Floats, subject: Ints) -> Floats:
    gaps = np.diff(time)
    return gaps[(np.diff(subject) == 0) & (gaps > 0)]


def typical_sizes(ds: xr.Dataset) -> dict[str, Floats]:
    """``short_gap`` and ``value_spread`` by outcome: from a result's data, or as they were saved in its place."""
    if "observed_time" not in ds:
        unknown = np.full(ds.sizes["outcome"], np.nan)
        return {name: ds[name].values if name in ds else unknown for name in ("short_gap", "value_spread")}
    short_gaps, spreads = [], []
    for outcome in range(ds.sizes["outcome"]):
        rows = ds["observed_outcome"].values == outcome
        gaps = _gaps(ds["observed_time"].values[rows], ds["observed_subject"].values[rows])
        short_gaps.append(np.quantile(gaps, 0.05) if len(gaps) else np.nan)
        spreads.append(np.ptp(np.quantile(ds["observed_value"].values[rows], [0.25, 0.75])))
    return {"short_gap": np.array(short_gaps), "value_spread": np.array(spreads)}


def _value_range(stored: FittedModels, outcome: int) -> tuple[float, float]:
    """Early files hold no range. Without their data, it is taken from the outcome's mean and SD."""
    schema, ds = stored.settings.schema, stored.ds
    if schema.y_low:
        return schema.y_low[outcome], schema.y_high[outcome]
    if "observed_value" in ds:
        values = ds["observed_value"].values[ds["observed_outcome"].values == outcome]
        return values.min(), values.max()
    for name in stored.names:
        basis = stored.method(name).encoding.encoders[outcome].basis
        if basis and not ((scale := basis.scale).center or scale.normalize):
            low, high = scale.family.inverse(scale.mean + scale.sd * np.array([-5, 5]))
            return low, high
    return np.nan, np.nan


def scopes(stored: FittedModels) -> list[Scope]:
    """By outcome."""
    sizes = typical_sizes(stored.ds)
    return [
        Scope(grid[0], grid[-1], *_value_range(stored, j), sizes["short_gap"][j], sizes["value_spread"][j])
        for j, grid in enumerate(stored.ds["grid_time"].values)
    ]


def _any_far(curves: Curves, values: Floats, low: float, high: float) -> Bools:
    """``[subject]``: whether one of its ``values[row]`` lies outside a range by more than the range's width."""
    far = (values < low - (high - low)) | (values > high + (high - low))
    return np.bincount(curves.subject, far, curves.n_subjects) > 0


def out_of_scope(data: Data, known: list[Scope]) -> Bools:
    """``[subject]``: whether a time or a value lies far outside those that were fitted."""
    far = np.zeros(data[0].n_subjects, bool)
    for visits, scope in zip(data, known, strict=True):
        far |= _any_far(visits.curves, visits.curves.time, scope.first, scope.last)
        far |= _any_far(visits.curves, visits.curves.y, scope.low, scope.high)
    return far


def _times_differ(curves: Curves, scope: Scope) -> bool:
    if _any_far(curves, curves.time, scope.first, scope.last).mean() > 1 / 2:
        return True
    # In a larger unit, the whole batch shrinks to a moment, with visits closer together than any that were fitted.
    gaps = _gaps(curves.time, curves.subject)
    brief = np.ptp(curves.time) < (scope.last - scope.first) / 5
    return bool(brief and len(gaps) and np.median(gaps) < scope.short_gap / 2)


def _values_differ(curves: Curves, scope: Scope) -> bool:
    far = _any_far(curves, curves.y, scope.low, scope.high)
    if far.mean() > 1 / 3 and far.sum() >= FEWEST_SUBJECTS:
        return True
    if np.mean((curves.y < scope.low) | (curves.y > scope.high)) > 0.9:
        return True
    return bool(np.ptp(curves.y) < scope.spread / 15 and len(np.unique(curves.y)) >= 10)


def _far_covariates(stored: FittedModels, data: Data) -> Iterator[str]:
    """The terms of the model's formulas in which most of these subjects lie far from the fitted ones."""
    standardised: list[tuple[str, Floats]] = []
    for adjustment, visits in zip(stored.method(stored.names[0]).encoding.adjustments, data, strict=False):
        standardised += zip(adjustment.names, adjustment.columns(visits).T, strict=True)
    for terms in vars(stored.clusterer).values():
        if isinstance(terms, Terms) and terms.are_in(data):
            standardised += zip(terms.names, terms.design(data).T, strict=True)
    return (name for name, values in standardised if len(values) and np.median(np.abs(values)) > FAR_SDS)


def _column_mismatches(visits: Visits, scope: Scope) -> Iterator[str]:
    def compared(name: str, values: Floats, low: float, high: float) -> str:
        return (
            f"column {shown(name)} runs from {values.min():.4g} to {values.max():.4g}, and the model was fitted to "
            f"{low:.4g} to {high:.4g}"
        )

    curves = visits.curves.take(np.flatnonzero(visits.curves.n_visits))
    if curves.n_subjects < FEWEST_SUBJECTS:
        return
    if _times_differ(curves, scope):
        yield compared(visits.schema.time, curves.time, scope.first, scope.last)
    if _values_differ(curves, scope):
        yield compared(visits.name, curves.y, scope.low, scope.high)


def mismatches(stored: FittedModels, data: Data, known: list[Scope]) -> list[str]:
    """A phrase for each column in which a batch of subjects is plainly unlike the fitted data."""
    found = [each for visits, scope in zip(data, known, strict=True) for each in _column_mismatches(visits, scope)]
    if data[0].n_subjects >= FEWEST_SUBJECTS:
        for name in _far_covariates(stored, data):
            found.append(f"the covariate {shown(name)} lies over {FAR_SDS} SDs from the fitted subjects' mean")
            break  # Terms are made orthogonal, so those after it may only echo it.
    return list(dict.fromkeys(found))


def refuse_mismatches(found: list[str]) -> None:
    if found:
        raise ValueError(
            f"The model does not describe these subjects: {'; '.join(found)}. Check the units, and the origin of time. "
            "If they are right, go on with check=False."
        )
