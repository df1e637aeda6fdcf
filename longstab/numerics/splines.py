"""B-splines by Cox and de Boor's recursion. Importing SciPy's takes longer than a whole analysis of a small panel."""

from __future__ import annotations

import numpy as np

from longstab._typing import Floats


def b_splines(x: Floats, distinct: Floats, df: int, degree: int = 3) -> Floats:
    """``[x, spline]``. Knots lie at quantiles of the `distinct` times, so that no pile of visits makes two coincide."""
    degree = min(degree, df - 1)
    breaks = np.quantile(distinct, np.linspace(0, 1, df - degree + 1))
    knots, rows = np.pad(breaks, degree, "edge"), np.arange(len(x))
    piece, values = np.searchsorted(breaks[1:-1], x, side="right"), [np.ones(len(x))]
    for order in range(1, degree + 1):
        lower, values = values, [np.zeros(len(x))]
        for j, value in enumerate(lower):
            left, right = knots[piece + degree + j + 1 - order], knots[piece + degree + j + 1]
            rising = value * (x - left) / (right - left)
            values[-1:] = values[-1] + value - rising, rising
    table = np.zeros((len(x), df))
    for j, value in enumerate(values):
        table[rows, piece + j] = value
    return table
