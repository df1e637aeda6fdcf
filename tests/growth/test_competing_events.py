"""Competing events and covariates of the hazard, against R's survreg, brute force and numerical integration."""

import shlex

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import integrate, optimize, special, stats

import longstab
from longstab import GrowthMixture
from longstab.api.stored import FittedModels
from longstab.cli import main
from longstab.growth.event.findings import observed_incidence
from longstab.growth.event.times import RiskIntervals
from longstab.growth.event.weibull import Hazards
from longstab.plotting.canvas import offscreen

PBC = longstab.datasets.pbcseq().eval("end = futime / 365.25")
CALL = {"id": "id", "time": "years", "y": "log_bili", "family": "normal", "screen_outliers": False, "rng": 0}
JOINT = GrowthMixture(event=("end", "status"), hazard="age + sex")

# survreg(Surv(end, status == cause) ~ age + sex) on each patient's first row: the log-likelihood, and then the estimate
# and standard error of the scale at covariates of zero, of the shape, and of the log hazard ratios.
SURVREG = {
    1: (-137.8728, [[1.7839, 1.201], [1.4874, 0.2368], [-0.099434, 0.02286], [0.35223, 0.6188]]),
    2: (-495.0815, [[98.454, 42.4], [1.1075, 0.08224], [0.04159, 0.008253], [0.50257, 0.2209]]),
}


def fit(frame=PBC, k=2, clusterer=JOINT):
    return longstab.fit(frame, k=k, clusterer=clusterer, representation="ols", **CALL)


@pytest.mark.slow
def test_with_one_class_each_cause_equals_survreg():
    joint, alone = fit(k=1), fit(k=1, clusterer="growth")
    gain = sum(log_likelihood for log_likelihood, _ in SURVREG.values())
    assert (joint.log_likelihood - alone.log_likelihood).item() == pytest.approx(gain, abs=1e-3)
    assert joint.n_parameters - alone.n_parameters == 8
    table = joint.longstab.parameters()
    for cause, (_, expected) in SURVREG.items():
        own = table[table.outcome == f"status = {cause}"].set_index("term").loc[["scale", "shape", "age", "sex[T.m]"]]
        np.testing.assert_allclose(own[["estimate", "se"]], expected, rtol=2e-3)


def late_entrants(seed, n=700):
    """Two classes and two causes, of whom only those who have had no event at their entry are seen."""
    rng = np.random.default_rng(seed)
    group, x, entry = rng.random(n) < 0.4, rng.normal(2, 1, n), rng.uniform(0, 3, n)
    first = np.where(group, 9, 20) * (rng.exponential(size=n) / np.exp(0.5 * x)) ** (1 / 1.5)
    second = np.where(group, 12, 7) * (rng.exponential(size=n) / np.exp(-0.3 * x)) ** (1 / 0.8)
    ends = np.column_stack([entry + 8, first, second])
    people = pd.DataFrame({"id": range(n), "x": x, "group": group, "entry": entry, "end": ends.min(axis=1)})
    people = people.assign(cause=np.array([0, 1, 5])[ends.argmin(axis=1)]).query("end > entry")
    frame = people.merge(pd.DataFrame({"years": [0, 1, 2, 4]}), how="cross").query("entry + years <= end")
    return frame.assign(log_bili=frame.group * (2 + 0.3 * frame.years) + rng.normal(size=len(frame)))


@pytest.mark.slow
@settings(max_examples=3, deadline=None, derandomize=True)
@given(st.integers(0, 10**6))
def test_the_fit_is_the_maximum_of_the_likelihood_written_out(seed):
    frame = late_entrants(seed)
    x, entry, end, cause = frame.groupby("id")[["x", "entry", "end", "cause"]].first().to_numpy(float).T
    owner = pd.factorize(frame.id)[0]

    def log_likelihood(numbers):
        lines, (odds, sd), weibulls, effects = np.split(numbers, [4, 6, 14])
        means = lines.reshape(2, 2) @ [np.ones(len(frame)), frame.years]
        entering = np.outer(special.log_softmax([0, odds]), np.ones(len(x)))
        joint = entering + [np.bincount(owner, each) for each in stats.norm.logpdf(frame.log_bili, means, sd)]
        for code, own, effect in zip([1, 5], weibulls.reshape(2, 2, 2), effects, strict=True):
            scale, shape = own.T[..., None]
            life = stats.weibull_min(shape, scale=scale * np.exp(-effect * x / shape))
            joint += np.where(cause == code, life.logpdf(end), life.logsf(end))
            entering += life.logsf(entry)
        return np.sum(special.logsumexp(joint, axis=0) - special.logsumexp(entering, axis=0))

    model = fit(frame, clusterer=GrowthMixture("none", event=("entry", "end", "cause"), hazard="x"))
    found, se = model.longstab.parameters()[["estimate", "se"]].to_numpy().T
    assert model.n_parameters == len(found)
    assert log_likelihood(found) == pytest.approx(model.log_likelihood.item(), abs=1e-6)
    better = optimize.minimize(lambda steps: -log_likelihood(found + steps * se / 3), 0 * se, options={"maxiter": 8})
    assert -better.fun < model.log_likelihood + 1e-2


