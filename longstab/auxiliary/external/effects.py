"""The tables that a paper prints: the clusters' effects on the outcome, and baseline variables by cluster."""

from __future__ import annotations

import warnings
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from longstab._typing import Floats, Ints
from longstab.auxiliary.external.efron import score_residuals
from longstab.auxiliary.external.outcomes import DistalOutcome
from longstab.auxiliary.variables import categories, holds_numbers
from longstab.panel import columns
from longstab.panel.columns import Owner


def cluster_effects(outcome: DistalOutcome, labels: Ints, k: int, adjust: Floats, groups: Ints | None) -> Floats:
    """Each cluster against cluster 0, by statsmodels: (estimate, standard error) × cluster × contrast.

    NaN where there is no finite estimate: a cluster without subjects, without events or without one of the levels,
    or clusters that the covariates determine.
    """
    if outcome.event is not None and len(outcome.levels) > 1:
        # A cause's own hazard takes the other causes as censoring.
        causes = (replace(outcome, event=happened, levels=(outcome.name,)) for happened in outcome.causes)
        return np.concatenate([cluster_effects(each, labels, k, adjust, groups) for each in causes], axis=2)
    found = np.full((2, k, len(outcome.contrasts)), np.nan)
    happened = None if outcome.event is None else outcome.causes[0]
    seen = np.eye(len(outcome.levels))[outcome.values.astype(int)] if outcome.discrete else happened
    seen = np.ones(len(labels)) if seen is None else seen
    estimable = [cluster for cluster in range(k) if np.all(seen[labels == cluster].sum(axis=0) > 0)]
    if len(estimable) < 2 or estimable[0] != 0:
        return found
    rows, others = np.isin(labels, estimable), estimable[1:]
    x = np.column_stack([labels[:, None] == others, adjust, np.ones(len(labels))])[rows]
    if np.linalg.matrix_rank(x) < x.shape[1]:
        return found
    event = None if happened is None else happened[rows]
    fitted = _fit(outcome.values[rows], event, outcome.discrete, x, None if groups is None else groups[rows])
    if fitted is not None:
        found[:, 0], found[:, others] = 0, fitted[:, : len(others)]
    return found


def _fit(y: Floats, event: Floats | None, discrete: bool, x: Floats, groups: Ints | None) -> Floats | None:
    """Estimates and standard errors (2 × column × contrast), or None if the likelihood has no maximum."""
    from statsmodels.discrete.discrete_model import MNLogit
    from statsmodels.duration.hazard_regression import PHReg
    from statsmodels.regression.linear_model import OLS
    from statsmodels.tools.sm_exceptions import ModelWarning

    if event is None and not discrete:
        robust: dict[str, Any] = {"cov_type": "cluster", "cov_kwds": {"groups": groups}}
        line = OLS(y, x).fit(**({"cov_type": "HC1"} if groups is None else robust))
        return np.array([line.params, line.bse])[:, :, None]
    model = MNLogit(y, x) if event is None else PHReg(y, x[:, :-1], event, ties="efron")
    try:
        with warnings.catch_warnings(action="error", category=ModelWarning), np.errstate(all="ignore"):
            fit = model.fit(disp=False)
            covariance = np.asarray(fit.cov_params())
    except (ModelWarning, np.linalg.LinAlgError):
        return None
    if groups is not None:
        scores = model.score_obs(fit.params) if event is None else score_residuals(y, event, x[:, :-1], fit.params)
        influence = pd.DataFrame(scores).groupby(groups).sum().to_numpy() @ covariance
        covariance = influence.T @ influence * len(influence) / (len(influence) - 1)
    estimate = fit.params.reshape(len(fit.params), -1)
    return np.array([estimate, np.sqrt(np.abs(np.diag(covariance))).reshape(estimate.shape, order="F")])


def _means(values: Floats, labels: Ints, weights: Floats, k: int) -> Floats:
    known = ~np.isnan(values)
    totals = np.bincount(labels[known], weights[known], k)
    return np.bincount(labels[known], (weights * values)[known], k) / np.where(totals > 0, totals, np.nan)


def spread(replicates: Floats) -> Floats:
    """The SD over the first axis, ignoring NaN; NaN where fewer than two values remain."""
    table = pd.DataFrame(replicates.reshape(len(replicates), np.prod(replicates.shape[1:])))
    return table.std().to_numpy(float).reshape(replicates.shape[1:])


def outcome_by_cluster(outcome: DistalOutcome, labels: Ints, weights: Floats, k: int) -> Floats:
    """Cluster × level: the mean, the share of each level, or each cause's events per unit of time at risk."""

    def means(columns: Iterable[Floats]) -> Floats:
        return np.column_stack([_means(values, labels, weights, k) for values in columns])

    if outcome.event is not None:
        return means(outcome.causes) / means([outcome.values])
    if outcome.discrete:
        return means(1.0 * (outcome.values == code) for code in range(len(outcome.levels)))
    return means([outcome.values])


def _baseline_rows(variables: Sequence[pd.Series], owner: Owner) -> Iterator[tuple[str, Floats]]:
    """A measurement is one row of the table, and each level of a category is a row of zeros and ones."""
    for values in variables:
        if holds_numbers(values):
            yield str(values.name), columns.finite(columns.parse_numbers(values)[0], values.name, owner)
            continue
        levels = categories(values)
        for code, level in enumerate(levels.categories):
            yield f"{values.name} = {level}", np.where(levels.codes < 0, np.nan, levels.codes == code)


def baseline_table(
    variables: Sequence[pd.Series], labels: Ints, boot_labels: Sequence[Ints], k: int, owner: Owner
) -> tuple[list[str], dict[str, Floats]]:
    """The rows' names, and statistics by representation × row (× cluster), over all subjects who have a value."""
    rows, ones = dict(_baseline_rows(variables, owner)), np.ones(labels.shape[1])
    count, mean, sd, label_sd = np.empty((4, len(labels), len(rows), k))
    for m, (reference, replicates) in enumerate(zip(labels, boot_labels, strict=True)):
        for row, values in enumerate(rows.values()):
            summary = pd.Series(values).groupby(reference).agg(["count", "mean", "std"]).reindex(range(k))
            count[m, row], mean[m, row], sd[m, row] = summary.to_numpy().T
            label_sd[m, row] = spread(np.reshape([_means(values, other, ones, k) for other in replicates], (-1, k)))
    with np.errstate(divide="ignore", invalid="ignore"):
        distance = (mean[..., None] - mean[..., None, :]) / np.sqrt((sd[..., None] ** 2 + sd[..., None, :] ** 2) / 2)
    distance[..., np.arange(k), np.arange(k)] = np.nan  # A cluster against itself would make an undefined figure 0.
    return list(rows), {
        "baseline_count": np.nan_to_num(count).astype(int),
        "baseline_mean": mean,
        "baseline_sd": sd,
        "baseline_label_sd": label_sd,
        "baseline_difference": np.fmax.reduce(distance, axis=(2, 3)),
    }
