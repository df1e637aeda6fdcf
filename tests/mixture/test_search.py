"""The search spends its starts where the optimum is in doubt, and no fit depends on another."""

import numpy as np
import pytest
from sklearn.metrics import adjusted_rand_score
from sklearn.mixture import GaussianMixture

import longstab
from longstab.kernels import em
from longstab.kernels.moves import Proposals, propose
from longstab.kernels.samples import gather
from longstab.kernels.simd import lanes
from longstab.mixture.normal import NormalPart
from longstab.mixture.search import BUDGETS, Search, SearchProblem, _searched
from longstab.mixture.shares import SharesPart


class Effort:
    tol, max_iter = 1e-5, 1000

    def __init__(self, n_starts=None):
        self.n_starts = n_starts


class Counted(NormalPart):
    """Keeps the count of climbs where the tests can read it."""

    counts = []  # noqa: RUF012

    def compiled(self, parameters, gather):
        self.counts.append(gather.runs)
        return super().compiled(parameters, gather)


def problem_of(x, weights, k, structure="VVV", kind=NormalPart):
    d = x.shape[1]
    part = kind(x[None], np.full(1, d), structure, np.eye(d)[None] / k, 1e-3)
    return SearchProblem([SharesPart(), part], k, weights, SharesPart.start(k) | part.start(k), [x[None], x[None]])


def searched(problem, seeds, n_starts=None, **options):
    return _searched(problem, Search(np.array(seeds, np.uint64), **options), Effort(n_starts), Effort.tol)


def cloud(separation, n=150, seed=0):
    x = np.random.default_rng(seed).normal(size=(n, 3)) + separation * np.eye(3)[np.arange(n) % 3]
    return (x - x.mean(axis=0)) / x.std(axis=0)


def n_runs(x, *arguments, **options):
    searched(problem_of(x, np.ones((1, len(x))), 3, kind=Counted), [1], *arguments, **options)
    return Counted.counts[-1].item()


def test_clear_classes_take_few_starts_and_a_cloud_many():
    assert n_runs(cloud(12)) < BUDGETS[False, False].most / 2 < n_runs(cloud(0))


def test_a_given_number_of_starts_is_spent_in_full_and_a_cap_holds():
    assert n_runs(cloud(12), 60) >= 60
    assert n_runs(cloud(0), most_starts=2) == 2 + 2  # Two more climbs finish the better.


@pytest.mark.parametrize("n_starts", [None, 1, 7, 30])
def test_a_fit_does_not_depend_on_its_batch(n_starts):
    x, weights = cloud(2), 1.0 * np.random.default_rng(1).multinomial(150, np.full(150, 1 / 150), 6)
    together = searched(problem_of(x, weights, 3), range(6), n_starts)
    for fit in range(6):
        alone = searched(problem_of(x, weights[[fit]], 3), [fit], n_starts)
        np.testing.assert_array_equal(alone.first["class_mean"][0], together.first["class_mean"][fit])


def test_a_class_inside_another_is_found():
    rng = np.random.default_rng(0)
    x = np.vstack([rng.normal(size=(170, 2)), rng.normal(0.3, 0.1, (30, 2))])
    truth = GaussianMixture(2, means_init=[[0, 0], [0.3, 0.3]], precisions_init=[np.eye(2), 100 * np.eye(2)], tol=1e-8)
    found = searched(problem_of(x, np.ones((20, 200)), 2), range(20))
    np.testing.assert_allclose(found.objective, truth.fit(x).score(x), atol=2e-3)


def test_a_run_em_is_the_same_however_often_it_pauses(monkeypatch):
    problem = problem_of(cloud(1), np.ones((2, 150)), 3)
    whole = searched(problem, [0, 1])
    monkeypatch.setattr(em, "FIRST_CALL_WORK", 1)
    monkeypatch.setattr(em, "CALL_SECONDS", 1e-12)
    np.testing.assert_array_equal(searched(problem, [0, 1]).first["class_mean"], whole.first["class_mean"])


@pytest.mark.slow
def test_many_outcomes_on_a_ragged_panel_give_their_classes():
    frame, rng = (
        longstab.simulate.classes(n=60, separation=12, keep=(6, 8), jitter=0.3, rng=0),
        np.random.default_rng(0),
    )
    outcomes = {f"y{j}": rng.normal(frame["y"], frame["y"].std() / 10) for j in range(17)}
    options = {"k": 2, "representation": "ols", "clusterer": "growth", "family": "normal", "rng": 0}
    model = longstab.fit(frame.assign(**outcomes), id="id", time="time", y=list(outcomes), **options)
    assert adjusted_rand_score(model.labels, frame.groupby("id")["group"].first()) == 1


@pytest.mark.parametrize("n", [20, 333])
def test_a_move_founds_a_class_on_nearest_neighbours_and_gives_its_members_their_next_best(n):
    rng, k = np.random.default_rng(n), 3
    x, posterior = rng.normal(size=(n, 2)), rng.dirichlet(np.ones(k), n)
    x[1] = x[2]  # Tied neighbours go together.
    sample, (second, first) = gather(x[None], np.ones((1, n))), np.argsort(posterior).T[-2:]
    moves = Proposals(
        np.zeros(1, int), np.array([0.0, 2, 1]), np.array([[5, 1, n - 1]]), np.array([[4.0, 1, n // 2]]), 0.6
    )
    labels, counts = lanes(1, 3, sample.n_blocks[0]), np.zeros((1, k + 1))
    propose(sample, gather(posterior[None], np.ones((1, n))).values, moves, lanes(3, labels.shape[2]), labels, counts)
    for own, c, centre, size in zip(labels[0], moves.dissolved, moves.centres[0], moves.sizes[0], strict=True):
        distances = np.sum((x - x[centre]) ** 2, axis=1)
        expected = np.where(distances <= np.sort(distances)[int(size) - 1], c, np.where(first == c, second, first))
        np.testing.assert_array_equal(own.ravel()[:n], expected)
    assert counts[0].tolist() == [*np.bincount(first, minlength=k), np.sum(posterior.max(axis=1) > 0.6)]
