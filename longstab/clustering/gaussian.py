"""A Gaussian mixture on features, with mclust's covariance structures."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from longstab._checks import check_choice, check_count, check_number
from longstab._typing import Floats, Ints
from longstab.clustering import geometry
from longstab.clustering.base import Clusterer, Partitions
from longstab.clustering.normal_em import ClosedForm, work_for
from longstab.clustering.starts import search
from longstab.numerics import em
from longstab.representations import Features

STRUCTURES = ("EII", "VII", "EEI", "VVI", "EEE", "VVV")
AFFINE = ("EEE", "VVV")  # The fit follows any affine map of the features.


def n_parameters(structure: str, k: int, d: Ints) -> Ints:
    """Shares, means, and the volume, shape and orientation that are equal (E), variable (V) or fixed (I)."""
    copies = [{"I": 0, "E": 1, "V": k}[letter] for letter in structure]
    return (k - 1 + k * d + copies[0] + copies[1] * (d - 1) + copies[2] * d * (d - 1) // 2) * (d > 0)


@dataclass(frozen=True, eq=False)
class Problem:
    """Features in the coordinates of the EM steps: centred, of unit size, and without redundant columns."""

    structure: str
    frame: geometry.Frame
    whitened: Floats  # fit, subject, feature
    transform: Floats  # fit, feature, coordinate
    x: Floats  # fit, subject, coordinate
    rank: Ints  # fit

    @classmethod
    def of(cls, features: Features, weights: Floats, structure: str, metric: str) -> Problem:
        frame = geometry.frame_of(features.values, weights)
        transform, rank = geometry.compacted(geometry.whitener(frame.covariance))
        whitened = frame.deviations @ transform
        if structure in AFFINE:
            return cls(structure, frame, whitened, transform, whitened, rank)
        transform = geometry.to_metric(features, frame, metric)
        covariance = transform.mT @ frame.covariance @ transform
        if not structure.endswith("I"):
            transform = transform * geometry.whitener(covariance).any(axis=1, keepdims=True)
        size = np.sqrt(np.trace(covariance, axis1=1, axis2=2) + 1e-300)
        transform, rank = geometry.compacted(transform / size[:, None, None])
        return cls(structure, frame, whitened, transform, frame.deviations @ transform, rank)

    def model(self, k: int, prior_weight: float) -> Any:
        """The prior is the total covariance over k^(2/d), which would be a class's if all had equal volumes."""
        total = self.transform.mT @ self.frame.covariance @ self.transform
        prior = total / (k ** (2 / np.maximum(self.rank, 1)))[:, None, None]
        work = work_for(k, self.rank, prior, float(prior_weight), self.structure.endswith("I"))
        return ClosedForm(work, self.structure[0] == "E", self.structure[1] == "I")

    def blank(self, k: int) -> Floats:
        """Parameters for a first step that needs none."""
        d = self.x.shape[2]
        return np.zeros((len(self.x), k, 1 + d + d * d))

    def evaluate(self, features: Features, weights: Floats, theta: Floats) -> tuple[Floats, Floats]:
        """The log-likelihood, without the prior and in the user's units, and every subject's posterior."""
        log_likelihood, posterior = em.evaluate(self.model(theta.shape[1], 0), self.x, weights, theta)
        # The Jacobian from the coefficients, within the subspace that they vary in.
        forward = np.linalg.solve(features.units, self.transform)
        log_volume = np.linalg.slogdet(forward)[1]
        for fit in np.flatnonzero(self.rank < self.x.shape[2]):
            used = forward[fit, :, : self.rank[fit]]
            if not self.structure.endswith("I"):
                units = features.units[fit % len(features.units)]
                spread = units.T @ self.frame.covariance[fit] @ self.transform[fit, :, : self.rank[fit]]
                used = np.linalg.qr(spread)[0].T @ used
            log_volume[fit] = np.log(np.linalg.svd(used, compute_uv=False)).sum()
        return log_likelihood + weights.sum(axis=1) * log_volume, posterior

    def parameters(self, theta: Floats, fit: int = 0) -> tuple[Floats, Floats, Floats]:
        """One fit's shares, means and covariances, in the coordinates of `Features.values`."""
        d, rank = self.x.shape[2], self.rank[fit]
        used, total = self.transform[fit, :, :rank], self.frame.covariance[fit]
        back = (
            np.linalg.pinv(used)
            if self.structure.endswith("I")
            else np.linalg.solve(used.T @ total @ used, used.T @ total)
        )
        lower = np.tril(theta[fit, :, 1 + d :].reshape(-1, d, d)[:, :rank, :rank])
        covariances = back.T @ (lower + np.tril(lower, -1).mT) @ back
        return theta[fit, :, 0], self.frame.mean[fit] + theta[fit, :, 1 : 1 + rank] @ back, covariances


