"""mclust's 14 covariance structures, and the coordinates in which each is fitted.

The letters say whether volume, shape and orientation are equal across classes (E), variable (V) or fixed (I).
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from longstab._typing import Floats, Ints
from longstab.clustering import geometry
from longstab.kernels import em
from longstab.kernels.gaussian import ClosedForm, work_for
from longstab.kernels.spectral import spectral
from longstab.representations import Features

STRUCTURES = ("EII", "VII", "EEI", "VEI", "EVI", "VVI", "EEE", "VEE", "EVE", "VVE", "EEV", "VEV", "EVV", "VVV")
CLOSED_FORM = ("EII", "VII", "EEI", "VVI", "EEE", "VVV")
AFFINE = ("EEE", "VEE", "EVV", "VVV")  # The fit follows any affine map of the features.
ON_AXES = ("EEI", "VEI", "EVI", "VVI")  # It does not even follow a rotation.

CANCELLED = 1e-13  # A sum of features is constant if it has less than this share of the variance that it could have.


def n_parameters(structure: str, k: int, d: Ints) -> Ints:
    """Shares, means, volumes, shapes and orientations."""
    copies = [{"I": 0, "E": 1, "V": k}[letter] for letter in structure]
    return (k - 1 + k * d + copies[0] + copies[1] * (d - 1) + copies[2] * d * (d - 1) // 2) * (d > 0)


def confuses(structure: str, metric: str, first: Features, second: Features, weights: Floats) -> bool:
    """Whether a mixture of this structure partitions two sets of features alike."""
    if structure in AFFINE:
        return geometry.same_up_to_affine(first, second, weights)
    x, z = (Problem.of(features, weights, structure, metric).x for features in (first, second))
    return (geometry.same_features if structure in ON_AXES else geometry.same_distances)(x, z, weights)


def metric_axes(features: Features, frame: geometry.Frame, metric: str) -> tuple[Floats, Floats]:
    """Invertible maps from `features.values` into a metric's coordinates, and the variances there."""
    axes = np.eye(frame.mean.shape[2]) if metric == "curve" else features.units
    axes = np.broadcast_to(axes, frame.covariance.shape)
    variances = np.sum(axes * (frame.covariance @ axes), axis=1)
    varies = variances > CANCELLED * np.einsum("fi,fij->fj", frame.variances, axes**2)
    if metric == "standardized":
        return axes / np.sqrt(np.where(varies, variances, 1))[:, None], 1.0 * varies
    return axes, variances * varies


def log_volume(rows: Floats, rank: Ints | int) -> Floats:
    """The log of the volume that each matrix's first `rank` rows span."""
    # Largest coordinates first, or rounding in a slope's units would swamp an intercept's.
    rows = np.take_along_axis(rows, np.argsort(-np.abs(rows).max(axis=-2, keepdims=True), axis=-1), -1)
    heights = np.abs(np.einsum("...jj->...j", np.linalg.qr(rows.mT, "r")))
    return np.log(np.where(np.arange(rows.shape[-2]) < np.expand_dims(rank, -1), heights, 1)).sum(axis=-1)


@dataclass(frozen=True, eq=False)
class Problem:
    """Features in the coordinates of the EM steps: centred, and of unit size. Those past the `rank` are zero."""

    structure: str
    frame: geometry.Frame
    whitened: Floats  # fit, subject, feature
    transform: Floats  # fit, feature, coordinate
    back: Floats  # fit, coordinate, feature
    x: Floats  # fit, subject, coordinate
    rank: Ints  # fit

    @classmethod
    def of(cls, features: Features, weights: Floats, structure: str, metric: str) -> Problem:
        """Diagonal structures leave out constant coordinates, and the others every direction without variance."""
        frame = geometry.frame_of(features.values, weights)
        transform, rank = geometry.compacted(geometry.whitener(frame.covariance))
        whitened, back = frame.deviations @ transform, transform.mT @ frame.covariance
        if structure in AFFINE:
            return cls(structure, frame, whitened, transform, back, whitened, rank)
        axes, variances = metric_axes(features, frame, metric)
        d = axes.shape[2]
        if structure.endswith("I"):
            rank = np.count_nonzero(variances, axis=1)
            axes = np.take_along_axis(axes, np.argsort(variances == 0, axis=1, kind="stable")[:, None], 2)
        else:
            axes = np.where(rank[:, None, None] < d, axes @ np.linalg.qr((back @ axes).mT)[0], axes)
        axes = axes / np.sqrt(variances.sum(axis=1) + (rank == 0))[:, None, None]
        transform = axes * (np.arange(d) < rank[:, None, None])
        return cls(structure, frame, whitened, transform, np.linalg.inv(axes), frame.deviations @ transform, rank)

    def model(self, k: int, prior_weight: float) -> Any:
        """The prior is the total covariance over k^(2/d), which would be a class's if all had equal volumes."""
        total = self.transform.mT @ self.frame.covariance @ self.transform
        prior = total / (k ** (2 / np.maximum(self.rank, 1)))[:, None, None]
        work = work_for(k, self.rank, prior, float(prior_weight), self.structure.endswith("I"))
        if self.structure in CLOSED_FORM:
            return ClosedForm(work, self.structure[0] == "E", self.structure[1] == "I")
        return spectral(work, self.structure)

    def blank(self, k: int) -> Floats:
        """Parameters for a first step that needs none."""
        d = self.x.shape[2]
        return np.zeros((len(self.x), k, 1 + d + d * d))

    def log_jacobian(self, features: Features) -> Floats:
        """Of the map to the coefficients, within the subspace that they vary in."""
        return log_volume(self.back @ features.units, self.rank)

    def evaluate(self, features: Features, weights: Floats, theta: Floats) -> tuple[Floats, Floats]:
        """The log-likelihood, without the prior and in the user's units, and every subject's posterior."""
        log_likelihood, posterior = em.evaluate(self.model(theta.shape[1], 0), self.x, weights, theta)
        return log_likelihood - weights.sum(axis=1) * self.log_jacobian(features), posterior

    def parameters(self, theta: Floats, fit: int = 0) -> tuple[Floats, Floats, Floats]:
        """One fit's shares, means and covariances, in the coordinates of `Features.values`."""
        d, rank = self.x.shape[2], self.rank[fit]
        back, lower = self.back[fit, :rank], np.tril(theta[fit, :, 1 + d :].reshape(-1, d, d)[:, :rank, :rank])
        covariances = back.T @ (lower + np.tril(lower, -1).mT) @ back
        return theta[fit, :, 0], self.frame.mean[fit] + theta[fit, :, 1 : 1 + rank] @ back, covariances
