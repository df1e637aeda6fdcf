"""Growth mixtures of every family against statsmodels, SciPy's densities and brute-force integration."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from drawn_outcomes import DRAWS, ON_ROWS, log_density, panel
from hypothesis import given, settings
from hypothesis import strategies as st
from panels import COLUMNS
from scipy import stats
from scipy.special import logsumexp
from sklearn.metrics import adjusted_rand_score
from statsmodels.miscmodels.ordinal_model import OrderedModel
from statsmodels.tools.numdiff import approx_hess

import longstab
from longstab import GrowthMixture
from longstab.api.stored import FittedModels
from longstab.families import Skewed


def fit(frame, family, random="line", k=1, **options):
    return longstab.fit(frame, **COLUMNS | options, k=k, family=family, clusterer=GrowthMixture(random), rng=0)


def estimates(model):
    return model.longstab.parameters().set_index("term").estimate


@pytest.mark.slow
@pytest.mark.parametrize("family", ON_ROWS)
def test_the_likelihood_is_the_integral_over_a_random_line_and_has_no_slope(family):
    frame = panel(family, n=40, sd=(1.0, 1.2))
    model = fit(frame, family, screen_outliers=False)
    found, grid = estimates(model), np.linspace(-6, 6, 121)
    found["centre"] = np.log(frame.y[frame.y > 0]).mean()
    covariance = found[["var(Intercept)", *["cov(Intercept, time)"] * 2, "var(time)"]].to_numpy().reshape(2, 2)
    points = np.stack(np.meshgrid(grid, grid), axis=-1).reshape(-1, 2)
    lines = found[["Intercept", "time"]].to_numpy() + points @ np.linalg.cholesky(covariance + 1e-12 * np.eye(2)).T
    prior = stats.norm.logpdf(points).sum(axis=1) + 2 * np.log(grid[1] - grid[0])
    expected = sum(
        logsumexp(
            prior + log_density(family, own.y.to_numpy(), lines @ [own.time * 0 + 1, own.time], found).sum(axis=1)
        )
        for _, own in frame.groupby("id")
    )
    assert model.log_likelihood.item() == pytest.approx(expected, abs=0.05)
    stored = FittedModels(model)
    bound = stored.analysis.methods["ols"].bind(stored.analysis.data, stored.analysis.everyone)
    scores = bound.likelihood(stored.reference("ols")).scores()
    assert np.all(np.abs(scores.sum(axis=0)) < 0.1 * np.linalg.norm(scores, axis=0))


@pytest.mark.parametrize("family", ["binomial", "poisson", "negative_binomial", "zip", "ordinal"])
def test_one_class_without_random_effects_is_statsmodels_regression(family):
    rng = np.random.default_rng(1)
    frame = panel(family, sd=(0, 0)).assign(
        dose=lambda d: rng.normal(size=len(d)), days=lambda d: rng.uniform(1, 2, len(d))
    )
    design, counted = sm.add_constant(frame[["time", "dose"]]), family not in ("binomial", "ordinal")
    expected = {
        "binomial": lambda: sm.Logit(frame.y, design),
        "poisson": lambda: sm.Poisson(frame.y, design, exposure=frame.days),
        "negative_binomial": lambda: sm.NegativeBinomial(frame.y, design, exposure=frame.days),
        "zip": lambda: sm.ZeroInflatedPoisson(frame.y, design, design[["const", "time"]], exposure=frame.days),
        "ordinal": lambda: OrderedModel(frame.y, frame[["time", "dose"]], distr="probit"),
    }[family]().fit(method="bfgs", maxiter=2000, gtol=1e-8, disp=0)
    model = fit(frame, family, "none", covariates="dose", exposure="days" if counted else None)
    assert model.log_likelihood.item() == pytest.approx(expected.llf, abs=1e-3)
    assert model.n_parameters.item() == len(expected.params) == len(model.longstab.parameters())
    ours = model.longstab.parameters().set_index("term").loc[["time", "dose"]]
    assert np.all(np.abs(ours.estimate - expected.params[ours.index]) < 0.02 * ours.se)
    # By differences, since statsmodels' own Hessian of a zero-inflated model leaves terms out.
    variances = np.diag(np.linalg.inv(-approx_hess(expected.params.to_numpy(), expected.model.loglike)))
    np.testing.assert_allclose(ours.se, pd.Series(variances**0.5, expected.params.index)[ours.index], rtol=0.02)


def test_large_random_intercepts_on_a_binary_outcome():
    frame = panel("binomial", n=300, sd=(4, 0), visits=5)
    model, grid = fit(frame, "binomial", "intercept"), np.linspace(-8, 8, 801)[:, None]
    found, prior = estimates(model), stats.norm.logpdf(grid[:, 0]) + np.log(0.02)
    level = found["Intercept"] + np.sqrt(found["var(Intercept)"]) * grid
    each = (
        log_density("binomial", own.y.to_numpy(), level + found["time"] * own.time.to_numpy(), found)
        for _, own in frame.groupby("id")
    )
    assert model.log_likelihood.item() == pytest.approx(
        sum(logsumexp(prior + own.sum(axis=1)) for own in each), abs=0.05
    )


def test_a_skewed_outcome_is_normal_on_its_link_with_the_jacobian():
    frame = panel("skewed")
    model = fit(frame, "skewed")
    (link,) = FittedModels(model).families
    assert np.corrcoef(link.working(frame.y.to_numpy()), np.log(frame.y))[0, 1] > 0.995
    linked = fit(frame.assign(y=link.working(frame.y.to_numpy())), "normal")
    step = 1e-7 * frame.y.to_numpy() * np.where(frame.y > frame.y.median(), -1, 1)
    slopes = (link.working(frame.y.to_numpy() + step) - link.working(frame.y.to_numpy())) / step
    assert model.log_likelihood.item() == pytest.approx(linked.log_likelihood.item() + np.log(slopes).sum(), abs=0.01)
    assert model.n_parameters == linked.n_parameters + 1


@given(st.sampled_from([0.5, 0, -0.5]), st.booleans(), st.floats(-50, 50))
def test_a_link_rises_and_is_undone_by_its_inverse_past_its_range_too(power, upper_tail, value):
    link, y = Skewed(0.5 if upper_tail else 9.5, power, 1, 9), np.array([value, value + 0.01])
    assert np.diff(link.working(y)) > 0
    np.testing.assert_allclose(link.inverse(link.working(y)), y, atol=1e-9)


@settings(max_examples=5)
@given(st.sampled_from(["skewed", "t", "censored"]), st.floats(-1e3, 1e3), st.floats(0.01, 100))
def test_measurements_do_not_rest_on_their_units(family, shift, unit):
    frame = panel(family, n=60, apart=3)
    first, second = (
        fit(each, family, "intercept", 2, na_values=[]) for each in (frame, frame.assign(y=shift + unit * frame.y))
    )
    np.testing.assert_array_equal(first.labels, second.labels)
    np.testing.assert_allclose((second.class_curve - shift) / unit, first.class_curve, atol=2e-3)


@pytest.mark.slow
@pytest.mark.parametrize("family", DRAWS)
def test_class_curves_are_the_outcomes_means_and_new_subjects_get_their_labels(family, tmp_path):
    frame = panel(family, n=400, sd=(0.5, 0), apart=6 if family == "binomial" else 2.5)
    model = fit(frame, family, "intercept", 2)
    assert adjusted_rand_score(frame.groupby("id").group.first(), model.labels) > 0.6
    observed = frame.groupby([model.labels.to_series()[frame.id].to_numpy(), "time"]).y.agg(["mean", "sem"])
    curves = model.longstab.curves(np.unique(frame.time), statistic="mean")
    assert np.mean(np.abs(curves.estimate - observed["mean"].to_numpy()) < 3 * observed["sem"].to_numpy() + 0.03) > 0.85
    assert curves.low.lt(curves.estimate).all()
    assert family in ("t", "skewed") or curves.low.min() >= 0
    model.longstab.save(tmp_path / "model.nc", data=False)
    np.testing.assert_array_equal(longstab.load(tmp_path / "model.nc").longstab.predict(frame).labels, model.labels)


@pytest.mark.parametrize("family", ON_ROWS)
def test_samples_from_a_fit_are_as_likely_as_its_data(family):
    stored = FittedModels(model := fit(panel(family, n=300), family, "intercept"))
    bound = stored.analysis.methods["ols"].bind(stored.analysis.data, stored.analysis.everyone)
    samples = bound.simulated(stored.reference("ols"), np.random.default_rng(0).spawn(20))
    heights = stored.clusterer.evaluate(stored.reference("ols"), samples.view).log_density.sum(axis=1)
    assert abs(heights.mean() - model.log_likelihood.item()) < 3 * heights.std(ddof=1)


@pytest.mark.parametrize("family", ["binomial", "poisson"])
def test_a_class_of_zeros_has_finite_flagged_estimates(family):
    frame = panel(family, n=120, sd=(0, 0), visits=25).eval("y = y * group")
    model = fit(frame, family, "none", 2)
    found = model.longstab.parameters().query("part == 'curve'")
    zeros = model.labels.sel(subject=0).item()
    assert np.isfinite(found.estimate).all()
    assert found.flag.ne("").tolist() == found.cluster.eq(zeros).tolist()
    assert model.longstab.curves().query("cluster == @zeros").estimate.between(0, 1e-3).all()


@pytest.mark.slow
def test_outcomes_of_two_families_that_go_together_are_one_class():
    rng, time = np.random.default_rng(0), np.linspace(0, 1, 6)
    level = rng.normal(size=(300, 1)) + time
    values = {"count": DRAWS["poisson"](0.7 * level, rng), "state": DRAWS["binomial"](1.5 * level - 1, rng)}
    frame = pd.DataFrame(
        {"id": np.arange(300).repeat(6), "time": np.tile(time, 300)} | {k: v.ravel() for k, v in values.items()}
    )
    one, two = (fit(frame, "auto", "intercept", k, y=["count", "state"]) for k in (1, 2))
    assert [family.name for family in FittedModels(one).families] == ["poisson", "binomial"]
    assert one.bic < two.bic
    assert estimates(one)["cov(count: Intercept, state: Intercept)"] == pytest.approx(0.7 * 1.5, abs=0.35)


@pytest.mark.slow
def test_a_replicate_does_not_depend_on_its_batch_and_extends():
    frame, call = panel("poisson", n=50, apart=2), {**COLUMNS, "k": 2, "representations": ["ols", "fpca"], "rng": 0}
    whole = longstab.stability(frame, **call, n_boot=3)
    assert longstab.stability(frame, **call, n_boot=2).longstab.extend(1).identical(whole)
    np.testing.assert_array_equal(whole.longstab.predict(frame).label_frequency, whole.label_frequency)
