from itertools import combinations
from unittest.mock import patch

import brute_force
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from made_up import noisy_labels

from longstab.statistics import consensus, decompose, decomposition, instability, pac, pairs, standard_errors
from longstab.statistics.diagnostics import is_high, nearly_empty, rank_association
from longstab.statistics.factors import Factors


def close(found, expected):
    np.testing.assert_allclose(found, expected, rtol=0, atol=1e-12)


def draw(seed, m, b, n, k):
    rng = np.random.default_rng(seed)
    return noisy_labels(rng, rng.integers(0, k, (m, n)), b, k), rng.dirichlet(np.ones(m)), rng


shapes = {
    "seed": st.integers(0, 10**6),
    "m": st.integers(1, 4),
    "b": st.sampled_from([2, 7, 64, 65, 130]),
    "n": st.integers(8, 30),
    "k": st.sampled_from([1, 2, 3, 5, 17, 100]),
}


def check_means(found, shares, weights, clusterer_weights=None):
    terms = brute_force.terms(shares, weights, clusterer_weights)
    close(found.means, [brute_force.over_pairs(term) for term in terms])
    close(found.by_subject, [brute_force.over_partners(term) for term in terms])
    shares = shares.reshape(-1, *shares.shape[-2:])
    for a, b in np.ndindex(found.between_sampling.shape):
        expected = [brute_force.over_pairs(term) for term in brute_force.terms(shares[[a, b]], [1, 1])]
        close([found.between_sampling[a, b], found.between_methods[a, b]], expected)


@pytest.mark.parametrize("masked", [False, True])
@given(**shapes)
def test_every_mean_matches_brute_force(masked, seed, m, b, n, k):
    labels, weights, rng = draw(seed, m, b, n, k)
    evaluated = rng.random((b, n)) < 0.6 if masked else np.ones((b, n), bool)
    evaluated[:, :2] = True
    shares = brute_force.coclustering(labels, evaluated)
    with patch.object(pairs, "TILE", 50):
        found = decompose(labels, weights, evaluated if masked else None)
        ambiguous = pac(labels[0], evaluated=evaluated if masked else None)
    check_means(found, shares, weights)
    sampling, representation = brute_force.terms(shares, weights)
    close(found.dominant_fraction, brute_force.over_pairs((representation > sampling + 1e-12) + 0 * sampling))
    close(found.unevaluated_fraction, brute_force.over_pairs(np.isnan(sampling)))
    close(ambiguous, brute_force.over_pairs(((shares[0] > 0.1) & (shares[0] < 0.9)) + 0 * sampling))

    biases, centring = [], np.diag(weights) - np.outer(weights, weights)
    for i, j in combinations(range(n), 2):
        same = (labels[:, :, i] == labels[:, :, j])[:, evaluated[:, i] & evaluated[:, j]]
        if same.shape[1] > 1:
            biases.append(np.sum(centring * np.cov(same)) / same.shape[1])
    close(found.bias[0], np.mean(biases))


def crossed(seed, c, m, b, n, k):
    """Labels of c clusterers, and both sets of weights, of which some may be zero."""
    labels, _, rng = draw(seed, c * m, b, n, k)
    w, v = (rng.dirichlet(np.ones(size)) * (rng.permutation(size) < max(size - seed % 2, 1)) for size in (m, c))
    return labels.reshape(c, m, b, n), w / w.sum(), v / v.sum(), rng


@pytest.mark.slow
@pytest.mark.parametrize("masked", [False, True])
@given(c=st.integers(1, 3), **shapes | {"m": st.integers(1, 3), "n": st.integers(8, 14)})
def test_the_four_terms_and_their_bias_match_brute_force(masked, seed, c, m, b, n, k):
    labels, w, v, rng = crossed(seed, c, m, b, n, k)
    evaluated = rng.random((b, n)) < 0.6 if masked else np.ones((b, n), bool)
    evaluated[:, :2] = True
    shares = brute_force.coclustering(labels, evaluated)
    found = decompose(labels, w, evaluated if masked else None, v)
    check_means(found, shares, w, v)
    sampling, *others = brute_force.terms(shares, w, v)
    close(found.dominant, [brute_force.over_pairs((term > sampling + 1e-12) + 0 * sampling) for term in others])

    biases = []
    for i, j in combinations(range(n), 2):
        same = 1.0 * (labels[..., i] == labels[..., j])[..., evaluated[:, i] & evaluated[:, j]]
        if (count := same.shape[-1]) > 1:
            deviations = same - same.mean(axis=-1, keepdims=True)
            biases.append(np.sum(brute_force.terms(deviations, w, v)[1:], axis=1) / (count * (count - 1)))
    close(found.bias, np.mean(biases, axis=0))


