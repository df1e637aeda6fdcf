"""The classes' effects on an outcome, corrected for misclassification."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
import xarray as xr
from scipy.special import log_softmax, softmax

from longstab._typing import Bools, Floats, Ints
from longstab.auxiliary.dependence import Dependence, dependence
from longstab.auxiliary.external.efron import Steps
from longstab.auxiliary.external.outcomes import DistalOutcome
from longstab.auxiliary.logit import FirthLogit, given_covariates
from longstab.auxiliary.posterior import Posterior, first_step, has_posterior
from longstab.auxiliary.regression import STEP, TwoStepRegression


@dataclass(eq=False)
class ClassMeans(TwoStepRegression):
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
        weighted = posterior.weights * residual
        return -float(weighted @ residual) / 2, weighted @ design

    def scores(self, beta: Floats, posterior: Posterior) -> Floats:
        """Widened for the degrees of freedom that the fit takes."""
        design, residual = self._fitted(beta, posterior)
        return design * residual[:, None] * np.sqrt((len(design) - 1) / max(len(design) - self.size, 1))

    def shortfall(self, beta: Floats, posterior: Posterior, scores: Floats, root: Floats) -> Floats:
        """A subject who is a class alone has no residual. As leverage nears 1, the pooled variance stands in."""
        design, residual = self._fitted(beta, posterior)
        leverage = posterior.weights * np.sum((design @ root) ** 2, axis=1)
        lacking = (leverage[:, None] * design) @ root @ root.T
        return lacking.T @ lacking * residual.var()


@dataclass(eq=False)
class CoxMixture(TwoStepRegression):
    """Cox's model for each cause in a mixture, with the baseline hazards profiled out. Coefficients are cause × column.

    With known classes it is the product of the causes' likelihoods under Efron's ties. Otherwise the causes must be
    fitted together, since an event of one says something of the class, and so of the hazard of another.

    BCH's negative weights can make a late risk set negative, which a likelihood cannot. A penalty gives each class half
    an event of each cause, so that one without any has a finite estimate.
    """

    x: Floats  # subject, cluster, column
    causes: Sequence[Steps]

    def __post_init__(self) -> None:
        self.size = len(self.causes) * self.x.shape[2]

    def _profile(self, beta: Floats, posterior: Posterior) -> tuple[Floats, Floats]:
        """By EM: the subjects' log-likelihoods, and their derivatives in ``log_hazard[cause, subject, cluster]``."""
        eta = np.array([self.x @ own for own in beta.reshape(len(self.causes), -1)])
        eta = np.maximum(eta - eta.max(axis=(1, 2), keepdims=True), -300)
        events = np.array([steps.event[:, None] for steps in self.causes])
        risk = np.exp(eta)
        prior = posterior.logs + np.sum(events * eta, axis=0)
        expected_risk = np.vecdot(posterior.probabilities, risk)
        sizes = [steps.mean_weight(posterior.weights) for steps in self.causes]
        for _ in range(1000):
            each = zip(sizes, self.causes, posterior.weights * expected_risk, strict=True)
            jumps = [size / steps.at_risk(own[:, None]) for size, steps, own in each]
            hazard = risk * [steps.accumulated(own) for steps, own in zip(self.causes, jumps, strict=True)]
            joint = prior - hazard.sum(axis=0)
            chances = softmax(joint, axis=1)
            former, expected_risk = expected_risk, np.vecdot(chances, risk)
            if np.abs(expected_risk / former - 1).max() < 1e-10:
                break
        baseline = sum(steps.at_event(np.log(own))[:, 0] for steps, own in zip(self.causes, jumps, strict=True))
        return np.logaddexp.reduce(joint, axis=1) + baseline, chances * (events - hazard)

    def objective(self, beta: Floats, posterior: Posterior) -> tuple[float, Floats]:
        total, residual = self._profile(beta, posterior)
        classes = self.x[0] - self.x[0, 0]
        log_ratios = beta.reshape(len(self.causes), -1) @ classes.T
        logs = log_softmax(np.log(posterior.weights @ posterior.probabilities) + log_ratios, axis=1)
        pull = (1 - len(classes) * np.exp(logs)) @ classes / 2
        gradient = np.einsum("jnc,ncp->jp", residual * posterior.weights[:, None], self.x) + pull
        return float(posterior.weights @ total + logs.sum() / 2), gradient.ravel()

    def scores(self, beta: Floats, posterior: Posterior) -> Floats:
        steps = STEP * np.eye(self.size)
        rows = [self._profile(beta + s, posterior)[0] - self._profile(beta - s, posterior)[0] for s in steps]
        return np.transpose(rows) / (2 * STEP)


