"""Each family's log-density for a row of subjects, with its derivatives.

A family has a linear predictor η and up to two more parameters, a and b, which may depend on the value's level. Its
function returns the log-density, the derivative in η, a positive stand-in for minus the second derivative, and the
derivatives in a and b. Terms that depend on neither are left to `of_level` and to the caller.

The log-density comes in two pieces, as the first plus the log of the second, so that one log serves many rows.
"""

from __future__ import annotations

import math
from typing import Any

from longstab.kernels.jit import helper, inlined
from longstab.kernels.simd import exp, filled, log, tail_ratio, where_less

BINOMIAL, SUCCESSES, POISSON, NEGATIVE_BINOMIAL, ZERO_INFLATED, ORDINAL = range(6)
NORMAL, CENSORED, INTERVAL, STUDENT, ZERO_ODDS = range(6, 11)
PEAK = 1 / math.sqrt(2 * math.pi)
LEAST_FACTOR, MOST_FACTORS = 1e-18, 16  # No product of so many second pieces underflows.


@helper
def of_level(family: int, value: float, a: float, b: float) -> tuple[float, float, float]:
    """What a family's function takes as a and b, and the part of the log-density that is the same for every η."""
    if family == NEGATIVE_BINOMIAL:
        size = math.exp(a)
        return size, a, math.lgamma(value + size) - math.lgamma(size)
    if family == STUDENT:
        df = math.exp(a)
        constant = math.lgamma((df + 1) / 2) - math.lgamma(df / 2) - (a + math.log(math.pi)) / 2
        return df, math.exp(-b), constant - b
    if family in (SUCCESSES, INTERVAL):
        return value, math.exp(-b), 0.0
    if family in (NORMAL, CENSORED):
        return value, math.exp(-b), 0.0 if value else math.log(PEAK) - b
    return a, b, 0.0


@inlined
def _capped(eta: Any) -> Any:
    """A log rate whose exponential does not overflow. Every term must use it, or the log-density would rise past it."""
    return where_less(60.0, eta, 60.0, eta)


@inlined
def _binomial(y: Any, eta: Any) -> Any:
    top = where_less(eta, 0.0, 0.0, eta)
    likelier = 1.0 / (1.0 + exp(eta - 2.0 * top))
    other = 1.0 - likelier
    return (
        y * eta - top,
        likelier,
        y - where_less(eta, 0.0, other, likelier),
        likelier * other,
        filled(0.0),
        filled(0.0),
    )


@inlined
def _successes(y: Any, eta: Any, trials: Any) -> Any:
    """As if every trial had failed, and then times the odds for each success."""
    height, factor, slope, bend, _, _ = _binomial(filled(0.0), eta)
    return (
        y * eta + trials * (height + log(factor)),
        filled(1.0),
        y + trials * slope,
        trials * bend,
        filled(0.0),
        filled(0.0),
    )


@inlined
def _zero_odds(is_zero: Any, eta: Any, intercept: Any, steepness: Any) -> Any:
    """Whether a two-part outcome is zero, which has the log odds a + bη."""
    height, factor, slope, bend, _, _ = _binomial(is_zero, intercept + steepness * eta)
    return height, factor, steepness * slope, steepness * steepness * bend, slope, slope * eta


@inlined
def _poisson(y: Any, eta: Any) -> Any:
    eta = _capped(eta)
    mean = exp(eta)
    return y * eta - mean, filled(1.0), y - mean, mean, filled(0.0), filled(0.0)


@inlined
def _negative_binomial(y: Any, eta: Any, size: Any, log_size: Any) -> Any:
    """The variance is μ + μ²/size, and a is log size. It is y successes and `size` failures with the odds μ/size."""
    log_odds, total = eta - log_size, y + size
    top = where_less(log_odds, 0.0, 0.0, log_odds)
    lesser = exp(log_odds - 2.0 * top)
    share, rest = where_less(log_odds, 0.0, lesser, 1.0) / (1.0 + lesser), log(1.0 + lesser)
    height, pull = y * (log_odds - top) - size * top - total * rest, total * share
    return height, filled(1.0), y - pull, pull * (1.0 - share), pull - size * (top + rest) - y, filled(0.0)


@inlined
def _zero_inflated(y: Any, eta: Any, logit: Any) -> Any:
    """A Poisson count, or with the log odds a an extra zero."""
    eta = _capped(eta)
    mean, odds = exp(eta), exp(where_less(logit, -30.0, -30.0, where_less(logit, 30.0, logit, 30.0)))
    at_risk, either = 1.0 / (1.0 + odds), odds + exp(0.0 - mean)
    is_extra = where_less(y, 0.5, odds / either, 0.0)
    height, factor = where_less(y, 0.5, 0.0, y * eta - mean), at_risk * where_less(y, 0.5, either, 1.0)
    mean *= 1.0 - is_extra
    return height, factor, y - mean, mean, is_extra - odds * at_risk, filled(0.0)


