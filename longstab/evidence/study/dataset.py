"""The runs of a study become one Dataset."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
import xarray as xr

from longstab.evidence.study.grid import Grid
from longstab.evidence.study.measures import MEASURES, estimate
from longstab.results import provenance, sign

COUNTS = {
    "n_failed_fits": "fits of the clusterer that failed, and count as one cluster",
    "n_unconverged_fits": "fits of the clusterer that did not converge, and are kept",
    "n_outliers": "subjects kept out of all fitting, and still assigned",
    "n_left_out": "subjects that are not analysed",
}
RESERVED = {
    *("seed", "representation", "clusterer", "rng", "failed", "used"),
    *COUNTS,
    *(form.format(name) for name in MEASURES for form in ("{}", "{}_se", "seed_{}")),
}


def build(
    grid: Grid, seeds: Sequence[int], rngs: Sequence[int], runs: Sequence[dict[str, Any]], settings: dict[str, Any]
) -> xr.Dataset:
    """`rngs` and `runs` are in the order of the cells, and within a cell in that of the seeds."""

    def laid_out(values: Sequence[Any], meaning: str, *inner: str) -> xr.Variable:
        stacked = np.array(values)
        shaped = stacked.reshape(*grid.shape, len(seeds), *stacked.shape[1:])
        return xr.Variable((*grid.levels, "seed", *inner), shaped, {"long_name": meaning})

    representations = list(settings["representations"])
    measured = [name for name in MEASURES if "recovery" not in name or any(name in run for run in runs)]
    variables = {}
    for name in measured:
        _, meaning, each = MEASURES[name]
        blank = np.full(len(representations), np.nan) if each else np.nan
        inner = ["representation"] if each else []
        variables[f"seed_{name}"] = laid_out([run.get(name, blank) for run in runs], meaning, *inner)
    variables |= {name: laid_out([run.get(name, 0) for run in runs], meaning) for name, meaning in COUNTS.items()}
    chosen = [str(run.get("clusterer", "")) for run in runs]
    clusterers = np.array(sorted(set(chosen) - {""}), str)
    variables |= {
        "failed": laid_out(["error" in run for run in runs], "the panel could not be analysed"),
        "used": laid_out([clusterers == name for name in chosen], "the run used this clusterer", "clusterer"),
        "rng": laid_out(rngs, "the rng of the generator and of the analysis"),
    }
    coordinates = {"seed": list(seeds), "representation": np.array(representations, str), "clusterer": clusterers}
    errors = Counter(str(run["error"]) for run in runs if "error" in run)
    attributes = provenance("study", settings | {"errors": dict(errors.most_common())})
    ds = xr.Dataset(variables, grid.coordinates() | coordinates, attributes)

    means = {}
    for name in measured:
        mean, error = estimate(ds, name)
        means[name] = mean.assign_attrs(long_name=f"{MEASURES[name].meaning}; mean over seeds")
        means[f"{name}_se"] = error.assign_attrs(long_name=f"Monte Carlo standard error of {name}")
    return sign(ds.assign(means)[[*means, *variables]])
