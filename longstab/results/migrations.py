"""Results in older formats, brought to the present one. `longstab.load` calls `migrated`, and no other code knows them.

To change what is saved, add a step to `STEPS`. A step takes a Dataset of any kind and returns one. A new field of a
`Spec` or of the settings needs none if its default means what older files meant, nor does a variable that readers take
as optional. The files in ``tests/results/format_*`` test every step.
"""

from __future__ import annotations

import json
from collections.abc import Callable
from typing import Any

import numpy as np
import xarray as xr

from longstab.results.kinds import FORMAT_VERSION, settings_of, sign
from longstab.results.observations import data_fingerprint, read_panel

Options = dict[str, Any]


def migrated(ds: xr.Dataset) -> xr.Dataset:
    """A result that was read from a file in any released format, as this release would hold it."""
    for last_format, step in STEPS:
        if ds.attrs["format_version"] <= last_format:
            ds = step(ds)
    return ds.assign_attrs(format_version=FORMAT_VERSION)


def with_spec_options(ds: xr.Dataset, spec_name: str, change: Callable[[Options], Options]) -> xr.Dataset:
    """Rewrite the stored options of every `Spec` of this name, in the settings and in ``fit_layout``."""

    def visit(value: dict[str, Any]) -> dict[str, Any]:
        is_wanted = value.get("type") == spec_name and "options" in value
        return value | {"options": change(value["options"])} if is_wanted else value

    def rewritten(text: str) -> str:
        return text and json.dumps(json.loads(text, object_hook=visit))

    if "fit_layout" in ds:
        layouts = np.vectorize(rewritten, otypes=[object])(ds["fit_layout"].values)
        ds = ds.assign(fit_layout=ds["fit_layout"].copy(data=layouts))
    return ds.assign_attrs(settings=rewritten(ds.attrs["settings"]))


def _name_uncorrected_effects(ds: xr.Dataset) -> xr.Dataset:
    """`external` took the labels as true, and had no other effects."""
    if ds.attrs["kind"] != "external":
        return ds
    return ds.assign(
        corrected=xr.zeros_like(ds["gap"]),
        uncorrected_effect=ds["effect"],
        uncorrected_total_se=ds["effect_total_se"],
    )


def _give_each_k_its_structure(ds: xr.Dataset) -> xr.Dataset:
    """`select_k` fitted one structure at every k."""
    if ds.attrs["kind"] != "select_k":
        return ds
    description = json.loads(ds.attrs["settings"])["clusterer"]["description"]
    return ds.assign(structure=("k", np.full(ds.sizes["k"], description)))


def _fingerprint_the_data(ds: xr.Dataset) -> xr.Dataset:
    """Where the file still holds all of them."""
    if ds.attrs["kind"] not in ("stability", "fit") or settings_of(ds).selected_from:
        return ds
    if ds.sizes.get("subject") != json.loads(ds.attrs["sizes"])["subject"]:
        return ds
    return ds.assign_attrs(data_fingerprint=data_fingerprint(read_panel(ds, settings_of(ds))))


def _say_that_curves_are_means(ds: xr.Dataset) -> xr.Dataset:
    """A skewed outcome's class curves were means, and a result's other curves must match those that it holds."""
    return with_spec_options(ds, "skewed", lambda options: options | {"statistic": "mean"})


# In order, each with the last format that needs it. Format 1 also lacks the fits' parameters: `api/stored.py` finds
# those again from the data and the labels, as it does for an outside estimator.
STEPS: list[tuple[int, Callable[[xr.Dataset], xr.Dataset]]] = [
    (1, sign),
    (1, _name_uncorrected_effects),
    (1, _give_each_k_its_structure),
    (2, _fingerprint_the_data),
    (2, _say_that_curves_are_means),
]
