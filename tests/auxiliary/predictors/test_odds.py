import tracemalloc

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
import xarray as xr
from scipy.stats import chi2_contingency

import longstab
from longstab import predictors, simulate

NAMES = {"id": "id", "time": "time", "y": "y"}


def fitted(panel, **options):
    model = longstab.fit(panel, **NAMES, **{"k": 2, "clusterer": "growth", "rng": 0} | options)
    people, rng = panel.groupby("id", as_index=False).mean(), np.random.default_rng(1)
    return model, people.assign(
        age=50 + 10 * (people.group + rng.normal(size=len(people))),
        sex=rng.choice(["f", "m"], len(people)),
        label=model.labels.values,
    )


@pytest.fixture(scope="module")
def overlapping():
    return fitted(simulate.classes(n=2000, separation=2.5, shares=(0.6, 0.4), rng=0))


@pytest.fixture(scope="module")
def apart():
    return fitted(simulate.classes(n=600, separation=20, shares=(0.6, 0.4), sites=30, follow_site=0.7, rng=0))


def words(result):
    return " ".join(result.longstab.summary().split())


def test_the_correction_undoes_what_misclassification_takes(overlapping):
    model, people = overlapping
    found = predictors(model, "age + sex", data=people)
    age = found.isel(representation=0).sel(cluster=1, term="age")
    assert abs(age.log_odds - 0.1) < 3 * age.log_odds_se
    assert age.uncorrected_log_odds < 0.1 - 3 * age.uncorrected_se
    assert "term corrected uncorrected" in words(found)
    table = found.longstab.parameters()
    assert table.dtypes[["cluster", "estimate"]].equals(model.longstab.parameters().dtypes[["cluster", "estimate"]])
    assert list(table) == list(model.longstab.parameters())
    assert (set(table.part), set(table.flag), list(table.term)) == (
        {"membership"},
        {""},
        ["Intercept", "sex[T.m]", "age"],
    )
    assert (table.high - table.estimate).tolist() == pytest.approx(1.959964 * table.se)


def test_without_covariates_the_odds_and_their_error_are_the_fits_own(overlapping):
    model, people = overlapping
    own = model.longstab.parameters().query("part == 'membership'")
    found = predictors(model, "1", data=people).longstab.parameters()
    assert found.estimate.item() == pytest.approx(own.estimate.item(), abs=2e-3)
    assert found.se.item() == pytest.approx(own.se.item(), rel=0.05)


def test_certain_classes_give_a_logistic_regression(apart):
    model, people = apart
    found = predictors(model, "age + sex", data=people).isel(representation=0, cluster=1)
    expected = smf.logit("label ~ age + sex", people).fit(disp=False)
    # The penalty moves an estimate by about one part in a hundred.
    assert found.log_odds.values == pytest.approx(expected.params, rel=0.02)
    assert found.log_odds_se.values == pytest.approx(expected.bse, rel=0.05)
    assert found.uncorrected_log_odds.values == pytest.approx(found.log_odds.values, abs=1e-5)


def test_groups_give_clustered_errors():
    panel = simulate.classes(n=600, separation=20, sites=30, follow_site=0.7, rng=0)
    model, people = fitted(panel, groups="site")
    people["urban"] = people.site % 2
    found = predictors(model, "urban", data=people)
    expected = smf.logit("label ~ urban", people).fit(disp=False, cov_type="cluster", cov_kwds={"groups": people.site})
    table = found.longstab.parameters()
    assert table.se.tolist() == pytest.approx(expected.bse, rel=0.03)
    assert (table.high - table.estimate).tolist() == pytest.approx(2.04523 * table.se)  # Student's t on 29.
    assert "in 30 groups" in words(found)


def test_a_variable_that_follows_the_level_gets_both_figures_and_no_promise(overlapping):
    model, people = overlapping
    within = people.y - people.groupby("group").y.transform("mean")
    found = predictors(model, "age + sex", data=people.assign(age=people.age + 10 * within))
    assert set(found.longstab.parameters().flag) == {"assumption fails"}
    assert "age follows the trajectory" in words(found)
    assert "neither is unbiased. cluster term uncorrected corrected" in words(found)


