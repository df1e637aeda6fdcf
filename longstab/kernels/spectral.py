"""The M step for covariances that share some of volume, shape and orientation (Celeux and Govaert 1995).

Class c has the covariance D diag(v) D'. Given its axes D, the variances v follow from the spreads w = diag(D'WD) of
its scatter matrix W, as they do in the diagonal models. Given v, the axes minimise Σ w / v, by plane rotations.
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
    """VEI, EVI, VEE, EVE, VVE, EEV, VEV and EVV."""

    equal_volume: bool
    equal_shape: bool
    equal_axes: bool
    turned: Floats  # class, axis, axis: D'WD
    axes: Floats  # class, axis, feature: D'. The first serves all classes where they are equal.
    precisions: Floats  # class, axis: 1 / v
    volumes: Floats  # class
    product: Floats  # axis, feature


def spectral(structure: str, k: int, d: int) -> Spectral:
    scratch = np.zeros((k, d, d)), np.zeros((k, d, d)), np.zeros((k, d)), np.zeros(k), np.zeros((d, d))
    return Spectral(structure[0] == "E", structure[1] == "E", structure[2] != "V", *scratch)


@helper
def _sweep(model: Spectral, d: int, first: int, last: int) -> bool:
    """Turn each pair of the axes that these classes share to its best angle. Returns whether any has moved.

    At the angle θ, Σ w / v is a constant plus p cos 2θ + q sin 2θ.
    """
    turned, axes, moved = model.turned, model.axes, False
    for i in range(d):
        for j in range(i + 1, d):
            p = q = size = 0.0
            for c in range(first, last):
                weight = model.precisions[c, i] - model.precisions[c, j]
                p += weight * (turned[c, i, i] - turned[c, j, j]) / 2
                q += weight * turned[c, i, j]
                size += weight * weight * abs(turned[c, i, i] * turned[c, j, j])
            if not (p > 0 or q * q > 1e-26 * size):
                continue
            radius = math.sqrt(p * p + q * q)
            cos, sin = (-q, radius + p) if p > 0 else (radius - p, -q)
            scale, moved = 1 / math.sqrt(cos * cos + sin * sin), True
            cos, sin = cos * scale, sin * scale
            for m in range(d):
                a, b = axes[first, i, m], axes[first, j, m]
                axes[first, i, m], axes[first, j, m] = cos * a + sin * b, cos * b - sin * a
            for c in range(first, last):
                for m in range(d):
                    a, b = turned[c, i, m], turned[c, j, m]
                    turned[c, i, m], turned[c, j, m] = cos * a + sin * b, cos * b - sin * a
                for m in range(d):
                    a, b = turned[c, m, i], turned[c, m, j]
                    turned[c, m, i], turned[c, m, j] = cos * a + sin * b, cos * b - sin * a
    return moved


@helper
def _principal_axes(model: Spectral, d: int, c: int) -> None:
    """Diagonalise ``turned[c]``, given its lower triangle. Any rising precisions give Jacobi's method, and sort."""
    for i in range(d):
        model.precisions[c, i] = i
        for j in range(i + 1):
            model.turned[c, j, i] = model.turned[c, i, j]
            model.axes[c, i, j] = model.axes[c, j, i] = i == j
    for _ in range(MAX_ROUNDS):
        if not _sweep(model, d, c, c + 1):
            break


@helper
def _resume_axes(model: Spectral, d: int, scatter: Floats, old: Floats) -> None:
    """Start from the old covariances' common axes, so that no step loses likelihood, or else from the pooled ones."""
    turned, axes, product = model.turned, model.axes, model.product
    for i in range(d):
        for j in range(i + 1):
            turned[0, i, j] = 0.0
            for c in range(len(scatter)):
                # Unequal weights keep apart the axes of classes that mirror each other.
                turned[0, i, j] += old[c, i, j] * math.sqrt(c + 2) if old[0, 0, 0] > 0 else scatter[c, i, j]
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
                turned[c, i, j] = turned[c, j, i] = value


@helper
def _variances(model: Spectral, d: int, sizes: Floats) -> float:
    """Fit shapes of unit determinant, and then volumes. Returns −log L per subject and dimension, up to constants."""
    turned, precisions, volumes = model.turned, model.precisions, model.volumes
    k, pooled, size = len(sizes), 0.0, 0.0
    for c in range(k):
        mean_log = 0.0
        for i in range(d):
            spread = 0.0
            for other in range(k):
                if model.equal_shape or other == c:
                    spread += turned[other, i, i] / volumes[other]
            precisions[c, i] = 1 / spread
            mean_log += math.log(spread) / d
        geometric_mean = math.exp(mean_log)
        for i in range(d):
            precisions[c, i] *= geometric_mean
    for c in range(k):
        volumes[c] = 0.0
        for i in range(d):
            volumes[c] += turned[c, i, i] * precisions[c, i] / d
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
                model.turned[c, i, j] = scatter[c, i, j]
        if not model.equal_axes:
            _principal_axes(model, d, c)
    if common:
        _resume_axes(model, d, scatter, old)

    loss = _variances(model, d, sizes)
    for _ in range(MAX_ROUNDS if common or (model.equal_shape and not model.equal_volume) else 0):
        if common:
            _sweep(model, d, np.intp(0), k)  # type: ignore[arg-type]
        before, loss = loss, _variances(model, d, sizes)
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
