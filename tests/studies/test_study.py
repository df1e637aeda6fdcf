from functools import partial

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from joblib import parallel_config
from optional import require
from scipy import stats
from sklearn.cluster import KMeans
from sklearn.metrics import adjusted_rand_score

import longstab
from longstab.simulate import continuum, hidden_curvature
from longstab.studies import table
from longstab.studies.grid import Grid
from longstab.studies.measures import leader

PIPELINE = {"k": 2, "representations": ["ols", "bspline"], "clusterer": "kmeans", "n_boot": 10}
GRID = {"separation": [0.1, 3], "n": [30, 40]}
quick = partial(longstab.study, **PIPELINE, seeds=1, rng=0, n_jobs=1)


@pytest.fixture(scope="module")
def ds():
    return quick(hidden_curvature, GRID, seeds=3)


def blobs(gap=10, n=20, rng=None):
    classes = np.arange(n) % 2
    return np.random.default_rng(rng).normal(size=(n, 2)) + gap * classes[:, None], classes


def of_blobs(grid=None, generator=blobs, **options):
    return quick(generator, grid, **{"representations": None, **options})


def test_a_run_is_the_analysis_of_its_own_panel(ds):
    run = ds.sel(separation=0.1, n=40, seed=2)
    panel = hidden_curvature(n=40, separation=0.1, rng=run.rng.item())
    alone = longstab.stability(panel, id="id", time="time", y="y", rng=run.rng.item(), **PIPELINE)
    subjects = panel.groupby("id").first()
    np.testing.assert_allclose(run.seed_recovery, [adjusted_rand_score(subjects.group, x) for x in alone.labels.values])
    assert run.seed_oracle_recovery == pytest.approx(adjusted_rand_score(subjects.group, subjects.oracle))
    np.testing.assert_allclose(run.seed_ari, alone.ari.mean("replicate"))
    np.testing.assert_allclose(run.seed_jaccard, alone.jaccard.mean("replicate").min("cluster"))
    np.testing.assert_allclose(run.seed_ambiguous, alone.ambiguous.mean("subject"))
    for name in "mean_sampling_variance", "mean_representation_variance", "dominant_fraction":
        assert run[f"seed_{name}"] == alone[name]


def test_means_and_errors_are_those_over_seeds(ds):
    assert len(np.unique(ds.rng)) == 12
    np.testing.assert_allclose(ds.recovery, ds.seed_recovery.values.mean(axis=2))
    np.testing.assert_allclose(ds.recovery_se, stats.sem(ds.seed_recovery.values, axis=2), atol=1e-12)
    test = stats.ttest_1samp(ds.seed_representation_excess.values, 0, axis=2)
    np.testing.assert_array_equal(leader(ds), np.sign(test.statistic) * (test.pvalue < 0.05))


def test_a_cell_is_the_same_in_any_grid(ds):
    other = quick(hidden_curvature, {"noise": [0.3, 0.15], "n": 40, "separation": np.array([3.0])}, seeds=[2])
    same = {"separation": 3, "seed": 2}
    for name in "rng", "seed_recovery", "seed_mean_sampling_variance":
        np.testing.assert_array_equal(other[name].sel(noise=0.15, **same), ds[name].sel(n=40, **same))


