import numpy as np
import pandas as pd
import pytest

import longstab
from longstab.results.partition import recommended

COLUMNS = {"id": "id", "time": "time", "y": "y"}


@pytest.fixture(scope="module")
def panel():
    return longstab.simulate.classes(separation=8, rng=0)


@pytest.fixture(scope="module")
def ds(panel):
    return longstab.stability(panel, **COLUMNS, k=2, representations=["ols", "bspline", "fpca"], n_boot=10, rng=0)


def changed(ds, **arrays):
    """With each representation's values of these variables replaced."""
    return ds.assign({name: ds[name].copy(data=(np.ones(ds[name].shape).T * v).T) for name, v in arrays.items()})


@pytest.mark.parametrize(
    ("arrays", "expected"),
    [
        ({}, "ols"),
        ({"jaccard": [0.83, 0.87, 0.87]}, "ols"),
        ({"jaccard": [0.8, 0.7, 0.86]}, "fpca"),
        ({"jaccard": [0.99, 0.5, 0.65], "nearly_empty": [1, 0, 0]}, "fpca"),
        ({"reference_status": [2, 0, 2], "nearly_empty": [0, 1, 0]}, "bspline"),
        ({"jaccard": [0.99, 0.5, 0.99], "log_likelihood": [np.nan, -1, np.nan]}, "bspline"),
        ({"between_ari": np.array([[1, 0.2, 0.2], [0.2, 1, 0.9], [0.2, 0.9, 1]])}, "bspline"),
        ({"representation_weight": [0, 0.5, 0.5]}, "bspline"),
    ],
)
def test_each_step_of_the_rule(ds, arrays, expected):
    assert recommended(changed(ds, **arrays)).representation == expected


def test_estimates_follow_the_recommendation(ds):
    ds = changed(ds, jaccard=[0.5, 0.9, 0.5])
    assert ds.longstab.recommended().equals(ds.labels.sel(representation="bspline"))
    pd.testing.assert_frame_equal(ds.longstab.parameters(), ds.longstab.parameters("bspline"))
    assert ds.longstab.curves().attrs["representation"] == "bspline"
    assert ds.longstab.curves(representation="ols").attrs["representation"] == "ols"
    with pytest.raises(ValueError, match="cubic"):
        ds.longstab.curves(representation="cubic")


@pytest.mark.slow
def test_names_last_and_hold_the_partition(ds, panel, tmp_path):
    named = ds.longstab.name_clusters({1: "über", 0: "=low"}, "fpca")
    named.longstab.save(tmp_path / "whole.nc")
    named.longstab.save(tmp_path / "model.nc", data=False)
    for each in (
        longstab.load(tmp_path / "whole.nc"),
        longstab.load(tmp_path / "model.nc"),
        named.isel(replicate=slice(5)),
        named.longstab.select(["bspline", "fpca"]),
        named.longstab.extend(1),
    ):
        curves = each.longstab.curves([0.5])
        assert (curves["cluster"].tolist(), curves.attrs["representation"]) == (["=low", "über"], "fpca")
    assert named.longstab.predict(panel).cluster_name.values.tolist() == ["=low", "über"]
    assert named.sel(representation="ols").longstab.parameters()["cluster"].iloc[0] == "=low"
    assert "cluster_name" not in ds.coords


@pytest.mark.parametrize(
    ("names", "message"),
    [
        (["a"], "each of the 2"),
        ("ab", "each of the 2"),
        (["a", "a"], "Two clusters"),
        (["a", 1], "line of text"),
        (["a", "b\nc"], "line of text"),
        ({2: "c"}, "no cluster 2"),
    ],
)
def test_bad_names_are_refused(ds, names, message):
    with pytest.raises(ValueError, match=message):
        ds.longstab.name_clusters(names)
