"""Functional principal component scores. Mean curve and eigenfunctions are refitted on every draw."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from longstab._checks import check_count, check_number
from longstab._typing import Floats, Ints
from longstab.kernels.mixed import LEAST_NOISE
from longstab.models.mixed_fit import MixedFit
from longstab.representations.base import Representation
from longstab.representations.bspline import spline
from longstab.representations.features import Curveset, Features, Regression, weighted_covariance, weighted_mean
from longstab.representations.population import Population
from longstab.representations.raw import interpolated
from longstab.representations.span import MAX_COLUMNS
from longstab.representations.visits import Visits

MOST_BY_DEFAULT = 8


def _trapezoid(positions: Floats) -> Floats:
    """Quadrature weights on [0, 1]."""
    return np.diff(np.concatenate([[0], (positions[1:] + positions[:-1]) / 2, [1]]))


def _eigen(covariance: Floats, d: int, rising: Floats) -> tuple[Floats, Floats]:
    """All eigenvalues, the largest first, and d eigenvectors as rows. Each has a positive product with `rising`."""
    values, vectors = np.linalg.eigh(covariance)
    vectors = vectors.mT[:, : -d - 1 : -1]
    return np.maximum(values[:, ::-1], 0), vectors * np.where(vectors @ rising < 0, -1, 1)[..., None]


@dataclass(frozen=True, eq=False)
class Components:
    """The leading d components of one outcome. A subclass estimates them."""

    visits: Visits
    d: int

    def eigenvalues(self, weights: Floats) -> Floats:
        raise NotImplementedError

    def features(self, weights: Floats, y: Floats | None = None) -> Features:
        raise NotImplementedError

    def _sums(self, mean: Floats, functions: Floats, y: Floats | None) -> Floats:
        """Sums of the deviations from ``mean[fit, time]`` on ``functions[fit, component, time]``."""
        return self.visits.sums(functions.mT, self.visits.standard(y) - mean[:, self.visits.index])

    def _features(self, scores: Floats, curves: Curveset, sums: Any, status: Ints | int = 0) -> Features:
        visits = self.visits

        def regress() -> Regression:
            log_scale = (reduced := sums())[:1, :, -1] * np.log(visits.scale)
            return Regression(reduced, curves, np.minimum(np.arange(self.d), 2), log_scale)

        names, units = tuple(f"pc_{j + 1}" for j in range(self.d)), np.eye(self.d) * visits.scale * np.sqrt(visits.span)
        penalised = np.zeros(scores.shape[1], bool)
        return Features(scores, names, units[None], np.zeros((1, 1, self.d)), curves, penalised, status, regress)


@dataclass(frozen=True, eq=False)
class Dense(Components):
    """On a common grid: the eigenvectors of the sample covariance, and scores as integrals, by the trapezoid rule."""

    @cached_property
    def _root(self) -> Floats:
        return np.sqrt(_trapezoid(self.visits.position(self.visits.seen)))

    @cached_property
    def _observed(self) -> Floats:
        return self.visits.table(self.visits.standard()) * self._root

    def _fit(self, weights: Floats, y: Floats | None) -> tuple[Floats, Floats, Floats, Floats]:
        table = self._observed if y is None else self.visits.table(self.visits.standard(y)) * self._root
        mean = weighted_mean(table, weights)
        deviations = table - mean
        rising = self._root * (1 + self.visits.position(self.visits.seen))
        return mean, deviations, *_eigen(weighted_covariance(deviations, weights), self.d, rising)

    def eigenvalues(self, weights: Floats) -> Floats:
        return self._fit(weights, None)[2]

    def features(self, weights: Floats, y: Floats | None = None) -> Features:
        visits, (level, scale) = self.visits, self.visits.spread
        mean, deviations, values, vectors = self._fit(weights, y)
        scores, mean, functions = deviations @ vectors.mT, mean / self._root, vectors / self._root

        def sums() -> Floats:
            centre, axes = (interpolated(visits, rows, visits.times) for rows in (mean[:, 0], functions))
            return self._sums(centre, axes, y)

        if not visits.complete.all():  # New subjects off the grid. What the components leave over counts as noise.
            loadings = np.sqrt(values[:, : self.d, None]) * np.eye(self.d)
            model = MixedFit(0 * values[:, : self.d], loadings, values[:, self.d :].sum(axis=1) + LEAST_NOISE)
            scores[:, ~visits.complete] = model.effects(sums()[:, ~visits.complete])
        origin, axes = (scale * interpolated(visits, rows, visits.grid) for rows in (mean, functions))
        return self._features(scores, Curveset(level + origin, axes[:, :, None]), sums)


@dataclass(frozen=True, eq=False)
class Sparse(Components):
    """At any visits: the covariance by maximum likelihood on a spline basis (James, Hastie and Sugar 2000), and scores
    as conditional expectations (PACE: Yao, Müller and Wang 2005)."""

    population: Population

    @cached_property
    def _metric(self) -> tuple[Floats, Floats]:
        """R with R'R the integrals of the products of the span's axes, and a rising line in its coordinates."""
        positions, on_grid = np.linspace(0, 1, len(self.visits.grid)), self.population.span.on_grid
        root = np.sqrt(_trapezoid(positions))
        curves = on_grid - self.visits.center * (root**2 @ on_grid)
        axes, triangle = np.linalg.qr(root[:, None] * curves)
        return triangle, axes.T @ (root * (1 + positions))

    def _fit(self, weights: Floats, y: Floats | None) -> tuple[Floats, MixedFit, Floats, Floats]:
        sums, (metric, rising) = self.population.span.sums(y), self._metric
        model = self.population.fit(sums, weights, y is None)
        return sums, model, *_eigen(metric @ model.covariance @ metric.T, self.d, rising)

    def eigenvalues(self, weights: Floats) -> Floats:
        return self._fit(weights, None)[2]

    def features(self, weights: Floats, y: Floats | None = None) -> Features:
        span, metric = self.population.span, self._metric[0]
        sums, model, _, vectors = self._fit(weights, y)
        functions = vectors @ np.linalg.inv(metric).T
        return self._features(
            model.effects(sums) @ (vectors @ metric).mT,
            span.curves(model.mean, functions),
            lambda: self._sums((span.table @ model.mean[..., None])[..., 0], functions @ span.table.T, y),
            model.status,
        )


@dataclass(frozen=True)
class FPCA(Representation):
    """Functional principal component scores: ``"fpca"``.

    On a balanced panel they are integrals, by the trapezoid rule. Otherwise they are conditional expectations (PACE)
    under a covariance that is fitted on a spline basis.

    Parameters
    ----------
    n_components : int, optional
        By default, it is chosen once, on the full sample: enough to explain `variance`, but from 2 to 8.
    variance : float, default 0.95
    df : int, optional
        The size of that spline basis. Giving it smooths a balanced panel too.
    center, normalize, feature_weights
        See `longstab.Representation`.

    Examples
    --------
    >>> import longstab
    >>> chicks = longstab.datasets.chickweight()
    >>> list(longstab.represent(chicks, id="chick", time="day", y="weight", representation=longstab.FPCA(3)))
    ['pc_1', 'pc_2', 'pc_3']
    """

    name = "fpca"
    n_components: int | None = None
    variance: float = 0.95
    df: int | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        for option, value in (("n_components", self.n_components), ("df", self.df)):
            check_count(option, 1 if value is None else value, 1, MAX_COLUMNS)
        check_number("variance", self.variance, 1)

    def title(self) -> str:
        return f"functional principal components ({self.n_components})" if self.n_components else "functional PCA"

    def bind(self, visits: Visits) -> Components:
        dense = visits.balanced and self.df is None
        encoder = Dense(visits, 1) if dense else Sparse(visits, 1, Population(spline(visits, self.df)))
        values = encoder.eigenvalues(1.0 * visits.fitted[None])[0]
        if self.n_components and self.n_components > len(values):
            raise ValueError(
                f"n_components={self.n_components} is more than the {len(values)} that {visits.name!r} has. "
                + ("Lower it." if dense else "Lower it, or raise df.")
            )
        enough = int(np.sum(np.cumsum(values) < self.variance * values.sum())) + 1
        rank = max(int(np.sum(values > 1e-12 * values[0])), 1)
        return replace(encoder, d=self.n_components or min(max(enough, 2), rank, MOST_BY_DEFAULT))

    def resolve(self, encoders: Sequence[Any]) -> Self:
        sizes = {encoder.d for encoder in encoders}
        return replace(self, n_components=sizes.pop()) if len(sizes) == 1 else self
