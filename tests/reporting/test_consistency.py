"""Summaries, tables and the report agree with each other and with the numbers."""

import numpy as np
import pytest

import longstab
from longstab.results import partition
from longstab.results.text import figure

PANEL = longstab.simulate.classes(n=40, separation=10, rng=0)
OPTIONS = {"id": "id", "time": "time", "y": "y", "k": 2, "clusterer": "kmeans", "n_boot": 10, "rng": 0, "n_jobs": 1}


@pytest.fixture(scope="module")
def ds():
    return longstab.stability(PANEL, representations=["ols", "quadratic"], **OPTIONS)


@pytest.fixture(scope="module")
def evidence():
    return {
        "select_k": longstab.select_k(PANEL, representations="ols", n_panels=0, **OPTIONS),
        "controls": longstab.controls(PANEL, representations="ols", n_controls=19, **OPTIONS),
    }


@pytest.mark.parametrize(
    ("value", "text"), [(12_634.2, "12,634"), (999.7, "1,000"), (-8.571e-5, "-0.0000857"), (0, "0"), (3e20, "3e+20")]
)
def test_only_extreme_numbers_have_an_exponent(value, text):
    assert figure(value) == text


@pytest.mark.parametrize("name", ["ols", "quadratic"])
def test_the_summary_and_the_methods_give_one_reason(ds, name):
    overruled = name != ds.longstab.recommended().representation
    named = ds.longstab.name_clusters(["a", "b"], name).longstab
    assert ("because you named its clusters" in named.summary(details=True)) == overruled
    assert ("our own choice" if overruled else "by a fixed rule") in named.methods()


def test_the_median_ari_is_called_so(ds):
    heading, row = ds.longstab.summary(details=True).partition("  representation  ")[2].splitlines()[:2]
    assert "median ARI" in heading
    assert f" {ds.ari.sel(representation='ols').median():.2f} (" in row


@pytest.mark.slow
def test_outcomes_share_their_visits():
    frame = PANEL.assign(y=PANEL.y.mask(PANEL.time == PANEL.time.min()), z=PANEL.y**2)
    both, n = longstab.stability(frame, representations="ols", **OPTIONS | {"y": ["y", "z"]}), PANEL.time.nunique()
    assert set(both.n_visits.values) == set(both.longstab.predict(frame).n_visits.values) == {n}
    both.n_visits[:] = 2 * n - 1  # As in an older file.
    assert set(both.longstab.subjects().n_visits) == {n}
    assert f"({n} visits each)" in both.longstab.methods()


def test_no_table_rounds_an_index_up_to_a_better_verdict(evidence):
    near = {name: each.assign(jaccard=each.jaccard * 0 + 0.7499) for name, each in evidence.items()}
    assert all(" 0.74 " in each.longstab.summary(details=True) for each in near.values())
    assert np.nanmax(near["select_k"].longstab.table("k")["min Jaccard"]) == 0.749


@pytest.mark.slow
def test_a_report_judges_once_and_advises_nothing_that_it_holds(ds, evidence, tmp_path, monkeypatch):
    assert "longstab.controls" in ds.longstab.summary(details=True)
    assert "longstab.controls" not in ds.longstab.summary(**evidence)
    calls, candidates = [], partition._candidates
    monkeypatch.setattr(partition, "_candidates", lambda each: calls.append(each) or candidates(each))
    page = ds.longstab.report(tmp_path / "report.html", **evidence).read_text("utf-8")
    assert "longstab.controls" not in page
    assert "see longstab.external" in page
    assert len(calls) == 1
