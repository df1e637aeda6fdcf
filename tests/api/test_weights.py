"""Survey weights, through every analysis."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from hypothesis import given, settings
from hypothesis import strategies as st
from panels import COLUMNS, dying, repeated, run
from scipy import stats
from sklearn.cluster import KMeans
from sklearn.decomposition import PCA

import longstab
from longstab import GrowthMixture
from longstab.cli import main

N = 120
SURVEY = longstab.simulate.classes(n=N, separation=6, rng=0).eval("site = id // 4").eval("region = id // 40")
SURVEY["w"] = np.random.default_rng(0).lognormal(size=N)[SURVEY.id]
WEIGHTS = SURVEY.groupby("id").w.first()


def fit(frame=SURVEY, k=2, clusterer="growth", **options):
    return longstab.fit(frame, k=k, clusterer=clusterer, rng=0, **COLUMNS | options)


@pytest.mark.slow
@settings(max_examples=3, deadline=None, derandomize=True)
@given(st.integers(0, 10**6))
@pytest.mark.parametrize("options", [{}, {"membership": "x", "event": ("end", "died")}])
def test_integer_weights_give_the_estimates_of_repeated_subjects(options, seed):
    rng, frame = np.random.default_rng(seed), dying(seed, n=200, apart=4)
    counts, frame["x"] = rng.integers(1, 5, 200), rng.normal(size=200)[frame.id]
    weighted = fit(frame, clusterer=GrowthMixture(**options), weights=counts[frame.id])
    copies = fit(repeated(frame, counts), clusterer=GrowthMixture(**options))
    assert (weighted.log_likelihood * counts.mean()).item() == pytest.approx(copies.log_likelihood.item(), abs=1e-3)
    np.testing.assert_allclose(*(each.longstab.parameters().estimate for each in (weighted, copies)), atol=1e-3)


@pytest.mark.parametrize("clusterer", ["kmeans", "gmm", "growth"])
def test_a_class_curve_is_the_weighted_mean_of_an_evident_class(clusterer):
    frame = SURVEY.eval("y = y + 30 * group")
    model = fit(frame, clusterer=clusterer, weights="w")
    for c in range(2):
        own = frame[model.labels.values[frame.id] == c]
        line = sm.WLS.from_formula("y ~ time", own, weights=own.w).fit()
        np.testing.assert_allclose(
            model.class_curve[c, 0], np.polyval(line.params[::-1], model.grid_time[0]), atol=1e-4
        )
        assert model.class_share[c] == pytest.approx(own.w.sum() / frame.w.sum())


@pytest.mark.parametrize("groups", [None, "site"])
def test_the_sandwich_is_that_of_statsmodels(groups):
    units = SURVEY[groups or "id"]
    robust = {"groups": units, "use_correction": False}
    line = sm.WLS.from_formula("y ~ time", SURVEY, weights=SURVEY.w).fit(cov_type="cluster", cov_kwds=robust)
    found = fit(k=1, clusterer="group_based", weights="w", groups=groups).longstab.parameters()[:2]
    np.testing.assert_allclose(found.estimate, line.params, rtol=1e-6)
    np.testing.assert_allclose(found.se, line.bse * np.sqrt(1 + 1 / (units.nunique() - 1)), rtol=1e-4)


def test_within_strata_it_is_the_variance_of_a_stratified_cluster_sample():
    frame = SURVEY.assign(y=SURVEY.y + 3 * SURVEY.region, region=SURVEY.region.where(SURVEY.site > 0, 9))
    line = sm.WLS.from_formula("y ~ time", frame, weights=frame.w).fit()
    influence = (frame.w * line.resid).to_numpy()[:, None] * line.model.exog @ line.normalized_cov_params.to_numpy()
    totals = pd.DataFrame(influence).groupby([frame.region, frame.site]).sum()
    variance = sum(len(own) * own.var() if len(own) > 1 else own.iloc[0] ** 2 for _, own in totals.groupby(level=0))
    model = fit(frame, 1, "group_based", weights="w", groups="site", strata="region")
    found = model.longstab.parameters()[:2]
    np.testing.assert_allclose(found.se, np.sqrt(variance), rtol=1e-4)
    np.testing.assert_allclose((found.high - found.estimate) / found.se, stats.t.ppf(0.975, 30 - 4))
    assert "sandwich over groups (site) within strata (region)" in model.longstab.summary(details=True)
    assert "Log pseudo-likelihood" in model.longstab.summary(details=True)


def test_a_constant_factor_changes_nothing_and_draws_ignore_the_weights():
    plain, equal = run(SURVEY, n_boot=4), run(SURVEY.assign(w=0.1), n_boot=4, weights="w")
    np.testing.assert_array_equal(equal.boot_parameters, plain.boot_parameters)
    weighted, scaled = run(SURVEY, n_boot=4, weights="w"), run(SURVEY, n_boot=4, weights=1e6 * WEIGHTS)
    np.testing.assert_allclose(weighted.weight, WEIGHTS / WEIGHTS.mean())
    np.testing.assert_allclose(scaled.boot_class_curve, weighted.boot_class_curve, atol=1e-6)
    np.testing.assert_array_equal(weighted.boot_counts, plain.boot_counts)


def test_a_replicate_multiplies_its_counts_by_the_weights():
    ds = run(SURVEY, n_boot=3, weights="w", clusterer="kmeans", representations="ols")
    mass = ds.boot_counts * ds.weight
    np.testing.assert_allclose(
        ds.boot_class_share[0, :, 1], (mass * ds.boot_labels[0]).sum("subject") / mass.sum("subject")
    )


def test_a_saved_result_keeps_its_weights_and_new_subjects_need_none(tmp_path):
    options = {"weights": "w", "strata": "region", "representations": "ols", "clusterer": "growth"}
    run(SURVEY, n_boot=2, **options).longstab.save(tmp_path / "result.nc")
    ds = longstab.load(tmp_path / "result.nc")
    np.testing.assert_array_equal(
        ds.longstab.extend(1).boot_parameters, run(SURVEY, n_boot=3, **options).boot_parameters
    )
    np.testing.assert_allclose(ds.longstab.parameters().se, fit(weights="w", strata="region").longstab.parameters().se)
    np.testing.assert_array_equal(ds.longstab.predict(SURVEY[list(COLUMNS)]).labels, ds.labels)
    assert "pseudo-likelihood" in ds.longstab.summary(details=True)
    assert "pseudo-likelihood" in ds.longstab.methods()


def test_select_k_weights_its_criteria():
    options = {"weights": "w", "representations": "ols", "clusterer": "growth", "n_jobs": 1, **COLUMNS}
    ds, model = longstab.select_k(SURVEY, k=2, n_boot=2, n_lrt=0, n_panels=0, rng=0, **options), fit(weights="w")
    icl = model.bic - 2 * (model.weight * np.log(model.model_posterior.max("cluster"))).sum()
    assert ds.icl.sel(k=2).item() == pytest.approx(icl.item())
    assert "pseudo-likelihood" in ds.longstab.summary()


@pytest.mark.slow
def test_a_wide_frame_the_estimator_and_the_command_line_take_them(tmp_path):
    expected = fit(weights="w").log_likelihood.item()
    wide = SURVEY.pivot_table(index=["id", "w"], columns="time", values="y").reset_index()
    assert fit(wide, time=None, y=None, weights="w").log_likelihood.item() == pytest.approx(expected)
    options = {"representations": "ols", "clusterer": "growth", "n_boot": 1, "rng": 0, "n_jobs": 1, **COLUMNS}
    estimator = longstab.StabilityClustering(weights="w", **options).fit(SURVEY)
    assert estimator.result_.log_likelihood.item() == pytest.approx(expected)
    SURVEY.to_csv(tmp_path / "survey.csv", sep=";", decimal=",", index=False)
    flags = ["--id", "id", "--time", "time", "--y", "y", "--weights", "w", "--clusterer", "growth", "--k", "2"]
    assert not main(["fit", str(tmp_path / "survey.csv"), *flags, "--out", str(tmp_path / "out")])
    assert longstab.load(tmp_path / "out" / "result.nc").log_likelihood.item() == pytest.approx(expected)


@pytest.mark.slow
def test_a_survey_gets_a_test_of_its_classes():
    choice = longstab.select_k(SURVEY, k=3, weights="w", **COLUMNS | {"representations": "ols"}, n_boot=5, rng=0)
    assert (choice.attrs["recommended_k"], choice.p_value.item()) == (2, 0.01)
    assert choice.lrt_p_value.isnull().all()


@pytest.mark.slow
def test_a_gap_that_only_the_sampling_made_is_no_evidence_of_classes():
    population = longstab.simulate.continuum(n=1500, spread=3, rng=0)
    chance = np.where(population.score.abs() < 0.5, 0.05, 0.5)
    sample = population.assign(w=1 / chance)[np.random.default_rng(0).random(1500)[population.id] < chance]
    options = COLUMNS | {"representations": "ols", "k": 2, "n_controls": 39, "p_value_only": True, "rng": 0}
    assert longstab.controls(sample, **options).p_value <= 0.05
    assert longstab.controls(sample, **options, weights="w").p_value > 0.05


@pytest.mark.parametrize(
    ("function", "options", "who"),
    [
        (longstab.controls, {"groups": "site"}, "longstab.controls"),
        (longstab.select_k, {"n_lrt": 19}, "The likelihood-ratio test"),
        (longstab.stability, {"clusterer": KMeans()}, "KMeans"),
        (longstab.stability, {"representations": {"pca": PCA(2)}}, "PCA.*"),
    ],
)
def test_what_would_ignore_them_refuses(function, options, who):
    with pytest.raises(ValueError, match=f"{who} cannot take survey weights"):
        function(SURVEY, k=2, weights="w", **COLUMNS, **options)


@pytest.mark.parametrize(
    ("value", "message"),
    [
        (0, "above zero, but is 0.0 for subject 7"),
        (-99, "above zero, but is -99.0 for subject 7"),
        (np.inf, "is inf for subject 7"),
        ("refused", "is 'refused' for subject 7"),
        (np.nan, "has no value for subject 7"),
        (SURVEY.time + 1, "must be constant within a subject, but subject 7"),
    ],
)
def test_a_bad_weight_is_named(value, message):
    with pytest.raises(ValueError, match=f"'w' \\(weights\\).*{message}"):
        fit(SURVEY.assign(w=SURVEY.w.where(SURVEY.id != 7, value)), weights="w")
