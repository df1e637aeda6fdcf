"""Native EM against mclust::me, from one start and without a prior. R sees the user's numbers, not our coordinates."""

from itertools import product

import numpy as np
import pytest
from panels import specified

import longstab
from longstab.mixture.normal import CLOSED_FORM, STRUCTURES, NormalPart
from longstab.mixture.shares import SharesPart
from longstab.r.optima import GaussianLikelihood
from longstab.r.process import call

pytestmark = pytest.mark.usefixtures("bridge")


@pytest.fixture(scope="module")
def pbcseq():
    representations = {1: "slope", 2: "ols", 4: longstab.BSpline(df=4)}
    visits = longstab.datasets.pbcseq()
    analysis = specified(
        visits, id="id", time="years", y="log_bili", k=2, representations=representations, clusterer="gmm", min_visits=6
    )
    return dict(zip(representations, analysis.method_set.features.values(), strict=True))


def problem_of(features, structure, k):
    return GaussianLikelihood(longstab.GaussianMixture(structure), features, np.ones(features.values.shape[:2]), k)


def by_quantiles(features, k):
    last = features.coefficients[0, :, -1]
    return np.eye(k)[last.argsort().argsort() * k // len(last)]


def me(features, structure, start, max_iter=20_000):
    return call("mclust", "mclust_em", x=features.coefficients[0], posterior=start, model=structure, max_iter=max_iter)


def n_parameters(structure, k, d):
    return SharesPart.n_parameters(k) + NormalPart.n_parameters(structure, k, d)


def tolerance(structure):
    return 1e-6 if structure in CLOSED_FORM else 1e-4


def cases(structure):
    """Dimensions and numbers of classes. In more than one dimension, mclust's VVE is no maximum: see below."""
    return product([1] if structure == "VVE" else [1, 2, 4], [2, 3])


@pytest.mark.parametrize("structure", STRUCTURES)
def test_plain_steps_follow_mclusts(pbcseq, structure):
    for d, k in cases(structure):
        features, problem = pbcseq[d], problem_of(pbcseq[d], structure, k)
        theirs = me(features, structure, posterior := by_quantiles(features, k), max_iter=10)
        for _ in range(10):
            ours, posterior = problem.evaluate(problem.start_at(posterior))
        assert ours == pytest.approx(theirs["loglik"].item(), rel=tolerance(structure)), (d, k)
        np.testing.assert_allclose(posterior, theirs["posterior"], atol=1e-3)
        assert n_parameters(structure, k, d) == theirs["n_parameters"].item()


@pytest.mark.parametrize("structure", STRUCTURES)
def test_accelerated_em_ends_at_a_maximum_of_mclusts(pbcseq, structure):
    """A leap can cross into another basin. Then mclust must confirm that maximum, and we must confirm mclust's."""
    for d, k in cases(structure):
        features, problem = pbcseq[d], problem_of(pbcseq[d], structure, k)
        start = by_quantiles(features, k)
        ours, theirs = problem.run_em(problem.start_at(start)), me(features, structure, start)
        confirmed = me(features, structure, ours.posterior)["loglik"].item()
        assert ours.log_likelihood == pytest.approx(confirmed, rel=tolerance(structure)), (d, k)
        confirmed = problem.run_em(problem.start_at(theirs["posterior"])).log_likelihood
        assert theirs["loglik"].item() == pytest.approx(confirmed, rel=tolerance(structure)), (d, k)


def test_vve_runs_on_from_where_mclust_stops(pbcseq):
    for d, k in product((2, 4), (2, 3)):
        theirs, problem = me(pbcseq[d], "VVE", by_quantiles(pbcseq[d], k)), problem_of(pbcseq[d], "VVE", k)
        assert problem.run_em(problem.start_at(theirs["posterior"])).log_likelihood > theirs["loglik"].item()
        assert n_parameters("VVE", k, d) == theirs["n_parameters"].item()


def test_mclusts_vve_turns_its_axes_as_if_volumes_were_equal(rscript):
    """That is the gap. The likelihood's gradient in the angles is Σ (PW − WP), with P each class's precision."""
    code = """
    suppressMessages(library(mclust))
    fit <- me(iris[1:4], "VVE", unmap(iris$Species), control = emControl(tol = c(1e-13, 1e-13)))
    v <- fit$parameters$variance
    gradient <- function(volumes) max(abs(Reduce(`+`, lapply(1:3, function(c) {
      W <- cov.wt(as.matrix(iris[1:4]) %*% v$orientation, fit$z[, c], method = "ML")$cov * sum(fit$z[, c])
      P <- diag(1 / (volumes[c] * v$shape[, c]))
      P %*% W - W %*% P
    }))))
    cat(gradient(v$scale), gradient(rep(1, 3)))
    """
    with_volumes, without = map(float, rscript("-", input=code).split())
    assert without < 1e-6 < 1 < with_volumes
