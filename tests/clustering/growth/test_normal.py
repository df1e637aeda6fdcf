"""The normal outcome's options, against a likelihood that is written out with dense matrices."""

import numpy as np
import pandas as pd
import pytest
from panels import COLUMNS
from scipy.special import logsumexp, softmax
from sklearn.metrics import adjusted_rand_score

import longstab
from longstab import GrowthMixture
from longstab.engine import Options, fit_references, specify
from longstab.methods import Search

SUBJECT = GrowthMixture(residual="subject")


def panel(n=120, spread=0.0, seed=0):
    """Two classes of lines, at one to nine uneven times."""
    rng = np.random.default_rng(seed)
    subject = np.repeat(np.arange(n), rng.integers(1, 10, n))
    time, group = rng.uniform(2, 8, len(subject)), (np.arange(n) % 3 == 0)[subject]
    level, slope, log_sd = (rng.normal(size=(3, n)) * [[1], [0.2], [spread]])[:, subject]
    y = 10 + level + (slope + 1.2 * group) * time + 0.5 * np.exp(log_sd) * rng.normal(size=len(time))
    return pd.DataFrame({"id": subject, "time": time, "y": y, "group": group})


def fit(frame, clusterer, k=2, **options):
    return longstab.fit(frame, k=k, clusterer=clusterer, screen_outliers=False, rng=0, **COLUMNS, **options)


def dense_log_likelihood(frame, table):
    """Of a line in each class, at the estimates of `parameters`."""

    def value(part, term, c, default=None):
        rows = table[(table.part == part) & (table.term == term) & (table.cluster.fillna(c) == c)]
        return rows.estimate.item() if len(rows) else default

    nodes, weights = np.polynomial.hermite_e.hermegauss(7)
    k = table.cluster.max() + 1
    shares = softmax([value("membership", "Intercept", c, 0) for c in range(k)])
    subjects = [(own.time.to_numpy(), own.y.to_numpy()) for _, own in frame.groupby("id")]
    densities = np.zeros((len(subjects), k, 7))
    for c in range(k):
        mean = [value("curve", term, c) for term in ("Intercept", "time")]
        a, b, d = (value("random", term, c) for term in ("var(Intercept)", "cov(Intercept, time)", "var(time)"))
        levels = (value("noise", "sd", c) * np.exp(value("noise", "sd(log(sd))", c, 0) * nodes)) ** 2
        for i, (time, y) in enumerate(subjects):
            line = np.vander(time, 2, increasing=True)
            covariance = line @ [[a, b], [b, d]] @ line.T + levels[:, None, None] * np.eye(len(y))
            residual = y - line @ mean
            squares = np.linalg.inv(covariance) @ residual @ residual
            densities[i, c] = -(np.linalg.slogdet(2 * np.pi * covariance)[1] + squares) / 2
    return logsumexp(densities, b=np.outer(shares, weights / weights.sum()), axis=(1, 2)).sum()


@pytest.mark.parametrize(
    ("clusterer", "truth"),
    [(SUBJECT, {"spread": 0.6}), (GrowthMixture(covariance="class", residual="subject"), {"spread": 0.6})],
)
def test_the_fit_is_a_maximum_of_the_dense_likelihood(clusterer, truth):
    frame = panel(**truth)
    model = fit(frame, clusterer)
    table = model.longstab.parameters()
    best = dense_log_likelihood(frame, table)
    assert model.log_likelihood.item() == pytest.approx(best, abs=1e-6)
    assert model.n_parameters == len(table)
    for step in np.diag(0.02 * table.se)[table.flag == ""]:
        for sign in 1, -1:
            assert dense_log_likelihood(frame, table.assign(estimate=table.estimate + sign * step)) < best


def test_noisy_subjects_are_no_class():
    frame = panel(300, spread=0.9)
    model = fit(frame, SUBJECT, representation="bspline")
    assert adjusted_rand_score(frame.groupby("id").group.first(), model.labels) > 0.8
    spread = model.longstab.parameters().set_index("term").loc["sd(log(sd))"]
    assert abs(spread.estimate - 0.9) < 3 * spread.se


def test_subjects_that_are_exactly_as_noisy_put_the_spread_on_its_boundary():
    lines = np.random.default_rng(0).normal(size=(40, 2))
    values = lines @ [np.ones(4), np.arange(4)] + np.outer((-1) ** np.arange(40), [1, -1, -1, 1]) / 5
    frame = pd.DataFrame({"id": np.repeat(np.arange(40), 4), "time": np.tile(np.arange(4), 40), "y": values.ravel()})
    model, plain = fit(frame, SUBJECT, k=1), fit(frame, "growth", k=1)
    assert model.longstab.parameters().flag.iloc[-1] == "on a boundary"
    assert model.log_likelihood.item() == pytest.approx(plain.log_likelihood.item(), abs=1e-4)
    assert model.n_parameters == plain.n_parameters + 1


def test_subjects_without_any_noise_leave_the_fit_finite():
    frame = panel(spread=0.5)
    model = fit(frame.assign(y=frame.y.where(frame.id % 2 == 0, 10.0)), SUBJECT)
    assert np.isfinite(model.log_likelihood)


@pytest.mark.parametrize(("clusterer", "truth"), [(SUBJECT, {"spread": 0.6})])
def test_samples_from_a_fit_give_that_fit_back(clusterer, truth):
    analysis = specify(panel(400, **truth), Options(clusterer=clusterer, representations="ols", **COLUMNS), 2)
    method, fitted = analysis.methods["ols"], fit_references(analysis, 0)["ols"].kept.parameters
    generators = [np.random.default_rng(seed) for seed in range(30)]
    samples = method.bind(analysis.data, analysis.everyone).simulated(fitted, generators)
    again = samples.fit(2, Search(np.arange(30)))
    again = again.renumbered(np.argsort(-again.shares, axis=1))
    for ours, theirs in zip(method.estimates(fitted), method.estimates(again.parameters), strict=True):
        assert abs(theirs.values.mean() - ours.values[0]) < 4 * theirs.values.std() / np.sqrt(30), ours.term
