"""A frame with one row per subject, as a long one."""

from __future__ import annotations

from collections.abc import Hashable
from numbers import Real

import numpy as np
import pandas as pd

from longstab.panel.columns import column, listed, shown
from longstab.panel.labels import label_times
from longstab.panel.model import Long, Schema
from longstab.panel.subjects import encode_ids

Names = tuple[Hashable, ...]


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
