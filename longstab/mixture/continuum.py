"""Continua as mixtures of tied classes, whose means are fixed combinations of a few vertices.

An EM step lets every class go its own way. Generalised least squares then brings the means back onto the shape, which
is the M step for the vertices. Distances are Mahalanobis distances: they count what a subject's visits can tell apart.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from longstab._typing import Floats, Ints
from longstab.kernels import em
from longstab.kernels.generalised import GeneralisedKernel
from longstab.kernels.mixed import LinearMixed
from longstab.kernels.parts import SharesKernel
from longstab.mixture.shares import SharesPart
from longstab.parameters import Parameters, renumbered, take

N_POINTS = 16  # The tied classes. Each stands for one cell of a shape.
LEAST_SHARE = 1e-6
RIDGE = 1e-6  # Of the mean information. It keeps a vertex that no subject is near where it is.
MOST_INFORMATION = 1e9  # Of one subject. A curve of counts that has run wild would give more.
TRIAL_STEPS = 4  # From each start, after which the best goes on.
PATIENCE = 5  # A fit ends after so many steps that have together gained less than the tolerance.


def unimodal(masses: Floats, widths: Floats) -> Floats:
    """The likeliest shares ``[fit, cell]`` whose density, share over width, rises and then falls."""
    n = masses.shape[1]
    upper = np.triu(np.ones((n, n), bool))

    def rising(mass: Floats, width: Floats) -> Floats:
        """``[fit, cell, last]``: the isotonic regression of the cells up to the last, by the max-min formula."""
        total, length = (np.cumsum(each[:, None] * upper, axis=2) for each in (mass, width))
        pooled = total / np.where(upper, length, 1)  # fit, first cell of a block, its last cell
        least = np.minimum.accumulate(np.where(upper, pooled[:, :, None], np.inf), axis=3)
        return np.max(least * np.where(upper, 1, 1e-300)[..., None], axis=1)

    up, down = rising(masses, widths), rising(masses[:, ::-1], widths[:, ::-1])[:, ::-1, ::-1]
    densities = np.where(upper[:, :-1], up[..., :-1], down[..., 1:])  # For each cell after which it may turn.
    best = np.argmax(np.sum(masses[..., None] * np.log(densities), axis=1), axis=1)
    return densities[np.arange(len(masses)), :, best] * widths


def _inner(a: Floats, metric: Floats, b: Floats) -> Floats:
    return np.vecdot(a @ metric, b)


def _unit(vectors: Floats, metric: Floats) -> tuple[Floats, Floats]:
    """The directions of ``vectors[fit, vector, column]``, and their lengths ``[fit, vector, 1]``."""
    lengths = np.sqrt(np.abs(_inner(vectors, metric, vectors)))[..., None] + 1e-9
    return vectors / lengths, lengths


def _distances(means: Floats, metric: Floats) -> Floats:
    differences = means[:, None] - means
    return np.sqrt(np.abs(_inner(differences, metric, differences)))


def _chained(means: Floats, metric: Floats) -> Floats:
    """One fit's class means, in the order of the shortest chain that always goes on to the nearest one left."""
    distances, chains = _distances(means, metric), [[first] for first in range(len(means))]
    for chain in chains:
        while left := [other for other in range(len(means)) if other not in chain]:
            chain.append(left[distances[chain[-1], left].argmin()])
    return means[min(chains, key=lambda chain: distances[chain[:-1], chain[1:]].sum().round(6))]


def _landmarks(means: Floats, metric: Floats) -> tuple[Floats, Floats, Floats]:
    """Of one fit's class means: the two farthest apart, and between them the one that makes the longest detour."""
    distances = _distances(means, metric)
    first, last = np.unravel_index(distances.argmax(), distances.shape)
    detours = distances[first] + distances[last]
    detours[[first, last]] = -1
    return means[first], means[detours.argmax()] if len(means) > 2 else means.mean(axis=0), means[last]


class Shape:
    """A set of means, and a distribution on it that has one mode."""

    def basis(self) -> Floats:
        """``[point, vertex]``: each tied class's mean as a combination of the vertices."""
        raise NotImplementedError

    def through(self, means: Floats, metric: Floats) -> Floats:
        """Starts ``[start, vertex, column]`` that cover the means of one fit's free classes."""
        raise NotImplementedError

    def moved(self, vertices: Floats, step: Floats, covariance: Floats, metric: Floats) -> Floats:
        """``vertices[fit, vertex, column]`` after as much of a step, which has this covariance, as the shape allows."""
        return vertices + step

    def shares(self, vertices: Floats, masses: Floats, metric: Floats) -> Floats:
        """``[fit, point]``, up to a factor: the likeliest that the shape allows, given the points' posterior masses."""
        return np.ones(masses.shape)

    def sample(self, shares: Floats, n: int, generator: np.random.Generator) -> Floats:
        """``[subject, vertex]``: places anywhere on the shape, and not only at its points."""
        raise NotImplementedError


