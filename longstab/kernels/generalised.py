"""A generalised linear mixed model on the rows themselves, as a part of a mixture.

In class c, a row has the linear predictor η = offset + x'μ_c + u'Lx, where u ~ N(0, I) has up to two dimensions and
L loads on the leading columns. `kernels.quadrature` integrates u out.

An update takes one Newton step in μ and L as if u were a covariate, which is quick where a subject's rows say
little about u. Then it moves u's mean and covariance into μ and L (Liu, Rubin and Wu 1998), which is quick where they
say much. A family's own parameters each take a step of their own. Grades fix no scale but through their unit noise, so
curves and thresholds would creep outward in turns; the same expansion, of that noise, moves them together.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from longstab._typing import Floats, Ints
from longstab.kernels import parts
from longstab.kernels.em import BlockLayout
from longstab.kernels.families import STUDENT, of_level
from longstab.kernels.jit import helper, inlined, kernel, method
from longstab.kernels.linalg import invert
from longstab.kernels.quadrature import (
    BEND,
    BY_A,
    DESIGN,
    ETA,
    LEVEL,
    LOAD,
    OFFSET,
    PLACES,
    PRESENT,
    SLOPE,
    SLOPE_A,
    SLOPE_U,
    SQUARE_A,
    A,
    B,
    Quadrature,
    integrate,
)
from longstab.kernels.simd import (
    LANES,
    add_product,
    clear,
    filled,
    lanes,
    running_sums,
    summed,
    vectors,
    where_equal,
    where_less,
)

EXACT = 1e-6  # Modes of this precision are found afresh at each step, so that no climb's path can show in its end.
LONGEST_STEP = 1.0  # Of any parameter.
DAMPING = 0.7  # The family's parameters step at once, each as if the others stood still.


class ValueLevels(NamedTuple):
    """The kinds of value that a family tells apart, such as an ordinal outcome's categories."""

    family: Ints
    value: Floats
    extras: Ints  # level, 2: which of the family's parameters are its a and b


class Extras(NamedTuple):
    """The families' own parameters. One whose bounds meet is fixed."""

    low: Floats
    high: Floats
    rises: Floats  # 1 where it must exceed the one before.
    of_outcome: Ints  # outcome, 2: where its own begin and end


class GeneralisedKernel(NamedTuple):
    """In its scratch space, a class after the last stands for the one in which each subject is held."""

    slots: Floats  # slot, variable, lane: a block's first rows, then its second ones, and so on
    first: Ints  # fit or 1, block, outcome and one more: the first slot
    mean: Floats  # class, column
    free: Floats  # class, column: 1, or 0 where μ is held at zero
    n_own: int  # The classes share the coefficients of the columns after so many.
    loadings: Floats  # dimension, column
    extra: Floats
    zero: Floats  # class, column or none: the curve of the log odds of an extra zero
    levels: ValueLevels
    extras: Extras
    quadrature: Quadrature
    term: Ints  # parameter of one class, 2: its column, and 0 or the dimension of u that multiplies that, from 1
    runs: Ints  # See `BlockLayout`.
    state: Ints  # The climb that the guesses are from, and whether the subjects are held.
    guesses: Floats  # block, class, U..., lane: each subject's posterior at the step before
    table: Floats  # level, 4: a, b, the constant and its derivative
    curves: Floats  # class, 2, column, lane
    means: Floats  # class, slot of the block, SLOPE..., lane
    moments: Floats  # class, 3, 3, lane: of (1, u)
    products: Floats  # column, column, lane
    running: Floats  # class × total, folded lane
    scale_information: Floats  # 1 or none, folded lane: if all outcomes are grades
    by_extra: Floats  # extra × 2, folded lane: sums of derivatives, and of their squares
    system: Floats  # 2, parameter and one more, parameter


@kernel
def _fill(rows: Floats, levels: Floats, begins: Ints, counts: Ints, first: Ints, slots: Floats) -> None:
    for fit in range(first.shape[0]):
        own, draw = rows[fit % len(rows)], fit % len(begins)
        for block in range(first.shape[1]):
            for outcome in range(first.shape[2] - 1):
                for slot in range(first[fit, block, outcome], first[fit, block, outcome + 1]):
                    visit = slot - first[fit, block, outcome]
                    for lane in range(LANES):
                        slots[slot, LEVEL, lane] = levels[outcome]
                        if visit < counts[draw, block, outcome, lane]:
                            for j in range(own.shape[1]):
                                slots[slot, j, lane] = own[begins[draw, block, outcome, lane] + visit, j]