@given(st.lists(st.integers(-50, 50), min_size=1, max_size=8, unique=True))
def test_cells_are_named_by_their_values(tenths):
    def keys(values):
        grid = Grid.of(blobs, {"gap": values}, ())
        return [grid.key(cell) for cell in grid.cells()]

    assert keys(np.array(tenths) * 0.1) == [keys([t / 10 if t % 10 else t // 10])[0] for t in tenths]
    assert len(set(keys(tenths))) == len(tenths)


@pytest.mark.parametrize("backend", ["threading", "loky"])
def test_the_backend_changes_nothing(ds, backend):
    with parallel_config(backend=backend):
        xr.testing.assert_identical(quick(hidden_curvature, GRID, seeds=3, n_jobs=2), ds)


@pytest.mark.slow
def test_on_dask_each_run_is_one_task(ds):
    distributed = require("distributed")
    with (
        distributed.Client(
            processes=False, n_workers=2, protocol="tcp", host="127.0.0.1", dashboard_address=None
        ) as client,
        distributed.get_task_stream(client) as stream,
        parallel_config(backend="dask"),
    ):
        xr.testing.assert_identical(quick(hidden_curvature, GRID, seeds=3, n_jobs=None), ds)
    assert 12 <= len(stream.data) <= 12 + 2  # The runs, and the shipping of what they share.


def test_a_study_whose_runs_all_fail_says_so():
    assert (
        "1 of 1 panel could not"
        in of_blobs(None, lambda rng: blobs(n=2 if rng else 9, rng=rng), k=3).longstab.summary()
    )


def test_a_killed_study_resumes_and_grows(tmp_path):
    def dying(gap, rng):
        if gap == 2 and rng:
            raise KeyboardInterrupt
        return blobs(gap, rng=rng)

    with pytest.raises(KeyboardInterrupt):
        of_blobs({"gap": [1, 2]}, dying, seeds=2, checkpoint=tmp_path, rng=5)
    finished = {path: path.stat().st_mtime_ns for path in tmp_path.glob("*.npz")}
    assert len(finished) == 2
    grid = {"gap": [3, 2, 1]}
    xr.testing.assert_identical(of_blobs(grid, seeds=3, checkpoint=tmp_path, rng=None), of_blobs(grid, seeds=3, rng=5))
    assert finished == {path: path.stat().st_mtime_ns for path in finished}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"n_boot": 5}, "other n_boot"),
        ({"rng": 1}, "other rng"),
        ({"clusterer": KMeans(n_init=2)}, "other clusterer"),
        ({"generator": partial(blobs, n=22)}, "generator has changed"),
        ({"noise": None}, "other noise"),
    ],
)
def test_a_checkpoint_of_another_study_is_refused(tmp_path, change, message):
    first = {"checkpoint": tmp_path, "clusterer": KMeans(n_init=1), "n_boot": 2, "noise": np.float32(0.1)}
    of_blobs(**first)
    with pytest.raises(ValueError, match=message):
        of_blobs(**first | change)


def test_leaving_out_an_option_is_another_study(tmp_path):
    of_blobs(checkpoint=tmp_path, resampling="subsample")
    with pytest.raises(ValueError, match="other resampling"):
        of_blobs(checkpoint=tmp_path)
    of_blobs(checkpoint=tmp_path, resampling="subsample", evaluate="all")


def test_panels_that_cannot_be_analysed_are_counted():
    ds = of_blobs({"n": [2, 20]}, k=3, seeds=2)
    assert ds.failed.values.tolist() == [[True, True], [False, False]]
    assert ds.recovery.isnull().values.ravel().tolist() == [True, False]
    assert table(ds).iloc[0].eq("-").all()
    assert "2 of 4 panels could not be analysed" in ds.longstab.summary()
    assert "not assessed" in ds.longstab.summary()


def test_k_can_follow_the_grid():
    ds = quick(hidden_curvature, {"k": [2, 3], "separation": 10, "n": 45}, k="k")
    np.testing.assert_allclose(ds.recovery.sel(representation="bspline"), 1)


def test_a_study_without_truth_and_with_odd_levels_is_saved(tmp_path):
    ds = quick(continuum, {"kind": ["uniform"], "keep": [None, (4, 8)], "n": 30})
    assert "recovery" not in ds
    assert table(ds).index.tolist() == [("uniform", "None"), ("uniform", "(4, 8)")]
    ds.longstab.save(tmp_path / "study.nc")
    loaded = longstab.load(tmp_path / "study.nc")
    xr.testing.assert_identical(loaded, ds)
    assert "One seed gives no Monte Carlo error" in loaded.longstab.summary()


def test_tables_hold_the_means(ds):
    numbers = table(ds, digits=None)
    assert numbers.loc[(3, 30), "recovery: bspline"] == ds.recovery.sel(separation=3, n=30, representation="bspline")
    assert table(ds, digits=2).loc[("0.1", "40"), "sampling"] == "{:.2f} ({:.2f})".format(
        *numbers.loc[(0.1, 40), ["sampling", "sampling SE"]]
    )
    pd.testing.assert_frame_equal(table(ds, by=["n", "separation"]).swaplevel().sort_index(), table(ds))
    averaged = table(ds, "mean_sampling_variance", by="n", digits=None)
    np.testing.assert_allclose(averaged["sampling"], ds.mean_sampling_variance.mean("separation"))
    np.testing.assert_allclose(averaged["sampling SE"], np.hypot(*ds.mean_sampling_variance_se.values) / 2)
    assert "_" not in table(ds).to_latex()


