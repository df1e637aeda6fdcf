"""The times that a wide frame's column labels stand for."""

from __future__ import annotations

import re

import numpy as np
import pandas as pd

from longstab.panel.columns import parse_numbers, shown
from longstab.panel.dates import written_times
from longstab.panel.model import Schema
from longstab.panel.times import read_times

# Three numbers joined by points are a date, as R spells one in a name, and stay three numbers.
_NUMBER = re.compile(r"((?<![\d.])\d+\.\d+(?!\.?\d)|(?<=\D\.)\d+\.\d+(?!\.?\d)|\d+)")
_UNIT = re.compile(r"(?<![a-z])(?:age|(?:min|hour|hr|day|week|wk|month)s?)(?![a-z])", re.IGNORECASE)
# Two-digit years up to this one may follow the 1990s, and waves are fewer years apart than the gap that this leaves.
LATEST_YEAR, LONGEST_BREAK = 40, 30


def label_times(header: pd.Index, dayfirst: bool | None, like: Schema | None) -> pd.Index | None:
    """The time of each column, or None if the labels are not all times."""
    if isinstance(header, pd.MultiIndex):
        varying = [level for level in range(header.nlevels) if header.get_level_values(level).nunique() > 1]
        return label_times(header.get_level_values(varying[0]), dayfirst, like) if len(varying) == 1 else None
    header, text = header.infer_objects(), [str(label).strip() for label in header]
    if like and like.time_kind != "timedelta" and set(text) <= set(like.inferred_labels):
        # A few of the labels might not show again which number is the time, or which is the day.
        return pd.Index([like.inferred_times[like.inferred_labels.index(label)] for label in text])
    try:
        kind = read_times(pd.Series(header), str).kind
    except ValueError:
        dates = _dated(text, dayfirst)
        return _numbered(text) if dates is None else dates
    if kind == "number":
        _check_century([label.removesuffix(".0") for label in text], text)
    return header


def _dated(text: list[str], dayfirst: bool | None) -> pd.Index | None:
    try:
        return written_times(text, dayfirst, "The column labels include", lambda i: shown(text[i]))
    except ValueError as error:
        raise ValueError(f"{error} Or give each column's time, with y=[...] and time=[...].") from None


def _numbered(text: list[str]) -> pd.Index | None:
    """The one number in which the labels differ, as in hba1c_0 and hba1c_6. It may come twice: 1960 [YR1960]."""
    pieces = [_NUMBER.split(label) for label in text]
    if len({len(each) for each in pieces}) > 1:
        return None
    # Text and numbers alternate.
    places = list(zip(*pieces, strict=True))
    varying = [i for i, place in enumerate(places) if len(set(place)) > 1] or list(range(1, len(places), 2))
    if len({places[i] for i in varying}) != 1 or varying[0] % 2 == 0:
        return None
    numbers = list(places[varying[0]])
    wholes, _, fractions = zip(*(number.partition(".") for number in numbers), strict=True)
    if len(set(wholes)) == 1 and int(wholes[0]) and all(fractions) and len(set(map(len, fractions))) > 1:
        return None  # In cd4.6 and cd4.12, as R's reshape() names columns, the point need not be decimal.
    values = pd.Index([float(number) for number in numbers])
    if places[varying[0] - 1][0].endswith("-") and len(values) > 1 and values.is_monotonic_decreasing:
        return None  # In day-7 and day-1, the hyphen may be a minus.
    if not _UNIT.search(text[0]):
        _check_century(numbers, text)
    return values


def _check_century(numbers: list[str], text: list[str]) -> None:
    """Refuse numbers such as 96, 98, 00, 02, whose order is another if they are years."""
    if len(numbers) < 2 or not all(re.fullmatch(r"(?:20\d)?\d\d?", number) for number in numbers):
        return
    values = parse_numbers(pd.Series(numbers))[0]
    years = values % 100
    late = years <= LATEST_YEAR
    if late.all() or not late.any() or values[~late].max() > 99:
        return
    gap, gap_as_years = years[~late].min() - years[late].max(), 100 + years[late].min() - years[~late].max()
    # Without leading zeros, only the order of the columns speaks for years.
    padded, in_order = min(map(len, numbers)) > 1, np.all(np.diff(years + 100 * late) > 0)
    if gap > max(gap_as_years, LONGEST_BREAK) and (padded or in_order):
        last, first = text[int(np.argmax(years * ~late))], text[int(np.argmin(years))]
        raise ValueError(
            f"The column labels {shown(last)} and {shown(first)} may be two-digit years on either side of 2000, or "
            "plain numbers. Give each column's time, with y=[...] and time=[...]."
        )
