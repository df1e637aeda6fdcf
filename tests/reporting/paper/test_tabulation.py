"""Each table against its textbook formulas."""

import csv

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy import stats

import longstab
from longstab.reporting.findings import find
from longstab.reporting.paper import TABLES, tables
from longstab.results.frames import write_csv

RNG = np.random.default_rng(0)
PANEL = longstab.simulate.classes(n=120, separation=3, rng=0)
PEOPLE = PANEL.groupby("id", as_index=False)["group"].first()
PEOPLE = PEOPLE.assign(
    age=RNG.normal(50 + 5 * PEOPLE.group, 10),
    sex=RNG.choice(["f", "m"], 120),
    pain=RNG.normal(PEOPLE.group),
    ill=1 * (RNG.random(120) < 0.3 + 0.4 * PEOPLE.group),
    dose=np.where(np.arange(120) < 7, np.nan, RNG.normal(size=120)),
)
OPTIONS = {"id": "id", "time": "time", "y": "y", "clusterer": "growth", "rng": 0}
Z = stats.norm.ppf(0.975)


@pytest.fixture(scope="module")
def model():
    return longstab.fit(PANEL, k=2, **OPTIONS).longstab.name_clusters(["low", "=high"])


@pytest.fixture(scope="module")
def evidence(model):
    return {
        "select_k": longstab.select_k(PANEL, k=2, representations="ols", n_boot=4, n_lrt=19, n_panels=0, **OPTIONS),
        "external": longstab.external(model, "pain", data=PEOPLE, baseline=["age", "sex", "dose"]),
        "predictors": longstab.predictors(model, "age + sex", data=PEOPLE),
    }


def test_k(model, evidence):
    selection = evidence["select_k"]
    rows = selection.longstab.table("k", digits=None).set_index("k")
    deviance, size = -2 * rows["log-likelihood"], rows["parameters"].astype(float)
    assert size.to_dict() == {1: 6, 2: 9, "continuum": 8}
    np.testing.assert_allclose(rows["AIC"], deviance + 2 * size)
    np.testing.assert_allclose(rows["BIC"], deviance + np.log(120) * size)
    np.testing.assert_allclose(rows["adjusted BIC"], deviance + np.log(122 / 24) * size)
    two = rows.loc[2]
    assert two["LRT"] == pytest.approx(deviance[1] - deviance[2])
    assert two["LRT p"] == selection.lrt_p_value.sel(k=2).item()
    assert two["entropy"] == pytest.approx(1 - stats.entropy(model.model_posterior, base=2, axis=1).mean(), abs=1e-3)
    assert two["sizes"] == ", ".join(map(str, np.bincount(model.labels)))
    assert two["min Jaccard"] == selection.jaccard.sel(k=2).min().item()
    assert model.longstab.table("k", digits=None).loc[0, "BIC"] == pytest.approx(two["BIC"], abs=1e-3)


def test_parameters(model):
    rows, source = model.longstab.table("parameters", level=0.9, digits=None), model.longstab.parameters()
    assert rows["cluster"].tolist() == ["low", "low", "=high", "=high", "=high", "all", "all", "all", "all"]
    np.testing.assert_allclose(rows["CI high"][:5], (source.estimate + stats.norm.ppf(0.95) * source.se)[:5])


def test_classification(model):
    rows = model.longstab.table("classification", digits=None)
    posterior, labels = model.model_posterior.values, model.labels.values
    for c, row in rows.iterrows():
        means, share = posterior[labels == c].mean(axis=0), posterior[:, c].mean()
        assert row[["posterior of low", "posterior of =high"]].tolist() == pytest.approx(means)
        assert (row["subjects"], row["mean posterior"]) == pytest.approx((np.sum(labels == c), means[c]))
        odds = (means[c] / (1 - means[c])) / (share / (1 - share))
        assert row["odds of correct classification"] == pytest.approx(odds, rel=1e-3)


