"""Several clusterers in one run."""

import brute_force
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from sklearn.cluster import KMeans
from sklearn.preprocessing import FunctionTransformer

import longstab
from longstab import results
from longstab.clustering.method import BoundMethod
from longstab.results import pairwise

TERMS = ("sampling", "representation", "clusterer", "interaction")
FRAME = longstab.simulate.classes(n=40, separation=2, rng=0)
CHICKS = {"data": longstab.datasets.chickweight(), "id": "chick", "time": "day", "y": "weight"}


def run(data=FRAME, **options):
    defaults = {"id": "id", "time": "time", "y": "y", "k": 2, "n_boot": 8, "rng": 0, "n_jobs": 1, "clusterer": "all"}
    return longstab.stability(data, **defaults | {"representations": ["ols", "bspline", "mixed"]} | options)


@pytest.fixture(scope="module")
def grid():
    return run(**CHICKS)


def close(found, expected):
    np.testing.assert_allclose(found, expected, rtol=0, atol=1e-12)


def by_last_value(frame, k, seed):
    return pd.qcut(frame.groupby("id")["y"].last(), k, labels=False)


@pytest.mark.slow
@pytest.mark.parametrize("lazy", [False, True])
@pytest.mark.parametrize("evaluate", ["all", "out_of_bag", "in_bag"])
def test_the_four_terms_equal_brute_force_and_add_up(evaluate, lazy, monkeypatch):
    monkeypatch.setattr(pairwise, "EAGER_LIMIT", 10 if lazy else 1000)
    ds = run(evaluate=evaluate, n_boot=12)
    counts = ds.boot_counts.values
    evaluated = {"all": None, "out_of_bag": counts == 0, "in_bag": counts > 0}[evaluate]
    shares = brute_force.coclustering(ds.boot_labels.values, evaluated)
    close(ds.coclustering[[2, 0], 1, 3:9, 4], shares[[2, 0], 1, 3:9, 4])
    points = [xr.DataArray(each) for each in ([0, 2, 1], [1, 1, 2], [5, 6, 7], [9, 3, 1])]
    close(ds.coclustering[tuple(points)], shares[tuple(points)])
    close(ds.coclustering, shares)
    w, v = ds.representation_weight.values, ds.clusterer_weight.values
    for name, term in zip(TERMS, brute_force.terms(shares, w, v), strict=True):
        close(ds[f"{name}_variance"], term)
        close(ds[f"subject_{name}_variance"], brute_force.over_partners(term))
        close(ds[f"mean_{name}_variance"], brute_force.over_pairs(term))
        assert ds[f"mean_{name}_variance_se"] >= 0
    mean = np.einsum("c,m,cmij->ij", v, w, shares)
    close(sum(ds[f"{name}_variance"] for name in TERMS), mean * (1 - mean))


@pytest.mark.slow
@pytest.mark.parametrize("name", ["growth", "group_based", "kmeans"])
def test_a_slice_is_the_run_of_that_clusterer_alone(grid, name):
    alone, part = run(**CHICKS, clusterer=name).drop_dims("rival"), grid.longstab.select(clusterers=name)
    for variable in "labels", "boot_labels", "restart_labels":
        np.testing.assert_array_equal(grid[variable].sel(clusterer=name), alone[variable])
    part = part.isel(parameter=slice(alone.sizes["parameter"]))
    xr.testing.assert_identical(part.drop_attrs(), alone.drop_attrs())
    assert results.settings(part) == results.settings(alone)
    for frame in "parameters", "curves":
        expected = getattr(longstab.api, frame)(alone)
        pd.testing.assert_frame_equal(getattr(longstab.api, frame)(grid.sel(clusterer=name)), expected)
        pd.testing.assert_frame_equal(getattr(longstab.api, frame)(grid, clusterer=name), expected)


@pytest.mark.slow
def test_a_slice_at_two_clusterers_is_their_run(grid):
    both, part = (
        run(**CHICKS, clusterer=["kmeans", "growth"]),
        results.current(grid.sel(clusterer=["kmeans", "growth"])),
    )
    xr.testing.assert_identical(part, both)
    fewer = grid.longstab.select("bspline", subjects=grid.subject.values[:20])
    assert fewer.mean_representation_variance == fewer.mean_interaction_variance == 0
    shares = brute_force.coclustering(fewer.boot_labels.values)[:, 0]
    close(fewer.mean_clusterer_variance, brute_force.over_pairs(shares.var(axis=0)))


