"""A result becomes the records of its run again, for adding replicates."""

from __future__ import annotations

import json

import numpy as np
import xarray as xr

from longstab.defaults.methods import FittedCurves
from longstab.engine.records import Reference, Replicates, Rival, Run
from longstab.panel.model import Panel
from longstab.results.kinds import WithSubjects, settings_of
from longstab.results.measures import by_method
from longstab.results.members import one_clusterer
from longstab.results.observations import read_panel
from longstab.results.slicing import current, fits_of, with_fits
from longstab.results.stored_fits import read_event, read_fit


def _of_all_subjects(ds: xr.Dataset) -> xr.Dataset:
    ds = with_fits(WithSubjects.of(ds).ds)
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
    grid = ds["fit_status"].shape[:-1]
    names = "boot_labels", "fit_status", "boot_class_curve", "boot_class_share"
    parameters = ds["boot_parameters"].values if "boot_parameters" in ds else np.empty((*ds["fit_status"].shape, 0))
    failures = ds["first_failure"].values.astype(str) if "first_failure" in ds else np.full(grid, "")
    arrays = *(ds[name].values for name in names), parameters, failures
    return Replicates(ds["boot_counts"].values, *(by_method(values, grid) for values in arrays))


def run_of(ds: xr.Dataset) -> Run:
    """A run that builds the result of one clusterer again."""
    (run,) = runs_of(one_clusterer(ds, "This")).values()
    return run


def runs_of(ds: xr.Dataset) -> dict[str, Run]:
    """Each clusterer's run. Of the restarts, a result keeps only the labels and the status."""
    ds = current(ds)
    members = {name: fits_of(ds, name) for name in settings_of(ds).clusterers} or {"": ds}
    panel, replicates = panel_of(ds), replicates_of(ds).split(len(members))
    return {name: _run(own, panel, boot) for (name, own), boot in zip(members.items(), replicates, strict=True)}


def _run(ds: xr.Dataset, panel: Panel, replicates: Replicates) -> Run:
    labels = ds["restart_labels"].values
    curves = np.full((*labels.shape[:2], *ds["class_curve"].shape[1:]), np.nan)
    counts = np.ones(labels.shape[1:], ds["boot_counts"].dtype)
    unkept = curves, curves[..., 0, 0], curves[:, :, :0, 0, 0], np.full(len(labels), "")
    return Run(
        panel=panel,
        outlier=ds["outlier"].values,
        grid=ds["grid_time"].values,
        references={str(name): _reference(ds, m) for m, name in enumerate(ds["representation"].values)},
        weights=ds["representation_weight"].values,
        replicates=replicates,
        restarts=Replicates(counts, labels, ds["restart_status"].values, *unkept),
        settings=settings_of(ds),
        rivals=_rivals(ds),
    )


def _rivals(ds: xr.Dataset) -> dict[str, Rival]:
    if "rival" not in ds.dims:
        return {}
    names = "rival", "rival_labels", "rival_status", "rival_representation"
    each = zip(*(ds[name].values for name in names), strict=True)
    return {str(name): Rival(labels, int(status), str(on)) for name, labels, status, on in each}


def _reference(ds: xr.Dataset, m: int) -> Reference:
    names = tuple(str(name) for name in ds["feature_name"].values[m] if name)
    posterior = ds["model_posterior"].values[m]
    return Reference(
        labels=ds["labels"].values[m],
        status=int(ds["reference_status"].values[m]),
        portrait=FittedCurves(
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
        kept=read_fit(ds, m),
        event=read_event(ds, m),
    )
