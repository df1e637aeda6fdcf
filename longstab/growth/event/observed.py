"""What the events show without a model: the estimators of Kaplan and Meier, and of Aalen and Johansen."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from longstab._typing import Floats
from longstab.growth.event.times import RiskIntervals


def observed_incidence(intervals: RiskIntervals, causes: Sequence[int], weights: Floats) -> tuple[Floats, Floats]:
    """The distinct times at which follow-up ends, and each cause's cumulative incidence ``[time, cause]`` by then.

    With one cause that is 1 − Kaplan–Meier. As in R's survfit, a subject is at risk after its entry and up to its end.
    statsmodels has no estimator for competing events with delayed entry.
    """
    followed = intervals.end > intervals.entry
    own, weights = intervals.take(followed), weights[followed]
    times, index = np.unique(own.end, return_inverse=True)
    entering = np.bincount(np.searchsorted(times, own.entry, "right"), weights, len(times))
    leaving = np.bincount(index, weights, len(times))
    at_risk = np.cumsum(entering - leaving) + leaving
    events = np.column_stack([np.bincount(index, weights * each, len(times)) for each in own.events_of(causes).T])
    hazards = events / at_risk[:, None]
    surviving = np.cumprod(np.append(1, 1 - hazards.sum(axis=1)))[:-1]
    return times, np.cumsum(surviving[:, None] * hazards, axis=0)


def n_at_risk(intervals: RiskIntervals, times: Floats) -> list[int]:
    """The subjects who are under observation at each time."""
    return [int(np.count_nonzero((intervals.entry <= time) & (time <= intervals.end))) for time in times]