@inlined
def _below(z: Any) -> tuple[Any, Any, Any]:
    """Φ(z) and φ(z), both times exp(m²/2) so that a far tail does not vanish; and m² = min(z, 0)²."""
    height = exp(where_less(z, 0.0, 0.0, -0.5 * z * z))
    tail = height * tail_ratio(where_less(z, 0.0, 0.0 - z, z))
    return where_less(z, 0.0, tail, 1.0 - tail), PEAK * height, where_less(z, 0.0, z * z, 0.0)


@inlined
def _ordinal(eta: Any, upper: Any, lower: Any) -> Any:
    """η and a standard normal lie between the thresholds b and a. It is worked out in the lower tail."""
    side = where_less(2.0 * eta, upper + lower, -1.0, 1.0)
    high = where_less(side, 0.0, eta - lower, upper - eta)
    low = where_less(side, 0.0, eta - upper, lower - eta)
    chance, at_high, lift = _below(high)
    height = exp(0.5 * (lift - low * low))
    chance -= height * tail_ratio(0.0 - low)
    chance = where_less(chance, LEAST_FACTOR, LEAST_FACTOR, chance)
    inverse = 1.0 / chance
    at_high, at_low = at_high * inverse, PEAK * height * inverse
    slope = at_low - at_high
    bend = slope * slope + high * at_high - low * at_low
    by_upper, by_lower = where_less(side, 0.0, at_low, at_high), 0.0 - where_less(side, 0.0, at_high, at_low)
    return -0.5 * lift, chance, side * slope, where_less(bend, 0.0, 0.0, bend), by_upper, by_lower


@inlined
def _normal(y: Any, eta: Any, inverse_sd: Any) -> Any:
    """b is the log of the SD."""
    z = (y - eta) * inverse_sd
    return -0.5 * z * z, filled(1.0), z * inverse_sd, inverse_sd * inverse_sd, filled(0.0), z * z - 1.0


@inlined
def _censored(y: Any, eta: Any, side: Any, inverse_sd: Any) -> Any:
    """Normal, with b the log of its SD. Where `side` is 1 the value is at most y, and where it is −1 at least y."""
    z = (y - eta) * inverse_sd
    chance, density, lift = _below(side * z)
    mills, is_bound = density / chance, side * side
    pull = where_less(is_bound, 0.5, z, 0.0 - side * mills)
    height, factor = -0.5 * where_less(is_bound, 0.5, z * z, lift), where_less(is_bound, 0.5, 1.0, chance)
    bend = where_less(is_bound, 0.5, 1.0, mills * (mills + side * z))
    return height, factor, pull * inverse_sd, bend * inverse_sd * inverse_sd, filled(0.0), pull * z - (1.0 - is_bound)


@inlined
def _interval(middle: Any, eta: Any, half_width: Any, inverse_sd: Any) -> Any:
    """A normal value lies within `half_width` of `middle`. b is the log of its SD."""
    upper, lower = (middle + half_width - eta) * inverse_sd, (middle - half_width - eta) * inverse_sd
    height, factor, slope, bend, by_upper, by_lower = _ordinal(filled(0.0), upper, lower)
    by_sd = 0.0 - by_upper * upper - by_lower * lower
    return height, factor, slope * inverse_sd, bend * inverse_sd * inverse_sd, filled(0.0), by_sd


@inlined
def _student(y: Any, eta: Any, df: Any, inverse_scale: Any) -> Any:
    """a and b are the log degrees of freedom and log scale. The curvature is reweighting's, at Fisher's size."""
    z = (y - eta) * inverse_scale
    spread = df + z * z
    weight, log_spread = (df + 1.0) / spread, log(spread / df)
    by_df = 0.5 * (weight * z * z - df * log_spread)
    bend = weight * (df + 1.0) / (df + 3.0) * inverse_scale * inverse_scale
    height = -0.5 * (df + 1.0) * log_spread
    return height, filled(1.0), weight * z * inverse_scale, bend, by_df, weight * z * z - 1.0


@inlined
def terms(family: int, y: Any, eta: Any, a: Any, b: Any) -> Any:
    """The six pieces that the head of this file lists, for the family with this code."""
    if family == BINOMIAL:
        return _binomial(y, eta)
    if family == SUCCESSES:
        return _successes(y, eta, a)
    if family == ZERO_ODDS:
        return _zero_odds(y, eta, a, b)
    if family == NORMAL:
        return _normal(y, eta, b)
    if family == POISSON:
        return _poisson(y, eta)
    if family == NEGATIVE_BINOMIAL:
        return _negative_binomial(y, eta, a, b)
    if family == ZERO_INFLATED:
        return _zero_inflated(y, eta, a)
    if family == ORDINAL:
        return _ordinal(eta, a, b)
    if family == INTERVAL:
        return _interval(y, eta, a, b)
    if family == CENSORED:
        return _censored(y, eta, a, b)
    return _student(y, eta, a, b)
