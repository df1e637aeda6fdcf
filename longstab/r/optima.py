"""Why two fits of one Gaussian mixture differ: follow each, without a prior, to the maximum that it lies under."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from longstab._typing import Floats, Ints
from longstab.clustering import GaussianMixture, geometry
from longstab.clustering.coordinates import MixtureCoordinates
from longstab.kernels import em
from longstab.mixture.normal import CLOSED_FORM
from longstab.mixture.search import Search
from longstab.mixture.shares import SharesPart
from longstab.parameters import Parameters
from longstab.r.mclust import MclustFit
from longstab.r.process import call
from longstab.reporting.summaries.compare_lme4 import SAME_HEIGHT
from longstab.representations import Features
from longstab.statistics import adjusted_rand

MAX_STEPS = 20_000
LEAST_SPREAD = 1e-6  # A class with less than this share of the total variance, in some direction, is degenerate.


class Peak(NamedTuple):
    """Where EM without a prior ends. The log-likelihood is NaN if a class collapses on the way."""

    log_likelihood: float
    posterior: Floats  # fitted subject, cluster


@dataclass(frozen=True, eq=False)
class GaussianLikelihood:
    """The likelihood of one representation on the full sample, whose ``weights[0]`` are 0 or 1."""

    clusterer: GaussianMixture
    features: Features
    weights: Floats
    k: int

    @cached_property
    def space(self) -> MixtureCoordinates:
        return self.clusterer.coordinates(self.features, self.weights)

    @cached_property
    def _kept(self) -> Parameters:
        return self.space.parameters(self.features)

    @property
    def fitted(self) -> Ints:
        return np.flatnonzero(self.weights[0])

    def _solver(self, x: Floats, weights: Floats) -> em.EMSolver:
        return em.EMSolver(
            [SharesPart(), replace(self.clusterer, prior=0).part(self._kept, x, self.k)], self.k, weights
        )

    def evaluate(self, parameters: Parameters) -> tuple[float, Floats]:
        """The log-likelihood in the user's units, and every subject's posterior."""
        found = self.clusterer.evaluate(self._kept | parameters, self.features)
        return np.vecdot(found.log_density, self.weights).item(), found.posterior[0]

    def search(self, seeds: Ints, thorough: bool = True) -> tuple[MclustFit, Parameters]:
        """longstab's own fit."""
        parameters = self.clusterer.fit(self.features, self.weights, self.k, Search(seeds, thorough))
        return self.mixture(parameters, int(parameters["status"][0])), parameters

    def mixture(self, parameters: Parameters, status: int) -> MclustFit:
        clusterer, named = self.clusterer, self.features.axes.coefficients
        log_likelihood, posterior = self.evaluate(parameters)
        return MclustFit(
            structure=clusterer.structure(parameters),
            log_likelihood=log_likelihood,
            n_parameters=float(clusterer.n_parameters(parameters)),
            posterior=posterior,
            shares=parameters["class_share"][0],
            means=named.at(clusterer.centres(parameters))[0],
            covariances=named.units[0].T @ clusterer.covariances(parameters)[0] @ named.units[0],
            status=status,
        )

    def start_at(self, posterior: Floats) -> Parameters:
        """One M step. A subject with uncertain membership is k subjects with certain ones, and smaller weights."""
        x, weights = np.repeat(self.space.x[:, self.fitted], self.k, axis=1), posterior.reshape(1, -1)
        labels = np.tile(1.0 * np.arange(self.k), len(posterior))[weights[0] > 0]
        blank = SharesPart.start(self.k) | self.clusterer.part(self._kept, x, self.k).start(self.k)
        return self._solver(x, weights).run_em(em.one_start(blank), labels=labels[None, None]).first

    def run_em(self, parameters: Parameters) -> Peak:
        end = self._solver(self.space.x, self.weights).run_em(em.one_start(parameters), 1e-12, MAX_STEPS)
        log_likelihood, posterior = self.evaluate(end.first)
        return Peak(log_likelihood if np.isfinite(end.objective[0, 0]) else np.nan, posterior[self.fitted])

    def run_em_in_r(self, posterior: Floats) -> Peak:
        x, structure = self.space.x[0, self.fitted, : self.space.rank[0]], self.clusterer.covariance
        fit = call("mclust", "mclust_em", x=x, posterior=posterior, model=structure, max_iter=MAX_STEPS)
        if fit is None:
            return Peak(np.nan, posterior)
        return Peak(fit["loglik"].item() - len(x) * self._kept["log_jacobian"][0], fit["posterior"])

    def degenerate(self, mixture: MclustFit) -> bool:
        """Whether a class has fewer than d + 1 subjects, or next to no variance in some direction."""
        transform, rank = geometry.compacted(geometry.whitener(self.space.frame.covariance))
        white = np.linalg.solve(self.features.units[0], transform[0, :, : rank[0]])
        sizes = np.bincount(mixture.posterior[self.fitted].argmax(axis=1), minlength=self.k)
        return sizes.min() <= rank[0] or np.linalg.eigvalsh(white.T @ mixture.covariances @ white).min() < LEAST_SPREAD


def _alike(first: Floats, second: Floats) -> bool:
    return adjusted_rand(first.argmax(axis=1), second.argmax(axis=1)) == 1


def explain(
    problem: GaussianLikelihood, ours: MclustFit, parameters: Parameters, theirs: MclustFit, their_prior: bool
) -> dict[str, object]:
    """Split longstab's log-likelihood minus mclust's into four terms, and name the cause of any disagreement."""
    fitted = problem.fitted
    our_peak, their_peak = problem.run_em(parameters), problem.run_em_in_r(theirs.posterior[fitted])
    # From mclust's maximum, our EM must stay where it is and find the same height.
    check = problem.run_em(problem.start_at(their_peak.posterior))
    rest = np.array([ours.log_likelihood - our_peak.log_likelihood, their_peak.log_likelihood - theirs.log_likelihood])
    with_prior = np.array([problem.clusterer.prior > 0, their_prior])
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
