"""The validated arrays that every analysis starts from."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pandas as pd

from longstab._typing import Bools, Floats, Ints

# Times closer than this share of the follow-up are one time: `age - age_at_entry` is rarely exact.
TIME_TOLERANCE = 1e-9
MOST_LISTED = 12

_PERIODS = {"Y": "years", "Q": "quarters", "M": "months", "W": "weeks", "D": "days", "h": "hours", "min": "minutes"}


@dataclass(frozen=True)
class Long:
    """A frame with one row per visit, the names of its columns, and what `Schema` keeps of the layout it came from."""

    frame: pd.DataFrame
    id: tuple[Hashable, ...]
    time: Hashable
    y: tuple[Hashable, ...]
    layout: str = "long"
    wide_columns: tuple[str, ...] = ()
    wide_times: tuple[float | str, ...] = ()
    inferred: dict[str, str] = field(default_factory=dict)
    id_is_row: bool = False


@dataclass(frozen=True, eq=False)
class Curves:
    """One outcome's observed values, sorted by subject, then time, then value.

    Subject ``i`` owns the rows ``offsets[i]:offsets[i + 1]``. All values are finite. A subject has no rows only
    where another outcome of the panel was observed.
    """

    offsets: Ints
    time: Floats
    y: Floats
    covariates: pd.DataFrame | None = None

    @property
    def n_subjects(self) -> int:
        return len(self.offsets) - 1

    @cached_property
    def n_visits(self) -> Ints:
        return np.diff(self.offsets)

    @property
    def subject(self) -> Ints:
        """The position of each row's subject."""
        return np.repeat(np.arange(self.n_subjects), self.n_visits)

    @cached_property
    def grid(self) -> Floats | None:
        """The times at which every subject was seen exactly once, or None for a ragged panel."""
        if np.ptp(self.n_visits) > 0:
            return None
        times = self.time.reshape(self.n_subjects, -1)
        tolerance = TIME_TOLERANCE * np.ptp(self.time)
        shared = np.all(np.ptp(times, axis=0) <= tolerance) and np.all(np.diff(times[0]) > tolerance)
        return times[0].copy() if shared else None

    def occasions(self, used: Bools) -> tuple[Floats, Ints]:
        """The distinct times, sorted, and each row's place among them. The `used` rows set the tolerance."""
        codes, times = pd.factorize(self.time, sort=True)
        starts = np.append(True, np.diff(times) > TIME_TOLERANCE * np.ptp(self.time[used]))
        return times[starts], (np.cumsum(starts) - 1).astype(np.int32)[codes]

    def hashes(self, y: Floats, with_covariates: bool = False) -> Ints:
        """``[fit, subject]``: numbers that are equal for subjects with the same times and the same ``y[fit, row]``."""
        rows: Ints = pd.util.hash_array(self.time + 0.0)
        if with_covariates and self.covariates is not None:
            rows = pd.util.hash_array(rows ^ pd.util.hash_pandas_object(self.covariates, index=False).to_numpy())
        rows = pd.util.hash_array((rows ^ (y + 0.0).view(np.uint64)).ravel()).reshape(y.shape)
        rows += np.uint64(1)  # The hash of a zero at time zero is zero, as if there were no such row.
        return np.diff(np.pad(rows.cumsum(axis=1), [(0, 0), (1, 0)])[:, self.offsets])

    def rows(self, subjects: Ints) -> Ints:
        """The rows of the subjects at these positions."""
        sizes = self.n_visits[subjects]
        return np.repeat(self.offsets[subjects] - (np.cumsum(sizes) - sizes), sizes) + np.arange(sizes.sum())

    def take(self, subjects: Ints) -> Curves:
        """The curves of the subjects at these positions."""
        rows = self.rows(subjects)
        covariates = None if self.covariates is None else self.covariates.iloc[rows].reset_index(drop=True)
        return Curves(np.append(0, np.cumsum(self.n_visits[subjects])), self.time[rows], self.y[rows], covariates)


