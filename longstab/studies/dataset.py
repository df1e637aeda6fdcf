"""The runs of a study become one Dataset."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
import xarray as xr

from longstab.results.kinds import StudyResult
from longstab.studies.grid import Grid
from longstab.studies.measures import MEASURES, estimate

COUNTS = {
    "n_failed_fits": "fits of the clusterer that failed, and count as one cluster",
    "n_unconverged_fits": "fits of the clusterer that did not converge, and are kept",
    "n_outliers": "subjects kept out of all fitting, and still assigned",
    "n_left_out": "subjects that are not analysed",
}
RESERVED = {
    *("seed", "representation", "clusterer", "description", "rng", "failed", "used"),
    *COUNTS,
    *(form.format(name) for name in MEASURES for form in ("{}", "{}_se", "seed_{}")),
}


def _is_always(measure: str, crossed: bool) -> bool:
    """Whether a study has it even if no panel could be analysed."""
    return "recovery" not in measure and (crossed or not ("clusterer" in measure or "interaction" in measure))


def build(
    grid: Grid,
    seeds: Sequence[int],
    rngs: Sequence[int],
    runs: Sequence[dict[str, Any]],
    settings: dict[str, Any],
    clusterers: Sequence[str],
) -> xr.Dataset:
    """`rngs` and `runs` are in the order of the cells, and then of the seeds. `clusterers` is empty for one."""

    def laid_out(values: Sequence[Any], meaning: str, *inner: str) -> xr.Variable:
        stacked = np.array(values)
        shaped = stacked.reshape(*grid.shape, len(seeds), *stacked.shape[1:])
        return xr.Variable((*grid.levels, "seed", *inner), shaped, {"long_name": meaning})

    factors = {"clusterer": list(clusterers)} if clusterers else {}
    factors["representation"] = list(settings["representations"])
    measured = [name for name in MEASURES if any(name in run for run in runs) or _is_always(name, bool(clusterers))]
    variables = {}
    for name in measured:
        _, meaning, each = MEASURES[name]
        blank = np.full([len(levels) for levels in factors.values()], np.nan) if each else np.nan
        inner = list(factors) if each else []
        variables[f"seed_{name}"] = laid_out([run.get(name, blank) for run in runs], meaning, *inner)
    variables |= {name: laid_out([run.get(name, 0) for run in runs], meaning) for name, meaning in COUNTS.items()}
    # The data may choose a clusterer's structure. With one clusterer, its descriptions take the dimension's place.
    chosen = [np.asarray(run.get("clusterer", [""] * len(clusterers) or "")) for run in runs]
    descriptions = np.setdiff1d(chosen, [""])
    along = ["clusterer", "description"] if clusterers else ["clusterer"]
    variables |= {
        "failed": laid_out(["error" in run for run in runs], "the panel could not be analysed"),
        "used": laid_out([own[..., None] == descriptions for own in chosen], "the run used this clusterer", *along),
        "rng": laid_out(rngs, "the rng of the generator and of the analysis"),
    }
    coordinates = {name: np.array(levels, str) for name, levels in factors.items()}
    coordinates |= {"seed": np.array(seeds), along[-1]: descriptions}
    errors = Counter(str(run["error"]) for run in runs if "error" in run)
    settings = settings | {"errors": dict(errors.most_common())}
    ds = StudyResult.write(variables, grid.coordinates() | coordinates, settings)

    means = {}
    for name in measured:
        mean, error = estimate(ds, name)
        means[name] = mean.assign_attrs(long_name=f"{MEASURES[name].meaning}; mean over seeds")
        means[f"{name}_se"] = error.assign_attrs(long_name=f"Monte Carlo standard error of {name}")
    return ds.assign(means)[[*means, *ds.data_vars]]
