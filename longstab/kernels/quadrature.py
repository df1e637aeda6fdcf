"""The likelihood of a block of subjects in one class, with their random effects integrated out.

A row has the linear predictor η + l'u, where u ~ N(0, I) has up to two dimensions. A rule's nodes are centred and
scaled at each subject's mode (Liu and Pierce 1994). They may come in ever finer stages, which end once two agree.

Without nodes, the posterior is taken as normal, and a row is averaged over two points of its own: a rough variational
bound (Ormerod and Wand 2012) at a fraction of the cost.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

from longstab._typing import Floats, Ints
from longstab.kernels.families import MOST_FACTORS, STUDENT, terms
from longstab.kernels.jit import helper, inlined
from longstab.kernels.simd import exp, filled, log, sqrt, total, vectors, where_less

# A row's data. Its two places say which of the families' parameters are its a and b.
# An absent row has zeros, and a level.
VALUE, OFFSET, LEVEL, PLACES, PRESENT, DESIGN = 0, 1, 2, 3, 5, 6
# For a row: its two loadings l; its family's a and b; its constant's derivative in a; in the current class, η and a;
# and the posterior SD of l'u.
LOAD, A, B, BY_A, ETA, OWN_A, SPREAD = 0, *range(2, 8)
# For a row at one point, or as means over u: the derivative in η and its curvature; those in a and b, with their
# squares; and the first times each u.
SLOPE, BEND, SLOPE_A, SLOPE_B, SQUARE_A, SQUARE_B, SLOPE_U = range(7)
U, V, UU, UV, VV = range(5)  # The mean and the covariance of a subject's posterior.

MOST_T_FACTORS = 12  # Their product overflows only if values lie 1e12 scales from their curve.
LOG_2 = math.log(2)
MOST_STEPS = 60  # Toward a subject's mode.
STRIDE, NEAR = 3.0, 10.0  # The longest of them, so near to zero. Farther out, each may double the distance.
FAR = 1e3  # No mode lies beyond this, unless the parameters are wild.
# Two stages can agree by chance. So this share of the squared change before them counts too, and the first two, which
# have none, must agree so many times as closely.
EARLIER, STRICTER = 0.03, 10.0
NEGLIGIBLE = 1e-4  # A node's weight, beside about 1 at the mode.
# With t noise, each stray value can make a mode. The search for the main one starts under normal noise, and the tails
# then grow heavier: the degrees of freedom are multiplied by this number cubed, squared, and so on.
TEMPERING, N_TEMPERED = 8.0, 3


class Quadrature(NamedTuple):
    families: Ints  # outcome
    n_dimensions: int
    n_zero: int  # The leading columns on which a has a curve.
    has_extras: bool  # Whether any family has parameters of its own.
    nodes: Floats  # node, 3: the point, and the log of its weight times exp(|point|²/2)
    stages: Ints  # stage, 2: one past its last node; and 1 if its nodes join the earlier ones, at half the weight
    agreement: float  # Between two stages' values for a subject's log-density.
    wants_derivatives: bool
    has_t_noise: bool  # In any outcome,
    has_only_t_noise: bool  # and in the only one.
    precision: float  # Of a mode, in squared posterior SDs.
    row: Floats  # slot of the block, LOAD..., lane
    points: Floats  # 2, slot of the block, SLOPE..., lane


@helper
def _evaluate(families: Ints, first: Ints, slots: Any, row: Any, u: Any, v: Any, side: float, point: Any) -> Any:
    """The log of the integrand at (u, v), with each row moved by `side` times its posterior SD.

    It leaves each row's derivatives in `point`.
    """
    height, product = -0.5 * (u * u + v * v), filled(1.0)
    for outcome in range(len(families)):
        family = families[outcome]
        for slot in range(first[outcome], first[outcome + 1]):
            r, present = slot - first[0], slots[slot, PRESENT]
            eta = row[r, ETA] + row[r, LOAD] * u + row[r, LOAD + 1] * v
            if side:
                eta += side * row[r, SPREAD]
            own, factor, slope, bend, by_a, by_b = terms(family, slots[slot, VALUE], eta, row[r, OWN_A], row[r, B])
            point[r, SLOPE], point[r, BEND], point[r, SLOPE_A], point[r, SLOPE_B] = slope, bend, by_a, by_b
            height += present * own
            product *= where_less(present, 0.5, 1.0, factor)
            if (r + 1) % MOST_FACTORS == 0 or slot + 1 == first[-1]:
                height, product = height + log(product), filled(1.0)
    return height


@inlined
def _at(work: Quadrature, first: Ints, slots: Any, u: Any, v: Any, side: float, point: Any) -> Any:
    """`_evaluate` on the current rows."""
    return _evaluate(work.families, first, slots, vectors(work.row), u, v, side, point)


@inlined
def _peak(work: Quadrature, first: Ints, slots: Any, guess: Any, n_sides: int, precision: float) -> Any:
    """Move the `guess` to the integrand's mode and inverse curvature, by Newton's method with halving.

    It returns the height there, and the last step, at whose beginning the rows were last evaluated.
    """
    row, points, last = vectors(work.row), vectors(work.points), n_sides - 1
    u, v = guess[U], guess[V]
    du = dv = gain = filled(0.0)
    best = filled(-math.inf)
    for _ in range(MOST_STEPS):
        x, y, height = u + du, v + dv, filled(0.0)
        for side in range(n_sides):
            height += (1 / n_sides) * _at(work, first, slots, x, y, 2.0 * side - last, points[side])
        by_x = by_y = xx = xy = yy = filled(0.0)
        for r in range(first[-1] - first[0]):
            one, two = row[r, LOAD], row[r, LOAD + 1]
            slope, bend = points[0, r, SLOPE] + points[last, r, SLOPE], points[0, r, BEND] + points[last, r, BEND]
            by_x, by_y = by_x + slope * one, by_y + slope * two
            xx, xy, yy = xx + bend * one * one, xy + bend * one * two, yy + bend * two * two
        by_x, by_y, xx, xy, yy = 0.5 * by_x - x, 0.5 * by_y - y, 0.5 * xx + 1.0, 0.5 * xy, 0.5 * yy + 1.0
        inverse = 1.0 / (xx * yy - xy * xy)
        guess[UU], guess[UV], guess[VV] = yy * inverse, 0.0 - xy * inverse, xx * inverse
        dx, dy = (yy * by_x - xy * by_y) * inverse, (xx * by_y - xy * by_x) * inverse
        length, bar = sqrt(dx * dx + dy * dy), best - 1e-6
        longest = sqrt(STRIDE**2 + where_less(x * x + y * y, NEAR**2, 0.0, x * x + y * y))
        stride = where_less(length, longest, 1.0, longest / length)
        u, du = where_less(bar, height, x, u), where_less(bar, height, stride * dx, 0.5 * du)
        v, dv = where_less(bar, height, y, v), where_less(bar, height, stride * dy, 0.5 * dv)
        gain, best = where_less(bar, height, dx * by_x + dy * by_y, math.inf), where_less(bar, height, height, best)
        if total(where_less(gain, precision, 0.0, 1.0)) == 0:
            break
    reach = u * u + v * v + du * du + dv * dv
    guess[U], guess[V] = where_less(reach, FAR**2, u + du, 0.0), where_less(reach, FAR**2, v + dv, 0.0)
    return best + where_less(gain, precision, 0.5 * gain, 0.0), du, dv


@helper
def _add_extras(row: Any, point: Any, means: Any, weight: Any, depth: int) -> None:
    for r in range(depth):
        by_a, by_b = point[r, SLOPE_A] + row[r, BY_A], point[r, SLOPE_B]
        means[r, SLOPE_A] += weight * by_a
        means[r, SLOPE_B] += weight * by_b
        means[r, SQUARE_A] += weight * by_a * by_a
        means[r, SQUARE_B] += weight * by_b * by_b


@inlined
def _spread(row: Any, guess: Any, depth: int) -> None:
    for r in range(depth):
        one, two = row[r, LOAD], row[r, LOAD + 1]
        variance = one * (guess[UU] * one + 2.0 * guess[UV] * two) + guess[VV] * two * two
        row[r, SPREAD] = sqrt(where_less(0.0, variance, variance, 0.0))


@inlined
def _as_normal(work: Quadrature, depth: int, guess: Any, du: Any, dv: Any, means: Any, moments: Any) -> None:
    """With each row's log-density as the parabola that suits its two points."""
    row, points, u, v = vectors(work.row), vectors(work.points), guess[U], guess[V]
    for r in range(depth):
        one, two, bend = row[r, LOAD], row[r, LOAD + 1], 0.5 * (points[0, r, BEND] + points[1, r, BEND])
        slope = 0.5 * (points[0, r, SLOPE] + points[1, r, SLOPE]) - bend * (one * du + two * dv)
        means[r, SLOPE], means[r, BEND] = slope, bend
        means[r, SLOPE_U] = slope * u - bend * (guess[UU] * one + guess[UV] * two)
        means[r, SLOPE_U + 1] = slope * v - bend * (guess[UV] * one + guess[VV] * two)
    for r in range(depth if work.has_extras else 0):
        for what in range(SLOPE_A, SLOPE_B + 1):
            constant = row[r, BY_A] if what == SLOPE_A else filled(0.0)
            left, right = points[0, r, what] + constant, points[1, r, what] + constant
            means[r, what] = 0.5 * (left + right)
            means[r, what - SLOPE_A + SQUARE_A] = 0.5 * (left * left + right * right)
    moments[0, 0], moments[1, 0], moments[2, 0] = filled(1.0), u, v
    moments[1, 1], moments[2, 1], moments[2, 2] = u * u + guess[UU], u * v + guess[UV], v * v + guess[VV]


