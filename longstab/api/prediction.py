"""New subjects under a result's fits."""

from __future__ import annotations

import json
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import product
from typing import Any

import numpy as np
import xarray as xr

from longstab import results
from longstab._checks import check_choice, check_names
from longstab._typing import Ints
from longstab.api.residuals import fits_no_class
from longstab.api.scope import mismatches, out_of_scope, refuse_mismatches, scopes
from longstab.api.stored import FittedModels
from longstab.clustering import Clusterer, Mixture
from longstab.defaults import MethodSet
from longstab.engine.runner import with_noise
from longstab.families import Family
from longstab.panel import Panel, Schema, make_panel
from longstab.panel.model import Curves
from longstab.parameters import n_fits
from longstab.representations import Data, visits_of
from longstab.resampling.scheduler import map_tasks
from longstab.results import recorded
from longstab.results.kinds import FitResult, Prediction
from longstab.results.measures import SETTLED
from longstab.results.observations import covariate_variables, data_fingerprint, panel_arrays, read_panel
from longstab.results.stored_fits import blaming_the_file
from longstab.results.values import plain_index
from longstab.results.variables import labelled
from longstab.statistics import label_frequency

READING = ("id", "time", "y", "na_values", "allow_repeats")
OWN = ("use_event", "check", "representations", "clusterer", "n_jobs", "progress")


def _assigned(members: Sequence[FittedModels], data: Data, task: tuple[int, str]) -> dict[str, Any]:
    stored, name = members[task[0]], task[1]
    method, reference = stored.method(name), stored.reference(name)
    with blaming_the_file(TypeError):
        membership = method.assign(reference, data)[0]
        penalised = method.encoding.penalised(data)
        unlikely = fits_no_class(method, reference, data)
    found = {
        "labels": membership.argmax(axis=1).astype(np.int8),
        "model_posterior": membership if isinstance(method.clusterer, Mixture) else np.full(membership.shape, np.nan),
        "penalised": penalised,
        "fits_no_class": unlikely | out_of_scope(data, scopes(stored)),
    }
    labels, settings = list[Ints](), stored.settings
    for batch in stored.replicates(name, len(membership)):
        numbers = stored.ds["replicate"].values[sum(map(len, labels)) :][: n_fits(batch)]
        noisy = with_noise(data, settings.protocol.noise, [(settings.rng, int(b)) for b in numbers])
        labels.append(method.assign(batch, noisy).argmax(axis=2).astype(np.int8))
    if labels:
        frequency = label_frequency(np.concatenate(labels), settings.k)
        found |= {"label_frequency": frequency, "ambiguous": frequency.max(axis=1) < SETTLED}
    return found


def without_event(schema: Schema, clusterers: Sequence[Clusterer]) -> Schema:
    """How to read new subjects whose events must not count: without the columns that only an event needs."""
    used = {name for each in clusterers for name in (*each.without_event().columns, *each.without_event().traits)}
    unused = {name for each in clusterers for name in each.event_columns} - used
    covariates, traits = (tuple(n for n in own if n not in unused) for own in (schema.covariates, schema.traits))
    return replace(schema, covariates=covariates, traits=traits)


def read_new(members: Sequence[FittedModels], new_data: object, use_event: bool = False, **columns: Any) -> Panel:
    """New subjects, read as the fitted ones were."""
    schema, clusterers = members[0].settings.schema, [stored.clusterer for stored in members]
    if use_event and not any(each.event_columns for each in clusterers):
        raise ValueError("This result models no event. Leave out use_event=True.")
    schema = replace(schema, min_visits=columns.pop("min_visits", schema.min_visits))
    return make_panel(new_data, like=schema if use_event else without_event(schema, clusterers), **columns)


def _on_known_grades(curves: Curves, family: Family) -> Curves:
    """The fitted sample may lack a rare grade, so a whole number counts as the nearest grade that it has."""
    if family.levels is None or family.is_binary or np.any(family.levels % 1):
        return curves
    return replace(curves, y=np.where(curves.y % 1, curves.y, family.nearest(curves.y)))


def checked(members: Sequence[FittedModels], new: Panel, check: bool) -> Panel:
    """The panel as the models can take it. With `check`, a batch that they plainly do not describe is refused."""
    if check:
        data, known = visits_of(new), scopes(members[0])
        refuse_mismatches(list(dict.fromkeys(each for stored in members for each in mismatches(stored, data, known))))
    for stored in members:
        new = replace(new, outcomes=tuple(map(_on_known_grades, new.outcomes, stored.families)))
        for family, curves, name in zip(stored.families, new.outcomes, new.schema.y, strict=True):
            family.at_rows(curves).check(curves.y, name)
    return new


