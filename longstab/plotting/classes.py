"""All classes' curves on one axis: of one fit, and of each k."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import compress, product
from typing import Any, NamedTuple

import numpy as np
import xarray as xr
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.patches import Patch

from longstab._checks import check_count, check_level
from longstab._typing import Bools, Floats
from longstab.api import curves
from longstab.engine.settings import Settings
from longstab.plotting.canvas import (
    GREY,
    SMALL,
    Canvas,
    across,
    chosen,
    cluster_colour,
    cluster_marker,
    expect,
    line,
    plain,
    title,
)
from longstab.plotting.curves import draw_means, means_key, means_of, name_times, name_values, shaping
from longstab.plotting.partition import cluster_labels, shown
from longstab.reporting.paper.model_tables import has_parameters
from longstab.results import settings_of, with_subjects
from longstab.results.kinds import WithSubjects, read
from longstab.results.means import Means
from longstab.results.partition import reported
from longstab.results.text import percent

MOST_COLUMNS = 3
BAND_REACH = 0.5  # How far the axis follows a band beyond the curves and means, as a share of their range.
FEW, FEW_SHARE = 5, 0.1  # Where fewer of a class's members are seen, its curve is dashed.
WEAK: dict[str, Any] = {"linewidth": 1, "linestyle": "--"}
SPREAD = "95% of the replicates' curves;\nnot a confidence band"
CONFIDENCE = "pointwise {:g}% confidence band,\ntaking k and the model as true"


class _Classes(NamedTuple):
    """What is drawn of one partition."""

    curves: Floats  # The estimate and the two ends of its band, cluster, outcome, grid.
    means: Means | None
    changes: list[str]  # What the representation does to the values.
    withheld: bool
    supported: Bools  # cluster, outcome, grid: enough members were seen at this time, or before and after it

    @property
    def has_curves(self) -> bool:
        return not np.isnan(self.curves[0]).all()


def plot_classes(
    ds: xr.Dataset,
    representation: str | None,
    outcomes: Any,
    level: float,
    observed: bool,
    min_subjects: int,
    ax: Any,
    **own: object,
) -> Any:
    """One partition's class curves and bands, with a panel for each outcome."""
    has_data = isinstance(read(ds), WithSubjects)
    ds, (m, *_), note = shown(with_subjects(ds) if has_data else ds, representation)
    settings, name, panels = settings_of(ds), str(ds["representation"].values[m]), chosen(ds, "outcome", outcomes)
    low, high, meaning = _band(ds, m, level, own)
    sizes = ds["cluster_size"].values[m]
    means = means_of(ds, m) if has_data else None
    lines, grid = [ds["class_curve"].values[m], low, high], ds["grid_time"].values
    classes = _classes(settings, name, grid, lines, means, sizes, observed, min_subjects)

    columns = len(panels) if len(panels) <= MOST_COLUMNS else 2
    canvas = Canvas.wrapped(ax, len(panels), columns, (max(7, 3.6 * columns), 3.2 if columns > 1 else 3.6))
    for outcome, panel in zip(panels, canvas.axes.flat, strict=True):
        _draw(panel, ds, settings, classes, outcome)
    shares = sizes / sizes.sum() if ds.attrs.get("predicted") else ds["class_share"].values[m]
    each = zip(cluster_labels(ds), shares, sizes, strict=True)
    keys = [
        _key(f"{label} ({percent(share)}, n = {size:,})", cluster, classes.means is not None)
        for cluster, (label, share, size) in enumerate(each)
    ]
    weighted = has_data and len(sizes) > 1 and bool(ds["model_posterior"][m].notnull().any())
    keys += _other_keys(settings, panels, [classes], weighted, meaning)
    canvas.legend(keys, note, _withheld([classes], min_subjects))
    return canvas.result()


