"""The user's names for the clusters. They are the coordinate ``cluster_name``, so slices and files keep them."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

import pandas as pd
import xarray as xr

NAMES = "cluster_name"


def is_named(ds: xr.Dataset) -> bool:
    return NAMES in ds.coords


def cluster_names(ds: xr.Dataset, unnamed: str = "{}") -> list[str]:
    """In the order of ``ds.cluster``, which is the first clusterer's where there are several.

    Without names, each number is put into `unnamed`, such as "cluster {}".
    """
    if is_named(ds):
        return [str(name) for name in ds[NAMES].isel(clusterer=0, missing_dims="ignore").values.flat]
    return [unnamed.format(number) for number in ds["cluster"].values.flat]


def in_prose(ds: xr.Dataset) -> list[str]:
    """As a sentence has them: a name in quotation marks, and a number as "cluster 0"."""
    return [f"cluster {name}" if name.isdecimal() else f'"{name}"' for name in cluster_names(ds)]


def reference_name(ds: xr.Dataset) -> str:
    """Of cluster 0, against which odds and effects are given."""
    return dict(zip(ds["cluster"].values.flat, in_prose(ds), strict=True)).get(0, "cluster 0")


def with_names(ds: xr.Dataset, names: Iterable[str] | Mapping[int, str], partition: Mapping[str, str]) -> xr.Dataset:
    """`partition` says whose clusters the names describe."""
    if "clusterer" in ds.dims:  # Each numbers its clusters as it would alone.
        own, matched = ds.sel(clusterer=partition["clusterer"]), ds["matched_cluster"].values
        described = with_names(own, names, partition)[NAMES]
        in_common = described.values[own["matched_cluster"].values.argsort()]
        return ds.assign_coords({NAMES: (("clusterer", "cluster"), in_common[matched], described.attrs)})
    numbers = ds["cluster"].values.tolist()
    if isinstance(names, pd.Series | Mapping):
        given = dict(names.items())
        if unknown := [key for key in given if key not in numbers]:
            raise ValueError(f"There is no cluster {unknown[0]!r} to name. The keys are cluster numbers: {numbers}.")
        names = [given.get(number, old) for number, old in zip(numbers, cluster_names(ds), strict=True)]
    words = list(names) if isinstance(names, Iterable) and not isinstance(names, str) else [names]
    if len(words) != len(numbers):
        raise ValueError(f"Give a name for each of the {len(numbers)} clusters, in their order, not {words!r:.200}.")
    for word in words:
        if not (isinstance(word, str) and word.strip() and word.isprintable()):
            raise ValueError(f"A cluster's name is one line of text, not {word!r:.200}.")
        if words.count(word) > 1:
            raise ValueError(f"Two clusters are named {word!r}. Give each its own name.")
    return ds.assign_coords({NAMES: ("cluster", words, {"long_name": "name of the cluster", **partition})})


def named_like(ds: xr.Dataset, source: xr.Dataset) -> xr.Dataset:
    """A result that was made from `source`, with its names."""
    return ds.assign_coords({NAMES: source[NAMES].variable}) if is_named(source) else ds


def named_columns(frame: pd.DataFrame, ds: xr.Dataset, columns: Iterable[str] = ("cluster",)) -> pd.DataFrame:
    """With names in place of the cluster numbers in these columns. They sort as the numbers did."""
    if not is_named(ds):
        return frame
    names = dict(zip(ds["cluster"].values.flat, cluster_names(ds), strict=True))
    kind = pd.CategoricalDtype(list(names.values()))
    return frame.assign(**{column: frame[column].map(names).astype(kind) for column in columns})
