"""Observed trajectories, by representation and cluster."""

from __future__ import annotations

from typing import Any

import numpy as np
import xarray as xr
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.patches import Patch

from longstab._typing import Bools, Floats, Ints
from longstab.plotting.canvas import Canvas, chosen, title
from longstab.plotting.curves import Outcome, means_key
from longstab.plotting.style import GREY, INK, SMALL, cluster_colour, line, plain
from longstab.results import with_subjects

MOST_CLUSTERS = 8
# Past this many points in a panel, a vector file holds its lines as an image.
VECTOR_POINTS = 1_500
STYLES: dict[str, dict[str, Any]] = {
    "subject": {"linewidth": 0.7, "alpha": 0.45},
    "ambiguous": {"color": INK, "linewidth": 0.6, "alpha": 0.6, "linestyle": (0, (4, 2))},
    "outlier": {"color": INK, "linewidth": 1.2, "linestyle": ":"},
}


def plot_trajectories(
    ds: xr.Dataset, representations: Any, clusters: Any, outcome: str | None, max_subjects: int, ax: Any
) -> Any:
    """Observed trajectories and mean curves: a row for each representation, a column for each cluster."""
    ds = with_subjects(ds)
    if not isinstance(max_subjects, int | np.integer) or max_subjects < 1:
        raise ValueError(f"max_subjects must be a whole number of at least 1, not {max_subjects!r}.")
    rows, data = chosen(ds, "representation", representations), Outcome(ds, outcome)
    columns = chosen(ds, "cluster", clusters)[: MOST_CLUSTERS if clusters is None else None]
    size = max(7, 1.2 + 1.5 * len(columns)), 1.1 + (1.6 if len(rows) > 1 else 2.4) * len(rows)
    canvas = Canvas(ax, (len(rows), len(columns)), size)
    # One order for all panels, so that the representations show the same subjects as far as they can.
    order = np.random.default_rng(0).permutation(np.flatnonzero(data.curves.n_visits))
    values, sampled = [], False
    for (row, column), panel in np.ndenumerate(canvas.axes):
        m, cluster = rows[row], columns[column]
        members = order[ds["labels"].values[m, order] == cluster]
        if data.is_binary:  # Lines between two values would hide one another.
            data.draw_means(panel, m, cluster)
            values.append(data.curves.y)
        else:
            values += _draw_subjects(panel, data, m, cluster, members, max_subjects)
            sampled |= len(members) > max_subjects
        values.append(_draw_cluster(panel, data, m, cluster))
    data.frame(canvas.axes, values)
    for m, panel in zip(rows, canvas.axes[:, 0], strict=True):
        panel.set_ylabel(f"{plain(ds['representation'].values[m], 18)}\n{panel.get_ylabel()}")
    keys = [
        *([means_key(ds, rows, [data.family])] if data.is_binary else _subject_keys(ds)),
        line("mean curve", GREY, linewidth=2.5),
        *([Patch(color=GREY, alpha=0.25, linewidth=0, label="95% of replicates")] if "replicate" in ds.dims else []),
        *([line("outlier", INK, linestyle=":")] if ds["outlier"].any() and not data.is_binary else []),
    ]
    notes = [f"A sample of {max_subjects} subjects stands for a larger cluster."] if sampled else []
    if len(columns) < ds.sizes["cluster"]:
        notes.append(f"{len(columns)} of {ds.sizes['cluster']} clusters are shown.")
    canvas.legend(keys, " ".join(notes) or None)
    return canvas.result()


def _subject_keys(ds: xr.Dataset) -> list[Artist]:
    ambiguous = [line("ambiguous subject", INK, linewidth=0.8, linestyle="--")] if "ambiguous" in ds else []
    return [line("subject", GREY, **STYLES["subject"]), *ambiguous]


def _sample(ambiguous: Bools, most: int) -> Ints:
    """The first members of each kind, in proportion, with at least one that is ambiguous if any is."""
    n_marked = int(np.ceil(most * ambiguous.sum() / max(len(ambiguous), most)))
    return np.concatenate([np.flatnonzero(ambiguous)[:n_marked], np.flatnonzero(~ambiguous)[: most - n_marked]])


def _draw_subjects(ax: Axes, data: Outcome, m: int, cluster: int, members: Ints, most: int) -> list[Floats]:
    """Draw them, and return the values that the range must hold: those of outliers would flatten the rest."""
    outlier, colour = data.ds["outlier"].values, cluster_colour(cluster)
    ambiguous = data.ds["ambiguous"].values[m] if "ambiguous" in data.ds else np.zeros_like(outlier)
    shown = members[_sample(ambiguous[members], most)]
    kinds = np.select([outlier[shown], ambiguous[shown]], ["outlier", "ambiguous"], "subject")
    for kind, given in STYLES.items():
        style, paths = {"color": colour, **given}, [data.observed(i) for i in shown[kinds == kind]]
        dense = sum(map(len, paths)) > VECTOR_POINTS
        ax.add_collection(LineCollection(paths, label=kind, rasterized=dense, **style), autolim=False)
        if single := [path[0] for path in paths if np.ptp(path[:, 0]) == 0]:
            ax.plot(*np.transpose(single), ".", color=style["color"], markersize=3, label="one visit")
    return [data.observed(i)[:, 1] for i in shown[kinds != "outlier"]]


def _draw_cluster(ax: Axes, data: Outcome, m: int, cluster: int) -> Floats:
    """Draw the title, the band and the mean curve, and return the last."""
    time, mean, low, high = data.class_curve(m, cluster)
    colour = cluster_colour(cluster)
    ax.fill_between(time, low, high, color=colour, alpha=0.22, linewidth=0, zorder=0.5, label="band")
    ax.plot(time, mean, color="white", linewidth=4.2, zorder=3)
    ax.plot(time, mean, color=colour, linewidth=2.4, zorder=3, label="mean curve")
    everyone = data.ds["labels"].values[m] == cluster
    doubt = f"\n{data.ds['ambiguous'].values[m, everyone].sum():,} ambiguous" if "ambiguous" in data.ds else ""
    title(ax, f"cluster {cluster}, n = {everyone.sum():,}{doubt}", SMALL)
    return mean
