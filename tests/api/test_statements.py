"""What a result says of the data is true of them."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given
from panels import ragged_panels, run

import longstab


def long(times, values):
    ids = np.repeat(np.arange(len(values)), values.shape[1])
    return pd.DataFrame({"id": ids, "time": np.broadcast_to(times, values.shape).ravel(), "y": values.ravel()})


def test_a_singular_mixed_fit_is_no_duplicate_of_ols():
    """Slopes that vary less than their noise would have it put the mixed fit on the boundary."""
    rng, times = np.random.default_rng(0), np.linspace(-1, 1, 8)
    noise = rng.normal(size=(150, 8))
    noise -= 0.7 * np.outer(noise @ times / (times @ times), times)
    level, slope = 2 * rng.normal(size=(2, 150, 1))
    for values, rank, duplicates in (level + noise, 1, []), (level + slope * times + noise, 2, [["ols", "mixed"]]):
        ds = run(long(times, values), representations=["ols", "mixed"], clusterer="gmm")
        assert np.linalg.matrix_rank(np.cov(ds.features[1].T), rtol=1e-9) == rank
        assert longstab.results.settings(ds)["duplicates"] == duplicates


def test_not_everyone_is_less_precise_than_the_others():
    rng = np.random.default_rng(0)
    ages = np.repeat([0, 30], 50)[:, None] + np.arange(4.0)
    ds = run(long(ages, rng.normal(size=(100, 1)) + rng.normal(size=ages.shape)), representations="ols", n_boot=2)
    assert longstab.results.settings(ds)["clusterer"]["reason"].startswith("subjects differ widely")


@pytest.mark.slow
@given(ragged_panels())
def test_a_class_has_a_curve_over_its_members_visits_and_no_further(frame):
    frame = frame.assign(time=frame.time + frame.id % 7 / 3)
    ds = run(frame, k=3, representations="ols", clusterer="kmeans", n_boot=3)
    grid, ids = ds.grid_time.values[0], ds.subject.values
    reach = (grid[1] - grid[0]) * (1 - 1e-6)
    fits = [(ds.class_curve[0], ds.labels[0], True)]
    fits += zip(ds.boot_class_curve[0], ds.boot_labels[0], ds.boot_counts > 0, strict=True)
    for curves, labels, drawn in fits:
        for cluster, curve in enumerate(curves):
            times = frame.time[frame.id.isin(ids[(labels == cluster) & drawn & ~ds.outlier])]
            inside = (grid > times.min() - reach) & (grid < times.max() + reach)
            np.testing.assert_array_equal(curve[0].notnull(), inside)
    assert ds.class_curve_low.where(ds.class_curve.isnull()).isnull().all()


@pytest.mark.slow
@pytest.mark.parametrize("clusterer", ["kmeans", "gmm", "growth"])
@pytest.mark.parametrize(("y", "time"), [(1e-59, 1), (1e58, 1), (1e-59, 1e58), (1e58, 1e-59)])
def test_units_within_the_limits_change_no_label(clusterer, y, time):
    frame = longstab.simulate.classes(n=60, separation=6, rng=0)
    scaled = frame.assign(y=frame.y * y, time=frame.time * time)
    assert run(scaled, clusterer=clusterer).boot_labels.equals(run(frame, clusterer=clusterer).boot_labels)


@pytest.mark.parametrize("factor", [1e-59, 1e-20, 1e58])
def test_the_units_of_time_shift_the_likelihood_of_lines_by_their_jacobian(factor):
    frame = longstab.simulate.classes(n=60, separation=6, rng=0)
    plain, scaled = (run(frame.assign(time=frame.time * f), representations="ols", n_boot=2) for f in (1, factor))
    np.testing.assert_allclose(scaled.log_likelihood - plain.log_likelihood, 60 * np.log(factor))


@pytest.mark.parametrize("column", ["y", "time"])
@pytest.mark.parametrize("factor", [1e-200, 1e200])
def test_units_beyond_the_limits_are_refused(column, factor):
    frame = longstab.simulate.classes(n=40, rng=0)
    with pytest.raises(ValueError, match=f"Column '{column}'.*limit.*escale"):
        run(frame.assign(**{column: frame[column] * factor}))


def test_results_of_different_clusterers_stack():
    frame = longstab.simulate.classes(n=40, rng=0)
    first, second = (run(frame, clusterer=name, n_boot=3) for name in ("kmeans", "gmm"))
    both = xr.concat([first, second], "run", data_vars="all", join="outer")
    np.testing.assert_array_equal(both.labels, [first.labels, second.labels])
    assert both.isel(run=0).longstab.summary() == first.longstab.summary()
    with pytest.raises(ValueError, match="settings of another"):
        both.isel(run=1).longstab.summary()


@pytest.mark.parametrize("analyse", [longstab.stability, longstab.select_k])
def test_a_stack_of_results_lends_no_result_the_settings_of_another(analyse, tmp_path):
    frame, k = longstab.simulate.classes(n=40, rng=0), 2 if analyse is longstab.stability else [2, 3]
    options = {"id": "id", "time": "time", "y": "y", "k": k, "clusterer": "kmeans", "n_boot": 3}
    first, second = (analyse(frame, rng=rng, **options) for rng in (0, 1))
    both = xr.concat([first, second], "run", data_vars="all")
    assert both.isel(run=0).longstab.summary() == first.longstab.summary()
    for part in both, both.isel(run=1):
        with pytest.raises(ValueError, match="settings of another"):
            part.longstab.summary()
        with pytest.raises(ValueError, match="settings of another"):
            part.longstab.save(tmp_path / "result.nc")
