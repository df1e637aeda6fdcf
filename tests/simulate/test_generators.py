import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from longstab import simulate
from longstab.families import FAMILIES

GENERATORS = [simulate.classes, simulate.continuum, simulate.hidden_curvature]
GRID = np.linspace(0, 1, 8)


def wide(frame):
    return frame["y"].to_numpy().reshape(frame["id"].nunique(), -1)


def subjects(frame):
    return frame.groupby("id").first()


def covariance(time, noise=0.15):
    return 0.35**2 + 0.25**2 * np.outer(time, time) + noise**2 * np.eye(len(time))


def test_first_article_has_its_published_recipe():
    clouds, rng = simulate.stability_is_not_truth(), np.random.default_rng(20260918)
    np.testing.assert_array_equal(clouds.continuous, rng.normal(size=(1000, 2)) * [3, 1])
    np.testing.assert_array_equal(clouds.group, rng.integers(0, 2, 1000))
    np.testing.assert_allclose(clouds.discrete[:, 0], 6 * clouds.group - 3 + rng.normal(0, 0.4, 1000))
    np.testing.assert_allclose(clouds.reweighted.std(axis=0), [1, 3], rtol=0.1)
    np.testing.assert_array_equal(clouds.draws[0], np.random.default_rng(4321).integers(0, 1000, 1000))
    assert len(np.unique(clouds.draws, axis=0)) == 100


@pytest.mark.parametrize(("k", "visits"), [(2, 8), (3, 5)])
def test_hidden_curvature_follows_its_formula_and_stream(k, visits):
    rng, time = np.random.default_rng(7), np.linspace(0, 1, visits)
    group, effects = rng.integers(0, k, 40), rng.normal(0, [0.35, 0.25], (40, 2))
    q = time**2 - np.polyval(np.polyfit(time, time**2, 1), time)
    expected = effects[:, :1] + effects[:, 1:] * time + rng.normal(0, 0.15, (40, visits))
    expected += 0.9 * 3 * (group[:, None] - (k - 1) / 2) * q / q.std()
    frame = simulate.hidden_curvature(40, k, 3, visits, rng=7)
    np.testing.assert_allclose(wide(frame), expected, atol=1e-12)
    np.testing.assert_array_equal(subjects(frame)["group"], group)


@pytest.mark.parametrize("differ", ["level", "slope", "shape"])
def test_separation_is_the_mahalanobis_distance(differ):
    frame = simulate.classes(differ, n=40_000, separation=3, rng=0)
    y, truth = wide(frame), subjects(frame)
    gap = y[truth.group == 1].mean(axis=0) - y[truth.group == 0].mean(axis=0)
    assert np.sqrt(gap @ np.linalg.solve(np.cov(y[truth.group == 0].T), gap)) == pytest.approx(3, abs=0.07)
    assert np.mean(truth.oracle != truth.group) == pytest.approx(stats.norm.cdf(-1.5), abs=0.005)


def test_oracle_is_the_dense_bayes_classifier_on_a_ragged_panel():
    shares = [0.2, 0.3, 0.5]
    frame = simulate.classes("slope", separation=2, shares=shares, jitter=0.4, keep=(1, 8), dropout=0.3, rng=1)
    step = 2 / np.sqrt(GRID @ np.linalg.solve(covariance(GRID), GRID))
    for _, visits in frame.groupby("id"):
        time = visits.time.to_numpy()
        density = [
            stats.multivariate_normal((0.5 + c * step) * time, covariance(time)).pdf(visits.y) for c in (-1, 0, 1)
        ]
        assert visits.oracle.iloc[0] == np.argmax(np.multiply(shares, density))


@pytest.mark.parametrize(
    ("kind", "law"),
    [
        ("gaussian", stats.norm()),
        ("lognormal", stats.lognorm(0.75)),
        ("heavy_tailed", stats.t(4)),
        ("uniform", stats.uniform()),
        ("onset", stats.uniform()),
    ],
)
def test_scores_have_their_standardised_law(kind, law):
    score = subjects(simulate.continuum(kind, n=20_000, rng=0))["score"]
    assert stats.kstest(score * law.std() + law.mean(), law.cdf).pvalue > 1e-3


@pytest.mark.parametrize(("along", "loadings"), [("level", [1, 0]), ("slope", [0, 1]), ("mix", [0.5**0.5] * 2)])
def test_the_score_lies_along_its_direction_and_leaves_the_covariance(along, loadings):
    frame = simulate.continuum("uniform", along=along, n=40_000, noise=0, rng=0)
    slope, intercept = np.polyfit(GRID, wide(frame).T, 1)
    np.testing.assert_allclose(
        np.column_stack([intercept / 0.35, (slope - 0.5) / 0.25]) @ loadings, subjects(frame).score
    )
    np.testing.assert_allclose(np.cov(wide(frame).T), covariance(GRID, 0), atol=0.005)


def test_onset_score_is_the_time_of_the_rise():
    frame = simulate.continuum("onset", visits=201, noise=0, rng=0)
    steepest = (np.diff(wide(frame)).argmax(axis=1) + 0.5) / 200
    np.testing.assert_allclose(steepest, 0.5 + 0.2 * subjects(frame).score, atol=0.005)


