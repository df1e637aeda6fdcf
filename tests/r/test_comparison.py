import numpy as np
import pytest
from scipy.special import logsumexp
from scipy.stats import multivariate_normal
from sklearn.metrics import adjusted_rand_score

import longstab
from longstab.r import Mclust, compare_lme4, compare_mclust

pytestmark = [pytest.mark.usefixtures("bridge"), pytest.mark.slow]

CHICKS, CHICK_COLUMNS = longstab.datasets.chickweight(), {"id": "chick", "time": "day", "y": "weight"}
OPTIONS = CHICK_COLUMNS | {"k": 2, "representations": ["ols", "fpca"], "n_boot": 8, "rng": 0, "n_jobs": 1}
TERMS = [f"{cause}_difference" for cause in ("arithmetic", "prior", "optimum", "stopping")]


def compared(x, covariance, k=2, prior=1, **options):
    clusterer = longstab.GaussianMixture(covariance, prior=prior)
    return compare_mclust(x, k=k, clusterer=clusterer, n_boot=2, rng=0, n_jobs=1, **options).squeeze("representation")


@pytest.fixture(scope="module")
def chicks(bridge):
    return compare_mclust(CHICKS, **OPTIONS)


@pytest.mark.parametrize("evaluate", ["all", "out_of_bag"])
def test_each_side_is_the_run_of_that_clusterer(evaluate):
    options = OPTIONS | {"evaluate": evaluate}
    both = compare_mclust(CHICKS, **options, clusterer=longstab.GaussianMixture("EEE"))
    runs = [
        longstab.stability(CHICKS, **options, clusterer=c) for c in (longstab.GaussianMixture("EEE"), Mclust("EEE"))
    ]
    for engine, run in zip(["longstab", "mclust"], runs, strict=True):
        side = both.sel(engine=engine)
        np.testing.assert_allclose(side.loglik, run.log_likelihood)
        np.testing.assert_allclose(side.bic, run.n_parameters * np.log(50) - 2 * run.log_likelihood)
        for name in "mean_sampling_variance", "mean_representation_variance", "sampling_instability", "fit_status":
            np.testing.assert_allclose(side[name], run[name])
    gaps = (runs[0].coclustering - runs[1].coclustering).values[:, *np.triu_indices(50, 1)]
    np.testing.assert_allclose(both.coclustering_difference, np.sqrt(np.nanmean(gaps**2, axis=1)))
    np.testing.assert_allclose(both.ari, list(map(adjusted_rand_score, runs[0].labels, runs[1].labels)))
    for term in "sampling_variance", "representation_variance":
        np.testing.assert_allclose(both[f"{term}_difference"], runs[0][f"mean_{term}"] - runs[1][f"mean_{term}"])


def test_parameters_give_the_likelihood_and_the_labels(chicks):
    for name in chicks.representation.values:
        x = longstab.represent(CHICKS, **CHICK_COLUMNS, representation=name)
        for engine in chicks.engine.values:
            fit, d = chicks.sel(representation=name, engine=engine), x.shape[1]
            assert [name for name in fit.feature_name.values if name] == list(x)
            classes = zip(fit.class_mean.values[:, :d], fit.class_covariance.values[:, :d, :d], strict=True)
            joint = np.log(fit.class_share.values) + np.transpose([multivariate_normal(*c).logpdf(x) for c in classes])
            assert logsumexp(joint, axis=1).sum() == pytest.approx(fit.loglik.item(), rel=1e-4)
            np.testing.assert_array_equal(joint.argmax(axis=1), fit.labels)


def test_the_four_terms_sum_to_the_gap(chicks):
    np.testing.assert_allclose(sum(chicks[term] for term in TERMS), -chicks.loglik.diff("engine").squeeze(), atol=1e-9)
    assert abs(chicks.arithmetic_difference).max() < 1e-6


def test_clear_classes_agree_in_everything():
    x = np.random.default_rng(0).normal(np.repeat([[0, 0], [15, 0], [0, 15]], [30, 70, 50], axis=0))
    both = compared(x, "VVV", k=3, prior=0)
    np.testing.assert_allclose(both.class_share[1], np.array([70, 50, 30]) / 150)
    assert (both.ari, both.disagreement, both.higher, both.coclustering_difference) == (1, "none", "equal", 0)
    for name in "class_share", "class_mean", "class_covariance":
        np.testing.assert_allclose(*both[name], atol=1e-6)
    assert "are the same for raw" in both.longstab.summary()


