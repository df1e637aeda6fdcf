import pickle
from dataclasses import fields
from inspect import signature

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from panels import rising
from sklearn.base import BaseEstimator, clone
from sklearn.cluster import KMeans
from sklearn.decomposition import PCA
from sklearn.exceptions import NotFittedError
from sklearn.metrics import adjusted_rand_score
from sklearn.model_selection import GroupKFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

import longstab
from longstab import StabilityClustering
from longstab.engine import Options

OPTIONS = {"id": "id", "time": "time", "y": "y", "n_boot": 10, "rng": 0, "n_jobs": 1}


@pytest.fixture(scope="module")
def panel():
    return longstab.simulate.classes("shape", n=40, separation=15, rng=0).sample(frac=1, random_state=0)


@pytest.fixture(scope="module")
def model(panel):
    return StabilityClustering(representations=["ols", "bspline"], labels_from="bspline", **OPTIONS).fit(panel)


@pytest.mark.slow
@parametrize_with_checks([StabilityClustering(3, n_boot=2, rng=0, n_jobs=1)])
def test_scikit_learns_own_checks(estimator, check):
    check(estimator)


def test_it_holds_the_result_of_stability(model, panel):
    ds = longstab.stability(panel, k=2, representations=["ols", "bspline"], **OPTIONS)
    xr.testing.assert_identical(model.result_, ds)
    by_row = ds.sel(representation="bspline", subject=panel["id"].to_numpy())
    np.testing.assert_array_equal(model.labels_, by_row.labels)
    np.testing.assert_array_equal(model.label_frequency_, by_row.label_frequency)


def test_it_takes_every_option_that_is_not_tied_to_one_data_set():
    tied = {"data", "draws", "checkpoint", "truth", "labels"}
    assert (
        set(StabilityClustering().get_params()) - {"labels_from"}
        == set(signature(longstab.stability).parameters) - tied
    )


def test_it_lists_the_options_of_an_analysis_with_their_defaults():
    own = {"k": 2, "labels_from": None, "n_boot": 200, "rng": None, "n_jobs": None, "progress": None}
    # Draws belong to one set of subjects, and an estimator is fitted to many.
    shared = {field.name: field.default for field in fields(Options) if field.name != "draws"}
    assert StabilityClustering().get_params() == own | shared


def test_predicting_the_fitted_data_gives_their_labels(model, panel):
    restored = pickle.loads(pickle.dumps(model))
    np.testing.assert_array_equal(restored.predict(panel), model.labels_)
    np.testing.assert_allclose(restored.predict_frequency(panel), model.label_frequency_)
    with pytest.raises(NotFittedError):
        clone(model).predict(panel)


def test_held_out_subjects_are_classified(model, panel):
    scores = cross_val_score(
        model, panel, panel["group"], groups=panel["id"], cv=GroupKFold(2), scoring="adjusted_rand_score"
    )
    assert scores.tolist() == [1, 1]


def test_rows_of_subjects_that_are_left_out_have_no_label(model, panel):
    gappy = panel.assign(y=panel["y"].mask(panel["id"] == 3))
    for labels in clone(model).fit_predict(gappy), model.predict(gappy):
        np.testing.assert_array_equal(labels == -1, gappy["id"] == 3)
    assert np.isnan(model.predict_frequency(gappy)[gappy["id"] == 3]).all()


@pytest.mark.parametrize("form", ["wide", "wide with site", "xarray", "array"])
def test_labels_follow_the_order_of_the_input(panel, form):
    order = panel["id"].unique()
    wide, truth = panel.pivot(index="id", columns="time", values="y").loc[order], panel.groupby("id")["group"].first()
    data, options = {
        "wide": (wide, {}),
        "wide with site": (wide.assign(site=order % 10).reset_index(), {"id": "id", "groups": "site"}),
        "xarray": (xr.DataArray(wide), {}),
        "array": (wide.to_numpy(), {}),
    }[form]
    model = StabilityClustering(representations="bspline", n_boot=2, rng=0, **options).fit(data)
    assert adjusted_rand_score(truth[order], model.labels_) == 1
    np.testing.assert_array_equal(model.predict(data[:7]), model.labels_[:7])


def test_in_a_pipeline_with_nested_parameters():
    cloud = longstab.simulate.stability_is_not_truth().discrete[:60]
    pipeline = make_pipeline(PCA(1), StabilityClustering(clusterer=KMeans(), n_boot=2, rng=0))
    pipeline.set_params(stabilityclustering__clusterer__n_init=2).fit(cloud[:40])
    assert adjusted_rand_score(cloud[40:, 0] > 0, pipeline.predict(cloud[40:])) == 1


def test_the_users_own_parts_predict(panel):
    class Bend(BaseEstimator):
        def fit(self, x):
            return self

        def transform(self, x):
            return x[:, [0]] + x[:, [-1]] - x[:, [3]] - x[:, [4]]

    class Halves(BaseEstimator):
        def fit(self, x):
            self.cut_ = x.mean()

        def predict(self, x):
            return 1 * (x[:, 0] > self.cut_)

    model = StabilityClustering(representations=Bend(), clusterer=Halves(), **OPTIONS).fit(panel)
    np.testing.assert_array_equal(model.predict(panel), model.labels_)
    assert pd.crosstab(model.labels_, panel["group"].to_numpy()).eq(0).sum().sum() == 2


def test_an_unknown_representation_is_named(model, panel):
    with pytest.raises(ValueError, match="labels_from must be one of 'ols', 'bspline'"):
        clone(model).set_params(labels_from="fpca").fit(panel)


def test_counts_with_an_exposure():
    counts, options = rising("count"), {"family": "poisson", "exposure": "years", "representations": "ols"}
    model = longstab.StabilityClustering(id="id", time="time", y="y", n_boot=2, rng=0, **options).fit(counts)
    assert "Poisson counts (log link, per unit of years)" in model.result_.longstab.summary()
    np.testing.assert_array_equal(model.predict(counts), model.labels_)


def test_with_several_clusterers_the_labels_are_those_of_one_method():
    panel = longstab.simulate.classes(n=40, separation=1, rng=0)
    options = {"id": "id", "time": "time", "y": "y", "n_boot": 3, "rng": 0, "representations": ["ols", "bspline"]}
    several = ["group_based", KMeans(n_init=1)]
    for labels_from, clusterer, name in ("ols", several[0], "ols"), (("KMeans", "bspline"), several[1], "bspline"):
        model = StabilityClustering(clusterer=several, labels_from=labels_from, **options).fit(panel)
        alone = StabilityClustering(clusterer=clusterer, labels_from=name, **options).fit(panel)
        assert model.result_.sizes["clusterer"] == 2
        np.testing.assert_array_equal(model.labels_, alone.labels_)
        np.testing.assert_array_equal(model.predict_frequency(panel), alone.label_frequency_)


def test_by_default_the_labels_are_the_recommended_partition():
    panel = longstab.simulate.classes(n=40, separation=3, rng=0)
    options = {"id": "id", "time": "time", "y": "y", "n_boot": 3, "rng": 0, "representations": "ols"}
    model = StabilityClustering(clusterer=["kmeans", "group_based"], **options).fit(panel)
    recommended = model.result_.longstab.recommended()
    assert recommended.clusterer == "group_based"  # It has a likelihood, though it is listed second.
    np.testing.assert_array_equal(model.labels_, recommended.sel(subject=panel.id.to_numpy()))
    np.testing.assert_array_equal(model.predict(panel), model.labels_)
