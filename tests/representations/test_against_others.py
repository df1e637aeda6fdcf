"""Each representation's features against an independent answer."""

from pathlib import Path

import numpy as np
import pandas as pd
import patsy
import pytest
from optional import require
from panels import COLUMNS, RAGGED, bundled, features
from scipy.interpolate import BSpline as Splines
from sklearn.decomposition import PCA

import longstab
from longstab import FPCA, OLS, Basis, BSpline, Mixed, Raw, Transformer
from longstab.simulate import classes, continuum

REFERENCE = Path(__file__).parents[1] / "reference"


def per_subject(frame, design):
    return np.array([np.linalg.lstsq(design(rows.time.to_numpy()), rows.y)[0] for _, rows in frame.groupby("id")])


def wide(frame):
    return frame.pivot(index="id", columns="time", values="y")


@pytest.mark.parametrize(
    ("case", "spec"),
    [
        *((case, Mixed()) for case in ("chickweight", "sleepstudy", "pbcseq", "singular")),
        ("chickweight_quadratic", Mixed("time + I(time**2)")),
        ("chickweight_diet", Mixed(covariates="diet")),
    ],
)
def test_random_effects_match_lme4(case, spec):
    frame = pd.read_csv(REFERENCE / "singular_panel.csv") if case == "singular" else bundled(case.split("_")[0])
    frame = frame.astype({"diet": "category"}) if "diet" in frame else frame
    expected = pd.read_csv(REFERENCE / "lme4_ranef.csv").query("case == @case").set_index("id").sort_index()
    expected = expected.drop(columns="case").dropna(axis=1)
    assert np.abs((features(frame, spec).to_numpy() - expected) / expected.std()).max().max() < 1e-4


def test_a_singular_fit_is_exactly_singular():
    effects = features(pd.read_csv(REFERENCE / "singular_panel.csv"), "mixed")
    assert abs(effects.corr().iloc[0, 1]) == pytest.approx(1, abs=1e-12)


def test_random_effects_match_statsmodels():
    from statsmodels.formula.api import mixedlm

    frame = classes(n=80, rng=1, **RAGGED)
    fit = mixedlm("y ~ time", frame, groups="id", re_formula="time").fit(method="bfgs", gtol=1e-8)
    np.testing.assert_allclose(features(frame, "mixed"), pd.DataFrame(fit.random_effects).T, atol=1e-5)


def test_ols_is_least_squares_even_in_seconds_since_1970():
    frame = bundled("chickweight")
    expected = per_subject(frame, lambda time: np.vander(time, 2, increasing=True))
    np.testing.assert_allclose(features(frame, "ols"), expected, rtol=1e-10)
    np.testing.assert_allclose(features(frame, "slope").slope, expected[:, 1], rtol=1e-10)
    seconds = features(frame.assign(time=1.7e9 + 86400 * frame.time), "ols")
    np.testing.assert_allclose(seconds.slope * 86400, expected[:, 1], rtol=1e-10)
    np.testing.assert_allclose(seconds.intercept, expected[:, 0] - 1.7e9 * expected[:, 1] / 86400, rtol=1e-10)


@pytest.mark.parametrize(("name", "degree"), [("quadratic", 2), ("cubic", 3)])
def test_short_names_of_polynomials_give_numpys_coefficients(name, degree):
    frame = bundled("sleepstudy").eval("time = 3 * time + 20")
    found = features(frame, name)
    assert list(found) == ["Intercept", "time", "I(time ** 2)", "I(time ** 3)"][: degree + 1]
    np.testing.assert_allclose(found, per_subject(frame, lambda t: np.vander(t, degree + 1, True)), rtol=1e-7)


@pytest.mark.parametrize(("df", "degree"), [(5, 3), (7, 3), (3, 2), (6, 1)])
def test_spline_coefficients_are_on_scipys_basis(df, degree):
    frame = bundled("sleepstudy")
    knots = np.pad(np.linspace(0, 9, df - degree + 1), degree, "edge")
    expected = per_subject(frame, Splines(knots, np.eye(df), degree))
    np.testing.assert_allclose(features(frame, BSpline(df, degree)), expected, rtol=1e-9)


def test_early_dropouts_get_no_wild_spline():
    frame = continuum(dropout=0.3, rng=0)
    coefficients = features(frame, "bspline")
    visits = frame.groupby("id").size()
    assert set(visits.index[visits < 6]) <= set(coefficients.attrs["penalised"]) <= set(visits.index[visits < 8])
    assert coefficients[visits < 6].abs().max().max() < coefficients[visits == 8].abs().max().max()


def test_a_formula_drops_the_column_that_its_intercept_explains():
    frame = bundled("sleepstudy")
    design = np.asarray(patsy.dmatrix("cr(time, df=4)", frame))[:10]
    np.testing.assert_allclose(
        features(frame, "cr(time, df=4)"), per_subject(frame, lambda _: design[:, :4]), rtol=1e-8
    )


