"""What a result says of several clusterers, of rivals, of given labels and of a function that fails."""

import numpy as np
import pandas as pd
import pytest

import longstab
from longstab.reporting.advice import next_step, with_rivals
from longstab.reporting.document import Audience
from longstab.reporting.findings import find
from longstab.results import settings_of

OPTIONS = {"id": "id", "time": "time", "y": "y", "n_boot": 12, "rng": 0, "n_jobs": 1}
PANEL = longstab.simulate.classes(n=80, separation=10, rng=0)
TRUTH = PANEL.groupby("id").group.first()
PEOPLE = pd.DataFrame({"id": TRUTH.index, "age": np.random.default_rng(0).normal(TRUTH)})


def by_last_change(frame, k, seed):
    return frame.groupby("id").y.agg(lambda values: values.iloc[-1] > values.iloc[-2]).astype(int)


@pytest.fixture(scope="module")
def grid():
    clusterers = {"kmeans": "kmeans", "gmm": "gmm"}
    return longstab.stability(PANEL, k=2, clusterer=clusterers, representations=["ols", "quadratic"], **OPTIONS)


def test_of_several_clusterers_one_with_a_likelihood_is_reported(grid):
    named = grid.longstab.name_clusters(["a", "b"])
    assert named.longstab.recommended().clusterer == "gmm"
    assert find(named).reported.partition.name == "gmm on ols"
    assert "sampling, representation, clusterer and interaction variance" in named.longstab.methods()
    alone = named.sel(clusterer="gmm")
    pd.testing.assert_frame_equal(named.longstab.parameters(), alone.longstab.parameters())
    assert longstab.predictors(named, "age", data=PEOPLE).equals(longstab.predictors(alone, "age", data=PEOPLE))
    assert not longstab.external(named, "age", data=PEOPLE, clusterer="kmeans", n_boot=2).corrected.any()
    assert named.longstab.curves(clusterer="kmeans")["low"].isna().all()


def test_labels_and_names_match_across_clusterers_that_number_apart(grid):
    swapped = grid.copy(deep=True)
    for name in "labels", "boot_labels":
        swapped[name].loc[{"clusterer": "gmm"}] = 1 - grid[name].sel(clusterer="gmm")
    swapped.matched_cluster.loc[{"clusterer": "gmm"}] = 1 - grid.matched_cluster.sel(clusterer="gmm")
    named = swapped.longstab.name_clusters(["a", "b"])
    frame = named.longstab.subjects().sort_index()
    assert frame["label"].tolist() == frame["label_kmeans_ols"].tolist() == frame["label_gmm_ols"].tolist()
    kmeans = named.sel(clusterer="kmeans", representation="ols")
    assert kmeans.cluster_name.values[kmeans.labels].tolist() == frame["label"].tolist()


