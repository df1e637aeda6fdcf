"""One analysis, with longstab's Gaussian mixture and with mclust's."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import xarray as xr

from longstab._typing import Seed
from longstab.clustering import GaussianMixture
from longstab.clustering.base import by_size
from longstab.engine import Analysis, Draws, Options, refit, specify
from longstab.engine.options import takes
from longstab.engine.runner import NestedFits
from longstab.parameters import FAILED
from longstab.r.mclust import Mclust, MclustFit
from longstab.r.optima import GaussianLikelihood, explain
from longstab.r.process import versions
from longstab.reporting.summaries.compare_lme4 import SAME_HEIGHT
from longstab.reporting.summaries.compare_mclust import NO_FIT_REMEDY
from longstab.resampling import streams
from longstab.resampling.draws import evaluated_subjects
from longstab.resampling.scheduler import Scheduler, map_tasks
from longstab.results import recorded
from longstab.results.kinds import MclustComparison
from longstab.results.observations import data_fingerprint
from longstab.results.values import plain_index
from longstab.statistics import adjusted_rand, align, decompose

ENGINES = ["longstab", "mclust"]
# For a representation that is not compared, where NaN will not do.
BLANKS = {
    **dict.fromkeys(["higher", "mclust_choice", "feature_name"], ""),
    **dict.fromkeys(["labels", "fit_status"], -1),
    **dict.fromkeys(["n_failed", "representation_weight"], 0),
    "degenerate": False,
    "disagreement": "no fit",
}


def _by_engine(mixtures: list[MclustFit], n: int, names: tuple[str, ...]) -> xr.Dataset:
    """Clusters are numbered by their size in the first fit, and the second fit's are matched to those."""
    labels, k = np.array([each.posterior.argmax(axis=1) for each in mixtures], np.int8), len(mixtures[0].shares)
    order = by_size(labels[0], k)
    labels[0] = np.argsort(order)[labels[0]]
    ordered = list(zip(mixtures, [order, align(labels[1:], labels[0], k)[0]], strict=True))
    loglik, count = np.array([(each.log_likelihood, each.n_parameters) for each in mixtures]).T
    per_class = ("engine", "cluster")
    variables = {
        "ari": adjusted_rand(labels[1], labels[0]),
        "loglik": ("engine", loglik),
        "bic": ("engine", count * np.log(n) - 2 * loglik),
        "n_parameters": ("engine", count),
        "higher": "equal" if np.ptp(loglik) < SAME_HEIGHT else ENGINES[loglik.argmax()],
        "labels": (("engine", "subject"), labels),
        "class_share": (per_class, [each.shares[old] for each, old in ordered]),
        "class_mean": ((*per_class, "feature"), [each.means[old] for each, old in ordered]),
        "class_covariance": ((*per_class, "feature", "feature_j"), [each.covariances[old] for each, old in ordered]),
        "feature_name": ("feature", list(names)),
    }
    return xr.Dataset(variables, dict.fromkeys(["feature", "feature_j"], np.arange(len(names))))


def _references(analysis: Analysis, native: GaussianMixture, mclust: Mclust, seed: Any, name: str) -> xr.Dataset | str:
    """One representation's two fits on all subjects, or why there are not two."""
    weights, k, seeds = analysis.everyone, analysis.k, streams.seeds(seed, streams.REFERENCE, [0])
    problem = GaussianLikelihood(native, features := analysis.method_set.features[name], weights, k)
    fit = NestedFits(analysis, name, seed).fit(analysis.methods[name], k)
    ours = problem.mixture(fit.parameters, int(fit.status[0]))
    try:
        theirs = next(mclust.mixtures(features, weights, k, seeds, strict=True))
    except ValueError as error:
        return f"{name}: {' '.join(str(error).split()).rstrip('.')}."
    if ours.status == FAILED or theirs is None:
        return f"{ENGINES[theirs is None]} found no {native.describe()} for {name!r} with k={k}, even on all subjects."
    chosen = next(replace(mclust, covariance="auto").mixtures(features, weights, k, seeds))
    ds = _by_engine([ours, theirs], len(problem.fitted), features.names)
    return ds.assign(explain(problem, ours, fit.parameters, theirs, mclust.prior)).assign(
        degenerate=("engine", [problem.degenerate(each) for each in (ours, theirs)]),
        mclust_choice=chosen.structure if chosen else "",
    )


def _without(analysis: Analysis, unfitted: dict[str, str]) -> Analysis:
    """The analysis of the representations that both engines could fit."""
    kept = np.array([name not in unfitted for name in analysis.methods])
    if not analysis.weights[kept].any():
        raise ValueError(" ".join([*unfitted.values(), NO_FIT_REMEDY]))
    return replace(
        analysis,
        method_set=analysis.method_set.without(unfitted),
        general=analysis.choice,
        representation_weights=analysis.representation_weights and analysis.weights[kept].tolist(),
    )


