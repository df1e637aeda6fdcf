"""A study's measures over its grid: curves along one parameter, or a map over two."""

from __future__ import annotations

import itertools
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap, Normalize

from longstab.plotting.canvas import (
    GREY,
    INK,
    MARKERS,
    PALETTE,
    REPRESENTATION,
    SMALL,
    TERM_COLOURS,
    Canvas,
    across,
    dot,
    plain,
    title,
)
from longstab.studies.measures import (
    EXCESS,
    MEASURES,
    available,
    by_method,
    estimate,
    leader,
    level_labels,
    parameters,
    picked,
    terms,
)

MOST_PANELS, MOST_NUMBERS = 64, 40
METHOD = "clusterer", "representation"
# The sampling term's usual grey is too pale for a line, or for one end of a scale.
COLOURS = {f"mean_{term}_variance": colour for term, colour in (TERM_COLOURS | {"sampling": GREY}).items()}
SOURCES = LinearSegmentedColormap.from_list("sources", ["#8C6D31", "white", REPRESENTATION])


def plot_study(ds: xr.Dataset, measures: Any = None, x: str | None = None, y: str | None = None, ax: Any = None) -> Any:
    """Means over seeds along the parameter `x`, or a map over `x` and `y`. Up to two more parameters make panels."""
    every = parameters(ds)
    varied = [name for name in every if ds.sizes[name] > 1] or every[:1]
    if not varied:
        raise ValueError("This study has one cell, and no parameter to plot along. Use ds.longstab.table().")
    free = [name for name in varied if name not in (x, y)] or every
    x = picked("x", x or free[0], every)[0]
    if y is None and len(varied) > 3:
        y = next(name for name in varied if name != x)
    axes = [x] if y is None else [x, *picked("y", y, [name for name in every if name != x])]
    names = picked("measures", measures or (terms(ds) if y is None else EXCESS), available(ds))
    if y is not None and len(names) > 1:
        raise ValueError(f"A map shows one measure, not {names}. Choose one, or slice the study for curves.")

    ds = ds.isel({name: 0 for name in every if name not in (*varied, *axes)})
    facets = [name for name in varied if name not in axes]
    if y is not None:
        facets += [name for name in METHOD if ds[f"seed_{names[0]}"].sizes.get(name, 1) > 1]
    if len(facets) > 2 or np.prod([ds.sizes[name] for name in facets]) > MOST_PANELS:
        raise ValueError(
            f"A panel for each of {facets} is too many: the limits are two of them and {MOST_PANELS} panels. Slice "
            f"the study first, as in ds.isel({facets[0]}=0)."
        )
    rows, columns = [1, 1, *(ds.sizes[name] for name in facets)][-2:]
    canvas = Canvas(ax, (rows, columns), (max(5.5, 1.2 + 2.5 * columns), 1.4 + 1.7 * rows), sharex=True, sharey=True)
    scale = _scale(ds, names[0])
    places = itertools.product(*(range(ds.sizes[name]) for name in facets))
    for panel, place in zip(canvas.axes.flat, places, strict=True):
        where = dict(zip(facets, place, strict=True))
        drawn = (
            _curves(panel, ds.isel(where), names, x)
            if y is None
            else _map(panel, ds.isel(where), names[0], x, y, scale)
        )
        title(panel, ", ".join(f"{name} = {level_labels(ds, name)[i]}" for name, i in where.items()), size=SMALL)
    for panel in canvas.axes[-1]:
        panel.set_xlabel(across(panel, x))
    for panel in canvas.axes[:, 0]:
        panel.set_ylabel(plain(y or (MEASURES[names[0]].heading if len(names) == 1 else "mean over seeds")))
    if y is None:
        canvas.legend(drawn, "bars: ± 2 Monte Carlo standard errors")
    else:
        label = (
            "← sampling dominates      representation dominates →" if names == [EXCESS] else MEASURES[names[0]].heading
        )
        bar = panel.figure.colorbar(drawn, ax=canvas.axes, location="bottom", shrink=0.6, aspect=35)
        bar.set_label(label + ("\n(in brackets: undecided by a t test at 5%)" if names == [EXCESS] else ""), size=SMALL)
        bar.ax.tick_params(labelsize=SMALL)
    return canvas.result()


def _curves(ax: Axes, ds: xr.Dataset, names: list[str], x: str) -> list[Any]:
    series = {}
    for name in names:
        heading = MEASURES[name].heading
        if set(METHOD) & set(ds[f"seed_{name}"].dims):
            for method, part in by_method(ds).items():
                series[method if len(names) == 1 else f"{heading}: {method}"] = name, part
        else:
            series[heading] = name, ds
    numeric = ds[x].dtype.kind in "iuf"
    at = ds[x].values if numeric else np.arange(ds.sizes[x])
    order, keys = np.argsort(at), []
    for (label, (name, part)), colour, marker in zip(
        series.items(), itertools.cycle(PALETTE), itertools.cycle(MARKERS)
    ):
        mean, error = (values.values[order] for values in estimate(part, name))
        look: dict[str, Any] = {"marker": marker, "linestyle": "-" if numeric else "", "markersize": 4}
        colour = COLOURS.get(name, colour)
        ax.errorbar(at[order], mean, 2 * np.nan_to_num(error), color=colour, linewidth=1.2, label=plain(label), **look)
        keys.append(dot(plain(label, 72), colour, **look))
    if not numeric:
        ax.set_xticks(at, [plain(label, 14) for label in level_labels(ds, x)])
    return keys


def _scale(ds: xr.Dataset, name: str) -> Normalize:
    """One colour scale for all panels. That of a difference is white at zero."""
    means = estimate(ds, name)[0]
    if means.isnull().all():
        raise ValueError(f"This study has no value of {name}. See ds.longstab.summary(), or choose another measure.")
    top = float(abs(means).max()) or 1.0
    return Normalize(-top if name == EXCESS else min(float(means.min()), 0), top)


def _map(ax: Axes, ds: xr.Dataset, name: str, x: str, y: str, scale: Normalize) -> Any:
    shape = ds.sizes[y], ds.sizes[x]
    means = estimate(ds, name)[0].transpose(y, x, ...).values.reshape(shape)
    unclear = (leader(ds).transpose(y, x).values == 0) & (name == EXCESS)
    image = ax.imshow(means, cmap=SOURCES if name == EXCESS else "Purples", norm=scale, aspect="auto", origin="lower")
    ax.set_xticks(range(shape[1]), [plain(label, 10) for label in level_labels(ds, x)])
    ax.set_yticks(range(shape[0]), [plain(label, 14) for label in level_labels(ds, y)])
    for (row, column), value in np.ndenumerate(means):
        number = "–" if np.isnan(value) else f"{value:z.2f}" if means.size <= MOST_NUMBERS else ""
        colour = "white" if abs(value) > 0.6 * float(scale.vmax or 1) else INK
        text = f"({number or '·'})" if unclear[row, column] and np.isfinite(value) else number
        ax.text(column, row, text.replace("-", "−"), ha="center", va="center", fontsize=SMALL - 1, color=colour)
    return image
