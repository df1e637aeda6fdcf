"""The rules that integrate random effects out, and the shortcuts of the kernel on rows."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from drawn_outcomes import ON_ROWS, log_density, panel
from panels import COLUMNS
from scipy import stats
from scipy.special import expit, gammaln, logsumexp

import longstab
from longstab import GrowthMixture
from longstab.clustering.method import Method
from longstab.engine import Options, specify
from longstab.families import Censored
from longstab.kernels import em
from longstab.mixture.generalised import GeneralisedPart
from longstab.mixture.rules import DENSE, FINE, PLAIN, ROUGH, RULES
from longstab.mixture.search import Search
from longstab.representations import OLS, visits_of

LINES = {"representation": "ols", "clusterer": "growth", "rng": 0}


def fitted(frame, family, random, k):
    """A fit's parameters, and a function from a rule to a climber."""
    analysis = specify(frame, Options(**COLUMNS, family="normal" if family is None else family), 1, least_k=1)
    data = analysis.data if family else visits_of(analysis.panel, None, [Censored(None, None)])
    model = GrowthMixture(random).learn(data)
    bound = Method(OLS().encoding(data), model).bind(data, analysis.everyone)
    fit = bound.fit(k, Search(np.zeros(1, int)))
    shares, rows = (each.part(fit.parameters, bound.view) for each in model.components)
    return fit, lambda rule: em.EMSolver([shares, replace(rows, rule=rule)], k, analysis.everyone)


@pytest.mark.parametrize("rule", [*RULES, FINE])
def test_every_rule_is_exact_for_normal_noise(rule):
    frame = panel("t", n=48, sd=(1.0, 1.2))
    fit, solver = fitted(frame, None, "line", 1)
    found = {each.term: each.values[0] for each in fit.method.estimates(fit.parameters)}
    covariance = [[found["var(Intercept)"], found["cov(Intercept, time)"]], [0, found["var(time)"]]]
    covariance[1][0] = covariance[0][1]
    expected = []
    for _, own in frame.groupby("id"):
        x = sm.add_constant(own.time.to_numpy(), has_constant="add")
        variance = x @ covariance @ x.T + found["sd"] ** 2 * np.eye(len(x))
        expected.append(stats.multivariate_normal.logpdf(own.y, x @ [found["Intercept"], found["time"]], variance))
    np.testing.assert_allclose(solver(rule).evaluate(fit.parameters).log_density[0, :48], expected, atol=1e-8)


def test_a_subject_hundreds_of_sds_from_a_class_has_its_exact_density():
    fit, solver = fitted(panel("t", n=48, sd=(1.0, 1.2)), None, "intercept", 1)
    shifts = np.array([-1, 0, 1, 400])[:, None, None] * fit.parameters["loadings"][0, 0, 0] * np.eye(2)[0]
    heights = [
        solver(PLAIN)
        .evaluate(fit.parameters | {"class_mean": fit.parameters["class_mean"] + shift})
        .log_density[0, :48]
        for shift in shifts
    ]
    # Under normal noise, the log-density is a parabola in the shift.
    expected = np.polyval(np.polyfit([-1, 0, 1], heights[:3], 2), 400)
    np.testing.assert_allclose(heights[3], expected, rtol=1e-6)


@pytest.mark.parametrize("family", ON_ROWS)
def test_coarse_rules_end_within_a_draws_distance_of_the_maximum(family):
    """A bootstrap draw's fit lies about half a unit of log-likelihood lower for each parameter."""
    fit, solver = fitted(panel(family, n=160, sd=(0.7, 0.5), apart=2), family, "line", 2)
    ends = [solver(rule).run_em(em.one_start(fit.parameters), 1e-7, 300).first for rule in (FINE, PLAIN, ROUGH)]
    fine, plain, rough = (solver(FINE).evaluate(end).log_density[0, :160].sum() for end in ends)
    assert fine - plain < 0.2
    assert fine - rough < fit.n_parameters / 2


def test_a_run_em_forgets_the_one_before_it():
    fit, solver = fitted(panel("binomial", n=48, apart=3), "binomial", "line", 2)
    start, used = em.one_start(fit.parameters), solver(ROUGH)
    used.run_em(start | {"class_mean": -3 * start["class_mean"]}, 0, 6)
    assert used.run_em(start, 0, 6).objective == solver(ROUGH).run_em(start, 0, 6).objective


def test_subjects_held_in_classes_give_each_its_own_regression():
    frame = panel("poisson", n=48, apart=1)
    fit, solver = fitted(frame, "poisson", "none", 2)
    labels = frame.groupby("id").group.first().to_numpy(float)[None, None]
    end = fit.parameters | solver(PLAIN).run_em(em.one_start(fit.parameters), labels=labels, n_held=20).first
    found = [each.values[0] for each in fit.method.estimates(end) if each.part == "curve"]
    expected = [sm.Poisson(own.y, sm.add_constant(own.time)).fit(disp=0).params for _, own in frame.groupby("group")]
    np.testing.assert_allclose(found, np.ravel(expected), atol=1e-6)