def test_a_clusterer_that_finds_something_else_is_the_largest_doubt():
    ids, times = np.indices((80, 6)).reshape(2, -1)
    values = 50 * (ids // 40) + (ids % 2 - 0.5) * times + np.random.default_rng(0).normal(0, 0.05, len(ids))
    panel, clusterers = pd.DataFrame({"id": ids, "time": times, "y": values}), ["kmeans", by_last_change]
    ds = longstab.stability(panel, k=2, clusterer=clusterers, representations="ols", evaluate="in_bag", **OPTIONS)
    assert find(ds).stability.terms[0].name == "clusterer"
    assert set(ds.longstab.subjects().status) == {"clusterer-dependent"}
    top = ds.longstab.pairs(5, by="clusterer")
    assert top.clusterer_variance[0] == pytest.approx(ds.clusterer_variance.max())
    np.testing.assert_allclose(top.filter(like="_variance").sum(axis=1), top.coclustering * (1 - top.coclustering))


@pytest.mark.parametrize("moved", [0, 30])
def test_rivals_that_move_many_qualify_the_verdict(moved):
    ds = longstab.stability(PANEL, k=2, clusterer="gmm", representations=["slope", "ols"], **OPTIONS)
    ds.rival_labels[:] = ds.labels.sel(representation="ols").values
    ds.rival_labels.loc[{"rival": "kmeans"}][:moved] ^= 1
    named = ds.longstab.name_clusters(["a", "b"], "ols")
    assert [(rival.name, rival.n_moved) for rival in find(named).disputing] == [("kmeans", 30)] * bool(moved)
    assert (next_step(find(named)).name == "other clusterers") == bool(moved)
    assert ("under this method only" in named.longstab.summary()) == bool(moved)


@pytest.mark.parametrize(
    ("clusterer", "advice"), [("auto", '["auto", "all"]'), ("growth", '"all"'), ("kmeans", '"all"')]
)
def test_the_advised_clusterers_include_the_runs_own(clusterer, advice):
    model = longstab.fit(PANEL, id="id", time="time", y="y", k=2, clusterer=clusterer, rng=0)
    assert with_rivals(settings_of(model), Audience()) == f"clusterer={advice}"


def test_a_method_that_peels_shows_what_a_rival_finds():
    chicks = longstab.datasets.chickweight().rename(columns={"chick": "id", "day": "time", "weight": "y"})
    ds = longstab.stability(chicks, k=2, clusterer="growth", family="normal", representations="ols", **OPTIONS)
    assert find(ds).clusters.peels
    assert "/".join(map(str, ds.rival_cluster_size.sel(rival="group_based").values)) in ds.longstab.summary()


def test_a_rival_that_only_peels_does_not_qualify_the_verdict():
    ds = longstab.stability(PANEL, k=2, clusterer="gmm", representations="ols", **OPTIONS)
    ds.rival_labels[:] = ds.labels.values
    ds.rival_labels.loc[{"rival": "kmeans"}] = np.arange(80) == 0
    ds.rival_cluster_size.loc[{"rival": "kmeans"}] = [79, 1]
    found = find(ds)
    assert (found.rivals[0].name, found.rivals[0].has_nearly_empty, found.disputing) == ("kmeans", True, [])


def test_given_labels_get_support_and_no_verdict():
    labels = TRUTH.map({0: "calm", 1: "active"})
    labels[3] = "calm" if labels[3] == "active" else "active"
    ds = longstab.stability(PANEL, labels=labels, clusterer="kmeans", representations="ols", **OPTIONS)
    text = ds.longstab.summary(details=True) + ds.longstab.methods() + ds.longstab.checklist(standard="grolts")
    assert not any(word in text for word in ("stable", "doubtful", "verdict"))
    assert "comes closest is" in ds.longstab.summary()
    frame = ds.longstab.subjects()
    assert (frame.index[0], frame.status.iloc[0], frame.support.iloc[0]) == (3, "contradicted", 0)
    assert frame["label"].astype(str).to_dict() == labels.to_dict()
    assert longstab.external(ds, "age", data=PEOPLE, n_boot=2).longstab.table("effects").cluster.tolist() == [
        "active",
        "calm",
    ]
    with pytest.raises(ValueError, match="made from labels="):
        longstab.predictors(ds, "age", data=PEOPLE)


def test_the_failures_of_a_function_are_counted_and_quoted():
    def fragile(frame, k, seed):
        if frame.y.duplicated().any() and seed % 2:
            raise RuntimeError("singular fit")
        return by_last_change(frame, k, seed)

    ds = longstab.stability(PANEL, k=2, clusterer=fragile, **OPTIONS)
    failed = int((ds.fit_status[0] == 2).sum())
    assert find(ds).stability.n_failed == failed > 0
    assert "singular fit" in ds.longstab.summary(details=True)
    assert "singular fit" not in ds.longstab.summary(details=True, ids=False)
    assert "clustered by the function 'fragile'" in ds.longstab.methods()