@dataclass(frozen=True)
class Schema:
    """How the user's data became a panel. It holds JSON values only, and reads new data the same way.

    ``time_kind`` is "number", "datetime", "timedelta", "period", "category" or, for the columns of a plain array,
    "position". ``time_unit`` and ``time_origin`` say what one unit and zero of ``Curves.time`` stand for.
    ``layout`` is "long", "wide", "array", "xarray" or "fdata"; ``wide_columns`` are the time columns that the user
    picked from a wide frame, and ``wide_times`` the number or the column of times given for each. Where times were
    read from text labels, ``inferred_labels`` and ``inferred_times`` pair them. ``na_values`` are the declared codes
    (None if nothing was declared), and ``y_low`` and ``y_high`` each outcome's range, which shows up codes in new data.
    ``id_is_row`` says that a wide frame had no id but its row labels. ``traits`` are the ``covariates`` that hold one
    value for each subject. ``allow_repeats`` says that rows which look like copies are true measurements.
    """

    id: tuple[str, ...]
    time: str
    y: tuple[str, ...]
    time_kind: str = "number"
    time_unit: str | None = None
    time_origin: str | None = None
    time_categories: tuple[str, ...] = ()
    since_first_visit: bool = False
    covariates: tuple[str, ...] = ()
    traits: tuple[str, ...] = ()
    groups: str | None = None
    strata: str | None = None
    weights: str | None = None
    min_visits: int = 1
    layout: str = "long"
    wide_columns: tuple[str, ...] = ()
    wide_times: tuple[float | str, ...] = ()
    inferred_labels: tuple[str, ...] = ()
    inferred_times: tuple[str, ...] = ()
    id_is_row: bool = False
    na_values: tuple[float | str, ...] | None = None
    y_low: tuple[float, ...] = ()
    y_high: tuple[float, ...] = ()
    allow_repeats: bool = False

    @property
    def notes(self) -> list[str]:
        """What a summary must say about how the data were read."""
        both = zip(self.inferred_labels, self.inferred_times, strict=True)
        pairs = [time if label == time else f"{label} = {time}" for label, time in both]
        if len(pairs) > MOST_LISTED:
            pairs[MOST_LISTED - 2 : -1] = ["..."]
        return [f"Times read from the column labels: {', '.join(pairs)}."] if pairs else []

    def refuse_weights(self, who: str, remedy: str) -> None:
        """For whatever would ignore them."""
        if self.weights is not None:
            raise ValueError(f"{who} cannot take survey weights (weights={self.weights!r}). {remedy}")

    @property
    def time_label(self) -> str:
        """A label for the time axis, such as "visit (days since 2021-03-01)"."""
        if self.time_kind == "position":
            return "measurement"
        unit = self.time_unit
        if self.time_kind == "period":
            unit = _PERIODS.get(str(unit).partition("-")[0], f"periods of {unit}")
        elif self.time_kind == "category":
            unit = "steps"
        origin = self.time_categories[0] if self.time_categories else self.time_origin
        if self.since_first_visit:
            origin = "first visit"
        since = origin and f"since {origin.removesuffix('T00:00:00')}"
        scale = " ".join(filter(None, [unit, since]))
        return f"{self.time} ({scale})" if scale else self.time


@dataclass(frozen=True, eq=False)
class Panel:
    """Subjects, in the order of their sorted ids, and their curves.

    ``groups`` and ``strata`` hold one code (0, 1, ...) per subject, and ``weights`` survey weights with mean 1.
    ``left_out`` gives the reason for each id that is not analysed, and ``unused_rows`` counts by reason the input rows
    that hold no analysed value.
    """

    ids: pd.Index
    outcomes: tuple[Curves, ...]
    schema: Schema
    groups: Ints | None = None
    strata: Ints | None = None
    left_out: pd.Series = field(default_factory=lambda: pd.Series(dtype=object))
    unused_rows: dict[str, int] = field(default_factory=dict)
    weights: Floats | None = None

    @property
    def n_subjects(self) -> int:
        return len(self.ids)

    @property
    def n_visits(self) -> Ints:
        """Observed values per subject, over all outcomes."""
        return np.sum([curves.n_visits for curves in self.outcomes], axis=0)

    @property
    def units(self) -> Ints | None:
        """Each subject's sampling unit, or None for a simple random sample of subjects."""
        if self.groups is None and (self.strata is not None or self.weights is not None):
            return np.arange(self.n_subjects)
        return self.groups

    def between(self, first: float, last: float) -> Panel:
        """The panel of the visits from one time to another. The rest are counted, as are subjects left with none."""
        reason, outcomes, n_lost = f"outside the times {first:g} to {last:g}", [], 0
        for curves in self.outcomes:
            rows = (first <= curves.time) & (curves.time <= last)
            covariates = None if curves.covariates is None else curves.covariates[rows].reset_index(drop=True)
            offsets = np.append(0, np.cumsum(rows))[curves.offsets]
            outcomes.append(Curves(offsets, curves.time[rows], curves.y[rows], covariates))
            n_lost += int(np.sum(~rows))
        cut = replace(self, outcomes=tuple(outcomes), unused_rows=self.unused_rows | {reason: n_lost})
        if not (seen := cut.n_visits > 0).any():
            raise ValueError(f"Every visit is {reason}. Check the units of {self.schema.time!r}.")
        left_out = {**self.left_out, **dict.fromkeys(self.ids[~seen], f"every visit {reason}")}
        return replace(cut.take(np.flatnonzero(seen)), left_out=pd.Series(left_out, dtype=object))

    def take(self, subjects: Ints) -> Panel:
        """The panel of the subjects at these positions."""
        return replace(
            self,
            ids=self.ids[subjects],
            outcomes=tuple(curves.take(subjects) for curves in self.outcomes),
            groups=None if self.groups is None else self.groups[subjects],
            strata=None if self.strata is None else self.strata[subjects],
            weights=None if self.weights is None else self.weights[subjects],
        )
