"""A representation of all outcomes, as features."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np

from longstab._typing import Bools, Floats, Ints
from longstab.families import Family
from longstab.mixture.estimates import Estimate
from longstab.parameters import Parameters
from longstab.representations.adjustment import Adjustment, adjusted, fit_adjusted
from longstab.representations.encoder import Encoder, each_with
from longstab.representations.features import Axes, Features, Named, side_by_side
from longstab.representations.regressors import Regressors
from longstab.representations.visits import Data
from longstab.specs import Learnt


@dataclass(frozen=True, eq=False)
class Encoding(Learnt):
    """One encoder for each outcome. A squared distance is the sum of the outcomes' own, each times its share."""

    outcomes: tuple[str, ...]
    encoders: tuple[Encoder, ...]
    shares: tuple[float, ...]
    families: tuple[Family, ...]
    feature_weights: tuple[float, ...] | None = None
    adjustments: tuple[Adjustment, ...] = ()  # For each outcome, if there are covariates.

    def fit(self, data: Data, weights: Floats) -> Parameters:
        """Refit on each row of ``weights[fit, subject]``."""
        return fit_adjusted(self.encoders, self.adjustments, data, weights)

    def view(self, parameters: Parameters, data: Data) -> Features:
        """Any subjects' features under each fit."""
        values, sources = [], []
        data = adjusted(self.adjustments, parameters, data)
        for (encoder, own), visits in zip(each_with(self.encoders, parameters), data, strict=True):
            values.append(encoder.transform(own, visits))
            if self.feature_weights:
                values[-1] = values[-1] @ self._weighting(encoder.axes(own))
            if source := encoder.source(own, visits):
                sources.append((source.source or source).values)
        axes = self.axes(parameters)
        return Features(
            self._joined(values), axes, Features(self._joined(sources), axes.source) if axes.source else None
        )

    def features(self, data: Data, weights: Floats) -> Features:
        """Refit on each row of ``weights[fit, subject]``, and transform every subject, whatever its weight."""
        return self.view(self.fit(data, weights), data)

    def axes(self, parameters: Parameters) -> Axes:
        parts = [encoder.axes(own) for encoder, own in each_with(self.encoders, parameters)]
        for number, (adjustment, own) in enumerate(each_with(self.adjustments, parameters)):
            parts[number] = adjustment.restored(own, parts[number])
        sources = [part.source for part in parts if part.source]
        parts = [self._weighted(part) for part in parts] if self.feature_weights else parts
        return replace(self._joined_axes(parts), source=self._joined_axes(sources) if sources else None)

    def covariate_estimates(self, parameters: Parameters) -> Iterator[Estimate]:
        """The effects that were taken off before the features were made."""
        for outcome, (adjustment, own) in zip(self.outcomes, each_with(self.adjustments, parameters), strict=False):
            yield from adjustment.estimates(outcome, own)

    def at_covariates(self, values: Mapping[str, object]) -> Encoding:
        """A copy whose curves are for these values of the covariates, and not for the fitted subjects' means."""
        if not isinstance(values, Mapping):
            raise ValueError(f"covariates takes a value for each name, such as {{'age': 60}}, not {values!r:.200}.")
        if values and not self.adjustments:
            raise ValueError(f"This result was made without covariates=, so it has no curves for {dict(values)}.")
        moved = (replace(each, covariates=each.covariates.at_values(values)) for each in self.adjustments)
        return replace(self, adjustments=tuple(moved))

    def penalised(self, data: Data) -> Bools:
        return reduce(np.logical_or, (each.penalised(visits) for each, visits in zip(self.encoders, data, strict=True)))

    @property
    def regressors(self) -> Regressors | None:
        """The bases in time, for a growth mixture. None if the features are not coefficients on such a basis."""
        bases = [basis for encoder in self.encoders if (basis := encoder.basis)]
        return Regressors(self.outcomes, tuple(bases), self.adjustments) if bases and not self.feature_weights else None

    def _joined(self, values: Sequence[Floats]) -> Floats:
        if len(values) == 1:
            return values[0]
        return side_by_side(values, 2) * np.repeat(np.sqrt(self.shares), [each.shape[2] for each in values])

    def _joined_axes(self, parts: Sequence[Axes]) -> Axes:
        axes = Axes.join(dict(zip(self.outcomes, parts, strict=True)))
        if len(parts) == 1:
            return axes
        factors = np.repeat(np.sqrt(self.shares), [len(part.terms.names) for part in parts])
        return axes.of(np.diag(1 / factors)[None])

    def _kept(self, axes: Axes) -> tuple[Ints, Floats]:
        """The features that have a weight, and those weights."""
        weights, names = np.asarray(self.feature_weights, float), list(axes.coefficients.names)
        if len(weights) != len(names):
            raise ValueError(f"feature_weights has {len(weights)} entries. Give one for each of the features {names}.")
        return np.flatnonzero(weights), weights[weights != 0]

    def _weighting(self, axes: Axes) -> Floats:
        """From coordinates to the coefficients times their weights, among which distance is Euclidean."""
        kept, factors = self._kept(axes)
        return axes.coefficients.units[..., kept] * factors

    def _weighted(self, axes: Axes) -> Axes:
        kept, factors = self._kept(axes)

        def named(each: Named, factors: Floats) -> Named:
            names = tuple(each.names[j] for j in kept)
            return Named(names, each.units[..., kept] * factors, each.offset[..., kept] * factors)

        axes = axes.of(np.linalg.inv(axes.coefficients.units)[:, kept] / factors[:, None])
        coefficients = replace(named(axes.coefficients, factors), units=np.eye(len(kept))[None])
        return replace(axes, coefficients=coefficients, terms=named(axes.terms, np.ones(len(kept))))
