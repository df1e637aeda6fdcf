"""The mixed model behind penalties and sparse FPCA, which draws refit from a nearby start."""

import numpy as np
import pytest
from hypothesis import given
from panels import COLUMNS, RAGGED, bundled, ragged_panels, run
from scipy.optimize import minimize
from scipy.stats import multivariate_normal

from longstab.mixture.mixed_fit import fit_mixed
from longstab.panel import make_panel
from longstab.representations import FPCA, Scale, visits_of
from longstab.representations.bspline import spline
from longstab.representations.projection import fit_population, informants
from longstab.simulate import classes


def span_of(frame, df=None):
    (visits,) = visits_of(make_panel(frame, **COLUMNS))
    return spline(visits, Scale.of(visits), df), visits


def sums_of(frame, df):
    span, visits = span_of(frame, df)
    return span.sums_of(visits)[0]


def draws(visits, count):
    n = visits.n_subjects
    return 1.0 * np.random.default_rng(0).multinomial(n, np.ones(n) / n, count)


@pytest.mark.slow
@pytest.mark.parametrize("n", [20, 60], ids=["its own start", "the full sample's"])
def test_a_draw_reaches_a_maximum_of_the_likelihood_written_out(n):
    span, visits = span_of(classes(n=n, rng=0, **RAGGED), 3)
    weights, rows = draws(visits, 1), visits.curves.offsets[1:-1]
    subjects = list(
        zip(np.split(span.table(visits)[visits.index], rows), np.split(span.standard(visits)[0], rows), strict=True)
    )

    def loss(x):
        mean, loadings, noise = x[:3], x[3:12].reshape(3, 3), np.exp(x[12])
        return -sum(
            weight * multivariate_normal.logpdf(y, z @ mean, z @ loadings.T @ loadings @ z.T + noise * np.eye(len(y)))
            for weight, (z, y) in zip(weights[0], subjects, strict=True)
            if weight
        )

    fit = fit_population(span, visits, weights)
    ours = np.concatenate([fit.mean[0], fit.loadings[0].ravel(), np.log(fit.noise)])
    assert -loss(ours) == pytest.approx(fit.log_likelihood[0], abs=1e-3)
    assert loss(ours) < minimize(loss, ours + 0.01, tol=1e-2).fun + 1e-3


@given(ragged_panels())
def test_a_nearby_start_ends_as_high_as_a_fixed_one(frame):
    span, visits = span_of(frame)
    weights = draws(visits, 5)
    fit, cold = fit_population(span, visits, weights), fit_mixed(span.sums_of(visits), weights, tolerance=1e-10)
    assert not fit.status.any()
    assert np.median(cold.log_likelihood - fit.log_likelihood) < 0.01


def test_draws_do_not_cling_to_the_full_samples_maximum_where_there_are_several():
    """From the full sample's fit, 6 % of pbcseq's draws end lower than from a fixed start."""
    span, visits = span_of(bundled("pbcseq"))
    weights = draws(visits, 300)
    short = (
        fit_mixed(span.sums_of(visits), weights).log_likelihood - fit_population(span, visits, weights).log_likelihood
    )
    assert np.mean(short > 0.1) < 0.02


def test_a_maximum_on_the_bound_of_the_noise_is_reached():
    span, visits = span_of(classes(n=80, noise=1e-6, rng=0, **RAGGED))
    fit = fit_population(span, visits, draws(visits, 3))
    assert (fit.noise < 1e-7).all()
    assert not fit.status.any()


def test_informants_are_those_who_were_seen_late():
    frame = classes(n=200, visits=4, rng=0)
    assert informants(sums_of(frame, 4)) == pytest.approx(200)
    assert informants(sums_of(frame[(frame.time < 1) | (frame.id < 7)], 4)) == pytest.approx(7)
    assert informants(0 * sums_of(frame, 4)) == 0


def test_sharing_fits_with_the_spline_does_not_change_fpca():
    frame = classes(n=80, separation=1, rng=0, **RAGGED)
    alone, beside = (run(frame, representations=names, clusterer="kmeans") for names in (["fpca"], ["bspline", "fpca"]))
    assert beside.penalised.sel(representation="bspline").any()
    np.testing.assert_array_equal(
        alone.features.dropna("feature", how="all").squeeze(),
        beside.features.sel(representation="fpca").dropna("feature", how="all"),
    )
    np.testing.assert_array_equal(alone.ari[0], beside.ari[1])


def test_components_without_variance_do_not_follow_rounding():
    frame = classes(n=36, separation=3, visits=6, keep=(3, 6), jitter=0.3, rng=1)
    options = {"representations": FPCA(4), "clusterer": "growth", "family": "normal", "n_boot": 6}
    one, other = (run(frame.assign(y=factor * frame["y"]), **options) for factor in (1, 3))
    np.testing.assert_allclose(3 * one.boot_class_curve, other.boot_class_curve, atol=1e-3)
