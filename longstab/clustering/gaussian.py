"""A Gaussian mixture on features, with mclust's covariance structures."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from longstab._checks import check_choice, check_count, check_number
from longstab._typing import Floats, Ints
from longstab.clustering import geometry, structures
from longstab.clustering.base import Clusterer, Partitions
from longstab.clustering.structures import STRUCTURES, Problem, n_parameters
from longstab.models.search import search
from longstab.representations import Features


def simulated(
    features: Features, shares: Floats, means: Floats, covariances: Floats, generator: np.random.Generator, size: int
) -> Features:
    """That many samples of all subjects, from a mixture in the coordinates of `Features.values`."""
    classes = generator.choice(len(shares), (size, features.values.shape[1]), p=shares / shares.sum())
    values = np.empty((*classes.shape, means.shape[1]))
    for c, (mean, covariance) in enumerate(zip(means, covariances, strict=True)):
        values[classes == c] = generator.multivariate_normal(mean, covariance, np.sum(classes == c), "ignore")
    return replace(features, values=values)


@dataclass(frozen=True)
class GaussianMixture(Clusterer):
    """A Gaussian mixture on features: ``"gmm"``.

    It works in the subspace in which the features vary. Starts alternate between k-means on fitted curves and on
    whitened features. Each runs briefly, and the best are finished.

    Parameters
    ----------
    covariance : str, optional
        One of mclust's 14 names, from "EII" to "VVV". By default it is chosen once, for all representations: "VVV"
        where each class has two subjects for each of its parameters, else "EEE", or "EII" on fitted curves if even that
        is too rich. "auto" takes the one with the lowest BIC on the full sample, summed over the representations.
    n_starts : int, default 10
        The reference fit has five times as many.
    prior : float, default 1
        The weight, in subjects, of a prior that draws each covariance toward the total one over k^(2/d). It has no
        units, and keeps a class from collapsing on repeated subjects. 0 gives maximum likelihood.
    tol : float, default 1e-5
        Stop when three accelerated steps change the mean log-likelihood by less. The reference fit uses a hundredth.
    max_iter : int, default 1000
    metric : {"coefficients", "curve", "standardized"}
        The coordinates in which the structure holds, as for `longstab.KMeans`. "EEE", "VEE", "EVV" and "VVV" are the
        same in all. On coefficients, as in mclust, the other ten depend on the units and the origin of time.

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
            check_choice("covariance", self.covariance, ("auto", *STRUCTURES))
        object.__setattr__(self, "prior", 1.0 * self.prior if isinstance(self.prior, bool) else self.prior)
        check_count("n_starts", self.n_starts, 1)
        check_number("prior", self.prior)
        check_number("tol", self.tol)
        check_count("max_iter", self.max_iter, 1)
        check_choice("metric", self.metric, geometry.METRICS)

    def describe(self) -> str:
        return f"Gaussian mixture ({self.covariance})" if self.covariance else "Gaussian mixture"

    def resolve(self, features: Sequence[Features], weights: Floats, k: int) -> tuple[Self, str | None]:
        if self.covariance == "auto":
            return self._by_bic(features, weights, k)
        if self.covariance:
            return self, None
        n, d = int(weights.sum()), max(len(each.names) for each in features)
        if n >= k * d * (d + 3):
            return replace(self, covariance="VVV"), None
        reason = f"{n:,} subjects are too few for {k} covariance matrices of {d} features, so the classes share one"
        if n - k >= 2 * d:
            return replace(self, covariance="EEE"), reason
        return replace(self, covariance="EII", metric="curve"), f"{reason}, which is spherical"

    def _bic(self, features: Features, weights: Floats, k: int) -> float:
        """NaN if the fit fails, or if it spreads its density over more dimensions than the features have."""
        n, problem = weights.sum(), self.problem(features, weights)
        if problem.rank[0] > np.count_nonzero(problem.whitened[0].any(axis=0)) and n > len(features.names):
            return np.nan
        theta, _ = self.optimise(problem, weights, k, np.zeros(1, np.uint64), thorough=True)
        penalty = n_parameters(problem.structure, k, problem.rank) * np.log(n)
        bic = (penalty - 2 * problem.evaluate(features, weights, theta)[0]).item()
        return bic if np.isfinite(bic) else np.nan

    def _by_bic(self, features: Sequence[Features], weights: Floats, k: int) -> tuple[Self, str]:
        wide = weights.sum() <= max(len(each.names) for each in features)
        candidates = [replace(self, covariance=name) for name in STRUCTURES if name.endswith("I") or not wide]
        bic = np.array([sum(candidate._bic(each, weights, k) for each in features) for candidate in candidates])
        if np.isnan(bic).all():
            raise ValueError(f"No covariance structure could be fitted with k={k}. Lower k, or use a prior.")
        # Structures that coincide, as in one dimension, differ by rounding. The first of them wins.
        best = candidates[np.argmax(bic <= np.nanmin(bic) + self.tol * weights.sum())]
        summed = ", summed over the representations" if len(features) > 1 else ""
        return best, f"{best.covariance} has the lowest BIC of {np.isfinite(bic).sum()} covariance structures{summed}"

    def confuses(self, first: Features, second: Features, weights: Floats) -> bool:
        return structures.confuses(str(self.covariance), self.metric, first, second, weights)

    def problem(self, features: Features, weights: Floats) -> Problem:
        assert self.covariance in STRUCTURES, "resolve() chooses the structure"
        return Problem.of(features, weights, self.covariance, self.metric)

    def optimise(self, problem: Problem, weights: Floats, k: int, seeds: Ints, thorough: bool) -> tuple[Floats, Ints]:
        model, spaces = problem.model(k, self.prior), [problem.frame.deviations, problem.whitened]
        return search(model, problem.x, weights, spaces, problem.blank(k), seeds, self, thorough)

    def fit(self, features: Features, weights: Floats, k: int, seeds: Ints, thorough: bool = False) -> Partitions:
        problem = self.problem(features, weights)
        theta, status = self.optimise(problem, weights, k, seeds, thorough)
        log_likelihood, posterior = problem.evaluate(features, weights, theta)

        def simulate(generator: np.random.Generator, size: int) -> Features:
            return simulated(features, *problem.parameters(theta), generator, size)

        counts = 1.0 * n_parameters(problem.structure, k, problem.rank)
        return Partitions.of(
            features, weights, posterior, status, log_likelihood=log_likelihood, n_parameters=counts, simulate=simulate
        )
