"""A linear mixed model whose rows fall into cells that differ in their noise variance, as a part of a mixture.

A cell is an outcome, or an outcome at one time. Its noise has the variance σ²w, with log w = Σ x log r. The r are the
`ratio` parameters, and a cell's x are shares that sum to 1: often a single 1. Dividing each row's products by its w
gives the sums of a plain model, which `kernels.mixed` fits, and adds Σ log w to log |V|.

The score for a cell's log variance is ½(S − D). S is the sum of the squared residuals about the subjects' predicted
curves, in units of the noise. D is the degrees of freedom that the random effects leave there. An update multiplies
each ratio by its cells' S/D. Unlike EM's, it reaches a variance of zero at a geometric rate.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from longstab._typing import Floats, Ints
from longstab.kernels import parts
from longstab.kernels.jit import helper, inlined, method
from longstab.kernels.mixed import LinearMixed
from longstab.kernels.rows import SEEN, SPARE, TAG, VALUE, RowBlocks, load, of_block
from longstab.kernels.simd import LANES, add_product, clear, filled, lanes, summed, vectors

LONGEST_STEP = 5.0  # In the log of a ratio.


class Ratios(NamedTuple):
    """The parameters, and the totals from which they are updated."""

    ratio: Floats  # ratio: r
    least: Floats  # fit or 1, ratio: the floor of σ²r
    shares: Floats  # cell, term: x
    terms: Ints  # cell, term: the ratios that these are shares of
    log_variance: Floats  # cell: log w
    precision: Floats  # cell: 1/w
    cell_totals: Floats  # 2, cell: S and D
    totals: Floats  # 3, ratio: the same, and the log of the ratio or of its change


def ratios(ratio: Floats, least: Floats, shares: Floats, terms: Ints) -> Ratios:
    if terms.max(initial=0) >= len(ratio) or least.shape[1] != len(ratio):
        raise ValueError(f"Parameters for {len(ratio)} noise variances do not suit the data's outcomes and times.")
    n_cells = len(terms)
    scratch = np.zeros(n_cells), np.zeros(n_cells), np.zeros((2, n_cells)), np.zeros((3, len(ratio)))
    return Ratios(ratio, least, shares, terms, *scratch)


@helper
def _begin_ratios(noise: Ratios) -> float:
    """Find each cell's w. Returns 0, or −inf if the ratios are no valid model."""
    log_ratio = noise.totals[2]
    for j in range(len(noise.ratio)):
        if not 1e-100 < noise.ratio[j] < 1e100:
            return -math.inf
        log_ratio[j] = math.log(noise.ratio[j])
    for cell in range(len(noise.terms)):
        log_variance = 0.0
        for term in range(noise.terms.shape[1]):
            log_variance += noise.shares[cell, term] * log_ratio[noise.terms[cell, term]]
        noise.log_variance[cell] = log_variance
        noise.precision[cell] = math.exp(-log_variance)
        noise.cell_totals[0, cell] = noise.cell_totals[1, cell] = 0.0
    return 0.0


