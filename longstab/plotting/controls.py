"""What the controls found, and what they would have found."""

from __future__ import annotations

from itertools import cycle
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.patches import Patch

from longstab.plotting.agreement import draw_intervals
from longstab.plotting.canvas import Canvas, expect, name_rows, title
from longstab.plotting.style import GREY, INK, MARKERS, REPRESENTATION, SAMPLING, line, plain

DASHES = "-", "--", ":", "-."


def plot_gap(ds: xr.Dataset, ax: Any) -> Any:
    """For each representation: the subjects along its deepest gap, and that gap beside the controls' gaps."""
    ds = expect(ds, "controls")
    names = ds["representation"].values
    canvas = Canvas(ax, (2, len(names)), (max(7, 1 + 2 * len(names)), 4.4), height_ratios=[3, 2])
    for m, (upper, lower) in enumerate(canvas.axes.T):
        own = ds.isel(representation=m)
        position = own["position"].values[~own["outlier"].values]
        position = position[np.isfinite(position)]
        counts, edges = np.histogram(position, int(np.clip(2 * np.sqrt(len(position)), 8, 60)))
        upper.stairs(counts, edges, fill=True, color=SAMPLING)
        upper.locator_params(axis="y", integer=True)
        upper.set_xlabel("position (SDs)")
        title(upper, names[m], f"p = {own['representation_p_value'].item():.2g}")
        for row, gaps in enumerate(own["control_gap"].transpose("control", ...).values):
            draw_intervals(lower, row, [(gaps, GREY, "o")], outer=(0, 0.95))
        lower.axvline(own["gap"].item(), color=REPRESENTATION, linewidth=1.6, label="gap")
        name_rows(lower, ds["control"].values)
        lower.tick_params(labelleft=m == 0)
        lower.set_xlabel("gap (log-likelihood ratio)")
    canvas.axes[0, 0].set_ylabel("subjects")
    canvas.legend(
        [
            Patch(color=SAMPLING, label="the data, along their deepest gap"),
            line("the data's gap", REPRESENTATION),
            line("controls: mean, middle 50%, lowest 95%", GREY, marker="o", markerfacecolor="white", markersize=5),
        ]
    )
    return canvas.result()


def plot_power(ds: xr.Dataset, ax: Any) -> Any:
    """For each share of the smaller class: how often two real classes are detected, and how well they are recovered."""
    ds = expect(ds, "controls", "power").sortby("separation")
    shares, separations = ds["share"].values, ds["separation"].values
    canvas = Canvas(ax, (1, len(shares)), (max(7, 3.4 * len(shares)), 3.4))
    looks: list[dict[str, Any]] = [
        {"color": GREY, "marker": marker, "linestyle": dashes, "markersize": 4, "linewidth": 0.9, "fillstyle": "none"}
        for _, marker, dashes in zip(ds["representation"].values, cycle(MARKERS[1:]), cycle(DASHES))
    ]
    for s, panel in enumerate(canvas.axes.flat):
        own = ds.isel(share=s)
        for recovery, look in zip(own["recovery"].transpose("representation", ...).values, looks, strict=True):
            panel.plot(separations, recovery, label="recovery", **look)
        power, error = own["power"].values, own["power_se"].values
        panel.plot(separations, power, "o-", color=INK, linewidth=2, markersize=5, label="power")
        panel.vlines(separations, power - error, power + error, color=INK, linewidth=1)
        panel.set(ylim=(min(panel.dataLim.y0, 0) - 0.04, 1.04), xlabel="separation (within-class SDs)")
        panel.locator_params(nbins=6)
        title(panel, f"classes of {shares[s]:.0%} and {1 - shares[s]:.0%}")
    canvas.axes[0, 0].set_ylabel("power, or ARI against the truth")
    names = ds["representation"].values
    keys = [line(f"recovery: {plain(name)}", **look) for name, look in zip(names, looks, strict=True)]
    canvas.legend([line("power ± Monte Carlo error", marker="o", linewidth=2, markersize=5), *keys])
    return canvas.result()
