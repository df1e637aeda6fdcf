"""The classes' effects on an outcome, corrected for misclassification."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
import xarray as xr
from scipy.special import log_softmax, softmax

from longstab._typing import Bools, Floats
from longstab.auxiliary.dependence import Dependence, dependence
from longstab.auxiliary.external.efron import Steps
from longstab.auxiliary.external.outcomes import DistalOutcome
from longstab.auxiliary.logit import FirthLogit, given_covariates
from longstab.auxiliary.posterior import Posterior, first_step, has_posterior
from longstab.auxiliary.regression import STEP, TwoStepRegression


@dataclass(eq=False)
class Means(TwoStepRegression):
    """Least squares on the posteriors. It assumes no distribution, and without covariates it is proportional BCH."""

    x: Floats  # subject, cluster, column
    y: Floats

    def __post_init__(self) -> None:
        self.size = self.x.shape[2]

    def _fitted(self, beta: Floats, posterior: Posterior) -> tuple[Floats, Floats]:
        design = np.einsum("nc,ncp->np", posterior.probabilities, self.x)
        return design, self.y - design @ beta

    def objective(self, beta: Floats, posterior: Posterior) -> tuple[float, Floats]:
        design, residual = self._fitted(beta, posterior)
        return -float(residual @ residual) / 2, residual @ design

    def scores(self, beta: Floats, posterior: Posterior) -> Floats:
        """Widened for the degrees of freedom that the fit takes."""
        design, residual = self._fitted(beta, posterior)
        return design * residual[:, None] * np.sqrt((len(design) - 1) / max(len(design) - self.size, 1))

    def shortfall(self, beta: Floats, posterior: Posterior, scores: Floats, root: Floats) -> Floats:
        """A subject who is a class alone has no residual. As leverage nears 1, the pooled variance stands in."""
        design, residual = self._fitted(beta, posterior)
        leverage = np.sum((design @ root) ** 2, axis=1)
        lacking = (leverage[:, None] * design) @ root @ root.T
        return lacking.T @ lacking * residual.var()


@dataclass(eq=False)
class Hazards(TwoStepRegression):
    """Cox's model in a mixture, with the baseline hazard profiled out. With known classes it is Efron's likelihood.

    BCH's negative weights can make a late risk set negative, which a likelihood cannot. A penalty gives each class half
    an event, so that one without any has a finite estimate.
    """

    x: Floats  # subject, cluster, column
    steps: Steps

    def __post_init__(self) -> None:
        self.size = self.x.shape[2]

    def _profile(self, beta: Floats, posterior: Posterior) -> tuple[Floats, Floats]:
        """The subjects' log-likelihoods, and their derivatives in the log hazard of each class, by EM."""
        eta, event = self.x @ beta, self.steps.event[:, None]
        eta = np.maximum(eta - eta.max(), -300)
        risk, prior = np.exp(eta), posterior.logs + event * eta
        expected_risk = np.vecdot(posterior.probabilities, risk)
        for _ in range(1000):
            jumps = 1 / self.steps.at_risk(expected_risk[:, None])
            hazard = self.steps.accumulated(jumps) * risk
            chances = softmax(prior - hazard, axis=1)
            former, expected_risk = expected_risk, np.vecdot(chances, risk)
            if np.abs(expected_risk / former - 1).max() < 1e-10:
                break
        total = np.logaddexp.reduce(prior - hazard, axis=1) + self.steps.at_event(np.log(jumps))[:, 0]
        return total, chances * (event - hazard)

    def objective(self, beta: Floats, posterior: Posterior) -> tuple[float, Floats]:
        total, residual = self._profile(beta, posterior)
        classes = self.x[0] - self.x[0, 0]
        logs = log_softmax(np.log(posterior.probabilities.mean(axis=0)) + classes @ beta)
        pull = (1 - len(logs) * np.exp(logs)) @ classes / 2
        return float(total.sum() + logs.sum() / 2), np.einsum("nc,ncp->p", residual, self.x) + pull

    def scores(self, beta: Floats, posterior: Posterior) -> Floats:
        steps = STEP * np.eye(self.size)
        rows = [self._profile(beta + s, posterior)[0] - self._profile(beta - s, posterior)[0] for s in steps]
        return np.transpose(rows) / (2 * STEP)


def corrected_effects(outcome: DistalOutcome, likelihood: Posterior, adjust: Floats) -> Floats:
    """Each later class against the first: (estimate, standard error) × class but the first × contrast."""
    (n, k), n_contrasts, unit = likelihood.logs.shape, max(len(outcome.levels) - 1, 1), 1.0
    shared = adjust if outcome.event is not None else np.column_stack([adjust, np.ones(n)])
    x = np.concatenate([np.tile(np.eye(k)[:, 1:], (n, 1, 1)), np.tile(shared[:, None], (1, k, 1))], axis=2)
    model: TwoStepRegression
    if outcome.event is not None:
        model = Hazards(x, Steps(outcome.values, outcome.event))
    elif outcome.discrete:
        model = FirthLogit(x, outcome.values.astype(int)[:, None], len(outcome.levels))
    else:
        unit = float(outcome.values.std())
        model = Means(x, (outcome.values - outcome.values.mean()) / unit)
    found = model.fit(given_covariates(likelihood, adjust)).of(unit * np.eye(model.size))
    return found.reshape(2, n_contrasts, -1).mT[:, : k - 1]


class Corrected(NamedTuple):
    effects: Floats  # (estimate, standard error), cluster, contrast
    carries_fit_error: bool
    test: Dependence


@dataclass(frozen=True, eq=False)
class Correction:
    """What the corrections of all representations share."""

    ds: xr.Dataset
    used: Bools
    outcome: DistalOutcome
    covariates: pd.DataFrame
    adjust: Floats  # The covariates' principal components.
    sees_more: bool

    def of(self, m: int, components: Floats) -> Corrected | None:
        """None without posteriors, or if no effect can be estimated. That of a cluster without subjects is NaN."""
        if not has_posterior(self.ds, m):
            return None
        labels = self.ds["labels"].values[m, self.used]
        clusters = np.unique(labels)
        likelihood = first_step(self.ds, m).take(self.used, clusters)
        effects = np.full((2, self.ds.sizes["cluster"], max(len(self.outcome.levels) - 1, 1)), np.nan)
        design = np.column_stack([labels[:, None] == clusters, self.adjust])
        if clusters[0] > 0 or len(clusters) < 2 or np.linalg.matrix_rank(design) < design.shape[1]:
            return None
        effects[:, 0], effects[:, clusters[1:]] = 0, corrected_effects(self.outcome, likelihood, self.adjust)
        variables = pd.concat([self.outcome.numbers(), self.covariates], axis=1)
        test = dependence(likelihood, components, variables, self.sees_more)
        return Corrected(effects, len(likelihood.slopes) > 0, test)
