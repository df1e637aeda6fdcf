"""The parametric bootstrap likelihood-ratio test (McLachlan 1987), stopped early where it cannot reject."""

from __future__ import annotations

import numpy as np

from longstab._typing import Floats
from longstab.clustering import Partitions
from longstab.engine import Analysis
from longstab.engine.fitting import batches
from longstab.representations import Features

ENOUGH = 10  # Simulated statistics at least as large as the observed one.
BATCH = 16


def sequential_p_value(reached: list[bool]) -> tuple[float, int]:
    """Besag and Clifford's (1991) p-value, and the samples behind it, from whether each reached the observed value."""
    hits = np.flatnonzero(reached)
    if len(hits) >= ENOUGH:
        return ENOUGH / (hits[ENOUGH - 1] + 1), int(hits[ENOUGH - 1] + 1)
    return (len(hits) + 1) / (len(reached) + 1), len(reached)


def bootstrap_test(
    analysis: Analysis,
    features: Features,
    null: Partitions,
    statistic: float,
    most: int,
    generator: np.random.Generator,
) -> dict[str, float]:
    """Test the fit `null` against ``analysis.k`` components, on at most `most` samples from it."""
    assert null.simulate is not None, "a fit with a likelihood can be simulated"
    likelihoods = []

    def ratios(samples: Features, size: int) -> Floats:
        weights, seeds = np.repeat(analysis.everyone, size, axis=0), generator.integers(2**63, size=size)
        fits = (analysis.clusterer.fit(samples, weights, k, seeds) for k in (null.shares.shape[1], analysis.k))
        likelihoods.append(np.array([fit.log_likelihood for fit in fits]))
        return 2 * (likelihoods[-1][1] - likelihoods[-1][0])

    # The data's fits had a longer search than the samples' get. That must not count as evidence.
    observed = np.fmin(statistic, ratios(features, 1)[0])
    size, reached = len(batches(analysis, range(BATCH))[0]), list[bool]()
    while len(reached) < most and sum(reached) < ENOUGH:
        size = min(size, most - len(reached))
        reached += list(~(ratios(null.simulate(generator, size), size) < observed))  # A failed fit counts as reaching.
    p_value, samples = sequential_p_value(reached)
    failed = np.isnan(np.hstack(likelihoods))
    return {"lrt_p_value": p_value, "lrt_samples": samples, "n_fits": failed.size, "n_failed": failed.sum()}
