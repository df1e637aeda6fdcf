"""Observed trajectories, by outcome, representation and cluster."""

from __future__ import annotations

from typing import Any

import numpy as np
import xarray as xr
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.patches import Patch

from longstab._checks import check_count
from longstab._typing import Bools, Floats, Ints
from longstab.plotting.canvas import GREY, INK, SMALL, Canvas, cluster_colour, line, plain, title
from longstab.plotting.curves import PlottedOutcome, draw_means, means_key, means_of
from longstab.plotting.partition import chosen_clusters, shown
from longstab.results import with_subjects
from longstab.results.names import cluster_names

MOST_CLUSTERS = 8
# Past this many points in a panel, a vector file holds its lines as an image.
VECTOR_POINTS = 1_500
STYLES: dict[str, dict[str, Any]] = {
    "subject": {"linewidth": 0.7, "alpha": 0.45},
    "ambiguous": {"color": INK, "linewidth": 0.6, "alpha": 0.6, "linestyle": (0, (4, 2))},
    "outlier": {"color": INK, "linewidth": 1.2, "linestyle": ":"},
}


def plot_trajectories(
    ds: xr.Dataset, representations: Any, clusters: Any, outcomes: Any, max_subjects: int, ax: Any
) -> Any:
    """Observed trajectories and mean curves: a row for each outcome and representation, a column for each cluster."""
    ds, rows, note = shown(with_subjects(ds), representations)
    check_count("max_subjects", max_subjects, 1)
    every, columns = PlottedOutcome.each(ds, outcomes), chosen_clusters(ds, clusters)
    columns = columns[: MOST_CLUSTERS if clusters is None else None]
    n_rows = len(every) * len(rows)
    size = max(7, 1.2 + 1.5 * len(columns)), 1.2 + (1.9 if n_rows > 1 else 2.3) * n_rows
    canvas = Canvas(ax, (n_rows, len(columns)), size)
    for data, block in zip(every, np.split(canvas.axes, len(every)), strict=True):
        _draw_outcome(block, data, rows, columns, max_subjects)
        if len(rows) > 1 or data is every[0]:
            _name_panels(block, ds, rows, columns)

    binary, has_lines = [data.family for data in every if data.is_binary], not all(data.is_binary for data in every)
    keys = [
        *(_subject_keys(ds) if has_lines else []),
        *([means_key(binary, bool(ds["model_posterior"][rows].notnull().any()))] if binary else []),
        line("mean curve", GREY, linewidth=2.5),
        *([Patch(color=GREY, alpha=0.25, linewidth=0, label="95% of replicates")] if "replicate" in ds.dims else []),
    ]
    notes = [note]
    if has_lines and ds["cluster_size"].values[rows][:, columns].max() > max_subjects:
        notes.append(f"A sample of {max_subjects} subjects stands for a larger cluster.")
    if any(data.is_graded for data in every):
        notes.append("Lines of grades are shifted a little, so that they do not hide one another.")
    if len(columns) < ds.sizes["cluster"]:
        notes.append(f"{len(columns)} of {ds.sizes['cluster']} clusters are shown.")
    canvas.legend(keys, *notes)
    return canvas.result()


def _draw_outcome(axes: Any, data: PlottedOutcome, rows: list[int], columns: list[int], max_subjects: int) -> None:
    # One order for all panels, so that they show the same subjects as far as they can.
    order = np.random.default_rng(0).permutation(data.ds.sizes["subject"])
    order = order[data.curves.n_visits[order] > 0]
    values = []
    for m, panels in zip(rows, axes, strict=True):
        means = means_of(data.ds, m) if data.is_binary else None
        for cluster, panel in zip(columns, panels, strict=True):
            if means:  # Lines between two values would hide one another.
                draw_means(panel, means, cluster, data.position)
                values.append(data.curves.y)
            else:
                members = order[data.ds["labels"].values[m, order] == cluster]
                values += _draw_subjects(panel, data, m, cluster, members, max_subjects)
            values.append(_draw_cluster(panel, data, m, cluster))
    data.frame(axes, values)


def _name_panels(axes: Any, ds: xr.Dataset, rows: list[int], columns: list[int]) -> None:
    names = cluster_names(ds, "cluster {}")
    for m, panels in zip(rows, axes, strict=True):
        if len(rows) > 1:
            panels[0].set_ylabel(f"{plain(ds['representation'].values[m], width=22)}\n{panels[0].get_ylabel()}")
        for cluster, panel in zip(columns, panels, strict=True):
            members = ds["labels"].values[m] == cluster
            doubt = f"{ds['ambiguous'].values[m, members].sum():,} ambiguous" if "ambiguous" in ds else ""
            title(panel, names[cluster] if m == rows[0] else "", f"n = {members.sum():,}", doubt, size=SMALL)


def _subject_keys(ds: xr.Dataset) -> list[Artist]:
    ambiguous = [line("ambiguous subject", INK, linewidth=0.8, linestyle="--")] if "ambiguous" in ds else []
    outlier = [line("outlier", INK, linestyle=":")] if ds["outlier"].any() else []
    return [line("subject", GREY, **STYLES["subject"]), *ambiguous, *outlier]


def _sample(ambiguous: Bools, most: int) -> Ints:
    """Up to `most` members to draw, ambiguous and clear in proportion, with at least one ambiguous if any is."""
    n_marked = int(np.ceil(most * ambiguous.sum() / max(len(ambiguous), most)))
    return np.concatenate([np.flatnonzero(ambiguous)[:n_marked], np.flatnonzero(~ambiguous)[: most - n_marked]])


def _draw_subjects(ax: Axes, data: PlottedOutcome, m: int, cluster: int, members: Ints, most: int) -> list[Floats]:
    """Draw a cluster's members. Returns the values that the axis must cover, which leave out outliers."""
    outlier, colour = data.ds["outlier"].values, cluster_colour(cluster)
    ambiguous = data.ds["ambiguous"].values[m] if "ambiguous" in data.ds else np.zeros_like(outlier)
    drawn = members[_sample(ambiguous[members], most)]
    kinds = np.select([outlier[drawn], ambiguous[drawn]], ["outlier", "ambiguous"], "subject")
    for kind, given in STYLES.items():
        style, paths = {"color": colour, **given}, [data.path(i) for i in drawn[kinds == kind]]
        dense = sum(map(len, paths)) > VECTOR_POINTS
        ax.add_collection(LineCollection(paths, label=kind, rasterized=dense, **style), autolim=False)
        if single := [path[0] for path in paths if np.ptp(path[:, 0]) == 0]:
            ax.plot(*np.transpose(single), ".", color=style["color"], markersize=3, label="one visit")
    return [data.observed(i)[:, 1] for i in drawn[kinds != "outlier"]]


def _draw_cluster(ax: Axes, data: PlottedOutcome, m: int, cluster: int) -> Floats:
    """Draw a cluster's band and mean curve, and return the curve."""
    time, mean, low, high = data.class_curve(m, cluster)
    colour = cluster_colour(cluster)
    ax.fill_between(time, low, high, color=colour, alpha=0.22, linewidth=0, zorder=0.5, label="band")
    ax.plot(time, mean, color="white", linewidth=4.2, zorder=3)
    ax.plot(time, mean, color=colour, linewidth=2.4, zorder=3, label="mean curve")
    return mean
