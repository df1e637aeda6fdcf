"""Functional principal component scores. Mean curve and eigenfunctions are refitted on every draw."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from longstab._checks import check_count, check_number
from longstab._typing import Floats, Ints
from longstab.mixture.mixed import LEAST_NOISE
from longstab.mixture.mixed_fit import MixedFit
from longstab.parameters import Parameters
from longstab.representations.base import Representation, with_components
from longstab.representations.bspline import spline
from longstab.representations.encoder import Encoder, Regressor
from longstab.representations.features import Axes, Curveset, Named, interpolated, weighted_covariance, weighted_mean
from longstab.representations.projection import fit_population
from longstab.representations.scale import Scale
from longstab.representations.span import MAX_COLUMNS, Span
from longstab.representations.visits import Visits

MOST_BY_DEFAULT = 8
MOST_UNSMOOTHED = 500  # Subjects or times, whichever are fewer. Each draw costs the cube of that number.


def _trapezoid(positions: Floats) -> Floats:
    """Quadrature weights on [0, 1]."""
    return np.diff(np.concatenate([[0], (positions[1:] + positions[:-1]) / 2, [1]]))


def _eigen(covariance: Floats, d: int) -> tuple[Floats, Floats]:
    """All eigenvalues, the largest first, and d eigenvectors as rows."""
    values, vectors = np.linalg.eigh(covariance)
    return np.maximum(values[:, ::-1], 0), vectors.mT[:, : -d - 1 : -1]


def _principal(deviations: Floats, weights: Floats, d: int) -> tuple[Floats, Floats]:
    """`_eigen` of the weighted covariance. With fewer subjects than times, it comes from the subjects' products."""
    n, n_times = deviations.shape[1:]
    if not d <= n < n_times:
        return _eigen(weighted_covariance(deviations, weights), d)
    rows = deviations * np.sqrt(weights / weights.sum(axis=1, keepdims=True))[..., None]
    values, loadings = _eigen(rows @ rows.mT, d)
    return np.pad(values, [(0, 0), (0, n_times - n)]), np.linalg.qr((loadings @ rows).mT)[0].mT


def _toward(vectors: Floats, rising: Floats) -> Floats:
    """With the signs that give each a positive product with `rising`."""
    return vectors * np.where(vectors @ rising < 0, -1, 1)[..., None]


@dataclass(frozen=True, eq=False)
class Components(Encoder, Regressor):
    """The leading d components of one outcome. A fit has them as ``vectors``, and all the ``variances``."""

    d: int

    def __post_init__(self) -> None:
        check_count("The number of components", self.d, 1, MAX_COLUMNS)  # It may come from a file.

    @property
    def basis(self) -> Self:
        return self

    @property
    def degree(self) -> Ints:
        return np.minimum(np.arange(self.d), 2)

    @property
    def n_coordinates(self) -> int:
        """Of the curves among which the components were found."""
        raise NotImplementedError

    @property
    def n_learnt(self) -> int:
        """Those of a flat of d dimensions: a point, and d directions, each less the part that lies within the flat."""
        return (self.d + 1) * max(self.n_coordinates - self.d, 0)

    def functions(self, parameters: Parameters, times: Floats) -> tuple[Floats, Floats]:
        """The mean curve ``[fit, time]`` and the eigenfunctions ``[fit, component, time]``, of standard values."""
        raise NotImplementedError

    def tabled(self, parameters: Parameters, visits: Visits) -> tuple[Floats, Floats]:
        mean, functions = self.functions(parameters, visits.times)
        return functions.mT, self.scale.standard(visits) - mean[:, visits.index]

    def axes(self, parameters: Parameters) -> Axes:
        scale = self.scale

        def curves(times: Floats) -> Curveset:
            mean, functions = self.functions(parameters, times[0])
            return Curveset(scale.mean + scale.sd * mean[:, None], scale.sd * functions[:, :, None])

        units = np.eye(self.d)[None] * scale.sd * np.sqrt(scale.duration)
        named = Named(tuple(f"pc_{j + 1}" for j in range(self.d)), units, np.zeros((1, 1, self.d)))
        return Axes(named, named, curves, scale.grid[None], moves=True)


