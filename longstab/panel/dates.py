"""Dates and durations as people write them, in cells or as column labels."""

from __future__ import annotations

import re
from collections.abc import Callable

import numpy as np
import pandas as pd

from longstab.panel.columns import shown

# Quotes the text at a position, for error messages: "'1/2/24' (row 7)".
Where = Callable[[int], str]

_CLOCK = r"(?P<clock>,? \d\d?:\d\d.*)?"
_YEAR = r"(?P<year>\d{4}|\d\d)"
_NUMERIC = re.compile(rf"(?P<first>\d\d?)(?P<mark>[/.-]) ?(?P<second>\d\d?)(?P=mark) ?{_YEAR}{_CLOCK}")
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_NAMED = re.compile(
    rf"(?P<day>(?:\w+, )?(?:\d\d?\W?{_MONTH},?\W?|{_MONTH} \d\d?(?:st|nd|rd|th)?,?\W)|{_MONTH}\W(?=\d{{4}}))"
    rf"{_YEAR}{_CLOCK}",
    re.IGNORECASE,
)
_YEAR_FIRST = re.compile(r"\d{4}(?:[-/]\d|\.\d\d?\.\d)")
_DURATION = re.compile(r"-?\d+ days?|(?:-?\d+ days?,? \+?)?\d+:\d\d:\d\d(?:\.\d+)?")
# As in POSIX, two-digit years run from 1969 to 2068.
_PIVOT = 69


def iso_dates(text: pd.Index) -> pd.DatetimeIndex:
    """Year-first dates, NaT for any other text. Either all have a UTC offset or none has."""
    text = text.astype(object).str.strip()
    dates = pd.to_datetime(text.where(text.str.match(r"\d{4}\D")), format="ISO8601", errors="coerce", utc=True)
    zoned = np.asarray(text.str.contains(r":\d\d(?:\.\d+)?\s*(?:Z|[+-]\d\d(?::?\d\d)?)$"), dtype=bool)
    if not zoned.any():
        return dates.tz_convert(None)
    if np.any(~zoned & dates.notna()):
        raise ValueError(
            f"The time {shown(text[zoned][0])} has a time zone and {shown(text[~zoned & dates.notna()][0])} has none. "
            "Give all times a zone, or none."
        )
    return dates


def written_times(text: list[str], dayfirst: bool | None, what: str, where: Where) -> pd.Index | None:
    """The text as dates or durations, or None if the first is neither. `what` begins each error."""
    times: pd.Index
    if _YEAR_FIRST.match(text[0]):
        times = iso_dates(pd.Index(text, dtype=object))
    elif _DURATION.fullmatch(text[0]):
        times = pd.to_timedelta([cell if _DURATION.fullmatch(cell) else "" for cell in text], errors="coerce")
    elif pattern := next((each for each in (_NUMERIC, _NAMED) if each.fullmatch(text[0])), None):
        found = {i: match for i, cell in enumerate(text) if (match := pattern.fullmatch(cell))}
        if pattern is _NUMERIC and dayfirst is None:
            dayfirst = _shows_day_first(found, what, where)
        _check_century(found, what, where)
        plain = [_unambiguous(found[i], bool(dayfirst)) if i in found else "" for i in range(len(text))]
        times = pd.to_datetime(plain, format="mixed", errors="coerce")
    else:
        return None
    if times.hasnans:
        raise ValueError(
            f"{what} {where(int(times.isna().argmax()))}, which is no valid time written like {shown(text[0])}. "
            "Correct it, and write all times the same way."
        )
    return times


def _shows_day_first(found: dict[int, re.Match[str]], what: str, where: Where) -> bool:
    days = [i for i, match in found.items() if int(match["first"]) > 12]
    months = [i for i, match in found.items() if int(match["second"]) > 12]
    if days and months:
        raise ValueError(
            f"{what} {where(days[0])}, with the day first, and {where(months[0])}, with the month first. Use one order."
        )
    # 24-01-02 may also have its year first.
    unsure = [i for i, match in found.items() if match["mark"] == "-" and len(match["year"]) == 2]
    if not days and not months:
        unsure += [i for i, match in found.items() if int(match["first"]) != int(match["second"])]
    if unsure:
        raise ValueError(
            f"{what} {where(unsure[0])}, and no other date shows which part is the day and which the month. Set the "
            "option `dayfirst` to true or false where the file is read, or write the dates as 2024-12-31."
        )
    return bool(days)


def _year(match: re.Match[str]) -> int:
    year = int(match["year"])
    return year if len(match["year"]) == 4 else year + (2000 if year < _PIVOT else 1900)


def _check_century(found: dict[int, re.Match[str]], what: str, where: Where) -> None:
    """Refuse two-digit years that would lie closer together in other centuries."""
    short = {_year(match): i for i, match in found.items() if len(match["year"]) == 2}
    years = sorted(short)
    if len(years) > 1 and np.diff(years).max() >= 100 - (years[-1] - years[0]):
        raise ValueError(
            f"{what} {where(short[years[0]])} and {where(short[years[-1]])}, two-digit years whose century is "
            "unclear. Write years with four digits."
        )


def _unambiguous(match: re.Match[str], dayfirst: bool) -> str:
    """A date that leaves pandas nothing to guess, or "" for one with no such month."""
    clock = (match["clock"] or "").lstrip(",")
    if match.re is _NAMED:
        return f"{match['day']}{_year(match):04}{clock}"
    day, month = map(int, match.group("first", "second") if dayfirst else match.group("second", "first"))
    return f"{_year(match):04}-{month:02}-{day:02}{clock}" if month <= 12 else ""
