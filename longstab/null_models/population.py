"""Populations that imitate a panel in everything but classes, and draws of panels from them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from longstab._typing import Bools, Floats, Ints
from longstab.growth.event.times import RiskIntervals
from longstab.null_models.hazard import Hazard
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

Values = tuple[Floats, ...]  # One [panel, row] array per outcome.
Generators = Sequence[np.random.Generator]  # One for each panel, so that none depends on the others in its batch.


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
