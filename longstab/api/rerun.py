"""Take a result's run up again."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
import xarray as xr

from longstab import results
from longstab._checks import check_count
from longstab.api.stored import MOST_MOVED, Stored, not_repeated
from longstab.engine import refit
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
    run = results.run_of(ds)
    if run.settings.protocol.resampling == "given":
        raise ValueError("This result was made from your own draws. Run longstab.stability again with more of them.")
    analysis, seed = Stored(ds, representations, clusterer).analysis, run.settings.rng
    total = analysis.n_replicates(len(run.replicates.counts) + n_boot)
    # Nothing but its labels shows that an outside object is the one that made the result.
    if representations is not None or not analysis.clusterer.retraces:
        for again, stored in zip(refit(analysis, seed, 1).labels, run.replicates.labels[:, 0], strict=True):
            align(again, stored, analysis.k)
            if np.mean(again != stored) > MOST_MOVED:
                raise not_repeated()
    replicates = refit(analysis, seed, total, earlier=run.replicates, n_jobs=n_jobs, progress=progress)
    restarts = replace(run.restarts, labels=run.restarts.labels.copy())
    run = replace(run, replicates=replicates, restarts=restarts, settings=replace(run.settings, n_boot=total))
    return results.build(run, ds["truth"].values if "truth" in ds else None)
