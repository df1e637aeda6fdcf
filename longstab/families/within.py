"""What is left of an outcome about each subject's own curve.

Classes differ between subjects. So however skewed or heavy they make the pooled values look, they leave these
residuals alone, and the noise can be judged by them without reference to k.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from numpy.polynomial.legendre import legvander

from longstab._typing import Floats, Ints
from longstab.panel.model import Curves

if TYPE_CHECKING:
    from longstab.families.base import Family

MOST_ROWS = 40_000
SPREADS = np.array([0.0, 0.1, 0.2, 0.3, 0.4, 0.55, 0.7, 0.9, 1.2])  # SDs of the log of a subject's noise level.
POINTS, WEIGHTS = np.polynomial.hermite_e.hermegauss(7)


def some_subjects(curves: Curves, most_rows: int = MOST_ROWS) -> Ints:
    """Evenly spaced ones, whose rows are enough to choose by."""
    return np.arange(0, curves.n_subjects, 1 + len(curves.y) // most_rows)


def _summed(owner: Ints, values: Floats, count: int = 0) -> Floats:
    return np.bincount(owner, values, count).astype(float)


def _axes(times: Floats, degree: int, covariates: Floats) -> Floats:
    """Orthonormal axes for polynomials in ``times[subject, visit]`` and the covariates, padded with zeros."""
    extent = np.ptp(times, axis=1, keepdims=True)
    places = 2 * (times - times.min(axis=1, keepdims=True)) / np.where(extent > 0, extent, 1) - 1
    axes, sizes, _ = np.linalg.svd(np.concatenate([legvander(places, degree), covariates], axis=2), full_matrices=False)
    return axes * (sizes > 1e-7 * sizes[:, :1])[:, None]


def scatter_likelihood(squares: Floats, df: Floats, owner: Ints | None = None) -> tuple[Floats, float]:
    """The log-likelihood of sums of squares of normal residuals, for each of `SPREADS`; and the best of those.

    Each sum has a noise level of its own, or shares its `owner`'s. If the score test shows no sign of any spread, as
    for most data, it stops at the first.
    """
    if owner is not None:
        squares, df = _summed(owner, squares), _summed(owner, df)
    squares, df = squares[df > 0, None], df[df > 0, None]
    scaled = squares * df.sum() / squares.sum()
    is_even = np.sum((scaled - df) ** 2 - 2 * scaled) < 2 * np.sqrt(np.sum(8 * df * (df + 2)))
    ratios = np.exp(2 * SPREADS[: 1 if is_even else None, None, None] * POINTS)
    base = np.log(WEIGHTS / WEIGHTS.sum()) - df / 2 * np.log(ratios)
    typical = np.median(squares / df) or squares.sum() / df.sum()
    noise = np.full((len(ratios), 1, 1), typical)
    for _ in range(2 if is_even else 8):
        terms = base - squares / (2 * noise * ratios)
        top = terms.max(axis=2, keepdims=True)
        weights = np.exp(terms - top)
        totals = weights.sum(axis=2, keepdims=True)
        heights = np.sum(top + np.log(totals), axis=(1, 2)) - df.sum() / 2 * np.log(noise.ravel())
        noise = np.sum(weights / totals * squares / ratios, axis=(1, 2), keepdims=True) / df.sum()
    return heights, float(SPREADS[heights.argmax()])


@dataclass(frozen=True, eq=False)
class Residuals:
    """About the common curve, and then about a polynomial for each subject that leaves it a few degrees of freedom.

    Each subject also has its own effects of any covariates, since those may differ between classes.
    """

    curves: Curves
    common: Floats  # row, axis
    groups: list[tuple[Ints, Floats]]  # For subjects with equally many visits: their rows, and their axes.
    leverage: Floats  # row

    @classmethod
    def of(cls, curves: Curves, covariates: Floats | None = None) -> Residuals:
        subjects = some_subjects(curves)
        rows = curves.rows(subjects)
        columns = np.empty((len(rows), 0)) if covariates is None else covariates[rows]
        columns = (columns - columns.mean(axis=0)) / np.where(np.ptp(columns, axis=0) > 0, columns.std(axis=0), 1)
        curves = curves.take(subjects) if len(subjects) < curves.n_subjects else curves
        groups, leverage = [], np.ones(len(curves.y))
        # About a line through three visits, a class's bend passes for noise. They count only where little else does.
        fewest = 4 if np.sum(curves.n_visits > 3) >= np.sum(curves.n_visits == 3) else 3
        for count in np.unique(curves.n_visits[curves.n_visits >= fewest]):
            rows = curves.offsets[:-1][curves.n_visits == count, None] + np.arange(count)
            times = curves.time[rows]
            shown = slice(1 if not columns.size and (times == times[0]).all() else None)
            axes = _axes(times[shown], min(count // 2, 3 + count // 12, 9), columns[rows[shown]])
            groups.append((rows, axes))
            leverage[rows] = np.sum(axes**2, axis=2)
        return cls(curves, _axes(curves.time[None], 5, columns[None])[0], groups, leverage)

    @property
    def df(self) -> Floats:
        """By subject."""
        return _summed(self.curves.subject, 1 - self.leverage, self.curves.n_subjects).round()

    def _deviations(self, family: Family) -> Floats:
        values = family.working(self.curves.y)
        values = values - values.mean()
        return values - self.common @ (values @ self.common)

    def squares(self, family: Family) -> Floats:
        """By subject, on the family's scale."""
        values, residuals = self._deviations(family), np.zeros(len(self.leverage))
        for rows, axes in self.groups:
            own = values[rows]
            residuals[rows] = own - ((own[:, None] @ axes) @ axes.mT)[:, 0]
        return _summed(self.curves.subject, residuals**2, self.curves.n_subjects)

    def log_jacobian(self, family: Family) -> float:
        """Of the link. A row counts as far as it is residual."""
        slopes = family.log_constant(self.curves.y)
        return 0.0 if slopes is None else float(slopes @ (1 - self.leverage))

    def likelihood(self, family: Family) -> float:
        """If the noise is normal and the same for all after the family's link, up to a constant."""
        df = float(np.sum(1 - self.leverage))
        return self.log_jacobian(family) - df / 2 * float(np.log(self.squares(family).sum() / df + 1e-300) + 1)

    def triples(self, family: Family) -> tuple[Floats, Ints]:
        """For each run of three visits, the squared residual about its own line; and its subject. No two overlap."""
        curves, values = self.curves, self._deviations(family)
        visit = np.arange(len(values)) - np.repeat(curves.offsets[:-1], curves.n_visits)
        rows = np.flatnonzero(visit % 3 == 2)[:, None] - np.arange(2, -1, -1)
        contrast = np.cross(curves.time[rows] - curves.time[rows[:, :1]], np.ones(3))
        sizes = np.vecdot(contrast, contrast)
        squares = np.vecdot(contrast, values[rows])[sizes > 0] ** 2 / sizes[sizes > 0]
        return squares, curves.subject[rows[sizes > 0, 0]]
