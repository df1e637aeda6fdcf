"""Labels and scores as rival predictors of the outcome: their models, and their loss on held-out subjects.

A comparison takes thousands of fits, often with a cluster in which everyone has the same outcome. So these are plain
Newton iterations under a weak ridge, which keeps every prediction finite.
No reported effect comes from these fits: see `effects` and `corrected`.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from longstab._typing import Bools, Floats, Ints
from longstab.auxiliary import scores
from longstab.auxiliary.external.decision import MODELS
from longstab.auxiliary.external.outcomes import DistalOutcome
from longstab.auxiliary.regression import hotelling

# Half a subject's worth, on columns of variance 1: a prior SD of 1.4 for a log odds or log hazard ratio.
RIDGE = 0.5
N_FOLDS = 10


def _blocks(factors: Floats, block: Floats) -> Floats:
    """The Kronecker product, of one block or one for each row of factors. np.kron would take most of a fit's time."""
    size = block.shape[-1]
    return (factors[:, None, :, None] * block.reshape(-1, size, 1, size)).reshape(len(factors) * size, -1)


class OutcomeLikelihood(ABC):
    """A likelihood for one outcome. Coefficients are (predictor × column); categories and causes have several."""

    weights: Floats  # subject: with the mean 1. Each subject's loss counts so many times.
    penalty: Floats = np.eye(1)
    unit: float = 1.0

    @abstractmethod
    def derivatives(self, x: Floats, eta: Floats, rows: Ints) -> tuple[float, Floats, Floats]:
        """The negative log-likelihood of these rows, its gradient in ``eta``, and its Hessian in the coefficients."""

    @abstractmethod
    def loss(self, eta: Floats) -> Floats:
        """Each subject's loss, from the linear predictors of all subjects."""

    def deviance(self, value: float, n: int) -> float:
        return 2 * value

    def fit(self, x: Floats, rows: Ints, start: Floats | None = None) -> tuple[Floats, float]:
        """The coefficients for these rows, and their AIC with effective degrees of freedom."""
        x, shape = x[rows], (len(self.penalty), x.shape[1])
        ridge = RIDGE * _blocks(self.penalty, np.eye(x.shape[1]))
        beta = np.zeros(len(ridge)) if start is None else start.ravel()
        step: np.ndarray = np.zeros(len(ridge))
        best = np.inf
        for _ in range(200):
            trial = beta - step
            value, residual, hessian = self.derivatives(x, x @ trial.reshape(shape).T, rows)
            penalised = value + float(trial @ ridge @ trial) / 2
            if not penalised <= best:
                step = step / 2
                continue
            beta, best = trial, penalised
            gradient = (residual.T @ x).ravel() + ridge @ beta
            step = np.linalg.solve(hessian + ridge, gradient)
            if gradient @ step < 1e-6:
                break
        df = np.trace(np.linalg.solve(hessian + ridge, hessian))
        return (beta - step).reshape(shape), self.deviance(value, len(rows)) + 2 * df

    def held_out_loss(self, designs: Sequence[Floats], folds: Ints) -> Floats:
        """Each subject's loss under the fit to the other folds, which also choose among the designs, by AIC."""
        eta = np.empty((len(folds), len(self.penalty)))
        starts: list[Floats | None] = [None] * len(designs)
        for fold in range(folds.max() + 1):
            held: Bools = folds == fold
            # Each problem is strictly convex, so starting from the last fold's answer leaks nothing.
            fits = [self.fit(x, np.flatnonzero(~held), start) for x, start in zip(designs, starts, strict=True)]
            starts = [beta for beta, _ in fits]
            chosen = int(np.argmin([aic for _, aic in fits]))
            eta[held] = designs[chosen][held] @ fits[chosen][0].T
        return self.weights * self.loss(eta)


class Linear(OutcomeLikelihood):
    """Least squares. The loss is the squared error over the outcome's variance."""

    def __init__(self, y: Floats, weights: Floats) -> None:
        self.weights, self.unit = weights, float(np.sqrt(np.cov(y, aweights=weights, ddof=0)))
        self.y = (y - np.average(y, weights=weights))[:, None] / self.unit

    def derivatives(self, x: Floats, eta: Floats, rows: Ints) -> tuple[float, Floats, Floats]:
        residual, weights = eta - self.y[rows], self.weights[rows, None]
        return float(np.sum(weights * residual**2)) / 2, weights * residual, x.T @ (weights * x)

    def deviance(self, value: float, n: int) -> float:
        return n * np.log(value + 1e-12)

    def loss(self, eta: Floats) -> Floats:
        return (eta - self.y)[:, 0] ** 2


