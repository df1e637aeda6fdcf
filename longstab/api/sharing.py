"""A result without its subjects, for another cohort to validate."""

from __future__ import annotations

import json
from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr

from longstab import results
from longstab._typing import Floats
from longstab.api.coarsening import Column, coarse, coarse_terms, rough
from longstab.api.scope import typical_sizes
from longstab.api.stored import FittedModels
from longstab.engine.records import StoredFit, side_by_side
from longstab.engine.settings import Settings
from longstab.growth.event.times import risk_intervals
from longstab.growth.noise import variance_curves
from longstab.growth.traits import Terms
from longstab.parameters import Layout, Parameters
from longstab.representations import Data, Encoding, visits_of
from longstab.results import recorded, stored_fits
from longstab.results.assembly import crossed, padded_coordinates
from longstab.results.kinds import SharedModel
from longstab.results.totals import with_totals
from longstab.results.variables import labelled
from longstab.specs import from_record

PERSONAL = ("subject", "subject_i", "subject_j", "observation", "left_out")


def _coarse_encoding(encoding: Encoding, data: Data) -> Encoding:
    encoders, adjustments = (tuple(map(coarse, each, data)) for each in (encoding.encoders, encoding.adjustments))
    return replace(encoding, encoders=encoders, adjustments=adjustments)


def _coarse_parameters(parameters: Parameters, fitted: Encoding, shared: Encoding) -> Parameters:
    """The same fits for the shared encoding, without the times of the first event and of the last end."""
    changed = {}
    if "serial" in parameters and fitted.regressors and shared.regressors:  # Its rate is per whole follow-up.
        stretch = shared.regressors.bases[0].scale.duration / fitted.regressors.bases[0].scale.duration
        changed["serial"] = parameters["serial"] + [0, np.log(stretch)]
    if "noise_waves_0" in parameters and fitted.regressors and shared.regressors:  # Its curve spans the follow-up.
        changed["noise_design"] = 0 * parameters["noise_design"]  # It would tell the first and the last time.
        changed["noise_ratio"] = ratios = parameters["noise_ratio"].copy()
        before, after = (variance_curves(parameters, each) for each in (fitted.regressors, shared.regressors))
        for (old, own), (new, _) in zip(before, after, strict=True):
            if not len(old.waves):
                logs = np.log(old.at(ratios[:, own], old.landmarks))
                ratios[:, own] = np.exp(np.linalg.solve(new.terms(old.landmarks)[0], logs.T).T)
    if "event_axis" in parameters:
        changed["event_axis"] = axis = parameters["event_axis"].copy()
        axis[..., 2:] = axis[..., 2:].round(1)
    return parameters | changed


def _fit_arrays(stored: FittedModels, data: Data) -> dict[str, Any]:
    """One clusterer's fits, with whatever would else be found again from the data."""
    fits, errors, replicates = [], [], []
    for name in stored.names:
        encoding, parameters = stored.method(name).encoding, stored.reference(name)
        if not StoredFit(encoding, parameters).is_numbers:
            raise ValueError(
                f"The fit on {name!r} holds an outside estimator, which can only be fitted again from the data. Save "
                "the result with its data, or select the representations and clusterers that use none."
            )
        shared = _coarse_encoding(encoding, data)
        fits.append(StoredFit(shared, _coarse_parameters(parameters, encoding, shared)))
        errors.append(stored.errors(name))
        if "replicate" in stored.ds.dims:
            batches = (_coarse_parameters(batch, encoding, shared) for batch in stored.replicates(name))
            replicates.append(np.concatenate([Layout.of(parameters).pack(b, len(b["class_size"])) for b in batches]))
    arrays = stored_fits.fit_arrays(fits, np.tile(np.arange(stored.settings.k), (len(fits), 1)))
    width = arrays["fit_parameters"].shape[1]
    arrays |= stored_fits.error_arrays([fit.parameters for fit in fits], errors, width)
    if replicates:
        arrays["boot_parameters"] = side_by_side(replicates, width)
    return arrays


