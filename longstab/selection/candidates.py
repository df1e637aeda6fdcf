"""The fits on all subjects, for one representation at every k."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from longstab.clustering.method import Fit
from longstab.engine import Analysis
from longstab.engine.runner import NestedFits, class_curves
from longstab.growth.event.findings import score_test
from longstab.parameters import FAILED
from longstab.resampling.scheduler import Arrays
from longstab.resampling.streams import Entropy
from longstab.results.means import observed_means
from longstab.selection.criteria import classification_criteria, likelihood_criteria
from longstab.selection.likelihood_ratio import NestedPair
from longstab.statistics.diagnostics import nearly_empty


class CandidateFit(NamedTuple):
    measures: Arrays
    comparison: NestedPair | None  # With the candidate before, if both have a likelihood.


def fit_candidates(analyses: Sequence[Analysis], seed: Entropy, name: str) -> list[CandidateFit]:
    """One representation's fit under each analysis, in order of k.

    Each is compared with a fit of the k before it that has the same covariance structure.
    """
    nested_fits, candidates = NestedFits(analyses[0], name, seed), []
    for before, analysis in zip([None, *analyses], analyses, strict=False):
        method, comparison = analysis.methods[name], None
        fit, bound = nested_fits.fit(method, analysis.k), nested_fits.bound.using(method)
        measures: Arrays = {"n_fits": 1, "n_failed": int(fit.status[0] == FAILED)}
        if fit.status[0] != FAILED:
            measures |= _criteria(fit, analysis) | _class_curves(fit, analysis)
            if method.clusterer.event_columns:
                measures["event_p_value"] = score_test(bound, fit.parameters, analysis.panel.groups).p_value
        if before and np.isfinite(fit.log_likelihood[0]):
            null = nested_fits.fit(method, before.k)
            measures["lrt"] = statistic = 2 * (fit.log_likelihood[0] - null.log_likelihood[0])
            comparison = NestedPair(analysis, bound, null.parameters, statistic) if np.isfinite(statistic) else None
        candidates.append(CandidateFit(measures, comparison))
    return candidates


def _criteria(fit: Fit, analysis: Analysis) -> Arrays:
    labels, fitted = fit.labels[0], ~analysis.outlier
    sizes = np.bincount(labels, minlength=fit.k)
    measures = {"labels": labels, "cluster_size": sizes, "smallest_class": sizes.min() / sizes.sum()}
    measures["nearly_empty"] = nearly_empty(sizes).any()
    if fit.posterior is not None:
        posterior, weights = fit.posterior[0, fitted], analysis.everyone[0, fitted]
        measures |= likelihood_criteria(fit.log_likelihood[0], fit.n_parameters, posterior, weights)
        measures |= classification_criteria(posterior, labels[fitted], fit.shares[0]) if fit.k > 1 else {}
    return measures


def _class_curves(fit: Fit, analysis: Analysis) -> Arrays:
    """What a figure of the classes shows."""
    posterior = None if fit.posterior is None else fit.posterior[0]
    families = [visits.family for visits in analysis.data]
    means = observed_means(analysis.panel, families, fit.k, fit.labels[0], posterior, ~analysis.outlier)
    return {
        "class_share": fit.shares[0],
        "class_curve": class_curves(analysis, fit, analysis.everyone)[0],
        "mean_time": means.time,
        "mean_value": means.value,
        "mean_members": means.n_members,
    }
