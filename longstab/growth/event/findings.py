"""What a joint model says of its event: each class's survival, and whether the classes account for the hazard."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc

from longstab._typing import Floats, Ints
from longstab.clustering import Clusterer
from longstab.clustering.method import BoundMethod, Fit
from longstab.growth import GrowthMixture
from longstab.growth.event.component import spells_of
from longstab.growth.event.weibull import hazard_since
from longstab.growth.mixture import RANDOM
from longstab.mixture.parametrization import Parametrization
from longstab.mixture.standard_errors import LogLikelihood
from longstab.parameters import Parameters
from longstab.statistics.diagnostics import bic


def event_of(clusterer: Clusterer) -> tuple[str, ...]:
    """The columns of the event that it models, if any."""
    return clusterer.event_columns


def without_event(clusterer: Clusterer) -> Clusterer:
    return clusterer.without_event()


def _mean_scores(likelihood: LogLikelihood, columns: Ints) -> Floats:
    """``[subject, class, column]``: the derivatives of each subject's log-density by the classes' means."""
    mean = likelihood.parameters["class_mean"]
    k, p = mean.shape[1:]
    axes = np.eye(k * p).reshape(k, p, k, p)[:, columns].reshape(-1, k, p) / 100  # Noise may be far below 1.
    parametrization = Parametrization(len(axes), lambda steps: {"class_mean": mean + np.tensordot(steps, axes, 1)})
    return replace(likelihood, parametrization=parametrization).scores().reshape(-1, k, len(columns))


class ScoreTest(NamedTuple):
    statistic: float
    df: float
    p_value: float


def score_test(bound: BoundMethod, parameters: Parameters, groups: Ints | None) -> ScoreTest:
    """Whether the hazard follows a subject's own random effects, given its class.

    The score is the sum over classes of posterior × martingale residual × predicted effects. Whatever the outcome's
    family, posterior × predicted effects is, up to their covariance, the score for the class's mean. The variance is
    empirical, of what the scores of the fitted parameters leave unexplained.
    """
    clusterer, likelihood = bound.method.clusterer, bound.likelihood(parameters)
    assert isinstance(clusterer, GrowthMixture)
    assert likelihood is not None
    entry, end, event = spells_of(bound.view.data, event_of(clusterer))
    columns = np.flatnonzero(bound.view.degree < max(RANDOM[clusterer.random], RANDOM["line"]))
    residuals = event - hazard_since(parameters, entry, end)[0]
    used = likelihood.weights > 0
    root = np.sqrt(likelihood.weights[used])[:, None]
    own = root * np.nan_to_num(np.einsum("ci,icj->ij", residuals, _mean_scores(likelihood, columns))[used])
    fitted = root * np.nan_to_num(likelihood.scores()[used])
    left = root * (own - fitted @ np.linalg.lstsq(fitted, own, 1e-6)[0])
    if groups is not None:
        left = np.column_stack([np.bincount(groups[used], each) for each in left.T])
    slopes, _, rank, _ = np.linalg.lstsq(left, np.ones(len(left)), 1e-6)
    statistic = float(np.sum(left @ slopes))
    return ScoreTest(statistic, float(rank), float(chdtrc(rank, max(statistic, 0))))


class EventFindings(NamedTuple):
    """Of one fit on all subjects. Survival is that of someone who has reached the first of the times."""

    times: Floats  # grid
    survival: Floats  # cluster, grid
    test: ScoreTest
    gain_without: float  # Without the event: the BIC of one class, less the best from two classes up to k.

    @classmethod
    def of(
        cls, bound: BoundMethod, parameters: Parameters, groups: Ints | None, n_times: int, without: Sequence[Fit]
    ) -> EventFindings:
        """`without` are the fits of the trajectories alone, from one class up."""
        entry, end, _ = spells_of(bound.view.data, event_of(bound.method.clusterer)).take(bound.weights[0] > 0)
        times = np.linspace(entry.min(), end.max(), n_times)
        survival = np.exp(-hazard_since(parameters, times[:1], times)[0])
        bics = np.concatenate([bic(fit.log_likelihood, fit.n_parameters, len(end)) for fit in without])
        gain = bics[0] - np.fmin.reduce(bics[1:], initial=np.nan)
        return cls(times, survival, score_test(bound, parameters, groups), float(gain))
