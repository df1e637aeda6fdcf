"""How much of the uncertainty each source gives, overall and by subject."""

from __future__ import annotations

from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator, StrMethodFormatter

from longstab._typing import Floats
from longstab.plotting.canvas import INK, LINE, ROW_NAME, TERM_COLOURS, Canvas, among, dot, line, name_rows, title
from longstab.plotting.partition import method_labels
from longstab.results import current, settings_of, sources

PANELS = ("overall", "subjects", "least_stable")
MOST_STEPS = 200
N_NAMED = 10


def plot_budget(ds: xr.Dataset, panels: Any, ax: Any) -> Any:
    """The terms: their means over pairs, every subject's in rank order, and those of the least stable subjects."""
    ds = current(ds)
    panels = among("panels", panels, PANELS)
    assessed = sources.terms(ds, settings_of(ds))
    names = [term.name for term in assessed]
    terms = np.stack([ds[f"subject_{name}_variance"].values for name in names])
    total = terms.sum(axis=0)
    order = np.argsort(-total.round(12), kind="stable")[: np.count_nonzero(~np.isnan(total))]
    methods = method_labels(ds)
    height = max(3.3, 1.3 + len(methods) * (0.1 + LINE * (1 + max(map(len, methods)) // ROW_NAME)))
    canvas = Canvas(ax, (1, len(panels)), (max(5, 3.2 * len(panels), 1.9 * len(terms)), height))
    keys: list[Any] = [Patch(color=TERM_COLOURS[name], label=name) for name in names]
    for panel, axes in zip(panels, canvas.axes.flat, strict=True):
        if panel == "overall":
            keys += _draw_overall(axes, ds, assessed)
        elif panel == "subjects":
            _draw_ranked(axes, names, terms[:, order])
        else:
            _draw_bars(axes, names, terms[:, order[:N_NAMED]])
            name_rows(axes, ds.indexes["subject"][order[:N_NAMED]], 18)
            title(axes, "least stable subjects")
            axes.set_xlabel("mean over partners")
    canvas.legend(keys)
    return canvas.result()


def _draw_bars(ax: Axes, names: list[str], terms: Floats) -> None:
    """Stacked, from ``terms[term, row]``."""
    starts = terms.cumsum(axis=0) - terms
    for name, widths, left in zip(names, terms, starts, strict=True):
        ax.barh(np.arange(len(widths)), widths, 0.65, left=left, color=TERM_COLOURS[name], label=name)
    ax.set_xlim(0, _top(terms.sum(axis=0)))


def _top(total: Floats) -> float:
    """The end of an axis. It is never so near 0 that a negligible variance looks large."""
    return 1.1 * max(np.nan_to_num(total).max(initial=0), 0.05)


def _draw_overall(ax: Axes, ds: xr.Dataset, assessed: list[sources.Term]) -> list[Any]:
    means, errors = np.transpose([(term.mean, term.error) for term in assessed])
    terms = np.zeros((len(means), 1 + ds["sampling_instability"].size))
    terms[:, 0], terms[0, 1:] = means, ds["sampling_instability"].values.ravel()
    _draw_bars(ax, [term.name for term in assessed], terms)
    name_rows(ax, ["all together", *method_labels(ds)])
    # At one height, the errors of small terms would merge into one line.
    for end, error, height in zip(np.cumsum(means), errors, np.linspace(0.4, 0.58, len(means)), strict=True):
        ax.plot([end - error, end + error], [height] * 2, color=INK, linewidth=1.2, label="error")
    restart = ds["restart_instability"].values.ravel()
    ax.plot(restart, 1 + np.arange(len(restart)), "D", color=INK, markersize=4, clip_on=False, label="restarts")
    ax.set_xlim(0, _top(np.concatenate([terms.sum(axis=0), means.cumsum() + errors, restart])))
    title(ax, "overall")
    ax.set_xlabel("variance, mean over pairs")
    return [line("± Monte Carlo error of a term", linewidth=1.2), dot("restarts alone", marker="D", markersize=4)]


def _draw_ranked(ax: Axes, names: list[str], terms: Floats) -> None:
    n = terms.shape[1]
    if n:
        edges = np.linspace(0, n, min(n, MOST_STEPS) + 1).round().astype(int)
        steps = np.add.reduceat(terms, edges[:-1], axis=1) / np.diff(edges)
        for name, own, top in zip(names, steps, steps.cumsum(axis=0), strict=True):
            ax.stairs(top, edges, baseline=top - own, fill=True, color=TERM_COLOURS[name], label=name)
    # Against the axis, a few unstable subjects would be hidden.
    ax.set(
        xlim=np.array([-0.03, 1]) * max(n, 1), ylim=(0, _top(terms.sum(axis=0))), ylabel="variance, mean over partners"
    )
    ax.xaxis.set(major_locator=MaxNLocator(4, integer=True), major_formatter=StrMethodFormatter("{x:,.0f}"))
    ax.set_xlabel("subjects, least stable first")
    title(ax, "by subject" if n <= MOST_STEPS else f"by subject, in {MOST_STEPS} bins")
