"""Whether a representation's curves fit: `fit` takes the first that does, and `recommended` prefers those that do."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from longstab._typing import Floats, Ints
from longstab.clustering import Clusterer
from longstab.defaults.comparison import RANDOM_LINE, SPLINE, Comparison
from longstab.families import Family
from longstab.growth import GrowthMixture
from longstab.panel import Curves
from longstab.representations import OLS, Visits

N_STRETCHES = 12
LEAST_MEMBERS = 5  # A mean of fewer says little.
SOME_FOLLOWED, MOST_FOLLOWED = 0.1, 0.7  # Of a class.
TOLERABLE = 0.15  # A misfit, in SDs of the outcome.


def classes_bend(comparison: Comparison, families: Sequence[Family], clusterer: Clusterer, k: int) -> bool:
    """Whether k classes fit clearly better on splines than on lines, under the clusterer's variances.

    Both have random effects on the line at most, or the spline could win by its random effects alone.
    """
    model = RANDOM_LINE
    if isinstance(clusterer, GrowthMixture):
        random = "line" if clusterer.random == "all" else clusterer.random
        model = GrowthMixture(random, clusterer.covariance, clusterer.residual)
    ks = comparison.class_counts(k)[-1:]
    bics = {curve: comparison.score(families, model, ks, curve).bic for curve in (OLS(), SPLINE)}
    return comparison.plainest(bics).best == SPLINE


def _stretches(time: Floats) -> Ints:
    """For each row, the number of its time, or of its stretch of time if there are many."""
    codes, times = pd.factorize(time, sort=True)
    return codes if len(times) <= N_STRETCHES else pd.qcut(time, N_STRETCHES, labels=False, duplicates="drop")


def _followed(curves: Curves, shares: Floats, times: Floats) -> Floats:
    """At each time, the summed ``shares[subject]`` of those who have entered and not yet left, over the most at any."""
    seen = curves.n_visits > 0
    first, last = curves.time[curves.offsets[:-1][seen]], curves.time[curves.offsets[1:][seen] - 1]
    entered = np.bincount(np.searchsorted(times, first, "right").clip(1) - 1, shares[seen], len(times))
    leaving = np.bincount(np.searchsorted(times, last).clip(max=len(times) - 1), shares[seen], len(times))
    present = np.cumsum(entered) - np.cumsum(leaving) + leaving
    return present / max(present.max(), 1e-300)


def _largest_mean(values: Floats, weights: Floats, cells: Ints) -> float:
    """In size and over the cells, less two standard errors."""
    sizes, sums, squares = (np.bincount(cells, weights * values**power) for power in range(3))
    sizes, sums, squares = (each[sizes >= LEAST_MEMBERS] for each in (sizes, sums, squares))
    means = sums / sizes
    errors = np.sqrt(np.maximum(squares / sizes - means**2, 0) / sizes)
    return float(np.max(np.abs(means) - 2 * errors, initial=0))


def misfit(visits: Visits, grid: Floats, class_curves: Floats, membership: Floats) -> float:
    """The farthest that the ``class_curves[cluster, grid]`` of one outcome stray from their members, in SDs of it.

    The members, weighted by ``membership[subject, cluster]``, are averaged over each stretch of time, once each one's
    own level is taken off. Dropout rightly parts a curve from those who are left, so a time counts only while most of
    the class is followed. A curve that passes beyond all values strays by that much.
    """
    family, curves, subject = visits.family, visits.curves, visits.curves.subject
    values = curves.y / family.at_risk(curves)
    fitted = values[visits.fitted[subject]]
    on_scale = family.working if family.statistic == "median" else np.asarray  # Medians are means on the link's scale.
    stretch, worst = _stretches(curves.time), 0.0
    for curve, shares in zip(class_curves, membership.T * visits.fitted, strict=True):
        if not (known := np.isfinite(curve)).any():
            continue
        followed = _followed(curves, shares, grid)
        beyond = np.maximum(fitted.min() - curve, curve - fitted.max())[known & (followed > SOME_FOLLOWED)]
        gaps = on_scale(values) - on_scale(np.interp(curves.time, grid[known], curve[known]))
        counts = np.interp(curves.time, grid, followed) > MOST_FOLLOWED
        levels = np.bincount(subject, counts * gaps) / np.maximum(np.bincount(subject, counts), 1)
        missed = _largest_mean(gaps - levels[subject], counts * shares[subject], stretch)
        worst = max(worst, beyond.max(initial=0) / (fitted.std() or 1), missed / (on_scale(fitted).std() or 1))
    return float(worst)


def too_far(misfits: Mapping[str, float]) -> list[str]:
    """The representations whose misfit is not tolerable. If none is, those that are clearly worse than the best."""
    least = min(misfits.values(), default=0)
    limit = TOLERABLE if least <= TOLERABLE else least + TOLERABLE
    return [name for name, value in misfits.items() if value > limit]
