"""The terms of the variance of co-clustering, averaged over pairs of subjects.

For two label vectors u and v, the partners that share subject i's cluster in both number N[u_i, v_i], where N is
their cross-tabulation. Adding that over all pairs of replicates gives B² Σ_j C[m, i, j] C[m', i, j], exactly.
Several replicates are read as the base-k digits of one byte, so one pass over the subjects serves many such pairs.

C is the share of one method's replicates in which a pair shares a cluster. `factors` splits one pair's variance.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np

from longstab._typing import Bools, Floats, Ints
from longstab.kernels.jit import kernel
from longstab.statistics.agreement import disagreement, n_clusters
from longstab.statistics.factors import Factors
from longstab.statistics.pairs import Packed, PairDesign, dominates, weighted

# Partners of each subject where pairs are sampled and have their own denominators.
MIN_PARTNERS = 128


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


@dataclass(frozen=True)
class Decomposition:
    """Means over the pairs that are evaluated. Arrays run over `terms`, or over those after the first, sampling."""

    terms: tuple[str, ...]
    means: Floats  # term
    dominant: Floats  # later term: the share of pairs in which it exceeds sampling
    bias: Floats  # later term: what a finite number of replicates adds to it
    by_subject: Floats  # term, subject
    first: Floats  # method: the mean of C
    second: Floats  # method, method: the mean of C C'
    n_pairs: int  # visited and evaluated
    unevaluated_fraction: float
    pair_errors: Floats  # Of `means` and then `dominant`, from the sampling of pairs; 0 for those that are exact.

    def __getitem__(self, term: str) -> float:
        return float(self.means[self.terms.index(term)])

    @property
    def sampling(self) -> float:
        return self["sampling"]

    @property
    def representation(self) -> float:
        return self["representation"]

    @property
    def dominant_fraction(self) -> float:
        """The share of pairs in which the representation term exceeds sampling."""
        return float(self.dominant[0])

    @property
    def between_sampling(self) -> Floats:
        """``[method, method]``: the sampling term for those two alone, weighted equally."""
        own = np.maximum(self.first - np.diag(self.second), 0)
        return (own[:, None] + own) / 2

    @property
    def between_methods(self) -> Floats:
        """``[method, method]``: the variance between those two alone, weighted equally."""
        squares = np.diag(self.second)
        return np.maximum(squares[:, None] + squares - 2 * self.second, 0) / 4


def decompose(
    labels: Ints, weights: Floats | None = None, evaluated: Bools | None = None, clusterer_weights: Floats | None = None
) -> Decomposition:
    """Split the instability of labels ([clusterer,] representation, replicate, subject), which need no alignment.

    Examples
    --------
    >>> labels = np.array([[[0, 0], [0, 0]], [[0, 1], [1, 0]]])
    >>> terms = decompose(labels)
    >>> terms.sampling, terms.representation, terms.dominant_fraction
    (0.0, 0.25, 1.0)
    >>> crossed = decompose(np.array([labels, labels[::-1]]))
    >>> crossed.terms, crossed.means.tolist()
    (('sampling', 'representation', 'clusterer', 'interaction'), [0.0, 0.0, 0.0, 0.25])
    """
    factors, (n_replicates, n) = Factors.of(labels.shape[:-2], weights, clusterer_weights), labels.shape[-2:]
    labels, k = labels.reshape(-1, n_replicates, n), n_clusters(labels)
    design = PairDesign.of(n, 1 if evaluated is None else MIN_PARTNERS)
    found = _visit(Packed.of(labels, k, design.subjects, evaluated), design, factors, n)
    if evaluated is not None:
        return found
    if design.width:
        found = _exact(found, labels, k, factors)
    if n_replicates == 1:
        return found
    # For values of 0 and 1, S′ Q S is minus the sum of Q over the couples that disagree.
    within_replicates = -sum(
        factors.forms[:, a, b] * disagreement(labels[a], labels[b]).mean()
        for a, b in combinations(range(len(labels)), 2)
    )
    return replace(found, bias=np.maximum((within_replicates - found.means[1:]) / (n_replicates - 1), 0))


def _visit(packed: Packed, design: PairDesign, factors: Factors, n: int) -> Decomposition:
    """Average over the design's pairs, tile by tile. The bias is left out unless pairs have their own counts."""
    n_methods, n_terms = len(factors.weights), len(factors.terms)
    couples = np.array(list(combinations(range(n_methods), 2)) if packed.n_replicates is None else [], int)
    couples = couples.reshape(-1, 2)
    # The partition into the cells of two partitions has the digits of both.
    joint = replace(packed, digits=packed.digits[couples].reshape(-1, 2 * packed.digits.shape[1], *packed.seen.shape))
    own_forms, joint_forms = np.einsum("taa->ta", factors.forms), 2 * factors.forms[:, *couples.T]
    by_subject, squares = np.zeros((n_terms + 1, n)), np.zeros(n_terms)
    first, second = np.zeros(n_methods), np.zeros((n_methods, n_methods))
    n_dominant, n_repeated, bias = np.zeros(n_terms - 1), 0, np.zeros(n_terms - 1)
    for tile in design.tiles():
        counts = design.denominators(packed, tile)
        shares = packed.together(tile) / counts
        terms = factors.split(shares)
        for total, values in zip(by_subject, (*terms, counts < np.inf), strict=True):
            total[design.subjects[tile.rows]] += values.sum(axis=1)
            if not design.width:
                total[tile.starts[0] :] += values.sum(axis=0)
        flat = shares.reshape(n_methods, -1)
        first += flat.sum(axis=1)
        second += [flat @ row for row in flat]
        squares += [np.vdot(term, term) for term in terms]
        n_dominant += [np.count_nonzero(dominates(terms[0], term)) for term in terms[1:]]
        if packed.n_replicates is None:
            repeated = (counts > 1) & (counts < np.inf)
            both = joint.together(tile)[:, repeated] / counts[repeated]
            within = own_forms @ shares[:, repeated] + joint_forms @ both
            bias += (within - terms[1:, repeated]) @ (1 / (counts[repeated] - 1))
            n_repeated += int(np.count_nonzero(repeated))

    *totals, n_pairs = by_subject.sum(axis=1) / (1 if design.width else 2)
    with np.errstate(invalid="ignore"):
        means = np.append(totals, n_dominant) / n_pairs
        variances = np.maximum(np.append(squares, n_dominant) / n_pairs - means**2, 0)
        return Decomposition(
            terms=factors.terms,
            means=means[:n_terms],
            dominant=means[n_terms:],
            bias=np.maximum(bias / n_repeated, 0),
            by_subject=by_subject[:-1] / by_subject[-1],
            first=first / n_pairs,
            second=second / n_pairs,
            n_pairs=int(n_pairs),
            unevaluated_fraction=float(1 - n_pairs / (n * (design.width or (n - 1) / 2))),
            pair_errors=np.sqrt(variances / n_pairs) if design.width else np.zeros(len(means)),
        )


