"""Take a result's run up again."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
import xarray as xr

from longstab import results
from longstab._checks import check_count
from longstab.api.stored import MOST_MOVED, FittedModels, not_repeated
from longstab.engine import Analysis, Draws, refit
from longstab.engine.records import Run
from longstab.resampling.scheduler import Scheduler
from longstab.statistics import align


def extend(
    ds: xr.Dataset,
    n_boot: int,
    *,
    representations: object = None,
    clusterer: object = None,
    n_jobs: int | None = None,
    progress: bool | None = None,
) -> xr.Dataset:
    """The result with `n_boot` more replicates. See ``ds.longstab.extend``."""
    check_count("n_boot", n_boot, 1)
    runs = results.runs_of(ds := results.current(ds))
    settings, earlier = results.settings_of(ds), results.replicates_of(ds)
    if settings.protocol.resampling == "given":
        raise ValueError("This result was made from your own draws. Run longstab.stability again with more of them.")
    analyses = [stored.analysis for stored in FittedModels.each(ds, representations, clusterer).values()]
    total = analyses[0].n_replicates(len(earlier.counts) + n_boot, n_clusterers=len(analyses))
    # Nothing but its labels shows that an outside object is the one that made the result.
    for analysis, run in zip(analyses, runs.values(), strict=True):
        if representations is not None or not analysis.clusterer.retraces:
            _check_repeats(analysis, run)
    replicates = refit(
        analyses, Draws(analyses[0], settings.rng, total), Scheduler(settings.rng, n_jobs, progress), earlier
    )
    for (name, run), own in zip(list(runs.items()), replicates.split(len(runs)), strict=True):
        restarts = replace(run.restarts, labels=run.restarts.labels.copy())
        runs[name] = replace(run, replicates=own, restarts=restarts, settings=replace(run.settings, n_boot=total))
    return results.build(runs, ds["truth"].values if "truth" in ds else None)


def _check_repeats(analysis: Analysis, run: Run) -> None:
    trial = refit([analysis], Draws(analysis, run.settings.rng, 1), Scheduler(run.settings.rng))
    for again, failure, stored in zip(trial.labels, trial.failures, run.replicates.labels[:, 0], strict=True):
        align(again, stored, analysis.k)
        if np.mean(again != stored) > MOST_MOVED:
            raise not_repeated(failure)