@helper
def _update_ratios(noise: Ratios, fit: int, old_noise: Floats, log_noise: Floats) -> None:
    """Move the ratios, after the plain model has moved `log_noise`. Their common factor belongs to σ²."""
    squares, df, step = noise.totals[0], noise.totals[1], noise.totals[2]
    for j in range(len(step)):
        squares[j] = df[j] = 0.0
    for cell in range(len(noise.terms)):
        for term in range(noise.terms.shape[1]):
            squares[noise.terms[cell, term]] += noise.shares[cell, term] * noise.cell_totals[0, cell]
            df[noise.terms[cell, term]] += noise.shares[cell, term] * noise.cell_totals[1, cell]
    smallest = math.inf
    for c in range(len(old_noise)):
        smallest = min(smallest, old_noise[c])
    all_df = 1e-100
    mean_step, floored = 0.0, False
    for j in range(len(step)):
        squares[j], df[j] = max(squares[j], 1e-100), max(df[j], 1e-100)
        wanted = min(max(math.log(squares[j] / df[j]), -LONGEST_STEP), LONGEST_STEP) if df[j] > 1e-9 else 0.0
        step[j] = max(wanted, math.log(noise.least[fit % len(noise.least), j] / (smallest * noise.ratio[j])))
        mean_step += df[j] * step[j]
        floored |= step[j] > wanted
        all_df += df[j]
    mean_step /= all_df
    for j in range(len(step)):
        noise.ratio[j] *= math.exp(step[j] - mean_step)
    if floored:  # The plain model's step for σ² knew nothing of that, so put this one in its place.
        taken = 0.0
        for c in range(len(log_noise)):
            taken += (log_noise[c] - math.log(old_noise[c])) / len(log_noise)
        for c in range(len(log_noise)):
            log_noise[c] += mean_step - taken


@inlined
def _predict(normal: LinearMixed, node: int, c: int, coefficients: Any) -> None:
    """Write the current block's predicted coefficients μ + LL'u under one class, and then −1 for the outcome."""
    p, loadings, u = normal.mean.shape[1], normal.loadings[c], vectors(normal.scores)[node]
    for i in range(p):
        coefficients[i] = filled(normal.mean[c, i])
    coefficients[p] = filled(-1.0)
    for m in range(len(loadings)):
        component = filled(0.0)
        for j in range(len(loadings)):
            component += u[c * p + j] * loadings[m, j]
        for j in range(len(loadings)):
            coefficients[j] += component * loadings[m, j]


class ByOutcome(NamedTuple):
    """A cell for each outcome, from that outcome's own sums."""

    noise: Ratios
    inner: Any  # A part on `sums`,
    normal: LinearMixed  # and the plain model inside it.
    sums: Floats  # 1, 1, sum, lane
    products: Floats  # fit or 1, block, product, lane: the lower triangles of all outcomes' [Z y]'[Z y]
    counts: Floats  # fit or 1, block, outcome, lane
    where: Ints  # product, 3: its outcome, and its row and column in the whole model
    owner: Ints  # column: its outcome
    node_posterior: Floats  # class, node, lane: see `kernels.noise_levels`; ones without levels
    node_precision: Floats  # node
    coefficients: Floats  # column + 1, lane
    running: Floats  # 2 × outcome, folded lane: σ⁻² times the squared residuals, and the numbers of rows


@method(parts.begin, ByOutcome)
def _begin_by_outcome(part: ByOutcome, fit: int, held: bool) -> float:
    clear(part.running)
    return _begin_ratios(part.noise) + parts.begin(part.inner, fit, held)


@method(parts.add_density, ByOutcome)
def _add_by_outcome(part: ByOutcome, fit: int, block: int, held: bool, log_joint: Any) -> None:
    products, sums = vectors(part.products)[fit % len(part.products), block], vectors(part.sums)[0, 0]
    counts, where = vectors(part.counts)[fit % len(part.counts), block], part.where
    for place in range(len(sums)):
        sums[place] = filled(0.0)
    for e in range(len(products)):
        sums[part.normal.at[where[e, 1], where[e, 2]]] += products[e] * part.noise.precision[where[e, 0]]
    log_determinant = filled(0.0)
    for outcome in range(len(counts)):
        sums[len(sums) - 1] += counts[outcome]
        log_determinant += counts[outcome] * part.noise.log_variance[outcome]
    for c in range(len(log_joint)):
        log_joint[c] -= 0.5 * log_determinant
    parts.add_density(part.inner, 0, 0, held, log_joint)