def _exact(sampled: Decomposition, labels: Ints, k: int, factors: Factors) -> Decomposition:
    """Replace all but the dominant fractions by means over every pair."""
    n, n_terms = labels.shape[2], len(factors.terms)
    # Time grows with the square of the methods, so those with the same labels are taken once.
    alike = [next(a for a, other in enumerate(labels) if np.array_equal(other, own)) for own in labels]
    distinct, place = np.unique(alike, return_inverse=True)
    labels = labels if len(distinct) == len(labels) else labels[distinct]
    merged = np.eye(len(distinct))[place]
    weights, forms = weighted(factors.weights, merged), merged.T @ factors.forms @ merged

    terms, first, second = np.zeros((n_terms, n)), np.zeros(len(labels)), np.zeros((len(labels), len(labels)))
    for a, b, products in product_sums(labels, k):
        second[a, b] = second[b, a] = products.mean()
        if a == b:
            sums = row_sums(labels[a])
            first[a] = sums.mean()
            terms[0] += weights[a] * (sums - products)
        terms[1:] += (1 if a == b else 2) * forms[:, a, b, None] * products
    terms = np.maximum(terms, 0) / (n - 1)
    return replace(
        sampled,
        means=terms.mean(axis=1),
        by_subject=terms,
        first=first[place] / (n - 1),
        second=second[np.ix_(place, place)] / (n - 1),
        pair_errors=np.append(np.zeros(n_terms), sampled.pair_errors[n_terms:]),
    )


def pac(labels: Ints, low: float = 0.1, high: float = 0.9, evaluated: Bools | None = None) -> float:
    """The proportion of ambiguous clustering: the share of pairs with low < C < high.

    ``labels`` are one representation's (replicate, subject). Above 5,000 subjects the pairs are sampled.

    Examples
    --------
    >>> pac(np.array([[0, 0, 1, 1], [0, 0, 0, 1]]))
    0.5
    """
    design = PairDesign.of(labels.shape[1])
    packed = Packed.of(labels[None], n_clusters(labels), design.subjects, evaluated)
    n_ambiguous = n_pairs = 0
    for tile in design.tiles():
        counts = design.denominators(packed, tile)
        shares, visited = packed.together(tile)[0] / counts, counts < np.inf
        n_ambiguous += int(np.count_nonzero((shares > low) & (shares < high) & visited))
        n_pairs += int(np.count_nonzero(visited))
    return n_ambiguous / n_pairs if n_pairs else np.nan
