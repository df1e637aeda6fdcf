"""A generalised linear mixed model on the rows themselves, as a part of a mixture.

In class c, a row has the linear predictor η = offset + x'μ_c + u'Lx, where u ~ N(0, I) has up to two dimensions and
L loads on the leading columns. u is integrated out by Gauss and Hermite's rule, centred and scaled at each subject's
mode (Liu and Pierce 1994).

An update takes one Newton step in μ and L as if u were a covariate, which is quick where a subject's rows say
little about u. Then it moves u's mean and covariance into μ and L (Liu, Rubin and Wu 1998), which is quick where they
say much. A family's own parameters each take a step of their own.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from longstab._typing import Floats, Ints
from longstab.kernels import parts
from longstab.kernels.em import Gather
from longstab.kernels.families import POISSON, of_level, terms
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
    sqrt,
    summed,
    total,
    vectors,
    where_less,
)

VALUE, OFFSET, LEVEL, PRESENT, DESIGN = range(5)  # A row's variables.
# For a row: its loadings on u, its family's a and b, its constant's derivative in a, and the current class's η and a.
LOAD, A, B, BY_A, ETA, OWN_A = 0, 2, 3, 4, 5, 6
# For a row at one point u, or as means over u: the derivative in η and its curvature; those in a and b, with their
# squares; and the first times each u.
SLOPE, BEND, SLOPE_A, SLOPE_B, SQUARE_A, SQUARE_B, SLOPE_U = range(7)

MOST_STEPS = 60  # Toward a subject's mode.
LONGEST_STEP = 1.0  # Of any parameter.
DAMPING = 0.7  # The family's parameters step at once, each as if the others stood still.


class Levels(NamedTuple):
    """The kinds of value that a family tells apart, such as an ordinal outcome's categories."""

    family: Ints
    value: Floats
    extras: Ints  # level, 2: which of the family's parameters are its a and b


class Extras(NamedTuple):
    """The families' own parameters. One whose bounds meet is fixed."""

    low: Floats
    high: Floats
    rises: Floats  # 1 where it must exceed the one before.


class Rows(NamedTuple):
    slots: Floats  # slot, variable, lane: a block's first rows, then its second ones, and so on
    first: Ints  # fit or 1, block, outcome and one more: the first slot
    families: Ints  # outcome
    mean: Floats  # class, column
    n_own: int  # The classes share the coefficients of the columns after so many.
    loadings: Floats  # dimension, column
    extra: Floats
    zero: Floats  # class, column or none: the curve of the log odds of an extra zero
    levels: Levels
    extras: Extras
    nodes: Floats  # node, 3: the point, and the log of its weight times exp(|point|²/2)
    precision: float  # Of a mode, in squared posterior SDs.
    term: Ints  # parameter of one class, 2: its column, and 0 or the dimension of u that multiplies that, from 1
    table: Floats  # level, 4: a, b, the constant and its derivative
    row: Floats  # slot of the block, LOAD..., lane
    point: Floats  # slot of the block, SLOPE..., lane
    means: Floats  # class, slot of the block, SLOPE..., lane
    moments: Floats  # class, 3, 3, lane: of (1, u)
    running: Floats  # class × total, folded lane
    by_extra: Floats  # 2, extra: sums of derivatives, and of their squares
    system: Floats  # 2, parameter and one more, parameter