def test_slices_are_described_as_they_are(ds):
    part = ds.sel(seed=[0, 1], n=30, representation="ols")
    np.testing.assert_allclose(table(part, digits=None)["recovery: ols"], part.seed_recovery.mean("seed"))
    assert "2 cells (2 separation), 2 seeds" in part.longstab.summary()
    assert "still describe all the representations" in part.longstab.summary()
    assert "1 cell, 1 seed" in ds.isel(separation=0, n=0, seed=0, clusterer=0).longstab.summary()


def test_the_summary_says_when_cells_differ_in_their_clusterer():
    ds = quick(longstab.simulate.classes, {"dropout": [0, 0.5], "n": 40}, clusterer="auto", n_boot=2)
    assert ds.used.sum("clusterer").values.ravel().tolist() == [1, 1]
    assert "The data chose the clusterer" in ds.longstab.summary()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"grid": {"separatoin": [1]}}, "unexpected keyword argument 'separatoin'"),
        ({"grid": {"n": [30, 30.0]}}, "each once"),
        ({"grid": {"n": []}}, "at least one value"),
        ({"grid": {"rng": [1]}}, "cannot have a parameter 'rng'"),
        ({"grid": {"n": [object()]}}, "functools.partial"),
        ({"grid": [1, 2]}, "must be a dict"),
        ({"grid": {"noise": [0.1, -1]}}, "noise must be"),
        ({"generator": hidden_curvature(n=5)}, "must be a function"),
        ({"generator": lambda rng: None}, "returned a NoneType"),
        ({"seeds": 0}, "seeds must be"),
        ({"seeds": [1, 1]}, "each once"),
        ({"seeds": 10**9}, "limit of 1,000,000 runs"),
        ({"k": "classes"}, "name of a parameter"),
        ({"separation": 2}, "put it in the grid"),
        ({"clusterer": "gmmm"}, "clusterer must be"),
        ({"truth": "class"}, "'class'"),
    ],
)
def test_mistakes_are_refused_before_any_run(tmp_path, change, message):
    with pytest.raises(ValueError, match=message):
        quick(**{"generator": hidden_curvature, "checkpoint": tmp_path / "runs"} | change)
    assert not (tmp_path / "runs").exists()


@pytest.mark.slow
def test_several_clusterers_give_each_one_its_own_measures_and_the_four_terms(tmp_path):
    design = longstab.simulate.classes, {"separation": [1, 4], "n": 30}
    options = {"clusterer": ["kmeans", longstab.GrowthMixture("none")], "n_boot": 4, "seeds": 2}
    ds, alone = quick(*design, **options, checkpoint=tmp_path), quick(*design, n_boot=4, seeds=2)
    assert ds.recovery.dims == ("separation", "clusterer", "representation")
    for name in "seed_recovery", "seed_ari", "seed_jaccard", "seed_ambiguous":
        np.testing.assert_array_equal(ds[name].sel(clusterer="kmeans"), alone[name])
    assert "mean_clusterer_variance" not in alone

    rng = ds.rng.sel(separation=1, seed=1).item()
    panel, pipeline = longstab.simulate.classes(n=30, separation=1, rng=rng), PIPELINE | options
    del pipeline["seeds"]
    run = longstab.stability(panel, id="id", time="time", y="y", rng=rng, **pipeline)
    assert ds.seed_mean_interaction_variance.sel(separation=1, seed=1) == run.mean_interaction_variance
    assert {"recovery: group_based on ols", "clusterer", "interaction"} <= set(ds.longstab.table())
    assert "Clusterer kmeans: k-means" in ds.sel(clusterer="kmeans").longstab.summary()
    assert "The clusterer outweighs sampling" in ds.longstab.summary()
    assert quick(*design, **options, checkpoint=tmp_path).identical(ds)
