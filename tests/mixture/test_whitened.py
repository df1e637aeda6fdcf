import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import multivariate_normal

from longstab.kernels import em
from longstab.mixture.normal import NormalPart, Whitened, symmetric
from longstab.mixture.shares import SharesPart


@given(st.integers(0, 1000), st.integers(1, 5), st.integers(2, 4))
def test_it_takes_the_steps_of_a_normal_part_with_a_prior_of_one_subject(seed, d, k):
    n, rng = 45, np.random.default_rng(seed)
    labels = np.arange(n) % k
    x = rng.normal(size=(n, d)) + 2 * rng.normal(size=(k, d))[labels]
    x = np.sqrt(n) * np.linalg.svd(x - x.mean(axis=0), full_matrices=False)[0]

    def climbed(part):
        solver = em.EMSolver([SharesPart(), part], k, np.ones((1, n)))
        return solver.run_em(em.one_start(SharesPart.start(k) | part.start(k)), labels=labels[None, None], n_plain=4)

    quick, full = climbed(Whitened(x[None])), climbed(NormalPart(x[None], np.array([d]), "EEE", np.eye(d)[None], 1 / k))
    shares, means = full.first["class_share"][0], full.first["class_mean"][0]
    covariance = symmetric(full.first["class_covariance"][0, 0])
    np.testing.assert_allclose(quick.first["class_mean"][0], means, atol=1e-8)
    np.testing.assert_allclose(quick.first["class_slope"][0] @ covariance, means, atol=1e-8)
    density = shares @ [multivariate_normal(mean, covariance).pdf(x) for mean in means]
    assert quick.objective.item() - d / 2 * np.log(2 * np.pi) == pytest.approx(np.log(density).mean())
