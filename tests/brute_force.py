"""The definitions of the pairwise terms, written out with no regard for time or memory."""

import numpy as np


def coclustering(labels, evaluated=None):
    evaluated = np.ones(labels.shape[1:], bool) if evaluated is None else evaluated
    both = evaluated[:, :, None] & evaluated[:, None, :]
    with np.errstate(invalid="ignore"):
        return ((labels[..., :, None] == labels[..., None, :]) & both).sum(axis=1) / both.sum(axis=0)


def terms(shares, weights):
    mean = np.average(shares, axis=0, weights=weights)
    return np.average(shares * (1 - shares), 0, weights), np.average((shares - mean) ** 2, 0, weights)


def over_pairs(square):
    return np.ma.masked_invalid(square[np.triu_indices(len(square), 1)]).mean()


def over_partners(square):
    return np.ma.masked_invalid(np.where(np.eye(len(square)), np.nan, square)).mean(axis=1).filled(np.nan)