def lay_out(rows: Floats, offsets: Ints, gather: Gather) -> tuple[Floats, Ints]:
    """From ``rows[fit or 1, row, variable]``, of which subject i has ``offsets[outcome, i]`` up to the next."""
    gather.expect(len(rows))
    extent = gather(np.vstack([offsets[:, :-1], np.diff(offsets)]).T[None] * 1.0).astype(np.int64)
    extent = np.broadcast_to(extent, (max(len(extent), len(rows)), *extent.shape[1:]))
    begins, counts = np.split(extent, 2, axis=2)
    depth = counts.max(axis=3)
    ends = np.cumsum(depth).reshape(depth.shape)
    cell = np.repeat(np.arange(depth.size), depth.ravel())
    visit = (np.arange(len(cell)) - (ends - depth).ravel()[cell])[:, None]
    present = visit < counts.reshape(-1, LANES)[cell]
    # An absent row is a copy of its outcome's first, so that its family gives a finite number.
    source = np.where(present, begins.reshape(-1, LANES)[cell] + visit, offsets[cell % len(offsets), :1])
    slots = lanes(len(cell), rows.shape[2])
    slots[:] = rows[(cell // depth[0].size % len(rows))[:, None], source].swapaxes(1, 2)
    slots[:, PRESENT] = present
    return slots, np.concatenate([ends - depth, ends[..., -1:]], axis=2)


def generalised_mixed(
    slots: Floats,
    first: Ints,
    families: Ints,
    mean: Floats,
    loadings: Floats,
    extra: Floats,
    zero: Floats,
    *,
    n_own: int,
    levels: Levels,
    extras: Extras,
    nodes: Floats,
    precision: float,
) -> Rows:
    (k, width), (d, q), p = mean.shape, loadings.shape, n_own
    if width != slots.shape[1] - DESIGN or d > 2 or max(q, zero.shape[1]) > p or len(extra) != len(extras.low):
        raise ValueError(f"Parameters for {p} columns and {q} random effects do not suit the data's basis.")
    term = np.array([(j, 0) for j in range(width)] + [(j, 1 + m) for m in range(d) for j in range(q)]).reshape(-1, 2)
    depth, size = int(np.max(first[..., -1] - first[..., 0])), k * p + len(term) - p
    n_totals = len(term) * (len(term) + 3) // 2 + 5 + zero.shape[1] * (zero.shape[1] + 3) // 2
    return Rows(
        slots,
        np.ascontiguousarray(first),
        families,
        mean,
        n_own,
        loadings,
        extra,
        zero,
        levels,
        extras,
        nodes,
        precision,
        term,
        table=np.zeros((len(levels.value), 4)),
        row=lanes(depth, 7),
        point=lanes(depth, 4),
        means=lanes(k, depth, 8),
        moments=lanes(k, 3, 3),
        running=running_sums(k * n_totals),
        by_extra=np.zeros((2, len(extra))),
        system=np.zeros((2, size + 1, size)),
    )


@method(parts.begin, Rows)
def _begin(part: Rows, fit: int, held: bool) -> float:
    extra, levels, table = part.extra, part.levels, part.table
    for j in range(len(extra)):
        inside = part.extras.low[j] - 1 < extra[j] < part.extras.high[j] + 1
        if not inside or (part.extras.rises[j] and not extra[j] > extra[j - 1]):
            return -math.inf
        part.by_extra[0, j] = part.by_extra[1, j] = 0.0
    for level in range(len(table)):
        family, value = levels.family[level], levels.value[level]
        a, b = extra[levels.extras[level, 0]], extra[levels.extras[level, 1]]
        table[level, 0], table[level, 1], table[level, 2] = of_level(family, value, a, b)
        table[level, 3] = (of_level(family, value, a + 1e-4, b)[2] - of_level(family, value, a - 1e-4, b)[2]) / 2e-4
    clear(part.running)
    return 0.0


@helper
def _at_point(families: Ints, first: Ints, slots: Any, row: Any, point: Any, u: Any, v: Any) -> Any:
    """The block's log-density given the random effects u and v. It leaves each row's derivatives in `point`."""
    height = filled(0.0)
    for outcome in range(len(families)):
        family = families[outcome]
        for slot in range(first[outcome], first[outcome + 1]):
            r, present = slot - first[0], slots[slot, PRESENT]
            eta = row[r, ETA] + row[r, LOAD] * u + row[r, LOAD + 1] * v
            own, slope, bend, by_a, by_b = terms(family, slots[slot, VALUE], eta, row[r, OWN_A], row[r, B])
            height += present * own
            point[r, SLOPE], point[r, BEND] = present * slope, present * bend
            point[r, SLOPE_A], point[r, SLOPE_B] = present * (by_a + row[r, BY_A]), present * by_b
    return height


@inlined
def _mode(part: Rows, first: Ints) -> Any:
    """Newton's method with halving, for every subject at once: the mode, about its height, and its curvature."""
    slots, row, point = vectors(part.slots), vectors(part.row), vectors(part.point)
    u = v = du = dv = uv = gain = filled(0.0)
    best, uu, vv = filled(-math.inf), filled(1.0), filled(1.0)
    for _ in range(MOST_STEPS if len(part.loadings) else 0):
        x, y = u + du, v + dv
        height = _at_point(part.families, first, slots, row, point, x, y) - 0.5 * (x * x + y * y)
        by_x, by_y, xx, xy, yy = 0.0 - x, 0.0 - y, filled(1.0), filled(0.0), filled(1.0)
        for r in range(first[-1] - first[0]):
            one, two, bend = row[r, LOAD], row[r, LOAD + 1], point[r, BEND]
            by_x += point[r, SLOPE] * one
            by_y += point[r, SLOPE] * two
            xx += bend * one * one
            xy += bend * one * two
            yy += bend * two * two
        inverse = 1.0 / (xx * yy - xy * xy)
        dx, dy = (yy * by_x - xy * by_y) * inverse, (xx * by_y - xy * by_x) * inverse
        promise, length = dx * by_x + dy * by_y, sqrt(dx * dx + dy * dy)
        stride, bar = where_less(length, 3.0, 1.0, 3.0 / length), best - 1e-9
        u, du = where_less(bar, height, x, u), where_less(bar, height, stride * dx, 0.5 * du)
        v, dv = where_less(bar, height, y, v), where_less(bar, height, stride * dy, 0.5 * dv)
        uu, uv, vv = where_less(bar, height, xx, uu), where_less(bar, height, xy, uv), where_less(bar, height, yy, vv)
        gain, best = where_less(bar, height, promise, 0.25 * gain), where_less(bar, height, height, best)
        if total(where_less(gain, part.precision, 0.0, 1.0)) == 0:
            break
    return u + du, v + dv, best, uu, uv, vv


@inlined
def _integrate(part: Rows, first: Ints, c: int) -> Any:
    """The block's log-density in one class. It leaves the means over u that `accumulate` needs."""
    slots, row, point = vectors(part.slots), vectors(part.row), vectors(part.point)
    means, moments, depth = vectors(part.means)[c], vectors(part.moments)[c], first[-1] - first[0]
    mode_u, mode_v, peak, uu, uv, vv = _mode(part, first)
    # The lower Cholesky factor of the inverse curvature.
    root_v = 1.0 / sqrt(vv)
    root_u, lean = 1.0 / sqrt(uu - uv * uv / vv), 0.0 - uv / vv
    has_extras, height = len(part.extra) > 1, filled(0.0)
    mass = sum_u = sum_v = sum_uu = sum_uv = sum_vv = filled(0.0)
    for r in range(depth):
        for j in range(means.shape[1]):
            means[r, j] = filled(0.0)
    for node in range(len(part.nodes)):
        shift = root_u * part.nodes[node, 0]
        u, v = mode_u + shift, mode_v + lean * shift + root_v * part.nodes[node, 1]
        height = _at_point(part.families, first, slots, row, point, u, v) - 0.5 * (u * u + v * v)
        weight = filled(1.0)
        if len(part.loadings):
            excess = height - peak + part.nodes[node, 2]
            weight = exp(where_less(excess, 200.0, excess, 200.0))
        mass += weight
        sum_u, sum_v = sum_u + weight * u, sum_v + weight * v
        sum_uu, sum_uv, sum_vv = sum_uu + weight * u * u, sum_uv + weight * u * v, sum_vv + weight * v * v
        for r in range(depth):
            slope = weight * point[r, SLOPE]
            means[r, SLOPE] += slope
            means[r, SLOPE_U] += slope * u
            means[r, SLOPE_U + 1] += slope * v
            means[r, BEND] += weight * point[r, BEND]
            for j in range(2 if has_extras else 0):
                slope = weight * point[r, SLOPE_A + j]
                means[r, SLOPE_A + j] += slope
                means[r, SQUARE_A + j] += slope * point[r, SLOPE_A + j]
    moments[0, 0], moments[1, 0], moments[2, 0] = mass, sum_u, sum_v
    moments[1, 1], moments[2, 1], moments[2, 2] = sum_uu, sum_uv, sum_vv
    return peak + log(mass * root_u * root_v) if len(part.loadings) else height


@method(parts.add_density, Rows)
def _add_density(part: Rows, fit: int, block: int, held: bool, log_joint: Any) -> None:
    slots, row, first = vectors(part.slots), vectors(part.row), part.first[fit if len(part.first) > 1 else 0, block]
    p, depth, constant = part.mean.shape[1], first[-1] - first[0], filled(0.0)
    for r in range(depth):
        slot = first[0] + r
        for m in range(len(part.loadings)):
            load = filled(0.0)
            for j in range(part.loadings.shape[1]):
                load += slots[slot, DESIGN + j] * part.loadings[m, j]
            row[r, LOAD + m] = load
        if len(part.extra) > 1:
            for lane in range(LANES):
                level = part.table[int(part.slots[slot, LEVEL, lane])]
                part.row[r, A, lane], part.row[r, B, lane] = level[0], level[1]
                part.row[r, ETA, lane], part.row[r, BY_A, lane] = level[2], level[3]
            constant += slots[slot, PRESENT] * row[r, ETA]
    for c in range(len(log_joint)):
        for r in range(depth):
            slot = first[0] + r
            eta, a = slots[slot, OFFSET], row[r, A]
            for j in range(p):
                eta += slots[slot, DESIGN + j] * part.mean[c, j]
            for j in range(part.zero.shape[1]):
                a += slots[slot, DESIGN + j] * part.zero[c, j]
            row[r, ETA], row[r, OWN_A] = eta, a
        log_joint[c] += constant + _integrate(part, first, c)


@method(parts.accumulate, Rows)
def _accumulate(part: Rows, fit: int, block: int, members: Any) -> None:
    """A class's totals are u's five moments, then for each term its score and its row of the information."""
    slots, first = vectors(part.slots), part.first[fit if len(part.first) > 1 else 0, block]
    running, term, pooled = part.running, part.term, vectors(part.point)
    n_totals, depth = len(running) // len(members), first[-1] - first[0]
    for c in range(len(members)):
        means, moments = vectors(part.means)[c], vectors(part.moments)[c]
        scale = 1.0 / moments[0, 0]
        weight, place = members[c] * scale, c * n_totals
        for i in range(1, 3):
            for j in range(i + 1):
                add_product(running, place, weight, moments[i, j])
                place += 1
        for r in range(depth):
            slot, place, bend = first[0] + r, c * n_totals + 5, weight * scale * means[r, BEND]
            for i in range(len(term)):
                x, factor = slots[slot, DESIGN + term[i, 0]], term[i, 1]
                add_product(running, place, weight * x, means[r, SLOPE_U + factor - 1 if factor else SLOPE])
                x *= bend
                for j in range(i + 1):
                    add_product(
                        running, place + 1 + j, x * moments[factor, term[j, 1]], slots[slot, DESIGN + term[j, 0]]
                    )
                place += i + 2
            for i in range(part.zero.shape[1]):
                x = weight * slots[slot, DESIGN + i]
                add_product(running, place, x, means[r, SLOPE_A])
                for j in range(i + 1):
                    add_product(running, place + 1 + j, x * means[r, SQUARE_A], slots[slot, DESIGN + j])
                place += i + 2
            for j in range(4 if len(part.extra) > 1 else 0):
                pooled[r, j] = weight * means[r, SLOPE_A + j] + (pooled[r, j] if c else filled(0.0))
    for outcome in range(len(part.families)):
        for slot in range(first[outcome], first[outcome + 1] if part.families[outcome] > POISSON else 0):
            for lane in range(LANES):
                extras = part.levels.extras[int(part.slots[slot, LEVEL, lane])]
                for j in range(4):
                    part.by_extra[j // 2, extras[j % 2]] += part.point[slot - first[0], j, lane]


@inlined
def _clipped(step: float) -> float:
    return LONGEST_STEP if step > LONGEST_STEP else -LONGEST_STEP if step < -LONGEST_STEP else step


@helper
def _newton(system: Floats, size: int) -> None:
    """Solve for the score in the last row of ``system[0]``, and write the step to the last row of ``system[1]``."""
    matrix = system[0]
    for i in range(size):
        matrix[i, i] += 1e-9
    invert(matrix, size, 1e-11, system[1], matrix)
    for i in range(size):
        step = 0.0
        for j in range(size):
            step += matrix[i, j] * matrix[-1, j]
        system[1, -1, i] = _clipped(step)


@inlined
def _update_predictors(part: Rows) -> None:
    """One system for all classes: each one's μ in turn, and then what they share."""
    k, p, n_terms, n_zero = len(part.mean), part.n_own, len(part.term), part.zero.shape[1]
    matrix, step, n_totals = part.system[0], part.system[1, -1], len(part.running) // k
    for i in range(matrix.shape[0]):
        for j in range(matrix.shape[1]):
            matrix[i, j] = 0.0
    for c in range(k):
        place = c * n_totals + 5
        for i in range(n_terms):
            at = c * p + i if i < p else (k - 1) * p + i
            matrix[-1, at] += summed(part.running, place)
            for j in range(i + 1):
                matrix[at, c * p + j if j < p else (k - 1) * p + j] += summed(part.running, place + 1 + j)
            place += i + 2
    _newton(part.system, len(step))
    for i in range(k * p):
        part.mean[i // p, i % p] += step[i]
    for i in range(p, n_terms):
        if part.term[i, 1]:
            part.loadings[part.term[i, 1] - 1, part.term[i, 0]] += step[(k - 1) * p + i]
        else:
            for c in range(k):
                part.mean[c, i] += step[(k - 1) * p + i]

    for c in range(k if n_zero else 0):
        place = c * n_totals + 5 + n_terms * (n_terms + 3) // 2
        for i in range(n_zero):
            matrix[-1, i] = DAMPING * summed(part.running, place)
            for j in range(i + 1):
                matrix[i, j] = summed(part.running, place + 1 + j)
            place += i + 2
        _newton(part.system, n_zero)
        for i in range(n_zero):
            part.zero[c, i] += step[i]


@inlined
def _standardise(part: Rows, sizes: Floats) -> None:
    """Give u the mean 0 in each class and the covariance I again."""
    loadings, n_totals = part.loadings, len(part.running) // len(sizes)
    size = uu = uv = vv = 0.0
    for c in range(len(sizes)):
        first = c * n_totals
        u, v = summed(part.running, first) / sizes[c], summed(part.running, first + 2) / sizes[c]
        size += sizes[c]
        uu += summed(part.running, first + 1) - sizes[c] * u * u
        uv += summed(part.running, first + 3) - sizes[c] * u * v
        vv += summed(part.running, first + 4) - sizes[c] * v * v
        for m in range(len(loadings)):
            for j in range(loadings.shape[1]):
                part.mean[c, j] += (v if m else u) * loadings[m, j]
    for j in range(loadings.shape[1] if len(loadings) and uu > 0 else 0):
        loadings[0, j] *= math.sqrt(uu / size)
        if len(loadings) > 1:
            loadings[0, j] += uv / math.sqrt(uu * size) * loadings[1, j]
            loadings[1, j] *= math.sqrt(abs(vv - uv * uv / uu) / size)


@method(parts.update, Rows)
def _update(part: Rows, fit: int, sizes: Floats) -> float:
    _update_predictors(part)
    _standardise(part, sizes)
    extra, extras = part.extra, part.extras
    for j in range(len(extra)):
        value = extra[j] + _clipped(DAMPING * part.by_extra[0, j] / (part.by_extra[1, j] + 1e-12))
        low = extra[j - 1] + 1e-6 if extras.rises[j] else extras.low[j]
        value = value if value > low else low
        extra[j] = value if value < extras.high[j] else extras.high[j]
    return 0.0
