"""A result without its subjects, for another cohort to validate."""

from __future__ import annotations

import json
from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr

from longstab import results
from longstab.api.stored import FittedModels
from longstab.engine.records import StoredFit, side_by_side
from longstab.parameters import Layout
from longstab.results import kept, recorded
from longstab.results.assembly import crossed, padded_coordinates
from longstab.results.totals import with_totals
from longstab.results.variables import labelled

PERSONAL = ("subject", "subject_i", "subject_j", "observation", "left_out")


def _fit_arrays(stored: FittedModels) -> dict[str, Any]:
    """One clusterer's fits, with whatever would else be found again from the data."""
    names = stored.names
    fits = [StoredFit(stored.method(name).encoding, stored.reference(name)) for name in names]
    if outside := [name for name, fit in zip(names, fits, strict=True) if not fit.is_numbers]:
        raise ValueError(
            f"The fit on {outside[0]!r} holds an outside estimator, which can only be fitted again from the data. Save "
            "the result with its data, or select the representations and clusterers that use none."
        )
    arrays = kept.kept_arrays(fits, np.tile(np.arange(stored.settings.k), (len(fits), 1)))
    width = arrays["fit_parameters"].shape[1]
    arrays |= kept.error_arrays([fit.parameters for fit in fits], [stored.errors(name) for name in names], width)
    if "replicate" in stored.ds.dims:
        rows = [
            np.concatenate([Layout.of(fit.parameters).pack(b, len(b["class_size"])) for b in stored.replicates(name)])
            for name, fit in zip(names, fits, strict=True)
        ]
        arrays["boot_parameters"] = side_by_side(rows, width)
    return arrays


def without_data(ds: xr.Dataset) -> xr.Dataset:
    """The fits with their standard errors, and the figures that describe no one subject."""
    if results.kind(ds) == "model":
        return ds
    whole = results.with_fits(with_totals(ds))
    arrays = crossed([_fit_arrays(stored) for stored in FittedModels.each(whole).values()])
    # An outside method's message may quote the data.
    model = whole.drop_vars([*kept.KEPT, *kept.ERRORS, "parameter", "axis", "first_failure"], errors="ignore")
    model = model.drop_dims(PERSONAL, errors="ignore")
    model = model.assign(labelled(arrays)).assign_coords(padded_coordinates(arrays))
    # The least and the greatest value are some subject's.
    settings = results.settings_of(whole)
    settings = replace(settings, schema=replace(settings.schema, y_low=(), y_high=()))
    model.attrs = results.provenance("model", {}) | {"settings": json.dumps(recorded.as_json(settings))}
    return results.sign(model if "representation" in ds.dims else model.isel(representation=0))
