"""New subjects under a result's fits."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import product
from typing import Any

import numpy as np
import xarray as xr

from longstab import results
from longstab._checks import check_names
from longstab._typing import Ints
from longstab.api.scope import mismatches, out_of_scope, refuse_mismatches, scopes
from longstab.api.stored import FittedModels
from longstab.clustering import Clusterer, Mixture
from longstab.engine.runner import with_noise
from longstab.panel import Panel, Schema, make_panel
from longstab.parameters import n_fits
from longstab.representations import Data, visits_of
from longstab.resampling.parallel import map_tasks
from longstab.results.fingerprints import data_fingerprint
from longstab.results.kept import blaming_the_file
from longstab.results.kinds import Prediction
from longstab.results.measures import SETTLED
from longstab.results.observations import panel_arrays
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


def _without_event(schema: Schema, clusterers: Sequence[Clusterer]) -> Schema:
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
    return make_panel(new_data, like=schema if use_event else _without_event(schema, clusterers), **columns)


def check_new(members: Sequence[FittedModels], new: Panel, check: bool) -> None:
    """Refuse values that a family cannot give, and if `check` a batch that the models plainly do not describe."""
    if check:
        data, known = visits_of(new), scopes(members[0])
        refuse_mismatches(list(dict.fromkeys(each for stored in members for each in mismatches(stored, data, known))))
    for stored in members:
        for family, curves, name in zip(stored.families, new.outcomes, new.schema.y, strict=True):
            family.at_rows(curves).check(curves.y, name)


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
        check_new(members, new, check)
    # Threads pay only where fits have to be repeated, or subjects are many.
    jobs = 1 if all(stored.keeps_all for stored in members) and new.n_subjects < 1000 else n_jobs
    tasks = product(range(len(members)), first.names)
    parts = list(map_tasks(partial(_assigned, members, visits_of(new)), tasks, jobs, progress))
    grid = whole["reference_status"].shape
    arrays = {name: np.reshape([part[name] for part in parts], grid + own.shape) for name, own in parts[0].items()} | {
        "n_visits": panel_arrays(new)["n_visits"],
        "fits_no_class": np.broadcast_to(out_of_scope(visits_of(new), scopes(first)), (*grid, new.n_subjects)).copy(),
        "event_used": use_event if any(stored.clusterer.event_columns for stored in members) else None,
        "left_out_reason": new.left_out.to_numpy(dtype=str),
        "n_unused_rows": sum(new.unused_rows.values()),
    }
    coordinates = {
        **{factor: whole[factor].values for factor in whole["reference_status"].dims},
        "subject": plain_index(new.ids),
        "cluster": np.arange(first.settings.k),
        "left_out": plain_index(new.left_out.index if len(new.left_out) else new.ids[:0]),
    }
    predicted = Prediction.write(labelled(arrays), coordinates, results.settings(whole), data_fingerprint(new))
    return predicted if "representation" in ds.dims else predicted.isel(representation=0)
