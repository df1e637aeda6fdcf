"""Whether a representation's curves fit: `fit` takes the first that does, and `recommended` prefers those that do."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from longstab._typing import Floats, Ints
from longstab.clustering import Clusterer
from longstab.defaults.comparison import RANDOM_LINE, SPLINE, Comparison
from longstab.engine.analysis import Analysis
from longstab.engine.records import Reference
from longstab.engine.runner import fit_references
from longstab.families import Family
from longstab.growth import GrowthMixture
from longstab.panel import Curves
from longstab.representations import OLS, Encoding, Visits
from longstab.representations.span import Span
from longstab.resampling.streams import Entropy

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


def share_followed(curves: Curves, shares: Floats, times: Floats) -> Floats:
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
        followed = share_followed(curves, shares, grid)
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


def _judged(analysis: Analysis) -> list[str]:
    """The representations whose class curves stand for the values themselves."""
    return [name for name, spec in analysis.method_set.representations.items() if spec.keeps_values]


def _is_straight(encoding: Encoding) -> bool:
    bases = [encoder.basis for encoder in encoding.encoders]
    return all(isinstance(basis, Span) and basis.degree.max() <= 1 for basis in bases)


def _too_straight(analysis: Analysis) -> list[str]:
    """The straight lines, if the classes clearly bend and some other representation can follow them.

    That is judged by growth mixtures, so it applies to those and to the mixture that "auto" takes in their place.
    """
    judged, method_set = _judged(analysis), analysis.method_set
    straight = [name for name in judged if _is_straight(method_set.encodings[name])]
    is_automatic = analysis.general.reason is not None
    if not (analysis.clusterer.models_visits or is_automatic) or not 0 < len(straight) < len(judged):
        return []
    fitted = analysis.panel.take(np.flatnonzero(~analysis.outlier))
    comparison = Comparison.of(fitted, method_set.covariates, analysis.clusterer.by_class_formula)
    families = [visits.family for visits in analysis.data]
    return straight if classes_bend(comparison, families, analysis.clusterer, analysis.k) else []


def _misfit(analysis: Analysis, reference: Reference) -> float:
    """The worst of the outcomes'."""
    membership = np.eye(analysis.k)[reference.labels] if reference.posterior is None else reference.posterior
    each = zip(analysis.data, analysis.grid, reference.class_curves.swapaxes(0, 1), strict=True)
    return max(misfit(visits, grid, curves, membership) for visits, grid, curves in each)


def poor_curves(analysis: Analysis, references: Mapping[str, Reference]) -> list[str]:
    """The representations whose class curves do not fit, given their fits on all subjects."""
    if len(judged := _judged(analysis)) < 2:
        return []
    straight = _too_straight(analysis)
    return straight + too_far({name: _misfit(analysis, references[name]) for name in judged if name not in straight})


def simplest_that_fits(analysis: Analysis, seed: Entropy) -> tuple[Analysis, Reference, list[str]]:
    """The analysis of the first representation whose curves fit, its fit on all subjects, and those before it.

    Later ones are fitted only if they are needed.
    """
    names, straight = list(analysis.methods), _too_straight(analysis)
    references, misfits = dict[str, Reference](), dict[str, float]()
    for name in (name for name in names if name not in straight):
        references |= fit_references(analysis.only(name), seed)
        misfits[name] = _misfit(analysis, references[name]) if len(names) > 1 else 0.0
        if misfits[name] <= TOLERABLE:
            break
    best = next(name for name in misfits if name not in too_far(misfits))
    return analysis.only(best), references[best], names[: names.index(best)]
