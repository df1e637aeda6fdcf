"""Class shares by a multinomial logit."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from hypothesis import given, settings
from hypothesis import strategies as st
from panels import COLUMNS, LINES, bundled, run

import longstab
from longstab import GrowthMixture

PBC = bundled("pbcseq")


def fit(frame, membership, k=2, **options):
    return longstab.fit(frame, k=k, clusterer=GrowthMixture(membership=membership), rng=0, **COLUMNS | LINES | options)


def odds(model):
    return model.longstab.parameters().query("part == 'membership'").set_index(["cluster", "term"])


def evident(seed=0, n=240, k=3):
    """Classes so far apart that they are as good as observed."""
    rng = np.random.default_rng(seed)
    people = pd.DataFrame({"id": range(n), "age": rng.normal(50, 10, n), "site": rng.choice(list("abc"), n)})
    pull = np.outer((people.age - 50) / 15 + 0.5 * (people.site == "b"), np.arange(k))
    people["group"] = np.argmax(pull + rng.gumbel(size=(n, k)), axis=1)
    frame = people.merge(pd.DataFrame({"time": range(4)}), how="cross")
    return frame.assign(y=15 * frame.group + rng.normal(size=n)[frame.id] + rng.normal(size=len(frame)))


def test_it_reaches_the_optimum_that_lcmm_finds_only_from_a_good_start():
    """lcmm 2.2.1: hlme(y ~ time, random = ~time, mixture = ~time, classmb = ~age + sex, ng = 2), with 1 for women."""
    model = fit(PBC.assign(sex=PBC.sex == "f"), "age + sex")
    assert model.log_likelihood.item() == pytest.approx(-1495.7351, abs=1e-3)
    assert model.n_parameters == 11
    np.testing.assert_allclose(odds(model).estimate, [-0.0741781, 0.00505919, -0.923343], rtol=5e-3)
    np.testing.assert_allclose(odds(model).se, [0.8399, 0.01319, 0.4244], rtol=0.02)
    curves = model.longstab.parameters().query("part == 'curve'")
    np.testing.assert_allclose(curves.se, [0.05287, 0.01974, 0.1209, 0.03029], rtol=0.02)


@pytest.mark.slow
@settings(max_examples=6, deadline=None, derandomize=True)
@given(st.integers(0, 10**6), st.integers(2, 3))
def test_evident_classes_give_the_logit_of_statsmodels(seed, k):
    frame = evident(seed, k=k)
    model = fit(frame, "site + age", k)
    people = frame.groupby("id").first().assign(label=model.labels.values.astype(int))
    expected = sm.MNLogit.from_formula("label ~ site + age", people).fit(disp=0)
    assert list(odds(model).loc[1].index) == list(expected.params.index)
    np.testing.assert_allclose(odds(model).estimate, expected.params.T.values.ravel(), atol=1e-3)
    np.testing.assert_allclose(odds(model).se, expected.bse.T.values.ravel(), rtol=1e-3)
    assert not odds(model).flag.any()


@pytest.mark.slow
def test_the_units_of_a_covariate_change_only_its_coefficient():
    years, seconds = fit(PBC, "age"), fit(PBC.assign(age=2e9 + 3e7 * PBC.age), "age")
    np.testing.assert_allclose(seconds.model_posterior, years.model_posterior, atol=1e-6)
    assert 3e7 * odds(seconds).estimate[1, "age"] == pytest.approx(odds(years).estimate[1, "age"], rel=1e-4)


@pytest.mark.slow
def test_an_empty_cell_gives_a_finite_flagged_estimate_and_leaves_the_others_their_errors():
    frame = evident(k=2).query("not (site == 'c' and group == 1)")
    found = odds(fit(frame, "site + age")).loc[1]
    assert found.flag.to_dict() == {"Intercept": "", "site[T.b]": "", "site[T.c]": "on a boundary", "age": ""}
    assert 5 < abs(found.estimate["site[T.c]"]) < 100
    rest = odds(fit(frame.query("site != 'c'"), "site + age")).loc[1]
    np.testing.assert_allclose(found.se.dropna(), rest.se, rtol=1e-2)


@pytest.mark.slow
def test_complete_separation_is_flagged():
    frame = evident(k=2).eval("marker = group + age / 100")
    found = odds(fit(frame, "marker"))
    assert np.isfinite(found.estimate).all()
    assert found.flag[1, "marker"] == "on a boundary"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("membership", "message"),
    [
        ("age + months", "'months' in membership is constant, or collinear"),
        ("age + one", "'one' in membership is the same for all"),
        ("country", "'country' in membership is the same for all"),
        ("albumin", "'albumin' must be constant within a subject, but subject 1 has"),
        ("np.log(age - 30)", r"'np.log\(age - 30\)' in membership is no finite number for subject"),
        ("0 + age", "needs its intercept"),
        ("aeg", "'aeg'"),
        ("age +", "cannot be used"),
        (["age"], "takes a formula"),
    ],
)
def test_a_bad_covariate_is_named(membership, message):
    with pytest.raises(ValueError, match=message):
        fit(PBC.assign(months=12 * PBC.age, one=1, country="US"), membership)


@pytest.mark.slow
def test_a_value_may_stand_on_one_row_and_subjects_without_one_are_counted():
    first = PBC.assign(age=PBC.age.where(PBC.time == 0), sex=PBC.sex.where(PBC.time == 0))
    assert fit(first, "age + sex").log_likelihood == fit(PBC, "age + sex").log_likelihood
    model = fit(PBC.assign(age=PBC.age.where(PBC.id > 3)), "age")
    assert model.left_out.values.tolist() == [1, 2, 3]
    assert model.n_unused_rows == np.sum(PBC.id <= 3)


@pytest.mark.slow
def test_a_saved_result_predicts_and_extends_with_the_terms_that_it_learnt(tmp_path):
    options = {"clusterer": GrowthMixture(membership="center(age) + sex"), "representations": "ols"}
    ds = run(PBC, n_boot=4, **options)
    ds.longstab.save(tmp_path / "result.nc")
    loaded = longstab.load(tmp_path / "result.nc")
    one = loaded.longstab.predict(PBC.query("id == 5"))
    np.testing.assert_allclose(one.model_posterior, ds.model_posterior.sel(subject=[5]))
    np.testing.assert_array_equal(loaded.longstab.extend(2).boot_labels, run(PBC, n_boot=6, **options).boot_labels)
    assert odds(loaded).replicate_sd.gt(0).all()
    assert "center(age) + sex" in loaded.longstab.methods()


@pytest.mark.slow
def test_the_likelihood_ratio_test_finds_evident_classes_and_more_never_fit_worse():
    options = {"clusterer": GrowthMixture(membership="age"), "representations": "ols", "n_jobs": 1}
    ds = longstab.select_k(evident(n=90, k=2), k=4, n_boot=2, n_lrt=19, n_panels=0, rng=0, **COLUMNS, **options)
    assert ds.lrt_p_value.sel(k=2) == 0.05
    assert (ds.log_likelihood.diff("k") > -1e-6).all()
