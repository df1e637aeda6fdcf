import numpy as np
import pytest
import xarray as xr
from scipy import stats
from sklearn.mixture import GaussianMixture

import longstab
from longstab import simulate

COLUMNS = {"id": "id", "time": "time", "y": "y"}
SMALL = {"k": 3, "representations": "ols", "n_boot": 12, "n_lrt": 19, "n_panels": 4, "rng": 0, "n_jobs": 1}
BARE = {"n_boot": 1, "n_lrt": 0, "n_panels": 0}


def run(data, **options):
    return longstab.select_k(data, **(COLUMNS | SMALL | options))


@pytest.fixture(scope="module")
def panel():
    return simulate.classes(separation=7, shares=(0.3, 0.7), rng=0)


@pytest.fixture(scope="module")
def two(panel):
    return run(panel)


@pytest.mark.parametrize(("ours", "theirs"), [("EEE", "tied"), ("VVV", "full")])
def test_criteria_agree_with_scikit_learn(ours, theirs):
    frame = simulate.classes(separation=4, shares=(0.3, 0.7), rng=0)
    ds = run(frame, k=2, clusterer=longstab.GaussianMixture(ours, prior=0), **BARE).sel(representation="ols")
    x = longstab.represent(frame, **COLUMNS, representation="ols").to_numpy()
    fits = [GaussianMixture(k, covariance_type=theirs, tol=1e-12, reg_covar=0, random_state=0).fit(x) for k in (1, 2)]
    np.testing.assert_allclose(ds["bic"], [fit.bic(x) for fit in fits], atol=1e-3)
    np.testing.assert_allclose(ds["aic"], [fit.aic(x) for fit in fits], atol=1e-3)
    np.testing.assert_allclose(ds["bic"] - ds["sabic"], ds["n_parameters"] * np.log(24 * 150 / 152))

    order = np.argsort(-fits[1].weights_)
    posterior, shares = fits[1].predict_proba(x)[:, order], fits[1].weights_[order]
    appa = np.array([posterior[posterior.argmax(axis=1) == c, c].mean() for c in range(2)])
    expected = {
        "lrt": 2 * len(x) * (fits[1].score(x) - fits[0].score(x)),
        "icl": fits[1].bic(x) - 2 * np.log(posterior.max(axis=1)).sum(),
        "entropy": 1 - stats.entropy(posterior, base=2, axis=1).mean(),
        "appa": appa,
        "occ": appa / (1 - appa) / (shares / (1 - shares)),
        "labels": posterior.argmax(axis=1),
        "smallest_class": posterior.argmax(axis=1).mean(),
    }
    for name, value in expected.items():
        np.testing.assert_allclose(ds[name].sel(k=2), value, rtol=2e-3, err_msg=name)


def test_clear_classes_are_everyones_choice(two):
    assert (two["best_k"] == 2).all()
    assert "k = 2 is the choice of BIC, ICL" in two.longstab.summary()


def test_one_cluster_is_not_called_stable_but_can_win(two):
    for name in "ari", "jaccard", "pac", "entropy", "appa", "occ", "relative_stability", "lrt_p_value":
        assert two[name].sel(k=1).isnull().all()
    assert (run(simulate.continuum(rng=0))["best_k"] == 1).all()


def test_a_stable_cut_of_a_continuum_is_not_chosen():
    cloud = simulate.stability_is_not_truth().continuous
    ds = longstab.select_k(cloud, k=2, clusterer="kmeans", n_boot=20, rng=0).sel(representation="raw")
    assert ds["ari"].sel(k=2) > 0.9
    np.testing.assert_equal(ds["best_k"].values, [np.nan, np.nan, np.nan, 1])


