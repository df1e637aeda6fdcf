import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf

import longstab
from longstab import external, simulate


def fitted(panel, **options):
    model = longstab.fit(panel, id="id", time="time", y="y", **{"k": 2, "clusterer": "growth", "rng": 0} | options)
    people, rng = panel.groupby("id", as_index=False).mean(), np.random.default_rng(1)
    n, age = len(people), people.group + rng.normal(size=len(people))
    eta = people.group + 0.5 * age
    death, censoring = rng.exponential(np.exp(-eta)), rng.exponential(2, n)
    return model, people.assign(
        label=model.labels.values,
        age=age,
        z=eta + rng.normal(size=n),
        b=1 * (eta + rng.logistic(size=n) > 1),
        t=1 + np.ceil(50 * np.minimum(death, censoring)) / 50,
        e=death <= censoring,
    )


CASES = {"z": {}, "b": {}, "t": {"event": "e", "landmark": 1}}


@pytest.fixture(scope="module")
def overlapping():
    return fitted(simulate.classes(n=3000, separation=2.5, shares=(0.6, 0.4), rng=0))


def words(result):
    return " ".join(result.longstab.summary().split())


@pytest.mark.slow
@pytest.mark.parametrize("name", CASES)
def test_the_correction_undoes_what_misclassification_takes(overlapping, name):
    model, people = overlapping
    found = external(model, name, data=people, covariates="age", **CASES[name])
    own = found.isel(representation=0, cluster=1, contrast=0)
    assert abs(own.effect - 1) < 3 * own.effect_se
    assert own.uncorrected_effect < 0.85 * own.effect
    assert own.effect_se > own.uncorrected_se
    assert own.effect_total_se == own.effect_se


def test_certain_classes_give_the_usual_regressions():
    model, people = fitted(simulate.classes(n=400, separation=20, rng=0))
    expected = {
        "z": smf.ols("z ~ label + age", people).fit(cov_type="HC1"),
        "b": smf.logit("b ~ label + age", people).fit(disp=False),
        "t": smf.phreg("t ~ label + age", people, status="e", ties="efron").fit(),
    }
    for name, fit in expected.items():
        found = external(model, name, data=people, covariates="age", **CASES[name]).isel(representation=0, contrast=0)
        at = fit.model.exog_names.index("label")
        # Least squares has no penalty, and no floor under its sandwich.
        near, roughly = (1e-6, 1e-3) if name == "z" else (0.02, 0.1)
        assert found.effect[1] == pytest.approx(np.asarray(fit.params)[at], rel=near)
        assert found.effect_se[1] == pytest.approx(np.asarray(fit.bse)[at], rel=roughly)


def test_an_outcome_that_follows_the_level_leads_with_the_uncorrected_effect(overlapping):
    model, people = overlapping
    assert "cluster corrected uncorrected" in words(external(model, "z", data=people))
    found = external(model, people.y + people.z)
    assert found.dependence_p_value < 0.001
    assert "neither is unbiased. cluster uncorrected corrected" in words(found)


def test_a_class_without_a_level_or_without_events_has_a_finite_effect():
    model, people = fitted(simulate.classes(separation=20, rng=0))
    data = people.assign(b=people.b * people.label, e=people.e & (people.label == 1))
    for name in "bt":
        own = external(model, name, data=data, **CASES[name]).isel(representation=0, cluster=1, contrast=0)
        assert np.isnan(own.uncorrected_effect)
        assert 3 < own.effect < 8
        assert own.effect_se == pytest.approx(np.sqrt(2), rel=0.05)  # That of half a subject.


def test_a_class_of_one_has_the_error_of_one_subject():
    panel = simulate.classes(separation=20, rng=0)
    model, people = fitted(panel.assign(y=panel.y + 30 * (panel.id == 0)), k=3, screen_outliers=False)
    noise = np.random.default_rng(2).normal(size=len(people))
    assert model.cluster_size[2] == 1
    assert external(model, noise).effect_se[0, 2, 0] == pytest.approx(noise.std(), rel=0.05)


def test_labels_alone_are_not_corrected():
    model, people = fitted(simulate.classes(rng=0), clusterer="kmeans")
    found = external(model, "z", data=people)
    assert not found.corrected
    assert found.effect.equals(found.uncorrected_effect)
    assert "misclassification" not in words(found)


@pytest.mark.parametrize("outcome", CASES)
def test_whole_survey_weights_give_the_effects_of_repeated_subjects(outcome):
    panel = simulate.classes(n=1000, separation=3, rng=0)
    options = {"id": "id", "time": "time", "y": "y", "k": 2, "clusterer": "growth", "representation": "ols", "rng": 0}
    people = fitted(panel)[1].assign(w=lambda own: 1 + 2 * (own.z > own.label))
    people["t"] += 1e-6 * np.arange(len(people))  # Efron's rule takes the ties among copies otherwise than weights.
    panel = panel.merge(people[["id", "w"]])

    def copied(frame):
        return pd.concat(frame[frame.w > j].assign(id=lambda own, j=j: own.id + 10_000 * j) for j in range(3))

    ask = {"covariates": "age", **CASES[outcome]}
    weighted = external(longstab.fit(panel, **options, weights="w"), outcome, data=people, **ask)
    repeated = external(longstab.fit(copied(panel), **options, allow_repeats=True), outcome, data=copied(people), **ask)
    for name in "effect", "uncorrected_effect", "outcome_mean":
        np.testing.assert_allclose(weighted[name], repeated[name], atol=0.02)
    assert (weighted.effect_se > 1.2 * repeated.effect_se).sel(cluster=1).all()
    assert "with survey weights" in words(weighted)


def test_a_weighted_effect_of_labels_is_that_of_weighted_least_squares():
    panel = simulate.classes(n=500, separation=3, rng=0).assign(w=lambda own: 1 + own.id % 4)
    model, people = fitted(panel, clusterer="kmeans", weights="w")
    found = external(model, "z", data=people, covariates="age").isel(representation=0, contrast=0, cluster=1)
    theirs = smf.wls("z ~ label + age", people, weights=people.w).fit(cov_type="HC1")
    assert found.effect.item() == pytest.approx(theirs.params["label"], rel=1e-6)
    assert found.effect_se.item() == pytest.approx(theirs.bse["label"], rel=0.01)
