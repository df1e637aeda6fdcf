"""Wide frames, arrays and other libraries' containers, as one long frame."""

from __future__ import annotations

import os
import re
from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from longstab.panel.columns import as_names, column, labels, listed, no_such_column, shown
from longstab.panel.model import Schema
from longstab.panel.subjects import encode_ids
from longstab.panel.times import read_times

_NUMBERED = re.compile(r"(\D*)(\d+(?:\.\d+)?)(\D*)")


@dataclass(frozen=True)
class Long:
    """A frame with one row per visit, the names of its columns, and the layout that it came from."""

    frame: pd.DataFrame
    id: tuple[Hashable, ...]
    time: Hashable
    y: tuple[Hashable, ...]
    layout: str = "long"
    wide_columns: tuple[str, ...] = ()


def as_long(data: Any, id: Any, time: Any, y: Any, others: tuple[Hashable, ...], like: Schema | None) -> Long:
    """Bring any supported container into long form. `others` names further columns that are needed."""
    id, y = as_names(id), as_names(y)
    libraries = {base.__module__.partition(".")[0] for base in type(data).__mro__}
    if "xarray" in libraries:
        return _from_xarray(data, id, time, y, like)
    if "skfda" in libraries:
        return _from_fdata(data)
    if isinstance(data, str | os.PathLike):
        raise ValueError(f"The data must be a table, not a file name. Read it first: longstab.read({str(data)!r}).")
    if "polars" in libraries:
        data = _from_polars(data)
    elif isinstance(data, pd.Series):
        data = data.to_frame(data.name if data.name is not None else y[0] if y else "y")
        y = y or tuple(data.columns)
    elif isinstance(data, Mapping) or (isinstance(data, np.ndarray) and data.dtype.names):
        data = pd.DataFrame(data)
    elif "pyarrow" in libraries:
        data = data.to_pandas()
    if not isinstance(data, pd.DataFrame):
        if id or y or time is not None:
            raise ValueError(
                f"id=, time= and y= name the columns of a frame, but the data are of type {type(data).__name__}. "
                "Pass a DataFrame, or leave the names out for an array of subjects × measurements."
            )
        return _from_array(data, like)

    if like and time is None and like.layout != "long" and like.time not in map(str, labels(data)):
        id = id or tuple(name for name in like.id if name in map(str, data.columns))
        y = y or tuple(label for label in data.columns if str(label) in like.wide_columns)
        unused = [label for label in data.columns if str(label) in (like.groups, like.strata)]
        return _from_wide(data, id, y, (*others, *unused))
    if like:
        id, time, y = id or tuple(like.id), like.time if time is None else time, y or tuple(like.y)
    if time is None and len(y) != 1:
        return _from_wide(data, id, y, others)
    if not id or time is None or not y:
        absent = [f"{role}=" for role, given in [("id", id), ("time", time is not None), ("y", y)] if not given]
        raise ValueError(f"A long frame also needs {' and '.join(absent)}. Its columns are {listed(labels(data))}.")
    return Long(data, id, time, y)


def _from_polars(data: Any) -> pd.DataFrame:
    """Column by column, because polars' own conversion needs pyarrow."""
    columns = {}
    for series in data.lazy().collect():
        values = series.to_numpy()
        if series.dtype.base_type().__name__ == "Enum":
            values = pd.Categorical(values, series.dtype.categories.to_list(), ordered=True)
        elif getattr(series.dtype, "time_zone", None):
            values = pd.DatetimeIndex(values, tz="UTC")
        elif series.dtype.is_integer() and series.null_count():
            values = pd.array(series.to_list())
        columns[series.name] = values if values.ndim == 1 else list(values)
    return pd.DataFrame(columns)


def _from_array(data: Any, like: Schema | None) -> Long:
    try:
        values = np.asarray(data)
    except ValueError:
        raise ValueError("The rows differ in length. Pad them with NaN, or pass a long frame.") from None
    if values.ndim != 2:
        raise ValueError(
            f"The data must be a long frame or a 2-D array of subjects × measurements, not a {type(data).__name__} "
            f"of shape {values.shape}. For one measurement per subject, use .reshape(-1, 1)."
        )
    if like and like.time_kind != "position":
        raise ValueError("An array has no times, and the data that were analysed had. Pass the new data in that form.")
    if np.ma.is_masked(data):
        values = np.where(data.mask, np.nan, values)
    n, width = values.shape
    columns = {"subject": np.repeat(np.arange(n), width), "time": np.tile(np.arange(width), n), "y": values.ravel()}
    return Long(pd.DataFrame(columns, copy=False), ("subject",), "time", ("y",), "array")


def _header_times(header: pd.Index) -> pd.Index | None:
    """The times that these column labels stand for, or None if they are not all times."""
    if isinstance(header, pd.MultiIndex):
        varying = [level for level in range(header.nlevels) if header.get_level_values(level).nunique() > 1]
        return _header_times(header.get_level_values(varying[0])) if len(varying) == 1 else None
    header = header.infer_objects()
    try:
        read_times(pd.Series(header), str)
    except ValueError:
        parts = [match for label in header if (match := _NUMBERED.fullmatch(str(label)))]
        if len(parts) < len(header) or len({(part[1], part[3]) for part in parts}) > 1:
            return None
        return pd.Index([float(part[2]) for part in parts])
    return header


