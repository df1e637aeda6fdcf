"""A straight line through each subject's visits."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

import numpy as np

from longstab.representations.base import Representation
from longstab.representations.projection import Projection
from longstab.representations.span import Span, span_of
from longstab.representations.visits import Visits


def line(visits: Visits) -> Span:
    # Time enters from 0 to 1, and only the last step returns to its units: seconds since 1970 lose no digits.
    span = span_of(visits, lambda time: np.vander(visits.position(time), 2, increasing=True), ("intercept", "slope"))
    if len(span.names) == 2:
        return replace(span, units=span.units @ [[1, 0], [-visits.seen[0] / visits.span, 1 / visits.span]])
    return replace(span, units=span.units / visits.span) if visits.center else span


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

    def title(self) -> str:
        return "least-squares slope" if self.center else "least-squares line"

    def bind(self, visits: Visits) -> Projection:
        return Projection(line(visits))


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
