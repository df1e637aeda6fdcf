import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st
from panels import RAGGED, bundled, ragged_panels, run
from sklearn.metrics import adjusted_rand_score

import longstab
from longstab.results import settings as settings_of
from longstab.simulate import classes, continuum, stability_is_not_truth

CLUSTERERS = st.sampled_from(["auto", "gmm", "growth", "kmeans"])


@pytest.mark.slow
@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", ["chickweight", "sleepstudy", "pbcseq", "fertility"])
def test_defaults_run_on_the_bundled_panels(name):
    frame = bundled(name)
    ds = run(frame)
    assert not ds.fit_status.any()
    assert not ds.outlier.any()
    np.testing.assert_array_equal(ds.subject, np.unique(frame.dropna(subset="y").id))


@pytest.mark.slow
@given(ragged_panels(), CLUSTERERS, st.integers(2, 3))
def test_the_two_terms_add_up(frame, clusterer, k):
    ds = run(frame, clusterer=clusterer, k=k)
    labels = ds.boot_labels.values
    together = (labels[..., None] == labels[..., None, :]).mean(axis=1)
    np.testing.assert_allclose(ds.coclustering, together)
    mean = np.tensordot(ds.representation_weight, together, 1)
    np.testing.assert_allclose(ds.sampling_variance + ds.representation_variance, mean * (1 - mean), atol=1e-12)
    assert (ds.fit_status < 2).all()


@pytest.mark.slow
@settings(max_examples=15)
@given(ragged_panels(), CLUSTERERS)
def test_row_order_threads_and_neighbours_change_nothing(frame, clusterer):
    ds = run(frame, clusterer=clusterer, n_boot=55)
    xr.testing.assert_identical(run(frame.sample(frac=1, random_state=0), clusterer=clusterer, n_boot=55, n_jobs=2), ds)
    same = longstab.specs.from_record(settings_of(ds)["clusterer"])
    alone = run(frame, clusterer=same, representations="fpca", n_boot=55)
    np.testing.assert_array_equal(alone.coclustering[0], ds.coclustering.sel(representation="fpca"))


@pytest.mark.slow
@given(ragged_panels(), CLUSTERERS)
def test_units_and_origins_change_nothing(frame, clusterer):
    ds = run(frame, clusterer=clusterer)
    other = run(frame.assign(time=1.7e9 + 3.15e7 * frame.time, y=5 + 1e-3 * frame.y), clusterer=clusterer)
    for name in "labels", "boot_labels", "representation_weight", "penalised", "outlier":
        np.testing.assert_array_equal(other[name], ds[name])


@pytest.mark.slow
def test_the_seed_is_recorded_and_decides_the_result():
    frame = continuum(rng=0)
    first, second = run(frame, rng=None), run(frame, rng=None)
    assert not first.boot_counts.equals(second.boot_counts)
    xr.testing.assert_identical(run(frame, rng=settings_of(first)["rng"]), first)
    xr.testing.assert_identical(*(run(frame, rng=np.random.default_rng(1)) for _ in range(2)))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "quantiles", "ambiguous"),
    [
        ("continuous", [0.879, 0.937, 0.980], 0.054),
        ("discrete", [1, 1, 1], 0),
        ("reweighted", [0.824, 0.906, 0.996], 0.080),
    ],
)
def test_the_table_of_stability_is_not_truth(name, quantiles, ambiguous):
    rng = np.random.default_rng(4321)
    draws = [rng.integers(0, 1000, 1000) for _ in range(100)]
    cloud = getattr(stability_is_not_truth(), name)
    runs = [
        longstab.stability(cloud, k=2, clusterer=longstab.KMeans(n_starts=20), draws=draws, rng=seed, n_jobs=1)
        for seed in range(7)
    ]
    # The continuous cloud has several optima within 0.01 % of each other, and the table depends on which one the
    # reference finds. So this holds for the median over seeds, not for each.
    ours = np.median([np.quantile(ds.ari, [0.1, 0.5, 0.9]) for ds in runs], axis=0)
    np.testing.assert_allclose(ours, quantiles, atol=0.015)
    assert np.median([ds.ambiguous.mean() for ds in runs]) == pytest.approx(ambiguous, abs=0.005)


@pytest.mark.parametrize(
    ("design", "clusterer", "expected"),
    [
        ({}, "gmm", [1, 2, 2, 1]),
        ({}, "kmeans", [1, 1, 1, 1]),
        (RAGGED, "gmm", [1, 1, 1, 1]),
        (RAGGED, "growth", [1, 2, 2, 1]),
    ],
)
def test_representations_that_are_one_to_the_clusterer_share_a_weight(design, clusterer, expected):
    ds = run(classes("shape", rng=0, **design), clusterer=clusterer, n_boot=1)
    np.testing.assert_allclose(ds.representation_weight, np.divide(expected, sum(expected)))


