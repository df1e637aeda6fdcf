"""Checks on one fit: BIC, entropy, nearly empty clusters, and association with something that should not matter."""

from __future__ import annotations

import numpy as np
from scipy.special import entr

from longstab._typing import Bools, Floats, Ints

# A cluster is nearly empty below this many subjects, or below this share of the mean cluster size.
FEWEST_SUBJECTS = 3
SMALLEST_SHARE = 0.05
HIGH_ASSOCIATION = 0.1
FAIRLY_STABLE = 0.75  # The mean Jaccard index from which a cluster counts as repeatable.


def bic(log_likelihood: Floats | float, n_parameters: Floats | float, n_subjects: int) -> Floats:
    """The Bayesian information criterion: lower is better. As in lcmm and Mplus, n is the number of subjects."""
    return -2 * log_likelihood + n_parameters * np.log(n_subjects)


def relative_entropy(posterior: Floats) -> Floats:
    """From 0, if ``posterior[..., subject, cluster]`` is flat, to 1 if it leaves no doubt. NaN for one cluster."""
    n, k = posterior.shape[-2:]
    return 1 - entr(posterior).sum(axis=(-2, -1)) / (n * np.log(k) or np.nan)


def nearly_empty(sizes: Ints) -> Bools:
    """Which clusters of these sizes (..., cluster) are too small to be called stable."""
    return sizes < np.maximum(FEWEST_SUBJECTS, SMALLEST_SHARE * sizes.mean(axis=-1, keepdims=True))


def rank_association(partitions: Ints, values: Floats | Ints) -> Floats:
    """The share of the variance in the values' ranks that each partition explains, less what chance explains.

    This is the adjusted R² of a one-way analysis of the ranks. It averages zero over shuffled labels.
    """
    _, level, ties = np.unique(values, return_inverse=True, return_counts=True)
    n = len(values)
    ranks = (np.cumsum(ties) - (ties + n) / 2)[level]
    association = np.zeros(len(partitions))
    for m, labels in enumerate(partitions):
        sizes = np.bincount(labels)
        used = np.count_nonzero(sizes)
        if len(ties) > 1 and used < n:
            explained = np.sum(np.bincount(labels, ranks) ** 2 / np.maximum(sizes, 1)) / (ranks @ ranks)
            association[m] = 1 - (1 - explained) * (n - 1) / (n - used)
    return association


def is_high(association: Floats, n: int, k: int) -> Bools:
    """Whether an association is both sizeable and four standard deviations above chance."""
    return (association >= HIGH_ASSOCIATION) & (association * (n - k) > 4 * np.sqrt(2 * (k - 1)))
