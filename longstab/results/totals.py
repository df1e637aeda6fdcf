"""Figures of the fits on all subjects that describe no one subject, and so can stay when the data are taken out."""

from __future__ import annotations

import xarray as xr

from longstab.results.kinds import SharedModel, read
from longstab.results.slicing import with_subjects
from longstab.results.variables import labelled
from longstab.statistics.diagnostics import bic, relative_entropy


def with_totals(ds: xr.Dataset) -> xr.Dataset:
    """A result of `fit` or `stability` with its counts of subjects, BIC and entropy. A saved model has them already."""
    if isinstance(read(ds), SharedModel):
        return ds
    whole = with_subjects(ds)
    posterior = whole["model_posterior"].values[..., ~whole["outlier"].values, :]
    n_fitted = posterior.shape[-2]
    totals = {
        "n_subjects": whole.sizes["subject"],
        "n_outliers": whole.sizes["subject"] - n_fitted,
        "n_left_out": whole.sizes["left_out"],
        "n_penalised": whole["penalised"].values.sum(axis=-1),
        "bic": bic(whole["log_likelihood"].values, whole["n_parameters"].values, n_fitted),
        "entropy": relative_entropy(posterior),
    }
    whole = whole.assign(labelled(totals))
    return whole if "representation" in ds.dims else whole.isel(representation=0)
