"""A regression that takes the fitted classes as given, with errors that do not (Bakk and Kuha's two-step estimator).

With H the regression's information, s a unit's score, a its influence on the first step and J the derivative of the
total score in that step's parameters, the unit moves the estimate by H⁻¹(s + Ja).
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import null_space
from scipy.special import betaincc

from longstab._typing import Floats
from longstab.auxiliary.posterior import Posterior

STEP = 1e-4  # Models work on columns of variance 1.
LEAST_INFORMATION = 1e-8  # A flat direction gets a huge error, and spoils no other.


def hotelling(totals: Floats, n_units: int) -> float:
    """The p-value of Hotelling's test that the rows ``[unit, column]`` have mean 0. All but `n_units` are near 0."""
    coefficients, _, rank, _ = np.linalg.lstsq(totals, np.ones(len(totals)), rcond=1e-9)
    if not 0 < rank < n_units:
        return 1.0
    explained = np.sum(totals @ coefficients) / n_units
    return float(betaincc(rank / 2, (n_units - rank) / 2, np.clip(explained, 0, 1)))


class TwoStepRegression(ABC):
    """A regression with `size` coefficients, in which each subject's class is known only by its `Posterior`."""

    size: int

    @abstractmethod
    def objective(self, beta: Floats, posterior: Posterior) -> tuple[float, Floats]:
        """What is maximised, with any penalty, and its gradient."""

    @abstractmethod
    def scores(self, beta: Floats, posterior: Posterior) -> Floats:
        """``[subject, coefficient]``, without weights or penalty."""

    def information(self, beta: Floats, posterior: Posterior) -> Floats:
        steps = STEP * np.eye(self.size)
        rows = np.array(
            [self.objective(beta - s, posterior)[1] - self.objective(beta + s, posterior)[1] for s in steps]
        )
        return (rows + rows.T) / (4 * STEP)

    def maximum(self, posterior: Posterior, free: Floats) -> Floats:
        """Within the span of the orthonormal columns `free`, and near enough for one Newton step to finish."""
        from scipy.optimize import minimize

        n = len(posterior.logs)

        def loss(coordinates: Floats) -> tuple[float, Floats]:
            value, gradient = self.objective(free @ coordinates, posterior)
            return -value / n, -gradient @ free / n

        if not free.size:
            return np.zeros(self.size)
        return free @ minimize(loss, np.zeros(free.shape[1]), jac=True, method="BFGS", options={"gtol": 1e-3 / n}).x

    def score_test(self, posterior: Posterior, hypothesis: Floats) -> float:
        """The p-value of a robust score test that ``hypothesis @ beta`` is zero. NaN without more units than rows.

        The other coefficients are fitted under the hypothesis, and their scores are projected out. The first step's
        error needs no term: a variable that ignores the classes has a score of mean zero under any posteriors. Wald's
        test rejects too seldom where classes overlap.
        """
        if not 0 < len(hypothesis) < posterior.n_units:
            return np.nan
        tested = np.linalg.qr(hypothesis.T).Q
        free = null_space(tested.T)
        beta = self.maximum(posterior, free)
        information = free.T @ self.information(beta, posterior)
        efficient = tested - free @ np.linalg.pinv(information @ free) @ information @ tested
        totals = posterior.totals(self.scores(beta, posterior))
        return hotelling(totals @ efficient, posterior.n_units)

    def fit(self, posterior: Posterior) -> Solution:
        beta = self.maximum(posterior, np.eye(self.size))
        gradient, information = self.objective(beta, posterior)[1], self.information(beta, posterior)
        sizes, directions = np.linalg.eigh(information)
        root = directions / np.sqrt(np.maximum(sizes, LEAST_INFORMATION))

        scores = self.scores(beta, posterior)
        carried = np.zeros((len(posterior.slopes), self.size))
        for row, slope in zip(carried, posterior.slopes, strict=True):
            row[:] = (self.objective(beta, replace(posterior, logs=posterior.logs + STEP * slope))[1] - gradient) / STEP
        influence = (posterior.totals(scores) + posterior.influence @ carried) @ root @ root.T
        covariance = influence.T @ influence * posterior.n_units / max(posterior.n_units - 1, 1)
        covariance += self.shortfall(beta, posterior, scores, root)
        return Solution(beta + root @ root.T @ gradient, covariance, influence)

    def shortfall(self, beta: Floats, posterior: Posterior, scores: Floats, root: Floats) -> Floats:
        """What the sandwich lacks where subjects' scores vary less than a likelihood expects.

        In a cell whose subjects all have one response the scores vanish, and a plain sandwich would claim certainty.
        `root` is a square root of the inverse information.
        """
        seen = np.sqrt(posterior.weights)[:, None] * scores @ root
        sizes, directions = np.linalg.eigh(np.eye(self.size) - seen.T @ seen)
        lacking = root @ directions * np.sqrt(np.maximum(sizes, 0))
        return lacking @ lacking.T


@dataclass(frozen=True, eq=False)
class Solution:
    estimate: Floats
    covariance: Floats
    influence: Floats  # unit, coefficient

    def of(self, matrix: Floats) -> Floats:
        """The estimates and standard errors of these linear combinations."""
        return np.array([matrix @ self.estimate, np.sqrt(np.vecdot(matrix @ self.covariance, matrix))])
