"""What the clusters' mean curves do, and how they differ, in words and in the user's units."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from longstab._typing import Floats
from longstab.engine.settings import Settings
from longstab.panel import Schema
from longstab.results.names import in_prose
from longstab.results.text import figure, listed

POINTS = 41
MOST_CLUSTERS, MOST_OUTCOMES = 6, 3  # In a sentence. A table has them all.
# Curves are described while this share of each cluster's members is followed, and a smaller cluster sets no limit.
FOLLOWED = 0.1
# As shares of the range of all curves: less change is none, and a smaller turn goes unmentioned.
FLAT, TURN = 0.05, 0.15
MINOR = 0.4  # Of the largest way in which curves differ.
CLOSE = 0.4  # In standard deviations of the values around the curves.
NOISIER = 1.5


class Course(NamedTuple):
    """One outcome's class curves, over the time in which the clusters are well observed."""

    outcome: str
    what: str  # Such as "mean weight".
    times: Floats
    curves: Floats  # cluster, time: NaN beyond a small cluster's follow-up
    scatter: Floats  # cluster: the SD of its values around its curve, or NaN where that is no measure of noise
    seen: tuple[float, float]  # The least and the greatest observed value, or NaN where those are no bound.

    @property
    def scale(self) -> float:
        known = self.curves[~np.isnan(self.curves)]
        return float(np.ptp(known) or np.abs(known).max() or 1)

    def number(self, value: float) -> str:
        """To the digits in which the curves differ."""
        decimals = 2 - int(np.floor(np.log10(3 * self.scale)))
        return f"{round(float(value), decimals):z,.{max(decimals, 0)}f}" if abs(decimals) < 9 else f"{value:.3g}"

    @property
    def separation(self) -> float:
        """The greatest distance between two clusters' curves, in SDs of the values around them."""
        squares = pd.DataFrame(((self.curves[:, None] - self.curves) ** 2).reshape(-1, len(self.times)))
        noise = pd.Series(self.scatter**2).mean()
        return float(np.sqrt(squares.mean(axis=1).max() / noise)) if noise > 0 else np.nan


def courses(fit: xr.Dataset, settings: Settings) -> list[Course]:
    """Of one partition. An outcome without any curve or data is left out."""
    found = (_course(fit, settings, j) for j in range(fit.sizes["outcome"]))
    return [each for each in found if each]


def _course(fit: xr.Dataset, settings: Settings, j: int) -> Course | None:
    outcome, sizes = settings.schema.y[j], fit["cluster_size"].values
    grid, curves = fit["grid_time"].values[j], fit["class_curve"].values[:, j]
    sizeable = sizes >= min(FOLLOWED * sizes.sum(), sizes.max())
    options = settings.representations[fit["representation"].item()].options
    shaped = options.get("center") or options.get("normalize")
    family = settings.fitted_families[j]
    what = f"the {'adjusted' if settings.covariates else 'fitted'} {family.quantity(outcome)}"
    what = f"the {family.quantity(outcome)}" if family.is_binary and family.bounds == (0, 1) else what
    scatter, seen = np.full(len(sizes), np.nan), (np.nan, np.nan)
    if "observation" in fit.dims:
        visits = _visits(fit, j)
        if shaped or np.isnan(curves).all():
            curves, what = _observed_curves(visits, grid, len(sizes)), f"the observed mean of {outcome}"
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
    return None if np.isnan(curves).all() else Course(outcome, what, times, curves, scatter, seen)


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


def moment(time: float, course: Course, schema: Schema) -> str:
    """A time as the user would write it."""
    if schema.time_categories and not schema.since_first_visit and time == round(time):
        return schema.time_categories[round(time)]
    return f"{round(float(time), 2 - int(np.floor(np.log10(np.ptp(course.times) or 1)))):z.10g}"


def _span(course: Course, schema: Schema) -> str:
    if schema.time_kind == "position":
        return "the first column to the last, taken as a sequence"
    label = schema.time if schema.time_categories and not schema.since_first_visit else schema.time_label
    return f"{label} = {moment(course.times[0], course, schema)} to {moment(course.times[-1], course, schema)}"


