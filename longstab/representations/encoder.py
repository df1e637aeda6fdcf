"""The base classes for a representation of one outcome, once it has learnt from the full sample."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from longstab._typing import Bools, Floats, Ints
from longstab.parameters import CONVERGED, Parameters, prefixed, within
from longstab.representations.features import Axes, Features, Named
from longstab.representations.scale import Scale
from longstab.representations.visits import Data, Visits
from longstab.specs import Learnt


@dataclass(frozen=True, eq=False)
class Coordinates(Learnt):
    """What an `Encoder` and a `Regressor` share: they are refitted on each draw, and have `axes`."""

    def fit(self, visits: Visits, weights: Floats) -> Parameters:
        """Its parameters in each draw ``weights[fit, subject]``, with a ``status`` if fitting can fail."""
        return {}

    def axes(self, parameters: Parameters) -> Axes:
        """The maps from its coordinates to coefficients and curves, under each fit."""
        raise NotImplementedError


@dataclass(frozen=True, eq=False)
class Regressor(Coordinates):
    """A basis in time, on which a model can be fitted to the visits themselves."""

    scale: Scale

    @property
    def degree(self) -> Ints:
        """For each column, in ascending order: 0 for the level, 1 for the line, 2 for the rest."""
        raise NotImplementedError

    @property
    def n_learnt(self) -> int:
        """The numbers that it takes from the values, beside a model's coefficients. They count as parameters."""
        return 0

    def tabled(self, parameters: Parameters, visits: Visits) -> tuple[Floats, Floats]:
        """The basis ``[fit, distinct time, column]``, and the standard values ``[fit, row]`` that it is to explain."""
        raise NotImplementedError

    def rows(self, parameters: Parameters, visits: Visits) -> tuple[Floats, Floats]:
        """As `tabled`, but with the basis as ``[fit, row, column]``."""
        table, values = self.tabled(parameters, visits)
        return table[:, visits.index], values

    def sums(self, parameters: Parameters, visits: Visits) -> Floats:
        """Any subjects' sufficient statistics on the basis: ``[fit, subject, sum]``."""
        return self.scale.sums(visits, *self.tabled(parameters, visits))

    def leading(self, parameters: Parameters, count: int) -> Named:
        """The terms that the first `count` columns stand for."""
        terms = self.axes(parameters).terms
        return Named(terms.names[:count], terms.units[:, :count, :count], terms.offset[..., :count])


@dataclass(frozen=True, eq=False)
class Encoder(Coordinates):
    """Turns one outcome's visits into each subject's features."""

    def transform(self, parameters: Parameters, visits: Visits) -> Floats:
        """Any subjects' ``[fit, subject, feature]``, scaled so that distances are those between fitted curves."""
        raise NotImplementedError

    def penalised(self, visits: Visits) -> Bools:
        """The subjects whose visits do not determine their features."""
        return np.zeros(visits.n_subjects, bool)

    def source(self, parameters: Parameters, visits: Visits) -> Features | None:
        """The features that these were made from, if these stand for no curve."""
        return None

    @property
    def basis(self) -> Regressor | None:
        """What a growth mixture is fitted on, if the features stand on a basis in time."""
        return None


Part = TypeVar("Part", bound=Coordinates)


def fit_each(parts: Sequence[Coordinates], data: Data, weights: Floats) -> Parameters:
    """Fit each outcome's part. Returns all their parameters, prefixed ``outcome0_`` and so on, and the worst status."""
    parameters, status = Parameters(), np.full(1, CONVERGED)
    for number, (part, visits) in enumerate(zip(parts, data, strict=True)):
        own = part.fit(visits, weights)
        status = np.maximum(status, own.pop("status", CONVERGED))
        parameters |= prefixed(f"outcome{number}_", own)
    return parameters | {"status": status}


def each_with(parts: Sequence[Part], parameters: Parameters) -> Iterator[tuple[Part, Parameters]]:
    """Each outcome's part, with its own parameters out of those that `fit_each` returned."""
    return ((part, within(f"outcome{number}_", parameters)) for number, part in enumerate(parts))