def test_a_level_that_one_class_lacks_has_a_finite_estimate(overlapping):
    model, people = overlapping
    rare = people.index.isin(np.argsort(model.model_posterior.values[:, 1])[:8])
    row = predictors(model, "rare", data=people.assign(rare=1 * rare)).longstab.parameters().iloc[1]
    assert -4 < row.estimate < -1
    assert 1 < row.se < 3


def test_units_and_the_order_of_rows_do_not_matter(overlapping):
    model, people = overlapping
    expected = predictors(model, ["age"], data=people).isel(term=1)
    found = predictors(model, "age", data=people.assign(age=1e6 * people.age + 1e9)[::-1]).isel(term=1)
    for name in "log_odds", "log_odds_se":
        assert 1e6 * found[name].values == pytest.approx(expected[name].values, rel=1e-4)
    assert found.dependence_p_value.values == pytest.approx(expected.dependence_p_value.values, rel=1e-4)


def test_missing_covariates_are_counted_and_the_result_is_saved(apart, tmp_path):
    model, people = apart
    data = people.assign(age=people.age.mask(people.index < 12, -99), sex=pd.Categorical(people.sex, list("fmx")))[5:]
    with pytest.raises(ValueError, match="na_values"):
        predictors(model, "age", data=data)
    found = predictors(model, "age + sex", data=data, na_values=[-99])
    assert (found.n_missing_covariates, found.n_used, found.used.sum()) == (12, 588, 588)
    assert "12 with a missing covariate" in words(found)
    found.longstab.save(tmp_path / "p.nc")
    loaded = longstab.load(tmp_path / "p.nc")
    xr.testing.assert_identical(loaded, found)
    assert words(loaded) == words(found)
    assert loaded.sel(term="age", cluster=1).longstab.parameters().estimate.item() == found.log_odds[0, 1, 2]


def test_a_run_gives_each_representation_and_a_slice_says_what_it_lacks():
    panel = simulate.classes(separation=3, rng=0)
    model, people = fitted(panel)
    ds = longstab.stability(panel, **NAMES, k=2, clusterer="growth", representations=["ols", "fpca"], n_boot=1, rng=0)
    found = predictors(ds, "age", data=people)
    pd.testing.assert_frame_equal(
        found.longstab.parameters("ols"), predictors(model, "age", data=people).longstab.parameters()
    )
    assert found.longstab.parameters("fpca").estimate.tolist() == found.log_odds[1, 1].values.tolist()
    part = predictors(ds.longstab.select(subjects=range(100)), "age", data=people)
    assert not part.carries_fit_error.any()
    assert "take the mixture as known" in words(part)


def test_whole_weights_repeat_subjects_and_get_a_sandwich(apart):
    model, people = apart
    weights = 1 + 3 * (people.sex == "f").to_numpy() * people.label.to_numpy()
    found = predictors(model.assign(weight=("subject", weights / weights.mean())), "age + sex", data=people)
    repeated = people.loc[people.index.repeat(weights)]
    expected = smf.logit("label ~ age + sex", repeated).fit(
        disp=False, cov_type="cluster", cov_kwds={"groups": repeated.id}
    )
    table = found.longstab.parameters()
    assert table.estimate.tolist() == pytest.approx(expected.params, rel=0.02)
    assert np.all((0.98 * expected.bse.values < table.se) & (table.se < 1.15 * expected.bse.values))


