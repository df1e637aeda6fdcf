"""Least-squares coefficients on a fixed basis, penalised for subjects whose visits do not determine them."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from longstab._typing import Bools, Floats, Ints
from longstab.kernels.sums import least_squares
from longstab.representations.features import Features
from longstab.representations.population import Population
from longstab.representations.span import Span

# Limits on the mean variance of a subject's fitted curve over the panel's visit times, in units of the noise. A line
# is fitted wherever it exists, as users expect of OLS. A more flexible curve would swing wildly long before that.
LINE_LIMIT, CURVE_LIMIT = 1e9, 10.0


@dataclass(frozen=True, eq=False)
class Projection:
    span: Span

    def _fit(self, y: Floats | None) -> tuple[Floats, Floats, Bools]:
        sums = self.span.sums(y)
        coordinates, variance = least_squares(sums)
        return sums, coordinates, variance[0] > (CURVE_LIMIT if self.span.degree[-1] > 1 else LINE_LIMIT)

    @cached_property
    def _observed(self) -> tuple[Floats, Floats, Bools]:
        return self._fit(None)

    @cached_property
    def _population(self) -> Population:
        return Population(self.span)

    def features(self, weights: Floats, y: Floats | None = None) -> Features:
        span, (mean, scale) = self.span, self.span.visits.spread
        sums, coordinates, penalised = self._observed if y is None else self._fit(y)
        status: Ints | int = 0
        if penalised.any():
            # The penalty is the population's own covariance, so the fit is a mixed model's prediction.
            model = self._population.fit(sums, weights, y is None)
            coordinates = np.broadcast_to(coordinates, (len(weights), *coordinates.shape[1:])).copy()
            coordinates[:, penalised] = model.mean[:, None] + model.effects(sums[:, penalised])
            status = model.status if penalised[span.visits.fitted].any() else 0
        units, offset = scale * span.units[None], (mean * span.level @ span.units)[None, None]
        return Features(
            coordinates, span.names, units, offset, span.curves(), penalised, status, lambda: span.regression(sums)
        )
