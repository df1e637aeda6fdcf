"""Covariates as the columns of a patsy formula, in which ``time`` is the analysis's time."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import product
from numbers import Real

import numpy as np
import pandas as pd

from longstab._typing import Bools, Floats, Ints
from longstab.formulas import MAX_TERMS, Design, columns_in, design_of, factors_in, quoted
from longstab.panel.columns import listed, shown
from longstab.representations.features import interpolated
from longstab.representations.scale import Scale
from longstab.representations.span import MAX_COLUMNS, Functions
from longstab.representations.visits import Visits
from longstab.specs import Learnt

ADVICE = "Give covariates as a right-hand side, such as 'age + drug:time'."

Level = str | float
Term = tuple[str, ...]  # The code of its factors, sorted.


def terms_of(formula: str) -> list[Term]:
    return [tuple(sorted(factors)) for factors in factors_in(formula, ADVICE) if factors]


def covariate_formula(*given: object) -> str | None:
    """One formula for all that these formulas, or lists of columns, name. None if none was given."""
    terms: dict[Term, str] = {}
    for each in given:
        if isinstance(each, list | tuple):
            each = " + ".join(map(quoted, each))
        if not isinstance(each, str | None):
            raise ValueError(f"{ADVICE} It was given {each!r:.200}.")
        for factors in filter(None, factors_in(each, ADVICE) if each else ()):
            terms.setdefault(tuple(sorted(factors)), ":".join(factors))
    return " + ".join(terms.values()) or None


def covariate_columns(formula: str | None, time: object) -> list[str]:
    """The columns that a formula needs beside that of time."""
    return [name for name in columns_in(formula, ADVICE) if name not in ("time", str(time))] if formula else []


def _label(level: object) -> str:
    """The number 1 is one category, however it is held."""
    return f"{float(level):.17g}" if isinstance(level, Real) else str(level)


@dataclass(frozen=True, eq=False)
class Variable(Learnt):
    """A column of the data. Curves are averaged over its `values`."""

    column: str
    alias: str  # In the formula.
    levels: tuple[Level, ...] | None  # None for numbers.
    in_order: bool  # The user has put the levels in an order.
    values: tuple[Level, ...]
    shares: tuple[float, ...]

    @classmethod
    def of(cls, visits: Visits, column: str, alias: str) -> Variable:
        """With the mean or the categories' shares among the fitted subjects, however many visits each has."""
        values = _column(visits, column)
        if pd.api.types.is_numeric_dtype(values):
            return cls(column, alias, None, False, (float(_row_weights(visits) @ values.to_numpy(float)),), (1.0,))
        found = pd.Categorical(values).remove_unused_categories().categories.tolist()
        if len(found) > MAX_COLUMNS:
            raise ValueError(
                f"The covariate {column!r} has {len(found)} categories ({listed(found, 3)}), and at most "
                f"{MAX_COLUMNS} can be adjusted for. Merge some, or convert it to numbers."
            )
        levels = tuple(found if all(isinstance(level, int | float) for level in found) else map(_label, found))
        return cls(column, alias, levels, values.dtype == "category", (), ()).as_observed(visits)

    def as_observed(self, visits: Visits) -> Variable:
        """With the share of each value, in place of a mean that is no category."""
        codes, values = pd.factorize(self.read(_column(visits, self.column)), sort=True)
        shares = np.bincount(codes, _row_weights(visits))
        return replace(self, values=tuple(values.tolist()), shares=tuple(shares.tolist()))

    def as_median(self, visits: Visits) -> Variable:
        values, weights = _column(visits, self.column).to_numpy(float), _row_weights(visits)
        return replace(self, values=(float(np.quantile(values, 0.5, weights=weights, method="inverted_cdf")),))

    def read(self, values: pd.Series) -> pd.Series:
        """Any subjects' values, as the formula has learnt them."""
        if self.levels is None and pd.api.types.is_numeric_dtype(values):
            return values.astype(float)
        codes, found = pd.factorize(values, use_na_sentinel=False)
        levels: pd.Index = pd.Index(list(self.levels or ()))
        places = levels.map(_label).get_indexer(found.astype(object).map(_label))
        if (places < 0).any():
            raise ValueError(
                f"The covariate {self.column!r} has values that the fitted data do not: {listed(found[places < 0])}. "
                "Recode them, or leave those subjects out."
            )
        known = pd.Series(pd.Categorical.from_codes(places[codes], levels, ordered=True))
        return known if self.in_order else known.astype(object)