def predict(
    ds: xr.Dataset,
    new_data: object,
    *,
    use_event: bool = False,
    check: bool = True,
    representations: object = None,
    clusterer: object = None,
    n_jobs: int | None = None,
    progress: bool | None = None,
    **columns: Any,
) -> xr.Dataset:
    """Assign new subjects under the fit on all subjects, and under each replicate's. See ``ds.longstab.predict``."""
    check_names("predict", columns, (*READING, *OWN))
    results.needs_model(ds, "predict")
    members = list(FittedModels.each(whole := results.with_fits(ds), representations, clusterer).values())
    first, new = members[0], read_new(members, new_data, use_event, **columns)
    with blaming_the_file():
        usable = checked(members, new, check)
    # Threads pay only where fits have to be repeated, or subjects are many.
    jobs = 1 if all(stored.keeps_all for stored in members) and new.n_subjects < 1000 else n_jobs
    tasks = product(range(len(members)), first.names)
    parts = list(map_tasks(partial(_assigned, members, visits_of(usable)), tasks, jobs, progress))
    grid = whole["reference_status"].shape
    arrays: dict[str, Any] = {
        name: np.reshape([part[name] for part in parts], grid + own.shape) for name, own in parts[0].items()
    } | {
        **panel_arrays(new),
        **{name: whole[name].values for name in ("grid_time", "class_curve", "class_share")},
        "event_used": use_event if any(stored.clusterer.event_columns for stored in members) else None,
    }
    for given, taken in zip(new.outcomes, usable.outcomes, strict=True):
        arrays["fits_no_class"][..., given.subject[given.y != taken.y]] = True
    coordinates = {
        **{factor: whole[factor].values for factor in whole["reference_status"].dims},
        "subject": plain_index(new.ids),
        "cluster": np.arange(first.settings.k),
        "outcome": whole["outcome"].values,
        "left_out": plain_index(new.left_out.index if len(new.left_out) else new.ids[:0]),
    }
    variables = labelled(arrays) | covariate_variables(new)
    predicted = Prediction.write(variables, coordinates, results.settings(whole), data_fingerprint(new))
    return predicted if "representation" in ds.dims else predicted.isel(representation=0)


def as_fit(
    ds: xr.Dataset, representation: str | None = None, clusterer: str | None = None, scores: bool = False
) -> xr.Dataset:
    """One method's prediction in the shape of a fit, for plots, tables and `external`. Other results stay as they are.

    It has the model's curves and prior shares with the new subjects' data and labels, and no likelihood. With
    `scores`, it also has their features, from a representation that is learnt from them.
    """
    if not isinstance(result := results.read(ds), Prediction):
        return ds
    if "observed_value" not in ds or not np.array_equal(
        ds["subject_position"], np.arange(ds["observed_subject"].values.max() + 1)
    ):
        raise ValueError(
            "This prediction was sliced, or saved without its data. Call predict on the subjects you need."
        )
    asked = {"representation": representation, "clusterer": clusterer}
    for dimension in {*asked} & {*ds.dims}:
        names, usual = ds[dimension].values.tolist(), json.loads(ds.attrs.get("recommended", "{}")).get(dimension)
        name = asked[dimension] or (usual if usual in names else names[0])
        check_choice(dimension, name, names)
        ds = ds.sel({dimension: name})
    name = ds["representation"].item()
    settings = results.settings_of(ds).of_representations([name])
    arrays = {
        "outlier": np.zeros(ds.sizes["subject"], bool),
        "cluster_size": np.bincount(ds["labels"].values, minlength=settings.k)[None],
        "reference_status": np.zeros(1, np.int8),
        **dict.fromkeys(["log_likelihood", "n_parameters"], np.full(1, np.nan)),
    }
    if scores:
        data = visits_of(read_panel(ds, settings), None, settings.fitted_families)
        specs = {name: settings.representations[name].build()}
        found = MethodSet.of(data, specs, settings.outcome_weights, settings.covariates).portrait(name)
        arrays |= {"features": found.features[None], "feature_curve": found.feature_curves[None]}
    ds = ds.drop_vars(["clusterer", "settings_key"], errors="ignore")
    variables = {**ds.data_vars.variables, **xr.Dataset(labelled(arrays)).isel(representation=0).variables}
    return FitResult.write(variables, ds.coords, recorded.as_json(settings), result.fingerprint, predicted=1)
