"""Whether a model misses the level, the spread, the tails or the serial pattern of its data.

A large sample rejects every model, so a miss must be large as well as beyond chance.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import xarray as xr

from longstab import results
from longstab._typing import Floats, Ints
from longstab.api.residuals import Residuals, residuals_of
from longstab.api.stored import FittedModels

MOST_VISITS = 12_000  # Beyond these, a sample of the subjects tells the sizes well enough.
MOST_TIMES, N_PERIODS = 12, 8  # More distinct times than the first are pooled into so many periods.
BEYOND_CHANCE = 3.5  # Standard errors. Some fifty means and spreads are looked at.
# The largest misses that pass: a mean score, the log of their SD, their skewness, kurtosis and lag-1 correlation.
LEVEL, SPREAD, SKEWNESS, KURTOSIS, SERIAL = 0.25, np.log(1.25), 0.3, 1.0, 0.15


class Misfit(NamedTuple):
    """One way in which a model misses its data."""

    aspect: str  # "level", "spread", "tails" or "serial pattern"
    outcome: str
    detail: str  # What was found, such as "by 0.6 SD near time 4".
    remedy: str
    excess: float  # Its size, over the largest that passes.


class Moments(NamedTuple):
    """Of the scores in some cells, each ``[cell]``."""

    mean: Floats
    sd: Floats
    size: Floats  # The effective number of visits.

    @classmethod
    def of(cls, scores: Floats, weights: Floats, cells: Ints) -> Moments:
        """One stray value is a matter of the tails, so scores count as at most 3.5 in size."""
        scores = np.clip(scores, -3.5, 3.5)
        total = np.bincount(cells, weights) + 1e-100
        mean = np.bincount(cells, weights * scores) / total
        variance = np.bincount(cells, weights * (scores - mean[cells]) ** 2) / total
        count = total**2 / (np.bincount(cells, weights**2) + 1e-100)
        return cls(mean, np.sqrt(variance * count / np.maximum(count - 1, 1e-9)), np.minimum(count, total))


def periods(times: Floats) -> tuple[Ints, Floats]:
    """Each row's period, and each period's median time."""
    distinct, period = np.unique(times, return_inverse=True)
    if len(distinct) <= MOST_TIMES:
        return period, distinct
    edges = np.quantile(times, np.arange(1, N_PERIODS) / N_PERIODS)
    period = np.unique(np.searchsorted(edges, times), return_inverse=True)[1]
    return period, np.array([np.median(times[period == each]) for each in range(period.max() + 1)])


def _worst(sizes: Floats, errors: Floats, limit: float) -> tuple[int, float] | None:
    """The place and excess of the largest miss that is both large and beyond chance."""
    clear = np.abs(sizes) * (np.abs(sizes) > np.maximum(limit, BEYOND_CHANCE * errors))
    return (int(clear.argmax()), float(clear.max() / limit)) if clear.any() else None


def _worst_spread(moments: Moments) -> tuple[int, float] | None:
    errors = np.where(moments.size > 10, 1 / np.sqrt(2 * moments.size + 1e-100), np.inf)
    return _worst(np.log(np.maximum(moments.sd, 1e-3)), errors, SPREAD)


def _misfits(found: Residuals, is_normal: bool) -> Iterator[Misfit]:
    """`is_normal` says whether the model can take the options for normal noise."""
    name, curves, weights = found.visits.name, found.visits.curves, found.membership.sum(axis=0)
    period, times = periods(curves.time)
    pooled = Moments.of(found.overall, weights, period)
    by_class = [Moments.of(*each, period) for each in zip(found.by_class, found.membership, strict=True)]
    cells = Moments(*np.concatenate([pooled, *by_class], axis=1))

    def option(text: str) -> str:
        return f"clusterer=longstab.GrowthMixture({text})" if is_normal else "another family="

    if worst := _worst(cells.mean, np.maximum(cells.sd, 1) / np.sqrt(cells.size + 1e-100), LEVEL):
        detail = f"by {abs(cells.mean[worst[0]]):.1f} SD near time {times[worst[0] % len(times)]:.3g}"
        yield Misfit("level", name, detail, "a more flexible representation=", worst[1])
    if found.predicted is None:  # Curves alone say nothing more of the visits.
        return

    fifth = np.searchsorted(np.quantile(found.predicted, [0.2, 0.4, 0.6, 0.8]), found.predicted)
    by_prediction = Moments.of(found.overall, weights, fifth)
    classes = np.repeat(np.arange(len(by_class)), len(period))
    whole_classes = Moments.of(found.by_class.ravel(), found.membership.ravel(), classes)
    for moments, places, remedy in (
        (by_prediction, ["at low values"] * 2 + ["at middle values"] + ["at high values"] * 2, "another family="),
        (pooled, [f"near time {time:.3g}" for time in times], option("residual='time'")),
        (whole_classes, ["in one class"] * len(by_class), option("residual='class'")),
    ):
        if worst := _worst_spread(moments):
            detail = f"{moments.sd[worst[0]]:.1f} times the model's {places[worst[0]]}"
            yield Misfit("spread", name, detail, remedy, worst[1])

    scores = np.clip(found.overall, -5, 5)
    scores = scores - np.average(scores, weights=weights)
    scores = scores / np.sqrt(np.average(scores**2, weights=weights) + 1e-100)
    count = weights.sum() ** 2 / np.sum(weights**2)
    skewness, kurtosis = np.average([scores**3, scores**4 - 3], axis=1, weights=weights)
    if worst := _worst(np.array([skewness]), np.sqrt([6 / count]), SKEWNESS):
        yield Misfit("tails", name, f"skewness {skewness:.1f}", "another family=", worst[1])
    elif worst := _worst(np.array([kurtosis]), np.sqrt([24 / count]), KURTOSIS):
        remedy = "family='t'" if kurtosis > 0 and found.visits.family.is_plain else option("residual='subject'")
        yield Misfit("tails", name, f"excess kurtosis {kurtosis:.1f}", remedy, np.sqrt(worst[1]))

    if (pairs := weights[1:] * (np.diff(curves.subject) == 0)).any():
        correlation = np.average(scores[1:] * scores[:-1], weights=pairs)
        if worst := _worst(np.array([correlation]), np.sqrt([np.sum(pairs**2)]) / pairs.sum(), SERIAL):
            remedy = option("serial='ar'") if is_normal else "more random effects"
            yield Misfit("serial pattern", name, f"correlation {correlation:.2f} left over", remedy, worst[1])


class FitCheck(NamedTuple):
    """What the residuals say of one fit."""

    misfits: list[Misfit]  # The largest of each aspect and outcome, and the gravest first.
    only_level: bool  # The method has curves and no model of the visits, so nothing else was judged.

    @classmethod
    def of(cls, outcomes: list[Residuals]) -> FitCheck:
        is_normal = all(each.visits.family.from_sums for each in outcomes)
        found = [misfit for each in outcomes if each.membership.any() for misfit in _misfits(each, is_normal)]
        gravest: dict[tuple[str, str], Misfit] = {}
        for misfit in sorted(found, key=lambda each: -each.excess):
            gravest.setdefault((misfit.aspect, misfit.outcome), misfit)
        return cls(list(gravest.values()), outcomes[0].predicted is None)


def sampled_residuals(stored: FittedModels, name: str) -> list[Residuals]:
    """Of all subjects, or in a large panel of a fixed sample of them."""
    n_subjects = stored.ds.sizes["subject"]
    size = min(max(n_subjects * MOST_VISITS // stored.ds.sizes["observation"], 20), n_subjects)
    return residuals_of(stored, name, np.sort(np.random.default_rng(0).choice(n_subjects, size, replace=False)))


def fit_check(ds: xr.Dataset, representation: str) -> FitCheck | None:
    """Of a result with one clusterer. None if it lacks its data, or its fit failed or would have to be repeated."""
    if "observed_value" not in ds or "fit_layout" not in ds:
        return None
    stored = FittedModels(results.with_subjects(ds))
    if not stored.is_ready(representation):
        return None
    return FitCheck.of(sampled_residuals(stored, representation))
