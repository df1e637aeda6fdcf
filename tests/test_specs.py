import json
import sys

import numpy as np
import pytest
from optional import require
from scipy.special import expit
from sklearn import cluster, decomposition, manifold, mixture, preprocessing
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline, make_union

import longstab
from longstab.specs import from_record


def rebuilt(estimator):
    return from_record(json.loads(json.dumps(longstab.Estimator(estimator).record()))).estimator


def after(step):
    return make_pipeline(step, cluster.KMeans())


@pytest.mark.parametrize(
    "estimator",
    [
        cluster.AgglomerativeClustering(3, linkage="average", metric="manhattan"),
        cluster.SpectralClustering(2, gamma=0.5),
        cluster.HDBSCAN(8),
        mixture.BayesianGaussianMixture(n_components=2, covariance_type="tied"),
        after(preprocessing.RobustScaler(quantile_range=(10, 90))),
        after(make_union(decomposition.PCA(2, whiten=True), manifold.Isomap(n_neighbors=9))),
        GridSearchCV(after(preprocessing.StandardScaler()), {"kmeans__init": ["random", "k-means++"]}, cv=3),
    ],
    ids=lambda estimator: type(estimator).__name__,
)
def test_ordinary_estimators_are_built_again(estimator):
    assert repr(rebuilt(estimator)) == repr(estimator)


def test_scikit_fda_s_are_built_again():
    require("skfda")
    from skfda.preprocessing.dim_reduction import FPCA

    assert rebuilt(after(FPCA(2, centering=False)))[0].get_params() == FPCA(2, centering=False).get_params()


@pytest.mark.parametrize(
    "path",
    [
        "this.Zen",
        "os.system",
        "sklearn.datasets._base.clear_data_home",
        "sklearn.__main__.x",
        "sklearn.feature_extraction.text.CountVectorizer",  # It opens files.
        "sklearn.pipeline.FunctionTransformer",  # That module only imports it.
        "sklearn.pipeline.make_pipeline",
    ],
)
def test_other_classes_are_refused(path):
    with pytest.raises(LookupError, match=path):
        from_record({"class": path, "parameters": {}})
    assert "this" not in sys.modules


@pytest.mark.parametrize(
    ("estimator", "part"),
    [
        (GridSearchCV(after("passthrough"), {"memory": ["cache"]}), "param_grid"),
        (GridSearchCV(after(after("passthrough")), [{"pipeline__memory": ["cache"]}]), "param_grid"),
        (after(preprocessing.FunctionTransformer(np.log)), "log"),
        (after(preprocessing.FunctionTransformer(expit)), "expit"),
        (after(preprocessing.FunctionTransformer(kw_args={"a": 1})), "kw_args"),
    ],
)
def test_other_parameters_are_refused(estimator, part):
    with pytest.raises(LookupError, match=part):
        rebuilt(estimator)


def test_a_parameter_that_the_class_lacks_is_named():
    with pytest.raises(LookupError, match="gamma"):
        from_record({"class": "sklearn.cluster._kmeans.KMeans", "parameters": {"gamma": 1}})


def test_a_result_uses_no_folder_that_it_names(tmp_path):
    frame, cache = longstab.simulate.classes(n=30, separation=7, rng=0), tmp_path / "cache"
    pipeline = make_pipeline(preprocessing.StandardScaler(), cluster.AgglomerativeClustering())
    ds = longstab.stability(
        frame, id="id", time="time", y="y", k=2, representations="ols", clusterer=pipeline, n_boot=2
    )
    assert ds.attrs["settings"].count('"memory": null') == 2
    ds.attrs["settings"] = ds.attrs["settings"].replace('"memory": null', f'"memory": {json.dumps(str(cache))}')
    np.testing.assert_array_equal(ds.longstab.predict(frame).labels, ds.labels)
    assert not cache.exists()
