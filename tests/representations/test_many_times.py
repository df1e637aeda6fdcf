"""Balanced panels with more times than subjects, or with very many of both."""

import numpy as np
import pytest

import longstab
from longstab.representations import fpca

COLUMNS = {"id": "id", "time": "time", "y": "y"}


@pytest.mark.parametrize("seed", range(3))
def test_components_from_the_subjects_products_are_those_of_the_covariance(seed):
    rng = np.random.default_rng(seed)
    deviations, weights = rng.normal(size=(2, 12, 40)), rng.multinomial(12, np.full(12, 1 / 12), 2)
    variances, vectors = fpca._principal(deviations, weights, 3)
    for fit in range(2):
        _, roots, axes = np.linalg.svd(deviations[fit].repeat(weights[fit], axis=0))
        np.testing.assert_allclose(variances[fit], np.pad(roots**2 / 12, (0, 28)), atol=1e-12)
        np.testing.assert_allclose(np.abs(vectors[fit] @ axes[:3].T), np.eye(3), atol=1e-9)


def test_a_panel_with_very_many_subjects_and_times_is_smoothed_to_like_scores(monkeypatch):
    frame = longstab.simulate.classes(n=60, visits=40, rng=0)
    exact = longstab.represent(frame, **COLUMNS, representation="fpca")
    monkeypatch.setattr(fpca, "MOST_UNSMOOTHED", 39)
    smoothed = longstab.represent(frame, **COLUMNS, representation="fpca")
    assert 0.99 < exact["pc_1"].corr(smoothed["pc_1"]) < 1 - 1e-9
