"""Serial correlation within a subject, as a part of a mixture.

The noise has the covariance σ²R, with R = I + λ exp(−ρ|t − s|). A Kalman filter turns each subject's rows into
independent ones in one pass, and so gives the sums [Z y]'R⁻¹[Z y] and log |R|. The model inside works on those sums.

log λ and log ρ move by scoring. A subject's scores are differences of its log-density, and the sum of their products
stands for the information (Berndt, Hall, Hall and Hausman 1974). σ² and the variances of the random effects trade
off against both, so they move with them.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from longstab._typing import Floats
from longstab.kernels import parts
from longstab.kernels.jit import helper, inlined, method
from longstab.kernels.linalg import invert
from longstab.kernels.mixed import LinearMixed
from longstab.kernels.rows import RowBlocks, load, of_block
from longstab.kernels.simd import add_product, clear, exp, filled, lanes, log, running_sums, summed, vectors

LIMIT = 12.0  # Of |log λ| and |log ρ|.
STEP = 1e-6  # For differences.
STRIDE = 0.6  # The information is rough. A step that overshoots would spoil the driver's extrapolation.
DAMPING = 1e-6  # Information per subject. Without serial correlation, the data have none.


class Serial(NamedTuple):
    rows: RowBlocks  # A row's tag is the time since the row before, and its scratch space holds exp(−ρ gap).
    inner: Any  # A part on `sums`.
    sums: Floats  # 1, 1, sum, lane
    log_noise: Floats  # class
    least_noise: Floats  # fit or 1
    loadings: Floats  # class, component, random column
    serial: Floats  # 2: log λ and log ρ
    kept: Floats  # The loadings, while they are moved for a difference.
    state: Floats  # 2, column + 1, lane: the predictions of the process, and their errors
    log_determinant: Floats  # 1, lane
    densities: Floats  # 2, class, lane: at the parameters, and beside them
    scores: Floats  # direction, lane: for the logs of each random effect's variance, of σ², of λ and of ρ
    running: Floats  # (direction + 1) × direction, folded lane: the scores' products, then the scores
    score: Floats  # direction
    step: Floats  # direction
    information: Floats  # direction, direction
    inverse: Floats  # direction, direction
    factor: Floats  # direction, direction


def serial(rows: RowBlocks, inner: Any, sums: Floats, normal: LinearMixed, at: Floats) -> Serial:
    """`normal` is `inner`, or lies inside it."""
    (k, p), n = normal.mean.shape, normal.loadings.shape[1] + 3
    return Serial(
        rows,
        inner,
        sums,
        normal.log_noise,
        normal.least_noise,
        normal.loadings,
        at,
        kept=np.zeros_like(normal.loadings),
        state=lanes(2, p + 1),
        log_determinant=lanes(1),
        densities=lanes(2, k),
        scores=lanes(n),
        running=running_sums((n + 1) * n),
        score=np.zeros(n),
        step=np.zeros(n),
        information=np.zeros((n, n)),
        inverse=np.zeros((n, n)),
        factor=np.zeros((n, n)),
    )


@helper
def _within(value: float, limit: float) -> float:
    return min(max(value, -limit), limit)


@method(parts.begin, Serial)
def _begin(part: Serial, fit: int, held: bool) -> float:
    for j in range(2):
        if math.isnan(part.serial[j]):
            return -math.inf
        part.serial[j] = _within(part.serial[j], LIMIT)
    for c in range(len(part.kept)):
        for m in range(part.kept.shape[1]):
            for j in range(part.kept.shape[1]):
                part.kept[c, m, j] = part.loadings[c, m, j]
    load(part.rows, fit)
    clear(part.running)
    return parts.begin(part.inner, fit, held)


@helper
def _whiten(rows: Floats, ratio: float, faster: float, state: Floats, sums: Any) -> Any:
    """Write [Z y]'R⁻¹[Z y] and the number of visits, with ρ greater by the tiny amount `faster`. Returns log |R|."""
    visits, predicted, errors = vectors(rows), vectors(state)[0], vectors(state)[1]
    width, last = len(errors), len(sums) - 1
    for place in range(len(sums)):
        sums[place] = filled(0.0)
    for i in range(width):
        predicted[i] = filled(0.0)
    gain, determinant, log_determinant = filled(ratio), filled(1.0), filled(0.0)
    for visit in range(len(visits)):
        carried, seen = visits[visit, width + 1] * (1.0 - faster * visits[visit, width]), visits[visit, width + 2]
        variance = ratio + carried * carried * (gain - ratio)
        precision = seen / (1.0 + variance)
        gain = variance * precision  # Which is also the variance that this visit leaves.
        place = 0
        for i in range(width):
            expected = carried * predicted[i]
            error = errors[i] = visits[visit, i] - expected
            predicted[i] = expected + gain * error
            error *= precision
            for j in range(i + 1):
                sums[place + j] += error * errors[j]
            place += i + 1
        sums[last] += seen
        determinant *= 1.0 + variance * seen
        if visit % 32 == 31:
            log_determinant += log(determinant)
            determinant = filled(1.0)
    return log_determinant + log(determinant)


