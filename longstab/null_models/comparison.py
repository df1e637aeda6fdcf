"""The data beside their controls."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from itertools import product
from typing import Any

import numpy as np
import xarray as xr

from longstab._checks import check_count, check_number
from longstab._typing import Ints, Seed
from longstab.engine import Options, fit_references, repeatability, specify
from longstab.engine.curve_choice import poor_curves
from longstab.engine.options import takes
from longstab.engine.records import side_by_side
from longstab.engine.repeatability import Budget, Candidate
from longstab.engine.runner import jobs
from longstab.null_models import likelihood
from longstab.null_models.dataset import assemble, verdict
from longstab.null_models.panels import (
    CONTROL_REPLICATES,
    MAX_PANELS,
    RECOVERY,
    STABILITY,
    ControlSimulator,
    Judge,
    PanelKey,
    gaps_of,
    panel_keys,
)
from longstab.null_models.significance import POWER_CONTROLS, against, by_gap, rejections
from longstab.resampling.scheduler import Arrays, Scheduler
from longstab.results import identity
from longstab.statistics import adjusted_rand
from longstab.statistics.diagnostics import nearly_empty

LEAST_CONTROLS = 19  # With fewer, no p-value reaches 0.05.
MAX_SEPARATION = 100
SCORES, COUNTS = ("ari", "jaccard"), ("n_fits", "n_failed")

MEANINGS = {
    "": {
        "p_value": "of classes against the least favourable unimodal control: by likelihood, or else by the gap",
        "gap_p_value": "of the gap, against the least favourable control, corrected for trying several representations",
    },
    "continuum": {
        "continuum_gain": "log-likelihood of the classes, less that of this continuum",
        "continuum_p_value": "against this continuum; NaN once another has not been rejected",
        "continuum_drawn": "panels that were drawn from this continuum",
    },
    "control": {
        "control_p_value": "against this control, corrected for trying several representations",
        "n_drawn": "panels of this control whose gap was measured",
    },
    "representation": {
        "representation_p_value": "against the least favourable control, corrected for trying several representations",
        "gap": "depth of the valley in density, as a log-likelihood ratio",
        "gap_agreement": "adjusted Rand index of the partition against the components beside the gap",
        "ari": "mean adjusted Rand index over replicates",
        "jaccard": "mean Jaccard index of the weakest cluster",
        "n_replicates": "replicates behind ari and jaccard",
        "nearly_empty": "a cluster is too small to be called repeatable",
        "n_fits": "fits of the clusterer",
        "n_failed": "fits of the clusterer that failed",
    },
    "representation subject": {
        "position": "place along the direction of the gap, in within-component standard deviations",
        "labels": "the clusterer's partition",
    },
    "control representation draw": {"control_gap": "gap in a panel without classes"},
    "control representation panel": {
        "control_ari": "mean adjusted Rand index in a panel without classes",
        "control_jaccard": "mean Jaccard index of the weakest cluster in a panel without classes",
    },
    "share separation": {
        "power": "share of panels with two classes whose p-value is at most 0.05",
        "power_se": "Monte Carlo standard error of the power",
        "power_panels": "panels behind the power",
    },
    "share separation representation": {
        "recovery": "mean adjusted Rand index of the partition against the true classes",
        "discrete_ari": "mean adjusted Rand index over replicates in panels with two classes",
    },
}


@takes(Options)
def controls(
    data: object,
    *,
    k: int,
    n_controls: int = 199,
    n_boot: int | None = None,
    n_panels: int = 5,
    separations: Sequence[float] = (2, 3, 4, 5, 6),
    shares: Sequence[float] = (0.5, 0.2),
    p_value_only: bool = False,
    rng: Seed = None,
    n_jobs: int | None = None,
    progress: bool | None = None,
    checkpoint: str | os.PathLike[str] | None = None,
    **options: Any,
) -> xr.Dataset:
    """Run the pipeline on simulated panels with and without classes, and test classes against a continuum.

    The panels keep the data's visits, mean curve, covariance, family, noise, bounds, ties and groups.

    Parameters
    ----------
    data, id, time, y, k, representations, clusterer, rng, n_jobs, progress, checkpoint
        As for `longstab.stability`.
    n_controls : int, default 199
        The most panels of each continuous control behind ``p_value``, which is at least 1 / (n_controls + 1). A
        control stops once its p-value is sure to exceed 0.05.
    n_boot : int, optional
        Replicates for the data's stability. By default 100, or 25 where those settle whether the clusters repeat.
    n_panels : int, default 5
        Panels of each control that are clustered. Power rests on up to eight times as many.
    separations : sequence of float
        Distances between the two classes of the discrete controls, in within-class standard deviations.
    shares : sequence of float
        Shares of their smaller class, up to 0.5.
    p_value_only : bool, default False
        Leave out stability and the discrete controls. ``p_value`` is the same.
    **options
        The other options of `longstab.stability`, such as `groups` and `na_values`, but not `truth`.

    Returns
    -------
    xarray.Dataset
        With ``p_value`` against the unimodal continuous controls. Start with ``ds.longstab.summary()``.

    Examples
    --------
    >>> import longstab
    >>> cloud = longstab.simulate.stability_is_not_truth().continuous
    >>> longstab.controls(cloud, k=2, clusterer="kmeans", n_controls=39, rng=0).attrs["verdict"]
    'repeatable, no evidence of classes'
    """
    check_count("n_controls", n_controls, LEAST_CONTROLS, MAX_PANELS)
    check_count("n_panels", n_panels, 1, MAX_PANELS)
    grid = {"share": _grid("shares", shares, 0.5), "separation": _grid("separations", separations, MAX_SEPARATION)}
    analysis = specify(data, Options(**options), k)
    if not likelihood.can_test(analysis):
        who = "With groups, an event or no basis in time, longstab.controls"
        analysis.panel.schema.refuse_weights(who, "Without weights, it tests the sample as it was drawn.")
    budget = Budget.of_replicates(analysis, n_boot)
    n_jobs = jobs([analysis], n_jobs)
    scheduler = Scheduler.start(
        rng, n_jobs, progress, checkpoint, lambda: identity(analysis) | {"function": "controls"}
    )
    simulator = ControlSimulator.of({analysis.k: analysis}, scheduler.seed)
    references = fit_references(analysis, scheduler.seed, n_jobs)
    labels = np.array([fit.labels for fit in references.values()])
    test = None
    if likelihood.decides(analysis):
        specs, poor = analysis.method_set.representations, poor_curves(analysis, references)
        curve = min(specs, key=lambda name: (not specs[name].keeps_values, name in poor))
        test = likelihood.ContinuumTest.of(analysis, curve, [analysis.k], scheduler.seed)

    # Set the data's gap against those of each population without classes.
    gap, position, component = map(np.concatenate, zip(*gaps_of(analysis), strict=True))
    names = list(simulator.population.shapes)
    least = 0 if p_value_only or test else min(POWER_CONTROLS, n_controls)
    tests = {name: against(simulator, name, gap, Budget(least, n_controls)) for name in names}
    adjusted, control_gaps = zip(*scheduler.run(simulator.perform, tests).values(), strict=True)
    arrays = {
        **dict.fromkeys(["p_value", "gap_p_value"], np.min(adjusted, axis=1).max()),
        "control_p_value": np.min(adjusted, axis=1),
        "representation_p_value": np.max(adjusted, axis=0),
        "n_drawn": np.array([len(each) for each in control_gaps]),
        "gap": gap,
        "control_gap": side_by_side([each.T for each in control_gaps], n_controls),
        "position": np.full(labels.shape, np.nan),
        "labels": labels,
        "gap_agreement": adjusted_rand(labels[:, ~analysis.outlier], component),
        "n_fits": np.ones(len(labels), int),
        "n_failed": np.zeros(len(labels), int),
    }
    arrays["position"][:, ~analysis.outlier] = position

    coordinates: dict[str, Any] = {"control": names}

    # Set the classes' likelihood against that of each fitted continuum.
    if test:
        arrays |= test.run(n_controls, scheduler)
        coordinates["continuum"] = list(test.gains)

    # Run the pipeline on the data, and on panels without and with classes.
    if not p_value_only:
        coordinates |= grid
        stability = _stability(simulator, scheduler, labels, budget, n_panels)
        judge, perform = (
            test.judge(simulator, scheduler) if test else (by_gap(simulator, control_gaps), simulator.perform)
        )
        for part in stability, _discrete(simulator, scheduler, judge, perform, n_panels, **grid):
            arrays |= part | {count: arrays[count] + part[count] for count in COUNTS}
    scales = [str(measurement) for measurement in simulator.population.rows.measurements]
    sizes = {"n_controls": int(n_controls), "n_boot": budget.most, "n_panels": int(n_panels)}
    ds = assemble("controls", analysis, MEANINGS, arrays, coordinates, **sizes, scales=scales, rng=scheduler.seed)
    ds.attrs |= {"tested_representation": test.representation} if test else {}
    return ds.assign_attrs(verdict=verdict(ds))


def _grid(name: str, given: Any, most: float) -> Any:
    """An option's distinct values, checked, as a list."""
    values = list(given) if np.ndim(given) else [given]
    for value in values:
        check_number(f"Each of {name}", value, most)
    if not values or not all(values):
        raise ValueError(f"{name} needs one or more numbers above 0, not {given!r}. For none, use p_value_only=True.")
    return [float(value) for value in dict.fromkeys(values)]


