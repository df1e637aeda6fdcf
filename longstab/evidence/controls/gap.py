"""How deep a valley the subjects' density has, along the directions that separate clusters.

Normal components with one shared covariance are fitted to the features. Along a direction that separates them, the
fit has a density f. Let u be the unimodal density closest to f in Kullback–Leibler divergence: f with its valleys
levelled. The gap is Σ log f(xᵢ)/u(xᵢ) over subjects, the Neyman–Pearson statistic for f against u. It is zero when f
has one mode, however much better than a single normal f fits, so skew and heavy tails earn nothing.
"""

from __future__ import annotations

from itertools import combinations
from typing import NamedTuple

import numpy as np

from longstab._typing import Floats, Ints
from longstab.numerics.jit import helper, kernel

MAX_AXES = 12
SUBJECTS_PER_AXIS = 6  # With fewer, some direction splits any cloud cleanly.
START_AXES = 6
TRIAL_STEPS = 3
STEPS = 6  # Running EM to its end deepens chance valleys more than real ones.
RANK_TOLERANCE = 1e-10
GRID = 192
LEAST_RATIO = 0.01  # Caps what one subject at the bottom of a valley can take away.


class Gaps(NamedTuple):
    """Each panel's deepest gap, and its subjects' positions along that direction in within-component SDs."""

    gap: Floats  # panel
    position: Floats  # panel, subject
    component: Ints  # panel, subject


class _Mixtures(NamedTuple):
    """Mixtures with a shared covariance Σ, fitted to whitened scores. All lead with the dimensions panel, start."""

    shares: Floats  # component
    means: Floats  # component, axis
    slopes: Floats  # component, axis: Σ⁻¹ mean
    posterior: Floats  # component, subject
    log_likelihood: Floats


def density_gaps(features: Floats, labels: Ints, k: int) -> Gaps:
    """The gaps of a batch of panels, from ``features[panel, subject, feature]`` and ``labels[panel, subject]``.

    The search starts from the given clusters, and also from a cut across each leading principal axis, so that a
    clusterer's local optimum does not hide a gap.
    """
    scores = _whitened(features)
    members = labels[:, None, None, :] == np.arange(k)[:, None]
    from_clusters = _deepest(scores, _fit(scores, members.astype(float), STEPS))

    above = scores[:, :START_AXES] > 0
    trials = _fit(scores, np.stack([above, ~above], axis=2).astype(float), TRIAL_STEPS)
    best = trials.posterior[np.arange(len(scores)), trials.log_likelihood.argmax(axis=1)]
    from_axes = _deepest(scores, _fit(scores, best[:, None], STEPS))

    # Both searches often end at one mixture, and rounding should not choose between them.
    deeper = from_axes.gap > from_clusters.gap * (1 + 1e-6)
    return Gaps(*(np.where(deeper, a.T, b.T).T for a, b in zip(from_axes, from_clusters, strict=True)))