@method(parts.accumulate, ByOutcome)
def _accumulate_by_outcome(part: ByOutcome, fit: int, block: int, members: Any) -> None:
    parts.accumulate(part.inner, 0, 0, members)
    products, counts = vectors(part.products), vectors(part.counts)
    products, counts = products[fit % len(products), block], counts[fit % len(counts), block]
    coefficients, where = vectors(part.coefficients), part.where
    for c in range(len(members)):
        for outcome in range(len(counts)):
            add_product(part.running, len(counts) + outcome, members[c], counts[outcome])
        for node in range(len(part.node_precision)):
            _predict(part.normal, node, c, coefficients)
            weight = members[c] * vectors(part.node_posterior)[c, node]
            weight *= part.node_precision[node] / part.normal.noise[c]
            for e in range(len(products)):
                i, j = where[e, 1], where[e, 2]
                square = products[e] * coefficients[i] * coefficients[j] * (1.0 if i == j else 2.0)
                add_product(part.running, where[e, 0], weight, square)


@method(parts.update, ByOutcome)
def _update_by_outcome(part: ByOutcome, fit: int, sizes: Floats) -> float:
    """No two outcomes share a column. So what the random effects take of each is on the diagonal of G Σ Z'V⁻¹Z."""
    normal, noise, n_outcomes = part.normal, part.noise, len(part.noise.precision)
    q, n_totals = normal.loadings.shape[1], normal.totals.shape[1]
    for outcome in range(n_outcomes):
        noise.cell_totals[0, outcome] = summed(part.running, outcome) * noise.precision[outcome]
        noise.cell_totals[1, outcome] = summed(part.running, n_outcomes + outcome)
    for c in range(len(sizes)):
        for i in range(q):
            for j in range(q):
                covariance = information = 0.0
                for m in range(q):
                    covariance += normal.loadings[c, m, i] * normal.loadings[c, m, j]
                for node in range(len(part.node_precision)):
                    information += summed(normal.running, (node * len(sizes) + c) * n_totals + normal.at[i, j])
                noise.cell_totals[1, part.owner[i]] -= covariance * information / normal.noise[c]
    parts.update(part.inner, fit, sizes)
    _update_ratios(noise, fit, normal.noise, normal.log_noise)
    return 0.0


class ByTime(NamedTuple):
    """A cell for each outcome and time, from the rows. All classes have the same σ²."""

    noise: Ratios
    inner: Any  # A part on the sums of
    normal: LinearMixed  # the plain model inside it.
    rows: RowBlocks  # A row's tag is its cell, and its scratch space holds 1/w.
    coefficients: Floats  # class, column + 1, lane
    factors: Floats  # class or 1, component, random column, lane: f
    scales: Floats  # class or 1, component, lane: d
    work: Floats  # component + 1, component, lane
    spare: Floats  # 2, lane


def by_time(noise: Ratios, inner: Any, normal: LinearMixed, rows: RowBlocks) -> ByTime:
    (k, p), q = normal.mean.shape, normal.loadings.shape[1]
    n_covariances = 1 if normal.shared_covariance else k
    scratch = lanes(k, p + 1), lanes(n_covariances, q, q), lanes(n_covariances, q), lanes(q + 1, q), lanes(2)
    return ByTime(noise, inner, normal, rows, *scratch)


@method(parts.begin, ByTime)
def _begin_by_time(part: ByTime, fit: int, held: bool) -> float:
    load(part.rows, fit)
    return _begin_ratios(part.noise) + parts.begin(part.inner, fit, held)


