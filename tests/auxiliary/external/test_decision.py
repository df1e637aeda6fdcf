import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from longstab.auxiliary.external.decision import has_gap as screened
from longstab.auxiliary.scores import components


def has_gap(scores, labels):
    return screened(scores, labels, np.ones(len(labels)), np.random.default_rng(1))


@pytest.mark.filterwarnings("error")
@settings(max_examples=30, deadline=None, derandomize=True)
@given(seed=st.integers(0, 10**6), n=st.integers(12, 60), d=st.integers(1, 4), k=st.integers(1, 5))
def test_tied_and_tiny_clusters_get_an_answer_that_ignores_their_numbers(seed, n, d, k):
    rng = np.random.default_rng(seed)
    labels = rng.choice(k, n, p=rng.dirichlet(np.full(k, 0.5)))
    features = 10.0 * labels[:, None] * rng.integers(0, 2, d) + rng.normal(size=(n, d)) * rng.integers(0, 2, d)
    scores = components(features, np.full((d, 1, 3), np.nan))
    assert has_gap(scores, labels) == has_gap(scores, k - 1 - labels)


def test_every_two_clusters_must_be_apart():
    rng = np.random.default_rng(0)
    classes = np.arange(240) % 3
    scores = rng.normal(size=(240, 2)) + np.outer(classes, [8, 0])
    assert has_gap(scores, classes)
    assert not has_gap(scores, np.where((classes == 0) & (scores[:, 1] > 0), 3, classes))
    assert not has_gap(scores, 0 * classes)


def test_a_flat_continuum_is_set_apart_no_more_often_than_the_level():
    rng = np.random.default_rng(0)
    clouds = np.stack([rng.uniform(-5, 5, (300, 150)), rng.normal(size=(300, 150))], axis=2)
    # The level is 2 %, and 300 panels have a standard error of 0.8 %.
    assert np.mean([screened(cloud, 1 * (cloud[:, 0] > 0), np.ones(150), rng) for cloud in clouds]) < 0.02 + 3 * 0.008
