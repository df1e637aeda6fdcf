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

from longstab._typing import Bools, Floats, Ints
from longstab.kernels import em
from longstab.kernels.jit import helper, kernel
from longstab.kernels.lloyd import Lloyd
from longstab.kernels.samples import first_largest
from longstab.mixture.normal import Whitened
from longstab.mixture.shares import SharesPart

MAX_AXES = 12
SUBJECTS_PER_AXIS = 6  # With fewer, some direction splits any cloud cleanly.
MAX_COMPONENTS = 6  # Any gap among more classes shows between groups of them.
START_AXES = 6
SPLIT_AXES = 3
SLICE_STEPS = 8
TRIAL_STEPS = 3
STEPS = 6  # Real gaps are found by then, and further steps only deepen those of chance.
RANK_TOLERANCE = 1e-10
TIE = 1e-6  # Starts often end at one mixture, and rounding should not choose between them.
GRID = 128
LEAST_RATIO = 0.01  # Caps what one subject at the bottom of a valley can take away.


class Gaps(NamedTuple):
    """Each panel's deepest gap, and its subjects' positions along that direction in within-component SDs."""

    gap: Floats  # panel
    position: Floats  # panel, subject
    component: Ints  # panel, subject


class _Mixtures(NamedTuple):
    """Each panel's mixture with a shared covariance Σ, fitted to whitened scores."""

    shares: Floats  # panel, component
    means: Floats  # panel, component, axis
    slopes: Floats  # panel, component, axis: Σ⁻¹ mean
    labels: Ints  # panel, subject
    log_likelihood: Floats  # panel: up to a constant


def density_gaps(features: Floats, k: int) -> Gaps:
    """The gaps of a batch of panels, from ``features[panel, subject, feature]``, with 2 to ``k`` components.

    The search has its own starts, so that a clusterer's local optimum or its metric cannot hide a gap.
    """
    scores = _whitened(features)
    axes = scores[:, :START_AXES]
    # A cut at the mean finds even classes, and one in the longer tail finds a small class.
    fits = _best(scores, 2, axes > 0, axes > 1)
    even, uneven = fits
    labels = np.where((uneven.log_likelihood > even.log_likelihood + TIE)[:, None], uneven.labels, even.labels)
    for size in range(3, min(k, MAX_COMPONENTS) + 1):
        fits += _best(scores, size, _splits(scores, labels[:, None], size))
        labels = fits[-1].labels
    gap, position, component = map(np.stack, zip(*(_deepest(scores, fit) for fit in fits), strict=True))
    chosen = _first_best(gap.T), np.arange(len(scores))
    return Gaps(gap[chosen], position[chosen], component[chosen])


def _whitened(features: Floats) -> Floats:
    """Leading principal scores ``[panel, axis, subject]`` with variance 1 and positive skew; 0 beyond the rank."""
    n = features.shape[1]
    centred = np.array(features.mT, order="C")
    centred -= centred.mean(axis=2, keepdims=True)
    variances, axes = np.linalg.eigh(centred @ centred.mT / n)
    leading = slice(None, -1 - int(np.clip(n // SUBJECTS_PER_AXIS, 2, MAX_AXES)), -1)
    variances, axes = variances[:, leading], axes[:, :, leading]
    real = variances > RANK_TOLERANCE * variances[:, :1]
    scores = (axes / np.sqrt(np.where(real, variances, np.inf))[:, None]).mT @ centred
    return scores * np.where(np.vecdot(scores * scores, scores) < 0, -1, 1)[..., None]


def _first_best(values: Floats) -> Ints:
    return np.argmax(values >= values.max(axis=1, keepdims=True) - TIE, axis=1)


def _splits(scores: Floats, labels: Ints, size: int) -> Ints:
    """Starts with ``size`` components: one of those in ``labels[panel, 1, subject]`` cut in two, or slices."""
    axes = scores[:, :SPLIT_AXES]
    starts = [_slices(axes[:, 0], size)]
    for component in range(size - 1):
        inside = labels == component
        centre = (axes * inside).sum(axis=-1, keepdims=True) / np.maximum(inside.sum(axis=-1, keepdims=True), 1)
        starts.append(np.where(inside & (axes > centre), size - 1, labels))
    return np.concatenate(starts, axis=1)


def _slices(axis: Floats, size: int) -> Ints:
    """Labels ``[panel, 2, subject]`` by k-means on one axis, from equal counts and from equal widths.

    Among classes in a row, EM alone would move misplaced cuts too slowly.
    """
    places = (np.arange(size) + 0.5) / size
    low, high = axis.min(axis=1, keepdims=True), axis.max(axis=1, keepdims=True)
    centres = np.stack([np.quantile(axis, places, axis=1).T, low + (high - low) * places], axis=1)
    found = Lloyd(axis[..., None], np.ones(axis.shape)).iterate(centres[..., None], SLICE_STEPS)
    return found.labels[..., : axis.shape[1]].astype(int)


def _best(scores: Floats, k: int, *families: Bools | Ints) -> list[_Mixtures]:
    """For each family of starts, ``labels[panel, start, subject]``, try them all and go on with the best."""
    n, part = scores.shape[2], Whitened(scores.mT)
    solver = em.EMSolver([SharesPart(), part], k, np.ones((1, n)))
    blank, fits = em.one_start(SharesPart.start(k) | part.start(k)), []
    for labels in families:
        trials = solver.run_em(blank, labels=labels.astype(float), n_plain=TRIAL_STEPS - 1)
        end = solver.run_em(trials.best().parameters, n_plain=STEPS)
        shares, means, slopes, intercepts = (
            end.first[f"class_{name}"] for name in ("share", "mean", "slope", "intercept")
        )
        log_joint = slopes @ scores + (np.log(shares) + intercepts)[..., None]
        fits.append(_Mixtures(shares, means, slopes, first_largest(log_joint.mT), n * end.objective[:, 0]))
    return fits


def _deepest(scores: Floats, mixtures: _Mixtures) -> Gaps:
    """The largest gap over the discriminants of two components, and of one against the rest.

    Every subject is projected, not only the two components' own: leaving out a middle cluster would dig a valley.
    """
    shares, means, slopes = mixtures.shares, mixtures.means, mixtures.slopes
    k = shares.shape[1]
    unit = np.eye(k)
    contrasts = np.tile([unit[a] - unit[b] for a, b in combinations(range(k), 2)], (len(shares), 1, 1))
    if k > 2:
        contrasts = np.concatenate([contrasts, unit - shares[:, None]], axis=1)
    directions = contrasts @ slopes
    variance = (directions * (contrasts @ means)).sum(axis=-1, keepdims=True)
    directions /= np.sqrt(np.where(variance > RANK_TOLERANCE, variance, np.inf))
    positions, centres = directions @ scores, directions @ means.mT
    gaps = np.empty(positions.shape[:2])
    _log_ratios(positions, centres, np.ascontiguousarray(shares), np.empty((4, GRID)), gaps)
    chosen = np.arange(len(gaps)), _first_best(gaps)
    return Gaps(gaps[chosen], positions[chosen], mixtures.labels)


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
