"""A visit's distribution given the earlier ones, against dense normal algebra, a grid, and the fitted likelihood."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import expit, logsumexp, ndtr, ndtri

import longstab
from longstab import GrowthMixture
from longstab.api.forecasting import filter_of
from longstab.api.stored import FittedModels

CALL = {"id": "id", "time": "time", "y": "y", "representation": "ols", "rng": 0, "screen_outliers": False}


def panel(draw, n=80, seed=0):
    rng, times = np.random.default_rng(seed), np.arange(5.0)
    group, x = rng.random((n, 1)) < 0.4, rng.normal(size=(n, 1))
    eta = rng.normal(0, 0.8, (n, 1)) + 0.3 * x + (0.7 * group - 0.2) * times
    columns = {
        "id": np.arange(n)[:, None],
        "time": times,
        "x": x,
        "y": draw(eta, rng),
        "z": eta + rng.normal(size=eta.shape),
    }
    frame = pd.DataFrame(dict(zip(columns, map(np.ravel, np.broadcast_arrays(*columns.values())), strict=True)))
    return frame.assign(end=5 + frame.id % 7, died=frame.id % 2, trials=8 + frame.index % 5).sample(
        frac=0.9, random_state=0
    )


def normal(eta, rng):
    return eta + rng.normal(0, 0.5, eta.shape) * rng.lognormal(0, 0.3, (len(eta), 1))


OPTIONS = {
    "shared": {},
    "no random effects": {"clusterer": "group_based"},
    "by class": {"clusterer": GrowthMixture(covariance="class", residual="class")},
    "by subject, serial": {"clusterer": GrowthMixture(random="intercept", residual="subject", serial="ar")},
    "by time": {"clusterer": GrowthMixture(residual="time")},
    "covariates": {"clusterer": GrowthMixture(membership="x", by_class="x"), "covariates": "z"},
    "event": {"clusterer": GrowthMixture(event=("end", "died"))},
    "two outcomes": {"y": ["y", "z"]},
    "fpca": {"representation": "fpca"},
}
FAMILIES = {
    "skewed": lambda eta, rng: np.exp(normal(eta, rng)),
    "t": lambda eta, rng: eta + 0.3 * rng.standard_t(3, eta.shape),
    "censored": lambda eta, rng: np.maximum(normal(eta, rng), -0.5),
    "binomial": lambda eta, rng: 1.0 * (rng.random(eta.shape) < expit(eta)),
    "ordinal": lambda eta, rng: np.digitize(eta + rng.normal(size=eta.shape), [-1, 0, 1]),
    "poisson": lambda eta, rng: rng.poisson(np.exp(2 + eta)),
    "negative_binomial": lambda eta, rng: rng.poisson(np.exp(1 + eta) * rng.gamma(3, 1 / 3, eta.shape)),
    "zip": lambda eta, rng: rng.poisson(np.exp(1 + eta)) * (rng.random(eta.shape) < 0.8),
    "two_part": lambda eta, rng: np.exp(normal(eta, rng)) * (rng.random(eta.shape) < expit(1 + eta)),
}


def filtered(model):
    stored = FittedModels(model)
    return filter_of(stored, stored.names[0], stored.panel, "This").observe_all()


@pytest.mark.slow
@pytest.mark.parametrize("options", OPTIONS.values(), ids=OPTIONS)
def test_normal_predictions_multiply_to_the_fitted_posterior(options):
    model = longstab.fit(panel(normal), **CALL | {"k": 2, "clusterer": "growth", "family": "normal"} | options)
    np.testing.assert_allclose(filtered(model).posterior, model.model_posterior, atol=1e-7)


@pytest.mark.slow
@pytest.mark.parametrize("family", FAMILIES)
def test_any_familys_predictions_multiply_to_its_likelihood(family):
    """Exactly so for a normal link. Otherwise up to the error of a small rule."""
    model = longstab.fit(
        panel(FAMILIES[family]), **CALL, k=2, clusterer=GrowthMixture(random="intercept"), family=family
    )
    found = filtered(model)
    assert np.abs(found.posterior - model.model_posterior).mean() < 0.005
    assert logsumexp(found.log_weight, axis=0).sum() == pytest.approx(model.log_likelihood.item(), abs=1.5)


@pytest.mark.slow
def test_normal_quantiles_are_cholesky_residuals():
    frame = panel(normal).sort_values(["id", "time"])
    model = longstab.fit(frame, **CALL, k=1, family="normal", clusterer=GrowthMixture(random="intercept", serial="ar"))
    level, slope, between, noise, process, rate = model.longstab.parameters().estimate
    expected = []
    for _, own in frame.groupby("id"):
        gaps = np.abs(own.time.values - own.time.values[:, None])
        covariance = between + process**2 * np.exp(-rate * gaps) + noise**2 * np.eye(len(own))
        expected += [*np.linalg.solve(np.linalg.cholesky(covariance), own.y - level - slope * own.time)]
    np.testing.assert_allclose(ndtri(model.longstab.residuals()["quantile"]), expected, atol=1e-6)


@pytest.mark.slow
def test_a_counts_forecast_is_that_of_a_fine_grid():
    frame = panel(FAMILIES["poisson"])
    model = longstab.fit(frame, **CALL, k=1, family="poisson", clusterer=GrowthMixture(random="intercept"))
    level, slope, variance = model.longstab.parameters().estimate
    sd = np.sqrt(variance)
    grid, counts = np.linspace(-6, 6, 601) * sd, np.arange(3000)
    for row in model.longstab.forecast(frame[frame.id < 10], [5], level=0.9).itertuples():
        own = frame[frame.id == row.id]
        log_likelihood = stats.poisson.logpmf(own.y.values, np.exp(grid[:, None] + level + slope * own.time.values))
        weights = np.exp(log_likelihood.sum(axis=1)) * stats.norm.pdf(grid, 0, sd)
        rates, weights = np.exp(grid + level + 5 * slope), weights / weights.sum()
        below = weights @ stats.poisson.cdf(counts, rates[:, None])
        assert row.estimate == pytest.approx(weights @ rates, rel=0.02)
        np.testing.assert_allclose([row.low, row.high], np.searchsorted(below, [0.05, 0.95]), atol=1)


def test_a_mixtures_interval_has_its_level():
    frame = panel(normal)
    model = longstab.fit(frame, **CALL, k=2, family="normal", clusterer="group_based")
    first, noise = frame[frame.time <= 1], model.longstab.parameters().query("part == 'noise'").estimate.item()
    found, posterior = model.longstab.forecast(first, [4]), model.longstab.predict(first).model_posterior.values
    means = model.longstab.curves([4]).estimate.values
    np.testing.assert_allclose(found.estimate, posterior @ means)
    for end, chance in ("low", 0.025), ("high", 0.975):
        np.testing.assert_allclose(np.vecdot(posterior, ndtr((found[[end]].values - means) / noise)), chance, atol=1e-4)