def test_baseline_counts_a_variable_of_zeros_and_ones(model):
    people = PEOPLE.assign(grade=PEOPLE.ill + (PEOPLE.sex == "m"), share=PEOPLE.age / 100, tiny=PEOPLE.ill * 1e-20)
    table = model.longstab.table("baseline", data=people, variables=["ill", "grade", "share", "tiny"])
    assert table["variable"].tolist() == ["ill = 1", "grade", "share", "tiny"]
    ill = PEOPLE.ill[model.labels.values == 0]
    assert table.iloc[0, 1] == f"{ill.sum()} ({100 * ill.mean():.1f})"


def test_baseline_takes_a_measurement_as_one_whatever_its_name(model):
    name = "age (99 = unknown)"
    tables = (
        model.longstab.table("baseline", data=PEOPLE.assign(**{name: PEOPLE.age}), variables=[each])
        for each in ("age", name)
    )
    pd.testing.assert_frame_equal(*(table.drop(columns="variable") for table in tables))


def test_baseline(model, evidence):
    asked = {"data": PEOPLE, "variables": ["age", "sex", "dose"]}
    numbers = model.longstab.table("baseline", **asked, digits=None).set_index("variable")
    low, high = (PEOPLE[model.labels.values == c] for c in (0, 1))
    assert numbers.loc["dose", ["low: n", "low: mean", "low: SD"]].tolist() == pytest.approx(
        low.dose.agg(["count", "mean", "std"]).tolist()
    )
    assert numbers["missing"].tolist() == [0, 0, 0, 7]
    difference = abs(low.age.mean() - high.age.mean()) / np.sqrt((low.age.var() + high.age.var()) / 2)
    assert numbers.loc["age", "standardised difference"] == pytest.approx(difference)
    text = model.longstab.table("baseline", **asked)
    men = low.sex == "m"
    assert text.set_index("variable").loc["sex = m", f"low (n = {len(low)})"] == f"{men.sum()} ({100 * men.mean():.1f})"
    pd.testing.assert_frame_equal(text, evidence["external"].longstab.table("baseline"))


def test_predictors(evidence):
    odds = evidence["predictors"]
    row = odds.longstab.table("predictors", digits=None).set_index("term").loc["age"]
    estimate, se = (odds[name].sel(cluster=1, term="age").item() for name in ("log_odds", "log_odds_se"))
    assert row["cluster"] == "=high"
    assert row[["odds ratio", "CI low", "CI high"]].tolist() == pytest.approx(np.exp(estimate + se * np.r_[0, -Z, Z]))
    assert row["p"] == pytest.approx(stats.chi2.sf((estimate / se) ** 2, 1))


@pytest.mark.parametrize(("outcome", "heading"), [("pain", "difference"), ("ill", "odds ratio")])
def test_uncorrected_effects_are_those_of_statsmodels(model, outcome, heading):
    people, formula = PEOPLE.assign(label=model.labels.values), f"{outcome} ~ label + age"
    fit = smf.ols(formula, people).fit(cov_type="HC1") if outcome == "pain" else smf.logit(formula, people).fit(disp=0)
    expected = np.r_[fit.params["label"], fit.conf_int().loc["label"]]
    rows = longstab.external(model, outcome, data=PEOPLE, covariates="age").longstab.table("effects", digits=None)
    found = rows.loc[1, [f"uncorrected {each}" for each in (heading, "CI low", "CI high", "p")]].tolist()
    assert found == pytest.approx([*(expected if outcome == "pain" else np.exp(expected)), fit.pvalues["label"]], 1e-5)
    assert rows["mean" if outcome == "pain" else "share"].tolist() == pytest.approx(
        people.groupby("label")[outcome].mean().tolist()
    )
    assert np.isnan(rows.loc[0, "CI low"])