@pytest.mark.parametrize("family", ["binomial", "zip", "ordinal", "censored"])
def test_the_product_over_thousands_of_visits_does_not_underflow(family):
    frame = panel(family, n=3, sd=(0, 0), apart=3, visits=3000)
    model = longstab.fit(frame, **COLUMNS, k=1, representation="ols", family=family, clusterer="group_based", rng=0)
    found = model.longstab.parameters().set_index("term").estimate.to_dict()
    found["zero: Intercept"] = found.get("zero: Intercept", 0) + found.get("zero: time", 0) * frame.time
    expected = log_density(family, frame.y.to_numpy(), found["Intercept"] + found["time"] * frame.time, found)
    assert model.log_likelihood.item() == pytest.approx(expected.sum(), abs=1e-4)


def test_a_run_em_comes_to_rest_where_a_coarse_rule_would_gain_by_turning_the_random_effects():
    fit, solver = fitted(longstab.simulate.classes(n=96, separation=4, family="censored", rng=0), "censored", "line", 2)
    early, late = (solver(PLAIN).run_em(em.one_start(fit.parameters), n_plain=n).first for n in (200, 400))
    np.testing.assert_allclose(early["loadings"], late["loadings"], atol=2e-3)


@pytest.mark.slow
@pytest.mark.parametrize("family", ["binomial", "ordinal", "censored"])
def test_far_classes_at_a_bound_are_found_in_every_draw(family):
    frame = longstab.simulate.classes(n=600, separation=6, family=family, rng=1)
    ds = longstab.stability(frame, **COLUMNS, k=2, representations="ols", n_boot=10, truth="group", rng=0, n_jobs=1)
    assert ds.recovery.item() > 0.9
    assert ds.ari.min() > 0.9
    assert not ds.fit_status.any()


@pytest.mark.parametrize("family", ["binomial", "ordinal", "censored"])
def test_the_rough_rule_overrates_no_step_with_vast_random_effects(family):
    fit, solver = fitted(longstab.simulate.classes(n=300, separation=6, family=family, rng=1), family, "line", 1)
    ends = [solver(ROUGH).run_em(em.one_start(fit.parameters), n_plain=steps) for steps in range(12)]
    excess = [end.objective.item() - solver(FINE).evaluate(end.first).log_density[0, :300].mean() for end in ends]
    assert max(excess) < 0.1


def on_a_grid(frame, family, found, size):
    """The log-likelihood of one class with a random line, by the trapezoid rule over the prior."""
    grid, across = np.linspace(-5.5, 5.5, size), found["cov(Intercept, time)"]
    points = np.stack(np.meshgrid(grid, grid), axis=-1).reshape(-1, 2)
    root = np.linalg.cholesky([[found["var(Intercept)"], across], [across, found["var(time)"]]])
    lines = found[["Intercept", "time"]].to_numpy() + points @ root.T
    prior = stats.norm.logpdf(points).sum(axis=1) + 2 * np.log(grid[1] - grid[0])
    return sum(
        logsumexp(
            prior + log_density(family, own.y.to_numpy(), lines @ [own.time * 0 + 1, own.time], found).sum(axis=1)
        )
        for _, own in frame.groupby("id")
    )


def wide_to_long(values, times):
    ids = np.arange(len(values)).repeat(len(times))
    return pd.DataFrame({"id": ids, "time": np.tile(times, len(values)), "y": np.ravel(values)})


@pytest.mark.slow
def test_t_noise_with_two_modes_in_some_subjects():
    """A third of the subjects move to another level half-way, so that either half of their visits may be the strays."""
    rng, times = np.random.default_rng(0), np.linspace(-1, 1, 6)
    lines = rng.normal(0, 1, (60, 1)) + rng.normal(0, 0.5, (60, 1)) * times
    moves = np.outer(rng.normal(0, 3, 60) * (np.arange(60) % 3 == 0), rng.permutation(times > 0))
    frame = wide_to_long(lines + moves + 0.1 * rng.standard_t(2, lines.shape), times)
    model = longstab.fit(frame, **COLUMNS, k=1, **LINES, family="t", screen_outliers=False)
    found = model.longstab.parameters().set_index("term")
    assert model.log_likelihood.item() == pytest.approx(on_a_grid(frame, "t", found.estimate, 301), abs=0.05)
    assert found.se.drop("df").notna().all()


