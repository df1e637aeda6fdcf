"""What the clusters' mean curves do, and how they differ, in the user's units."""

from __future__ import annotations

from typing import Literal, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from longstab._typing import Bools, Floats, Ints
from longstab.engine.settings import Settings

POINTS = 41
# Curves are described while this share of each cluster's members is followed, and a smaller cluster sets no limit.
FOLLOWED = 0.1
# As shares of a cluster's `scale`: less change is none, and a smaller turn goes unmentioned.
FLAT, TURN = 0.05, 0.15
MINOR = 0.4  # Of the largest way in which curves differ.
CLOSE = 0.4  # In standard deviations of the values around the curves.
NOISIER = 1.5


class Trend(NamedTuple):
    """One cluster's curve."""

    shape: Literal["rises", "falls", "flat", "peak", "dip"]
    values: tuple[float, ...]  # At the start, at the turn if there is one, and at the end. If flat, its range.
    followed: tuple[float, float] | None  # Its own first and last time, where it is known for only part of the time.


class OutcomeCurves(NamedTuple):
    """One outcome's class curves, over the time in which the clusters are well observed."""

    outcome: str
    what: str  # Such as "the fitted mean of weight".
    is_median: bool
    times: Floats
    curves: Floats  # cluster, time: NaN beyond a small cluster's follow-up
    scatter: Floats  # cluster: the SD of its values around its curve, or NaN where that is no measure of noise
    sizes: Ints  # cluster
    seen: tuple[float, float]  # The least and the greatest observed value, or NaN where those are no bound.
    finest: float  # The least `scale` of a cluster, as a share of that of all curves.

    def scale(self, cluster: int | None = None) -> float:
        """The size of change that matters: among all curves, or for one cluster.

        A cluster is judged beside its nearest neighbour and by its own level, or else a far larger one would round it
        away. It is judged no more finely than its noise allows.
        """
        known = self.curves[~np.isnan(self.curves)]
        overall = float(np.ptp(known) or np.abs(known).max() or 1)
        if cluster is None:
            return overall
        own = self.curves[cluster]
        level = np.fmax.reduce(np.abs(own))
        if not level > self.finest * overall / 10:  # It is zero, or has no curve.
            return overall
        others = [each for c, each in enumerate(self.curves) if c != cluster and not np.isnan(each).all()]
        if not others:
            return overall
        wanted = min(level, *(np.nanmax([own, other]) - np.nanmin([own, other]) for other in others))
        return min(overall, float(np.fmax.reduce([wanted, 10 * self.scatter[cluster], self.finest * overall])))

    def ends(self, cluster: int) -> Floats:
        """The first and the last known value of a cluster's curve."""
        curve: Floats = self.curves[cluster]
        return curve[~np.isnan(curve)][[0, -1]]

    def trend(self, cluster: int) -> Trend | None:
        """None for a cluster without a curve."""
        known = ~np.isnan(self.curves[cluster])
        curve, times = self.curves[cluster][known], self.times[known]
        if not curve.size:
            return None
        first, last, scale = curve[0], curve[-1], self.scale(cluster)
        followed = None if known.all() else (times[0], times[-1])
        above, below = curve.max() - max(first, last), min(first, last) - curve.min()
        if above > max(below, TURN * scale):
            return Trend("peak", (first, curve.max(), last), followed)
        if below > TURN * scale:
            return Trend("dip", (first, curve.min(), last), followed)
        if np.ptp(curve) < FLAT * scale:
            return Trend("flat", (curve.min(), curve.max()), followed)
        return Trend("rises" if last > first else "falls", (first, last), followed)

    @property
    def beyond_values(self) -> dict[str, Bools]:
        """By cluster: whether its curve runs where no value lies, as a line may when it is carried on past dropout."""
        low, high = self.seen
        slack = FLAT * (high - low)
        return {"below": np.any(self.curves < low - slack, axis=1), "above": np.any(self.curves > high + slack, axis=1)}

    @property
    def separation(self) -> float:
        """The greatest distance between two clusters' curves, in pooled SDs of the values around them."""
        squares = pd.DataFrame(((self.curves[:, None] - self.curves) ** 2).reshape(-1, len(self.times)))
        noise = pd.Series(np.repeat(self.scatter**2, self.sizes)).mean()
        return float(np.sqrt(squares.mean(axis=1).max() / noise)) if noise > 0 else np.nan

    @property
    def are_close(self) -> bool:
        return self.separation < CLOSE

    @property
    def differ_in_noise(self) -> bool:
        return bool(np.fmax.reduce(self.scatter) > NOISIER * np.fmin.reduce(self.scatter))

    @property
    def is_whole(self) -> Bools:
        """By cluster: whether its curve is known at all the times."""
        return np.all(~np.isnan(self.curves), axis=1)

    @property
    def differences(self) -> dict[str, float]:
        """How far the whole curves differ in "level", "slope" and "shape": the largest first, and no minor one."""
        curves = self.curves[self.is_whole]
        if len(curves) < 2:
            return {}
        from_line = curves - np.linspace(curves[:, 0], curves[:, -1], POINTS).T
        ways = {
            "level": np.ptp(curves[:, 0]),
            "slope": np.ptp(curves[:, -1] - curves[:, 0]),
            "shape": np.ptp(from_line, axis=0).max(),
        }
        ranked = sorted(ways.items(), key=lambda way: -way[1])
        return {name: float(size) for name, size in ranked if size >= MINOR * ranked[0][1]}


