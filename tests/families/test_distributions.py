"""Each family's distribution agrees with itself, with SciPy's, and with the kernel that fits it."""

from dataclasses import replace

import numpy as np
import pytest
from drawn_outcomes import panel
from hypothesis import given
from hypothesis import strategies as st
from panels import COLUMNS
from scipy import stats
from scipy.special import expit, logit, logsumexp

from longstab import GrowthMixture
from longstab.clustering.method import Method
from longstab.engine import Options, specify
from longstab.families import FAMILIES, Bounded, Censored, Normal, Skewed, Successes, TwoPart
from longstab.mixture.search import Search
from longstab.representations import OLS, visits_of

LOG = Skewed(origin=-0.5, power=0, low=-0.499, high=1e6)
CASES = {name: kind.example(np.zeros(()), 0.0, 0.5)[::2] for name, kind in FAMILIES.items()} | {
    "skewed with a floor": (replace(LOG, floor=0.5), [-0.7]),
    "skewed score": (replace(LOG, floor=0.0, step=1.0), [-0.7]),
    "skewed downward": (Skewed(origin=5, power=-0.5, low=-20, high=4.9, ceiling=4.5), [-0.7]),
    "bounded with piles": (Bounded(-1, 11, floor=2.0, ceiling=8.0), [-0.7]),
    "bounded score": (Bounded(-1, 11, floor=0.0, ceiling=10.0, step=1.0), [-0.7]),
    "censored score": (Censored(0.0, None, step=0.5), [-0.7]),
    "rounded": (Normal(step=1.0), [-0.7]),
    "successes": (Successes(12), [0.0]),
}
cases = pytest.mark.parametrize(("family", "extras"), [(f, np.array(e)) for f, e in CASES.values()], ids=list(CASES))


@cases
def test_randomised_quantiles_of_samples_are_uniform(family, extras):
    rng = np.random.default_rng(0)
    eta = rng.normal(0.5, 0.5, 4000)
    y = family.sample(eta, extras, rng)
    below, up_to = (family.cdf(y, eta, extras, strict) for strict in (True, False))
    assert family.allows(y).all()
    assert stats.kstest(rng.uniform(below, up_to), "uniform").pvalue > 1e-3


@cases
def test_the_density_is_the_jump_or_the_slope_of_the_distribution_function(family, extras):
    rng = np.random.default_rng(1)
    eta = rng.normal(0.5, 0.5, 200)
    y = family.sample(eta, extras, rng)
    jump = family.cdf(y, eta, extras) - family.cdf(y, eta, extras, strict=True)
    slope = (family.cdf(y + 1e-7, eta, extras) - family.cdf(y - 1e-7, eta, extras)) / 2e-7
    expected = np.where(family.is_atom(y), jump, slope)
    np.testing.assert_allclose(np.exp(family.log_density(y, eta, extras)), expected, rtol=1e-4)


@cases
def test_means_and_medians_are_those_of_subjects_with_a_random_effect(family, extras):
    rng, eta, variance = np.random.default_rng(2), np.array([0.8]), np.array([0.6])
    y = family.sample(rng.normal(eta, variance**0.5, 200_000), extras, rng)
    rounding = getattr(family, "step", 1.0 * isinstance(family, Successes)) / 2  # These curves are left smooth.
    assert family.mean(eta, variance, extras) == pytest.approx(y.mean(), abs=y.std() / 100 + rounding / 5)
    low, high = np.quantile(y, [0.495, 0.505])
    assert low - rounding <= family.median(eta, variance, extras).item() <= high + rounding


def test_most_costs_being_zero_makes_the_median_zero():
    assert TwoPart(0, 1).median(np.array([-3.0]), np.ones(1), np.array([0.0, -1, 0])) == 0


def _linked(link, floor=-np.inf, ceiling=np.inf, step=0.0):
    """SciPy's log-density for a normal value after a link, which is rounded, and cut off at a floor and a ceiling."""

    def log_density(y, eta, sd):
        law, jacobian = stats.norm(eta, sd), (link(y + 1e-7) - link(y - 1e-7)) / 2e-7
        lower, upper = link(np.maximum(y - step / 2, floor)), link(np.minimum(y + step / 2, ceiling))
        inside = law.cdf(upper) - law.cdf(lower) if step else law.pdf(link(y)) * jacobian
        return np.log(np.select([y <= floor, y >= ceiling], [law.cdf(upper), law.sf(lower)], inside) + 1e-300)

    return log_density


def _log(y):
    return np.log(y + 0.5)


def _logit(y):
    return logit((y + 1) / 12)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "log_density"),
    [
        ("skewed with a floor", _linked(_log, 0.5)),
        ("skewed score", _linked(_log, 0, step=1)),
        ("bounded", _linked(logit)),
        ("bounded with piles", _linked(_logit, 2, 8)),
        ("bounded score", _linked(_logit, 0, 10, 1)),
        ("rounded", _linked(lambda y: y, step=1)),
        ("successes", lambda y, eta, sd: stats.binom.logpmf(y, 12, expit(eta))),
    ],
)
def test_the_likelihood_is_the_integral_over_a_random_line_and_has_no_slope(name, log_density):
    (family, extras), rng = CASES[name], np.random.default_rng(3)
    frame = panel("t", n=40)
    own = rng.normal(0, 0.7, (2, 40))[:, frame.id]
    frame["y"] = family.sample(own[0] + (0.5 + own[1]) * frame.time.to_numpy(), np.array(extras), rng)
    analysis = specify(frame, Options(**COLUMNS, family="normal", screen_outliers=False), 1, least_k=1)
    data = visits_of(analysis.panel, None, [family])
    bound = Method(OLS().encoding(data), GrowthMixture("line").learn(data)).bind(data, analysis.everyone)
    fit = bound.fit(1, Search(np.zeros(1, int), thorough=True))
    found = {each.term: each.values[0] for each in fit.method.estimates(fit.parameters)}

    grid, across = np.linspace(-6, 6, 61), found["cov(Intercept, time)"]
    points = np.stack(np.meshgrid(grid, grid), axis=-1).reshape(-1, 2)
    root = np.linalg.cholesky([[found["var(Intercept)"], across], [across, found["var(time)"] + 1e-12]])
    lines = [found["Intercept"], found["time"]] + points @ root.T
    heights = log_density(frame.y.to_numpy(), lines @ [frame.time * 0 + 1, frame.time], found.get("sd"))
    prior = stats.norm.logpdf(points).sum(axis=1) + 2 * np.log(grid[1] - grid[0])
    expected = logsumexp(prior[:, None] + heights @ np.eye(40)[frame.id], axis=0).sum()
    assert fit.log_likelihood[0] == pytest.approx(expected, abs=0.01)
    scores = bound.likelihood(fit.parameters).scores()
    assert np.all(np.abs(scores.sum(axis=0)) < 0.1 * np.linalg.norm(scores, axis=0))


@given(st.floats(-1e6, 1e6), st.floats(-1e3, 1e3))
def test_a_bounded_link_takes_any_value_and_its_inverse_keeps_within_the_bounds(value, working):
    link = Bounded.around(np.array([0.2, 9.0]), 0, 10)
    assert 0 < np.diff(link.working(np.array([value, value + 0.01]))) < np.inf
    assert 0 <= link.inverse(np.array(working)) <= 10
