"""The joint model of trajectories and a time to an event."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from panels import COLUMNS, LINES, bundled, run
from scipy import optimize, special, stats

import longstab
from longstab import GrowthMixture
from longstab.growth.event.times import RiskIntervals
from longstab.growth.event.weibull import WeibullPart, without_early_deaths
from longstab.growth.shares import LogitPart

PBC = bundled("pbcseq").eval("end = futime / 365.25").eval("died = status == 2")
EVENT = ("end", "died")

# lcmm 2.2.1: Jointlcmm(y ~ time, random = ~time, mixture = ~time, survival = Surv(end, died) ~ 1, hazard = "Weibull").
# For each class from the largest down, estimates and standard errors of: scale^(-1/2), shape^(1/2), intercept, slope.
LCMM = {
    1: (-2037.772, 8, [[0.270488, 0.01208, 1.03773, 0.03902, 0.495768, 0.05802, 0.177425, 0.01306]]),
    2: (
        -1919.8388,
        13,
        [
            [0.256417, 0.008876, 1.75841, 0.1242, -0.0583393, 0.05641, 0.091655, 0.01237],
            [0.515415, 0.02371, 1.17252, 0.05211, 1.42941, 0.08305, 0.357108, 0.0252],
        ],
    ),
    3: (
        -1885.1448,
        18,
        [
            [0.202957, 0.02977, 1.58798, 0.2597, -0.194125, 0.06559, 0.0346863, 0.01113],
            [0.565939, 0.03158, 1.17869, 0.05667, 1.57279, 0.0872, 0.371894, 0.03],
            [0.33139, 0.009351, 1.93809, 0.1865, 0.38842, 0.1135, 0.235365, 0.01995],
        ],
    ),
}


def fit(frame, k=2, event=EVENT, **options):
    return longstab.fit(frame, k=k, clusterer=GrowthMixture(event=event, **options), rng=0, **COLUMNS | LINES)


def table(model):
    return model.longstab.parameters().set_index(["part", "term"]).sort_index(kind="stable")


def late_entrants(seed, n=400):
    """Two overlapping classes without random effects, of whom only those who live to their entry are seen."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=n)
    group = rng.random(n) < special.expit(x)
    life, entry = np.where(group, 72, 85) * rng.weibull(np.where(group, 6, 10)), rng.uniform(55, 75, n)
    people = pd.DataFrame({"id": range(n), "x": x, "group": group, "entry": entry})
    people = people.assign(end=np.minimum(life, entry + 15), died=life < entry + 15)[life > entry]
    frame = people.merge(pd.DataFrame({"time": [0, 2, 4, 8]}), how="cross").query("entry + time <= end")
    return frame.assign(y=frame.group * (1.5 + 0.2 * frame.time) + rng.normal(size=len(frame)))


@pytest.mark.parametrize("k", LCMM)
def test_it_equals_jointlcmm(k):
    (log_likelihood, n_parameters, classes), model = LCMM[k], fit(PBC, k)
    assert model.log_likelihood.item() == pytest.approx(log_likelihood, abs=1e-3)
    assert model.n_parameters == n_parameters
    terms = [("event", "scale", -0.5), ("event", "shape", 0.5), ("curve", "Intercept", 1), ("curve", "time", 1)]
    for (part, term, power), expected in zip(terms, np.split(np.array(classes), 4, axis=1), strict=True):
        estimate, se = table(model).loc[[(part, term)], ["estimate", "se"]].to_numpy().T
        np.testing.assert_allclose(estimate**power, expected[:, 0], rtol=5e-3)
        np.testing.assert_allclose(abs(power) * estimate ** (power - 1) * se, expected[:, 1], rtol=1e-2)


@pytest.mark.slow
@settings(max_examples=4, deadline=None, derandomize=True)
@given(st.integers(0, 10**6))
def test_delayed_entry_maximises_the_likelihood_given_survival_to_entry(seed):
    frame = late_entrants(seed)
    people, owner = frame.groupby("id").first(), pd.factorize(frame.id)[0]
    x, entry, end, died = people[["x", "entry", "end", "died"]].to_numpy(float).T

    def log_likelihood(numbers):
        intercept, slope, scale, shape, (odds, effect), (sd,) = np.split(numbers, [2, 4, 6, 8, 10])
        shares = special.log_softmax([0 * x, odds + effect * x], axis=0)
        life = stats.weibull_min(shape[:, None], scale=scale[:, None])
        rows = stats.norm.logpdf(frame.y.values, intercept[:, None] + np.outer(slope, frame.time), sd)
        joint = shares + np.where(died, life.logpdf(end), life.logsf(end)) + [np.bincount(owner, each) for each in rows]
        return np.sum(special.logsumexp(joint, axis=0) - special.logsumexp(shares + life.logsf(entry), axis=0))

    model = fit(frame, event=("entry", *EVENT), membership="x", random="none")
    found = table(model).estimate.to_numpy()
    assert log_likelihood(found) == pytest.approx(model.log_likelihood.item(), abs=1e-6)
    better = optimize.minimize(lambda steps: -log_likelihood(found + steps / 10), 0 * found, options={"maxiter": 15})
    assert -better.fun < model.log_likelihood + 1e-3


