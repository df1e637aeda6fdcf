"""The M step for covariances that share some of volume, shape and orientation (Celeux and Govaert 1995).

Class c has the scatter matrix W and the covariance D diag(v) D', where the columns of D are its principal axes. The
step alternates between two problems. Given D, the variances v follow from w = diag(D'WD), as they do in the diagonal
models. Given v, the axes minimise the sum of w / v, by Jacobi rotations.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from longstab._typing import Floats
from longstab.kernels import gaussian
from longstab.kernels.jit import helper, method

SETTLED = 1e-11  # An M step ends when a round gains less log-likelihood than this, per subject.
MAX_ROUNDS = 50


class Spectral(NamedTuple):
    """The structures whose M step is here: mclust's VEI, EVI, VEE, EVE, VVE, EEV, VEV and EVV. Arrays are scratch."""

    equal_volume: bool
    equal_shape: bool
    equal_axes: bool
    rotated: Floats  # class, axis, axis: D'WD
    axes: Floats  # class, axis, feature: D'. The first serves all classes where they are equal.
    precisions: Floats  # class, axis: 1 / v
    volumes: Floats  # class
    product: Floats  # axis, feature


def spectral(structure: str, k: int, d: int) -> Spectral:
    """The structure of this name, for k classes and d features."""
    return Spectral(
        equal_volume=structure[0] == "E",
        equal_shape=structure[1] == "E",
        equal_axes=structure[2] != "V",
        rotated=np.zeros((k, d, d)),
        axes=np.zeros((k, d, d)),
        precisions=np.zeros((k, d)),
        volumes=np.zeros(k),
        product=np.zeros((d, d)),
    )


@helper
def _sweep(model: Spectral, d: int, first: int, last: int) -> bool:
    """Rotate each pair of axes to its best angle. Returns whether any has moved.

    The classes from `first` up to `last` share these axes. At the angle θ, their sum of w / v is a constant plus
    p cos 2θ + q sin 2θ.
    """
    rotated, axes = model.rotated, model.axes
    moved = False
    for i in range(d):
        for j in range(i + 1, d):
            p = q = size = 0.0
            for c in range(first, last):
                weight = model.precisions[c, i] - model.precisions[c, j]
                p += weight * (rotated[c, i, i] - rotated[c, j, j]) / 2
                q += weight * rotated[c, i, j]
                size += weight * weight * abs(rotated[c, i, i] * rotated[c, j, j])
            if not (p > 0 or q * q > 1e-26 * size):  # The best angle is 0, but for rounding.
                continue
            radius = math.sqrt(p * p + q * q)
            cos, sin = (-q, radius + p) if p > 0 else (radius - p, -q)
            moved = True
            scale = 1 / math.sqrt(cos * cos + sin * sin)
            cos, sin = cos * scale, sin * scale
            for m in range(d):
                a, b = axes[first, i, m], axes[first, j, m]
                axes[first, i, m], axes[first, j, m] = cos * a + sin * b, cos * b - sin * a
            for c in range(first, last):
                for m in range(d):
                    a, b = rotated[c, i, m], rotated[c, j, m]
                    rotated[c, i, m], rotated[c, j, m] = cos * a + sin * b, cos * b - sin * a
                for m in range(d):
                    a, b = rotated[c, m, i], rotated[c, m, j]
                    rotated[c, m, i], rotated[c, m, j] = cos * a + sin * b, cos * b - sin * a
    return moved


@helper
def _principal_axes(model: Spectral, d: int, c: int) -> None:
    """Diagonalise ``rotated[c]``, given its lower triangle, and write its eigenvectors to ``axes[c]``.

    With any rising precisions, `_sweep` is Jacobi's eigenvalue method, and puts the largest eigenvalue first.
    """
    for i in range(d):
        model.precisions[c, i] = i
        for j in range(i + 1):
            model.rotated[c, j, i] = model.rotated[c, i, j]
            model.axes[c, i, j] = model.axes[c, j, i] = i == j
    for _ in range(MAX_ROUNDS):
        if not _sweep(model, d, c, c + 1):
            break


