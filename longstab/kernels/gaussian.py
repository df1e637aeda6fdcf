"""Normal features, as a part of a mixture. Its E and M step are both linear in each subject's moments 1, x and xx'.

Each fit works in the first ``rank[fit]`` features, and in the lower triangles of the covariances.

A climb's first step finds the moments' totals. Later ones leave out the largest class: densities are taken relative to
its density, whose sum follows from the totals, and its moments are what the other classes leave.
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

CLIMB, LARGEST, LEFT_OUT = range(3)  # Where the totals are from; the largest class then; and in this pass, or k.
SINGULAR = 1e-11  # A class has collapsed if it has less than this share of the prior's variance in a feature.


class Gaussian(NamedTuple):
    x: Floats  # fit or 1, block, feature, lane
    mean: Floats  # class, feature
    covariance: Floats  # class, feature, feature
    structure: Any  # What `covariances` is chosen by.
    diagonal: bool
    prior_weight: float  # In subjects.
    prior: Floats  # fit or 1, feature, feature: the covariance that it stands for
    rank: Ints  # fit or 1
    runs: Ints  # See `BlockLayout`.
    state: Ints  # CLIMB...
    moments: Floats  # moment and a spare, lane
    running: Floats  # class × moment, folded lane
    sums: Floats  # class and then all, moment: the last is that of 1
    coefficients: Floats  # class, moment: of the log density; the last is the constant
    scatter: Floats  # class, feature, feature
    sizes: Floats  # class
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
    """Replace `scatter` by the covariances that are likeliest under the structure.

    The lower triangles of the leading d rows count, or their diagonals alone. `old` is zero before a first step.
    """
    raise NotImplementedError


class ClosedForm(NamedTuple):
    """EII, VII, EEI, VVI, EEE and VVV."""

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
    """Write each class's log density as coefficients of the moments."""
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
    k, common = len(mean), 0.0
    left_out = part.state[LEFT_OUT] = part.state[LARGEST] if part.state[CLIMB] == part.runs[0] else k
    for place in range(coefficients.shape[1] if left_out < k and not held else 0):
        own = coefficients[left_out, place]
        common += own * part.sums[k, place]
        for c in range(k):
            coefficients[c, place] -= own
    return part.prior_weight * log_prior + common


@method(parts.add_density, Gaussian)
def _add_density(part: Gaussian, fit: int, block: int, held: bool, log_joint: Any) -> None:
    x, moments, coefficients = vectors(part.x), vectors(part.moments), part.coefficients
    k, d, sample = len(log_joint), part.rank[fit if len(part.rank) > 1 else 0], fit if len(x) > 1 else 0
    n_moments = d
    for i in range(d):
        value = moments[i] = x[sample, block, i]
        for j in range(i if part.diagonal else 0, i + 1):
            moments[n_moments] = value * x[sample, block, j]
            n_moments += 1
    moments[n_moments] = filled(0.0)
    for c in range(0 if held else k):
        even, odd = log_joint[c] + coefficients[c, -1], filled(0.0)  # One sum would wait on its own last term.
        for place in range(0, n_moments if c != part.state[LEFT_OUT] else 0, 2):
            even += moments[place] * coefficients[c, place]
            odd += moments[place + 1] * coefficients[c, place + 1]
        log_joint[c] = even + odd


@method(parts.accumulate, Gaussian)
def _accumulate(part: Gaussian, fit: int, block: int, members: Any) -> None:
    moments, d = vectors(part.moments), part.rank[fit if len(part.rank) > 1 else 0]
    n_moments = d + (d if part.diagonal else d * (d + 1) // 2)
    for c in range(len(members)):
        weight = members[c]
        for place in range(n_moments if c != part.state[LEFT_OUT] else 0):
            add_product(part.running, c * len(moments) + place, weight, moments[place])


@method(parts.update, Gaussian)
def _update(part: Gaussian, fit: int, sizes: Floats) -> float:
    d, prior = part.rank[fit % len(part.rank)], part.prior[fit % len(part.prior)]
    mean, sums, k, largest = part.mean, part.sums, len(sizes), 0
    for place in range(sums.shape[1]):
        total = 0.0
        for c in range(k):
            sums[c, place] = summed(part.running, c * sums.shape[1] + place)
            total += sums[c, place]
        # Without a class that is left out, this sets the totals.
        sums[part.state[LEFT_OUT], place] = total if part.state[LEFT_OUT] == k else sums[k, place] - total
    sums[k, -1] = 0.0
    for c in range(k):
        part.sizes[c] = sizes[c] + part.prior_weight
        sums[k, -1] += sizes[c]
        largest, place = c if sizes[c] > sizes[largest] else largest, d
        for i in range(d):
            mean[c, i] = sums[c, i] / sizes[c]
            for j in range(i if part.diagonal else 0, i + 1):
                centred = sums[c, place] - sizes[c] * mean[c, i] * mean[c, j]
                part.scatter[c, i, j] = centred + part.prior_weight * prior[i, j]
                place += 1
    part.state[CLIMB], part.state[LARGEST] = part.runs[0], largest
    covariances(part.structure, d, part.diagonal, part.scatter, part.sizes, part.covariance)
    for c in range(len(sizes)):
        for i in range(d):
            for j in range(i if part.diagonal else 0, i + 1):
                part.covariance[c, i, j] = part.scatter[c, i, j]
    return 0.0
