"""Cox errors for grouped subjects, with times that tie."""

import subprocess

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from optional import require_r
from panels import run

import longstab
from longstab.auxiliary.external.efron import score_residuals


def log_likelihood(time, event, x, beta, weights):
    """Efron's partial likelihood with case weights, one time after another."""
    total, risk = weights @ (event * (x @ beta)), weights * np.exp(x @ beta)
    for t in np.unique(time[event > 0]):
        ends = (time == t) & (event > 0)
        steps = risk[time >= t].sum() - np.arange(ends.sum()) / ends.sum() * risk[ends].sum()
        total -= weights[ends].mean() * np.log(steps).sum()
    return total


@given(seed=st.integers(0, 10**6), n_times=st.sampled_from([1, 3, 1000]))
def test_a_residual_is_the_score_s_derivative_in_the_subject_s_weight(seed, n_times):
    rng, n, h = np.random.default_rng(seed), 12, 1e-4
    time, event = rng.integers(n_times, size=n), 1.0 * (rng.permutation(n) < 8)
    x, beta = rng.normal(size=(n, 2)), rng.normal(size=2)

    def mixed(dw, db):
        return sum(a * b * log_likelihood(time, event, x, beta + a * db, 1 + b * dw) for a in (1, -1) for b in (1, -1))

    expected = [[mixed(dw, db) / (4 * h * h) for db in h * np.eye(2)] for dw in h * np.eye(n)]
    np.testing.assert_allclose(score_residuals(time, event, x, beta), expected, atol=1e-5)


@pytest.mark.slow
def test_effects_and_errors_are_those_of_coxph(tmp_path):
    rscript, rng, n, n_sites = require_r("survival"), np.random.default_rng(0), 200, 20
    panel = longstab.simulate.classes(n=n, separation=6, rng=0)
    ds = run(
        panel.assign(site=panel.id % n_sites), k=3, n_boot=2, clusterer="gmm", representations="ols", groups="site"
    )
    people = pd.DataFrame({"id": ds.subject, "label": ds.labels[0], "site": ds.subject % n_sites})
    wait = 2 + rng.geometric(0.2 + 0.1 * people.label + 0.3 * rng.random(n_sites)[people.site])
    leaves = rng.integers(2, 8, n)  # Some before the first event.
    people = people.assign(end=np.minimum(wait, leaves), died=1 * (wait <= leaves))
    people.to_csv(tmp_path / "people.csv")
    code = """library(survival)
    fit <- coxph(Surv(end, died) ~ factor(label), read.csv("people.csv"), cluster = site)
    cat(coef(fit), diag(fit$var))"""
    printed = subprocess.run([rscript, "-"], input=code, cwd=tmp_path, text=True, capture_output=True, check=True)
    effects, variances = np.array(printed.stdout.split(), float).reshape(2, 2)
    found = longstab.external(ds, "end", event="died", landmark=1, data=people, n_boot=1)
    assert found.uncorrected_effect.values[0, 1:, 0] == pytest.approx(effects, rel=1e-5)
    assert found.uncorrected_se.values[0, 1:, 0] ** 2 == pytest.approx(variances * n_sites / (n_sites - 1), rel=1e-5)
