"""The curve that `fit` takes and `recommended` prefers, and curves that describe the members."""

import numpy as np
import pandas as pd
import pytest
from panels import COLUMNS
from sklearn.metrics import adjusted_rand_score

import longstab


def frame_of(mean, times=(0, 1, 2, 3, 4, 5), n=200, link=np.asarray):
    """Two classes that part by 0.6 a visit."""
    rng, times = np.random.default_rng(0), np.array(times, float)
    y = mean(times) + np.outer(np.arange(n) % 2, 0.6 * np.arange(len(times))) + rng.normal(0, 0.5, (n, 1))
    y = link(y + rng.normal(0, 0.3, y.shape))
    return pd.DataFrame({"id": np.arange(n).repeat(len(times)), "time": np.tile(times, n), "y": y.ravel()})


@pytest.mark.slow
@pytest.mark.parametrize("clusterer", ["auto", "growth", "kmeans"])
@pytest.mark.parametrize(("mean", "straight"), [(lambda t: 2 * t, True), (lambda t: 8 - 8 * np.exp(-t), False)])
def test_fit_takes_the_simplest_curve_that_suffices_and_stability_agrees(mean, straight, clusterer):
    call = COLUMNS | {"k": 2, "clusterer": clusterer, "rng": 0}
    model = longstab.fit(frame_of(mean), **call)
    assert model.representation.item() == ("ols" if straight else "bspline")
    recommended = longstab.stability(frame_of(mean), **call, n_boot=10).longstab.recommended()
    assert recommended.representation.item() == model.representation.item()
    assert adjusted_rand_score(recommended, model.labels) == 1


def test_fit_finds_classes_that_only_bend_differently():
    frame = longstab.simulate.hidden_curvature(rng=0)
    model = longstab.fit(frame, **COLUMNS, k=2, rng=0)
    assert adjusted_rand_score(frame.groupby("id").group.first(), model.labels) > 0.95


def test_a_curve_that_was_asked_for_is_kept():
    model = longstab.fit(frame_of(lambda t: 8 - 8 * np.exp(-t)), **COLUMNS, k=2, representation="ols", rng=0)
    assert model.representation.item() == "ols"


def test_no_curve_swings_between_a_few_uneven_times():
    frame = frame_of(lambda t: 6 * np.exp(-t), times=(0.5, 1.5, 4, 20))
    curves = longstab.fit(frame, **COLUMNS, k=2, representation="bspline", rng=0).class_curve
    assert frame.y.min() < curves.min() < curves.max() < frame.y.max()


def test_curves_under_a_link_are_the_members_medians():
    frame = frame_of(lambda t: 0 * t, n=2000, link=np.exp)
    model = longstab.fit(frame, **COLUMNS, k=1, family="skewed", clusterer="growth", rng=0)
    first = frame.y[frame.time == 0]
    default, median, mean = (
        model.longstab.curves([0], statistic=statistic).estimate.item() for statistic in (None, "median", "mean")
    )
    assert default == median == pytest.approx(first.median(), rel=0.04)
    assert mean == pytest.approx(first.mean(), rel=0.04)
    assert mean > 1.1 * median
