"""Results in netCDF files, which hold arrays and JSON and never code."""

from __future__ import annotations

import json
import os
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from longstab.results import netcdf
from longstab.results.assembly import pair_coordinates
from longstab.results.kinds import FORMAT_VERSION, StabilityResult, read, settings_of
from longstab.results.measures import pair_source
from longstab.results.migrations import migrated
from longstab.results.pairwise import EAGER_LIMIT, PAIRWISE, pairwise_arrays
from longstab.results.slicing import current
from longstab.results.values import from_json, plain_index, to_json
from longstab.results.variables import labelled

# Values that netCDF or R cannot hold are written as text, with their exact form in a variable that ends so.
EXACT = "__json"
SUBJECT_PAIRS = ["subject_i", "subject_j"]


def save(ds: xr.Dataset, path: str | os.PathLike[str]) -> None:
    """Write a result of any kind. An existing file is replaced only when the new one is whole."""
    if isinstance(read(ds), StabilityResult):
        ds = current(ds)
        if ds.sizes["subject"] > EAGER_LIMIT:
            ds = ds.drop_vars(PAIRWISE, errors="ignore")
            ds = ds.drop_vars([name for name in SUBJECT_PAIRS if not any(name in v.dims for v in ds.values())])
    variables: dict[str, xr.Variable] = {}
    for name, variable in ds.variables.items():
        variables |= _encoded(str(name), variable)
    plain = xr.Dataset(variables, attrs={**ds.attrs, "format_version": FORMAT_VERSION}).set_coords(list(ds.coords))
    netcdf.write(plain, path)


def _encoded(name: str, variable: xr.Variable) -> dict[str, xr.Variable]:
    values, dims, attrs = np.asarray(variable.values), variable.dims, variable.attrs
    if values.dtype.kind in "SOmM":
        native = pd.api.types.infer_dtype(values.ravel(), skipna=False) == "string"
    else:  # R reads 64-bit integers as doubles.
        native = not (name in dims and values.dtype.kind in "iu" and np.any(np.abs(values * 1.0) >= 2**53))
    if native:
        packed = values.dtype.kind in "biuf" and values.size > 256
        return {name: xr.Variable(dims, values, attrs, {"zlib": True, "complevel": 1} if packed else {})}
    items = list(values.flat)
    text = [str(item) for item in items]
    exact = [json.dumps(to_json(item)) for item in items]
    return {
        name: xr.Variable(dims, np.array(text, str).reshape(values.shape), attrs),
        name + EXACT: xr.Variable(dims, np.array(exact, str).reshape(values.shape), {"numpy_type": str(values.dtype)}),
    }


def _decoded(exact: xr.Variable, attrs: dict[Any, Any], is_index: bool) -> tuple[Any, ...]:
    items = np.fromiter((from_json(json.loads(text)) for text in exact.values.flat), object, exact.size)
    values = pd.Series(items, dtype=object).astype(exact.attrs["numpy_type"]).to_numpy().reshape(exact.shape)
    return exact.dims, pd.Index(values, dtype=values.dtype, tupleize_cols=False) if is_index else values, attrs


def load(path: str | os.PathLike[str]) -> xr.Dataset:
    """Read a result that ``ds.longstab.save`` wrote.

    Parameters
    ----------
    path : str or path
        A netCDF file. It is read whole, checked against its checksum, and closed.

    Returns
    -------
    xarray.Dataset
        The result as it was saved, of whatever kind. One from an older release is brought to the present format.

    Examples
    --------
    >>> import tempfile, longstab
    >>> ds = longstab.stability(longstab.datasets.chickweight(), id="chick", time="day", y="weight", k=2, n_boot=5)
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     ds.longstab.save(f"{folder}/result.nc")
    ...     longstab.load(f"{folder}/result.nc").identical(ds)
    True
    """
    file = Path(path).expanduser()
    if not file.is_file():
        raise FileNotFoundError(f"There is no file {path}. Give the path of a saved result, such as out/result.nc.")
    ds = netcdf.read(file)
    _check_format(ds.attrs, path)
    for name in [str(name).removesuffix(EXACT) for name in ds.variables if str(name).endswith(EXACT)]:
        restored = _decoded(ds.variables[name + EXACT], ds[name].attrs, name in ds.dims)
        ds = ds.drop_vars(name + EXACT)
        ds = ds.assign_coords({name: restored}) if name in ds.coords else ds.assign({name: restored})
    ds = migrated(ds)
    if isinstance(read(ds), StabilityResult) and "coclustering" not in ds:
        ds = ds.assign_coords(pair_coordinates(plain_index(ds.indexes["subject"]), settings_of(ds)))
        ds = ds.assign(labelled(pairwise_arrays(pair_source(ds, settings_of(ds)))))
    return ds


def _check_format(attrs: dict[Any, Any], path: str | os.PathLike[str]) -> None:
    if "format_version" not in attrs or "kind" not in attrs:
        raise ValueError(f"{path} is a netCDF file, but not a result that longstab saved. Try xarray.open_dataset.")
    if attrs["format_version"] not in range(1, FORMAT_VERSION + 1):
        raise ValueError(
            f"{path} is in format {attrs['format_version']}, and this version of longstab reads formats up to "
            f"{FORMAT_VERSION}. Upgrade longstab."
        )
