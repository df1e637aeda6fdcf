"""The evidence beside a fit: the results of `select_k`, `controls` and `external`."""

from __future__ import annotations

from itertools import cycle
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.patches import Patch

from longstab.auxiliary.external.comparison import in_shape
from longstab.plotting.agreement import draw_intervals
from longstab.plotting.canvas import (
    GREY,
    INK,
    MARKERS,
    PALE,
    REPRESENTATION,
    SAMPLING,
    SMALL,
    Canvas,
    across,
    chosen,
    cluster_colour,
    dot,
    expect,
    line,
    name_rows,
    plain,
    row_heights,
    title,
)
from longstab.plotting.curves import spread
from longstab.plotting.partition import cluster_keys
from longstab.results.kinds import ExternalResult
from longstab.results.names import cluster_names
from longstab.results.text import listed
from longstab.statistics.sequential import LEVEL

LOOKS: dict[str, dict[str, Any]] = {
    "bic": {"color": INK, "marker": "o"},
    "icl": {"color": GREY, "marker": "s", "linestyle": "--"},
    "ari": {"color": REPRESENTATION, "marker": "D"},
}
CONTINUUM: dict[str, Any] = {"color": INK, "linestyle": ":", "linewidth": 1.2}
RING: dict[str, Any] = {"markersize": 10, "markerfacecolor": "none", "linestyle": ""}

DASHES = "-", "--", ":", "-."

MODELS = {
    "classes": ("cluster labels", REPRESENTATION, "s"),
    "axis": ("the score they cut", GREY, "v"),
    "smooth": ("smooth scores", GREY, "^"),
    "both": ("labels and scores", INK, "D"),
}
# By legend: the effect, its error and its marker.
EFFECTS = {
    "corrected": ("effect", "effect_total_se", "o"),
    "uncorrected": ("uncorrected_effect", "uncorrected_total_se", "X"),
}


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


def plot_external(ds: xr.Dataset, contrast: str | None, ax: Any) -> Any:
    """Each model's gain on held-out subjects, and each cluster's effect against cluster 0."""
    ds = in_shape(expect(ds, "external"))
    options, names, k = ExternalResult.of(ds).options, ds["representation"].values, ds.sizes["cluster"]
    ds = ds.isel(contrast=chosen(ds, "contrast", contrast)[0])
    canvas = Canvas(ax, (1, 2), (8.6, max(2.8, 1.5 + len(names) * min(0.2 + 0.12 * max(2 * k - 2, 4), 2.5))))
    gains, effects = canvas.axes.flat
    for m in range(len(names)):
        own = ds.isel(representation=m)
        models = own.sel(model=list(MODELS))
        _draw_row(gains, m, models["gain"], models["gain_se"], [look[1:] for look in MODELS.values()])
        shown = [EFFECTS[name] for name in _kinds(own)]
        values, errors = (xr.concat([own[each[j]][1:] for each in shown], "kind").T for j in (0, 1))
        _draw_row(effects, m, values, errors, [(cluster_colour(c), each[2]) for c in range(1, k) for each in shown])
    for panel in gains, effects:
        panel.axvline(0, color=GREY, linewidth=0.6)
        name_rows(panel, names)
    effects.tick_params(labelleft=not canvas.own)
    outcome = (
        (options.event or f"the event (time: {options.outcome})") if options.kind == "survival" else options.outcome
    )
    title(gains, f"predicting {outcome} out of sample")
    gains.set_xlabel(f"gain ({options.gain})")
    levels = f": {ds['contrast'].item()}" if options.kind in ("binary", "categorical") else ""
    is_cause = options.kind == "survival" and ds.sizes["level"] > 1
    title(effects, f"effect on {ds['contrast'].item() if is_cause else outcome}{levels}")
    effects.set_xlabel(across(effects, f"{options.effect}, against {cluster_names(ds, 'cluster {}')[0]}"))
    note = "Lines are ± one standard error."
    if fails := [plain(name) for m, name in enumerate(names) if _fails(ds.isel(representation=m))]:
        note += f" For {listed(fails, 2)} the correction's assumption fails, and neither effect is unbiased."
    keys = [dot(name, INK, marker) for name, (*_, marker) in EFFECTS.items() if ds["corrected"].any() or marker != "o"]
    keys = [*(dot(*look) for look in MODELS.values()), *cluster_keys(ds, range(1, k)), *keys]
    canvas.legend(keys, note if canvas.own else "")
    return canvas.result()


def _fails(own: xr.Dataset) -> bool:
    return bool(own["corrected"] and own["dependence_p_value"] <= LEVEL)


def _kinds(own: xr.Dataset) -> list[str]:
    """The kinds of effect that one representation has, in the order of the plot's rows."""
    return list(EFFECTS)[:: -1 if _fails(own) else 1] if own["corrected"] else ["uncorrected"]


def _draw_row(ax: Axes, row: int, values: xr.DataArray, errors: xr.DataArray, looks: list[Any]) -> None:
    heights = row_heights(ax, row, len(looks))
    for height, value, error, (colour, marker) in zip(
        heights, values.values.flat, errors.values.flat, looks, strict=True
    ):
        if np.isnan(value):
            where: dict[str, Any] = {"xycoords": ax.get_yaxis_transform(), "ha": "right", "va": "center"}
            ax.annotate("no estimate", (0.98, height), color=colour, fontsize=SMALL - 1, **where)
        ax.plot(value + np.array([-error, error]), [height] * 2, color=colour, linewidth=1, label="error")
        ax.plot(value, height, marker, color=colour, markersize=5, label="estimate")