def _coarse_settings(settings: Settings, data: Data) -> Settings:
    """With each outcome's range rounded outwards, and other knots in the clusterer's formulas."""
    ranges = [
        Column(each.curves.y, each.curves.subject).ends(each.curves.y.min(), each.curves.y.max()) for each in data
    ]
    low, high = zip(*ranges, strict=True)
    terms = {
        name: coarse_terms(from_record(option), data).record()
        for name, option in settings.clusterer.options.items()
        if isinstance(option, dict) and option.get("type") == Terms.name
    }
    return replace(
        settings,
        schema=replace(settings.schema, y_low=low, y_high=high),
        clusterer=replace(settings.clusterer, options=settings.clusterer.options | terms),
        clusterers={name: _coarse_settings(own, data) for name, own in settings.clusterers.items()},
    )


def _regridded(values: Floats, grid: Floats, column: Column) -> Floats:
    """``values[..., point]`` on an even grid between rounded ends. Next to a NaN, a point takes the nearest value."""
    first, last = column.ends(grid[0], grid[-1])
    if (first, last) == (grid[0], grid[-1]):
        return values
    times = np.linspace(first, last, len(grid))
    if values is grid:
        return times
    place = (times - grid[0]) / (grid[1] - grid[0])
    left = np.clip(np.floor(place), 0, len(grid) - 2).astype(int)
    between = values[..., left] + (place - left) * (values[..., left + 1] - values[..., left])
    return np.where(np.isnan(between), values[..., np.clip(place.round(), 0, len(grid) - 1).astype(int)], between)


def _coarse_curves(model: xr.Dataset, members: list[FittedModels], data: Data) -> dict[str, Floats]:
    """Every variable along ``grid``, whose ends were some subjects' first and last times."""
    arrays = {}
    for name in (str(name) for name, variable in model.items() if variable.dims[-2:] == ("outcome", "grid")):
        outcomes = []
        for j, visits in enumerate(data):
            grid, times = model["grid_time"].values[j], Column(visits.curves.time, visits.curves.subject)
            outcomes.append(_regridded(grid if name == "grid_time" else model[name].values[..., j, :], grid, times))
        arrays[name] = np.stack(outcomes, axis=-2)
    if events := [event for stored in members if (event := stored.clusterer.event_columns)]:
        entry, end, _ = risk_intervals(data, events[0])
        grid, times = model["survival_time"].values, Column([*entry, *end], np.tile(np.arange(len(end)), 2))
        arrays["survival_time"] = _regridded(grid, grid, times)
        arrays["class_survival"] = _regridded(model["class_survival"].values, grid, times).clip(0, 1)
    return arrays


def without_data(ds: xr.Dataset) -> xr.Dataset:
    """The fits with their standard errors, and the figures that describe no one subject."""
    if isinstance(results.read(ds), SharedModel):
        return ds
    whole = results.with_fits(with_totals(ds))
    members, data = list(FittedModels.each(whole).values()), visits_of(results.panel_of(whole))
    arrays = crossed([_fit_arrays(stored, data) for stored in members])
    # An outside method's message may quote the data.
    model = whole.drop_vars(
        [*stored_fits.FITS, *stored_fits.ERRORS, "parameter", "axis", "first_failure"], errors="ignore"
    )
    model = model.drop_dims(PERSONAL, errors="ignore")
    model = model.assign(labelled(arrays)).assign_coords(padded_coordinates(arrays))
    model = model.assign(labelled({name: rough(values) for name, values in typical_sizes(whole).items()}))
    model = model.assign(
        {name: model[name].copy(data=new) for name, new in _coarse_curves(model, members, data).items()}
    )
    settings = _coarse_settings(results.settings_of(whole), data)
    model.attrs = results.provenance("model", {}) | {"settings": json.dumps(recorded.as_json(settings))}
    model.attrs["data_fingerprint"] = results.read(whole).fingerprint or ""
    return results.sign(model if "representation" in ds.dims else model.isel(representation=0))
