"""The data's own stability, from no more replicates than its verdict needs."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial
from typing import NamedTuple

import numpy as np

from longstab._typing import Floats, Ints
from longstab.engine import Analysis
from longstab.engine.runner import Samples, batches, class_curves
from longstab.null_models.scheduler import Arrays, Plan, Scheduler, joined
from longstab.parameters import FAILED
from longstab.resampling.streams import Entropy
from longstab.results.measures import percentiles
from longstab.results.pairwise import evaluated_subjects
from longstab.results.verdicts import FAIRLY_STABLE
from longstab.statistics import align, pac
from longstab.statistics.diagnostics import nearly_empty
from longstab.statistics.scores import score

REPEATABLE = FAIRLY_STABLE
N_BOOT, FIRST_LOOK = 100, 25
CLEARLY = 3  # Monte Carlo standard errors.
PRECISE = 0.005  # A standard error below the two decimals that are shown.


class Cell(NamedTuple):
    representation: str
    k: int


class ReplicateBudget(NamedTuple):
    """So many in any case, and the most where a verdict is still open."""

    least: int
    most: int

    @classmethod
    def of_replicates(cls, analysis: Analysis, n_boot: int | None) -> ReplicateBudget:
        """A number that the user gave is drawn in full."""
        most = analysis.n_replicates(n_boot, N_BOOT)
        return cls(FIRST_LOOK if n_boot is None and analysis.protocol.given is None else most, most)


def stability_of(
    analyses: Mapping[int, Analysis],
    references: Mapping[Cell, Ints],
    budget: ReplicateBudget,
    work: Scheduler,
    in_full: bool = False,
) -> dict[Cell, Arrays]:
    """ari, jaccard and the counts of fits; `in_full`, also pac and the bands of the classes' curves."""
    plans = {cell: _plan(analyses[cell.k], cell, labels, budget, in_full) for cell, labels in references.items()}
    return work.run(partial(_refit, analyses, work.seed), plans)


def _refit(analyses: Mapping[int, Analysis], seed: Entropy, task: tuple[Cell, range]) -> Arrays:
    (name, k), indices = task
    analysis = analyses[k]
    samples = Samples.drawn(analysis, [(seed, index) for index in indices])
    bound = samples.bind(analysis, name)
    fit = bound.fit(k, samples.search)
    curves = class_curves(analysis, fit, bound.weights)
    return {"labels": fit.labels, "status": fit.status, "drawn": samples.counts > 0, "curves": curves}


def _plan(analysis: Analysis, cell: Cell, reference: Ints, budget: ReplicateBudget, in_full: bool) -> Plan[Arrays]:
    pieces: list[Arrays] = []
    is_hopeless = nearly_empty(np.bincount(reference, minlength=cell.k)).any()
    for indices in range(budget.least), range(budget.least, budget.most):
        pieces += yield [(cell, batch) for batch in batches(analysis, indices)]
        boot = joined(pieces)
        evaluated = evaluated_subjects(boot["drawn"], analysis.protocol.evaluate)
        scores = score(boot["labels"], boot["status"], reference, evaluated, cell.k)
        if indices.stop == budget.most or is_hopeless or _is_settled(scores.jaccard):
            break
    size, failed = len(boot["status"]), np.sum(boot["status"] == FAILED)
    found = scores.mean()._asdict() | {"n_replicates": size, "n_fits": size, "n_failed": failed}
    if in_full:
        found["pac"] = pac(boot["labels"], evaluated=evaluated)
        aligned = boot["curves"][np.arange(size)[:, None], align(boot["labels"], reference, cell.k)]
        low, high = percentiles(aligned[None], 0.025, 0.975)
        found |= {"class_curve_low": low[0], "class_curve_high": high[0]}
    return found


def _is_settled(jaccard: Floats) -> bool:
    """Whether the means of ``jaccard[replicate, cluster]`` show a cluster that does not repeat, or are all precise."""
    if np.isnan(jaccard).any():  # Some replicates evaluate nobody of a cluster.
        return False
    means, errors = jaccard.mean(axis=0), jaccard.std(axis=0, ddof=1) / np.sqrt(len(jaccard))
    is_precise = (errors < PRECISE) & (means - CLEARLY * errors > REPEATABLE)
    return bool(np.any(means + CLEARLY * errors < REPEATABLE) or is_precise.all())