class Logistic(OutcomeLikelihood):
    """Multinomial logistic regression against the first level. The loss is the negative log probability."""

    def __init__(self, codes: Floats, n_levels: int, weights: Floats) -> None:
        self.weights = weights
        self.y = (codes[:, None] == np.arange(1, n_levels)).astype(float)
        # Squared distances from the mean over all levels, so that the order of the levels does not matter.
        self.penalty = 2 * (np.eye(n_levels - 1) - 1 / n_levels)

    @staticmethod
    def _log_total(eta: Floats) -> Floats:
        top = eta.max(axis=1, initial=0)
        return top + np.log(np.exp(-top) + np.exp(eta - top[:, None]).sum(axis=1))

    def derivatives(self, x: Floats, eta: Floats, rows: Ints) -> tuple[float, Floats, Floats]:
        y, total, weights = self.y[rows], self._log_total(eta), self.weights[rows, None]
        chance = np.exp(eta - total[:, None])
        spread = (chance[:, :, None] * x[:, None, :]).reshape(len(x), -1)
        weighted = weights * spread
        hessian = _blocks(np.eye(y.shape[1]), weighted.T @ x) - weighted.T @ spread
        return float(weights[:, 0] @ (total - np.vecdot(y, eta))), weights * (chance - y), hessian

    def loss(self, eta: Floats) -> Floats:
        return self._log_total(eta) - np.sum(self.y * eta, axis=1)


class Cox(OutcomeLikelihood):
    """Proportional hazards for each cause, with Breslow's ties. ``causes[cause, subject]`` is 1 for an event.

    A subject's loss is its negative log-likelihood under the held-out linear predictors of all subjects and the
    Breslow hazards that go with them. The sum is the negative log partial likelihood plus a constant.
    """

    def __init__(self, time: Floats, causes: Floats, weights: Floats) -> None:
        self.weights = weights
        self.rank = np.unique(time, return_inverse=True)[1]
        self.causes = np.atleast_2d(causes)
        self.penalty = np.eye(len(self.causes))

    def _breslow(self, cause: int, eta: Floats, rows: Ints) -> tuple[Floats, Floats, Floats, Floats]:
        """Each subject's loss, weighted relative risk, total risk of those at risk with it, and expected events."""
        rank, event, weights = self.rank[rows], self.causes[cause, rows], self.weights[rows]
        centred = eta[:, cause] - eta[:, cause].max()
        risk = np.exp(np.maximum(centred, -300))
        at_risk = np.bincount(rank, weights * risk)[::-1].cumsum()[::-1][rank]
        expected = risk * np.bincount(rank, weights * event / at_risk).cumsum()[rank]
        return expected - event * (centred - np.log(at_risk) + 1), weights * risk, at_risk, expected

    def derivatives(self, x: Floats, eta: Floats, rows: Ints) -> tuple[float, Floats, Floats]:
        rank, weights, size = self.rank[rows], self.weights[rows], x.shape[1]
        value, residual = 0.0, np.empty_like(eta)
        hessian = np.zeros((len(self.causes) * size,) * 2)
        for cause, happened in enumerate(self.causes[:, rows] > 0):
            loss, risk, at_risk, expected = self._breslow(cause, eta, rows)
            totals = np.column_stack([np.bincount(rank, risk * column) for column in x.T])[::-1].cumsum(axis=0)[::-1]
            means = totals[rank[happened]] / at_risk[happened, None]
            value += float(weights @ loss)
            residual[:, cause] = weights * (expected - happened)
            own = slice(cause * size, (cause + 1) * size)
            hessian[own, own] = (x.T * weights * expected) @ x - (means.T * weights[happened]) @ means
        return value, residual, hessian

    def loss(self, eta: Floats) -> Floats:
        return np.sum([self._breslow(cause, eta, np.arange(len(eta)))[0] for cause in range(len(self.causes))], axis=0)


