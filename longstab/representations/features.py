"""What a fitted representation hands to a clusterer. The first axis of each array is the fit, or 1 if all share it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from longstab._typing import Bools, Floats, Ints


def side_by_side(arrays: Sequence[Floats], axis: int) -> Floats:
    """Concatenate arrays of which some may be shared by all fits."""
    n_fits = max(len(array) for array in arrays)
    joined = np.concatenate([np.broadcast_to(array, (n_fits, *array.shape[1:])) for array in arrays], axis)
    return np.ascontiguousarray(joined)  # Another layout would round differently in products.


def block_diagonal(blocks: Sequence[Floats]) -> Floats:
    """Set arrays along the diagonal of their second and third axes."""
    ends = np.cumsum([block.shape[1:3] for block in blocks], axis=0)
    joined = np.zeros((max(len(block) for block in blocks), *ends[-1], *blocks[0].shape[3:]))
    for block, (row, column) in zip(blocks, ends, strict=True):
        joined[:, row - block.shape[1] : row, column - block.shape[2] : column] = block
    return joined


def weighted_mean(values: Floats, weights: Floats) -> Floats:
    """The mean of ``values[fit, subject, variable]``, with the subject's axis kept."""
    return (weights / weights.sum(axis=1, keepdims=True))[:, None] @ values


def weighted_covariance(deviations: Floats, weights: Floats) -> Floats:
    """The mean of the outer products of ``deviations[fit, subject]``."""
    return (deviations.mT * (weights / weights.sum(axis=1, keepdims=True))[:, None]) @ deviations


@dataclass(frozen=True, eq=False)
class Curveset:
    """The curves ``origin + x @ axes``, in the outcome's units on the reporting grid."""

    origin: Floats  # fit, outcome, grid
    axes: Floats  # fit, coordinate, outcome, grid

    def displacement(self, x: Floats) -> Floats:
        """``x[fit, point] @ axes``."""
        flat = x @ self.axes.reshape(*self.axes.shape[:2], -1)
        return flat.reshape(*flat.shape[:2], *self.axes.shape[2:])

    def at(self, x: Floats) -> Floats:
        return self.origin[:, None] + self.displacement(x)

    @classmethod
    def join(cls, parts: Sequence[Curveset]) -> Curveset:
        return cls(side_by_side([part.origin for part in parts], 1), block_diagonal([part.axes for part in parts]))


@dataclass(frozen=True, eq=False)
class Regression:
    """Every visit with its own noise: each subject's sums on the representation's basis (see `kernels.sums`)."""

    sums: Floats  # fit, subject, sum
    curves: Curveset
    degree: Ints  # column: 0 for the level, 1 for the line, 2 for the rest, in ascending order
    log_scale: Floats  # fit, subject: Σ log of what each of its values was divided by


@dataclass(frozen=True, eq=False)
class Features:
    """Every subject's features under each fit of a batch.

    Distances between `values` are distances between fitted curves, in standard deviations of the outcome.
    `coefficients` are the same features in the user's units.
    """

    values: Floats  # fit, subject, feature
    names: tuple[str, ...]
    units: Floats  # fit, feature, feature
    offset: Floats  # fit, 1, feature
    curves: Curveset
    penalised: Bools  # subject: its visits do not determine its features
    status: Ints | int = 0
    regress: Callable[[], Regression] | None = None  # None where features stand on no basis in time.
    source: Features | None = None  # What an outside transformer was given. It still stands for curves.

    @cached_property
    def coefficients(self) -> Floats:
        return self.values @ self.units + self.offset

    @cached_property
    def regression(self) -> Regression:
        if self.regress is None:
            raise ValueError(
                "A growth mixture needs a basis in time, which 'raw', outside transformers and features with "
                "feature_weights do not have. Leave those representations out, or use clusterer='gmm'."
            )
        return self.regress()

    @property
    def coefficient_curves(self) -> Curveset:
        """The curves that `coefficients` stand for."""
        inverse = np.linalg.inv(self.units)
        return Curveset(self.curves.at(-self.offset @ inverse)[:, 0], self.curves.displacement(inverse))

    def weighted(self, weights: Sequence[float]) -> Features:
        """The coefficients times these weights, as features among which distance is Euclidean. Weight 0 drops one."""
        if len(weights) != len(self.names):
            raise ValueError(
                f"feature_weights has {len(weights)} entries. Give one for each of the features {list(self.names)}."
            )
        kept = np.flatnonzero(weights)
        factors = np.asarray(weights, float)[kept]
        axes = self.coefficient_curves.axes[:, kept] / factors[:, None, None]
        return replace(
            self,
            values=self.values @ (self.units[..., kept] * factors),
            names=tuple(self.names[j] for j in kept),
            units=np.eye(len(kept))[None],
            offset=self.offset[..., kept] * factors,
            curves=Curveset(self.curves.origin, axes),
            regress=None,
        )
