"""Linear mixed models and their mixtures, from per-subject sums.

In class c, y = Z(μ + b) + e. The first q columns of Z carry random effects b ~ N(0, LL'), and e ~ N(0, σ²I), so that
V = ZLL'Z' + σ²I. A row of `theta` holds the class's share, log σ², μ and L'. Under REML it then holds the covariance C
of the estimate of μ, which thereby lags one step behind.

With u = Z'V⁻¹(y − Zμ), the score for G = LL' is ½(N − M), where N = Σ uu' and M = Σ Z'V⁻¹Z. The update
L ← L + ½M⁻¹(N − M)L is Newton's iteration for a matrix square root where subjects are measured well. Unlike EM's, it
also reaches a singular G at a geometric rate.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from longstab._typing import Floats, Ints
from longstab.kernels import em
from longstab.kernels.jit import helper, inlined, method
from longstab.kernels.linalg import invert
from longstab.kernels.samples import Sample
from longstab.kernels.simd import add_product, clear, filled, lanes, log, running_sums, summed, total, vectors
from longstab.kernels.sums import places

SHARE, NOISE, MEAN = 0, 1, 2
# What a step leaves in `matrices`: M, an F with FMF' = I, N − M, and in a first row σ² times the score for μ.
INFORMATION, FACTOR, SCORE, MEAN_SCORE, SPARE = range(5)

# The outcome comes scaled to unit variance. Below this, rounding in the sums would swamp the residuals.
LEAST_NOISE = 1e-8


class MixedModel(NamedTuple):
    """A model's structure, and scratch space for one thread."""

    q: int
    reml: bool
    shared_covariance: bool
    shared_noise: bool
    least_noise: Floats  # fit
    at: Ints
    swept: Floats  # class, sum, lane: σ² [Z y]'V⁻¹[Z y]
    scores: Floats  # fit or 1, block or 1, class × column, lane: u
    running: Floats  # class × sum, folded lane
    log_joint: Floats  # class, lane
    column: Floats  # column, lane
    totals: Floats  # class, sum
    scalars: Floats  # fit or 1, 4, class: σ², log share, and the squares and degrees of freedom that update σ²
    matrices: Floats  # fit or 1, 5, column, column


def mixed_model(
    p: int,
    q: int,
    least_noise: Floats,
    k: int = 1,
    reml: bool = False,
    shared_covariance: bool = True,
    shared_noise: bool = True,
) -> MixedModel:
    n_sums = (p + 1) * (p + 2) // 2 + 1
    n_totals = n_sums + 1 + q * (q + 1)  # The sums, the weight, N, and REML's correction to M.
    vector_space = lanes(k, n_sums), lanes(1, 1, k * p), running_sums(k * n_totals), lanes(k), lanes(p + 1)
    scalar_space = np.zeros((k, n_totals)), np.zeros((1, 4, k)), np.zeros((1, 5, p, p))
    return MixedModel(q, reml, shared_covariance, shared_noise, least_noise, places(p), *vector_space, *scalar_space)


@helper
def _sweep(swept: Any, at: Ints, q: int, theta: Floats, noise: float, column: Any) -> Any:
    """Turn [Z y]'[Z y] into σ²[Z y]'V⁻¹[Z y], by Sherman and Morrison for each column of L. Returns log |V/σ²|."""
    p = len(at) - 1
    determinant, log_determinant = filled(1.0), filled(0.0)
    for m in range(q):
        loading = MEAN + p + m * q
        pivot = filled(noise)
        for i in range(p + 1):
            value = filled(0.0)
            for j in range(q):
                value += swept[at[i, j]] * theta[loading + j]
            column[i] = value
            if i < q:
                pivot += value * theta[loading + i]
        scale = 1.0 / pivot
        place = 0
        for i in range(p + 1):
            value = column[i] * scale
            for j in range(i + 1):
                swept[place + j] -= value * column[j]
            place += i + 1
        determinant *= pivot * (1 / noise)
        if m == q - 1 or m % 16 == 15:
            log_determinant += log(determinant)
            determinant = filled(1.0)
    return log_determinant


