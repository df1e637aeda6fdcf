"""A representation of all outcomes: as features, or as a basis for a model of the visits."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import TypeVar

import numpy as np

from longstab._typing import Bools, Floats, Ints
from longstab.parameters import CONVERGED, Parameters, prefixed, within
from longstab.representations.encoder import Coordinates, Encoder, Regressor
from longstab.representations.features import Axes, Features, Named, Regression, side_by_side
from longstab.representations.visits import Data
from longstab.specs import Learnt

Part = TypeVar("Part", bound=Coordinates)


def _fit_each(parts: Sequence[Coordinates], data: Data, weights: Floats) -> Parameters:
    """Each outcome's parameters under its number, and the worst ``status``."""
    parameters, status = Parameters(), np.full(1, CONVERGED)
    for number, (part, visits) in enumerate(zip(parts, data, strict=True)):
        own = part.fit(visits, weights)
        status = np.maximum(status, own.pop("status", CONVERGED))
        parameters |= prefixed(f"outcome{number}_", own)
    return parameters | {"status": status}


def _each(parts: Sequence[Part], parameters: Parameters) -> Iterator[tuple[Part, Parameters]]:
    return ((part, within(f"outcome{number}_", parameters)) for number, part in enumerate(parts))


@dataclass(frozen=True, eq=False)
class Encoding(Learnt):
    """Features whose squared distance is the sum of the outcomes' own, each times its share."""

    outcomes: tuple[str, ...]
    encoders: tuple[Encoder, ...]
    shares: tuple[float, ...]
    feature_weights: tuple[float, ...] | None = None

    def fit(self, data: Data, weights: Floats) -> Parameters:
        """Refit on each row of ``weights[fit, subject]``."""
        return _fit_each(self.encoders, data, weights)

    def view(self, parameters: Parameters, data: Data) -> Features:
        """Any subjects' features under each fit."""
        values, sources = [], []
        for (encoder, own), visits in zip(_each(self.encoders, parameters), data, strict=True):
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
        parts = [encoder.axes(own) for encoder, own in _each(self.encoders, parameters)]
        sources = [part.source for part in parts if part.source]
        parts = [self._weighted(part) for part in parts] if self.feature_weights else parts
        return replace(self._joined_axes(parts), source=self._joined_axes(sources) if sources else None)

    def penalised(self, data: Data) -> Bools:
        return reduce(np.logical_or, (each.penalised(visits) for each, visits in zip(self.encoders, data, strict=True)))

    @property
    def regressors(self) -> Regressors | None:
        """None where the features stand on no basis in time."""
        bases = [basis for encoder in self.encoders if (basis := encoder.basis)]
        return Regressors(self.outcomes, tuple(bases)) if bases and not self.feature_weights else None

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


@dataclass(frozen=True, eq=False)
class Regressors:
    """Each outcome's basis. Their columns are numbered together, by ascending degree."""

    outcomes: tuple[str, ...]
    bases: tuple[Regressor, ...]

    @property
    def _degree(self) -> Ints:
        """Outcome by outcome."""
        return np.concatenate([basis.degree for basis in self.bases])

    def fit(self, data: Data, weights: Floats) -> Parameters:
        """Any basis will do for a model, so its status is of no account."""
        return _fit_each(self.bases, data, weights) | {"status": np.full(1, CONVERGED)}

    def view(self, parameters: Parameters, data: Data) -> Regression:
        each = zip(_each(self.bases, parameters), data, strict=True)
        sums = tuple(basis.sums(own, visits) for (basis, own), visits in each)
        numbers = np.argsort(np.argsort(self._degree, kind="stable"))
        columns = np.split(numbers, np.cumsum([len(basis.degree) for basis in self.bases])[:-1])
        log_scale = np.log([basis.scale.sd for basis in self.bases]) @ np.array([own[0, :, -1] for own in sums])
        return Regression(sums, tuple(columns), np.sort(self._degree), log_scale)

    def axes(self, parameters: Parameters) -> Axes:
        parts = [basis.axes(own) for basis, own in _each(self.bases, parameters)]
        axes = Axes.join(dict(zip(self.outcomes, parts, strict=True)))
        return axes if len(parts) == 1 else axes.of(_sorting(self._degree))

    def leading(self, parameters: Parameters, degree: int) -> Named:
        """The terms that the columns below this degree stand for."""
        parts = [
            basis.leading(own, int(np.count_nonzero(basis.degree < degree)))
            for basis, own in _each(self.bases, parameters)
        ]
        named = Named.join(dict(zip(self.outcomes, parts, strict=True)))
        return named.of(_sorting(self._degree[self._degree < degree]))


def _sorting(degree: Ints) -> Floats:
    """The matrix that takes columns in order of degree back to their outcomes' order."""
    return np.eye(len(degree))[np.argsort(degree, kind="stable")][None]