def _whitened(features: Floats) -> Floats:
    """Leading principal scores ``[panel, axis, subject]`` with variance 1, or 0 beyond the features' rank."""
    n = features.shape[1]
    centred = (features - features.mean(axis=1, keepdims=True)).mT
    variances, axes = np.linalg.eigh(centred @ centred.mT / n)
    leading = slice(None, -1 - int(np.clip(n // SUBJECTS_PER_AXIS, 2, MAX_AXES)), -1)
    variances, axes = variances[:, leading], axes[:, :, leading]
    real = variances > RANK_TOLERANCE * variances[:, :1]
    return (axes / np.sqrt(np.where(real, variances, np.inf))[:, None]).mT @ centred


def _fit(scores: Floats, posterior: Floats, steps: int) -> _Mixtures:
    """EM from ``posterior[panel, start, component, subject]``."""
    panels, d, n = scores.shape
    leading = posterior.shape[:3]
    identity = np.eye(leading[2])
    for _ in range(steps):
        sizes = posterior.sum(axis=-1) + 1e-12
        shares = sizes / n
        means = (posterior.reshape(panels, -1, n) @ scores.mT).reshape(*leading, d) / sizes[..., None]
        # Σ = I − M′PM for means M and shares P, so Σ⁻¹M′ = M′(I − PMM′)⁻¹. One more subject, at the total
        # covariance, keeps Σ regular.
        within = identity - means @ means.mT * (sizes / (n + 1))[..., None, :]
        slopes = np.linalg.solve(within, means)
        logits = (slopes.reshape(panels, -1, d) @ scores).reshape(posterior.shape)
        logits += (np.log(shares) - (slopes * means).sum(axis=-1) / 2)[..., None]
        largest = logits.max(axis=2, keepdims=True)
        logits -= largest
        posterior = np.exp(logits, out=logits)
        total = posterior.sum(axis=2, keepdims=True)
        posterior /= total
    spread = np.linalg.slogdet(within)[1] + np.trace(np.linalg.inv(within), axis1=-2, axis2=-1)
    log_likelihood = (largest + np.log(total)).sum(axis=(2, 3)) - n * spread / 2  # Up to a constant.
    return _Mixtures(shares, means, slopes, posterior, log_likelihood)


def _deepest(scores: Floats, mixtures: _Mixtures) -> Gaps:
    """The largest gap over the discriminants of two components, and of one against the rest.

    Every subject is projected, not only the two components' own: leaving out a middle cluster would dig a valley.
    """
    shares, means, slopes, posterior = (part[:, 0] for part in mixtures[:4])
    k = shares.shape[1]
    unit = np.eye(k)
    contrasts = np.array([unit[a] - unit[b] for a, b in combinations(range(k), 2)] + list(unit if k > 2 else []))
    directions = contrasts @ slopes
    variance = (directions * (contrasts @ means)).sum(axis=-1, keepdims=True)
    directions /= np.sqrt(np.maximum(variance, 1e-300))
    positions, centres = directions @ scores, directions @ means.mT
    gaps = np.empty(positions.shape[:2])
    _log_ratios(positions, centres, np.ascontiguousarray(shares), np.empty((4, GRID)), gaps)
    chosen = np.arange(len(gaps)), gaps.argmax(axis=1)
    return Gaps(gaps[chosen], positions[chosen], posterior.argmax(axis=1))


@kernel
def _log_ratios(positions: Floats, centres: Floats, shares: Floats, scratch: Floats, out: Floats) -> None:
    for panel in range(out.shape[0]):
        for direction in range(out.shape[1]):
            ratio = _log_ratio(positions[panel, direction], centres[panel, direction], shares[panel], scratch)
            out[panel, direction] = max(ratio, 0.0)


@helper
def _log_ratio(positions: Floats, centres: Floats, shares: Floats, scratch: Floats) -> float:
    """Σ log f/u, with f and u tabulated on a grid."""
    density, levelled = scratch[0], scratch[1]
    low = high = centres[0]
    for centre in centres:
        low, high = min(low, centre), max(high, centre)
    if high - low <= 2:  # Unit normals this close have one mode.
        return 0.0
    sd = max(1.0, 3 * (high - low) / GRID)
    step = (high - low + 6 * sd) / (GRID - 1)
    low -= 3 * sd
    mode = 0
    for g in range(GRID):
        density[g] = 1e-300
        for c in range(len(centres)):
            density[g] += shares[c] * np.exp(-(((low + g * step - centres[c]) / sd) ** 2) / 2)
        if density[g] > density[mode]:
            mode = g
    _level(density, 0, mode, 1, levelled, scratch[2], scratch[3])
    _level(density, GRID - 1, mode, -1, levelled, scratch[2], scratch[3])
    for g in range(GRID):
        levelled[g] = np.log1p((1 - LEAST_RATIO) * (density[g] / levelled[g] - 1))
    total = 0.0
    for position in positions:
        place = (position - low) / step
        if 0 <= place < GRID - 1:
            g = int(place)
            total += levelled[g] + (place - g) * (levelled[g + 1] - levelled[g])
    return total


@helper
def _level(density: Floats, end: int, mode: int, step: int, out: Floats, heights: Floats, widths: Floats) -> None:
    """Make a density rise from one end to the mode, by pooling adjacent violators."""
    top = -1
    for g in range(end, mode + step, step):
        top += 1
        heights[top], widths[top] = density[g], 1.0
        while top > 0 and heights[top - 1] > heights[top]:
            top -= 1
            width = widths[top] + widths[top + 1]
            heights[top] += (heights[top + 1] - heights[top]) * widths[top + 1] / width
            widths[top] = width
    g = end
    for block in range(top + 1):
        for _ in range(int(widths[block])):
            out[g] = heights[block]
            g += step
