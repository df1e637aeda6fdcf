"""Wide frames, arrays and other libraries' containers, as one long frame."""

from __future__ import annotations

import os
from collections.abc import Hashable, Mapping
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from longstab.panel.columns import as_names, labels, listed, no_such_column, shown, with_runs
from longstab.panel.model import Long, Schema
from longstab.panel.wide import columns_like, from_wide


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
        if id or y or not (time is None or pd.api.types.is_list_like(time)):
            raise ValueError(
                f"id=, time= and y= name the columns of a frame, but the data are of type {type(data).__name__}. "
                "Pass a DataFrame, or leave the names out for an array of subjects × measurements."
            )
        values = _cube(data)
        if time is None and not (like and like.wide_times):
            return _from_array(values, like)
        if values.shape[2] > 1:
            raise ValueError("time= serves an array of one outcome. For several, pass an xarray.DataArray with times.")
        data = pd.DataFrame(values[:, :, 0])

    y, time = with_runs(y, data.columns), _one_or_several(time, data)
    if like and like.layout != "long" and (isinstance(time, list) or (time is None and not _has(data, like.time))):
        id = id or tuple(name for name in like.id if name in map(str, data.columns))
        time, y = columns_like(data, y, like) if time is None else (tuple(time), y)
        unused = [label for label in data.columns if str(label) in (like.groups, like.strata, like.weights)]
        return from_wide(data, id, time, y, (*others, *unused), like)
    if like:
        id, time = id or tuple(like.id), like.time if time is None else time
        y = y or (() if isinstance(time, list) else tuple(like.y))
    if isinstance(time, list) or (time is None and len(y) != 1):
        return from_wide(data, id, tuple(time or ()), y, others, like)
    if not id or time is None or not y:
        absent = [f"{role}=" for role, given in [("id", id), ("time", time is not None), ("y", y)] if not given]
        raise ValueError(f"A long frame also needs {' and '.join(absent)}. Its columns are {listed(labels(data))}.")
    return Long(data, id, time, y)


def _has(data: pd.DataFrame, name: str) -> bool:
    return name in map(str, labels(data))


def _one_or_several(time: Any, data: pd.DataFrame) -> Hashable | list[Hashable]:
    """The name of a long frame's column of times, or a list with the time of each of a wide frame's columns."""
    if time is None or (isinstance(time, Hashable) and not isinstance(time, range) and time in labels(data)):
        return time
    several = with_runs(as_names(time), data.columns)
    is_number = pd.api.types.is_list_like(time) and all(isinstance(each, Real) for each in several)
    return several[0] if len(several) == 1 and not is_number else list(several)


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


def _cube(data: Any) -> np.ndarray:
    """An array as subjects × measurements × outcomes."""
    try:
        values = np.asarray(data)
    except ValueError:
        raise ValueError("The rows differ in length. Pad them with NaN, or pass a long frame.") from None
    if values.ndim not in (2, 3):
        raise ValueError(
            "The data must be a long frame, a 2-D array of subjects × measurements, or a 3-D array with the outcomes "
            f"last, not a {type(data).__name__} of shape {values.shape}."
            + " For one measurement per subject, use .reshape(-1, 1)."
            * (values.ndim == 1)
        )
    return np.atleast_3d(np.where(data.mask, np.nan, values) if np.ma.is_masked(data) else values)


def _from_array(values: np.ndarray, like: Schema | None) -> Long:
    if like and like.time_kind != "position":
        raise ValueError("An array has no times, and the data that were analysed had. Pass the new data in that form.")
    n, width, depth = values.shape
    if width == 1 < depth:
        raise ValueError(
            f"An array of shape {values.shape} has one measurement of {depth} outcomes. If its last axis is time, "
            "pass .swapaxes(1, 2)."
        )
    y = {"y" if depth == 1 else f"y{i}": values[:, :, i].ravel() for i in range(depth)}
    columns = {"subject": np.repeat(np.arange(n), width), "time": np.tile(np.arange(width), n), **y}
    return Long(pd.DataFrame(columns, copy=False), ("subject",), "time", tuple(y), "array")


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