def test_weights_are_the_mean_of_what_each_clusterer_has_alone(grid):
    each = [own.representation_weight.values for own in results.by_clusterer(grid).values()]
    close(each[0], [0.25, 0.5, 0.25])
    close(each[2], [1 / 3] * 3)
    close(grid.representation_weight, np.mean(each, axis=0))


def test_clusters_are_matched_across_clusterers():
    ends = {"low": 0.4, "high": 0.6}
    functions = {n: lambda f, k, s, q=q: (y := f.groupby("id")["y"].last()) > y.quantile(q) for n, q in ends.items()}
    ds = run(clusterer=functions, representations="ols")
    assert ds.matched_cluster.values.tolist() == [[0, 1], [1, 0]]
    low, high = results.matched_labels(ds)
    assert np.mean(low == high) == 0.8
    own = ds.label_frequency.values[:, 0]
    close(results.pooled_frequency(ds), (own[0] + own[1, :, ::-1]) / 2)


def test_who_ignores_the_link_or_the_representation_is_recorded(grid):
    assert results.settings_of(grid).ignoring_link == ["kmeans"]
    settings = results.settings_of(run(clusterer=["kmeans", by_last_value], n_boot=2))
    assert (settings.ignoring_link, settings.ignoring_representation) == ([], ["by_last_value"])


def test_a_family_without_a_link_is_for_the_models_alone():
    ds = run(clusterer=["group_based", "kmeans"], family="t", representations="ols", n_boot=1)
    assert results.settings_of(ds).ignoring_link == ["kmeans"]
    with pytest.raises(ValueError, match="has no link"):
        run(clusterer=["gmm", "kmeans"], family="t")


def test_names_and_the_members_of_all():
    def names(clusterer, **options):
        return run(clusterer=clusterer, n_boot=1, **{"representations": "ols"} | options).clusterer.values.tolist()

    assert names("all", representations=["ols", "raw"]) == ["gmm", "kmeans"]
    given = [longstab.KMeans(3), " All", longstab.GrowthMixture("none"), KMeans(n_init=1), "auto"]
    assert names(given) == ["kmeans_2", "growth", "group_based", "kmeans", "group_based_2", "KMeans", "auto"]
    assert "clusterer" not in run(clusterer=["kmeans"], n_boot=1).variables


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"clusterer": ["growth", "kmeans"], "representations": ["ols", "raw"]}, "needs a basis"),
        ({"clusterer": []}, "empty"),
        ({"clusterer": ["gmm", "kmean"]}, "kmeans"),
        ({"clusterer": {"a": "all"}}, "stands for several"),
        ({"k": None}, "Give k"),
    ],
)
def test_what_cannot_be_run_is_refused(options, message):
    with pytest.raises(ValueError, match=message):
        run(**options)


@pytest.mark.parametrize("function", [longstab.fit, longstab.controls, longstab.select_k])
def test_calls_for_one_clusterer_refuse_several(function):
    with pytest.raises(ValueError, match="once for each"):
        function(FRAME, id="id", time="time", y="y", k=[2, 3] if function is longstab.select_k else 2, clusterer="all")


def test_a_representation_is_fitted_once_for_all_clusterers():
    def count(clusterer):
        calls = []
        spec = FunctionTransformer(lambda x: calls.append(0) or x[:, :2])
        run(clusterer=clusterer, representations={"two": spec})
        return len(calls)

    assert count(["gmm", "kmeans", longstab.KMeans(2)]) == count(["gmm", "kmeans"]) <= count("kmeans")


def test_an_identical_problem_is_fitted_once(monkeypatch):
    alone, calls, fit = run(clusterer="growth", representations="mixed"), [], BoundMethod.fit
    monkeypatch.setattr(BoundMethod, "fit", lambda *arguments: calls.append(0) or fit(*arguments))
    run(clusterer="growth", representations="ols")
    n_calls = len(calls)
    both = run(clusterer="growth", representations=["ols", "mixed"]).longstab.select("mixed")
    assert len(calls) == 2 * n_calls
    for name in "boot_labels", "boot_class_curve", "class_curve", "log_likelihood", "features":
        np.testing.assert_allclose(both[name], alone[name], rtol=1e-9)
    pd.testing.assert_frame_equal(both.longstab.parameters(), alone.longstab.parameters())


