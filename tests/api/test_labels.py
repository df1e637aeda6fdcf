"""A partition that was made elsewhere, and the rivals of one clusterer."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy.optimize import linear_sum_assignment
from sklearn.metrics import adjusted_rand_score

import longstab
from longstab import results

FRAME = longstab.simulate.classes(n=40, separation=2, rng=0)
COLUMNS = {"id": "id", "time": "time", "y": "y"}
MEANS = FRAME.groupby("id")["y"].mean()
THEIRS = pd.qcut(MEANS, [0, 0.2, 0.5, 1], labels=[1, 2, 3]).astype(int)
CHICKS = {"data": longstab.datasets.chickweight(), "id": "chick", "time": "day", "y": "weight"}


def run(data=FRAME, **options):
    defaults = COLUMNS | {"n_boot": 6, "rng": 0, "n_jobs": 1, "representations": ["ols", "bspline"]}
    return longstab.stability(data, **defaults | options)


@pytest.fixture(scope="module")
def given():
    return run(labels=THEIRS)


def test_the_labels_are_the_reference_and_borrow_no_model(given):
    np.testing.assert_array_equal(given.labels, [THEIRS - 1] * 2)
    assert given.cluster_name.values.tolist() == results.settings_of(given).given_labels == ["1", "2", "3"]
    for name in "model_posterior", "log_likelihood", "n_parameters":
        assert given[name].isnull().all()
    for refused in given.longstab.parameters, lambda: given.longstab.predict(FRAME):
        with pytest.raises(ValueError, match="made from labels="):
            refused()


@pytest.mark.slow
def test_curves_are_the_groups_means_in_the_sample_and_in_each_draw():
    chicks = CHICKS["data"].groupby("chick").filter(lambda rows: len(rows) == 12)
    table = chicks.pivot(index="chick", columns="day", values="weight")
    heavy = table[21] > 200
    ds = run(**CHICKS | {"data": chicks}, labels=heavy, clusterer="growth", representations="ols")
    assert results.settings_of(ds).families
    draws = [(np.ones(len(table)), ds.class_curve[0]), (ds.boot_counts[3].values, ds.boot_class_curve[0, 3])]
    for counts, curves in draws:
        for cluster, members in enumerate([~heavy, heavy]):
            line = np.polyfit(table.columns, np.average(table, 0, counts * members), 1)
            np.testing.assert_allclose(curves[cluster, 0], np.polyval(line, ds.grid_time[0]), atol=1e-8)
    frame = ds.longstab.curves()
    np.testing.assert_allclose(frame["estimate"], ds.class_curve.values.ravel())
    assert frame["low"].isna().all()
    xr.testing.assert_allclose(ds.isel(replicate=slice(2)).longstab.extend(4), ds)


def test_support_is_agreement_with_the_replicates_of_the_clusterer(given):
    alone = run(k=3, clusterer=given.rival[given.rival_ari.argmax("rival")].item())
    assert results.settings_of(given).clusterer == results.settings_of(alone).clusterer
    assert "closest" in results.settings_of(given).reason
    for m, b in np.ndindex(given.ari.shape):
        assert given.ari[m, b] == pytest.approx(adjusted_rand_score(THEIRS, alone.boot_labels[m, b]))
    np.testing.assert_allclose(given.label_frequency[..., 1], (given.boot_labels == 1).mean("replicate"))


@pytest.mark.slow
@pytest.mark.parametrize("name", ["group_based", "kmeans"])
def test_the_method_that_made_the_labels_is_found(name):
    model = longstab.fit(**CHICKS, k=3, representation="bspline", clusterer=name, rng=1)
    ds = run(**CHICKS, labels=model.labels, n_boot=1)
    assert ds.rival_ari.sel(rival=name) == 1
    assert ds.rival_moved.sel(rival=name) == 0
    assert ds.rival_ari.sel(rival="growth") < 1


@pytest.mark.slow
def test_a_column_a_series_an_array_and_a_file_are_the_same(given, tmp_path):
    THEIRS.rename("class").sample(frac=1, random_state=0).to_csv(path := tmp_path / "classes.csv")
    beside = FRAME.assign(theirs=FRAME["id"].map(THEIRS))
    for labels in "theirs", beside["theirs"], THEIRS.to_dict(), THEIRS.to_numpy(), path, str(path):
        ds = run(beside, labels=labels, k=3, n_boot=1)
        np.testing.assert_array_equal(ds.labels, given.labels)


def test_subjects_without_a_label_and_labels_without_a_subject_are_counted():
    some = pd.concat([THEIRS.iloc[3:].astype(float), pd.Series({999: 1.0, 998: 2.0})])
    frame = FRAME.assign(site=FRAME["id"].rank(method="dense").sub(1) // 3)
    ds = run(frame, labels=some, groups="site", clusterer="kmeans")
    assert ds.left_out.values.tolist() == THEIRS.index[:3].tolist()
    assert set(ds.left_out_reason.values) == {"no label"}
    assert ds.n_unused_rows == FRAME["id"].isin(THEIRS.index[:3]).sum() + 2
    assert ds.cluster_name.values.tolist() == ["1", "2", "3"]
    rest = run(frame[frame["site"] > 0], labels=THEIRS, groups="site", clusterer="kmeans")
    np.testing.assert_array_equal(ds.boot_labels, rest.boot_labels)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"labels": THEIRS, "k": 2}, "Leave k out"),
        ({"labels": THEIRS * 0}, "holds 1"),
        ({"labels": THEIRS.rename(lambda id: f"p{id}")}, "none of the subjects.*'p"),
        ({"labels": "y"}, "constant within a subject"),
        ({"labels": "klass"}, "klass"),
        ({"labels": [0, 1]}, "each of the 40 subjects"),
    ],
)
def test_labels_that_do_not_fit_the_data_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        run(**options)


@pytest.mark.slow
def test_labels_survive_files_checkpoints_and_several_clusterers(given, tmp_path):
    given.longstab.save(tmp_path / "given.nc")
    xr.testing.assert_identical(longstab.load(tmp_path / "given.nc"), given)
    given.longstab.save(tmp_path / "model.nc", data=False)
    pd.testing.assert_frame_equal(longstab.load(tmp_path / "model.nc").longstab.curves(), given.longstab.curves())
    xr.testing.assert_identical(run(labels=THEIRS, checkpoint=tmp_path / "work"), given)
    with pytest.raises(ValueError, match="other data"):
        run(labels=THEIRS.set_axis(THEIRS.index[::-1]), checkpoint=tmp_path / "work")
    several = run(labels=THEIRS, clusterer="all")
    assert (several.labels == given.labels).all()
    xr.testing.assert_identical(run(labels=THEIRS, clusterer="all", n_boot=2).longstab.extend(4), several)


@pytest.mark.slow
def test_rivals_are_what_the_other_members_of_all_find():
    ds, grid = run(**CHICKS, k=2), run(**CHICKS, k=2, clusterer="all", n_boot=1)
    assert ds.rival.values.tolist() == ["group_based", "kmeans"]
    for name in ds.rival.values:
        own = ds.sel(rival=name)
        assert adjusted_rand_score(own.rival_labels, grid.restart_labels.sel(clusterer=name)[0, 0]) == 1
        table = pd.crosstab(own.rival_labels.values, ds.labels[0].values).to_numpy()
        assert own.rival_moved == 50 - table[linear_sum_assignment(-table)].sum()
        assert own.rival_ari == pytest.approx(adjusted_rand_score(own.rival_labels, ds.labels[0]))
        assert own.rival_cluster_size.values.tolist() == table.sum(axis=1).tolist()
    part = ds.longstab.select("bspline", ds.subject.values[:30])
    assert (part.rival_moved == (part.rival_labels != part.labels[0]).sum("subject")).all()
    assert "rival" not in grid.dims


def test_a_rival_that_fails_is_counted_and_stops_nothing(monkeypatch):
    def fail(*arguments):
        raise np.linalg.LinAlgError("Singular matrix")

    monkeypatch.setattr(longstab.GrowthMixture, "fit", fail)
    ds = run(k=2, clusterer="gmm")
    assert ds.rival_status.to_pandas().to_dict() == {"group_based": 2, "growth": 2, "kmeans": 0}


def test_without_a_basis_the_rivals_work_on_features():
    assert run(k=2, representations="raw").rival.values.tolist() == ["kmeans"]
    assert run(k=2, representations="raw", clusterer="kmeans").rival.values.tolist() == ["gmm"]


def test_no_mixture_on_many_features_holds_up_a_quick_run():
    assert (
        "rival" not in longstab.stability(np.random.default_rng(0).normal(size=(30, 40)), k=2, clusterer="kmeans").dims
    )
