"""Multivariate normal features, as a part of a mixture.

A subject's *moments* are its features x, the lower triangle of xx' (or its diagonal alone), and 1. A class's
log-density is a linear function of them, and their weighted sums are the sufficient statistics. Each fit works in its
first ``rank[fit]`` features, and in the lower triangles of the covariances.

To save the work of one class in k, all steps of a run after the first leave out the largest class. The first step has
found the moments' totals over all subjects, so that class's sums are what the others leave. Log-densities are taken
relative to its log-density, whose sum over subjects follows from the totals too.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from longstab._typing import Floats, Ints
from longstab.kernels import parts
from longstab.kernels.jit import method
from longstab.kernels.linalg import invert
from longstab.kernels.simd import add_product, clear, filled, lanes, running_sums, summed, vectors

# The entries of `Gaussian.state`.
RUN = 0  # The run that found the totals.
LARGEST = 1  # The largest class in the last step.
LEFT_OUT = 2  # The class that this step leaves out, or k for none.

SINGULAR = 1e-11  # A class has collapsed if it has less than this share of the prior's variance in a feature.


class Gaussian(NamedTuple):
    """The part. The fields from `state` on are scratch space."""

    x: Floats  # fit or 1, block, feature, lane
    mean: Floats  # class, feature
    covariance: Floats  # class, feature, feature
    structure: Any  # A `ClosedForm` or a `spectral.Spectral`, which chooses the method of `covariances`.
    diagonal: bool
    prior_weight: float  # In subjects.
    prior: Floats  # fit or 1, feature, feature: the covariance that the prior draws each class toward
    rank: Ints  # fit or 1
    runs: Ints  # See `BlockLayout`.
    state: Ints  # RUN, LARGEST, LEFT_OUT
    moments: Floats  # moment, lane: of one block, with 0 in place of the 1
    running: Floats  # class × moment, folded lane
    sums: Floats  # k + 1, moment: of each class, and then the totals
    coefficients: Floats  # class, moment: of the log density; the last is the constant
    scatter: Floats  # class, feature, feature
    sizes: Floats  # class: with the prior's weight
    matrices: Floats  # 2, feature, feature


def gaussian(
    x: Floats,
    mean: Floats,
    covariance: Floats,
    structure: Any,
    diagonal: bool,
    prior_weight: float,
    prior: Floats,
    rank: Ints,
    runs: Ints,
) -> Gaussian:
    """The part, with its scratch space. The arguments are as in `Gaussian`."""
    k, d = mean.shape
    if x.shape[2] != d or prior.shape[1:] != (d, d) or not 0 <= rank.min() <= rank.max() <= d:
        raise ValueError(f"Parameters for {d} features do not suit data with {x.shape[2]}.")
    n_moments = d + (d if diagonal else d * (d + 1) // 2)
    return Gaussian(
        x,
        mean,
        covariance,
        structure,
        diagonal,
        float(prior_weight),
        np.require(prior, np.float64, ["C", "W"]),
        np.require(rank, np.int64, ["C", "W"]),
        runs,
        state=np.full(3, -1),
        moments=lanes(n_moments + 1),
        running=running_sums(k * (n_moments + 1)),
        sums=np.zeros((k + 1, n_moments + 1)),
        coefficients=np.zeros((k, n_moments + 1)),
        scatter=np.zeros((k, d, d)),
        sizes=np.zeros(k),
        matrices=np.zeros((2, d, d)),
    )


def covariances(structure: Any, d: int, diagonal: bool, scatter: Floats, sizes: Floats, old: Floats) -> None:
    """Replace ``scatter[class, feature, feature]`` by the maximum-likelihood covariances under the structure.

    It reads and writes the lower triangles of the leading d rows, or their diagonals alone. `old` has the covariances
    of the step before, or zeros in the first step.
    """
    raise NotImplementedError


class ClosedForm(NamedTuple):
    """The structures whose M step needs no iteration: mclust's EII, VII, EEI, VVI, EEE and VVV."""

    shared: bool
    spherical: bool


@method(covariances, ClosedForm)
def _closed_form(structure: ClosedForm, d: int, diagonal: bool, scatter: Floats, sizes: Floats, old: Floats) -> None:
    for i in range(d):
        for j in range(i if diagonal else 0, i + 1):
            pooled = size = 0.0
            for c in range(len(sizes)):
                pooled += scatter[c, i, j]
                size += sizes[c]
            for c in range(len(sizes)):
                scatter[c, i, j] = pooled / size if structure.shared else scatter[c, i, j] / sizes[c]
    for c in range(len(sizes) if structure.spherical else 0):
        variance = 0.0
        for i in range(d):
            variance += scatter[c, i, i] / d
        for i in range(d):
            scatter[c, i, i] = variance


