import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from longstab.evidence.external.gap import _turns, has_gap
from longstab.evidence.external.scores import components, cut_axes


@pytest.mark.filterwarnings("error")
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


def test_classes_with_one_covariance_turn_no_more_often_than_the_level():
    rng = np.random.default_rng(0)
    side, turned = 1 * (np.arange(150) < 50), []
    for _ in range(500):
        scores = (rng.normal(size=(150, 4)) + np.outer(side, [5, 0, 0, 0])) @ rng.normal(size=(4, 4))
        turned.append(_turns(scores, cut_axes(scores, side, 2)[:, 0], side))
    # The level is 1 %, and 500 panels have a standard error of 0.45 %.
    assert np.mean(turned) < 0.01 + 3 * 0.0045
