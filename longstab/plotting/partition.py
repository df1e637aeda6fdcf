"""The partition that a plot shows, and what its clusters are called."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
import xarray as xr
from matplotlib.lines import Line2D

from longstab._typing import Floats, Ints
from longstab.panel.columns import as_names
from longstab.plotting.canvas import chosen, cluster_colour, dot, plain
from longstab.results import matched_labels, pooled_frequency, settings_of, with_fits
from longstab.results.names import cluster_names, is_named
from longstab.results.partition import recommended


class Shown(NamedTuple):
    ds: xr.Dataset  # With one clusterer.
    rows: list[int]  # The positions of the representations.
    note: str  # Which of the result's partitions these are; empty if they are all.


def shown(ds: xr.Dataset, representations: Any) -> Shown:
    """The recommended partition, or these representations, or "all", under the recommended clusterer."""
    ds = with_fits(ds)
    everyone = isinstance(representations, str) and representations == "all"
    rows = chosen(ds, "representation", None if everyone else representations)
    only = str(ds["representation"].values[rows[0]]) if len(rows) == 1 else None
    partition = recommended(ds, only)
    if representations is None:
        rows = chosen(ds, "representation", partition.representation)
    parts = [partition.clusterer] if partition.clusterer else []
    parts += [partition.representation] if len(rows) == 1 < ds.sizes["representation"] else []
    if partition.clusterer:
        ds = with_fits(ds.sel(clusterer=partition.clusterer))
    why = " (recommended)" if representations is None else ""
    note = f"Fitted with {' on '.join(map(plain, parts))}{why}." if parts else ""
    if settings_of(ds).given_labels:
        fits = plain(partition.representation) if len(rows) == 1 else "own"
        note = f"The clusters are your labels, and a mean curve is that of its members' {fits} fits."
    return Shown(ds, rows, note)


def method_labels(ds: xr.Dataset) -> list[str]:
    """The representations, under each clusterer in turn if there are several."""
    names = ds["representation"].values.tolist()
    if "clusterer" not in ds.dims:
        return names
    return [f"{clusterer}, {name}" for clusterer in ds["clusterer"].values for name in names]


class Numbering:
    """All methods' clusters under the recommended clusterer's numbers, so that a colour means one thing."""

    def __init__(self, ds: xr.Dataset) -> None:
        self._ds = ds
        self._matched = self._own = np.arange(ds.sizes["cluster"])
        if "clusterer" in ds.dims:
            self._matched = ds["matched_cluster"].values
            self._own = ds["matched_cluster"].sel(clusterer=recommended(ds).clusterer).values

    @property
    def clusters(self) -> Ints:
        """``[clusterer, cluster]``"""
        return self._own.argsort()[np.atleast_2d(self._matched)]

    @property
    def labels(self) -> Ints:
        """``[method, subject]``"""
        return self._own.argsort()[matched_labels(self._ds)]

    @property
    def frequency(self) -> Floats:
        """``[subject, cluster]``, over all methods."""
        return pooled_frequency(self._ds)[:, self._own]


def cluster_labels(ds: xr.Dataset) -> list[str]:
    """The user's names, or else "cluster 0" and so on."""
    return [plain(name) for name in cluster_names(ds, "cluster {}")]


def chosen_clusters(ds: xr.Dataset, wanted: Any) -> list[int]:
    """The positions of the `wanted` clusters, which are given by number or by name."""
    if wanted is not None and is_named(ds):
        numbers: dict[object, int] = {name: number for number, name in enumerate(cluster_names(ds))}
        wanted = [numbers.get(each, each) for each in as_names(wanted)]
    return chosen(ds, "cluster", wanted)


def cluster_keys(ds: xr.Dataset, clusters: Iterable[int] | None = None) -> list[Line2D]:
    """A legend entry for each colour of these clusters; by default of all."""
    if "clusterer" in ds.dims:
        ds = ds.sel(clusterer=recommended(ds).clusterer)
    names, sharing = cluster_names(ds), dict[str, list[str]]()
    for cluster in range(len(names)) if clusters is None else clusters:
        sharing.setdefault(cluster_colour(cluster), []).append(plain(names[cluster]))
    noun = "" if is_named(ds) else "cluster "
    return [
        dot(noun + ", ".join([*same[:2], "…"] if len(same) > 3 else same), colour, "s", markersize=7)
        for colour, same in sharing.items()
    ]
