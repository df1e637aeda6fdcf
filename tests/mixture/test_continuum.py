"""Tied classes, against isotonic regression, a direct maximisation and the populations that they were drawn from."""

import numpy as np
import pytest
from scipy import optimize, special, stats

from longstab.kernels.sufficient_statistics import packed
from longstab.mixture.continuum import N_POINTS, Path, Sheet, TiedEffort, TiedSolver, unimodal
from longstab.mixture.mixed import MixedPart


@pytest.mark.parametrize("seed", range(5))
def test_unimodal_shares_are_the_best_of_the_isotonic_regressions(seed):
    rng = np.random.default_rng(seed)
    masses, widths = rng.dirichlet(np.ones(9)), rng.uniform(0.2, 3, 9)

    def turning_after(cell):
        sides = (slice(cell), True), (slice(cell, None), False)
        fits = (optimize.isotonic_regression((masses / widths)[s], weights=widths[s], increasing=up) for s, up in sides)
        return np.concatenate([each.x for each in fits]) * widths

    expected = max(map(turning_after, range(1, 9)), key=lambda shares: masses @ np.log(shares))
    np.testing.assert_allclose(unimodal(masses[None], widths[None])[0], expected)


def fitted(shape, points, means, goal=None):
    """To points that are seen with a noise of SD 1 at least."""
    rows = np.concatenate([np.broadcast_to(np.eye(2), (len(points), 2, 2)), points[..., None]], axis=2)
    part = MixedPart(packed((rows.mT @ rows)[None], np.full(len(points), 2)), 0, least_noise=np.ones(1))
    k = len(means)
    classes = {"class_mean": np.array([means], float), "class_share": np.full((1, k), 1 / k)}
    classes |= {"class_log_noise": np.zeros((1, k)), "class_loadings": np.zeros((1, k, 0, 0))}
    return TiedSolver(part, np.ones((1, len(points)))).fit(shape, [classes], TiedEffort(500, 1e-6, goal))


@pytest.mark.parametrize("beyond", [-20, -1, 1, 20])
def test_a_fit_that_stops_early_is_on_the_same_side_of_its_goal(beyond):
    rng = np.random.default_rng(0)
    points, means = rng.normal(size=(300, 2)) + np.outer(rng.integers(2, size=300), [4, 0]), [[0, 0], [4, 0]]
    goal = fitted(Path(), points, means).log_likelihood + beyond
    assert (fitted(Path(), points, means, goal).log_likelihood > goal) == (beyond < 0)


def test_a_triangle_reaches_the_maximum_of_its_likelihood():
    rng, shape, corners = np.random.default_rng(0), Sheet(is_triangle=True), np.array([[8.0, 0], [0, 0], [0, 8]])
    points = shape.sample(None, 300, rng) @ corners + 1.5 * rng.normal(size=(300, 2))

    def loss(x):
        densities = stats.norm.logpdf(points[:, None], shape.basis() @ x[:6].reshape(3, 2), x[6]).sum(axis=2)
        return -special.logsumexp(densities, axis=1, b=1 / N_POINTS).sum()

    best = optimize.minimize(loss, [*corners.ravel(), 1.5])
    assert fitted(shape, points, corners * 0.7).log_likelihood == pytest.approx(-best.fun, abs=0.01)


def test_the_points_of_a_triangle_have_its_centre():
    np.testing.assert_allclose(Sheet(is_triangle=True).basis().mean(axis=0), 1 / 3)


def test_a_path_through_two_classes_has_one_mode():
    rng, means = np.random.default_rng(0), np.array([[0.0, 0], [4, 0]])
    fit = fitted(Path(), means[rng.integers(2, size=600)] + rng.normal(size=(600, 2)), means)
    centres, shares = fit.parameters["class_mean"][0, :, 0], fit.parameters["class_share"][0]
    density = stats.norm.pdf(np.linspace(0, 4, 41)[:, None], centres, np.exp(fit.parameters["class_log_noise"][0] / 2))
    density = density @ shares
    # The classes' own density falls to 0.27 of its peaks.
    valley = np.minimum(np.maximum.accumulate(density), np.maximum.accumulate(density[::-1])[::-1]) - density
    assert valley.max() < 0.05 * density.max()


def test_a_path_turns_by_at_most_a_right_angle():
    rng, hairpin = np.random.default_rng(0), np.array([[12.0, 3], [0, 0], [12, -3]])
    points = Path().at(rng.random(400)) @ hairpin + rng.normal(size=(400, 2))
    first, second = np.diff(fitted(Path(), points, hairpin).vertices[0], axis=0)
    assert first @ second > -1e-6
