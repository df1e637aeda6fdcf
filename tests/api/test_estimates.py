"""p-values, contrasts, shares and the probabilities of grades."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy.special import expit, ndtri
from statsmodels.miscmodels.ordinal_model import OrderedModel

import longstab
from longstab import GrowthMixture, simulate
from longstab.engine import Analysis

CALL = {"id": "id", "time": "time", "y": "y", "representation": "ols", "family": "normal", "rng": 0}
APART = simulate.classes(n=200, separation=25, shares=(0.5, 0.3, 0.2), rng=0)
APART = APART.assign(
    x=np.random.default_rng(0).normal(size=200)[APART.id] + APART.group, end=2 + APART.id / 100, died=APART.id % 2
)


@pytest.fixture(scope="module")
def apart():
    return longstab.fit(APART, **CALL, k=3, clusterer="growth")


def test_p_values_are_those_of_a_mixed_model():
    frame = simulate.classes(n=100, separation=0, rng=0).assign(x=lambda f: f.id % 3)
    model = longstab.fit(frame, **CALL, k=1, clusterer=GrowthMixture(random="intercept"), covariates="x")
    table = model.longstab.parameters().set_index("term")
    expected = smf.mixedlm("y ~ time + x", frame, groups="id").fit(reml=False).pvalues[:3]
    assert_allclose(np.log(table.p_value[expected.index]), np.log(expected), rtol=1e-2, atol=1e-3)
    assert table.query("part in ['random', 'noise']").p_value.isna().all()


def test_a_p_value_is_the_level_at_which_the_interval_ends_at_zero():
    frame = APART.assign(site=APART.id % 8, z=APART.id % 5)
    model = longstab.fit(frame, **CALL, k=3, clusterer=GrowthMixture(membership="z"), groups="site")
    table = model.longstab.parameters()
    row = table.query("term == 'z'").index[0]
    limits = model.longstab.parameters(level=1 - table.p_value[row]).loc[row, ["low", "high"]]
    assert limits.abs().min() == pytest.approx(0, abs=1e-8)
    assert "only if the classes are real" in table.attrs["note"]


def test_contrasts_of_certain_classes_are_those_of_independent_groups(apart):
    curves = apart.longstab.curves([0, 0.7]).set_index(["cluster", "time"]).eval("width = high - low")
    found = apart.longstab.contrasts([0, 0.7])
    assert list(found) == ["cluster", "against", "time", "estimate", "low", "high"]
    assert found[["cluster", "against"]][::2].to_numpy().tolist() == [[1, 0], [2, 0], [2, 1]]
    own, other = (curves.loc[pd.MultiIndex.from_arrays([found[key], found.time])] for key in ("cluster", "against"))
    assert_allclose(found.estimate, own.estimate.to_numpy() - other.estimate.to_numpy())
    assert_allclose(found.high - found.low, np.hypot(own.width.to_numpy(), other.width.to_numpy()), rtol=1e-3)


def test_a_contrast_is_free_of_the_error_of_an_effect_that_the_classes_share():
    model = longstab.fit(APART, **CALL, k=3, clusterer="growth", covariates="x").longstab.name_clusters(list("abc"))
    near, far = (model.longstab.contrasts([0.5], covariates={"x": x}) for x in (0, 50))
    pd.testing.assert_frame_equal(near, far, rtol=1e-5)
    assert near.against.tolist() == ["a", "a", "b"]


@pytest.mark.parametrize(
    "clusterer", ["growth", "gmm", GrowthMixture(membership="x"), GrowthMixture(event=("end", "died"))]
)
def test_the_shares_of_certain_classes_have_a_binomial_interval(clusterer):
    model = longstab.fit(APART, **CALL, k=3, clusterer=clusterer)
    found, share = model.longstab.shares(), model.cluster_size.values / 200
    log_odds, margin = np.log(share / (1 - share)), ndtri(0.975) / np.sqrt(200 * share * (1 - share))
    assert_allclose(found.estimate, share, atol=1e-4)
    assert_allclose([found.low, found.high], expit([log_odds - margin, log_odds + margin]), atol=1e-3)


def test_without_a_likelihood_or_a_second_class_there_is_no_interval():
    means = longstab.fit(APART, **CALL, k=3, clusterer="kmeans").longstab
    for frame in means.shares(), means.contrasts([0]):
        assert frame.estimate.notna().all()
        assert frame.low.isna().all()
    alone = longstab.fit(APART, **CALL, k=1, clusterer="growth").longstab
    assert alone.shares().estimate.tolist() == [1]
    with pytest.raises(ValueError, match="k=1"):
        alone.contrasts()


GRADED = simulate.classes(n=120, separation=4, family="ordinal", rng=0).eval("y = 1 + y ** 2")


def test_grades_without_random_effects_are_those_of_an_ordered_probit():
    model = longstab.fit(GRADED, **CALL | {"family": "ordinal"}, k=1, clusterer="group_based")
    found = model.longstab.curves([0, 1], statistic="grades")
    probit = OrderedModel(GRADED.y, GRADED[["time"]]).fit(method="bfgs", disp=False)
    assert found.grade.tolist() == [1, 2, 5, 10] * 2
    assert_allclose(found.estimate, probit.predict([[0], [1]]).ravel(), atol=1e-4)
    assert found.eval("0 < low < estimate < high < 1").all()


@pytest.mark.slow
def test_the_grades_of_one_outcome_among_several_give_its_mean_curve():
    frame = GRADED.assign(other=simulate.classes(n=120, separation=4, rng=0).y)
    call = CALL | {"y": ["other", "y"], "family": {"other": "normal", "y": "ordinal"}}
    model = longstab.fit(frame, **call, k=2, clusterer=GrowthMixture(random="intercept")).longstab
    grades = model.curves([0, 1], statistic="grades")
    assert set(grades.outcome) == {"y"}
    totals = grades.eval("scored = grade * estimate").groupby(["cluster", "time"])[["estimate", "scored"]].sum()
    assert_allclose(totals.estimate, 1)
    assert_allclose(totals.scored, model.curves([0, 1]).query("outcome == 'y'").estimate)


def test_grades_need_an_ordinal_outcome(apart):
    with pytest.raises(ValueError, match="needs an ordinal outcome"):
        apart.longstab.curves(statistic="grades")


def test_the_mean_and_the_median_of_a_log_normal_outcome():
    frame = simulate.classes(n=2000, separation=0, rng=0).eval("y = exp(2 * y)")
    model = longstab.fit(frame, **CALL | {"family": "skewed"}, k=1, clusterer="growth").longstab
    first = frame.query("time == 0").y
    for statistic in "mean", "median":
        assert model.curves([0], statistic=statistic).estimate.item() == pytest.approx(first.agg(statistic), rel=0.05)
    pd.testing.assert_frame_equal(model.curves([0]), model.curves([0], statistic="median"))


def test_standard_errors_are_computed_once_for_a_fit_and_anew_for_other_data(monkeypatch):
    frame = longstab.simulate.classes(n=61, separation=6, rng=11)
    options = {"representations": "ols", "clusterer": "growth", "family": "normal", "n_boot": 2, "rng": 0}
    ds = longstab.stability(frame, id="id", time="time", y="y", k=2, **options)
    calls, errors = [], Analysis.errors
    monkeypatch.setattr(Analysis, "errors", lambda *arguments: calls.append(1) or errors(*arguments))

    first = ds.longstab.parameters()
    ds.longstab.shares()
    pd.testing.assert_frame_equal(ds.copy(deep=True).longstab.parameters(), first)
    assert len(calls) == 1

    # The same estimates, but from each subject twice.
    twice = pd.concat([frame, frame.assign(id=frame["id"] + 1000)])
    doubled = longstab.stability(twice, id="id", time="time", y="y", k=2, **options).longstab.parameters()
    curve = first["part"] == "curve"
    assert_allclose(doubled["se"][curve] * np.sqrt(2), first["se"][curve], rtol=0.01)
