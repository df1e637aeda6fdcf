"""A fitted continuum: its curves over the subjects' own, and how surely it places each subject."""

from __future__ import annotations

from typing import Any

import numpy as np
import xarray as xr
from matplotlib import colormaps
from matplotlib.collections import LineCollection

from longstab.plotting.canvas import GREY, INK, Canvas, line
from longstab.plotting.curves import PlottedOutcome, spread
from longstab.results.kinds import ContinuumResult

MOST_SUBJECTS = 150  # They are evenly spaced along the path.
DASHES = ":", "-", "--"


def plot_continuum(ds: xr.Dataset, outcome: Any, ax: Any) -> Any:
    """A panel for each outcome, and one for the positions. Colours follow the position in all."""
    ContinuumResult.of(ds, "plot_continuum").require_whole()
    outcomes, position = PlottedOutcome.each(ds, outcome), ds["position"].values
    order = np.argsort(position, kind="stable")
    order = order[~ds["outlier"].values[order]]
    ranks = spread(len(order), MOST_SUBJECTS)
    shown, colours = order[ranks], colormaps["viridis"](position[order[ranks]] / 100)
    columns = min(len(outcomes) + 1, 3)
    canvas = Canvas.wrapped(ax, len(outcomes) + 1, columns, (3.6 * columns, 2.9))
    *panels, last = canvas.axes.flat
    for own, panel in zip(outcomes, panels, strict=True):
        paths, curves = [own.path(subject) for subject in shown], ds["percentile_curve"].values[:, own.position]
        if not own.is_binary:  # Lines between yes and no show nothing.
            panel.add_collection(LineCollection(paths, colors=colours, linewidths=0.5, alpha=0.4))
        for curve, dashes in zip(curves, DASHES, strict=True):
            panel.plot(own.grid, curve, color=INK, linestyle=dashes, linewidth=2)
        own.frame(np.array([[panel]]), [curves.ravel(), *(path[:, 1] for path in paths)])
    last.vlines(ranks + 1, ds["position_low"].values[shown], ds["position_high"].values[shown], colours, linewidth=0.8)
    last.plot(ranks + 1, position[shown], color=INK, linewidth=1)
    last.set(xlabel="subjects, in order", ylabel="position (percentile)", ylim=(-2, 102))
    each = zip(ds["percentile"].values, DASHES, strict=True)
    keys = [line(f"{percentile}th percentile", linestyle=dashes, linewidth=2) for percentile, dashes in each]
    canvas.legend([*keys, line("a subject's visits, and its 95% interval", GREY, linewidth=0.8)])
    return canvas.result()
