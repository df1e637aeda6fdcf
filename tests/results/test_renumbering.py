"""`order_clusters` changes nothing but the clusters' numbers, and with them the reference."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal

import longstab
from longstab import GrowthMixture, simulate

pytestmark = pytest.mark.slow

ORDER, NAMES = [2, 0, 1], ["large", "middle", "small"]
NEW_NUMBER = np.argsort(ORDER)
PANEL = simulate.classes(n=150, separation=5, shares=(0.5, 0.3, 0.2), rng=0)
_rng, _group = np.random.default_rng(0), PANEL.groupby("id").group.first()
PANEL = PANEL.join(
    pd.DataFrame(
        {
            "age": _group + 2 * _rng.normal(size=150),
            "z": _group + 2 * _rng.normal(size=150),
            "end": 1 + _rng.exponential(1 + _group),
            "status": _rng.integers(2, size=150),
        }
    ),
    on="id",
)
CALL = {"id": "id", "time": "time", "y": "y", "k": 3, "family": "normal", "rng": 0}
REPEATED = {**CALL, "representations": ["ols", "bspline"], "n_boot": 10}
JOINT = GrowthMixture(membership="age", event=("end", "status"), covariance="proportional", residual="class")
MAKE = {
    "fit": lambda: longstab.fit(PANEL, **CALL, representation="ols", clusterer="growth"),
    "joint": lambda: longstab.fit(PANEL, **CALL, representation="ols", clusterer=JOINT),
    "stability": lambda: longstab.stability(PANEL, **REPEATED, clusterer="gmm"),
    "several": lambda: longstab.stability(PANEL, **REPEATED, clusterer=["kmeans", "growth"]),
}


@pytest.fixture(scope="module", params=MAKE)
def pair(request):
    """A result with names, and the same in another order."""
    before = MAKE[request.param]().longstab.name_clusters(NAMES)
    return before, before.longstab.order_clusters(ORDER)


def by_name(frame):
    """Sorted by its keys, with names in the place of categories whose order differs."""
    frame = frame.astype({"cluster": object})
    return frame.sort_values([key for key in ("part", "cluster", "term", "time") if key in frame], ignore_index=True)


def assert_same_estimates(before, after):
    pd.testing.assert_frame_equal(by_name(before.longstab.curves()), by_name(after.longstab.curves()), rtol=1e-4)
    absolute = "part != 'membership' and term != 'factor'"  # The others are relative to cluster 0.
    old, new = (by_name(ds.longstab.parameters().query(absolute)) for ds in (before, after))
    columns = ["cluster", "term", "estimate", "se", "flag"]
    pd.testing.assert_frame_equal(old[columns], new[columns], rtol=1e-3, atol=1e-6)


def test_subjects_and_estimates_keep_their_names(pair):
    before, after = pair
    assert_array_equal(after.longstab.recommended(), NEW_NUMBER[before.longstab.recommended()])
    old, new = (ds.longstab.subjects() for ds in pair)
    assert_array_equal(old.label.astype(str), new.label.astype(str).loc[old.index])
    assert_same_estimates(before, after)


def test_log_odds_are_against_the_new_reference(pair):
    old, new = (
        ds.longstab.parameters().query("part == 'membership'").pivot(index="term", columns="cluster", values="estimate")
        for ds in pair
    )
    assert_allclose(new["large"], -old["small"])
    assert_allclose(new["middle"], old["middle"] - old["small"])


def test_predictions_and_saved_files_follow(pair, tmp_path):
    before, after = pair
    expected = before.longstab.predict(PANEL).longstab.subjects().label.astype(str).sort_index()
    for data in True, False:
        after.longstab.save(tmp_path / f"{data}.nc", data=data)
        loaded = longstab.load(tmp_path / f"{data}.nc")
        assert_same_estimates(before, loaded)
        assert_array_equal(loaded.longstab.predict(PANEL).longstab.subjects().label.astype(str).sort_index(), expected)


def test_a_shared_model_can_be_ordered(pair, tmp_path):
    before, after = pair
    before.longstab.save(tmp_path / "model.nc", data=False)
    shared = longstab.load(tmp_path / "model.nc").longstab.order_clusters(ORDER)
    pd.testing.assert_frame_equal(shared.longstab.parameters(), after.longstab.parameters(), rtol=1e-3, atol=1e-6)


def test_outside_variables_change_only_in_their_reference(pair):
    for function, effect in (longstab.predictors, "log_odds"), (longstab.external, "effect"):
        old, new = (function(ds, "z", data=PANEL) for ds in pair)
        expected = old[effect] - old[effect].sel(cluster=ORDER[0])
        assert_allclose(new[effect], expected.isel(cluster=ORDER), atol=1e-3)
        assert_allclose(np.log(new.overall_p_value), np.log(old.overall_p_value), atol=0.01)
    with pytest.raises(ValueError, match="cluster"):
        pair[1].longstab.summary(external=old)


@pytest.mark.parametrize("name", ["classification", "baseline"])
def test_tables_hold_the_same_cells(pair, name):
    old, new = (ds.longstab.table(name, data=PANEL, variables=["z"], digits=None) for ds in pair)
    if "cluster" in old:
        old, new = by_name(old), by_name(new)
    pd.testing.assert_frame_equal(old, new[list(old)], rtol=1e-3)


def test_the_same_curves_are_drawn(pair):
    def drawn(ds):
        lines = [line.get_xydata() for ax in np.ravel(ds.longstab.plot_classes()) for line in ax.lines]
        plt.close("all")
        return sorted(np.nansum(line) for line in lines)

    assert_allclose(*map(drawn, pair))


def test_statistics_and_further_replicates_are_those_of_the_new_order():
    before = MAKE["several"]()
    after = before.longstab.order_clusters(ORDER)
    recomputed = after.isel(subject=slice(None, None, -1)).longstab.select().isel(subject=slice(None, None, -1))
    for name in "jaccard", "label_frequency", "cluster_size", "matched_cluster", "mean_sampling_variance":
        assert_allclose(after[name], recomputed[name], err_msg=name)
    first, last = after.longstab.extend(3), before.longstab.extend(3).longstab.order_clusters(ORDER)
    for name in "labels", "boot_labels", "boot_parameters", "class_curve_low":
        assert_allclose(first[name], last[name], err_msg=name)


def test_the_inverse_order_gives_the_result_back():
    before = MAKE["stability"]()
    xr.testing.assert_identical(before.longstab.order_clusters(ORDER).longstab.order_clusters(NEW_NUMBER), before)


def test_given_labels_keep_their_names():
    given = PANEL.assign(theirs=PANEL.group.map(dict(enumerate("abc"))))
    ds = longstab.stability(given, **REPEATED, labels="theirs", clusterer="gmm").longstab.order_clusters(list("cab"))
    for each in ds, ds.longstab.extend(1):
        assert_array_equal(each.cluster_name[each.labels[0]], given.groupby("id").theirs.first())


@pytest.mark.parametrize("order", [[0, 1], [0, 1, 1], [1, 2, 3], "210", ["a", "b", "c"], 2])
def test_anything_but_each_cluster_once_is_refused(order):
    with pytest.raises(ValueError, match="each of the 3 clusters once"):
        MAKE["fit"]().longstab.order_clusters(order)
