"""Partitions from which a mixture's climbs begin. All are ``[fit, start, subject]``, of the subjects with a weight."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import accumulate, product
from typing import NamedTuple

import numpy as np

from longstab._typing import Bools, Floats, Ints
from longstab.kernels.em import Evaluation
from longstab.kernels.lloyd import Lloyd
from longstab.kernels.samples import by_subject, gather, uniforms

PEELED = (0.01, 0.05)  # Shares of the subjects, those that a fit explains worst, that start as a class of their own.
SURE, CLEAR = 0.9, 0.95  # Classes are clear if the share CLEAR of the subjects have a probability above SURE.


def k_means(spaces: Sequence[Floats], weights: Floats, picks: Floats) -> Floats:
    """Between fitted curves k-means follows the widest direction. On whitened features it finds shapes that differ."""
    spaces, found = spaces[: picks.shape[1]], []
    for turn, space in enumerate(spaces):
        points = Lloyd(space, weights)
        found.append(points.iterate(points.seed(picks[:, turn :: len(spaces)]), 10, patience=0.01).labels)
    labels = np.empty((*picks.shape[:2], found[0].shape[2]))
    for turn, own in enumerate(found):
        labels[:, turn :: len(spaces)] = own
    return labels


class Ranking(NamedTuple):
    """Each subject's two likeliest classes, ``[fit, subject]``, and the probability of the first."""

    k: int
    first: Floats
    second: Floats
    certainty: Floats

    @classmethod
    def of(cls, posterior: Floats) -> Ranking:
        first, second, most, next_most = np.zeros((4, *posterior.shape[:2])) - 1
        for c, own in enumerate(np.ascontiguousarray(posterior.transpose(2, 0, 1))):  # Far quicker than `argmax`.
            second = np.where(own > most, first, np.where(own > next_most, c, second))
            first = np.where(own > most, c, first)
            most, next_most = np.maximum(most, own), np.maximum(next_most, np.minimum(most, own))
        return cls(posterior.shape[2], first, second, most)


class Moves:
    """Partitions that dissolve one class of a fit, and found it anew on the nearest neighbours of one subject.

    In turn, that is any subject with a twentieth to a half of the sample, and an outlying one, alone or with a few.
    k-means proposes neither a class inside another nor a tiny one, and most optima that it misses have one.
    """

    def __init__(self, whitened: Floats, weights: Floats, seeds: Ints) -> None:
        sample = gather(whitened, weights)
        self._seeds, self._counts = seeds, np.count_nonzero(weights, axis=1)
        self._points = by_subject(sample.values, sample.weights[0].size)
        squares = np.einsum("fnj,fnj->fn", self._points, self._points)
        drawn = sample.weights.reshape(squares.shape) > 0
        # No two keys are equal, so the quickest sort gives one order whatever the batch.
        keys = np.where(drawn, 1e-12 * np.arange(drawn.shape[1]) - np.log1p(squares).round(6), np.inf)
        self._outlying = np.argsort(keys)
        self._half_squares = np.where(drawn, squares / 2, np.inf)

    def _neighbours(self, fits: Ints, turns: Ints) -> Bools:
        chance = uniforms(self._seeds[fits], 2 * len(turns), start=2**40 + 2 * int(turns[0]))
        who, many, counts, rows = chance[:, ::2], chance[:, 1::2], self._counts[fits, None], fits[:, None]
        outlying = self._outlying[rows, ((1 + counts / 8) ** who).astype(int) - 1]
        centres = self._points[rows, np.where(turns % 2, outlying, (who * counts).astype(int))]
        sizes = np.where(turns % 2, (counts / 4) ** many**2, counts / 20 * 10**many)
        distances = self._half_squares[rows] - centres @ self._points[fits].mT  # But for a constant and a factor.
        radii = np.take_along_axis(np.sort(distances), np.maximum(sizes.astype(int) - 1, 0)[..., None], axis=2)
        return distances <= radii + 1e-9

    def of(self, ranking: Ranking, fits: Ints, turns: Ints) -> Floats:
        """The moves with these consecutive numbers, for some of the fits."""
        moved = 1.0 * ((turns + 1) // 2 % ranking.k)[:, None]
        others = np.where(ranking.first[:, None] == moved, ranking.second[:, None], ranking.first[:, None])
        return np.where(self._neighbours(fits, turns), moved, others)

    def clear(self, ranking: Ranking, fits: Ints) -> Bools:
        """Whether next to no subject's class is in doubt, and no class is small."""
        drawn, counts = np.isfinite(self._half_squares[fits]), self._counts[fits]
        smallest = np.min([np.count_nonzero(drawn & (ranking.first == c), axis=1) for c in range(ranking.k)], axis=0)
        sure = np.count_nonzero(drawn & (ranking.certainty > SURE), axis=1)
        return (sure >= CLEAR * counts) & (smallest * ranking.k >= counts / 3)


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
