"""Outside estimators, however they are nested."""

import numpy as np
import pytest
from optional import require
from panels import features, run
from sklearn.cluster import DBSCAN, AgglomerativeClustering, Birch, KMeans
from sklearn.decomposition import PCA
from sklearn.metrics import adjusted_rand_score
from sklearn.mixture import GaussianMixture
from sklearn.model_selection import GridSearchCV, KFold, RandomizedSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import longstab
from longstab._outside import seeded_copy

FRAME = longstab.simulate.classes(n=90, separation=0, shares=(1, 1, 1), rng=0).eval("y = y + 6 * group * (1 + time)")
SHAPES = {"covariance_type": ["full", "tied"]}


def recovery(clusterer):
    ds = run(FRAME, k=3, n_boot=2, representations="ols", clusterer=clusterer, truth="group")
    assert not ds.fit_status.any()
    return ds.recovery.item()


@pytest.mark.slow
@pytest.mark.parametrize("last", [KMeans(), AgglomerativeClustering()])
def test_a_clusterer_that_works_in_place_changes_nothing(last):
    copying, in_place = (
        run(FRAME, representations="ols", resampling="restarts", clusterer=make_pipeline(StandardScaler(copy=c), last))
        for c in (True, False)
    )
    np.testing.assert_allclose(in_place.features[0], features(FRAME, "ols"))
    assert in_place.boot_labels.equals(copying.boot_labels)


def test_a_transformer_that_works_in_place_changes_nothing():
    steps = {str(copy): make_pipeline(StandardScaler(copy=copy), PCA(2)) for copy in (True, False)}
    ds = run(FRAME, representations=steps, clusterer="kmeans")
    np.testing.assert_array_equal(*ds.features)
    np.testing.assert_array_equal(*ds.boot_labels)
    np.testing.assert_array_equal(*ds.boot_class_curve)


@pytest.mark.slow
@pytest.mark.parametrize(
    "clusterer",
    [
        make_pipeline(StandardScaler(), make_pipeline(PCA(2), KMeans(2))),
        make_pipeline(StandardScaler(), make_pipeline(PCA(2), AgglomerativeClustering())),
        GridSearchCV(GaussianMixture(), SHAPES, cv=2),
        make_pipeline(StandardScaler(), RandomizedSearchCV(GaussianMixture(), SHAPES, n_iter=1, cv=2)),
        GridSearchCV(make_pipeline(PCA(), GaussianMixture()), {"pca__n_components": [1, 2]}, cv=2),
        Birch(n_clusters=AgglomerativeClustering()),
    ],
)
def test_k_reaches_the_step_that_clusters(clusterer):
    assert recovery(clusterer) == 1


@pytest.mark.parametrize(
    "search",
    [
        GridSearchCV(GaussianMixture(), {"n_components": [1, 2]}),
        make_pipeline(PCA(), RandomizedSearchCV(make_pipeline(PCA(), KMeans()), [{"kmeans__n_clusters": [2]}])),
        GridSearchCV(make_pipeline(PCA(), KMeans()), {"kmeans": [KMeans(), GaussianMixture()]}),
    ],
)
def test_a_search_cannot_override_k(search):
    with pytest.raises(ValueError, match="would override k"):
        recovery(search)


def test_one_cluster_does_not_pass_for_a_stable_partition():
    with pytest.raises(ValueError, match="found 1 cluster, with k=3"):
        recovery(DBSCAN(eps=1000))


def test_the_seed_reaches_splitters_and_candidates_and_spares_the_user_s_own():
    search = GridSearchCV(make_pipeline(PCA(), KMeans(random_state=1)), {"pca": [PCA()]}, cv=KFold(shuffle=True))
    copy = seeded_copy(search, 7)
    assert [part.random_state for part in (copy.cv, copy.param_grid["pca"][0], *copy.estimator)] == [7, 7, 7, 1]
    assert search.cv.random_state is search.param_grid["pca"][0].random_state is None


@pytest.mark.slow
def test_scikit_fda_clusters_the_curves():
    skfda, theirs = require("skfda"), require("skfda.ml.clustering")
    assert recovery(theirs.KMeans(n_init=10)) == recovery(theirs.FuzzyCMeans()) == 1
    assert recovery(theirs.AgglomerativeClustering(2, linkage="complete")) == 1
    ds = run(FRAME, k=3, n_boot=2, representations="raw", clusterer=theirs.KMeans(n_init=10))
    direct = theirs.KMeans(n_clusters=3, n_init=10).fit_predict(skfda.FDataGrid(FRAME.y.to_numpy().reshape(90, -1)))
    assert adjusted_rand_score(direct, ds.labels[0]) == 1
    with pytest.raises(ValueError, match="needs curves"):
        run(FRAME, representations=[PCA(2)], clusterer=theirs.KMeans(n_init=10))