@helper
def _t_height(row: Any, first: Ints, slots: Any, u: Any, v: Any) -> Any:
    """What `_at` returns for one outcome with t noise, without the derivatives. One log then serves many rows.

    Such an outcome needs thousands of nodes, and at most of them no subject has any weight.
    """
    df = row[0, OWN_A]
    inverse_df, logs, product = 1.0 / df, filled(0.0), filled(1.0)
    for r in range(first[-1] - first[0]):
        eta = row[r, ETA] + row[r, LOAD] * u + row[r, LOAD + 1] * v
        z = (slots[first[0] + r, VALUE] - eta) * row[r, B]  # An absent row has zeros, and so the factor 1.
        product *= 1.0 + z * z * inverse_df
        if (r + 1) % MOST_T_FACTORS == 0:
            logs, product = logs + log(product), filled(1.0)
    return -0.5 * ((df + 1.0) * (logs + log(product)) + u * u + v * v)


@inlined
def _smooth_step(x: Any) -> Any:
    """0 up to x = 0, and 1 from x = 1, without a kink."""
    x = where_less(x, 0.0, 0.0, where_less(x, 1.0, x, 1.0))
    return x * x * (3.0 - 2.0 * x)


@inlined
def _by_nodes(work: Quadrature, first: Ints, slots: Any, guess: Any, peak: Any, means: Any, moments: Any) -> Any:
    """It returns the log of the integral over that of the normal curve through the peak.

    A subject passes from one stage's value to the next by degrees, as they disagree more. So the value is smooth in the
    parameters, which standard errors by differences need, and owes nothing to the other subjects of the block.
    """
    row, point, depth = vectors(work.row), vectors(work.points)[0], first[-1] - first[0]
    # The lower Cholesky factor of the covariance.
    root_u, lean = sqrt(guess[UU]), guess[UV] / guess[UU]
    root_v = sqrt(guess[VV] - lean * guess[UV])
    for r in range(depth):
        means[r, BEND] = point[r, BEND]
    mass = sum_u = sum_v = sum_uu = sum_uv = sum_vv = filled(0.0)
    found = last = last_square = filled(0.0)
    is_screened = work.has_only_t_noise and len(work.stages) > 1
    unsettled, begin, n_joined = filled(1.0), 0, 0
    for stage in range(len(work.stages)):
        n_joined = n_joined + 1 if work.stages[stage, 1] else 0
        if not n_joined:
            mass = sum_u = sum_v = sum_uu = sum_uv = sum_vv = filled(0.0)
            for r in range(depth):
                for what in range(SLOPE_A, SLOPE_U + 2):
                    means[r, what] = filled(0.0)
                means[r, SLOPE] = filled(0.0)
        for node in range(begin, work.stages[stage, 0]):
            shift = root_u * work.nodes[node, 0]
            u, v = guess[U] + shift, guess[V] + lean * shift + root_v * work.nodes[node, 1]
            height = _t_height(row, first, slots, u, v) if is_screened else _at(work, first, slots, u, v, 0.0, point)
            excess = height - peak + work.nodes[node, 2]
            weight = exp(where_less(excess, 200.0, excess, 200.0))
            mass += weight
            sum_u, sum_v = sum_u + weight * u, sum_v + weight * v
            sum_uu, sum_uv, sum_vv = sum_uu + weight * u * u, sum_uv + weight * u * v, sum_vv + weight * v * v
            if not work.wants_derivatives or (is_screened and total(where_less(weight, NEGLIGIBLE, 0.0, 1.0)) == 0):
                continue
            if is_screened:
                _at(work, first, slots, u, v, 0.0, point)
            for r in range(depth):
                slope = weight * point[r, SLOPE]
                means[r, SLOPE] += slope
                means[r, SLOPE_U] += slope * u
                means[r, SLOPE_U + 1] += slope * v
            if work.has_extras:
                _add_extras(row, point, means, weight, depth)
        begin = work.stages[stage, 0]

        value = log(mass) - n_joined * LOG_2
        change = value - last
        found += unsettled * change
        if stage:
            square = change * change * (1 / work.agreement**2)
            doubt = square * STRICTER**2 if stage == 1 else square + EARLIER * last_square
            unsettled *= _smooth_step((doubt - 1.0) * (1 / 3))
            last_square = square
            if total(unsettled) == 0:
                break
        last = value
    moments[0, 0], moments[1, 0], moments[2, 0] = mass, sum_u, sum_v
    moments[1, 1], moments[2, 1], moments[2, 2] = sum_uu, sum_uv, sum_vv
    return found


