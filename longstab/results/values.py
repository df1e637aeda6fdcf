"""Ids and categories of any type, as plain arrays in memory and as JSON in files."""

from __future__ import annotations

import datetime
from typing import Any

import numpy as np
import pandas as pd

_READERS: dict[str, Any] = {
    "timestamp": lambda text, zone: pd.Timestamp(text, tz=zone),
    "timedelta": pd.Timedelta,
    "date": datetime.date.fromisoformat,
    "period": pd.Period,
    "interval": lambda left, right, closed: pd.Interval(from_json(left), from_json(right), closed),
}


def plain_index(ids: pd.Index) -> pd.Index:
    """Ids with a NumPy dtype."""
    values = ids.to_numpy()
    return pd.Index(values, dtype=values.dtype, tupleize_cols=False)


def to_json(value: Any) -> Any:
    """A JSON value from which `from_json` makes this one again. One of a type not known here is kept as its text."""
    match value:
        case tuple():
            return [to_json(part) for part in value]
        case datetime.datetime() | np.datetime64():
            stamp = pd.Timestamp(value)
            return {"timestamp": [stamp.isoformat(), getattr(stamp.tz, "key", getattr(stamp.tz, "zone", None))]}
        case datetime.timedelta() | np.timedelta64():
            return {"timedelta": [pd.Timedelta(value).isoformat()]}
        case np.generic():
            return to_json(value.item())
        case None | str() | int() | float():
            return value
        case pd.Period():
            return {"period": [str(value), value.freqstr]}
        case pd.Interval():
            return {"interval": [to_json(value.left), to_json(value.right), value.closed]}
        case datetime.date():
            return {"date": [value.isoformat()]}
    return str(value)


def from_json(value: Any) -> Any:
    if isinstance(value, list):
        return tuple(from_json(part) for part in value)
    if isinstance(value, dict):
        ((kind, arguments),) = value.items()
        return _READERS[kind](*arguments)
    return value
