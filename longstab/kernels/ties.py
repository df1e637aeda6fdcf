"""Ties between the classes of a linear mixed model.

A tie is a part without a density. It comes after the model in the sum of parts, and finishes the model's update from
the totals that it has left.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from longstab._typing import Floats
from longstab.kernels import parts
from longstab.kernels.jit import inlined, method
from longstab.kernels.linalg import invert
from longstab.kernels.mixed import LinearMixed

# Where a shared column is explained by the others, its information is rounding. This share of its size outweighs that.
RIDGE = 1e-10


class SharedMeans(NamedTuple):
    """All classes have the same means in the columns after the model's own."""

    normal: LinearMixed
    regression: Floats  # class, own column, shared column
    information: Floats  # shared column, shared column
    score: Floats  # shared column
    factor: Floats  # column, column


def shared_means(normal: LinearMixed) -> SharedMeans:
    (k, p), own = normal.mean.shape, normal.n_own
    return SharedMeans(normal, *map(np.zeros, [(k, own, p - own), (p - own, p - own), (p - own,), (p, p)]))


class Proportional(NamedTuple):
    """Class c has the loadings w_c L. The model itself takes them to be unrelated."""

    normal: LinearMixed
    loadings: Floats  # component, random column: L', of unit norm
    scale: Floats  # class: w
    growth: Floats  # class
    information: Floats  # random column, random column: Σ w² M
    score: Floats  # random column, random column: Σ w² (N − M)
    factor: Floats  # random column, random column


def proportional(normal: LinearMixed) -> Proportional:
    k, q = normal.loadings.shape[:2]
    return Proportional(normal, *map(np.zeros, [(q, q), (k,), (k,), (q, q), (q, q), (q, q)]))


@method(parts.add_density, SharedMeans, Proportional)
def _add_density(part: SharedMeans | Proportional, fit: int, block: int, held: bool, log_joint: Any) -> None:
    """It has none."""


@method(parts.accumulate, SharedMeans, Proportional)
def _accumulate(part: SharedMeans | Proportional, fit: int, block: int, members: Any) -> None:
    """The model's totals are all that it needs."""


@method(parts.begin, SharedMeans)
def _begin_means(part: SharedMeans, fit: int, held: bool) -> float:
    return 0.0


@inlined
def _add_class(part: SharedMeans, c: int) -> None:
    """Add the score and the information that are left for the shared columns once the class's own are fitted."""
    normal, regression = part.normal, part.regression[c]
    totals, at, inverse, own = normal.totals[c], normal.at, normal.inverse, normal.n_own
    p, n_shared, precision = len(at) - 1, len(part.score), 1 / normal.noise[c]
    for i in range(own):
        for j in range(i + 1):
            inverse[i, j] = totals[at[i, j]] * normal.free[c, i]
    invert(inverse, own, 1e-11, part.factor, inverse)
    for s in range(n_shared):
        column = at[own + s]
        for i in range(own):
            regression[i, s] = 0.0
            for j in range(own):
                regression[i, s] += inverse[i, j] * totals[column[j]]
        part.score[s] += precision * totals[column[p]]
        for j in range(p):
            part.score[s] -= precision * totals[column[j]] * normal.mean[c, j]
        for t in range(s + 1):
            value = totals[column[own + t]] * (1 + RIDGE if t == s else 1.0)
            for i in range(own):
                value -= totals[column[i]] * regression[i, t]
            part.information[s, t] += precision * value


@method(parts.update, SharedMeans)
def _update_means(part: SharedMeans, fit: int, sizes: Floats) -> float:
    """Generalised least squares for all classes at once, by the Schur complement of their own columns."""
    mean, own, n_shared = part.normal.mean, part.normal.n_own, len(part.score)
    for s in range(n_shared):
        part.score[s] = 0.0
        for t in range(n_shared):
            part.information[s, t] = 0.0
    for c in range(len(mean)):
        _add_class(part, c)
    invert(part.information, n_shared, 1e-11, part.factor, part.information)
    for s in range(n_shared):
        change = 0.0
        for t in range(n_shared):
            change += part.information[s, t] * part.score[t]
        for c in range(len(mean)):
            mean[c, own + s] += change
            for i in range(own):
                mean[c, i] -= part.regression[c, i, s] * change
    return 0.0


@method(parts.begin, Proportional)
def _begin_proportional(part: Proportional, fit: int, held: bool) -> float:
    """Find L and w before the model moves its loadings. An extrapolation leaves the tie, and gets close ones."""
    each, common, q = part.normal.loadings, part.loadings, len(part.loadings)
    norm = 1e-300
    for m in range(q):
        for i in range(q):
            common[m, i] = 0.0
            for c in range(len(each)):
                common[m, i] += each[c, m, i]
            norm += common[m, i] ** 2
    for c in range(len(each)):
        part.scale[c] = 0.0
    for m in range(q):
        for i in range(q):
            common[m, i] /= math.sqrt(norm)
            for c in range(len(each)):
                part.scale[c] += common[m, i] * each[c, m, i]
    return 0.0


@method(parts.update, Proportional)
def _update_proportional(part: Proportional, fit: int, sizes: Floats) -> float:
    """L moves as in `kernels.mixed`, on totals weighted by w². Each w² grows by its tr GN / tr GM, over that of all."""
    normal, common, inverse = part.normal, part.loadings, part.information
    at, q, outer = normal.at, len(common), normal.swept.shape[2]
    for i in range(q):
        for j in range(q):
            part.information[i, j] = part.score[i, j] = 0.0
    all_observed = all_expected = 1e-100
    for c in range(len(sizes)):
        weight, own_observed, own_expected = part.scale[c] ** 2, 1e-50, 1e-50
        for i in range(q):
            for j in range(q):
                observed, expected = normal.totals[c, outer + at[i, j]], normal.totals[c, at[i, j]] / normal.noise[c]
                part.information[i, j] += weight * expected
                part.score[i, j] += weight * (observed - expected)
                for m in range(q):
                    own_observed += common[m, i] * common[m, j] * observed
                    own_expected += common[m, i] * common[m, j] * expected
        part.growth[c] = own_observed / own_expected
        all_observed += weight * own_observed
        all_expected += weight * own_expected
    invert(part.information, q, 1e-11, part.factor, inverse)
    pull = part.factor
    for m in range(q):
        for i in range(q):
            pull[m, i] = 0.0
            for j in range(q):
                pull[m, i] += part.score[i, j] * common[m, j]
    for c in range(len(sizes)):
        scale = abs(part.scale[c]) * math.sqrt(max(part.growth[c] * all_expected / all_observed, 0.01))
        for m in range(q):
            for i in range(q):
                value = common[m, i]
                for j in range(q):
                    value += 0.5 * inverse[i, j] * pull[m, j]
                normal.loadings[c, m, i] = scale * value
    return 0.0
