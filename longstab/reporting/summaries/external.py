"""The result of `external` in words."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
import xarray as xr

from longstab.auxiliary.dataset import shown
from longstab.auxiliary.external.comparison import in_shape
from longstab.auxiliary.external.decision import MODELS
from longstab.reporting.document import Audience, Block, Table
from longstab.reporting.summaries.predictors import assumption
from longstab.results.kinds import ExternalResult
from longstab.results.names import cluster_names, reference_name
from longstab.results.options import ExternalSettings
from longstab.results.text import counted, figure, listed, p_phrase, percent, unquoted
from longstab.statistics.sequential import LEVEL

_LEFT_OUT = {
    "n_missing_outcome": "without an outcome",
    "n_event_before_landmark": "with an event by the landmark",
    "n_censored_before_landmark": "censored by the landmark",
    "n_missing_covariates": "with a missing covariate",
    "n_outliers": "set aside as outliers",
}


def describe(external: ExternalResult, audience: Audience) -> Iterator[Block]:
    """The verdict, who was compared, and the tables."""
    result, options = in_shape(external.ds), external.options
    name = shown(result)
    own = result.sel(representation=name)
    clusters = f"the clusters of {name}" if result.sizes["representation"] > 1 else "the clusters"
    yield result.attrs["verdict"] + _whose(result, own)
    yield _who(result, options)
    if options.has_position:
        yield "The continuous scores include each subject's position on the continuum."
    if "overall_p_value" in own:
        how = "corrected for misclassification" if own["corrected"] else "with the labels taken as true"
        test = p_phrase(own["overall_p_value"].item())
        yield f"Do {clusters} differ in {options.name}? By a score test over all of them, {how}: {test}."
    yield Table(_gains(result, options), f"Gain out of sample ({options.gain}), with its standard error:")
    if not audience.has_tables:
        yield Table(_outcomes(own, options), f"The outcome in {clusters}:")
        yield Table(_effects(own), _effects_title(own, options))
        if result.sizes["baseline"]:
            unweighted = ", without the weights" if "weight" in result else ""
            yield Table(_baseline(own), f"Baseline means or shares (SD) in {clusters}{unweighted}:")


def _whose(result: xr.Dataset, own: xr.Dataset) -> str:
    """Where the verdict, which takes the best labels of any representation, does not hold for those that are shown."""
    alone = own["representation_preferred"].item()
    if "best_labels" not in result.attrs or alone == result["preferred"].item():
        return ""
    return (
        f" That sets the best labels ({result.attrs['best_labels']}) against the best scores of any representation. "
        f'For {own["representation"].item()} alone, the answer is "{alone}".'
    )


def _who(result: xr.Dataset, options: ExternalSettings) -> str:
    count = {name: int(result[name].max()) for name in ("n_used", *_LEFT_OUT)}
    text = f"Compared on {counted(count['n_used'], 'subject')}, with a {options.kind} outcome"
    if options.landmark is not None:
        text += f" from the landmark {options.landmark:g}"
    if options.covariates:
        text += f", adjusted for {unquoted(options.covariates)}"
    if "weight" in result:
        text += ", with survey weights"
    text += f", in {options.n_folds} folds{' of whole groups' if options.grouped else ''}."
    if lost := [f"{count[name]:,} {words}" for name, words in _LEFT_OUT.items() if count[name]]:
        text += f" Left out: {listed(lost)}."
    if failed := int(result["n_failed_replicates"].sum()):
        text += f" The labels of {counted(failed, 'failed refit')} were not used."
    if not options.n_boot:
        text += " One fit has no replicates, so it was not checked that other samples' labels predict as well."
    if options.at_first_visit:
        text += f" Read at each subject's first visit: {listed(options.at_first_visit)}."
    if options.landmark is not None and not options.landmark_checked:
        text += " An array has no times, so that its measurements precede the landmark was not checked."
    return text


def _gains(result: xr.Dataset, options: ExternalSettings) -> dict[str, list[str]]:
    cells = {"representation": result["representation"].values.tolist()}
    for model in MODELS[1:]:
        pairs = zip(*(result[name].sel(model=model).values for name in ("gain", "gain_se")), strict=True)
        cells[model] = [f"{gain:.3f} ({error:.3f})" for gain, error in pairs]
    cells["gap"] = ["yes" if gap else "no" for gap in result["gap"].values]
    if options.n_boot:
        shares = result["label_support"].values
        cells["label support"] = ["none" if np.isnan(share) else percent(share) for share in shares]
    cells["preferred"] = result["representation_preferred"].values.tolist()
    return cells


def _outcomes(result: xr.Dataset, options: ExternalSettings) -> dict[str, list[str]]:
    rate = "rate of {}" if result.sizes["level"] > 1 else "event rate"
    prefix = {"continuous": "mean {}", "survival": rate}.get(options.kind, "share of {}")
    cells = {"cluster": cluster_names(result), "n": list(map(str, result["cluster_size"].values))}
    for level, means in zip(result["level"].values, result["outcome_mean"].values.T, strict=True):
        cells[prefix.format(level)] = [figure(mean, 4) for mean in means]
    return cells


def _effects_title(result: xr.Dataset, options: ExternalSettings) -> str:
    text = (
        f"The {'adjusted ' if options.covariates else ''}{options.effect} against {reference_name(result)}, with its "
        "standard error. A cut continuum gives such differences too. The uncorrected figure takes the labels as true"
        f"{', and its error includes their spread over replicates' if options.n_boot else ''}."
    )
    if not result["corrected"]:
        return text
    return f"{text} The corrected one allows for misclassification. {assumption(result)}"


def _effects(result: xr.Dataset) -> dict[str, list[str]]:
    """The corrected effect comes first, unless its assumption fails."""
    columns = [("uncorrected", "uncorrected_effect", "uncorrected_total_se")]
    if result["corrected"]:
        columns.insert(int(result["dependence_p_value"] <= LEVEL), ("corrected", "effect", "effect_total_se"))
    rows = result[[name for _, *names in columns for name in names]].drop_sel(cluster=0, errors="ignore")
    rows = rows.stack(row=["cluster", "contrast"])
    cells = {"cluster": cluster_names(rows)}
    if result.sizes["level"] > 1:
        cells["contrast"] = list(map(str, rows["contrast"].values))
    for heading, effect, error in columns:
        pairs = zip(rows[effect].values, rows[error].values, strict=True)
        cells[heading] = [
            "not estimable" if np.isnan(value) else f"{figure(value)} ({figure(se, 2)})" for value, se in pairs
        ]
    return cells


def _baseline(result: xr.Dataset) -> dict[str, list[str]]:
    cells = {"": result["baseline"].values.tolist()}
    for cluster, heading in zip(result["cluster"].values, cluster_names(result, "cluster {}"), strict=True):
        pairs = zip(
            *(result[name].sel(cluster=cluster).values for name in ("baseline_mean", "baseline_sd")), strict=True
        )
        cells[heading] = [f"{figure(mean, 4)} ({figure(sd)})" for mean, sd in pairs]
    cells["difference in SDs"] = [
        "" if np.isnan(value) else f"{value:.2f}" for value in result["baseline_difference"].values
    ]
    return cells