@inlined
def _densities(part: Serial, fit: int, held: bool, log_determinant: Any, densities: Any) -> None:
    for c in range(len(densities)):
        densities[c] = -0.5 * log_determinant
    parts.add_density(part.inner, 0, 0, held, densities)


@method(parts.add_density, Serial)
def _add_density(part: Serial, fit: int, block: int, held: bool, log_joint: Any) -> None:
    rows, densities, sums = (
        part.rows.visits[of_block(part.rows, fit, block)],
        vectors(part.densities)[0],
        vectors(part.sums)[0, 0],
    )
    visits, gap, rate = vectors(rows), rows.shape[1] - 3, math.exp(part.serial[1])
    for visit in range(len(visits)):
        visits[visit, gap + 1] = exp(visits[visit, gap] * -rate)
    log_determinant = _whiten(rows, math.exp(part.serial[0]), 0.0, part.state, sums)
    vectors(part.log_determinant)[0] = log_determinant
    _densities(part, fit, held, log_determinant, densities)
    for c in range(len(log_joint)):
        log_joint[c] += densities[c]


@inlined
def _beside(part: Serial, direction: int, rows: Floats) -> Any:
    """Step from the parameters in one direction. Returns log |R| there. The directions must come in their order."""
    sums, loadings, q = vectors(part.sums)[0, 0], part.loadings, part.loadings.shape[1]
    log_determinant = vectors(part.log_determinant)[0]
    if direction <= q:
        for c in range(len(loadings)):
            for m in range(q):
                for j in range(q):
                    loadings[c, m, j] = part.kept[c, m, j] * (1 + STEP / 2 * (j == direction))
    if direction == q:  # More noise needs no filter.
        for place in range(len(sums) - 1):
            sums[place] *= math.exp(-STEP)
        log_determinant += STEP * sums[len(sums) - 1]
    if direction > q:
        ratio = math.exp(part.serial[0] + STEP * (direction == q + 1))
        faster = math.exp(part.serial[1]) * STEP * (direction == q + 2)
        log_determinant = _whiten(rows, ratio, faster, part.state, sums)
    return log_determinant


@method(parts.accumulate, Serial)
def _accumulate(part: Serial, fit: int, block: int, members: Any) -> None:
    parts.accumulate(part.inner, 0, 0, members)
    here, beside, scores = vectors(part.densities)[0], vectors(part.densities)[1], vectors(part.scores)
    weight, rows = filled(1e-100), part.rows.visits[of_block(part.rows, fit, block)]
    for c in range(len(members)):
        weight += members[c]
    for i in range(len(scores)):
        _densities(part, fit, False, _beside(part, i, rows), beside)
        change = filled(0.0)
        for c in range(len(members)):
            change += members[c] * (beside[c] - here[c])
        scores[i] = change / (weight * STEP)
        add_product(part.running, len(scores) ** 2 + i, weight, scores[i])
        for j in range(i + 1):
            add_product(part.running, len(scores) * i + j, weight * scores[i], scores[j])


@inlined
def _scoring_step(part: Serial, size: float) -> None:
    """Write the step of each direction, less the one that the model inside has taken by itself."""
    information, inverse, score, step, n = part.information, part.inverse, part.score, part.step, len(part.step)
    for i in range(n):
        score[i] = summed(part.running, n * n + i)
        for j in range(i + 1):
            information[i, j] = summed(part.running, n * i + j)
        information[i, i] += abs(score[i]) + DAMPING * size  # This keeps steps to about 1, and fades at a maximum.
    invert(information, n, 1e-11, part.factor, inverse)
    for i in range(n - 2, n):
        change = 0.0
        for j in range(n):
            change += inverse[i, j] * score[j]
        step[i] = _within(part.serial[i - n + 2] + STRIDE * _within(change, 1.0), LIMIT) - part.serial[i - n + 2]
    invert(information, n - 2, 1e-11, part.factor, inverse)
    for i in range(n - 2):
        change = 0.0
        for j in range(n - 2):
            change -= inverse[i, j] * (information[n - 2, j] * step[n - 2] + information[n - 1, j] * step[n - 1])
        step[i] = _within(change, 1.0)


@method(parts.update, Serial)
def _update(part: Serial, fit: int, sizes: Floats) -> float:
    parts.update(part.inner, fit, sizes)
    size, q, step = 0.0, part.loadings.shape[1], part.step
    for c in range(len(sizes)):
        size += sizes[c]
    _scoring_step(part, size)
    least = math.log(part.least_noise[fit % len(part.least_noise)])
    for c in range(len(sizes)):
        for m in range(q):
            for j in range(q):
                part.loadings[c, m, j] *= math.exp(step[j] / 2)
        part.log_noise[c] = max(part.log_noise[c] + step[q], least)
    part.serial[0] += step[q + 1]
    part.serial[1] += step[q + 2]
    return 0.0
