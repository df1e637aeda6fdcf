"""Class shares that follow a multinomial logit in each subject's covariates, as a part of a mixture.

With η = xβ, the part is η_c − log Σ exp(η − l). The offset l is zero, unless subjects had to survive in order to enter
the sample. Then it is each class's cumulative hazard at entry, and the sum is the chance of getting that far.

An update is one Newton step, shortened by log(1 + δ)/δ, where δ is the most that it changes any subject's log odds.
Since no third derivative exceeds δ times the second, that step always goes uphill.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from longstab._typing import Floats
from longstab.kernels import parts
from longstab.kernels.jit import helper, inlined, method
from longstab.kernels.linalg import invert
from longstab.kernels.simd import (
    LANES,
    add_product,
    clear,
    exp,
    filled,
    lanes,
    log,
    running_sums,
    summed,
    vectors,
    where_less,
)


class LogitKernel(NamedTuple):
    design: Floats  # fit or 1, block, column, lane: x
    logit: Floats  # class, column: β, of which the first class's stay as they are
    offset: Floats  # class, lane: l, for the current block
    share: Floats  # class, lane: among subjects like these who enter
    running: Floats  # The score and a row of the information's lower triangle, for each free coefficient in turn.
    information: Floats  # free coefficient, free coefficient
    factor: Floats
    score: Floats  # free coefficient
    step: Floats
    widest: Floats  # 1, lane


def logit(design: Floats, coefficients: Floats) -> LogitKernel:
    k, m = coefficients.shape
    if design.shape[2] != m:
        raise ValueError(f"Parameters for {m} terms of membership do not suit the data's {design.shape[2]}.")
    free = (k - 1) * m
    return LogitKernel(
        design,
        coefficients,
        offset=lanes(k),
        share=lanes(k),
        running=running_sums(free * (free + 3) // 2 + 1),
        information=np.zeros((free, free)),
        factor=np.zeros((free, free)),
        score=np.zeros(free),
        step=np.zeros(free),
        widest=lanes(1),
    )


@helper
def damping(change: float) -> float:
    """The share to take of a Newton step that would move some exponent by this much."""
    return math.log1p(change) / change if change > 1e-12 else 1.0


@method(parts.begin, LogitKernel)
def _begin(part: LogitKernel, fit: int, held: bool) -> float:
    clear(part.running)
    return 0.0


@method(parts.add_density, LogitKernel)
def _add_density(part: LogitKernel, fit: int, block: int, held: bool, log_joint: Any) -> None:
    x = vectors(part.design)[fit % len(part.design), block]
    share, offset = vectors(part.share), vectors(part.offset)
    top = filled(-math.inf)
    for c in range(len(share)):
        odds = filled(0.0)
        for j in range(len(x)):
            odds += x[j] * part.logit[c, j]
        log_joint[c] += odds
        share[c] = odds - offset[c]
        top = where_less(top, share[c], share[c], top)
    whole = filled(0.0)
    for c in range(len(share)):
        share[c] = exp(share[c] - top)
        whole += share[c]
    log_whole, scale = top + log(whole), 1.0 / whole
    for c in range(len(share)):
        log_joint[c] -= log_whole
        share[c] *= scale


@method(parts.accumulate, LogitKernel)
def _accumulate(part: LogitKernel, fit: int, block: int, members: Any) -> None:
    x, share = vectors(part.design)[fit % len(part.design), block], vectors(part.share)
    weight = filled(0.0)
    for c in range(len(share)):
        weight += members[c]
    place = 0
    for c in range(1, len(share)):
        expected = weight * share[c]
        for i in range(len(x)):
            add_product(part.running, place, members[c] - expected, x[i])
            place += 1
            for other in range(1, c + 1):
                bend = expected * x[i] * ((1.0 if other == c else 0.0) - share[other])
                for j in range(i + 1 if other == c else len(x)):
                    add_product(part.running, place, bend, x[j])
                    place += 1


@inlined
def _widest_change(part: LogitKernel, fit: int) -> float:
    """δ, for the step that the part holds."""
    design, widest = vectors(part.design)[fit % len(part.design)], filled(0.0)
    k, m = part.logit.shape
    for block in range(len(design)):
        low, high = filled(0.0), filled(0.0)
        for c in range(k - 1):
            change = filled(0.0)
            for j in range(m):
                change += design[block, j] * part.step[c * m + j]
            low = where_less(change, low, change, low)
            high = where_less(high, change, change, high)
        widest = where_less(widest, high - low, high - low, widest)
    vectors(part.widest)[0] = widest
    most = 0.0
    for lane in range(LANES):
        most = max(most, part.widest[0, lane])
    return most


@method(parts.update, LogitKernel)
def _update(part: LogitKernel, fit: int, sizes: Floats) -> float:
    free, m, place = len(part.score), part.logit.shape[1], 0
    for i in range(free):
        part.score[i] = summed(part.running, place)
        for j in range(i + 1):
            part.information[i, j] = summed(part.running, place + 1 + j)
        place += i + 2
    invert(part.information, free, 1e-11, part.factor, part.information)
    for i in range(free):
        part.step[i] = 0.0
        for j in range(free):
            part.step[i] += part.information[i, j] * part.score[j]
    taken = damping(_widest_change(part, fit))
    for i in range(free):
        part.logit[1 + i // m, i % m] += taken * part.step[i]
    return 0.0
