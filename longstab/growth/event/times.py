"""Each subject's time at risk and what ended it, read from the event's columns and checked."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from longstab._typing import Bools, Floats
from longstab.growth.traits import traits_of
from longstab.panel.columns import listed, shown
from longstab.representations import Data

MOST_CAUSES = 10


class RiskIntervals(NamedTuple):
    """All are ``[subject]``."""

    entry: Floats
    end: Floats
    cause: Floats  # The user's code for what ended it. 0 is censoring.

    @property
    def event(self) -> Floats:
        """1 for an event of any cause."""
        return 1.0 * (self.cause > 0)

    def events_of(self, causes: Sequence[int]) -> Floats:
        """``[subject, cause]``: indicators."""
        return 1.0 * np.equal.outer(self.cause, causes)

    def take(self, subjects: Bools) -> RiskIntervals:
        return RiskIntervals(*(each[subjects] for each in self))


def event_columns(given: object) -> tuple[str, ...]:
    """The option `event`, checked."""
    names = tuple(given) if isinstance(given, list | tuple) else ()
    if not all(isinstance(name, str) for name in names) or not 2 <= len(set(names)) == len(names) <= 3:
        raise ValueError(
            f"event must name different columns, as ('end', 'died') or ('entry', 'end', 'died'), not {given!r:.200}."
        )
    return names


def _refuse(bad: Bools, values: pd.Series, remedy: str) -> None:
    if bad.any():
        first, others = int(bad.argmax()), int(bad.sum()) - 1
        value = shown(values.iloc[first]).removesuffix(".0")
        more = f", and {others} more subjects have such a value" if others else ""
        who = shown(values.index[first])
        raise ValueError(f"Column {shown(values.name)} of event is {value} for subject {who}{more}. {remedy}")


def _causes(status: pd.Series) -> Floats:
    words = status.map(lambda value: {"true": 1, "false": 0}.get(str(value).lower(), value))  # As a text file has them.
    codes = pd.to_numeric(words, errors="coerce").to_numpy(float)
    remedy = "It must be 0 for censoring, and 1 (or True) for the event, or 1, 2 and so on for competing causes."
    _refuse(~(np.isfinite(codes) & (codes >= 0) & (codes == codes.round())), status, remedy)
    return codes


def _checked(traits: pd.DataFrame) -> RiskIntervals:
    *times, status = (traits[name].astype(object).infer_objects() for name in traits)
    cause = _causes(status)
    for each in times:
        _refuse(np.full(len(each), each.dtype.kind not in "fiu"), each, "Times must be numbers, not text.")
        _refuse(each.to_numpy() < 0, each, "The time of a Weibull model runs from zero, and cannot be negative.")
    end = times[-1].to_numpy(float)
    entry = times[0].to_numpy(float) if len(times) > 1 else np.zeros(len(end))
    _refuse(end < entry, times[-1], f"That is before entry, in {shown(times[0].name)}. The order is entry, end, event.")
    _refuse((end == 0) & (cause > 0), times[-1], "An event needs a time above zero. Give it a small one, or censor it.")
    return RiskIntervals(entry, end, cause)


def has_event(data: Data, columns: Sequence[str]) -> bool:
    return set(columns) <= set(data[0].schema.covariates)


def risk_intervals(data: Data, columns: Sequence[str]) -> RiskIntervals:
    """New subjects who come without these columns have been followed for no time."""
    if not has_event(data, columns):
        return RiskIntervals(*np.zeros((3, data[0].n_subjects)))
    return data[0].observed.remember(("risk intervals", *columns), lambda: _checked(traits_of(data, columns)))


def refuse_other_causes(data: Data, columns: Sequence[str], causes: Sequence[int]) -> None:
    """A model has no hazard for a cause that it was not fitted to."""
    codes = pd.Series(risk_intervals(data, columns).cause, data[0].ids, name=columns[-1])
    _refuse(~codes.isin([0, *causes]).to_numpy(), codes, f"The model knows only 0 and {listed(causes, MOST_CAUSES)}.")


def causes_to_fit(data: Data, columns: Sequence[str]) -> tuple[int, ...]:
    """The codes of the causes that occur. It refuses data from which no hazard can be estimated."""
    everyone, name = risk_intervals(data, columns), columns[-1]
    entry, end, cause = everyone.take(data[0].fitted)
    codes = tuple(int(code) for code in np.unique(everyone.cause))
    if codes == (1, 2):
        raise ValueError(
            f"Column {name!r} of event holds only 1 and 2, which is how R's survival package may write censored and "
            f"dead. Here 0 is censored, and 1 and 2 would be competing causes. If 1 is censored, use {name} - 1. If "
            "both are causes and nobody was censored, code them 2 and 3."
        )
    if len(causes := tuple(filter(None, codes))) > MOST_CAUSES:
        raise ValueError(
            f"Column {name!r} of event has {len(causes)} different codes, and the limit is {MOST_CAUSES} causes. Merge "
            "rare causes, or check the order of the columns: entry, end, event."
        )
    if not cause.any():
        raise ValueError(f"Column {name!r} of event is 0 for all subjects, so there is no hazard to estimate.")
    if not (end > entry).any():
        raise ValueError(f"Column {columns[-2]!r} of event equals {columns[0]!r} for all subjects: none was followed.")
    if (end[cause > 0] == end.max()).all():
        raise ValueError(
            f"Every event falls on the last time in column {columns[-2]!r}, {end.max():g}, so a hazard has no shape to "
            "estimate. Give the times of the events, or relate the classes to this outcome with longstab.external."
        )
    return causes
