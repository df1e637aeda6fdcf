"""One subject or pair, as each representation sees it."""

from __future__ import annotations

from itertools import chain
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes

from longstab._typing import Floats
from longstab.plotting.canvas import INK, SMALL, Canvas, across, chosen, cluster_colour, line, name_rows, plain, title
from longstab.plotting.curves import PlottedOutcome
from longstab.plotting.partition import cluster_keys, shown
from longstab.results import terms_of, with_subjects
from longstab.results.names import cluster_names, is_named
from longstab.results.text import percent

LOOKS: tuple[dict[str, Any], ...] = (
    {"marker": "o", "markerfacecolor": INK, "linestyle": "-"},
    {"marker": "s", "markerfacecolor": "white", "linestyle": "--"},
)


def plot_subject(ds: xr.Dataset, subject: Any, other: Any, representations: Any, outcomes: Any, ax: Any) -> Any:
    """A subject or pair: its visits and fitted curve among the clusters' curves, and below, the labels it received."""
    ds = with_subjects(ds)
    subjects = [_most_doubtful(ds)] if subject is None else chosen(ds, "subject", [subject])
    if other is not None:
        subjects += chosen(ds, "subject", [other])
    ds, columns, note = shown(ds, "all" if representations is None else representations)
    every = PlottedOutcome.each(ds, outcomes)
    size = max(7, 1 + 2 * len(columns)), 2 + 2.2 * len(every)
    canvas = Canvas(ax, (len(every) + 1, len(columns)), size, height_ratios=[*[7] * len(every), len(subjects)])
    for data, panels in zip(every, canvas.axes[:-1], strict=True):
        drawn = [_draw_curves(panel, data, m, subjects) for m, panel in zip(columns, panels, strict=True)]
        data.frame(panels[None], list(chain.from_iterable(drawn)))
    for m, (upper, *_, lower) in zip(columns, canvas.axes.T, strict=True):
        _draw_shares(lower, *_shares(ds, m, subjects))
        title(upper, ds["representation"].values[m], _outcome_of(ds, m, subjects), size=SMALL)
    names = [plain(id, 44) for id in ds.indexes["subject"][subjects]]
    keys = [
        line(f"{letter}: subject {name}", markersize=4, linewidth=1.2, **look)
        for letter, name, look in zip("AB", names, LOOKS, strict=False)
    ]
    guide = "Points are visits, thin lines their fitted curve, and thick lines the clusters' mean curves."
    canvas.legend([*keys, *cluster_keys(ds)], guide if canvas.own else "", note)
    return canvas.result()


def _most_doubtful(ds: xr.Dataset) -> int:
    """The position of the least certain subject: by its variance terms, or in a single fit by its posterior."""
    if "replicate" in ds.dims:
        doubt = sum(ds[f"subject_{term}_variance"].values for term in terms_of(ds))
    else:
        doubt = 1 - ds["model_posterior"].values[0].max(axis=1)
    return int(np.nan_to_num(doubt).round(12).argmax())


def _shares(ds: xr.Dataset, m: int, subjects: list[int]) -> tuple[Floats, str]:
    """These subjects' shares in each cluster, ``[subject, cluster]``, and a label that says what they mean."""
    if "label_frequency" in ds:
        return ds["label_frequency"].values[m, subjects], "label frequency"
    if ds["log_likelihood"][m].isnull():
        return np.eye(ds.sizes["cluster"])[ds["labels"].values[m, subjects]], "label"
    return ds["model_posterior"].values[m, subjects], "posterior probability, taking the model as true"


def _outcome_of(ds: xr.Dataset, m: int, subjects: list[int]) -> str:
    if len(subjects) == 1 or "coclustering" not in ds:
        names = [cluster_names(ds)[label] for label in ds["labels"].values[m, subjects]]
        noun = "" if is_named(ds) else "cluster " if len(names) == 1 else "clusters "
        return f"assigned to {noun}{' and '.join(names)}"
    share = ds["coclustering"].isel(representation=m, subject_i=subjects[0], subject_j=subjects[1]).item()
    return "never evaluated together" if np.isnan(share) else f"together in {percent(share)}"


def _draw_curves(ax: Axes, data: PlottedOutcome, m: int, subjects: list[int]) -> list[Floats]:
    values = []
    for cluster in range(data.ds.sizes["cluster"]):
        time, mean, _, _ = data.class_curve(m, cluster)
        ax.plot(time, mean, color=cluster_colour(cluster), linewidth=2.6, alpha=0.85, label=f"cluster {cluster}")
        values.append(mean)
    for subject, look in zip(subjects, LOOKS, strict=False):
        time, y = data.observed(subject).T
        fitted, size = data.fitted(m, subject), 4 if len(time) <= 30 else 2
        # The whole curve is drawn, since a representation may place a subject by what it extrapolates.
        ax.plot(data.grid, fitted, color=INK, linewidth=1.2, linestyle=look["linestyle"], label="fit")
        ax.plot(time, y, color=INK, markersize=size, markeredgewidth=0.8, label="visits", **{**look, "linestyle": ""})
        values += [y, np.interp(time, data.grid, fitted)]
    return values


def _draw_shares(ax: Axes, frequency: Floats, meaning: str) -> None:
    """Stacked bars of ``frequency`` (subject, cluster)."""
    shares = np.nan_to_num(frequency)
    starts = shares.cumsum(axis=1) - shares
    for row, cluster in zip(*np.nonzero(shares), strict=True):
        share, start = shares[row, cluster], starts[row, cluster]
        ax.barh(row, share, left=start, color=cluster_colour(cluster), edgecolor="white", linewidth=0.5)
    name_rows(ax, "AB"[: len(shares)])
    ax.set_xticks([0, 0.5, 1], ["0", "0.5", "1"])
    ax.set(xlim=(0, 1), xlabel=across(ax, meaning))
    ax.spines["left"].set_visible(False)