@helper
def _resume_axes(model: Spectral, d: int, scatter: Floats, old: Floats) -> None:
    """Write the starting axes that all classes share, and each class's scatter matrix on them.

    They are the axes of the `old` covariances, so that no step loses likelihood. The first step takes those of the
    pooled scatter.
    """
    rotated, axes, product = model.rotated, model.axes, model.product
    for i in range(d):
        for j in range(i + 1):
            rotated[0, i, j] = 0.0
            for c in range(len(scatter)):
                # Unequal weights keep apart the axes of classes that mirror each other.
                rotated[0, i, j] += old[c, i, j] * math.sqrt(c + 2) if old[0, 0, 0] > 0 else scatter[c, i, j]
    _principal_axes(model, d, 0)
    for c in range(len(scatter)):
        for i in range(d):
            for j in range(d):
                product[i, j] = 0.0
                for m in range(d):
                    product[i, j] += axes[0, i, m] * (scatter[c, m, j] if m > j else scatter[c, j, m])
            for j in range(i + 1):
                value = 0.0
                for m in range(d):
                    value += product[i, m] * axes[0, j, m]
                rotated[c, i, j] = rotated[c, j, i] = value


@helper
def _variances(model: Spectral, d: int, sizes: Floats) -> float:
    """Update the `precisions` for the present axes: first shapes of unit determinant, and then the `volumes`.

    Returns minus the log-likelihood per subject and dimension, up to constants.
    """
    rotated, precisions, volumes = model.rotated, model.precisions, model.volumes
    k = len(sizes)
    for c in range(k):
        mean_log = 0.0
        for i in range(d):
            spread = 0.0
            for other in range(k):
                if model.equal_shape or other == c:
                    spread += rotated[other, i, i] / volumes[other]
            precisions[c, i] = 1 / spread
            mean_log += math.log(spread) / d
        geometric_mean = math.exp(mean_log)
        for i in range(d):
            precisions[c, i] *= geometric_mean
    pooled = size = 0.0
    for c in range(k):
        volumes[c] = 0.0
        for i in range(d):
            volumes[c] += rotated[c, i, i] * precisions[c, i] / d
        pooled += volumes[c]
        size += sizes[c]
    loss = 0.0
    for c in range(k):
        volumes[c] = pooled / size if model.equal_volume else volumes[c] / sizes[c]
        loss += sizes[c] / size * math.log(volumes[c]) / 2
        for i in range(d):
            precisions[c, i] /= volumes[c]
    return loss


@method(gaussian.covariances, Spectral)
def _covariances(model: Spectral, d: int, diagonal: bool, scatter: Floats, sizes: Floats, old: Floats) -> None:
    k = len(sizes)
    common = model.equal_axes and not diagonal
    for c in range(k):
        model.volumes[c] = 1.0
        for i in range(d):
            for j in range(i + 1):
                model.rotated[c, i, j] = scatter[c, i, j]
        if not model.equal_axes:
            _principal_axes(model, d, c)
    if common:
        _resume_axes(model, d, scatter, old)

    loss = _variances(model, d, sizes)
    needs_iteration = common or (model.equal_shape and not model.equal_volume)
    for _ in range(MAX_ROUNDS if needs_iteration else 0):
        if common:
            _sweep(model, d, 0, k)
        before = loss
        loss = _variances(model, d, sizes)
        if not before - loss > SETTLED:
            break

    for c in range(k):
        axes = model.axes[0 if common else c]
        for i in range(d):
            scatter[c, i, i] = 1 / model.precisions[c, i]
            for j in range(0 if diagonal else i + 1):
                scatter[c, i, j] = 0.0
                for m in range(d):
                    scatter[c, i, j] += axes[m, i] * axes[m, j] / model.precisions[c, m]
