"""A function as the clusterer."""

import threading
from functools import partial

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from panels import COLUMNS
from sklearn.cluster import KMeans
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

import longstab
from longstab.clustering import Function
from longstab.clustering.function import nearest_rule
from longstab.simulate import classes

PANEL = classes(n=40, separation=6, differ="level", rng=0)
run = partial(longstab.stability, **COLUMNS, k=2, n_boot=6, rng=0, representations="ols")


def by_level(frame, k, seed):
    return pd.qcut(frame.groupby("id")["y"].mean(), k, labels=False)


def recording(calls, function=by_level):
    def recorded(frame, k, seed):
        calls.append((frame.copy(), seed, threading.current_thread()))
        return function(frame, k, seed)

    return recorded


def test_wrapping_k_means_gives_the_stability_of_the_estimator():
    def wrapped(frame, k, seed):
        wide = frame.pivot(index="id", columns="time", values="y")
        return pd.Series(KMeans(k, n_init=3, random_state=seed).fit_predict(wide), wide.index)

    panel, options = classes(n=80, separation=2, rng=1), {"representations": "raw", "n_boot": 30}
    ours, direct = (run(panel, clusterer=each, **options) for each in (wrapped, KMeans(n_init=3)))
    difference = (ours.ari - direct.ari).values.ravel()
    assert direct.ari.mean() < 0.95
    assert abs(difference.mean()) <= 3 * difference.std() / np.sqrt(30) + 1e-12
    error = 3 * direct.mean_sampling_variance_se.item()
    assert ours.mean_sampling_variance.item() == pytest.approx(direct.mean_sampling_variance.item(), abs=error)


def test_it_gets_the_users_rows_with_a_new_id_for_each_copy():
    panel = PANEL.assign(who=PANEL.id.map("s{:02}".format), row=range(len(PANEL)), note=None)
    panel.loc[3, "y"] = -99
    shuffled = panel.drop(columns="id").rename(columns={"who": "id"}).sample(frac=1, random_state=0)
    draw = np.array([0, 0, 0, 5, 7, 7, 39])
    run(shuffled, clusterer=recording(calls := []), draws=[draw], n_boot=None, na_values=[-99])

    (frame,) = (frame for frame, *_ in calls if frame.id.nunique() == len(draw))
    subjects = [own for _, own in panel.drop(index=3).groupby("who")]
    expected = pd.concat([subjects[i].assign(id=new) for new, i in enumerate(draw, 1)], ignore_index=True)
    pd.testing.assert_frame_equal(frame, expected.drop(columns="who"), check_like=True)


@pytest.mark.slow
def test_several_outcomes_share_their_visits():
    panel = PANEL.assign(z=PANEL.y**2)
    panel.loc[[1, 10], "y"], panel.loc[[2, 20], "z"] = np.nan, np.nan
    run(panel, y=["y", "z"], clusterer=recording(calls := []), n_boot=1)
    pd.testing.assert_frame_equal(calls[0][0].drop(columns="id"), panel.drop(columns="id"), check_like=True)


def test_added_noise_reaches_the_frame():
    run(PANEL, clusterer=recording(calls := []), resampling="noise", noise=0.5, n_boot=3)
    added = np.array([frame.y.values - PANEL.y.values for frame, *_ in calls[1:4]])
    assert added.std() == pytest.approx(0.5, rel=0.1)
    assert abs(np.corrcoef(added)[0, 1]) < 0.2


@pytest.mark.parametrize("n_jobs", [None, 2])
def test_it_runs_once_for_each_draw_whatever_the_representations(n_jobs):
    ds = run(PANEL, clusterer=recording(calls := []), representations=None, n_jobs=n_jobs)
    assert len(calls) == len({seed for _, seed, _ in calls}) == 1 + 6 + 10
    assert all(0 <= seed < 2**31 for _, seed, _ in calls)
    drawn = ds.boot_counts.values > 0
    assert (ds.boot_labels.values[:, drawn] == ds.boot_labels.values[0, drawn]).all()
    if n_jobs is None:
        assert {thread for *_, thread in calls} == {threading.current_thread()}


def test_undrawn_and_unlabelled_subjects_join_their_class():
    def all_but_one(frame, k, seed):
        return frame.groupby("id")["group"].first().map({0: "low", 1: "high"}).iloc[1:]

    ds = run(classes(n=40, separation=12, rng=0), clusterer=all_but_one, truth="group")
    assert ds.recovery.item() == ds.ari.min() == 1


