"""Gross outliers: subjects that a wide gap parts from everyone else, and that are too few to be a class.

A long tail has no such gap, however far it reaches, so it is left alone.
"""

from __future__ import annotations

import numpy as np

from longstab._typing import Bools, Floats, Ints
from longstab.panel import Curves, Panel

LEAST_SUBJECTS = 10
MOST_ALIKE, MOST_SCATTERED = 0.02, 0.1  # Shares of the subjects.
SPIKE_GAP, TIME_GAP, LEVEL_GAP = 3, 3, 10
N_BINS, N_TYPICAL = 20, 100_000


def _residuals(curves: Curves, by_column: bool) -> tuple[Floats, Ints]:
    """Values less the median at about their time, and a number for that time."""
    step = len(curves.y) // N_TYPICAL + 1
    some = curves.rows(np.arange(0, curves.n_subjects, step)) if step > 1 else np.arange(len(curves.y))
    edges = np.unique(curves.time[some])
    if len(edges) > N_BINS and curves.grid is None:
        count = min(N_BINS, len(some) // LEAST_SUBJECTS + 1)
        edges = np.unique(np.quantile(curves.time[some], np.arange(count) / count, method="lower"))
    bins = np.maximum(np.searchsorted(edges, curves.time, side="right") - 1, 0)
    order = some[np.argsort(bins[some], kind="stable")]
    parts = np.split(order, np.flatnonzero(np.diff(bins[order])) + 1)

    def medians(values: Floats) -> Floats:
        return np.array([np.median(values[part]) for part in parts])

    times = medians(curves.time)
    residuals = curves.y - np.interp(curves.time, times, medians(curves.y))
    if not by_column:  # Between two classes a median jumps about. One within subjects does not.
        levels = np.bincount(curves.subject, residuals, curves.n_subjects) / np.maximum(curves.n_visits, 1)
        residuals -= np.interp(curves.time, times, medians(residuals - np.repeat(levels, curves.n_visits)))
        return residuals, bins
    # An array's columns may have units of their own.
    spreads = np.array([np.quantile(np.abs(residuals[part]), 0.8) for part in parts])
    return residuals / np.where(spreads > 0, spreads, np.inf)[bins], bins


def _peak(values: Floats, starts: Ints, counts: Ints) -> tuple[Floats, Floats, Ints]:
    """Each subject's highest value, how far it stands above the next, and its row."""
    top = np.maximum.reduceat(values, starts)
    tops = np.flatnonzero(values == np.repeat(top, counts))
    row, others = tops[np.searchsorted(tops, starts)], values.copy()
    others[row] = -np.inf
    return top, np.where(counts > 1, top - np.maximum.reduceat(others, starts), 0), row


def _beyond_gap(scores: Floats, gap: float, most: int) -> Bools:
    """The most subjects, up to `most`, whose scores are `gap` times all the others' and ten times the usual."""
    ranked = -np.sort(-scores)
    usual = np.median(scores[scores > 1e-9 * ranked[most]]) if ranked[most] > 0 else np.inf
    gaps = np.flatnonzero((ranked[:most] > gap * ranked[1 : most + 1]) & (ranked[:most] > 10 * usual))
    return scores >= (ranked[gaps[-1]] if len(gaps) else np.inf)


def _screen(curves: Curves, by_column: bool) -> Bools:
    seen, outlier = curves.n_visits > 0, np.zeros(curves.n_subjects, bool)
    if (n := int(seen.sum())) < LEAST_SUBJECTS:
        return outlier
    residuals, bins = _residuals(curves, by_column)
    starts, counts, alike = curves.offsets[:-1][seen], curves.n_visits[seen], max(1, int(MOST_ALIKE * n))
    (high, above, high_row), (low, below, low_row) = (_peak(sign * residuals, starts, counts) for sign in (1, -1))
    # A steep line stands out at both ends, and a typo at one.
    spike = np.where(counts > 2, np.abs(above - below), above)
    # The fewer the visits, the less that works, so such subjects' large scores must not hide the others' typos.
    flagged = np.zeros(n, bool)
    for peers in counts > 0, counts > 2, counts > 3:
        if np.count_nonzero(peers) >= n / 2:
            flagged |= _beyond_gap(spike * peers, SPIKE_GAP, alike)
    # More than a few are typos only if each is a lone value, and they are scattered over time.
    many = _beyond_gap(spike, SPIKE_GAP, max(alike, int(MOST_SCATTERED * n)))
    when = bins[np.where(high > low, high_row, low_row)[many]]
    lone = np.all((high + low)[many] < 1.5 * spike[many]) and np.mean(counts[many] > 2 if many.any() else 0) > 0.5
    if lone and np.bincount(when).max() <= max(alike, len(when) / 2):
        flagged |= many
    flagged &= high + low > np.max((high + low)[~flagged])  # Others rise as far, only with more visits on the way.
    level = np.where(flagged, 0, np.maximum(high, low))
    # A mistyped time would stretch every basis, and decide the slope.
    remote = np.maximum.reduceat(np.abs(curves.time - np.median(curves.time)), starts)
    outlier[seen] = flagged | _beyond_gap(level, LEVEL_GAP, alike) | _beyond_gap(remote, TIME_GAP, alike)
    return outlier


def find_outliers(panel: Panel) -> Bools:
    """Which subjects have a gross outlier in any outcome."""
    return np.any([_screen(curves, panel.schema.layout == "array") for curves in panel.outcomes], axis=0)
