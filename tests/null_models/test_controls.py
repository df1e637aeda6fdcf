import numpy as np
import pandas as pd
import pytest
import xarray as xr
from sklearn.cluster import AgglomerativeClustering

import longstab
from longstab import simulate

COLUMNS = {"id": "id", "time": "time", "y": "y"}
RAGGED = {"jitter": 0.3, "keep": (3, 8)}
SMALL = {"k": 2, "n_controls": 19, "n_boot": 12, "n_panels": 3, "separations": 6, "shares": 0.5, "rng": 0, "n_jobs": 1}


def run(data, **options):
    names = COLUMNS | {"representations": ["ols", "bspline"]} if isinstance(data, pd.DataFrame) else {}
    return longstab.controls(data, **(names | SMALL | options))


@pytest.fixture(scope="module")
def panel():
    return simulate.classes("shape", separation=7, rng=0)


@pytest.fixture(scope="module")
def found(panel):
    return run(panel)


def test_the_articles_clouds():
    clouds = simulate.stability_is_not_truth()
    continuous, discrete = (run(x, clusterer="kmeans") for x in (clouds.continuous, clouds.discrete))
    assert continuous.attrs["verdict"] == "repeatable, no evidence of classes"
    assert "6 SDs apart would have been found" in continuous.longstab.summary()
    assert discrete.attrs["verdict"] == "repeatable, density structure beyond the controls"
    assert "need outside evidence" in discrete.longstab.summary()


def test_classes_show_only_in_the_representation_that_can_see_them(found):
    assert found["p_value"] == found["representation_p_value"].sel(representation="bspline") == 1 / 20
    assert found["representation_p_value"].sel(representation="ols") > 0.05
    assert found.attrs["verdict"].startswith("repeatable only in bspline, density")


def test_a_gap_that_the_clusters_miss_is_pointed_out(panel):
    ds = run(panel, clusterer=longstab.KMeans(), representations=longstab.BSpline(feature_weights=[1, 1, 1, 1, 1]))
    assert ds["p_value"] <= 0.05
    assert ds["gap_agreement"] < 0.5
    assert "Your clusters do not follow it" in ds.longstab.summary()


def test_each_control_stops_at_its_fifth_panel_that_reaches_the_datas_gap():
    ds = run(simulate.continuum("uniform", rng=0), representations="ols", n_controls=60, p_value_only=True)
    reached, size = (ds["control_gap"] >= ds["gap"]).values[:, 0], ds["n_drawn"].values
    stopped = size < 60
    assert 0 < stopped.sum() < 3
    assert (reached[stopped].sum(axis=1) == 5).all()
    assert reached[stopped, size[stopped] - 1].all()
    np.testing.assert_array_equal(ds["control_gap"].count("draw")[:, 0], size)
    np.testing.assert_allclose(ds["control_p_value"], np.where(stopped, 5 / size, (reached.sum(axis=1) + 1) / 61))
    assert ds["p_value"] == ds["control_p_value"].max()


def test_the_panels_that_power_needs_do_not_move_the_p_value():
    quick, whole = (run(simulate.continuum(rng=0), n_controls=119, p_value_only=only) for only in (True, False))
    assert quick["n_drawn"].min() < whole["n_drawn"].min() == 99
    xr.testing.assert_equal(quick["representation_p_value"], whole["representation_p_value"])


@pytest.mark.slow
@pytest.mark.parametrize("kind", [{"kind": "lognormal", "along": "mix"}, {"floor": 0.4}, {"max_score": 4, **RAGGED}])
def test_skew_floors_and_scores_do_not_pass_for_classes(kind):
    assert run(simulate.continuum(**kind, rng=0), p_value_only=True)["p_value"] > 0.05


def test_the_datas_own_figures_are_those_of_stability(panel, found):
    ds = longstab.stability(panel, **COLUMNS, k=2, representations=["ols", "bspline"], n_boot=12, rng=0)
    np.testing.assert_allclose(found["ari"], ds["ari"].mean("replicate"))
    np.testing.assert_allclose(found["jaccard"], ds["jaccard"].mean("replicate").min("cluster"))
    assert found["n_fits"].values.tolist() == [1 + 12 + 3 * 3 * 9 + 3 * 2] * 2