@given(c=st.integers(1, 3), **shapes)
def test_the_terms_add_up_to_the_total_variance(seed, c, m, b, n, k):
    labels, w, v, _ = crossed(seed, c, m, b, n, k)
    labels = labels.reshape(-1, b, n)
    shares = pairs.Packed.of(labels, k, np.arange(n)).coclustering(next(pairs.rectangle(n, 0, n)))
    close(shares, brute_force.coclustering(labels))
    weights = np.outer(v, w).ravel()
    mean = np.average(shares, axis=0, weights=weights)
    for factors in Factors.of((c, m), w, v), Factors.of((c * m,), weights, None):
        close(factors.split(shares).sum(axis=0), mean * (1 - mean))


def test_the_four_terms_stay_exact_when_pairs_are_sampled_and_methods_repeat(monkeypatch):
    monkeypatch.setattr(pairs, "ALL_PAIRS_LIMIT", 10)
    labels, w, v, _ = crossed(0, 3, 3, 19, 60, 3)
    labels[0, 2] = labels[2, 1] = labels[0, 0]
    check_means(decompose(labels, w, None, v), brute_force.coclustering(labels), w, v)


def test_the_bias_and_errors_of_the_four_terms_by_simulation():
    rng = np.random.default_rng(0)
    base = rng.beta(0.4, 0.4, 30)
    chances = np.array([base, np.where(np.arange(30) < 8, 1 - base, base), base**2, base**0.5])
    shares = chances[:, :, None] * chances[:, None] + (1 - chances[:, :, None]) * (1 - chances[:, None])
    w, v, runs, errors = np.array([0.7, 0.3]), np.array([0.5, 0.5]), [], []
    for _ in range(200):
        labels = paired_refits(rng, 60, chances).reshape(2, 2, 60, 30)
        found = decompose(labels, w, None, v)
        runs.append([found.means[1:], found.bias])
        errors.append(standard_errors(labels, w, None, v)[1:4])
    means, biases = np.moveaxis(runs, 1, 0)
    truth = [brute_force.over_pairs(term) for term in brute_force.terms(shares.reshape(2, 2, 30, 30), w, v)[1:]]
    assert np.all(np.abs(np.mean(means - biases, axis=0) - truth) < 3 * means.std(axis=0) / np.sqrt(len(runs)))
    ratio = np.sqrt(np.mean(np.square(errors), axis=0)) / means.std(axis=0)
    assert np.all((ratio > 0.85) & (ratio < 1.4)), ratio


@pytest.mark.parametrize(("k", "digits"), [(2, 1), (2, 8), (3, 5), (4, 4), (16, 2), (100, 1)])
def test_means_stay_exact_when_pairs_are_sampled(monkeypatch, k, digits):
    monkeypatch.setattr(pairs, "ALL_PAIRS_LIMIT", 10)
    monkeypatch.setattr(decomposition, "_digits_per_byte", lambda k, n: digits)
    labels, weights, _ = draw(k, 3, 19, 60, k)
    found = decompose(labels, weights)
    check_means(found, brute_force.coclustering(labels), weights)
    assert not found.pair_errors[:2].any()


@pytest.mark.parametrize("masked", [False, True])
def test_sampled_pairs_err_as_their_standard_errors_say(monkeypatch, masked):
    scores = []
    for seed in range(40):
        labels, weights, rng = draw(seed, 2, 20, 500, 2)
        evaluated = rng.random((20, 500)) < 0.4 if masked else None
        exact = decompose(labels, weights, evaluated)
        with monkeypatch.context() as patched:
            patched.setattr(pairs, "ALL_PAIRS_LIMIT", 10)
            patched.setattr(pairs, "SAMPLED_PAIRS", 2000)
            found = decompose(labels, weights, evaluated)
        names = ["sampling", "representation", "dominant_fraction"]
        for name, error in zip(names, found.pair_errors, strict=True):
            scores += [(getattr(found, name) - getattr(exact, name)) / error] if error else []
    # The root mean square of 40 standard scores has a standard error of 0.11. The design is balanced, so less is fine.
    assert 0.2 < np.sqrt(np.mean(np.square(scores))) < 1.35


