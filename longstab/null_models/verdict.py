"""The few words that a result of `controls` keeps in ``attrs["verdict"]``."""

from __future__ import annotations

import xarray as xr

from longstab.results import settings_of
from longstab.results.text import listed
from longstab.results.verdicts import FEWEST_REPLICATES
from longstab.statistics.diagnostics import FAIRLY_STABLE
from longstab.statistics.sequential import LEVEL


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
