"""Weighted subjects, laid out for vector kernels.

Throughout the core, the first axis of an array runs over a batch of fits. It has length 1 where all fits share the
array, and no fit's result depends on the others in its batch.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from longstab._typing import Floats, Ints
from longstab.kernels.jit import kernel
from longstab.kernels.simd import LANES, lanes


class Sample(NamedTuple):
    """Subjects in blocks. Lanes past the last subject hold zeros, with weight 0."""

    values: Floats  # fit, block, variable, lane
    weights: Floats  # fit, block, lane
    n_blocks: Ints  # fit


@kernel
def _gather(values: Floats, weights: Floats, sample: Sample) -> None:
    for fit in range(len(weights)):
        source, place = fit % len(values), 0
        for subject in range(weights.shape[1]):
            if weights[fit, subject] > 0:
                block, lane = place // LANES, place % LANES
                sample.weights[fit, block, lane] = weights[fit, subject]
                for variable in range(values.shape[2]):
                    sample.values[fit, block, variable, lane] = values[source, subject, variable]
                place += 1
        sample.n_blocks[fit] = (place + LANES - 1) // LANES


def plain(array: Floats) -> Floats:
    """The array as the one type that kernels are compiled for: contiguous and writable."""
    return np.require(array, np.float64, ["C", "W"])


def gather(values: Floats, weights: Floats) -> Sample:
    """The subjects with a positive weight, from ``values[fit or 1, subject, variable]``."""
    if values.shape[1] != weights.shape[1]:
        raise ValueError(f"There are values for {values.shape[1]} subjects, and weights for {weights.shape[1]}.")
    size = int(np.count_nonzero(weights > 0, axis=1).max())
    n_fits, n_blocks = len(weights), -(-size // LANES)
    sample = Sample(lanes(n_fits, n_blocks, values.shape[2]), lanes(n_fits, n_blocks), np.zeros(n_fits, np.int64))
    _gather(plain(values), plain(weights), sample)
    return sample


def by_subject(blocks: Floats, n: int) -> Floats:
    """``[fit, block, variable, lane]`` as ``[fit, subject, variable]``."""
    n_fits, n_blocks, n_variables, _ = blocks.shape
    return blocks.swapaxes(2, 3).reshape(n_fits, n_blocks * LANES, n_variables)[:, :n]


def uniforms(seeds: Ints, size: int, start: int = 0) -> Floats:
    """For each seed, this stretch of its own stream of numbers in [0, 1): SplitMix64 (Steele, Lea and Flood 2014)."""
    z = seeds.astype(np.uint64)[:, None] + np.arange(start + 1, start + size + 1, dtype=np.uint64) * 0x9E3779B97F4A7C15
    z = (z ^ (z >> 30)) * 0xBF58476D1CE4E5B9
    z = (z ^ (z >> 27)) * 0x94D049BB133111EB
    return ((z ^ (z >> 31)) >> 11) * 2.0**-53
