"""Run a study, or take it up again."""

from __future__ import annotations

import inspect
import json
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from operator import attrgetter
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

import longstab
from longstab._checks import check_count, check_names
from longstab._typing import Seed
from longstab.api import stability
from longstab.defaults import as_clusterer
from longstab.engine.analysis import MAX_REPLICATES
from longstab.engine.settings import Settings
from longstab.representations import as_representations
from longstab.resampling.checkpoint import Checkpoint
from longstab.resampling.scheduler import Scheduler
from longstab.results import settings_of
from longstab.studies.dataset import RESERVED, build
from longstab.studies.grid import Cell, Grid, panel_rng
from longstab.studies.runs import Experiment, StudyTask

MAX_RUNS = 1_000_000
# What a study passes on to `stability`, with the defaults.
OPTIONS = {
    name: parameter.default
    for name, parameter in inspect.signature(stability).parameters.items()
    if name not in ("data", "draws", "labels", "rng", "n_jobs", "progress", "checkpoint")
}


def study(
    generator: Callable[..., Any],
    grid: Mapping[str, Any] | None = None,
    *,
    k: int | str,
    seeds: int | Iterable[int] = 30,
    n_boot: int = 100,
    id: Any = "id",
    time: Any = "time",
    y: Any = "y",
    truth: str | None = None,
    rng: Seed = None,
    n_jobs: int | None = None,
    progress: bool | None = None,
    checkpoint: str | os.PathLike[str] | None = None,
    **options: Any,
) -> xr.Dataset:
    """Run `longstab.stability` on simulated panels, for every cell of a grid and every seed.

    With one `rng`, a run depends on its cell's parameter values and its seed alone. So a cell's numbers stay the same
    when the grid grows, and two studies that differ in their pipeline see the same panels.

    Parameters
    ----------
    generator : callable
        It is called as ``generator(**cell, rng=integer)``, as those in `longstab.simulate` are. It returns a pandas
        frame, a 2-D array, or a pair of either and the true classes.
    grid : dict, optional
        The values of each of the generator's parameters. A single value is held fixed. Put one that is itself a
        sequence in a list: ``{"shares": [(0.2, 0.8)]}``.
    k : int or str
        The number of clusters, or the name of the grid's parameter that holds it.
    seeds : int or list of int, default 30
        How many panels each cell has, or their numbers.
    n_boot : int, default 100
        Replicates for each panel.
    id, time, y : str, default "id", "time", "y"
        The columns of the generator's frames.
    truth : str, optional
        The column of true classes. The default is "group", if the frames have it.
    rng : int or numpy.random.Generator, optional
        The seed of the whole study. Without one, a fresh seed is drawn and recorded in the result.
    n_jobs, progress
        As in `longstab.stability`. Each run is one task, on threads or on joblib's active backend.
    checkpoint : path, optional
        A folder for finished runs. The same call resumes from it, and so does one with other cells or seeds.
    **options
        Further arguments of `longstab.stability`, such as ``representations`` and ``clusterer``.

    Returns
    -------
    xarray.Dataset
        With a dimension for each parameter. For each measure, such as ``recovery``, it has the mean over seeds, its
        Monte Carlo standard error (``recovery_se``) and each run's value (``seed_recovery``).

    Examples
    --------
    >>> ds = longstab.study(
    ...     longstab.simulate.hidden_curvature, {"separation": [0, 3]}, k=2, representations=["ols", "bspline"],
    ...     seeds=2, n_boot=10, rng=0,
    ... )
    >>> ds.recovery.sel(separation=3, representation="bspline").item()
    1.0
    """
    design, numbers = Grid.of(generator, grid, RESERVED), _seeds(seeds)
    if design.size * len(numbers) > MAX_RUNS:
        raise ValueError(
            f"{design.size:,} cells with {len(numbers):,} seeds are more than the limit of {MAX_RUNS:,} runs. Use "
            "fewer, or split the grid into several studies with the same rng."
        )
    check_count("n_boot", n_boot, 1, MAX_REPLICATES)
    if isinstance(k, str) and k not in design.levels | design.fixed:
        raise ValueError(f"k must be a number of clusters or the name of a parameter in the grid, not {k!r}.")
    _check_options(options, generator)
    experiment = Experiment(generator, {"id": id, "time": time, "y": y}, truth, k, {"n_boot": n_boot, **options})
    cells = design.cells()
    trial = _rehearse(experiment, cells)
    pipeline = _record(experiment, list(trial.representations))

    scheduler = Scheduler.start(
        rng, n_jobs, progress, checkpoint, lambda: {"version": longstab.__version__, **pipeline}
    )
    keyed = [(design.key(cell), cell) for cell in cells]
    tasks = [
        StudyTask(f"run-{key}-{number}", cell, panel_rng(scheduler.seed, key, number))
        for key, cell in keyed
        for number in numbers
    ]
    if scheduler.checkpoint is not None:
        _check_generator(scheduler.checkpoint, experiment, tasks)
    runs = list(scheduler.map(experiment.run, tasks, attrgetter("name")))

    name = getattr(getattr(generator, "func", generator), "__name__", type(generator).__name__)
    settings = {"generator": name, "grid": design.levels, "fixed": design.fixed, **pipeline, "rng": scheduler.seed}
    return build(design, numbers, [task.rng for task in tasks], runs, settings, list(trial.clusterers))


