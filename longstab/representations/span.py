"""The curves that a basis in time can form, on axes that are orthonormal over the observed visits.

Working on these axes is what frees results from the units and the origin of time: only `Span.units` knows of them.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from longstab._typing import Floats, Ints
from longstab.parameters import Parameters
from longstab.representations.encoder import Regressor
from longstab.representations.features import Axes, Curveset, Named
from longstab.representations.scale import Scale
from longstab.representations.visits import Visits
from longstab.specs import Learnt

MAX_COLUMNS = 60
N_NODES = 4096  # With more distinct times than this, averages over visits use quantiles.
POWERS = ("Intercept", "time", "I(time ** 2)", "I(time ** 3)")  # As patsy names them.


@dataclass(frozen=True, eq=False)
class Functions(Learnt):
    """Functions of time."""

    def at(self, times: Floats, scale: Scale) -> Floats:
        """``[time, function]``, for times within the scale's range."""
        raise NotImplementedError

    def continued(self, times: Floats, scale: Scale) -> Floats:
        """The same at any times. Past the range, each function goes on in a straight line."""
        inside = np.clip(times, scale.first, scale.last)
        table = self.at(inside, scale)
        if scale.first < scale.last and (beyond := times - inside).any():
            step = 1e-5 * scale.duration
            near = np.array([scale.first, scale.first + step, scale.last - step, scale.last])
            slopes = (np.diff(self.at(near, scale), axis=0) / np.diff(near)[:, None])[[0, 2]]
            table = table + beyond[:, None] * slopes[(beyond > 0).astype(int)]
        return table


@dataclass(frozen=True, eq=False)
class Span(Regressor):
    """An orthonormal basis whose axes are the level, the line, and then the rest. A centred outcome has no level."""

    functions: Functions
    shift: Floats  # function: its mean over the visits if the outcome is centred, and else 0
    kept: Ints  # The functions that earlier ones do not explain.
    to_axes: Floats  # kept function, axis
    degrees: Ints  # axis
    names: tuple[str, ...]  # Of a subject's coefficients,
    terms: tuple[str, ...]  # and of a class's.
    units: Floats  # axis, name

    @property
    def degree(self) -> Ints:
        return self.degrees

    @property
    def level(self) -> Floats:
        """The coordinates of the constant 1, or zeros."""
        return 1.0 * (self.degree == 0)

    def at(self, times: Floats) -> Floats:
        """The basis at any times: ``[time, axis]``."""
        return (self.functions.continued(times, self.scale) - self.shift)[:, self.kept] @ self.to_axes

    @cached_property
    def _on_grid(self) -> Floats:
        return self.at(self.scale.grid)

    def table(self, visits: Visits) -> Floats:
        """The axes at the visits' distinct times."""
        return visits.observed.remember(("table", self.key), lambda: self.at(visits.times))

    def standard(self, visits: Visits) -> Floats:
        """The values, at unit size. Their mean comes off only if the basis can put it back."""
        return self.scale.standard(visits) if self.level.any() else self.scale.values(visits) / self.scale.sd

    def tabled(self, parameters: Parameters, visits: Visits) -> tuple[Floats, Floats]:
        return self.table(visits)[None], self.standard(visits)

    def sums(self, parameters: Parameters, visits: Visits) -> Floats:
        return self.sums_of(visits)

    def sums_of(self, visits: Visits) -> Floats:
        def compute() -> Floats:
            return self.scale.sums(visits, *self.tabled({}, visits))

        return visits.remember(("sums", self.key), compute)

    def axes(self, parameters: Parameters) -> Axes:
        return self.axes_about(np.zeros((1, len(self.degree))))

    def axes_about(self, origin: Floats) -> Axes:
        """The axes of coordinates that are deviations from ``origin[fit, axis]``, a curve of standard values."""
        scale = self.scale
        centre = (scale.mean * self.level + scale.sd * origin)[:, None]

        def curves(times: Floats) -> Curveset:
            table = (self._on_grid if np.array_equal(times[0], scale.grid) else self.at(times[0])).T
            return Curveset(centre @ table, scale.sd * table[None, :, None])

        coefficients = Named(self.names, scale.sd * self.units[None], centre @ self.units)
        return Axes(coefficients, replace(coefficients, names=self.terms), curves, scale.grid[None])

    def leading(self, parameters: Parameters, count: int) -> Named:
        """The terms of the first `count` axes. The level and the line are an intercept and a slope in any basis."""
        if count == len(self.degree):
            return self.axes(parameters).terms
        scale, powers = self.scale, self.degree[:count]
        first, last = scale.sd * self.at(np.array([scale.first, scale.last]))[:, :count]
        slope = (last - first) / scale.duration * powers
        units = np.column_stack([first - slope * scale.first, slope])[:, powers]
        return Named(tuple(POWERS[power] for power in powers), units[None], np.zeros((1, 1, count)))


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


def orthonormal(columns: Floats, tolerance: float) -> tuple[Floats, list[int]]:
    """Gram–Schmidt. Returns the axes, and the numbers of the columns that earlier ones do not explain, as in R."""
    axes, kept = columns[:, :0], list[int]()
    for j, column in enumerate(columns.T):
        rest = _residual(column, axes)
        if np.linalg.norm(rest) > tolerance * np.linalg.norm(column):
            axes = np.column_stack([axes, rest / np.linalg.norm(rest)])
            kept.append(j)
    return axes, kept


def span_of(visits: Visits, scale: Scale, functions: Functions, names: Sequence[str]) -> Span:
    """The span of these named functions."""
    if len(names) > MAX_COLUMNS:
        raise ValueError(f"A basis can have at most {MAX_COLUMNS} columns, not {len(names)}. Use a smaller one.")
    times, weights = _nodes(visits)
    root, columns = np.sqrt(weights)[:, None], functions.at(times, scale)
    line = root * np.vander(scale.position(times), 2, increasing=True)
    shift = np.zeros(len(names))
    if scale.center:
        shift = weights @ columns
        kept = [j - 1 for j in orthonormal(np.column_stack([root, root * columns]), 1e-10)[1][1:]]
        line = _residual(line, root) * [0, 1]
    else:
        kept = orthonormal(root * columns, 1e-10)[1]
    if not kept:
        raise ValueError(
            f"Nothing is left of {visits.name!r} to cluster: the basis is constant over the observed times, or zero. "
            "Slopes and centred curves need visits at two or more times."
        )
    named = root * (columns - shift)[:, kept]
    spanned, triangle = np.linalg.qr(named)
    line = line * (np.linalg.norm(_residual(line, spanned), axis=0) < 1e-6 * np.linalg.norm(line, axis=0))
    rotation, leading = orthonormal(np.column_stack([spanned.T @ line, np.eye(len(kept))]), 1e-7)
    to_axes, labels = np.linalg.solve(triangle, rotation), tuple(names[j] for j in kept)
    return Span(scale, functions, shift, np.array(kept), to_axes, np.minimum(leading, 2), labels, labels, to_axes.T)
