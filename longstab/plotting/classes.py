"""All classes' mean curves on one axis."""

from __future__ import annotations

from itertools import compress
from typing import Any, NamedTuple

import numpy as np
import xarray as xr
from matplotlib.patches import Patch

from longstab._typing import Floats
from longstab.api import curves
from longstab.api.stored import Stored
from longstab.plotting.canvas import Canvas, chosen
from longstab.plotting.curves import Outcome, means_key, name_times, shaping, value_label
from longstab.plotting.style import GREY, cluster_colour, line, plain
from longstab.results import kind, settings_of, with_fits, with_subjects
from longstab.results.text import percent

MOST_COLUMNS = 3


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
    families = Stored(ds).families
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
            data = Outcome(ds, settings.schema.y[outcome])
            for cluster in range(len(mean)):
                data.draw_means(panel, m, cluster, joined=not has_curves)
        scale = f" ({', '.join(changes)})" if changes and has_curves else ""
        label = value_label(settings.schema.y[outcome], families[outcome])
        panel.set(xlabel=plain(settings.schema.time_label), ylabel=plain(label, 40) + scale)
        name_times(panel, settings.schema, grid)

    shares = ds["class_share"].values[m]
    keys: list[Any] = [
        line(f"cluster {cluster} ({percent(share)})", cluster_colour(cluster), linewidth=2)
        for cluster, share in enumerate(shares)
    ]
    if observed:
        keys.append(means_key(ds, [m], [families[outcome] for outcome in panels]))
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