def _check_options(options: Iterable[str], generator: Callable[..., Any]) -> None:
    for name in options:
        if name not in OPTIONS and name in inspect.signature(generator).parameters:
            raise ValueError(f"{name}= is a parameter of the generator, so put it in the grid.")
    own = [name for name in inspect.signature(study).parameters if name != "options"]
    check_names("longstab.study", options, dict.fromkeys([*own, *OPTIONS]))


def _seeds(seeds: Any) -> Sequence[int]:
    if isinstance(seeds, str) or not isinstance(seeds, Iterable):
        check_count("seeds", seeds, 1)
        return range(int(seeds))
    numbers = list(seeds)
    for number in numbers:
        check_count("Each of seeds", number, 0)
    if not 0 < len(set(numbers)) == len(numbers):
        raise ValueError("seeds needs at least one number, and each once: a repeated seed is the same panel again.")
    return list(map(int, numbers))


def _rehearse(experiment: Experiment, cells: list[Cell]) -> Settings:
    """Simulate a panel for each cell, and give the settings of the first that can be analysed.

    So a cell without a panel, or options that fit none, raise now and not hours later.
    """
    settings, errors = None, []
    for cell in cells:
        panel = experiment.simulate(cell, 0)
        try:
            settings = settings or settings_of(experiment.analyse(cell, panel, 0, n_boot=1))
        except ValueError as error:
            errors.append(error)
    if not settings:
        raise errors[0]
    return settings


def _record(experiment: Experiment, names: list[str]) -> dict[str, Any]:
    """The pipeline as JSON values."""
    options = {**OPTIONS, **experiment.columns, "truth": experiment.truth, "k": experiment.k, **experiment.options}
    given = options.pop("representations")
    specs, clusterer = as_representations(names if given is None else given), options.pop("clusterer")
    return {
        **json.loads(json.dumps(options, default=_listed)),
        "representations": {name: spec.record() for name, spec in specs.items()},
        "clusterer": _recorded(clusterer),
    }


def _recorded(clusterer: object) -> object:
    if isinstance(clusterer, Mapping):
        return {str(name): _recorded(each) for name, each in clusterer.items()}
    if isinstance(clusterer, list | tuple):
        return [_recorded(each) for each in clusterer]
    return clusterer if isinstance(clusterer, str) else as_clusterer(clusterer).record()


def _listed(value: Any) -> Any:
    return value.to_json(double_precision=15) if isinstance(value, pd.Series) else np.asarray(value).tolist()


def _check_generator(folder: Checkpoint, experiment: Experiment, tasks: Sequence[StudyTask]) -> None:
    """Make the finished runs' panels again, since nothing else shows that the generator is the same."""
    for name, cell, rng in tasks:
        if name in folder and experiment.simulate(cell, rng).fingerprint() != folder[name]["fingerprint"]:
            raise ValueError(
                f"The checkpoint {folder.folder} holds runs on other panels than the generator now gives for "
                f"{cell}. Either the generator has changed, and needs another folder, or it does not take "
                "all its random numbers from rng."
            )
