"""Arrays become a result."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import asdict
from typing import TYPE_CHECKING

import numpy as np
import xarray as xr

from longstab._checks import check_choice
from longstab.results.kinds import KINDS, read
from longstab.results.names import named_like
from longstab.results.observations import partition_fingerprints

if TYPE_CHECKING:
    from _typeshed import DataclassInstance


def assemble(
    source: xr.Dataset,
    representation: str,
    kind: str,
    settings: DataclassInstance,
    meanings: Mapping[str, Mapping[str, str]],
    arrays: Mapping[str, object],
    coordinates: Mapping[str, object],
) -> xr.Dataset:
    """About the clusters of `source`. `meanings` is keyed by dimensions, and then by the name of an array."""
    variables = {
        name: xr.Variable(dims.split(), np.asarray(arrays[name]), {"long_name": meaning})
        for dims, own in meanings.items()
        for name, meaning in own.items()
        if name in arrays
    }
    shared = {name: source[name].variable for name in ("representation", "subject", "cluster")}
    attributes = {"representation": representation, "partition_fingerprints": " ".join(partition_fingerprints(source))}
    fingerprint = read(source).fingerprint
    result = KINDS[kind].write(variables, {**shared, **coordinates}, asdict(settings), fingerprint, **attributes)
    return named_like(result, source)


def shown(result: xr.Dataset, representation: str | None = None) -> str:
    """The representation that tables show: the one asked for, or the one that was recommended, or the first."""
    names = np.atleast_1d(result["representation"]).tolist()
    if representation is not None:
        check_choice("representation", representation, names)
    recommended = result.attrs.get("representation")
    return str(representation or (recommended if recommended in names else names[0]))
