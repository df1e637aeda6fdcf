"""Arrays become a result."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import asdict
from typing import TYPE_CHECKING

import numpy as np
import xarray as xr

from longstab import results

if TYPE_CHECKING:
    from _typeshed import DataclassInstance


def assemble(
    kind: str,
    settings: DataclassInstance,
    meanings: Mapping[str, Mapping[str, str]],
    arrays: Mapping[str, object],
    coordinates: Mapping[str, object],
) -> xr.Dataset:
    """`meanings` is keyed by dimensions, and then by the name of an array."""
    variables = {
        name: xr.Variable(dims.split(), np.asarray(arrays[name]), {"long_name": meaning})
        for dims, own in meanings.items()
        for name, meaning in own.items()
    }
    return results.sign(xr.Dataset(variables, coordinates, results.provenance(kind, asdict(settings))))
