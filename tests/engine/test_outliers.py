import numpy as np
import pytest
from panels import COLUMNS, RAGGED, run

from longstab.engine.outliers import find_outliers
from longstab.panel import make_panel
from longstab.simulate import classes, continuum


def flagged(frame):
    return np.flatnonzero(find_outliers(make_panel(frame, **COLUMNS))).tolist()


@pytest.mark.slow
@pytest.mark.parametrize("design", [{}, RAGGED])
@pytest.mark.parametrize("typo", [100, -1e12])
def test_a_typo_is_listed_and_moves_no_one_else(design, typo):
    frame = classes(separation=8, rng=0, **design)
    wild = frame.assign(y=frame.y + typo * (frame.index == 40))
    ds, subject = run(wild, truth="group"), frame.id[40]
    assert ds.subject[ds.outlier].values.tolist() == [subject]
    assert "outlier" in ds.longstab.summary()
    without = run(frame[frame.id != subject])
    np.testing.assert_array_equal(ds.labels.drop_sel(subject=subject), without.labels)
    assert run(wild, truth="group", screen_outliers=False, family="normal").recovery.min() < 0.1


@pytest.mark.parametrize("design", [{}, RAGGED])
def test_a_mistyped_time(design):
    frame = classes(separation=8, rng=0, **design)
    wild = frame.assign(time=frame.time + 2000 * (frame.index == 7))
    assert flagged(wild) == [frame.id[7]]
    assert run(wild, truth="group").recovery.min() > 0.95


def test_several_typos_a_wrong_unit_and_a_single_visit():
    frame = classes(rng=0)
    rows = np.arange(7) * 161
    assert flagged(frame.assign(y=frame.y + 100 * frame.index.isin(rows))) == frame.id[rows].tolist()
    assert flagged(frame.assign(y=(frame.y + 3) * np.where(frame.id == 9, 1000, 1))) == [9]
    assert flagged(frame.assign(y=frame.y + 100 * (frame.index == 0)).drop(index=range(1, 8))) == [0]


@pytest.mark.parametrize("n", [40, 200])
def test_a_far_class_of_five_percent_stays(n):
    frame = continuum(n=n, rng=0)
    rare = frame.id < n // 20
    for shape in 1, frame.time, frame.time == 1:
        assert flagged(frame.assign(y=frame.y + 100 * rare * shape)) == []


@pytest.mark.parametrize("kind", ["lognormal", "heavy_tailed"])
def test_a_long_tail_stays(kind):
    assert sum(len(flagged(continuum(kind, spread=3, rng=seed))) for seed in range(20)) == 0


def test_an_arrays_columns_have_their_own_scales():
    x = np.random.default_rng(0).normal(size=(100, 3)) * [1e4, 1, 1e-4]
    assert not find_outliers(make_panel(x)).any()
    x[5, 2] = 1
    assert np.flatnonzero(find_outliers(make_panel(x))).tolist() == [5]


def test_a_typo_in_a_subject_with_three_visits_is_not_hidden_by_those_with_two():
    found = []
    for seed in range(20):
        frame = classes(keep=(2, 8), jitter=0.3, rng=seed)
        row = frame[frame.groupby("id").y.transform("size") == 3].index[1]
        found.append(flagged(frame.assign(y=frame.y + 3 * (frame.index == row))) == [frame.id[row]])
    assert all(found)
