"""Each cluster's observed means or medians over time, to set beside its fitted curve."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from longstab._typing import Bools, Floats, Ints
from longstab.families import Family
from longstab.panel.model import Panel

MOST_POINTS = 24
N_BINS = 12


class Means(NamedTuple):
    """Each is ``[cluster, outcome, point]``, with MOST_POINTS points. NaN, or 0, where no member was seen."""

    time: Floats
    value: Floats
    n_members: Ints  # The cluster's subjects who were seen there.


def observed_means(
    panel: Panel, families: Sequence[Family], k: int, labels: Ints, posterior: Floats | None, fitted: Bools
) -> Means:
    """Means of the ``fitted`` subjects at each time, or in bins of time that hold equal numbers of visits.

    Under the model, means weighted by ``posterior[subject, cluster]`` follow the class's curve, where those by label
    lie too far apart. Labels stand in where there is no posterior. With an exposure, a mean is a rate.
    Where a family's curves are medians, so are these.
    """
    membership = np.eye(k)[labels] if posterior is None or np.isnan(posterior).all() else posterior
    if panel.weights is not None:
        membership = membership * panel.weights[:, None]
    shape = k, len(families), MOST_POINTS
    means = Means(np.full(shape, np.nan), np.full(shape, np.nan), np.zeros(shape, int))
    for outcome, (curves, family) in enumerate(zip(panel.outcomes, families, strict=True)):
        rows = fitted[curves.subject]
        time, y, owner = curves.time[rows], curves.y[rows], curves.subject[rows]
        at_risk = family.at_risk(curves)[rows]
        points = _points(time)
        # Rows go by subject and then by time, so a subject's visits in one bin are neighbours.
        first = np.diff(owner * MOST_POINTS + points, prepend=-1) != 0
        np.add.at(means.n_members[:, outcome], (labels[owner[first]], points[first]), 1)
        for cluster, seen in enumerate(means.n_members[:, outcome] > 0):
            weights = membership[owner, cluster]
            total, times, values = (
                np.bincount(points, weights * each, MOST_POINTS)[seen] for each in (at_risk, at_risk * time, y)
            )
            means.time[cluster, outcome, seen] = times / total
            means.value[cluster, outcome, seen] = values / total
            for point in np.flatnonzero(seen) if family.statistic == "median" else ():
                here = points == point
                means.value[cluster, outcome, point] = np.quantile(
                    y[here], 0.5, weights=weights[here], method="inverted_cdf"
                )
    return means


def _points(time: Floats) -> Ints:
    points, times = pd.factorize(time, sort=True)
    if len(times) <= MOST_POINTS:
        return points
    # One bin after another, so that a time which many share, such as the baseline, leaves no sliver behind it.
    ends, done, edges = np.cumsum(np.bincount(points)), 0, []
    for left in range(N_BINS, 1, -1):
        edges.append(np.searchsorted(ends, done + (len(time) - done) / left))
        done = ends[edges[-1]]
    return np.searchsorted(edges, points)
