import numpy as np
from scipy.optimize import rosen, rosen_der

from longstab.mixture.mixed_refit import ascend

STARTS = 1 + 0.2 * np.random.default_rng(0).normal(size=(5, 4))


def valley(x, wanted):
    return -rosen(x.T), -np.array([rosen_der(row) for row in x])


def run_em(starts, max_steps=200):
    return ascend(valley, lambda gradient: gradient / 500, starts, 1e-14, max_steps)


def test_it_finds_the_end_of_rosenbrocks_valley():
    x, height, settled = run_em(STARTS)
    assert settled.all()
    np.testing.assert_allclose(x, 1, atol=1e-5)
    np.testing.assert_allclose(height, 0, atol=1e-10)


def test_a_problem_does_not_depend_on_the_others_in_its_batch():
    np.testing.assert_array_equal(run_em(STARTS)[0], [run_em(start[None])[0][0] for start in STARTS])


def test_it_says_when_it_has_not_arrived():
    assert not run_em(STARTS, max_steps=3)[2].any()
