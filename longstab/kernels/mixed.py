"""A linear mixed model on per-subject sums, as a part of a mixture.

In class c, y = Z(μ + b) + e. The first q columns of Z carry random effects b ~ N(0, LL'), and e ~ N(0, σ²I), so that
V = ZLL'Z' + σ²I. Under REML the parameters include the covariance C of the estimate of μ, which thereby lags one step.

With u = Z'V⁻¹(y − Zμ), the score for G = LL' is ½(N − M), where N = Σ uu' and M = Σ Z'V⁻¹Z. The update
L ← L + ½M⁻¹(N − M)L is Newton's iteration for a matrix square root where subjects are measured well. Unlike EM's, it
also reaches a singular G at a geometric rate.

Any other noise is this model on other sums: see `kernels.noise_levels`, `noise_ratios` and `serial`.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from longstab._typing import Floats, Ints
from longstab.kernels import parts
from longstab.kernels.jit import inlined, method
from longstab.kernels.linalg import invert
from longstab.kernels.samples import by_subject
from longstab.kernels.simd import add_product, clear, filled, lanes, log, running_sums, summed, vectors
from longstab.kernels.sufficient_statistics import places


class Derivatives(NamedTuple):
    """What an update has found, from which other optimisers than EM can go on."""

    information: Floats  # fit, column, column: M
    factor: Floats  # fit, column, column: an F with FMF' = I
    score: Floats  # fit, column, column: N − M
    mean_score: Floats  # fit, class, column: σ² times the score for μ
    squares: Floats  # fit, class: the residual sum of squares
    df: Floats  # fit, class: the degrees of freedom that random effects leave


class LinearMixed(NamedTuple):
    sums: Floats  # fit or 1, block, sum, lane
    log_noise: Floats  # class: log σ²
    mean: Floats  # class, column: μ
    free: Floats  # class, column: 1, or 0 where μ is held at zero
    loadings: Floats  # class, component, random column: L'
    mean_covariance: Floats  # column, column: C, or empty without REML
    shared_covariance: bool
    shared_noise: bool
    n_own: int  # The leading columns whose means it updates. See `kernels.ties` for the rest.
    least_noise: Floats  # fit or 1
    at: Ints
    noise: Floats  # class: σ²
    swept: Floats  # block or 1, class, sum, lane: σ² [Z y]'V⁻¹[Z y]
    scores: Floats  # fit × block or 1, class × column, lane: u
    columns: Floats  # 2, column, lane
    running: Floats  # (block or 1) × class × total, folded lane
    totals: Floats  # class, total: of `swept`, then N, then REML's correction to M
    inverse: Floats  # column + 1, column: the last row is a spare vector
    found: Derivatives  # For each fit, or for the latest alone.

    def subject_scores(self, n_subjects: int) -> Floats:
        """u, as ``[fit, subject, column]``, if there was room to keep it."""
        return by_subject(self.scores.reshape(-1, self.sums.shape[1], *self.scores.shape[1:]), n_subjects)

    def class_products(self) -> Floats:
        """Σ σ² [Z y]'V⁻¹[Z y] over each class's members, in the latest fit."""
        return self.totals[:, self.at]


def linear_mixed(
    sums: Floats,
    log_noise: Floats,
    mean: Floats,
    loadings: Floats,
    mean_covariance: Floats,
    shared_covariance: bool,
    shared_noise: bool,
    least_noise: Floats,
    kept_derivatives: int = 1,
    kept_scores: int = 0,
    n_shared: int = 0,
    blocks_apart: bool = False,
    free: Floats | None = None,
) -> LinearMixed:
    """`kept_derivatives` and `kept_scores` say for how many fits it keeps the derivatives and the subjects' scores.

    It leaves the means of the last `n_shared` columns alone. With `blocks_apart`, each block of one fit has its own
    scratch space and running totals.
    """
    (k, p), q, n_sums = mean.shape, loadings.shape[1], sums.shape[2]
    if n_sums != (p + 1) * (p + 2) // 2 + 1 or q > p:
        raise ValueError(f"Parameters for {p} columns and {q} random effects do not suit the data's basis.")
    n_totals, kept = n_sums + q * (q + 1), kept_derivatives
    n_apart = sums.shape[1] if blocks_apart else 1
    return LinearMixed(
        sums,
        log_noise,
        mean,
        np.ones((k, p)) if free is None else free,
        loadings,
        mean_covariance,
        shared_covariance,
        shared_noise,
        p - n_shared,
        np.require(least_noise, np.float64, ["C", "W"]),
        places(p).astype(np.uint32),  # An index without a sign needs no check for one.
        noise=np.zeros(k),
        swept=lanes(n_apart, k, n_sums),
        scores=lanes(kept_scores * sums.shape[1] or n_apart, k * p),
        columns=lanes(2, p + 1),
        running=running_sums(n_apart * k * n_totals),
        totals=np.zeros((k, n_totals)),
        inverse=np.zeros((p + 1, p)),
        found=Derivatives(*(np.zeros((kept, *shape)) for shape in [(p, p), (p, p), (p, p), (k, p), (k,), (k,)])),
    )


@method(parts.begin, LinearMixed)
def _begin(part: LinearMixed, fit: int, held: bool) -> float:
    least = math.log(part.least_noise[fit % len(part.least_noise)]) - 1
    for c in range(len(part.noise)):
        if not least < part.log_noise[c] < 50:
            return -math.inf
        part.noise[c] = math.exp(part.log_noise[c])
        for i in range(part.mean.shape[1]):
            part.mean[c, i] *= part.free[c, i]
    clear(part.running)
    return 0.0


@inlined
def _sweep(swept: Any, at: Ints, loadings: Floats, noise: float, columns: Any) -> Any:
    """Turn [Z y]'[Z y] into σ²[Z y]'V⁻¹[Z y], by Sherman and Morrison for each column of L. Returns log |V/σ²|.

    Reading and writing the matrix is most of the cost, so each pass takes two columns. An odd one is paired with zeros.
    """
    p, q, first, second = len(at) - 1, len(loadings), columns[0], columns[1]
    determinant, log_determinant = filled(1.0), filled(0.0)
    for m in range(0, q, 2):
        one, two, paired = loadings[m], loadings[m + (m + 1 < q)], 1.0 * (m + 1 < q)
        pivot = next_pivot = filled(noise)
        cross = filled(0.0)
        for i in range(p + 1):
            u = v = filled(0.0)
            for j in range(q):
                element = swept[at[i, j]]
                u, v = u + element * one[j], v + element * two[j]
            v *= paired
            first[i], second[i] = u, v
            if i < q:
                pivot, cross, next_pivot = pivot + u * one[i], cross + v * one[i], next_pivot + v * two[i]
        scale = 1.0 / pivot
        lean = cross * scale
        next_pivot -= cross * lean
        next_scale, place = 1.0 / next_pivot, 0
        for i in range(p + 1):
            second[i] -= lean * first[i]
            u, v = first[i] * scale, second[i] * next_scale
            for j in range(i + 1):
                swept[place + j] = swept[place + j] - u * first[j] - v * second[j]
            place += i + 1
        determinant *= pivot * next_pivot * (1 / noise**2)
        if m + 2 >= q or m % 16 == 14:
            log_determinant += log(determinant)
            determinant = filled(1.0)
    return log_determinant


@method(parts.add_density, LinearMixed)
def _add_density(part: LinearMixed, fit: int, block: int, held: bool, log_joint: Any) -> None:
    sums, at, mean = vectors(part.sums), part.at, part.mean
    swept = vectors(part.swept)[block if len(part.swept) > 1 else 0]
    p, n_sums = mean.shape[1], swept.shape[1]
    sample = fit if len(sums) > 1 else 0
    u = vectors(part.scores)[fit * sums.shape[1] + block if len(part.scores) > 1 else 0]
    alike = part.shared_covariance and part.shared_noise  # Then one sweep serves all classes.
    log_volume = filled(0.0)
    for c in range(len(log_joint)):
        products, noise = swept[0 if alike else c], part.noise[c]
        if c == 0 or not alike:
            for place in range(n_sums):
                products[place] = sums[sample, block, place]
            log_volume = _sweep(products, at, part.loadings[c], noise, vectors(part.columns))
            log_volume += products[n_sums - 1] * (part.log_noise[c] + math.log(2 * math.pi))
        squares = products[at[p, p]]
        for i in range(p):
            value = products[at[p, i]]
            for j in range(p):
                value -= products[at[i, j]] * mean[c, j]
            squares -= (products[at[p, i]] + value) * mean[c, i]
            u[c * p + i] = value * (1 / noise)
        log_joint[c] -= 0.5 * (log_volume + squares * (1 / noise))


@method(parts.accumulate, LinearMixed)
def _accumulate(part: LinearMixed, fit: int, block: int, members: Any) -> None:
    apart = block if len(part.swept) > 1 else 0
    swept, running, at = vectors(part.swept)[apart], part.running, part.at
    p, q, n_sums = part.mean.shape[1], part.loadings.shape[1], swept.shape[1]
    u = vectors(part.scores)[fit * part.sums.shape[1] + block if len(part.scores) > 1 else 0]
    alike = part.shared_covariance and part.shared_noise
    for c in range(len(members)):
        weight, products = members[c], swept[0 if alike else c]
        first = (apart * len(members) + c) * part.totals.shape[1]
        for place in range(n_sums):
            add_product(running, first + place, weight, products[place])
        first += n_sums
        for i in range(q):
            value = weight * u[c * p + i]
            for j in range(i + 1):
                add_product(running, first + at[i, j], value, u[c * p + j])
        first += q * (q + 1) // 2
        for m in range(len(part.mean_covariance)):  # Z'V⁻¹Z C Z'V⁻¹Z
            for i in range(q):
                value = filled(0.0)
                for j in range(p):
                    value += products[at[i, j]] * part.mean_covariance[m, j]
                value *= weight
                for j in range(i + 1):
                    add_product(running, first + at[i, j], value, products[at[m, j]])


@inlined
def _update_means(part: LinearMixed, slot: int) -> float:
    """By generalised least squares. Returns what REML adds to the log-likelihood."""
    at, totals, mean, inverse, found = part.at, part.totals, part.mean, part.inverse, part.found
    p, restriction = mean.shape[1], 0.0
    for c in range(len(mean)):
        score, squares = found.mean_score[slot, c], totals[c, at[p, p]]
        for i in range(p):
            score[i] = totals[c, at[p, i]]
            for j in range(p):
                score[i] -= totals[c, at[i, j]] * mean[c, j]
                inverse[i, j] = totals[c, at[i, j]] * part.free[c, i]  # `invert` skips a row of zeros.
            squares -= (totals[c, at[p, i]] + score[i]) * mean[c, i]
        rank, log_determinant = invert(inverse, part.n_own, 1e-11, found.factor[slot], inverse)
        for i in range(part.n_own):
            for j in range(part.n_own):
                mean[c, i] += inverse[i, j] * score[j]
        found.squares[slot, c] = squares
        found.df[slot, c] = totals[c, at[p, p] + 1]
        if len(part.mean_covariance):
            for i in range(p):
                for j in range(p):
                    part.mean_covariance[i, j] = inverse[i, j] * part.noise[c]
            restriction -= 0.5 * (log_determinant - rank * part.log_noise[c])
            found.df[slot, c] -= rank
    return restriction


@inlined
def _update_loadings(part: LinearMixed, slot: int) -> None:
    """As in the module's docstring. It also takes the random effects' part off `squares` and `df`."""
    at, totals, loadings, inverse, found = part.at, part.totals, part.loadings, part.inverse, part.found
    k, q = loadings.shape[0], loadings.shape[1]
    expected, score, pull = found.information[slot], found.score[slot], inverse[-1]
    outer = part.swept.shape[2]
    correction = outer + q * (q + 1) // 2
    first = 0  # Of the classes that share this covariance.
    for c in range(k):
        noise = part.noise[c]
        for i in range(q):
            for j in range(q):
                observed = totals[c, outer + at[i, j]]
                information = (totals[c, at[i, j]] - totals[c, correction + at[i, j]] / noise) / noise
                covariance = 0.0
                for m in range(q):
                    covariance += loadings[c, m, i] * loadings[c, m, j]
                found.squares[slot, c] -= noise * covariance * observed
                found.df[slot, c] -= covariance * information
                expected[i, j] = information + (expected[i, j] if c > first else 0.0)
                score[i, j] = observed - information + (score[i, j] if c > first else 0.0)
        if part.shared_covariance and c < k - 1:
            continue
        invert(expected, q, 1e-11, found.factor[slot], inverse)
        for m in range(q):
            for i in range(q):
                pull[i] = 0.0
                for j in range(q):
                    pull[i] += score[i, j] * loadings[c, m, j]
            for i in range(q):
                value = loadings[c, m, i]
                for j in range(q):
                    value += 0.5 * inverse[i, j] * pull[j]
                for sharing in range(first, c + 1):
                    loadings[sharing, m, i] = value
        first = c + 1


@method(parts.update, LinearMixed)
def _update(part: LinearMixed, fit: int, sizes: Floats) -> float:
    k, n_totals = part.totals.shape
    slot, least = fit % len(part.found.squares), part.least_noise[fit % len(part.least_noise)]
    for c in range(k):
        for place in range(n_totals):
            total = 0.0
            for apart in range(len(part.swept)):
                total += summed(part.running, (apart * k + c) * n_totals + place)
            part.totals[c, place] = total
    restriction = _update_means(part, slot)
    _update_loadings(part, slot)
    for c in range(k):
        squares = df = 0.0
        for other in range(k):
            if part.shared_noise or other == c:
                squares += part.found.squares[slot, other]
                df += part.found.df[slot, other]
        noise = squares / df if df > 1e-6 else part.noise[c]
        part.log_noise[c] = math.log(noise if noise > least else least)
    return restriction
