"""The parametric bootstrap likelihood-ratio test (McLachlan 1987), stopped early where it cannot reject."""

from __future__ import annotations

import numpy as np

from longstab._typing import Floats
from longstab.engine import Analysis, streams
from longstab.engine.runner import batches
from longstab.engine.streams import Entropy
from longstab.methods import Bound, Fit, Search

ENOUGH = 10  # Simulated statistics at least as large as the observed one.
BATCH = 16


def sequential_p_value(reached: list[bool]) -> tuple[float, int]:
    """Besag and Clifford's (1991) p-value, and the samples behind it, from whether each reached the observed value."""
    hits = np.flatnonzero(reached)
    if len(hits) >= ENOUGH:
        return ENOUGH / (hits[ENOUGH - 1] + 1), int(hits[ENOUGH - 1] + 1)
    return (len(hits) + 1) / (len(reached) + 1), len(reached)


def bootstrap_test(
    analysis: Analysis, bound: Bound, null: Fit, statistic: float, most: int, seed: Entropy
) -> dict[str, float]:
    """Test the fit `null` against ``analysis.k`` components, on at most `most` samples from it."""

    def likelihoods(samples: Bound, numbers: range) -> Floats:
        search = Search(streams.seeds(seed, streams.STARTS, numbers))
        return np.array([samples.fit(k, search).log_likelihood for k in (null.k, analysis.k)])

    # The data's fits had a longer search than the samples' get. That must not count as evidence.
    found = likelihoods(bound, range(1))
    observed, reached = np.fmin(statistic, 2 * (found[1, 0] - found[0, 0])), list[bool]()
    for batch in batches(analysis, range(1, most + 1), BATCH):
        samples = bound.simulated(null.parameters, [streams.generator(seed, streams.DRAWS, b) for b in batch])
        found = np.hstack([found, likelihoods(samples, batch)])
        reached = list(~(2 * (found[1, 1:] - found[0, 1:]) < observed))  # A failed fit counts as reaching.
        if sum(reached) >= ENOUGH:
            break
    p_value, n_samples = sequential_p_value(reached)
    failed = np.isnan(found[:, : 1 + n_samples])
    return {"lrt_p_value": p_value, "lrt_samples": n_samples, "n_fits": failed.size, "n_failed": failed.sum()}
