"""One outcome's observations and class curves, as the plots of trajectories need them."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.artist import Artist
from matplotlib.axes import Axes

from longstab._typing import Floats, Ints
from longstab.api.stored import Stored
from longstab.families import Binomial, Family, Poisson
from longstab.panel import Schema
from longstab.plotting.canvas import chosen
from longstab.plotting.style import GREY, cluster_colour, dot, plain
from longstab.results import settings_of
from longstab.results.observations import read_panel
from longstab.specs import Record

MEAN_BINS = 20
MEAN_POINTS = 12


class Outcome:
    """One outcome of a result that is `with_subjects`; by default the first. With an exposure, values are rates."""

    def __init__(self, ds: xr.Dataset, name: Any) -> None:
        self.ds, self.position = ds, chosen(ds, "outcome", name)[0]
        settings = settings_of(ds)
        panel = read_panel(ds, settings)
        self.shaping = [shaping(record) for record in settings.representations.values()]
        self.schema, self.family = panel.schema, Stored(ds).families[self.position]
        curves = panel.outcomes[self.position]
        offset = np.broadcast_to(self.family.offset(curves), curves.y.shape)
        self.at_risk, self.working = np.exp(offset), self.family.working(curves.y) - offset
        self.curves = replace(curves, y=curves.y / self.at_risk)
        self.grid, self.owner = ds["grid_time"].values[self.position], self.curves.subject
        self.label = value_label(self.schema.y[self.position], self.family)
        self.is_binary = isinstance(self.family, Binomial)

    def _rows(self, subject: int) -> slice:
        return slice(*self.curves.offsets[subject : subject + 2])

    def observed(self, subject: int) -> Floats:
        """A subject's visits: (visit, time and value)."""
        rows = self._rows(subject)
        return np.column_stack([self.curves.time[rows], self.curves.y[rows]])

    def membership(self, m: int) -> Floats:
        """``[subject, cluster]``: the posterior, or without a likelihood the label as an indicator."""
        posterior = self.ds["model_posterior"].values[m]
        return np.eye(posterior.shape[1])[self.ds["labels"].values[m]] if np.isnan(posterior).all() else posterior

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

    def draw_means(self, ax: Axes, m: int, cluster: int, joined: bool = False) -> None:
        """A class's mean at each time, or in bins of time that hold equal numbers of visits.

        Under the model, means weighted by posterior follow the class's curve, where those by label lie too far apart.
        """
        rows = ~self.ds["outlier"].values[self.owner]
        time, y, owner = self.curves.time[rows], self.curves.y[rows], self.owner[rows]
        bins, times = pd.factorize(time, sort=True)
        if len(times) > 2 * MEAN_POINTS:
            bins = np.searchsorted(np.quantile(time, np.arange(1, MEAN_POINTS) / MEAN_POINTS), time)
        weights = self.membership(m)[owner, cluster] * self.at_risk[rows]
        seen = np.unique(bins[self.ds["labels"].values[m, owner] == cluster])
        total, *sums = (np.bincount(bins, weights * values)[seen] for values in (1, time, y))
        look: dict[str, Any] = {"linestyle": "-" if joined else "", "markeredgecolor": "white", "markeredgewidth": 0.6}
        look["zorder"] = 4  # Above the curves.
        ax.plot(*sums / total, marker="o", markersize=5, color=cluster_colour(cluster), label="observed", **look)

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
        limits = _padded(self.curves.time), _padded(np.concatenate(values))
        for (row, column), ax in np.ndenumerate(axes):
            ax.set(xlim=limits[0], ylim=limits[1])
            ax.tick_params(labelleft=column == 0, labelbottom=row == len(axes) - 1)
            name_times(ax, self.schema, self.curves.time)
        for ax in axes[:, 0]:
            ax.set_ylabel(plain(self.label, 54, width=18))
        # Under every panel, a long label would run into the next.
        label, count = self.schema.time_label, axes.shape[1]
        for ax in axes[-1] if len(label) <= 18 else [axes[-1, (count - 1) // 2]]:
            ax.set_xlabel(plain(label))


def value_label(outcome: str, family: Family) -> str:
    return f"{outcome} per unit of {family.exposure}" if isinstance(family, Poisson) and family.exposure else outcome


def means_key(ds: xr.Dataset, representations: list[int], families: list[Family]) -> Artist:
    """The legend's entry for `Outcome.draw_means`."""
    noun = "proportion" if all(isinstance(family, Binomial) for family in families) else "mean"
    weighted = ds.sizes["cluster"] > 1 and ds["model_posterior"][representations].notnull().any()
    return dot(f"observed {noun}{', weighted by posterior' if weighted else ''}", GREY, markersize=4)


def name_times(ax: Axes, schema: Schema, times: Floats) -> None:
    if (names := schema.time_categories) and not schema.since_first_visit:
        ticks = spread(len(names), 3)
        ax.set_xticks(ticks, [plain(names[tick], 14) for tick in ticks], rotation=30, ha="right")
    elif np.abs(times).max() >= 1000:
        ax.locator_params(axis="x", nbins=3)


def shaping(record: Record) -> tuple[bool, bool]:
    """Whether a representation leaves out each subject's level, and whether its amplitude."""
    return bool(record.options.get("center")), bool(record.options.get("normalize"))


def _padded(values: Floats) -> tuple[float, float]:
    finite = values[np.isfinite(values)]
    low, high = (finite.min(), finite.max()) if len(finite) else (0, 1)
    margin = 0.05 * (high - low or abs(high) or 1)
    return low - margin, high + margin


def spread(n: int, most: int) -> Ints:
    """Up to ``most`` evenly spaced positions among n, with both ends."""
    return np.linspace(0, n - 1, min(n, most)).round().astype(int)
