"""A result becomes the records of its run again, for adding replicates."""

from __future__ import annotations

import json

import numpy as np
import xarray as xr

from longstab.engine.records import Reference, Replicates, Run
from longstab.methods.lineup import Portrait
from longstab.panel.model import Panel
from longstab.results.event import read_event
from longstab.results.kept import read_kept
from longstab.results.observations import read_panel
from longstab.results.selection import current, kind, settings_of, with_fits


def _of_all_subjects(ds: xr.Dataset) -> xr.Dataset:
    ds = with_fits(ds)
    if kind(ds) == "model":
        raise ValueError("This model was saved without its data, which this needs. Use the result that it came from.")
    n_fitted = settings_of(ds).selected_from or json.loads(ds.attrs["sizes"])["subject"]
    if settings_of(ds).selected_from or not np.array_equal(ds["subject_position"].values, np.arange(n_fitted)):
        raise ValueError(
            f"This result was sliced or reordered along 'subject': it holds {ds.sizes['subject']:,} of the "
            f"{n_fitted:,} subjects that its fits used, so they cannot be repeated. Use the whole result, and select "
            "afterwards."
        )
    return ds


def panel_of(ds: xr.Dataset) -> Panel:
    """The panel that a result was fitted on."""
    ds = _of_all_subjects(ds)
    return read_panel(ds, settings_of(ds))


def replicates_of(ds: xr.Dataset) -> Replicates:
    """A result's replicates, numbered as aligned. They share the result's arrays."""
    ds = _of_all_subjects(ds)
    if not np.array_equal(ds["replicate"].values, np.arange(ds.sizes["replicate"])):
        raise ValueError(
            "This result was sliced along 'replicate', and no longer holds replicates 0, 1, 2, ... in order, so its "
            "run cannot be taken up again. Use the whole result, or its first replicates."
        )
    names = "boot_counts", "boot_labels", "fit_status", "boot_class_curve", "boot_class_share"
    parameters = ds["boot_parameters"].values if "boot_parameters" in ds else np.empty((*ds["fit_status"].shape, 0))
    return Replicates(*(ds[name].values for name in names), parameters=parameters)  # type: ignore[misc]


def run_of(ds: xr.Dataset) -> Run:
    """A run that builds this result again. Of the restarts, a result keeps only the labels and the status."""
    ds = current(ds)
    labels = ds["restart_labels"].values
    curves = np.full((*labels.shape[:2], *ds["class_curve"].shape[1:]), np.nan)
    counts = np.ones(labels.shape[1:], ds["boot_counts"].dtype)
    return Run(
        panel=panel_of(ds),
        outlier=ds["outlier"].values,
        grid=ds["grid_time"].values,
        references={str(name): _reference(ds, m) for m, name in enumerate(ds["representation"].values)},
        weights=ds["representation_weight"].values,
        replicates=replicates_of(ds),
        restarts=Replicates(
            counts, labels, ds["restart_status"].values, curves, curves[..., 0, 0], curves[:, :, :0, 0, 0]
        ),
        settings=settings_of(ds),
    )


def _reference(ds: xr.Dataset, m: int) -> Reference:
    names = tuple(str(name) for name in ds["feature_name"].values[m] if name)
    posterior = ds["model_posterior"].values[m]
    return Reference(
        labels=ds["labels"].values[m],
        status=int(ds["reference_status"].values[m]),
        portrait=Portrait(
            features=ds["features"].values[m, :, : len(names)],
            feature_names=names,
            penalised=ds["penalised"].values[m],
            mean_curve=ds["mean_curve"].values[m],
            feature_curves=ds["feature_curve"].values[m, : len(names)],
        ),
        class_curves=ds["class_curve"].values[m],
        class_shares=ds["class_share"].values[m],
        posterior=None if np.isnan(posterior).all() else posterior,
        log_likelihood=float(ds["log_likelihood"].values[m]),
        n_parameters=float(ds["n_parameters"].values[m]),
        kept=read_kept(ds, m),
        event=read_event(ds, m),
    )
