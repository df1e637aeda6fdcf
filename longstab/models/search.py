"""The search that mixtures share: many short runs from k-means starts, of which the best are finished."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, product
from typing import Protocol, runtime_checkable

import numpy as np

from longstab._typing import Floats, Ints
from longstab.kernels import em
from longstab.kernels.lloyd import Lloyd
from longstab.kernels.samples import uniforms
from longstab.parameters import CONVERGED, FAILED, UNCONVERGED, Parameters, renumbered

THOROUGH = 5  # A mixture's reference fit has this many times the starts, and the subjects that they see.
THOROUGH_IF_COSTLY = 2
START_SUBJECTS = 2048
SHORT_TOLERANCE, SHORT_STEPS = 3e-4, 60
PEELED = (0.01, 0.05)  # Shares of the subjects, those that a fit explains worst, that start as a class of their own.


@dataclass(frozen=True, eq=False)
class Search:
    """Where a batch of fits starts, and how hard it tries."""

    seeds: Ints  # fit
    thorough: bool = False  # As for the fit on all subjects.
    labels: Ints | None = None  # fit, subject: find the parameters behind these partitions, and look nowhere else
    smaller: Parameters | None = None  # The one fit with a cluster fewer, which this one must not fall below.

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


@runtime_checkable
class Membership(Protocol):
    def without_last(self, parameters: Parameters) -> Parameters:
        """Its parameters, changed so that the last class has next to no share."""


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
    rough: Sequence[em.Part] = ()  # A cheaper likelihood with the same parameters, for the short runs.
    fine: Sequence[em.Part] = ()  # A more exact one, for the last climb.
    costly: bool = False  # Steps are so dear that only the most promising starts get a short run.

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
    chance = uniforms(seeds, n_starts * posterior.shape[1], start=2**48).reshape(len(seeds), n_starts, -1)
    coldness = 1 / np.geomspace(1, 100, n_starts)[:, None]
    ends = list(accumulate(np.exp(coldness * each[:, None]) for each in np.log(posterior + 1e-300).transpose(2, 0, 1)))
    chance *= ends.pop()
    return sum((1.0 * (chance > end) for end in ends), np.zeros(chance.shape))


def _splits(landscape: Landscape, smaller: Parameters, weights: Floats) -> Floats:
    """Partitions that add a class to a smaller fit: half of one of its own, or the subjects that it fits worst."""
    last, drawn = landscape.k - 1, weights[0] > 0
    found = em.evaluate(landscape.parts, smaller, last, len(drawn))
    labels, rank = (
        found.posterior[0, drawn].argmax(axis=1),
        np.argsort(np.argsort(found.log_density[0, drawn].round(9))),
    )
    moved = [rank < max(2, share * len(rank)) for share in PEELED]
    for space, c in product(landscape.spaces, np.unique(labels)):
        deviations = (labels == c)[:, None] * (space[0, drawn] - space[0, drawn][labels == c].mean(axis=0))
        along = deviations @ np.linalg.eigh(deviations.T @ deviations)[1][:, -1]
        moved.append(along * np.sign(np.sum(along**3)) > 0)
    return np.where(moved, last, labels)[None].astype(float)


def _nested(landscape: Landscape, smaller: Parameters) -> Parameters:
    """The smaller fit as a start with one more class: a copy of its first, with next to no share."""
    start = renumbered(smaller, np.append(np.arange(landscape.k - 1), 0)[None])
    membership = landscape.parts[0]
    assert isinstance(membership, Membership), "a mixture's first part gives the classes their shares"
    return em.one_start(start | membership.without_last(start))


def _together(first: Parameters, second: Parameters) -> Parameters:
    return {name: np.concatenate([values, second[name]], axis=1) for name, values in first.items()}


def _searched(landscape: Landscape, search: Search, effort: Effort, tolerance: float) -> em.Climb:
    k, weights = landscape.k, landscape.weights
    times = 1 if not search.thorough else THOROUGH_IF_COSTLY if landscape.costly else THOROUGH
    seen = search.start_weights(weights, k)
    climber = landscape.climber(seen)
    racer = em.Climber(landscape.rough, k, seen) if landscape.rough else climber

    def race(labels: Floats, count: int = 2 * times) -> Parameters:
        brief = max(SHORT_TOLERANCE, tolerance), min(SHORT_STEPS, effort.max_iter)
        if landscape.costly:
            hopeful = landscape.climb_from(labels, racer, 0, 0).best(3 * count // 2).parameters
            return racer.climb(hopeful, *brief).best(count // 2).parameters
        return landscape.climb_from(labels, racer, *brief).best(count).parameters

    def finish(leaders: Parameters) -> em.Climb:
        if landscape.fine:  # This likelihood is itself too rough for the last digits.
            return climber.climb(leaders, max(tolerance, effort.tol), min(SHORT_STEPS, effort.max_iter)).best()
        if search.thorough:  # Of so many, only the best need the last digits.
            leaders = climber.climb(leaders, effort.tol, effort.max_iter).best(2).parameters
        return climber.climb(leaders, tolerance, effort.max_iter).best()

    leaders = race(_k_means_labels(landscape.spaces, seen, search.picks(times * effort.n_starts, k)))
    if search.smaller:
        leaders = _together(leaders, race(_splits(landscape, search.smaller, seen), 2))
    end = finish(leaders)
    if search.thorough and k > 1:  # k-means never proposes classes that overlap, or that differ in a few subjects.
        leaders = race(_shaken(climber.evaluate(end.first).posterior, search.seeds, times * effort.n_starts))
        end = finish(_together(end.parameters, leaders))
    # On all subjects. Even where the starts saw them all, one more climb gets past some plateaus.
    if landscape.fine or seen is not weights:
        climber = em.Climber(landscape.fine or landscape.parts, k, weights)
    if search.thorough or seen is not weights or not landscape.costly:
        end = climber.climb(end.parameters, tolerance, effort.max_iter)
    if search.smaller:
        nested = climber.climb(_nested(landscape, search.smaller))
        if nested.objective[0, 0] > end.objective[0, 0]:  # No start has found a use for another class.
            return replace(nested, gain=np.zeros((1, 1)))
    return end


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
