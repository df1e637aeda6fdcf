"""Coefficients on any basis in time that a patsy formula describes."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from longstab._typing import Floats
from longstab.formulas import design_of
from longstab.representations.base import Representation
from longstab.representations.ols import line
from longstab.representations.projection import Projection
from longstab.representations.span import MAX_COLUMNS, Span, span_of
from longstab.representations.visits import Visits

ADVICE = "Give a right-hand side in `time`, such as 'time + I(time**2)' or 'cr(time, df=4)'."


def formula_span(visits: Visits, formula: str) -> Span:
    """Transforms such as `bs` learn their knots once, from all fitted visits."""
    names = ["time", visits.schema.time]
    if formula.strip() in (*names, *(f"1 + {name}" for name in names)):
        return line(visits)

    def basis(time: Floats) -> Floats:
        columns = design.matrix(dict.fromkeys(names, time), len(time))
        if not np.isfinite(columns).all():
            raise ValueError(f"The formula {formula!r} cannot be used: it is not finite at every time. {ADVICE}")
        return columns

    with np.errstate(all="raise", under="ignore"):
        design = design_of(formula, dict.fromkeys(names, np.repeat(visits.times, visits.mass)), ADVICE, MAX_COLUMNS)
        return span_of(visits, basis, design.names)


@dataclass(frozen=True)
class Basis(Representation):
    """Least-squares coefficients on the columns of a patsy formula in time.

    Columns that earlier ones explain are dropped, as in R. A subject whose visits do not determine the others gets a
    mixed model's prediction, and is flagged as ``penalised``.

    Parameters
    ----------
    formula : str
        A right-hand side in ``time`` (or the time column's name), with patsy's transforms and NumPy's elementary
        functions: ``"cr(time, df=4)"``, or ``"time + maximum(time - 10, 0)"`` for a broken line.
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
    formula: str

    def title(self) -> str:
        return f"least-squares coefficients of {self.formula}"

    def bind(self, visits: Visits) -> Projection:
        return Projection(formula_span(visits, self.formula))
