"""A straight line through each subject's visits."""

from __future__ import annotations

import math
from dataclasses import dataclass, field, replace

import numpy as np

from longstab._checks import check_count
from longstab._typing import Floats
from longstab.representations.base import Representation
from longstab.representations.projection import Projection
from longstab.representations.scale import Scale
from longstab.representations.span import MAX_COLUMNS, POWERS, Functions, Span, span_of
from longstab.representations.visits import Visits


@dataclass(frozen=True, eq=False)
class Powers(Functions):
    degree: int

    def __post_init__(self) -> None:
        check_count("degree", self.degree, 0, MAX_COLUMNS)  # It may come from a file.

    def at(self, times: Floats, scale: Scale) -> Floats:
        return scale.position(times)[:, None] ** np.arange(self.degree + 1)


def polynomial(visits: Visits, scale: Scale, degree: int = 1) -> Span:
    """Time enters from 0 to 1, and only the last step returns to its units: seconds since 1970 lose no digits."""
    span = span_of(visits, scale, Powers(degree), POWERS[: degree + 1])
    expansion = np.zeros((degree + 1, degree + 1))  # Of ((t − first) / duration)^j in powers of t.
    for j, i in zip(*np.tril_indices(degree + 1), strict=True):
        expansion[j, i] = math.comb(j, i) * (-scale.first / scale.duration) ** (j - i) / scale.duration**i
    names = tuple(("intercept", "slope")[j] for j in span.kept) if degree == 1 else span.names
    return replace(span, names=names, units=span.units @ expansion[np.ix_(span.kept, span.kept)])


@dataclass(frozen=True)
class OLS(Representation):
    """Each subject's least-squares intercept, at time 0, and slope: ``"ols"``.

    A subject seen at one time only gets a mixed model's prediction, and is flagged as ``penalised``.

    Parameters
    ----------
    center, normalize, feature_weights
        See `longstab.Representation`.

    Examples
    --------
    >>> import longstab
    >>> sleep = longstab.datasets.sleepstudy()
    >>> lines = longstab.represent(sleep, id="subject", time="days", y="reaction", representation=longstab.OLS())
    >>> lines.loc[308].round(1).to_dict()
    {'intercept': 244.2, 'slope': 21.8}
    """

    name = "ols"
    has_basis = True

    def title(self) -> str:
        return "least-squares slope" if self.center else "least-squares line"

    def learn(self, visits: Visits, scale: Scale) -> Projection:
        return Projection(polynomial(visits, scale))


@dataclass(frozen=True)
class Slope(OLS):
    """Each subject's least-squares slope alone: ``"slope"``. It is ``OLS(center=True)``.

    Parameters
    ----------
    normalize, feature_weights
        See `longstab.Representation`.

    Examples
    --------
    >>> import longstab
    >>> sleep = longstab.datasets.sleepstudy()
    >>> slopes = longstab.represent(sleep, id="subject", time="days", y="reaction", representation=longstab.Slope())
    >>> slopes.loc[308].round(1).to_dict()
    {'slope': 21.8}
    """

    name = "slope"
    center: bool = field(default=True, kw_only=True)
