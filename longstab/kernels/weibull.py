"""A Weibull hazard for each class and each cause of an event, as a part of a mixture.

On an axis z that is linear in log time, the cumulative hazard is H = exp(a + gz + xβ). Each class and cause has its own
a and g, and each cause its own effects β of the covariates x. For each cause, a subject that is followed to z adds
d (a + gz + xβ + log g) − H, where d is 1 for an event of that cause.

Under delayed entry, `kernels.logit` divides by the chance of surviving to entry. This part runs before it, hands it
the sum over causes of H₀, the cumulative hazard at entry, and reads the shares π that it finds among those who enter.
With the posterior probabilities r, the score for (a, g, β) is Σ r (d − H)(1, z, x) + Σ π H₀ (1, z₀, x) + Σ r d / g for
g. An update is a step of Fisher's scoring for β, then one for each (a, g), both shortened as the logit's is.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from longstab._typing import Floats
from longstab.kernels import parts
from longstab.kernels.jit import inlined, method
from longstab.kernels.linalg import invert
from longstab.kernels.logit import LogitKernel, damping
from longstab.kernels.simd import add_product, clear, exp, filled, lanes, running_sums, summed, vectors, where_less

# A class's likelihood has no maximum if its events all fall on its last day. The axis gives one class a slope up to 1.
LEAST_SLOPE, MOST_SLOPE = 1e-3, 20.0
MOST_EXPONENT = 100.0

# A subject's data: z, whether its time is above zero, the same for z₀, and then d for each cause, and x.
END, FOLLOWED, ENTRY, LATE, EVENTS = range(5)
# The totals of a class and cause. Then come, for each covariate, its score, its information with a and with g, and a
# row of the information for β.
N_EVENTS, SCORE_A, SCORE_G, AA, AG, GG, EXPECTED, COVARIATES = range(8)
SCORE_X, AX, GX, XX = range(4)


class WeibullKernel(NamedTuple):
    subjects: Floats  # fit or 1, block, datum, lane
    level: Floats  # class, cause: a
    slope: Floats  # class, cause: g
    effects: Floats  # cause, covariate: β
    earliest: float  # Of z.
    latest: float
    largest: Floats  # covariate: of |x|
    offset: Floats  # class, lane: H₀ of all causes together
    share: Floats  # class, lane: π
    at_end: Floats  # class, cause, lane: H
    at_entry: Floats  # class, cause, lane: H₀
    log_slope: Floats  # class, cause
    running: Floats  # class × cause × total, folded lane
    information: Floats  # covariate, covariate
    factor: Floats  # covariate, covariate
    scratch: Floats  # 2, covariate: the score for β, and its step


def weibull(
    subjects: Floats, level: Floats, slope: Floats, effects: Floats, ends: Floats, largest: Floats, shares: LogitKernel
) -> parts.Both:
    """The event and the class shares, as one part. `ends` are the earliest and the latest z."""
    (k, n_causes), m = level.shape, effects.shape[1]
    if subjects.shape[2] != EVENTS + n_causes + m or len(effects) != n_causes:
        raise ValueError(f"Parameters for {n_causes} causes and {m} terms of the hazard do not suit the data.")
    kernel = WeibullKernel(
        subjects,
        level,
        slope,
        effects,
        float(ends[0]),
        float(ends[1]),
        largest,
        shares.offset,
        shares.share,
        at_end=lanes(k, n_causes),
        at_entry=lanes(k, n_causes),
        log_slope=np.zeros((k, n_causes)),
        running=running_sums(k * n_causes * (COVARIATES + m * (XX + m))),
        information=np.zeros((m, m)),
        factor=np.zeros((m, m)),
        scratch=np.zeros((2, m)),
    )
    return parts.Both(kernel, shares)


@inlined
def _totals(part: WeibullKernel, c: int, cause: int) -> int:
    """Where the totals of a class and cause begin."""
    n_causes, m = part.effects.shape
    return (c * n_causes + cause) * (COVARIATES + m * (XX + m))


@inlined
def _covariate_totals(part: WeibullKernel, c: int, cause: int, i: int) -> int:
    return _totals(part, c, cause) + COVARIATES + i * (XX + part.effects.shape[1])


@method(parts.begin, WeibullKernel)
def _begin(part: WeibullKernel, fit: int, held: bool) -> float:
    for c in range(len(part.slope)):
        for cause in range(len(part.effects)):
            if not part.slope[c, cause] > 0:
                return -math.inf
            part.log_slope[c, cause] = math.log(part.slope[c, cause])
    clear(part.running)
    return 0.0


@method(parts.add_density, WeibullKernel)
def _add_density(part: WeibullKernel, fit: int, block: int, held: bool, log_joint: Any) -> None:
    own, offset = vectors(part.subjects)[fit % len(part.subjects), block], vectors(part.offset)
    at_end, at_entry, n_causes = vectors(part.at_end), vectors(part.at_entry), len(part.effects)
    for c in range(len(log_joint)):
        offset[c] = filled(0.0)
    for cause in range(n_causes):
        risk = filled(0.0)
        for i in range(part.effects.shape[1]):
            risk += own[EVENTS + n_causes + i] * part.effects[cause, i]
        for c in range(len(log_joint)):
            level, slope = risk + part.level[c, cause], part.slope[c, cause]
            last, first = level + slope * own[END], level + slope * own[ENTRY]
            last = where_less(last, MOST_EXPONENT, last, MOST_EXPONENT)
            at_end[c, cause] = own[FOLLOWED] * exp(last)
            at_entry[c, cause] = own[LATE] * exp(where_less(first, MOST_EXPONENT, first, MOST_EXPONENT))
            offset[c] += at_entry[c, cause]
            log_joint[c] += own[EVENTS + cause] * (last + part.log_slope[c, cause]) - at_end[c, cause]


@method(parts.accumulate, WeibullKernel)
def _accumulate(part: WeibullKernel, fit: int, block: int, members: Any) -> None:
    own, running = vectors(part.subjects)[fit % len(part.subjects), block], part.running
    at_end, at_entry, share = vectors(part.at_end), vectors(part.at_entry), vectors(part.share)
    z, z0, one, weight = own[END], own[ENTRY], filled(1.0), filled(0.0)
    n_causes, m = part.effects.shape
    for c in range(len(members)):
        weight += members[c]
    for c in range(len(members)):
        for cause in range(n_causes):
            first, events = _totals(part, c, cause), members[c] * own[EVENTS + cause]
            spent, spared = members[c] * at_end[c, cause], members[c] * at_entry[c, cause]
            selected = weight * share[c] * at_entry[c, cause]
            # H₀ also moves the shares. This bounds that information, between classes and between causes included.
            entered = 2.0 * selected * (1.0 - share[c]) * vectors(part.offset)[c] - spared
            add_product(running, first + N_EVENTS, events, one)
            add_product(running, first + SCORE_A, events - spent + selected, one)
            add_product(running, first + SCORE_G, (events - spent) * z + selected * z0, one)
            add_product(running, first + AA, spent + entered, one)
            add_product(running, first + AG, spent * z + entered * z0, one)
            add_product(running, first + GG, spent * z * z + entered * z0 * z0, one)
            add_product(running, first + EXPECTED, spent - spared, one)
            for i in range(m):
                first, x = _covariate_totals(part, c, cause, i), own[EVENTS + n_causes + i]
                add_product(running, first + SCORE_X, events - spent + selected, x)
                add_product(running, first + AX, spent + entered, x)
                add_product(running, first + GX, spent * z + entered * z0, x)
                for j in range(i + 1):
                    add_product(running, first + XX + j, (spent + entered) * x, own[EVENTS + n_causes + j])


@inlined
def _update_effects(part: WeibullKernel, cause: int) -> None:
    """Move one cause's β as if each class's level moved with it, and leave the step in ``scratch[1]``."""
    running, information, m = part.running, part.information, part.effects.shape[1]
    score, step = part.scratch[0], part.scratch[1]
    for i in range(m):
        score[i] = 0.0
        for j in range(i + 1):
            information[i, j] = 0.0
        for c in range(len(part.level)):
            first, own = _totals(part, c, cause), _covariate_totals(part, c, cause, i)
            mean = summed(running, own + AX) / max(summed(running, first + AA), 1e-200)
            score[i] += summed(running, own + SCORE_X) - mean * summed(running, first + SCORE_A)
            for j in range(i + 1):
                with_level = summed(running, _covariate_totals(part, c, cause, j) + AX)
                information[i, j] += summed(running, own + XX + j) - mean * with_level
    invert(information, m, 1e-11, part.factor, information)
    widest = 0.0
    for i in range(m):
        step[i] = 0.0
        for j in range(m):
            step[i] += information[i, j] * score[j]
        widest += abs(step[i]) * part.largest[i]
    for i in range(m):
        step[i] *= damping(widest)
        part.effects[cause, i] += step[i]


@inlined
def _update_baseline(part: WeibullKernel, c: int, cause: int) -> None:
    """Move a and g, by what the step of β has left of their scores."""
    running, first, slope = part.running, _totals(part, c, cause), part.slope[c, cause]
    events, aa, ag = summed(running, first + N_EVENTS), summed(running, first + AA), summed(running, first + AG)
    if not aa > 1e-200:
        return
    gg = summed(running, first + GG) + max(events, summed(running, first + EXPECTED)) / slope**2
    score_a, score_g = summed(running, first + SCORE_A), summed(running, first + SCORE_G) + events / slope
    for i in range(part.effects.shape[1]):
        own = _covariate_totals(part, c, cause, i)
        score_a -= summed(running, own + AX) * part.scratch[1, i]
        score_g -= summed(running, own + GX) * part.scratch[1, i]
    turn = (score_g - score_a * ag / aa) / max(gg - ag * ag / aa, 1e-200)
    turn = min(max(slope + min(max(turn, -slope / 2), slope), LEAST_SLOPE), MOST_SLOPE) - slope
    rise = (score_a - ag * turn) / aa
    # Only a hazard that grows can overshoot.
    taken = damping(rise + max(turn * part.earliest, turn * part.latest))
    part.level[c, cause] += taken * rise
    part.slope[c, cause] += taken * turn


@method(parts.update, WeibullKernel)
def _update(part: WeibullKernel, fit: int, sizes: Floats) -> float:
    for cause in range(len(part.effects)):
        _update_effects(part, cause)
        for c in range(len(sizes)):
            _update_baseline(part, c, cause)
    return 0.0