@settings(max_examples=30, deadline=None, derandomize=True)
@given(
    st.lists(st.floats(-3, 3), min_size=3, max_size=3),
    st.lists(st.floats(0.3, 6), min_size=3, max_size=3),
    st.sampled_from([0, 0.5]),
)
def test_incidence_is_the_integral_of_hazard_times_survival(level, shape, start):
    level, shape = np.array(level), np.array(shape)

    def density(log_time, cause):
        cumulative = np.exp(level + shape * log_time)
        return shape[cause] * cumulative[cause] * np.exp(np.sum(np.exp(level) * start**shape - cumulative))

    limits = np.log(start) if start else -80, np.log(1.5)
    expected = [integrate.quad(density, *limits, args=(j,), points=[-0.5, 0], limit=200)[0] for j in range(3)]
    hazards = Hazards(np.array([0.0, 1]), level.reshape(1, 1, 1, 3), shape.reshape(1, 1, 1, 3))
    np.testing.assert_allclose(hazards.incidence(start, 1.5).ravel(), expected, atol=1e-4)


@pytest.mark.slow
def test_incidences_and_survival_add_up_and_follow_the_covariates(tmp_path):
    model = fit()
    curves = model.longstab.survival()
    assert list(curves)[:3] == ["cluster", "cause", "time"]
    any_cause = curves.groupby(["cluster", "time"]).estimate.sum()
    np.testing.assert_allclose(1 - any_cause, model.class_survival.values.ravel(), atol=1e-9)
    assert (curves.low <= curves.estimate).all()
    assert (curves.estimate <= curves.high).all()

    stored, first = FittedModels(model), PBC.iloc[0][["age", "sex"]].to_dict()
    own = stored.clusterer.incidence(stored.reference("ols"), stored.analysis.data, 0, 5)[0, 0]
    model.longstab.save(tmp_path / "model.nc", data=False)
    shared = longstab.load(tmp_path / "model.nc").longstab
    np.testing.assert_allclose(shared.survival([5], covariates=first).estimate, own.ravel())
    with pytest.raises(ValueError, match=r"each column in hazard= \(sex, age\)"):
        shared.survival(covariates={"age": 50})
    with pytest.raises(ValueError, match=r"'status' of event is 3 .* knows only 0 and 1"):
        shared.predict(PBC.assign(status=PBC.status + 1), use_event=True)


@pytest.mark.slow
def test_the_plot_averages_each_class_over_its_own_subjects():
    model = fit()
    stored, labels = FittedModels(model), model.labels.values.ravel()
    each = stored.clusterer.incidence(stored.reference("ols"), stored.analysis.data, 0, PBC.end.max())[0]
    with offscreen():
        axes = model.longstab.plot_survival()
    drawn = [[line.get_ydata()[-1] for line in ax.lines if line.get_label() == "averaged"] for ax in axes]
    np.testing.assert_allclose(np.transpose(drawn), [each[labels == c, c].mean(axis=0) for c in (0, 1)])


@pytest.mark.slow
def test_a_covariate_without_events_spoils_no_other():
    table = fit(
        PBC.eval("spared = status == 0 and id < 60"), 1, GrowthMixture(event=JOINT.event, hazard="age + spared")
    )
    table = table.longstab.parameters().query("part == 'hazard'")
    assert (table.flag == "").tolist() == (table.term == "age").tolist()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"hazard": "age"}, "Name its columns too"),
        ({"hazard": "age + end", "event": JOINT.event}, "cannot use 'end'"),
        ({"hazard": "age + I(2 * age)", "event": JOINT.event}, "in hazard is constant, or collinear"),
    ],
)
def test_bad_covariates_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        fit(clusterer=GrowthMixture(**options))


@pytest.mark.slow
def test_the_command_line_takes_causes_and_covariates(tmp_path):
    PBC.to_csv(file := tmp_path / "pbc.csv", index=False)
    model = "-k 2 --event end status --hazard 'age + sex' --membership age"
    main(shlex.split(f"fit {file} --id id --time years --y log_bili {model} --out {tmp_path}/out"))
    parts = pd.read_csv(tmp_path / "out/parameters.csv").part.value_counts()
    assert parts[["event", "hazard", "membership"]].tolist() == [8, 4, 2]


def test_observed_incidence_equals_survfit_with_late_entry_ties_and_weights():
    """survfit(Surv(entry, end, factor(status)) ~ 1, weights = 1 + id %% 3), at 45, 55 and 70."""
    people = PBC.groupby("id").first()
    entry = people.age.round().to_numpy()
    intervals = RiskIntervals(entry, entry + np.ceil(people.end.to_numpy()), people.status.to_numpy())
    times, incidence = observed_incidence(intervals, [1, 2], 1.0 + people.index.to_numpy() % 3)
    expected = [[0.28337730, 0.27432697], [0.32594711, 0.45692060], [0.32829727, 0.61514733]]
    np.testing.assert_allclose(incidence[np.isin(times, [45, 55, 70])], expected, atol=1e-7)
