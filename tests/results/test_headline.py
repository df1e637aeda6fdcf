"""The six lines say what is true of panels whose classes are known."""

import re

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from made_up import made_up_run
from panels import ragged_panels

import longstab
from longstab.results import build
from longstab.results.headline import headline

TIMES = np.arange(9.0)
COLUMNS = {"id": "id", "time": "time", "y": "y", "rng": 0}


def panel(first, second, noise=(0.3, 0.3)):
    """Sixty subjects on one curve, and forty on another."""
    group = np.repeat([0, 1], [60, 40])
    means = np.array([first + 0 * TIMES, second + 0 * TIMES])[group]
    values = means + np.array(noise)[group, None] * np.random.default_rng(0).normal(size=means.shape)
    return pd.DataFrame({"id": np.repeat(np.arange(100), 9), "time": np.tile(TIMES, 100), "y": values.ravel()})


def lines(frame, **options):
    defaults = {"k": 2, "representation": "quadratic", "clusterer": "gmm"}
    return headline(longstab.fit(frame, **COLUMNS | defaults | options))


@pytest.mark.parametrize(
    ("first", "second", "clusters", "difference"),
    [
        (100, 200, "in cluster 0 stays near 100; in cluster 1 it stays near 200", "level (100 apart at the start)."),
        (50 + 10 * TIMES, 50 - 5 * TIMES, "rises from 50 to 130; in cluster 1 it falls from 50 to 10", "slope ("),
        (
            20,
            20 + 5 * TIMES * (8 - TIMES),
            "in cluster 1 it rises from 20 to 100, then falls to 20",
            "shape (their bends",
        ),
    ],
)
def test_the_curves_and_what_separates_them(first, second, clusters, difference):
    found = lines(panel(first, second))
    assert found["Data"].startswith("100 subjects, k = 2; 60 (60%) in cluster 0 and 40 (40%) in cluster 1.")
    assert found["Clusters"].startswith("From time = 0 to 8, the fitted mean of y ")
    assert clusters in found["Clusters"]
    assert f"differ mainly in {difference}" in found["Difference"]


def test_clusters_that_differ_only_in_noise():
    frame = panel(5, 5, noise=(0.2, 3))
    model = longstab.fit(frame, **COLUMNS, k=2, representation="quadratic", clusterer="gmm")
    text = headline(model)["Difference"]
    noisy, quiet = map(
        float, re.search(r"differ in noise.* is (\S+) in cluster 1 and (\S+) in cluster 0", text).groups()
    )
    assert [quiet, noisy] == pytest.approx(frame.y.groupby(model.labels.values[frame.id]).std().tolist(), rel=0.03)


def test_features_without_a_level_are_described_by_the_observed_values():
    text = lines(panel(500 + 10 * TIMES, 500), representation="slope")["Clusters"]
    assert "the observed mean of y in cluster 0 rises from 500 to 580" in text


def test_no_curve_is_described_beyond_its_members():
    frame = panel(10 * TIMES, 200).query("id < 60 or time <= 3 or id == 99")
    text = lines(frame, representation="ols", clusterer="group_based", family="normal")["Clusters"]
    assert text.startswith("From time = 0 to 3, the fitted mean of y in cluster 0 rises from 0 to 30")


def test_a_curve_that_leaves_the_observed_values_says_so():
    options = {"representation": "ols", "clusterer": "group_based", "family": "normal"}
    text = lines(panel(100, np.maximum(80 - 25 * TIMES, 0)), **options)["Clusters"]
    assert "In cluster 1, the curve runs below every observed value" in text
    assert "observed value" not in lines(panel(100, 80 - 25 * TIMES), **options)["Clusters"]


def test_each_outcome_is_described_and_names_are_used():
    frame = panel(100, 200).assign(z=panel(1000, 1000).y.to_numpy()[::-1])
    model = longstab.fit(frame, **COLUMNS | {"y": ["y", "z"]}, k=2, clusterer="gmm").longstab.name_clusters(["a", "b"])
    text = model.longstab.summary()
    assert text.splitlines()[6] == ""
    assert 'in "b" it stays near 200. Meanwhile the fitted mean of z' in text.splitlines()[1]
    assert "In z, the clusters hardly differ" in text.splitlines()[2]
    assert "cluster 0" not in text + model.longstab.methods() + model.longstab.checklist(standard="grolts")


