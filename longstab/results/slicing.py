"""Parts of a result. xarray's own slicing leaves the statistics of the whole; these recompute them."""

from __future__ import annotations

import json
from collections.abc import Hashable, Iterable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from longstab._typing import Floats
from longstab.defaults.methods import shared_weights
from longstab.engine.settings import Settings
from longstab.results import recorded
from longstab.results.assembly import pair_coordinates
from longstab.results.kinds import (
    FitResult,
    StabilityResult,
    WithFits,
    WithSubjects,
    settings,
    settings_of,
    sign,
    stamp,
)
from longstab.results.measures import measures
from longstab.results.pairwise import PAIRWISE
from longstab.results.variables import CROSSED, DIMENSIONS, EVENT, OPTIONAL, RIVALS, TERMS, dimensions, labelled

SLICEABLE = {"clusterer": 1, "representation": 1, "subject": 2, "replicate": 1}  # With the fewest that may be left.
# No statistic depends on the length of these, which a stack of results may have changed.
PADDED = ("parameter", "axis", "rival")
PAIRED = tuple(f"{dimension}_{side}" for dimension in ("subject", "representation", "clusterer") for side in "ij")
HOW_TO_SLICE = "Start from the whole result, and use ds.longstab.select() or ds.sel()."


def terms_of(ds: xr.Dataset) -> tuple[str, ...]:
    """The terms of the variance that a `current` result has."""
    return TERMS if "clusterer" in ds.dims else TERMS[:2]


def with_fits(ds: xr.Dataset) -> xr.Dataset:
    """A result of `stability` or `fit`, with or without its data, in the shape of the first."""
    if isinstance(WithFits.of(ds), StabilityResult):
        return current(ds)
    if "cluster" not in ds.dims or not np.array_equal(ds["cluster"].values, np.arange(settings_of(ds).k)):
        raise ValueError("This model was sliced along 'cluster', and its fit needs them all. Use the whole result.")
    ds = _in_shape(ds)
    return fits_of(ds, ds["clusterer"].item()) if ds.sizes.get("clusterer") == 1 else ds


def with_subjects(ds: xr.Dataset) -> xr.Dataset:
    """As `with_fits`, of a result that still has its data."""
    if isinstance(WithSubjects.of(ds), FitResult):
        sizes = _sizes(ds)
        sliced = [dimension for dimension, size in sizes.items() if ds.sizes.get(dimension) != size]
        if sliced or not np.array_equal(ds["subject_position"].values, np.arange(sizes["subject"])):
            raise ValueError(
                f"This fit was sliced or reordered along {(sliced or ['subject'])[0]!r}, and its figures are of the "
                "whole. Use it as longstab.fit returned it, and select from the frames that it gives."
            )
    return with_fits(ds)


def _sizes(ds: xr.Dataset) -> dict[str, int]:
    """Those that the statistics describe."""
    return {name: size for name, size in json.loads(ds.attrs["sizes"]).items() if name not in PADDED}


def sliced_dimensions(ds: xr.Dataset) -> set[str]:
    """The dimensions of a stability result that were cut or reordered since its statistics were computed."""
    StabilityResult.of(ds)
    whole = recorded.from_json(settings(ds))
    absent = OPTIONAL if whole.clusterers else (*OPTIONAL, *CROSSED, "clusterer")
    needed = (name for name in (*DIMENSIONS, *SLICEABLE, "cluster") if name not in absent)
    if missing := [name for name in needed if name not in ds.variables]:
        raise ValueError(f"This result has lost variables, among them {missing[0]!r}. {HOW_TO_SLICE}")
    sizes = _sizes(ds)
    sliced = {dimension for dimension, size in sizes.items() if ds.sizes.get(dimension) != size}
    orders: dict[str, tuple[str, Any]] = {
        "subject": ("subject_position", np.arange(sizes["subject"])),
        "cluster": ("cluster", np.arange(sizes["cluster"])),
    }
    for factor, levels in ("representation", whole.representations), ("clusterer", whole.clusterers):
        orders |= {name: (name, list(levels)) for name in (factor, f"{factor}_i", f"{factor}_j") if levels}
    for dimension, (name, order) in orders.items():
        if dimension not in sliced and not np.array_equal(ds.variables[name].values, order):
            sliced.add(dimension)
    if "replicate" not in sliced and not ds.indexes["replicate"].is_unique:
        sliced.add("replicate")
    return sliced


