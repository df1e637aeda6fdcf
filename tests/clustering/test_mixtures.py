"""Fits against scikit-learn, lme4, flexmix and dense algebra."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from panels import COLUMNS, RAGGED, bound, bundled, run, search, specified
from scipy.optimize import minimize
from scipy.special import logsumexp
from scipy.stats import multivariate_normal
from sklearn import cluster, mixture
from sklearn.metrics import adjusted_rand_score

from longstab import GaussianMixture, GrowthMixture, KMeans
from longstab.kernels import em
from longstab.kernels.sufficient_statistics import reduce
from longstab.mixture.mixed import MixedPart
from longstab.mixture.search import Search
from longstab.mixture.shares import SharesPart
from longstab.parameters import Layout
from longstab.simulate import classes, continuum, hidden_curvature

REFERENCE = Path(__file__).parents[1] / "reference"


def full_fit(data, clusterer, k, representation="ols", **columns):
    method = bound(specified(data, representations=representation, clusterer=clusterer, family="normal", **columns))
    return method.fit(k, search(0, thorough=True)), method


def clouds(seed=0, n=200):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(n, 3)) @ rng.normal(size=(3, 3)) + 3 * rng.integers(0, 3, (n, 1))
    return x, rng.multinomial(n, np.ones(n) / n)


@pytest.mark.parametrize(("ours", "theirs"), [("VVV", "full"), ("EEE", "tied"), ("VVI", "diag"), ("VII", "spherical")])
def test_weighted_em_matches_scikit_learn_on_repeated_rows_from_the_same_start(ours, theirs):
    x, counts = clouds()
    rows, weights, labels = np.repeat(x, counts, axis=0), 1.0 * counts[None], np.digitize(x[:, 2], [1.5, 4.5])

    class FromLabels(mixture.GaussianMixture):
        def _initialize_parameters(self, data, *others, **options):
            self._initialize(data, np.eye(3)[np.repeat(labels, counts)])

    expected = FromLabels(3, covariance_type=theirs, reg_covar=0, tol=1e-13, max_iter=10_000).fit(rows)
    clusterer = GaussianMixture(ours, prior=0)
    features = bound(specified(x, k=3, clusterer=clusterer), weights).view
    problem, kept = clusterer.problem(features, weights, 3)
    end = problem.run_em_from(1.0 * labels[None, None, counts > 0], problem.solver(weights), 1e-13, 9000)
    found = clusterer.evaluate(kept | end.first, features)
    assert found.log_density[0] @ counts == pytest.approx(expected.score(rows) * len(rows), rel=1e-9)
    np.testing.assert_allclose(found.posterior[0], expected.predict_proba(x), atol=1e-4)


def test_the_prior_is_the_total_covariance_over_k_to_the_2_over_d_and_worth_one_subject():
    x = clouds()[0] + 100 * (np.arange(200)[:, None] < 20)
    classes_ = x[:20], x[20:]
    prior = np.cov(x.T, bias=True) / 2 ** (2 / 3)
    covariances = [(len(part) * np.cov(part.T, bias=True) + prior) / (len(part) + 1) for part in classes_]
    expected = sum(
        multivariate_normal(part.mean(axis=0), covariance).logpdf(part).sum() + len(part) * np.log(len(part) / 200)
        for part, covariance in zip(classes_, covariances, strict=True)
    )
    assert full_fit(x, GaussianMixture("VVV"), 2, "raw")[0].log_likelihood.item() == pytest.approx(expected, rel=1e-9)


def test_redundant_features_change_nothing():
    x = clouds()[0]
    padded = np.column_stack([x, np.full(len(x), 7.0), x @ [1, -2, 3]])
    plain, redundant = (full_fit(data, GaussianMixture("VVV"), 3, "raw")[0] for data in (x, padded))
    assert adjusted_rand_score(plain.labels[0], redundant.labels[0]) == 1
    assert plain.n_parameters == redundant.n_parameters == 29


def test_k_means_reaches_scikit_learns_optimum():
    x, counts = clouds()
    weights = 1.0 * counts[None]
    labels = bound(specified(x, k=4, clusterer=KMeans(50)), weights).fit(4, search(0)).labels[0]
    expected = cluster.KMeans(4, n_init=50, tol=0, random_state=0).fit(x, sample_weight=counts)
    assert adjusted_rand_score(labels, expected.labels_) == 1


def test_unconverged_and_failed_fits_are_counted():
    frame = continuum(rng=0)
    # A few subjects far from the rest are a class at once, so some fits converge even so.
    assert (run(frame, clusterer=GaussianMixture(max_iter=1, tol=1e-12)).fit_status == 1).mean() > 0.5

    class Fussy(cluster.KMeans):
        def fit(self, x):
            if len(np.unique(x, axis=0)) < 95:
                raise ValueError("too few")
            return super().fit(x)

    ds = run(frame, clusterer=Fussy(n_init=1), representations="ols")
    few = (ds.boot_counts > 0).sum("subject") < 95
    assert few.any()
    np.testing.assert_array_equal(ds.fit_status[0], 2 * few)
    assert "failed" in ds.longstab.summary()


@pytest.mark.parametrize("row", [*pd.read_csv(REFERENCE / "lme4_loglik.csv").itertuples()], ids=lambda r: r.panel)
def test_one_class_matches_lme4(row):
    fit, _ = full_fit(bundled(row.panel), GrowthMixture(row.random), 1, **COLUMNS)
    assert fit.log_likelihood.item() == pytest.approx(row.loglik, rel=1e-7)


def flexmix_cases():
    for row in pd.read_csv(REFERENCE / "flexmix_glm.csv").itertuples():
        yield pytest.param(row, GrowthMixture("none", residual="class"), id=f"glm-{row.panel}-{row.k}")
    for row in pd.read_csv(REFERENCE / "flexmix_lmm.csv").itertuples():
        yield pytest.param(row, GrowthMixture("all", *[row.variances] * 2), id=f"{row.variances}-{row.panel}-{row.k}")


@pytest.mark.parametrize(("row", "spec"), list(flexmix_cases()))
def test_growth_mixture_reaches_flexmix(row, spec):
    assert full_fit(bundled(row.panel), spec, row.k, **COLUMNS)[0].log_likelihood.item() > row.dense_loglik - 1e-4


def test_one_group_based_class_is_a_pooled_regression():
    from statsmodels.formula.api import ols

    frame = bundled("chickweight")
    fit, _ = full_fit(frame, "group_based", 1, "quadratic", **COLUMNS)
    assert fit.method.clusterer == GrowthMixture("none")
    assert fit.log_likelihood.item() == pytest.approx(ols("y ~ time + I(time**2)", frame).fit().llf, rel=1e-8)
    assert fit.n_parameters == 4


def dense_log_likelihood(design, y, parameters, q):
    shares, means, loadings, log_noise = (
        parameters[f"class_{name}"][0] for name in ("share", "mean", "loadings", "log_noise")
    )
    terms = [
        [
            np.log(share)
            + multivariate_normal(z @ mean, z[:, :q] @ g @ z[:, :q].T + noise * np.eye(len(z))).logpdf(own)
            for share, mean, g, noise in zip(shares, means, loadings.mT @ loadings, np.exp(log_noise), strict=True)
        ]
        for z, own in zip(design, y, strict=True)
    ]
    return logsumexp(terms, axis=1).sum()


@pytest.mark.parametrize(("k", "q", "shared"), [(2, 3, True), (3, 2, False), (2, 0, False)])
def test_growth_likelihood_matches_a_dense_evaluation_and_ends_at_a_maximum(k, q, shared):
    rng, n = np.random.default_rng(k), 90
    design = rng.normal(size=(n, 6, 3))
    effects = 0.5 * rng.normal(size=(n, 3)) + 2 * (np.arange(n) % k)[:, None]
    y = (design @ effects[..., None])[..., 0] + rng.normal(0, 0.4, (n, 6))
    sums = reduce(design.reshape(1, -1, 3), np.arange(6 * n), y.reshape(1, -1), 6 * np.arange(n + 1), False)
    parts = SharesPart(), MixedPart(sums, q, shared, shared)
    start = SharesPart.start(k) | {
        "class_log_noise": np.zeros((1, k)),
        "class_mean": 2.0 * np.arange(k)[None, :, None] * np.ones(3),
        "class_loadings": np.tile(np.eye(q), (1, k, 1, 1)),
    }
    end = em.EMSolver(parts, k, np.ones((1, n))).run_em(em.one_start(start), 1e-13, 3000).first
    ours, layout = em.evaluate(parts, end, k, n).log_density.sum(), Layout.of(end)
    assert ours == pytest.approx(dense_log_likelihood(design, y, end, q), rel=1e-11)

    def loss(change):
        moved = layout.unpack(layout.pack(end, 1) + change)
        moved["class_share"] = np.abs(moved["class_share"]) / np.abs(moved["class_share"]).sum()
        if shared:
            for name in "class_log_noise", "class_loadings":
                moved[name] = moved[name][:, [0] * k]
        return -em.evaluate(parts, moved, k, n).log_density.sum()

    assert -minimize(loss, np.zeros(layout.size)).fun < ours + 1e-6


@pytest.mark.parametrize("clusterer", [GaussianMixture("VVV", prior=0), GrowthMixture()])
def test_samples_from_a_fit_give_that_fit_back(clusterer):
    frame = classes(n=3000, separation=6, shares=(0.3, 0.7), rng=0, keep=(4, 8))
    fit, method = full_fit(frame, clusterer, 2, **COLUMNS)
    again = method.simulated(fit.parameters, np.random.default_rng(0).spawn(8)).fit(2, Search(np.arange(8)))
    error = again.log_likelihood.std(ddof=1) / np.sqrt(8)
    assert abs(again.log_likelihood.mean() - fit.log_likelihood.item()) < 4 * error
    np.testing.assert_allclose(np.sort(again.shares).mean(axis=0), np.sort(fit.shares[0]), atol=0.02)


@pytest.mark.slow
def test_two_outcomes_with_nothing_in_common_add_their_likelihoods():
    frame = continuum(rng=0, **RAGGED)
    frame["z"] = 500 * frame.y.sample(frac=1, random_state=0).to_numpy()
    spec = GrowthMixture("none")
    alone = sum(full_fit(frame, spec, 1, **COLUMNS | {"y": y})[0].log_likelihood for y in "yz")
    both = full_fit(frame, GrowthMixture(), 1, **COLUMNS | {"y": ["y", "z"]})[0].log_likelihood
    separate = sum(full_fit(frame, GrowthMixture(), 1, **COLUMNS | {"y": y})[0].log_likelihood for y in "yz")
    assert alone < separate <= both < separate + 10  # Four more covariances, which are zero: χ²(4)/2.


@pytest.mark.slow
def test_defaults_find_a_weak_difference_in_shape():
    for seed in range(5):
        frame = hidden_curvature(rng=seed)
        assert run(frame, n_boot=1, truth="group").recovery.sel(representation="bspline") > 0.9


def test_auto_takes_the_growth_mixture_only_where_precision_differs():
    def chosen(frame):
        return specified(frame, **COLUMNS).clusterer

    balanced = continuum(rng=0)
    assert chosen(balanced) == GaussianMixture("EEE")
    assert chosen(continuum(n=18, rng=0)) == GaussianMixture("EEE")
    assert all(chosen(balanced.drop(index=row)).name == "gmm" for row in range(8))
    assert chosen(continuum(dropout=0.5, dropout_after=2, rng=0)) == GrowthMixture()


def test_dropouts_are_no_class_by_default_and_are_flagged_where_they_become_one():
    frame = continuum(dropout=0.5, dropout_after=2, rng=0)
    assert run(frame, truth="dropped_out").recovery.max() < 0.05
    two_step = run(frame, truth="dropped_out", clusterer="gmm")
    assert two_step.recovery.max() > 0.5
    assert "follow the number of visits" in two_step.longstab.summary(details=True)
