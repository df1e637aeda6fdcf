"""Estimates and standard errors against lcmm, statsmodels, closed forms and dense algebra."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from hypothesis import given
from hypothesis import strategies as st
from panels import COLUMNS, LINES, RAGGED, bundled, run
from scipy.stats import t as student

import longstab
from longstab import GaussianMixture, GrowthMixture
from longstab.api.stored import FittedModels
from longstab.mixture.normal import STRUCTURES
from longstab.simulate import classes, continuum

PLAIN = GrowthMixture(residual="shared")

# lcmm 2.2.1: hlme(y ~ time, random = ~time, mixture = ~time) on pbcseq. Classes are by decreasing size.
# The log-likelihood; each class's intercept and slope with their errors; G's lower triangle; σ with its error.
HLME = {
    1: (-1525.9284, [(0.495768, 0.05802), (0.177425, 0.01306)], [0.994651, 0.0715505, 0.0292786], (0.349009, 0.006762)),
    2: (
        -1498.3481,
        [(-0.0803935, 0.05211), (0.113036, 0.02086), (1.64648, 0.1206), (0.3053, 0.03406)],
        [0.329584, -0.00358457, 0.0212766],
        (0.348627, 0.006765),
    ),
    3: (
        -1474.9293,
        [
            *[(-0.0848999, 0.05444), (0.0703683, 0.01148), (1.80836, 0.09675), (0.244396, 0.02678)],
            *[(0.242668, 0.1991), (0.472489, 0.04255)],
        ],
        [0.312901, 0.00961566, 0.00742471],
        (0.348729, 0.006743),
    ),
}


def fit(frame, k=1, clusterer=PLAIN, **options):
    return longstab.fit(frame, **COLUMNS | LINES | options, k=k, clusterer=clusterer, rng=0)


def part(model, name):
    return model.longstab.parameters().query("part == @name")


@pytest.mark.parametrize("k", HLME)
def test_pbcseq_as_in_lcmm(k):
    log_likelihood, curve, covariance, noise = HLME[k]
    model = fit(bundled("pbcseq"), k)
    assert model.log_likelihood.item() == pytest.approx(log_likelihood, abs=1e-4)
    assert model.n_parameters.item() == 3 * k + 3 == len(model.longstab.parameters())
    assert model.bic.item() == pytest.approx(-2 * log_likelihood + (3 * k + 3) * np.log(312), abs=1e-3)
    ours, (estimates, errors) = pd.concat([part(model, "curve"), part(model, "noise")]), np.transpose([*curve, noise])
    assert np.all(np.abs(ours.estimate - estimates) < 0.01 * errors)
    np.testing.assert_allclose(ours.se, errors, rtol=0.02)
    assert np.all(np.abs(part(model, "random").estimate - covariance) < 0.01 * part(model, "random").se)
    if k == 2:
        np.testing.assert_allclose(part(model, "membership")[["estimate", "se"]], [[-0.695187, 0.173]], atol=1e-3)


@pytest.mark.parametrize("groups", [None, "site"])
def test_one_class_without_random_effects_is_least_squares(groups):
    frame = classes(n=200, separation=0, sites=25, rng=0, **RAGGED)
    model = fit(frame, clusterer=GrowthMixture("none", residual="shared"), representation="quadratic", groups=groups)
    ols = smf.ols("y ~ time + I(time ** 2)", frame)
    if groups:
        expected = ols.fit(cov_type="cluster", cov_kwds={"groups": frame.site, "use_correction": False})
        covariance, reach = expected.cov_params() * 25 / 24, student.ppf(0.975, 24)
    else:
        expected = ols.fit()
        covariance, reach = expected.cov_params() * expected.df_resid / expected.nobs, 1.959964
    ours = part(model, "curve")
    assert ours.term.tolist() == expected.params.index.tolist()
    np.testing.assert_allclose(ours.estimate, expected.params, rtol=1e-6)
    np.testing.assert_allclose(ours.se, np.sqrt(np.diag(covariance)), rtol=1e-4)
    design, band = np.vander([0.1, 0.6], 3, increasing=True), model.longstab.curves([0.1, 0.6])
    np.testing.assert_allclose(band.high - band.estimate, reach * np.diag(design @ covariance @ design.T) ** 0.5, 1e-4)


def test_one_normal_cloud_has_the_textbook_errors():
    x = np.random.default_rng(0).normal(size=(300, 2)) @ [[2, 1], [0, 0.5]]
    found = longstab.fit(x, k=1, clusterer=GaussianMixture("VVV", prior=0)).longstab.parameters()
    (a, b), (_, c) = np.cov(x.T, bias=True)
    np.testing.assert_allclose(found.estimate, [*x.mean(axis=0), a, b, c], rtol=1e-6)
    np.testing.assert_allclose(found.se**2 * 300, [a, c, 2 * a * a, a * c + b * b, 2 * c * c], rtol=1e-4)


@pytest.mark.parametrize("structure", STRUCTURES)
def test_a_structure_has_a_coordinate_for_each_parameter_and_no_slope_in_any(structure):
    rng = np.random.default_rng(0)
    x = np.vstack([rng.normal(size=(150, 3)) @ rng.normal(size=(3, 3)) + 20 * c for c in range(2)])
    model = longstab.fit(x, k=2, clusterer=GaussianMixture(structure, prior=0, tol=1e-10), rng=0)
    analysis, parameters = FittedModels(model).analysis, FittedModels(model).reference("raw")
    scores = analysis.methods["raw"].bind(analysis.data, analysis.everyone).likelihood(parameters).scores()
    assert np.linalg.matrix_rank(scores, rtol=1e-7) == scores.shape[1] == model.n_parameters
    assert np.all(np.abs(scores.sum(axis=0)) < 0.01 * np.linalg.norm(scores, axis=0))


def test_a_variance_of_zero_is_on_a_boundary():
    """Every subject's least-squares slope is the same, so the slopes' variance is estimated as exactly zero."""
    rng, time = np.random.default_rng(0), np.linspace(-1, 1, 6)
    noise = rng.normal(size=(80, 6))
    values = 2 * rng.normal(size=(80, 1)) + noise - np.outer(noise @ time / (time @ time), time)
    found = longstab.fit(pd.DataFrame(values, columns=time), k=1, clusterer=PLAIN).longstab.parameters()
    assert found.flag.tolist() == ["", "", *["on a boundary"] * 3, ""]
    assert found[["se", "low", "high"]].notna().eq(found.flag == "", axis=0).all(axis=None)


def test_two_visits_do_not_tell_noise_from_random_slopes():
    found = fit(classes(n=200, visits=2, separation=6, rng=0), 2).longstab.parameters()
    open_ = found.part.isin(["random", "noise"])
    assert found.flag.eq("not determined").equals(open_)
    assert found.estimate.isna().equals(open_)
    assert found.se[~open_].notna().all()


@pytest.mark.slow
@given(st.integers(0, 99), st.floats(-1e3, 1e3), st.floats(0.01, 100), st.floats(0.01, 100))
def test_estimates_and_errors_follow_the_units(seed, shift, y_unit, time_unit):
    frame = classes(n=80, separation=7, rng=seed, **RAGGED)
    moved = frame.assign(y=shift + y_unit * frame.y, time=time_unit * frame.time)
    first, second = (fit(each, 2, na_values=[]) for each in (frame, moved))
    assert second.log_likelihood.item() == pytest.approx(first.log_likelihood.item() - len(frame) * np.log(y_unit))
    slopes = [part(model, "curve").query("term == 'time'")[["estimate", "se"]] for model in (first, second)]
    np.testing.assert_allclose(slopes[1], slopes[0] * y_unit / time_unit, rtol=1e-3)


def test_the_spread_over_replicates_meets_the_error_where_classes_are_clear():
    found = run(classes(n=400, separation=9, rng=0, **RAGGED), representations="ols", n_boot=400).longstab.parameters()
    # An SD over 400 replicates is good to 3.5 %, and a sandwich on 400 subjects differs from the model's by as much.
    np.testing.assert_allclose(found.replicate_sd, found.se, rtol=0.2)


def test_principal_components_have_no_spread_over_replicates_and_k_means_no_errors():
    ds = run(classes(separation=8, rng=0), clusterer="kmeans")
    lines, components = (ds.longstab.parameters(name) for name in ("ols", "fpca"))
    assert components.replicate_sd.isna().all()
    assert lines.replicate_sd.gt(0).all()
    assert lines.se.isna().all()
    means = pd.DataFrame(ds.features.sel(representation="ols").values[:, :2]).groupby(ds.labels[0].values).mean()
    np.testing.assert_allclose(lines.estimate, means.to_numpy().ravel())


@pytest.mark.parametrize("clusterer", [PLAIN, GrowthMixture("none", residual="class"), GaussianMixture("EEE", prior=0)])
def test_more_classes_never_fit_worse_even_with_a_poor_search(clusterer):
    frame, quick = continuum(n=60, rng=1), {"n_boot": 1, "n_lrt": 0, "n_panels": 0, "rng": 0}
    clusterer = type(clusterer)(**vars(clusterer) | {"n_starts": 1, "max_iter": 3})
    table = longstab.select_k(frame, **COLUMNS, k=8, clusterer=clusterer, **quick)
    assert table.log_likelihood.diff("k").min() > -1e-8


def test_the_k_table_and_the_final_fit_are_one_model():
    frame, options = classes(n=45, separation=3, rng=0), {**COLUMNS, "clusterer": "gmm", "rng": 0}
    table = longstab.select_k(frame, **options, k=6, representations="ols", n_boot=1, n_lrt=0, n_panels=0)
    assert len(set(table.structure.values)) == 2
    for k in 2, 6:
        for found in (
            longstab.fit(frame, **options, k=k, representation="ols"),
            run(frame, k=k, clusterer="gmm", representations="ols", n_boot=1),
        ):
            assert found.log_likelihood.item() == table.log_likelihood.sel(k=k).item()
            np.testing.assert_array_equal(found.labels.squeeze(), table.labels.sel(k=k).squeeze())
