"""The terms of the variance of co-clustering, averaged over pairs of subjects.

C is the share of one method's replicates in which a pair shares a cluster. `factors` splits one pair's variance.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np

from longstab._typing import Bools, Floats, Ints
from longstab.statistics.agreement import disagreement, n_clusters
from longstab.statistics.factors import Factors
from longstab.statistics.pairs import Packed, PairDesign, dominates, weighted
from longstab.statistics.products import product_sums, row_sums

# Partners of each subject where pairs are sampled and have their own denominators.
MIN_PARTNERS = 128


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
