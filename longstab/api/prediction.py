"""New subjects under a result's fits."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from longstab import results
from longstab._checks import check_names
from longstab._typing import Ints
from longstab.api.stored import FittedModels
from longstab.clustering import Clusterer, Mixture
from longstab.engine.runner import with_noise
from longstab.growth.event.findings import event_of, without_event
from longstab.panel import Schema, make_panel
from longstab.panel.columns import labels as column_labels
from longstab.parameters import n_fits
from longstab.representations import Data, visits_of
from longstab.resampling.parallel import map_tasks
from longstab.results.kept import blaming_the_file
from longstab.results.measures import SETTLED
from longstab.results.observations import panel_arrays
from longstab.results.values import plain_index
from longstab.results.variables import labelled
from longstab.statistics import label_frequency

OWN = ("representations", "clusterer", "n_jobs", "progress")


def _assigned(members: Sequence[FittedModels], data: Data, task: tuple[int, str]) -> dict[str, Any]:
    stored, name = members[task[0]], task[1]
    method, reference = stored.method(name), stored.reference(name)
    with blaming_the_file(TypeError):
        membership = method.assign(reference, data)[0]
        penalised = method.encoding.penalised(data)
    found = {
        "labels": membership.argmax(axis=1).astype(np.int8),
        "model_posterior": membership if isinstance(method.clusterer, Mixture) else np.full(membership.shape, np.nan),
        "penalised": penalised,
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


def _reading(schema: Schema, clusterers: Sequence[Clusterer], data: object) -> tuple[Schema, bool | None]:
    """How to read new subjects, and whether their event counts. One that is still to come has no columns."""
    if not (events := [event for each in clusterers if (event := event_of(each))]):
        return schema, None
    names = column_labels(data) if isinstance(data, pd.DataFrame) else getattr(data, "variables", None)
    if {name for event in events for name in event[-2:]} & set(map(str, names or getattr(data, "columns", ()))):
        return schema, True
    used = {name for rest in map(without_event, clusterers) for name in (*rest.columns, *rest.traits)}
    unused = {name for event in events for name in event} - used
    covariates, traits = (tuple(n for n in own if n not in unused) for own in (schema.covariates, schema.traits))
    return replace(schema, covariates=covariates, traits=traits), False


def predict(
    ds: xr.Dataset,
    new_data: object,
    *,
    representations: object = None,
    clusterer: object = None,
    n_jobs: int | None = None,
    progress: bool | None = None,
    **columns: Any,
) -> xr.Dataset:
    """Assign new subjects under the fit on all subjects, and under each replicate's. See ``ds.longstab.predict``."""
    check_names("predict", columns, ("id", "time", "y", "na_values", "allow_repeats", *OWN))
    results.needs_model(ds, "predict")
    members = list(FittedModels.each(whole := results.with_fits(ds), representations, clusterer).values())
    first = members[0]
    schema, event_used = _reading(first.settings.schema, [stored.clusterer for stored in members], new_data)
    new = make_panel(new_data, like=schema, **columns)
    for stored in members:
        for family, curves, name in zip(stored.families, new.outcomes, new.schema.y, strict=True):
            family.check(curves.y, name)
    # Threads pay only where fits have to be repeated, or subjects are many.
    jobs = 1 if all(stored.keeps_all for stored in members) and new.n_subjects < 1000 else n_jobs
    tasks = product(range(len(members)), first.names)
    parts = list(map_tasks(partial(_assigned, members, visits_of(new)), tasks, jobs, progress))
    grid = whole["reference_status"].shape
    arrays = {name: np.reshape([part[name] for part in parts], grid + own.shape) for name, own in parts[0].items()} | {
        "n_visits": panel_arrays(new)["n_visits"],
        "event_used": event_used,
        "left_out_reason": new.left_out.to_numpy(dtype=str),
        "n_unused_rows": sum(new.unused_rows.values()),
    }
    coordinates = {
        **{factor: whole[factor].values for factor in whole["reference_status"].dims},
        "subject": plain_index(new.ids),
        "cluster": np.arange(first.settings.k),
        "left_out": plain_index(new.left_out.index if len(new.left_out) else new.ids[:0]),
    }
    attributes = results.provenance("predict", results.settings(whole))
    predicted = results.sign(xr.Dataset(labelled(arrays), coordinates, attributes))
    return predicted if "representation" in ds.dims else predicted.isel(representation=0)
