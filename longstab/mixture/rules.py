"""The nodes and weights with which `kernels.quadrature` integrates over random effects.

A node is a point in posterior SDs from a subject's mode. Its third number is the log of its weight over the standard
normal density, relative to that density's peak.
"""

from __future__ import annotations

from functools import cache
from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp, roots_hermitenorm

from longstab._typing import Floats, Ints

STRETCH = 0.5  # A lattice's spacing grows by this much for each posterior SD from the mode, far out.
REACH, HEAVY_REACH = 12.0, 200.0  # Of a lattice, in posterior SDs; and under t noise, whose modes lie far apart.
TILT = 0.4  # In radians. Upright, two lattices in a row would err alike where only one dimension is hard.
N_LATTICES = 7


def _gauss_hermite(sizes: tuple[int, int]) -> Floats:
    (x, first), (y, second) = map(roots_hermitenorm, sizes)
    x, y = (each.ravel() for each in np.meshgrid(x, y, indexing="ij"))
    weights = np.outer(first, second).ravel()
    return np.column_stack([x, y, np.log(weights / weights.sum()) + (x * x + y * y) / 2])


def _lattices(n_dimensions: int, reach: float) -> list[Floats]:
    """Trapezoid rules in arsinh u, as the nodes that each adds to those before it, which doubles their number.

    They converge fast for any smooth integrand, also one with a cliff or several modes, which is where Gauss and
    Hermite's rules do not. In the plane, square lattices alternate with those that have the squares' centres too.
    """
    radius, spacing = np.arcsinh(STRETCH * reach) / STRETCH, 1.0
    angle = TILT if n_dimensions == 2 else 0
    turn, found = np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]]), []
    for stage in range(N_LATTICES):
        is_centred = n_dimensions == 2 and stage % 2 == 1
        spacing /= 2 if stage and (is_centred or n_dimensions == 1) else 1
        extent = int(1.5 * radius / spacing)
        steps = np.arange(-extent, extent + 1)
        i, j = (each.ravel() for each in np.meshgrid(steps, steps if n_dimensions == 2 else [0]))
        is_new = (i % 2 == 1) & (j % 2 == 1) if is_centred else ((i + j) % 2 == 1) | (stage == 0)
        points = spacing * np.column_stack([i, j])[is_new] @ turn
        places, log_slopes = np.sinh(STRETCH * points) / STRETCH, np.log(np.cosh(STRETCH * points)).sum(axis=1)
        found.append(np.column_stack([places, log_slopes])[np.hypot(*places.T) <= reach])
    for nodes in found:  # Under a normal posterior, the first weighs 1, and each other as much as all before it.
        nodes[:, 2] -= logsumexp(nodes[:, 2] - np.sum(nodes[:, :2] ** 2, axis=1) / 2)
    for stage, nodes in enumerate(found[1:]):
        nodes[:, 2] += stage * np.log(2)
    return found


def _joined(lattices: list[Floats]) -> Floats:
    """The first few lattices as one rule."""
    return np.concatenate(lattices) - [0, 0, (len(lattices) - 1) * np.log(2)]


class Rule(NamedTuple):
    """How finely the random effects are integrated: by Gauss and Hermite's rules, and then by lattices."""

    single: tuple[int, ...]  # The former's sizes for one dimension, stage by stage,
    pair: tuple[tuple[int, int], ...]  # and for two.
    precision: float  # Of the mode that they are centred at, in squared posterior SDs.
    n_lattices: int = 0  # So many make up the next stage.
    agreement: float = 0.0  # If it is given, the others follow until a subject's log-density changes by less.
    is_for_fitting: bool = True  # Otherwise it gives no derivatives, and EM cannot run on it.

    def nodes(self, n_dimensions: int, has_heavy_tails: bool) -> tuple[Floats, Ints]:
        """The ``nodes`` and ``stages`` of a `Quadrature`."""
        return _nodes(self, max(n_dimensions, 1), has_heavy_tails)


@cache
def _nodes(rule: Rule, n_dimensions: int, has_heavy_tails: bool) -> tuple[Floats, Ints]:
    sizes = rule.pair if n_dimensions == 2 else [(size, 1) for size in rule.single]
    stages, further = [_gauss_hermite(each) for each in sizes], []
    if rule.n_lattices:
        lattices = _lattices(n_dimensions, HEAVY_REACH if has_heavy_tails else REACH)
        # Under heavy tails, rules that stay near one mode would agree, and miss the others.
        stages, count = ([], 1) if has_heavy_tails and rule.agreement else (stages, rule.n_lattices)
        stages.append(_joined(lattices[:count]))
        further = [nodes - [0, 0, (count - 1) * np.log(2)] for nodes in lattices[count:] if rule.agreement]
    ends = np.cumsum([len(nodes) for nodes in (*stages, *further)], dtype=np.int64)
    joins = np.arange(len(ends)) >= len(stages)
    return np.concatenate([np.empty((0, 3)), *stages, *further]), np.column_stack([ends, joins])


ROUGH = Rule((), (), 1.0)  # For the search's short runs.
PLAIN = Rule((7,), ((5, 2),), 0.1)  # For a replicate.
FINE = Rule((7, 15), ((6, 4), (9, 6)), 1e-8, n_lattices=2, agreement=1e-2)  # For the last run on all subjects.
# For that fit's likelihood and posterior. Two small rules can agree by chance, and do so for hundreds of like subjects.
FINAL = Rule((), (), 1e-8, n_lattices=2, agreement=1e-3, is_for_fitting=False)
# For second differences, which the passage from stage to stage would upset.
SMOOTH = Rule((21,), ((11, 7),), 1e-9, is_for_fitting=False)
DENSE = Rule((), (), 1e-9, n_lattices=4, is_for_fitting=False)
RULES = ROUGH, PLAIN, FINAL, SMOOTH, DENSE  # A fit keeps its rule's place here.
