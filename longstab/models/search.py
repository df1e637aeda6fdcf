"""The search that mixtures share: many short runs from k-means starts, of which the best are finished."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from longstab._typing import Floats, Ints
from longstab.kernels import em
from longstab.kernels.lloyd import Lloyd
from longstab.kernels.samples import subject_uniforms, uniforms
from longstab.parameters import CONVERGED, FAILED, UNCONVERGED, Parameters

THOROUGH = 5  # A mixture's reference fit has this many times the starts, and the subjects that they see.
START_SUBJECTS = 2048
SHORT_TOLERANCE, SHORT_STEPS = 3e-4, 60


@dataclass(frozen=True, eq=False)
class Search:
    """Where a batch of fits starts, and how hard it tries."""

    seeds: Ints  # fit
    thorough: bool = False  # As for the fit on all subjects.
    labels: Ints | None = None  # fit, subject: find the parameters behind these partitions, and look nowhere else

    def start_weights(self, weights: Floats, k: int) -> Floats:
        """The weights that starts see. In a large sample, they are those of a random part."""
        wanted = max(START_SUBJECTS, 200 * k) * (THOROUGH if self.thorough else 1)
        if weights.shape[1] <= wanted:
            return weights
        drawn = np.count_nonzero(weights, axis=1)[:, None]
        return weights * (uniforms(self.seeds, weights.shape[1], start=2**32) * drawn < wanted)

    def picks(self, n_starts: int, k: int) -> Floats:
        """Uniform numbers ``[fit, start, cluster]`` that seed k-means."""
        n_starts = 1 if k == 1 else n_starts
        return uniforms(self.seeds, n_starts * k).reshape(len(self.seeds), n_starts, k)


class Effort(Protocol):
    """A clusterer's options for the search."""

    @property
    def n_starts(self) -> int: ...
    @property
    def tol(self) -> float: ...
    @property
    def max_iter(self) -> int: ...


@dataclass(frozen=True, eq=False)
class Landscape:
    """A mixture's likelihood on a batch of weighted samples, and where climbs on it begin.

    A climb takes `n_held` steps from the `initial` parameters, with the subjects held in a partition. Partitions come
    from k-means in each of the `spaces` in turn.
    """

    parts: Sequence[em.Part]
    k: int
    weights: Floats  # fit, subject
    initial: Parameters
    spaces: Sequence[Floats]  # fit, subject, coordinate
    n_held: int = 1

    def climber(self, weights: Floats) -> em.Climber:
        return em.Climber(self.parts, self.k, weights)

    def climb_from(self, labels: Floats, climber: em.Climber, tolerance: float, max_steps: int) -> em.Climb:
        return climber.climb(em.one_start(self.initial), tolerance, max_steps, labels, self.n_held)


def _k_means_labels(spaces: Sequence[Floats], weights: Floats, picks: Floats) -> Floats:
    """Between fitted curves k-means follows the widest direction. On whitened features it finds shapes that differ."""
    spaces, found = spaces[: picks.shape[1]], []
    for turn, space in enumerate(spaces):
        points = Lloyd(space, weights)
        found.append(points.iterate(points.seed(picks[:, turn :: len(spaces)]), 10, patience=0.01).labels)
    labels = np.empty((*picks.shape[:2], found[0].shape[2]))
    for turn, own in enumerate(found):
        labels[:, turn :: len(spaces)] = own
    return labels


def _shaken(posterior: Floats, seeds: Ints, n_starts: int) -> Floats:
    """Partitions drawn from a fit's posterior at rising temperatures: the doubtful subjects move first."""
    chance = subject_uniforms(seeds, n_starts, posterior.shape[1], posterior.shape[2], start=2**48)
    tempered = posterior[:, None] ** (1 / np.geomspace(1, 100, n_starts))[:, None, None]
    return 1.0 * np.argmax(tempered / -np.log1p(-chance), axis=3)


def _together(first: Parameters, second: Parameters) -> Parameters:
    return {name: np.concatenate([values, second[name]], axis=1) for name, values in first.items()}


def _searched(landscape: Landscape, search: Search, effort: Effort, tolerance: float) -> em.Climb:
    k, weights, times = landscape.k, landscape.weights, THOROUGH if search.thorough else 1
    seen = search.start_weights(weights, k)
    climber = landscape.climber(seen)

    def race(labels: Floats) -> Parameters:
        brief = max(SHORT_TOLERANCE, tolerance), min(SHORT_STEPS, effort.max_iter)
        return landscape.climb_from(labels, climber, *brief).best(2 * times).parameters

    leaders = race(_k_means_labels(landscape.spaces, seen, search.picks(times * effort.n_starts, k)))
    end = climber.climb(leaders, tolerance, effort.max_iter).best()
    if search.thorough and k > 1:  # k-means never proposes classes that overlap, or that differ in a few subjects.
        leaders = race(_shaken(climber.evaluate(end.first).posterior, search.seeds, times * effort.n_starts))
        end = climber.climb(_together(end.parameters, leaders), tolerance, effort.max_iter).best()
    # On all subjects. Even where the starts saw them all, one more climb gets past some plateaus.
    climber = climber if seen is weights else landscape.climber(weights)
    return climber.climb(end.parameters, tolerance, effort.max_iter)


def _of_drawn(values: Floats | Ints, weights: Floats) -> Floats:
    """``values[fit, subject]`` of the subjects with a weight, padded with zeros."""
    order = np.argsort(weights == 0, axis=1, kind="stable")[:, : np.count_nonzero(weights, axis=1).max()]
    return np.take_along_axis(values * (weights > 0), order, axis=1).astype(float)


def _retraced(landscape: Landscape, labels: Ints, effort: Effort, tolerance: float) -> em.Climb:
    """Climb from given partitions. A fit may have stopped on a plateau, so keep the stage that is most like it."""
    climber, held = landscape.climber(landscape.weights), _of_drawn(labels, landscape.weights)[:, None]
    stages = [landscape.climb_from(held, climber, tolerance, steps) for steps in (effort.max_iter, 24, 12, 6, 3, 0)]
    moved = []
    for stage in stages:
        found = em.evaluate(landscape.parts, stage.first, landscape.k, labels.shape[1]).posterior.argmax(axis=2)
        moved.append(np.where(np.isinf(stage.objective[:, 0]), np.inf, np.sum(found != labels, axis=1)))
    parameters = {name: np.hstack([stage.parameters[name] for stage in stages]) for name in stages[0].parameters}
    return em.Climb(parameters, -np.transpose(moved), np.zeros((len(labels), len(stages)))).best()


def optimise(landscape: Landscape, search: Search, effort: Effort) -> Parameters:
    """The best parameters that the search finds, with their ``status``."""
    tolerance = effort.tol / 100 if search.thorough else effort.tol
    if search.labels is None:
        end = _searched(landscape, search, effort, tolerance)
    else:
        end = _retraced(landscape, search.labels, effort, tolerance)
    status = np.where(end.gain[:, 0] < effort.tol, CONVERGED, UNCONVERGED)
    return end.first | {"status": np.where(np.isinf(end.objective[:, 0]), FAILED, status)}
