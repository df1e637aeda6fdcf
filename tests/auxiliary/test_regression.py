import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import approx_fprime
from scipy.stats import f as f_distribution

import longstab
from longstab import results
from longstab.api.stored import FittedModels
from longstab.auxiliary.external.corrected import ClassMeans, CoxMixture
from longstab.auxiliary.external.efron import Steps
from longstab.auxiliary.logit import FirthLogit, class_logit
from longstab.auxiliary.posterior import Posterior, first_step
from longstab.auxiliary.regression import hotelling
from longstab.mixture.search import Search


def known(logs, weights=None):
    n = len(logs)
    return Posterior(
        logs, np.empty((0, *logs.shape)), np.empty((n, 0)), np.arange(n), np.ones(n) if weights is None else weights
    )


@settings(max_examples=15, deadline=None, derandomize=True)
@given(seed=st.integers(0, 10**6), k=st.integers(2, 4), levels=st.integers(2, 4))
def test_gradients_are_those_of_the_objectives(seed, k, levels):
    rng, n = np.random.default_rng(seed), 40
    shared = rng.normal(size=(n, 2))
    x = np.concatenate([np.tile(np.eye(k)[:, 1:], (n, 1, 1)), np.tile(shared[:, None], (1, k, 1))], axis=2)
    posterior = known(rng.normal(0, 2, (n, k)))
    for model in (
        class_logit(shared, k),
        FirthLogit(x, rng.integers(levels, size=(n, 1)), levels),
        ClassMeans(x, rng.normal(size=n)),
        CoxMixture(x, [Steps(time := rng.integers(8, size=n), 1.0 * (np.arange(n) % 3 > 0))]),
        CoxMixture(x, [Steps(time, 1.0 * (np.arange(n) % 3 == cause)) for cause in (1, 2)]),
    ):
        beta = rng.normal(0, 0.5, model.size)
        expected = approx_fprime(beta, lambda at, model=model: model.objective(at, posterior)[0], 1e-6)
        assert model.objective(beta, posterior)[1] == pytest.approx(expected, abs=1e-3)


@settings(max_examples=20, deadline=None, derandomize=True)
@given(counts=st.lists(st.integers(0, 12), min_size=6, max_size=6).filter(lambda c: sum(c[:3]) and sum(c[3:])))
def test_the_penalty_adds_half_a_subject_to_each_cell(counts):
    row, label = np.divmod(np.repeat(np.arange(6), counts), 3)
    found = class_logit(np.eye(2)[row], 3).fit(known(-700.0 * (label[:, None] != np.arange(3))))
    cells = np.reshape(counts, (2, 3)) + 0.5
    assert found.estimate == pytest.approx(np.log(cells[:, 1:] / cells[:, :1]).T.ravel(), abs=1e-4)
    # Gart's variance. An empty cell must not look certain.
    assert np.all(np.diag(found.covariance) >= 0.999 * (1 / cells[:, 1:] + 1 / cells[:, :1]).T.ravel())


def test_a_subjects_influence_is_what_refitting_both_steps_gives():
    panel = longstab.simulate.classes(n=300, separation=3, rng=0)
    growth = longstab.GrowthMixture(tol=1e-12)
    ds = results.with_fits(longstab.fit(panel, id="id", time="time", y="y", k=2, clusterer=growth, rng=0))
    x = panel.groupby("id").group.first().to_numpy() + np.random.default_rng(0).normal(size=300)
    model, analysis = class_logit(np.column_stack([np.ones(300), x]), 2), FittedModels(ds).analysis

    def both_steps(weights):
        search = Search(np.zeros(1, np.uint64), thorough=True, labels=ds.labels.values)
        fit = analysis.methods["ols"].bind(analysis.data, weights[None]).fit(2, search)
        return model.fit(known(np.log(fit.posterior[0] / fit.shares[0]), weights)).estimate

    found = model.fit(first_step(ds, 0))
    direction = np.random.default_rng(1).normal(0, 0.02, 300)
    change = (both_steps(1 + direction) - both_steps(1 - direction)) / 2
    assert direction @ found.influence == pytest.approx(change, rel=0.02)
    alone = model.fit(known(first_step(ds, 0).logs))
    assert direction @ alone.influence != pytest.approx(change, rel=0.1)


def test_hotellings_test_is_the_textbooks():
    rows = np.random.default_rng(0).normal(0.4, 1, (15, 3))
    t_squared = 15 * rows.mean(axis=0) @ np.linalg.solve(np.cov(rows.T), rows.mean(axis=0))
    assert hotelling(rows, 15) == pytest.approx(f_distribution.sf(t_squared * 12 / (3 * 14), 3, 12))
