"""Beyond the fitted sample: two cohorts' curves, and one subject's forecast."""

from __future__ import annotations

from typing import Any

import xarray as xr

from longstab.plotting.canvas import Canvas, across, chosen
from longstab.plotting.curves import name_times, name_values
from longstab.plotting.partition import cluster_labels
from longstab.plotting.style import GREY, cluster_colour, line
from longstab.results.kinds import Replication
from longstab.results.text import percent


def plot_replication(ds: xr.Dataset, outcomes: Any, ax: Any) -> Any:
    """Both cohorts' class curves on one axis, with a panel for each outcome."""
    settings, panels = Replication.of(ds).settings, chosen(ds, "outcome", outcomes)
    canvas = Canvas.wrapped(ax, len(panels), min(len(panels), 2), (7, 3.6))
    for outcome, panel in zip(panels, canvas.axes.flat, strict=True):
        grid = ds["grid_time"].values[outcome]
        for curves, style in zip(ds["class_curve"].values[:, :, outcome], ("-", "--"), strict=True):
            for cluster, curve in enumerate(curves):
                panel.plot(grid, curve, style, color=cluster_colour(cluster), linewidth=2)
        panel.set_xlabel(across(panel, settings.schema.time_label))
        name_times(panel, settings.schema, grid)
        name_values(panel, settings, outcome, 34)
    keys = [
        line(f"{label} ({percent(first)}, then {percent(second)})", cluster_colour(cluster), linewidth=2)
        for cluster, (label, first, second) in enumerate(
            zip(cluster_labels(ds), *ds["class_share"].values, strict=True)
        )
    ]
    for cohort, size, style in zip(ds["cohort"].values, ds["n_subjects"].values, ("-", "--"), strict=True):
        keys.append(line(f"{cohort} cohort (n = {size:,})", GREY, linestyle=style))
    canvas.legend(keys)
    return canvas.result()