def corrected_effects(outcome: DistalOutcome, likelihood: Posterior, adjust: Floats) -> tuple[Floats, float]:
    """Each later class against the first, and the p-value of the test that none differs from it in any contrast.

    The effects are (estimate, standard error) × class but the first × contrast.
    """
    n, k = likelihood.logs.shape
    shared = adjust if outcome.event is not None else np.column_stack([adjust, np.ones(n)])
    x = np.concatenate([np.tile(np.eye(k)[:, 1:], (n, 1, 1)), np.tile(shared[:, None], (1, k, 1))], axis=2)
    model: TwoStepRegression
    unit = 1.0
    if outcome.event is not None:
        model = CoxMixture(x, [Steps(outcome.values, happened) for happened in outcome.causes])
    elif outcome.discrete:
        model = FirthLogit(x, outcome.values.astype(int)[:, None], len(outcome.levels))
    else:
        unit = float(outcome.values.std())
        model = ClassMeans(x, (outcome.values - outcome.values.mean()) / unit)
    posterior = given_covariates(likelihood, adjust)
    n_contrasts = len(outcome.contrasts)
    of_classes = np.kron(np.eye(n_contrasts), np.eye(k - 1, x.shape[2]))
    effects = model.fit(posterior).of(unit * of_classes).reshape(2, n_contrasts, -1).mT
    return effects, model.score_test(posterior, of_classes)


class Corrected(NamedTuple):
    effects: Floats  # (estimate, standard error), cluster, contrast
    overall_p_value: float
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
    sees_more: bool  # The posteriors rest on more than the trajectories.

    def _clusters(self, m: int) -> Ints | None:
        """Those with subjects. None if there is nothing to compare, or the covariates determine them."""
        labels = self.ds["labels"].values[m, self.used]
        clusters = np.unique(labels)
        design = np.column_stack([labels[:, None] == clusters, self.adjust])
        return None if len(clusters) < 2 or np.linalg.matrix_rank(design) < design.shape[1] else clusters

    def of(self, m: int, components: Floats) -> Corrected | None:
        """None without posteriors, or if no effect can be estimated. That of a cluster without subjects is NaN."""
        clusters = self._clusters(m)
        if not has_posterior(self.ds, m) or clusters is None or clusters[0] > 0:
            return None
        likelihood = first_step(self.ds, m).take(self.used, clusters)
        variables = pd.concat([self.outcome.numbers(), self.covariates], axis=1)
        test = dependence(likelihood, components, variables, self.sees_more)
        return Corrected(*self._effects(likelihood, clusters), len(likelihood.slopes) > 0, test)

    def of_labels(self, m: int) -> tuple[Floats, float]:
        """The effects and the overall test, with the labels taken as true."""
        clusters = self._clusters(m)
        if clusters is None:
            return self._no_effects(), np.nan
        certain = Posterior.known(self.ds, np.eye(self.ds.sizes["cluster"])[self.ds["labels"].values[m]])
        return self._effects(certain.take(self.used, clusters), clusters)

    def _no_effects(self) -> Floats:
        return np.full((2, self.ds.sizes["cluster"], len(self.outcome.contrasts)), np.nan)

    def _effects(self, likelihood: Posterior, clusters: Ints) -> tuple[Floats, float]:
        """Against cluster 0, so there are none if it has no subjects."""
        effects, (found, p_value) = self._no_effects(), corrected_effects(self.outcome, likelihood, self.adjust)
        if clusters[0] == 0:
            effects[:, 0], effects[:, clusters[1:]] = 0, found
        return effects, p_value
