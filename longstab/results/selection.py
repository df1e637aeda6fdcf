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
from longstab.engine.settings import Settings
from longstab.methods.weighting import shared_weights
from longstab.results import recorded
from longstab.results.assembly import pair_coordinates, stamp
from longstab.results.measures import measures
from longstab.results.pairwise import PAIRWISE
from longstab.results.variables import DIMENSIONS, OPTIONAL, labelled

SLICEABLE = ("representation", "subject", "replicate")
PAIRED = ("subject_i", "subject_j", "representation_i", "representation_j")
HOW_TO_SLICE = "Start from the whole result, and use ds.longstab.select(representations=, subjects=) or ds.sel()."
NO_DATA = (
    "This model was saved without its data, which this needs. Use the result that it came from. The model itself has "
    "summary, parameters, curves, predict and plot_classes."
)


def _attribute(ds: xr.Dataset, name: str) -> str:
    if not isinstance(ds, xr.Dataset):
        raise ValueError(f"Expected a longstab result, which is an xarray Dataset, but got a {type(ds).__name__}.")
    if name not in ds.attrs:
        raise ValueError(
            f"This Dataset is not a longstab result: it has no {name!r} attribute. Arithmetic and reductions can "
            "drop attributes, so use the Dataset as longstab returned it."
        )
    keys = np.ravel(ds.variables.get("settings_key", []))
    if np.any(keys[~np.isnan(keys)] != ds.attrs.get("settings_key")):
        raise ValueError(
            "This Dataset holds the numbers of one result and the settings of another: xr.concat and xr.merge keep "
            "only the first one's attributes. Its variables are right, but use .longstab on each result by itself."
        )
    return str(ds.attrs[name])


def kind(ds: xr.Dataset) -> str:
    """The name of the function that made a result, such as "stability" or "controls"."""
    return _attribute(ds, "kind")


def settings(ds: xr.Dataset) -> dict[str, Any]:
    """The settings that a result was made with, as JSON values for output. Code reads `settings_of`."""
    return dict(json.loads(_attribute(ds, "settings")))


def settings_of(ds: xr.Dataset) -> Settings:
    """The settings that an analysis was made with."""
    return recorded.from_json(settings(ds))


def own_settings(ds: xr.Dataset, form: type[recorded.Form]) -> recorded.Form:
    """The settings that are peculiar to a kind of result, in one of the forms of `longstab.results.kinds`."""
    return recorded.read(form, settings(ds))


def with_fits(ds: xr.Dataset) -> xr.Dataset:
    """A result of `stability` or `fit`, with or without its data, in the shape of the first."""
    if kind(ds) == "stability":
        return current(ds)
    if kind(ds) not in ("fit", "model"):
        raise ValueError(
            f"This needs a result of longstab.stability or longstab.fit, but the Dataset is from {kind(ds)}."
        )
    if "cluster" not in ds.dims or not np.array_equal(ds["cluster"].values, np.arange(settings_of(ds).k)):
        raise ValueError("This model was sliced along 'cluster', and its fit needs them all. Use the whole result.")
    return _in_shape(ds)


def with_subjects(ds: xr.Dataset) -> xr.Dataset:
    """As `with_fits`, of a result that still has its data."""
    if kind(ds) == "model":
        raise ValueError(NO_DATA)
    if kind(ds) == "fit":
        sizes = json.loads(ds.attrs["sizes"])
        sliced = [dimension for dimension, size in sizes.items() if ds.sizes.get(dimension) != size]
        if sliced or not np.array_equal(ds["subject_position"].values, np.arange(sizes["subject"])):
            raise ValueError(
                f"This fit was sliced or reordered along {(sliced or ['subject'])[0]!r}, and its figures are of the "
                "whole. Use it as longstab.fit returned it, and select from the frames that it gives."
            )
    return with_fits(ds)


def sliced_dimensions(ds: xr.Dataset) -> set[str]:
    """The dimensions of a stability result that were cut or reordered since its statistics were computed."""
    if kind(ds) == "model":
        raise ValueError(NO_DATA)
    if kind(ds) == "fit":
        raise ValueError(
            "This needs replicates, and longstab.fit makes none. Run longstab.stability with the same options."
        )
    if kind(ds) != "stability":
        raise ValueError(f"This needs a result of longstab.stability, but the Dataset is from {kind(ds)}.")
    names, needed = list(settings_of(ds).representations), (*DIMENSIONS, *SLICEABLE, "cluster")
    if missing := [name for name in needed if name not in ds.variables and name not in OPTIONAL]:
        raise ValueError(f"This result has lost variables, among them {missing[0]!r}. {HOW_TO_SLICE}")
    sizes = json.loads(ds.attrs["sizes"])
    sliced = {dimension for dimension, size in sizes.items() if ds.sizes.get(dimension) != size}
    orders: dict[str, tuple[str, Any]] = {
        "representation": ("representation", names),
        "representation_i": ("representation_i", names),
        "representation_j": ("representation_j", names),
        "subject": ("subject_position", np.arange(sizes["subject"])),
        "cluster": ("cluster", np.arange(sizes["cluster"])),
    }
    for dimension, (name, order) in orders.items():
        if dimension not in sliced and not np.array_equal(ds.variables[name].values, order):
            sliced.add(dimension)
    if "replicate" not in sliced and not ds.indexes["replicate"].is_unique:
        sliced.add("replicate")
    return sliced


