"""Which values an outcome can take, as far as the observed ones show. That decides which families are worth trying."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from longstab._typing import Bools, Ints
from longstab.families.base import Family
from longstab.panel import Curves

LEAST_FIXED = 10  # Subjects.
LEAST_SUBJECTS, LEAST_SHARE = 3, 0.005  # Of a pile: the subjects in it, and its share of the values.


def informative(curves: Curves) -> Bools:
    """All rows but a first visit at which every subject has the same value, as in a change from baseline."""
    first = curves.offsets[:-1][curves.n_visits > 0]
    rows = np.ones(len(curves.y), bool)
    if LEAST_FIXED <= len(first) < len(rows) and np.ptp(curves.y[first]) == 0:
        rows[first] = False
    return rows


def _is_common(curves: Curves, value: float) -> bool:
    """Whether several subjects have this value, apart from a fixed first visit."""
    return len(np.unique(curves.subject[informative(curves) & (curves.y == value)])) >= LEAST_SUBJECTS


def _stands_out(counts: Ints) -> bool:
    """Whether the first of these frequencies, of values in order from one end, is more than a tail that thins has."""
    return bool(len(counts) > 1 and counts[0] >= LEAST_SHARE * counts.sum() and counts[0] > counts[1:4].mean() / 2)


@dataclass(frozen=True)
class Support:
    least: float
    median: float
    mean: float
    sd: float
    greatest: float
    step: float  # The least distance between two values. Each value stands for an interval of this width.
    n_values: int  # Distinct ones.
    repeats: bool  # Most of those occur more than once, as grades do.
    is_rounded: bool  # All are multiples of the step, which is so coarse that most of them repeat.
    is_count: bool  # Whole numbers from 0.
    floor: float | None  # The least value, if values pile up there.
    ceiling: float | None
    piled: float  # The share of the values at these two.
    top_repeats: bool  # Several subjects have the greatest value, as if it were the most that a test can give.

    @classmethod
    def of(cls, curves: Curves) -> Support:
        values = np.unique(curves.y)
        _, counts = np.unique(curves.y[informative(curves)], return_counts=True)
        extent = values[-1] - values[0] or 1.0
        step = max(np.diff(values).min(initial=extent), 1e-9 * extent)
        top_repeats = _is_common(curves, values[-1])
        floor = float(values[0]) if _is_common(curves, values[0]) and _stands_out(counts) else None
        ceiling = float(values[-1]) if top_repeats and _stands_out(counts[::-1]) else None
        return cls(
            least=float(values[0]),
            median=float(np.median(curves.y)),
            mean=float(curves.y.mean()),
            sd=float(curves.y.std()),
            greatest=float(values[-1]),
            step=float(f"{step:.9g}"),
            n_values=len(values),
            repeats=bool(np.median(counts) > 1),
            is_rounded=bool(extent / step < len(curves.y) and np.allclose(values / step, np.round(values / step))),
            is_count=bool(values[0] >= 0 and np.all(values == values.round())),
            floor=floor,
            ceiling=ceiling,
            piled=float(((floor is not None) * counts[0] + (ceiling is not None) * counts[-1]) / counts.sum()),
            top_repeats=top_repeats,
        )

    def censor(self, family: Family) -> Family:
        """A family that is normal on some scale, censored at the piles. Rounded values become intervals."""
        step = self.step * self.is_rounded
        return replace(family, floor=self.floor, ceiling=self.ceiling, step=step)  # type: ignore[call-arg]