def test_all_tables_are_fit_to_paste(model, evidence, tmp_path):
    found = tables(model, evidence)
    assert list(found) == [name for name in TABLES if name not in ("survival", "hazards", "replication")]
    for name, frame in found.items():
        assert all(frame.attrs[key] for key in ("title", "note"))
        assert not set("%_&#") & set("".join(frame.columns))
        pd.testing.assert_frame_equal(frame, model.longstab.table(name, **evidence))
        write_csv(frame, tmp_path / "table.csv", index=False)
        with (tmp_path / "table.csv").open(encoding="utf-8-sig", newline="") as file:
            assert not any(cell.startswith("=") for row in csv.reader(file) for cell in row)


def test_evidence_takes_names_that_were_given_later_only_for_its_own_clusters(model):
    odds = longstab.predictors(model.drop_vars("cluster_name"), "age", data=PEOPLE)
    assert model.longstab.table("predictors", predictors=odds)["cluster"].tolist() == ["=high"]
    other = odds.assign(cluster_size=odds.cluster_size + np.array([1, -1]))
    assert model.longstab.table("predictors", predictors=other)["cluster"].tolist() == ["1"]


def test_rounding_keeps_a_small_slope():
    daily = longstab.fit(PANEL.assign(time=PANEL.time * 1e5), k=1, **OPTIONS)
    assert daily.longstab.table("parameters").estimate[1] == pytest.approx(
        daily.longstab.parameters().estimate[1], 5e-3
    )


def test_a_method_without_a_likelihood_has_the_tables_that_it_can():
    found = tables(longstab.fit(PANEL, k=2, **OPTIONS | {"clusterer": "kmeans"}), {})
    assert list(found) == ["parameters", "classification"]
    assert found["classification"].columns.tolist() == ["cluster", "subjects", "share"]


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        (None, {}, "classification"),
        ("effects", {}, "needs a result of longstab.external"),
        ("predictors", {}, "needs a result of longstab.predictors"),
        ("baseline", {}, "variables="),
        ("baseline", {"data": PEOPLE, "variables": "height"}, "height"),
        ("k", {"digits": -1}, "digits"),
    ],
)
def test_a_table_that_cannot_be_made_says_what_it_needs(model, name, options, message):
    with pytest.raises(ValueError, match=message):
        model.longstab.table(name, **options)


def test_a_standardised_difference_without_two_clusters_is_undefined():
    chicks = longstab.datasets.chickweight()
    model = longstab.fit(chicks, id="chick", time="day", y="weight", k=2, clusterer="kmeans", rng=0)
    data = chicks.assign(x=chicks.chick.where(chicks.chick.map(model.labels.to_series()) == 0), z=chicks.chick)
    difference = model.longstab.table("baseline", data=data, variables=["x", "z"])["standardised difference"]
    assert difference.isna().tolist() == [True, False]


@pytest.mark.slow
def test_a_joint_model_has_tables_of_its_events():
    visits = longstab.datasets.pbcseq()
    joint = longstab.GrowthMixture(event=("futime", "status"), hazard="age")
    model = longstab.fit(visits, id="id", time="years", y="log_bili", k=2, representation="ols", clusterer=joint, rng=0)
    found, logs = tables(model, {}), model.longstab.parameters().query("part == 'hazard'")
    assert found["hazards"]["cause"].tolist() == ["status = 1", "status = 2"]
    np.testing.assert_allclose(found["hazards"]["hazard ratio"], np.exp(logs.estimate), rtol=1e-3)
    assert sorted(set(found["survival"]["futime"])) == [1000, 3000, 4000]
    incidence = model.longstab.table("survival", times=[1826], digits=None)["cumulative incidence"]
    np.testing.assert_array_equal(incidence, model.longstab.survival([1826]).estimate)
    counts = pd.crosstab(model.labels.to_series(), visits.groupby("id").status.first())
    events = {cause: each.tolist() for cause, each in find(model).clusters.events.items()}
    assert events == {f"status = {code}": counts[code].tolist() for code in (1, 2)}
