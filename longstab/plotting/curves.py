"""One outcome's observations and class curves, as the plots of trajectories need them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.artist import Artist
from matplotlib.axes import Axes

from longstab._typing import Floats, Ints
from longstab.engine.settings import Settings
from longstab.families import Family
from longstab.panel import Schema
from longstab.plotting.canvas import GREY, INK, across, chosen, cluster_colour, cluster_marker, dot, letters, plain
from longstab.results import settings_of
from longstab.results.means import Means, observed_means
from longstab.results.observations import read_panel

MEAN_BINS = 20


class PlottedOutcome:
    """One outcome of a result that is `with_subjects` and has one clusterer. With an exposure, values are rates."""

    def __init__(self, ds: xr.Dataset, position: int) -> None:
        self.ds, self.position, self.settings = ds, position, settings_of(ds)
        self.shaping = [shaping(self.settings, name) for name in self.settings.representations]
        self.family = self.settings.fitted_families[position]
        curves = read_panel(ds, self.settings).outcomes[position]
        self.at_risk = self.family.at_risk(curves)
        self.working = self.family.at_rows(curves).working(curves.y) - self.family.offset(curves)
        self.curves = replace(curves, y=curves.y / self.at_risk)
        self.grid, self.owner = ds["grid_time"].values[position], self.curves.subject
        self.is_binary = self.family.is_binary
        self.is_graded = self.family.levels is not None and not self.is_binary

    @classmethod
    def each(cls, ds: xr.Dataset, names: Any) -> list[PlottedOutcome]:
        """The outcomes with these names; by default all."""
        return [cls(ds, position) for position in chosen(ds, "outcome", names)]

    def _rows(self, subject: int) -> slice:
        return slice(*self.curves.offsets[subject : subject + 2])

    def observed(self, subject: int) -> Floats:
        """A subject's visits: (visit, time and value)."""
        rows = self._rows(subject)
        return np.column_stack([self.curves.time[rows], self.curves.y[rows]])

    def path(self, subject: int) -> Floats:
        """Its visits, to draw as one of many lines. Grades are shifted by up to an eighth of a step."""
        visits = self.observed(subject)
        if self.is_graded:
            visits[:, 1] += (
                np.random.default_rng(subject).uniform(-1, 1) * np.diff(np.asarray(self.family.levels)).min() / 8
            )
        return visits

    def fitted(self, m: int, subject: int) -> Floats:
        """A subject's curve on the grid as a representation sees it; NaN if its features stand for no curve."""
        used = self.ds["feature_name"].values[m] != ""
        basis = self.ds["feature_curve"].values[m, used, self.position]
        curve = self.ds["mean_curve"].values[m, self.position] + self.ds["features"].values[m, subject, used] @ basis
        (centred, normalised), rows = self.shaping[m], self._rows(subject)
        time, y = self.curves.time[rows], self.working[rows]
        if not len(y):
            return curve * np.nan
        # Back to the original scale.
        if normalised:
            curve = curve * np.sqrt(np.mean((y - centred * y.mean()) ** 2))
        return self.family.inverse(curve + centred * np.mean(y - np.interp(time, self.grid, curve)))

    def class_curve(self, m: int, cluster: int) -> tuple[Floats, Floats, Floats, Floats]:
        """Times, and at them a cluster's mean curve and the two ends of its band over replicates.

        A curve is not drawn on past its members' visits. Where the representation has no curves on the original
        scale, the mean of the members' values in bins of time stands in, without a band.
        """
        members = (self.ds["labels"].values[m] == cluster) & ~self.ds["outlier"].values
        rows = members[self.owner]
        time = self.curves.time[rows]
        names = "class_curve", "class_curve_low", "class_curve_high"
        blank = self.grid * np.nan
        mean, low, high = (self.ds[v].values[m, cluster, self.position] if v in self.ds else blank for v in names)
        if not len(time):
            return time, time, time, time
        if np.isnan(mean).all() or any(self.shaping[m]):
            at_risk = self.at_risk[rows]
            visits = pd.DataFrame({"time": time, "y": self.curves.y[rows] * at_risk, "at_risk": at_risk})
            time, y, at_risk = visits.groupby(pd.cut(time, MEAN_BINS, labels=False)).mean().to_numpy().T
            return time, y / at_risk, y * np.nan, y * np.nan
        inside = self.grid[(self.grid > time.min()) & (self.grid < time.max())]
        time = np.concatenate([[time.min()], inside, [time.max()]])
        mean, low, high = (np.interp(time, self.grid, curve) for curve in (mean, low, high))
        return time, mean, low, high

    def frame(self, axes: Any, values: list[Floats]) -> None:
        """Give panels (row, column) one range that holds these values, with the user's names on the outer ones."""
        schema = self.settings.schema
        limits = _padded(self.curves.time), _padded(np.concatenate(values))
        for (row, column), ax in np.ndenumerate(axes):
            ax.set(xlim=limits[0], ylim=limits[1])
            ax.tick_params(labelleft=column == 0, labelbottom=row == len(axes) - 1)
            name_times(ax, schema, self.curves.time)
        for ax in axes[:, 0]:
            name_values(ax, self.settings, self.position, 18)
        label, bottom = schema.time_label, axes[-1]
        if len(bottom) > 2 and len(label) > letters(bottom[0]):  # Once, and not in several lines under each.
            bottom[(len(bottom) - 1) // 2].set_xlabel(plain(label))
        else:
            for ax in bottom:
                ax.set_xlabel(across(ax, label))


def means_of(ds: xr.Dataset, m: int) -> Means:
    """The observed means of one representation's clusters."""
    settings, labels, posterior = settings_of(ds), ds["labels"].values[m], ds["model_posterior"].values[m]
    panel, families = read_panel(ds, settings), settings.fitted_families
    return observed_means(panel, families, ds.sizes["cluster"], labels, posterior, ~ds["outlier"].values)


def draw_means(ax: Axes, means: Means, cluster: int, outcome: int, joined: bool = False, size: float = 4.5) -> None:
    time, value = means.time[cluster, outcome], means.value[cluster, outcome]
    look: dict[str, Any] = {"marker": cluster_marker(cluster), "markersize": size, "linestyle": "-" if joined else ""}
    look |= {"markeredgecolor": INK, "markeredgewidth": 0.4, "zorder": 4}  # Above the curves.
    known = ~np.isnan(value)
    ax.plot(time[known], value[known], color=cluster_colour(cluster), label="observed", **look)


def means_key(families: Sequence[Family], weighted: bool) -> Artist:
    """The legend's entry for `draw_means`."""
    nouns = dict.fromkeys("proportion" if family.is_binary else family.statistic for family in families)
    how = ",\nweighted by posterior" if weighted else ""
    return dot(f"observed {' or '.join(nouns)} of those seen{how}", GREY, markersize=4)


def name_values(ax: Axes, settings: Settings, outcome: int, width: int, changes: Sequence[str] = ()) -> None:
    """Label the vertical axis. Whatever the two values of a binary outcome, it reads as a proportion."""
    family, label = settings.fitted_families[outcome], settings.schema.y[outcome]
    if family.per:
        label = f"{label} per {family.per}"
    if family.is_binary:
        no, yes = family.bounds
        changes = ["proportion" if (no, yes) == (0, 1) else f"proportion of {yes:g}s"]
        ax.yaxis.set_major_formatter(lambda value, _: f"{(value - no) / (yes - no):z.3g}")
    ax.set_ylabel(plain(f"{label} ({', '.join(changes)})" if changes else label, 100, width))


def name_times(ax: Axes, schema: Schema, times: Floats) -> None:
    if (names := schema.time_categories) and not schema.since_first_visit:
        ticks = spread(len(names), 3)
        ax.set_xticks(ticks, [plain(names[tick], 14) for tick in ticks], rotation=30, ha="right")
    elif np.abs(times).max() >= 1000:
        # Years are wide, and the panel may be one of many.
        ax.locator_params(axis="x", nbins=3 if len(ax.figure.axes) > 1 else 6, integer=True)


def shaping(settings: Settings, representation: str) -> tuple[bool, bool]:
    """Whether a representation leaves out each subject's level, and whether its amplitude."""
    options = settings.representations[representation].options
    return bool(options.get("center")), bool(options.get("normalize"))


def _padded(values: Floats) -> tuple[float, float]:
    finite = values[np.isfinite(values)]
    low, high = (finite.min(), finite.max()) if len(finite) else (0, 1)
    margin = 0.05 * (high - low or abs(high) or 1)
    return low - margin, high + margin


def spread(n: int, most: int) -> Ints:
    """Up to ``most`` evenly spaced positions among n, with both ends."""
    return np.linspace(0, n - 1, min(n, most)).round().astype(int)
