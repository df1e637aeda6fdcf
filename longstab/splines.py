"""B-splines by Cox and de Boor's recursion. Importing SciPy's takes longer than a whole analysis of a small panel."""

from __future__ import annotations

import numpy as np

from longstab._typing import Floats


def breaks_of(distinct: Floats, df: int, degree: int) -> Floats:
    """Knots for `df` splines, at quantiles of the `distinct` times, so that no pile of visits makes two meet."""
    return np.quantile(distinct, np.linspace(0, 1, df - degree + 1))


def b_splines(breaks: Floats, degree: int, x: Floats) -> Floats:
    """``[x, spline]``."""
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
