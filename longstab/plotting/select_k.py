"""The criteria for the number of clusters."""

from __future__ import annotations

from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.patches import Patch

from longstab.plotting.canvas import Canvas, expect, title
from longstab.plotting.curves import spread
from longstab.plotting.style import GREY, INK, PALE, REPRESENTATION, dot, line

LOOKS: dict[str, dict[str, Any]] = {
    "bic": {"color": INK, "marker": "o"},
    "icl": {"color": GREY, "marker": "s", "linestyle": "--"},
    "ari": {"color": REPRESENTATION, "marker": "D"},
}
CONTINUUM: dict[str, Any] = {"color": INK, "linestyle": ":", "linewidth": 1.2}
RING: dict[str, Any] = {"markersize": 10, "markerfacecolor": "none", "linestyle": ""}


def plot_select_k(ds: xr.Dataset, ax: Any) -> Any:
    """For each representation: BIC and ICL over k, and below them the stability beside that of the controls."""
    ds = expect(ds, "select_k")
    names, ks = ds["representation"].values, ds["k"].values
    likelihood, controlled = bool(ds["bic"].notnull().any()), "control_ari" in ds and ds["control_ari"].size > 0
    canvas = Canvas(ax, (1 + likelihood, len(names)), (max(7, 1 + 2 * len(names)), 2.8 + 1.8 * likelihood))
    for m, column in enumerate(canvas.axes.T):
        own = ds.isel(representation=m)
        if likelihood:
            if "continuum_bic" in own and own["continuum_bic"].notnull():
                column[0].axhline((own["continuum_bic"] - own["bic"].min()).item(), label="continuum", **CONTINUUM)
            for criterion in "bic", "icl":
                _draw(column[0], own[criterion] - own[criterion].min(), own["best_k"].sel(criterion=criterion).item())
        _draw(column[-1], own["ari"], own["best_k"].sel(criterion="relative_stability").item())
        if controlled:
            panels = own["control_ari"].stack(each=("control", "panel"))
            low, high = panels.min("each").values, panels.max("each").values
            column[-1].bar(ks, high - low, 0.45, low, color=PALE, edgecolor=PALE, label="controls")
        for panel in column:
            panel.set_xticks(ks[spread(len(ks), 8)])
            panel.set_xlim(ks.min() - 0.5, ks.max() + 0.5)
        column[-1].set(xlabel="k", ylim=(min(column[-1].dataLim.y0, 0) - 0.05, 1.08))
        title(column[0], names[m])
    canvas.axes[0, 0].set_ylabel("excess over the lowest")
    canvas.axes[-1, 0].set_ylabel("mean ARI")
    shown = {"BIC": "bic", "ICL": "icl", "stability": "ari"} if likelihood else {"stability": "ari"}
    keys: list[Any] = [line(label, markersize=4, **LOOKS[name]) for label, name in shown.items()]
    keys += [line("BIC of the continuum", **CONTINUUM)] if "continuum_bic" in ds and ds["continuum_bic"].count() else []
    keys += [Patch(color=PALE, label="range of panels without classes")] if controlled else []
    canvas.legend([*keys, dot("the criterion's choice", **RING)])
    return canvas.result()


def _draw(ax: Axes, values: xr.DataArray, best: float) -> None:
    ks, look = values["k"].values, LOOKS[str(values.name)]
    ax.plot(ks, values.values, markersize=4, linewidth=1.2, label=values.name, **look)
    if np.any(ks == best):
        ax.plot(best, values.values[ks == best], marker="o", color=look["color"], label="choice", **RING)
