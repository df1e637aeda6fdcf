"""Weighted subjects, laid out for vector kernels.

Throughout the core, the first axis of an array runs over a batch of fits. It has length 1 where all fits share the
array, and no fit's result depends on the others in its batch.
"""

from __future__ import annotations

from functools import cached_property
from typing import NamedTuple

import numpy as np

from longstab._typing import Floats, Ints
from longstab.kernels.jit import kernel
from longstab.kernels.simd import LANES, lanes


class Blocks(NamedTuple):
    """Subjects in blocks. Lanes past the last subject hold zeros, with weight 0."""

    values: Floats  # fit, block, variable, lane
    weights: Floats  # fit, block, lane
    n_blocks: Ints  # fit


@kernel
def _select(weights: Floats, subjects: Ints, counts: Ints) -> None:
    for fit in range(len(weights)):
        count = 0
        for subject in range(weights.shape[1]):  # Without a branch, which a random draw would mislead.
            subjects[fit, count] = subject
            count += weights[fit, subject] > 0
        counts[fit] = count


@kernel
def _gather(values: Floats, subjects: Ints, counts: Ints, blocks: Floats) -> None:
    for fit in range(len(blocks)):
        source, draw = fit % len(values), fit % len(counts)
        for place in range(counts[draw]):
            for variable in range(values.shape[2]):
                blocks[fit, place // LANES, variable, place % LANES] = values[source, subjects[draw, place], variable]


def plain(array: Floats) -> Floats:
    """The array as the one type that kernels are compiled for: contiguous and writable."""
    return np.require(array, np.float64, ["C", "W"])


class Drawn:
    """The subjects to whom ``weights[fit or 1, subject]`` gives a weight.

    A block of rows costs as much as its longest subject. Given their `lengths`, subjects are laid out shortest first,
    and ``order[fit or 1]`` says which of them, counted in their own order, is in each lane.
    """

    def __init__(self, weights: Floats, lengths: Ints | None = None) -> None:
        self._subjects, self._counts = np.empty(weights.shape, np.int64), np.empty(len(weights), np.int64)
        _select(plain(weights), self._subjects, self._counts)
        self.n_blocks = (self._counts + LANES - 1) // LANES  # fit or 1
        self._width = int(self.n_blocks.max())
        self.order = None if lengths is None else self._sort(lengths)
        self.weights = self.blocks(weights[..., None])[:, :, 0]  # fit or 1, block, lane

    def _sort(self, lengths: Ints) -> Ints:
        keys = np.full((len(self._counts), self._width * LANES), np.inf)
        for subjects, count, own in zip(self._subjects, self._counts, keys, strict=True):
            own[:count] = lengths[subjects[:count]]
            subjects[:count] = subjects[np.argsort(own[:count], kind="stable")]
        return np.argsort(keys, kind="stable")

    @cached_property
    def lane(self) -> Ints:
        """The inverse of `order`."""
        return np.argsort(np.asarray(self.order))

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
    """``[fit, block, variable, lane]`` as ``[fit, subject, variable]``. In memory, each variable stays together."""
    n_fits, n_blocks, n_variables, _ = blocks.shape
    return blocks.swapaxes(1, 2).reshape(n_fits, n_variables, n_blocks * LANES).mT[:, :n]


def in_blocks(values: Floats) -> Floats:
    """The inverse of `by_subject`, for subjects that fill their blocks."""
    return plain(values.reshape(len(values), -1, LANES, values.shape[2]).swapaxes(2, 3))


def first_largest(values: Floats) -> Ints:
    """``values.argmax(axis=-1)`` as bytes. Along an axis of classes, that is far slower."""
    most, places, beyond = values.max(axis=-1), np.zeros(values.shape[:-1], np.int8), np.ones(values.shape[:-1], bool)
    for own in np.moveaxis(values, -1, 0)[:-1]:
        beyond &= own < most
        places += beyond
    return places


def uniforms(seeds: Ints, size: int, start: int = 0) -> Floats:
    """For each seed, this stretch of its own stream of numbers in [0, 1): SplitMix64 (Steele, Lea and Flood 2014)."""
    z = seeds.astype(np.uint64)[:, None] + np.arange(start + 1, start + size + 1, dtype=np.uint64) * 0x9E3779B97F4A7C15
    z = (z ^ (z >> 30)) * 0xBF58476D1CE4E5B9
    z = (z ^ (z >> 27)) * 0x94D049BB133111EB
    return ((z ^ (z >> 31)) >> 11) * 2.0**-53
