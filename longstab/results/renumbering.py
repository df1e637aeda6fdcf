"""New numbers for a result's clusters. Cluster 0 is the reference of every odds ratio and effect."""

from __future__ import annotations

import json
from collections.abc import Iterable
from dataclasses import replace

import numpy as np
import xarray as xr

from longstab._typing import Floats, Ints
from longstab.engine.settings import Settings
from longstab.parameters import Layout, renumbered
from longstab.results import recorded
from longstab.results.kinds import settings_of, sign
from longstab.results.names import NAMES, cluster_names

LABELS = ("labels", "boot_labels", "restart_labels", "rival_labels")  # Their values are cluster numbers.


def _checked(order: Iterable[int | str], names: list[str]) -> Ints:
    """The clusters' present numbers, from numbers or names."""
    given = list(order) if isinstance(order, Iterable) and not isinstance(order, str) else [order]
    numbers = [names.index(each) if isinstance(each, str) and each in names else each for each in given]
    if len(numbers) != len(names) or any(number not in numbers for number in range(len(names))):
        raise ValueError(
            f"order must list each of the {len(names)} clusters once, by its number from 0 or by its name, as "
            f"{list(reversed(range(len(names))))} does. It is {given!r:.200}."
        )
    return np.array(numbers, int)


def _renumbered_fits(rows: Floats, layout_text: str, former: Ints) -> Floats:
    """``rows[..., parameter]`` of stored fits or their error axes, with each class's numbers moved to its new place."""
    if not layout_text:
        return rows
    layout = Layout({name: tuple(shape) for name, shape in json.loads(layout_text)["shapes"].items()})
    places = np.arange(rows.shape[-1])
    moved = renumbered(layout.unpack(1.0 * places[None, : layout.size]), former[None])
    places[: layout.size] = layout.pack(moved, 1)[0]
    return rows[..., places]


def _renumbered(name: str, variable: xr.Variable, layouts: xr.Variable | None, former: Ints) -> xr.Variable:
    """One clusterer's variable, in which cluster c is the one that had the number ``former[c]``."""
    if name in LABELS:
        return variable.copy(data=np.argsort(former).astype(variable.dtype)[variable.values])
    if "cluster" in variable.dims:
        return variable.isel(cluster=former)
    assert layouts is not None
    values = variable.values.copy()
    for representation in np.ndindex(layouts.shape):
        values[representation] = _renumbered_fits(values[representation], str(layouts.values[representation]), former)
    return variable.copy(data=values)


def _with_given_labels(settings: Settings, names: list[str]) -> Settings:
    members = {key: _with_given_labels(own, names) for key, own in settings.clusterers.items()}
    return replace(settings, given_labels=names, clusterers=members)


def with_order(ds: xr.Dataset, order: Iterable[int | str], clusterer: str | None = None) -> xr.Dataset:
    """The result in which cluster c is the one that had the number or name ``order[c]``.

    With several clusterers, `order` is about those of `clusterer`, and the others' clusters follow their matches.
    """
    crossed = "clusterer" in ds.dims
    own = ds.sel(clusterer=clusterer) if crossed else ds
    former = _checked(order, cluster_names(own))
    formers = [former]
    if crossed:
        in_common = own["matched_cluster"].values[former]
        formers = [np.argsort(matched)[in_common] for matched in ds["matched_cluster"].values]

    layouts, changed = ds.variables.get("fit_layout"), {}
    for name, variable in ((str(name), each) for name, each in ds.variables.items() if name not in ds.dims):
        if name not in LABELS and not {"cluster", "parameter"} & set(variable.dims):
            continue
        if "clusterer" not in variable.dims:  # Such as a rival's, which is aligned to the first clusterer.
            changed[name] = _renumbered(name, variable, layouts, formers[0])
            continue
        parts = [
            _renumbered(name, variable[c], None if layouts is None else layouts[c], each)
            for c, each in enumerate(formers)
        ]
        changed[name] = variable.copy(data=np.stack(parts))
    if "matched_cluster" in changed:
        changed["matched_cluster"].values[...] = np.arange(len(former))  # Matching clusters now share a number.
    names = {NAMES: changed.pop(NAMES)} if NAMES in changed else {}
    ds = ds.assign(changed).assign_coords(names)

    settings = settings_of(ds)
    if settings.given_labels:
        settings = _with_given_labels(settings, [settings.given_labels[c] for c in former])
        ds = sign(ds.assign_attrs(settings=json.dumps(recorded.as_json(settings))))
    return ds
