"""Three overlapping classes, against the figures that stepmix_reference.py saved."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.special import logit as log_odds

import longstab
from longstab.auxiliary import logit

STEPMIX = {
    name: np.array(values) for name, values in json.loads(Path(__file__).with_name("stepmix.json").read_text()).items()
}


@pytest.fixture(scope="module")
def fitted():
    """The same mixture, and its clusters in StepMix's order."""
    clusterer = longstab.GaussianMixture("EEE", prior=0, tol=1e-10)
    model = longstab.fit(STEPMIX["features"], k=3, clusterer=clusterer, screen_outliers=False, rng=0)
    posterior = model.model_posterior.values
    return model, np.argsort(STEPMIX["features"][:, 0] @ posterior / posterior.sum(axis=0))


@pytest.fixture(autouse=True)
def _without_penalty(monkeypatch):
    monkeypatch.setattr(logit, "_firth", lambda *_: (0.0, 0.0))


def against_first(values, order):
    return values[order] - values[order[0]]


def test_predictors_are_its_two_step_estimates(fitted):
    model, order = fitted
    found = longstab.predictors(model, "z + b", data=pd.DataFrame({name: STEPMIX[name] for name in "zb"}))
    assert against_first(found.log_odds.values[0], order) == pytest.approx(STEPMIX["two_step_log_odds"], abs=1e-4)


def test_differences_in_means_are_its_proportional_bch_estimates(fitted):
    model, order = fitted
    effects = longstab.external(model, STEPMIX["z"]).effect.values[0, :, 0]
    assert against_first(effects, order) == pytest.approx(against_first(STEPMIX["bch_means"], [0, 1, 2]), abs=1e-4)


def test_log_odds_of_an_outcome_are_its_two_step_estimates(fitted):
    model, order = fitted
    effects = longstab.external(model, STEPMIX["b"]).effect.values[0, :, 0]
    expected = against_first(log_odds(STEPMIX["two_step_chances"]), [0, 1, 2])
    assert against_first(effects, order) == pytest.approx(expected, abs=1e-4)
