"""Coefficients on any basis in time that a patsy formula describes."""

from __future__ import annotations

import ast
from dataclasses import dataclass
from typing import Any

import numpy as np

from longstab._typing import Floats
from longstab.representations.base import Representation
from longstab.representations.ols import line
from longstab.representations.projection import Projection
from longstab.representations.span import Span, span_of
from longstab.representations.visits import Visits

# patsy evaluates a formula as Python, and a saved result carries its formulas. So they may use these names alone.
TRANSFORMS = ("I", "Q", "bs", "cr", "cc", "center", "standardize", "scale")
MATHS = (
    "abs",
    "clip",
    "cos",
    "exp",
    "log",
    "log1p",
    "log2",
    "log10",
    "maximum",
    "minimum",
    "pi",
    "sin",
    "sqrt",
    "tanh",
)
NAMESPACE = {"np": np, **{name: getattr(np, name) for name in (*MATHS, "where", "power", "square")}}


def _check_names(code: str, times: list[str]) -> None:
    for node in ast.walk(ast.parse(code, mode="eval")):
        if isinstance(node, ast.Attribute):
            known = ast.unparse(node.value) == "np" and node.attr in NAMESPACE
        else:
            known = not isinstance(node, ast.Name) or node.id in (*times, *TRANSFORMS, *NAMESPACE)
        if not known:
            raise NameError(f"{ast.unparse(node)!r} is unknown")


def formula_span(visits: Visits, formula: str) -> Span:
    """Transforms such as `bs` learn their knots once, from all fitted visits."""
    names = ["time", visits.schema.time]
    if formula.strip() in (*names, *(f"1 + {name}" for name in names)):
        return line(visits)
    import patsy

    def data(time: Floats) -> dict[str, Any]:
        return dict.fromkeys(names, time)

    def basis(time: Floats) -> Floats:
        if not any(term.factors for term in design.terms):
            return np.ones((len(time), len(design.terms)))
        return np.array(patsy.build_design_matrices([design], data(time), NA_action="raise")[0])

    try:
        description = patsy.ModelDesc.from_formula(formula)
        if description.lhs_termlist:
            raise NameError("it has a left-hand side")
        for factor in {factor for term in description.rhs_termlist for factor in term.factors}:
            _check_names(factor.code, names)
        times = np.repeat(visits.times, visits.mass)
        with np.errstate(all="raise", under="ignore"):
            design = patsy.incr_dbuilder(description, lambda: iter([data(times)]), patsy.EvalEnvironment([NAMESPACE]))
            return span_of(visits, basis, design.column_names)
    except (patsy.PatsyError, NameError, SyntaxError) as error:
        raise ValueError(
            f"The formula {formula!r} cannot be used: {str(error).splitlines()[0]}. Give a right-hand side in `time`, "
            f"such as 'time + I(time**2)' or 'cr(time, df=4)'. It may use {', '.join((*TRANSFORMS, *MATHS))}."
        ) from error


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