@pytest.mark.parametrize("form", [np.asarray, dict, list, lambda labels: labels.iloc[::-1], lambda x: 2 * x - 1.0])
def test_other_forms_of_the_same_labels(form):
    other = run(PANEL, clusterer=lambda *given: form(by_level(*given)), n_boot=2)
    xr.testing.assert_equal(other.boot_labels, run(PANEL, clusterer=by_level, n_boot=2).boot_labels)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda labels: labels.reset_index(drop=True), "indexed by the frame's ids, 1 to 40, not by 0"),
        (lambda labels: labels.values[1:], "a label for each of the 40 ids"),
        (lambda labels: None, "not a NoneType"),
        (lambda labels: labels + labels.index % 2, "3 clusters, with k=2"),
        (lambda labels: 0 * labels, "1 cluster, with k=2"),
        (lambda labels: pd.concat([labels, 1 - labels]), "several labels"),
        (lambda labels: labels["absent"], "KeyError: 'absent'"),
    ],
)
def test_a_failure_on_all_subjects_is_an_error(spoil, message):
    with pytest.raises(ValueError, match=f"failed on all subjects.*{message}"):
        run(PANEL, clusterer=lambda *given: spoil(by_level(*given)))


def test_failures_are_counted_and_the_first_message_is_kept():
    def fragile(frame, k, seed):
        if len(calls) in (3, 5):
            raise RuntimeError(f"no fit\n at call {len(calls)}")
        return by_level(frame, k, seed)

    ds = run(PANEL, clusterer=recording(calls := [], fragile))
    assert (ds.fit_status.values[0] == 2).tolist() == [False, True, False, True, False, False]
    assert ds.first_failure.item() == "RuntimeError: no fit at call 3"


def test_a_loaded_result_predicts_and_says_what_extend_needs(tmp_path):
    panel = PANEL.assign(surname="Unshared")
    run(panel, clusterer=by_level).longstab.save(tmp_path / "result.nc")
    loaded = longstab.load(tmp_path / "result.nc")
    assert "surname" not in str(loaded.attrs) + str(list(loaded.variables))
    level = PANEL.groupby("id").y.mean()
    extremes = [level.idxmin(), level.idxmax()]
    predicted = loaded.longstab.predict(PANEL[PANEL.id.isin(extremes)])
    xr.testing.assert_equal(predicted.labels, loaded.labels.sel(subject=sorted(extremes)))
    with pytest.raises(ValueError, match=r"'by_level', and holds no code. Pass the same function as clusterer="):
        loaded.longstab.extend(2)
    longer = loaded.longstab.extend(2, clusterer=by_level)
    xr.testing.assert_equal(longer.boot_labels, run(panel, clusterer=by_level, n_boot=8).boot_labels)


def test_named_columns_are_kept_for_extend():
    known = Function(lambda frame, k, seed: frame.groupby("id")["group"].first(), columns=["group"])
    assert run(PANEL, clusterer=known).longstab.extend(2, clusterer=known).sizes["replicate"] == 8


def test_a_checkpoint_refuses_an_edited_function(tmp_path):
    run(PANEL, clusterer=lambda frame, k, seed: frame.groupby("id").y.mean() > 0.1, checkpoint=tmp_path)
    with pytest.raises(ValueError, match="other clusterer"):
        run(PANEL, clusterer=lambda frame, k, seed: frame.groupby("id").y.mean() > 0.2, checkpoint=tmp_path)


@pytest.mark.parametrize("beside", [[], ["kmeans"]])
def test_a_checkpoint_refuses_a_change_in_any_column_that_a_function_gets(tmp_path, beside):
    frame, call = PANEL.assign(marker=np.arange(len(PANEL))), {"clusterer": [*beside, by_level], "checkpoint": tmp_path}
    run(frame, **call)
    run(frame.sample(frac=1, random_state=0), **call)
    with pytest.raises(ValueError, match="other columns"):
        run(frame.assign(marker=-frame.marker), **call)


def test_it_runs_beside_built_in_clusterers():
    both = run(PANEL, clusterer=["kmeans", by_level])
    assert both.clusterer.values.tolist() == ["kmeans", "by_level"]
    alone = run(PANEL, clusterer=by_level)
    np.testing.assert_array_equal(both.boot_labels.sel(clusterer="by_level"), alone.boot_labels)


def assigned(x, labels, k):
    slopes, offsets = nearest_rule(x, np.eye(k)[labels])
    return (x @ slopes.T + offsets).argmax(axis=1)


@given(st.integers(0, 1000), st.integers(1, 30), st.integers(2, 4))
def test_the_rule_repeats_k_means_and_leaves_an_empty_cluster_empty(seed, d, k):
    x = np.random.default_rng(seed).normal(size=(20, d))
    labels = KMeans(k, n_init=1, random_state=seed, tol=0).fit_predict(x)
    np.testing.assert_array_equal(assigned(x, labels, k + 1), labels)


def test_the_rule_discounts_what_varies_within_classes():
    rng = np.random.default_rng(0)
    labels = rng.binomial(1, 0.3, 2000)
    x = (rng.normal(size=(2000, 2)) * [5, 0.3] + np.outer(labels, [3, 1])) @ [[0.6, 0.8], [-0.8, 0.6]]
    assert np.mean(assigned(x, labels, 2) == LinearDiscriminantAnalysis().fit(x, labels).predict(x)) > 0.99