def _movement(course: Course, cluster: int, schema: Schema) -> str:
    known = ~np.isnan(course.curves[cluster])
    curve, times = course.curves[cluster][known], course.times[known]
    if not curve.size:
        return "is not known"
    first, last, peak, dip = map(course.number, (curve[0], curve[-1], curve.max(), curve.min()))
    above, below = curve.max() - max(curve[0], curve[-1]), min(curve[0], curve[-1]) - curve.min()
    partly = "" if known.all() else f" (followed from {' to '.join(moment(t, course, schema) for t in times[[0, -1]])})"
    if max(above, below) > TURN * course.scale:
        turn = (
            f"rises from {first} to {peak}, then falls" if above > below else f"falls from {first} to {dip}, then rises"
        )
        return f"{turn} to {last}{partly}"
    if np.ptp(curve) < FLAT * course.scale:
        return (f"stays near {peak}" if peak == dip else f"stays between {dip} and {peak}") + partly
    return f"{'rises' if curve[-1] > curve[0] else 'falls'} from {first} to {last}{partly}"


def _overshoot(course: Course, names: list[str]) -> Iterator[str]:
    """A line that is carried on past dropout can end where no value lies, as below the floor of a score."""
    low, high = course.seen
    slack = FLAT * (high - low)
    for side, beyond in {"below": course.curves < low - slack, "above": course.curves > high + slack}.items():
        if which := [names[c] for c in np.flatnonzero(beyond.any(axis=1))]:
            where = f"In {listed(which)}, the" if len(names) > 1 else "The"
            yield f"{where} curve runs {side} every observed value, so that part of it rests on the model alone."


def _foremost(found: list[Course]) -> list[Course]:
    """The outcomes that a sentence has room for: those that separate the clusters most, in their own order."""
    order = np.argsort([-np.nan_to_num(each.separation, nan=np.inf) for each in found], kind="stable")
    return [found[j] for j in sorted(order[:MOST_OUTCOMES])]


def describe_clusters(fit: xr.Dataset, settings: Settings, found: list[Course]) -> Iterator[str]:
    """A sentence for each outcome."""
    names, sizes = in_prose(fit), fit["cluster_size"].values
    shown = sorted(np.argsort(-sizes, kind="stable")[: min(MOST_CLUSTERS, np.count_nonzero(sizes))])
    said = None
    for course in _foremost(found):
        each = [_movement(course, c, settings.schema) for c in shown]
        if len(names) > 1:
            each = [f"in {names[c]} {'it ' * bool(place)}{each[place]}" for place, c in enumerate(shown)]
        span = _span(course, settings.schema)
        yield f"{'Meanwhile' if span == said else f'From {span},'} {course.what} {'; '.join(each)}."
        yield from _overshoot(course, names)
        said = span
    if not found:
        yield "The features stand for no curve."
    elif len(found) > MOST_OUTCOMES or np.count_nonzero(sizes) > MOST_CLUSTERS:
        yield "The table has the rest."


def describe_difference(fit: xr.Dataset, found: list[Course]) -> Iterator[str]:
    """Whether level, slope, shape or only noise sets the clusters apart."""
    if np.count_nonzero(fit["cluster_size"]) < 2:
        yield "There is only one cluster."
    elif not found:
        yield "Without curves, it cannot be put into words."
    else:
        for course in _foremost(found):
            lead = f"In {course.outcome}, the clusters" if fit.sizes["outcome"] > 1 else "The clusters"
            yield f"{lead} {_difference(course, in_prose(fit))}."


def _difference(course: Course, names: list[str]) -> str:
    if course.separation < CLOSE:
        quiet, noisy = np.nanargmin(course.scatter), np.nanargmax(course.scatter)
        if course.scatter[noisy] > NOISIER * course.scatter[quiet]:
            sds = (f"{figure(course.scatter[c])} in {names[c]}" for c in (noisy, quiet))
            return f"differ in noise, hardly in their mean curves: the SD around the curve is {listed(sds)}"
        return f"hardly differ: their mean curves lie within {course.separation:.1f} SDs of the values around them"
    whole = ~np.isnan(course.curves).any(axis=1)
    if whole.sum() < 2:
        return "differ in when they were observed, so their curves cannot be compared over all that time"
    curves = course.curves[whole]
    bends = curves - np.linspace(curves[:, 0], curves[:, -1], POINTS).T
    ways = {
        "level ({} apart at the start)": np.ptp(curves[:, 0]),
        "slope (their changes are {} apart)": np.ptp(curves[:, -1] - curves[:, 0]),
        "shape (their bends are {} apart)": np.ptp(bends, axis=0).max(),
    }
    main, *others = sorted(ways, key=ways.__getitem__, reverse=True)
    phrases = [way.format(course.number(ways[way])) for way in (main, *others) if ways[way] >= MINOR * ways[main]]
    rest = f", and also in {' and '.join(phrases[1:])}" if phrases[1:] else ""
    aside = "" if whole.all() else f", leaving aside {listed(np.array(names)[~whole])}"
    return f"differ {'most' if rest else 'mainly'} in {phrases[0]}{rest}{aside}"
