"""The pairwise variables as images, in one order."""

from __future__ import annotations

from typing import Any

import matplotlib as mpl
import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba_array

from longstab._typing import Floats, Ints
from longstab.plotting.canvas import PALE, SMALL, Canvas, among, chosen, cluster_colour, plain, title
from longstab.plotting.curves import spread
from longstab.plotting.partition import Numbering, cluster_keys
from longstab.results import current, settings_of, sources, terms_of
from longstab.results.measures import pair_source
from longstab.statistics.pairs import weighted

MOST_CELLS = 200
MOST_SUBJECTS = 1_000
MOST_NAMED = 20


def arrange(ds: xr.Dataset) -> tuple[Ints, Ints, Floats]:
    """The subjects to show, in order; each one's most frequent label; and C (method, subject, subject).

    Subjects go by that label. Within it, the leading principal axis of their co-clustering puts like beside like.
    """
    source = pair_source(ds, settings_of(ds))
    numbering = Numbering(ds)
    pooled = np.nan_to_num(numbering.frequency)
    commonest = pooled.argmax(axis=1)
    # Even steps through a rough order give every kind of subject its share.
    picked = np.lexsort([pooled.max(axis=1), *numbering.labels, commonest])[spread(len(pooled), MOST_SUBJECTS)]
    labels, shares = commonest[picked], source.block("coclustering", picked, picked)
    together, position = np.nan_to_num(weighted(source.weights, shares), nan=0.5), np.empty(len(picked))
    for label in np.unique(labels):
        own = labels == label
        rows = together[own] - together[own].mean(axis=0)
        axis = np.linalg.eigh(rows @ rows.T)[1][:, -1]
        # An eigenvector's sign is arbitrary. The subjects that keep their label best come first.
        position[own] = axis if axis @ pooled[picked[own], label] <= 0 else -axis
    order = np.lexsort([position.round(9), labels])
    return picked[order], labels[order], shares[:, order][:, :, order]


def plot_heatmaps(ds: xr.Dataset, terms: Any, representation: str | None, ax: Any) -> Any:
    """Co-clustering and the terms of every pair, with subjects in one order."""
    ds = current(ds)
    known = "coclustering", *terms_of(ds)
    if terms is None:  # A term that was not assessed would look like no doubt.
        terms = [known[0], *(term.name for term in sources.terms(ds, settings_of(ds)))]
    terms, n, source = among("terms", terms, known), ds.sizes["subject"], pair_source(ds, settings_of(ds))
    order, commonest, shares = arrange(ds)
    matrices = dict(zip(known, (weighted(source.weights, shares), *source.terms(shares)), strict=True))
    if representation is not None:
        own = shares[chosen(ds, "representation", [representation])[0] :: ds.sizes["representation"]]
        weights = ds["clusterer_weight"].values if "clusterer" in ds.dims else np.ones(1)
        matrices |= {"coclustering": weighted(weights, own), "sampling": weighted(weights, own * (1 - own))}

    columns = 2 if len(terms) == 4 else min(len(terms), 3)
    canvas = Canvas.wrapped(ax, len(terms), columns, (max(5, 3 * columns), 3.1 if len(terms) > 1 else 5))
    for term, panel in zip(terms, canvas.axes.flat, strict=True):
        # The terms have one scale, so that they compare by eye.
        name, colours, top = (
            ("co-clustering", "Greys", 1) if term == known[0] else (f"{term} variance", "Purples", 0.25)
        )
        shades = mpl.colormaps[colours](np.linspace(0, 0.85, 40))
        scale = mpl.colors.ListedColormap(shades).with_extremes(bad="#F3E3B5")
        cells = _block_means(matrices[term])
        image = panel.imshow(cells, scale, vmin=0, vmax=top, extent=(0, n, n, 0), interpolation="nearest")
        bar = panel.figure.colorbar(image, cax=panel.inset_axes((0.2, -0.08, 0.6, 0.035)), orientation="horizontal")
        bar.set_ticks([0, top / 2, top], labels=["0", f"{top / 2:g}", f"{top:g}"], fontsize=SMALL)
        _draw_margin(panel, commonest, n)
        # A fixed aspect defeats the layout. Our own figure is sized for square panels.
        panel.set_aspect("auto" if canvas.own else "equal")
        title(panel, name if representation is None or term not in known[:2] else f"{name}, {representation}")
    if n <= MOST_NAMED:
        ids = [plain(id, 16) for id in ds.indexes["subject"][order]]
        canvas.axes[0, 0].set_yticks(np.arange(n) + 0.5, ids, fontsize=SMALL - 1)
    if canvas.own:
        canvas.legend(cluster_keys(ds, np.unique(commonest)), _note(n, bool(np.isnan(shares).any())))
    return canvas.result()


def _block_means(matrix: Floats) -> Floats:
    """A matrix small enough to see. A block's mean leaves out pairs never evaluated, and a subject with itself."""
    if len(matrix) <= MOST_CELLS:
        return matrix
    # Blocks of two or more, so that each holds a pair.
    starts = np.linspace(0, len(matrix), min(MOST_CELLS, len(matrix) // 2), endpoint=False).astype(int)
    known = ~np.isnan(matrix) & ~np.eye(len(matrix), dtype=bool)
    total, count = (
        np.add.reduceat(np.add.reduceat(each, starts, axis=0), starts, axis=1)
        for each in (np.where(known, matrix, 0), known * 1.0)
    )
    return np.divide(total, count, out=np.full(total.shape, np.nan), where=count > 0)


def _draw_margin(ax: Axes, labels: Ints, n: int) -> None:
    """A strip of the clusters' colours down the left side."""
    strip = to_rgba_array([cluster_colour(label) for label in labels])[:, None]
    ax.imshow(strip, extent=(-0.05 * n, -0.015 * n, n, 0), interpolation="nearest")
    ax.set(xlim=(-0.05 * n, n), ylim=(n, 0), xticks=[], yticks=[])
    ax.tick_params(length=0)
    ax.spines[:].set(visible=True, color=PALE)


def _note(n: int, unevaluated: bool) -> str:
    lines = [f"{n:,} subjects, by their most frequent label."]
    if n > MOST_CELLS:
        among = f" among {MOST_SUBJECTS:,} that stand for all" if n > MOST_SUBJECTS else ""
        lines.append(f"A cell is the mean of a block of pairs{among}.")
    if unevaluated:
        lines.append("Sand: never evaluated.")
    return " ".join(lines)
