"""Coefficients on any basis in time that a patsy formula describes."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from longstab._typing import Floats
from longstab.formulas import Design, design_of
from longstab.representations.base import Representation
from longstab.representations.features import interpolated
from longstab.representations.ols import polynomial
from longstab.representations.projection import Projection
from longstab.representations.scale import Scale
from longstab.representations.span import MAX_COLUMNS, Functions, Span, span_of
from longstab.representations.visits import Visits

ADVICE = "Give a right-hand side in `time`, such as 'time + I(time**2)' or 'cr(time, df=4)'."
POLYNOMIALS = ("time", "time + I(time**2)", "time + I(time**2) + I(time**3)")


@lru_cache(64)
def _design(frozen: str, time: str, first: float, last: float) -> Design:
    return design_of(frozen, dict.fromkeys(["time", time], np.array([first, last])), ADVICE, MAX_COLUMNS)


@dataclass(frozen=True, eq=False)
class Formula(Functions):
    given: str
    frozen: str  # With the knots and means that its transforms have learnt.
    time: str  # The user's name for it.
    occasions: tuple[float, ...] = ()  # If it has values at these times alone, as C(time) has. Lines join them.

    def at(self, times: Floats, scale: Scale) -> Floats:
        if not self.occasions:
            return self._evaluated(times, scale)
        occasions = np.array(self.occasions)
        return interpolated(occasions, self._evaluated(occasions, scale).T, times).T

    def _evaluated(self, times: Floats, scale: Scale) -> Floats:
        with np.errstate(all="raise", under="ignore"):
            design = _design(self.frozen, self.time, scale.first, scale.last)
            # patsy cannot evaluate a spline at no times.
            padded = np.append(times, scale.first)
            columns = design.matrix(dict.fromkeys(["time", self.time], padded), len(padded))[:-1]
        if not np.isfinite(columns).all():
            raise ValueError(f"The formula {self.given!r} cannot be used: it is not finite at every time. {ADVICE}")
        return columns


def formula_span(visits: Visits, scale: Scale, formula: str) -> Span:
    """Transforms such as `bs` learn their knots once, from all fitted visits."""
    time, bare = visits.schema.time, formula.replace(" ", "").removeprefix("1+")
    if formula.strip() in (time, f"1 + {time}"):
        return polynomial(visits, scale)
    for degree, known in enumerate(POLYNOMIALS, 1):
        if bare == known.replace(" ", ""):
            return polynomial(visits, scale, degree)
    with np.errstate(all="raise", under="ignore"):
        times = np.repeat(visits.times, visits.mass)
        design = design_of(formula, dict.fromkeys(["time", time], times), ADVICE, MAX_COLUMNS)
    functions, seen = Formula(formula, design.frozen, time), visits.seen
    if design.categorical and len(seen) <= MAX_COLUMNS:
        try:
            functions.at(np.append(scale.grid, (seen[1:] + seen[:-1]) / 2), scale)
        except ValueError:  # A time between the visits falls in none of the categories.
            functions = replace(functions, occasions=tuple(seen.tolist()))
    span = span_of(visits, scale, functions, design.names)
    span.at(scale.grid)  # A formula that has no value between the visits fails now.
    return span


@dataclass(frozen=True)
class Basis(Representation):
    """Least-squares coefficients on the columns of a patsy formula in time.

    ``"quadratic"`` and ``"cubic"`` are short for the polynomials. Columns that earlier ones explain are dropped, as
    in R. A subject whose visits do not determine the others gets a mixed model's prediction, and is flagged as
    ``penalised``.

    Parameters
    ----------
    formula : str
        A right-hand side in ``time`` (or the time column's name), with patsy's transforms and NumPy's elementary
        functions: ``"cr(time, df=4)"``, or ``"time + maximum(time - 10, 0)"`` for a broken line. ``"C(time)"`` gives
        each occasion its own value, and joins them by straight lines.
    center, normalize, feature_weights
        See `longstab.Representation`.

    Examples
    --------
    >>> import longstab
    >>> chicks, quadratic = longstab.datasets.chickweight(), longstab.Basis("time + I(time**2)")
    >>> list(longstab.represent(chicks, id="chick", time="day", y="weight", representation=quadratic))
    ['Intercept', 'time', 'I(time ** 2)']
    """

    name = "basis"
    has_basis = True
    formula: str

    def title(self) -> str:
        return f"least-squares coefficients of {self.formula}"

    def has_level(self, visits: Visits) -> bool:
        return bool(formula_span(visits, Scale.of(visits, self.center), self.formula).level.any())

    def learn(self, visits: Visits, scale: Scale) -> Projection:
        return Projection(formula_span(visits, scale, self.formula))