def current(ds: xr.Dataset) -> xr.Dataset:
    """The result itself, or, if it was sliced, one whose statistics describe the slice."""
    sliced = sliced_dimensions(ds)
    if others := sorted(sliced - {*SLICEABLE, *PAIRED}):
        raise ValueError(
            f"This result was sliced along {others[0]!r}, but its statistics can be recomputed only for a slice along "
            f"clusterer, representation, subject or replicate. {HOW_TO_SLICE}"
        )
    if sliced:
        return _recomputed(_in_shape(ds.drop_dims(PAIRED, errors="ignore").drop_vars(PAIRED, errors="ignore")), sliced)
    return _in_shape(ds)


def select(ds: xr.Dataset, representations: Any = None, subjects: Any = None, clusterers: Any = None) -> xr.Dataset:
    """The result for some representations, subjects or clusterers, recomputed from its labels. Nothing is refitted."""
    sliced_dimensions(ds)
    ds = ds if all(dimension in ds.dims for dimension in SLICEABLE if dimension in ds.coords) else current(ds)
    chosen = {}
    if clusterers is not None:
        if "clusterer" not in ds.dims:
            raise ValueError(f"This result has one clusterer, the {settings_of(ds).clusterer.description}.")
        chosen["clusterer"] = _positions(ds, "clusterer", clusterers)
    if representations is not None:
        chosen["representation"] = _positions(ds, "representation", representations)
    if subjects is not None:
        chosen["subject"] = np.sort(_positions(ds, "subject", subjects))
    return current(ds.isel(chosen))


def fits_of(ds: xr.Dataset, clusterer: str) -> xr.Dataset:
    """One of several clusterers, under its own settings. It lacks the figures that pool the methods."""
    ds = ds.sel(clusterer=clusterer)
    own = json.dumps(recorded.as_json(settings_of(ds)))
    absent = ["clusterer", "clusterer_i", "clusterer_j", *CROSSED, *(name for name in DIMENSIONS if _is_pooled(name))]
    absent += EVENT if "event_freedom" in ds and ds["event_freedom"].isnull().all() else ()
    absent += ["first_failure"] if "first_failure" in ds and not any(ds["first_failure"].values) else ()
    return sign(ds.drop_vars(absent, errors="ignore").assign_attrs(settings=own))


def _is_pooled(name: str) -> bool:
    return "dominant" in name or ("_variance" in name and not name.startswith("between"))


def _positions(ds: xr.Dataset, dimension: str, wanted: Any) -> Any:
    """Where these labels are. A boolean mask is matched by its index if it has one."""
    index = ds.indexes[dimension]
    if isinstance(wanted, xr.DataArray):
        wanted = wanted.to_series() if wanted.ndim == 1 else wanted.values.tolist()
    if isinstance(wanted, pd.Series) and pd.api.types.is_bool_dtype(wanted):
        wanted = wanted.index[wanted.fillna(False)]
    single = not isinstance(wanted, Iterable) or isinstance(wanted, str)
    labels = pd.Index([wanted] if single else list(wanted), tupleize_cols=False)
    if labels.dtype == bool and index.dtype != bool:
        if len(labels) != len(index):
            raise ValueError(f"The mask has {len(labels)} entries, but the result has {len(index)} {dimension}s.")
        return np.flatnonzero(labels)
    positions = index.get_indexer(labels.unique())
    if np.any(positions < 0):
        unknown, known = labels.unique()[positions < 0][:5].tolist(), index[:5].tolist()
        raise ValueError(f"The result has no {dimension} {unknown}. Choose from ds.{dimension}, which begins {known}.")
    return positions


def _in_shape(ds: xr.Dataset) -> xr.Dataset:
    """Undo scalar selections, transpositions and stacking, so that each variable has its documented dimensions."""
    scalars = [dimension for dimension in SLICEABLE if dimension not in ds.dims and dimension in ds.coords]
    restored: dict[Hashable, Any] = {name: ds.variables[name].set_dims(name) for name in scalars}
    for name in DIMENSIONS:
        dims = dimensions(name, "clusterer" in ds.coords)
        if name in ds.variables and name not in PAIRWISE and ds.variables[name].dims != dims:
            variable = ds.variables[name]
            if set(variable.dims) != set(dims) - set(scalars):
                raise ValueError(f"{name} has the dimensions {variable.dims} instead of {dims}. {HOW_TO_SLICE}")
            restored[name] = variable.set_dims(dims).copy()
    return _own_rivals(ds.drop_vars(scalars).assign(restored) if restored else ds)


