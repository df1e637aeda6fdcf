"""Normal classes with one shared covariance Σ, on whitened features, as a part of a mixture.

The features have mean zero and covariance I. So Σ is I less the covariance of the class means, and a step needs no
products of features. It costs k d for each subject, where `kernels.gaussian` takes k d². All weights must be 1.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from longstab._typing import Floats
from longstab.kernels import parts
from longstab.kernels.jit import method
from longstab.kernels.linalg import invert
from longstab.kernels.simd import add_product, clear, running_sums, summed, vectors


class WhiteFeatures(NamedTuple):
    """The part. It takes a class's log-density as slope′x + intercept.

    The term −½ x′Σ⁻¹x is the same for all classes, and is replaced by its mean over subjects. So the posterior is
    exact, as is the log-likelihood up to a constant, but a single subject's log-density is not.
    """

    x: Floats  # fit or 1, block, feature, lane
    mean: Floats  # class, feature
    slope: Floats  # class, feature: Σ⁻¹ mean
    intercept: Floats  # class
    running: Floats  # class × feature, folded lane
    matrices: Floats  # 2, feature, feature


def white_features(x: Floats, mean: Floats, slope: Floats, intercept: Floats) -> WhiteFeatures:
    """The part, with its scratch space. The arguments are as in `WhiteFeatures`."""
    k, d = mean.shape
    return WhiteFeatures(x, mean, slope, intercept, running_sums(k * d), np.zeros((2, d, d)))


@method(parts.begin, WhiteFeatures)
def _begin(part: WhiteFeatures, fit: int, held: bool) -> float:
    clear(part.running)
    return 0.0


@method(parts.add_density, WhiteFeatures)
def _add_density(part: WhiteFeatures, fit: int, block: int, held: bool, log_joint: Any) -> None:
    x = vectors(part.x)
    sample = fit if len(x) > 1 else 0
    for c in range(len(log_joint)):
        value = log_joint[c] + part.intercept[c]
        for i in range(part.slope.shape[1]):
            value += x[sample, block, i] * part.slope[c, i]
        log_joint[c] = value


@method(parts.accumulate, WhiteFeatures)
def _accumulate(part: WhiteFeatures, fit: int, block: int, members: Any) -> None:
    x, d = vectors(part.x), part.mean.shape[1]
    sample = fit if len(x) > 1 else 0
    for c in range(len(members)):
        for i in range(d):
            add_product(part.running, c * d + i, members[c], x[sample, block, i])


@method(parts.update, WhiteFeatures)
def _update(part: WhiteFeatures, fit: int, sizes: Floats) -> float:
    mean, precision = part.mean, part.matrices[0]
    k, d = mean.shape
    size = 1.0  # One more than there are subjects, which keeps Σ positive definite.
    for c in range(k):
        size += sizes[c]
        for i in range(d):
            mean[c, i] = summed(part.running, c * d + i) / sizes[c]
    for i in range(d):  # Write Σ, and then invert it in place.
        for j in range(i + 1):
            precision[i, j] = 1.0 if i == j else 0.0
            for c in range(k):
                precision[i, j] -= sizes[c] / size * mean[c, i] * mean[c, j]
    _, log_determinant = invert(precision, d, 0.0, part.matrices[1], precision)
    for c in range(k):
        part.intercept[c] = -0.5 * log_determinant
        for i in range(d):
            slope = 0.0
            for j in range(d):
                slope += precision[i, j] * mean[c, j]
            part.slope[c, i] = slope
            # Over subjects, x′Σ⁻¹x has the mean tr Σ⁻¹.
            part.intercept[c] -= 0.5 * (slope * mean[c, i] + precision[i, i])
    return 0.0
