"""One class of a linear mixed model: its parameters, its predictions, and its fit from a fixed start."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from longstab._typing import Floats, Ints
from longstab.kernels import em
from longstab.kernels.mixed import LEAST_NOISE, MEAN, NOISE, mixed_model
from longstab.kernels.samples import by_subject, gather
from longstab.kernels.simd import lanes
from longstab.kernels.sums import n_columns

# A direction in which random effects make up less than this share of a subject's variance has none.
LEAST_RELIABILITY = 1e-6


@dataclass(frozen=True, eq=False)
class MixedFit:
    """The parameters of one class, for a batch of fits."""

    mean: Floats  # fit, column
    loadings: Floats  # fit, component, random column: L'
    noise: Floats  # fit: σ²
    log_likelihood: Floats | float = math.nan
    status: Ints | int = em.CONVERGED

    @classmethod
    def of(cls, theta: Floats, p: int, q: int, **details: Any) -> MixedFit:
        loadings = theta[:, MEAN + p : MEAN + p + q * q].reshape(len(theta), q, q)
        return cls(theta[:, MEAN : MEAN + p], loadings, np.exp(theta[:, NOISE]), **details)

    @property
    def theta(self) -> Floats:
        shares = np.ones(len(self.noise))
        return np.column_stack([shares, np.log(self.noise), self.mean, self.loadings.reshape(len(shares), -1)])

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
        (n_fits, p), q, n = self.mean.shape, self.loadings.shape[1], sums.shape[1]
        sample = gather(sums, np.ones(sums.shape[:2]))
        scores = lanes(n_fits, sample.weights.shape[1], p)
        model = mixed_model(p, q, self.noise)._replace(scores=scores)
        em.climb(model, sample, self.theta[:, None, None], 0, 0)
        return by_subject(scores, n)[..., :q] @ self.covariance


def fit_mixed(
    sums: Floats, weights: Floats, q: int | None = None, reml: bool = False, tolerance: float = 1e-6
) -> MixedFit:
    """Fit one class, with random effects on the first q columns or on all. Z and y should be of unit size."""
    n_fits, p = len(weights), n_columns(sums)
    q = p if q is None else q
    start = np.concatenate([[1, math.log(0.1)], np.zeros(p), 0.5 * np.eye(q).ravel(), np.zeros(p * p * reml)])
    model = mixed_model(p, q, np.full(n_fits, LEAST_NOISE), reml=reml)
    end = em.climb(model, gather(sums, weights), np.tile(start, (n_fits, 1, 1, 1)), tolerance, 3000)
    failed = np.isinf(end.objective[:, 0])
    status = np.where(failed, em.FAILED, np.where(end.gain[:, 0] < 1e-5, em.CONVERGED, em.UNCONVERGED))
    theta = np.where(failed[:, None], start, end.theta[:, 0, 0])
    log_likelihood = end.objective[:, 0] * weights.sum(axis=1)
    return MixedFit.of(theta, p, q, log_likelihood=log_likelihood, status=status).trimmed(sums)