def lay_out(rows: Floats, offsets: Ints, gather: BlockLayout) -> tuple[Floats, Ints]:
    """From ``rows[fit or 1, row, variable]``, of which subject i has ``offsets[outcome, i]`` up to the next."""
    gather.expect(len(rows))
    begins, counts = (gather(each.T[None] * 1.0).astype(np.int64) for each in (offsets[:, :-1], np.diff(offsets)))
    depth = np.broadcast_to(counts.max(axis=3), (max(len(counts), len(rows)), *counts.shape[1:3]))
    ends = np.cumsum(depth).reshape(depth.shape)
    first, slots = np.concatenate([ends - depth, ends[..., -1:]], axis=2), lanes(int(ends.max()), rows.shape[2])
    # An absent row has a level of its own outcome, so that its family gives a finite number.
    _fill(rows, rows[0, offsets[:, 0], LEVEL], begins, counts, first, slots)
    return slots, first


def generalised_mixed(
    slots: Floats,
    first: Ints,
    families: Ints,
    mean: Floats,
    loadings: Floats,
    extra: Floats,
    zero: Floats,
    *,
    free: Floats | None,
    n_own: int,
    levels: ValueLevels,
    extras: Extras,
    nodes: Floats,
    stages: Ints,
    agreement: float,
    wants_derivatives: bool,
    precision: float,
    runs: Ints,
    has_unit_noise: bool,
) -> GeneralisedKernel:
    (k, width), (d, q), p = mean.shape, loadings.shape, n_own
    if width != slots.shape[1] - DESIGN or d > 2 or max(q, zero.shape[1]) > p or len(extra) != len(extras.low):
        raise ValueError(f"Parameters for {p} columns and {q} random effects do not suit the data's basis.")
    term = np.array([(j, 0) for j in range(width)] + [(j, 1 + m) for m in range(d) for j in range(q)]).reshape(-1, 2)
    depth, size = int(np.max(first[..., -1] - first[..., 0])), k * p + len(term) - p
    n_totals = len(term) * (len(term) + 3) // 2 + 5 + zero.shape[1] * (zero.shape[1] + 3) // 2
    work = Quadrature(
        families,
        n_dimensions=d,
        n_zero=zero.shape[1],
        has_extras=len(extra) > 1,
        nodes=nodes,
        stages=stages,
        agreement=agreement,
        wants_derivatives=wants_derivatives,
        has_t_noise=bool(STUDENT in families),
        has_only_t_noise=families.tolist() == [STUDENT],
        precision=precision,
        # Scratch space has an odd number of variables, or all rows would compete for the same places in the cache.
        row=lanes(depth, 9),
        points=lanes(2, depth, 5),
    )
    return GeneralisedKernel(
        slots,
        np.ascontiguousarray(first),
        mean,
        np.ones(mean.shape) if free is None else free,
        n_own,
        loadings,
        extra,
        zero,
        levels,
        extras,
        work,
        term,
        runs,
        state=np.zeros(2, np.int64),
        guesses=lanes(first.shape[1], k + 1, 5 if d else 0),
        table=np.zeros((len(levels.value), 4)),
        curves=lanes(k + 1, 2, width),
        means=lanes(k + 1, depth, 9),
        moments=lanes(k + 1, 3, 3),
        products=lanes(width, width),
        running=running_sums(k * n_totals),
        scale_information=running_sums(int(has_unit_noise)),
        by_extra=running_sums(2 * len(extra)),
        system=np.zeros((2, size + 1, size)),
    )


@method(parts.begin, GeneralisedKernel)
def _begin(part: GeneralisedKernel, fit: int, held: bool) -> float:
    extra, levels, table = part.extra, part.levels, part.table
    for j in range(len(extra)):
        inside = part.extras.low[j] - 1 < extra[j] < part.extras.high[j] + 1
        if not inside or (part.extras.rises[j] and not extra[j] > extra[j - 1]):
            return -math.inf
    for level in range(len(table)):
        family, value = levels.family[level], levels.value[level]
        a, b = extra[levels.extras[level, 0]], extra[levels.extras[level, 1]]
        table[level, 0], table[level, 1], table[level, 2] = of_level(family, value, a, b)
        table[level, 3] = (of_level(family, value, a + 1e-4, b)[2] - of_level(family, value, a - 1e-4, b)[2]) / 2e-4
    curves, guesses = vectors(part.curves), vectors(part.guesses)
    for c in range(len(part.mean)):
        for j in range(part.mean.shape[1]):
            part.mean[c, j] *= part.free[c, j]
            curves[c, 0, j] = filled(part.mean[c, j])
            curves[c, 1, j] = filled(part.zero[c, j] if j < part.zero.shape[1] else 0.0)
    for block in range(len(guesses) if part.state[0] != part.runs[0] or part.quadrature.precision < EXACT else 0):
        for c in range(guesses.shape[1]):
            for j in range(guesses.shape[2]):
                guesses[block, c, j] = filled(0.0)
    part.state[0], part.state[1] = part.runs[0], held
    clear(part.running)
    clear(part.by_extra)
    clear(part.scale_information)
    return 0.0