def test_disagreement_is_reported_and_each_choice_marked():
    ds = run(simulate.classes("shape", separation=8, rng=0), representations=["ols", "bspline"])
    summary = ds.longstab.summary()
    assert "representations disagree" in summary
    assert "BIC: k = 1 (ols); k = 2 (bspline)" in summary
    for bic in ds["bic"].values:
        assert [f" {value:.1f}*" in summary for value in bic] == list(bic == bic.min())


def test_stability_is_that_of_stability(panel, two):
    ds = longstab.stability(panel, **COLUMNS, k=3, representations="ols", n_boot=12, rng=0)
    together = ds["coclustering"].values[0][np.triu_indices(150, 1)]
    assert two["pac"].sel(k=3).item() == pytest.approx(np.mean((together > 0.1) & (together < 0.9)))
    np.testing.assert_allclose(two["jaccard"].sel(k=3), ds["jaccard"].mean("replicate"))
    np.testing.assert_allclose(two["ari"].sel(k=3), ds["ari"].mean("replicate"))
    for name in "class_share", "class_curve", "class_curve_low", "class_curve_high":
        np.testing.assert_allclose(two[name].sel(k=3), ds[name], err_msg=name)
    np.testing.assert_allclose(two["mean_value"].sel(k=1)[0, 0, 0, :8], panel.groupby("time")["y"].mean())


@pytest.mark.slow
def test_by_default_only_an_open_verdict_gets_all_replicates_and_panels(panel):
    lean, full = (run(panel, k=4, n_lrt=0, n_boot=b, n_panels=p) for b, p in [(None, None), (100, 10)])
    xr.testing.assert_equal(lean["best_k"], full["best_k"])
    xr.testing.assert_allclose(lean["control_ari"].sel(k=2), full["control_ari"].sel(k=2))
    np.testing.assert_allclose(lean["jaccard"].sel(k=2), full["jaccard"].sel(k=2), atol=0.015)
    assert lean["n_replicates"].sel(k=[2, 4]).values.tolist() == [[25, 25]]
    assert ["rests on 25 replicates" in each.longstab.summary() for each in (lean, full)] == [True, False]
    assert lean["control_ari"].sel(k=4).count("panel").values.tolist() == [[2, 2]]
    xr.testing.assert_allclose(lean["control_ari"][..., :2], full["control_ari"][..., :2])
    doubtful = run(simulate.classes(separation=3, rng=0), k=2, **BARE | {"n_boot": None})
    assert doubtful["n_replicates"].sel(k=2) == 100


def test_the_short_search_for_an_overwhelming_statistic_changes_no_p_value(panel, monkeypatch):
    short = run(panel, **BARE | {"n_lrt": 99})
    monkeypatch.setattr("longstab.selection.likelihood_ratio.FAR_BEYOND", np.inf)
    assert short["lrt_p_value"].sel(k=2) == 0.01
    xr.testing.assert_equal(run(panel, **BARE | {"n_lrt": 99}), short)


def test_a_growth_mixture_on_ragged_visits():
    frame = simulate.classes(separation=8, shares=(1, 1, 1), jitter=0.3, keep=(3, 8), rng=0)
    ds = run(frame, k=[4, 3], clusterer="growth", n_panels=0)
    assert ds["k"].values.tolist() == [1, 3, 4]
    np.testing.assert_equal(ds["best_k"].values[:, 0], [3, 3, 3, np.nan])


def test_a_growth_mixture_is_fitted_once_for_two_representations_of_one_line():
    frame = simulate.classes(n=60, jitter=0.3, keep=(3, 8), rng=0)
    both, alone = (run(frame, clusterer="growth", representations=names) for names in (["ols", "mixed"], "mixed"))
    xr.testing.assert_equal(*(both.isel(representation=m, drop=True) for m in range(2)))
    of_all = ["settings_key", "p_value"]  # The gap is sought in every representation.
    xr.testing.assert_allclose(both.sel(representation=["mixed"]).drop_vars(of_all), alone.drop_vars(of_all))


