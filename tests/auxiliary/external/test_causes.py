"""Competing events, and the overall test of an outcome."""

import subprocess

import numpy as np
import pandas as pd
import pytest
from optional import require_r
from scipy.stats import f_oneway

import longstab
from longstab import external, simulate

EVENT = {"event": "status", "landmark": 1}


def fitted(n, separation, **options):
    """Class 1 has a log hazard ratio of 1 for the first cause, and of -1 for the second."""
    panel = simulate.classes(n=n, separation=separation, shares=(0.6, 0.4), rng=0)
    call = {"k": 2, "representation": "ols", "clusterer": "growth", "family": "normal", "rng": 0} | options
    model = longstab.fit(panel, id="id", time="time", y="y", **call)
    people, rng = panel.groupby("id", as_index=False).mean(), np.random.default_rng(1)
    ends = rng.exponential([np.full(n, 2), np.exp(-people.group), np.exp(people.group)])
    end = 1 + np.ceil(50 * ends.min(axis=0)) / 50
    return model, people.assign(label=model.labels.values, age=rng.normal(size=n), end=end, status=ends.argmin(axis=0))


@pytest.fixture(scope="module")
def apart():
    return fitted(400, 20)


@pytest.mark.slow
def test_each_cause_has_the_hazard_ratio_of_coxph(apart, tmp_path):
    model, people = apart
    people.to_csv(tmp_path / "people.csv")
    script = """d <- read.csv("people.csv"); library(survival)
    for (cause in 1:2) cat(summary(coxph(Surv(end, status == cause) ~ label + age, d))$coefficients[1, c(1, 3)], "")"""
    printed = subprocess.check_output([require_r("survival"), "-e", script], cwd=tmp_path, text=True)
    estimate, se = np.array(printed.split(), float).reshape(2, 2).T

    found = external(model, "end", **EVENT, data=people, covariates="age").isel(representation=0, cluster=1)
    assert found.contrast.values.tolist() == found.level.values.tolist() == ["status = 1", "status = 2"]
    np.testing.assert_allclose([found.uncorrected_effect, found.uncorrected_se], [estimate, se], rtol=1e-5)
    np.testing.assert_allclose(found.effect, estimate, rtol=0.03)  # It has half an event more in each class.
    own = people[people.label == 1]
    np.testing.assert_allclose(found.outcome_mean, own.status.value_counts()[[1, 2]] / (own.end - 1).sum())
    assert found.overall_p_value < 1e-6


def test_the_held_out_loss_is_the_sum_of_the_causes():
    model, people = fitted(200, 20, groups="id")  # With groups, the folds do not depend on the events.
    both = external(model, "end", **EVENT, data=people)
    each = [external(model, "end", **EVENT, data=people.assign(status=people.status == cause)) for cause in (1, 2)]
    fixed = {"model": ["covariates", "classes", "axis"]}  # The others choose their size.
    np.testing.assert_allclose(both.loss.sel(fixed), sum(own.loss.sel(fixed) for own in each), rtol=1e-5)


@pytest.mark.slow
def test_the_correction_undoes_misclassification_for_both_causes():
    model, people = fitted(3000, 2.5)
    found = external(model, "end", **EVENT, data=people).isel(representation=0, cluster=1)
    assert (abs(found.effect - [1, -1]) < 3 * found.effect_se).all()
    assert (abs(found.uncorrected_effect) < 0.85 * abs(found.effect)).all()


def test_events_of_any_cause_before_the_landmark_are_counted(apart):
    model, people = apart
    found, early = external(model, "end", event="status", landmark=1.1, data=people), people[people.end <= 1.1]
    assert found.n_event_before_landmark == (early.status > 0).sum()
    assert found.n_censored_before_landmark == (early.status == 0).sum()
    assert found.time_at_risk.count() == found.n_used


@pytest.mark.parametrize(
    ("recode", "message"),
    [
        (lambda status: 1 + (status > 0), "R's way"),
        (lambda status: status / 2, "competing causes"),
        (lambda status: status.mask(status.index < 3, 3), "Only 3 events with status = 3"),
    ],
)
def test_doubtful_codes_are_refused(apart, recode, message):
    model, people = apart
    with pytest.raises(ValueError, match=message):
        external(model, "end", **EVENT, data=people.assign(status=recode(people.status)))


@pytest.mark.parametrize("clusterer", ["growth", "kmeans"])
def test_with_certain_classes_the_overall_test_is_the_analysis_of_variance(clusterer):
    panel = simulate.classes(n=900, shares=(0.4, 0.3, 0.3), separation=20, rng=0)
    model = longstab.fit(panel, id="id", time="time", y="y", k=3, representation="ols", clusterer=clusterer, rng=0)
    z = pd.Series(np.random.default_rng(1).normal(size=900))
    expected = f_oneway(*(own for _, own in z.groupby(model.labels.values))).pvalue
    assert external(model, z.to_numpy()).overall_p_value.item() == pytest.approx(expected, abs=0.02)
