"""The fits on all subjects at every k, the best of them as groups, and the continuum that is their rival."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import xarray as xr

from longstab.clustering.method import Fit
from longstab.engine import Analysis
from longstab.engine.analysis import fit_continuum, with_basis
from longstab.engine.curve_choice import simplest_that_fits
from longstab.engine.runner import NestedFits, class_curves
from longstab.growth.event.findings import score_test
from longstab.parameters import FAILED
from longstab.resampling.scheduler import Arrays
from longstab.resampling.streams import Entropy
from longstab.results.means import observed_means
from longstab.selection.criteria import classification_criteria, likelihood_criteria
from longstab.selection.likelihood_ratio import NestedPair
from longstab.statistics.diagnostics import bic, nearly_empty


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


def _best_k(fits: xr.Dataset) -> float:
    """For one representation: the lowest BIC without a nearly empty class, or else relative stability's choice."""
    scores = fits["bic"].where(~fits["nearly_empty"] | (fits["k"] == 1))
    return float(scores.idxmin("k") if scores.count() else fits["best_k"].sel(criterion="relative_stability"))


def recommended(ds: xr.Dataset, analyses: Mapping[int, Analysis], seed: Entropy) -> tuple[int, str] | None:
    """The k and the representation to report: the first whose class curves fit. None if no criterion was computed."""
    ks = {name: _best_k(ds.sel(representation=name)) for name in ds["representation"].values.tolist()}
    if not (ks := {name: k for name, k in ks.items() if np.isfinite(k)}):
        return None
    method_set = analyses[1].method_set
    names = [name for name in ks if method_set.representations[name].keeps_values] or list(ks)[:1]
    k = int(ks[names[0]])
    names = [name for name in names if ds["cluster_size"].sel(representation=name, k=k).count()]  # Those fitted.
    if len(names) > 1:
        judged = replace(analyses[k], method_set=method_set.without(set(method_set.encodings) - set(names)))
        names = list(simplest_that_fits(judged.using(analyses[k].clusterer), seed)[0].methods)
    return int(ks[names[0]]), names[0]


def continuum_row(analysis: Analysis, name: str, seed: Entropy, one_class: Arrays) -> Arrays:
    """The continuum's figures, on the scale of the likelihoods of the classes, of which `one_class` has the first.

    They are NaN where the classes' likelihood is of something else, such as an event.
    """
    figures, model = np.full(2, np.nan), analysis.clusterer
    if (
        name in with_basis(analysis)
        and np.isfinite(one_class.get("log_likelihood", np.nan))
        and not model.event_columns
    ):
        found = fit_continuum(analysis, name, seed)
        figures = np.array([found.log_likelihood, found.n_parameters])
        if not model.models_visits:  # A likelihood of features lacks that of the visits about each subject's curve.
            figures += np.subtract([one_class["log_likelihood"], one_class["n_parameters"]], found.one_class)
    log_likelihood, n_parameters = figures
    return {
        "continuum_log_likelihood": log_likelihood,
        "continuum_n_parameters": n_parameters,
        "continuum_bic": bic(log_likelihood, n_parameters, int(np.sum(~analysis.outlier))),
    }
