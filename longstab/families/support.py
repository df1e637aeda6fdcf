"""Which values an outcome can take, as far as the observed ones show."""

from __future__ import annotations

import numpy as np

from longstab._typing import Bools, Floats
from longstab.panel.model import Curves

LEAST_PILE = 0.02  # The share of the values that an extreme must hold to count as a bound.
LEAST_FIXED = 10  # Subjects.


def _varying(curves: Curves) -> Floats:
    """The values, but for a first visit at which all subjects have the same, such as a change from baseline."""
    first = curves.offsets[:-1][curves.n_visits > 0]
    if len(first) < LEAST_FIXED or len(first) == len(curves.y) or np.ptp(curves.y[first]) > 0:
        return curves.y
    return np.delete(curves.y, first)


def piles(curves: Curves) -> tuple[bool, bool]:
    """Whether values pile up at the least and at the greatest: at more of them than at the values next to it."""
    y = _varying(curves)

    def piled(at_end: Bools, others: Floats) -> bool:
        count = np.count_nonzero(at_end)
        if count < max(5, LEAST_PILE * len(y)):
            return False
        return bool(count > np.unique(others, return_counts=True)[1][:3].mean() / 2) if len(others) else False

    low, high = y == curves.y.min(), y == curves.y.max()
    return piled(low, y[~low]), piled(high, -y[~high])