def test_given_weights_and_names():
    specs = [longstab.BSpline(4), longstab.BSpline(5), "time + I(time**2)"]
    ds = run(classes(rng=0), representations=specs, representation_weights=[2, 1, 1])
    assert ds.representation_weight.to_series().to_dict() == {"bspline": 0.5, "bspline_2": 0.25, specs[2]: 0.25}


@pytest.mark.slow
def test_outcome_weights_decide_what_k_means_follows():
    first, second = classes(separation=15, rng=0), classes(separation=15, rng=1)
    frame = first.assign(z=1000 * second.y, other=second.group)
    for weights, truth in ({"y": 9, "z": 1}, "group"), ([1, 9], "other"):
        ds = run(frame, y=["y", "z"], clusterer="kmeans", outcome_weights=weights, truth=truth)
        assert (ds.recovery == 1).all()


@pytest.mark.slow
@pytest.mark.parametrize("clusterer", ["gmm", "growth", "kmeans"])
def test_awkward_subjects_all_stay(clusterer):
    frame = classes(n=60, separation=12, rng=0)
    frame.loc[frame.id == 0, "y"] = 0.3
    frame.loc[frame.id == 1, "time"] = 0.0
    frame.loc[frame.id == 2, "y"] = np.nan
    frame = frame[(frame.id > 12) | (frame.id < 3) | (frame.time == 0)]
    frame = frame.assign(z=frame.y.where(frame.id % 5 > 0) + np.sin(frame.index))
    for y in "y", ["y", "z"]:
        ds = run(frame, y=y, clusterer=clusterer)
        assert (ds.sizes["subject"], ds.left_out.values.tolist()) == (59, [2])
        assert np.isfinite(ds.features.sel(representation="ols")[:, :2]).all()
        assert (ds.fit_status < 2).all()


@pytest.mark.parametrize("visits", [1, 2, 3])
def test_very_few_visits(visits):
    frame = classes(separation=25, rng=0)
    ds = run(frame[frame.time.isin(np.unique(frame.time)[::3][:visits])], truth="group")
    assert (ds.recovery == 1).all()


def test_curves_without_noise():
    frame = classes(rng=0)
    ds = run(frame.assign(y=5 * frame.group + np.sin(frame.id) * frame.time), truth="group")
    assert (ds.recovery == 1).all()
    assert (ds.fit_status < 2).all()


def test_more_columns_than_subjects():
    rng, truth = np.random.default_rng(0), np.arange(30) % 2
    ds = longstab.stability(rng.normal(size=(30, 200)) + truth[:, None], k=2, n_boot=5, rng=0)
    assert adjusted_rand_score(ds.labels[0], truth) == 1


@pytest.mark.slow
@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"k": 1}, "k, the number of clusters, must be a whole number from 2 to 100"),
        ({"k": 2.5}, "whole number"),
        ({"k": 19}, "k=19 is more than the 18 distinct trajectories"),
        ({"y": "yy"}, "'yy'"),
        ({"n_boot": 0}, "n_boot must be"),
        ({"n_boot": 10**9}, "n_boot must be"),
        ({"n_jobs": 0}, "n_jobs must be"),
        ({"rng": -1}, "rng must be"),
        ({"representations": ["spline"]}, "no representation 'spline'"),
        ({"representations": []}, "representations is empty"),
        ({"representations": [3]}, "3 is no representation"),
        ({"representations": longstab.BSpline(11)}, "df=11 is more than the 10 distinct times"),
        ({"representations": longstab.OLS(feature_weights=[1])}, "one for each of the features"),
        ({"representations": "raw", "clusterer": "growth"}, "needs a basis in time"),
        ({"clusterer": "ward"}, "clusterer must be one of"),
        ({"clusterer": dict}, "is no clusterer"),
        ({"representation_weights": [1, 2]}, "one number for each"),
        ({"fraction": 0.5}, "resampling='subsample'"),
        ({"resampling": "noise", "evaluate": "out_of_bag"}, "ever out of the bag"),
        ({"draws": [[0, 18]]}, r"positions \(0 to 17\)"),
        ({"draws": np.ones((12, 18), int)}, "looks like counts"),
        ({"draws": [[0, 1, 2]]}, "draws holds 1 replicates"),
        ({"groups": pd.Series(0, index=pd.Index(np.unique(bundled("sleepstudy").id), name="id"))}, "exactly once"),
        ({"truth": [0, 1]}, "truth must"),
    ],
)
def test_bad_options_name_their_cause(options, message):
    with pytest.raises(ValueError, match=message):
        run(bundled("sleepstudy"), **options)
