"""``covariates=``, against statsmodels and against data from which known effects were taken off by hand."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from panels import COLUMNS, repeated, run, specified
from sklearn.cluster import AgglomerativeClustering
from sklearn.decomposition import PCA
from sklearn.metrics import adjusted_rand_score

import longstab
from longstab import GrowthMixture, Mixed
from longstab.null_models.rows import PanelRows
from longstab.results import settings

N, FORMULA = 90, "age + drug:time + dose"


def panel(apart=0.0, seed=0):
    """Lines at five times. Covariates move them further than the classes do."""
    rng = np.random.default_rng(seed)
    level, slope, age = rng.normal(size=(3, N)) * [[1], [0.3], [10]] + [[0], [0], [60]]
    subjects = {"id": np.arange(N), "age": age, "drug": rng.choice(["a", "b", "c"], N), "site": rng.integers(1, 4, N)}
    frame = pd.DataFrame(subjects).assign(group=np.arange(N) % 2).merge(pd.Series(range(5), name="time"), how="cross")
    frame["dose"] = rng.normal(size=len(frame))
    frame["plain"] = level[frame.id] + (slope[frame.id] + apart * frame.group) * frame.time
    frame["plain"] += 0.5 * rng.normal(size=len(frame))
    return frame.assign(y=frame.plain + 0.5 * frame.age + 5 * (frame.drug == "b") * frame.time + 2 * frame.dose)


FRAME, CLASSES = panel(), panel(apart=3)
GROUP = np.arange(N) % 2


def fit(frame=FRAME, covariates=FORMULA, k=1, **options):
    return longstab.fit(frame, k=k, covariates=covariates, rng=0, **COLUMNS | options)


def estimates(model, *parts, **options):
    table = model.longstab.parameters(**options)
    return table[table.part.isin(parts or ["curve", "covariate"])].set_index("term")


@pytest.mark.slow
@pytest.mark.parametrize("formula", [FORMULA, "drug * time + C(site)", "bs(age, df=3) + I(age > 60):dose"])
def test_one_class_has_the_names_and_estimates_of_statsmodels(formula):
    theirs = smf.mixedlm(f"y ~ time + {formula}", FRAME, groups="id", re_formula="1").fit(reml=False)
    model = fit(covariates=formula, clusterer=GrowthMixture("intercept"))
    ours = estimates(model)
    assert model.log_likelihood.item() == pytest.approx(theirs.llf, abs=1e-4)
    assert model.n_parameters == len(theirs.fe_params) + 2
    assert sorted(ours.index) == sorted(theirs.fe_params.index)
    np.testing.assert_allclose(ours.estimate, theirs.fe_params[ours.index], atol=1e-3)
    np.testing.assert_allclose(ours.se, theirs.bse_fe[ours.index], rtol=0.02)


@pytest.mark.slow
@pytest.mark.parametrize("clusterer", ["growth", "kmeans"])
def test_curves_are_at_the_given_covariates_and_else_at_the_means(clusterer):
    model, times = fit(clusterer=clusterer), np.array([0, 1.5, 4])
    b = estimates(model).estimate

    def line(age, drug_b, drug_c, dose):
        slope = b["time"] + drug_b * b["drug[T.b]:time"] + drug_c * b["drug[T.c]:time"]
        return b["Intercept"] + age * b["age"] + dose * b["dose"] + slope * times

    means = FRAME.age.mean(), (FRAME.drug == "b").mean(), (FRAME.drug == "c").mean(), FRAME.dose.mean()
    np.testing.assert_allclose(model.longstab.curves(times).estimate, line(*means))
    np.testing.assert_allclose(model.class_curve.values.ravel()[[0, 15, 40]], line(*means))
    given = model.longstab.curves(times, covariates={"age": 45, "drug": "b"})
    np.testing.assert_allclose(given.estimate, line(45, 1, 0, means[3]))


@pytest.mark.slow
def test_the_band_at_zero_is_the_interval_of_the_intercept():
    model = fit()
    band = model.longstab.curves([0], covariates={"age": 0, "dose": 0})
    np.testing.assert_allclose(
        band[["low", "high"]].values[0], estimates(model).loc["Intercept", ["low", "high"]].tolist()
    )


@pytest.mark.slow
@pytest.mark.parametrize("clusterer", ["auto", "gmm", "kmeans", AgglomerativeClustering()])
def test_every_method_finds_the_classes_behind_the_covariates(clusterer):
    names = ["ols", "bspline", "fpca", "mixed", "slope", *([] if clusterer == "auto" else ["raw", PCA(2)])]
    ds = run(CLASSES, covariates=FORMULA, representations=names, clusterer=clusterer, n_boot=3)
    assert min(adjusted_rand_score(GROUP, labels) for labels in ds.labels) > 0.95
    assert not ds.fit_status.any()
    np.testing.assert_allclose(ds.class_curve[:4], ds.class_curve[[0] * 4], atol=0.3)
    assert "age" not in estimates(ds, representation="slope").index


@pytest.mark.parametrize("representation", ["raw", PCA(2)])
def test_class_curves_of_features_are_means_of_adjusted_values(representation):
    model = fit(CLASSES, k=2, representation=representation, clusterer="kmeans")
    b = estimates(model, "covariate").estimate
    slopes = CLASSES.drug.map({"a": 0, "b": b["drug[T.b]:time"], "c": b["drug[T.c]:time"]})
    levels = b["age"] * CLASSES.age + b["dose"] * CLASSES.dose
    values = CLASSES.y - (levels - levels.mean()) - (slopes - slopes.mean()) * CLASSES.time
    means = values.groupby([model.labels.values[CLASSES.id], CLASSES.time]).mean()
    np.testing.assert_allclose(model.longstab.curves(range(5)).estimate, means)


def test_each_replicate_refits_the_adjustment():
    counts = np.random.default_rng(1).multinomial(N, np.ones(N) / N, 2)
    draws = [np.repeat(np.arange(N), each) for each in counts]
    ds = run(CLASSES, covariates=FORMULA, representations="ols", clusterer="kmeans", draws=draws, n_boot=2)
    alone = [estimates(fit(repeated(CLASSES, each), clusterer="kmeans"), "covariate").estimate for each in counts]
    np.testing.assert_allclose(estimates(ds, "covariate").replicate_sd, np.std(alone, axis=0, ddof=1), rtol=1e-2)


def test_a_mixture_of_features_gives_no_errors_that_ignore_the_adjustment():
    table = estimates(fit(clusterer="gmm"))
    assert set(table.flag) == {"adjusted beforehand"}
    assert table.se.isna().all()


@pytest.mark.slow
def test_classes_that_differ_only_in_an_effect():
    frame = FRAME.assign(y=FRAME.y + 3 * FRAME.group * FRAME.dose)
    model = fit(frame, "age + drug:time", k=2, clusterer=GrowthMixture(by_class="dose"))
    assert adjusted_rand_score(GROUP, model.labels) > 0.95
    table = estimates(model, "covariate")
    np.testing.assert_allclose(np.sort(table.estimate["dose"]), [2, 5], atol=0.15)
    assert table.cluster.isna().tolist() == [name != "dose" for name in table.index]


@pytest.mark.slow
def test_several_outcomes_have_effects_of_their_own():
    frame = FRAME.assign(z=panel(seed=1).plain - FRAME.dose)
    options = {"clusterer": GrowthMixture("none", by_class="age"), "covariates": "dose"}
    both = estimates(fit(frame, y=["y", "z"], **options))
    for outcome in "y", "z":
        alone = estimates(fit(frame, y=outcome, **options))
        np.testing.assert_allclose(both[both.outcome == outcome].estimate, alone.estimate, rtol=1e-6)


@pytest.mark.slow
def test_time_means_the_analysis_time_and_may_be_taken_as_categories():
    model = fit(FRAME.rename(columns={"time": "week"}).assign(time="noon"), time="week")
    assert model.log_likelihood.item() == pytest.approx(fit().log_likelihood.item())
    model = fit(covariates="drug:C(time)", clusterer="group_based")
    cell = FRAME.query("drug == 'b' and time == 2").y.mean()
    assert model.longstab.curves([2], covariates={"drug": "b"}).estimate.item() == pytest.approx(cell)


@pytest.mark.slow
def test_categories_keep_their_order_and_new_subjects_need_not_have_them_all(tmp_path):
    frame = CLASSES.assign(drug=pd.Categorical(CLASSES.drug, ["c", "b", "a"]), band=pd.cut(CLASSES.age, [0, 60, 200]))
    fit(frame, FORMULA + " + band", k=2).longstab.save(tmp_path / "model.nc")
    model = longstab.load(tmp_path / "model.nc")
    assert "drug[T.a]:time" in estimates(model).index
    new = frame[frame.drug == "b"].astype({"drug": str})
    np.testing.assert_array_equal(model.longstab.predict(new).labels, model.labels.sel(subject=new.id.unique()))
    with pytest.raises(ValueError, match="'drug' has values that the fitted data do not: 'd'"):
        model.longstab.predict(new.assign(drug="d"))


@pytest.mark.parametrize("clusterer", ["growth", "kmeans"])
def test_slopes_are_blind_to_a_covariate_that_is_constant_within_subjects(clusterer):
    options = {"k": 2, "representation": "slope", "clusterer": clusterer}
    ours, theirs = fit(CLASSES, "age", **options), fit(CLASSES, None, **options)
    pd.testing.assert_frame_equal(ours.longstab.parameters(), theirs.longstab.parameters(), atol=1e-6)
    pd.testing.assert_frame_equal(ours.longstab.curves(covariates={"age": 1}), theirs.longstab.curves(), atol=1e-6)


def test_added_noise_is_what_the_covariates_leave():
    ds = run(CLASSES, covariates=FORMULA, representations="ols", resampling="noise", n_boot=1)
    assert settings(ds)["protocol"]["noise"] == pytest.approx(0.5, rel=0.15)


@pytest.mark.slow
def test_the_controls_find_effects_on_the_links_scale_and_leave_the_values():
    frame = FRAME.assign(y=np.exp(FRAME.y / 5))
    data = specified(frame, covariates=FORMULA, family="skewed", representations="ols", **COLUMNS).data
    by_hand = frame.assign(y=data[0].family.working(frame.y.to_numpy()))
    linked = specified(by_hand, covariates=FORMULA, family="normal", representations="ols", **COLUMNS).data
    rows, added = PanelRows.of(data, FORMULA), PanelRows.of(linked, FORMULA).added
    np.testing.assert_array_equal(rows.y, data[0].curves.y)
    np.testing.assert_allclose(rows.effects[0], added - added.mean(), atol=1e-6)
    assert added.any()
    assert not rows.added.any()


@pytest.mark.slow
def test_missing_covariates_are_counted():
    frame = FRAME.assign(age=FRAME.age.where(FRAME.id > 1), dose=FRAME.dose.where(FRAME.index != 99))
    model = fit(frame)
    assert model.log_likelihood.item() == pytest.approx(fit(frame.dropna()).log_likelihood.item())
    assert model.left_out.values.tolist() == [0, 1]
    assert "11 rows (missing covariate: 11)" in run(frame, covariates=FORMULA, representations="ols").longstab.summary()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("age + one", "'one' is constant"),
        ("age + word", "'word' is constant"),
        ("I(age > 0)", r"'I\(age > 0\)\[T.True\]' is constant"),
        ("dose + age + months", "'months' is collinear with 'age'. "),
        ("age + now", "'now' is collinear with 'age' and the basis in time"),
        ("age + time", "'time' is collinear with the basis in time"),
        ("log(dose)", r"'log\(dose\)' is not finite where dose = -"),
        ("y", "'y' is an outcome"),
        ("aeg", "no column 'aeg'.*Did you mean 'age'"),
        (3, "right-hand side"),
    ],
)
def test_a_covariate_that_cannot_be_used_is_named(formula, message):
    frame = FRAME.assign(one=0.1, word="a", months=12 * FRAME.age, now=FRAME.age + FRAME.time)
    with pytest.raises(ValueError, match=message):
        fit(frame, formula)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"aeg": 1}, "no covariate 'aeg'"),
        ({"drug": "d"}, "do not: 'd'"),
        ({"age": "old"}, "finite number"),
        ({"age": [1, 2]}, "one value"),
        ("age", "each name"),
    ],
)
def test_values_for_curves_are_checked(given, message):
    with pytest.raises(ValueError, match=message):
        fit().longstab.curves(covariates=given)


def test_the_mixed_representation_takes_any_columns_and_drops_those_that_add_nothing():
    frame = FRAME.assign(C=FRAME.age, one=1, word="a", months=12 * FRAME.age)
    ours, theirs = (
        longstab.represent(frame, representation=Mixed(covariates=names), **COLUMNS)
        for names in (["C", "one", "word", "months"], "age")
    )
    np.testing.assert_allclose(ours, theirs, atol=1e-6)
    nothing, plain = (
        fit(frame, None, representation=Mixed(covariates=names), clusterer="growth") for names in ("word", ())
    )
    assert nothing.log_likelihood.item() == pytest.approx(plain.log_likelihood.item())
    with pytest.raises(ValueError, match="covariates of its own"):
        fit(representation=Mixed(covariates="age"))


@pytest.mark.slow
def test_the_controls_and_the_choice_of_k_see_through_the_covariates():
    options = {"covariates": FORMULA, "representations": "ols", "rng": 0, "n_jobs": 1, **COLUMNS}
    for frame, k in (FRAME, 1), (CLASSES, 2):
        assert longstab.select_k(frame, k=[1, 2], n_boot=2, **options).best_k.sel(criterion="bic") == k
        assert (longstab.controls(frame, k=2, p_value_only=True, **options).p_value < 0.05) == (k == 2)