def outcome_curves(fit: xr.Dataset, settings: Settings) -> list[OutcomeCurves]:
    """Of one partition. An outcome without any curve or data is left out."""
    found = (_of_outcome(fit, settings, j) for j in range(fit.sizes["outcome"]))
    return [each for each in found if each]


def _of_outcome(fit: xr.Dataset, settings: Settings, j: int) -> OutcomeCurves | None:
    outcome, sizes = settings.schema.y[j], fit["cluster_size"].values
    grid, curves = fit["grid_time"].values[j], fit["class_curve"].values[:, j]
    sizeable = sizes >= min(FOLLOWED * sizes.sum(), sizes.max())
    options = settings.representations[fit["representation"].item()].options
    shaped = options.get("center") or options.get("normalize")
    family = settings.fitted_families[j]
    what = f"the {'adjusted' if settings.covariates else 'fitted'} {family.quantity(outcome)}"
    what = f"the {family.quantity(outcome)}" if family.is_binary and family.bounds == (0, 1) else what
    is_median = family.statistic == "median"
    scatter, seen = np.full(len(sizes), np.nan), (np.nan, np.nan)
    if "observation" in fit.dims:
        visits = _visits(fit, j)
        if shaped or np.isnan(curves).all():
            curves, what = _observed_curves(visits, grid, len(sizes)), f"the observed mean of {outcome}"
            is_median = False
        elif not family.per:
            seen = visits["value"].min(), visits["value"].max()
        followed = _followed(visits, len(sizes))
        start, end = _window(followed[sizeable], grid)
        if not settings.covariates and family.has_noise:
            scatter = _scatter(visits, grid, curves)
    else:
        what += ", without each subject's own level or size," if shaped else ""
        common = grid[~np.isnan(curves[sizeable]).any(axis=0)]
        start, end = common[[0, -1]] if common.size > 1 else grid[[0, -1]]
    times = np.linspace(start, end, POINTS)
    curves = np.array([np.interp(times, grid, curve) for curve in curves])
    if "observation" in fit.dims:
        slack = FOLLOWED * (end - start)
        curves[(times < followed[:, :1] - slack) | (times > followed[:, 1:] + slack)] = np.nan
    finest = 1e-3 if family.levels is None else 1.0  # States and grades have one scale for all.
    if np.isnan(curves).all():
        return None
    return OutcomeCurves(outcome, what, is_median, times, curves, scatter, sizes, seen, finest)


def _visits(fit: xr.Dataset, j: int) -> pd.DataFrame:
    rows = (fit["observed_outcome"].values == j) & ~fit["outlier"].values[fit["observed_subject"].values]
    visits = pd.DataFrame({name: fit[f"observed_{name}"].values[rows] for name in ("subject", "time", "value")})
    return visits.assign(cluster=fit["labels"].values[visits["subject"]])


def _observed_curves(visits: pd.DataFrame, grid: Floats, k: int) -> Floats:
    """A cubic through each cluster's values, for features that stand for no curve on the outcome's scale."""
    curves = np.full((k, len(grid)), np.nan)
    for cluster in np.unique(visits["cluster"]):
        own = visits[visits["cluster"] == cluster]
        if degree := min(3, own["time"].nunique() - 1):
            curves[cluster] = np.polynomial.Polynomial.fit(own["time"], own["value"], degree, full=True)[0](grid)
    return curves


def _followed(visits: pd.DataFrame, k: int) -> Floats:
    """For each cluster, the first and the last time at which enough of its members are followed."""
    spans = visits.groupby(["cluster", "subject"])["time"].agg(["min", "max"]).groupby("cluster")
    start = spans["min"].quantile(FOLLOWED, interpolation="lower")
    end = spans["max"].quantile(1 - FOLLOWED, interpolation="higher")
    return pd.concat([start, end], axis=1).reindex(range(k)).to_numpy()


def _window(followed: Floats, grid: Floats) -> tuple[float, float]:
    """In round numbers. Where the clusters were hardly seen at the same times, it is all the time."""
    start, end = np.fmax.reduce(followed[:, 0]), np.fmin.reduce(followed[:, 1])
    if not end - start > (grid[-1] - grid[0]) / 10:
        return grid[0], grid[-1]
    step = 10 ** np.floor(np.log10((end - start) / 10))
    start = start if start == grid[0] else np.ceil(round(start / step, 6)) * step
    return start, end if end == grid[-1] else np.floor(round(end / step, 6)) * step


def _scatter(visits: pd.DataFrame, grid: Floats, curves: Floats) -> Floats:
    scatter = np.full(len(curves), np.nan)
    for cluster in np.unique(visits["cluster"]):
        own = visits[visits["cluster"] == cluster]
        scatter[cluster] = np.sqrt(np.square(own["value"] - np.interp(own["time"], grid, curves[cluster])).mean())
    return scatter
