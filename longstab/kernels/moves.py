"""New starts for a mixture, each made by moving one class of its best fit so far.

A move dissolves a class, whose members go to their second most likely one. The class is then formed anew from the
nearest neighbours of one subject. `mixture.starts.Moves` chooses the class, the subject and the number of neighbours.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

from longstab._typing import Floats, Ints
from longstab.kernels.jit import inlined, kernel
from longstab.kernels.samples import Blocks
from longstab.kernels.simd import LANES, filled, total, vectors, where_equal, where_less

TIED = 1e-9  # Squared distances that differ by less are equal.


class Proposals(NamedTuple):
    """The moves to make, for some fits of a batch. Subjects are counted among those with a weight."""

    fits: Ints  # row: its fit in the batch
    dissolved: Floats  # move: the class to dissolve
    centres: Ints  # row, move: the subject at the centre of the new class
    sizes: Floats  # row, move: how many neighbours it gets
    sure: float  # The probability above which a subject's class is beyond doubt.


@inlined
def _radius(distances: Any, n_blocks: int, size: float) -> float:
    """A bound that `size` of the ``distances[block]`` lie below. Where ties prevent that, the least that takes in more.

    It doubles the bound until that holds too many, and then bisects.
    """
    low, high, radius = 0.0, math.inf, 1.0
    while high - low > TIED and low < 1e9:
        inside = filled(0.0)
        for block in range(n_blocks):
            inside += where_less(distances[block], radius, 1.0, 0.0)
        if total(inside) == size:
            return radius
        low, high = (radius, high) if total(inside) < size else (low, radius)
        radius = 2 * low if high == math.inf else (low + high) / 2
    return radius


@kernel
def propose(sample: Blocks, posterior: Floats, moves: Proposals, work: Floats, labels: Floats, counts: Floats) -> None:
    """Write the partitions ``labels[row, move, block, lane]`` from the fits' ``posterior[row, block, class, lane]``.

    ``counts[row, k + 1]`` gets the number of members of each class before any move, and then the number of subjects
    whose class is beyond doubt. ``work[3, block, lane]`` is scratch space.
    """
    x, weights, chances = vectors(sample.values), vectors(sample.weights), vectors(posterior)
    found, scratch = vectors(labels), vectors(work)
    first, second, distances = scratch[0], scratch[1], scratch[2]
    k = counts.shape[1] - 1
    for row in range(len(labels)):
        fit, sure = moves.fits[row], filled(0.0)
        n_blocks = sample.n_blocks[fit]
        # Find each subject's most likely class, and its second most likely.
        for block in range(n_blocks):
            best = runner_up = most = next_most = filled(-1.0)
            for c in range(k):
                own = chances[row, block, c]
                runner_up = where_less(most, own, best, where_less(next_most, own, c, runner_up))
                next_most = where_less(most, own, most, where_less(next_most, own, own, next_most))
                best = where_less(most, own, c, best)
                most = where_less(most, own, own, most)
            first[block], second[block] = best, runner_up
            drawn = where_less(0.0, weights[fit, block], 1.0, 0.0)
            sure += where_less(moves.sure, most, drawn, 0.0)
            for c in range(k):
                counts[row, c] += total(where_equal(best, c, drawn))
        counts[row, k] = total(sure)

        for move in range(labels.shape[1]):
            centre, dissolved = moves.centres[row, move], moves.dissolved[move]
            for block in range(n_blocks):
                distance = where_less(0.0, weights[fit, block], 0.0, math.inf)  # Padding is nobody's neighbour.
                for j in range(x.shape[2]):
                    gap = x[fit, block, j] - sample.values[fit, centre // LANES, j, centre % LANES]
                    distance += gap * gap
                distances[block] = distance
            radius = _radius(distances, n_blocks, moves.sizes[row, move]) + 2 * TIED
            for block in range(n_blocks):
                other = first[block] + where_equal(first[block], dissolved, second[block] - dissolved)
                found[row, move, block] = where_less(distances[block], radius, dissolved, other)
