"""The variables of a result of `external`."""

from __future__ import annotations

import xarray as xr

from longstab.auxiliary import dependence

# Keyed by dimensions.
MEANINGS = {
    "": {
        "preferred": "classes, continuous, both, neither or undecided",
        "n_used": "subjects compared",
        "n_missing_outcome": "subjects left out for a missing outcome",
        "n_event_before_landmark": "subjects left out for an event at or before the landmark",
        "n_censored_before_landmark": "subjects left out for censoring at or before the landmark",
        "n_missing_covariates": "subjects left out for a missing covariate",
        "n_outliers": "subjects left out as outliers of the stability result",
    },
    "subject": {
        "weight": "survey weight",
        "fold": "fold in which the subject is held out; -1 if it is not compared",
        "time_at_risk": "from the landmark to the event or to censoring; NaN if the subject is not compared",
        "event": "code of the cause that ended follow-up; 0 if it was censored",
    },
    "representation subject": {"labels": "the partition whose clusters' times to the event are compared"},
    "representation": {
        "representation_preferred": "the preference from this representation alone",
        "gap": "subjects thin out between every two clusters; a screen, not a calibrated test",
        "axis_share": "share of the variance of the leading discriminant score that lies between the clusters",
        "labels_p_value": "of the test that the labels add nothing to a linear function of the scores",
        "overall_p_value": "of the score test that the outcome does not differ between the clusters; see corrected",
        "corrected": "whether effect is corrected for misclassification, which needs posterior probabilities",
        **dependence.MEANINGS,
        "label_support": "share of replicates whose labels predict better than the axis and the covariates alone",
        "n_failed_replicates": "replicates whose labels are not used because their fit failed",
    },
    "representation model": {
        "loss": "mean held-out loss",
        "gain": "fall in the loss from that of the covariates alone",
        "gain_se": "standard error of the gain",
        "advantage": "gain of the classes less the gain of this model",
        "advantage_se": "standard error of the advantage",
    },
    "representation replicate": {"boot_gain": "gain of the classes under the replicate's labels"},
    "representation cluster": {"cluster_size": "subjects compared in the reference cluster"},
    "representation cluster level": {
        "outcome_mean": "mean, share of the level, or events of the cause per unit of time"
    },
    "representation cluster contrast": {
        "effect": "adjusted difference in means, log odds ratio or log hazard ratio against cluster 0; see corrected",
        "effect_se": "its standard error; see carries_fit_error",
        "effect_total_se": "effect_se, with effect_label_sd in quadrature unless it carries the fit's error",
        "effect_label_sd": "SD of the uncorrected effect over the replicates' labels",
        "uncorrected_effect": "the effect with the labels taken as true",
        "uncorrected_se": "its standard error with the labels taken as known",
        "uncorrected_total_se": "root sum of squares of uncorrected_se and effect_label_sd",
    },
    "representation baseline cluster": {
        "baseline_count": "subjects with a value",
        "baseline_mean": "mean, or share of the level",
        "baseline_sd": "SD within the cluster",
        "baseline_label_sd": "SD of the mean over the replicates' labels",
    },
    "representation baseline": {"baseline_difference": "largest standardised difference between two clusters"},
}


def in_shape(result: xr.Dataset) -> xr.Dataset:
    """With the dimension ``representation``, even after one was selected."""
    return result if "representation" in result.dims else result.expand_dims("representation")