def test_power_and_recovery_rise_with_separation():
    ds = run(simulate.continuum(rng=0), separations=[1, 8], shares=[0.5, 0.2], representations="ols")
    assert (ds["power"].sel(separation=1) < 0.3).all()
    assert (ds["recovery"].sel(separation=1) < 0.3).all()
    for name in "power", "recovery", "discrete_ari":
        assert (ds[name].sel(separation=8) > 0.95).all()


def test_order_units_and_threads_change_nothing(panel, found):
    moved = panel.sample(frac=1, random_state=0).assign(
        y=lambda d: 1e4 * d["y"] - 7, time=lambda d: 365 * d["time"] + 9
    )
    xr.testing.assert_allclose(run(moved, n_jobs=2), found, atol=1e-5)


def test_a_longer_run_begins_with_a_shorter_one_and_needs_no_clusterer(panel, found):
    short, long = (run(panel, n_controls=m, p_value_only=True, clusterer=c) for m, c in [(25, "kmeans"), (40, "gmm")])
    xr.testing.assert_equal(short["control_gap"], long["control_gap"][..., :25])
    quick = run(panel, p_value_only=True)
    xr.testing.assert_equal(quick["control_gap"], found["control_gap"])
    assert "not assessed" in quick.longstab.summary()


@pytest.mark.slow
@pytest.mark.parametrize("design", [{}, RAGGED | {"sites": 10}])
def test_the_size_of_a_batch_changes_nothing(design, monkeypatch):
    frame = simulate.continuum("onset", **design, rng=0)
    options = {"groups": "site"} if design else {}
    whole = run(frame, **options)
    monkeypatch.setattr("longstab.engine.runner.BATCH_FITS", 2)
    xr.testing.assert_allclose(run(frame, **options), whole, atol=1e-9)


def test_controls_respect_groups():
    sites = simulate.continuum(sites=6, site_effect=3, rng=0)
    options = {"representations": "ols", "clusterer": "kmeans", "n_panels": 10, "n_controls": 50}
    plain, grouped = (run(sites, **options, groups=groups).sel(control="gaussian") for groups in (None, "site"))
    # A few sites make lumps of their own, and resampling them moves the clusters.
    assert grouped["control_gap"].mean() > 10 * plain["control_gap"].mean()
    assert grouped["control_ari"].mean() < plain["control_ari"].mean() - 0.1


def test_a_typo_is_no_gap_and_no_subject_goes_unmentioned():
    frame = simulate.continuum(rng=0)
    frame.loc[3, "y"] += 100
    frame.loc[frame["id"] == 5, "y"] = np.nan
    ds = run(frame, p_value_only=True)
    assert ds["p_value"] > 0.05
    assert ds["position"].isnull().all("representation").values.tolist() == [True] + [False] * 148
    assert "1 outlier." in ds.longstab.summary()
    assert "Left out: 1 subject" in ds.longstab.summary()


@pytest.mark.slow
@pytest.mark.parametrize(
    "options",
    [
        {"resampling": "noise"},
        {"resampling": "subsample", "evaluate": "out_of_bag"},
        {"draws": np.random.default_rng(0).integers(0, 60, (10, 60)), "n_boot": None},
        {"clusterer": AgglomerativeClustering()},
        {"y": ["y", "z"], "k": 3},
    ],
    ids=lambda options: "-".join(options),
)
def test_other_protocols_and_pipelines(options):
    frame = simulate.classes(n=60, separation=10, shares=[1] * options.get("k", 2), **RAGGED, rng=0)
    frame["z"] = np.random.default_rng(0).normal(frame["y"], 0.2)
    ds = run(frame, representations="mixed", **options)
    assert ds["p_value"] == 0.05
    assert ds["ari"] > 0.9
    assert 0 < ds["control_ari"].sel(control="gaussian").mean() < 0.99


def test_a_saved_result_reads_the_same_and_a_slice_is_not_summarised(found, tmp_path):
    found.longstab.save(tmp_path / "controls.nc")
    assert longstab.load(tmp_path / "controls.nc").longstab.summary() == found.longstab.summary()
    with pytest.raises(ValueError, match="sliced along 'representation'"):
        found.sel(representation=["ols"]).longstab.summary()


@pytest.mark.parametrize(
    "bad",
    [{"k": 1}, {"n_controls": 18}, {"n_panels": 0}, {"n_boot": 0}, {"shares": [0.8]}, {"separations": []}, {"rng": -1}],
    ids=str,
)
def test_bad_options_are_named(panel, bad):
    with pytest.raises(ValueError, match=next(iter(bad))):
        run(panel, **bad)