@pytest.mark.parametrize(
    "formula", ["y ~ time", "time + age", "np.load(time)", "__import__('os')", "log(time)", "time +"]
)
def test_a_bad_formula_is_refused(formula):
    with pytest.raises(ValueError, match=r"formula .* cannot be used"):
        features(bundled("sleepstudy"), Basis(formula))


def test_dense_fpca_matches_scikit_fda():
    skfda = require("skfda")
    from skfda.preprocessing.dim_reduction import FPCA as Theirs

    frame = bundled("chickweight").groupby("id").filter(lambda rows: len(rows) == 12)
    table = wide(frame)
    weights = np.trapezoid(np.eye(12), table.columns)
    expected = Theirs(3, _weights=weights).fit_transform(skfda.FDataGrid(table.to_numpy(), table.columns.to_numpy()))
    scores = features(frame, FPCA(3)).to_numpy()
    np.testing.assert_allclose(scores * np.sign(scores[0] * expected[0]), expected, atol=1e-7)


def test_sparse_fpca_is_nearly_the_conditional_expectation_under_the_true_model():
    rng, n = np.random.default_rng(0), 600
    time, variances = rng.random((n, 4)), np.array([4.0, 1.0])
    functions = np.stack([np.ones_like(time), np.sqrt(12) * (time - 0.5)], axis=2)
    y = (functions @ rng.normal(0, np.sqrt(variances), (n, 2))[..., None])[..., 0] + rng.normal(0, 0.5, time.shape)
    covariance = functions * variances @ functions.mT + 0.25 * np.eye(4)
    expected = ((functions * variances).mT @ np.linalg.solve(covariance, y[..., None]))[..., 0]
    frame = pd.DataFrame({"id": np.repeat(np.arange(n), 4), "time": time.ravel(), "y": (y + time**2).ravel()})
    scores = features(frame, "fpca").to_numpy()
    assert scores.shape == (n, 2)
    assert np.all(np.std(scores - expected, axis=0) < 0.15 * np.sqrt(variances))


def test_raw_passes_values_through_and_refuses_a_ragged_panel():
    frame = bundled("sleepstudy")
    np.testing.assert_allclose(features(frame, "raw"), wide(frame))
    np.testing.assert_allclose(longstab.represent(wide(frame).to_numpy()), wide(frame))
    with pytest.raises(ValueError, match=r"ragged: 5 subjects .* 'bspline'"):
        features(bundled("chickweight"), "raw")


def test_centring_normalising_and_weights():
    frame = bundled("sleepstudy")
    frame.loc[frame.id == 308, "y"] = 0.1
    table = wide(frame).to_numpy()
    centred = table - table.mean(axis=1, keepdims=True)
    shapes = features(frame, Raw(center=True, normalize=True)).to_numpy()
    np.testing.assert_allclose(shapes[1:], centred[1:] / centred[1:].std(axis=1, keepdims=True), atol=1e-12)
    np.testing.assert_allclose(shapes[0], 0, atol=1e-12)
    lines = features(frame, "ols")
    np.testing.assert_allclose(features(frame, OLS(feature_weights=[2, 0])), 2 * lines[["intercept"]])


@pytest.mark.parametrize("kind", [OLS, BSpline, FPCA, Mixed])
def test_centred_and_normalised_features_ignore_each_subjects_level_and_amplitude(kind):
    frame, spec = classes("shape", rng=0, **RAGGED), kind(center=True, normalize=True)
    moved = frame.assign(y=frame.y * (1 + frame.id % 3) + frame.id)
    np.testing.assert_allclose(features(moved, spec), features(frame, spec), atol=1e-5)


def test_outside_transformers():
    frame = bundled("sleepstudy")
    np.testing.assert_allclose(features(frame, PCA(2)), PCA(2).fit_transform(wide(frame)), atol=1e-8)
    on_lines = features(frame, Transformer(PCA(1), of=OLS()))
    np.testing.assert_allclose(on_lines, PCA(1).fit_transform(features(frame, "ols")), atol=1e-8)


def test_scikit_fda_transformers_get_curves():
    skfda = require("skfda")
    from skfda.preprocessing.dim_reduction import FPCA as Theirs

    table = wide(frame := bundled("sleepstudy"))
    expected = Theirs(2).fit_transform(skfda.FDataGrid(table.to_numpy(), table.columns.to_numpy()))
    np.testing.assert_allclose(features(frame, Theirs(2)), expected, atol=1e-7)
    assert features(bundled("chickweight"), Transformer(Theirs(2), of=BSpline())).shape == (50, 2)


def test_each_outcome_keeps_its_own_visits():
    frame = classes(rng=0)
    frame["z"] = (1000 * classes("slope", rng=1).y).mask(frame.index % 3 == 0)
    both = longstab.represent(frame, **COLUMNS | {"y": ["y", "z"]}, representation="ols")
    assert list(both) == ["y: intercept", "y: slope", "z: intercept", "z: slope"]
    np.testing.assert_allclose(both, np.hstack([features(frame, "ols", y=name) for name in "yz"]))
