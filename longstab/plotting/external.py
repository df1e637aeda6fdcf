"""Clusters and continuous scores as explanations of an outside variable."""

from __future__ import annotations

from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes

from longstab.auxiliary.external.dataset import in_shape
from longstab.plotting.canvas import Canvas, across, chosen, expect, name_rows, row_heights, title
from longstab.plotting.partition import cluster_keys
from longstab.plotting.style import GREY, INK, REPRESENTATION, SMALL, cluster_colour, dot, plain
from longstab.results.kinds import ExternalResult
from longstab.results.names import cluster_names
from longstab.results.text import listed
from longstab.statistics.sequential import LEVEL

MODELS = {
    "classes": ("cluster labels", REPRESENTATION, "s"),
    "axis": ("the score they cut", GREY, "v"),
    "smooth": ("smooth scores", GREY, "^"),
    "both": ("labels and scores", INK, "D"),
}
# By legend: the effect, its error and its marker.
EFFECTS = {
    "corrected": ("effect", "effect_total_se", "o"),
    "uncorrected": ("uncorrected_effect", "uncorrected_total_se", "X"),
}


def plot_external(ds: xr.Dataset, contrast: str | None, ax: Any) -> Any:
    """Each model's gain on held-out subjects, and each cluster's effect against cluster 0."""
    ds = in_shape(expect(ds, "external"))
    options, names, k = ExternalResult.of(ds).options, ds["representation"].values, ds.sizes["cluster"]
    ds = ds.isel(contrast=chosen(ds, "contrast", contrast)[0])
    canvas = Canvas(ax, (1, 2), (8.6, max(2.8, 1.5 + len(names) * min(0.2 + 0.12 * max(2 * k - 2, 4), 2.5))))
    gains, effects = canvas.axes.flat
    for m in range(len(names)):
        own = ds.isel(representation=m)
        models = own.sel(model=list(MODELS))
        _draw_row(gains, m, models["gain"], models["gain_se"], [look[1:] for look in MODELS.values()])
        shown = [EFFECTS[name] for name in _kinds(own)]
        values, errors = (xr.concat([own[each[j]][1:] for each in shown], "kind").T for j in (0, 1))
        _draw_row(effects, m, values, errors, [(cluster_colour(c), each[2]) for c in range(1, k) for each in shown])
    for panel in gains, effects:
        panel.axvline(0, color=GREY, linewidth=0.6)
        name_rows(panel, names)
    effects.tick_params(labelleft=not canvas.own)
    outcome = (
        (options.event or f"the event (time: {options.outcome})") if options.kind == "survival" else options.outcome
    )
    title(gains, f"predicting {outcome} out of sample")
    gains.set_xlabel(f"gain ({options.gain})")
    levels = f": {ds['contrast'].item()}" if options.kind in ("binary", "categorical") else ""
    is_cause = options.kind == "survival" and ds.sizes["level"] > 1
    title(effects, f"effect on {ds['contrast'].item() if is_cause else outcome}{levels}")
    effects.set_xlabel(across(effects, f"{options.effect}, against {cluster_names(ds, 'cluster {}')[0]}"))
    note = "Lines are ± one standard error."
    if fails := [plain(name) for m, name in enumerate(names) if _fails(ds.isel(representation=m))]:
        note += f" For {listed(fails, 2)} the correction's assumption fails, and neither effect is unbiased."
    keys = [dot(name, INK, marker) for name, (*_, marker) in EFFECTS.items() if ds["corrected"].any() or marker != "o"]
    keys = [*(dot(*look) for look in MODELS.values()), *cluster_keys(ds, range(1, k)), *keys]
    canvas.legend(keys, note if canvas.own else "")
    return canvas.result()


def _fails(own: xr.Dataset) -> bool:
    return bool(own["corrected"] and own["dependence_p_value"] <= LEVEL)


def _kinds(own: xr.Dataset) -> list[str]:
    """The kinds of effect that one representation has, in the order of the plot's rows."""
    return list(EFFECTS)[:: -1 if _fails(own) else 1] if own["corrected"] else ["uncorrected"]


def _draw_row(ax: Axes, row: int, values: xr.DataArray, errors: xr.DataArray, looks: list[Any]) -> None:
    heights = row_heights(ax, row, len(looks))
    for height, value, error, (colour, marker) in zip(
        heights, values.values.flat, errors.values.flat, looks, strict=True
    ):
        if np.isnan(value):
            where: dict[str, Any] = {"xycoords": ax.get_yaxis_transform(), "ha": "right", "va": "center"}
            ax.annotate("no estimate", (0.98, height), color=colour, fontsize=SMALL - 1, **where)
        ax.plot(value + np.array([-error, error]), [height] * 2, color=colour, linewidth=1, label="error")
        ax.plot(value, height, marker, color=colour, markersize=5, label="estimate")
