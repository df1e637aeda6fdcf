"""The coordinates in which features are clustered, and when two sets of features are the same in them."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from longstab._typing import Floats, Ints
from longstab.kernels.jit import kernel
from longstab.kernels.linalg import invert
from longstab.representations.features import Features, deviations_from, weighted_covariance, weighted_mean

METRICS = ("curve", "coefficients", "standardized")

CONSTANT = 1e-20  # A feature with less than this share of the largest variance is rounding error.
DEPENDENT = 1e-9  # So is this share of its own variance, if earlier features explain the rest.


class Frame(NamedTuple):
    """Features about their weighted mean, with their covariance. Constant features have variance 0 exactly."""

    mean: Floats  # fit, 1, feature
    deviations: Floats  # fit, subject, feature
    covariance: Floats  # fit, feature, feature

    @property
    def variances(self) -> Floats:
        return np.einsum("fjj->fj", self.covariance)


def frame_of(values: Floats, weights: Floats) -> Frame:
    """The frame of ``values[fit or 1, subject, feature]`` in each sample ``weights[fit, subject]``."""
    mean = weighted_mean(values, weights)
    deviations = deviations_from(mean, values)
    frame = Frame(mean, deviations, weighted_covariance(deviations, weights))
    varies = frame.variances > np.maximum(CONSTANT * frame.variances.max(axis=1)[:, None], 1e-26 * mean[:, 0] ** 2)
    frame.covariance[:] *= varies[:, None] & varies[:, :, None]
    return frame


def to_metric(features: Features, frame: Frame, metric: str) -> Floats:
    """The matrices ``[fit, feature, coordinate]`` that take the frame's deviations into a metric's coordinates."""
    if metric == "curve":
        return np.eye(frame.mean.shape[2]) * (frame.variances > 0)[:, None]
    units = features.units * (frame.variances > 0)[..., None]
    if metric == "coefficients":
        return units
    variances = np.sum(units * (frame.covariance @ units), axis=1, keepdims=True)
    return units / np.sqrt(np.where(variances > 0, variances, np.inf))


@kernel
def _factors(covariances: Floats, factors: Floats, inverse: Floats) -> None:
    for fit in range(len(covariances)):
        invert(covariances[fit], len(inverse), DEPENDENT, factors[fit], inverse)


def whitener(covariance: Floats) -> Floats:
    """For each ``covariance[fit]`` S, a triangular matrix W such that W'SW is the identity.

    W has a zero column for each feature that is a linear combination of those before it.
    """
    factors = np.zeros(covariance.shape)
    _factors(np.ascontiguousarray(covariance), factors, np.empty(covariance.shape[1:]))
    return factors.mT


def compacted(transform: Floats) -> tuple[Floats, Ints]:
    """The matrices with their zero columns moved to the end, and the number of other columns."""
    used = transform.any(axis=1)
    return np.take_along_axis(transform, np.argsort(~used, axis=1, kind="stable")[:, None], 2), used.sum(axis=1)


def canonical_correlations(first: Floats, second: Floats, weights: Floats) -> tuple[Floats, int, int]:
    """The canonical correlations of two sets of features ``[1, subject, feature]``, and the rank of each set."""
    whitened = []
    for values in (first, second):
        frame = frame_of(values, weights)
        transform, rank = compacted(whitener(frame.covariance))
        whitened.append(frame.deviations[0] @ transform[0, :, : rank[0]])
    cross = (whitened[0].T * weights / weights.sum()) @ whitened[1]
    return np.linalg.svd(cross, compute_uv=False), len(cross), len(cross.T)


def same_up_to_affine(first: Features, second: Features, weights: Floats) -> bool:
    """Whether each is an affine map of the other. A singular mixed fit has lost a direction, so it is not."""
    correlations, *ranks = canonical_correlations(first.values, second.values, weights)
    return ranks[0] == ranks[1] and bool((correlations > 1 - 1e-7).all())


def same_distances(first: Floats, second: Floats, weights: Floats) -> bool:
    """Whether distances agree up to a factor, which is when the RV coefficient (Robert and Escoufier 1976) is 1."""
    joint, d = frame_of(np.concatenate([first, second], axis=2), weights).covariance[0], first.shape[2]
    return bool(
        np.sum(joint[:d, d:] ** 2) >= (1 - 1e-9) * np.linalg.norm(joint[:d, :d]) * np.linalg.norm(joint[d:, d:])
    )


def same_features(first: Floats, second: Floats, weights: Floats) -> bool:
    """Whether two sets of features are equal, but for a constant shift and rounding."""
    if first.shape != second.shape:
        return False
    gaps, spread = frame_of(first - second, weights).variances, frame_of(first, weights).variances
    return bool((gaps <= 1e-12 * spread).all())
