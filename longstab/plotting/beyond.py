"""Beyond the fitted sample: two cohorts' curves, and one subject's forecast."""

from __future__ import annotations

from typing import Any

import numpy as np
import xarray as xr
from matplotlib.patches import Patch

from longstab.api.forecasting import filter_of, forecast
from longstab.api.prediction import checked, read_new
from longstab.api.stored import FittedModels
from longstab.panel.times import scaled_times
from longstab.plotting.canvas import GREY, INK, Canvas, across, chosen, cluster_colour, dot, line
from longstab.plotting.curves import name_times, name_values
from longstab.plotting.partition import cluster_labels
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


def plot_forecast(
    ds: xr.Dataset,
    new_data: object,
    times: Any,
    representation: str,
    level: float,
    ax: Any,
    use_event: bool,
    **columns: Any,
) -> Any:
    """One subject's visits, the classes' curves with their probabilities, and the band ahead."""
    stored = FittedModels(ds)
    new, settings = read_new([stored], new_data, use_event, **columns), stored.settings
    if new.n_subjects != 1:
        raise ValueError(f"plot_forecast shows one subject, and these data hold {new.n_subjects:,}. Select its rows.")
    known = filter_of(stored, representation, checked([stored], new, check=False), "plot_forecast").observe_all()
    grid, curves = stored.ds["grid_time"].values, stored.ds["class_curve"].values[stored.names.index(representation)]
    if times is None and new.unused_rows.get("missing outcome", 0) == 0:
        times = known.time[0] + np.linspace(0, np.ptp(grid) / 3, 25)
    times = times if times is None else np.sort(scaled_times(times, new.schema))
    ahead = forecast(ds, new_data, times, representation, level, use_event, **columns)

    canvas = Canvas.wrapped(ax, len(grid), min(len(grid), 2), (7, 3.6))
    for outcome, (panel, visits) in enumerate(zip(canvas.axes.flat, new.outcomes, strict=True)):
        rows = ahead.iloc[np.array_split(np.arange(len(ahead)), len(grid))[outcome]]
        panel.fill_between(rows["time"], rows["low"], rows["high"], color=GREY, alpha=0.25, linewidth=0)
        if len(rows) == 1:
            panel.errorbar(
                rows["time"], rows["estimate"], np.abs(rows[["low", "high"]].T - rows["estimate"]), color=GREY
            )
        for cluster, (curve, chance) in enumerate(zip(curves[:, outcome], known.posterior[0], strict=True)):
            if not settings.fitted_families[outcome].per:  # A rate is on another scale than the subject's counts.
                reached = grid[outcome] <= rows["time"].max() + np.ptp(grid) / 20
                panel.plot(
                    grid[outcome, reached], curve[reached], color=cluster_colour(cluster), linewidth=0.7 + 1.8 * chance
                )
        panel.plot(rows["time"], rows["estimate"], "--", color=INK, marker="_" if len(rows) == 1 else "")
        panel.plot(visits.time, visits.y, "o", color=INK, markersize=4)
        panel.set(xlabel=across(panel, settings.schema.time_label), ylabel=across(panel, settings.schema.y[outcome]))
        name_times(panel, settings.schema, np.sort([*visits.time, *rows["time"]]))
        if settings.schema.y_low:  # A band or a curve may run far beyond any value that was ever seen.
            seen = [settings.schema.y_low[outcome], settings.schema.y_high[outcome], *visits.y, *rows["estimate"]]
            panel.set_ylim(np.clip(panel.get_ylim(), min(seen) - np.ptp(seen) / 20, max(seen) + np.ptp(seen) / 20))
    keys: list[Any] = [
        line(f"{label} (probability {chance:.2f})", cluster_colour(cluster), linewidth=0.7 + 1.8 * chance)
        for cluster, (label, chance) in enumerate(zip(cluster_labels(ds), known.posterior[0], strict=True))
    ]
    band = Patch(color=GREY, alpha=0.25, linewidth=0, label=f"{100 * level:g}% prediction interval")
    canvas.legend([*keys, dot("visits so far"), line("forecast", linestyle="--"), band])
    return canvas.result()
