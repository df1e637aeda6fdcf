"""Other results that bear on a fit, such as its `controls`, checked to be about the same data and clusters."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np
import xarray as xr

from longstab.results import kinds
from longstab.results.names import is_named, named_like
from longstab.results.observations import partition_fingerprints
from longstab.results.partition import reported

Evidence = Mapping[str, xr.Dataset]
# By the name of the argument that takes it.
EVIDENCE: dict[str, type[kinds.Result]] = {
    "controls": kinds.ControlsResult,
    "select_k": kinds.SelectKResult,
    "external": kinds.ExternalResult,
    "predictors": kinds.PredictorsResult,
    "replicate": kinds.Replication,
}


def given_evidence(ds: xr.Dataset, **evidence: xr.Dataset | None) -> Evidence:
    """The evidence that was passed, each of the kind that its name says, and about this result."""
    given = {}
    for name, dataset in evidence.items():
        if dataset is not None:
            other = EVIDENCE[name].of(dataset, f"{name}=")
            _check_question(name, other, ds)
            _check_data(name, other, kinds.read(ds))
            given[name] = _about_our_clusters(name, other, ds) if isinstance(other, kinds.OfPartition) else dataset
    return given


def _check_question(name: str, other: kinds.Result, ds: xr.Dataset) -> None:
    def question(result: xr.Dataset) -> str:
        asked = kinds.settings(result)
        outcomes = f"y={asked['schema']['y']}"
        return outcomes if name == "select_k" else f"{outcomes} and k={asked['k']}"

    if (ours := question(ds)) != (theirs := question(other.ds)):
        raise ValueError(f"{name}= was run with {theirs}, and this result with {ours}. Run it again with those.")


def _check_data(name: str, other: kinds.Result, result: kinds.Result) -> None:
    ours, theirs = result.ds, other.ds
    fingerprints = set(filter(None, [result.fingerprint, other.fingerprint]))  # An older file shows only its ids.
    is_comparable = "subject" in ours.dims and not isinstance(other, kinds.Replication)  # That has another cohort's.
    has_our_subjects = not is_comparable or ours.indexes["subject"].isin(theirs.indexes["subject"]).all()
    if len(fingerprints) > 1 or not has_our_subjects:
        raise ValueError(
            f"{name}= was run on other data than this result: other subjects, times or values. Run {other.function} "
            "on the same data, with the same options for reading them."
        )


def _about_our_clusters(name: str, other: kinds.OfPartition, ds: xr.Dataset) -> xr.Dataset:
    """The evidence, with the clusters' names if it was gathered before they were given."""
    result = other.ds
    if "subject" not in ds.dims or not ds.indexes["subject"].equals(result.indexes["subject"]):
        return result
    if other.partition_fingerprints and not set(other.partition_fingerprints) & set(partition_fingerprints(ds)):
        raise ValueError(f"{name}= is about other clusters than this result's. Run {other.function} on this result.")
    if not is_named(ds):
        return result
    fit = reported(ds).fit
    representation = fit["representation"].item()
    if representation not in result["representation"].values:
        return result
    used = result["used"].values if "used" in result else result["fold"].values >= 0
    sizes = np.bincount(fit["labels"].values[used], minlength=fit.sizes["cluster"])
    theirs = result.sel(representation=representation) if "representation" in result.dims else result
    return named_like(result, fit) if np.array_equal(sizes, theirs["cluster_size"]) else result
