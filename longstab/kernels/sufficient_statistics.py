"""Each subject reduced once to Z'Z, Z'y, y'y and its number of observations, which is all that linear models need.

``sums[fit, subject]`` holds the lower triangle of [Z y]'[Z y], row by row, and then that number.
"""

from __future__ import annotations

import math
from functools import cache

import numpy as np

from longstab._typing import Floats, Ints
from longstab.kernels.jit import kernel
from longstab.kernels.linalg import invert
from longstab.kernels.samples import plain


def n_columns(sums: Floats) -> int:
    """The number of columns of Z."""
    return (math.isqrt(8 * sums.shape[-1] - 7) - 3) // 2


@cache
def places(p: int) -> Ints:
    """Where each element of the symmetric matrix [Z y]'[Z y] is kept, for p columns of Z."""
    i, j = np.indices((p + 1, p + 1))
    return np.maximum(i, j) * (np.maximum(i, j) + 1) // 2 + np.minimum(i, j)


def unpacked(sums: Floats) -> Floats:
    """The matrices [Z y]'[Z y]."""
    return sums[..., places(n_columns(sums))]


def packed(matrices: Floats, counts: Floats) -> Floats:
    """Sums from the matrices [Z y]'[Z y] and the numbers of observations."""
    triangles = matrices[(..., *np.tril_indices(matrices.shape[-1]))]
    return np.concatenate([triangles, np.broadcast_to(counts, triangles.shape[:-1])[..., None]], axis=-1)


@kernel
def _reduce(table: Floats, index: Ints, y: Floats, offsets: Ints, centred: bool, sums: Floats, work: Floats) -> None:
    p = table.shape[2]
    for fit in range(len(sums)):
        design, outcome = fit % len(table), fit % len(y)
        for subject in range(sums.shape[1]):
            first, count = offsets[subject], offsets[subject + 1] - offsets[subject]
            for i in range(p + 1):
                work[1, i] = 0.0
            if centred:
                for row in range(first, first + count):
                    for i in range(p):
                        work[1, i] += table[design, index[row], i] / count
                    work[1, p] += y[outcome, row] / count
            known = p if design < fit else 0  # The rows of Z'Z that the first fit has found.
            for place in range(known * (known + 1) // 2):
                sums[fit, subject, place] = sums[0, subject, place]
            for row in range(first, first + count):
                for i in range(p + 1):
                    work[0, i] = (table[design, index[row], i] if i < p else y[outcome, row]) - work[1, i]
                place = known * (known + 1) // 2
                for i in range(known, p + 1):
                    for j in range(i + 1):
                        sums[fit, subject, place + j] += work[0, i] * work[0, j]
                    place += i + 1
            sums[fit, subject, -1] = count - 1 if centred and count else count


def reduce(table: Floats, index: Ints, y: Floats, offsets: Ints, centred: bool) -> Floats:
    """The sums of ``Z = table[fit, index]`` and ``y[fit]`` over each subject's rows.

    If `centred`, both are taken about the subject's own means, which uses up one observation.
    """
    p = table.shape[2]
    sums = np.zeros((max(len(table), len(y)), len(offsets) - 1, (p + 1) * (p + 2) // 2 + 1))
    index, offsets = np.require(index, np.int32, ["C", "W"]), np.require(offsets, np.int64, ["C", "W"])
    _reduce(plain(table), index, plain(y), offsets, centred, sums, np.empty((2, p + 1)))
    return sums


@kernel
def _solve(sums: Floats, at: Ints, coefficients: Floats, variance: Floats, inverse: Floats, factor: Floats) -> None:
    p = len(inverse)
    n_products, rank, inverted = at[p, 0], -1, sums[0, 0]
    for subject in range(sums.shape[1]):
        for fit in range(len(sums)):
            changed = rank < 0
            for place in range(n_products):
                changed |= sums[fit, subject, place] != inverted[place]
            if changed:
                inverted = sums[fit, subject]
                for i in range(p):
                    for j in range(i + 1):
                        inverse[i, j] = sums[fit, subject, at[i, j]]
                rank, _ = invert(inverse, p, 1e-10, factor, inverse)
            variance[fit, subject] = 0.0 if rank == p else math.inf
            for i in range(p):
                variance[fit, subject] += inverse[i, i]
                for j in range(p):
                    coefficients[fit, subject, i] += inverse[i, j] * sums[fit, subject, n_products + j]


def least_squares(sums: Floats) -> tuple[Floats, Floats]:
    """Each subject's coefficients, and their summed variance tr (Z'Z)⁻¹ in units of the noise (inf if singular)."""
    p = n_columns(sums)
    coefficients, variance = np.zeros((*sums.shape[:2], p)), np.empty(sums.shape[:2])
    _solve(sums, places(p), coefficients, variance, np.empty((p, p)), np.zeros((p, p)))
    return coefficients, variance
