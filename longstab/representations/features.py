"""Subjects' `Features`, and the `Axes` that say what they stand for.

The first axis of each array is the fit, or has length 1 if all fits share the array.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from longstab._typing import Floats


def side_by_side(arrays: Sequence[Floats], axis: int) -> Floats:
    """Concatenate arrays ``[fit or 1, ...]``, repeating for each fit those that all fits share."""
    if len(arrays) == 1:
        return arrays[0]
    n_fits = max(len(array) for array in arrays)
    joined = np.concatenate([np.broadcast_to(array, (n_fits, *array.shape[1:])) for array in arrays], axis)
    return np.ascontiguousarray(joined)  # Another layout would round differently in products.


def block_diagonal(blocks: Sequence[Floats]) -> Floats:
    """Set arrays along the diagonal of their second and third axes."""
    if len(blocks) == 1:
        return blocks[0]
    ends = np.cumsum([block.shape[1:3] for block in blocks], axis=0)
    joined = np.zeros((max(len(block) for block in blocks), *ends[-1], *blocks[0].shape[3:]))
    for block, (row, column) in zip(blocks, ends, strict=True):
        joined[:, row - block.shape[1] : row, column - block.shape[2] : column] = block
    return joined


def interpolated(grid: Floats, rows: Floats, times: Floats) -> Floats:
    """``rows[..., time of the grid]`` at other times, by straight lines between neighbours."""
    place = np.interp(times, grid, np.arange(len(grid)))
    left, right = np.floor(place).astype(int), np.ceil(place).astype(int)
    return rows[..., left] + (place - left) * (rows[..., right] - rows[..., left])


def weighted_mean(values: Floats, weights: Floats) -> Floats:
    """The mean of ``values[fit, subject, variable]``, with the subject's axis kept."""
    return (weights / weights.sum(axis=1, keepdims=True))[:, None] @ values


def deviations_from(mean: Floats, values: Floats) -> Floats:
    """``values - mean``, with the long axis of subjects as NumPy's inner loop, which is far quicker."""
    return np.subtract(values.mT, mean.mT, order="C").mT


def weighted_covariance(deviations: Floats, weights: Floats) -> Floats:
    """The mean of the outer products of ``deviations[fit, subject]``."""
    return np.multiply(deviations.mT, (weights / weights.sum(axis=1, keepdims=True))[:, None], order="C") @ deviations


@dataclass(frozen=True, eq=False)
class Curveset:
    """A linear map from coordinates x to the curves ``origin + x @ axes``, in the outcomes' units."""

    origin: Floats  # fit, outcome, time
    axes: Floats  # fit, coordinate, outcome, time

    def displacement(self, x: Floats) -> Floats:
        """What ``x[fit, point, coordinate]`` adds to the origin: ``[fit, point, outcome, time]``."""
        flat = x @ self.axes.reshape(*self.axes.shape[:2], self.origin[0].size)
        return flat.reshape(*flat.shape[:2], *self.axes.shape[2:])

    def at(self, x: Floats) -> Floats:
        return self.origin[:, None] + self.displacement(x)

    @classmethod
    def join(cls, parts: Sequence[Curveset]) -> Curveset:
        return cls(side_by_side([part.origin for part in parts], 1), block_diagonal([part.axes for part in parts]))