def current(ds: xr.Dataset) -> xr.Dataset:
    """The result itself, or, if it was sliced, one whose statistics describe the slice."""
    sliced = sliced_dimensions(ds)
    if "parameter" in sliced and "fit_parameters" in ds:
        own = json.loads(ds.attrs["sizes"])["parameter"]
        if ds.sizes["parameter"] > own and np.isnan(ds["fit_parameters"].values[..., own:]).all():
            return current(ds.isel(parameter=slice(own)))  # Padding from a stack of results.
    if others := sorted(sliced - {*SLICEABLE, *PAIRED}):
        raise ValueError(
            f"This result was sliced along {others[0]!r}, but its statistics can be recomputed only for a slice along "
            f"representation, subject or replicate. {HOW_TO_SLICE}"
        )
    if sliced:
        return _recomputed(_in_shape(ds.drop_dims(PAIRED, errors="ignore").drop_vars(PAIRED, errors="ignore")), sliced)
    return _in_shape(ds)


def select(ds: xr.Dataset, representations: Any = None, subjects: Any = None) -> xr.Dataset:
    """The result for some representations or subjects, recomputed from its labels. Nothing is refitted."""
    sliced_dimensions(ds)
    ds = ds if all(dimension in ds.dims for dimension in SLICEABLE) else current(ds)
    chosen = {}
    if representations is not None:
        chosen["representation"] = _positions(ds, "representation", representations)
    if subjects is not None:
        chosen["subject"] = np.sort(_positions(ds, "subject", subjects))
    return current(ds.isel(chosen))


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
    """Undo scalar selections and transpositions, so that each variable has its documented dimensions."""
    scalars = [dimension for dimension in SLICEABLE if dimension not in ds.dims and dimension in ds.coords]
    restored: dict[Hashable, Any] = {name: ds.variables[name].set_dims(name) for name in scalars}
    for name, dims in DIMENSIONS.items():
        if name in ds.variables and name not in PAIRWISE and ds.variables[name].dims != dims:
            variable = ds.variables[name]
            if set(variable.dims) != set(dims) - set(scalars):
                raise ValueError(f"{name} has the dimensions {variable.dims} instead of {dims}. {HOW_TO_SLICE}")
            restored[name] = variable.set_dims(dims).copy()
    return ds.drop_vars(scalars).assign(restored) if restored else ds


def _recomputed(ds: xr.Dataset, sliced: set[str]) -> xr.Dataset:
    for dimension, fewest in zip(SLICEABLE, (1, 2, 1), strict=True):
        if ds.sizes[dimension] < fewest:
            raise ValueError(
                f"This slice has {ds.sizes[dimension]} along {dimension!r}, and needs at least {fewest}. "
                "For one subject's figures, use ds.longstab.subjects().loc[id] on the whole result."
            )
        if not ds.indexes[dimension].is_unique:
            raise ValueError(f"This slice repeats a {dimension}. Select each one once.")
    chosen = replace(settings_of(ds), n_boot=ds.sizes["replicate"])
    names = ds["representation"].values.tolist()
    if "representation" in sliced:
        chosen = replace(
            chosen,
            representations={name: chosen.representations[name] for name in names},
            duplicates=_among(chosen.duplicates, names),
            near_duplicates=_among(chosen.near_duplicates, names),
        )
        ds = ds.assign(labelled({"representation_weight": _weights(ds, chosen)}))
    if "subject" in sliced:
        n_before = json.loads(ds.attrs["sizes"])["subject"]
        chosen = replace(chosen, selected_from=chosen.selected_from or n_before)
        ds = _own_observations(ds, n_before)
    arrays = {str(name): v.values for name, v in ds.variables.items() if name in DIMENSIONS and name not in PAIRWISE}
    # Whether a cluster is nearly empty is a fact about the fit, whoever is looked at afterwards.
    fresh = measures(arrays, chosen) | {"nearly_empty": None}
    ds = ds.drop_vars([name for name, values in fresh.items() if values is not None], errors="ignore")
    ds = ds.assign_coords(pair_coordinates(ds.indexes["subject"], names)).assign(labelled(fresh))
    return stamp(ds.assign_attrs(settings=json.dumps(recorded.as_json(chosen))))


def _among(groups: list[list[str]], names: list[str]) -> list[list[str]]:
    kept = ([name for name in group if name in names] for group in groups)
    return [group for group in kept if len(group) > 1]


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