@method(parts.begin, Gaussian)
def _begin(part: Gaussian, fit: int, held: bool) -> float:
    """Write each class's log-density as coefficients of the moments.

    Returns the log prior, plus the sum over subjects of the log-density of the class that is left out.
    """
    d, prior = part.rank[fit % len(part.rank)], part.prior[fit % len(part.prior)]
    mean, coefficients = part.mean, part.coefficients
    precision, factor = part.matrices[0], part.matrices[1]
    clear(part.running)
    log_prior = 0.0
    for c in range(0 if held else len(mean)):
        valid, log_determinant = True, 0.0
        for i in range(d):
            coefficients[c, i] = 0.0
            for j in range(i if part.diagonal else 0, i + 1):
                precision[i, j] = part.covariance[c, i, j]
            valid &= precision[i, i] > SINGULAR * prior[i, i]
            if part.diagonal and valid:
                log_determinant += math.log(precision[i, i])
                precision[i, i] = 1 / precision[i, i]
        if not part.diagonal:
            rank, log_determinant = invert(precision, d, SINGULAR, factor, precision)
            valid &= rank == d
        if not valid:
            return -math.inf
        constant = -0.5 * (log_determinant + d * math.log(2 * math.pi))
        log_prior -= 0.5 * log_determinant
        place = d
        for i in range(d):
            for j in range(i if part.diagonal else 0, i + 1):
                half = 0.5 * precision[i, j] if i == j else precision[i, j]
                coefficients[c, place] = -half
                coefficients[c, i] += half * mean[c, j]
                coefficients[c, j] += half * mean[c, i]
                constant -= half * mean[c, i] * mean[c, j]
                log_prior -= half * prior[i, j]
                place += 1
        coefficients[c, -1] = constant

    k = len(mean)
    knows_totals = part.state[RUN] == part.runs[0]
    left_out = part.state[LARGEST] if knows_totals else k
    part.state[LEFT_OUT] = left_out
    baseline = 0.0
    for place in range(coefficients.shape[1] if left_out < k and not held else 0):
        own = coefficients[left_out, place]
        baseline += own * part.sums[k, place]
        for c in range(k):
            coefficients[c, place] -= own
    return part.prior_weight * log_prior + baseline


@method(parts.add_density, Gaussian)
def _add_density(part: Gaussian, fit: int, block: int, held: bool, log_joint: Any) -> None:
    x, moments = vectors(part.x), vectors(part.moments)
    sample = fit if len(x) > 1 else 0
    d = part.rank[fit if len(part.rank) > 1 else 0]
    n_moments = d
    for i in range(d):
        value = x[sample, block, i]
        moments[i] = value
        for j in range(i if part.diagonal else 0, i + 1):
            moments[n_moments] = value * x[sample, block, j]
            n_moments += 1
    moments[n_moments] = filled(0.0)  # It completes the last pair below.
    for c in range(0 if held else len(log_joint)):
        coefficients = part.coefficients[c]
        # Two sums, since the processor would have to wait for each term of a single one.
        even, odd = log_joint[c] + coefficients[-1], filled(0.0)
        for pair in range((n_moments + 1) >> 1 if c != part.state[LEFT_OUT] else 0):
            even += moments[2 * pair] * coefficients[2 * pair]
            odd += moments[2 * pair + 1] * coefficients[2 * pair + 1]
        log_joint[c] = even + odd


@method(parts.accumulate, Gaussian)
def _accumulate(part: Gaussian, fit: int, block: int, members: Any) -> None:
    moments = vectors(part.moments)
    d = part.rank[fit if len(part.rank) > 1 else 0]
    n_moments = d + (d if part.diagonal else d * (d + 1) // 2)
    for c in range(len(members)):
        weight = members[c]
        for place in range(n_moments if c != part.state[LEFT_OUT] else 0):
            add_product(part.running, c * len(moments) + place, weight, moments[place])


@method(parts.update, Gaussian)
def _update(part: Gaussian, fit: int, sizes: Floats) -> float:
    d, prior = part.rank[fit % len(part.rank)], part.prior[fit % len(part.prior)]
    mean, sums, k = part.mean, part.sums, len(sizes)
    for place in range(sums.shape[1]):
        total = 0.0
        for c in range(k):
            sums[c, place] = summed(part.running, c * sums.shape[1] + place)
            total += sums[c, place]
        if part.state[LEFT_OUT] == k:
            sums[k, place] = total
        else:
            sums[part.state[LEFT_OUT], place] = sums[k, place] - total
    largest = 0
    sums[k, -1] = 0.0
    for c in range(k):
        part.sizes[c] = sizes[c] + part.prior_weight
        sums[k, -1] += sizes[c]
        if sizes[c] > sizes[largest]:
            largest = c
        place = d
        for i in range(d):
            mean[c, i] = sums[c, i] / sizes[c]
            for j in range(i if part.diagonal else 0, i + 1):
                centred = sums[c, place] - sizes[c] * mean[c, i] * mean[c, j]
                part.scatter[c, i, j] = centred + part.prior_weight * prior[i, j]
                place += 1
    part.state[RUN] = part.runs[0]
    part.state[LARGEST] = largest
    covariances(part.structure, d, part.diagonal, part.scatter, part.sizes, part.covariance)
    for c in range(len(sizes)):
        for i in range(d):
            for j in range(i if part.diagonal else 0, i + 1):
                part.covariance[c, i, j] = part.scatter[c, i, j]
    return 0.0
