"""What a model has learnt, with no number that is one subject's own time or value.

The ends of a range are rounded outwards, and a knot becomes a mean of its neighbours. The basis is then fitted to the
one that it replaces, which is exact for polynomials and for moved ends, and very close for moved knots.
"""

from __future__ import annotations

import ast
from collections.abc import Mapping
from dataclasses import fields, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from longstab._typing import Floats
from longstab.formulas import columns_in, design_of, factors_in
from longstab.growth.traits import Terms, traits_of
from longstab.representations import Data, Scale, Visits
from longstab.representations.adjustment import Adjustment
from longstab.representations.basis import Formula
from longstab.representations.bspline import Splines
from longstab.representations.covariates import Covariates
from longstab.representations.dtw import Warped
from longstab.representations.features import interpolated
from longstab.representations.fpca import Sparse
from longstab.representations.span import Span
from longstab.specs import Learnt

CROWD = 5  # A value that so many subjects share is none's own.


class Column:
    """Numbers with the subject that each belongs to."""

    def __init__(self, values: ArrayLike, subjects: ArrayLike) -> None:
        self.values, self.subjects = np.asarray(values, float), np.asarray(subjects)
        self.width = float(np.ptp(self.values))

    def is_personal(self, value: float) -> bool:
        holders = self.subjects[np.abs(self.values - value) <= 1e-9 * self.width]
        return 0 < len(np.unique(holders)) < CROWD

    def ends(self, low: float, high: float) -> tuple[float, float]:
        """The next round numbers outside, in steps of 1 to 2.5 % of the range."""
        if high == low:
            return low, high
        digits = -int(np.floor(np.log10((high - low) / 40)))
        step = max(size for size in (1, 2, 5) if size <= max((high - low) / 40 * 10.0**digits, 1)) / 10.0**digits
        below, above = step * (np.ceil(low / step - 1e-6) - 1), step * (np.floor(high / step + 1e-6) + 1)
        below = low / 2 if below <= 0 < low else round(below, digits)  # A formula may take its logarithm.
        above = round(above, digits)
        return float(below if self.is_personal(low) else low), float(above if self.is_personal(high) else high)

    def inner(self, value: float) -> float:
        """The mean of the six distinct values around it, which keeps knots in their order."""
        if not self.is_personal(value):
            return float(value)
        distinct = np.unique(self.values)
        place = int(np.abs(distinct - value).argmin())
        return float(distinct[max(place - 2, 0) : place + 4].mean())


def _coarse_formula(frozen: str, columns: Mapping[str, Any], subjects: ArrayLike) -> str:
    """A frozen formula with other knots and bounds in its splines."""
    factors = dict.fromkeys(code for term in factors_in(frozen, "") for code in term)
    for call in (node for code in factors for node in ast.walk(ast.parse(code, mode="eval"))):
        options = {each.arg: each for each in call.keywords} if isinstance(call, ast.Call) else {}
        if "lower_bound" not in options:
            continue
        assert isinstance(call, ast.Call)
        before = ast.unparse(call)
        argument = design_of(f"0 + I({ast.unparse(call.args[0])})", columns, "")
        column = Column(argument.matrix(columns, np.size(subjects))[:, 0], subjects)
        knots, low, high = (ast.literal_eval(options[name].value) for name in ("knots", "lower_bound", "upper_bound"))
        low, high = column.ends(low, high)
        moved = {"knots": [column.inner(knot) for knot in knots], "lower_bound": low, "upper_bound": high}
        for name, value in moved.items():
            options[name].value = ast.parse(repr(value), mode="eval").body
        frozen = frozen.replace(before, ast.unparse(call))
    return frozen


def _times(visits: Visits) -> Column:
    return Column(visits.curves.time, visits.curves.subject)


