"""The protocol, from data to a result."""

from __future__ import annotations

import os
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from longstab import results
from longstab._typing import Ints, Seed
from longstab.engine import Options, fit_references, refit, specify
from longstab.engine.checkpoint import Checkpoint
from longstab.engine.options import Labels, takes
from longstab.engine.records import Run
from longstab.engine.streams import entropy_of
from longstab.panel import Panel
from longstab.panel.columns import column, labels
from longstab.panel.subjects import by_id, subject_ids

N_RESTARTS = 10


@takes(Options)
def stability(
    data: object,
    *,
    k: int,
    n_boot: int | None = None,
    rng: Seed = None,
    n_jobs: int | None = None,
    progress: bool | None = None,
    checkpoint: str | os.PathLike[str] | None = None,
    truth: Labels = None,
    **options: Any,
) -> xr.Dataset:
    """Measure how a clustering of trajectories moves with the sample, and with the representation.

    Parameters
    ----------
    data : DataFrame, 2-D array, xarray object, FDataGrid or FDataIrregular
        A long frame has one row per visit. An array has one row per subject, and needs no `id`, `time` or `y`.
    id, time, y : str
        The columns of the subject, the time and the outcome. `id` and `y` may be lists. For a wide frame, `y`
        lists the outcome's columns, and `time` may list a number or a column of times for each.
    k : int
        The number of clusters, from 2 to 100.
    representations : list or dict, optional
        Names ("ols", "bspline", "fpca", "mixed", "quadratic", "cubic", "raw", "slope"), patsy formulas in time, objects
        such as ``longstab.BSpline(df=6)``, or outside transformers. The default is the first four, or "raw" for an
        array.
    clusterer : str or object, default "auto"
        "gmm", "growth", "group_based", "kmeans", an object such as ``longstab.GaussianMixture("EEE")``, or a
        scikit-learn estimator. "auto" takes a growth mixture for any family but the normal one, where subjects differ
        in how noisy they are, and where some are measured much less precisely than others; and else "gmm".
    family : str or dict, default "auto"
        "normal", "t", "skewed" (normal after a fitted monotone link), "censored" (with a floor or a ceiling),
        "binomial" (logit), "ordinal" (probit), "poisson", "negative_binomial" or "zip" (zero-inflated Poisson), or a
        dict of these by outcome. "auto" chooses once, without reference to k, and the summary gives its reason. It
        applies to ``clusterer="auto"`` and to growth mixtures; any other clusterer takes the values as they are,
        unless a family with a link is named. Features and parameters are on the link's scale, and class curves and
        plots in the outcome's units.
    exposure : str, optional
        For counts, the column of each visit's time at risk, above zero. Curves are then rates per unit of it.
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
    # Make the choices that the data decide, once.
    analysis = specify(data, Options(**options), k)
    n_boot, classes = analysis.n_replicates(n_boot), _truth(truth, data, analysis.panel)
    folder = Checkpoint(checkpoint, results.identity(analysis), rng) if checkpoint else None
    seed = entropy_of(rng) if folder is None else folder.seed

    # Fit every method on all subjects.
    references = fit_references(analysis, seed, n_jobs)
    # For each replicate: draw subjects, refit everything from fresh starts, and assign every subject.
    replicates = refit(analysis, seed, n_boot, checkpoint=folder, n_jobs=n_jobs, progress=progress)
    # The same without a draw shows how much of the movement is the optimiser's.
    restarts = refit(analysis, seed, N_RESTARTS, restarts=True, n_jobs=n_jobs)

    # Compare the partitions.
    settings = analysis.settings(n_boot, seed)
    run = Run(
        analysis.panel, analysis.outlier, analysis.grid, references, analysis.weights, replicates, restarts, settings
    )
    return results.build(run, classes)


def _truth(truth: Any, data: Any, panel: Panel) -> Ints | None:
    """Each subject's known class as a code, or −1."""
    if truth is None:
        return None
    if isinstance(data, pd.DataFrame):
        has_ids = panel.schema.id and set(panel.schema.id) <= set(map(str, labels(data)))
        if not pd.api.types.is_list_like(truth):
            truth = column(data, truth, "truth")
        if isinstance(truth, pd.Series) and truth.index.equals(data.index) and has_ids:
            truth = truth.set_axis(subject_ids(data, list(panel.schema.id)))
    if isinstance(truth, pd.Series | dict):
        truth = by_id(truth, panel.ids, "truth")
    if np.shape(truth) != (panel.n_subjects,):
        raise ValueError(
            f"truth must name a column, be indexed by id, or hold a class for each of the {panel.n_subjects} subjects."
        )
    return pd.factorize(pd.Series(truth), sort=True)[0]
