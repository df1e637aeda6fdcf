"""The coordinates in which a Gaussian mixture of each covariance structure is fitted."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from longstab._typing import Floats, Ints
from longstab.clustering import geometry
from longstab.mixture.normal import AFFINE, ON_AXES
from longstab.parameters import Parameters
from longstab.representations import Features

CANCELLED = 1e-13  # A sum of features is constant if it has less than this share of the variance that it could have.


def confuses(structure: str, metric: str, first: Features, second: Features, weights: Floats) -> bool:
    """Whether a mixture of this structure partitions two sets of features alike."""
    if structure in AFFINE:
        return geometry.same_up_to_affine(first, second, weights)
    x, z = (MixtureCoordinates.of(features, weights, structure, metric).x for features in (first, second))
    return (geometry.same_features if structure in ON_AXES else geometry.same_distances)(x, z, weights)


def metric_axes(features: Features, frame: geometry.Frame, metric: str) -> tuple[Floats, Floats]:
    """Invertible maps ``[fit, feature, coordinate]`` into a metric's coordinates, and the variances there."""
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
class MixtureCoordinates:
    """Features in the coordinates of the EM steps: centred, and of unit size. Those past the `rank` are zero."""

    frame: geometry.Frame
    whitened: Floats  # fit, subject, feature
    transform: Floats  # fit, feature, coordinate
    back: Floats  # fit, coordinate, feature
    x: Floats  # fit, subject, coordinate
    rank: Ints  # fit

    @classmethod
    def of(cls, features: Features, weights: Floats, structure: str, metric: str) -> MixtureCoordinates:
        """The coordinates for a covariance structure, in each sample ``weights[fit, subject]``.

        A structure that no affine map changes gets whitened features. The others get the metric's coordinates.
        Diagonal structures leave out constant coordinates, and the rest leave out every direction without variance.
        """
        frame = geometry.frame_of(features.values, weights)
        transform, rank = geometry.compacted(geometry.whitener(frame.covariance))
        whitened, back = frame.deviations @ transform, transform.mT @ frame.covariance
        if structure in AFFINE:
            return cls(frame, whitened, transform, back, whitened, rank)
        axes, variances = metric_axes(features, frame, metric)
        d = axes.shape[2]
        if structure.endswith("I"):
            rank = np.count_nonzero(variances, axis=1)
            axes = np.take_along_axis(axes, np.argsort(variances == 0, axis=1, kind="stable")[:, None], 2)
        else:
            axes = np.where(rank[:, None, None] < d, axes @ np.linalg.qr((back @ axes).mT)[0], axes)
        axes = axes / np.sqrt(variances.sum(axis=1) + (rank == 0))[:, None, None]
        transform = axes * (np.arange(d) < rank[:, None, None])
        return cls(frame, whitened, transform, np.linalg.inv(axes), frame.deviations @ transform, rank)

    def parameters(self, features: Features) -> Parameters:
        """The arrays that a fit stores, so that new subjects can be put into these coordinates.

        The Jacobian is that of the map back to the coefficients, within the subspace that they span.
        """
        return {
            "origin": self.frame.mean,
            "transform": self.transform,
            "back": self.back,
            "rank": self.rank,
            "total": self.transform.mT @ self.frame.covariance @ self.transform,
            "log_jacobian": log_volume(self.back @ features.units, self.rank),
        }
