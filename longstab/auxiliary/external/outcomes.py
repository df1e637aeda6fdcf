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
    """``values`` are numbers, positions in ``levels``, or times since the landmark; NaN where missing.

    With a time, ``event`` is 0 where it is censored, and else the code of its cause. The ``levels`` are the causes.
    """

    name: str
    kind: str
    values: Floats
    levels: tuple[str, ...]
    event: Floats | None = None
    event_name: str | None = None

    @property
    def discrete(self) -> bool:
        return self.kind in ("binary", "categorical")

    @property
    def causes(self) -> Floats:
        """``[cause, subject]``: 1 where follow-up ended by that cause."""
        assert self.event is not None
        return 1.0 * (self.event == np.unique(self.event[self.event > 0])[:, None])

    @property
    def contrasts(self) -> list[str]:
        """What a cluster has an effect on: the outcome, each level against the first, or the hazard of each cause."""
        if not self.discrete:
            return list(self.levels)
        return [f"{level} against {self.levels[0]}" for level in self.levels[1:]]

    def numbers(self) -> pd.DataFrame:
        """Columns whose means tell its distribution in one set of subjects from that in another."""
        if self.event is not None:
            residuals = [Steps(self.values, happened).martingale() for happened in self.causes]
            return pd.DataFrame(dict(zip(self.levels, residuals, strict=True)))
        if self.kind != "categorical":
            return pd.DataFrame({self.name: self.values})
        return pd.DataFrame({f"{self.name} = {level}": self.values == j for j, level in enumerate(self.levels)})

    def take(self, subjects: Bools) -> DistalOutcome:
        """The outcome of the subjects who are compared, if there is enough of it."""
        taken = replace(self, values=self.values[subjects], event=None if self.event is None else self.event[subjects])
        if taken.event is not None:
            return taken._with_its_causes()
        distinct, codes, counts = np.unique(taken.values, return_inverse=True, return_counts=True)
        if len(distinct) < 2:
            raise ValueError(f"{shown(self.name)} is the same for every subject. Choose an outcome that varies.")
        if not self.discrete:
            return taken
        if len(codes) - counts.max() < FEWEST_EVENTS:
            raise ValueError(
                f"{shown(self.name)} is the same for all but {len(codes) - counts.max()} subjects, and the comparison "
                f"needs {FEWEST_EVENTS}. Choose an outcome that varies more."
            )
        levels = tuple(self.levels[int(code)] for code in distinct)
        return DistalOutcome(self.name, "binary" if len(levels) == 2 else "categorical", codes.astype(float), levels)

    def _with_its_causes(self) -> DistalOutcome:
        """With a level for each cause that occurs, if each has enough events."""
        assert self.event is not None
        codes, counts = np.unique(self.event[self.event > 0], return_counts=True)
        if counts.sum() < FEWEST_EVENTS:
            raise ValueError(
                f"Only {counts.sum()} events follow the landmark, and the comparison needs {FEWEST_EVENTS}. "
                "Choose an earlier landmark."
            )
        levels = tuple(f"{self.event_name} = {code:g}" for code in codes)
        if counts.min() < FEWEST_EVENTS:
            raise ValueError(
                f"Only {counts.min()} events with {levels[counts.argmin()]} follow the landmark, and each cause needs "
                f"{FEWEST_EVENTS}. Merge it with another cause, or choose an earlier landmark."
            )
        return replace(self, levels=levels) if len(levels) > 1 else self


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
    codes = np.unique(happened[~np.isnan(happened)])
    if text.any() or not np.all(np.isfinite(codes) & (codes >= 0) & (codes == np.floor(codes))):
        raise ValueError(
            f"The event {shown(event.name)} must be 0 or False where follow-up was censored, and 1 or True where it "
            f"happened, or 1, 2, ... for competing causes. It holds {listed(event.dropna().unique(), 5)}. Recode it."
        )
    if codes.tolist() == [1, 2]:
        raise ValueError(
            f"The event {shown(event.name)} holds 1 and 2 but no 0, which may be R's way of writing censored and dead. "
            "If so, subtract 1. If these are two causes and nobody is censored, code them 1 and 3."
        )
    since = np.where(np.isnan(happened), np.nan, columns.outcome(times, owner) - landmark)
    return DistalOutcome(str(times.name), "survival", since, (str(times.name),), happened, str(event.name))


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
        "n_event_before_landmark": ended & (outcome.event != 0),
        "n_censored_before_landmark": ended,
        "n_missing_covariates": covariates.isna().any(axis=1).to_numpy(),
        "n_outliers": outlier,
    }
    advice = "" if outcome.event is None else f" Check that {shown(outcome.name)} has the unit of the panel's time."
    return count_used(reasons, advice)
