"""A result says how each outcome was modelled, and what takes a result takes one of any family."""

import html

import numpy as np
import pytest
from panels import COLUMNS, rising, run

import longstab

BINARY = rising("binary")
STATED = "The model takes y as binary (logit of 1 against 0). It was chosen because y takes two values."
REMEDY = 'With family="normal", the values are taken as they are.'


@pytest.fixture(scope="module")
def binary():
    return run(BINARY, representations="ols", n_boot=3)


@pytest.fixture(scope="module")
def model():
    return longstab.fit(BINARY, **COLUMNS, k=2, rng=0)


def test_summaries_give_the_family_its_reason_and_the_remedy(binary, model):
    selection = longstab.select_k(BINARY, **COLUMNS, k=2, representations="ols", n_boot=2, n_lrt=0, n_panels=0, rng=0)
    for result in binary, model, selection:
        assert f"{STATED} {REMEDY}" in result.longstab.summary(details=True)
    assert "The parameters of y are on the link's scale" in model.longstab.summary(details=True)


def test_the_methods_paragraph_gives_the_family_and_no_raw_record(binary, model):
    for result in binary, model:
        assert "We modelled y as binary (logit of 1 against 0)." in (text := result.longstab.methods())
        assert "families=" not in text
        assert "membership_terms" not in text


def test_the_methods_paragraph_says_how_the_random_effects_are_restricted(model):
    assert "Gauss-Hermite" in model.longstab.methods()
    assert "shared two dimensions" not in model.longstab.methods()
    frame = BINARY.assign(z=np.random.default_rng(1).normal(size=len(BINARY)))
    both = longstab.fit(frame, **COLUMNS | {"y": ["y", "z"]}, k=1, rng=0)
    assert "The 4 random effects of the outcomes shared two dimensions" in both.longstab.methods()
    assert both.n_parameters == 4 + (4 + 3) + 1  # Two lines, a covariance of rank 2, and the noise of z.
    assert "visits each)" in both.longstab.methods()


def test_a_logistic_model_is_not_called_ols(binary, model):
    texts = model.longstab.summary(details=True), binary.longstab.summary(), binary.longstab.methods()
    assert " ols" not in " ".join([*texts, model.longstab.table("k").attrs["note"]])


def test_the_report_gives_the_family(binary, tmp_path):
    assert f"{STATED} {REMEDY}" in html.unescape(binary.longstab.report(tmp_path / "report.html").read_text("utf-8"))


@pytest.mark.slow
def test_a_named_family_needs_no_reason_and_each_outcome_is_named():
    frame = rising("skewed").assign(z=np.random.default_rng(1).normal(size=360))
    options = COLUMNS | {"y": ["y", "z"], "k": 2, "clusterer": "gmm", "rng": 0}
    text = longstab.fit(frame, **options, family={"y": "skewed"}).longstab.summary(details=True)
    assert "The model takes y as normal after the link" in text
    assert "; z as normal.\n" in text
    assert REMEDY not in text
    plain = longstab.fit(frame, **options).longstab.summary(details=True)
    assert "The model takes" not in plain
    assert "link" not in plain


def test_a_binary_result_predicts_and_meets_outside_variables(binary):
    np.testing.assert_array_equal(binary.longstab.predict(BINARY).labels, binary.labels)
    outside = BINARY.assign(score=3 * BINARY.group + np.random.default_rng(0).normal(size=60)[BINARY.id])
    assert longstab.external(binary, "score", data=outside, n_boot=5, rng=0).n_used == 60


def test_a_study_passes_the_family_and_the_exposure_on():
    options = {"family": "poisson", "exposure": "years", "representations": "ols", "n_jobs": 1}
    ds = longstab.study(lambda rng: rising("count", seed=rng), k=2, seeds=1, n_boot=2, rng=0, **options)
    assert "Poisson counts (log link, per unit of years)" in ds.clusterer.item()
