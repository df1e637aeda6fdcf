"""The sampling and representation terms, averaged over pairs."""

from __future__ import annotations

from dataclasses import dataclass, replace
from itertools import combinations
from typing import Any

import numpy as np

from longstab._typing import Bools, Floats, Ints
from longstab.statistics.agreement import disagreement, n_clusters
from longstab.statistics.pairs import Packed, PairDesign, dominates, pair_terms, weighted
from longstab.statistics.products import product_sums, row_sums

# Partners of each subject where pairs are sampled and have their own denominators.
MIN_PARTNERS = 128


@dataclass(frozen=True)
class Decomposition:
    """Means over the pairs that are evaluated. ``pair_errors`` are zero for the means that are exact."""

    sampling: float
    representation: float
    dominant_fraction: float
    representation_bias: float
    subject_sampling: Floats  # subject
    subject_representation: Floats  # subject
    between_sampling: Floats  # representation, representation: the means for those two alone, weighted equally
    between_representation: Floats
    n_pairs: int  # visited and evaluated
    unevaluated_fraction: float
    pair_errors: Floats  # standard errors of the first three fields from the sampling of pairs


def decompose(labels: Ints, weights: Floats | None = None, evaluated: Bools | None = None) -> Decomposition:
    """Split the instability of labels (representation, replicate, subject), which need no alignment.

    Examples
    --------
    >>> terms = decompose(np.array([[[0, 0], [0, 0]], [[0, 1], [1, 0]]]))
    >>> terms.sampling, terms.representation, terms.dominant_fraction
    (0.0, 0.25, 1.0)
    """
    n_representations, n_replicates, n = labels.shape
    weights = np.full(n_representations, 1 / n_representations) if weights is None else np.asarray(weights, float)
    k = n_clusters(labels)
    design = PairDesign.of(n, 1 if evaluated is None else MIN_PARTNERS)
    terms = _visit(Packed.of(labels, k, design.subjects, evaluated), design, weights, n)
    if evaluated is not None:
        return terms
    if design.width:
        terms = _exact(terms, labels, k, weights)
    within_replicates = sum(
        weights[a] * weights[b] * disagreement(labels[a], labels[b]).mean()
        for a, b in combinations(range(n_representations), 2)
    )
    bias = (within_replicates - terms.representation) / (n_replicates - 1) if n_replicates > 1 else np.nan
    return replace(terms, representation_bias=float(np.maximum(bias, 0)))


def _between(first: Floats, second: Floats) -> dict[str, Any]:
    """The means for each two representations, from the means of C and of C C'."""
    squares = np.diag(second)
    own = np.maximum(first - squares, 0)
    return {
        "between_sampling": (own[:, None] + own) / 2,
        "between_representation": np.maximum(squares[:, None] + squares - 2 * second, 0) / 4,
    }


def _visit(packed: Packed, design: PairDesign, weights: Floats, n: int) -> Decomposition:
    """Average over the design's pairs, tile by tile. The bias is left out unless pairs have their own counts."""
    couples = list(combinations(range(len(weights)), 2)) if packed.n_replicates is None else []
    # The partition into the cells of two partitions has the digits of both.
    doubled = packed.digits[np.array(couples, int)].reshape(-1, 2 * packed.digits.shape[1], *packed.seen.shape)
    joint = replace(packed, digits=doubled)
    by_subject, squares = np.zeros((3, n)), np.zeros(2)
    first, second = np.zeros(len(weights)), np.zeros((len(weights), len(weights)))
    n_dominant, n_repeated, bias = 0, 0, 0.0
    for tile in design.tiles():
        counts = design.denominators(packed, tile)
        shares = packed.together(tile) / counts
        sampling, representation = pair_terms(shares, weights)
        for total, values in zip(by_subject, (sampling, representation, counts < np.inf), strict=True):
            total[design.subjects[tile.rows]] += values.sum(axis=1)
            if not design.width:
                total[tile.starts[0] :] += values.sum(axis=0)
        flat = shares.reshape(len(weights), -1)
        first += flat.sum(axis=1)
        second += [flat @ row for row in flat]
        squares += np.vdot(sampling, sampling), np.vdot(representation, representation)
        n_dominant += int(np.count_nonzero(dominates(sampling, representation)))
        if packed.n_replicates is None:
            within = weighted(weights * (1 - weights), shares)
            for (a, b), both in zip(couples, joint.together(tile), strict=True):
                within -= 2 * weights[a] * weights[b] * both / counts
            repeated = (counts > 1) & (counts < np.inf)
            bias += np.sum((within - representation)[repeated] / (counts[repeated] - 1))
            n_repeated += int(np.count_nonzero(repeated))

    totals = by_subject.sum(axis=1) / (1 if design.width else 2)
    n_pairs = totals[2]
    with np.errstate(invalid="ignore"):
        means = np.append(totals[:2], n_dominant) / n_pairs
        variances = np.maximum(np.append(squares, n_dominant) / n_pairs - means**2, 0)
        return Decomposition(
            sampling=float(means[0]),
            representation=float(means[1]),
            dominant_fraction=float(means[2]),
            representation_bias=max(float(bias) / n_repeated, 0.0) if n_repeated else np.nan,
            subject_sampling=by_subject[0] / by_subject[2],
            subject_representation=by_subject[1] / by_subject[2],
            **_between(first / n_pairs, second / n_pairs),
            n_pairs=int(n_pairs),
            unevaluated_fraction=float(1 - n_pairs / (n * (design.width or (n - 1) / 2))),
            pair_errors=np.sqrt(variances / n_pairs) if design.width else np.zeros(3),
        )


def _exact(sampled: Decomposition, labels: Ints, k: int, weights: Floats) -> Decomposition:
    """Replace all but the dominant fraction by means over every pair."""
    n = labels.shape[2]
    sampling, representation = np.zeros((2, n))
    first, second = np.zeros(len(weights)), np.zeros((len(weights), len(weights)))
    for a, b, products in product_sums(labels, k):
        second[a, b] = second[b, a] = products.mean()
        if a == b:
            sums = row_sums(labels[a])
            first[a] = sums.mean()
            sampling += weights[a] * (sums - products)
        representation += weights[a] * ((1 - weights[a]) if a == b else -2 * weights[b]) * products
    sampling, representation = np.maximum(sampling, 0) / (n - 1), np.maximum(representation, 0) / (n - 1)
    return replace(
        sampled,
        sampling=float(sampling.mean()),
        representation=float(representation.mean()),
        subject_sampling=sampling,
        subject_representation=representation,
        pair_errors=sampled.pair_errors * [0, 0, 1],
        **_between(first / (n - 1), second / (n - 1)),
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
