"""What is found in panels whose classes are known, as data, and the short summary that says it."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from made_up import made_up_run
from panels import ragged_panels

import longstab
from longstab.reporting import trust
from longstab.reporting.advice import Step, advice, next_step
from longstab.reporting.document import SHELL, Audience
from longstab.reporting.findings import EventCheck, find
from longstab.results import build, sources

TIMES = np.arange(9.0)
COLUMNS = {"id": "id", "time": "time", "y": "y", "rng": 0}
LINES = {"representation": "ols", "clusterer": "group_based", "family": "normal"}
K_MEANS = {"clusterer": "kmeans"}


def panel(first, second, noise=(0.3, 0.3)):
    """Sixty subjects on one curve, and forty on another."""
    group = np.repeat([0, 1], [60, 40])
    means = np.array([first + 0 * TIMES, second + 0 * TIMES])[group]
    values = means + np.array(noise)[group, None] * np.random.default_rng(0).normal(size=means.shape)
    return pd.DataFrame({"id": np.repeat(np.arange(100), 9), "time": np.tile(TIMES, 100), "y": values.ravel()})


def fitted(frame, **options):
    return longstab.fit(frame, **COLUMNS | {"k": 2, "representation": "quadratic", "clusterer": "gmm"} | options)


@pytest.mark.parametrize(
    ("first", "second", "shape", "values", "difference"),
    [
        (100, 200, "flat", (200, 200), {"level": 100}),
        (50 + 10 * TIMES, 50 - 5 * TIMES, "falls", (50, 10), {"slope": 120}),
        (20, 20 + 5 * TIMES * (8 - TIMES), "peak", (20, 100, 20), {"shape": 80}),
        (120, 100 - 5 * TIMES * (8 - TIMES), "dip", (100, 20, 100), {"shape": 80}),
    ],
)
def test_the_curves_and_what_separates_them(first, second, shape, values, difference):
    found = find(fitted(panel(first, second)))
    (curves,) = found.curves
    assert found.clusters.sizes.tolist() == [60, 40]
    assert curves.trend(1).shape == shape
    assert curves.trend(1).values == pytest.approx(values, abs=0.2)
    assert curves.differences == pytest.approx(difference, abs=0.2)


def test_a_few_noisy_subjects_do_not_hide_how_far_their_curve_lies():
    frame = panel(5, 7, noise=(1, 12)).query("id < 63")
    (curves,) = find(fitted(frame)).curves
    assert curves.sizes.tolist() == [60, 3]
    assert not curves.are_close


def test_clusters_that_differ_only_in_noise():
    model = fitted(frame := panel(5, 5, noise=(0.2, 3)))
    (curves,) = find(model).curves
    assert curves.are_close
    assert curves.differ_in_noise
    assert curves.scatter == pytest.approx(frame.y.groupby(model.labels.values[frame.id]).std().tolist(), rel=0.03)


def test_features_without_a_level_are_described_by_the_observed_values():
    (curves,) = find(fitted(panel(500 + 10 * TIMES, 500), representation="slope")).curves
    assert curves.what == "the observed mean of y"
    assert curves.trend(0).values == pytest.approx((500, 580), abs=0.2)


def test_no_curve_is_described_beyond_its_members():
    frame = panel(10 * TIMES, 200).query("id < 60 or time <= 3 or id == 99")
    assert find(fitted(frame, **LINES)).curves[0].times[[0, -1]].tolist() == [0, 3]


@pytest.mark.parametrize(("floor", "is_beyond"), [(0, True), (-np.inf, False)])
def test_a_curve_that_leaves_the_observed_values_is_noticed(floor, is_beyond):
    (curves,) = find(fitted(panel(100, np.maximum(80 - 25 * TIMES, floor)), **LINES)).curves
    assert curves.beyond_values["below"].tolist() == [False, is_beyond]


@pytest.mark.parametrize(("offset", "options"), [(0, {"family": "poisson"}), (0, K_MEANS), (10_000, K_MEANS)])
def test_a_far_larger_class_rounds_no_other_away(offset, options):
    rates = np.array([3 + 4 * TIMES, 40 - 4 * TIMES, 5000 + 0 * TIMES])[np.arange(90) % 3]
    values = offset + np.random.default_rng(0).poisson(rates)
    frame = pd.DataFrame({"id": np.repeat(np.arange(90), 9), "time": np.tile(TIMES, 90), "y": values.ravel()})
    model = longstab.fit(frame, **COLUMNS | LINES | options, k=3)
    (curves,) = find(model).curves
    assert sorted(curves.trend(cluster).shape for cluster in range(3)) == ["falls", "flat", "rises"]
    assert model.longstab.summary().count("stays") == 1


def test_several_outcomes_are_described_in_a_table_under_the_clusters_names():
    frame = panel(100, 100 + 10 * TIMES).assign(z=panel(1000, 1000).y.to_numpy()[::-1])
    model = fitted(frame, y=["y", "z"]).longstab.name_clusters(["a", "b"])
    text = model.longstab.summary()
    assert re.search(r"\n  y +0 to 8 +100 to 100 +100 to 180\n  z ", text)
    assert "differ mainly in the rate of change of y. Their curves hardly differ in z." in text
    assert "cluster 0" not in text + model.longstab.methods() + model.longstab.checklist(standard="grolts")


@pytest.mark.parametrize("factor", [1e-30, 1e-4, 1e5, 1e30])
def test_numbers_keep_their_digits_in_any_units(factor):
    text = fitted(panel(100, 200).eval(f"y = y * {factor}")).longstab.summary()
    levels = [float(each.replace(",", "")) for each in re.findall(r"(?:near|between) (\S*\d)", text)]
    assert levels == pytest.approx([100 * factor, 200 * factor], rel=0.01)


@pytest.mark.slow
@given(ragged_panels(), st.integers(1, 4), st.sampled_from(["ols", "slope"]))
def test_any_panel_gets_a_short_summary_of_real_numbers(frame, k, representation):
    model = longstab.fit(frame, **COLUMNS, k=k, representation=representation, clusterer="kmeans")
    text = model.longstab.summary()
    assert len(text.split()) < 300
    assert not re.search(r"\b(nan|inf)\b", text + model.longstab.checklist(standard="grolts"))
    assert find(model).clusters.sizes.sum() == frame.id.nunique()


def settled(**options):
    """A run in which every refit of every representation finds one partition."""
    run = made_up_run(noise=0, differ=0, **options)
    for reference, refits in zip(run.references.values(), run.replicates.labels, strict=True):
        reference.labels[:] = refits[:] = np.arange(40) % 2
        reference.posterior[:] = np.eye(2)[reference.labels]
    return run


def test_the_short_summary_is_short_and_in_a_referees_words():
    ds = build(made_up_run())
    short, whole = ds.longstab.summary(), ds.longstab.summary(details=True)
    assert len(short.split()) <= 250
    assert not re.search(r"bends|sampling-limited|restarts|Monte Carlo", short)
    assert whole.startswith(short)
    assert "Monte Carlo" in whole


@pytest.mark.parametrize(("jaccard", "verdict", "shown"), [(0.7496, "doubtful", 74), (0.7504, "fairly stable", 75)])
def test_an_overlap_is_not_rounded_up_to_a_better_verdict(jaccard, verdict, shown):
    ds = build(settled())
    ds["jaccard"].values[:] = jaccard
    text = ds.longstab.summary(details=True)
    assert re.search(rf"The partition is {verdict}.* with {shown}% overlap", text)
    assert re.search(rf" 0\.{shown} .* {verdict}\n", text)


def test_a_doubtful_posterior_is_not_hidden_by_refits_that_agree():
    run = settled()
    run.references["ols"].posterior[0] = 0.59, 0.41
    ds = build(run)
    first = ds.longstab.subjects().iloc[0]
    assert (first.name, first.status, first.frequency_ols) == (100, "borderline", 1)
    assert first[f"posterior_{first.label}"] == 0.59
    assert (find(ds).stability.share_firm, find(ds).stability.n_unsure) == (1, 1)


def test_refits_that_agree_on_another_label_do_not_make_a_subject_stable():
    run = settled()
    run.replicates.labels[:, :, 0] = 1
    assert build(run).longstab.subjects().loc[100, "status"] == "sampling-limited"


def test_doubt_that_comes_from_one_representation_is_traced_to_it():
    run = settled()
    run.references["ols"].labels[:] = run.replicates.labels[0] = np.arange(40) // 20
    found = find(ds := build(run))
    assert (found.representation, found.stability.terms[0].name) == ("bspline", "representation")
    assert sources.odd_representation(ds, found.settings) == (["ols"], "representation", 1)


def test_a_verdict_that_one_representation_gives_is_a_best_case():
    run = settled()
    run.replicates.labels[:2] = np.random.default_rng(0).integers(0, 2, (2, 30, 40))
    stability = find(build(run)).stability
    assert (stability.verdict, stability.is_best_case, stability.others_repeat_worse) == ("stable", True, True)


def test_what_went_wrong_is_in_the_short_summary():
    run = made_up_run()
    run.replicates.status[:, :3], run.replicates.status[2, 5], run.outlier[5] = 2, 1, True
    text = build(replace(run, panel=replace(run.panel, left_out=pd.Series("no visits", [7, 8])))).longstab.summary()
    for phrase in "3 failed", "6 refits failed", "1 refit did not converge", "1 outlier (id 105)", "(no visits: 2)":
        assert phrase in text


@pytest.mark.parametrize("k", [1, 2])
@pytest.mark.parametrize("gain", [10, -10, np.nan])
def test_an_undefined_test_is_not_one_that_finds_nothing(gain, k):
    text = " ".join(trust.event_check(EventCheck(np.nan, gain), k))
    assert not re.search(r"\bnan\b|finds no", text)
    assert ("not ruled out" in text) == (k > 1)
    assert ("prefers one class" in text) == (k > 1 and gain < 0)


def test_the_next_step_follows_what_is_wrong():
    assert next_step(find(build(settled()))) == Step("controls", 2)
    assert next_step(find(build(settled(n_boot=3)))) == Step("more replicates")
    assert next_step(find(_unsteady(0))) == Step("select_k")
    assert next_step(replace(find(_unsteady(0)), preferred_k={"bic": 3})) == Step("other k", 3)
    assert next_step(find(_unsteady(1))) == Step("more starts", 100)


@pytest.mark.parametrize(
    ("step", "python", "shell"),
    [
        (Step("stability", 3), "longstab.stability(..., k=3)", "longstab run -k 3"),
        (Step("other k", 1), "longstab.fit(..., k=1)", "longstab fit -k 1"),
        (Step("controls", 2), "longstab.controls(..., k=2)", "longstab run --controls"),
        (Step("more starts", 100), "n_starts=100", "--n-starts 100"),
    ],
)
def test_a_step_is_spelt_for_its_reader(step, python, shell):
    found = find(build(settled()))
    assert python in advice(found, step, Audience())
    assert shell in advice(found, step, SHELL)


def _unsteady(from_restarts):
    run, rng = settled(m=1), np.random.default_rng(0)
    run.replicates.labels[:] = rng.integers(0, 2, run.replicates.labels.shape)
    run.restarts.labels[:] ^= from_restarts * rng.integers(0, 2, run.restarts.labels.shape, np.int8)
    return build(run)


def test_a_median_is_not_called_a_mean():
    frame = panel(1, 3).assign(y=lambda frame: np.exp(frame.y))
    assert find(fitted(frame, **LINES | {"family": "skewed"})).curves[0].what == "the fitted median of y"
