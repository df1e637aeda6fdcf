"""Every representation at every candidate k."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from functools import partial
from itertools import islice, pairwise
from typing import Any

import numpy as np
import xarray as xr

from longstab._checks import check_count
from longstab._typing import Seed
from longstab.clustering.base import MAX_K
from longstab.engine import Analysis, Options, repeatability, specify
from longstab.engine.options import takes
from longstab.engine.repeatability import Budget, Candidate
from longstab.engine.runner import jobs
from longstab.null_models import likelihood
from longstab.null_models.dataset import assemble
from longstab.null_models.panels import MAX_PANELS, STABILITY, ControlSimulator, panel_keys
from longstab.null_models.significance import classes_test
from longstab.resampling.scheduler import Arrays, Plan, Scheduler, map_tasks
from longstab.resampling.streams import Entropy
from longstab.results import identity
from longstab.results.measures import percentiles
from longstab.selection.candidates import continuum_row, fit_candidates, recommended
from longstab.selection.criteria import CRITERIA, best_k
from longstab.selection.likelihood_ratio import Hypothesis, bootstrap_tests
from longstab.selection.variables import ALONE, COUNTS, MEANINGS, laid_out
from longstab.statistics.diagnostics import FAIRLY_STABLE

LEAST_SAMPLES = 19  # With fewer, no p-value reaches 0.05.
N_SAMPLES = 99  # For each likelihood-ratio test by default, and of each control behind the p-value.
LOOKS = 2, 5, 10  # Panels of each control, by default, for as long as a k may still be chosen.

Table = dict[Candidate, Arrays]  # The measures of each candidate, by name.


@takes(Options)
def select_k(
    data: object,
    *,
    k: int | Iterable[int] = range(1, 7),
    n_boot: int | None = None,
    n_lrt: int | None = None,
    n_panels: int | None = None,
    rng: Seed = None,
    n_jobs: int | None = None,
    progress: bool | None = None,
    checkpoint: str | os.PathLike[str] | None = None,
    **options: Any,
) -> xr.Dataset:
    """Compare numbers of clusters by likelihood, classification and stability, with k = 1 always among them.

    Parameters
    ----------
    data, id, time, y, representations, clusterer, rng, n_jobs, progress, checkpoint
        As for `longstab.stability`. Each k has the model that `longstab.stability` takes at that k.
    k : int or sequence of int, default 1 to 6
        The candidates. One number means 1 up to it.
    n_boot : int, optional
        Replicates for the data's stability. By default 100, or 25 where those settle whether the clusters repeat.
    n_lrt : int, optional
        The most simulated samples for each likelihood-ratio test. 0 leaves the test out. By default 99, or 0 with
        survey weights, which that test cannot take.
    n_panels : int, optional
        Panels of each control without classes. By default 2, and up to 10 for a k that relative stability may still
        choose. 0 leaves the controls out, and ``p_value`` with them.
    **options
        The other options of `longstab.stability`, such as `groups` and `na_values`, but not `truth`.

    Returns
    -------
    xarray.Dataset
        ``attrs["recommended_k"]`` and ``attrs["recommended_representation"]`` are the best description as groups, and
        ``p_value`` says whether groups beat a continuum. It also has ``bic(representation, k)``, where lower is better,
        ``continuum_bic``, and more. Start with ``ds.longstab.summary()``.

    Examples
    --------
    >>> import longstab
    >>> panel = longstab.simulate.classes(separation=8, rng=0)
    >>> ds = longstab.select_k(panel, id="id", time="time", y="y", k=3, representations="ols", rng=0)
    >>> ds.attrs["recommended_k"], ds.p_value.item()
    (2, 0.01)
    """
    ks = _candidates(k)
    if n_lrt is None:
        n_lrt = N_SAMPLES if options.get("weights") is None else 0
    check_count("n_lrt, unless it is 0,", n_lrt, LEAST_SAMPLES if n_lrt else 0, MAX_PANELS)
    looks = LOOKS if n_panels is None else (n_panels,)
    check_count("n_panels", looks[-1], 0, MAX_PANELS)
    analysis = specify(data, Options(**options), ks[-1])
    if n_lrt:
        remedy = "It simulates simple random samples. Leave n_lrt out."
        analysis.panel.schema.refuse_weights("The likelihood-ratio test", remedy)
    analyses = {size: analysis.at(size) for size in ks[:-1]} | {analysis.k: analysis}
    budget = Budget.of_replicates(analysis, n_boot)
    n_jobs = jobs([analysis], n_jobs)
    scheduler = Scheduler.start(
        rng, n_jobs, progress, checkpoint, lambda: identity(analysis) | {"function": "select_k"}
    )

    # Fit every candidate on all subjects, and test each against the one before.
    table = _likelihoods(analyses, n_lrt, scheduler)
    if analysis.clusterer.event_columns:
        alone = {size: each.using(each.clusterer.without_event()) for size, each in analyses.items()}
        for candidate, other in _likelihoods(alone, n_lrt, scheduler, is_alone=True).items():
            renamed = {f"{name}_without_event": other[name] for name in ALONE if name in other}
            _add(table[candidate], renamed | {count: other[count] for count in COUNTS})

    # Refit on replicates of the data, and on those of panels without classes.
    references = {candidate: row["labels"] for candidate, row in table.items() if candidate.k > 1 and "labels" in row}
    for candidate, found in repeatability.on_data(analyses, references, budget, scheduler, in_full=True).items():
        (low,), (high,) = percentiles(found.pop("curves")[None], 0.025, 0.975)
        _add(table[candidate], found | {"class_curve_low": low, "class_curve_high": high})
    simulator = ControlSimulator.of(analyses, scheduler.seed) if looks[-1] else None
    controls = _compare_with_controls(table, simulator, looks, scheduler) if simulator else []

    rows = [[table[Candidate(name, size)] for size in ks] for name in analysis.fitted_as.values()]
    arrays = laid_out(rows, analysis, len(controls), looks[-1])
    arrays |= _continua(table, analysis, scheduler)
    arrays["structure"] = np.array([each.clusterer.describe() for each in analyses.values()])
    coordinates = {"k": ks, "cluster": np.arange(ks[-1]), "outcome": np.array(analysis.panel.schema.y, str)}
    coordinates |= {"control": np.array(controls, str), "criterion": list(CRITERIA)}
    sizes = {"k": ks, "n_boot": budget.most, "n_lrt": int(n_lrt), "n_panels": int(looks[-1])}
    ds = assemble("select_k", analysis, MEANINGS, arrays, coordinates, **sizes, rng=scheduler.seed)
    ds["best_k"] = ("criterion", "representation"), best_k(ds), {"long_name": "the criterion's choice"}

    # Name the best description as groups, and ask whether groups beat a continuum.
    p_value = np.nan
    if best := recommended(ds, analyses, scheduler.seed):
        ds.attrs["recommended_k"], ds.attrs["recommended_representation"] = best
        if simulator and (analysis.panel.weights is None or likelihood.can_test(analysis)):
            p_value = classes_test(analysis, best[1], ks[1:], N_SAMPLES, scheduler, simulator) if best[0] > 1 else 1.0
    return ds.assign(
        p_value=((), p_value, {"long_name": "of classes against a continuum, allowing for the choice of k"})
    )


def _continuum(analysis: Analysis, seed: Entropy, one_class: tuple[str, Arrays]) -> Arrays:
    return continuum_row(analysis, one_class[0], seed, one_class[1])


def _continua(table: Table, analysis: Analysis, scheduler: Scheduler) -> Arrays:
    """The continuum's figures, each ``[representation]``."""
    names = analysis.fitted_as.values()
    distinct = {name: table[Candidate(name, 1)] for name in names}
    found = map_tasks(partial(_continuum, analysis, scheduler.seed), distinct.items(), scheduler.n_jobs, progress=False)
    rows = dict(zip(distinct, found, strict=True))
    return {figure: np.array([rows[name][figure] for name in names]) for figure in next(iter(rows.values()))}


