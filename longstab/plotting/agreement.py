"""ARI and Jaccard indices over replicates, beside those of panels without classes."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes

from longstab._typing import Floats, Ints
from longstab.plotting.canvas import (
    GREY,
    INK,
    MARKERS,
    Canvas,
    among,
    cluster_colour,
    dot,
    expect,
    line,
    name_rows,
    plain,
    row_heights,
    title,
)
from longstab.plotting.partition import Numbering, cluster_keys, method_labels
from longstab.results import by_clusterer, current, settings_of
from longstab.results.evidence import given_evidence

TITLES = {"ari": "adjusted Rand index", "jaccard": "Jaccard index, by cluster"}
Interval = tuple[Floats, str, str]  # values, colour, marker


def plot_agreement(ds: xr.Dataset, controls: xr.Dataset | None, indices: Any, ax: Any) -> Any:
    """How well the replicates agree with the reference partition, and how well they do in the continuous controls."""
    ds = current(ds)
    indices = among("indices", indices, TITLES)
    if controls is not None:
        controls = expect(given_evidence(ds, controls=controls)["controls"], "controls", "control_ari")
    names, k = method_labels(ds), ds.sizes["cluster"]
    note = "Grey, without classes: each control panel's mean (for Jaccard, of its weakest cluster)." * bool(controls)
    if controls and "clusterer" in ds.dims and not any(_is_run_with(controls, m) for m in by_clusterer(ds).values()):
        controls, note = None, "The controls were run with another clusterer, and are not shown."
    kinds = [] if controls is None else controls["control"].values.tolist()
    height = 1.4 + len(names) * min(0.2 + 0.1 * (k + len(kinds)), 2.5)
    canvas = Canvas(ax, (1, len(indices)), (max(5.5, 4.3 * len(indices)), max(height, 2.6)))
    for index, panel in zip(indices, canvas.axes.flat, strict=True):
        for row, intervals in enumerate(_rows(ds, controls, index)):
            draw_intervals(panel, row, intervals)
        name_rows(panel, names)
        panel.tick_params(labelleft=index == indices[0] or not canvas.own)
        panel.set_xlim(min(panel.dataLim.x0, 0) - 0.03, 1.03)
        panel.locator_params(axis="x", nbins=6)
        title(panel, f"support: {TITLES[index]}" if settings_of(ds).given_labels else TITLES[index])
    keys = [dot("mean"), line("middle 50%", linewidth=3), line("middle 80% of replicates", linewidth=1)]
    keys += cluster_keys(ds) if "jaccard" in indices else []
    canvas.legend([*keys, *_control_keys(kinds)], note if canvas.own else "")
    return canvas.result()


def _rows(ds: xr.Dataset, controls: xr.Dataset | None, index: str) -> Iterator[list[Interval]]:
    """For each method. Among several clusterers, the controls stand beside the one that they were run with."""
    for member, matched in zip(by_clusterer(ds).values(), Numbering(ds).clusters, strict=True):
        other = "clusterer" in ds.dims and controls is not None and not _is_run_with(controls, member)
        for name, values in zip(member["representation"].values, member[index].values, strict=True):
            yield [*_of_data(values, matched), *_of_controls(None if other else controls, index, name)]


def _is_run_with(controls: xr.Dataset, member: xr.Dataset) -> bool:
    return settings_of(controls).clusterer == settings_of(member).clusterer


def _of_data(values: Floats, matched: Ints) -> list[Interval]:
    if values.ndim == 1:
        return [(values, INK, "o")]
    return [(each, cluster_colour(cluster), "o") for cluster, each in enumerate(values.T[matched.argsort()])]


def _of_controls(controls: xr.Dataset | None, index: str, name: str) -> list[Interval]:
    if controls is None or name not in controls.indexes["representation"]:
        return []
    values = controls[f"control_{index}"].sel(representation=name)
    return [(each, GREY, MARKERS[1 + c]) for c, each in enumerate(values.transpose("control", ...).values)]


def _control_keys(kinds: Any) -> list[Any]:
    return [
        dot(f"{plain(kind)} control", GREY, MARKERS[1 + c], markerfacecolor="white") for c, kind in enumerate(kinds)
    ]


def draw_intervals(ax: Axes, row: int, intervals: list[Interval], outer: tuple[float, float] = (0.1, 0.9)) -> None:
    """Within one row, for each set of values: its ``outer`` quantiles, its middle half, and its mean."""
    heights = row_heights(ax, row, len(intervals))
    for height, (values, colour, marker) in zip(heights, intervals, strict=True):
        if len(known := values[~np.isnan(values)]):
            for levels, width in (outer, 1), ((0.25, 0.75), 3):
                ends = np.quantile(known, levels)
                ax.plot(ends, [height] * 2, color=colour, linewidth=width, solid_capstyle="butt", label="interval")
            face = "white" if colour == GREY else colour
            ax.plot(known.mean(), height, marker, color=colour, markerfacecolor=face, markersize=5, label="mean")
