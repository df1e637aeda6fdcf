"""Populations that imitate a panel in everything but classes, and draws of panels from them."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from longstab._typing import Bools, Floats, Ints
from longstab.evidence.controls.curved import Curved
from longstab.evidence.controls.latent import Latent, fit_latent
from longstab.evidence.controls.shapes import Flat, Shape, Skewed, gaussian, leading, least_normal_rotation, two_classes
from longstab.evidence.controls.visits import Visits
from longstab.panel.model import Panel

Values = tuple[Floats, ...]  # One [panel, row] array per outcome.


@dataclass(frozen=True, eq=False)
class Population:
    """A model of the panel at its own visits, and the unimodal ``shapes`` that its subjects' scores can take."""

    visits: Visits
    latent: Latent
    design: sparse.csr_array
    shapes: dict[str, Shape]
    n_subjects: int
    groups: Ints | None
    between: Floats  # axis, axis: a root of the part of the scores' covariance that groups share
    within: Floats

    @classmethod
    def fit(cls, panel: Panel, kept: Bools, generator: np.random.Generator) -> Population:
        """Fit to the ``kept`` subjects. Panels are drawn for all."""
        visits = Visits.of(panel, kept)
        latent = fit_latent(visits, kept, generator)
        scores = leading(latent.scores)
        rotation = least_normal_rotation(scores)
        shapes: dict[str, Shape] = {"gaussian": gaussian}
        shapes |= {"skewed": Skewed.fit(scores, rotation), "flat": Flat.fit(scores, rotation)}
        if curved := Curved.fit(scores, latent.likelihood):
            shapes["curved"] = curved
        groups = np.arange(panel.n_subjects) if panel.groups is None else panel.groups
        between, within = _variance_components(latent.scores, groups[kept])
        design = visits.design(panel.n_subjects)
        return cls(visits, latent, design, shapes, panel.n_subjects, panel.groups, between, within)

    def continuous(self, shape: str, size: int, generator: np.random.Generator) -> Values:
        """Draw ``size`` panels with no classes."""
        return self._values(self.shapes[shape](lambda: self._normal(size, generator)), generator)

    def discrete(
        self, separation: float, share: float, size: int, generator: np.random.Generator
    ) -> tuple[Values, Bools]:
        """Draw ``size`` panels with two classes, and who is in the one with this share."""
        normal = self._normal(size, generator)
        scores, classes = two_classes(normal, separation, share, generator.random(normal.shape[:2]))
        return self._values(scores, generator), classes

    def _normal(self, size: int, generator: np.random.Generator) -> Floats:
        own = generator.standard_normal((size, self.n_subjects, len(self.within)))
        if self.groups is None:
            return own
        shared = generator.standard_normal((size, self.groups.max() + 1, len(self.between))) @ self.between
        return own @ self.within + shared[:, self.groups]

    def _values(self, scores: Floats, generator: np.random.Generator) -> Values:
        coefficients = (scores @ self.latent.axes.T).reshape(len(scores), -1)
        values = np.ascontiguousarray((self.design @ coefficients.T).T) * self.visits.unit + self.latent.mean
        if self.latent.noise.any():
            values += self.latent.noise * generator.standard_normal(values.shape)
        return self.visits.record(values)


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
