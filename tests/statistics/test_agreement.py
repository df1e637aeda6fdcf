from itertools import permutations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import adjusted_rand_score, rand_score

from longstab.statistics import adjusted_rand, align, align_references, disagreement, jaccard, label_frequency

cases = given(seed=st.integers(0, 10**6), n=st.integers(2, 25), k=st.integers(1, 6))


def draw(seed, n, k):
    rng = np.random.default_rng(seed)
    return rng.integers(0, k, (6, n)), rng.integers(0, k, n), rng


@cases
def test_rand_indices_match_scikit_learn(seed, n, k):
    labels, reference, rng = draw(seed, n, k)
    assert adjusted_rand(labels, reference) == pytest.approx([adjusted_rand_score(reference, row) for row in labels])
    assert disagreement(labels, reference) == pytest.approx([1 - rand_score(reference, row) for row in labels])
    mask = rng.random(labels.shape) < 0.5
    expected = [
        adjusted_rand_score(reference[m], row[m]) if m.sum() > 1 else np.nan
        for row, m in zip(labels, mask, strict=True)
    ]
    assert adjusted_rand(labels, reference, mask) == pytest.approx(expected, nan_ok=True)


def test_ari_does_not_overflow_at_a_million_subjects():
    rng = np.random.default_rng(0)
    reference = rng.integers(0, 2, 10**6)
    labels = np.where(rng.random(10**6) < 0.1, 2, reference)
    assert adjusted_rand(labels, reference) == pytest.approx(adjusted_rand_score(reference, labels), rel=1e-12)


@cases
def test_jaccard_and_frequency_match_sets(seed, n, k):
    labels, reference, rng = draw(seed, n, k)
    mask = rng.random(labels.shape) < 0.6
    found = jaccard(labels, reference, mask, k)
    for b, c in np.ndindex(found.shape):
        own, others = (reference == c) & mask[b], [(labels[b] == d) & mask[b] for d in range(k)]
        best = max(np.sum(own & other) / np.sum(own | other) for other in others) if own.any() else np.nan
        assert found[b, c] == pytest.approx(best, nan_ok=True)
    for i, shares in enumerate(label_frequency(labels, k, mask)):
        seen = labels[mask[:, i], i]
        expected = np.bincount(seen, minlength=k) / len(seen) if len(seen) else [np.nan] * k
        assert shares == pytest.approx(expected, nan_ok=True)


@cases
def test_alignment_is_optimal_and_ignores_numbering(seed, n, k):
    labels, reference, rng = draw(seed, n, k)
    aligned, renumbered = labels.astype(np.int8), rng.permutation(k)[labels]
    old = align(aligned, reference, k)
    assert np.array_equal(np.take_along_axis(old, aligned, 1), labels)
    best = (np.array(list(permutations(range(k))))[:, labels] == reference).sum(axis=2).max(axis=0)
    assert np.array_equal((aligned == reference).sum(axis=1), best)
    align(renumbered, reference, k)
    assert np.array_equal(renumbered, aligned)
    assert np.all(align(aligned, reference, k) == np.arange(k))


def test_alike_references_agree_when_the_first_is_unrelated():
    first, second = [0, 0, 0, 0, 1, 1, 1, 1] * 3, [0, 0, 1, 1, 0, 0, 1, 1] * 3
    references = np.array([first, second, second])
    references[1, 2], references[2, 0] = 0, 1  # Each leans a little, and the other way, toward the first.
    align_references(references, 2)
    assert np.sum(references[1] == references[2]) == 22


@pytest.mark.parametrize("labels", [[0, -1], [0, 200], [0, 1, 1]])
def test_labels_that_would_run_out_of_bounds_are_refused(labels):
    with pytest.raises(ValueError, match="Labels"):
        adjusted_rand(np.array(labels), np.array([0, 1]))
