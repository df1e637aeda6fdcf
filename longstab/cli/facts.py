"""A result's main figures, for ``--json``."""

from __future__ import annotations

from typing import Any

import xarray as xr

from longstab.results import by_clusterer, read, settings
from longstab.results.frames import subject_status
from longstab.results.kinds import FitResult, StabilityResult
from longstab.results.totals import with_totals
from longstab.results.verdicts import verdicts

# Variables along these dimensions are too long to print, and are in the saved file.
_SHORT = {"representation", "representation_i", "representation_j", "cluster", "k", "criterion", "control", "engine"}
_SHORT |= {"share", "separation", "clusterer", "clusterer_i", "clusterer_j", "rival", "continuum"}


def facts(ds: xr.Dataset) -> dict[str, Any]:
    """A result of any kind: its summary, its settings, and each short variable as objects nested by its labels."""
    result = read(ds)
    shown = (with_totals(ds) if isinstance(result, FitResult) else ds).drop_vars("fit_layout", errors="ignore")
    found = {str(name): _nested(values) for name, values in shown.items() if set(values.dims) <= _SHORT}
    found |= {name: value for name, value in ds.attrs.items() if name.startswith("recommended_")}
    if isinstance(result, FitResult):
        found |= {"k": ds.sizes["cluster"], "parameters": ds.longstab.parameters().to_dict("records")}
    if isinstance(result, StabilityResult):
        found = {
            "n_subjects": ds.sizes["subject"],
            "k": ds.sizes["cluster"],
            "n_left_out": ds.sizes["left_out"],
            "n_outliers": ds["outlier"].values.sum(),
            "subject_status": subject_status(ds).value_counts().to_dict(),
            "verdict": _verdicts(ds),
            "mean_ari": _nested(ds["ari"].mean("replicate")),
            "mean_jaccard": _nested(ds["jaccard"].mean("replicate")),
            "ambiguous_fraction": _nested(ds["ambiguous"].mean("subject")),
            **found,
        }
    return {"summary": str(ds.longstab.summary()), **found, "settings": settings(ds)}


def _verdicts(ds: xr.Dataset) -> dict[str, Any]:
    if "clusterer" in ds.dims:
        return {name: _verdicts(own) for name, own in by_clusterer(ds).items()}
    return dict(zip(ds["representation"].values, verdicts(ds), strict=True))


def _nested(values: xr.DataArray) -> Any:
    if not values.dims:
        return values.item()
    return {label: _nested(part) for label, part in zip(values[values.dims[0]].values, values, strict=True)}
