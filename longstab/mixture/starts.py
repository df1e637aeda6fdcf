"""Partitions from which a mixture's EM runs begin. All are ``[fit, start, subject]``, of the subjects with a weight."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import accumulate, product

import numpy as np

from longstab._typing import Bools, Floats, Ints
from longstab.kernels.em import Evaluation
from longstab.kernels.lloyd import Lloyd
from longstab.kernels.moves import Proposals, propose
from longstab.kernels.samples import gather, in_blocks, uniforms
from longstab.kernels.simd import lanes

PEELED = (0.01, 0.05)  # Shares of the subjects, those that a fit explains worst, that start as a class of their own.
SURE, CLEAR = 0.9, 0.95  # Classes are clear if the share CLEAR of the subjects have a probability above SURE.


def k_means(spaces: Sequence[Floats], weights: Floats, picks: Floats) -> Floats:
    """Between fitted curves k-means follows the widest direction. On whitened features it finds shapes that differ."""
    spaces, found = spaces[: picks.shape[1]], []
    for turn, space in enumerate(spaces):
        points = Lloyd(space, weights)
        found.append(points.iterate(points.seed(picks[:, turn :: len(spaces)]), 10, tolerance=0.01).labels)
    labels = np.empty((*picks.shape[:2], found[0].shape[2]))
    for turn, own in enumerate(found):
        labels[:, turn :: len(spaces)] = own
    return labels


class Moves:
    """Partitions that dissolve one class of a fit, and found it anew on the nearest neighbours of one subject.

    In turn, that is any subject with a twentieth to a half of the sample, and an outlying one, alone or with a few.
    k-means proposes neither a class inside another nor a tiny one, and most optima that it misses have one.
    """

    def __init__(self, whitened: Floats, weights: Floats, seeds: Ints) -> None:
        self._sample, self._seeds, self._counts = gather(whitened, weights), seeds, np.count_nonzero(weights, axis=1)
        squares = np.einsum("fbjl,fbjl->fbl", self._sample.values, self._sample.values).reshape(len(weights), -1)
        drawn = self._sample.weights.reshape(squares.shape) > 0
        # No two keys are equal, so the quickest sort gives one order whatever the batch.
        keys = np.where(drawn, 1e-12 * np.arange(drawn.shape[1]) - np.log1p(squares).round(6), np.inf)
        self._outlying = np.argsort(keys)

    def of(self, posterior: Floats, fits: Ints, turns: Ints) -> tuple[Floats, Bools]:
        """For some of the fits, with their ``posterior[fit, subject]``: the moves with these consecutive numbers.

        Also whether their classes are clear: next to no subject's class is in doubt, and no class is small.
        """
        chance = uniforms(self._seeds[fits], 2 * len(turns), start=2**40 + 2 * int(turns[0]))
        who, many, counts, k = chance[:, ::2], chance[:, 1::2], self._counts[fits, None], posterior.shape[2]
        outlying = self._outlying[fits[:, None], ((1 + counts / 8) ** who).astype(int) - 1]
        centres = np.where(turns % 2, outlying, (who * counts).astype(int))
        sizes = np.where(turns % 2, (counts / 4) ** many**2, counts / 20 * 10**many)
        moves = Proposals(fits, 1.0 * ((turns + 1) // 2 % k), centres, np.maximum(np.floor(sizes), 1), SURE)
        n_blocks = self._sample.weights.shape[1]
        labels, members = lanes(len(fits), len(turns), n_blocks), np.zeros((len(fits), k + 1))
        propose(self._sample, in_blocks(posterior), moves, lanes(3, n_blocks), labels, members)
        clear = (members[:, k:] >= CLEAR * counts) & (members[:, :k] * k >= counts / 3)
        return labels.reshape(*labels.shape[:2], -1), clear.all(axis=1)


def shaken(posterior: Floats, seeds: Ints, n_starts: int) -> Floats:
    """Partitions drawn from one fit's posterior at rising temperatures: the doubtful subjects move first."""
    chance = uniforms(seeds, n_starts * posterior.shape[1], start=2**48).reshape(len(seeds), n_starts, -1)
    coldness = 1 / np.geomspace(1, 100, n_starts)[:, None]
    ends = list(accumulate(np.exp(coldness * each[:, None]) for each in np.log(posterior + 1e-300).transpose(2, 0, 1)))
    chance *= ends.pop()
    return sum((1.0 * (chance > end) for end in ends), np.zeros(chance.shape))


def splits(smaller: Evaluation, spaces: Sequence[Floats], weights: Floats) -> Floats:
    """Partitions that add a class to one smaller fit: half of one of its own, or the subjects that it fits worst."""
    drawn, last = weights[0] > 0, smaller.posterior.shape[2]
    labels = smaller.posterior[0, drawn].argmax(axis=1)
    rank = np.argsort(np.argsort(smaller.log_density[0, drawn].round(9)))
    moved = [rank < max(2, share * len(rank)) for share in PEELED]
    for space, c in product(spaces, np.unique(labels)):
        deviations = (labels == c)[:, None] * (space[0, drawn] - space[0, drawn][labels == c].mean(axis=0))
        along = deviations @ np.linalg.eigh(deviations.T @ deviations)[1][:, -1]
        moved.append(along * np.sign(np.sum(along**3)) > 0)
    return np.where(moved, last, labels)[None].astype(float)