@inlined
def _temper(work: Quadrature, first: Ints, factor: float) -> None:
    """Give the rows with t noise so many times their degrees of freedom."""
    row = vectors(work.row)
    for outcome in range(len(work.families)):
        for slot in range(first[outcome], first[outcome + 1] if work.families[outcome] == STUDENT else 0):
            row[slot - first[0], OWN_A] = factor * row[slot - first[0], A]


@helper
def integrate(work: Quadrature, first: Ints, slots: Any, curves: Any, guess: Any, means: Any, moments: Any) -> Any:
    """The block's log-density, if ``curves[0]`` are the coefficients of η, and ``curves[1]`` those of a.

    It leaves the rows' `means` over u, and the `moments` of (1, u). All but the mean curvature are then times
    ``moments[0, 0]``. The `guess` is the posterior of the step before, or zeros, and becomes this one's.
    """
    row, depth, is_rough = vectors(work.row), first[-1] - first[0], len(work.nodes) == 0
    for r in range(depth):
        slot = first[0] + r
        eta, a = slots[slot, OFFSET], row[r, A]
        for j in range(curves.shape[1]):
            eta += slots[slot, DESIGN + j] * curves[0, j]
        for j in range(work.n_zero):
            a += slots[slot, DESIGN + j] * curves[1, j]
        row[r, ETA], row[r, OWN_A] = eta, a
    if not work.n_dimensions:
        moments[0, 0] = filled(1.0)
        height = _at(work, first, slots, filled(0.0), filled(0.0), 0.0, means)
        for r in range(depth if work.has_extras else 0):
            means[r, SLOPE_A] += row[r, BY_A]
            means[r, SQUARE_A] = means[r, SLOPE_A] * means[r, SLOPE_A]
            means[r, SQUARE_B] = means[r, SLOPE_B] * means[r, SLOPE_B]
        return height

    peak = du = dv = uu = uv = vv = filled(0.0)
    # The searches are numbered: the tempered ones up to −1; 0 for the mode; 1 for the rough rule's normal posterior.
    is_fresh = total(guess[UU]) == 0
    earliest = -N_TEMPERED if is_fresh and work.has_t_noise else 0 if is_fresh else int(is_rough)
    for search in range(earliest, 1 + is_rough):
        uu, uv, vv = guess[UU], guess[UV], guess[VV]
        if search == 1:
            _spread(row, guess, depth)
        elif earliest < 0:
            _temper(work, first, math.exp(-search * math.log(TEMPERING)))
        peak, du, dv = _peak(work, first, slots, guess, 2 if search == 1 else 1, 1.0 if search < 0 else work.precision)
    if is_rough:
        _as_normal(work, depth, guess, du, dv, means, moments)
        # The bound holds for the covariance that placed the points. At a cliff, whole steps from it would swing about.
        guess[UU], guess[UV], guess[VV] = 0.5 * (uu + guess[UU]), 0.5 * (uv + guess[UV]), 0.5 * (vv + guess[VV])
        rest = 1.0 - 0.5 * (uu + vv)
    else:
        rest = _by_nodes(work, first, slots, guess, peak, means, moments)
        uu, uv, vv = guess[UU], guess[UV], guess[VV]
    # With wild parameters, rounding can leave no covariance at all. That must not pass for a high likelihood.
    determinant = uu * vv - uv * uv
    return where_less(0.0, determinant, where_less(0.0, uu, peak + rest + 0.5 * log(determinant), math.nan), math.nan)
