import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import norm
from sklearn.isotonic import IsotonicRegression
from sklearn.mixture import GaussianMixture

from longstab.null_models.gap import density_gaps
from longstab.statistics.sequential import p_values


def cloud(centres, n=300, seed=0):
    rng = np.random.default_rng(seed)
    labels = rng.integers(len(centres), size=n)
    return np.asarray(centres, float)[labels] + rng.normal(size=(n, len(centres[0]))), labels


def gap(x, k=2):
    return density_gaps(x[None], k).gap[0]


@pytest.mark.parametrize("centres", [[[0, 0], [4, 1]], [[0, 0], [0, 0], [0, 0], [0, 6]]])
def test_gap_is_the_log_ratio_of_a_mixture_to_its_levelled_density(centres):
    x, _ = cloud(centres, n=4000)
    mixture = GaussianMixture(2, covariance_type="tied", tol=1e-8, random_state=0).fit(x)
    direction = np.linalg.solve(mixture.covariances_, np.diff(mixture.means_, axis=0)[0])
    direction /= np.sqrt(direction @ mixture.covariances_ @ direction)
    grid = np.linspace(-12, 12, 5000)
    density = mixture.weights_ @ norm.pdf(grid, (mixture.means_ @ direction)[:, None])
    left, right = np.split(density, [density.argmax()])
    levelled = np.append(
        IsotonicRegression().fit_transform(np.arange(len(left)), left),
        IsotonicRegression(increasing=False).fit_transform(np.arange(len(right)), right),
    )
    expected = np.interp(x @ direction, grid, np.log(0.99 * density / levelled + 0.01)).sum()
    assert gap(x) == pytest.approx(expected, rel=0.02)


def test_skew_and_tails_earn_next_to_nothing_beside_classes():
    rng = np.random.default_rng(0)
    for x in (rng.normal(size=(2000, 2)), rng.gamma(2, size=(2000, 2)), rng.standard_t(4, (2000, 2))):
        assert gap(x) < 10
    assert gap(cloud([[0, 0], [4, 0]], n=2000)[0]) > 60


def test_a_gap_is_found_across_the_narrow_direction():
    x, labels = cloud([[0, 0], [0, 6]])
    found = density_gaps(x[None] * [20, 1], 2)
    assert found.gap[0] == pytest.approx(gap(x), rel=0.01)
    assert abs(np.corrcoef(found.component[0], labels)[0, 1]) > 0.97


@pytest.mark.parametrize("centres", [[[0, 0], [7, 0], [3.5, 6]], [[0, 0], [7, 0], [14, 0], [21, 0]]])
def test_more_than_two_classes(centres):
    assert gap(cloud(centres)[0], k=len(centres)) > 30


def test_many_classes_in_a_row_are_told_from_a_flat_density():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(2, 20, 240, 2))
    x[0, ..., 0] += 4 * rng.integers(6, size=(20, 240))
    x[1, ..., 0] += 24 * rng.random((20, 240))
    classes, flat = (density_gaps(panels, 6).gap for panels in x)
    assert classes.min() > flat.max()


def test_a_small_class_is_found():
    assert gap(cloud([[0, 0, 0]] * 19 + [[8, 0, 0]])[0]) > 10


def test_a_continuum_cut_in_three_has_no_gap():
    x = np.random.default_rng(0).normal(size=(1000, 2)) * [5, 1]
    assert gap(x, k=3) < 2


def test_degenerate_features():
    x, labels = cloud([[0], [6]])
    assert gap(np.hstack([x, 2 * x, 0 * x])) == pytest.approx(gap(x), rel=0.01)
    assert gap(np.zeros((30, 2)), k=3) == 0
    assert 50 < gap(labels[:, None] * 1.0, k=4) < np.inf


@given(st.integers(0, 1000), st.floats(-9, 9), st.floats(0, 6), st.integers(2, 4))
def test_gap_ignores_units_rotation_and_order(seed, log_unit, separation, k):
    x, _ = cloud([[0, 0, 0], [separation, 0, 0]], n=80, seed=seed)
    rng = np.random.default_rng(seed)
    rotation, order = np.linalg.qr(rng.normal(size=(3, 3)))[0], rng.permutation(80)
    moved = (x @ rotation + 100)[order] * 10**log_unit
    assert gap(moved, k) == pytest.approx(gap(x, k), abs=1e-5)


def test_one_representation_gives_the_plain_monte_carlo_p_value():
    controls = np.array([0, 0, 1, 2, 3, 4, 5, 6, 7.0])[:, None]
    assert p_values(np.array([[0], [5], [5.5], [9]]), controls)[:, 0].tolist() == [1, 0.4, 0.3, 0.1]


@given(st.integers(0, 1000), st.integers(1, 4))
def test_no_more_panels_of_a_pool_are_rejected_than_the_level_allows(seed, representations):
    rng = np.random.default_rng(seed)
    pool = np.maximum(rng.normal(size=(40, representations)) + rng.normal(size=(40, 1)), 0) * rng.lognormal()
    p = np.array([p_values(pool[i], np.delete(pool, i, axis=0)).min() for i in range(40)])
    assert all(np.mean(p <= level) <= level for level in p)
    assert p.min() == 1 / 40


@given(st.integers(0, 1000), st.integers(1, 3))
def test_p_values_are_those_of_ranking_each_pool_in_full(seed, representations):
    rng = np.random.default_rng(seed)
    observed, controls = (rng.integers(0, 9, (n, representations)) / 2 for n in (5, 19))
    for panel, found in zip(observed, p_values(observed, controls), strict=True):
        pool = np.vstack([panel, controls])
        keys = [[(g < 1, np.sum(pool[:, r] >= g), -g) for r, g in enumerate(gaps)] for gaps in pool]
        assert found.tolist() == [(1 + sum(min(other) <= key for other in keys[1:])) / 20 for key in keys[0]]


def test_duplicates_cost_nothing_and_a_wild_representation_hides_nothing():
    controls = np.random.default_rng(0).exponential(size=(199, 2)) * [1, 100]
    assert p_values(np.array([3, 3.0]), controls[:, [0, 0]])[0] == p_values(np.array([3.0]), controls[:, :1])[0]
    assert p_values(np.array([20, 1.0]), controls)[0] <= 0.01


def test_a_representation_with_only_shallow_gaps_costs_nothing():
    controls = np.random.default_rng(0).exponential(size=(199, 2)) * [1, 0.01]
    both = p_values(np.array([3, 0.5]), controls)
    assert both[0] == p_values(np.array([3.0]), controls[:, :1])[0]
    assert both[1] > 0.3
