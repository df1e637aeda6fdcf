"""Every representation at every candidate k."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import partial
from itertools import islice
from typing import Any

import numpy as np
import xarray as xr

from longstab._checks import check_count
from longstab._typing import Seed
from longstab.clustering.base import MAX_K
from longstab.engine import Analysis, Options, refit, specify, streams
from longstab.engine.event import event_of, score_test, without_event
from longstab.engine.options import takes
from longstab.engine.parallel import map_tasks
from longstab.engine.runner import Ladders
from longstab.engine.streams import Entropy
from longstab.evidence.controls import trials as stages
from longstab.evidence.controls.dataset import assemble
from longstab.evidence.controls.trials import MAX_PANELS, N_BOOT, Trials
from longstab.evidence.select_k.choice import CRITERIA, best_k
from longstab.evidence.select_k.criteria import classification_criteria, likelihood_criteria
from longstab.evidence.select_k.likelihood_ratio import bootstrap_test
from longstab.methods import Fit
from longstab.parameters import FAILED
from longstab.results.pairwise import evaluated_subjects
from longstab.statistics import pac
from longstab.statistics.diagnostics import nearly_empty
from longstab.statistics.scores import score

LEAST_SAMPLES = 19  # With fewer, no p-value reaches 0.05.

PER_FIT = {
    "log_likelihood": "log-likelihood of the mixture",
    "n_parameters": "free parameters of the mixture",
    "bic": "Bayesian information criterion; lower is better",
    "icl": "integrated completed likelihood; lower is better",
    "lrt": "twice the gain in log-likelihood over the candidate before, both with this structure",
    "lrt_p_value": "parametric bootstrap p-value against the candidate before",
    "entropy": "relative entropy; 1 is a crisp classification",
    "smallest_class": "the smallest cluster's share of the subjects",
    "ari": "mean adjusted Rand index over replicates",
    "pac": "share of pairs that are together in more than 10% and less than 90% of the replicates",
    "relative_stability": "mean adjusted Rand index, less that of the most stable control",
}
COUNTS = {
    "lrt_samples": "simulated samples behind the p-value",
    "n_fits": "fits of the clusterer",
    "n_failed": "fits of the clusterer that failed",
}
PER_CLUSTER = {
    "cluster_size": "subjects in the cluster",
    "appa": "average posterior probability among the cluster's members",
    "occ": "odds of correct classification",
    "jaccard": "mean Jaccard index over replicates",
}
ALONE = ("log_likelihood", "bic", "icl", "lrt_p_value", "entropy", "smallest_class")
EVENT = {
    "event_p_value": "score test of a link between the event and the random effects within classes",
    **{f"{name}_without_event": f"{PER_FIT[name]}; of the trajectories alone" for name in ALONE},
}
MEANINGS = {
    "k": {"structure": "the model with this many clusters"},
    "representation k": {**PER_FIT, **EVENT, **COUNTS, "nearly_empty": "a cluster is too small to be called stable"},
    "representation k cluster": PER_CLUSTER,
    "representation k subject": {"labels": "the partition, with clusters numbered by decreasing size"},
    "representation k control panel": {"control_ari": "mean adjusted Rand index in a panel without classes"},
}


@takes(Options)
def select_k(
    data: object,
    *,
    k: int | Iterable[int] = range(1, 7),
    n_boot: int | None = None,
    n_lrt: int = 99,
    n_panels: int = 10,
    rng: Seed = None,
    n_jobs: int | None = None,
    progress: bool | None = None,
    **options: Any,
) -> xr.Dataset:
    """Compare numbers of clusters by likelihood, classification and stability, with k = 1 always among them.

    Parameters
    ----------
    data, id, time, y, representations, clusterer, rng, n_jobs, progress
        As for `longstab.stability`. Each k has the model that `longstab.stability` takes at that k.
    k : int or sequence of int, default 1 to 6
        The candidates. One number means 1 up to it.
    n_boot : int, default 100
        Replicates for the data's stability.
    n_lrt : int, default 99
        The most simulated samples for each likelihood-ratio test. 0 leaves the test out.
    n_panels : int, default 10
        Panels of each control without classes. 0 leaves the controls out.
    **options
        The other options of `longstab.stability`, such as `groups` and `na_values`, but not `checkpoint` or `truth`.

    Returns
    -------
    xarray.Dataset
        With ``bic(representation, k)``, where lower is better, and more. Start with ``ds.longstab.summary()``.

    Examples
    --------
    >>> import longstab
    >>> panel = longstab.simulate.classes(separation=8, rng=0)
    >>> ds = longstab.select_k(panel, id="id", time="time", y="y", k=3, representations="ols", rng=0)
    >>> ds.best_k.sel(criterion="bic").item()
    2.0
    """
    ks = _candidates(k)
    check_count("n_lrt, unless it is 0,", n_lrt, LEAST_SAMPLES if n_lrt else 0, MAX_PANELS)
    check_count("n_panels", n_panels, 0, MAX_PANELS)
    analysis = specify(data, Options(**options), ks[-1])
    if n_lrt or n_panels:
        who = "The likelihood-ratio test" if n_lrt else "The comparison with controls"
        analysis.panel.schema.refuse_weights(who, "It simulates simple random samples. Pass n_lrt=0 and n_panels=0.")
    analyses = [*map(analysis.at, ks[:-1]), analysis]
    n_boot, seed = analysis.n_replicates(n_boot, N_BOOT), streams.entropy_of(rng)

    shape = len(analysis.methods), len(ks)
    arrays: dict[str, Any] = {name: np.full(shape, np.nan) for name in PER_FIT}
    arrays |= {name: np.full(shape, np.nan) for name in EVENT if event_of(analysis.clusterer)}
    arrays |= {name: np.zeros(shape, int) for name in COUNTS}
    arrays |= {name: np.full((*shape, ks[-1]), np.nan) for name in PER_CLUSTER}
    arrays |= {"labels": np.zeros((*shape, analysis.panel.n_subjects), np.int8), "nearly_empty": np.zeros(shape, bool)}
    rows = map_tasks(partial(_fit_candidates, analyses, seed, n_lrt), analysis.methods, n_jobs, progress)
    for m, row in enumerate(rows):
        for j, measures in enumerate(row):
            _enter(arrays, m, j, measures)

    for j, size in enumerate(ks[1:], 1):
        boot = refit(analyses[j], seed, n_boot, n_jobs=n_jobs, progress=progress)
        evaluated = evaluated_subjects(boot.counts, analysis.protocol.evaluate)
        for m, (labels, status) in enumerate(zip(boot.labels, boot.status, strict=True)):
            measures = {"n_fits": n_boot, "n_failed": np.sum(status == FAILED)}
            if not np.isnan(arrays["smallest_class"][m, j]):
                measures |= score(labels, status, arrays["labels"][m, j], evaluated, size).mean()._asdict()
                measures["pac"] = pac(labels, evaluated=evaluated)
            _enter(arrays, m, j, measures)

    names: list[str] = []
    arrays["control_ari"] = np.empty((*shape, 0, 0))
    if n_panels:
        trials = Trials.of(analysis, seed, n_jobs, progress)
        # A flat control is the worst case of a test, and no description of the data.
        names = [name for name in trials.population.shapes if name != "flat"]
        fits = trials.fits(stages.STABILITY, names, n_panels, analyses[1:])
        arrays["control_ari"] = np.insert(fits["ari"].transpose(2, 3, 0, 1), 0, np.nan, axis=1)
        arrays["relative_stability"] = arrays["ari"] - arrays["control_ari"].mean(axis=3).max(axis=2)
        for count in "n_fits", "n_failed":
            arrays[count][:, 1:] += fits[count].sum(axis=(0, 1))

    arrays["structure"] = np.array([each.clusterer.describe() for each in analyses])
    coordinates = {"k": ks, "cluster": np.arange(ks[-1]), "control": np.array(names, str), "criterion": list(CRITERIA)}
    sizes = {"k": ks, "n_boot": n_boot, "n_lrt": int(n_lrt), "n_panels": int(n_panels)}
    ds = assemble("select_k", analysis, MEANINGS, arrays, coordinates, **sizes, rng=seed)
    return ds.assign(best_k=(("criterion", "representation"), best_k(ds), {"long_name": "the criterion's choice"}))


def _candidates(k: Any) -> list[int]:
    several = isinstance(k, Iterable) and not isinstance(k, str)
    given = list(islice(k, MAX_K + 1)) if several else [k]
    for each in given:
        check_count("Each k", each, 1, MAX_K)
    if max(given, default=1) < 2:
        raise ValueError(f"k={k!r} leaves nothing to compare with one cluster. Give candidates such as k=range(1, 7).")
    return sorted({1, *map(int, given if several else range(1, k + 1))})


def _enter(arrays: dict[str, Any], m: int, j: int, measures: dict[str, Any]) -> None:
    for name, value in measures.items():
        if name in PER_CLUSTER:
            arrays[name][m, j, : len(value)] = value
        else:
            arrays[name][m, j] = value + (arrays[name][m, j] if name in COUNTS else 0)


def _fit_candidates(analyses: Sequence[Analysis], seed: Entropy, n_lrt: int, name: str) -> list[dict[str, Any]]:
    """One representation's fits on all subjects, each tested against the one before under its own structure."""
    ladders, rows = Ladders(analyses[0], name, seed), []
    for before, analysis in zip([None, *analyses], analyses, strict=False):
        method = analysis.methods[name]
        fit = ladders.fit(method, analysis.k)
        rows.append({"n_fits": 1, "n_failed": int(fit.status[0] == FAILED), **_criteria(fit, analysis)})
        if before and np.isfinite(fit.log_likelihood[0]):
            null = ladders.fit(method, before.k)
            rows[-1]["lrt"] = statistic = 2 * (fit.log_likelihood[0] - null.log_likelihood[0])
            if n_lrt and np.isfinite(statistic):
                own = streams.child(seed, stages.LIKELIHOOD_RATIO, analysis.k)
                rows[-1] |= bootstrap_test(analysis, ladders.bound.using(method), null, statistic, n_lrt, own)
                rows[-1]["n_fits"] += 1
        if event_of(method.clusterer) and fit.status[0] != FAILED:
            test = score_test(ladders.bound.using(method), fit.parameters, analysis.panel.groups)
            rows[-1]["event_p_value"] = test.p_value
    if event_of(analyses[0].clusterer):
        alone = [each.using(without_event(each.clusterer)) for each in analyses]
        for row, other in zip(rows, _fit_candidates(alone, seed, n_lrt, name), strict=True):
            row |= {f"{each}_without_event": other.get(each, np.nan) for each in ALONE}
            row |= {count: row[count] + other[count] for count in ("n_fits", "n_failed")}
    return rows


def _criteria(fit: Fit, analysis: Analysis) -> dict[str, Any]:
    if fit.status[0] == FAILED:
        return {}
    labels, fitted = fit.labels[0], ~analysis.outlier
    sizes = np.bincount(labels, minlength=fit.k)
    measures = {"labels": labels, "cluster_size": sizes, "smallest_class": sizes.min() / sizes.sum()}
    measures["nearly_empty"] = nearly_empty(sizes).any()
    if fit.posterior is not None:
        posterior, weights = fit.posterior[0, fitted], analysis.everyone[0, fitted]
        measures |= likelihood_criteria(fit.log_likelihood[0], fit.n_parameters, posterior, weights)
        measures |= classification_criteria(posterior, labels[fitted], fit.shares[0]) if fit.k > 1 else {}
    return measures
