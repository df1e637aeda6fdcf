"""Least-squares coefficients on a fixed basis, penalised for subjects whose visits do not determine them."""

from __future__ import annotations

import hashlib
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from longstab._typing import Bools, Floats
from longstab.kernels.samples import plain
from longstab.kernels.sufficient_statistics import least_squares, n_columns, places
from longstab.mixture.mixed import LEAST_NOISE
from longstab.mixture.mixed_fit import MixedFit, fit_mixed
from longstab.mixture.mixed_refit import refit_mixed
from longstab.parameters import CONVERGED, Parameters
from longstab.representations.encoder import Encoder
from longstab.representations.features import Axes, weighted_covariance, weighted_mean
from longstab.representations.span import Span
from longstab.representations.visits import Visits

# Where a few subjects alone inform some direction, as pbcseq's longest survivors do, the likelihood can have several
# maxima. A draw that started from the full sample's would stay near it, and look too stable.
LEAST_INFORMANTS = 30
ROUGH = 3e-2  # The tolerance at which a fit from a fixed start has chosen its maximum.

# Limits on the mean variance of a subject's fitted curve over the panel's visit times, in units of the noise. A line
# is fitted wherever it exists, as users expect of OLS. A more flexible curve would swing wildly long before that.
LINE_LIMIT, CURVE_LIMIT = 1e9, 10.0


def informants(sums: Floats) -> float:
    """The effective number of subjects, (Σ w)² / Σ w², in the direction where it is least, on orthonormal axes."""
    p = n_columns(sums)
    squares = sum((row := sums[:, at]).T @ row for at in places(p)[:p, :p])  # Σ (Z'Z)²
    return float(sums[:, -1].sum() ** 2 / (np.linalg.eigvalsh(squares)[-1] or np.inf))


def fit_population(span: Span, visits: Visits, weights: Floats) -> MixedFit:
    """The mixed model in each draw ``weights[fit, subject]``. It is cached, since the spline and FPCA both need it."""

    def full_sample() -> MixedFit | None:
        """The fit to all subjects, if draws may start from it."""
        sums = span.sums_of(visits.observed)[:, visits.fitted]
        return fit_mixed(sums, visits.weights[None, visits.fitted]) if informants(sums[0]) >= LEAST_INFORMANTS else None

    def refit() -> MixedFit:
        sums, start = span.sums_of(visits), visits.observed.remember(("population", span.key), full_sample)
        return refit_mixed(start or fit_mixed(sums, weights, tolerance=ROUGH), sums, weights)

    return visits.remember(("population", span.key, hashlib.sha256(plain(weights).data).digest()), refit)


class _Solution(NamedTuple):
    coordinates: Floats  # fit, subject, axis
    variance: Floats  # subject: of its coordinates together, in units of the noise
    squares: Floats  # fit, subject: of its residuals


@dataclass(frozen=True, eq=False)
class Projection(Encoder):
    """Each subject's least-squares coordinates on a span.

    Where its visits do not determine them, they are penalised by the population's covariance, which makes them a mixed
    model's prediction.
    """

    span: Span

    @property
    def basis(self) -> Span:
        return self.span

    def _solution(self, visits: Visits) -> _Solution:
        def compute() -> _Solution:
            sums, at = self.span.sums_of(visits), places(len(self.span.names))[-1]
            coordinates, variance = least_squares(sums)
            explained = np.vecdot(coordinates, sums[..., at[0] : at[-1]])
            return _Solution(coordinates, variance[0], sums[..., at[-1]] - explained)

        return visits.remember(self.key, compute)

    def penalised(self, visits: Visits) -> Bools:
        return self._solution(visits).variance > (CURVE_LIMIT if self.span.degree[-1] > 1 else LINE_LIMIT)

    def fit(self, visits: Visits, weights: Floats) -> Parameters:
        penalised = self.penalised(visits)
        if not penalised.any():
            return self._by_moments(visits, weights)
        model = fit_population(self.span, visits, weights)
        status = np.asarray(model.status if penalised[visits.fitted].any() else CONVERGED)
        return {"mean": model.mean, "covariance": model.covariance, "noise": model.noise, "status": status}

    def _by_moments(self, visits: Visits, weights: Floats) -> Parameters:
        """The population's mean, covariance and noise, by the method of moments.

        No subject is penalised here, so only a new one could need them. Maximum likelihood would cost far more.
        """
        (coordinates, variance, squares), p = self._solution(visits), len(self.span.names)
        df = np.vecdot(weights, self.span.sums_of(visits)[0, :, -1] - p)
        noise = np.maximum(np.vecdot(weights, squares) / np.where(df > 0, df, np.inf), LEAST_NOISE)
        trust = weights / (1 + variance) ** 2
        mean, blur = weighted_mean(coordinates, trust), noise * np.vecdot(trust, variance) / trust.sum(axis=1) / p
        covariance = weighted_covariance(coordinates, trust) - mean.mT * mean - blur[:, None, None] * np.eye(p)
        return {"mean": mean[:, 0], "covariance": covariance, "noise": noise}

    def transform(self, parameters: Parameters, visits: Visits) -> Floats:
        coordinates, penalised = self._solution(visits).coordinates, self.penalised(visits)
        if not penalised.any():
            return coordinates
        variances, axes = np.linalg.eigh(parameters["covariance"])
        model = MixedFit(
            parameters["mean"], np.sqrt(np.maximum(variances, 0))[..., None] * axes.mT, parameters["noise"]
        )
        predicted = model.mean[:, None] + model.effects(self.span.sums_of(visits)[:, penalised])
        coordinates = np.broadcast_to(coordinates, (len(predicted), *coordinates.shape[1:])).copy()
        coordinates[:, penalised] = predicted
        return coordinates

    def axes(self, parameters: Parameters) -> Axes:
        return self.span.axes(parameters)