def _span(span: Span, moved: Span, visits: Visits) -> Span:
    """`moved` has the new scale. It gets new knots, and axes that are the same curves as before."""
    old, functions = span.scale, span.functions
    if isinstance(functions, Splines):
        knots = [_times(visits).inner(old.first + old.duration * each) for each in functions.breaks[1:-1]]
        functions = replace(functions, breaks=np.array([0, *moved.scale.position(np.array(knots)), 1]))
    if isinstance(functions, Formula):
        named = dict.fromkeys(["time", functions.time], visits.curves.time)
        functions = replace(functions, frozen=_coarse_formula(functions.frozen, named, visits.curves.subject))
    if functions is span.functions and (moved.scale.first, moved.scale.last) == (old.first, old.last):
        return span
    times = visits.seen[:: len(visits.seen) // 4096 + 1]
    columns = functions.at(times, moved.scale)[:, span.kept]
    centre, targets = columns.mean(axis=0) * old.center, span.at(times)
    to_axes = np.linalg.lstsq(columns - centre, targets - targets.mean(axis=0) * old.center)[0]
    shift = np.zeros(len(span.shift))
    shift[span.kept] = centre - np.linalg.solve(to_axes.T, targets.mean(axis=0)) * old.center
    return replace(moved, functions=functions, shift=shift, to_axes=to_axes)


def _covariates(covariates: Covariates, visits: Visits) -> Covariates:
    frame, subjects = visits.curves.covariates, visits.curves.subject
    assert frame is not None
    columns = {each.alias: frame[each.column] for each in covariates.variables}
    columns |= dict.fromkeys(covariates.time_names, pd.Series(visits.curves.time))
    variables = tuple(  # Curves may be given at a median.
        replace(each, values=(Column(frame[each.column], subjects).inner(float(each.values[0])),))
        if each.levels is None and len(each.values) == 1
        else each
        for each in covariates.variables
    )
    times = covariates.times if len(covariates.times) > 1 else np.array([_times(visits).inner(covariates.times[0])])
    frozen = _coarse_formula(covariates.frozen, columns, subjects)
    moved = replace(covariates, frozen=frozen, variables=variables, times=times)
    if frozen == covariates.frozen:
        return moved
    with_level = np.column_stack([np.ones(len(subjects)), moved.of_rows(visits)])
    return replace(moved, blend=np.linalg.lstsq(with_level, covariates.of_rows(visits))[0])


def coarse(learnt: Any, visits: Visits) -> Any:
    """Anything that was learnt from one outcome's visits, with all that it holds."""
    if isinstance(learnt, Covariates):
        return _covariates(learnt, visits)
    if not isinstance(learnt, Learnt):
        return learnt
    moved = replace(learnt, **{each.name: coarse(getattr(learnt, each.name), visits) for each in fields(learnt)})
    match moved:
        case Scale():
            first, last = _times(visits).ends(moved.first, moved.last)
            return replace(moved, first=first, last=last)
        case Span():
            assert isinstance(learnt, Span)
            return _span(learnt, moved, visits)
        case Sparse():
            assert isinstance(learnt, Sparse)
            return replace(moved, metric=learnt.inner_product)
        case Adjustment():
            return replace(moved, quantiles=np.array([_times(visits).inner(each) for each in moved.quantiles]))
        case Warped() if not np.array_equal(moved.grid, visits.seen):
            scale = moved.curves.span.scale
            grid = np.linspace(scale.first, scale.last, len(moved.grid))
            return replace(moved, grid=grid, landmarks=interpolated(moved.grid, moved.landmarks, grid))
    return moved


def coarse_terms(terms: Terms, data: Data) -> Terms:
    """The same for a formula in columns that describe subjects."""
    if len(terms.names) == 1:
        return terms
    traits = traits_of(data, columns_in(terms.frozen, ""))
    frozen = _coarse_formula(terms.frozen, dict(traits), np.arange(len(traits)))
    moved = replace(terms, frozen=frozen, ranges=rough(terms.ranges))
    if frozen == terms.frozen:
        return moved
    raw = replace(moved, whitener=np.eye(len(terms.names))).design(data)
    return replace(moved, whitener=np.linalg.lstsq(raw, terms.design(data))[0])


def rough(values: Floats) -> Floats:
    """To one significant digit."""
    return np.array([float(f"{value:.1g}") for value in values])
