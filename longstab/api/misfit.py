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
from longstab.clustering import Mixture
from longstab.results.text import figure

MOST_VISITS = 12_000  # Beyond these, a sample of the subjects tells the sizes well enough.
MOST_TIMES, N_PERIODS = 12, 8  # More distinct times than the first are pooled into so many periods.
BEYOND_CHANCE = 3.5  # Standard errors. Some fifty means and spreads are looked at.
FEWEST = 10  # Visits, for an SD or a shape.

# The largest misses of the scores that pass.
LEVEL = 0.25  # Their mean.
SPREAD = np.log(1.25)  # The log of their SD,
SPREAD_TREND = np.log(1.2)  # and its change from the lowest fifth of the predictions to the highest.
SKEWNESS = 0.25
KURTOSIS = np.log(1.25)  # The log of their kurtosis over 3.
SERIAL = 0.15  # The correlation of successive ones.


class Remedy(NamedTuple):
    option: str  # Of the analysis, or of `GrowthMixture`.
    value: str = ""  # Empty if no one value is advised.


OTHER_FAMILY = Remedy("family")


class Misfit(NamedTuple):
    """One way in which a model misses its data."""

    aspect: str  # "level", "spread", "tails" or "serial pattern"
    outcome: str
    detail: str  # What was found, such as "by 0.6 SD near time 4".
    remedy: Remedy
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


def _time(time: float) -> str:
    """To three digits, but a year in full."""
    return f"{time:.0f}" if abs(time) >= 100 else figure(time)


def _option(found: Residuals, option: str, value: str) -> Remedy:
    """A remedy among the options for normal noise, if the outcome can take those."""
    return Remedy(option, value) if found.visits.family.from_sums else OTHER_FAMILY


def _level(found: Residuals) -> Iterator[Misfit]:
    period, times = periods(found.visits.curves.time)
    each = [(found.overall, found.membership.sum(axis=0)), *zip(found.by_class, found.membership, strict=True)]
    cells = Moments(*np.concatenate([Moments.of(scores, weights, period) for scores, weights in each], axis=1))
    if worst := _worst(cells.mean, np.maximum(cells.sd, 1) / np.sqrt(cells.size + 1e-100), LEVEL):
        detail = f"by {abs(cells.mean[worst[0]]):.1f} SD near time {_time(times[worst[0] % len(times)])}"
        yield Misfit("level", found.visits.name, detail, Remedy("representation"), worst[1])


def _spread(found: Residuals) -> Iterator[Misfit]:
    assert found.predicted is not None
    name, weights, (period, times) = found.visits.name, found.membership.sum(axis=0), periods(found.visits.curves.time)
    fifth = np.searchsorted(np.quantile(found.predicted, [0.2, 0.4, 0.6, 0.8]), found.predicted)
    _, sds, sizes = (each[[0, -1]] for each in Moments.of(found.overall, weights, fifth))
    error = np.sqrt([np.sum(0.5 / sizes) if sizes.min() > FEWEST else np.inf])
    if worst := _worst(np.diff(np.log(np.maximum(sds, 1e-3))), error, SPREAD_TREND):
        detail = f"{sds[0]:.1f} times the model's at low values, and {sds[1]:.1f} at high ones"
        yield Misfit("spread", name, detail, OTHER_FAMILY, worst[1])
    classes = np.repeat(np.arange(len(found.by_class)), len(period))
    for moments, places, residual in (
        (Moments.of(found.overall, weights, period), [f"near time {_time(time)}" for time in times], "time"),
        (
            Moments.of(found.by_class.ravel(), found.membership.ravel(), classes),
            ["in one class"] * len(found.by_class),
            "class",
        ),
    ):
        errors = np.where(moments.size > FEWEST, 1 / np.sqrt(2 * moments.size + 1e-100), np.inf)
        if worst := _worst(np.log(np.maximum(moments.sd, 1e-3)), errors, SPREAD):
            detail = f"{moments.sd[worst[0]]:.1f} times the model's {places[worst[0]]}"
            yield Misfit("spread", name, detail, _option(found, "residual", residual), worst[1])


def _standardised(scores: Floats, weights: Floats, cells: Ints) -> Floats:
    """With the mean 0 and the SD 1 in each cell, so that a miss in the level or spread is not found again."""
    scores, total = np.clip(scores, -5, 5), np.bincount(cells, weights) + 1e-100
    scores = scores - (np.bincount(cells, weights * scores) / total)[cells]
    return np.clip(scores / np.sqrt(np.bincount(cells, weights * scores**2) / total + 1e-12)[cells], -5, 5)


