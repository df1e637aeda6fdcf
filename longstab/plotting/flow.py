"""How subjects move between the representations' partitions."""

from __future__ import annotations

from itertools import pairwise
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.colors import to_rgba

from longstab._typing import Floats, Ints
from longstab.plotting.canvas import Canvas, chosen
from longstab.plotting.partition import cluster_keys
from longstab.plotting.style import INK, SMALL, cluster_colour, plain
from longstab.results import current
from longstab.results.text import percent
from longstab.statistics import cross_tabulate

HALF_WIDTH = 0.04
BACKING = {"facecolor": "white", "alpha": 0.7, "linewidth": 0, "pad": 1}
# As shares of the subjects: the space between all the blocks of a column, and the room that a label needs.
GAPS, LABELLED = 0.15, 0.05


def plot_flow(ds: xr.Dataset, representations: Any, ax: Any) -> Any:
    """The reference partitions side by side, joined by ribbons as wide as the subjects that they carry."""
    ds = current(ds)
    columns, n, k = chosen(ds, "representation", representations), ds.sizes["subject"], ds.sizes["cluster"]
    canvas = Canvas(ax, (1, 1), (max(6, 2 * len(columns)), 3.8))
    axes, labels, sizes = canvas.result(), ds["labels"].values[columns], ds["cluster_size"].values[columns]
    gap = GAPS * n / (k - 1)
    tops = sizes.cumsum(axis=1) - sizes + np.arange(k) * gap
    for x, (top, size) in enumerate(zip(tops, sizes, strict=True)):
        axes.bar(x, size, 2 * HALF_WIDTH, top, color=[cluster_colour(c) for c in range(k)], zorder=2)
        side, align = (1, "left") if x == len(columns) - 1 else (-1, "right")
        for c in np.flatnonzero(size + gap >= LABELLED * n):
            at = x + side * 1.6 * HALF_WIDTH, top[c] + size[c] / 2
            axes.text(*at, f"{size[c]:,}", ha=align, va="center", fontsize=SMALL, color=INK, bbox=BACKING)
    for x, (left, right) in enumerate(pairwise(labels)):
        _draw_ribbons(axes, x, cross_tabulate(right, left, k=k), tops[x], tops[x + 1])
        ari = ds["between_ari"].values[columns[x], columns[x + 1]]
        words = f"{percent(np.mean(left != right))} move, ARI {ari:z.2f}"
        axes.text(x + 0.5, -0.03 * n, words, ha="center", va="bottom", fontsize=SMALL, color=INK)
    axes.set_xticks(range(len(columns)), [plain(name, 22) for name in ds["representation"].values[columns]])
    axes.set(xlim=(-0.35, len(columns) - 0.65), ylim=((1.01 + GAPS) * n, -0.1 * n), yticks=[])
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)
    canvas.legend(cluster_keys(ds))
    return axes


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