def _candidates(k: Any) -> list[int]:
    several = isinstance(k, Iterable) and not isinstance(k, str)
    given = list(islice(k, MAX_K + 1)) if several else [k]
    for each in given:
        check_count("Each k", each, 1, MAX_K)
    if max(given, default=1) < 2:
        raise ValueError(f"k={k!r} leaves nothing to compare with one cluster. Give candidates such as k=range(1, 7).")
    return sorted({1, *map(int, given if several else range(1, k + 1))})


def _add(row: Arrays, measures: Arrays) -> None:
    """Put more measures in a candidate's row. Counts of fits add up."""
    row |= measures | {count: row[count] + measures[count] for count in COUNTS}


def _likelihoods(analyses: Mapping[int, Analysis], n_lrt: int, scheduler: Scheduler, is_alone: bool = False) -> Table:
    """Every candidate's measures on all subjects, with its test. `is_alone` marks the models without their event."""
    table, comparisons, ks = {}, {}, list(analyses)
    names = list(dict.fromkeys(analyses[ks[-1]].fitted_as.values()))
    fits = map_tasks(
        partial(fit_candidates, list(analyses.values()), scheduler.seed), names, scheduler.n_jobs, scheduler.progress
    )
    for name, candidates in zip(names, fits, strict=True):
        for (before, k), (measures, comparison) in zip(pairwise([0, *ks]), candidates, strict=True):
            table[Candidate(name, k)] = measures
            if comparison and n_lrt:
                comparisons[Hypothesis(name, k, before, is_alone)] = comparison
    for hypothesis, found in bootstrap_tests(comparisons, n_lrt, scheduler).items():
        _add(table[Candidate(hypothesis.representation, hypothesis.k)], found)
    return table


def _compare_with_controls(
    table: Table, simulator: ControlSimulator, looks: tuple[int, ...], scheduler: Scheduler
) -> list[str]:
    """Add the controls' stability to the table, and give their names."""
    # A flat control is the worst case of a test, and no description of the data.
    names = [name for name in simulator.population.shapes if name != "flat"]

    def plan(candidate: Candidate, row: Arrays) -> Plan[None]:
        ari = np.empty((len(names), 0))
        for size in looks:
            fits = yield from simulator.fits(panel_keys(STABILITY, names, range(ari.shape[1], size)), candidate)
            ari = np.hstack([ari, fits["ari"].reshape(len(names), -1)])
            _add(row, {count: fits[count].sum() for count in COUNTS})
            if row["nearly_empty"] or row["jaccard"].min() < FAIRLY_STABLE or row["ari"] <= ari.max():
                break
        row |= {"control_ari": ari, "relative_stability": row["ari"] - ari.mean(axis=1).max()}

    scheduler.run(
        simulator.perform, {candidate: plan(candidate, row) for candidate, row in table.items() if "ari" in row}
    )
    return names
