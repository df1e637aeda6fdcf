"""Where a model misses its data: a row of four panels for each outcome."""

from __future__ import annotations

from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.patches import Patch
from scipy.special import ndtri

from longstab.api.misfit import LEVEL, SERIAL, SPREAD, Moments, periods, sampled_residuals
from longstab.api.residuals import Residuals
from longstab.api.stored import FittedModels
from longstab.plotting.canvas import GREY, PALE, Canvas, across, chosen, cluster_colour, cluster_marker, dot, title
from longstab.plotting.curves import name_times
from longstab.plotting.partition import cluster_labels, shown
from longstab.results import with_subjects

FEWEST = 5  # Visits behind a point.
MOST_LAG = 5


def _target(ax: Axes, low: float, middle: float, high: float) -> None:
    ax.axhspan(low, high, color=PALE, alpha=0.6, linewidth=0)
    ax.axhline(middle, color=GREY, linewidth=0.8)


def _over_time(level: Axes, spread: Axes, found: Residuals) -> None:
    period, times = periods(found.visits.curves.time)
    k = len(found.by_class)
    for cluster, (scores, weights) in enumerate(zip(found.by_class, found.membership, strict=True)):
        moments = Moments.of(scores, weights, period)
        seen = moments.size >= FEWEST
        mean, sd, count = (each[seen] for each in moments)
        at = times[seen] + 0.012 * np.ptp(times) * (cluster - (k - 1) / 2)
        style: dict[str, Any] = {"color": cluster_colour(cluster), "marker": cluster_marker(cluster), "markersize": 3.5}
        level.errorbar(at, mean, 1.96 * sd / np.sqrt(count), linewidth=1, elinewidth=0.6, **style)
        spread.errorbar(at, sd, 1.96 * sd / np.sqrt(2 * count), linewidth=1, elinewidth=0.6, **style)
    _target(level, -LEVEL, 0, LEVEL)
    if found.predicted is not None:
        _target(spread, np.exp(-SPREAD), 1, np.exp(SPREAD))
    for ax, label in (level, "mean score"), (spread, "SD of the scores"):
        ax.set(xlabel=across(ax, found.visits.schema.time_label), ylabel=label)
        name_times(ax, found.visits.schema, times)


def _tails(ax: Axes, found: Residuals) -> None:
    reach = min(-ndtri(2 / (len(found.overall) + 4)), 3.3)
    normal = np.linspace(-reach, reach, 41)
    for cluster, (scores, weights) in enumerate(zip(found.by_class, found.membership, strict=True)):
        if weights.sum() >= FEWEST:
            order = np.argsort(scores)
            places = ndtri(np.clip((np.cumsum(weights[order]) - weights[order] / 2) / weights.sum(), 1e-9, 1 - 1e-9))
            known = normal[np.abs(normal) <= -ndtri(1 / weights.sum())]
            ax.plot(known, np.interp(known, places, scores[order]), color=cluster_colour(cluster), linewidth=1.3)
    ax.axline((0, 0), slope=1, color=GREY, linewidth=0.8, zorder=1)
    ax.set(xlabel="normal quantile", ylabel="score")


def _serial(ax: Axes, found: Residuals) -> None:
    subject = found.visits.curves.subject
    for cluster, (scores, weights) in enumerate(zip(found.by_class, found.membership, strict=True)):
        lags, correlations = [], []
        for lag in range(1, min(MOST_LAG + 1, len(subject))):
            if (pairs := weights[lag:] * (subject[lag:] == subject[:-lag])).sum() >= 4 * FEWEST:
                (earlier, both), (_, later) = np.cov(scores[:-lag], scores[lag:], aweights=pairs)
                lags.append(lag)
                correlations.append(both / np.sqrt(earlier * later + 1e-100))
        ax.plot(lags, correlations, color=cluster_colour(cluster), marker=cluster_marker(cluster), markersize=3.5)
    if found.predicted is not None:
        _target(ax, -SERIAL, 0, SERIAL)
    ax.set(xlabel="visits apart", ylabel="correlation of scores", xticks=range(1, MOST_LAG + 1))


def plot_fit(ds: xr.Dataset, representation: str | None, outcomes: Any, ax: Any, **own: object) -> Any:
    """See ``ds.longstab.plot_fit``."""
    ds, (m, *_), note = shown(with_subjects(ds), representation)
    stored, rows = FittedModels(ds, **own), chosen(ds, "outcome", outcomes)
    found = sampled_residuals(stored, stored.names[m])
    canvas = Canvas(ax, (len(rows), 4), (10, 0.6 + 2.4 * len(rows)))
    for j, panels in zip(rows, canvas.axes, strict=True):
        _over_time(panels[0], panels[1], found[j])
        _tails(panels[2], found[j])
        _serial(panels[3], found[j])
        for panel, aspect in zip(panels, ("Level", "Spread", "Tails", "Serial pattern"), strict=True):
            title(panel, f"{aspect} of {found[j].visits.name}" if len(found) > 1 else aspect)
    keys = [dot(label, cluster_colour(c), cluster_marker(c)) for c, label in enumerate(cluster_labels(ds))]
    meaning = "A score is a visit's place in its prediction from earlier visits, in SDs."
    if found[0].predicted is None:
        meaning = "A score is a value less its class's curve, in SDs. The method does not model their spread or order."
    canvas.legend([*keys, Patch(color=PALE, label="too small to matter")], meaning, note)
    return canvas.result()
