import numpy as np
import pytest
from scipy.stats import multivariate_normal

from longstab.mixture.curve import POINTS, Curve, CurveModel, ScoreLikelihood

PLACES = np.linspace(-1, 1, POINTS)
ARC = np.column_stack([1.7 * PLACES, 3 * PLACES**2 - 1])


def measured(n, noise):
    """Scores about the arc with scatter 0.2, each subject's seen with one of these noise SDs."""
    rng = np.random.default_rng(0)
    sd = np.resize(noise, n)[:, None]
    seen = ARC[rng.integers(POINTS, size=n)] + np.hypot(0.2, sd) * rng.normal(size=(n, 2))
    return seen, sd, CurveModel(ScoreLikelihood(seen / sd**2, np.eye(2) / sd[..., None] ** 2))


@pytest.mark.parametrize("noise", [[0.02], [0.1, 0.5]])
def test_an_arc_and_its_scatter_are_recovered_however_well_subjects_are_measured(noise):
    seen, _, model = measured(4000, noise)
    points, loadings = model.fit(Curve.through(seen, seen[:, 0]), np.eye(2), 60).curve
    assert np.abs(points - ARC).mean() < 0.05
    np.testing.assert_allclose(loadings.T @ loadings, 0.04 * np.eye(2), atol=0.015)


def test_log_likelihoods_differ_as_those_of_the_mixtures_do():
    seen, sd, model = measured(60, [0.1, 0.5])
    curves = Curve(ARC, 0.2 * np.eye(2)), Curve.through(seen, seen[:, 1])

    def direct(points, loadings):
        scatter = loadings.T @ loadings
        each = zip(seen, sd, strict=True)
        return sum(np.log(multivariate_normal(x, scatter + s**2 * np.eye(2)).pdf(points).mean()) for x, s in each)

    first, second = (model.fit(curve, np.eye(2), 1).log_likelihood for curve in curves)
    assert first - second == pytest.approx(direct(*curves[0]) - direct(*curves[1]))


def test_a_straight_curve_spans_one_direction():
    seen, _, model = measured(200, [0.02])
    line = model.fit(Curve.through(seen, seen[:, 0]), np.eye(2), 10, straight=True)
    assert np.linalg.matrix_rank(line.curve.points, tol=1e-9) == 1