@pytest.mark.parametrize("factor", [1e-30, 1e-4, 1e5, 1e30])
def test_numbers_keep_their_digits_in_any_units(factor):
    text = lines(panel(100, 200).eval(f"y = y * {factor}"))["Clusters"]
    levels = [float(each.replace(",", "")) for each in re.findall(r"(?:near|between) (\S*\d)", text)]
    assert levels == pytest.approx([100 * factor, 200 * factor], rel=0.01)


@pytest.mark.slow
@given(ragged_panels(), st.integers(1, 4), st.sampled_from(["ols", "slope"]))
def test_any_panel_gets_six_lines_of_numbers_that_add_up(frame, k, representation):
    model = longstab.fit(frame, **COLUMNS, k=k, representation=representation, clusterer="kmeans")
    opening = model.longstab.summary().split("\n\n")[0]
    assert len(opening.splitlines()) == 6
    assert not re.search(r"\b(nan|inf)\b", opening + model.longstab.checklist(standard="grolts"))
    assert sum(map(int, re.findall(r"(\d+) \(\S+%\) in", opening))) == frame.id.nunique() * (k > 1)


def settled(**options):
    """A run in which every refit of every representation finds one partition."""
    run = made_up_run(noise=0, differ=0, **options)
    for reference, refits in zip(run.references.values(), run.replicates.labels, strict=True):
        reference.labels[:] = refits[:] = np.arange(40) % 2
        reference.posterior[:] = np.eye(2)[reference.labels]
    return run


@pytest.mark.parametrize(("jaccard", "verdict", "shown"), [(0.7496, "doubtful", 74), (0.7504, "fairly stable", 75)])
def test_an_overlap_is_not_rounded_up_to_a_better_verdict(jaccard, verdict, shown):
    ds = build(settled())
    ds["jaccard"].values[:] = jaccard
    text = ds.longstab.summary()
    assert re.search(rf"The partition is {verdict}.* with {shown}% overlap", text)
    assert re.search(rf" 0\.{shown} .* {verdict}\n", text)


def test_a_doubtful_posterior_is_not_hidden_by_refits_that_agree():
    run = settled()
    run.references["ols"].posterior[0] = 0.59, 0.41
    ds = build(run)
    first = ds.longstab.subjects().iloc[0]
    assert (first.name, first.status, first.frequency_ols) == (100, "borderline", 1)
    assert first[f"posterior_{first.label}"] == 0.59
    assert "in nearly all refits, but the posterior is below 0.8 for 1 of those" in headline(ds)["Trust"]


def test_refits_that_agree_on_another_label_do_not_make_a_subject_stable():
    run = settled()
    run.replicates.labels[:, :, 0] = 1
    assert build(run).longstab.subjects().loc[100, "status"] == "sampling-limited"


def test_doubt_that_comes_from_one_representation_says_so():
    run = settled()
    run.references["ols"].labels[:] = run.replicates.labels[0] = np.arange(40) // 20
    found = headline(build(run))
    assert "to report: bspline" in found["Data"]
    assert "The largest source is how the curves are described" in found["Doubt"]
    assert "without ols, the doubt from how the curves are described falls by 100%" in found["Doubt"]


def test_a_verdict_that_one_representation_gives_says_so():
    run = settled()
    run.replicates.labels[:2] = np.random.default_rng(0).integers(0, 2, (2, 30, 40))
    found = headline(build(run))
    assert "is stable, at best:" in found["Trust"]
    assert "rests on one representation, fpca: it repeats less well with ols and bspline" in found["Doubt"]


def test_the_next_step_follows_what_is_wrong():
    assert "longstab.controls(..., k=2)" in headline(build(settled()))["Next"]
    assert "extend(200)" in headline(build(settled(n_boot=3)))["Next"]
    assert "longstab.select_k(...)" in headline(_unsteady(0))["Next"]
    selection = xr.Dataset({"best_k": (("criterion", "representation"), [[3.0], [3.0]])}, {"representation": ["ols"]})
    assert "longstab.stability(..., k=3)" in headline(_unsteady(0), {"select_k": selection})["Next"]
    found = headline(_unsteady(1))
    assert "the optimiser's" in found["Doubt"]
    assert "n_starts=100" in found["Next"]


def _unsteady(from_restarts):
    run, rng = settled(m=1), np.random.default_rng(0)
    run.replicates.labels[:] = rng.integers(0, 2, run.replicates.labels.shape)
    run.restarts.labels[:] ^= from_restarts * rng.integers(0, 2, run.restarts.labels.shape, np.int8)
    return build(run)
