"""Successes out of a number of trials, through every entrance."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from panels import COLUMNS
from scipy.special import expit
from sklearn.metrics import adjusted_rand_score

import longstab
from longstab.cli import main

LINES = {"representation": "ols", "rng": 0}


def successes(trials=(5, 30), apart=3.0, n=100):
    rng, time = np.random.default_rng(0), np.tile(np.linspace(0, 1, 6), n)
    frame = pd.DataFrame({"id": np.arange(n).repeat(6), "time": time, "asked": rng.integers(*trials, len(time))})
    eta = rng.normal(0, 0.4, n)[frame.id] + apart * (frame.id % 2 - 0.5) * time
    return frame.assign(y=rng.binomial(frame.asked, expit(eta)))


def test_one_class_without_random_effects_is_statsmodels_regression():
    frame = successes()
    model = longstab.fit(frame, **COLUMNS, **LINES, k=1, trials="asked", clusterer="group_based")
    outcome = np.column_stack([frame.y, frame.asked - frame.y])
    theirs = sm.GLM(outcome, sm.add_constant(frame.time), sm.families.Binomial()).fit()
    assert model.log_likelihood.item() == pytest.approx(theirs.llf, abs=1e-4)
    ours = model.longstab.parameters()
    np.testing.assert_allclose(ours[["estimate", "se"]], np.transpose([theirs.params, theirs.bse]), atol=1e-4)


def test_a_number_is_a_constant_column_whose_curves_count_successes():
    frame = successes(trials=(20, 21))
    number, column = (longstab.fit(frame, **COLUMNS, **LINES, k=2, trials=each) for each in (20, "asked"))
    assert number.log_likelihood.item() == pytest.approx(column.log_likelihood.item())
    np.testing.assert_allclose(number.class_curve, 20 * column.class_curve, rtol=1e-6)
    assert adjusted_rand_score(np.arange(100) % 2, number.labels) > 0.9


@pytest.mark.slow
def test_the_command_line_fits_and_a_shared_model_predicts(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (frame := successes()).to_csv("items.csv", index=False)
    assert main(["fit", "items.csv", "--id", "id", "--time", "time", "--y", "y", "-k", "2", "--trials", "asked"]) == 0
    model = longstab.load("longstab-fit/result.nc")
    assert "successes out of asked" in model.longstab.summary()
    model.longstab.save("shared.nc", data=False)
    shared = longstab.load("shared.nc")
    np.testing.assert_array_equal(shared.longstab.predict(frame).labels, model.labels)
    with pytest.raises(ValueError, match="cannot give the values"):
        shared.longstab.predict(frame.assign(y=frame.asked + 1))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"trials": 10}, "successes out of 10.*cannot give the values"),
        ({"trials": 0}, "trials"),
        ({"trials": 2.5}, "trials"),
        ({"trials": "time"}, "trials 'time' must be a whole number above 0"),
        ({"trials": "tries"}, "tries"),
        ({"trials": 30, "family": "poisson"}, "no outcome is modelled as one"),
        ({"family": "binomial"}, "give trials"),
    ],
)
def test_trials_that_do_not_suit_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        longstab.fit(successes(), **COLUMNS, **LINES, k=2, **options)


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["trials", "two_part", "bounded", "skewed"])
def test_replicates_controls_and_the_choice_of_k_find_two_clear_classes(kind):
    frame, rng = successes(apart=6), np.random.default_rng(1)
    latent = np.log((frame.y + 0.5) / (frame.asked - frame.y + 0.5)) + rng.normal(0, 0.2, len(frame))
    values = {
        "trials": frame.y,
        "two_part": np.exp(latent) * (rng.random(len(frame)) < expit(2 + latent)),
        "bounded": expit(latent).clip(0.1, 0.9),
        "skewed": np.exp(latent).clip(lower=0.15),
    }
    options = {"trials": "asked"} if kind == "trials" else {"family": kind}
    frame, call = frame.assign(y=values[kind]), {**COLUMNS, **options, "representations": "ols", "rng": 0, "n_jobs": 1}
    ds = longstab.stability(frame, **call, k=2, n_boot=5)
    assert adjusted_rand_score(np.arange(100) % 2, ds.labels.squeeze()) > 0.9
    assert ds.ari.min() > 0.8
    assert longstab.controls(frame, **call, k=2, n_controls=39, p_value_only=True).p_value.item() <= 0.05
    criteria = longstab.select_k(frame, **call, k=[1, 2], n_boot=5).bic.squeeze()
    assert criteria.sel(k=2) < criteria.sel(k=1)
