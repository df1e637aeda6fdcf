"""What other clusterers make of all subjects."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import replace

import numpy as np

from longstab.defaults import Choice, MethodSet
from longstab.defaults.clusterer import SHORT, is_auto, short_name
from longstab.engine.analysis import Analysis
from longstab.engine.preparation import Preparation
from longstab.engine.records import Rival
from longstab.engine.runner import Samples, fit_references
from longstab.resampling import streams
from longstab.resampling.streams import Entropy
from longstab.statistics import adjusted_rand

# What a fit raises when the data do not suit it. NumPy's LinAlgError is a ValueError.
UNSUITED = (ValueError, ArithmeticError)
# With more features, one fit of a mixture can take longer than a whole run of k-means.
MOST_FEATURES = 12

_wanted = ContextVar("rivals are wanted", default=True)


@contextmanager
def without_rivals() -> Iterator[None]:
    """For a caller that makes many short runs, and keeps nothing of their rivals."""
    token = _wanted.set(False)
    try:
        yield
    finally:
        _wanted.reset(token)


def _method_set(prepared: Preparation, analysis: Analysis, name: str, representation: str) -> MethodSet:
    """The representation as the rival `name` gets it.

    It has the run's families if that needs no new choice and no slower likelihood. Otherwise it has the raw values.
    """
    families, is_model = [visits.family for visits in analysis.data], SHORT[name].models_visits
    if is_model:
        keeps = analysis.clusterer.models_visits or all(family.from_sums for family in families)
    else:
        keeps = prepared.options.family != "auto" and all(family.has_link for family in families)
    return prepared.method_set(families if keeps else (), only=[representation])


def _rival(prepared: Preparation, analysis: Analysis, seed: Entropy, representation: str, name: str) -> Rival:
    try:
        method_set = _method_set(prepared, analysis, name, representation)
        own = Analysis(analysis.panel, method_set, method_set.clusterer(name), analysis.k, analysis.protocol)
        fit = Samples.whole(own, streams.RESTARTS, [(seed, 0)]).fit(own, representation)
    except UNSUITED:
        return Rival.failed(analysis.panel.n_subjects, representation)
    return Rival(fit.labels[0], int(fit.status[0]), representation)


def fit_rivals(prepared: Preparation, analysis: Analysis, seed: Entropy) -> dict[str, Rival]:
    """The other members of "all", each fitted once on the first representation, with a replicate's search."""
    if not _wanted.get():
        return {}
    names, first = set(prepared.suited) - {short_name(analysis.clusterer)}, next(iter(analysis.methods))
    if len(analysis.method_set.features[first].names) > MOST_FEATURES and not analysis.clusterer.models_visits:
        names &= {"kmeans"}
    return {name: _rival(prepared, analysis, seed, first, name) for name in sorted(names)}


def _candidates(prepared: Preparation) -> list[str]:
    """Every built-in clusterer that applies. The default comes last, since it is often one of the others."""
    on_features = ["gmm"] if "kmeans" in prepared.suited else []
    return [*sorted({*prepared.suited, *on_features}), "auto"]


def closest(prepared: Preparation, n_jobs: int | None) -> tuple[dict[str, Analysis], dict[str, Rival]]:
    """For a partition that the user brings: the analyses that are to support it, and every built-in clusterer's fit.

    Each is shown on the representation that comes closest. Unless the user named a clusterer, the closest is taken.
    """
    assert prepared.partition
    rivals, analyses, agreement = dict[str, Rival](), dict[str, Analysis](), dict[str, float]()
    for name in _candidates(prepared):
        try:
            analysis = prepared.analysis(name, beside_a_model=True)
            if any((a.clusterer, a.method_set) == (analysis.clusterer, analysis.method_set) for a in analyses.values()):
                continue
            # As with every choice that the data decide, the seed has no say.
            fits = fit_references(analysis, 0, n_jobs)
        except UNSUITED:
            rivals[name] = Rival.failed(prepared.panel.n_subjects, next(iter(prepared.specs)))
            continue
        each = adjusted_rand(np.array([fit.labels for fit in fits.values()]), prepared.partition.labels)
        best = list(fits)[each.argmax()]
        rivals[name] = Rival(fits[best].labels, fits[best].status, best)
        analyses[name], agreement[name] = analysis, each.max()
    rivals = dict(sorted(rivals.items()))
    if not (analyses and is_auto(prepared.options.clusterer)):
        return prepared.analyses(), rivals
    name = max(sorted(agreement), key=agreement.__getitem__)
    reason = f"it is the built-in one that comes closest to your partition (ARI {agreement[name]:.2f})"
    return {name: replace(analyses[name], general=Choice(analyses[name].general.clusterer, reason)).decided()}, rivals
