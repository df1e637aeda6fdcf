"""Sums of products of co-clustering over all partners, in time linear in the subjects.

For two label vectors u and v, the partners that share subject i's cluster in both number N[u_i, v_i], where N is
their cross-tabulation. Adding that over all pairs of replicates gives B² Σ_j C[m, i, j] C[m', i, j], exactly.
Several replicates are read as the base-k digits of one byte, so one pass over the subjects serves many such pairs.
"""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from longstab._typing import Floats, Ints
from longstab.kernels.jit import kernel


@kernel
def _add_shared(
    u: Ints, v: Ints, cells_u: Ints, cells_v: Ints, table: Ints, half: Ints, small: Ints, out: Ints
) -> None:
    """Add to each subject its shared partners, over all pairs of a replicate in byte u and one in byte v.

    ``cells[d, code]`` numbers the (replicate, cluster) that digit d of a code stands for. The scratch arrays come
    zeroed. The table of codes is summed down to the table of cells and spread back, one side at a time.
    """
    n_codes = len(table)
    for i in range(len(u)):
        table[u[i], v[i]] += 1
    for d in range(len(cells_u)):
        for x in range(n_codes):
            cell = cells_u[d, x]
            for y in range(n_codes):
                half[cell, y] += table[x, y]
    for cell in range(len(half)):
        for d in range(len(cells_v)):
            for y in range(n_codes):
                small[cell, cells_v[d, y]] += half[cell, y]
        for y in range(n_codes):
            total = 0
            for d in range(len(cells_v)):
                total += small[cell, cells_v[d, y]]
            half[cell, y] = total
    for x in range(n_codes):
        for y in range(n_codes):
            table[x, y] = 0
        for d in range(len(cells_u)):
            cell = cells_u[d, x]
            for y in range(n_codes):
                table[x, y] += half[cell, y]
    for i in range(len(u)):
        out[i] += table[u[i], v[i]]


def _digits_per_byte(k: int, n: int) -> int:
    """How many replicates to put in a byte. More mean fewer passes over the subjects, and larger tables."""
    fitting = [g for g in range(1, 9) if k**g <= 256]
    return min(fitting, key=lambda g: (4 * n + 10_000 + g * k ** (2 * g)) / g**2)


def _bytes(labels: Ints, k: int, g: int) -> Iterator[tuple[Ints, Ints]]:
    """For each g replicates of ``labels[replicate, subject]``: the subjects' codes, and ``cells[digit, code]``."""
    place = np.arange(g)[:, None]
    cells = (place * k + np.arange(k**g) // k**place % k).astype(np.uint8)
    for first in range(0, len(labels), g):
        block = labels[first : first + g]
        code = np.zeros(labels.shape[1], np.uint8)
        for row in block[::-1]:
            code *= k
            code += row.astype(np.uint8)
        yield code, cells[: len(block)]


def product_sums(labels: Ints, k: int) -> Iterator[tuple[int, int, Floats]]:
    """For each m ≤ m', every subject's Σ_j C[m, i, j] C[m', i, j] over the others."""
    _, n_replicates, n = labels.shape
    k = max(k, 2)
    g = _digits_per_byte(k, n)
    coded = [list(_bytes(each, k, g)) for each in labels]
    # A subject's count for two bytes is at most g² n, and narrow tables stay in the cache.
    dtype: type[np.integer] = np.int32 if g * g * n < 2**31 else np.int64
    shapes = (k**g, k**g), (g * k, k**g), (g * k, g * k)
    for m, first in enumerate(coded):
        for other, second in enumerate(coded[m:], m):
            once, twice = np.zeros((2, n), np.int64)
            for a, (u, cells_u) in enumerate(first):
                for b, (v, cells_v) in enumerate(second[: a + 1] if m == other else second):
                    table, half, small = (np.zeros(shape, dtype) for shape in shapes)
                    _add_shared(u, v, cells_u, cells_v, table, half, small, twice if m == other and b < a else once)
            yield m, other, (once + 2 * twice) / n_replicates**2 - 1


def row_sums(labels: Ints) -> Floats:
    """Every subject's Σ_j C[i, j] over the others, for one representation's labels (replicate, subject)."""
    total = np.zeros(labels.shape[1], np.int64)
    for row in labels:
        positions = row.astype(np.intp)
        total += np.bincount(positions).take(positions)
    return total / len(labels) - 1
