"""Coefficients on one B-spline basis that all subjects share."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from longstab._checks import check_count
from longstab._typing import Floats
from longstab.mixture.mixed_fit import fit_mixed
from longstab.representations.base import Representation
from longstab.representations.projection import Projection
from longstab.representations.scale import N_GRID, Scale
from longstab.representations.span import MAX_COLUMNS, Functions, Span, span_of
from longstab.representations.visits import Visits

MOST_LOST = 0.2  # The share by which a smaller spline may raise the sum of squares about the mean curve.
MOST_LEVERAGE = 1.5  # At the times themselves, it is at most 1.


def breaks_of(distinct: Floats, df: int, degree: int) -> Floats:
    """Knots for `df` splines, at quantiles of the `distinct` times, so that no pile of visits makes two meet."""
    return np.quantile(distinct, np.linspace(0, 1, df - degree + 1))


def b_splines(breaks: Floats, degree: int, x: Floats) -> Floats:
    """``[x, spline]``, by Cox and de Boor's recursion. Importing SciPy's takes longer than a small analysis."""
    knots, rows = np.pad(breaks, degree, "edge"), np.arange(len(x))
    piece, values = np.searchsorted(breaks[1:-1], x, side="right"), [np.ones(len(x))]
    for order in range(1, degree + 1):
        lower, values = values, [np.zeros(len(x))]
        for j, value in enumerate(lower):
            left, right = knots[piece + degree + j + 1 - order], knots[piece + degree + j + 1]
            rising = value * (x - left) / (right - left)
            values[-1:] = values[-1] + value - rising, rising
    table = np.zeros((len(x), len(breaks) + degree - 1))
    for j, value in enumerate(values):
        table[rows, piece + j] = value
    return table


@dataclass(frozen=True, eq=False)
class Splines(Functions):
    breaks: Floats  # From 0 to 1.
    degree: int

    def __post_init__(self) -> None:
        check_count("degree", self.degree, 0, MAX_COLUMNS)  # It may come from a file.

    def at(self, times: Floats, scale: Scale) -> Floats:
        return b_splines(self.breaks, self.degree, scale.position(times))


def _at_quantiles(positions: Floats, size: int, degree: int = 3) -> Splines:
    degree = min(degree, size - 1)
    return Splines(breaks_of(positions, size, degree), degree)


def _unexplained(visits: Visits, scale: Scale, size: int) -> float:
    """The sum of squares about one spline through all fitted subjects' values."""
    rows = visits.fitted[visits.curves.subject]
    design = _at_quantiles(scale.position(visits.seen), size).at(visits.curves.time[rows], scale)
    values = scale.standard(visits)[0, rows]
    return float(np.sum((values - design @ np.linalg.lstsq(design, values)[0]) ** 2))


def _default_size(visits: Visits, scale: Scale) -> int:
    """Fewer coefficients than a well-followed subject has visits, so that the spline smooths: 5 for 8 visits.

    It also leaves five subjects to a coefficient, since few points in many dimensions split cleanly by chance. That
    gives way where so few could not follow the mean curve.
    """
    counts = visits.curves.n_visits[visits.fitted]
    typical = min(int(np.quantile(counts[counts > 0], 0.75)), len(visits.seen))
    most = min(max(min(typical - 1, 3 + (typical + 2) // 4, 10), 3), len(visits.seen))
    for size in range(max(len(counts) // 5, 3), most):
        if _unexplained(visits, scale, size) <= (1 + MOST_LOST) * _unexplained(visits, scale, most) + 1e-9:
            return size
    return most


def _swings(splines: Splines, positions: Floats) -> bool:
    """Whether a curve fitted at these distinct times is less certain somewhere between them than a single value is."""
    at_times, between = (b_splines(splines.breaks, splines.degree, x) for x in (positions, np.linspace(0, 1, N_GRID)))
    leverage = np.vecdot(between @ np.linalg.pinv(at_times.T @ at_times), between)
    return bool(leverage.max() > MOST_LEVERAGE)


def spline(visits: Visits, scale: Scale, df: int | None = None, degree: int = 3) -> Span:
    """The span of `df` B-splines over the fitted subjects' times.

    Without `df`, the pieces are straight where curved ones would swing in the gaps between a few uneven times.
    """
    size, positions = df or _default_size(visits, scale), scale.position(visits.seen)
    if size > len(positions):
        raise ValueError(
            f"df={df} is more than the {len(positions)} distinct times of {visits.name!r} can determine. Lower df."
        )
    splines = _at_quantiles(positions, size, degree)
    if not df and splines.degree > 1 and _swings(splines, positions):
        size = len(positions) if len(positions) == size + 1 else size
        splines = Splines(np.quantile(positions, np.linspace(0, 1, size), method="nearest"), 1)
    return span_of(visits, scale, splines, [f"spline_{j + 1}" for j in range(size)])


def residual_sd(visits: Visits) -> float:
    """The measurement noise about smooth curves."""
    scale = Scale.of(visits)
    fit = fit_mixed(spline(visits, scale).sums_of(visits), visits.weights[None])
    return float(f"{scale.sd * np.sqrt(fit.noise[0]):.10g}")


@dataclass(frozen=True)
class BSpline(Representation):
    """Least-squares coefficients on a shared B-spline basis: ``"bspline"``.

    A subject whose visits are too few, or end too early, to determine them gets a mixed model's prediction, and is
    flagged as ``penalised``.

    Parameters
    ----------
    df : int, optional
        The number of coefficients, level included. The default suits the number of visits, from 3 to 10.
    degree : int, default 3
        It is lowered where `df` is too small for it. Without `df`, it is 1 where a few uneven times would let a
        curve swing between them.
    center, normalize, feature_weights
        See `longstab.Representation`.

    Examples
    --------
    >>> import longstab
    >>> chicks = longstab.datasets.chickweight()
    >>> longstab.represent(chicks, id="chick", time="day", y="weight", representation=longstab.BSpline(df=4)).shape
    (50, 4)
    """

    name = "bspline"
    has_basis = True
    df: int | None = None
    degree: int = 3

    def __post_init__(self) -> None:
        super().__post_init__()
        check_count("df", 1 if self.df is None else self.df, 1, MAX_COLUMNS)
        check_count("degree", self.degree, 1)

    def title(self) -> str:
        return f"B-spline with {self.df} coefficients" if self.df else "B-spline"

    def learn(self, visits: Visits, scale: Scale) -> Projection:
        return Projection(spline(visits, scale, self.df, self.degree))

    def resolve(self, encoders: Sequence[Any]) -> Self:
        shapes = {(len(each.span.names) + self.center, max(each.span.functions.degree, 1)) for each in encoders}
        df, degree = shapes.pop()
        return self if shapes else replace(self, df=df, degree=degree)