def _from_wide(data: pd.DataFrame, id: tuple[Hashable, ...], y: tuple[Hashable, ...], others: Any) -> Long:
    """One row per subject; the columns `y`, or else all that have no other role, are labelled by their times."""
    carried = {name: column(data, name, "id" if name in id else "a subject's variable").array for name in id + others}
    if y:
        for name in y:
            column(data, name, "y")
        values = data[list(y)]
    else:
        values = data.loc[:, [str(label) not in map(str, carried) for label in data.columns]]
    times = _header_times(values.columns)
    if times is None or values.shape[1] == 0:
        raise ValueError(
            "Name the columns of a long frame with id=, time= and y=. Without time=, a frame is read as wide, with one "
            "row per subject and columns labelled by their times (0, 2, 4 or week0, week2, week4), but the columns "
            f"are {listed(values.columns)}. For a wide frame, pick its time columns with y=[...]; for plain features, "
            "pass .to_numpy()."
        )
    if not id:
        unnamed = ["subject"] if data.index.nlevels == 1 else [f"level_{i}" for i in range(data.index.nlevels)]
        id = tuple(default if name is None else name for name, default in zip(data.index.names, unnamed, strict=True))
        carried |= {name: data.index.get_level_values(level).array for level, name in enumerate(id)}
    subjects = pd.DataFrame(carried)
    codes, ids = encode_ids(subjects, id)
    repeated = np.bincount(codes[codes >= 0], minlength=len(ids)) > 1
    if repeated.any():
        raise ValueError(
            f"Without time=, a frame is read as wide, with one row per subject, but subject {shown(ids[repeated][0])} "
            "has several. For a long frame, give id=, time= and y=."
        )
    n, width = values.shape
    time = str(values.columns.names[-1] or "time")
    time, outcome = (f"{name}_" if name in carried else name for name in (time, "value" if time == "y" else "y"))
    frame = subjects.take(np.repeat(np.arange(n), width)).reset_index(drop=True)
    frame[time] = times.take(np.tile(np.arange(width), n))
    frame[outcome] = values.to_numpy().ravel()
    return Long(frame, id, time, (outcome,), "wide", tuple(map(str, y)))


def _from_xarray(data: Any, id: tuple[Hashable, ...], time: Any, y: tuple[Hashable, ...], like: Schema | None) -> Long:
    """Dimensions or coordinates are the id and the time; variables, or a third dimension, are the outcomes."""
    available = list(dict.fromkeys([*data.dims, *data.coords, *getattr(data, "data_vars", ())]))
    if like and {*like.id, like.time} <= set(available):
        id, time = id or tuple(like.id), like.time if time is None else time
    if time is None and "time" in available and "time" not in id:
        time = "time"
    named = [*id, *as_names(time)]
    for name in named:
        if name not in available:
            raise no_such_column(name, "id" if name in id else "time", available)
    free = [dim for dim in data.dims if not any(dim in data[name].dims for name in named)]
    if len(free) == 1 and bool(id) != (time is not None):
        id, time = id or (free[0],), free[0] if time is None else time
        free = []
    if not id or time is None or len(free) > 1:
        raise ValueError(
            f"Say which of the dimensions {listed(data.dims)} are the subjects and the times, with id= and time=. "
            "One further dimension may hold several outcomes."
        )
    if not hasattr(data, "data_vars"):
        name = y[0] if len(y) == 1 else "y" if data.name is None or data.name in available else data.name
        data = data.to_dataset(dim=free[0]) if free else data.to_dataset(name=name)
    y = y or (tuple(like.y) if like and set(like.y) <= set(data.data_vars) else tuple(data.data_vars))
    return Long(data.to_dataframe(), id, time, y, "xarray")


def _from_fdata(data: Any) -> Long:
    """scikit-fda's curves: sample names are the ids, and each coordinate of the codomain is an outcome."""
    irregular = hasattr(data, "start_indices")
    if not (irregular or hasattr(data, "data_matrix")) or data.dim_domain != 1:
        raise ValueError(
            "scikit-fda data must be an FDataGrid or FDataIrregular of curves over one variable, time. "
            "Evaluate an FDataBasis first, with .to_grid()."
        )
    if irregular:
        time, values = data.points[:, 0], data.values
        sizes = np.diff(data.start_indices, append=len(time))
    else:
        time, values = np.tile(data.grid_points[0], len(data)), data.data_matrix.reshape(-1, data.dim_codomain)
        sizes = len(data.grid_points[0])
    ids = pd.RangeIndex(len(data)) if all(name is None for name in data.sample_names) else pd.Index(data.sample_names)
    if ids.has_duplicates:
        raise ValueError(
            f"Several curves have the sample name {shown(ids[ids.duplicated()][0])}. Give each its own, or none."
        )
    time_name = data.argument_names[0] or "time"
    y = tuple(name or ("y" if values.shape[1] == 1 else f"y{i}") for i, name in enumerate(data.coordinate_names))
    columns = {"subject": ids.repeat(sizes), time_name: time, **dict(zip(y, values.T, strict=True))}
    return Long(pd.DataFrame(columns), ("subject",), time_name, y, "fdata")