def _column(visits: Visits, name: str) -> pd.Series:
    if visits.curves.covariates is None or name not in visits.curves.covariates:
        raise ValueError(f"This panel was made without the covariate {name!r}. Name it in make_panel's covariates.")
    return visits.curves.covariates[name]


def _row_weights(visits: Visits) -> Floats:
    counts = visits.curves.n_visits
    weights = np.repeat(visits.weights / np.maximum(counts, 1), counts)
    return weights / weights.sum()


@dataclass(frozen=True, eq=False)
class Covariates(Functions):
    """The formula's columns. As functions of time, they are those of a subject with the variables' `values`."""

    frozen: str
    variables: tuple[Variable, ...]
    time_names: tuple[str, ...]
    times: Floats  # If the formula takes time as categories, these. Otherwise one that it can take.
    used: Ints  # Of the frozen formula's columns, those that stand here.
    names: tuple[str, ...]
    terms: tuple[Term, ...]  # column
    margins: Ints  # The columns that only repeat the time in an interaction, as the second in "drug * time".
    blend: Floats | None = None  # 1 + column, column: the fitted columns from these, where sharing has moved knots.

    def at_values(self, given: Mapping[str, object]) -> Covariates:
        """For a subject with these values of some variables."""
        columns = [each.column for each in self.variables]
        if unknown := [name for name in given if name not in columns]:
            raise ValueError(f"There is no covariate {shown(unknown[0])} in this model. It has {listed(columns)}.")

        def fixed(variable: Variable) -> Variable:
            value = given[variable.column]
            if not pd.api.types.is_scalar(value) or pd.isna(pd.Series([value])).item():
                raise ValueError(f"Give one value for the covariate {variable.column!r}, not {value!r}.")
            if variable.levels is None and not (isinstance(value, Real | np.bool_) and np.isfinite(float(value))):
                raise ValueError(f"Give a finite number for the covariate {variable.column!r}, not {value!r}.")
            return replace(variable, values=tuple(variable.read(pd.Series([value])).tolist()), shares=(1.0,))

        return replace(self, variables=tuple(fixed(each) if each.column in given else each for each in self.variables))

    def table(self, values: Sequence[pd.Series], times: Floats) -> Floats:
        """``[row, column]``, from each variable's values."""
        with np.errstate(all="ignore"):
            columns = _design(self).matrix(_data(self.variables, values, self.time_names, times), len(times))
        columns = columns[:, self.used]
        if not (finite := np.isfinite(columns)).all():
            row, column = np.argwhere(~finite)[0]
            where = [
                f"{each.column} = {shown(own.iloc[row])}" for each, own in zip(self.variables, values, strict=True)
            ]
            raise ValueError(
                f"The covariate {self.names[column]!r} is not finite where {', '.join([*where, 'time'])} = "
                f"{times[row]:g}. Change the formula, or set such values to NaN to leave those rows out."
            )
        return columns if self.blend is None else self.blend[0] + columns @ self.blend[1:]

    def of_rows(self, visits: Visits) -> Floats:
        """``[row, column]``."""

        def compute() -> Floats:
            return self.table([_column(visits, each.column) for each in self.variables], visits.times[visits.index])

        return visits.observed.remember(self.key, compute)

    def at(self, times: Floats, scale: Scale) -> Floats:
        if len(self.times) > 1:
            return interpolated(self.times, _averaged(self, tuple(self.times)).T, times).T
        return _averaged(self, tuple(times))

    def among(self, formula: str | None) -> Bools:
        """The columns that belong to this formula's terms."""
        wanted = terms_of(formula) if formula else []
        return np.array([term in wanted for term in self.terms], bool)


def _data(
    variables: Sequence[Variable], values: Sequence[pd.Series], time_names: Sequence[str], times: Floats
) -> dict[str, pd.Series]:
    columns = {each.alias: each.read(own) for each, own in zip(variables, values, strict=True)}
    return columns | dict.fromkeys(time_names, pd.Series(times))


@lru_cache(32)
def _design(covariates: Covariates) -> Design:
    values = [pd.Series(each.values[:1]) for each in covariates.variables]
    with np.errstate(all="ignore"):
        data = _data(covariates.variables, values, covariates.time_names, covariates.times[:1])
        return design_of(covariates.frozen, data, ADVICE)