def _tails(found: Residuals) -> Iterator[Misfit]:
    subject, (period, times) = found.visits.curves.subject, periods(found.visits.curves.time)
    if found.predicted is None:  # Each class's values about its curve.
        cells = (period + len(times) * np.arange(len(found.by_class))[:, None]).ravel()
        weights, subject = found.membership.ravel(), np.tile(subject, len(found.by_class))
        scores = _standardised(found.by_class.ravel(), weights, cells)
    else:
        weights = found.membership.sum(axis=0)
        scores = _standardised(found.overall, weights, period)
    weights = weights * (scores != 0)  # At a baseline of changes, all values are one.
    if weights.sum() < FEWEST:
        return

    def hermite(values: Floats, variance: float) -> tuple[float, Floats]:
        """A polynomial's mean, and its error for normal scores, with a design effect for a subject's being alike."""
        terms = weights * (values - (mean := float(np.average(values, weights=weights))))
        effect = max(np.sum(np.bincount(subject, terms) ** 2) / (np.sum(terms**2) + 1e-100), 1)
        return mean, np.sqrt([effect * variance * np.sum(weights**2)]) / weights.sum()

    skewness, error = hermite(scores**3 - 3 * scores, 6)
    if worst := _worst(np.array([skewness]), error, SKEWNESS):
        yield Misfit("tails", found.visits.name, f"skewness {skewness:.1f}", OTHER_FAMILY, worst[1])
    excess, error = hermite(scores**4 - 6 * scores**2 + 3, 24)
    if not worst and (worst := _worst(np.log([max(1 + excess / 3, 1 / 3)]), error / 3, KURTOSIS)):
        heavy = Remedy("family", "t") if found.visits.family.is_plain else _option(found, "residual", "subject")
        yield Misfit(
            "tails", found.visits.name, f"excess kurtosis {excess:.1f}", heavy if excess > 0 else OTHER_FAMILY, worst[1]
        )


def _serial(found: Residuals) -> Iterator[Misfit]:
    weights = found.membership.sum(axis=0)
    scores = _standardised(found.overall, weights, periods(found.visits.curves.time)[0])
    if (pairs := weights[1:] * (np.diff(found.visits.curves.subject) == 0)).any():
        correlation = np.average(scores[1:] * scores[:-1], weights=pairs)
        if worst := _worst(np.array([correlation]), np.sqrt([np.sum(pairs**2)]) / pairs.sum(), SERIAL):
            remedy = Remedy("serial", "ar") if found.visits.family.from_sums else Remedy("random")
            detail = f"correlation {correlation:.2f} left over"
            yield Misfit("serial pattern", found.visits.name, detail, remedy, worst[1])


JUDGES = {"level": _level, "spread": _spread, "tails": _tails, "serial pattern": _serial}


class FitCheck(NamedTuple):
    """What the residuals say of one fit."""

    misfits: list[Misfit]  # The largest of each aspect and outcome, and the gravest first.
    aspects: list[str]  # Those that the method makes a claim about, and so were judged.

    @classmethod
    def of(cls, outcomes: list[Residuals], has_likelihood: bool) -> FitCheck:
        """Any method has curves. A mixture of features also takes them as normal, if the outcome is continuous."""
        aspects = list(JUDGES)
        if outcomes[0].predicted is None:
            is_normal = has_likelihood and all(each.visits.family.from_sums for each in outcomes)
            aspects = ["level", "tails"] if is_normal else ["level"]
        found = [m for each in outcomes if each.membership.any() for aspect in aspects for m in JUDGES[aspect](each)]
        gravest: dict[tuple[str, str], Misfit] = {}
        for misfit in sorted(found, key=lambda each: -each.excess):
            gravest.setdefault((misfit.aspect, misfit.outcome), misfit)
        return cls(list(gravest.values()), aspects)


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
    clusterer = stored.method(representation).clusterer
    check = FitCheck.of(sampled_residuals(stored, representation), isinstance(clusterer, Mixture))
    in_use = Remedy("residual", clusterer.noise_model or "")  # It is no remedy if the model has it already.
    misfits = [each._replace(remedy=OTHER_FAMILY) if each.remedy == in_use else each for each in check.misfits]
    return check._replace(misfits=misfits)
