"""Why two fits of one Gaussian mixture differ: follow each, without a prior, to the maximum that it lies under."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from longstab._typing import Floats, Ints
from longstab.clustering import GaussianMixture, geometry
from longstab.clustering.structures import CLOSED_FORM, Problem, n_parameters
from longstab.kernels import em
from longstab.kernels.samples import gather
from longstab.r.mclust import Mixture
from longstab.r.process import call
from longstab.representations import Features
from longstab.statistics import adjusted_rand

MAX_STEPS = 20_000
SAME_HEIGHT = 0.01  # Log-likelihoods that are closer count as equal.
LEAST_SPREAD = 1e-6  # A class with less than this share of the total variance, in some direction, is degenerate.


class Peak(NamedTuple):
    """Where EM without a prior ends. The log-likelihood is NaN if a class collapses on the way."""

    log_likelihood: float
    posterior: Floats  # fitted subject, cluster


@dataclass(frozen=True, eq=False)
class Landscape:
    """The likelihood of one representation on the full sample, whose ``weights[0]`` are 0 or 1."""

    clusterer: GaussianMixture
    features: Features
    weights: Floats
    k: int

    @cached_property
    def problem(self) -> Problem:
        return self.clusterer.problem(self.features, self.weights)

    @property
    def fitted(self) -> Ints:
        return np.flatnonzero(self.weights[0])

    def search(self, seeds: Ints, thorough: bool = True) -> tuple[Mixture, Floats]:
        """longstab's own fit, and its parameters as EM holds them."""
        problem, units = self.problem, self.features.units[0]
        theta, status = self.clusterer.optimise(problem, self.weights, self.k, seeds, thorough)
        log_likelihood, posterior = problem.evaluate(self.features, self.weights, theta)
        shares, means, covariances = problem.parameters(theta)
        count = float(n_parameters(problem.structure, self.k, problem.rank)[0])
        parameters = shares, means @ units + self.features.offset[0], units.T @ covariances @ units
        return Mixture(problem.structure, log_likelihood[0], count, posterior[0], *parameters, int(status[0])), theta

    def start_at(self, posterior: Floats) -> Floats:
        """One M step. A subject with uncertain membership is k subjects with certain ones, and smaller weights."""
        x, weights = np.repeat(self.problem.x[:, self.fitted], self.k, axis=1), posterior.reshape(1, -1)
        labels = gather(np.tile(1.0 * np.arange(self.k), len(posterior))[None, :, None], weights).values.swapaxes(1, 2)
        model, blank = self.problem.model(self.k, 0), self.problem.blank(self.k)
        return em.climb(model, gather(x, weights), blank[None], 0, 0, labels, n_given=1).theta[0]

    def climb(self, theta: Floats) -> Peak:
        end = em.climb(
            self.problem.model(self.k, 0), gather(self.problem.x, self.weights), theta[None], 1e-12, MAX_STEPS
        )
        log_likelihood, posterior = self.problem.evaluate(self.features, self.weights, end.theta[0])
        return Peak(log_likelihood[0] if np.isfinite(end.objective[0, 0]) else np.nan, posterior[0, self.fitted])

    def climb_in_r(self, posterior: Floats) -> Peak:
        problem = self.problem
        x = problem.x[0, self.fitted, : problem.rank[0]]
        fit = call("mclust", "mclust_em", x=x, posterior=posterior, model=problem.structure, max_iter=MAX_STEPS)
        if fit is None:
            return Peak(np.nan, posterior)
        return Peak(fit["loglik"].item() - len(x) * problem.log_jacobian(self.features)[0], fit["posterior"])

    def degenerate(self, mixture: Mixture) -> bool:
        """Whether a class has fewer than d + 1 subjects, or next to no variance in some direction."""
        transform, rank = geometry.compacted(geometry.whitener(self.problem.frame.covariance))
        white = np.linalg.solve(self.features.units[0], transform[0, :, : rank[0]])
        sizes = np.bincount(mixture.posterior[self.fitted].argmax(axis=1), minlength=self.k)
        return sizes.min() <= rank[0] or np.linalg.eigvalsh(white.T @ mixture.covariances @ white).min() < LEAST_SPREAD


def _alike(first: Floats, second: Floats) -> bool:
    return adjusted_rand(first.argmax(axis=1), second.argmax(axis=1)) == 1


def explain(
    landscape: Landscape, ours: Mixture, theta: Floats, theirs: Mixture, their_prior: bool
) -> dict[str, object]:
    """Split longstab's log-likelihood minus mclust's into four terms, and name the cause of any disagreement."""
    fitted = landscape.fitted
    our_peak, their_peak = landscape.climb(theta), landscape.climb_in_r(theirs.posterior[fitted])
    # From mclust's maximum, our EM must stay where it is and find the same height.
    check = landscape.climb(landscape.start_at(their_peak.posterior))
    rest = np.array([ours.log_likelihood - our_peak.log_likelihood, their_peak.log_likelihood - theirs.log_likelihood])
    with_prior = np.array([landscape.clusterer.prior > 0, their_prior])
    arithmetic = check.log_likelihood - their_peak.log_likelihood
    optimum = our_peak.log_likelihood - check.log_likelihood

    allowed = (1e-6 if ours.structure in CLOSED_FORM else 1e-4) * max(abs(theirs.log_likelihood), len(fitted))
    moved = [
        not _alike(ours.posterior[fitted], our_peak.posterior),
        not _alike(theirs.posterior[fitted], check.posterior),
    ]
    causes = {
        "arithmetic": abs(arithmetic) > allowed,
        "optimum": abs(optimum) > SAME_HEIGHT,
        "none": _alike(ours.posterior, theirs.posterior),
        "prior": (with_prior & (np.isnan(rest) | moved)).any(),
        "stopping": True,
    }
    return {
        "disagreement": next(cause for cause, holds in causes.items() if holds),
        "arithmetic_difference": arithmetic,
        "optimum_difference": optimum,
        "prior_difference": rest[with_prior].sum(),
        "stopping_difference": rest[~with_prior].sum(),
    }
