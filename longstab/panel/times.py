"""Time of any type, as floats on a stated scale."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from longstab._typing import Floats
from longstab.panel.columns import Owner, finite, listed, parse_numbers, shown
from longstab.panel.dates import iso_dates
from longstab.panel.model import Schema

_DAY = np.timedelta64(1, "D")
_KINDS = {
    "number": "numbers",
    "position": "numbers",
    "datetime": "dates",
    "timedelta": "durations",
    "period": "periods",
    "category": "ordered categories",
}


@dataclass(frozen=True)
class Times:
    """A time column in one of five types, before a zero is chosen: floats, or a pandas index of times."""

    kind: str
    values: Any
    categories: tuple[str, ...] = ()

    def scale(self, rows: Any, like: Schema | None) -> tuple[Floats, str | None, str | None]:
        """These rows as floats, with the unit and the origin. The origin is that of `like`, or the earliest time."""
        values = self.values[rows]
        if self.kind == "timedelta":
            return values.to_numpy() / _DAY, "days", None
        known = like.time_origin if like else None
        if self.kind == "datetime":
            start = pd.Timestamp(known) if known else values.min()
            if (start.tz is None) != (values.tz is None):
                raise ValueError(
                    f"The times that were analysed had {'no' if start.tz is None else 'a'} time zone, and the new "
                    "ones must match. Add or remove it with .dt.tz_localize()."
                )
            return (values - start).to_numpy() / _DAY, "days", start.isoformat()
        if self.kind == "period":
            if like and like.time_unit != values.freqstr:
                raise ValueError(
                    f"The periods that were analysed had the frequency {like.time_unit}, and the new ones have "
                    f"{values.freqstr}. Convert them with .dt.asfreq()."
                )
            first = pd.Period(known, freq=values.freq) if known else values.min()
            return (values.asi8 - first.ordinal) / values.freq.n, values.freqstr, str(first)
        return values, None, None


def _from_labels(values: pd.Series, owner: Owner) -> Times:
    """Read a column of categories, text or Python objects."""
    numbers, bad = parse_numbers(values)
    if not bad.any():
        return Times("number", finite(numbers, values.name, owner))
    codes, found = pd.factorize(values)
    distinct = pd.Index(found.astype(object), dtype=object)
    inferred = distinct.inferred_type
    if inferred in ("timedelta", "timedelta64", "period"):
        typed: Any = pd.PeriodIndex(distinct) if inferred == "period" else pd.to_timedelta(distinct)
        return Times(inferred.removesuffix("64"), typed.take(codes, fill_value=pd.NaT))
    text = pd.Index([str(label) for label in distinct], dtype=object)
    dates: Any = iso_dates(text)
    unread = np.append(dates.isna() & (text.str.strip() != ""), False)[codes]
    if not unread.any():
        return Times("datetime", dates.take(codes, fill_value=pd.NaT))
    if isinstance(values.dtype, pd.CategoricalDtype) and values.dtype.ordered:
        return _ranks(values, tuple(map(str, values.dtype.categories)), owner)
    row = int((bad if bad.sum() < unread.sum() else unread).argmax())
    raise ValueError(
        f"The time {shown(values.name)} has the value {shown(values.iloc[row])} for {owner(row)}. Times must be all "
        "numbers, all dates or all durations. Correct the value; convert dates that are not written year first with "
        "pd.to_datetime(..., format=...); give named visits their order with pd.Categorical(..., ordered=True)."
    )


def _ranks(values: pd.Series, categories: tuple[str, ...], owner: Owner) -> Times:
    codes, distinct = pd.factorize(values)
    ranks = pd.Index(categories).get_indexer(pd.Index([str(label) for label in distinct]))
    times = np.append(ranks, np.nan)[codes]
    if np.any(times < 0):
        row = int(np.argmax(times < 0))
        raise ValueError(
            f"The time {shown(values.iloc[row])} of {owner(row)} is none of those that were analysed: "
            f"{listed(categories)}. Correct it, or drop the row."
        )
    return Times("category", times, categories)


def read_times(values: pd.Series, owner: Owner, like: Schema | None = None) -> Times:
    """Recognise the type of a time column. With `like`, it must be the type that was analysed."""
    if like and like.time_kind == "category":
        return _ranks(values, tuple(like.time_categories), owner)
    if isinstance(values.dtype, pd.PeriodDtype):
        times = Times("period", pd.PeriodIndex(values))
    elif values.dtype.kind == "M":
        times = Times("datetime", pd.DatetimeIndex(values))
    elif values.dtype.kind == "m":
        times = Times("timedelta", pd.TimedeltaIndex(values))
    else:
        times = _from_labels(values, owner)
    if like and _KINDS[like.time_kind] != _KINDS[times.kind]:
        raise ValueError(
            f"The time {shown(values.name)} holds {_KINDS[times.kind]}, but the data that were analysed had "
            f"{_KINDS[like.time_kind]}. Convert it to match."
        )
    return times


def scaled_times(times: Any, like: Schema) -> Floats:
    """Times on a panel's axis, from numbers on that axis or from values like those of its time column."""
    values = pd.Series(times if pd.api.types.is_list_like(times) else [times], name="times")
    if pd.api.types.is_numeric_dtype(values):
        scaled = values.to_numpy(float, na_value=np.nan)
    elif like.since_first_visit:
        raise ValueError("Time counts from each subject's first visit, so give times as numbers.")
    else:
        scaled = read_times(values, lambda row: f"position {row}", like).scale(slice(None), like)[0]
    if not len(scaled) or not np.isfinite(scaled).all():
        raise ValueError(f"times must be one or more finite times, not {times!r:.100}.")
    return scaled