@pytest.mark.slow
def test_threads_checkpoints_and_extending_change_nothing(grid, tmp_path):
    for _ in range(2):
        xr.testing.assert_identical(run(**CHICKS, n_jobs=2, checkpoint=tmp_path), grid)
    with pytest.raises(ValueError, match="other clusterers"):
        run(**CHICKS, clusterer=["growth", "kmeans", "gmm"], checkpoint=tmp_path)
    xr.testing.assert_identical(run(**CHICKS, n_boot=3).longstab.extend(5), grid)


@pytest.mark.slow
def test_a_function_beside_built_in_clusterers_is_passed_again_to_extend(tmp_path):
    def unreliable(frame, k, seed):
        if seed % 3 == 0 and len(frame.drop(columns="id").drop_duplicates()) < len(frame):
            raise RuntimeError(f"no luck with {seed}")
        return by_last_value(frame, k, seed)

    given = ["kmeans", unreliable]
    whole = run(clusterer=given)
    assert whole.first_failure.sel(clusterer="unreliable")[0].item().startswith("RuntimeError: no luck")
    assert "first_failure" not in whole.longstab.select(clusterers="kmeans")
    run(clusterer=given, n_boot=2).longstab.save(tmp_path / "part.nc")
    part = longstab.load(tmp_path / "part.nc")
    with pytest.raises(ValueError, match="holds no code"):
        part.longstab.extend(6)
    for again in given, {"unreliable": unreliable}, unreliable:
        xr.testing.assert_identical(part.longstab.extend(6, clusterer=again), whole)


@pytest.mark.slow
@pytest.mark.parametrize("data", [True, False])
def test_a_saved_result_predicts_as_each_clusterer_would(grid, data, tmp_path):
    grid.longstab.save(tmp_path / "grid.nc", data=data)
    loaded = longstab.load(tmp_path / "grid.nc")
    assert loaded.identical(grid) if data else "subject" not in loaded.dims
    predicted = loaded.longstab.predict(CHICKS["data"])
    np.testing.assert_array_equal(predicted.labels, grid.labels)
    np.testing.assert_array_equal(predicted.label_frequency, grid.label_frequency)
    for name in "group_based", "kmeans":
        one = loaded.longstab.predict(CHICKS["data"], clusterer=name)
        np.testing.assert_array_equal(one.model_posterior, predicted.model_posterior.sel(clusterer=name))
        expected = longstab.api.parameters(grid, clusterer=name)
        pd.testing.assert_frame_equal(longstab.api.parameters(loaded.sel(clusterer=name)), expected)


def test_a_large_result_is_saved_without_its_pairs(monkeypatch, tmp_path):
    for module in pairwise, results.storage:
        monkeypatch.setattr(module, "EAGER_LIMIT", 10)
    ds = run(n_boot=3)
    ds.longstab.save(tmp_path / "large.nc")
    assert "interaction_variance" not in xr.load_dataset(tmp_path / "large.nc", engine="h5netcdf")
    xr.testing.assert_identical(longstab.load(tmp_path / "large.nc"), ds)


def test_only_the_clusterer_with_an_event_has_its_findings():
    frame = FRAME.assign(end=FRAME.time.max() + 1 + FRAME.id % 7, died=FRAME.id % 2)
    joint = longstab.GrowthMixture(event=("end", "died"))
    ds = run(frame, clusterer={"kmeans": "kmeans", "joint": joint}, representations="ols", n_boot=2)
    assert ds.event_p_value.isnull().values.tolist() == [[True], [False]]
    assert "class_survival" not in ds.longstab.select(clusterers="kmeans")
    assert ds.longstab.extend(1).class_survival.equals(ds.class_survival)
    assert not ds.longstab.predict(FRAME).event_used


def test_fits_with_different_numbers_of_parameters_stack():
    fits = [
        longstab.fit(FRAME, id="id", time="time", y="y", k=2, clusterer=c, rng=0) for c in ("gmm", "growth", "kmeans")
    ]
    for first in range(3):
        stack = xr.concat(fits[first:] + fits[:first], "model", data_vars="all", join="outer")
        assert stack.bic.shape == (3,)
        pd.testing.assert_frame_equal(stack.isel(model=0).longstab.parameters(), fits[first].longstab.parameters())