@method(parts.add_density, GeneralisedKernel)
def _add_density(part: GeneralisedKernel, fit: int, block: int, held: bool, log_joint: Any) -> None:
    work, first = part.quadrature, part.first[fit if len(part.first) > 1 else 0, block]
    slots, row, constant = vectors(part.slots), vectors(work.row), filled(0.0)
    for r in range(first[-1] - first[0]):
        slot = first[0] + r
        for m in range(len(part.loadings)):
            load = filled(0.0)
            for j in range(part.loadings.shape[1]):
                load += slots[slot, DESIGN + j] * part.loadings[m, j]
            row[r, LOAD + m] = load
        if work.has_extras:
            for lane in range(LANES):
                level = int(part.slots[slot, LEVEL, lane])
                work.row[r, A, lane], work.row[r, B, lane] = part.table[level, 0], part.table[level, 1]
                work.row[r, ETA, lane], work.row[r, BY_A, lane] = part.table[level, 2], part.table[level, 3]
            constant += slots[slot, PRESENT] * row[r, ETA]
    curves, guesses = vectors(part.curves), vectors(part.guesses)[block]
    means, moments = vectors(part.means), vectors(part.moments)
    for c in range(0 if held else len(log_joint)):
        log_joint[c] += constant + integrate(work, first, slots, curves[c], guesses[c], means[c], moments[c])


@inlined
def _integrate_held(part: GeneralisedKernel, first: Ints, block: int, members: Any) -> None:
    """A subject that is held has one class, so one integral serves for all."""
    curves, k = vectors(part.curves), len(members)
    for m in range(2):
        for j in range(curves.shape[2]):
            own = curves[0, m, j]
            for c in range(1, k):
                own = where_less(0.0, members[c], curves[c, m, j], own)
            curves[k, m, j] = own
    guess, means, moments = vectors(part.guesses)[block, k], vectors(part.means)[k], vectors(part.moments)[k]
    integrate(part.quadrature, first, vectors(part.slots), curves[k], guess, means, moments)


@inlined
def _over_rows(slots: Any, first: Ints, means: Any, what: int, i: int, j: int) -> Any:
    """The sum of a mean times two of the rows' variables."""
    found = filled(0.0)
    for slot in range(first[0], first[-1]):
        found += means[slot - first[0], what] * slots[slot, i] * slots[slot, j]
    return found


