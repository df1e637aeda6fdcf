"""The clusterers of a result: one at a time, or all under one numbering of the clusters."""

from __future__ import annotations

import numpy as np
import xarray as xr

from longstab._typing import Floats, Ints
from longstab.results.kinds import settings_of
from longstab.results.measures import pair_source
from longstab.results.slicing import with_fits
from longstab.statistics.pairs import weighted


def by_clusterer(ds: xr.Dataset) -> dict[str, xr.Dataset]:
    """Each clusterer's result, in the shape that it would have alone."""
    ds = with_fits(ds)
    if "clusterer" not in ds.dims:
        return {settings_of(ds).clusterer.type: ds}
    return {name: with_fits(ds.sel(clusterer=name)) for name in ds["clusterer"].values.tolist()}


def one_clusterer(ds: xr.Dataset, what: str) -> xr.Dataset:
    """The result itself, unless it has several clusterers."""
    if ds.sizes.get("clusterer", 1) > 1:
        names = ds["clusterer"].values.tolist()
        raise ValueError(
            f"{what} needs one clusterer, and this result has {names}. Take one, as in ds.sel(clusterer={names[0]!r})."
        )
    return ds


def needs_model(ds: xr.Dataset, what: str) -> None:
    """Refuse a result whose partition was made elsewhere."""
    if settings_of(ds).given_labels:
        raise ValueError(
            f"{what} needs the model behind the clusters, and this result was made from labels=, which holds none. Use "
            "the program that made the labels, or fit a model here with longstab.fit."
        )


def _matches(ds: xr.Dataset) -> Ints:
    """``[method, cluster]``: the first clusterer's cluster that each one matches."""
    matched = ds["matched_cluster"].values if "clusterer" in ds.dims else np.arange(ds.sizes["cluster"])[None]
    return matched.repeat(ds.sizes["representation"], axis=0)


def matched_labels(ds: xr.Dataset) -> Ints:
    """``[method, subject]``: the reference partitions of a `current` result, in the first clusterer's numbers."""
    labels = ds["labels"].values.reshape(-1, ds.sizes["subject"])
    return np.take_along_axis(_matches(ds).astype(labels.dtype), labels, axis=1)


def pooled_frequency(ds: xr.Dataset) -> Floats:
    """``[subject, cluster]``: the label frequency over all methods, in the first clusterer's numbers."""
    frequency = ds["label_frequency"].values.reshape(-1, ds.sizes["subject"], ds.sizes["cluster"])
    matched = np.take_along_axis(frequency, _matches(ds).argsort(axis=1)[:, None], axis=2)
    return weighted(pair_source(ds, settings_of(ds)).weights, matched)
