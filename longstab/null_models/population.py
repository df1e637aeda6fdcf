"""Populations that imitate a panel in everything but classes, and draws of panels from them.

Where an event is modelled, a hazard follows the subjects' scores, with no classes.
A simulated panel has the data's events, and the visits that they end. What is drawn is who has which: the population's
scores are dealt to the subjects with the probability that the hazard gives each deal. So the scores keep their shape.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import logsumexp, roots_hermitenorm

from longstab._typing import Bools, Floats, Ints
from longstab.growth.event import weibull
from longstab.growth.event.times import RiskIntervals
from longstab.growth.event.weibull import Hazards
from longstab.kernels.weibull import MOST_EXPONENT
from longstab.null_models.latent import Latent, fit_latent
from longstab.null_models.rows import PanelRows
from longstab.null_models.shapes import (
    Curved,
    Flat,
    Shape,
    SkewedShape,
    gaussian,
    leading,
    least_normal_rotation,
    two_classes,
)

NODES, SWEEPS = 15, 40
PRIOR_SD = 5.0  # Of a log hazard ratio for one SD of a score. It keeps a few events from making one infinite.

Values = tuple[Floats, ...]  # One [panel, row] array per outcome.
Generators = Sequence[np.random.Generator]  # One for each panel, so that none depends on the others in its batch.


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


@dataclass(frozen=True, eq=False)
class Population:
    """A model of the panel at its own visits, and the unimodal ``shapes`` that its subjects' scores can take."""

    rows: PanelRows
    latent: Latent
    shapes: dict[str, Shape]
    groups: Ints | None
    between: Floats  # axis, axis: a root of the part of the scores' covariance that groups share
    within: Floats
    hazard: Hazard | None = None  # Where an event is modelled.

    @classmethod
    def fit(
        cls, rows: PanelRows, groups: Ints | None, generator: np.random.Generator, spells: RiskIntervals | None = None
    ) -> Population:
        """Fit to the fitted subjects. Panels are drawn for all."""
        latent = fit_latent(rows, generator)
        scores = leading(latent.scores)
        rotation = least_normal_rotation(scores)
        shapes: dict[str, Shape] = {"gaussian": gaussian}
        shapes |= {"skewed": SkewedShape.fit(scores, rotation), "flat": Flat.fit(scores, rotation)}
        if curved := Curved.fit(scores, latent.likelihood):
            shapes["curved"] = curved
        units = np.arange(len(rows.is_fitted)) if groups is None else groups
        hazard = Hazard.fit(latent, spells, rows.is_fitted) if spells else None
        return cls(rows, latent, shapes, groups, *_variance_components(latent.scores, units[rows.is_fitted]), hazard)

    def continuous(self, shape: str, generators: Generators) -> Values:
        """Draw panels with no classes."""
        scores, _ = self._dealt(self.shapes[shape](lambda: self._normal(generators)), generators)
        return self._panels(scores, generators)

    def discrete(self, separation: float, share: float, generators: Generators) -> tuple[Values, Bools]:
        """Draw panels with two classes, and who is in the one with this share."""
        normal = self._normal(generators)
        uniform = np.array([each.random(normal.shape[1]) for each in generators])
        scores, classes = two_classes(normal, separation, share, uniform)
        scores, order = self._dealt(scores, generators)
        return self._panels(scores, generators), classes[order]

    def _dealt(self, scores: Floats, generators: Generators) -> tuple[Floats, slice | tuple[Ints, Ints]]:
        """The scores, in an order that suits the subjects' events, and that order as an index."""
        if self.hazard is None:
            return scores, slice(None)
        scores = self.hazard.unselected(scores)
        held = [self.hazard.deal(own, self.groups, each) for own, each in zip(scores, generators, strict=True)]
        order = np.arange(len(scores))[:, None], np.array(held)
        return scores[order], order

    def _normal(self, generators: Generators) -> Floats:
        own = _standard_normal(generators, len(self.rows.is_fitted), len(self.within))
        if self.groups is None:
            return own
        shared = _standard_normal(generators, self.groups.max() + 1, len(self.between)) @ self.between
        return own @ self.within + shared[:, self.groups]

    def _panels(self, scores: Floats, generators: Generators) -> Values:
        coefficients = (scores @ self.latent.axes.T).reshape(len(scores), -1)
        deviations = np.ascontiguousarray((self.rows.design @ coefficients.T).T)
        return self.rows.record(self.latent.mean + self.rows.unit * deviations, self.latent.noise, generators)


def _standard_normal(generators: Generators, *shape: int) -> Floats:
    return np.array([each.standard_normal(shape) for each in generators])


def _variance_components(scores: Floats, groups: Ints) -> tuple[Floats, Floats]:
    """Symmetric roots of the between-group and within-group parts of a unit covariance, by one-way ANOVA."""
    n, d = scores.shape
    _, groups, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    if len(sizes) in (1, n):
        return np.zeros((d, d)), np.eye(d)
    means = np.stack([np.bincount(groups, axis) / sizes for axis in scores.T], axis=1)
    deviations = scores - means[groups]
    # The scores' total covariance is I, so whatever is not within groups is between them.
    shares, axes = np.linalg.eigh(deviations.T @ deviations / (n - len(sizes)))
    shares = np.clip(shares, 0, 1)
    return (axes * np.sqrt(1 - shares)) @ axes.T, (axes * np.sqrt(shares)) @ axes.T
