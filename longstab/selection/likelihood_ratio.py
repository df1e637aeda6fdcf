"""The parametric bootstrap likelihood-ratio test (McLachlan 1987), stopped early where it cannot reject."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from longstab._typing import Floats
from longstab.clustering.method import BoundMethod
from longstab.engine import Analysis
from longstab.engine.runner import SLACK, batches, shortened
from longstab.mixture.search import Search
from longstab.parameters import Parameters
from longstab.resampling import streams
from longstab.resampling.scheduler import Arrays, Plan, Scheduler, joined
from longstab.statistics.sequential import SequentialTest

LIKELIHOOD_RATIO = 105  # The stage of this module's random streams.
FIRST_LOOK = 10
STARTS = 6  # Any search keeps the level, if the data get the same.
# A statistic so many times the largest of the first samples needs no close search to be told from the others.
FAR_BEYOND, ROUGH_STARTS, ROUGH_SLACK = 2, 2, 1.0
DATA = range(1)  # The samples are numbered from 1.


class Hypothesis(NamedTuple):
    representation: str
    k: int
    null_k: int
    without_event: bool


@dataclass(frozen=True, eq=False)
class NestedPair:
    """Two nested fits to the data."""

    analysis: Analysis
    bound: BoundMethod
    null: Parameters
    statistic: float


def bootstrap_tests(
    comparisons: Mapping[Hypothesis, NestedPair], most: int, scheduler: Scheduler
) -> dict[Hypothesis, Arrays]:
    """Each test's p-value and counts, from at most `most` samples that are simulated from its smaller fit."""
    plans = {hypothesis: _plan(hypothesis, each, most) for hypothesis, each in comparisons.items()}
    return scheduler.run(partial(_likelihoods, comparisons, scheduler.seed), plans)


def _likelihoods(
    comparisons: Mapping[Hypothesis, NestedPair], seed: streams.Entropy, task: tuple[Hypothesis, range, int]
) -> Arrays:
    """``log_likelihood[sample, model]`` of the smaller and the larger model, on the samples with these numbers."""
    hypothesis, numbers, most_starts = task
    own = comparisons[hypothesis]
    seed = streams.child(seed, LIKELIHOOD_RATIO, hypothesis.k)
    samples = own.bound
    search = Search(streams.seeds(seed, streams.STARTS, numbers))
    slack = SLACK if most_starts == STARTS else ROUGH_SLACK
    search = shortened(search, samples.method.clusterer, most_starts, slack)
    if numbers != DATA:
        samples = samples.simulated(own.null, [streams.generator(seed, streams.DRAWS, b) for b in numbers])
    sizes = hypothesis.null_k, hypothesis.k
    return {"log_likelihood": np.column_stack([samples.fit(k, search).log_likelihood for k in sizes])}


def _plan(hypothesis: Hypothesis, comparison: NestedPair, most: int) -> Plan[Arrays]:
    def fitted(numbers: range, most_starts: int = STARTS) -> Plan[Floats]:
        """``[sample, model]``."""
        pieces = yield [(hypothesis, batch, most_starts) for batch in batches(comparison.analysis, numbers)]
        return joined(pieces)["log_likelihood"]

    def statistics(found: Floats) -> Floats:
        return 2 * (found[:, 1] - found[:, 0])

    samples = yield from fitted(range(1, FIRST_LOOK + 1))
    far = FAR_BEYOND * np.abs(statistics(samples)).max()
    # The data's fits had a longer search than the samples get. That must not count as evidence, so fit them again.
    most_starts = STARTS
    if comparison.statistic > far:
        data = yield from fitted(DATA, ROUGH_STARTS)
        most_starts = ROUGH_STARTS if statistics(data) > far else STARTS
    if most_starts == STARTS:
        data = yield from fitted(DATA)
    observed = np.fmin(comparison.statistic, statistics(data))
    tally = SequentialTest(most)
    while True:
        tally.counts = list(np.cumsum(~(statistics(samples) < observed)))  # A failed fit counts as reaching.
        size = most if most_starts == ROUGH_STARTS else tally.next_size()
        if size == len(samples):
            break
        samples = np.vstack([samples, (yield from fitted(range(len(samples) + 1, size + 1), most_starts))])
    failed = np.isnan(np.vstack([data, samples[: tally.n_samples]]))
    return {
        "lrt_p_value": tally.p_value,
        "lrt_samples": tally.n_samples,
        "n_fits": failed.size,
        "n_failed": failed.sum(),
    }
