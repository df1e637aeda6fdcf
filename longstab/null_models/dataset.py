"""The results of `controls` and `select_k` as Datasets, and the verdict that one of `controls` keeps."""

from __future__ import annotations

from typing import Any

import xarray as xr

from longstab.engine import Analysis
from longstab.results import recorded, settings_of
from longstab.results.kinds import KINDS
from longstab.results.observations import data_fingerprint
from longstab.results.text import listed
from longstab.results.values import plain_index
from longstab.results.variables import MEANINGS
from longstab.results.verdicts import FEWEST_REPLICATES
from longstab.statistics.diagnostics import FAIRLY_STABLE
from longstab.statistics.sequential import LEVEL

Meanings = dict[str, dict[str, str]]  # By dimensions, then by variable.


def assemble(
    kind: str, analysis: Analysis, meanings: Meanings, arrays: dict[str, Any], coordinates: dict[str, Any], **own: Any
) -> xr.Dataset:
    """A result from those of the described variables that are in ``arrays``. ``own`` adds to its settings."""
    panel = analysis.panel
    meanings = {**meanings, "subject": {"outlier": "kept out of all fitting, and still assigned"}}
    arrays = {**arrays, "outlier": analysis.outlier}
    if panel.weights is not None:
        meanings["subject"]["weight"], arrays["weight"] = MEANINGS["weight"], panel.weights
    variables = {
        name: xr.Variable(dims.split(), arrays[name], {"long_name": meaning})
        for dims, names in meanings.items()
        for name, meaning in names.items()
        if name in arrays
    }
    coordinates = {"representation": list(analysis.methods), "subject": plain_index(panel.ids), **coordinates}
    settings = recorded.as_json(analysis.settings()) | own
    settings["left_out"] = {reason: int(count) for reason, count in panel.left_out.value_counts().items()}
    settings["unused_rows"] = {reason: int(count) for reason, count in panel.unused_rows.items() if count}
    return KINDS[kind].write(variables, coordinates, settings, data_fingerprint(panel))


def verdict(ds: xr.Dataset) -> str:
    """A few words, such as "repeatable, no evidence of classes"."""
    density = "density structure beyond the controls" if ds["p_value"] <= LEVEL else "no evidence of classes"
    return f"{repeatability(ds)}, {density}" if is_assessed(ds) else density


def is_assessed(ds: xr.Dataset) -> bool:
    return "jaccard" in ds and settings_of(ds).n_boot >= FEWEST_REPLICATES


def are_repeatable(ds: xr.Dataset) -> xr.DataArray:
    return (ds["jaccard"] >= FAIRLY_STABLE) & ~ds["nearly_empty"]


def names_where(chosen: xr.DataArray) -> str:
    return listed(chosen["representation"].values[chosen.values])


def repeatability(ds: xr.Dataset) -> str:
    repeatable = are_repeatable(ds)
    if repeatable.all():
        return "repeatable"
    return f"repeatable only in {names_where(repeatable)}" if repeatable.any() else "not repeatable"
