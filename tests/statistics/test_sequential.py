"""Stopping early keeps a Monte Carlo test's level and its decisions."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from longstab.statistics.sequential import SequentialTest, n_reaching, p_values


def tallied(counts):
    tally = SequentialTest(len(counts))
    while (size := tally.next_size()) > len(tally.counts):
        tally.counts = list(counts[:size])
    return tally


@given(st.integers(1, 60))
def test_the_sequential_p_value_is_the_chance_of_stopping_so_soon(hit):
    # Under the null the chance of reaching is uniform, so the count in L - 1 samples is beta-binomial.
    tally = tallied(np.cumsum((hit <= np.arange(199)) & (np.arange(199) < hit + 12)))
    assert tally.n_samples == hit + 10
    assert tally.p_value == pytest.approx(stats.betabinom.cdf(9, tally.n_samples - 1, 1, 1))


@given(st.integers(19, 300), st.floats(0, 0.15), st.integers(0, 1000))
def test_stopping_changes_no_decision_and_no_p_value_that_rejects(most, chance, seed):
    counts = np.cumsum(np.random.default_rng(seed).random(most) < chance)
    full, p = (counts[-1] + 1) / (most + 1), tallied(counts).p_value
    assert p == full if full <= 0.05 else p > 0.05


@pytest.mark.slow
def test_with_several_representations_every_panel_of_a_pool_in_turn_holds_the_level():
    rng, found = np.random.default_rng(0), []
    for _ in range(5):
        pool = np.maximum(2 + rng.normal(size=(60, 3)) + rng.normal(size=(60, 1)), 0)
        for i, own in enumerate(pool):
            controls = rng.permutation(np.delete(pool, i, axis=0))
            counts = [n_reaching(own, controls[:size]) for size in range(1, 60)]
            found.append((tallied(counts).p_value.min(), p_values(own, controls).min()))
    sequential, full = np.transpose(found)
    np.testing.assert_array_equal(sequential <= 0.05, full <= 0.05)
    for level in 0.1, 0.25, 0.5:
        assert stats.binomtest(np.sum(sequential <= level), len(found), level, "greater").pvalue > 0.01
