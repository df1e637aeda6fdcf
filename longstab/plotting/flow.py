"""How subjects move between the partitions of representations, or of clusterers."""

from __future__ import annotations

from itertools import pairwise
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.colors import to_rgba

from longstab._checks import check_choice
from longstab._typing import Floats, Ints
from longstab.parameters import FAILED
from longstab.plotting.canvas import INK, SMALL, Canvas, chosen, cluster_colour, plain
from longstab.plotting.partition import Numbering, cluster_keys, shown
from longstab.results import current, settings_of
from longstab.results.partition import recommended
from longstab.results.text import listed, percent
from longstab.statistics import adjusted_rand, align, cross_tabulate

HALF_WIDTH = 0.04
BACKING = {"facecolor": "white", "alpha": 0.7, "linewidth": 0, "pad": 1}
# As shares of the subjects: the space between all the blocks of a column, and the room that a label needs.
GAPS, LABELLED = 0.15, 0.05


def plot_flow(ds: xr.Dataset, representations: Any, across: str | None, ax: Any) -> Any:
    """The reference partitions side by side, joined by ribbons as wide as the subjects that they carry."""
    ds = current(ds)
    if across is None:
        by_clusterer = representations is None and ("clusterer" in ds.dims or settings_of(ds).given_labels)
        across = "clusterer" if by_clusterer else "representation"
    check_choice("across", across, ["representation", "clusterer"])
    if across == "representation":
        ds, rows, note = shown(ds, "all" if representations is None else representations)
        names, labels = ds["representation"].values[rows].tolist(), ds["labels"].values[rows]
    else:
        name = recommended(ds, representations).representation
        names, labels, note = (_clusterers if "clusterer" in ds.dims else _rivals)(ds, name)
    canvas = Canvas(ax, (1, 1), (max(7, 2 * len(names)), 3.8))
    _draw_flow(canvas.result(), names, labels, ds.sizes["cluster"])
    canvas.legend(cluster_keys(ds), note)
    return canvas.result()


def _clusterers(ds: xr.Dataset, representation: str) -> tuple[list[str], Ints, str]:
    labels = Numbering(ds).labels[chosen(ds, "representation", representation)[0] :: ds.sizes["representation"]]
    return ds["clusterer"].values.tolist(), labels, f"Each on {plain(representation)}."


def _rivals(ds: xr.Dataset, representation: str) -> tuple[list[str], Ints, str]:
    """The result's own partition comes second, between the two that are closest to it."""
    fitted = ds["rival_status"].values != FAILED if "rival_status" in ds else np.zeros(0, bool)
    if not fitted.any():
        raise ValueError("This result has one clusterer and no rivals. Run longstab.stability with clusterer='all'.")
    settings, own = settings_of(ds), ds["labels"].sel(representation=representation).values
    order = np.flatnonzero(fitted)[np.argsort(-adjusted_rand(ds["rival_labels"].values[fitted], own), kind="stable")]
    labels = ds["rival_labels"].values[order]
    align(labels, own, ds.sizes["cluster"])
    pairs = zip(ds["rival"].values[order], ds["rival_representation"].values[order], strict=True)
    names = [f"{rival} on {name}" for rival, name in pairs]
    clusterer = settings.model.short_name if settings.model.models_visits else settings.clusterer.type
    names.insert(1, "your labels" if settings.given_labels else f"{clusterer} on {representation}")
    failed = "" if fitted.all() else f" {listed(ds['rival'].values[~fitted])} failed."
    return names, np.insert(labels, 1, own, axis=0), f"The others were fitted once, on all subjects.{failed}"


def _draw_flow(axes: Axes, names: list[str], labels: Ints, k: int) -> None:
    n, sizes = labels.shape[1], np.array([np.bincount(row, minlength=k) for row in labels])
    gap = GAPS * n / (k - 1)
    tops = sizes.cumsum(axis=1) - sizes + np.arange(k) * gap
    for x, (top, size) in enumerate(zip(tops, sizes, strict=True)):
        axes.bar(x, size, 2 * HALF_WIDTH, top, color=[cluster_colour(c) for c in range(k)], zorder=2)
        side, align = (1, "left") if x == len(names) - 1 else (-1, "right")
        middle = top + size / 2
        apart = np.diff(middle, prepend=-np.inf, append=np.inf)
        for c in np.flatnonzero(np.maximum(size + gap, np.minimum(apart[:-1], apart[1:])) >= LABELLED * n):
            at = x + side * 1.6 * HALF_WIDTH, middle[c]
            axes.text(*at, f"{size[c]:,}", ha=align, va="center", fontsize=SMALL, color=INK, bbox=BACKING)
    for x, (left, right) in enumerate(pairwise(labels)):
        _draw_ribbons(axes, x, cross_tabulate(right, left, k=k), tops[x], tops[x + 1])
        ari = adjusted_rand(right, left)
        words = f"{percent(np.mean(left != right))} move, ARI {ari:z.2f}"
        axes.text(x + 0.5, -0.03 * n, words, ha="center", va="bottom", fontsize=SMALL, color=INK)
    axes.set_xticks(range(len(names)), [plain(name, 80, 22) for name in names])
    axes.set(xlim=(-0.35, len(names) - 0.65), ylim=((1.01 + GAPS) * n, -0.1 * n), yticks=[])
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)


def _draw_ribbons(ax: Axes, x: int, table: Ints, left: Floats, right: Floats) -> None:
    """``table`` counts subjects by their cluster on the left and on the right. Those that move are drawn darker."""
    starts = left[:, None] + table.cumsum(axis=1) - table
    ends = right + table.cumsum(axis=0) - table
    along = np.linspace(0, 1, 25)
    xs, eased = x + HALF_WIDTH + along * (1 - 2 * HALF_WIDTH), along**2 * (3 - 2 * along)
    outlines, colours = [], []
    for a, b in sorted(zip(*np.nonzero(table), strict=True), key=lambda pair: pair[0] != pair[1]):
        edge = starts[a, b] + (ends[a, b] - starts[a, b]) * eased
        outlines.append(np.column_stack([np.append(xs, xs[::-1]), np.append(edge, edge[::-1] + table[a, b])]))
        colours.append(to_rgba(cluster_colour(a), 0.16 if a == b else 0.55))
    ax.add_collection(PolyCollection(outlines, facecolors=colours, linewidths=0))