@pytest.mark.slow
def test_the_likelihood_ratio_test_holds_its_level():
    clouds = np.random.default_rng(0).normal(size=(40, 60, 2))
    options = BARE | {"k": 2, "n_lrt": 19, "n_jobs": 1}
    p = np.array([longstab.select_k(x, **options, rng=i)["lrt_p_value"][0, 1] for i, x in enumerate(clouds)])
    assert stats.binomtest(np.sum(p <= 0.25), 40, 0.25).pvalue > 0.01


def test_order_units_and_threads_change_only_the_likelihoods_level(panel, two):
    moved = run(panel.sample(frac=1, random_state=0).assign(y=lambda frame: 1000 * frame["y"] + 5), n_jobs=2)
    levels = ["log_likelihood", "aic", "bic", "sabic", "icl", "continuum_log_likelihood", "continuum_bic"]
    for name in "class_curve", "class_curve_low", "class_curve_high", "mean_value":
        moved[name] = (moved[name] - 5) / 1000
    xr.testing.assert_allclose(moved.drop_vars(levels), two.drop_vars(levels), rtol=1e-3, atol=1e-4)
    for name in "bic", "continuum_bic":
        np.testing.assert_allclose(moved[name] - two[name], 2 * 150 * 2 * np.log(1000), atol=0.01)


@pytest.mark.parametrize("nests", [False, True])
def test_a_failed_fit_is_counted_and_never_chosen(nests, monkeypatch):
    """Where every start fails, a mixture that nests still has the smaller fit, with empty classes."""
    monkeypatch.setattr(longstab.GaussianMixture, "nests", nests)
    x = np.random.default_rng(0).normal(size=(12, 3))
    ds = longstab.select_k(x, k=[4], clusterer=longstab.GaussianMixture("VVV", prior=0), n_boot=5, n_panels=2, rng=0)
    assert ds["bic"].isnull().values.tolist() == [[False, not nests]]
    assert not (ds["best_k"] == 4).any()
    assert "failed, and count as one cluster" in ds.longstab.summary()


def test_a_saved_result_reads_the_same(panel, two, tmp_path):
    for ds in two, run(panel, clusterer="kmeans", **BARE):
        ds.longstab.save(tmp_path / "k.nc")
        assert longstab.load(tmp_path / "k.nc").longstab.summary() == ds.longstab.summary()


@pytest.mark.parametrize(
    "bad",
    [{"k": 1}, {"k": []}, {"k": [0, 2]}, {"k": 2.5}, {"k": range(10**9)}, {"n_lrt": 5}, {"n_panels": -1}],
    ids=str,
)
def test_bad_options_are_named(panel, bad):
    with pytest.raises(ValueError, match=next(iter(bad))):
        run(panel, **bad)


def test_each_k_has_the_model_of_stability_and_the_summary_says_where_they_differ(two):
    frame = simulate.classes(n=24, separation=5, rng=0)
    ds = run(frame, clusterer="gmm", **BARE).sel(representation=["ols"])
    assert ds["structure"].values.tolist() == [f"Gaussian mixture ({name})" for name in ("VVV", "VVV", "EEE")]
    for k in 2, 3:
        alone = longstab.stability(frame, **COLUMNS, k=k, clusterer="gmm", representations="ols", n_boot=1, rng=0)
        for name in "labels", "log_likelihood", "n_parameters":
            np.testing.assert_array_equal(ds[name].sel(k=k), alone[name])
    shared = run(frame, clusterer=longstab.GaussianMixture("EEE"), **BARE)
    assert ds["lrt"].sel(k=3).item() == pytest.approx(2 * shared["log_likelihood"].diff("k").sel(k=3).item())

    summary = ds.longstab.summary()
    assert "k = 1 and 2: Gaussian mixture (VVV)\n  k = 3: Gaussian mixture (EEE)" in summary
    assert "BIC and ICL compare models" in " ".join(summary.split())
    assert "changes with k" not in two.longstab.summary()
