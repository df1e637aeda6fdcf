"""The curves that a basis in time can form, on axes that are orthonormal over the observed visits.

Working on these axes is what frees results from the units and the origin of time: only `Span.units` knows of them.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from longstab._typing import Floats, Ints
from longstab.representations.features import Curveset, Regression
from longstab.representations.visits import Visits

MAX_COLUMNS = 60
N_NODES = 4096  # With more distinct times than this, averages over visits use quantiles.


@dataclass(frozen=True, eq=False)
class Span:
    """Axes that run from the level over the line to the rest. A centred outcome has no level."""

    visits: Visits
    table: Floats  # time, axis
    on_grid: Floats  # grid, axis
    degree: Ints  # axis
    names: tuple[str, ...]
    units: Floats  # axis, named column
    level: Floats  # axis: the coordinates of the constant 1, or zeros

    def standard(self, y: Floats | None) -> Floats:
        """The values, at unit size. Their mean comes off only if the basis can put it back."""
        return self.visits.standard(y) if self.level.any() else self.visits.values(y) / self.visits.scale

    def sums(self, y: Floats | None = None) -> Floats:
        """Each subject's sums on the axes: of the observed values, or of others in their place."""
        return self._observed if y is None else self.visits.sums(self.table[None], self.standard(y))

    @cached_property
    def _observed(self) -> Floats:
        return self.visits.sums(self.table[None], self.standard(None))

    def curves(self, origin: Floats | None = None, axes: Floats | None = None) -> Curveset:
        """The curves ``origin[fit] + x @ axes[fit]`` of standard values. By default, x is on this span's own axes."""
        mean, scale = self.visits.spread
        origin = mean * self.level[None] + (0 if origin is None else scale * origin)
        shapes = self.on_grid.T[None] if axes is None else axes @ self.on_grid.T
        return Curveset(origin[:, None] @ self.on_grid.T, scale * shapes[:, :, None])

    def regression(self, sums: Floats) -> Regression:
        return Regression(sums, self.curves(), self.degree, sums[:1, :, -1] * np.log(self.visits.scale))


def _nodes(visits: Visits) -> tuple[Floats, Floats]:
    """Times, and weights that sum to 1, for averaging over the fitted subjects' visits."""
    times, mass = visits.seen, visits.mass[visits.mass > 0]
    if len(times) > N_NODES:
        picked = np.searchsorted(np.cumsum(mass), np.linspace(1, mass.sum(), N_NODES))
        times, mass = times[picked], np.ones(N_NODES, int)
    return times, mass / mass.sum()


def _residual(column: Floats, axes: Floats) -> Floats:
    for _ in range(2):  # Twice is enough (Kahan).
        column = column - axes @ (axes.T @ column)
    return column


def _orthonormal(columns: Floats, tolerance: float) -> tuple[Floats, list[int]]:
    """Gram and Schmidt's axes, and the columns that gave one: as in R, those that earlier ones do not explain."""
    axes, kept = columns[:, :0], list[int]()
    for j, column in enumerate(columns.T):
        rest = _residual(column, axes)
        if np.linalg.norm(rest) > tolerance * np.linalg.norm(column):
            axes, kept = np.column_stack([axes, rest / np.linalg.norm(rest)]), [*kept, j]
    return axes, kept


def _continued(basis: Callable[[Floats], Floats], visits: Visits) -> Floats:
    """The basis at every time. Past the fitted range, it goes on in a straight line."""
    first, last = visits.seen[[0, -1]]
    inside = np.clip(visits.times, first, last)
    table = basis(inside)
    if first < last and (beyond := visits.times - inside).any():
        near = np.array([first, first + 1e-5 * visits.span, last - 1e-5 * visits.span, last])
        slopes = (np.diff(basis(near), axis=0) / np.diff(near)[:, None])[[0, 2]]
        table = table + beyond[:, None] * slopes[(beyond > 0).astype(int)]
    return table


def span_of(visits: Visits, basis: Callable[[Floats], Floats], names: Sequence[str]) -> Span:
    """The span of the named columns that `basis` gives for an array of times."""
    if len(names) > MAX_COLUMNS:
        raise ValueError(f"A basis can have at most {MAX_COLUMNS} columns, not {len(names)}. Use a smaller one.")
    times, weights = _nodes(visits)
    root, columns = np.sqrt(weights)[:, None], basis(times)
    line = root * np.vander(visits.position(times), 2, increasing=True)
    shift = np.zeros(len(names))
    if visits.center:
        shift = weights @ columns
        kept = [j - 1 for j in _orthonormal(np.column_stack([root, root * columns]), 1e-10)[1][1:]]
        line = _residual(line, root) * [0, 1]
    else:
        kept = _orthonormal(root * columns, 1e-10)[1]
    if not kept:
        raise ValueError(
            f"Nothing is left of {visits.name!r} to cluster: the basis is constant over the observed times, or zero. "
            "Slopes and centred curves need visits at two or more times."
        )
    named = root * (columns - shift)[:, kept]
    spanned, triangle = np.linalg.qr(named)
    line = line * (np.linalg.norm(_residual(line, spanned), axis=0) < 1e-6 * np.linalg.norm(line, axis=0))
    rotation, leading = _orthonormal(np.column_stack([spanned.T @ line, np.eye(len(kept))]), 1e-7)
    to_named, degree = np.linalg.solve(triangle, rotation), np.minimum(leading, 2)
    table, on_grid = (
        (values - shift)[:, kept] @ to_named for values in (_continued(basis, visits), basis(visits.grid))
    )
    return Span(visits, table, on_grid, degree, tuple(names[j] for j in kept), to_named.T, 1.0 * (degree == 0))
