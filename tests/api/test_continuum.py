"""``fit(k="continuum")``."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import longstab
from longstab.cli import main

COLUMNS = {"id": "id", "time": "time", "y": "y", "representation": "ols", "rng": 0}
TIMES = np.linspace(0, 1, 6)


def long(values, **traits):
    n = len(values)
    frame = pd.DataFrame({"id": np.arange(n).repeat(len(TIMES)), "time": np.tile(TIMES, n), "y": values.ravel()})
    return frame.assign(**{name: each.repeat(len(TIMES)) for name, each in traits.items()})


def bent(n=300, seed=0):
    """From falling curves, through flat ones, to rising ones: each subject's place, and its curve."""
    rng = np.random.default_rng(seed)
    place = rng.uniform(-1, 1, n)
    curves = 4 * np.maximum(place[:, None] * [-1, 1], 0) @ [1 - TIMES, TIMES] + 0.7 * rng.normal(size=(n, 1))
    return place, curves, rng


@pytest.fixture(scope="module")
def panel():
    place, curves, rng = bent()
    age = rng.normal(size=len(place))
    return long(curves + 0.5 * age[:, None] + 0.4 * rng.normal(size=curves.shape), place=place, age=age)


@pytest.fixture(scope="module")
def model(panel):
    return longstab.fit(panel, **COLUMNS, k="continuum", covariates="age", family="normal")


def test_it_finds_a_bent_line(panel, model):
    percentile = 50 * (1 + panel.groupby("id")["place"].first())
    assert model.attrs["shape"] == "path"
    assert stats.spearmanr(model["position"], percentile).statistic > 0.95
    assert model["bic"] < model["one_class_bic"]
    curves = model.longstab.curves([0, 1]).pivot(index="percentile", columns="time", values="estimate")
    np.testing.assert_allclose(curves, [[3.2, 0], [0, 0], [0, 3.2]], atol=0.6)
    assert model.longstab.parameters().set_index("term")["estimate"]["age"] == pytest.approx(0.5, abs=0.15)
    assert ((model["position_low"] <= model["position"]) & (model["position"] <= model["position_high"])).all()


def test_one_cloud_gets_its_first_principal_component():
    rng = np.random.default_rng(0)
    values = rng.normal(size=(200, 2)) * [2, 1] @ [TIMES**0, TIMES - 0.5] + 0.3 * rng.normal(size=(200, 6))
    options = {**COLUMNS, "family": "normal", "clusterer": "growth"}
    model, one = (longstab.fit(long(values), **options, k=k) for k in ("continuum", 1))
    assert model.attrs["shape"] == "axis"
    assert model["bic"].item() == pytest.approx(one["bic"].item())
    level = values.mean(axis=1)
    np.testing.assert_allclose(model["position"], 100 * stats.norm.cdf(stats.zscore(level)), atol=3)
    assert model["variance_share"] == pytest.approx(4 / (4 + TIMES.var()), abs=0.01)
    middle = model.longstab.curves([0.5])["estimate"]
    np.testing.assert_allclose(middle, stats.norm.ppf([0.1, 0.5, 0.9], level.mean(), level.std()), atol=0.03)


def test_no_curve_runs_on_past_the_subjects_who_died_early():
    visits = longstab.datasets.pbcseq()
    model = longstab.fit(visits, id="id", time="years", y="log_bili", k="continuum", representation="bspline", rng=0)
    assert model["percentile_curve"].max() < visits["log_bili"].max()


def test_weights_stand_for_repeated_subjects(panel):
    panel = panel.assign(weight=1 + 2 * (panel["place"] > 0))
    copies = pd.concat(panel[panel["weight"] > j].assign(id=lambda own, j=j: own["id"] + 1000 * j) for j in range(3))
    options = {**COLUMNS, "k": "continuum", "family": "normal", "clusterer": "growth"}
    weighted = longstab.fit(panel, **options, weights="weight")
    repeated = longstab.fit(copies, **options, allow_repeats=True)
    per_subject = (each["log_likelihood"].item() / each.sizes["subject"] for each in (weighted, repeated))
    assert next(per_subject) == pytest.approx(next(per_subject), abs=0.01)
    np.testing.assert_allclose(weighted["percentile_curve"], repeated["percentile_curve"], atol=0.3)


@pytest.mark.slow
@pytest.mark.parametrize("family", ["binomial", "poisson", "ordinal", "censored", "t", "skewed"])
def test_other_families(family):
    place, curves, rng = bent()
    noisy = curves + 0.5 * rng.normal(size=curves.shape)
    values = {
        "binomial": 1 * (noisy > 1),
        "poisson": rng.poisson(np.exp(curves)),
        "ordinal": np.digitize(noisy, [0, 1, 2]),
        "censored": np.maximum(noisy, 0),
        "t": curves + 0.3 * rng.standard_t(3, curves.shape),
        "skewed": np.exp(noisy),
    }
    options = {**COLUMNS, "family": family, "clusterer": "growth"}
    model, one = (longstab.fit(long(values[family]), **options, k=k) for k in ("continuum", 1))
    assert model["log_likelihood"] >= one["log_likelihood"]
    assert stats.spearmanr(model["position"], place).statistic > 0.8


def test_it_is_saved_tabulated_and_drawn(model, tmp_path):
    model.longstab.save(tmp_path / "continuum.nc")
    own = longstab.load(tmp_path / "continuum.nc").longstab
    assert own.summary() == model.longstab.summary()
    assert "along a path" in own.methods()
    assert own.table(digits=None, times=[0.5]).iloc[0, 1:].tolist() == own.curves([0.5])["estimate"].tolist()
    assert own.subjects()["position"].is_monotonic_increasing
    assert len(own.plot_continuum()[0].lines) == 3
    with pytest.raises(ValueError, match="A continuum has no clusters"):
        longstab.external(model, "place")


def test_external_takes_the_position_as_a_score(panel, model):
    classes = longstab.fit(panel, **COLUMNS, k=2, family="normal")
    outcome = model["position"].to_series() + np.random.default_rng(0).normal(size=300)
    without, with_position = (longstab.external(classes, outcome, position=each) for each in (None, model))
    assert with_position["gain"].sel(model="smooth") > max(0.99, without["gain"].sel(model="smooth"))
    assert "position on the continuum" in with_position.longstab.summary()
    other = longstab.fit(panel.assign(y=-panel["y"]), **COLUMNS, k=2, family="normal")
    with pytest.raises(ValueError, match="fitted to other data"):
        longstab.external(other, outcome, position=model)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"k": "line"}, "continuum"),
        ({"clusterer": "kmeans"}, "Leave clusterer out"),
        ({"clusterer": "group_based"}, "with random effects"),
        ({"clusterer": longstab.GrowthMixture(membership="age")}, "cannot take membership='age'"),
        ({"representation": "raw"}, "needs a basis in time"),
    ],
)
def test_refusals(panel, options, message):
    with pytest.raises(ValueError, match=message):
        longstab.fit(panel, **COLUMNS | {"k": "continuum", "family": "normal"} | options)


def test_the_command_line(panel, model, tmp_path, capsys):
    panel.to_csv(tmp_path / "panel.csv", index=False)
    options = "--id id --time time --y y -k continuum --representation ols --covariates age --family normal --seed 0"
    assert not main(["fit", str(tmp_path / "panel.csv"), *options.split(), "--out", str(tmp_path / "out"), "--json"])
    printed = json.loads(capsys.readouterr().out)
    assert printed["bic"] == pytest.approx(model["bic"].item())
    assert {"result.nc", "subjects.csv", "continuum.png", "table-continuum.csv"} <= set(printed["files"])
