"""The terms of a pair's variance, for methods that form a full grid of named factors.

Sampling is the variance within methods. Each set of factors has a share of the variance between them, as in an analysis
of variance, and that share is a sum of squared contrasts of the methods' co-clustering.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property, reduce

import numpy as np
from numpy.typing import ArrayLike

from longstab._typing import Floats
from longstab.statistics.pairs import weighted

SAMPLING, INTERACTION = "sampling", "interaction"
TINY = 1e-300


def _helmert(weights: Floats) -> Floats:
    """Weighted Helmert contrasts. The first row is the mean. Each other is a level less the mean of those before."""
    before = np.tril(np.tile(weights, (len(weights), 1)), -1)
    contrasts = np.eye(len(weights)) - before / np.maximum(before.sum(axis=1, keepdims=True), TINY)
    return np.vstack([weights, contrasts[1:]])


def _scales(weights: Floats) -> Floats:
    """With these factors, the squares of the contrasts sum to the weighted variance."""
    totals = np.cumsum(weights)
    return np.append(1, weights[1:] * totals[:-1] / np.maximum(totals[1:], TINY))


@dataclass(frozen=True, eq=False)
class Factors:
    """Each factor's weights, which sum to 1. Methods are numbered so that the last factor varies fastest."""

    levels: dict[str, Floats]

    @classmethod
    def of(cls, shape: tuple[int, ...], weights: ArrayLike | None, clusterer_weights: ArrayLike | None) -> Factors:
        """For a grid (representation) or (clusterer, representation). Weights are equal unless given."""
        given = {"clusterer": clusterer_weights, "representation": weights}
        each = zip(list(given)[-len(shape) :], shape, strict=True)
        return cls({f: np.full(n, 1 / n) if given[f] is None else np.asarray(given[f], float) for f, n in each})

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(map(len, self.levels.values()))

    @property
    def terms(self) -> tuple[str, ...]:
        return SAMPLING, *reversed(self.levels), *[INTERACTION] * (len(self.levels) > 1)

    @cached_property
    def weights(self) -> Floats:
        """Each method's weight: the product of its levels' weights."""
        return reduce(np.kron, self.levels.values())

    @cached_property
    def _contrasts(self) -> Floats:
        """The products of the factors' Helmert contrasts, without the grand mean: ``[contrast, method]``."""
        return reduce(np.kron, map(_helmert, self.levels.values()))[1:]

    @cached_property
    def _owners(self) -> Floats:
        """``[term, contrast]``: what the contrast's square counts towards each term after sampling."""
        varies = np.indices(self.shape).reshape(len(self.shape), -1)[::-1, 1:] > 0
        alone = varies.sum(axis=0) == 1
        scales = reduce(np.kron, map(_scales, self.levels.values()))[1:]
        return scales * np.vstack([varies & alone, ~alone])[: len(self.terms) - 1]

    @cached_property
    def forms(self) -> Floats:
        """``[term, method, method]``: each term after sampling is C′ Q C, and Q's rows sum to 0."""
        return np.einsum("tc,ca,cb->tab", self._owners, self._contrasts, self._contrasts)

    def split(self, coclustering: Floats) -> Floats:
        """Each pair's terms (term, ...), from C (method, ...)."""
        shares = coclustering.reshape(len(coclustering), -1)
        terms = np.empty((len(self.terms), shares.shape[1]))
        spread = shares * shares
        terms[0] = weighted(self.weights, np.subtract(shares, spread, out=spread))
        # Offsets from one method leave an exact zero where all agree.
        contrasts = self._contrasts[:, 1:] @ np.subtract(shares[1:], shares[0], out=spread[1:])
        np.matmul(self._owners, np.square(contrasts, out=contrasts), out=terms[1:])
        if len(shares) == 1:  # With no contrast to carry it, a pair that is never evaluated must still be NaN.
            terms[1:] = 0 * terms[0]
        return terms.reshape(len(terms), *coclustering.shape[1:])