@dataclass(frozen=True, eq=False)
class Named:
    """A linear map from coordinates x to named numbers in the user's units, ``x @ units + offset``."""

    names: tuple[str, ...]
    units: Floats  # fit, coordinate, name
    offset: Floats  # fit, 1, name
    outcomes: tuple[str, ...] = ()  # name: the outcome that it belongs to

    def at(self, x: Floats) -> Floats:
        return x @ self.units + self.offset

    @property
    def labels(self) -> tuple[str, ...]:
        """The names, told apart by their outcome if there are several."""
        if len(set(self.outcomes)) < 2:
            return self.names
        return tuple(f"{outcome}: {name}" for outcome, name in zip(self.outcomes, self.names, strict=True))

    def of(self, combinations: Floats) -> Named:
        """The same numbers from other coordinates z, where ``x = z @ combinations``."""
        return replace(self, units=combinations @ self.units)

    @classmethod
    def join(cls, parts: Mapping[str, Named]) -> Named:
        return cls(
            tuple(name for part in parts.values() for name in part.names),
            block_diagonal([part.units for part in parts.values()]),
            side_by_side([part.offset for part in parts.values()], 2),
            tuple(outcome for outcome, part in parts.items() for _ in part.names),
        )


@dataclass(frozen=True, eq=False)
class Axes:
    """The maps from a representation's coordinates to coefficients and curves in the user's units."""

    coefficients: Named  # A subject's features.
    terms: Named  # A class's curve, as a paper reports it.
    curves: Callable[[Floats], Curveset]  # At ``times[outcome, time]``.
    grid: Floats  # outcome, time
    source: Axes | None = None  # If the coordinates stand for no curve: the axes of those they were made from.
    moves: bool = False  # The axes are learnt from each draw, so its coordinates cannot be compared with another's.

    def of(self, combinations: Floats) -> Axes:
        """The same in other coordinates z, where ``x = z @ combinations``."""

        def curves(times: Floats) -> Curveset:
            own = self.curves(times)
            return Curveset(own.origin, own.displacement(combinations))

        return replace(
            self, coefficients=self.coefficients.of(combinations), terms=self.terms.of(combinations), curves=curves
        )

    @classmethod
    def without_curves(cls, names: Sequence[str], source: Axes, unit: float = 1.0) -> Axes:
        """For features that stand for no curve, such as an outside transformer's, or warped distances.

        A cluster's curve is then its members' mean in the coordinates of `source`.
        """
        d = len(names)

        def curves(times: Floats) -> Curveset:
            blank = np.full((1, d, *times.shape), np.nan)
            return Curveset(blank[:, 0], blank)

        named = Named(tuple(names), unit * np.eye(d)[None], np.zeros((1, 1, d)))
        return cls(named, named, curves, source.grid, source.source or source, moves=True)

    @classmethod
    def join(cls, parts: Mapping[str, Axes]) -> Axes:
        """The coordinates of several outcomes, one after another."""
        return cls(
            Named.join({outcome: part.coefficients for outcome, part in parts.items()}),
            Named.join({outcome: part.terms for outcome, part in parts.items()}),
            lambda times: Curveset.join([part.curves(times[[j]]) for j, part in enumerate(parts.values())]),
            np.concatenate([part.grid for part in parts.values()]),
            moves=any(part.moves for part in parts.values()),
        )


@dataclass(frozen=True, eq=False)
class Features:
    """Every subject's features under each fit of a batch.

    Distances between `values` are distances between fitted curves, in standard deviations of the outcome.
    `coefficients` are the same features in the user's units.
    """

    values: Floats  # fit, subject, feature
    axes: Axes
    source: Features | None = None  # What an outside transformer was given.

    @property
    def names(self) -> tuple[str, ...]:
        return self.axes.coefficients.labels

    @property
    def units(self) -> Floats:
        """``[fit, feature, coefficient]``."""
        return self.axes.coefficients.units

    @cached_property
    def coefficients(self) -> Floats:
        return self.axes.coefficients.at(self.values)

    @cached_property
    def curves(self) -> Curveset:
        """The curves that `values` stand for, on the grid."""
        return self.axes.curves(self.axes.grid)

    @property
    def coefficient_curves(self) -> Curveset:
        """The curves that `coefficients` stand for."""
        inverse = np.linalg.inv(self.units)
        return Curveset(
            self.curves.at(-self.axes.coefficients.offset @ inverse)[:, 0], self.curves.displacement(inverse)
        )