@dataclass(frozen=True, eq=False)
class Dense(Components):
    """On a common grid: the eigenvectors of the sample covariance, and scores as integrals, by the trapezoid rule."""

    times: Floats

    @property
    def n_coordinates(self) -> int:
        return len(self.times)

    @cached_property
    def _root(self) -> Floats:
        return np.sqrt(_trapezoid(self.scale.position(self.times)))

    def _table(self, visits: Visits) -> Floats:
        key = "weighted table", self.scale.key
        return visits.remember(key, lambda: visits.table(self.scale.standard(visits), self.times) * self._root)

    def fit(self, visits: Visits, weights: Floats) -> Parameters:
        table = self._table(visits)
        mean, rising = weighted_mean(table, weights), self._root * (1 + self.scale.position(self.times))
        variances, vectors = _principal(table - mean, weights, self.d)
        return {"mean": mean[:, 0], "variances": variances, "vectors": _toward(vectors, rising)}

    def functions(self, parameters: Parameters, times: Floats) -> tuple[Floats, Floats]:
        mean, functions = (
            interpolated(self.times, parameters[name] / self._root, times) for name in ("mean", "vectors")
        )
        return mean, functions

    def transform(self, parameters: Parameters, visits: Visits) -> Floats:
        vectors, variances = parameters["vectors"], parameters["variances"]
        scores = self._table(visits) @ vectors.mT - parameters["mean"][:, None] @ vectors.mT
        if (off := ~visits.complete(self.times)).any():  # What the components leave over counts as noise.
            own, noise = variances[:, : self.d], variances[:, self.d :].sum(axis=1) + LEAST_NOISE
            model = MixedFit(0 * own, np.sqrt(own[..., None]) * np.eye(self.d), noise)
            scores[:, off] = model.effects(self.sums(parameters, visits)[:, off])
        return scores


@dataclass(frozen=True, eq=False)
class Sparse(Components):
    """At any visits: the covariance by maximum likelihood on a spline basis (James, Hastie and Sugar 2000), and scores
    as conditional expectations (PACE: Yao, Müller and Wang 2005)."""

    span: Span
    metric: Floats | None = None  # `inner_product` as it was fitted, in a shared model whose range has been widened.

    @property
    def n_coordinates(self) -> int:
        return len(self.span.degree)

    @property
    def inner_product(self) -> Floats:
        """R with R'R the integrals of the products of the span's axes."""
        return self._metric[0] if self.metric is None else self.metric

    @cached_property
    def _metric(self) -> tuple[Floats, Floats]:
        """`inner_product` over the scale's range, and a rising line in its coordinates."""
        on_grid = self.span.at(self.scale.grid)
        positions = np.linspace(0, 1, len(on_grid))
        root = np.sqrt(_trapezoid(positions))
        curves = on_grid - self.scale.center * (root**2 @ on_grid)
        axes, triangle = np.linalg.qr(root[:, None] * curves)
        return triangle, axes.T @ (root * (1 + positions))

    def fit(self, visits: Visits, weights: Floats) -> Parameters:
        model, (metric, rising) = fit_population(self.span, visits, weights), self._metric
        covariance = metric @ model.covariance @ metric.T
        # Components without variance would point wherever rounding leads. Among them, the earlier axes come first.
        variances, _ = _eigen(covariance, self.d)
        _, vectors = _eigen(covariance - 1e-8 * variances[:, :1, None] * np.diag(np.arange(len(metric))), self.d)
        own = {"variances": variances, "vectors": _toward(vectors, rising), "status": np.asarray(model.status)}
        return model.parameters | own

    def functions(self, parameters: Parameters, times: Floats) -> tuple[Floats, Floats]:
        table = self.span.at(times)
        functions = parameters["vectors"] @ np.linalg.inv(self.inner_product).T
        return (table @ parameters["mean"][..., None])[..., 0], functions @ table.T

    def transform(self, parameters: Parameters, visits: Visits) -> Floats:
        effects = MixedFit.of(parameters).effects(self.span.sums_of(visits))
        return effects @ (parameters["vectors"] @ self.inner_product).mT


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
        The size of that spline basis. Giving it smooths a balanced panel too. One with over 500 subjects and over 500
        times is always smoothed.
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
    has_basis = True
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

    def learn(self, visits: Visits, scale: Scale) -> Components:
        dense = visits.balanced and self.df is None and min(visits.n_subjects, len(visits.seen)) <= MOST_UNSMOOTHED
        encoder = Dense(scale, 1, visits.seen) if dense else Sparse(scale, 1, spline(visits, scale, self.df))
        values = encoder.fit(visits, visits.weights[None])["variances"][0]
        if self.n_components and self.n_components > len(values):
            raise ValueError(
                f"n_components={self.n_components} is more than the {len(values)} that {visits.name!r} has. "
                + ("Lower it." if dense else "Lower it, or raise df.")
            )
        enough = int(np.sum(np.cumsum(values) < self.variance * values.sum())) + 1
        rank = max(int(np.sum(values > 1e-12 * values[0])), 1)
        return replace(encoder, d=self.n_components or min(max(enough, 2), rank, MOST_BY_DEFAULT))

    resolve = with_components