def plot_each_k(
    ds: xr.Dataset, representation: str | None, outcomes: Any, ks: Any, observed: bool, min_subjects: int, ax: Any
) -> Any:
    """A result of `select_k`: the same, with a panel for each k and outcome."""
    ds = expect(ds, "select_k")
    if "class_curve" not in ds:
        raise ValueError("This result was saved without its class curves. Run longstab.select_k again.")
    several, settings = ds.sizes["representation"] > 1, settings_of(ds)
    ds = ds.isel(representation=chosen(ds, "representation", representation)[0], k=chosen(ds, "k", ks))
    name, panels = ds["representation"].item(), chosen(ds, "outcome", outcomes)
    fits = [ds.sel(k=k).isel(cluster=slice(k)) for k in ds["k"].values]
    every = []
    for fit in fits:
        lines = [fit[f"class_curve{end}"].values for end in ("", "_low", "_high")]
        means = Means(*(fit[f"mean_{part}"].values for part in ("time", "value", "members")))
        sizes = fit["cluster_size"].values
        every.append(_classes(settings, name, ds["grid_time"].values, lines, means, sizes, observed, min_subjects))

    columns = len(panels) if len(panels) > 1 else 2 if len(fits) == 4 else min(len(fits), MOST_COLUMNS)
    canvas = Canvas.wrapped(ax, len(fits) * len(panels), columns, (max(7, 3 * columns), 2.5))
    axes = canvas.axes.reshape(len(fits), len(panels))
    for j, o in product(range(len(fits)), range(len(panels))):
        _draw(axes[j, o], ds, settings, every[j], panels[o], small=True)
        title(axes[j, o], *_heading(fits[j]), size=SMALL)
        if canvas.own and len(panels) == 1 and j % columns:
            axes[j, o].set_ylabel("")
    for same_outcome in axes.T:
        limits = np.array([panel.get_ylim() for panel in same_outcome])
        for panel in same_outcome:
            panel.set_ylim(limits.min(), limits.max())
    has_means = any(classes.means is not None for classes in every)
    keys = [_key(f"cluster {cluster}", cluster, has_means) for cluster in range(ds["k"].values.max())]
    keys += _other_keys(settings, panels, every, bool(ds["bic"].notnull().any()), SPREAD)
    notes = [f"Fitted with {plain(name)}." if several else "", "At each k, clusters are numbered by size."]
    canvas.legend(keys, *notes, _withheld(every, min_subjects))
    return canvas.result()


def _supported(grid: Floats, means: Means | None, sizes: Floats) -> Bools:
    """``[cluster, outcome, grid]``: from the first to the last of the `means` that rests on enough members."""
    if means is None:
        return np.ones((len(sizes), *grid.shape), bool)
    enough = means.n_members >= np.maximum(FEW, FEW_SHARE * sizes)[:, None, None]
    first = np.where(enough, means.time, np.inf).min(axis=2, keepdims=True)
    last = np.where(enough, means.time, -np.inf).max(axis=2, keepdims=True)
    step = grid[:, 1:2] - grid[:, :1]
    return (first - step <= grid) & (grid <= last + step)


def _classes(
    settings: Settings,
    name: str,
    grid: Floats,
    lines: Sequence[Floats],
    means: Means | None,
    sizes: Floats,
    observed: bool,
    fewest: int,
) -> _Classes:
    """Leave out what is not on one scale, and what rests on fewer than `fewest` subjects."""
    check_count("min_subjects", fewest, 1)
    stacked, changes = np.stack(lines), list(compress(("centred", "normalised"), shaping(settings, name)))
    supported = _supported(grid, means, sizes)
    if np.isnan(stacked[0]).all():
        changes = []
        if means is None:
            raise ValueError(
                f"The features of {name!r} stand for no curve, and this model has no data to show instead."
            )
    elif changes or not observed:
        means = None
    few = (sizes > 0) & (sizes < fewest)
    stacked[:, few] = np.nan
    withheld = few.any()
    if means is not None:
        sparse = (means.n_members > 0) & (means.n_members < fewest)
        means = means._replace(value=np.where(sparse, np.nan, means.value))
        withheld |= sparse.any()
    return _Classes(stacked, means, changes, bool(withheld), supported)