@method(parts.add_density, ByTime)
def _add_by_time(part: ByTime, fit: int, block: int, held: bool, log_joint: Any) -> None:
    rows, sums = part.rows.visits[of_block(part.rows, fit, block)], vectors(part.normal.sums)[0, 0]
    visits, p, log_determinant = vectors(rows), part.normal.mean.shape[1], filled(0.0)
    for place in range(len(sums)):
        sums[place] = filled(0.0)
    for visit in range(len(visits)):
        for lane in range(LANES):
            cell = int(rows[visit, p + TAG, lane])
            rows[visit, p + SPARE, lane] = part.noise.precision[cell]
            part.spare[0, lane] = part.noise.log_variance[cell]
        row, place = visits[visit], 0
        for i in range(p + 1):
            weighted = row[i] * row[p + SPARE]
            for j in range(i + 1):
                sums[place + j] += weighted * row[j]
            place += i + 1
        sums[len(sums) - 1] += row[p + SEEN]
        log_determinant += row[p + SEEN] * vectors(part.spare)[0]
    for c in range(len(log_joint)):
        log_joint[c] -= 0.5 * log_determinant
    parts.add_density(part.inner, 0, 0, held, log_joint)


@inlined
def _factorise(part: ByTime, c: int) -> None:
    """Write the random effects' covariance given the data, σ² L(σ²I + L'Z'ZL)⁻¹L', as σ² Σ d ff'.

    This is Gaussian elimination. G − GZ'V⁻¹ZG would be shorter, and would lose every digit where some noise is small.
    """
    sums, at, loadings = vectors(part.normal.sums)[0, 0], part.normal.at, part.normal.loadings[c]
    factors, scales, matrix, q = vectors(part.factors)[c], vectors(part.scales)[c], vectors(part.work), len(loadings)
    for m in range(q):
        for i in range(q):
            factors[m, i] = filled(loadings[m, i])
            matrix[q, i] = filled(0.0)
            for j in range(q):
                matrix[q, i] += sums[at[i, j]] * loadings[m, j]
        for other in range(m + 1):
            matrix[m, other] = filled(part.normal.noise[c] if other == m else 0.0)
            for i in range(q):
                matrix[m, other] += matrix[q, i] * loadings[other, i]
    for m in range(q):
        scales[m] = 1.0 / matrix[m, m]
        for later in range(m + 1, q):
            multiple = matrix[later, m] * scales[m]
            for i in range(q):
                factors[later, i] -= multiple * factors[m, i]
            for other in range(m + 1, later + 1):
                matrix[later, other] -= multiple * matrix[other, m]


@method(parts.accumulate, ByTime)
def _accumulate_by_time(part: ByTime, fit: int, block: int, members: Any) -> None:
    parts.accumulate(part.inner, 0, 0, members)
    rows, p = part.rows.visits[of_block(part.rows, fit, block)], part.normal.mean.shape[1]
    coefficients, factors, scales = vectors(part.coefficients), vectors(part.factors), vectors(part.scales)
    for c in range(len(members)):
        _predict(part.normal, 0, c, coefficients[c])
        if c < len(factors):
            _factorise(part, c)
    for visit in range(len(rows)):
        row = vectors(rows)[visit]
        squares = df = leverage = filled(0.0)
        for c in range(len(members)):
            residual = row[p + VALUE]
            for i in range(p):
                residual -= row[i] * coefficients[c, i]
            if c < len(factors):
                leverage = filled(0.0)
                for m in range(factors.shape[1]):
                    along = filled(0.0)
                    for i in range(factors.shape[1]):
                        along += row[i] * factors[c, m, i]
                    leverage += along * along * scales[c, m]
            squares += members[c] * residual * residual
            df += members[c] * (row[p + SEEN] - leverage * row[p + SPARE])
        vectors(part.spare)[0] = squares * row[p + SPARE] * (1 / part.normal.noise[0])
        vectors(part.spare)[1] = df
        for lane in range(LANES):
            cell = int(rows[visit, p + TAG, lane])
            part.noise.cell_totals[0, cell] += part.spare[0, lane]
            part.noise.cell_totals[1, cell] += part.spare[1, lane]


@method(parts.update, ByTime)
def _update_by_time(part: ByTime, fit: int, sizes: Floats) -> float:
    parts.update(part.inner, fit, sizes)
    _update_ratios(part.noise, fit, part.normal.noise, part.normal.log_noise)
    return 0.0