@dataclass(frozen=True)
class GaussianMixture(Clusterer):
    """A Gaussian mixture on features: ``"gmm"``.

    It works in the subspace in which the features vary. Starts alternate between k-means on fitted curves and on
    whitened features. Each runs briefly, and the best are finished.

    Parameters
    ----------
    covariance : str, optional
        One of mclust's names. By default it is chosen once, for all representations: "VVV" where each class has two
        subjects for each of its parameters, else "EEE", or "EII" on fitted curves if even that is too rich.
    n_starts : int, default 10
        The reference fit has five times as many.
    prior : float, default 1
        The weight, in subjects, of a prior that draws each covariance toward the total one over k^(2/d). It has no
        units, and keeps a class from collapsing on repeated subjects. 0 gives maximum likelihood.
    tol : float, default 1e-5
        Stop when three accelerated steps change the mean log-likelihood by less. The reference fit uses a hundredth.
    max_iter : int, default 1000
    metric : {"coefficients", "curve", "standardized"}
        The coordinates in which a spherical or diagonal structure holds, as for `longstab.KMeans`. "EEE" and "VVV"
        are the same in all.

    Examples
    --------
    >>> import longstab
    >>> panel, shared = longstab.simulate.classes(separation=12, rng=0), longstab.GaussianMixture(covariance="EEE")
    >>> ds = longstab.stability(panel, id="id", time="time", y="y", k=2, clusterer=shared, n_boot=20, rng=0)
    >>> ds.ari.mean().item()
    1.0
    """

    name = "gmm"
    covariance: str | None = None
    n_starts: int = 10
    prior: float = 1.0
    tol: float = 1e-5
    max_iter: int = 1000
    metric: str = "coefficients"

    def __post_init__(self) -> None:
        if self.covariance is not None:
            check_choice("covariance", self.covariance, STRUCTURES)
        object.__setattr__(self, "prior", 1.0 * self.prior if isinstance(self.prior, bool) else self.prior)
        check_count("n_starts", self.n_starts, 1)
        check_number("prior", self.prior)
        check_number("tol", self.tol)
        check_count("max_iter", self.max_iter, 1)
        check_choice("metric", self.metric, geometry.METRICS)

    def describe(self) -> str:
        return f"Gaussian mixture ({self.covariance})" if self.covariance else "Gaussian mixture"

    def resolve(self, features: Sequence[Features], weights: Floats, k: int) -> tuple[Self, str | None]:
        if self.covariance:
            return self, None
        n, d = int(weights.sum()), max(len(each.names) for each in features)
        if n >= k * d * (d + 3):
            return replace(self, covariance="VVV"), None
        reason = f"{n:,} subjects are too few for {k} covariance matrices of {d} features, so the classes share one"
        if n - k >= 2 * d:
            return replace(self, covariance="EEE"), reason
        return replace(self, covariance="EII", metric="curve"), f"{reason}, which is spherical"

    def confuses(self, first: Features, second: Features, weights: Floats) -> bool:
        if self.covariance in AFFINE:
            return geometry.same_up_to_affine(first, second, weights)
        x, z = (self.problem(features, weights).x for features in (first, second))
        on_axes = self.covariance in ("EEI", "VVI", "VEI", "EVI")
        return (geometry.same_features if on_axes else geometry.same_distances)(x, z, weights)

    def problem(self, features: Features, weights: Floats) -> Problem:
        assert self.covariance is not None, "resolve() chooses the structure"
        return Problem.of(features, weights, self.covariance, self.metric)

    def optimise(self, problem: Problem, weights: Floats, k: int, seeds: Ints, thorough: bool) -> tuple[Floats, Ints]:
        model, spaces = problem.model(k, self.prior), [problem.frame.deviations, problem.whitened]
        return search(model, problem.x, weights, spaces, problem.blank(k), seeds, self, thorough)

    def fit(self, features: Features, weights: Floats, k: int, seeds: Ints, thorough: bool = False) -> Partitions:
        problem = self.problem(features, weights)
        theta, status = self.optimise(problem, weights, k, seeds, thorough)
        log_likelihood, posterior = problem.evaluate(features, weights, theta)

        def simulate(generator: np.random.Generator, size: int) -> Features:
            shares, means, covariances = problem.parameters(theta)
            classes = generator.choice(k, (size, weights.shape[1]), p=shares / shares.sum())
            values = np.empty((*classes.shape, means.shape[1]))
            for c in range(k):
                count = np.count_nonzero(classes == c)
                values[classes == c] = generator.multivariate_normal(means[c], covariances[c], count, "ignore")
            return replace(features, values=values)

        counts = 1.0 * n_parameters(problem.structure, k, problem.rank)
        return Partitions.of(
            features, weights, posterior, status, log_likelihood=log_likelihood, n_parameters=counts, simulate=simulate
        )
