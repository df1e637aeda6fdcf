"""`forecast`, `risk` and `simulate`."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import longstab
from longstab import GrowthMixture
from longstab.cli import main

SLEEP = longstab.datasets.sleepstudy()
PBC = longstab.datasets.pbcseq().eval("died = status == 2").eval("end = futime / 365.25")
LINES = {"representation": "ols", "family": "normal", "rng": 0}
CALL = {"id": "id", "time": "years", "y": "log_bili", "k": 2, **LINES}
EARLY = PBC.query("years <= 2 and id <= 20")


@pytest.fixture(scope="module")
def model():
    return longstab.fit(PBC, **CALL, clusterer="growth")


@pytest.fixture(scope="module")
def joint():
    return longstab.fit(PBC, **CALL, clusterer=GrowthMixture(event=("end", "died")))


def test_one_class_gives_lme4s_conditional_means():
    """coef(lmer(Reaction ~ Days + (Days | Subject), sleepstudy, REML = FALSE)), for subjects 308 and 309."""
    one = longstab.fit(SLEEP, id="subject", time="days", y="reaction", k=1, clusterer="growth", **LINES)
    expected = np.array([[254.22089, 19.542793], [211.35725, 1.823134]]) @ [[1, 1], [0, 12]]
    np.testing.assert_allclose(one.longstab.forecast(SLEEP, [0, 12]).estimate[:4], expected.ravel(), atol=0.02)


def test_rows_without_a_value_are_forecast_at_their_own_times(model):
    blank = pd.DataFrame({"id": [2, 4], "years": [3.0, 5.0]})
    found = model.longstab.forecast(pd.concat([EARLY, blank]))
    expected = model.longstab.forecast(EARLY, [3.0, 5.0]).merge(blank.rename(columns={"years": "time"}))
    pd.testing.assert_frame_equal(found, expected)
    with pytest.raises(ValueError, match="Give times"):
        model.longstab.forecast(EARLY)


def test_a_covariate_that_changes_needs_its_future_value():
    adjusted = longstab.fit(PBC, **CALL, clusterer="growth", covariates="albumin + sex")
    one = EARLY[EARLY.id == 2]
    with pytest.raises(ValueError, match="'albumin' changes over time"):
        adjusted.longstab.forecast(one.head(1), [3])
    low, high = (
        adjusted.longstab.forecast(pd.concat([one, one.tail(1).assign(years=3, log_bili=np.nan, albumin=value)]), [3])
        for value in (3, 4)
    )
    effect = adjusted.longstab.parameters().query("term == 'albumin'").estimate.item()
    assert (high.estimate - low.estimate).item() == pytest.approx(effect)


def test_a_method_without_a_model_of_the_visits_is_refused():
    with pytest.raises(ValueError, match=r"forecast needs a model of the visits.*clusterer='growth'"):
        longstab.fit(PBC, **CALL, clusterer="kmeans").longstab.forecast(EARLY, [3])


def test_the_plot_shows_the_forecast(model):
    one = EARLY[EARLY.id == 2]
    *_, ahead, visits = model.longstab.plot_forecast(one, [3, 4]).lines
    np.testing.assert_allclose(ahead.get_ydata(), model.longstab.forecast(one, [3, 4]).estimate)
    np.testing.assert_array_equal(visits.get_ydata(), one.log_bili)
    with pytest.raises(ValueError, match="one subject"):
        model.longstab.plot_forecast(EARLY)


def test_risk_is_bayes_rule_and_nothing_after_the_landmark_changes_it(joint):
    table = joint.longstab.parameters()
    scale, shape = table.query("part == 'event'").estimate.values.reshape(2, 2).T
    life, posterior = stats.weibull_min(shape, scale=scale), joint.longstab.predict(EARLY).model_posterior.values
    found = joint.longstab.risk(PBC[PBC.id <= 20], landmark=2, horizon=5)
    np.testing.assert_allclose(found.risk, posterior @ (life.sf(2) - life.sf(7)) / (posterior @ life.sf(2)))
    assert ((found.low < found.risk) & (found.risk < found.high)).all()
    changed = PBC[PBC.id <= 20].assign(log_bili=lambda f: f.log_bili + 50 * (f.years > 2), died=True, end=2.5)
    for other in changed, EARLY[["id", "years", "log_bili"]]:
        pd.testing.assert_frame_equal(joint.longstab.risk(other, landmark=2, horizon=5), found)


def test_a_subject_without_a_visit_by_the_landmark_is_counted(joint, model):
    found = joint.longstab.risk(PBC.query("id == 1 or (id == 2 and years > 3)"), landmark=2, horizon=1)
    assert found.id.tolist() == [1]
    assert list(found.attrs["left_out"]) == [2]
    with pytest.raises(ValueError, match="models no event"):
        model.longstab.risk(EARLY, landmark=2, horizon=1)


@pytest.mark.parametrize(
    "options",
    [
        {"clusterer": GrowthMixture(membership="age", residual="class"), "covariates": "sex"},
        {"clusterer": GrowthMixture(random="intercept", serial="ar")},
        {"clusterer": "growth", "y": ["log_bili", "albumin"]},
    ],
    ids=["covariates", "serial", "two outcomes"],
)
@pytest.mark.slow
def test_a_fit_to_simulated_subjects_returns_the_parameters(options):
    fitted = longstab.fit(PBC, **CALL | options)
    again = longstab.fit(fitted.longstab.simulate(n=3000, rng=0), **CALL | options).longstab.parameters()
    assert (np.abs(again.estimate - fitted.longstab.parameters().estimate) / again.se).max() < 4


def test_simulate_is_seeded_and_serves_a_study(model, tmp_path):
    pd.testing.assert_frame_equal(model.longstab.simulate(30, rng=1), model.longstab.simulate(30, rng=1))
    planned = longstab.study(
        model.longstab.simulate, {"n": [40]}, k=2, representations="ols", clusterer="kmeans", seeds=2, n_boot=2, rng=0
    )
    assert planned.recovery.notnull().all()
    model.longstab.save(tmp_path / "model.nc", data=False)
    shared = longstab.load(tmp_path / "model.nc")
    assert shared.longstab.simulate(10, times=[0, 1, 4], rng=0).years.tolist() == [0, 1, 4] * 10
    with pytest.raises(ValueError, match="Give times="):
        shared.longstab.simulate(10)


def test_the_command_line_forecasts_and_replicates(model, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    model.longstab.save("model.nc")
    EARLY.to_csv("early.csv", index=False)
    PBC[PBC.id > 150].to_csv("other.csv", index=False)
    assert not main(["forecast", "model.nc", "early.csv", "--times", "3", "4", "--level", "0.8"])
    np.testing.assert_allclose(pd.read_csv("forecasts.csv"), model.longstab.forecast(EARLY, [3, 4], 0.8), atol=1e-3)
    assert not main(["replicate", "model.nc", "other.csv"])
    assert longstab.load("replicate.nc").longstab.summary().splitlines()[0][:60] in capsys.readouterr().out
