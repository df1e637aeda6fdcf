"""A hazard that follows the subjects' scores, with no classes.

A simulated panel has the data's events, and the visits that they end. What is drawn is who has which: the population's
scores are dealt to the subjects with the probability that the hazard gives each deal. So the scores keep their shape.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import logsumexp, roots_hermitenorm

from longstab._typing import Bools, Floats, Ints
from longstab.growth.event import weibull
from longstab.growth.event.times import RiskIntervals
from longstab.growth.event.weibull import Hazards
from longstab.kernels.weibull import MOST_EXPONENT
from longstab.null_models.latent import Latent
from longstab.null_models.shapes import leading

NODES, SWEEPS = 15, 40
PRIOR_SD = 5.0  # Of a log hazard ratio for one SD of a score. It keeps a few events from making one infinite.


def _posterior(latent: Latent) -> tuple[Floats, Floats]:
    """The mean and covariance of each subject's leading scores, given its visits."""
    scores = leading(latent.scores)
    d = scores.shape[1]
    if latent.likelihood is None:
        return scores, np.zeros((1, d, d))
    evidence, information = latent.likelihood
    covariance = np.linalg.inv(np.eye(evidence.shape[1]) + information)
    return np.vecdot(covariance[:, :d], evidence[:, None]), covariance[:, :d, :d]


def _direction(effects: Floats) -> Floats:
    return effects / (np.linalg.norm(effects) + 1e-300)


@dataclass(frozen=True, eq=False)
class Hazard:
    """A Weibull baseline for all causes together, times exp(effects′ scores).

    The latent model ignores the event, so it describes those who stay best. The whole population lies further along
    the effects, by `shift`, and is wider in that direction, by the factor `stretch`.
    """

    effects: Floats  # leading axis
    baseline: Floats  # subject: cumulative, over its time at risk
    event: Floats  # subject
    shift: float = 0.0
    stretch: float = 1.0

    @classmethod
    def fit(cls, latent: Latent, spells: RiskIntervals, is_fitted: Bools) -> Hazard:
        """By the joint likelihood, which integrates over what the visits leave open of the one score that matters."""
        (means, covariances), own = _posterior(latent), spells.take(is_fitted)
        one, (nodes, masses) = weibull.one_class(own), roots_hermitenorm(NODES)

        def baseline(level: float, log_slope: float) -> Hazards:
            plain = Hazards.of(one)
            return replace(plain, level=plain.level + level, slope=plain.slope * np.exp(log_slope))

        def loss(numbers: Floats) -> float:
            (level, log_slope, shift, log_stretch), effects = numbers[:4], numbers[4:]
            hazards, direction = baseline(level, log_slope), _direction(effects)
            sds = np.sqrt(np.maximum(covariances @ direction @ direction, 0))
            score = means @ direction + nodes[:, None] * sds
            prior = (score**2 - ((score - shift) / np.exp(log_stretch)) ** 2) / 2 - log_stretch
            risk = np.minimum(np.linalg.norm(effects) * score, MOST_EXPONENT)
            survival = -hazards.between(own.entry, own.end).ravel() * np.exp(risk)
            events = own.event * (hazards.log_hazard(own.end).ravel() + risk)
            log_likelihood = logsumexp(prior + events + survival + np.log(masses)[:, None], axis=0).sum()
            return (effects @ effects / PRIOR_SD**2 / 2 - log_likelihood) / len(means)

        # The martingale residuals of a hazard that follows nothing point the way.
        residuals = own.event - baseline(0, 0).between(own.entry, own.end).ravel()
        start = np.append(np.zeros(4), residuals @ means / own.event.sum())
        limits = [(None, None), (-5, 5), (-3, 3), (-1, 1), *[(-10, 10)] * means.shape[1]]
        from scipy.optimize import minimize

        level, log_slope, shift, log_stretch, *effects = minimize(loss, start, bounds=limits).x
        cumulative = baseline(level, log_slope).between(spells.entry, spells.end).ravel()
        return cls(np.array(effects), cumulative, spells.event, shift, np.exp(log_stretch))

    def unselected(self, scores: Floats) -> Floats:
        """``scores[..., axis]`` of the latent model, as those of the whole population."""
        direction = np.pad(_direction(self.effects), (0, scores.shape[-1] - len(self.effects)))
        return scores + (self.shift + (self.stretch - 1) * (scores @ direction))[..., None] * direction

    def deal(self, scores: Floats, groups: Ints | None, generator: np.random.Generator) -> Ints:
        """Which row of ``scores[subject, axis]`` each subject gets, after swaps within groups by Barker's rule."""
        n, risk = len(scores), scores[:, : len(self.effects)] @ self.effects
        units = np.zeros(n, int) if groups is None else groups
        ratio, held = np.exp(np.minimum(risk, MOST_EXPONENT)), np.arange(n)
        for sweep in range(SWEEPS):
            order = np.argsort(units + generator.random(n))[sweep % 2 :]  # Shifted in turn, so that all groups pair up.
            i, j = order[: len(order) // 2 * 2].reshape(-1, 2).T
            gain = (self.event[i] - self.event[j]) * (risk[held[j]] - risk[held[i]])
            gain -= (self.baseline[i] - self.baseline[j]) * (ratio[held[j]] - ratio[held[i]])
            swap = (units[i] == units[j]) & (generator.logistic(size=len(i)) < gain)
            held[i[swap]], held[j[swap]] = held[j[swap]], held[i[swap]]
        return held