@method(parts.accumulate, GeneralisedKernel)
def _accumulate(part: GeneralisedKernel, fit: int, block: int, members: Any) -> None:
    """A class's totals are u's five moments, then for each term its score and its row of the information."""
    work, first = part.quadrature, part.first[fit if len(part.first) > 1 else 0, block]
    slots, products, pooled = vectors(part.slots), vectors(part.products), vectors(work.points)[0]
    running, term, k, held = part.running, part.term, len(members), part.state[1]
    if held:
        _integrate_held(part, first, block, members)
    for c in range(k):
        means, moments = vectors(part.means)[k if held else c], vectors(part.moments)[k if held else c]
        weight, place = members[c] / moments[0, 0], c * (len(running) // k)
        for i in range(1, 3 if work.n_dimensions else 1):
            for j in range(i + 1):
                add_product(running, place + 2 * (i - 1) + j, weight, moments[i, j])
        for i in range(0 if held and c else len(products)):
            for j in range(i + 1):
                products[i, j] = products[j, i] = _over_rows(slots, first, means, BEND, DESIGN + i, DESIGN + j)
        place += 5
        for i in range(len(term)):
            column, factor = term[i, 0], term[i, 1]
            what = SLOPE_U + factor - 1 if factor else SLOPE
            add_product(running, place, weight, _over_rows(slots, first, means, what, DESIGN + column, PRESENT))
            for j in range(i + 1):
                add_product(running, place + 1 + j, weight * moments[factor, term[j, 1]], products[column, term[j, 0]])
            place += i + 2
        for i in range(work.n_zero):
            for j in range(-1, i + 1):  # The variable before the design is a 1.
                found = _over_rows(slots, first, means, SLOPE_A if j < 0 else SQUARE_A, DESIGN + i, DESIGN + j)
                add_product(running, place + 1 + j, weight, found)
            place += i + 2
        for r in range(first[-1] - first[0] if work.has_extras else 0):
            share = weight * slots[first[0] + r, PRESENT]
            for j in range(4):
                pooled[r, j] = share * means[r, SLOPE_A + j] + (pooled[r, j] if c else filled(0.0))
        for slot in range(first[0], first[-1] if len(part.scale_information) else 0):
            # That of a normal value, and more where an offset stays behind.
            most = 2.0 + slots[slot, OFFSET] * slots[slot, OFFSET]
            add_product(part.scale_information, 0, members[c] * slots[slot, PRESENT], most)
    for outcome in range(len(first) - 1):
        for extra in range(part.extras.of_outcome[outcome, 0], part.extras.of_outcome[outcome, 1]):
            slopes = squares = filled(0.0)
            for slot in range(first[outcome], first[outcome + 1]):
                for j in range(2):  # The parameter may be a row's a, its b, or neither.
                    slopes += where_equal(slots[slot, PLACES + j], extra, pooled[slot - first[0], j])
                    squares += where_equal(slots[slot, PLACES + j], extra, pooled[slot - first[0], 2 + j])
            add_product(part.by_extra, 2 * extra, slopes, filled(1.0))
            add_product(part.by_extra, 2 * extra + 1, squares, filled(1.0))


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
        system[1, -1, i] = step


@helper
def _shorten(step: Floats, begin: int, end: int) -> None:
    """Scale a part of a step down to `LONGEST_STEP`. Clipping each number by itself could turn it downhill."""
    longest = LONGEST_STEP
    for i in range(begin, end):
        longest = abs(step[i]) if abs(step[i]) > longest else longest
    for i in range(begin, end):
        step[i] *= LONGEST_STEP / longest


@inlined
def _update_predictors(part: GeneralisedKernel) -> None:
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
    for i in range(k * p):
        for j in range(0 if part.free[i // p, i % p] else len(step)):
            matrix[i, j] = matrix[j, i] = matrix[-1, i] = 0.0
    _newton(part.system, len(step))
    for c in range(k + 1):
        _shorten(step, c * p, (c + 1) * p if c < k else len(step))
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
        _shorten(step, 0, n_zero)
        for i in range(n_zero):
            part.zero[c, i] += step[i]


@inlined
def _standardise(part: GeneralisedKernel, sizes: Floats) -> None:
    """Give u the mean 0 in each class and the covariance I again."""
    loadings, n_totals = part.loadings, len(part.running) // len(sizes)
    size = uu = uv = vv = 0.0
    for c in range(len(sizes)):
        first = c * n_totals
        u, v = summed(part.running, first) / sizes[c], summed(part.running, first + 2) / sizes[c]
        for j in range(loadings.shape[1]):
            if not part.free[c, j]:  # This class's mean cannot take up that of u.
                u = v = 0.0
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


@inlined
def _to_principal_axes(loadings: Floats) -> None:
    """Turning u changes no likelihood. But the rules give its first dimension more points, so steps would turn it."""
    across = excess = 0.0
    for j in range(loadings.shape[1]):
        across += 2 * loadings[0, j] * loadings[1, j]
        excess += loadings[0, j] * loadings[0, j] - loadings[1, j] * loadings[1, j]
    angle = 0.5 * math.atan2(across, excess)
    for j in range(loadings.shape[1]):
        first, second = loadings[0, j], loadings[1, j]
        loadings[0, j] = math.cos(angle) * first + math.sin(angle) * second
        loadings[1, j] = math.cos(angle) * second - math.sin(angle) * first


@inlined
def _stretch(part: GeneralisedKernel) -> float:
    """The factor for curves, loadings and thresholds together. By Euler's theorem, its score comes from theirs."""
    if not len(part.scale_information):
        return 1.0
    score, n_totals = 0.0, len(part.running) // len(part.mean)
    for j in range(len(part.extra)):
        score += part.extra[j] * summed(part.by_extra, 2 * j)
    for c in range(len(part.mean)):
        for i in range(len(part.term)):
            column, factor = part.term[i, 0], part.term[i, 1]
            value = part.loadings[factor - 1, column] if factor else part.mean[c, column]
            score += value * summed(part.running, c * n_totals + 5 + i * (i + 3) // 2)
    return math.exp(_clipped(score / summed(part.scale_information, 0)))


@helper
def _multiply(values: Floats, factor: float) -> None:
    for i in range(values.shape[0]):
        for j in range(values.shape[1]):
            values[i, j] *= factor


@method(parts.update, GeneralisedKernel)
def _update(part: GeneralisedKernel, fit: int, sizes: Floats) -> float:
    stretch = _stretch(part)
    _update_predictors(part)
    _standardise(part, sizes)
    if len(part.loadings) > 1:
        _to_principal_axes(part.loadings)
    _multiply(part.mean, stretch)
    _multiply(part.loadings, stretch)
    extra, extras = part.extra, part.extras
    for j in range(len(extra)):
        score, information = summed(part.by_extra, 2 * j), summed(part.by_extra, 2 * j + 1) + 1e-12
        value = stretch * (extra[j] + _clipped(DAMPING * score / information))
        low = extra[j - 1] + 1e-6 if extras.rises[j] else extras.low[j]
        value = value if value > low else low
        extra[j] = value if value < extras.high[j] else extras.high[j]
    return 0.0
