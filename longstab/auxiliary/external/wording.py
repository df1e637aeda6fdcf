"""The result of `external` in words."""

from __future__ import annotations

import numpy as np
import xarray as xr

from longstab.auxiliary.dataset import shown
from longstab.auxiliary.dependence import LEVEL, caveat
from longstab.auxiliary.external.dataset import in_shape
from longstab.auxiliary.external.decision import MODELS
from longstab.results import kind, own_settings
from longstab.results.names import cluster_names, reference_name
from longstab.results.options import ExternalSettings
from longstab.results.text import counted, figure, listed, percent, table, unquoted

VERDICTS = {
    "no signal": "Neither the clusters nor the continuous scores clearly predict {outcome} out of sample. That is no "
    "evidence for classes, and none against them.",
    "no gap": "Continuous scores predict {outcome} at least as well as the clusters, and no gap separates all the "
    "clusters. Differences in {outcome} between them are what cutting a continuum gives, and no evidence of subtypes.",
    "threshold": "The clusters predict {outcome} better than smooth scores do, but no gap separates all the clusters. "
    "A steep change along a continuum, overlapping classes and too large a k all look like this, so it is no "
    "evidence of subtypes.",
    "scores add": "The clusters are set apart, but continuous scores predict {outcome} better, and the labels add "
    "little to them. This outcome does not support treating the clusters as subtypes.",
    "each adds": "The clusters are set apart and add to what continuous scores say about {outcome}, but the scores "
    "matter within clusters too. Labels alone would lose information.",
    "too close": "The clusters are set apart, but as predictors of {outcome} their labels and the score they cut "
    "cannot be told apart. These data do not decide between them.",
    "labels move": "The reference clusters predict {outcome} better than the score they cut, but the labels of most "
    "replicates do not. The advantage rests on one partition.",
    "classes": "The clusters are set apart and predict {outcome} better than the score they cut{repeated}, "
    "and smooth scores add little. This supports classes as a description of this outcome; it "
    "does not prove that they are distinct kinds.",
}
_LEFT_OUT = {
    "n_missing_outcome": "without an outcome",
    "n_event_before_landmark": "with an event by the landmark",
    "n_censored_before_landmark": "censored by the landmark",
    "n_missing_covariates": "with a missing covariate",
    "n_outliers": "set aside as outliers",
}


def verdict(reason: str, settings: ExternalSettings) -> str:
    outcome = "the outcome" if settings.outcome == "outcome" else settings.outcome
    repeated = ", under the labels of most replicates too" if settings.n_boot else ""
    return VERDICTS[reason].format(outcome=outcome, repeated=repeated)


def describe(result: xr.Dataset) -> str:
    """Put a result of `longstab.external` into words: the verdict, who was compared, and the tables."""
    if kind(result) != "external":
        raise ValueError(f"This needs a result of longstab.external, but the Dataset is from {kind(result)}.")
    result = in_shape(result)
    name = shown(result)
    own = result.sel(representation=name)
    lines = [result.attrs["verdict"] + _whose(result, own), _who(result)]
    unit = own_settings(result, ExternalSettings).gain
    lines += ["", f"Gain out of sample ({unit}), with its standard error:", *_gains(result)]
    lines += ["", f"The outcome in the clusters of {name}:", *_outcomes(own)]
    lines += ["", _effects_title(own), *_effects(own)]
    if result.sizes["baseline"]:
        lines += ["", f"Baseline means or shares (SD) in the clusters of {name}:", *_baseline(own)]
    return "\n".join(lines)


def _whose(result: xr.Dataset, own: xr.Dataset) -> str:
    """Where the verdict, which takes the best labels of any representation, does not hold for those that are shown."""
    alone = own["representation_preferred"].item()
    if "best_labels" not in result.attrs or alone == result["preferred"].item():
        return ""
    return (
        f" That sets the best labels ({result.attrs['best_labels']}) against the best scores of any representation. "
        f'For {own["representation"].item()} alone, the answer is "{alone}".'
    )


def _who(result: xr.Dataset) -> str:
    options, count = (
        own_settings(result, ExternalSettings),
        {name: int(result[name].max()) for name in ("n_used", *_LEFT_OUT)},
    )
    text = f"Compared on {counted(count['n_used'], 'subject')}, with a {options.kind} outcome"
    if options.landmark is not None:
        text += f" from the landmark {options.landmark:g}"
    if options.covariates:
        text += f", adjusted for {unquoted(options.covariates)}"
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


def _gains(result: xr.Dataset) -> list[str]:
    cells = {"representation": result["representation"].values.tolist()}
    for model in MODELS[1:]:
        pairs = zip(*(result[name].sel(model=model).values for name in ("gain", "gain_se")), strict=True)
        cells[model] = [f"{gain:.3f} ({error:.3f})" for gain, error in pairs]
    cells["gap"] = ["yes" if gap else "no" for gap in result["gap"].values]
    if own_settings(result, ExternalSettings).n_boot:
        shares = result["label_support"].values
        cells["label support"] = ["none" if np.isnan(share) else percent(share) for share in shares]
    cells["preferred"] = result["representation_preferred"].values.tolist()
    return table(cells)


def _outcomes(result: xr.Dataset) -> list[str]:
    prefix = {"continuous": "mean {}", "survival": "event rate"}.get(
        own_settings(result, ExternalSettings).kind, "share of {}"
    )
    cells = {"cluster": cluster_names(result), "n": list(map(str, result["cluster_size"].values))}
    for level, means in zip(result["level"].values, result["outcome_mean"].values.T, strict=True):
        cells[prefix.format(level)] = [figure(mean, 4) for mean in means]
    return table(cells)


def _effects_title(result: xr.Dataset) -> str:
    options = own_settings(result, ExternalSettings)
    text = (
        f"The {'adjusted ' if options.covariates else ''}{options.effect} against {reference_name(result)}, with its "
        "standard error. A cut continuum gives such differences too. The uncorrected figure takes the labels as true"
        f"{', and its error includes their spread over replicates' if options.n_boot else ''}."
    )
    if not result["corrected"]:
        return text
    test = (result[name].item() for name in ("dependence_p_value", "dependence_variable", "carries_fit_error"))
    return f"{text} The corrected one allows for misclassification. {caveat(*test)}"


def _effects(result: xr.Dataset) -> list[str]:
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
    return table(cells)


def _baseline(result: xr.Dataset) -> list[str]:
    cells = {"": result["baseline"].values.tolist()}
    for cluster, heading in zip(result["cluster"].values, cluster_names(result, "cluster {}"), strict=True):
        pairs = zip(
            *(result[name].sel(cluster=cluster).values for name in ("baseline_mean", "baseline_sd")), strict=True
        )
        cells[heading] = [f"{figure(mean, 4)} ({figure(sd)})" for mean, sd in pairs]
    cells["difference in SDs"] = [f"{value:.2f}" for value in result["baseline_difference"].values]
    return table(cells)