@dataclass(frozen=True)
class Path(Shape):
    """Straight segments end to end, along which the density per unit of length has one mode.

    A path that could fold back or slow down would hide a gap between classes, so its turns are limited.
    """

    n_segments: int = 2
    most_turn: float = 90  # In degrees, at each joint.
    is_flat: bool = False  # The density is uniform.

    def at(self, places: Floats) -> Floats:
        """``[place, vertex]``, for places from 0 to 1."""
        return np.maximum(1 - np.abs(places[:, None] * self.n_segments - np.arange(self.n_segments + 1)), 0)

    def basis(self) -> Floats:
        return self.at((np.arange(N_POINTS) + 0.5) / N_POINTS)

    def through(self, means: Floats, metric: Floats) -> Floats:
        stops = np.array(_landmarks(means, metric))
        if self.n_segments > 2:  # Through all classes, or through three, since a stray one can spoil the chain.
            places = np.linspace(0, 1, self.n_segments + 1)
            starts = np.array([Path(len(own) - 1).at(places) @ own for own in (_chained(means, metric), stops)])
        else:  # Any of three classes may be the corner.
            starts = np.array([np.roll(stops, turn, axis=0) for turn in range(3 if len(means) > 2 else 1)])
        starts[:, [0, -1]] += 0.3 * (starts[:, [0, -1]] - starts[:, [1, -2]])
        return starts

    def moved(self, vertices: Floats, step: Floats, covariance: Floats, metric: Floats) -> Floats:
        """Least squares under the limit on each turn, made linear (Lagrange). What that leaves is then set right."""
        half = np.radians(180 - self.most_turn) / 2  # Of the least angle between the arms of a joint.
        joints = [([joint - 1, joint + 1], [joint]) for joint in range(1, self.n_segments)]
        for ends, corner in joints:
            arms, lengths = _unit(vertices[:, ends] - vertices[:, corner], metric)
            cosine = _inner(arms[:, :1], metric, arms[:, 1:])
            gradient = np.zeros(vertices.shape)
            gradient[:, ends] = (arms[:, ::-1] - cosine[..., None] * arms) @ metric / lengths
            gradient[:, corner] = -gradient.sum(axis=1, keepdims=True)
            excess = cosine[:, 0] - np.cos(2 * half) + np.sum(gradient * step, axis=(1, 2))
            direction = (covariance @ gradient.reshape(len(step), -1, 1)).reshape(step.shape)
            multiplier = np.maximum(excess, 0) / (np.sum(gradient * direction, axis=(1, 2)) + 1e-9)
            step = step - multiplier[:, None, None] * direction
        vertices = vertices + step
        for ends, corner in joints:
            arms, lengths = _unit(vertices[:, ends] - vertices[:, corner], metric)
            bisector, half_cosine = _unit(arms.mean(axis=1, keepdims=True), metric)
            opened = np.cos(half) * bisector + np.sin(half) * _unit(arms - arms[:, ::-1], metric)[0]
            vertices[:, ends] = vertices[:, corner] + lengths * np.where(half_cosine > np.cos(half), opened, arms)
        return vertices

    def shares(self, vertices: Floats, masses: Floats, metric: Floats) -> Floats:
        lengths = _unit(np.diff(vertices, axis=1), metric)[1][..., 0]
        widths = lengths.repeat(N_POINTS // self.n_segments, axis=1)
        return widths if self.is_flat else unimodal(masses, widths)

    def quantiles(self, shares: Floats, chances: Floats) -> Floats:
        """``[chance, vertex]``: the places below which these shares of the subjects lie."""
        return self.at(np.interp(chances, np.append(0, np.cumsum(shares)), np.linspace(0, 1, N_POINTS + 1)))

    def sample(self, shares: Floats, n: int, generator: np.random.Generator) -> Floats:
        return self.quantiles(shares, generator.random(n))


@dataclass(frozen=True)
class Sheet(Shape):
    """Uniform on a triangle or a parallelogram. A continuum in two dimensions is no path, and classes can tile it."""

    is_triangle: bool

    def _at(self, places: Floats) -> Floats:
        """For ``places[point, 2]`` in the unit square. A triangle is that square, folded along its diagonal."""
        if self.is_triangle:
            places = np.where(places.sum(axis=1, keepdims=True) > 1, 1 - places, places)
        return np.column_stack([places[:, 0], 1 - places.sum(axis=1), places[:, 1]])

    def basis(self) -> Floats:
        cells = np.indices((4, 4)).reshape(2, -1).T
        return self._at((cells + (1 / 3 if self.is_triangle else 1 / 2)) / 4)

    def through(self, means: Floats, metric: Floats) -> Floats:
        vertices = np.array(_landmarks(means, metric))
        centre = self.basis().mean(axis=0) @ vertices
        return centre + 1.5 * (vertices[None] - centre)

    def sample(self, shares: Floats, n: int, generator: np.random.Generator) -> Floats:
        return self._at(generator.random((n, 2)))


class TiedFit(NamedTuple):
    parameters: Parameters  # Of a mixture of N_POINTS classes.
    vertices: Floats  # fit, vertex, column: of the columns in which classes differ
    log_likelihood: Floats  # fit: without the terms that no parameter changes

    def only(self, fits: Ints) -> TiedFit:
        """A copy of some of the fits."""
        parameters = {name: values[fits] for name, values in self.parameters.items()}
        return TiedFit(parameters, self.vertices[fits], self.log_likelihood[fits])


class TiedEffort(NamedTuple):
    max_steps: int
    tolerance: float  # For the gain in log-likelihood over `PATIENCE` steps.
    goal: Floats | None = None  # sample: for a caller who asks only whether the log-likelihood gets this high


class _VisibleShares(SharesPart):
    """It keeps the arrays that the solver's steps update, so that a step's result can be read."""

    def compiled(self, parameters: Parameters, gather: em.BlockLayout) -> SharesKernel:
        self.updated = parameters
        return super().compiled(parameters, gather)


def _trajectories(kernel: Any) -> Any:
    """The mixed model inside a compiled part, which kinds of noise and ties may have wrapped."""
    if isinstance(kernel, LinearMixed | GeneralisedKernel):
        return kernel
    inner = (_trajectories(each) for each in kernel if isinstance(each, tuple))
    return next((each for each in inner if each is not None), None)


def _information(kernel: LinearMixed | GeneralisedKernel, sizes: Floats) -> Floats:
    """``[class, column, column]``: what the last step's members say about each class's own mean."""
    p = kernel.n_own
    if isinstance(kernel, LinearMixed):
        return kernel.class_products()[:, :p, :p] / kernel.noise[:, None, None]
    # Its totals take the random effects as known. Their covariance adds to the variance of a member's estimate.
    row, column = np.maximum(*np.indices((p, p))), np.minimum(*np.indices((p, p)))
    known = kernel.running.sum(axis=1).reshape(len(sizes), -1)[:, 6 + row * (row + 3) // 2 + column]
    each = np.clip(known / (sizes[:, None, None] + 1e-100), -MOST_INFORMATION, MOST_INFORMATION)
    loadings = kernel.loadings @ np.eye(kernel.loadings.shape[1], p)
    return sizes[:, None, None] * np.linalg.solve(np.eye(p) + each @ (loadings.T @ loadings), each)


class TiedSolver:
    """EM for shapes on a batch of samples, all with the same ``weights[1, subject]``."""

    def __init__(self, part: em.Part, weights: Floats) -> None:
        self._shares, self._total = _VisibleShares(), weights.sum()
        self._solver = em.EMSolver([self._shares, part], N_POINTS, weights)
        self._kernel = _trajectories(self._solver.parts[1])

    def _step(self, parameters: Parameters, samples: Ints) -> tuple[Floats, Parameters, Floats]:
        """Each fit's log-likelihood on its sample, its parameters after an untied step, and its `_information`."""
        heights, moved, information = [], [], []
        for fit, sample in enumerate(samples):
            solver = self._solver.only(np.array([sample]))
            heights.append(solver.run_em(em.one_start(take(parameters, slice(fit, fit + 1)))).objective.item())
            moved.append({name: values.copy() for name, values in self._shares.updated.items()})
            information.append(_information(self._kernel, self._total * moved[-1]["class_share"]))
        stacked = {name: np.array([own[name] for own in moved]) for name in moved[0]}
        return self._total * np.array(heights), stacked, np.nan_to_num(information, posinf=0, neginf=0)

    def _advance(self, shape: Shape, now: TiedFit, samples: Ints) -> tuple[Floats, TiedFit]:
        """One EM step. Returns the log-likelihoods before it, and the fits after it."""
        heights, free, information = self._step(now.parameters, samples)
        metric = information.sum(axis=1) / self._total
        step, covariance = _least_squares(free["class_mean"], information, shape.basis(), now.vertices)
        return heights, _tied(shape, free, shape.moved(now.vertices, step, covariance, metric), metric)

    def _run(self, shape: Shape, now: TiedFit, samples: Ints, effort: TiedEffort) -> TiedFit:
        """The highest point of each run. The constraints make some steps go down."""
        active = np.arange(len(samples))
        best = now.only(active)._replace(log_likelihood=np.full(len(samples), -np.inf))
        history = [best.log_likelihood.copy()] * PATIENCE
        for n_left in range(effort.max_steps, 0, -1):
            heights, after = self._advance(shape, now, samples[active])
            rose = heights > best.log_likelihood[active]
            best.log_likelihood[active[rose]], best.vertices[active[rose]] = heights[rose], now.vertices[rose]
            for name, values in now.parameters.items():
                best.parameters[name][active[rose]] = values[rose]
            history.append(best.log_likelihood.copy())

            is_open = history[-1] > history[-1 - PATIENCE] + effort.tolerance
            if effort.goal is not None:
                shortfall = np.nan_to_num(effort.goal[samples] - history[-1], posinf=0)
                is_open &= ~np.isin(samples, samples[shortfall < 0])
                if len(history) > 2 * PATIENCE:  # Steps gain ever less, so at this pace it would not get there.
                    is_open &= history[-1] > history[-1 - PATIENCE] + shortfall / n_left
            goes_on = np.isfinite(heights) & is_open[active]
            now, active = after.only(np.flatnonzero(goes_on)), active[goes_on]
            if not len(active):
                break
        return best

    def fit(self, shape: Shape, classes: Sequence[Parameters], effort: TiedEffort) -> TiedFit:
        """The shape on each sample, starting from a fit of free `classes` to that sample."""
        samples = np.arange(len(classes))
        copies = [renumbered(own, np.arange(N_POINTS)[None] % own["class_mean"].shape[1]) for own in classes]
        free = {name: np.concatenate([own[name] for own in copies]) for name in self._shares.updated}
        free["class_share"] = np.full((len(classes), N_POINTS), 1 / N_POINTS)
        metric = self._step(free, samples)[2].sum(axis=1) / self._total

        means = (own["class_mean"][0, :, : self._kernel.n_own] for own in classes)
        starts = [shape.through(*own) for own in zip(means, metric, strict=True)]
        owner = samples.repeat([len(own) for own in starts])
        trials = _tied(shape, {name: free[name][owner] for name in free}, np.concatenate(starts), metric[owner])
        _, trials = self._advance(shape, trials, owner)  # A start may break the shape's limits, and must not count.
        trials = self._run(shape, trials, owner, effort._replace(max_steps=TRIAL_STEPS))
        leaders = np.lexsort((-trials.log_likelihood, owner))[np.searchsorted(owner, samples)]
        return self._run(shape, trials.only(leaders), samples, effort)


def _tied(shape: Shape, parameters: Parameters, vertices: Floats, metric: Floats) -> TiedFit:
    """The fits with their classes on these vertices, and shares to suit. Their likelihoods are not known yet."""
    shares = shape.shares(vertices, np.fmax(parameters["class_share"], LEAST_SHARE), metric)
    means = parameters["class_mean"].copy()
    means[..., : vertices.shape[2]] = shape.basis() @ vertices
    tied = {"class_mean": means, "class_share": shares / shares.sum(axis=1, keepdims=True)}
    return TiedFit(parameters | tied, vertices, np.full(len(vertices), np.nan))


def _least_squares(means: Floats, information: Floats, basis: Floats, vertices: Floats) -> tuple[Floats, Floats]:
    """The step of the vertices that brings their points nearest to ``means[fit, point]``, and its covariance."""
    n_fits, size = len(vertices), vertices[0].size
    gram = np.einsum("jr,js,fjab->frasb", basis, basis, information).reshape(n_fits, size, size)
    offsets = np.nan_to_num(means[..., : vertices.shape[2]] - basis @ vertices)
    score = basis.T @ np.vecdot(information, offsets[:, :, None])
    ridge = RIDGE * np.abs(np.trace(gram, axis1=1, axis2=2))[:, None, None] / size + 1e-100
    covariance = np.linalg.inv(gram + ridge * np.eye(size))
    return (covariance @ score.reshape(n_fits, size, 1)).reshape(vertices.shape), covariance
