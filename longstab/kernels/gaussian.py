"""The E and M step of a Gaussian mixture. Both are linear in each subject's moments 1, x and xx'.

A row of `theta` holds a class's share, its mean, and its covariance as a full matrix. Each fit works in the first
``rank[fit]`` features.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from longstab._typing import Floats, Ints
from longstab.kernels import em
from longstab.kernels.jit import inlined, method
from longstab.kernels.linalg import invert
from longstab.kernels.samples import Sample
from longstab.kernels.simd import add_product, clear, filled, lanes, running_sums, summed, total, vectors

SINGULAR = 1e-11  # A class has collapsed if it has less than this share of the total variance in a feature.


class Work(NamedTuple):
    """What all covariance structures need, with scratch space for one thread."""

    diagonal: bool
    prior_weight: float  # In subjects.
    prior: Floats  # fit, feature, feature: the covariance that it stands for
    rank: Ints  # fit
    moments: Floats  # moment, lane
    running: Floats  # class × moment, folded lane
    log_joint: Floats  # class, lane
    coefficients: Floats  # class, moment: of the log density
    scatter: Floats  # class, feature, feature
    sizes: Floats  # class
    matrices: Floats  # 2, feature, feature


def work_for(k: int, rank: Ints, prior: Floats, prior_weight: float, diagonal: bool) -> Work:
    d = prior.shape[1]
    n_moments = 1 + d + (d if diagonal else d * (d + 1) // 2)
    vector_space = lanes(n_moments), running_sums(k * n_moments), lanes(k)
    scalar_space = np.zeros((k, n_moments)), np.zeros((k, d, d)), np.zeros(k), np.zeros((2, d, d))
    return Work(diagonal, prior_weight, np.ascontiguousarray(prior), rank, *vector_space, *scalar_space)


class ClosedForm(NamedTuple):
    """EII, VII, EEI, VVI, EEE and VVV."""

    work: Work
    shared: bool
    spherical: bool


def covariances(model: Any, d: int, theta: Floats) -> None:
    """Replace ``work.scatter`` by the covariances that are likeliest under the model, given ``work.sizes``.

    The lower triangles of the leading d rows count, or their diagonals alone. `theta` holds the step's old parameters.
    """
    raise NotImplementedError


@method(covariances, ClosedForm)
def _closed_form(model: ClosedForm, d: int, theta: Floats) -> None:
    scatter, sizes = model.work.scatter, model.work.sizes
    for i in range(d):
        for j in range(i if model.work.diagonal else 0, i + 1):
            pooled = size = 0.0
            for c in range(len(sizes)):
                pooled += scatter[c, i, j]
                size += sizes[c]
            for c in range(len(sizes)):
                scatter[c, i, j] = pooled / size if model.shared else scatter[c, i, j] / sizes[c]
    for c in range(len(sizes) if model.spherical else 0):
        variance = 0.0
        for i in range(d):
            variance += scatter[c, i, i] / d
        for i in range(d):
            scatter[c, i, i] = variance


@inlined
def _expand(work: Work, fit: int, theta: Floats) -> float:
    """Write each class's log density as coefficients of the moments. Returns the log prior, or −inf if invalid."""
    d, stride, prior, coefficients = work.rank[fit], work.prior.shape[1], work.prior, work.coefficients
    precision, factor = work.matrices[0], work.matrices[1]
    log_prior = 0.0
    for c in range(len(theta)):
        valid, log_determinant = theta[c, 0] > 0, 0.0
        for i in range(d):
            coefficients[c, 1 + i] = 0.0
            for j in range(i if work.diagonal else 0, i + 1):
                precision[i, j] = theta[c, 1 + stride + i * stride + j]
            valid &= precision[i, i] > SINGULAR * prior[fit, i, i]
            if work.diagonal and valid:
                log_determinant += math.log(precision[i, i])
                precision[i, i] = 1 / precision[i, i]
        if not work.diagonal:
            rank, log_determinant = invert(precision, d, SINGULAR, factor, precision)
            valid &= rank == d
        if not valid:
            return -math.inf
        place, constant = 1 + d, math.log(theta[c, 0]) - 0.5 * (log_determinant + d * math.log(2 * math.pi))
        log_prior -= 0.5 * log_determinant
        for i in range(d):
            for j in range(i if work.diagonal else 0, i + 1):
                half = 0.5 * precision[i, j] if i == j else precision[i, j]
                coefficients[c, place] = -half
                coefficients[c, 1 + i] += half * theta[c, 1 + j]
                coefficients[c, 1 + j] += half * theta[c, 1 + i]
                constant -= half * theta[c, 1 + i] * theta[c, 1 + j]
                log_prior -= half * prior[fit, i, j]
                place += 1
        coefficients[c, 0] = constant
    return work.prior_weight * log_prior


@method(em.step, ClosedForm)
def step(model: Any, fit: int, sample: Sample, posterior: Floats, given: bool, theta: Floats, new: Floats) -> float:
    work = model.work
    k, d, stride, coefficients = len(theta), work.rank[fit], work.prior.shape[1], work.coefficients
    x, weights, members = vectors(sample.values), vectors(sample.weights), vectors(posterior)
    moments, running, log_joint = vectors(work.moments), work.running, vectors(work.log_joint)
    n_moments = 1 + d + (d if work.diagonal else d * (d + 1) // 2)
    log_prior = 0.0 if given else _expand(work, fit, theta)
    if not log_prior > -math.inf:
        return -math.inf
    clear(running, k * n_moments)

    moments[0] = filled(1.0)
    objective = filled(0.0)
    for block in range(sample.n_blocks[fit]):
        place = 1 + d
        for i in range(d):
            value = moments[1 + i] = x[fit, block, i]
            for j in range(i if work.diagonal else 0, i + 1):
                moments[place] = value * x[fit, block, j]
                place += 1
        if not given:
            for c in range(0, k, 2):  # Two classes cost no more than one, which waits on its own last sum.
                other = c + 1 if c + 1 < k else c
                first, second = filled(coefficients[c, 0]), filled(coefficients[other, 0])
                for place in range(1, n_moments):
                    first += moments[place] * coefficients[c, place]
                    second += moments[place] * coefficients[other, place]
                log_joint[c], log_joint[other] = first, second
            objective += weights[fit, block] * em.normalise(log_joint, members, block)
        for c in range(k):
            weight = weights[fit, block] * members[block, c]
            for place in range(n_moments):
                add_product(running, c * n_moments + place, weight, moments[place])

    size = 0.0
    for c in range(k):
        members_of_c = new[c, 0] = summed(running, c * n_moments) + 1e-100
        size += members_of_c
        work.sizes[c] = members_of_c + work.prior_weight
        place = 1 + d
        for i in range(d):
            new[c, 1 + i] = summed(running, c * n_moments + 1 + i) / members_of_c
            for j in range(i if work.diagonal else 0, i + 1):
                centred = summed(running, c * n_moments + place) - members_of_c * new[c, 1 + i] * new[c, 1 + j]
                work.scatter[c, i, j] = centred + work.prior_weight * work.prior[fit, i, j]
                place += 1
    covariances(model, d, theta)
    for c in range(k):
        new[c, 0] /= size
        for i in range(d):
            for j in range(i if work.diagonal else 0, i + 1):
                new[c, 1 + stride + i * stride + j] = work.scatter[c, i, j]
    return (total(objective) + log_prior) / size
