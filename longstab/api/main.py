"""`longstab.stability`, and `extend`, which takes its run up again."""

from __future__ import annotations

import os
from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr

from longstab import results
from longstab._checks import check_count
from longstab._typing import Seed
from longstab.api.stored import MOST_MOVED, FittedModels, not_repeated
from longstab.engine import Analysis, Draws, Options, refit
from longstab.engine.curve_choice import poor_curves
from longstab.engine.given_labels import known_classes
from longstab.engine.options import Labels, takes
from longstab.engine.preparation import Preparation
from longstab.engine.records import Run
from longstab.engine.rivals import closest, fit_rivals
from longstab.engine.runner import fit_references_of_each
from longstab.resampling.scheduler import Scheduler
from longstab.statistics import align

N_RESTARTS = 10


@takes(Options)
def stability(
    data: object,
    *,
    k: int | None = None,
    n_boot: int | None = None,
    rng: Seed = None,
    n_jobs: int | None = None,
    progress: bool | None = None,
    checkpoint: str | os.PathLike[str] | None = None,
    truth: Labels = None,
    labels: Labels | os.PathLike[str] = None,
    **options: Any,
) -> xr.Dataset:
    """Measure how a clustering of trajectories moves with the sample, the representation and the clusterer.

    Parameters
    ----------
    data : DataFrame, 2-D array, xarray object, FDataGrid or FDataIrregular
        A long frame has one row per visit. An array has one row per subject, and needs no `id`, `time` or `y`.
    id, time, y : str
        The columns of the subject, the time and the outcome. `id` and `y` may be lists. For a wide frame, `y`
        lists the outcome's columns, and `time` may list a number or a column of times for each.
    k : int
        The number of clusters, from 2 to 100. Only `labels` can take its place.
    representations : list or dict, optional
        Names ("ols", "bspline", "fpca", "mixed", "quadratic", "cubic", "raw", "slope"), patsy formulas in time, objects
        such as ``longstab.BSpline(df=6)``, or outside transformers. The default is the first four, or "raw" for an
        array.
    clusterer : str, object, list or dict, default "auto"
        "gmm", "growth", "group_based", "kmeans", an object such as ``longstab.GaussianMixture("EEE")``, a scikit-learn
        estimator, or a function of frame, k and seed. "auto" takes a growth mixture for any family but the normal one,
        where subjects differ in how noisy they are, and where some are measured much less precisely than others; and
        else "gmm". Several run on the same draws, and the result gains the dimension ``clusterer``. "all" stands for
        "growth", "group_based" and "kmeans", or for "gmm" and "kmeans" if a representation has no basis in time.
    family : str or dict, default "auto"
        "normal", "t", "skewed" (normal after a fitted monotone link), "bounded" (normal after a logit between two
        bounds), "censored" (with a floor or a ceiling, as the last two may have), "two_part" (zero or log-normal),
        "binomial" (logit), "ordinal" (probit), "poisson", "negative_binomial" or "zip" (zero-inflated Poisson), or a
        dict of these by outcome. "auto" chooses once, without reference to k, and the summary gives its reason. It
        applies to ``clusterer="auto"`` and to growth mixtures; any other clusterer takes the values as they are,
        unless a family with a link is named. Features and parameters are on the link's scale, and class curves and
        plots in the outcome's units.
    exposure : str, optional
        For counts, the column of each visit's time at risk, above zero. Curves are then rates per unit of it.
    trials : int or str, optional
        For a binomial outcome, the number of trials of which it counts the successes, or the column that has it.
        With a column, curves are proportions.
    n_boot : int, default 200
        The number of replicates.
    rng : int or numpy.random.Generator, optional
        The seed. Without one, a fresh seed is drawn and recorded in the result.
    n_jobs : int, optional
        Threads. The default is all cores. The result does not depend on it.
    progress : bool, optional
        By default, a long run shows a bar in a terminal or a notebook.
    covariates : str or list of str, optional
        A patsy formula, such as "age + drug:time", for effects on the trajectory that all classes share. In it,
        ``time`` is the analysis's time. A growth mixture estimates them together with the classes. For any other
        clusterer they are estimated first, anew in each replicate, and taken off the values.
    groups, strata : str, Series or array, optional
        Draw whole groups, such as schools or sites; draw within strata.
    weights : str, Series or array, optional
        Survey weights, one above zero for each subject. They are scaled to mean 1. Subjects are drawn with equal
        probability, and every fit multiplies their counts by the weights.
    min_visits : int, default 1
        Leave out subjects with fewer visits. The result lists them.
    since_first_visit : bool, default False
        Count time from each subject's first visit.
    na_values : list of float or str, optional
        Codes for a missing outcome, such as ``[-99]``. A value that looks like a code and is not among them is refused,
        unless ``[]`` says that every value is real.
    allow_repeats : bool, default False
        Take rows that repeat a subject's time and value as true replicate measurements. By default many such rows are
        refused, as stacked imputations or a file appended to itself.
    resampling : {"bootstrap", "subsample", "noise", "restarts"}
        Draw with replacement; draw without; keep all subjects and add noise; or change only the clusterer's starts.
    evaluate : {"all", "out_of_bag", "in_bag"}
        A pair counts in every replicate, in those that drew neither subject, or in those that drew both.
    fraction : float, default 0.8
        The size of a subsample.
    noise : float, list or dict, optional
        The standard deviation of normal noise to add in each replicate, in each outcome's units. For
        ``resampling="noise"`` it defaults to the residual one about smooth curves.
    draws : array of int, optional
        Your own draws: for each replicate, the positions of the drawn subjects among the sorted ids.
    representation_weights : list or dict, optional
        By default they are equal, and representations that are the same to the clusterer share one.
    outcome_weights : list or dict, optional
        The squared distance between subjects is a sum over outcomes, each in its own standard deviations, times these
        weights. They are equal by default. A full-covariance or growth mixture learns its own weighting.
    screen_outliers : bool, default True
        Keep subjects with gross outliers out of all fitting. They are still assigned, and listed.
    checkpoint : path, optional
        A folder for finished replicates. The same call resumes from it.
    truth : str, Series or array, optional
        Known classes, as a column, by id, or in the order of the sorted ids. It adds ``recovery`` to the result.
    labels : str, Series, array or path, optional
        A partition made elsewhere, given as `truth` is or as a file of ids and classes. It becomes the reference, and
        the replicates show how far they support it. By default they use the built-in clusterer that comes closest.

    Returns
    -------
    xarray.Dataset
        Start with ``ds.longstab.summary()``.

    Examples
    --------
    >>> import longstab
    >>> chicks = longstab.datasets.chickweight()
    >>> ds = longstab.stability(chicks, id="chick", time="day", y="weight", k=2, n_boot=50, rng=0)
    >>> ds.coclustering.shape
    (4, 50, 50)
    """
    # Beforehand, make the choices that the data decide, once.
    prepared = Preparation.of(data, Options(**options), k, labels)
    named, rivals = closest(prepared, n_jobs) if prepared.partition else (prepared.analyses(), {})
    analyses = list(named.values())
    first = analyses[0]
    n_boot = first.n_replicates(n_boot, n_clusterers=len(analyses))
    classes = known_classes(truth, data, prepared.panel)
    scheduler = Scheduler.start(rng, n_jobs, progress, checkpoint, lambda: results.identity(named))
    seed = scheduler.seed

    # 1. Fit every method on all subjects. A clusterer that runs alone is also held against its rivals.
    references = fit_references_of_each([each.described for each in analyses], seed, n_jobs)
    if len(analyses) == 1 and not rivals:
        rivals = fit_rivals(prepared, first, seed)

    # 2. Draw whole subjects, one draw for all methods.
    draws = Draws(first, seed, n_boot)

    # 3. Refit everything that is learnt on each draw, from fresh starts, and
    # 4. assign every subject, drawn or not.
    replicates = refit(analyses, draws, scheduler)
    # The same without a draw shows how much of the movement is the optimiser's.
    restarts = refit(analyses, Draws(first, seed, N_RESTARTS, restarts=True), Scheduler(seed, n_jobs))

    # 5. Compare the partitions.
    runs = {}
    by_clusterer = zip(named.items(), references, replicates.split(len(named)), restarts.split(len(named)), strict=True)
    for (name, own), fits, refits, restarted in by_clusterer:
        settings = own.settings(n_boot, seed, poor_curves(own.described, fits))
        runs[name] = Run(own.panel, own.outlier, own.grid, fits, own.weights, refits, restarted, settings, rivals)
    return results.build(runs, classes)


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
