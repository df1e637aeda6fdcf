"""Weighted k-means by Lloyd's algorithm, with k-means++ seeding (Arthur and Vassilvitskii 2007).

It serves as a clusterer, and gives mixtures their first starts.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from longstab._typing import Floats
from longstab.kernels.jit import kernel
from longstab.kernels.samples import Blocks, gather
from longstab.kernels.simd import (
    LANES,
    add_product,
    clear,
    filled,
    lanes,
    running_sums,
    summed,
    total,
    vectors,
    where_equal,
    where_less,
)


class Solutions(NamedTuple):
    """Where k-means ended, from each start of each fit."""

    centres: Floats  # fit, start, cluster, feature
    labels: Floats  # fit, start, subject (inside the kernel: block, lane). Only subjects with a weight count.
    inertia: Floats  # fit, start: the weighted sum of squared distances to the centres
    moved: Floats  # fit, start: the weight that changed cluster in the last pass


@kernel
def _seed(sample: Blocks, picks: Floats, centres: Floats, nearest: Floats) -> None:
    """Write ``centres[fit, start, cluster, feature]``, using up the uniform numbers ``picks[fit, start, cluster]``.

    A subject becomes the next centre with a chance in proportion to its weight times its squared distance from the
    nearest centre so far. ``nearest[block, lane]`` is scratch space for that product.
    """
    x, weights, distances = vectors(sample.values), vectors(sample.weights), vectors(nearest)
    for fit in range(centres.shape[0]):
        n_blocks = sample.n_blocks[fit]
        for start in range(centres.shape[1]):
            for c in range(centres.shape[2]):
                mass = filled(0.0)
                for block in range(n_blocks):
                    distance = filled(0.0 if c else 1.0)
                    for j in range(x.shape[2] if c else 0):
                        gap = x[fit, block, j] - centres[fit, start, c - 1, j]
                        distance += gap * gap
                    distance *= weights[fit, block]
                    if c > 1:
                        distance = where_less(distance, distances[block], distance, distances[block])
                    distances[block] = distance
                    mass += distance
                # Walk along the cumulative sum, first by blocks and then by lanes.
                left = picks[fit, start, c] * total(mass)
                block = lane = 0
                while block < n_blocks - 1 and left > total(distances[block]):
                    left -= total(distances[block])
                    block += 1
                while lane < LANES - 1 and left > nearest[block, lane]:
                    left -= nearest[block, lane]
                    lane += 1
                for j in range(x.shape[2]):
                    centres[fit, start, c, j] = sample.values[fit, block, j, lane]


@kernel
def _iterate(sample: Blocks, max_passes: int, tolerance: float, solutions: Solutions, sums: Floats) -> None:
    """Move ``solutions.centres`` in place, and fill in the rest of `solutions`.

    `sums` has k × d running sums for the clusters' features, and then k for their weights.
    """
    x, weights = vectors(sample.values), vectors(sample.weights)
    centres, labels = solutions.centres, vectors(solutions.labels)
    k, d = centres.shape[2], centres.shape[3]
    for fit in range(centres.shape[0]):
        for start in range(centres.shape[1]):
            for count in range(max_passes):
                inertia = moved = size = filled(0.0)
                clear(sums)
                for block in range(sample.n_blocks[fit]):
                    weight = weights[fit, block]
                    least, label = filled(math.inf), filled(0.0)
                    for c in range(k):
                        distance = filled(0.0)
                        for j in range(d):
                            gap = x[fit, block, j] - centres[fit, start, c, j]
                            distance += gap * gap
                        label = where_less(distance, least, c, label)
                        least = where_less(distance, least, distance, least)
                    inertia += weight * least
                    size += weight
                    moved += weight - where_equal(label, labels[fit, start, block], weight)
                    labels[fit, start, block] = label
                    for c in range(k):
                        member = where_equal(label, c, weight)
                        add_product(sums, k * d + c, member, filled(1.0))
                        for j in range(d):
                            add_product(sums, c * d + j, member, x[fit, block, j])
                solutions.inertia[fit, start] = total(inertia)
                solutions.moved[fit, start] = total(moved)
                if count == max_passes - 1 or (count and total(moved) <= tolerance * total(size)):
                    break
                for c in range(k):
                    members = summed(sums, k * d + c)
                    for j in range(d if members else 0):  # An empty cluster keeps its centre.
                        centres[fit, start, c, j] = summed(sums, c * d + j) / members


class Lloyd:
    """k-means on the points ``values[fit or 1, subject, feature]`` with a positive ``weights[fit, subject]``."""

    def __init__(self, values: Floats, weights: Floats) -> None:
        self._sample = gather(values, weights)

    def seed(self, picks: Floats) -> Floats:
        """Starting centres ``[fit, start, cluster, feature]``, from uniform numbers ``picks[fit, start, cluster]``."""
        centres = np.empty((*picks.shape, self._sample.values.shape[2]))
        _seed(self._sample, np.ascontiguousarray(picks), centres, lanes(self._sample.weights.shape[1]))
        return centres

    def iterate(self, centres: Floats, max_passes: int, tolerance: float = 0.0) -> Solutions:
        """From ``centres[fit, start, cluster, feature]``, until at most the share `tolerance` of the weight moves.

        With one pass, it assigns the points to the given centres.
        """
        n_fits, n_starts, k, d = centres.shape
        if (n_fits, d) != (len(self._sample.values), self._sample.values.shape[2]):
            raise ValueError(f"Centres with {d} features do not suit data with {self._sample.values.shape[2]}.")
        labels = lanes(n_fits, n_starts, self._sample.weights.shape[1])
        found = Solutions(np.array(centres, np.float64, order="C"), labels, *np.zeros((2, n_fits, n_starts)))
        _iterate(self._sample, max_passes, tolerance, found, running_sums(k * (d + 1)))
        return found._replace(labels=labels.reshape(n_fits, n_starts, -1))
