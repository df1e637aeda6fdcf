"""Whether one method's clusters repeat, on the data or on simulated panels, without keeping the replicates' fits.

`controls` and `select_k` need this for many methods and panels, so they draw no more replicates than a verdict needs.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from longstab._typing import Floats, Ints
from longstab.engine.analysis import Analysis
from longstab.engine.runner import Draws, Samples, batches, class_curves
from longstab.parameters import FAILED
from longstab.resampling import streams
from longstab.resampling.draws import evaluated_subjects
from longstab.resampling.scheduler import Arrays, Plan, Scheduler, joined
from longstab.resampling.streams import Entropy
from longstab.statistics import align, pac
from longstab.statistics.agreement import Scores, score
from longstab.statistics.diagnostics import FAIRLY_STABLE, nearly_empty

N_BOOT, FIRST_LOOK = 100, 25
CLEARLY = 3  # Monte Carlo standard errors.
PRECISE = 0.005  # A standard error below the two decimals that are shown.


class Candidate(NamedTuple):
    """A representation and a number of clusters."""

    representation: str
    k: int


class Budget(NamedTuple):
    """How many replicates or panels to draw: `least` in any case, and `most` while a verdict is still open."""

    least: int
    most: int

    @classmethod
    def of_replicates(cls, analysis: Analysis, n_boot: int | None) -> Budget:
        """A number that the user gave is drawn in full."""
        most = analysis.n_replicates(n_boot, N_BOOT)
        is_given = n_boot is not None or analysis.protocol.given is not None
        return cls(most if is_given else FIRST_LOOK, most)


def _refitted(analysis: Analysis, name: str, samples: Samples, with_curves: bool = False) -> Arrays:
    """The labels, status and counts of one representation's fits, each with a row for each sample."""
    fit = samples.fit(analysis, name)
    found: Arrays = {"labels": fit.labels, "status": fit.status, "counts": samples.counts}
    if with_curves:
        found["curves"] = class_curves(analysis, fit, samples.counts * analysis.everyone)
    return found


def _scores(analysis: Analysis, refits: Arrays, reference: Ints) -> Scores:
    evaluated = evaluated_subjects(refits["counts"], analysis.protocol.evaluate)
    return score(refits["labels"], refits["status"], reference, evaluated, analysis.k)


def on_data(
    analyses: Mapping[int, Analysis],
    references: Mapping[Candidate, Ints],
    budget: Budget,
    scheduler: Scheduler,
    in_full: bool = False,
) -> dict[Candidate, Arrays]:
    """For each candidate's reference labels: ``ari``, ``jaccard[cluster]``, and the counts of replicates and fits.

    `analyses` are by k. `in_full` adds ``pac``, and the replicates' ``curves``, matched to the reference's clusters.
    """
    plans = {each: _plan(analyses[each.k], each, labels, budget, in_full) for each, labels in references.items()}
    return scheduler.run(partial(_perform, analyses, scheduler.seed, in_full), plans)


def _perform(analyses: Mapping[int, Analysis], seed: Entropy, in_full: bool, task: tuple[Candidate, range]) -> Arrays:
    (name, k), numbers = task
    samples = Draws(analyses[k], seed, numbers.stop).samples(numbers)
    return _refitted(analyses[k], name, samples, with_curves=in_full)


def _plan(analysis: Analysis, candidate: Candidate, reference: Ints, budget: Budget, in_full: bool) -> Plan[Arrays]:
    pieces: list[Arrays] = []
    is_hopeless = nearly_empty(np.bincount(reference, minlength=analysis.k)).any()
    for numbers in range(budget.least), range(budget.least, budget.most):
        pieces += yield [(candidate, batch) for batch in batches(analysis, numbers)]
        refits = joined(pieces)
        scores = _scores(analysis, refits, reference)
        if numbers.stop == budget.most or is_hopeless or _is_settled(scores.jaccard):
            break
    size, n_failed = len(refits["status"]), np.sum(refits["status"] == FAILED)
    found = scores.mean()._asdict() | {"n_replicates": size, "n_fits": size, "n_failed": n_failed}
    if in_full:
        evaluated = evaluated_subjects(refits["counts"], analysis.protocol.evaluate)
        found["pac"] = pac(refits["labels"], evaluated=evaluated)
        matched = align(refits["labels"], reference, analysis.k)
        found["curves"] = refits["curves"][np.arange(size)[:, None], matched]
    return found


def _is_settled(jaccard: Floats) -> bool:
    """Whether the means of ``jaccard[replicate, cluster]`` show a cluster that does not repeat, or are all precise."""
    if np.isnan(jaccard).any():  # Some replicates evaluate nobody of a cluster.
        return False
    means, errors = jaccard.mean(axis=0), jaccard.std(axis=0, ddof=1) / np.sqrt(len(jaccard))
    is_precise = (errors < PRECISE) & (means - CLEARLY * errors > FAIRLY_STABLE)
    return bool(np.any(means + CLEARLY * errors < FAIRLY_STABLE) or is_precise.all())


def on_panels(
    analysis: Analysis, name: str, values: Sequence[Floats], seeds: Sequence[Entropy], n_boot: int, most_starts: int
) -> Arrays:
    """The protocol on simulated panels, whose ``values[outcome][panel, row]`` stand in for the data's.

    It gives each panel's reference ``labels``, its ``ari``, the ``jaccard`` of its weakest cluster, and counts of fits.
    """

    def fitted(samples: Samples) -> Arrays:
        return _refitted(analysis, name, samples.shortened(analysis, most_starts))

    def drawn(batch: range) -> Samples:
        numbers, panels = np.divmod(batch, len(seeds))
        keys = [(seeds[panel], int(number)) for number, panel in zip(numbers, panels, strict=True)]
        return Samples.drawn(analysis, keys, [outcome[panels] for outcome in values])

    reference = fitted(Samples.whole(analysis, streams.REFERENCE, [(seed, 0) for seed in seeds], values))
    refits = joined([fitted(drawn(batch)) for batch in batches(analysis, range(n_boot * len(seeds)))])
    refits = {key: each.reshape(n_boot, len(seeds), *each.shape[1:]) for key, each in refits.items()}
    n_failed = np.sum(refits["status"] == FAILED, axis=0) + (reference["status"] == FAILED)
    # Nothing agrees with a reference that failed.
    refits["status"] = np.maximum(refits["status"], reference["status"])
    ari, jaccard = _scores(analysis, refits, reference["labels"]).mean()
    return {
        "labels": reference["labels"],
        "ari": ari,
        "jaccard": np.fmin.reduce(jaccard, axis=-1),
        "n_fits": np.full(len(seeds), 1 + n_boot),
        "n_failed": n_failed,
    }