def model_for(outcome: DistalOutcome, weights: Floats) -> OutcomeLikelihood:
    values, weights = outcome.values, weights / weights.mean()
    if outcome.event is not None:
        return Cox(values, outcome.causes, weights)
    return Logistic(values, len(outcome.levels), weights) if outcome.discrete else Linear(values, weights)


def deal_folds(outcome: DistalOutcome, groups: Ints | None, rng: np.random.Generator) -> Ints:
    """Each subject's fold. Groups stay whole; without groups, the folds get even shares of each level or of events."""
    if groups is not None:
        return (rng.permutation(groups.max() + 1) % N_FOLDS)[groups]
    order = rng.permutation(len(outcome.values))
    balanced = outcome.values if outcome.discrete else outcome.event
    if balanced is not None:
        order = order[np.argsort(balanced[order], kind="stable")]
    return np.argsort(order) % N_FOLDS


@dataclass(frozen=True, eq=False)
class CrossValidation:
    """What all rival models share: the outcome's likelihood, the covariates and the folds."""

    model: OutcomeLikelihood
    adjust: Floats
    folds: Ints
    k: int

    def _design(self, *blocks: Floats) -> Floats:
        # An intercept column of 100 escapes the ridge. In a Cox model it does nothing.
        return np.column_stack([*blocks, self.adjust, np.full(len(self.folds), 100.0)])

    def losses(self, components: Floats, labels: Ints) -> dict[str, Floats]:
        """Each subject's held-out loss under each of `MODELS`."""
        classes = scores.indicators(labels, self.k)
        axes = scores.tamed(scores.cut_axes(components, labels, self.k))
        blocks = scores.smooth_blocks(scores.tamed(components), axes)
        growing = [blocks[: size + 1] for size in range(len(blocks))] or [[]]
        designs = {
            "covariates": [self._design()],
            "classes": [self._design(classes)],
            "axis": [self._design(axes)],
            "smooth": [self._design(*taken) for taken in growing],
            "both": [self._design(classes, *taken) for taken in growing],
        }
        return {name: self.model.held_out_loss(designs[name], self.folds) for name in MODELS}

    def labels_add(self, components: Floats, labels: Ints, units: Ints) -> float:
        """The p-value of a robust score test that the labels add nothing to a linear function of the scores."""
        rest, rows = self._design(scores.principal(components)), np.arange(len(labels))
        eta = rest @ self.model.fit(rest, rows)[0].T
        x = np.column_stack([rest, scores.principal(scores.indicators(labels, self.k))])
        # In a Cox model the intercept's information is rounding, which its height would lift above the cut-off.
        x /= np.sqrt(np.mean(x**2, axis=0))
        _, residual, hessian = self.model.derivatives(x, eta, rows)
        each = (residual[:, :, None] * x[:, None]).reshape(len(x), -1)
        tested = np.tile(np.arange(x.shape[1]) >= rest.shape[1], residual.shape[1])
        fitted = np.linalg.lstsq(hessian[~tested][:, ~tested], hessian[~tested][:, tested], rcond=1e-9)[0]
        totals = np.zeros((units.max() + 1, tested.sum()))
        np.add.at(totals, units, each[:, tested] - each[:, ~tested] @ fitted)
        return hotelling(totals, len(totals))

    def relabel(self, boot_labels: Ints) -> tuple[Floats, Floats]:
        """Under each replicate's labels: the mean held-out loss, and the effects (cluster × contrast)."""
        loss, effect = np.empty(len(boot_labels)), np.empty((len(boot_labels), self.k, len(self.model.penalty)))
        first_seen: dict[bytes, int] = {}
        for b, labels in enumerate(boot_labels):
            if (twin := first_seen.setdefault(labels.tobytes(), b)) != b:
                loss[b], effect[b] = loss[twin], effect[twin]
                continue
            design = self._design(scores.indicators(labels, self.k))
            loss[b] = self.model.held_out_loss([design], self.folds).mean()
            by_cluster = scores.INDICATOR * self.model.fit(design, np.arange(len(labels)))[0].T[: self.k]
            by_cluster[np.bincount(labels, minlength=self.k) == 0] = np.nan
            effect[b] = (by_cluster - by_cluster[0]) * self.model.unit
        return loss, effect
