"""What kind of outcome it is, who has one, and the landmark rule."""

from __future__ import annotations

import warnings
from dataclasses import dataclass, replace
from numbers import Real

import numpy as np
import pandas as pd

from longstab._typing import Bools, Floats
from longstab.auxiliary.external.efron import Steps
from longstab.auxiliary.variables import categories, count_used, holds_numbers
from longstab.panel import columns
from longstab.panel.columns import Owner, listed, shown
from longstab.panel.model import TIME_TOLERANCE

KINDS = ("continuous", "binary", "categorical", "survival")
# Whole numbers with so few values are usually codes, and a model for categories is also right if they are counts.
MOST_CODES = 6
FEWEST_EVENTS = 5


@dataclass(frozen=True, eq=False)
class DistalOutcome:
    """``values`` are numbers, positions in ``levels``, or times since the landmark; NaN where missing."""

    name: str
    kind: str
    values: Floats
    levels: tuple[str, ...]
    event: Floats | None = None

    @property
    def discrete(self) -> bool:
        return self.kind in ("binary", "categorical")

    def numbers(self) -> pd.DataFrame:
        """Columns whose means tell its distribution in one set of subjects from that in another."""
        if self.event is not None:
            return pd.DataFrame({self.name: Steps(self.values, self.event).martingale()})
        if self.kind != "categorical":
            return pd.DataFrame({self.name: self.values})
        return pd.DataFrame({f"{self.name} = {level}": self.values == j for j, level in enumerate(self.levels)})

    def take(self, subjects: Bools) -> DistalOutcome:
        """The outcome of the subjects who are compared, if there is enough of it."""
        taken = replace(self, values=self.values[subjects], event=None if self.event is None else self.event[subjects])
        distinct, codes, counts = np.unique(taken.values, return_inverse=True, return_counts=True)
        if taken.event is None and len(distinct) < 2:
            raise ValueError(f"{shown(self.name)} is the same for every subject. Choose an outcome that varies.")
        if taken.event is not None and taken.event.sum() < FEWEST_EVENTS:
            raise ValueError(
                f"Only {taken.event.sum():.0f} events follow the landmark, and the comparison needs {FEWEST_EVENTS}. "
                "Choose an earlier landmark."
            )
        if not self.discrete:
            return taken
        if len(codes) - counts.max() < FEWEST_EVENTS:
            raise ValueError(
                f"{shown(self.name)} is the same for all but {len(codes) - counts.max()} subjects, and the comparison "
                f"needs {FEWEST_EVENTS}. Choose an outcome that varies more."
            )
        levels = tuple(self.levels[int(code)] for code in distinct)
        return DistalOutcome(self.name, "binary" if len(levels) == 2 else "categorical", codes.astype(float), levels)


def read_outcome(
    values: pd.Series, event: pd.Series | None, kind: str | None, landmark: float | None, owner: Owner
) -> DistalOutcome:
    name = str(values.name)
    if kind is not None and kind not in KINDS:
        raise ValueError(f"kind must be one of {listed(KINDS)}, not {shown(kind)}.")
    if event is not None or landmark is not None or kind == "survival":
        if kind not in (None, "survival"):
            raise ValueError(f"event= and landmark= describe a time to an event, so leave out kind={kind!r}.")
        return _survival(values, event, landmark, owner)
    if kind == "continuous" or (kind is None and holds_numbers(values)):
        numbers = columns.outcome(values, owner)
        distinct = np.unique(numbers[~np.isnan(numbers)])
        if kind or (len(distinct) > 2 and (len(distinct) > MOST_CODES or np.any(distinct % 1))):
            return DistalOutcome(name, "continuous", numbers, (name,))
        values = pd.Series(numbers, name=name)
    levels = categories(values)
    names = tuple(map(str, levels.categories))
    if kind == "binary" and len(names) > 2:
        raise ValueError(f"{shown(name)} is not binary: it has {listed(names)}. Recode it, or use kind='categorical'.")
    return DistalOutcome(name, "categorical", np.where(levels.codes < 0, np.nan, levels.codes), names)


def _survival(times: pd.Series, event: pd.Series | None, landmark: float | None, owner: Owner) -> DistalOutcome:
    if event is None:
        raise ValueError("A time to an event needs event=: 1 or True where it happened, 0 or False where censored.")
    if not isinstance(landmark, Real) or not np.isfinite(landmark):
        raise ValueError(
            "A time to an event needs landmark=, a number on the panel's time scale at which the trajectories end. "
            "Otherwise the length of a trajectory gives away how long its subject survived. Run longstab.stability "
            "on the visits up to that time, and pass it here."
        )
    if times.dtype.kind in "mM":
        raise ValueError(
            f"{shown(times.name)} holds dates or durations. Convert it to a number on the scale of ds.observed_time."
        )
    happened, text = columns.parse_numbers(event)
    if np.any(text | ~(np.isin(happened, (0, 1)) | np.isnan(happened))):
        raise ValueError(
            f"The event {shown(event.name)} must be 1 or True where it happened and 0 or False where follow-up was "
            f"censored, but holds {listed(event.dropna().unique(), 5)}. Make such a column, as in status == 2."
        )
    since = np.where(np.isnan(happened), np.nan, columns.outcome(times, owner) - landmark)
    return DistalOutcome(str(times.name), "survival", since, (str(times.name),), happened)


def check_landmark(outcome: DistalOutcome, landmark: float, visit_times: Floats, time_kind: str) -> None:
    """Refuse trajectories that run past the landmark. The columns of a plain array have no times to check."""
    if time_kind == "position":
        return
    if time_kind == "category":
        raise ValueError("A landmark needs visits on the outcome's time scale. Rerun stability with numeric times.")
    late = visit_times > landmark + TIME_TOLERANCE * np.ptp(visit_times)
    if late.any():
        raise ValueError(
            f"{late.sum()} of the result's {len(late)} observations come after the landmark {landmark:g} (the last at "
            f"{visit_times.max():g}), so the trajectories would give away who survived. Rerun longstab.stability on "
            f"the visits up to the landmark, as in df[df[time] <= {landmark:g}], and pass that result."
        )
    known = outcome.values[~np.isnan(outcome.values)]
    if len(known) and known.min() > 0 and np.median(known) > 100 * (landmark - visit_times.min()):
        warnings.warn(
            f"{shown(outcome.name)} has a median of {np.median(known) + landmark:g}, and no follow-up ends before "
            f"the landmark {landmark:g}. If its unit is not that of the panel's time, convert it: subjects who "
            "left before the landmark are otherwise kept.",
            stacklevel=3,
        )


def choose_subjects(outcome: DistalOutcome, covariates: pd.DataFrame, outlier: Bools) -> tuple[Bools, dict[str, int]]:
    """Who is compared, and how many are not, each under the first reason that applies."""
    ended = np.zeros(len(outlier), bool) if outcome.event is None else outcome.values <= 0
    reasons = {
        "n_missing_outcome": np.isnan(outcome.values),
        "n_event_before_landmark": ended & (outcome.event == 1),
        "n_censored_before_landmark": ended,
        "n_missing_covariates": covariates.isna().any(axis=1).to_numpy(),
        "n_outliers": outlier,
    }
    advice = "" if outcome.event is None else f" Check that {shown(outcome.name)} has the unit of the panel's time."
    return count_used(reasons, advice)
