"""A batch of weighted samples, laid out in blocks of subjects for the vector kernels.

A sample is a row of ``weights[fit, subject]``, such as the counts of a bootstrap draw. Subjects of weight 0 are left
out of its blocks. No fit's result depends on the others in its batch.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from longstab._typing import Floats, Ints
from longstab.kernels.jit import kernel
from longstab.kernels.simd import LANES, lanes, short_loops


class Blocks(NamedTuple):
    """The subjects with a weight, in blocks. Lanes past the last subject hold zeros, with weight 0."""

    values: Floats  # fit, block, variable, lane
    weights: Floats  # fit, block, lane
    n_blocks: Ints  # fit


@kernel
def _select(weights: Floats, subjects: Ints, counts: Ints) -> None:
    """Write the subjects with a positive weight to the front of ``subjects[fit]``, and their number to `counts`."""
    for fit in range(len(weights)):
        count = 0
        for subject in range(weights.shape[1]):  # Without a branch, which a random draw would mislead.
            subjects[fit, count] = subject
            count += weights[fit, subject] > 0
        counts[fit] = count


@kernel
def _gather(values: Floats, subjects: Ints, counts: Ints, blocks: Floats) -> None:
    """Copy the first ``counts[fit or 1]`` of the ``subjects[fit or 1]`` from `values` into `blocks`."""
    short_loops()
    for fit in range(len(blocks)):
        source = values[fit % len(values)]
        sample = fit % len(counts)
        for block in range(blocks.shape[1]):
            n_left = counts[sample] - block * LANES
            for lane in range(LANES if n_left > LANES else n_left):
                row = source[subjects[sample, block * LANES + lane]]
                for variable in range(len(row)):
                    blocks[fit, block, variable, lane] = row[variable]


def plain(array: Floats) -> Floats:
    """The array as the one type that kernels are compiled for: float64, C-contiguous and writable."""
    return np.require(array, np.float64, ["C", "W"])


class Drawn:
    """Where the subjects with a positive ``weights[fit or 1, subject]`` lie in blocks.

    They keep their order, unless ``lengths[subject]`` gives their numbers of rows. A block of rows costs as much as its
    longest subject, so they are then sorted by length. Those with equal ``kinds[fit or 1, subject]`` have the same
    data, and then share one position, with the sum of their weights.

    ``order[fit or 1, position]`` says which subject lies at each position, counting only those with a weight, and
    ``lane[fit or 1, subject with a weight]`` is each one's position. Both are None if the subjects are not sorted.
    """

    def __init__(self, weights: Floats, lengths: Ints | None = None, kinds: Ints | None = None) -> None:
        if kinds is not None:
            shape = np.broadcast_shapes(weights.shape, kinds.shape)
            weights, kinds = np.broadcast_to(weights, shape), np.broadcast_to(kinds, shape)
        self._subjects = np.empty(weights.shape, np.int64)
        self._counts = np.empty(len(weights), np.int64)
        _select(plain(weights), self._subjects, self._counts)
        self.order: Ints | None = None
        self.lane: Ints | None = None
        if lengths is not None:
            weights = self._sort(weights, lengths, kinds)
        self.n_blocks = (self._counts + LANES - 1) // LANES  # fit or 1
        self._width = int(self.n_blocks.max())
        self.weights = self.blocks(weights[..., None])[:, :, 0]  # fit or 1, block, lane

    def _sort(self, weights: Floats, lengths: Ints, kinds: Ints | None) -> Floats:
        """Keep the first subject of each kind, and sort those by length. Returns the new `weights`."""
        order, lane = np.zeros((2, len(weights), math.ceil(self._counts.max() / LANES) * LANES), np.int64)
        merged = np.zeros(weights.shape)
        for fit, count in enumerate(self._counts):
            subjects = self._subjects[fit, :count]
            own = subjects if kinds is None else kinds[fit, subjects]
            _, firsts, kind = np.unique(own, return_index=True, return_inverse=True)
            by_length = np.lexsort((firsts, lengths[subjects[firsts]]))
            order[fit, : len(firsts)] = firsts[by_length]
            lane[fit, :count] = np.argsort(by_length)[kind]
            merged[fit, subjects[firsts]] = np.bincount(kind, weights[fit, subjects])
            subjects[: len(firsts)] = subjects[firsts[by_length]]
            self._counts[fit] = len(firsts)
        self.order, self.lane = order[:, : math.ceil(self._counts.max() / LANES) * LANES], lane
        return merged

    def blocks(self, values: Floats) -> Floats:
        """``values[fit or 1, subject, variable]`` as ``[fit or 1, block, variable, lane]``."""
        n_fits, n_subjects = len(self._subjects), len(self._subjects.T)
        if values.shape[1] != n_subjects:
            raise ValueError(f"There are values for {values.shape[1]} subjects, and weights for {n_subjects}.")
        blocks = lanes(max(n_fits, len(values)), self._width, values.shape[2])
        _gather(plain(values), self._subjects, self._counts, blocks)
        return blocks


def gather(values: Floats, weights: Floats) -> Blocks:
    """From ``values[fit or 1, subject, variable]``, the subjects with a positive ``weights[fit, subject]``."""
    drawn = Drawn(weights)
    return Blocks(drawn.blocks(values[: len(weights)]), drawn.weights, drawn.n_blocks)


def by_subject(blocks: Floats, n: int) -> Floats:
    """``[fit, block, variable, lane]`` as ``[fit, subject, variable]``, for the first n subjects."""
    n_fits, n_blocks, n_variables, _ = blocks.shape
    return blocks.swapaxes(1, 2).reshape(n_fits, n_variables, n_blocks * LANES).mT[:, :n]


def in_blocks(values: Floats) -> Floats:
    """The inverse of `by_subject`, for subjects that fill their blocks."""
    return plain(values.reshape(len(values), -1, LANES, values.shape[2]).swapaxes(2, 3))


def first_largest(values: Floats) -> Ints:
    """``values.argmax(axis=-1)`` as int8. NumPy's own is far slower along a short axis, such as that of classes."""
    largest = values.max(axis=-1)
    index = np.zeros(largest.shape, np.int8)
    comes_later = np.ones(largest.shape, bool)
    for column in np.moveaxis(values, -1, 0)[:-1]:
        comes_later &= column < largest
        index += comes_later
    return index


def uniforms(seeds: Ints, size: int, start: int = 0) -> Floats:
    """Random numbers ``[seed, size]`` in [0, 1), from position `start` of each seed's own stream.

    The generator is SplitMix64 (Steele, Lea and Flood 2014), which can jump to any position.
    """
    z = seeds.astype(np.uint64)[:, None] + np.arange(start + 1, start + size + 1, dtype=np.uint64) * 0x9E3779B97F4A7C15
    z = (z ^ (z >> 30)) * 0xBF58476D1CE4E5B9
    z = (z ^ (z >> 27)) * 0x94D049BB133111EB
    return ((z ^ (z >> 31)) >> 11) * 2.0**-53