def test_floor_and_integer_scores():
    floored = simulate.continuum(floor=0.3, rng=0).y
    assert np.mean(floored == floored.min()) == pytest.approx(0.3, abs=0.002)
    assert set(simulate.continuum(max_score=10, rng=0).y) == set(range(11))
    assert np.mean(simulate.continuum(floor=0.3, max_score=10, rng=0).y == 0) >= 0.3


def test_half_stop_after_two_visits():
    frame = simulate.continuum(n=4000, dropout=0.5, dropout_after=2, rng=0)
    left = subjects(frame).dropped_out
    assert left.mean() == pytest.approx(0.5, abs=0.03)
    np.testing.assert_array_equal(frame.groupby("id").size(), np.where(left, 2, 8))
    assert frame.time[frame.dropped_out].max() == GRID[1]


def test_classes_follow_sites_which_have_their_own_effects():
    truth = subjects(simulate.classes(n=600, sites=20, rng=0))
    assert set(truth.groupby("site").size()) == {30}
    assert set(truth.groupby("site").group.nunique()) == {1}
    assert subjects(simulate.classes(n=600, sites=20, follow_site=0, rng=0)).groupby("site").group.nunique().min() == 2
    starts = subjects(simulate.continuum(n=20_000, sites=400, site_effect=2, rng=0)).groupby("site").y.mean()
    assert starts.std() == pytest.approx(0.7, rel=0.15)


@given(
    st.sampled_from(GENERATORS),
    st.integers(3, 12),
    st.floats(0, 0.5),
    st.floats(0, 1),
    st.integers(1, 3),
    st.integers(0, 99),
)
def test_any_schedule_keeps_the_same_subjects(generate, visits, jitter, dropout, fewest, seed):
    options = {"n": 30, "visits": visits, "jitter": jitter, "keep": (fewest, visits), "dropout": dropout, "rng": seed}
    frame, full = generate(**options), generate(n=30, visits=visits, rng=seed)
    pd.testing.assert_frame_equal(frame, generate(**options))
    pd.testing.assert_series_equal(subjects(frame).iloc[:, 2], subjects(full).iloc[:, 2])
    sizes = frame.groupby("id").size()
    assert np.all(np.where(subjects(frame).dropped_out, sizes < visits, sizes >= fewest))
    assert frame.groupby("id").time.is_monotonic_increasing.all()
    in_gaps = frame.time * (visits - 1)
    assert np.abs(in_gaps - in_gaps.round()).max() <= jitter + 1e-12


@pytest.mark.parametrize(
    ("generate", "options", "message"),
    [
        (simulate.continuum, {"kind": "t"}, "kind must be one of 'gaussian'"),
        (simulate.continuum, {"kind": "onset", "along": "mix"}, "along must be"),
        (simulate.continuum, {"keep": (2, 12)}, "from 1 to visits=8"),
        (simulate.continuum, {"keep": 3}, "keep must be"),
        (simulate.continuum, {"floor": 1}, "floor must be"),
        (simulate.continuum, {"n": 10.5}, "n must be a whole number"),
        (simulate.classes, {"shares": 0.2}, "one positive number for each class"),
        (simulate.classes, {"differ": "shape", "visits": 2}, "at least 3"),
        (simulate.classes, {"noise": 0}, "noise must be above 0"),
        (simulate.classes, {"sites": 200}, "more than the 150 subjects"),
        (simulate.hidden_curvature, {"dropout": 50}, "dropout must be a number from 0 to 1"),
        (simulate.hidden_curvature, {"dropout_after": 8}, "less than visits"),
    ],
)
def test_bad_options_are_named(generate, options, message):
    with pytest.raises(ValueError, match=message):
        generate(**options)


@pytest.mark.parametrize("family", sorted(set(FAMILIES) - {"normal"}))
def test_each_family_is_drawn_about_the_curves_of_the_normal_panel(family):
    options = {"n": 4000, "noise": 0.01, "keep": (6, 8), "sites": 5, "rng": 0}
    normal, frame = simulate.classes(**options), simulate.classes(**options, family=family)
    pd.testing.assert_frame_equal(frame.drop(columns="y"), normal.drop(columns=["y", "oracle"]))
    curve, y = normal["y"].to_numpy(), frame["y"].to_numpy()
    rate, spent = np.exp(1 + curve), 1 / (1 + np.exp(-0.75 - curve))
    share = 1 / (1 + np.exp(0.5 - 2 * curve))
    mean, variance = {
        "t": (curve, 4e-4),
        "skewed": (np.exp(curve), 2e-4 * np.exp(2 * curve)),
        "bounded": (share, 8e-4 * (share * (1 - share)) ** 2),
        "two_part": (spent * np.exp(curve), spent * (1 - spent) * np.exp(2 * curve)),
        "censored": (np.maximum(curve, 0), 2e-4 * (curve > 0)),
        "binomial": (curve > 0.25, None),
        "ordinal": (np.searchsorted([-0.15, 0.25, 0.65], curve), None),
        "poisson": (rate, rate),
        "negative_binomial": (rate, rate + rate**2 / 2),
        "zip": (0.75 * rate, 0.75 * rate * (1 + 0.25 * rate)),
    }[family]
    if variance is None:
        assert np.mean(y == mean) > 0.97
    else:
        assert abs(np.mean(y - mean)) < 4 * stats.sem(y - mean)
        assert np.mean((y - mean) ** 2) == pytest.approx(np.mean(variance), rel=0.2)


def test_an_unknown_family_is_refused():
    with pytest.raises(ValueError, match="family"):
        simulate.classes(family="auto")
