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
from longstab.representations import OLS, Visits

N_STRETCHES = 12
LEAST_MEMBERS = 5  # A mean of fewer says little.
FRINGE = 0.01  # Of a class's visits.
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


def misfit(visits: Visits, grid: Floats, class_curves: Floats, membership: Floats) -> float:
    """The farthest that the ``class_curves[cluster, grid]`` of one outcome stray from their members, in SDs of it.

    The members, weighted by ``membership[subject, cluster]``, are averaged over each stretch of time, and two standard
    errors are allowed. Each subject's own level is taken off, so that it matters little who drops out. A curve that
    passes beyond all values while its class is followed strays by that much.
    """
    family, curves = visits.family, visits.curves
    values = curves.y / family.at_risk(curves)
    fitted = visits.weights[curves.subject] > 0
    low, high = values[fitted].min(), values[fitted].max()
    scale = family.working if family.statistic == "median" else np.asarray  # Medians are means on the link's scale.
    stretch, worst = _stretches(curves.time), 0.0
    for curve, shares in zip(class_curves, membership.T, strict=True):
        if not (known := np.isfinite(curve)).any():
            continue
        at_visits = np.interp(curves.time, grid[known], curve[known])
        gaps = scale(values) - scale(at_visits)
        gaps = (gaps - visits.subject_means(gaps[None])[0]) / scale(values[fitted]).std()
        weights = (shares * (visits.weights > 0))[curves.subject]
        sizes, sums, squares = (np.bincount(stretch, weights * gaps**power) for power in range(3))
        sizes, sums, squares = (each[sizes >= LEAST_MEMBERS] for each in (sizes, sums, squares))
        means = sums / sizes
        errors = np.sqrt(np.maximum(squares / sizes - means**2, 0) / sizes)
        # The class is followed from its first to its last visit, but for the outermost few.
        ends = np.quantile(curves.time, [FRINGE, 1 - FRINGE], weights=weights + 1e-300, method="inverted_cdf")
        followed = curve[known & (ends[0] <= grid) & (grid <= ends[1])]
        beyond = np.maximum(low - followed, followed - high).max(initial=0) / values[fitted].std()
        worst = max(worst, beyond, np.max(np.abs(means) - 2 * errors, initial=0))
    return float(worst)


def too_far(misfits: Mapping[str, float]) -> list[str]:
    """The representations whose misfit is not tolerable. If none is, those that are clearly worse than the best."""
    least = min(misfits.values(), default=0)
    limit = TOLERABLE if least <= TOLERABLE else least + TOLERABLE
    return [name for name, value in misfits.items() if value > limit]
