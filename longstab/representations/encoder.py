"""A representation of one outcome, once the full sample has fixed whatever no draw changes."""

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
    """A way to write curves as numbers."""

    def fit(self, visits: Visits, weights: Floats) -> Parameters:
        """What each draw ``weights[fit, subject]`` decides, with a ``status`` if that can go wrong."""
        return {}

    def axes(self, parameters: Parameters) -> Axes:
        """What the numbers stand for under each fit."""
        raise NotImplementedError


@dataclass(frozen=True, eq=False)
class Regressor(Coordinates):
    """A basis in time, on which a model can be fitted to the visits themselves."""

    scale: Scale

    @property
    def degree(self) -> Ints:
        """For each column, in ascending order: 0 for the level, 1 for the line, 2 for the rest."""
        raise NotImplementedError

    def tabled(self, parameters: Parameters, visits: Visits) -> tuple[Floats, Floats]:
        """The basis ``[fit, distinct time, column]``, and the standard values ``[fit, row]`` that it is to explain."""
        raise NotImplementedError

    def rows(self, parameters: Parameters, visits: Visits) -> tuple[Floats, Floats]:
        """The same with the basis as ``[fit, row, column]``."""
        table, values = self.tabled(parameters, visits)
        return table[:, visits.index], values

    def sums(self, parameters: Parameters, visits: Visits) -> Floats:
        """Any subjects' sums on the basis, of standard values: ``[fit, subject, sum]``."""
        return self.scale.sums(visits, *self.tabled(parameters, visits))

    def leading(self, parameters: Parameters, count: int) -> Named:
        """The terms that the first `count` columns stand for."""
        terms = self.axes(parameters).terms
        return Named(terms.names[:count], terms.units[:, :count, :count], terms.offset[..., :count])


@dataclass(frozen=True, eq=False)
class Encoder(Coordinates):
    """A way to give each subject its features."""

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
    """Each outcome's parameters under its number, and the worst ``status``."""
    parameters, status = Parameters(), np.full(1, CONVERGED)
    for number, (part, visits) in enumerate(zip(parts, data, strict=True)):
        own = part.fit(visits, weights)
        status = np.maximum(status, own.pop("status", CONVERGED))
        parameters |= prefixed(f"outcome{number}_", own)
    return parameters | {"status": status}


def each_with(parts: Sequence[Part], parameters: Parameters) -> Iterator[tuple[Part, Parameters]]:
    return ((part, within(f"outcome{number}_", parameters)) for number, part in enumerate(parts))
