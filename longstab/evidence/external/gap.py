"""Whether subjects thin out between clusters.

The direction is chosen from the subjects that are then counted, so this is a screen; `longstab.controls` is the
calibrated test.
"""

from __future__ import annotations

from itertools import combinations

import numpy as np
from scipy.special import bdtr, chdtrc

from longstab._typing import Floats, Ints
from longstab.evidence.external.scores import bends, cut_axes, principal, standardised

# Below 5 %, since every representation gets a try.
GAP_LEVEL = 0.02
TURN_LEVEL = 0.01
# A valley counts as empty if it holds no more than this share of the subjects on its emptier side.
EMPTY = 0.07


def has_gap(scores: Floats, labels: Ints) -> bool:
    """Whether every two clusters are set apart. ``scores`` are components of the curves, at their own sizes."""
    pairs = [(np.isin(labels, (a, b)), b) for a, b in combinations(np.unique(labels), 2)]
    return bool(pairs) and all(_apart(scores[pair], 1 * (labels[pair] == b)) for pair, b in pairs)


def _apart(scores: Floats, side: Ints) -> bool:
    """A valley along the discriminant, unless that comes from cutting a curved continuum.

    Along a curve the later components are harmonics of the first, from which a discriminant builds a step, and so a
    valley. Where the clusters look like two arms of a curve, the valley must therefore be empty, or show on the plain
    difference between their mean curves too.
    """
    axis, straight = (cut_axes(each, side, 2).sum(axis=1) for each in (scores, _straightened(scores, side)))
    if not (_has_valley(axis, side) and _has_valley(straight, side)):
        return False
    middle, emptier = _windows(axis, side)
    plain = scores @ (scores[side == 1].mean(axis=0) - scores[side == 0].mean(axis=0))
    return middle <= EMPTY * emptier or _has_valley(plain, side) or not _turns(scores, axis, side)


def _windows(axis: Floats, side: Ints) -> tuple[int, int]:
    """Of three equal windows, about each cluster's median and midway: the counts of the middle and the emptier side."""
    low, high = sorted(np.median(axis[side == which]) for which in (0, 1))
    left, middle, right = (np.sum(np.abs(axis - at) <= (high - low) / 6) for at in (low, (low + high) / 2, high))
    return int(middle), int(min(left, right))


def _has_valley(axis: Floats, side: Ints) -> bool:
    """Under one mode the middle expects at least as many as the emptier side, which gives a binomial test."""
    middle, emptier = _windows(axis, side)
    return bool(bdtr(middle, middle + emptier, 0.5) <= GAP_LEVEL)


def _straightened(scores: Floats, side: Ints) -> Floats:
    """The scores less their curvature along the first, as estimated within the clusters. Gaussian ones have none."""
    first = standardised(scores[:, :1])
    if not first.size:
        return scores
    curvature = bends(first[:, 0])
    fit = np.linalg.lstsq(np.column_stack([curvature, first, np.eye(2)[side]]), scores)[0]
    return scores - curvature @ fit[: curvature.shape[1]]


def _turns(scores: Floats, axis: Floats, side: Ints) -> bool:
    """Whether the other scores follow the axis one way in one cluster, and another way in the other.

    Classes with one covariance matrix do not. This is a score test of the difference in those covariances.
    """
    design = np.column_stack([np.eye(2)[side], axis])
    inward = (axis - np.bincount(side, axis)[side] / np.bincount(side)[side]) * (side - side.mean())
    whitened = principal(scores)
    others = principal(whitened - design @ np.linalg.lstsq(design, whitened)[0])[:, : whitened.shape[1] - 1]
    products = others * inward[:, None]
    # n R² of a column of ones on the products is their total's squared length, in its own empirical covariance.
    statistic = np.sum(products @ np.linalg.lstsq(products, np.ones(len(side)))[0])
    return bool(chdtrc(others.shape[1], statistic) <= TURN_LEVEL)
