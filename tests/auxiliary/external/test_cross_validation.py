import numpy as np
import pytest
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import norm
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import PredefinedSplit, cross_val_predict

from longstab.auxiliary import scores
from longstab.auxiliary.external import cross_validation as models
from longstab.auxiliary.external.cross_validation import Cox, CrossValidation, Linear, Logistic, deal_folds
from longstab.auxiliary.external.decision import standard_error
from longstab.auxiliary.external.outcomes import DistalOutcome

N = 120
EVERYONE, FOLDS, ONES = np.arange(N), np.arange(N) % 10, np.ones(N)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def test_categories_match_statsmodels_without_the_ridge(monkeypatch, rng):
    monkeypatch.setattr(models, "RIDGE", 1e-9)
    x = sm.add_constant(rng.normal(size=(N, 2)))
    codes = np.argmax(x @ rng.normal(size=(3, 3)) + rng.gumbel(size=(N, 3)), axis=1)
    expected = sm.MNLogit(codes, x).fit(disp=False)
    beta, aic = Logistic(codes, 3, ONES).fit(x, EVERYONE)
    assert beta == pytest.approx(expected.params.T, abs=1e-5)
    assert aic == pytest.approx(expected.aic, abs=1e-4)


def test_hazards_match_statsmodels_without_the_ridge(monkeypatch, rng):
    monkeypatch.setattr(models, "RIDGE", 1e-9)
    x = rng.normal(size=(N, 2))
    time, event = np.ceil(5 * rng.exponential(np.exp(-x[:, 0]))), 1.0 * (rng.random(N) < 0.7)
    theirs, ours = sm.PHReg(time, x, event, ties="breslow"), Cox(time, event, ONES)
    beta = theirs.fit().params
    assert ours.fit(x, EVERYONE)[0][0] == pytest.approx(beta, abs=1e-5)
    assert ours.loss(x @ beta[:, None]).sum() == pytest.approx(-theirs.loglike(beta))


def test_held_out_losses_match_scikit_learn(rng):
    x = rng.normal(size=(N, 3))
    y, split = x[:, 0] + rng.normal(size=N), PredefinedSplit(FOLDS)
    z = (y - y.mean()) / y.std()
    predicted = cross_val_predict(Ridge(models.RIDGE, fit_intercept=False), x, z, cv=split)
    assert Linear(y, ONES).held_out_loss([x], FOLDS) == pytest.approx((z - predicted) ** 2)
    codes, theirs = 1 * (y > 0), LogisticRegression(C=1 / models.RIDGE, fit_intercept=False, tol=1e-10)
    chances = cross_val_predict(theirs, x, codes, cv=split, method="predict_proba")
    assert Logistic(codes, 2, ONES).held_out_loss([x], FOLDS) == pytest.approx(
        -np.log(chances[EVERYONE, codes]), abs=1e-4
    )


@pytest.mark.parametrize("kind", ["linear", "logistic", "cox"])
def test_whole_weights_stand_for_repeated_subjects(kind, monkeypatch, rng):
    monkeypatch.setattr(models, "RIDGE", 1e-9)
    x, counts = rng.normal(size=(N, 2)), rng.integers(1, 4, N)
    y, codes = np.ceil(5 * rng.exponential(np.exp(x[:, 0]))), rng.integers(3, size=N)

    def fitted(rows, weights):
        model = {
            "linear": Linear(y[rows], weights),
            "logistic": Logistic(codes[rows], 3, weights),
            "cox": Cox(y[rows], 1.0 * (codes[rows] > 0), weights),
        }[kind]
        return model.fit(x[rows], np.arange(len(rows)))[0], model.held_out_loss([x[rows]], FOLDS[rows]).sum()

    weighted, repeated = fitted(EVERYONE, 1.0 * counts), fitted(EVERYONE.repeat(counts), np.ones(counts.sum()))
    assert weighted[0] == pytest.approx(repeated[0], abs=1e-5)
    assert weighted[1] == pytest.approx(repeated[1], rel=1e-5)


def test_a_perfect_predictor_has_a_finite_loss():
    codes = 1.0 * (EVERYONE < 50)
    x = 2 * (codes - codes.mean())[:, None]
    assert Logistic(codes, 2, ONES).held_out_loss([x], FOLDS).max() < 0.05
    assert np.isfinite(Cox(EVERYONE + 1.0, codes, ONES).held_out_loss([x], FOLDS)).all()


def test_folds_share_out_a_rare_level(rng):
    rare = 1.0 * (EVERYONE % 12 == 0)
    folds = deal_folds(DistalOutcome("y", "binary", rare, ("no", "yes")), None, rng)
    assert np.bincount(folds, rare).tolist() == [1] * 10
    assert np.bincount(folds).tolist() == [12] * 10


def test_the_standard_error_of_a_mean_is_cluster_robust(rng):
    values, units = rng.normal(size=N), EVERYONE % 7
    expected = sm.OLS(values, np.ones(N)).fit(cov_type="cluster", cov_kwds={"groups": units})
    assert standard_error(values, units) == pytest.approx(expected.bse[0])
    assert standard_error(values, EVERYONE) == pytest.approx(values.std(ddof=1) / np.sqrt(N))


@given(seed=st.integers(0, 10**6))
def test_components_depend_on_the_curves_and_not_on_their_basis(seed):
    rng = np.random.default_rng(seed)
    features, curves, change = rng.normal(size=(N, 3)), rng.normal(size=(3, 1, 9)), rng.normal(size=(3, 3))
    other = np.einsum("fg,got->fot", np.linalg.inv(change), curves)
    found = scores.components(features @ change + 5, 1000 * other)
    assert np.abs(found) == pytest.approx(np.abs(scores.components(features, curves)), abs=1e-6)


def test_the_cut_axis_is_fishers_discriminant(rng):
    from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

    x = scores.principal(rng.normal(size=(N, 4)))
    labels = 1 * (x[:, 1] + x[:, 2] ** 3 > 0.5)
    theirs = LinearDiscriminantAnalysis().fit_transform(x, labels)
    assert scores.axis_share(x, labels, 2) == pytest.approx(np.corrcoef(theirs[:, 0], labels)[0, 1] ** 2)
    assert abs(np.corrcoef(scores.cut_axes(x, labels, 2)[:, 0], theirs[:, 0])[0, 1]) == pytest.approx(1)


@pytest.mark.parametrize("seed", range(8))
def test_the_score_test_of_the_labels_in_a_cox_model_is_near_the_wald_test(seed):
    rng = np.random.default_rng(seed)
    labels = rng.integers(2, size=400)
    components = rng.normal(size=(400, 2)) + np.outer(labels, [6, 0])
    time, event = rng.exponential(np.exp(-0.5 * labels)), np.ones(400)
    cross_validation = CrossValidation(models.Cox(time, event, np.ones(400)), np.empty((400, 0)), np.zeros(400, int), 2)
    wald = sm.PHReg(time, np.column_stack([labels, components]), event).fit().tvalues[0]
    assert norm.isf(cross_validation.labels_add(components, labels, np.arange(400)) / 2) == pytest.approx(
        abs(wald), rel=0.2
    )
