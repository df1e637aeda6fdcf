"""Multinomial logits in which the class is the response or a predictor, under Firth's penalty."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import log_softmax

from longstab._typing import Floats, Ints
from longstab.auxiliary.posterior import Posterior
from longstab.auxiliary.regression import TwoStepRegression
from longstab.growth.shares import logit_information


@dataclass(eq=False)
class FirthLogit(TwoStepRegression):
    """A subject's likelihood is the sum over classes of its weight there times the chance of its response there.

    The penalty is half the log-determinant of the information that known classes would give. It keeps every estimate
    finite, does not depend on how the columns are coded, and in a table adds half a subject to each cell.
    Coefficients are (level but the first × column).
    """

    x: Floats  # subject, cluster or 1, column
    response: Ints  # subject or 1, cluster or 1
    n_levels: int

    def __post_init__(self) -> None:
        self.size = (self.n_levels - 1) * self.x.shape[2]

    def predictor(self, beta: Floats) -> Floats:
        """``[subject, cluster or 1, level]``."""
        return self.x @ np.vstack([np.zeros(self.x.shape[2]), beta.reshape(self.n_levels - 1, -1)]).T

    def _fitted(self, beta: Floats, posterior: Posterior) -> tuple[Floats, Floats, Floats]:
        """The subjects' log-likelihoods and scores, and the levels' chances."""
        logs, happened = log_softmax(self.predictor(beta), axis=2), np.eye(self.n_levels)[self.response]
        joint = posterior.logs + np.vecdot(logs, happened)
        total, chance = np.logaddexp.reduce(joint, axis=1), np.exp(logs)
        residual = np.exp(joint - total[:, None])[..., None] * (happened - chance)
        if self.x.shape[1] == 1:
            residual = residual.sum(axis=1, keepdims=True)
        return total, (residual[..., 1:].mT @ self.x).reshape(len(total), -1), chance

    def scores(self, beta: Floats, posterior: Posterior) -> Floats:
        return self._fitted(beta, posterior)[1]

    def objective(self, beta: Floats, posterior: Posterior) -> tuple[float, Floats]:
        total, scores, chance = self._fitted(beta, posterior)
        counts = posterior.weights[:, None] * (1 if self.x.shape[1] == 1 else posterior.probabilities)
        rows = self.x.reshape(counts.size, -1), chance.reshape(counts.size, -1)[:, 1:], counts.ravel()
        penalty, pull = _firth(*rows)
        return float(posterior.weights @ total + penalty), posterior.weights @ scores + pull


def _firth(x: Floats, chance: Floats, counts: Floats) -> tuple[float, Floats]:
    """Half the log-determinant of the information, and its gradient."""
    (n, m), p = chance.shape, x.shape[1]
    spread = (chance[:, :, None] * x[:, None]).reshape(n, -1)
    levels = np.arange(m)
    sizes, directions = np.linalg.eigh(logit_information(x, chance, counts))
    sizes = np.maximum(sizes, 1e-12)  # A line search may try chances that round to 0.
    inverse = directions / sizes @ directions.T
    # With h[a, b] = x′ inverse[a, b] x, a row adds tr(h (diag p − pp′)) to the trace that is differentiated.
    own = np.vecdot(x @ inverse.reshape(m, p, m, p)[levels, :, levels], x).T
    mixed = np.vecdot((spread @ inverse).reshape(n, m, p), x[:, None])
    change = own - 2 * mixed
    change -= np.vecdot(chance, change)[:, None]
    return float(np.log(sizes).sum() / 2), ((counts[:, None] * chance * change).T @ x).ravel() / 2


def class_logit(x: Floats, k: int) -> FirthLogit:
    """The class as the response."""
    return FirthLogit(x[:, None], np.arange(k)[None], k)


def given_covariates(likelihood: Posterior, covariates: Floats) -> Posterior:
    """The posterior of these subjects, whose shares of the classes are their own and follow the covariates.

    Those who have an outcome need not be like all who were fitted: the survivors to a landmark are not.
    """
    model = class_logit(np.column_stack([covariates, np.ones(len(covariates))]), likelihood.logs.shape[1])
    found = model.fit(likelihood)
    slopes = np.array([model.predictor(unit)[:, 0] for unit in np.eye(model.size)])
    logs = likelihood.logs + model.predictor(found.estimate)[:, 0]
    return replace(likelihood, logs=logs).depending_on(slopes, found.influence)
