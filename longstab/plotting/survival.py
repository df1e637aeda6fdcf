"""Each class's survival, or its incidence of each competing event: the model's curves and the observed ones."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, cast

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator
from scipy.special import ndtri

from longstab._typing import Floats, Ints
from longstab.api import survival
from longstab.api.stored import FittedModels
from longstab.auxiliary.external.comparison import in_shape
from longstab.growth import GrowthMixture
from longstab.growth.event.findings import n_at_risk, observed_incidence
from longstab.growth.event.times import RiskIntervals, risk_intervals
from longstab.growth.event.weibull import Hazards
from longstab.plotting.canvas import GREY, INK, SMALL, Canvas, across, chosen, cluster_colour, line, plain, title
from longstab.plotting.classes import CONFIDENCE
from longstab.plotting.partition import cluster_labels, shown
from longstab.representations import visits_of
from longstab.results import panel_of, read, settings_of
from longstab.results.kinds import ExternalResult, WithSubjects

MOST_AVERAGED = 2000  # Subjects of a class.
ROW = 11  # Points for a row of numbers at risk,
BELOW = 34  # and from the axis down to their heading.


@dataclass(frozen=True, eq=False)
class _Subjects:
    intervals: RiskIntervals
    labels: Ints  # −1 for a subject who takes no part.
    weights: Floats


def plot_survival(ds: xr.Dataset, representation: str | None, level: float, ax: Any, **own: object) -> Any:
    """See ``ds.longstab.plot_survival``."""
    if isinstance(read(ds), ExternalResult):
        return _plot_external(in_shape(ds), representation, ax)
    has_subjects = isinstance(read(ds), WithSubjects)
    own_ds, (m, *_), note = shown(ds, representation)
    name = str(own_ds["representation"].values[m])
    curves = survival(own_ds, None, name, level, None, **own)
    model, subjects, notes = settings_of(own_ds).model, None, [note]
    *_, end, status = model.event_columns
    if has_subjects:
        data = visits_of(panel_of(ds), ~own_ds["outlier"].values)
        labels = np.where(data[0].fitted, own_ds["labels"].values[m], -1)
        subjects = _Subjects(risk_intervals(data, model.event_columns), labels, data[0].weights)
        notes.append("Observed curves are of the assigned subjects, whose events helped to assign them.")
    if (vague := _is_vague(curves, level)).any():
        curves.loc[vague, ["low", "high"]] = np.nan
        notes.append("A curve that rests on about one event or fewer has no band.")
    causes = curves["cause"].unique().tolist() if "cause" in curves else [1]
    canvas = _draw(ax, cluster_labels(own_ds), (end, status), causes, curves, subjects)
    at_means = ", at the\ncovariates' means" if model.hazard_formula else ""
    keys = [*_keys(cluster_labels(own_ds)), line(f"model{at_means}", INK, linewidth=2)]
    if subjects and model.hazard_formula:
        hazards = cast(GrowthMixture, model).event_model.hazards(FittedModels(own_ds, **own).reference(name), data)
        _draw_averages(canvas, hazards, subjects, own_ds["survival_time"].values)
        keys.append(line("model, averaged over\nthe assigned subjects", INK, linewidth=1.2, linestyle="--"))
    keys += [line(_estimator(causes), INK, linewidth=0.9)] if subjects else []
    keys.append(Patch(color=GREY, alpha=0.25, linewidth=0, label=CONFIDENCE.format(100 * level)))
    canvas.legend(keys, *notes)
    return canvas.result()


def _plot_external(ds: xr.Dataset, representation: str | None, ax: Any) -> Any:
    options = ExternalResult.of(ds).options
    if "time_at_risk" not in ds:
        raise ValueError("This result holds no times to an event. Run longstab.external with event= and landmark=.")
    m = chosen(ds, "representation", representation)[0]
    landmark, compared = options.landmark or 0.0, ds["time_at_risk"].notnull().values
    ends, codes = landmark + ds["time_at_risk"].values, np.where(compared, ds["event"], 0)
    intervals = RiskIntervals(np.full(len(ends), landmark), ends, codes)
    weights = ds["weight"].values if "weight" in ds else np.ones(len(ends))
    subjects = _Subjects(intervals, np.where(compared, ds["labels"].values[m], -1), weights)
    causes = [int(code) for code in np.unique(codes) if code]
    canvas = _draw(ax, cluster_labels(ds), (options.outcome, options.event or "event"), causes, None, subjects)
    which = f" on {plain(ds['representation'].values[m])}" if ds.sizes["representation"] > 1 else ""
    note = f"{_estimator(causes)} curves from the landmark, with the labels{which} taken as true, and no covariates."
    canvas.legend(_keys(cluster_labels(ds)), note)
    return canvas.result()


def _is_vague(curves: pd.DataFrame, level: float) -> pd.Series:
    """The rows of curves whose log cumulative hazard ends with a standard error above 1, which is about 1/√events."""
    last = curves.groupby([key for key in ("cluster", "cause") if key in curves])[["low", "high"]].transform("last")
    surviving = (1 - last if "cause" in curves else last).clip(1e-300, 1 - 1e-16)
    ends = np.log(-np.log(surviving))
    return ((ends["high"] - ends["low"]).abs() > 2 * ndtri((1 + level) / 2)) & (surviving.max(axis=1) > 0.5)


def _keys(names: list[str]) -> list[Any]:
    return [line(name, cluster_colour(cluster), linewidth=2) for cluster, name in enumerate(names)]


def _estimator(causes: list[int]) -> str:
    return "Kaplan–Meier" if len(causes) == 1 else "Aalen–Johansen"


def _draw(
    ax: Any,
    names: list[str],
    columns: tuple[str, str],
    causes: list[int],
    curves: pd.DataFrame | None,
    subjects: _Subjects | None,
) -> Canvas:
    """A panel for each cause. `columns` name the time and the event, and `curves` is a frame of `survival`."""
    (end, status), competing = columns, len(causes) > 1
    table = (len(names) + 1) * ROW / 72 if subjects else 0
    canvas = Canvas.wrapped(ax, len(causes), min(len(causes), 2), (8 if competing else 7, 3.2 + table))
    for panel, cause in zip(canvas.axes.flat, causes, strict=True):
        if curves is not None:
            _draw_model(panel, curves[curves["cause"] == cause] if competing else curves)
        panel.set(xlabel=across(panel, end), ylim=(-0.02, 1.02))
        panel.set_ylabel("cumulative incidence" if competing else plain(f"chance of no event ({status})", 80, 34))
        panel.locator_params(nbins=6)
        if competing:
            title(panel, f"{status} = {cause}")
    if subjects:
        _draw_observed(canvas, subjects, causes, len(names), linewidth=2 if curves is None else 0.9)
        for panel in canvas.axes.flat:
            _write_at_risk(panel, subjects, len(names))
    return canvas


def _draw_model(ax: Axes, curves: pd.DataFrame) -> None:
    for cluster, name in enumerate(curves["cluster"].unique()):
        own, colour = curves[curves["cluster"] == name], cluster_colour(cluster)
        ax.fill_between(own["time"], own["low"], own["high"], color=colour, alpha=0.18, linewidth=0, label="band")
        ax.plot(own["time"], own["estimate"], color=colour, label=f"cluster {cluster}", linewidth=2)


def _draw_averages(canvas: Canvas, hazards: Hazards, subjects: _Subjects, times: Floats) -> None:
    """Each class's curve with its own subjects' covariates, which is what the observed curve estimates."""
    for cluster in np.unique(subjects.labels[subjects.labels >= 0]):
        members = np.flatnonzero(subjects.labels == cluster)
        members = members[:: 1 + len(members) // MOST_AVERAGED]
        own = Hazards(hazards.axis, hazards.level[:, members, cluster, None], hazards.slope[:, :, cluster, None])
        each = np.array([own.incidence(times[0], time)[0, :, 0] for time in times])  # time, subject, cause
        incidence = np.average(each, axis=1, weights=subjects.weights[members])
        for panel, values in zip(
            canvas.axes.flat, (incidence if canvas.axes.size > 1 else 1 - incidence).T, strict=True
        ):
            panel.plot(times, values, "--", color=cluster_colour(cluster), linewidth=1.2, label="averaged")


def _draw_observed(canvas: Canvas, subjects: _Subjects, causes: list[int], k: int, linewidth: float) -> None:
    for cluster in range(k):
        if not (members := subjects.labels == cluster).any():
            continue
        own = subjects.intervals.take(members)
        if len(causes) == 1:  # Whatever its code.
            own = own._replace(cause=causes[0] * own.event)
        times, incidence = observed_incidence(own, causes, subjects.weights[members])
        times, incidence = np.append(own.entry.min(), times), np.pad(incidence, [(1, 0), (0, 0)])
        for panel, values in zip(canvas.axes.flat, (incidence if len(causes) > 1 else 1 - incidence).T, strict=True):
            panel.step(
                times, values, where="post", color=cluster_colour(cluster), linewidth=linewidth, label="observed"
            )


def _write_at_risk(ax: Axes, subjects: _Subjects, k: int) -> None:
    """A row for each cluster, in its colour, below the ticks of the time axis."""
    everyone = subjects.intervals.take(subjects.labels >= 0)
    first, last = everyone.entry.min(), everyone.end.max()
    origin = first if first == everyone.entry.max() else 0  # A common start, such as a landmark, gets a tick.
    ticks = origin + np.asarray(MaxNLocator(8, steps=[1, 2, 5, 10]).tick_values(first - origin, last - origin))
    ax.set_xticks(ticks := ticks[(first <= ticks) & (ticks <= last)])
    style: dict[str, Any] = {"textcoords": "offset points", "fontsize": SMALL, "va": "top", "annotation_clip": False}
    ax.annotate("number at risk", (0, 0), (0, -BELOW), xycoords="axes fraction", **style)
    style |= {"xycoords": ax.get_xaxis_transform(), "ha": "center"}
    for cluster in range(k):
        counts = n_at_risk(subjects.intervals.take(subjects.labels == cluster), ticks)
        for time, count in zip(ticks, counts, strict=True):
            below = (0, -BELOW - ROW * (cluster + 1))
            ax.annotate(f"{count:,}", (time, 0), below, color=cluster_colour(cluster), **style)