def paired_refits(rng, b, chances):
    """Label 1 with the given chances, from uniforms that the representations mostly share."""
    shared = (rng.random((b, chances.shape[1])) + rng.random((b, 1))) % 1
    own = rng.random((len(chances), *shared.shape))
    return (np.where(rng.random(own.shape) < 0.7, shared, own) < chances[:, None]).astype(np.int8)


@pytest.mark.slow
@pytest.mark.parametrize("masked", [False, True])
def test_bias_and_standard_errors_by_simulation(masked):
    rng = np.random.default_rng(0)
    chances = rng.beta(0.4, 0.4, 30)
    chances = np.array([chances, np.where(np.arange(30) < 8, 1 - chances, chances), chances**2])
    shares = chances[:, :, None] * chances[:, None] + (1 - chances[:, :, None]) * (1 - chances[:, None])
    weights, runs, errors = np.array([0.5, 0.25, 0.25]), [], []
    for _ in range(200):
        labels, evaluated = paired_refits(rng, 60, chances), rng.random((60, 30)) < 0.63 if masked else None
        found = decompose(labels, weights, evaluated)
        runs.append([found.sampling, found.representation, found.dominant_fraction, found.bias[0]])
        errors.append(standard_errors(labels, weights, evaluated))
    runs, truth = np.array(runs), brute_force.over_pairs(brute_force.terms(shares, weights)[1])
    margin = 3 * runs[:, 1].std() / np.sqrt(len(runs))
    assert runs[:, 1].mean() - truth > 3 * margin
    assert np.mean(runs[:, 1] - runs[:, 3]) == pytest.approx(truth, abs=margin)
    # A standard deviation over 200 runs is good to 5 %, and half-samples lean high.
    ratio = np.sqrt(np.mean(np.square(errors), axis=0)) / runs[:, :3].std(axis=0)
    assert np.all((ratio > 0.85) & (ratio < 1.4)), ratio


@given(**shapes)
def test_instability_is_the_sampling_term_without_its_bias(seed, m, b, n, k):
    labels = draw(seed, 1, 3 + m, n, k)[0][:, [0, 1, 0, *range(3 + m)]]
    shares, r = brute_force.coclustering(labels)[0], labels.shape[1]
    close(instability(labels[0]), brute_force.over_pairs(shares * (1 - shares)) * r / (r - 1))


def test_consensus_leaves_every_subject_nearest_to_its_own_centre():
    rng = np.random.default_rng(0)
    truth = rng.integers(0, 3, 90)
    labels = noisy_labels(rng, np.array([truth, truth, rng.integers(0, 3, 90)]), 20, 3)
    weights = np.full(3, 1 / 3)
    found = consensus(labels, weights, labels[:, 0], 3)
    kernel = brute_force.coclustering(labels).mean(axis=0)
    distances = [kernel[np.ix_(found == c, found == c)].mean() - 2 * kernel[:, found == c].mean(1) for c in range(3)]
    assert np.array_equal(np.argmin(distances, axis=0), found)
    assert len(set(zip(found, truth, strict=True))) == 3


def test_association_is_the_adjusted_r_squared_of_ranks():
    from scipy.stats import kruskal

    rng = np.random.default_rng(0)
    labels, visits = rng.integers(0, 3, (2000, 30)), rng.integers(1, 6, 30)
    found = rank_association(labels, visits)
    assert found[0] == pytest.approx((kruskal(*(visits[labels[0] == c] for c in range(3))).statistic - 2) / 27)
    assert found.mean() == pytest.approx(0, abs=3 * found.std() / np.sqrt(2000))
    assert is_high(found, 30, 3).mean() < 0.02
    assert is_high(rank_association((visits > 2)[None].astype(int), visits), 30, 2).all()
    assert not rank_association(labels[:2], np.full(30, 8)).any()


def test_a_real_small_class_is_not_nearly_empty():
    assert nearly_empty(np.array([[149, 1], [142, 8], [9990, 10], [15, 3]]))[:, 1].tolist() == [
        True,
        False,
        True,
        False,
    ]
