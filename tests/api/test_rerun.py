import numpy as np
import pytest
import xarray as xr
from panels import RAGGED, bundled, run
from sklearn.cluster import KMeans
from sklearn.decomposition import PCA
from sklearn.mixture import GaussianMixture

import longstab
from longstab.simulate import classes

OPTIONS = [
    {},
    {"clusterer": "growth", "resampling": "subsample", "truth": "group"},
    {"clusterer": KMeans(n_init=2), "representations": [PCA(2), longstab.Mixed(covariates="group")]},
]


def saved(ds, folder):
    ds.longstab.save(folder / "result.nc")
    return longstab.load(folder / "result.nc")


@pytest.mark.slow
@pytest.mark.parametrize("options", [*OPTIONS, {"resampling": "noise"}])
def test_added_replicates_equal_the_uninterrupted_run(options, tmp_path):
    frame = classes(n=60, separation=2, rng=0)
    short = saved(run(frame, k=3, n_boot=7, **options), tmp_path)
    xr.testing.assert_identical(short.longstab.extend(8), run(frame, k=3, n_boot=15, **options))


@pytest.mark.slow
@pytest.mark.parametrize("options", OPTIONS)
def test_predicting_the_fitted_subjects_gives_their_labels(options, tmp_path):
    frame = classes(n=60, separation=2, rng=0)
    ds = saved(run(frame, k=3, **options), tmp_path)
    predicted = ds.longstab.predict(frame.query("id < 20").eval("id = id + 1000"))
    for name in "labels", "label_frequency", "ambiguous":
        np.testing.assert_array_equal(predicted[name], ds[name].isel(subject=slice(20)))


@pytest.mark.parametrize("design", [{}, RAGGED])
def test_new_subjects_with_other_visits_are_classified_and_move_no_one(design):
    ds = run(classes(separation=12, rng=0, **design), truth="group")
    new = classes(n=40, separation=12, visits=11, keep=(6, 9), jitter=0.4, rng=1).eval("time = 1.05 * time")
    predicted = ds.longstab.predict(new)
    flipped = (ds.labels[0] != ds.truth).mean() > 0.5
    assert (predicted.labels == (new.groupby("id").group.first().to_numpy() ^ int(flipped))).mean() > 0.95
    alone = ds.longstab.predict(new.query("id == 3"))
    np.testing.assert_array_equal(alone.label_frequency, predicted.label_frequency.sel(subject=[3]))


def test_the_users_own_objects_must_be_passed_again():
    class Own(KMeans):
        pass

    frame = classes(separation=12, rng=0)
    ds = run(frame, clusterer=Own(), representations="ols")
    with pytest.raises(ValueError, match=r"Own, which it cannot build again.*clusterer="):
        ds.longstab.predict(frame)
    np.testing.assert_array_equal(ds.longstab.predict(frame, clusterer=Own()).labels, ds.labels)


def test_another_clusterer_is_noticed():
    frame = classes("shape", separation=8, rng=0)
    ds = run(frame)
    with pytest.raises(ValueError, match=r"made with Gaussian mixture.*clusterer= is k-means"):
        ds.longstab.extend(5, clusterer=longstab.KMeans())
    with pytest.raises(ValueError, match=r"made with Gaussian mixture.*clusterer= is k-means"):
        ds.longstab.predict(frame, clusterer=longstab.KMeans())


@pytest.mark.slow
def test_another_outside_estimator_is_noticed_by_its_labels():
    frame = classes("shape", separation=8, rng=0)
    ds = run(frame, clusterer=GaussianMixture())
    with pytest.raises(ValueError, match="did not give its labels"):
        ds.longstab.extend(5, clusterer=KMeans())
    with pytest.raises(ValueError, match="did not give its labels"):
        ds.longstab.predict(frame, clusterer=KMeans())


@pytest.mark.slow
@pytest.mark.parametrize("clusterer", ["gmm", "growth", "kmeans"])
def test_one_more_replicate_of_two_ragged_outcomes(clusterer):
    frame = classes(n=60, separation=2, keep=(1, 8), rng=0).eval("z = sin(id + 3 * time)")
    options = {"y": ["y", "z"], "clusterer": clusterer}
    xr.testing.assert_identical(run(frame, n_boot=4, **options).longstab.extend(1), run(frame, n_boot=5, **options))


def test_an_unknown_category_is_refused():
    frame = bundled("chickweight").astype({"diet": str})
    ds = run(frame, representations=longstab.Mixed(covariates="diet"))
    with pytest.raises(ValueError, match="'diet' has values that the fitted data do not: 'x'"):
        ds.longstab.predict(frame.assign(diet="x"))