def test_a_strong_prior_is_named_as_the_cause():
    rng = np.random.default_rng(0)
    x = np.concatenate([rng.normal(0, 0.3, 200), rng.normal(3, 1.2, 200)])[:, None]
    both = compared(x, "VVV", prior=60)
    assert (both.disagreement, both.higher) == ("prior", "mclust")
    assert both.prior_difference < -1
    assert "the prior moves some subjects" in both.longstab.summary()
    assert compared(x, "VVV", prior=0, mclust_prior=True).prior_difference > 0


def test_another_optimum_is_named_as_the_cause():
    # mclust starts one feature from its quantiles, which part the large class and join the two small ones.
    x = np.random.default_rng(0).normal(np.repeat([0, 30, 40], [300, 10, 10]))[:, None]
    both = compared(x, "EEE", k=3, screen_outliers=False)
    assert (both.disagreement, both.higher) == ("optimum", "longstab")
    assert f"longstab's is higher by {both.optimum_difference.item():.2f}." in both.longstab.summary()


def test_other_arithmetic_is_named_as_the_cause():
    from sklearn.datasets import load_iris

    both = compared(load_iris().data, "VVE", k=3, prior=0)
    assert (both.disagreement, both.higher) == ("arithmetic", "longstab")
    assert "as if the volumes were equal" in both.longstab.summary()


def test_auto_makes_mclusts_choice_on_the_irises():
    from sklearn.datasets import load_iris

    both = compared(load_iris().data, "auto", prior=0)
    assert longstab.results.settings(both)["clusterer"]["options"]["covariance"] == both.mclust_choice == "VEV"
    assert (both.ari, both.higher) == (1, "equal")


def test_a_tiny_class_is_called_degenerate():
    x = np.vstack([np.random.default_rng(0).normal(size=(60, 2)), [[9, 9], [9.5, 9]]])
    assert compared(x, "EEE", screen_outliers=False).degenerate.all()


def test_singular_features_are_compared_in_their_subspace():
    x = np.random.default_rng(0).normal(np.repeat([0, 8], 40))[:, None] * [3, 4] + [1, 2]
    both = compared(x, "VVV", prior=0)
    assert (both.disagreement, both.higher) == ("none", "equal")
    np.testing.assert_allclose(*both.class_mean, atol=1e-5)


def test_failed_draws_are_counted_and_told():
    x = np.random.default_rng(0).normal(np.repeat([[0, 0], [8, 8]], 20, axis=0))
    both = compared(x, "VVV", draws=[np.arange(40), np.repeat([0, 1, 38, 39], 10)])
    assert both.n_failed.values.tolist() == [0, 1]
    assert "Draws without a fit by mclust: 1 for raw" in both.longstab.summary()
    with pytest.raises(ValueError, match="mclust found no Gaussian mixture"):
        compared(x[np.repeat([0, 1, 38, 39], 10)], "VVV")


@pytest.mark.parametrize("weights", [None, {"ols": 1, "bspline": 2, "fpca": 3, "mixed": 4}])
def test_a_representation_that_mclust_cannot_fit_is_reported_and_the_rest_compared(weights, tmp_path):
    visits, options = longstab.datasets.pbcseq(), {"id": "id", "time": "years", "y": "log_bili", "k": 2, "n_boot": 2}
    both = compare_mclust(visits, **options, representation_weights=weights, rng=0)
    (lost,) = both.representation.values[both.disagreement == "no fit"].tolist()
    assert both.ari.isnull().sum() == 1
    assert f"Not compared: {lost}. mclust found no" in both.longstab.summary()
    assert "nan" not in both.longstab.summary() + both.sel(representation=lost).longstab.summary()
    rest = [name for name in both.representation.values.tolist() if name != lost]
    weights = weights and {name: weights[name] for name in rest}
    alone = compare_mclust(visits, **options, representations=rest, representation_weights=weights, rng=0)
    for name in "ari", "labels", "representation_weight", "mean_sampling_variance", "mean_representation_variance":
        np.testing.assert_allclose(both.sel(representation=rest)[name], alone[name])
    both.longstab.save(tmp_path / "both.nc")
    assert longstab.load(tmp_path / "both.nc").identical(both)


