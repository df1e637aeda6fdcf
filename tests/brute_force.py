"""The definitions of the pairwise terms, written out with no regard for time or memory."""

import numpy as np


def coclustering(labels, evaluated=None):
    evaluated = np.ones(labels.shape[-2:], bool) if evaluated is None else evaluated
    both = evaluated[:, :, None] & evaluated[:, None, :]
    with np.errstate(invalid="ignore"):
        return ((labels[..., :, None] == labels[..., None, :]) & both).sum(axis=-3) / both.sum(axis=0)


def terms(shares, weights, clusterer_weights=None):
    """Sampling and representation; with the weights of clusterers, clusterer and interaction too."""
    if clusterer_weights is None:
        mean = np.average(shares, axis=0, weights=weights)
        return np.average(shares * (1 - shares), 0, weights), np.average((shares - mean) ** 2, 0, weights)

    def over_both(values):
        return np.average(np.average(values, 0, clusterer_weights), 0, weights)

    mean = over_both(shares)
    representation = np.average((np.average(shares, 0, clusterer_weights) - mean) ** 2, 0, weights)
    clusterer = np.average((np.average(shares, 1, weights) - mean) ** 2, 0, clusterer_weights)
    interaction = over_both((shares - mean) ** 2) - representation - clusterer
    return over_both(shares * (1 - shares)), representation, clusterer, interaction


def over_pairs(square):
    return np.ma.masked_invalid(square[np.triu_indices(len(square), 1)]).mean()


def over_partners(square):
    return np.ma.masked_invalid(np.where(np.eye(len(square)), np.nan, square)).mean(axis=1).filled(np.nan)
