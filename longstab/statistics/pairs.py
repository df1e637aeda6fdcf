"""Co-clustering of chosen pairs of subjects.

Each binary digit of a subject's labels is packed over replicates into 64-bit words. Two subjects are together in the
replicates where no digit differs, so one population count does the work of 64 comparisons.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numba import types
from numba.extending import intrinsic

from longstab._typing import Bools, Floats, Ints
from longstab.kernels.jit import kernel
from longstab.statistics.agreement import as_rows

# Pairs worked on at once: few enough to stay in the processor's cache.
TILE = 16_384
# Up to this many subjects every pair is visited.
ALL_PAIRS_LIMIT = 5_000
SAMPLED_PAIRS = 2_000_000
# Terms closer than this are tied, so that rounding never decides which one dominates.
TIE = 1e-12


@intrinsic
def _popcount(context: Any, word: Any) -> Any:
    return types.int64(types.int64), lambda context, builder, signature, args: builder.ctpop(args[0])


@kernel
def _pack(labels: Ints, subjects: Ints, digit: int, words: Ints) -> None:
    """Set bit b % 64 of ``words[b // 64, i]`` to one binary digit of ``labels[b, subjects[i]]``."""
    for b in range(len(labels)):
        for i in range(len(subjects)):
            words[b >> 6, i] |= ((labels[b, np.uint64(subjects[i])] >> digit) & 1) << (b & 63)


@kernel
def _count(digits: Ints, seen: Ints, rows: Ints, starts: Ints, same: Ints, together: Ints) -> None:
    """Add up ``together[method, row, partner]`` for a `Tile`. `digits` and `seen` are as in `Packed`."""
    # Unsigned indices spare the test for negative ones, and so let the loops over partners vectorise.
    width = np.uint64(together.shape[2])
    for m in range(len(together)):
        for r in range(len(rows)):
            i, start = rows[r], np.uint64(starts[r])
            for w in range(len(seen)):
                own = seen[w, i]
                for c in range(width):
                    same[c] = own & seen[w, start + c]
                for d in range(digits.shape[1]):
                    own = ~digits[m, d, w, i]
                    for c in range(width):
                        same[c] &= own ^ digits[m, d, w, start + c]
                for c in range(width):
                    together[m, r, c] += _popcount(same[c])  # type: ignore[call-arg]


def pack(labels: Ints, subjects: Ints, n_digits: int = 1) -> Ints:
    """Words (digit, word, subject) for these subjects' labels (replicate, subject)."""
    words = np.zeros((n_digits, -(-len(labels) // 64), len(subjects)), np.int64)
    for digit in range(n_digits):
        _pack(as_rows(labels), np.require(subjects, np.int64, ["C", "W"]), digit, words[digit])
    return words


def pack_flags(flags: Bools) -> Ints:
    """Words (word, column) for booleans (replicate, column)."""
    return pack(flags.view(np.int8), np.arange(flags.shape[1]))[0]


@dataclass(frozen=True)
class Tile:
    """The pairs of each subject in ``rows`` with the ``width`` subjects from its entry in ``starts`` onward."""

    rows: Ints
    starts: Ints
    width: int

    @property
    def partners(self) -> Ints:
        return self.starts[:, None] + np.arange(self.width)


@dataclass(frozen=True)
class Packed:
    """The labels of some subjects, which tiles name by their position here."""

    digits: Ints  # representation, digit, word, subject
    seen: Ints  # word, subject: the replicates in which it is evaluated
    n_replicates: int | None  # None if that differs between pairs

    @classmethod
    def of(cls, labels: Ints, k: int, subjects: Ints, evaluated: Bools | None = None) -> Packed:
        digits = np.stack([pack(each, subjects, max(k - 1, 1).bit_length()) for each in labels])
        if evaluated is not None:
            return cls(digits, pack(evaluated.view(np.int8), subjects)[0], None)
        everyone = pack_flags(np.ones((labels.shape[1], 1), bool))
        return cls(digits, np.repeat(everyone, len(subjects), axis=1), labels.shape[1])

    def together(self, tile: Tile) -> Ints:
        """In how many evaluations each pair shares a cluster: (representation, row, partner)."""
        counts = np.zeros((len(self.digits), len(tile.rows), tile.width), np.int64)
        _count(self.digits, self.seen, tile.rows, tile.starts, np.empty(tile.width, np.int64), counts)
        return counts

    def evaluations(self, tile: Tile) -> Ints:
        """In how many replicates each pair is evaluated: (row, partner)."""
        if self.n_replicates is not None:
            return np.full((len(tile.rows), tile.width), self.n_replicates)
        return replace(self, digits=np.empty((1, 0, *self.seen.shape), np.int64)).together(tile)[0]

    def coclustering(self, tile: Tile) -> Floats:
        """C (representation, row, partner); NaN for a pair that is never evaluated."""
        with np.errstate(invalid="ignore"):
            return self.together(tile) / self.evaluations(tile)


def weighted(weights: Floats, values: Floats) -> Floats:
    """The weighted sum over the first axis."""
    return (weights @ values.reshape(len(values), -1)).reshape(values.shape[1:])


def dominates(sampling: Floats, other: Floats) -> Bools:
    """For each pair, whether another term exceeds the sampling term by more than rounding."""
    return other > sampling + TIE


def rectangle(n_rows: int, start: int, width: int) -> Iterator[Tile]:
    """Tiles that pair each of the first `n_rows` subjects with the `width` subjects from `start` on."""
    step = max(TILE // max(width, 1), 1)
    for first in range(0, n_rows, step):
        rows = np.arange(first, min(first + step, n_rows))
        yield Tile(rows, np.full(len(rows), start), width)


@dataclass(frozen=True)
class PairDesign:
    """All pairs, or a sample in which subjects stand in a random circle and each meets the next ``width``."""

    subjects: Ints
    width: int | None = None

    @classmethod
    def circle(cls, n: int, size: int, width: int) -> PairDesign:
        # The seed is fixed so that the statistics are a function of the labels alone.
        chosen = np.random.default_rng(0).choice(n, size, replace=False)
        return cls(np.append(chosen, chosen[:width]), width)

    @classmethod
    def of(cls, n: int, min_width: int = 1) -> PairDesign:
        if n <= ALL_PAIRS_LIMIT:
            return cls(np.arange(n))
        return cls.circle(n, n, min(max(-(-SAMPLED_PAIRS // n), min_width), (n - 1) // 2))

    def tiles(self) -> Iterator[Tile]:
        first, n = 0, len(self.subjects) - (self.width or 1)
        while first < n:
            width = self.width or n - first
            rows = np.arange(first, min(first + max(TILE // width, 1), n))
            yield Tile(rows, rows + 1 if self.width else np.full(len(rows), first + 1), width)
            first += len(rows)

    def denominators(self, packed: Packed, tile: Tile) -> Floats:
        """Each pair's evaluations, or infinity where it has none or is not in the design: its terms then vanish."""
        counts = packed.evaluations(tile).astype(float)
        if packed.n_replicates is None:
            counts[counts == 0] = np.inf
        if self.width is None:
            corner = counts[:, : len(tile.rows)]
            corner[np.tri(len(corner), corner.shape[1], -1, dtype=bool)] = np.inf
        return counts
