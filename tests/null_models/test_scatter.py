"""Controls under each family, against the generators' own distributions."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import expit

import longstab
from longstab.engine import Options, specify
from longstab.null_models.panels import ControlSimulator
from longstab.null_models.population import Population
from longstab.null_models.rows import PanelRows
from longstab.panel import make_panel
from longstab.representations import visits_of

N, VISITS = 500, 6
COLUMNS = {"id": "id", "time": "time", "y": "y"}
DRAW = {
    "binomial": lambda eta, rng: 2 + 3.0 * (rng.random(eta.shape) < expit(2 * eta - 1)),
    "ordinal": lambda eta, rng: np.array([0.0, 1, 5, 50])[np.searchsorted([0, 0.3, 2], rng.normal(eta, 0.5))],
    "censored": lambda eta, rng: np.maximum(rng.normal(eta, 0.5), 0.2),
    "skewed": lambda eta, rng: np.exp(rng.normal(eta, 0.4)),
    "t": lambda eta, rng: eta + 0.3 * rng.standard_t(3, eta.shape),
    "normal": lambda eta, rng: rng.normal(eta, 0.3 * np.exp(0.7 * rng.normal(size=(len(eta), 1)))),
    "poisson": lambda eta, rng: rng.poisson(np.exp(eta)),
    "negative_binomial": lambda eta, rng: rng.negative_binomial(1, 1 / (1 + np.exp(eta + 1))),
    "zip": lambda eta, rng: rng.poisson(np.exp(eta + 1)) * (rng.random(eta.shape) > 0.3),
}


def panel(family, added=0.0, n=N):
    rng, time = np.random.default_rng(0), np.linspace(0, 1, VISITS)
    y = DRAW[family](time + rng.normal(0, 0.7, (n, 1)) + added, rng)
    return pd.DataFrame({"id": np.repeat(np.arange(n), VISITS), "time": np.tile(time, n), "y": y.ravel()})


def controls_of(frame, **options):
    """``[outcome][panel, subject, visit]``."""
    analysis = specify(frame, Options(**COLUMNS | options, representations="ols", screen_outliers=False), 2)
    values = ControlSimulator.of({2: analysis}, 0).population.continuous("gaussian", np.random.default_rng(1).spawn(20))
    return [each.reshape(20, -1, VISITS) for each in values]


def distance(first, second):
    """Kolmogorov's, which between 500 independent values and their distribution exceeds 0.073 once in 100."""
    return stats.ks_2samp(first.ravel(), second.ravel(), method="asymp").statistic


@pytest.mark.slow
@pytest.mark.parametrize("family", DRAW)
def test_controls_have_the_values_levels_and_scatter_of_the_family(family):
    frame = panel(family)
    clusterer = longstab.GrowthMixture(residual="subject" if family == "normal" else "shared")
    y = frame["y"].to_numpy(float).reshape(N, VISITS)
    (controls,) = controls_of(frame, family=family, clusterer=clusterer)
    for summary in np.asarray, lambda y: y.sum(axis=-1), lambda y: np.abs(np.diff(y)), lambda y: np.ptp(y, axis=-1):
        assert distance(summary(y), summary(controls)) < 0.073
    if family in ("binomial", "ordinal"):
        assert set(controls.ravel()) == set(y.ravel())
    if family in ("poisson", "negative_binomial", "zip"):
        assert np.array_equal(controls, np.abs(controls.round()))
    if family == "censored":
        assert controls.min() == 0.2


def test_heavy_tails_are_kept():
    (controls,) = controls_of(panel("t"), family="t")
    second = stats.t.rvs(3, scale=0.3, size=(100_000, 3), random_state=0) @ [1, -2, 1]
    assert np.mean(np.abs(np.diff(controls, 2)) > 4) == pytest.approx(np.mean(np.abs(second) > 4), rel=0.5)


def test_counts_follow_their_exposure():
    exposure = np.random.default_rng(2).choice([1, 10], (N, VISITS))
    frame = panel("poisson", np.log(exposure)).assign(years=exposure.ravel())
    (controls,) = controls_of(frame, family="poisson", exposure="years")
    assert controls[:, exposure == 10].mean() / controls[:, exposure == 1].mean() == pytest.approx(10, rel=0.15)


@pytest.mark.slow
@pytest.mark.parametrize("family", ["binomial", "poisson", "skewed"])
def test_a_covariate_acts_on_the_scale_of_the_link(family):
    treated = np.arange(N) % 2
    frame = panel(family, 1.5 * treated[:, None] - 1).assign(treated=treated.repeat(VISITS))
    y, (controls,) = frame["y"].to_numpy().reshape(N, VISITS), controls_of(frame, family=family, covariates="treated")
    for arm in treated == 0, treated == 1:
        assert distance(y[arm], controls[:, arm]) < 0.05
    assert family == "skewed" or np.array_equal(controls, controls.round())


@pytest.mark.slow
def test_outcomes_of_different_families_stay_correlated():
    frame = panel("poisson").assign(z=panel("censored")["y"])
    y, z = controls_of(frame, y=["y", "z"], family={"y": "poisson", "z": "censored"})
    observed = frame.groupby("id")[["y", "z"]].mean().corr("spearman").iloc[0, 1]
    assert stats.spearmanr(y.mean(axis=2).ravel(), z.mean(axis=2).ravel())[0] == pytest.approx(observed, abs=0.08)


def test_the_summary_names_the_family():
    options = {"representations": "ols", "n_controls": 19, "p_value_only": True, "rng": 0}
    ds = longstab.controls(panel("poisson", n=60), **COLUMNS, k=2, family="poisson", **options)
    assert "family (poisson)" in ds.longstab.summary()


@pytest.mark.slow
def test_controls_keep_noise_that_grows_with_time():
    rng = np.random.default_rng(0)
    subject, time = np.repeat(np.arange(400), 8), np.sort(rng.random((400, 8))).ravel()
    y = 3 * rng.normal(size=400)[subject] + 5**time * rng.normal(size=len(time))
    panel = make_panel(pd.DataFrame({"id": subject, "time": time, "y": y}), id="id", time="time", y="y")
    population = Population.fit(PanelRows.of(visits_of(panel), None, "time"), None, rng)
    (control,) = population.continuous("gaussian", rng.spawn(20))
    steps, early = np.diff(np.vstack([y, control]).reshape(-1, 400, 8)), time.reshape(400, 8)[:, 1:] < 0.5
    for part in early, ~early:
        assert steps[1:, part].std() == pytest.approx(steps[0, part].std(), rel=0.1)
