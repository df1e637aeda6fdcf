"""Subjects who have the same rows are computed once. That must change no likelihood, and tie no fit to its batch."""

import numpy as np
import pandas as pd
import pytest
from panels import COLUMNS

import longstab
from longstab import GrowthMixture
from longstab.engine import Options, specify
from longstab.kernels import em
from longstab.kernels.samples import Drawn
from longstab.mixture.generalised import GeneralisedPart
from longstab.mixture.search import Search
from longstab.mixture.shares import SharesPart
from longstab.panel import Curves
from longstab.representations import with_values


def states(n=150):
    """Three binary visits, so that eight patterns repeat. Only the covariates and the last time tell more apart."""
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"id": np.arange(n).repeat(3), "time": np.tile([0.0, 1, 2], n)})
    frame["time"] += (frame["time"] == 2) * rng.integers(2, size=3 * n)
    frame["dose"], frame["arm"] = rng.integers(2, size=3 * n), rng.choice(["a", "b"], n).repeat(3)
    frame["y"] = 1 * (rng.logistic(size=3 * n) < 1.5 * rng.normal(size=n).repeat(3) + frame["dose"] - 0.5)
    return frame


def test_a_zero_at_time_zero_tells_a_subject_from_one_without_that_visit():
    curves = Curves(np.array([0, 2, 3, 5]), np.array([0.0, 1, 1, 0, 1]), np.array([0.0, 1, 1, 0, 1]))
    first, second, third = curves.hashes(curves.y[None])[0]
    assert first == third != second


def test_subjects_of_a_kind_share_a_position_and_add_their_weights():
    weights, lengths = np.array([[1.0, 2, 0, 4, 8], [0, 0, 1, 1, 0]]), np.array([3, 1, 1, 3, 2])
    drawn = Drawn(weights, lengths, np.array([[7, 5, 5, 7, 9]], np.uint64))
    assert drawn.weights[:, 0, :4].tolist() == [[2, 8, 5, 0], [1, 1, 0, 0]]
    assert drawn.order[0, :3].tolist() == [1, 3, 0]
    assert drawn.lane[0, :4].tolist() == [2, 0, 2, 1]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("model", "covariates"), [({}, None), ({}, "dose + arm"), ({"membership": "arm"}, None)], ids=str
)
def test_each_subject_has_the_likelihood_that_it_has_by_itself(model, covariates, monkeypatch):
    options = Options(**COLUMNS, representations="ols", clusterer=GrowthMixture(**model), covariates=covariates)
    analysis = specify(states(), options, k=2)
    bound = analysis.methods["ols"].bind(analysis.data, analysis.everyone)
    fit = bound.fit(2, Search(np.zeros(1, np.uint64), thorough=True))
    shared = analysis.clusterer.evaluate(fit.parameters, bound.view)
    monkeypatch.setattr(GeneralisedPart, "kinds", None)
    alone = analysis.clusterer.evaluate(fit.parameters, bound.view)
    np.testing.assert_allclose(shared.log_density, alone.log_density, atol=1e-6)
    np.testing.assert_allclose(shared.posterior, alone.posterior, atol=1e-6)


def test_a_step_is_the_same_as_on_all_subjects(monkeypatch):
    analysis = specify(states(), Options(**COLUMNS, representations="ols", clusterer="group_based"), k=2)
    weights = np.random.default_rng(1).poisson(size=(3, 150)) * 1.0
    view = analysis.methods["ols"].bind(analysis.data, weights).view
    start = analysis.clusterer.observed[0].start(view, weights, 2, Search(np.zeros(3, np.uint64)))
    initial = start.initial | {"class_mean": np.array([[[1.0, 0], [-1, 1]]])} | SharesPart.start(2)

    def steps():
        return em.EMSolver([SharesPart(), start.part], 2, weights).run_em(em.one_start(initial), n_plain=3)

    shared = steps()
    monkeypatch.setattr(GeneralisedPart, "kinds", None)
    np.testing.assert_allclose(shared.first["class_mean"], steps().first["class_mean"], atol=1e-10)


def test_a_simulated_panel_does_not_depend_on_its_batch():
    analysis = specify(states(), Options(**COLUMNS, representations="ols"), k=2)
    values, seeds = np.random.default_rng(2).integers(2, size=(3, 450)) * 1.0, np.arange(3, dtype=np.uint64)

    def fit(rows):
        bound = analysis.methods["ols"].bind(with_values(analysis.data, [values[rows]]), np.ones((len(rows), 150)))
        return bound.fit(2, Search(seeds[rows])).membership

    np.testing.assert_allclose(fit([0, 1, 2])[2:], fit([2]), atol=1e-9)


@pytest.mark.slow
def test_a_run_depends_neither_on_the_order_of_rows_nor_on_threads():
    call = {**COLUMNS, "k": 2, "n_boot": 60, "rng": 0, "representations": ["ols", "fpca"]}
    one = longstab.stability(states(), **call, n_jobs=1)
    two = longstab.stability(states().sample(frac=1, random_state=0), **call, n_jobs=2)
    assert one.boot_labels.equals(two.boot_labels)
    assert one.log_likelihood.equals(two.log_likelihood)
