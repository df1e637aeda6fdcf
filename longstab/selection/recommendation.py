"""The one answer of `select_k`: the best description as groups, and the continuum that is its rival."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import xarray as xr

from longstab.engine import Analysis
from longstab.engine.continuum import fit_continuum, with_basis
from longstab.engine.curve_choice import simplest_that_fits
from longstab.resampling.scheduler import Arrays
from longstab.resampling.streams import Entropy
from longstab.statistics.diagnostics import bic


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