@pytest.mark.slow
def test_vast_random_effects_on_a_binary_outcome_have_an_inner_maximum_with_errors():
    rng, times = np.random.default_rng(0), np.array([0, 1, 2, 3, 6, 9, 12.0])
    effects = rng.multivariate_normal([-2.7, -1], [[70, -4.5], [-4.5, 1]], 200)
    frame = wide_to_long(1 * (rng.random((200, 7)) < expit(effects[:, :1] + effects[:, 1:] * times)), times)
    model = longstab.fit(frame, **COLUMNS, k=1, **LINES)
    found = model.longstab.parameters().set_index("term")
    assert model.log_likelihood.item() == pytest.approx(on_a_grid(frame, "binomial", found.estimate, 151), abs=0.05)
    assert found.flag.eq("").all()
    assert np.all(np.abs(found.estimate - [-2.7, -1, 70, -4.5, 1]) < 3 * found.se)


@pytest.mark.parametrize("family", ["binomial", "t"])
def test_a_subjects_likelihood_owes_nothing_to_the_others(family):
    frame = panel(family, n=64, sd=(3, 3), apart=3)
    model = longstab.fit(frame, **COLUMNS, k=2, **LINES, family=family, screen_outliers=False)
    few = model.longstab.predict(frame[frame.id % 8 == 0])
    np.testing.assert_allclose(few.model_posterior, model.model_posterior.sel(subject=few.subject), atol=1e-5)


def test_em_never_descends_where_a_class_is_a_narrow_peak():
    """Its coefficients are then large and correlated, and a step that is clipped number by number leads downhill."""
    rng, times = np.random.default_rng(0), np.linspace(-1, 1, 23)
    eta = np.where(np.arange(200)[:, None] % 8 == 0, -1.5 - 5.5 * times - 7.5 * times**2, -3.5 - 1.7 * times**2)
    frame = wide_to_long(1 * (rng.random(eta.shape) < expit(eta)), times)
    options = Options(**COLUMNS, representations="quadratic", clusterer="group_based", family="binomial")
    analysis = specify(frame, options, 3)
    bound = analysis.methods["quadratic"].bind(analysis.data, analysis.everyone)
    fit = bound.fit(3, Search(np.zeros(1, int)))
    parts = [each.part(fit.parameters, bound.view) for each in analysis.clusterer.components]
    solver = em.EMSolver(parts, 3, analysis.everyone)
    start = em.one_start(fit.parameters | {"class_mean": 0.5 * fit.parameters["class_mean"]})
    heights = [solver.run_em(start, n_plain=steps).objective.item() for steps in range(80)]
    assert np.diff(heights).min() > -1e-9


def test_a_lattice_gives_the_moments_of_a_normal_posterior():
    for n_dimensions in 1, 2:
        nodes, stages = DENSE.nodes(n_dimensions, has_heavy_tails=False)
        weights = np.exp(nodes[:, 2] - np.sum(nodes[:, :2] ** 2, axis=1) / 2)
        assert len(stages) == 1
        np.testing.assert_allclose([weights @ nodes[:, 0] ** power for power in (0, 2, 4)], [1, 1, 3], atol=1e-4)


def test_a_variance_that_has_collapsed_is_revived():
    """Without the second start, EM stays where the slopes have no variance."""
    fit, solver = fitted(panel("poisson", n=100, sd=(0.7, 1.0)), "poisson", "line", 1)
    collapsed = fit.parameters | {"loadings": fit.parameters["loadings"] * [[1], [0]]}
    (change,) = GeneralisedPart(None, n_own=2, q=2, n_zero=0, rule=FINE).restarts(collapsed)
    revived = collapsed | change
    best, stuck, freed = (
        solver(FINE).run_em(em.one_start(start), 1e-7, 300).objective.item()
        for start in (fit.parameters, collapsed, revived)
    )
    assert freed == pytest.approx(best, abs=1e-5)
    assert stuck < best - 1e-3


@pytest.mark.slow
@pytest.mark.parametrize("rule", [ROUGH, PLAIN, FINE])
@pytest.mark.parametrize("family", ["poisson", "negative_binomial", "zip", "binomial", "ordinal"])
def test_wild_parameters_never_seem_better_than_the_fit(family, rule):
    """An accelerated step may land anywhere, and is kept if it seems to have risen."""
    fit, solver = fitted(panel(family, n=32, sd=(0.7, 0.7)), family, "line", 1)
    rng = np.random.default_rng(0)
    wild = {
        name: rng.normal(size=(300, *fit.parameters[name].shape[1:])) * 10 ** rng.uniform(0, 20, (300, 1, 1))
        for name in ("class_mean", "loadings")
    }
    constants = -gammaln(panel(family, n=32, sd=(0.7, 0.7)).y + 1).sum() * (family not in ("binomial", "ordinal"))
    heights = solver(rule).evaluate(fit.parameters | wild).log_density[:, :32].sum(axis=1) + constants
    assert not np.any(heights > fit.log_likelihood[0] + 1)
