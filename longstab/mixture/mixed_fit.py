"""One class of a linear mixed model: its parameters, its predictions, and its fit from a fixed start."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np

from longstab._typing import Floats, Ints
from longstab.kernels import em
from longstab.kernels.noise_levels import rule
from longstab.kernels.sufficient_statistics import n_columns
from longstab.mixture.mixed import MixedPart
from longstab.mixture.noise import N_LEVELS, ROUGH_LEVELS, NoiseLevels
from longstab.mixture.shares import SharesPart
from longstab.parameters import CONVERGED, FAILED, UNCONVERGED, Parameters

# A direction in which random effects make up less than this share of a subject's variance has none.
LEAST_RELIABILITY = 1e-6


@dataclass(frozen=True, eq=False)
class MixedFit:
    """The parameters of one class, for a batch of fits."""

    mean: Floats  # fit, column
    loadings: Floats  # fit, component, random column: L'
    noise: Floats  # fit: σ²
    log_likelihood: Floats | float = math.nan
    status: Ints | int = CONVERGED

    @classmethod
    def of(cls, parameters: Parameters) -> MixedFit:
        return cls(parameters["mean"], parameters["loadings"], parameters["noise"])

    @property
    def parameters(self) -> Parameters:
        return {"mean": self.mean, "loadings": self.loadings, "noise": self.noise}

    def as_classes(self, k: int = 1) -> Parameters:
        """A mixture of k classes that are all this one."""
        one = {"class_log_noise": np.log(self.noise), "class_mean": self.mean, "class_loadings": self.loadings}
        return SharesPart.start(k) | {name: values[:, None].repeat(k, axis=1) for name, values in one.items()}

    @property
    def covariance(self) -> Floats:
        return self.loadings.mT @ self.loadings

    def trimmed(self, sums: Floats) -> MixedFit:
        """An iteration only approaches a singular covariance. Make it exact, or whitening would magnify the rest."""
        variances, axes = np.linalg.eigh(self.covariance)
        kept = variances * sums[0, :, -1].max() > LEAST_RELIABILITY * self.noise[:, None]
        return replace(self, loadings=np.sqrt(variances * kept)[..., None] * axes.mT)

    def effects(self, sums: Floats) -> Floats:
        """Every subject's predicted random effects, Gu."""
        (n_fits, q), n = self.loadings.shape[:2], sums.shape[1]
        part = MixedPart(sums, q, least_noise=self.noise, kept_scores=max(n_fits, len(sums)))
        solver = em.EMSolver([SharesPart(), part], 1, np.ones((1, n)))
        solver.evaluate(self.as_classes())
        return solver.parts[1].subject_scores(n)[..., :q] @ self.covariance


def fit_mixed(
    sums: Floats, weights: Floats, q: int | None = None, reml: bool = False, tolerance: float = 1e-6
) -> MixedFit:
    """Fit one class, with random effects on the first q columns or on all. Z and y should be of unit size."""
    p = n_columns(sums)
    q = p if q is None else q
    start = MixedFit(np.zeros((1, p)), 0.5 * np.eye(q)[None], np.full(1, 0.1))
    starts = em.one_start(start.as_classes() | {"mean_covariance": np.zeros((1, p, p))})
    end = em.EMSolver([SharesPart(), MixedPart(sums, q, reml=reml)], 1, weights).run_em(starts, tolerance, 3000)
    failed = np.isinf(end.objective[:, 0])
    found = {name: values[:, 0] for name, values in end.first.items()}
    return MixedFit(
        mean=np.where(failed[:, None], start.mean, found["class_mean"]),
        loadings=np.where(failed[:, None, None], start.loadings, found["class_loadings"]),
        noise=np.exp(np.where(failed, np.log(start.noise), found["class_log_noise"])),
        log_likelihood=end.objective[:, 0] * weights.sum(axis=1),
        status=np.where(failed, FAILED, np.where(end.gain[:, 0] < 1e-5, CONVERGED, UNCONVERGED)),
    ).trimmed(sums)


def levelled(sums: Floats, weights: Floats, start: MixedFit) -> tuple[Floats, Floats]:
    """Each subject's sums times its expected precision, and the spread of the levels, in a rough fit of one class.

    To the subjects' levels, that fit is a mixture of classes that differ in their noise alone.
    """
    q, (nodes, shares) = start.loadings.shape[1], rule(N_LEVELS)
    solver = em.EMSolver([SharesPart(), MixedPart(sums, q, n_levels=ROUGH_LEVELS)], 1, weights)
    one = solver.run_em(em.one_start(start.as_classes() | NoiseLevels.start()), 1e-2, 30).first
    spread = one.pop("noise_spread")
    levels = {name: values.repeat(N_LEVELS, axis=1) for name, values in one.items()} | {"class_share": shares[None]}
    levels["class_log_noise"] += 2 * spread * nodes
    part = MixedPart(sums, q, shared_noise=False, least_noise=np.exp(levels["class_log_noise"].min(axis=1)))
    posterior = em.evaluate([SharesPart(), part], levels, N_LEVELS, sums.shape[1]).posterior
    scaled = sums * (posterior @ np.exp(-2 * spread * nodes)[..., None])
    scaled[..., -1] = sums[..., -1]
    return scaled, spread
