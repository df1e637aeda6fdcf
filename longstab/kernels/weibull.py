"""A Weibull time to an event for each class, as a part of a mixture.

On an axis z that is linear in log time, a class's cumulative hazard is H = exp(a + gz). A subject that is followed to z
adds d (a + gz + log g) − H, where d is 1 for an event.

Under delayed entry, `kernels.logit` divides by the chance of surviving to entry. This part runs before it, hands it
H₀, the cumulative hazards at entry, and reads the shares π that it finds among those who enter. The score for (a, g) is
then Σ r (d − H)(1, z) + Σ π H₀ (1, z₀) + (0, Σ r d / g), with the posterior probabilities r. An update is one step of
Fisher's scoring, shortened as the logit's is.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

from longstab._typing import Floats
from longstab.kernels import parts
from longstab.kernels.jit import method
from longstab.kernels.logit import LogitKernel, damping
from longstab.kernels.simd import add_product, clear, exp, filled, lanes, running_sums, summed, vectors, where_less

# A class's likelihood has no maximum if its events all fall on its last day. The axis gives one class a slope up to 1.
LEAST_SLOPE, MOST_SLOPE = 1e-3, 20.0
MOST_EXPONENT = 100.0

END, FOLLOWED, EVENT, ENTRY, LATE = range(5)  # A subject's data: z, whether its time is above zero, d, and so for z₀.
N_EVENTS, SCORE_A, SCORE_G, AA, AG, GG, EXPECTED, N_TOTALS = range(8)


class WeibullKernel(NamedTuple):
    times: Floats  # fit or 1, block, datum, lane
    level: Floats  # class: a
    slope: Floats  # class: g
    earliest: float  # Of z.
    latest: float
    at_end: Floats  # class, lane: H
    at_entry: Floats  # class, lane: H₀
    share: Floats  # class, lane: π
    log_slope: Floats  # class
    running: Floats  # class × total, folded lane


def weibull(
    times: Floats, level: Floats, slope: Floats, earliest: float, latest: float, shares: LogitKernel
) -> parts.Both:
    """The event and the class shares, as one part."""
    k = len(level)
    scratch = lanes(k), shares.offset, shares.share, slope.copy(), running_sums(k * N_TOTALS)
    return parts.Both(WeibullKernel(times, level, slope, earliest, latest, *scratch), shares)


@method(parts.begin, WeibullKernel)
def _begin(part: WeibullKernel, fit: int, held: bool) -> float:
    for c in range(len(part.slope)):
        if not part.slope[c] > 0:
            return -math.inf
        part.log_slope[c] = math.log(part.slope[c])
    clear(part.running)
    return 0.0


@method(parts.add_density, WeibullKernel)
def _add_density(part: WeibullKernel, fit: int, block: int, held: bool, log_joint: Any) -> None:
    own = vectors(part.times)[fit % len(part.times), block]
    at_end, at_entry = vectors(part.at_end), vectors(part.at_entry)
    for c in range(len(log_joint)):
        last, first = part.level[c] + part.slope[c] * own[END], part.level[c] + part.slope[c] * own[ENTRY]
        last = where_less(last, MOST_EXPONENT, last, MOST_EXPONENT)
        at_end[c] = own[FOLLOWED] * exp(last)
        at_entry[c] = own[LATE] * exp(where_less(first, MOST_EXPONENT, first, MOST_EXPONENT))
        log_joint[c] += own[EVENT] * (last + part.log_slope[c]) - at_end[c]


@method(parts.accumulate, WeibullKernel)
def _accumulate(part: WeibullKernel, fit: int, block: int, members: Any) -> None:
    own, running = vectors(part.times)[fit % len(part.times), block], part.running
    at_end, at_entry, share = vectors(part.at_end), vectors(part.at_entry), vectors(part.share)
    z, z0, one, weight = own[END], own[ENTRY], filled(1.0), filled(0.0)
    for c in range(len(members)):
        weight += members[c]
    for c in range(len(members)):
        first, events = c * N_TOTALS, members[c] * own[EVENT]
        spent, spared = members[c] * at_end[c], members[c] * at_entry[c]
        selected = weight * share[c] * at_entry[c]
        # H₀ also moves the shares. Twice its own term bounds that information, those between classes included.
        entered = 2.0 * selected * (1.0 - share[c]) * at_entry[c] - spared
        add_product(running, first + N_EVENTS, events, one)
        add_product(running, first + SCORE_A, events - spent + selected, one)
        add_product(running, first + SCORE_G, (events - spent) * z + selected * z0, one)
        add_product(running, first + AA, spent + entered, one)
        add_product(running, first + AG, spent * z + entered * z0, one)
        add_product(running, first + GG, spent * z * z + entered * z0 * z0, one)
        add_product(running, first + EXPECTED, spent - spared, one)


@method(parts.update, WeibullKernel)
def _update(part: WeibullKernel, fit: int, sizes: Floats) -> float:
    running = part.running
    for c in range(len(sizes)):
        first, slope = c * N_TOTALS, part.slope[c]
        events, aa, ag = summed(running, first + N_EVENTS), summed(running, first + AA), summed(running, first + AG)
        if not aa > 1e-200:
            continue
        gg = summed(running, first + GG) + max(events, summed(running, first + EXPECTED)) / slope**2
        score_a, score_g = summed(running, first + SCORE_A), summed(running, first + SCORE_G) + events / slope
        turn = (score_g - score_a * ag / aa) / max(gg - ag * ag / aa, 1e-200)
        turn = min(max(slope + min(max(turn, -slope / 2), slope), LEAST_SLOPE), MOST_SLOPE) - slope
        rise = (score_a - ag * turn) / aa
        # Only a hazard that grows can overshoot.
        taken = damping(rise + max(turn * part.earliest, turn * part.latest))
        part.level[c] += taken * rise
        part.slope[c] += taken * turn
    return 0.0