@lru_cache(32)
def _averaged(covariates: Covariates, times: tuple[float, ...]) -> Floats:
    """``[time, column]``: each term's mean over its own variables' values, which are taken as independent."""
    variables, cases, shares = covariates.variables, [], []
    for term in dict.fromkeys(covariates.terms):
        asked, own = columns_in(":".join(term), ADVICE), np.array([each == term for each in covariates.terms])
        choices = [zip(v.values, v.shares, strict=True) if v.alias in asked else [(v.values[0], 1)] for v in variables]
        for case in product(*choices):
            cases.append([value for value, _ in case])
            shares.append(own * np.prod([share for _, share in case]))
    if not cases or not times:
        return np.zeros((len(times), len(covariates.terms)))
    values = [pd.Series(each).repeat(len(times)).reset_index(drop=True) for each in zip(*cases, strict=True)]
    table = covariates.table(values, np.tile(times, len(cases))).reshape(len(cases), len(times), -1)
    return np.einsum("itj,ij->tj", table, np.array(shares))


def _learn(
    visits: Visits, formula: str, variables: Sequence[Variable], time_names: tuple[str, ...], most: int
) -> Covariates:
    """patsy codes "drug:time" against the first drug only beside "time". The class curves stand in for that term."""

    def in_time(factor: str) -> bool:
        return set(columns_in(factor, ADVICE)) <= set(time_names)

    written = terms_of(formula)
    margins = [tuple(filter(in_time, term)) for term in written if not all(map(in_time, term))]
    whole = " + ".join([formula, *(":".join(margin) for margin in margins if margin and margin not in written)])
    values = [_column(visits, each.column) for each in variables]
    with np.errstate(all="ignore"):
        data = _data(variables, values, time_names, visits.times[visits.index])
        design = design_of(whole, data, ADVICE, most + 1 + len(set(margins) - {()}))

    terms = list[Term]()
    for term, columns in design.info.term_slices.items():
        terms += [tuple(sorted(factor.code for factor in term.factors))] * (columns.stop - columns.start)
    used = [j for j, term in enumerate(terms) if term in written]
    # Whole numbers are read as floats, and patsy would call a category of theirs 2.0.
    names = tuple(re.sub(r"(\[(?:\w+\.)?-?\d+)\.0\]", r"\1]", design.names[j]) for j in used)

    as_categories = [columns_in(code, ADVICE) for code in design.categorical]

    def typical(variable: Variable) -> Variable:
        if variable.levels is not None or not any(variable.alias in each for each in as_categories):
            return variable
        is_code = [variable.alias] in as_categories and _column(visits, variable.column).nunique() <= MAX_COLUMNS
        return variable.as_observed(visits) if is_code else variable.as_median(visits)

    by_occasion = len(visits.times) <= MAX_COLUMNS and any(set(each) & set(time_names) for each in as_categories)
    return Covariates(
        design.frozen,
        tuple(map(typical, variables)),
        time_names,
        visits.times if by_occasion else visits.seen[:1],
        np.array(used, int),
        names,
        tuple(terms[j] for j in used),
        np.flatnonzero([terms[j] in margins for j in used]),
    )


def covariates_of(visits: Visits, formula: str) -> Covariates:
    """Of the option ``covariates=``."""

    def compute() -> Covariates:
        variables = [Variable.of(visits, name, name) for name in covariate_columns(formula, visits.schema.time)]
        for each in variables:
            if each.column in visits.schema.y:
                raise ValueError(f"The covariate {each.column!r} is an outcome. Leave it out of y or the covariates.")
            if len(found := _column(visits, each.column).unique()) == 1:
                raise ValueError(
                    f"The covariate {each.column!r} is constant: it is {shown(found[0])} wherever {visits.name!r} is "
                    "observed. Leave it out."
                )
        return _learn(visits, formula, variables, ("time", visits.schema.time), MAX_COLUMNS)

    return visits.remember(("covariates", formula), compute)


def plain_covariates(visits: Visits, columns: Sequence[str]) -> Covariates:
    """Each of these columns as it is, whatever its name."""
    variables = [Variable.of(visits, column, f"x{j}") for j, column in enumerate(columns)]
    return _learn(visits, " + ".join(each.alias for each in variables), variables, (), MAX_TERMS - 1)