def _by_representation(simulator: ControlSimulator, found: dict[Candidate, Arrays]) -> Arrays:
    """Each measure with a first axis of representations. A duplicate gets the figures of the one that was fitted."""
    each = [found[Candidate(name, simulator.analysis.k)] for name in simulator.analysis.fitted_as.values()]
    return {name: np.array([own[name] for own in each]) for name in each[0]}


def _clustered(simulator: ControlSimulator, scheduler: Scheduler, panels: list[PanelKey], n_boot: int) -> Arrays:
    """The measures of `ControlSimulator.fits` for these panels, each ``[representation, panel]``."""
    candidates = (Candidate(name, simulator.analysis.k) for name in simulator.analysis.fitted_as.values())
    plans = {candidate: simulator.fits(panels, candidate, n_boot) for candidate in candidates}
    return _by_representation(simulator, scheduler.run(simulator.perform, plans))


def _stability(
    simulator: ControlSimulator, scheduler: Scheduler, labels: Ints, budget: Budget, n_panels: int
) -> Arrays:
    """The data's stability, and that of panels without classes."""
    k, names = simulator.analysis.k, list(simulator.population.shapes)
    references = {
        Candidate(name, k): own for name, own in zip(simulator.analysis.fitted_as.values(), labels, strict=True)
    }
    own = _by_representation(simulator, repeatability.on_data(simulator.analyses, references, budget, scheduler))
    fits = _clustered(simulator, scheduler, panel_keys(STABILITY, names, range(n_panels)), CONTROL_REPLICATES)
    return own | {
        "jaccard": np.fmin.reduce(own["jaccard"], axis=1),
        "nearly_empty": nearly_empty(np.array([np.bincount(each, minlength=k) for each in labels])).any(axis=1),
        **{f"control_{name}": fits[name].reshape(len(labels), -1, n_panels).swapaxes(0, 1) for name in SCORES},
        **{count: own[count] + fits[count].sum(axis=1) for count in COUNTS},
    }


def _discrete(
    simulator: ControlSimulator,
    scheduler: Scheduler,
    judge: Judge,
    perform: Callable[[Any], Arrays],
    n_panels: int,
    share: Any,
    separation: Any,
) -> Arrays:
    """What the test and the clusterer make of panels with two classes."""
    sources, shape = [pair[::-1] for pair in product(share, separation)], (len(share), len(separation))
    found = scheduler.run(perform, {"power": rejections(judge, sources, n_panels)})["power"]
    power, size = np.nanmean(found, axis=1).reshape(shape), np.isfinite(found).sum(axis=1).reshape(shape)
    fits = _clustered(simulator, scheduler, panel_keys(RECOVERY, sources, range(n_panels)), n_boot=1)
    return {
        "power": power,
        "power_se": np.sqrt(power * (1 - power) / size),
        "power_panels": size,
        "recovery": fits["recovery"].T.reshape(*shape, n_panels, -1).mean(axis=2),
        "discrete_ari": fits["ari"].T.reshape(*shape, n_panels, -1).mean(axis=2),
        **{count: fits[count].sum(axis=1) for count in COUNTS},
    }
