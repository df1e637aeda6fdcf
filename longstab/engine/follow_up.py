"""A class has a curve only over the times at which its members were seen. Beyond them a fit merely extrapolates."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from longstab._typing import Bools, Floats, Ints
from longstab.panel import Curves


@dataclass(frozen=True, eq=False)
class FollowUp:
    """For one outcome, the grid points that enclose each subject's visits, so that a curve can be read at any visit."""

    subjects: Ints  # Those with a visit.
    first: Ints
    last: Ints
    n_points: int
    complete: bool  # Every subject spans the grid.

    @classmethod
    def of(cls, curves: Curves, grid: Floats) -> FollowUp:
        subjects = np.flatnonzero(curves.n_visits)
        ends = curves.time[np.stack([curves.offsets[subjects], curves.offsets[subjects + 1] - 1])]
        # Rounded, or the units of time would decide on which side of a grid point a visit falls.
        first, last = np.interp(ends, grid, np.arange(len(grid))).round(6)
        first, last = np.floor(first).astype(int), np.ceil(last).astype(int)
        complete = np.count_nonzero(last - first == len(grid) - 1) == curves.n_subjects
        return cls(subjects, first, last, len(grid), bool(complete))

    def covered(self, labels: Ints, weights: Floats, k: int) -> Bools:
        """``[fit, cluster, grid]``: whether a point lies between the first and last visit of the drawn members."""
        shape = len(labels), k, self.n_points
        if self.complete:
            return np.ones(shape, bool)
        cells = (np.arange(len(labels))[:, None] * k + labels[:, self.subjects]) * self.n_points
        drawn = weights[:, self.subjects].ravel()
        entering, leaving = (
            np.bincount((cells + end).ravel(), drawn, np.prod(shape)).reshape(shape) for end in (self.first, self.last)
        )
        return (entering.cumsum(axis=2) > 0) & (leaving[..., ::-1].cumsum(axis=2)[..., ::-1] > 0)