def _replicates(analysis: Analysis, mclust: Mclust, n_boot: int, scheduler: Scheduler) -> dict[str, Any]:
    """The variables that compare the two engines' refits on the same draws."""
    draws = Draws(analysis, scheduler.seed, n_boot)
    runs = [refit([each], draws, scheduler) for each in (analysis, analysis.using(mclust))]
    evaluated = evaluated_subjects(runs[0].counts, analysis.protocol.evaluate)
    ours, theirs = terms = [decompose(run.labels, analysis.weights, evaluated) for run in runs]
    labels = np.stack([run.labels for run in runs], axis=1)
    # With the engines in the place of two representations, the representation term is (C − C')² / 4.
    squares = np.array([decompose(pair, None, evaluated).representation for pair in labels])
    status = np.stack([run.status for run in runs], axis=1)
    per_engine = ("representation", "engine")
    return {
        "mean_sampling_variance": ("engine", [each.sampling for each in terms]),
        "mean_representation_variance": ("engine", [each.representation for each in terms]),
        "dominant_fraction": ("engine", [each.dominant_fraction for each in terms]),
        "sampling_variance_difference": ours.sampling - theirs.sampling,
        "representation_variance_difference": ours.representation - theirs.representation,
        "coclustering_difference": ("representation", 2 * np.sqrt(squares)),
        "sampling_instability": (per_engine, np.transpose([np.diag(each.between_sampling) for each in terms])),
        "replicate_ari": (("representation", "replicate"), adjusted_rand(*labels.swapaxes(0, 1))),
        "fit_status": ((*per_engine, "replicate"), status),
        "n_failed": (per_engine, np.sum(status == FAILED, axis=2)),
        "representation_weight": ("representation", analysis.weights),
    }


@takes(Options)
def compare_mclust(
    data: object,
    *,
    k: int,
    clusterer: Any = "gmm",
    mclust_prior: bool = False,
    n_boot: int | None = None,
    rng: Seed = None,
    n_jobs: int | None = None,
    progress: bool | None = None,
    **options: Any,
) -> xr.Dataset:
    """Run the same features and the same draws through longstab's Gaussian mixture and through R's mclust.

    Parameters
    ----------
    data, id, time, y, k, representations, n_boot, rng, n_jobs, progress
        As for `longstab.stability`. With one `rng`, longstab's side has the same partitions as there.
    clusterer : "gmm" or longstab.GaussianMixture
        mclust is given the same covariance structure. ``GaussianMixture("auto")`` chooses that by BIC.
    mclust_prior : bool, default False
        Run mclust with ``priorControl()``.
    **options
        The options of `longstab.stability` for the panel, the protocol and the weights, such as `min_visits`.
        The values are taken as they are, unless `family` names one with a link: both engines then get the features on
        that scale.

    Returns
    -------
    xarray.Dataset
        For each representation, ``ari`` between the two reference partitions, ``loglik`` and ``bic`` (lower is better)
        by ``engine``, and the cause of any ``disagreement``. Start with ``.longstab.summary()``. A representation that
        an engine cannot fit has NaN, and no part in the means.

    Examples
    --------
    >>> import longstab
    >>> panel = longstab.simulate.classes(separation=12, rng=0)
    >>> both = compare_mclust(panel, id="id", time="time", y="y", k=2, representations="ols", n_boot=5, rng=0)
    >>> both.ari.item(), both.disagreement.item()
    (1.0, 'none')
    """
    clusterer = GaussianMixture() if clusterer in ("gmm", "auto") else clusterer
    if not isinstance(clusterer, GaussianMixture):
        raise ValueError(
            f"To compare with mclust, clusterer must be 'gmm' or a longstab.GaussianMixture, not {clusterer!r}."
        )
    software = versions("mclust")
    analysis = specify(data, Options(clusterer=clusterer, **options), k)
    analysis.panel.schema.refuse_weights("The comparison with mclust", "Leave them out.")
    native, n_boot, seed = analysis.clusterer, analysis.n_replicates(n_boot), streams.entropy_of(rng)
    assert isinstance(native, GaussianMixture)
    mclust = Mclust(str(native.covariance), mclust_prior, metric=native.metric)
    mclust.resolve(list(analysis.method_set.features.values()), analysis.everyone, k)

    parts = map_tasks(partial(_references, analysis, native, mclust, seed), analysis.methods, n_jobs, progress=False)
    references = dict(zip(analysis.methods, parts, strict=True))
    unfitted = {name: part for name, part in references.items() if isinstance(part, str)}
    compared = _without(analysis, unfitted)
    fitted = [part for part in references.values() if isinstance(part, xr.Dataset)]
    ds = xr.concat(fitted, "representation", join="outer", fill_value={"feature_name": ""})
    ds = ds.assign(_replicates(compared, mclust, n_boot, Scheduler(seed, n_jobs, progress)))
    ds = ds.assign(outlier=("subject", analysis.outlier), n_left_out=len(analysis.panel.left_out))
    ds = ds.assign_coords(
        representation=list(compared.methods),
        engine=ENGINES,
        subject=plain_index(analysis.panel.ids).rename("subject"),
        cluster=np.arange(analysis.k),
        replicate=np.arange(n_boot),
    )
    ds = ds.reindex(representation=list(analysis.methods), fill_value=BLANKS)
    settings = recorded.as_json(analysis.settings(n_boot, seed)) | {"mclust": mclust.record(), "r_versions": software}
    settings["unfitted"] = unfitted
    return MclustComparison.write(ds.data_vars, ds.coords, settings, data_fingerprint(analysis.panel))