@pytest.mark.slow
def test_variables_that_made_the_classes_are_refused():
    panel, rng = simulate.classes(rng=0), np.random.default_rng(0)
    own = {"age": rng.uniform(20, 80, 150), "end": 1 + rng.exponential(size=150), "died": rng.integers(2, size=150)}
    joint = longstab.GrowthMixture(membership="np.log(age)", event=("end", "died"))
    model, people = fitted(panel.assign(**{name: values[panel.id] for name, values in own.items()}), clusterer=joint)
    assert predictors(model, "sex", data=people).carries_fit_error
    with pytest.raises(ValueError, match="'age' is in the clusterer's membership="):
        predictors(model, "sex + age", data=people)
    with pytest.raises(ValueError, match="'age' is in the clusterer's membership="):
        longstab.external(model, "age", data=people)
    with pytest.raises(ValueError, match="'died' is in the clusterer's event="):
        longstab.external(model, "end", event="died", landmark=1, data=people)


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("age + I(2 * age + 1)", r"I\(2 \* age \+ 1\) is collinear with 'Intercept', 'age'"),
        ("age + time", "time is constant"),
        ("age + country", "country is constant"),
        ("I(age > 500)", r"I\(age > 500\)\[T.True\] is constant"),
        ("height", "no column 'height'"),
        ("0", "no terms"),
        ([], "needs covariates"),
    ],
)
def test_bad_covariates_are_named(apart, formula, message):
    model, people = apart
    with pytest.raises(ValueError, match=message):
        predictors(model, formula, data=people.assign(country="Chad", time=1))


def test_results_that_cannot_be_corrected_are_refused():
    panel = simulate.classes(rng=0)
    for options, message in ({"k": 1}, "k=1"), ({"clusterer": "kmeans"}, "only labels"):
        model, people = fitted(panel, **options)
        with pytest.raises(ValueError, match=message):
            predictors(model, "age", data=people)
    with pytest.raises(TypeError, match="Did you mean 'na_values'"):
        predictors(model, "age", data=people, na_value=[])


def test_listed_columns_keep_their_names_and_the_intercept_is_no_odds_ratio(apart):
    model, people = apart
    found = predictors(model, ["sex", "age (years)"], data=people.rename(columns={"age": "age (years)"}))
    assert found.longstab.table("predictors").term.tolist() == ["sex[T.m]", "age (years)"]
    assert "regressed on sex + age (years) by" in model.longstab.methods(predictors=found)
    assert "by sex + age (years), with" in words(found)
    assert "Intercept" not in words(found)


@pytest.mark.slow
@pytest.mark.parametrize("function", [predictors, longstab.external])
def test_no_array_has_a_row_and_a_column_for_each_subject(function):
    model, people = fitted(simulate.classes(n=6000, rng=0), representation="ols", family="normal")
    tracemalloc.start()
    function(model, "age", data=people)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * 6000**2 / 2


def test_stacked_imputations_of_a_covariate_are_refused(apart):
    model, people = apart
    with pytest.raises(ValueError, match="imputations"):
        predictors(model, "age", data=pd.concat([people, people.assign(age=people.age + 1)]))


def test_with_certain_classes_the_overall_test_is_pearson_s():
    model, people = fitted(simulate.classes(n=1500, shares=(0.4, 0.3, 0.3), separation=20, rng=0), k=3)
    people["arm"] = np.random.default_rng(2).choice(list("abc"), len(people))
    expected = chi2_contingency(pd.crosstab(people.label, people.arm))
    for formula in "arm", "0 + arm", "C(arm, Sum)":
        found = predictors(model, formula, data=people).sel(predictor="arm").squeeze()
        assert found.overall_df == expected.dof
        assert found.overall_p_value == pytest.approx(expected.pvalue, abs=0.01)


def test_a_predictor_is_tested_in_all_its_terms_whatever_their_units(overlapping):
    model, people = overlapping
    found = predictors(model, "sex * age + I(age ** 2)", data=people).isel(representation=0)
    assert found.overall_df.to_series().to_dict() == {"sex": 2, "age": 3}
    assert found.overall_p_value.sel(predictor="age") < 1e-20
    in_days = predictors(model, "sex * age + I(age ** 2)", data=people.assign(age=365 * people.age - 1000))
    np.testing.assert_allclose(in_days.overall_p_value[0], found.overall_p_value, atol=1e-4)


def test_a_wide_frame_without_ids_gives_its_predictors_by_row():
    wide = simulate.classes(n=80, rng=0).pivot(index="id", columns="time", values="y").reset_index(drop=True)
    model, ages = longstab.fit(wide, k=2, clusterer="gmm", rng=0), pd.DataFrame({"age": np.arange(80) % 7})
    by_row, by_id = (predictors(model, "age", data=data) for data in (ages, ages.rename_axis("subject")[::-1]))
    np.testing.assert_allclose(by_row.log_odds, by_id.log_odds)