@method(em.step, MixedModel)
def _step(
    model: MixedModel, fit: int, sample: Sample, posterior: Floats, given: bool, theta: Floats, new: Floats
) -> float:
    k, p, q, at = len(theta), len(model.at) - 1, model.q, model.at
    sums, weights, members = vectors(sample.values), vectors(sample.weights), vectors(posterior)
    swept, running, column = vectors(model.swept), model.running, vectors(model.column)
    scores, log_joint = vectors(model.scores), vectors(model.log_joint)
    source, slot = fit % len(sums), fit % len(model.scalars)
    scalars, matrices = model.scalars[slot], model.matrices[slot]
    n_sums, n_pairs, lagged = swept.shape[1], q * (q + 1) // 2, MEAN + p + q * q
    own, n_totals = 0 if model.shared_covariance and model.shared_noise else 1, model.totals.shape[1]
    for c in range(k):
        if not (theta[c, SHARE] > 0 and math.log(model.least_noise[fit]) - 1 < theta[c, NOISE] < 50):
            return -math.inf
        scalars[0, c], scalars[1, c] = math.exp(theta[c, NOISE]), math.log(theta[c, SHARE])
    clear(running, len(running))

    objective = log_volume = filled(0.0)
    for block in range(sample.n_blocks[source]):
        u = scores[fit, block] if scores.shape[1] > 1 or len(scores) > 1 else scores[0, 0]
        for c in range(k):
            products, noise = swept[c * own], scalars[0, c]
            if c == 0 or own:
                for place in range(n_sums):
                    products[place] = sums[source, block, place]
                log_volume = _sweep(products, at, q, theta[c], noise, column)
                log_volume += products[n_sums - 1] * (theta[c, NOISE] + math.log(2 * math.pi))
            squares = products[at[p, p]]
            for i in range(p):
                value = products[at[p, i]]
                for j in range(p):
                    value -= products[at[i, j]] * theta[c, MEAN + j]
                squares -= (products[at[p, i]] + value) * theta[c, MEAN + i]
                u[c * p + i] = value * (1 / noise)
            log_joint[c] = scalars[1, c] - 0.5 * (log_volume + squares * (1 / noise))
        if not given:
            objective += weights[source, block] * em.normalise(log_joint, members, block)

        for c in range(k):
            weight, products = weights[source, block] * members[block, c], swept[c * own]
            first = c * n_totals
            for place in range(n_sums):
                add_product(running, first + place, weight, products[place])
            add_product(running, first + n_sums, weight, filled(1.0))
            for i in range(q):
                value = weight * u[c * p + i]
                for j in range(i + 1):
                    add_product(running, first + n_sums + 1 + at[i, j], value, u[c * p + j])
            for i in range(q if model.reml else 0):  # Z'V⁻¹Z C Z'V⁻¹Z
                for m in range(p):
                    value = filled(0.0)
                    for j in range(p):
                        value += products[at[i, j]] * theta[c, lagged + m * p + j]
                    value *= weight
                    for j in range(i + 1):
                        add_product(running, first + n_sums + 1 + n_pairs + at[i, j], value, products[at[m, j]])

    size = 0.0
    for c in range(k):
        for place in range(n_totals):
            model.totals[c, place] = summed(running, c * n_totals + place)
        size += model.totals[c, n_sums]
    restriction = _update_means(model, size, theta, new, scalars, matrices)
    _update_variances(model, fit, theta, new, scalars, matrices)
    return (total(objective) + restriction) / size


@inlined
def _update_means(
    model: MixedModel, size: float, theta: Floats, new: Floats, scalars: Floats, matrices: Floats
) -> float:
    """Shares, and means by generalised least squares. Returns what REML adds to the log-likelihood.

    It leaves each class's residual sum of squares and degrees of freedom in the last two rows of `scalars`.
    """
    p, at, totals = len(model.at) - 1, model.at, model.totals
    inverse, factor, score = matrices[SPARE], matrices[FACTOR], matrices[MEAN_SCORE, 0]
    n_sums, lagged = model.swept.shape[1], MEAN + p + model.q * model.q
    restriction = 0.0
    for c in range(len(theta)):
        noise, squares = scalars[0, c], totals[c, at[p, p]]
        new[c, SHARE] = totals[c, n_sums] / size + 1e-100
        for i in range(p):
            score[i] = totals[c, at[p, i]]
            for j in range(p):
                inverse[i, j] = totals[c, at[i, j]]
                score[i] -= inverse[i, j] * theta[c, MEAN + j]
            squares -= (totals[c, at[p, i]] + score[i]) * theta[c, MEAN + i]
        rank, log_determinant = invert(inverse, p, 1e-11, factor, inverse)
        for i in range(p):
            new[c, MEAN + i] = theta[c, MEAN + i]
            for j in range(p):
                new[c, MEAN + i] += inverse[i, j] * score[j]
                if model.reml:
                    new[c, lagged + i * p + j] = inverse[i, j] * noise
        scalars[2, c], scalars[3, c] = squares, totals[c, n_sums - 1]
        if model.reml:
            restriction -= 0.5 * (log_determinant - rank * theta[c, NOISE])
            scalars[3, c] -= rank
    return restriction


@inlined
def _update_variances(
    model: MixedModel, fit: int, theta: Floats, new: Floats, scalars: Floats, matrices: Floats
) -> None:
    """L as in the module's docstring, and σ² as the squares over the degrees of freedom that random effects leave."""
    k, q, at, totals = len(theta), model.q, model.at, model.totals
    expected, factor, score, inverse = matrices[INFORMATION], matrices[FACTOR], matrices[SCORE], matrices[SPARE]
    pull = model.column[:, 0]
    outer, loadings = model.swept.shape[1] + 1, MEAN + len(at) - 1
    first = 0
    for c in range(k):
        noise = scalars[0, c]
        for i in range(q):
            for j in range(q):
                observed = totals[c, outer + at[i, j]]
                information = (totals[c, at[i, j]] - totals[c, outer + q * (q + 1) // 2 + at[i, j]] / noise) / noise
                covariance = 0.0
                for m in range(q):
                    covariance += theta[c, loadings + m * q + i] * theta[c, loadings + m * q + j]
                scalars[2, c] -= noise * covariance * observed
                scalars[3, c] -= covariance * information
                expected[i, j] = information + (expected[i, j] if c > first else 0.0)
                score[i, j] = observed - information + (score[i, j] if c > first else 0.0)
        if model.shared_covariance and c < k - 1:
            continue
        invert(expected, q, 1e-11, factor, inverse)
        for m in range(loadings, loadings + q * q, q if q else 1):
            for i in range(q):
                pull[i] = 0.0
                for j in range(q):
                    pull[i] += score[i, j] * theta[c, m + j]
            for i in range(q):
                value = theta[c, m + i]
                for j in range(q):
                    value += 0.5 * inverse[i, j] * pull[j]
                for sharing in range(first, c + 1):
                    new[sharing, m + i] = value
        first = c + 1
    for c in range(k):
        squares = freedom = 0.0
        for other in range(k):
            if model.shared_noise or other == c:
                squares += scalars[2, other]
                freedom += scalars[3, other]
        noise = squares / freedom if freedom > 1e-6 else scalars[0, c]
        new[c, NOISE] = math.log(noise if noise > model.least_noise[fit] else model.least_noise[fit])