@pytest.mark.slow
def test_the_unit_of_the_events_time_changes_only_the_scale():
    years, days = fit(PBC), fit(PBC, event=("futime", "died"))
    np.testing.assert_allclose(days.model_posterior, years.model_posterior, atol=1e-6)
    assert (years.log_likelihood - days.log_likelihood).item() == pytest.approx(140 * np.log(365.25))


@pytest.mark.slow
def test_entry_at_zero_is_no_delay():
    assert fit(PBC.assign(entry=0), event=("entry", *EVENT)).log_likelihood == fit(PBC).log_likelihood


def test_a_class_without_events_or_with_all_on_one_day_is_flagged():
    frame = late_entrants(0).eval("y = y + 20 * group")
    for changed, flagged in [
        (frame.eval("died = died and group"), 2),
        (frame.assign(end=frame.end.where(frame.group, 80), died=frame.died | ~frame.group), 1),
    ]:
        found = table(fit(changed, random="none"))
        assert np.isfinite(found.estimate[found.flag == ""]).all()
        assert found.flag[found.flag != ""].tolist() == ["on a boundary"] * flagged
        assert found.flag.loc["event", "shape"].any()


@pytest.mark.parametrize("seed", [2, 4, 5])
def test_a_late_class_without_events_cannot_hide_them_before_entry(seed):
    """These reach a shape of zero, under which the membership's odds include people who died at once."""
    model = fit(late_entrants(seed).eval("died = died and group"), event=("entry", *EVENT), random="none")
    found = table(model).loc["event"]
    assert found.flag.tolist().count("on a boundary") == 2
    assert found[found.flag != ""][["estimate", "se"]].isna().all(axis=None)
    assert model.longstab.survival([80]).estimate.max() == 1


@pytest.mark.parametrize(("n", "has_events"), [(100, False), (5000, True)])
def test_a_shape_of_zero_keeps_its_hazard_if_it_accounts_for_events(n, has_events):
    """Each subject expects 0.001 events under it."""
    intervals = RiskIntervals(np.ones(n), np.full(n, np.e), np.zeros(n))
    part = WeibullPart(LogitPart(np.ones((n, 1))), intervals, [1], np.empty((n, 0)), np.array([0.0, 1, 0, 1]))
    fitted = {"class_event_level": np.zeros((1, 1)), "class_event_slope": np.full((1, 1), 1e-3)}
    fitted |= {"class_logit": np.zeros((1, 1, 1)), "event_axis": part.axis[None]}
    assert (without_early_deaths(fitted, part, np.ones((1, n)))["class_event_level"] == 0).item() == has_events


@pytest.mark.slow
def test_a_score_test_with_nothing_left_to_test_is_undefined():
    assert np.isnan(fit(PBC[PBC.id < 6], k=1).event_p_value).all()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("event", "change", "message"),
    [
        (EVENT, {"died": PBC.died + 1}, "only 1 and 2, which is how R"),
        (EVENT, {"died": PBC.died / 2}, "'died' of event is 0.5 for subject 1, and 139 more"),
        (EVENT, {"died": PBC.id}, "312 different codes"),
        (EVENT, {"died": np.where(PBC.died, "yes", "no")}, "'died' of event is 'yes' for subject 1"),
        (EVENT, {"end": PBC.end.where(PBC.id != 7, -99)}, "'end' of event is -99 for subject 7"),
        (EVENT, {"end": PBC.end.where(PBC.id != 1, 0)}, "is 0 for subject 1. An event needs a time above zero"),
        (EVENT, {"end": "late"}, "must be numbers"),
        (EVENT, {"end": pd.Timestamp("2020")}, "'end' holds dates"),
        (EVENT, {"end": PBC.time}, "'end' must be constant within a subject"),
        (EVENT, {"died": 0}, "no hazard to estimate"),
        (EVENT, {"end": 5}, "Every event falls on the last time"),
        (("age", *EVENT), {}, "before entry, in 'age'"),
        (("died", "end"), {}, "'end' of event is 1.09"),
        ("died", {}, "event must name different columns"),
    ],
)
def test_bad_times_and_codes_are_named(event, change, message):
    with pytest.raises(ValueError, match=message):
        fit(PBC.assign(**change), event=event)


@pytest.mark.slow
def test_a_saved_result_predicts_with_or_without_the_event(tmp_path):
    ds = run(PBC, n_boot=3, clusterer=GrowthMixture(event=list(EVENT)), representations="ols")
    ds.longstab.save(tmp_path / "result.nc")
    loaded = longstab.load(tmp_path / "result.nc")
    informed, blind = loaded.longstab.predict(PBC, use_event=True), loaded.longstab.predict(PBC)
    assert informed.event_used
    assert not blind.event_used
    np.testing.assert_allclose(informed.model_posterior, ds.model_posterior)

    # By Bayes' rule, the event's likelihood takes the one to the other.
    scale, shape = table(ds).estimate.loc["event"].to_numpy().reshape(2, 2)
    end, died = PBC.groupby("id")[list(EVENT)].first().to_numpy(float).T[..., None]
    life = stats.weibull_min(shape, scale=scale)
    joint = blind.model_posterior.values[0] * np.where(died, life.pdf(end), life.sf(end))
    np.testing.assert_allclose(joint / joint.sum(axis=1, keepdims=True), ds.model_posterior[0], atol=1e-9)
    with pytest.raises(ValueError, match="'died'"):
        loaded.longstab.predict(PBC.drop(columns="died"), use_event=True)
