"""Dynamic time warping, against brute force."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from panels import COLUMNS
from scipy.spatial.distance import pdist
from sklearn.decomposition import PCA

import longstab
from longstab.panel import make_panel
from longstab.representations import DTW, Scale, dtw, visits_of
from longstab.simulate import classes

represent = partial(longstab.represent, **COLUMNS, representation="dtw")
run = partial(longstab.stability, **COLUMNS, k=2, representations="dtw", n_boot=5, rng=0)


def peaks(ragged, n=60):
    rng, times = np.random.default_rng(0), np.linspace(0, 1, 40)
    subjects = []
    for i in range(n):
        places = [rng.uniform(0.2, 0.4), rng.uniform(0.6, 0.8)] if i % 2 else [rng.uniform(0.2, 0.8)]
        at = np.sort(rng.choice(times, 28, replace=False) + rng.uniform(-0.01, 0.01, 28)) if ragged else times
        y = np.exp(-0.5 * ((at[:, None] - places) / 0.05) ** 2).sum(axis=1) + rng.normal(0, 0.1, len(at))
        subjects.append(pd.DataFrame({"id": i, "time": at, "y": y, "group": i % 2}))
    return pd.concat(subjects, ignore_index=True)


def by_recursion(a, b, shift):
    cost = np.full((len(a) + 1, len(b) + 1), np.inf)
    cost[0, 0] = 0
    for i, j in np.ndindex(len(a), len(b)):
        if abs(i - j) <= shift:
            cost[i + 1, j + 1] = (a[i] - b[j]) ** 2 + min(cost[i, j], cost[i, j + 1], cost[i + 1, j])
    return cost[-1, -1] / len(a)


@given(st.integers(0, 1000), st.integers(0, 8), st.integers(1, 4))
def test_distances_are_those_of_the_recursion(seed, shift, n):
    series, landmarks = np.split(np.random.default_rng(seed).normal(size=(n + 3, 9)), [n])
    expected = [[by_recursion(a, b, shift) for b in landmarks] for a in series]
    np.testing.assert_allclose(dtw.squared_distances(series, landmarks, shift / 8), expected)


@given(st.integers(0, 1000))
def test_series_join_each_subjects_visits(seed):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame({"id": rng.integers(0, 8, 25), "time": rng.integers(0, 6, 25), "y": rng.normal(size=25)})
    frame = pd.concat([frame.assign(z=frame.y), pd.DataFrame({"id": [-1, 9], "time": 0, "z": 1.0})])
    visits = visits_of(make_panel(frame, id="id", time="time", y=["y", "z"]))[0]
    scale, grid = Scale.of(visits), np.linspace(-1, 6, 15)
    means = frame.dropna().groupby(["id", "time"]).y.mean()
    expected = [np.interp(grid, means[i].index, means[i]) if i in means else 0 * grid + scale.mean for i in visits.ids]
    np.testing.assert_allclose(scale.mean + scale.sd * dtw.series_of(visits, scale, grid)[0], expected)


def test_without_warping_the_features_keep_euclidean_distances_and_copies_count():
    frame = classes(n=60, visits=4, rng=0)
    wide, spec = frame.pivot(index="id", columns="time", values="y").values, DTW(window=0, n_components=4)
    np.testing.assert_allclose(pdist(represent(frame, representation=spec)), pdist(wide) / 2, atol=1e-7)

    data, counts = visits_of(make_panel(frame, **COLUMNS)), np.random.default_rng(0).poisson(1, 60)
    ours = spec.encoding(data).features(data, 1.0 * counts[None]).coefficients[0]
    expected = PCA().fit(wide.repeat(counts, axis=0)).transform(wide) / 2
    np.testing.assert_allclose(np.abs(ours), np.abs(expected), atol=1e-7)


@pytest.mark.parametrize("ragged", [False, True])
def test_it_tells_one_peak_from_two(ragged):
    assert run(peaks(ragged), truth="group").recovery.item() >= 0.9


@pytest.mark.parametrize("rounded", [False, True])
def test_units_origins_and_row_order_change_nothing(rounded):
    frame = classes(n=40, keep=(1, 8), rng=0)
    frame = frame.assign(y=(3 * frame.y).round()) if rounded else frame
    moved = frame.assign(time=2000 + 365 * frame.time, y=1e3 * frame.y - 7).sample(frac=1, random_state=0)
    np.testing.assert_allclose(represent(moved) / 1e3, represent(frame), atol=1e-7)


def test_a_model_without_data_predicts_and_holds_no_trajectory(tmp_path):
    frame = peaks(ragged=True)
    ds = run(frame)
    ds.longstab.save(tmp_path / "model.nc", data=False)
    predicted = longstab.load(tmp_path / "model.nc").longstab.predict(frame[frame.id < 7])
    xr.testing.assert_equal(predicted.labels, ds.labels[:, :7])
    np.testing.assert_allclose(predicted.label_frequency, ds.label_frequency[:, :7])

    (visits,) = data = visits_of(make_panel(frame, **COLUMNS))
    (encoder,) = DTW().encoding(data).encoders
    series = dtw.series_of(visits, Scale.of(visits), encoder.grid)[0]
    assert np.abs(series[:, None] - encoder.landmarks).max(axis=2).min() > 0.1


@pytest.mark.slow
def test_it_takes_several_outcomes_covariates_and_a_report(tmp_path):
    frame = classes(n=30, keep=(1, 8), rng=0).eval("z = y ** 2")
    ds = run(frame, y=["y", "z"], covariates="group", representations=["dtw", "ols"])
    assert np.isfinite(ds.class_curve.sel(representation="dtw")).any()
    ds.longstab.report(tmp_path / "report.html")


def test_a_growth_mixture_refuses_it():
    with pytest.raises(ValueError, match="basis"):
        run(classes(n=30, rng=0), clusterer="growth")
