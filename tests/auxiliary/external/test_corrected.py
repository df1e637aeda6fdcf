import numpy as np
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


def test_survey_weights_are_refused(overlapping):
    model, people = overlapping
    with pytest.raises(ValueError, match="survey weights"):
        external(model.assign(weight=("subject", np.ones(3000))), "z", data=people)
