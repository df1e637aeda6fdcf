"""The continuum, which is the rival of a growth mixture's classes: subjects lie along one path through their curves."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import ndtri

from longstab._typing import Floats, Ints
from longstab.clustering import Clusterer
from longstab.clustering.method import BoundMethod
from longstab.growth.component import Generators
from longstab.growth.mixture import GrowthMixture
from longstab.kernels import em
from longstab.kernels.sufficient_statistics import unpacked
from longstab.mixture.continuum import N_POINTS, Path, Shape, TiedEffort, TiedFit, TiedSolver
from longstab.mixture.search import Search
from longstab.parameters import Parameters, renumbered
from longstab.representations import Data

PATH, EVEN_LINE = Path(), Path(most_turn=0.1, is_flat=True)
START_KS = 2, 3  # The path starts from the fits of so many classes.
EFFORT = TiedEffort(max_steps=200, tolerance=0.005)
AXIS_POINTS = 100  # Along the axis of a normal cloud.
# The log-likelihood by which each must beat one class, for each coefficient of a curve. The path has two arms, and a
# density that follows the sample's accidents.
CLEAR_GAINS = {EVEN_LINE: 1.5, PATH: 4.0}


def continuum_model(clusterer: Clusterer, data: Data) -> GrowthMixture:
    """The model of the visits under which classes and a continuum compete: the clusterer's own, as far as it has one.

    All subjects scatter alike about their place, and nothing but their trajectories says where that is.
    """
    noise = clusterer.noise_model if clusterer.noise_model in ("subject", "time") else "shared"
    if not isinstance(clusterer, GrowthMixture):
        return GrowthMixture().learn(data)
    random = clusterer.random if clusterer.has_random_effects else "all"
    return GrowthMixture(random, "shared", noise, serial=clusterer.serial, by_class=clusterer.by_class).learn(data)


def _model(bound: BoundMethod) -> GrowthMixture:
    assert isinstance(bound.method.clusterer, GrowthMixture)
    return bound.method.clusterer


def tied_solver(bound: BoundMethod, classes: Parameters) -> TiedSolver:
    """For these samples, with the integration rule and the other constants of a fit of `classes` to them."""
    return TiedSolver(_model(bound).observed[0].part(classes, bound.view), bound.weights[:1])


def free_log_likelihood(bound: BoundMethod, classes: Parameters) -> Floats:
    """``[sample]``: that of free classes, without the terms that a `TiedFit` leaves out too."""
    parts = [component.part(classes, bound.view) for component in _model(bound).components]
    found = em.evaluate(parts, classes, classes["class_mean"].shape[1], bound.view.n_subjects)
    return found.log_density @ bound.weights[0]


def with_means(parameters: Parameters, means: Floats) -> Parameters:
    """One fit with equally likely classes at ``means[class, column]``. All else is as in its first class."""
    copies = renumbered(parameters, np.zeros((1, len(means)), int))
    copies["class_mean"][0, :, : means.shape[1]] = means
    return copies | {name: np.full((1, len(means)), 1 / len(means)) for name in ("class_share", "class_size")}


def simulated(bound: BoundMethod, shape: Shape, fit: TiedFit, generators: Generators) -> BoundMethod:
    """A sample for each generator: the same visits and weights, of subjects who lie anywhere on the fitted shape."""
    n, shares = bound.view.n_subjects, fit.parameters["class_share"][0]
    means = np.concatenate([shape.sample(shares, n, each) for each in generators]) @ fit.vertices[0]
    own_class = np.arange(len(means)).reshape(-1, n)
    view = _model(bound).observed[0].simulate(with_means(fit.parameters, means), bound.view, own_class, generators)
    return replace(bound, view=view, weights=bound.weights[:1].repeat(len(generators), axis=0))


@dataclass(frozen=True, eq=False)
class Continuum:
    """A fit to all subjects. Its classes are points in order along the path, from low curves to high ones."""

    bound: BoundMethod
    parameters: Parameters
    vertices: Floats | None  # vertex, column. None for one normal cloud, whose path is its first principal axis.
    log_likelihood: float
    n_parameters: int
    one_class: tuple[float, int]  # Its log-likelihood and number of parameters.

    @classmethod
    def of(cls, bound: BoundMethod, seeds: Ints) -> Continuum:
        """For a method whose clusterer is a `continuum_model`. It never fits worse than one class."""
        model, weights = _model(bound), bound.weights[0]
        one = bound.fit(1, Search(seeds, thorough=True))
        if not np.isfinite(one.log_likelihood[0]):
            raise ValueError(f"The {model.describe()} could not be fitted, even with one class. Use a simpler curve.")
        one_class = float(one.log_likelihood[0]), int(one.n_parameters)

        classes = [model.fit(bound.view, bound.weights, k, Search(seeds)) for k in START_KS]
        design_effect = weights @ weights / weights.sum()

        def fitted(shape: Path) -> Continuum:
            runs = (tied_solver(bound, own).fit(shape, [own], EFFORT) for own in classes)
            tied = max(runs, key=lambda each: each.log_likelihood[0])
            vertices = tied.vertices[0]
            parameters = with_means(one.parameters, shape.basis() @ vertices) | tied.parameters
            log_likelihood = float(model.evaluate(parameters, bound.view).log_density[0] @ weights)
            shares = parameters["class_share"][0]
            # A density that is isotonic on either side of its mode has as many parameters as steps.
            n_steps = np.count_nonzero(np.abs(np.diff(np.log(shares.reshape(2, -1)))) > 1e-6) + 1
            n_more = vertices.shape[1] if shape.is_flat else vertices[1:].size + int(n_steps)
            low, high = shape.quantiles(shares, np.array([0.1, 0.9])) @ vertices
            if _height(bound, parameters, high - low) < 0:
                parameters, vertices = renumbered(parameters, np.arange(N_POINTS)[None, ::-1]), vertices[::-1]
            return cls(bound, parameters, vertices, log_likelihood, one_class[1] + n_more, one_class)

        best, bar = cls(bound, _along_first_axis(bound, one.parameters), None, *one_class, one_class), one_class[0]
        for shape, gain in CLEAR_GAINS.items():
            found = fitted(shape)
            assert found.vertices is not None
            if (score := found.log_likelihood - gain * found.vertices.shape[1] * design_effect) > bar:
                best, bar = found, score
        return best

    @cached_property
    def posterior(self) -> Floats:
        """``[subject, point]``."""
        return _model(self.bound).evaluate(self.parameters, self.bound.view).posterior[0]

    def chance_between(self, low: float, high: float) -> Floats:
        """``[subject]``: the posterior probability of a place between these percentiles."""
        shares = self.parameters["class_share"][0]
        overlaps = np.diff(np.clip(np.append(0, np.cumsum(shares)), low / 100, high / 100))
        return self.posterior @ (overlaps / shares)

    def positions(self, level: float) -> Floats:
        """``[3, subject]``: the posterior mean of each subject's percentile, and the ends of its central interval."""
        posterior, shares = self.posterior, self.parameters["class_share"][0]
        edges, below = np.cumsum(shares) - shares, np.cumsum(posterior, axis=1) - posterior

        def quantile(chance: float) -> Floats:
            cell = np.sum(below <= chance, axis=1) - 1
            own = np.arange(len(cell)), cell
            return edges[cell] + shares[cell] * (chance - below[own]) / posterior[own]

        return 100 * np.array([posterior @ (edges + shares / 2), quantile((1 - level) / 2), quantile((1 + level) / 2)])

    def curves(self, percentiles: Sequence[float], times: Floats) -> Floats:
        """``[percentile, outcome, time]``: of the subjects at these places, at ``times[outcome, time]``."""
        chances, points = np.divide(percentiles, 100), self.parameters["class_mean"][0]
        if self.vertices is None:
            step = (points[-1] - points[0]) / (2 * ndtri(1 - 0.5 / AXIS_POINTS))
            means = points.mean(axis=0) + np.outer(ndtri(chances), step)
        else:
            means = PATH.quantiles(self.parameters["class_share"][0], chances) @ self.vertices
        return self.bound.method.curves(with_means(self.parameters, means), times)[0]

    @property
    def variance_share(self) -> float:
        """Of the variance between subjects' curves at their visits, on the link's scale, the part along the path."""
        points, loadings = self.parameters["class_mean"][0], _loadings(self.parameters)
        members = self.bound.weights.T * self.posterior
        products = np.tensordot(members.T, _products(self.bound), 1)  # point, column, column
        offsets, q = points - self.parameters["class_share"][0] @ points, loadings.shape[1]
        along = np.einsum("ci,cij,cj->", offsets, products, offsets)
        about = np.einsum("mi,cij,mj->", loadings, products[:, :q, :q], loadings)
        return float(along / (along + about + 1e-300))


