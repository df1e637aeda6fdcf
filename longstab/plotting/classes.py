"""All classes' mean curves on one axis."""

from __future__ import annotations

from itertools import compress
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.patches import Patch

from longstab._typing import Floats
from longstab.api import curves
from longstab.plotting.canvas import Canvas, chosen
from longstab.plotting.curves import Outcome, name_times, shaping
from longstab.plotting.style import GREY, cluster_colour, dot, line, plain
from longstab.results import kind, settings_of, with_fits, with_subjects
from longstab.results.text import percent

MOST_COLUMNS = 3
MEAN_POINTS = 12


class _Band(NamedTuple):
    low: Floats  # cluster, outcome, grid
    high: Floats
    meaning: str | None


def plot_classes(
    ds: xr.Dataset, representation: str | None, outcomes: Any, level: float, observed: bool, ax: Any, **own: object
) -> Any:
    """One representation's class curves and bands, with a panel for each outcome."""
    ds = with_fits(ds) if kind(ds) == "model" else with_subjects(ds)
    settings, m = settings_of(ds), chosen(ds, "representation", representation)[0]
    name, panels = str(ds["representation"].values[m]), chosen(ds, "outcome", outcomes)
    changes = list(compress(("centred", "normalised"), shaping(settings.representations[name])))
    mean, band = ds["class_curve"].values[m], _band(ds, m, level, own)
    has_curves = not np.isnan(mean).all()
    # The values as they were observed are not on the scale of centred or normalised curves.
    observed = kind(ds) != "model" and (not has_curves or (observed and not changes))
    if not (has_curves or observed):
        raise ValueError(f"The features of {name!r} stand for no curve, and this model has no data to show instead.")

    canvas = _canvas(ax, len(panels))
    for outcome, panel in zip(panels, canvas.axes.flat, strict=False):
        grid = ds["grid_time"].values[outcome]
        for cluster, curve in enumerate(mean[:, outcome]):
            colour, ends = cluster_colour(cluster), (band.low[cluster, outcome], band.high[cluster, outcome])
            panel.fill_between(grid, *ends, where=~np.isnan(curve), color=colour, alpha=0.2, linewidth=0, label="band")
            panel.plot(grid, curve, color=colour, linewidth=2, label=f"cluster {cluster}")
        if observed:
            _draw_means(panel, Outcome(ds, settings.schema.y[outcome]), m, joined=not has_curves)
        scale = f" ({', '.join(changes)})" if changes and has_curves else ""
        panel.set(xlabel=plain(settings.schema.time_label), ylabel=plain(settings.schema.y[outcome], 40) + scale)
        name_times(panel, settings.schema, grid)

    shares = ds["class_share"].values[m]
    keys: list[Any] = [
        line(f"cluster {cluster} ({percent(share)})", cluster_colour(cluster), linewidth=2)
        for cluster, share in enumerate(shares)
    ]
    if observed:
        weighted = ", weighted by posterior" if len(shares) > 1 and ds["model_posterior"][m].notnull().any() else ""
        keys.append(dot(f"observed mean{weighted}", GREY, markersize=4))
    if band.meaning and has_curves:
        keys.append(Patch(color=GREY, alpha=0.25, linewidth=0, label=band.meaning))
    notes = [f"Representation: {plain(name)}."] if ds.sizes["representation"] > 1 else []
    if observed and has_curves and np.ptp(ds["n_visits"].values):
        notes.append("Means are of those who were seen, so dropout can part them from the curves.")
    canvas.legend(keys, " ".join(notes) if notes and canvas.own else None)
    return canvas.result()


def _canvas(ax: Any, count: int) -> Canvas:
    """Side by side, or in one column if they are many."""
    if count > MOST_COLUMNS:
        return Canvas(ax, (count, 1), (7, 1 + 2.4 * count))
    return Canvas(ax, (1, count), (max(7, 4 * count), 4.4))


def _band(ds: xr.Dataset, m: int, level: float, own: dict[str, object]) -> _Band:
    """The confidence band where there is one, or else the replicates' spread."""
    blank = np.full(ds["class_curve"].shape[1:], np.nan)
    if ds["log_likelihood"][m].notnull():
        frame = curves(ds, None, str(ds["representation"].values[m]), level, None, **own)
        low, high = (frame[end].to_numpy().reshape(blank.shape) for end in ("low", "high"))
        if not np.isnan(low).all():
            return _Band(low, high, f"pointwise {100 * level:g}% confidence band,\ntaking k and the model as true")
    if "class_curve_low" in ds:
        low, high = ds["class_curve_low"].values[m], ds["class_curve_high"].values[m]
        return _Band(low, high, "95% of the replicates' curves;\nnot a confidence band")
    return _Band(blank, blank, None)


def _draw_means(ax: Axes, data: Outcome, m: int, joined: bool) -> None:
    """Each class's mean at each time, or in bins of time that hold equal numbers of visits.

    Under the model, means weighted by posterior follow the class's curve, where those by label lie too far apart.
    """
    rows = ~data.ds["outlier"].values[data.owner]
    time, y, owner = data.curves.time[rows], data.curves.y[rows], data.owner[rows]
    bins, times = pd.factorize(time, sort=True)
    if len(times) > 2 * MEAN_POINTS:
        bins = np.searchsorted(np.quantile(time, np.arange(1, MEAN_POINTS) / MEAN_POINTS), time)
    labels = data.ds["labels"].values[m, owner]
    for cluster, membership in enumerate(data.membership(m).T):
        weights, seen = membership[owner], np.unique(bins[labels == cluster])
        total, *sums = (np.bincount(bins, weights * values)[seen] for values in (1, time, y))
        look: dict[str, Any] = {"linestyle": "-" if joined else "", "markeredgecolor": "white", "markeredgewidth": 0.6}
        ax.plot(*sums / total, marker="o", markersize=5, color=cluster_colour(cluster), label="observed", **look)
