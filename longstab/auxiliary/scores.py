"""The continuous rivals of a partition. Nothing here sees the outcome."""

from __future__ import annotations

import numpy as np

from longstab._typing import Floats, Ints

MOST_COMPONENTS = 8
# With this height, the indicator of one of two equal clusters has variance 1, like a score.
INDICATOR = 2.0


def principal(x: Floats) -> Floats:
    """Principal component scores of variance 1, as many as the numerical rank."""
    left, size, _ = np.linalg.svd(x - x.mean(axis=0), full_matrices=False)
    return left[:, size > 1e-7 * size.max(initial=0)] * np.sqrt(len(x))


def standardised(x: Floats) -> Floats:
    """The columns that vary, with mean 0 and variance 1."""
    x = x[:, np.ptp(x, axis=0) > 1e-12 * np.abs(x).max(axis=0)]
    return (x - x.mean(axis=0)) / x.std(axis=0)


def components(features: Floats, curves: Floats) -> Floats:
    """The leading components of the fitted curves, so that units and the choice of basis do not order them.

    Their sizes are in proportion to the curves' own. ``curves`` (feature × outcome × grid) is NaN where features
    stand for no curve; those are standardised.
    """
    present = ~np.isnan(features).all(axis=0)
    features, curves = features[:, present], curves[present]
    if curves.size and np.isfinite(curves).all():
        features = features - features.mean(axis=0)
        parts = [features @ np.linalg.qr(curve.T).R.T for curve in curves.swapaxes(0, 1)]
        features = np.hstack([part / (np.linalg.norm(part) or 1) for part in parts])
    else:
        features = standardised(features)
    leading = principal(features)[:, : np.clip(len(features) // 10, 2, MOST_COMPONENTS)]
    return leading * np.linalg.norm(leading.T @ features, axis=1)


def indicators(labels: Ints, k: int) -> Floats:
    """A centred column for each cluster."""
    member = INDICATOR * (labels[:, None] == np.arange(k))
    return member - member.mean(axis=0)


def cut_axes(scores: Floats, labels: Ints, k: int) -> Floats:
    """Fisher's discriminant scores: the k − 1 directions that the partition cuts.

    They span the regression of the cluster indicators on the scores.
    """
    scores = principal(scores)
    return principal(scores @ (scores.T @ standardised(indicators(labels, k))))[:, : k - 1]


def axis_share(scores: Floats, labels: Ints, k: int) -> float:
    """The share of the variance of the leading discriminant score that lies between the clusters."""
    correlations = principal(scores).T @ principal(indicators(labels, k)) / len(labels)
    return float(np.linalg.svd(correlations, compute_uv=False).max(initial=0) ** 2)


def tamed(scores: Floats) -> Floats:
    """Scores with the extremes drawn in. One wild subject would ruin a held-out score, though never a label."""
    tail = min(0.01, 2 / len(scores))
    return standardised(np.clip(scores, *np.quantile(scores, [tail, 1 - tail], axis=0))) if scores.size else scores


def bends(score: Floats) -> Floats:
    """What a natural cubic spline adds to a line (Hastie, Tibshirani and Friedman, 2009, equation 5.5)."""
    n_knots = 4 if len(score) < 100 else 5 if len(score) < 1000 else 7
    knots = np.unique(np.quantile(score, np.linspace(0.05, 0.95, n_knots)).round(6))
    cubes = np.maximum(score[:, None] - knots, 0) ** 3
    slopes = (cubes[:, :-1] - cubes[:, -1:]) / (knots[-1] - knots[:-1])
    basis = slopes[:, :-1] - slopes[:, -1:]
    return principal(basis - np.outer(score, score @ basis / len(score)))


def smooth_blocks(scores: Floats, axes: Floats) -> list[Floats]:
    """The columns of a smooth function of tamed scores, in the order in which a fit may take them up."""
    first, others = scores[:, :1], scores[:, 1:]
    curved = [*axes.T, *others.T[:1]]
    blocks = [first, *map(bends, first.T), axes, others, np.hstack([first[:, :0], *map(bends, curved)])]
    return [block for block in blocks if block.size]
