"""The residuals find each kind of miss, and none in a right model."""

import numpy as np
import pandas as pd
import pytest
from scipy import signal, stats

import longstab
from longstab.api.misfit import fit_check
from longstab.reporting.document import Audience
from longstab.reporting.misfit import sentence

CALL = {"id": "id", "time": "time", "y": "y", "k": 2, "representation": "ols", "family": "normal", "rng": 0}
TIMES = np.arange(8.0)


def panel(noise=lambda e, rng: e, n=300, seed=0):
    rng = np.random.default_rng(seed)
    curves = rng.normal(size=(n, 1)) + (rng.random((n, 1)) < 0.4) * (2 + TIMES)
    y = curves + noise(rng.normal(size=curves.shape), rng)
    return pd.DataFrame({"id": np.arange(n).repeat(len(TIMES)), "time": np.tile(TIMES, n), "y": y.ravel()})


def check(frame, clusterer=longstab.GrowthMixture(random="intercept")):  # noqa: B008
    return fit_check(longstab.fit(frame, **CALL, clusterer=clusterer), "ols")


MISSES = {
    "level": (lambda e, rng: e + 0.1 * (TIMES - 3.5) ** 2, "flexible representation"),
    "spread": (lambda e, rng: e * (0.5 + TIMES / 6), "residual='time'"),
    "tails": (lambda e, rng: rng.standard_t(4, e.shape), "family='t'"),
    "serial pattern": (lambda e, rng: signal.lfilter([1], [1, -0.6], e), "serial='ar'"),
}


@pytest.mark.parametrize("aspect", MISSES)
def test_each_miss_is_named_with_its_remedy(aspect):
    noise, remedy = MISSES[aspect]
    found = check(panel(noise))
    assert found.misfits[0].aspect == aspect
    assert remedy in sentence(found, Audience())


def test_a_right_model_passes_under_dropout_that_follows_the_last_value():
    frame = panel(n=2000)
    stays = frame.groupby("id").y.shift().fillna(0).lt(4).groupby(frame.id).cummin()
    model = longstab.fit(frame[stays], **CALL, clusterer="growth")
    assert not fit_check(model, "ols").misfits
    assert stats.kstest(model.longstab.residuals().query("time > 2")["quantile"], "uniform").pvalue > 0.001


def test_k_means_is_judged_by_its_curves_alone():
    assert not check(panel(MISSES["tails"][0]), "kmeans").misfits
    assert [each.aspect for each in check(panel(lambda e, rng: e + 0.3 * (TIMES - 3.5) ** 2), "kmeans").misfits] == [
        "level"
    ]


@pytest.mark.parametrize("representation", ["slope", "fpca", "raw", "mixed"])
def test_any_representation_has_residuals_and_their_plot(representation):
    model = longstab.fit(panel(n=60), **CALL | {"representation": representation}, clusterer="gmm")
    scores = stats.norm.ppf(model.longstab.residuals()["quantile"])
    assert abs(scores.mean()) < 0.05
    assert scores.std() == pytest.approx(1, abs=0.1)
    assert len(model.longstab.plot_fit()) == 4


@pytest.mark.parametrize("clusterer", ["growth", "gmm"])
def test_a_subject_within_range_that_follows_no_class_is_flagged(clusterer):
    model = longstab.fit(panel(), **CALL, clusterer=clusterer)
    new = panel(n=20, seed=1)
    new.loc[new.id == 3, "y"] = 9 - TIMES
    assert np.flatnonzero(model.longstab.predict(new).fits_no_class).tolist() == [3]
