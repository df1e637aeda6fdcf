"""Take a result's run up again. A result holds its data, seed and settings, and no fitted objects."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from longstab import results
from longstab._checks import check_count
from longstab._typing import Bools, Ints
from longstab.api.main import checked_n_boot
from longstab.clustering import as_clusterer
from longstab.engine import Analysis, fit_references, refit
from longstab.engine.records import Run
from longstab.panel import Curves, Panel, make_panel
from longstab.panel.columns import listed
from longstab.representations import as_representation, visits_of
from longstab.resampling import Protocol
from longstab.results.measures import SETTLED
from longstab.results.values import plain_index
from longstab.specs import from_record
from longstab.statistics import align, label_frequency

# Rounding may move a few subjects when a fit is repeated. More than this share means that it is another fit.
MOST_MOVED = 0.02


def _rebuilt(record: dict[str, Any], option: str) -> Any:
    try:
        return from_record(record)
    except LookupError as error:
        raise ValueError(
            f"This result was made with {error.args[0]}, which it cannot build again, since it holds no code. Pass the "
            f"same object as {option}."
        ) from None


def analysis_of(run: Run, panel: Panel, unfitted: Bools, representations: Any, clusterer: Any) -> Analysis:
    """The run's choices on a panel. The last two stand in for objects that a result cannot build again."""
    settings, given = run.settings, representations if isinstance(representations, Mapping) else {}
    outcomes, encoders = visits_of(panel, ~unfitted), {}
    for name in run.references:
        record, option = settings["representations"][name], f"representations={{{name!r}: ...}}"
        spec = as_representation(given[name]) if name in given else _rebuilt(record, option)
        encoders[name] = spec.prepare(outcomes, settings["outcome_weights"])
    if clusterer is None:
        clusterer = _rebuilt(settings["clusterer"], "clusterer=")
    noise = settings["protocol"]["noise"]
    protocol = Protocol(**settings["protocol"] | {"noise": noise and tuple(np.atleast_1d(noise).tolist())})
    return Analysis(panel, unfitted, settings["k"], encoders, as_clusterer(clusterer), protocol, run.grid)


def extend(
    ds: xr.Dataset,
    n_boot: int,
    *,
    representations: Any = None,
    clusterer: Any = None,
    n_jobs: int | None = None,
    progress: bool | None = None,
) -> xr.Dataset:
    """The result with `n_boot` more replicates. See ``ds.longstab.extend``."""
    check_count("n_boot", n_boot, 1)
    run = results.run_of(ds)
    if run.settings["protocol"]["resampling"] == "given":
        raise ValueError("This result was made from your own draws. Run longstab.stability again with more of them.")
    analysis = analysis_of(run, run.panel, run.outlier, representations, clusterer)
    total = checked_n_boot(len(run.replicates.counts) + n_boot, analysis)
    first = refit(analysis, run.settings["rng"], 1).labels
    for again, stored, reference in zip(first, run.replicates.labels, run.references.values(), strict=True):
        _newcomers(again, stored[:1], reference.labels, analysis.k)
    replicates = refit(analysis, run.settings["rng"], total, earlier=run.replicates, n_jobs=n_jobs, progress=progress)
    restarts = replace(run.restarts, labels=run.restarts.labels.copy())
    run = replace(run, replicates=replicates, restarts=restarts, settings=run.settings | {"n_boot": total})
    return results.build(run, ds["truth"].values if "truth" in ds else None)


def _appended(old: Curves, new: Curves) -> Curves:
    covariates = None
    if old.covariates is not None and new.covariates is not None:
        for name, values in old.covariates.items():
            numbers = [pd.api.types.is_numeric_dtype(each) for each in (values, new.covariates[name])]
            if not all(numbers) and len(unknown := new.covariates[name][~new.covariates[name].isin(values)].unique()):
                raise ValueError(
                    f"The covariate {name!r} has values that the fitted data do not: {listed(unknown)}. "
                    "Recode them, or leave those subjects out."
                )
        covariates = pd.concat([old.covariates, new.covariates.astype(old.covariates.dtypes)], ignore_index=True)
    offsets = np.append(old.offsets, old.offsets[-1] + new.offsets[1:])
    return Curves(offsets, np.append(old.time, new.time), np.append(old.y, new.y), covariates)


def _newcomers(labels: Ints, stored: Ints, reference: Ints, k: int) -> Ints:
    """Check that repeated fits give the stored labels, and return those of any further subjects, numbered alike."""
    fitted = labels[:, : len(reference)].copy()
    numbers = np.argsort(align(fitted, reference, k), axis=1).astype(np.int8)
    if np.mean(fitted != stored) > MOST_MOVED:
        raise ValueError(
            "Repeating this result's fits did not give its labels. The clusterer is another one or is not seeded, or "
            "the software has changed. Run longstab.stability again, and go on from that result."
        )
    return np.take_along_axis(numbers, labels[:, len(reference) :], axis=1)


def predict(
    ds: xr.Dataset,
    new_data: Any,
    *,
    representations: Any = None,
    clusterer: Any = None,
    n_jobs: int | None = None,
    progress: bool | None = None,
    **columns: Any,
) -> xr.Dataset:
    """Repeat every fit with the new subjects at weight zero. See ``ds.longstab.predict``."""
    run = results.run_of(ds)
    old, k, seed = run.panel, run.settings["k"], run.settings["rng"]
    new = make_panel(new_data, like=old.schema, **columns)
    outcomes = tuple(_appended(*pair) for pair in zip(old.outcomes, new.outcomes, strict=True))
    panel = Panel(pd.RangeIndex(old.n_subjects + new.n_subjects), outcomes, old.schema)
    analysis = analysis_of(
        run, panel, np.append(run.outlier, np.ones(new.n_subjects, bool)), representations, clusterer
    )
    counts = np.pad(run.replicates.counts, [(0, 0), (0, new.n_subjects)])
    analysis = replace(analysis, protocol=replace(analysis.protocol, given=counts))

    references = fit_references(analysis, seed, n_jobs)
    replicates = refit(analysis, seed, len(counts), n_jobs=n_jobs, progress=progress)
    labels, frequency = [], []
    for m, (name, stored) in enumerate(run.references.items()):
        labels.append(_newcomers(references[name].labels[None], stored.labels, stored.labels, k)[0])
        boot = _newcomers(replicates.labels[m], run.replicates.labels[m], stored.labels, k)
        frequency.append(label_frequency(boot, k))

    per_subject = ("representation", "subject")
    variables = {
        "labels": (per_subject, labels),
        "label_frequency": ((*per_subject, "cluster"), frequency),
        "ambiguous": (per_subject, np.max(frequency, axis=2) < SETTLED),
        "penalised": (per_subject, [fit.penalised[old.n_subjects :] for fit in references.values()]),
        "n_visits": ("subject", new.n_visits),
        "left_out_reason": ("left_out", new.left_out.to_numpy(dtype=str)),
        "n_unused_rows": sum(new.unused_rows.values()),
    }
    coordinates = {
        "representation": ds["representation"].values,
        "subject": plain_index(new.ids),
        "cluster": np.arange(k),
        "left_out": plain_index(new.left_out.index if len(new.left_out) else new.ids[:0]),
    }
    return results.sign(xr.Dataset(variables, coordinates, results.provenance("predict", results.settings(ds))))
