"""What lies ahead of single subjects: their next values, and their risk of an event."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike
from scipy.special import expit, logit, ndtri, softmax

from longstab._checks import check_level, check_names
from longstab._typing import Floats, Ints
from longstab.api.prediction import READING, checked, read_new
from longstab.api.residuals import visit_filter
from longstab.api.stored import FittedModels
from longstab.clustering.base import View
from longstab.growth import GrowthMixture
from longstab.growth.predictive import MOST_ROWS, Filter, OutcomeModel
from longstab.panel import Panel
from longstab.panel.columns import as_names, shown
from longstab.panel.model import Curves
from longstab.panel.times import scaled_times
from longstab.parameters import Parameters
from longstab.representations import visits_of


def filter_of(stored: FittedModels, name: str, panel: Panel, what: str) -> Filter:
    """These subjects before their first visit. It refuses a method that is no model of the visits."""
    found = visit_filter(stored.method(name), stored.reference(name), visits_of(panel, None, stored.families))
    if found is None:
        raise ValueError(
            f"{what} needs a model of the visits themselves, and this result is of "
            f"{stored.settings.clusterer.description} on {name!r}. Fit it with clusterer='growth', on a representation "
            "that neither centres nor normalises."
        )
    return found


def _rows(panel: Panel) -> pd.DataFrame:
    """Each visit's covariates, indexed by the subject's id and the time."""
    frames = [
        pd.DataFrame(curves.covariates, range(len(curves.y))).set_index([panel.ids[curves.subject], curves.time])
        for curves in panel.outcomes
    ]
    rows = pd.concat(frames)
    return rows[~rows.index.duplicated()]


def _with_blank_rows(
    stored: FittedModels, new_data: object, new: Panel, use_event: bool, columns: dict[str, Any]
) -> Panel:
    """The subjects with their rows that hold no value yet, which only a long frame has."""
    if not isinstance(new_data, pd.DataFrame) or new.schema.layout != "long":
        return new
    names = as_names(columns.get("y") or list(new.schema.y))
    filled = new_data.copy()
    for name in names:
        filled[name] = 0.0
    return read_new([stored], filled, use_event, **columns | {"na_values": [], "allow_repeats": True})


def _covariates_at(wanted: pd.Index, known: pd.DataFrame, stored: FittedModels) -> pd.DataFrame:
    """From the `known` rows at these ids and times. One that never changes within a subject is carried forward."""
    found, is_given = known.reindex(wanted), wanted.isin(known.index)
    if is_given.all():
        return found.reset_index(drop=True)
    samples = [known, _rows(stored.panel)] if "observed_value" in stored.ds else [known]
    for column in known:
        if any((rows[column].groupby(level=0).nunique() > 1).any() for rows in samples):
            subject, time = wanted[~is_given][0]
            raise ValueError(
                f"The column {shown(column)} changes over time, and subject {shown(subject)} has no value of it at "
                f"time {time:g}. Add a row for each time to forecast, with its covariates and a missing outcome."
            )
    return known.groupby(level=0).last().loc[wanted.get_level_values(0)].reset_index(drop=True)


def _future(stored: FittedModels, new: Panel, with_blanks: Panel, times: Any) -> tuple[Panel, Any]:
    """The visits to forecast, with zeros for their values; and their times as the user wrote them."""
    if times is not None:
        wanted: pd.Index = pd.MultiIndex.from_product([new.ids, scaled_times(times, new.schema)])
        subject, labels = np.arange(new.n_subjects).repeat(np.size(times)), np.tile(np.ravel(times), new.n_subjects)
    else:
        every = _rows(with_blanks).index
        wanted = every[~every.isin(_rows(new).index) & every.isin(new.ids, level=0)]
        subject, labels = new.ids.get_indexer(wanted.get_level_values(0)), wanted.get_level_values(1).to_numpy()
        if not len(wanted):
            raise ValueError("Give times, or add a row with a missing outcome for each visit to forecast.")
    covariates = _covariates_at(wanted, _rows(with_blanks), stored) if new.schema.covariates else None
    offsets = np.searchsorted(subject, np.arange(new.n_subjects + 1))
    curves = Curves(offsets, wanted.get_level_values(1).to_numpy(float), np.zeros(len(wanted)), covariates)
    return replace(new, outcomes=(curves,) * len(new.outcomes)), labels


def _ahead(known: Filter, future: OutcomeModel, rows: Ints, level: float, spread: float) -> Floats:
    """``[3, row]``: the estimate and the ends of its interval, for these rows of one outcome."""
    prediction, weights = known.predict(future, rows, future.curves.subject[rows])
    low, high = (prediction.quantile(chance, weights, spread) for chance in ((1 - level) / 2, (1 + level) / 2))
    by_median = future.family.statistic == "median"
    return np.array(
        [prediction.quantile(0.5, weights, spread) if by_median else prediction.expected(weights), low, high]
    )


def forecast(
    ds: xr.Dataset,
    new_data: object,
    times: ArrayLike | None,
    representation: str,
    level: float = 0.95,
    use_event: bool = False,
    check: bool = True,
    **columns: Any,
) -> pd.DataFrame:
    """See ``ds.longstab.forecast``."""
    check_names("forecast", columns, (*READING, "times", "level", "use_event", "check"))
    check_level(level)
    stored = FittedModels(ds)
    new = read_new([stored], new_data, use_event, **columns)
    new = checked([stored], new, check)
    known = filter_of(stored, representation, new, "forecast").observe_all()
    needs_blanks = times is None or new.schema.covariates
    with_blanks = _with_blank_rows(stored, new_data, new, use_event, columns) if needs_blanks else new
    future, labels = _future(stored, new, with_blanks, times)
    subject, time = future.outcomes[0].subject, future.outcomes[0].time
    if known.model.rate is not None and (time < known.time[subject]).any():
        raise ValueError(
            "Under serial correlation, a forecast cannot lie before a subject's last visit. Give later times."
        )

    method, frames = stored.method(representation), []
    view: View = method.input.view(stored.reference(representation), visits_of(future, None, stored.families))
    assert isinstance(method.clusterer, GrowthMixture)
    outcomes = method.clusterer.observed[0].state_space(stored.reference(representation), view).outcomes
    for name, outcome, basis in zip(new.schema.y, outcomes, view.input.bases, strict=True):
        batches = np.array_split(np.arange(len(time)), 1 + len(time) // MOST_ROWS)
        estimate, low, high = np.hstack([_ahead(known, outcome, rows, level, basis.scale.sd) for rows in batches])
        keys = {"id": new.ids[subject], "time": labels} | ({"outcome": name} if len(outcomes) > 1 else {})
        frames.append(pd.DataFrame(keys | {"estimate": estimate, "low": low, "high": high}))
    frame = pd.concat(frames, ignore_index=True)
    frame.attrs = {"representation": representation, "left_out": new.left_out.to_dict()}
    return frame


def risk(
    ds: xr.Dataset,
    new_data: object,
    landmark: float,
    horizon: float,
    representation: str,
    level: float = 0.95,
    check: bool = True,
    **columns: Any,
) -> pd.DataFrame:
    """See ``ds.longstab.risk``."""
    check_names("risk", columns, (*READING, "landmark", "horizon", "level", "check"))
    check_level(level)
    stored = FittedModels(ds)
    model, fitted, method = stored.clusterer, stored.reference(representation), stored.method(representation)
    if not (isinstance(model, GrowthMixture) and model.event_columns):
        raise ValueError("This result models no event. Use clusterer=longstab.GrowthMixture(event=('end', 'died')).")
    if not (0 <= landmark < np.inf and 0 < horizon < np.inf):
        raise ValueError(
            f"landmark must be a time from 0 on, and horizon one above 0, not {landmark!r} and {horizon!r}."
        )
    new = read_new([stored], new_data, min_visits=1, **columns).between(-np.inf, landmark)
    new = checked([stored], new, check)
    data = visits_of(new, None, stored.families)
    view = method.input.view(fitted, data)

    def risks(parameters: Parameters) -> Floats:
        """``[fit, subject, cause]``. Having come so far without an event is evidence of the class too."""
        log_posterior = np.log(model.classify(parameters, view) + 1e-300)
        at_risk = softmax(
            log_posterior + model.log_survival(parameters, data, np.full(new.n_subjects, landmark)), axis=2
        )
        return np.sum(at_risk[..., None] * model.incidence(parameters, data, landmark, landmark + horizon), axis=2)

    estimate = risks(fitted)[0]
    margin = np.full(estimate.shape, np.nan)
    if errors := stored.errors(representation):
        se, determined = errors.of(lambda parameters: logit(np.clip(risks(parameters), 1e-15, 1 - 1e-15)), fitted)
        margin = np.where(determined, ndtri((1 + level) / 2) * se, np.nan)
    values = {"risk": estimate, "low": expit(logit(estimate) - margin), "high": expit(logit(estimate) + margin)}
    keys = {"id": new.ids.repeat(len(model.causes)), "cause": np.tile(model.causes, new.n_subjects)}
    frame = pd.DataFrame(keys | {name: each.ravel() for name, each in values.items()})
    frame.attrs = {"representation": representation, "left_out": new.left_out.to_dict()}
    return frame
