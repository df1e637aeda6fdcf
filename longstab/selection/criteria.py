"""Criteria of one fit, from its likelihood and its posterior probabilities."""

from __future__ import annotations

from typing import Any

import numpy as np

from longstab._typing import Floats, Ints
from longstab.statistics import diagnostics


def information_criteria(log_likelihood: Any, n_parameters: Any, n_subjects: int) -> dict[str, Any]:
    """AIC, BIC and Sclove's (1987) sample-size adjusted BIC, of numbers or arrays."""
    return {
        "aic": -2 * log_likelihood + 2 * n_parameters,
        "bic": diagnostics.bic(log_likelihood, n_parameters, n_subjects),
        "sabic": -2 * log_likelihood + n_parameters * np.log((n_subjects + 2) / 24),
    }


def likelihood_criteria(
    log_likelihood: float, n_parameters: float, posterior: Floats, weights: Floats
) -> dict[str, Any]:
    """Those, ICL and relative entropy, from ``posterior[subject, cluster]`` of the fitted subjects."""
    criteria = information_criteria(log_likelihood, n_parameters, len(posterior))
    return criteria | {
        "log_likelihood": log_likelihood,
        "n_parameters": n_parameters,
        "icl": criteria["bic"] - 2 * np.sum(weights * np.log(posterior.max(axis=1))),
        "entropy": diagnostics.relative_entropy(posterior),
    }


def classification_criteria(posterior: Floats, labels: Ints, shares: Floats) -> dict[str, Floats]:
    """Each cluster's average posterior probability of assignment, and its odds of correct classification."""
    k = posterior.shape[1]
    own = np.take_along_axis(posterior, labels[:, None], axis=1)[:, 0]
    # An empty cluster has no APPA, and one without any doubt has infinite odds.
    with np.errstate(divide="ignore", invalid="ignore"):
        appa = np.bincount(labels, own, k) / np.bincount(labels, minlength=k)
        return {"appa": appa, "occ": appa / (1 - appa) * (1 - shares) / shares}
