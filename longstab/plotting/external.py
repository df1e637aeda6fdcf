"""Clusters and continuous scores as explanations of an outside variable."""

from __future__ import annotations

from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes

from longstab.evidence.external.settings import ExternalSettings
from longstab.plotting.canvas import Canvas, chosen, expect, name_rows, row_heights, title
from longstab.plotting.style import GREY, INK, REPRESENTATION, SMALL, cluster_colour, cluster_keys, dot, plain

MODELS = {
    "classes": ("cluster labels", REPRESENTATION, "s"),
    "axis": ("the score they cut", GREY, "v"),
    "smooth": ("smooth scores", GREY, "^"),
    "both": ("labels and scores", INK, "D"),
}


def plot_external(ds: xr.Dataset, contrast: str | None, ax: Any) -> Any:
    """Each model's gain on held-out subjects, and each cluster's effect against cluster 0."""
    ds = expect(ds, "external")
    options, names, k = ExternalSettings.of(ds), ds["representation"].values, ds.sizes["cluster"]
    ds = ds.isel(contrast=chosen(ds, "contrast", contrast)[0])
    canvas = Canvas(ax, (1, 2), (8.6, max(2.8, 1.5 + len(names) * min(0.2 + 0.12 * max(k, 4), 2.5))))
    gains, effects = canvas.axes.flat
    for m in range(len(names)):
        own = ds.isel(representation=m)
        models = own.sel(model=list(MODELS))
        _draw_row(gains, m, models["gain"], models["gain_se"], [look[1:] for look in MODELS.values()])
        looks = [(cluster_colour(c), "o") for c in range(1, k)]
        _draw_row(effects, m, own["effect"][1:], own["effect_total_se"][1:], looks)
    for panel in gains, effects:
        panel.axvline(0, color=GREY, linewidth=0.6)
        name_rows(panel, names)
    title(gains, f"predicting {plain(options.outcome, 28)} out of sample")
    gains.set_xlabel(f"gain ({options.gain})")
    levels = f": {ds['contrast'].item()}" if options.kind in ("binary", "categorical") else ""
    title(effects, plain(f"effect on {options.outcome}{levels}", 50))
    effects.set_xlabel(f"{options.effect}, against cluster 0")
    labels = "; for an effect, that includes the uncertainty of the labels" if options.n_boot else ""
    note = f"Lines are ± one standard error{labels}."
    canvas.legend([*(dot(*look) for look in MODELS.values()), *cluster_keys(range(1, k))], note if canvas.own else None)
    return canvas.result()


def _draw_row(ax: Axes, row: int, values: xr.DataArray, errors: xr.DataArray, looks: list[Any]) -> None:
    heights = row_heights(ax, row, len(looks))
    for height, value, error, (colour, marker) in zip(heights, values.values, errors.values, looks, strict=True):
        if np.isnan(value):
            where: dict[str, Any] = {"xycoords": ax.get_yaxis_transform(), "ha": "right", "va": "center"}
            ax.annotate("no estimate", (0.98, height), color=colour, fontsize=SMALL - 1, **where)
        ax.plot(value + np.array([-error, error]), [height] * 2, color=colour, linewidth=1, label="error")
        ax.plot(value, height, marker, color=colour, markersize=5, label="estimate")
