"""A frame with one row per subject, as a long one."""

from __future__ import annotations

import re
from collections.abc import Hashable
from numbers import Real

import numpy as np
import pandas as pd

from longstab.panel.columns import column, listed, parse_numbers, shown
from longstab.panel.dates import written_times
from longstab.panel.model import Long, Schema
from longstab.panel.subjects import encode_ids
from longstab.panel.times import read_times

# Three numbers joined by points are a date, as R spells one in a name, and stay three numbers.
_NUMBER = re.compile(r"((?<![\d.])\d+\.\d+(?!\.?\d)|(?<=\D\.)\d+\.\d+(?!\.?\d)|\d+)")
_UNIT = re.compile(r"(?<![a-z])(?:age|(?:min|hour|hr|day|week|wk|month)s?)(?![a-z])", re.IGNORECASE)
# Two-digit years up to this one may follow the 1990s, and waves are fewer years apart than the gap that this leaves.
LATEST_YEAR, LONGEST_BREAK = 40, 30

Names = tuple[Hashable, ...]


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


def from_wide(data: pd.DataFrame, id: Names, time: Names, y: Names, others: Names, like: Schema | None) -> Long:
    """The outcome is in the columns `y`, or else in all that have no other role. Without `time`, labels are times."""
    carried = {name: column(data, name, "id" if name in id else "a subject's variable").array for name in id + others}
    taken = {str(name) for name in (*carried, *time) if name in carried or not isinstance(name, Real)}
    for name in y:
        column(data, name, "y")
        if str(name) in taken or y.count(name) > 1:
            raise ValueError(f"Column {shown(name)} is given twice among id, time and y. Each needs its own column.")
    values = data[list(y)] if y else data.loc[:, [str(label) not in taken for label in data.columns]]
    n, width = values.shape
    if time:
        times, inferred = _given_times(data, time, values.columns), {}
    else:
        labelled = _labelled_times(values.columns, bool(y), data.attrs.get("dayfirst"), like)
        times, inferred = labelled.take(np.tile(np.arange(width), n)), _inferred(values.columns, labelled)

    numbered = not id and data.index.names in ([None], ["subject"])
    if not id:
        unnamed = ["subject"] if data.index.nlevels == 1 else [f"level_{i}" for i in range(data.index.nlevels)]
        id = tuple(default if name is None else name for name, default in zip(data.index.names, unnamed, strict=True))
        carried |= {name: data.index.get_level_values(level).array for level, name in enumerate(id)}
    subjects = pd.DataFrame(carried)
    _check_one_row_each(subjects, id, bool(time))

    name = str(values.columns.names[-1] or "time")
    when, outcome = (f"{each}_" if each in carried else each for each in (name, "value" if name == "y" else "y"))
    frame = subjects.take(np.repeat(np.arange(n), width)).reset_index(drop=True)
    frame[when] = times
    frame[outcome] = values.to_numpy().ravel()
    return Long(
        frame,
        id,
        when,
        (outcome,),
        "wide",
        wide_columns=tuple(map(str, values.columns if time else y)),
        wide_times=tuple(float(each) if isinstance(each, Real) else str(each) for each in time),
        inferred=inferred,
        id_is_row=numbered,
    )


def columns_like(data: pd.DataFrame, y: Names, like: Schema) -> tuple[Names, Names]:
    """`time` and `y` for new data, which may lack some of the columns that were analysed."""
    if y and len(y) == len(like.wide_times) and not set(map(str, y)) <= set(like.wide_columns):
        return tuple(like.wide_times), y
    y = y or tuple(label for label in data.columns if str(label) in like.wide_columns)
    if not like.wide_times:
        return (), y
    if not y or not set(map(str, y)) <= set(like.wide_columns):
        raise ValueError(
            f"The times were given for the columns {listed(like.wide_columns)}, but the new data have "
            f"{listed(y or data.columns)}. Rename them, or give both y=[...] and time=[...]."
        )
    return tuple(like.wide_times[like.wide_columns.index(str(name))] for name in y), y


def _given_times(data: pd.DataFrame, time: Names, outcomes: pd.Index) -> pd.Index:
    """The time of each cell, row by row. A number is a time, and anything else names a column of times."""
    if len(time) != len(outcomes):
        raise ValueError(
            f"time= has {len(time)} entries ({listed(time, 4)}), but y= has {len(outcomes)} ({listed(outcomes, 4)}). "
            "A long frame has one column of times. A wide frame needs a number or a column for each column of y."
        )
    rows = pd.RangeIndex(len(data))
    parts = [pd.Series(float(t), rows) if isinstance(t, Real) else column(data, t, "time") for t in time]
    by_row = np.arange(len(rows) * len(time)).reshape(len(time), -1).T.ravel()
    return pd.Index(pd.concat(parts, ignore_index=True)).take(by_row)


def _labelled_times(header: pd.Index, picked: bool, dayfirst: bool | None, like: Schema | None) -> pd.Index:
    times = label_times(header, dayfirst, like) if len(header) else None
    if times is not None:
        return times
    if picked:
        raise ValueError(
            f"The labels {listed(header)} do not show the times. For a wide frame, add time=[...] with a number or a "
            "column of times for each. For a long frame, name its one column of times with time=."
        )
    raise ValueError(
        "Name the columns of a long frame with id=, time= and y=. Without time=, a frame is read as wide, with one "
        "row per subject and columns labelled by their times (0, 2, 4 or week0, week2, week4), but the columns "
        f"are {listed(header)}. For a wide frame, pick its time columns with y=[...]; for plain features, "
        "pass .to_numpy()."
    )


def _inferred(header: pd.Index, times: pd.Index) -> dict[str, str]:
    """Text labels, and the time that each was read as."""
    if header.inferred_type != "string":
        return {}
    spelt = (f"{time:.15g}" if isinstance(time, float) else str(time).removesuffix(" 00:00:00") for time in times)
    return dict(zip(header.str.strip(), spelt, strict=True))


def _check_one_row_each(subjects: pd.DataFrame, id: Names, timed: bool) -> None:
    codes, ids = encode_ids(subjects, id)
    repeated = np.bincount(codes[codes >= 0], minlength=len(ids)) > 1
    if repeated.any():
        raise ValueError(
            f"{'With several times' if timed else 'Without time='}, a frame is read as wide, with one row per subject, "
            f"but subject {shown(ids[repeated][0])} has several. Add the column that tells them apart to id= or, for a "
            "long frame, name its one column of times with time=."
        )
