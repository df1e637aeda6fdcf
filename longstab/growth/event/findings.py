"""What the events show: with a joint model, each class's survival and a check of that model; and without one."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc

from longstab._typing import Floats, Ints
from longstab.clustering.method import BoundMethod, Fit
from longstab.growth import GrowthMixture
from longstab.growth.event.times import RiskIntervals, risk_intervals
from longstab.growth.event.weibull import Hazards
from longstab.growth.mixture import RANDOM
from longstab.mixture.parametrization import Parametrization
from longstab.mixture.standard_errors import LogLikelihood
from longstab.parameters import Parameters
from longstab.statistics.diagnostics import bic


def _mean_scores(likelihood: LogLikelihood, columns: Ints) -> Floats:
    """``[subject, class, column]``: the derivatives of each subject's log-density by the classes' means."""
    mean = likelihood.parameters["class_mean"]
    k, p = mean.shape[1:]
    axes = np.eye(k * p).reshape(k, p, k, p)[:, columns].reshape(-1, k, p) / 100  # Noise may be far below 1.
    parametrization = Parametrization(len(axes), lambda steps: {"class_mean": mean + np.tensordot(steps, axes, 1)})
    return replace(likelihood, parametrization=parametrization).scores().reshape(-1, k, len(columns))


class ScoreTest(NamedTuple):
    """All are NaN where the fitted parameters leave nothing to test, as with very few subjects."""

    statistic: float
    df: float
    p_value: float


def score_test(bound: BoundMethod, parameters: Parameters, groups: Ints | None) -> ScoreTest:
    """Whether the hazard follows a subject's own random effects, given its class.

    Each cause has its own scores. One is the sum over classes of posterior × martingale residual × predicted effects.
    Whatever the outcome's family, posterior × predicted effects is, up to their covariance, the score for the class's
    mean. The variance is empirical, of what the scores of the fitted parameters leave unexplained.
    """
    clusterer, likelihood = bound.method.clusterer, bound.likelihood(parameters)
    assert isinstance(clusterer, GrowthMixture)
    assert likelihood is not None
    event, data = clusterer.event_model, bound.view.data
    intervals = event.intervals(data)
    columns = np.flatnonzero(bound.view.degree < max(RANDOM[clusterer.random], RANDOM["line"]))
    expected = event.hazards(parameters, data).between(intervals.entry, intervals.end)[0]
    residuals = intervals.events_of(event.causes)[:, None] - expected
    scores = np.einsum("icm,icj->imj", residuals, _mean_scores(likelihood, columns)).reshape(len(residuals), -1)
    used = likelihood.weights > 0
    root = np.sqrt(likelihood.weights[used])[:, None]
    own = root * np.nan_to_num(scores[used])
    fitted = root * np.nan_to_num(likelihood.scores()[used])
    left = root * (own - fitted @ np.linalg.lstsq(fitted, own, 1e-6)[0])
    if not np.linalg.norm(left) > 1e-8 * np.linalg.norm(root * own):
        return ScoreTest(np.nan, np.nan, np.nan)
    if groups is not None:
        left = np.column_stack([np.bincount(groups[used], each) for each in left.T])
    slopes, _, rank, _ = np.linalg.lstsq(left, np.ones(len(left)), 1e-6)
    statistic = float(np.sum(left @ slopes))
    return ScoreTest(statistic, float(rank), float(chdtrc(rank, max(statistic, 0))))


class EventFindings(NamedTuple):
    """Of one fit on all subjects. Survival is from the first of the times, at the means of any covariates."""

    times: Floats  # grid
    survival: Floats  # cluster, grid
    test: ScoreTest
    gain_without: float  # Without the event: the BIC of one class, less the best from two classes up to k.

    @classmethod
    def of(
        cls, bound: BoundMethod, parameters: Parameters, groups: Ints | None, n_times: int, without: Sequence[Fit]
    ) -> EventFindings:
        """`without` are the fits of the trajectories alone, from one class up."""
        columns = bound.method.clusterer.event_columns
        entry, end, _ = risk_intervals(bound.view.data, columns).take(bound.weights[0] > 0)
        times = np.linspace(entry.min(), end.max(), n_times)
        survival = np.exp(-Hazards.of(parameters).between(times[0], times)[0].sum(axis=2)).T
        bics = np.concatenate([bic(fit.log_likelihood, fit.n_parameters, len(end)) for fit in without])
        gain = bics[0] - np.fmin.reduce(bics[1:], initial=np.nan)
        return cls(times, survival, score_test(bound, parameters, groups), float(gain))


def observed_incidence(intervals: RiskIntervals, causes: Sequence[int], weights: Floats) -> tuple[Floats, Floats]:
    """The distinct times at which follow-up ends, and each cause's cumulative incidence ``[time, cause]`` by then.

    With one cause that is 1 − Kaplan–Meier. As in R's survfit, a subject is at risk after its entry and up to its end.
    statsmodels has no estimator for competing events with delayed entry.
    """
    followed = intervals.end > intervals.entry
    own, weights = intervals.take(followed), weights[followed]
    times, index = np.unique(own.end, return_inverse=True)
    entering = np.bincount(np.searchsorted(times, own.entry, "right"), weights, len(times))
    leaving = np.bincount(index, weights, len(times))
    at_risk = np.cumsum(entering - leaving) + leaving
    events = np.column_stack([np.bincount(index, weights * each, len(times)) for each in own.events_of(causes).T])
    hazards = events / at_risk[:, None]
    surviving = np.cumprod(np.append(1, 1 - hazards.sum(axis=1)))[:-1]
    return times, np.cumsum(surviving[:, None] * hazards, axis=0)


def n_at_risk(intervals: RiskIntervals, times: Floats) -> list[int]:
    """The subjects who are under observation at each time."""
    return [int(np.count_nonzero((intervals.entry <= time) & (time <= intervals.end))) for time in times]
