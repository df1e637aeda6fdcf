"""Every variable of a stability result: its dimensions and its meaning."""

from __future__ import annotations

from typing import Any

import numpy as np
import xarray as xr

TERMS = ("sampling", "representation", "clusterer", "interaction")  # With one clusterer, the first two.
DOMINANT = {"representation": "dominant_fraction", "clusterer": "clusterer_dominant_fraction"}
_PAIR_SE = "standard error from sampling pairs; 0 if exact"

# Keyed by dimensions. With several clusterers, those that begin with a representation have ``clusterer`` before it.
_MEANINGS = {
    "": {
        **{f"mean_{t}_variance": f"{t} term, mean over pairs" for t in TERMS},
        **{f"mean_{t}_variance_bias": f"upward Monte Carlo bias of the mean {t} term" for t in TERMS[1:]},
        **{f"mean_{t}_variance_se": f"Monte Carlo standard error of the mean {t} term" for t in TERMS},
        **{f"mean_{t}_variance_pair_se": _PAIR_SE for t in TERMS},
        **{name: f"share of pairs whose {t} term exceeds their sampling term" for t, name in DOMINANT.items()},
        **{f"{name}_se": f"Monte Carlo standard error of the {name.replace('_', ' ')}" for name in DOMINANT.values()},
        **{f"{name}_pair_se": _PAIR_SE for name in DOMINANT.values()},
        "n_pairs": "pairs behind the dominant fraction",
        "unevaluated_fraction": "share of pairs that no replicate evaluates",
        "n_unused_rows": "input rows that hold no analysed value",
        "n_subjects": "subjects that the model was fitted to",
        "event_used": "the new subjects' events count towards their classes",
        "n_outliers": "subjects kept out of all fitting, and still assigned",
        "n_left_out": "subjects that are not analysed",
        "settings_key": "ties these variables to the settings in the attributes",
    },
    "representation subject_i subject_j": {"coclustering": "share of replicates that put the pair together"},
    "subject_i subject_j": {
        "sampling_variance": "mean over methods of C (1 - C)",
        "representation_variance": "variance over representations of C",
        "clusterer_variance": "variance over clusterers of C, once averaged over representations",
        "interaction_variance": "variance of C that neither representation nor clusterer explains alone",
        "pair_evaluations": "replicates that evaluate the pair",
    },
    "representation": {
        "representation_weight": "weight in means over representations",
        "sampling_instability": "mean over pairs of C (1 - C)",
        "restart_instability": "mean over pairs of C (1 - C) from restarts alone, unbiased",
        "recovery": "adjusted Rand index of the reference partition against the truth",
        "visits_association": "adjusted R squared of the rank of the number of visits on the clusters",
        "follow_up_association": "adjusted R squared of the rank of the length of follow-up on the clusters",
        "reference_status": "0 converged, 1 unconverged, 2 failed",
        "first_failure": "message of the first refit that failed",
        "bic": "Bayesian information criterion; lower is better",
        "entropy": "relative entropy of the posterior; 1 if no subject is in doubt",
        "n_penalised": "subjects whose visits do not determine their coefficients",
        "fit_layout": "JSON: the names and shapes in fit_parameters, and what the representation has learnt",
        "error_freedom": "degrees of freedom of the intervals; NaN without standard errors",
        "event_statistic": "score test of a link between the event and the random effects within classes",
        "event_freedom": "degrees of freedom of event_statistic",
        "event_p_value": "p-value of event_statistic; if it is small, the event may have manufactured the classes",
        "bic_gain_without_event": "without the event, the BIC of one class less the best from two up to k",
        "log_likelihood": "log-likelihood of the reference fit",
        "n_parameters": "free parameters of the reference fit",
    },
    "representation_i representation_j": {
        "between_ari": "adjusted Rand index of two reference partitions",
        "between_sampling_variance": "mean sampling term for these two representations alone",
        "between_representation_variance": "mean representation term for these two representations alone",
    },
    "clusterer": {"clusterer_weight": "weight in means over clusterers"},
    "clusterer cluster": {"matched_cluster": "the first clusterer's cluster that this one matches"},
    "representation clusterer_i clusterer_j": {
        "between_clusterer_ari": "adjusted Rand index of two reference partitions"
    },
    "rival": {
        "rival_representation": "representation on which the rival clusterer was fitted",
        "rival_status": "0 converged, 1 unconverged, 2 failed",
        "rival_moved": "subjects that the rival places otherwise than the first reference partition",
        "rival_ari": "adjusted Rand index of the rival against the first reference partition",
    },
    "rival subject": {"rival_labels": "the rival's one fit on all subjects, aligned to the first reference partition"},
    "rival cluster": {"rival_cluster_size": "subjects in the rival's cluster"},
    "subject": {
        **{f"subject_{t}_variance": f"{t} term, mean over partners" for t in TERMS},
        "n_visits": "visits with an observed outcome",
        "follow_up": "time from the first visit to the last",
        "outlier": "kept out of all fitting, and still assigned",
        "group": "code of the unit that is resampled whole",
        "stratum": "code of the stratum within which subjects are resampled",
        "weight": "survey weight, scaled to mean 1",
        "truth": "code of the known class; -1 if unknown",
        "subject_position": "the number by which observed_subject names the subject",
    },
    "representation subject": {
        "labels": "reference partition",
        "fits_no_class": "the new subject's visits are very unlikely in every class",
        "ambiguous": "no label has a frequency of 0.9 or more",
        "penalised": "the subject's visits do not determine its coefficients",
    },
    "representation subject cluster": {
        "label_frequency": "share of replicates with this label; not a posterior probability",
        "model_posterior": "posterior probability under the reference fit",
    },
    "representation cluster": {
        "cluster_size": "subjects in the reference cluster",
        "nearly_empty": "too small to be called stable",
        "class_share": "share of the class in the reference fit",
    },
    "representation replicate": {
        "ari": "adjusted Rand index against the reference partition",
        "fit_status": "0 converged, 1 unconverged, 2 failed",
    },
    "representation replicate cluster": {
        "jaccard": "Jaccard index of the reference cluster with its best match",
        "boot_class_share": "share of the class in the refit",
    },
    "representation replicate subject": {"boot_labels": "partition of the refit, aligned to the reference"},
    "replicate subject": {"boot_counts": "how often the subject was drawn"},
    "representation restart subject": {"restart_labels": "partition from other starts, aligned to the reference"},
    "representation restart": {"restart_status": "0 converged, 1 unconverged, 2 failed"},
    "representation subject feature": {"features": "features in the reference fit, padded with NaN"},
    "representation feature": {"feature_name": "name of the feature; empty for padding"},
    "grid": {"survival_time": "times at which survival is given, on the event's own scale"},
    "representation cluster grid": {"class_survival": "chance of no event since the first survival_time"},
    "outcome": {
        "short_gap": "5th percentile of the time between a subject's visits, rounded",
        "value_spread": "interquartile range of the values, rounded",
    },
    "outcome grid": {"grid_time": "times at which curves are given"},
    "representation outcome grid": {"mean_curve": "fitted curve at features of zero"},
    "representation feature outcome grid": {"feature_curve": "change in the fitted curve per unit of the feature"},
    "representation cluster outcome grid": {
        "class_curve": "mean curve of the class in the reference fit",
        "class_curve_low": "2.5th percentile over replicates; not a confidence limit",
        "class_curve_high": "97.5th percentile over replicates; not a confidence limit",
    },
    "representation replicate cluster outcome grid": {"boot_class_curve": "mean curve of the class in the refit"},
    "representation parameter": {"fit_parameters": "the reference fit, in its own coordinates"},
    "representation replicate parameter": {"boot_parameters": "the refit, aligned to the reference"},
    "representation axis parameter": {"error_axes": "independent directions of sampling error in fit_parameters"},
    "representation axis": {"error_determined": "the data determine the fit along this axis"},
    "observation": {
        "observed_time": "time of the observation",
        "observed_value": "value of the observation",
        "observed_subject": "position of its subject",
        "observed_outcome": "position of its outcome",
    },
    "left_out": {"left_out_reason": "why the subject is not analysed"},
}
DIMENSIONS = {name: tuple(dims.split()) for dims, names in _MEANINGS.items() for name in names}
MEANINGS = {name: meaning for names in _MEANINGS.values() for name, meaning in names.items()}
# Those that only several clusterers have, and those that a clusterer has only if it models an event.
CROSSED = (*(name for name in DIMENSIONS if "clusterer" in name or "interaction" in name), "matched_cluster")
EVENT = (
    "event_statistic",
    "event_freedom",
    "event_p_value",
    "bic_gain_without_event",
    "survival_time",
    "class_survival",
)
RIVALS = tuple(name for name in DIMENSIONS if name.startswith("rival_"))
OPTIONAL = (
    *("pair_evaluations", "recovery", "truth", "group", "stratum", "weight", "first_failure", "event_used"),
    *("settings_key", "fit_layout", "fit_parameters", "boot_parameters"),  # Not in format 1.
    *("bic", "error_axes", "error_determined", "error_freedom"),  # Only in a fit or a model.
    *("entropy", "n_subjects", "n_outliers", "n_left_out", "n_penalised"),  # Only in a model.
    *("short_gap", "value_spread"),  # Likewise.
    "fits_no_class",  # Only in a prediction.
    *EVENT,
    *RIVALS,
)


def is_by_method(name: str) -> bool:
    """Whether each clusterer has its own."""
    by_representation = DIMENSIONS[name][:1] in (("representation",), ("representation_i",))
    return by_representation and name not in ("representation_weight", *CROSSED)


def dimensions(name: str, crossed: bool) -> tuple[str, ...]:
    return ("clusterer",) * (crossed and is_by_method(name)) + DIMENSIONS[name]


def labelled(arrays: dict[str, Any]) -> dict[str, xr.Variable]:
    """Give arrays the dimensions and description of their names. One that is None is left out."""
    return {
        name: xr.Variable(
            dimensions(name, np.ndim(values) > len(DIMENSIONS[name])), values, {"long_name": MEANINGS[name]}
        )
        for name, values in arrays.items()
        if values is not None
    }