def _draw(ax: Axes, ds: xr.Dataset, settings: Settings, classes: _Classes, outcome: int, small: bool = False) -> None:
    grid = ds["grid_time"].values[outcome]
    for cluster in range(classes.curves.shape[1]):
        lines, supported = classes.curves[:, cluster, outcome], classes.supported[cluster, outcome]
        width, is_partly_weak = 1.5 if small else 2, not np.isnan(lines[0, ~supported]).all()
        _draw_curve(ax, cluster, grid, *lines, **(WEAK if is_partly_weak else {"linewidth": width}))
        if is_partly_weak:
            solid = np.where(supported, lines[0], np.nan)
            ax.plot(grid, solid, color=cluster_colour(cluster), linewidth=width, label="_supported")
        if classes.means is not None:
            draw_means(ax, classes.means, cluster, outcome, joined=not classes.has_curves, size=3 if small else 4.5)
    _keep_to_the_data(ax)
    ax.set_xlabel(across(ax, settings.schema.time_label))
    ax.locator_params(nbins=6)
    name_times(ax, settings.schema, grid)
    name_values(ax, settings, outcome, 22 if small else 34, classes.changes)


def _keep_to_the_data(ax: Axes) -> None:
    """A band or a dashed curve that rests on few subjects may reach so far that it would flatten all others."""
    values = np.concatenate([[], *(each.get_ydata() for each in ax.lines if each.get_linestyle() != "--")])
    if len(values := values[np.isfinite(values)]) and (reach := BAND_REACH * np.ptp(values)):
        low, high = np.clip(ax.dataLim.intervaly, values.min() - reach, values.max() + reach)
        margin = ax.get_ymargin() * (high - low)
        ax.set_ylim(low - margin, high + margin)


def _draw_curve(ax: Axes, cluster: int, time: Floats, mean: Floats, low: Floats, high: Floats, **look: Any) -> None:
    colour = cluster_colour(cluster)
    ax.fill_between(time, low, high, where=~np.isnan(mean), color=colour, alpha=0.18, linewidth=0, label="band")
    ax.plot(time, mean, color=colour, label=f"cluster {cluster}", **look)


def _heading(fit: xr.Dataset) -> tuple[str, str]:
    bic, shares = fit["bic"].item(), fit["class_share"].values
    first = f"k = {fit['k'].item()}" + ("" if np.isnan(bic) else f", BIC {bic:,.1f}")
    return first, "the fit failed" if np.isnan(shares).all() else ", ".join(map(percent, shares))


def _key(label: str, cluster: int, marked: bool) -> Artist:
    marker = cluster_marker(cluster) if marked else ""
    return line(label, cluster_colour(cluster), linewidth=2, marker=marker, markersize=5, markeredgewidth=0)


def _band_key(meaning: str) -> Artist:
    return Patch(color=GREY, alpha=0.25, linewidth=0, label=meaning)


def _other_keys(
    settings: Settings, outcomes: list[int], every: list[_Classes], weighted: bool, meaning: str
) -> list[Artist]:
    keys = []
    if any(classes.means is not None for classes in every):
        keys.append(means_key([settings.fitted_families[outcome] for outcome in outcomes], weighted))
    if not all(np.isnan(classes.curves[0][~classes.supported]).all() for classes in every):
        keys.append(line("few members seen", GREY, **WEAK))
    if not all(np.isnan(classes.curves[1]).all() for classes in every):
        keys.append(_band_key(meaning))
    return keys


def _withheld(every: list[_Classes], fewest: int) -> str:
    withheld = any(classes.withheld for classes in every)
    return f"Curves and means of fewer than {fewest} subjects are withheld." if withheld else ""


def _band(ds: xr.Dataset, m: int, level: float, own: dict[str, object]) -> tuple[Floats, Floats, str]:
    """The two ends of the confidence band where there is one, or else of the replicates' spread; and its meaning."""
    check_level(level)
    blank = np.full(ds["class_curve"].shape[1:], np.nan)
    name = str(ds["representation"].values[m])
    if ds["log_likelihood"][m].notnull() and (own or has_parameters(reported(ds, name))):
        frame = curves(ds, None, name, level, None, None, **own)
        low, high = (frame[end].to_numpy().reshape(blank.shape) for end in ("low", "high"))
        if not np.isnan(low).all():
            return low, high, CONFIDENCE.format(100 * level)
    if "class_curve_low" in ds:
        return ds["class_curve_low"].values[m], ds["class_curve_high"].values[m], SPREAD
    return blank, blank, ""
