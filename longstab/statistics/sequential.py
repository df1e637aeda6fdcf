"""Monte Carlo p-values: corrected for having tried several representations, and stopped once they are settled."""

from __future__ import annotations

import numpy as np

from longstab._typing import Floats, Ints

LEVEL = 0.05
SHALLOW = 1.0  # A gap below this is no evidence, however rare, and should use up none of the level.
FEWEST_REACHING = 5  # A p-value that stops at so many has a Monte Carlo error of up to 45 % of its size.
FEWEST_MORE = 8  # Samples in a round.


class SequentialTest:
    """Besag and Clifford's (1991) test: of at most `most` samples, draw until `enough` reach the observed statistic.

    That many make the full run's p-value exceed the level, so stopping changes no decision. If it takes L samples,
    p = enough / L. That is valid wherever the count among a fixed number of samples is uniform, since p ≤ enough / L
    needs fewer than `enough` among the first L − 1. Several statistics may be counted at once, each to its own L.
    """

    def __init__(self, most: int) -> None:
        self.most, self.enough = most, max(FEWEST_REACHING, -(-(most + 1) // round(1 / LEVEL)))
        self.counts: list[Ints] = []  # For each t from 1: how many of the first t samples reach it.

    def next_size(self) -> int:
        """The number of samples to have after the next round; those in hand if it is over. No result depends on it."""
        size = len(self.counts)
        if not size:
            return min(max(self.enough, FEWEST_MORE), self.most)
        if (count := int(np.max(self.counts, axis=0).min())) >= self.enough:
            return size
        return min(max(size * self.enough // (count + 1), size + FEWEST_MORE), self.most)

    @property
    def n_samples(self) -> Ints:
        settled = np.greater_equal(self.counts, self.enough)
        return np.where(settled.any(axis=0), settled.argmax(axis=0) + 1, len(settled))

    @property
    def p_value(self) -> Floats:
        settled = np.max(self.counts, axis=0) >= self.enough
        return np.where(settled, self.enough / self.n_samples, (self.counts[-1] + 1) / (len(self.counts) + 1))


def p_values(observed: Floats, controls: Floats) -> Floats:
    """Single-step min-p adjusted p-values (Westfall and Young), one for each representation."""
    return (1 + n_reaching(observed, controls)) / (len(controls) + 1)


def n_reaching(observed: Floats, controls: Floats) -> Ints:
    """For each representation's gap, the number of control panels that are at least as extreme.

    ``observed[..., representation]`` is pooled with ``controls[panel, representation]``. Each gap is ranked within
    its representation, whose null distribution is its own, with equal ranks ordered by the gap itself and
    shallow gaps ranked after all others; a panel counts by its best-ranked gap. The rule treats all panels alike, so
    the least count is uniform if the data come from the controls' population.
    """
    size = len(controls) + 1
    ordered = np.sort(controls, axis=0).T

    def exceeding(gaps: Floats) -> Ints:
        """How many controls reach each gap."""
        places = [np.searchsorted(own, gaps[..., column]) for column, own in enumerate(ordered)]
        return len(controls) - np.stack(places, axis=-1)

    def extremity(gaps: Floats, rank: Ints) -> Floats:
        """Lower is more extreme; the fraction only breaks ties."""
        return rank + size * (gaps < SHALLOW) + 1 / (2 + gaps)

    own = extremity(observed, exceeding(observed) + 1)
    others = extremity(controls, exceeding(controls) + (observed[..., None, :] >= controls)).min(axis=-1)
    return np.sum(others[..., None, :] <= own[..., None], axis=-1)