def test_a_comparison_is_saved_and_described(chicks, tmp_path):
    for both in chicks, compare_lme4(CHICKS.assign(chick="c" + CHICKS.chick.astype(str)), **CHICK_COLUMNS):
        both.longstab.save(tmp_path / "both.nc")
        assert longstab.load(tmp_path / "both.nc").identical(both)
        assert both.longstab.summary().startswith("50 subjects")
        with pytest.raises(ValueError, match="sliced along 'engine'"):
            both.isel(engine=0).longstab.summary()


def test_only_a_gaussian_mixture_can_be_compared():
    with pytest.raises(ValueError, match="clusterer must be 'gmm'"):
        compare_mclust(CHICKS, **OPTIONS, clusterer="kmeans")


def test_lme4_gives_its_published_fit_of_the_sleep_study():
    both = compare_lme4(longstab.datasets.sleepstudy(), id="subject", time="days", y="reaction")
    np.testing.assert_allclose(-2 * both.loglik, 1743.63, atol=0.01)
    np.testing.assert_allclose(both.fixed_effects, [[251.405, 10.467]] * 2, atol=1e-3)
    np.testing.assert_allclose(both.covariance, [[[612.1, 9.6], [9.6, 35.07]]] * 2, atol=0.02)
    np.testing.assert_allclose(both.residual_sd, 25.592, atol=1e-3)
    assert both.difference.max() < 1e-3
    assert "longstab and lme4 agree" in both.longstab.summary()


@pytest.mark.parametrize(
    "spec",
    [
        longstab.Mixed("time + I(time**2)"),
        longstab.Mixed("1"),
        longstab.Mixed("0 + time"),
        longstab.Mixed(covariates='diet"); q("no'),
        longstab.Mixed(normalize=True),
    ],
)
def test_lme4_fits_formulas_and_covariates(spec):
    frame = CHICKS.assign(day=CHICKS.day / 21 - 0.5, **{'diet"); q("no': CHICKS.diet.astype(str)})
    both = compare_lme4(frame, **CHICK_COLUMNS, representation=spec)
    np.testing.assert_allclose(both.random_effects[0], longstab.represent(frame, **CHICK_COLUMNS, representation=spec))
    assert both.difference.max() < 0.01
    assert both.loglik[0] > both.loglik[1] - 1e-6
    np.testing.assert_allclose(*both.fixed_effects, rtol=1e-3)


def test_a_failure_of_lme4_is_told_apart_by_the_likelihood():
    fertility, columns = longstab.datasets.fertility(), {"id": "country", "time": "year", "y": "fertility"}
    raw, centred = (compare_lme4(fertility.eval(f"year = year - {origin}"), **columns) for origin in (0, 1985))
    assert "longstab's fit has the higher" in raw.longstab.summary()
    assert raw.loglik[0].item() == pytest.approx(centred.loglik[1].item(), abs=0.01)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"representation": "ols"}, "must be 'mixed'"),
        ({"representation": longstab.Mixed(center=True)}, "without center"),
        ({"y": ["weight", "diet"]}, "Give one of"),
    ],
)
def test_what_lme4_cannot_fit_is_refused(options, message):
    with pytest.raises(ValueError, match=message):
        compare_lme4(CHICKS, **CHICK_COLUMNS | options)


def test_both_engines_get_the_features_of_a_link_and_a_family_without_one_is_refused():
    options = OPTIONS | {"representations": "ols", "n_boot": 2}
    both = compare_mclust(CHICKS, **options, family="skewed").squeeze("representation")
    own = longstab.stability(CHICKS, **options, family="skewed", clusterer="gmm")
    means = (both.class_share * both.class_mean).sum("cluster")
    np.testing.assert_allclose(means, np.tile(own.features[0].mean("subject"), (2, 1)), rtol=0.01)
    with pytest.raises(ValueError, match="family='t'"):
        compare_mclust(CHICKS, **options, family="t")