def _own_rivals(ds: xr.Dataset) -> xr.Dataset:
    """A stack of results gives each the rivals of the others too, as NaN."""
    if "rival_status" not in ds or ds["rival_status"].dtype.kind != "f":
        return ds
    ds = ds.dropna("rival", subset=["rival_status"])
    whole_numbers = [name for name in RIVALS if name not in ("rival_ari", "rival_representation")]
    return ds.assign(ds[whole_numbers].astype(int)) if ds.sizes["rival"] else ds.drop_dims("rival")


def _recomputed(ds: xr.Dataset, sliced: set[str]) -> xr.Dataset:
    for dimension in (dimension for dimension in SLICEABLE if dimension in ds.dims):
        if ds.sizes[dimension] < SLICEABLE[dimension]:
            raise ValueError(
                f"This slice has {ds.sizes[dimension]} along {dimension!r}, and needs at least {SLICEABLE[dimension]}. "
                "For one subject's figures, use ds.longstab.subjects().loc[id] on the whole result."
            )
        if not ds.indexes[dimension].is_unique:
            raise ValueError(f"This slice repeats a {dimension}. Select each one once.")
    if ds.sizes.get("clusterer") == 1:
        ds = fits_of(ds, ds["clusterer"].item())
    whole, names = settings_of(ds), ds["representation"].values.tolist()
    changes: dict[str, Any] = {"n_boot": ds.sizes["replicate"]}
    if "subject" in sliced:
        n_before = _sizes(ds)["subject"]
        changes["selected_from"] = whole.selected_from or n_before
        ds = _own_observations(ds, n_before)
    members = {"": whole}
    if whole.clusterers:
        members = {name: whole.clusterers[name] for name in ds["clusterer"].values.tolist()}
    members = {name: replace(own.of_representations(names), **changes) for name, own in members.items()}
    chosen = Settings.crossing(members)
    if sliced & {"representation", "clusterer"}:
        weights = {"representation_weight": np.mean([_weights(ds, own) for own in members.values()], axis=0)}
        weights |= {"clusterer_weight": np.full(len(members), 1 / len(members))} if chosen.clusterers else {}
        ds = ds.assign(labelled(weights))
    arrays = {str(name): v.values for name, v in ds.variables.items() if name in DIMENSIONS and name not in PAIRWISE}
    # Whether a cluster is nearly empty is a fact about the fit, whoever is looked at afterwards.
    fresh = measures(arrays, chosen) | {"nearly_empty": None}
    ds = ds.drop_vars([name for name, values in fresh.items() if values is not None], errors="ignore")
    ds = ds.assign_coords(pair_coordinates(ds.indexes["subject"], chosen)).assign(labelled(fresh))
    return stamp(ds.assign_attrs(settings=json.dumps(recorded.as_json(chosen))))


def _weights(ds: xr.Dataset, chosen: Settings) -> Floats:
    """The user's weights rescaled, or else one share for each set of duplicates that remains."""
    weights = ds["representation_weight"].values
    if not (chosen.weights_given and weights.any()):
        return shared_weights(chosen.representations, chosen.duplicates)
    return weights / weights.sum()


def _own_observations(ds: xr.Dataset, n_before: int) -> xr.Dataset:
    """Keep the observations of the subjects that remain, and number those from 0 again."""
    numbers = np.arange(ds.sizes["subject"], dtype=np.int32)
    renumber = np.full(n_before, -1, np.int32)
    renumber[ds["subject_position"].values] = numbers
    owner = renumber[ds["observed_subject"].values]
    rows = np.flatnonzero(owner >= 0)
    rows = rows[np.lexsort((owner[rows], ds["observed_outcome"].values[rows]))]
    return ds.isel(observation=rows).assign(labelled({"observed_subject": owner[rows], "subject_position": numbers}))