def _loadings(parameters: Parameters) -> Floats:
    """``[component, column]``: of the random effects."""
    return parameters["loadings"][0] if "loadings" in parameters else parameters["class_loadings"][0, 0]


def _products(bound: BoundMethod) -> Floats:
    """``[subject, column, column]``: Z'Z, which measures curves where they were seen, in SDs of each outcome."""
    return unpacked(bound.view.joined(np.ones((1, len(bound.view.sums))))[0])[:, :-1, :-1]


def _height(bound: BoundMethod, parameters: Parameters, direction: Floats) -> float:
    """How far a direction in the leading columns raises the first outcome's curve, with later times counting more."""
    axes = bound.method.input.axes(parameters)
    curve = direction @ axes.curves(axes.grid).axes[0, : len(direction), 0]
    return float(curve @ np.linspace(0, 1, len(curve)))


def _along_first_axis(bound: BoundMethod, one: Parameters) -> Parameters:
    """One normal class, as points at the quantiles of its curves' first principal component, and the scatter left."""
    loadings = _loadings(one)
    metric = np.tensordot(bound.weights[0], _products(bound), 1)[: loadings.shape[1], : loadings.shape[1]]
    component = np.linalg.eigh(loadings @ metric @ loadings.T)[1][:, -1]
    axis = component @ loadings
    scores = ndtri((np.arange(AXIS_POINTS) + 0.5) / AXIS_POINTS) * (-1 if _height(bound, one, axis) < 0 else 1)
    parameters = with_means(one, one["class_mean"][0, 0, : len(axis)] + np.outer(scores, axis))
    name = "loadings" if "loadings" in one else "class_loadings"
    return parameters | {name: parameters[name] - np.outer(component, axis)}
