"""A regression that takes the fitted classes as given, with errors that do not (Bakk and Kuha's two-step estimator).

With H the regression's information, s a unit's score, a its influence on the first step and J the derivative of the
total score in that step's parameters, the unit moves the estimate by H⁻¹(s + Ja).
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace

import numpy as np

from longstab._typing import Floats
from longstab.auxiliary.posterior import Posterior

STEP = 1e-4  # Models work on columns of variance 1.
LEAST_INFORMATION = 1e-8  # A flat direction gets a huge error, and spoils no other.


class TwoStepRegression(ABC):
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

    def maximum(self, posterior: Posterior) -> Floats:
        """Near enough for one Newton step to finish."""
        from scipy.optimize import minimize

        n = len(posterior.logs)

        def loss(beta: Floats) -> tuple[float, Floats]:
            value, gradient = self.objective(beta, posterior)
            return -value / n, -gradient / n

        return minimize(loss, np.zeros(self.size), jac=True, method="BFGS", options={"gtol": 1e-3 / n}).x

    def fit(self, posterior: Posterior) -> Solution:
        beta = self.maximum(posterior)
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
