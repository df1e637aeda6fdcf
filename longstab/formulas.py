"""The one way from a patsy formula to columns.

patsy splits a formula into terms, and codes categories and interactions. It would also run each factor as Python, and a
saved result carries its formulas. So factors are evaluated here, by an interpreter that knows only the syntax,
functions and options listed below. It tells a column from a function by its place, so a column may have any name.
"""

from __future__ import annotations

import ast
import keyword
import math
import operator
import re
import unicodedata
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import count
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from longstab._typing import Bools, Floats

if TYPE_CHECKING:
    import patsy
    from patsy.infix_parser import ParseNode

Options = dict[str, Any]

MAX_LENGTH = 10_000
MAX_TERMS = 1_000
MAX_ORDER = 6  # patsy visits every subset of an interaction's factors.

# patsy's transforms, and the options that follow their data.
_BOUNDS = ("lower_bound", "upper_bound")
TRANSFORMS = {
    "I": (),
    "C": ("contrast", "levels"),
    "bs": ("df", "knots", "degree", "include_intercept", *_BOUNDS),
    **dict.fromkeys(["cr", "cc"], ("df", "knots", *_BOUNDS, "constraints")),
    "center": (),
    **dict.fromkeys(["standardize", "scale"], ("center", "rescale", "ddof")),
}
CONTRASTS = {"Treatment": ("reference",), "Sum": ("omit",), "Poly": ("scores",), "Helmert": (), "Diff": ()}

# NumPy's functions, and their numbers of arguments. One more would be an array to overwrite.
_UNARY = (
    *("abs", "sign", "floor", "ceil", "round", "sqrt", "cbrt", "square", "exp", "expm1"),
    *("log", "log1p", "log2", "log10", "sin", "cos", "tan", "arcsin", "arctan", "tanh", "arcsinh"),
)
MATHS = {**dict.fromkeys(_UNARY, 1), "maximum": 2, "minimum": 2, "power": 2, "clip": 3, "where": 3}
_CONSTANTS = {"pi": np.pi, "e": np.e}
_ARITHMETIC: dict[type[ast.AST], Callable[..., Any]] = {
    ast.UAdd: operator.pos,
    ast.USub: operator.neg,
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: operator.pow,
    ast.Invert: operator.invert,
    ast.BitAnd: operator.and_,
    ast.BitOr: operator.or_,
    ast.BitXor: operator.xor,
}
_COMPARISONS: dict[type[ast.AST], Callable[..., Any]] = {
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
}

_LITERALS = ("True", "False", "None")
_TEXT_OR_NAME = re.compile(r"""'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*"|(?<![\w.])(?P<name>[^\W\d][\w.]*)""")


def quoted(column: object) -> str:
    """A column's name as a formula spells it: bare if it is one word, and else inside ``Q``."""
    name = str(column)
    is_word = name.isidentifier() and re.fullmatch(r"\w+", name) and name not in _LITERALS
    return name if is_word else f"Q({name!r})"


def _parse(code: str) -> ast.expr:
    """A factor's syntax tree. Names that Python would misread (``class``, ``blood.pressure``, ``µg``) go in ``Q``."""

    def protected(match: re.Match[str]) -> str:
        name = match["name"]
        if name is None or name in _LITERALS or name.startswith("np."):
            return match[0]
        is_misread = keyword.iskeyword(name) or "." in name or not unicodedata.is_normalized("NFKC", name)
        return f"Q({name!r})" if is_misread else name

    try:
        return ast.parse(_TEXT_OR_NAME.sub(protected, code), mode="eval").body
    except SyntaxError:
        raise ValueError(f"{code!r} is not allowed") from None


def _column_name(node: ast.AST) -> str | None:
    match node:
        case ast.Name(name) | ast.Call(ast.Name("Q"), [ast.Constant(str(name))], []):
            return name
    return None


def _numpy_name(node: ast.expr) -> str:
    """The name of a function or constant, with or without ``np.``."""
    match node:
        case ast.Name(name) | ast.Attribute(ast.Name("np"), name):
            return name
    return ""


def _is_column(value: Any) -> bool:
    return np.ndim(value) > 0


def _holds_numbers(value: Any) -> bool:
    return not isinstance(value, pd.Series) and np.asarray(value).dtype.kind in "biuf"


# What a transform learns from the data is written out as its options, by patsy's documented rules.


def _learn_scaling(x: Floats, center: Any = True, rescale: Any = True, ddof: int = 0) -> Options:
    """The mean and the SD of each column, as lists. A list that is given has been learnt before."""
    columns = x.reshape(len(x), -1)
    if not isinstance(center, list):
        center = columns.mean(axis=0).tolist() if center else [0]
    if not isinstance(rescale, list):
        rescale = columns.std(axis=0, ddof=ddof).tolist() if rescale else [1]
    return {"center": center, "rescale": rescale}


def _learn_knots(function: str, x: Floats, options: Options) -> Options:
    """A spline's options with its bounds, inner knots and centring constraint in place of ``df``."""
    import patsy

    bounds = {"lower_bound": float(x.min()), "upper_bound": float(x.max())}
    learnt: Options = bounds | {name: value for name, value in options.items() if value is not None}
    constraints = learnt.get("constraints")
    if "df" in learnt and "knots" not in learnt:
        df = learnt.pop("df")
        if function == "bs":
            n_knots = df - learnt.get("degree", 3) - bool(learnt.get("include_intercept"))
            spread = x
        else:
            n_knots = df - 2 + (constraints is not None) + (function == "cc")
            spread = np.unique(x[(learnt["lower_bound"] <= x) & (x <= learnt["upper_bound"])])
        if n_knots < 0:
            raise ValueError(f"df={df} is too small for {function}: it needs {df - n_knots} or more")
        learnt["knots"] = np.quantile(spread, np.linspace(0, 1, n_knots + 2)[1:-1]).tolist()
    if constraints == "center":
        unconstrained = getattr(patsy, function)(x, **(learnt | {"df": None, "constraints": None}))
        learnt["constraints"] = unconstrained.mean(axis=0).tolist()
    return learnt


@dataclass
class _Interpreter:
    """Evaluates the Python inside a formula, and raises at whatever is not listed.

    With `learns`, each transform's call in the tree is rewritten to hold what it has learnt from these data.
    """

    data: Mapping[str, ArrayLike]
    max_columns: int
    learns: bool = False

    def factor(self, node: ast.expr) -> tuple[Any, Options | None]:
        """A factor's values, and the options of ``C`` if they are categories."""
        match node:
            case ast.Call(ast.Name("C"), [data, *_]):
                options = self.options("C", node.args[1:], node.keywords)
                return self.column(data), options
        values = self.column(node)
        is_numeric = _holds_numbers(values) and values.dtype != bool
        return values, None if is_numeric else {}

    def column(self, node: ast.expr) -> Any:
        if not _is_column(values := self.value(node)):
            raise ValueError(f"{ast.unparse(node)!r} is a constant, and a term or a transform needs a column")
        return values

    def value(self, node: ast.expr) -> Any:
        """A number or a label; an array with a row for each of the data's; or a Series of categories."""
        name = _column_name(node)
        if name is not None and name in self.data:
            values: Any = self.data[name]
            return np.asarray(values) if pd.api.types.is_numeric_dtype(values) else pd.Series(values)
        match node:
            case ast.Constant(float() | int() | str() | None as constant):
                return constant
            case ast.Name() | ast.Attribute() if _numpy_name(node) in _CONSTANTS:
                return _CONSTANTS[_numpy_name(node)]
            case ast.UnaryOp(op, operand) if type(op) in _ARITHMETIC:
                return self.computed(node, _ARITHMETIC[type(op)], [operand])
            case ast.BinOp(left, op, right) if type(op) in _ARITHMETIC:
                return self.computed(node, _ARITHMETIC[type(op)], [left, right])
            case ast.Compare(left, [op], [right]) if type(op) in _COMPARISONS:
                return np.asarray(_COMPARISONS[type(op)](self.value(left), self.value(right)))
            case ast.Call(function, arguments, []) if MATHS.get(_numpy_name(function)) == len(arguments):
                if _numpy_name(function) in ("where", "clip"):  # These also take labels, or None.
                    return getattr(np, _numpy_name(function))(
                        self.column(arguments[0]), *map(self.value, arguments[1:])
                    )
                return self.computed(node, getattr(np, _numpy_name(function)), arguments)
            case ast.Call(ast.Name("C")):
                raise ValueError("C(...) cannot stand inside an expression")
            case ast.Call(ast.Name(function), [_, *_]) if function in TRANSFORMS:
                return self.transformed(function, node)
        raise ValueError(f"{ast.unparse(node)!r} is not allowed" if name is None else f"there is no column {name!r}")

    def computed(self, node: ast.expr, function: Callable[..., Any], arguments: list[ast.expr]) -> Any:
        """Arithmetic. Constants are tried as floats first, since Python would work on the integer 9**9**9 for hours."""
        operands = [self.value(argument) for argument in arguments]
        if not all(map(_holds_numbers, operands)):
            raise ValueError(f"{ast.unparse(node)!r} is not allowed, since arithmetic needs numbers")
        if not any(map(_is_column, operands)):
            with np.errstate(all="ignore"):
                number = function(*np.array(operands, float))
            if not abs(number) < 2**63:
                raise ValueError(f"{ast.unparse(node)!r} is too large, or is no number")
            return np.asarray(function(*operands)).item()
        return function(*operands)

    def transformed(self, function: str, call: ast.Call) -> Any:
        import patsy

        options = self.options(function, call.args[1:], call.keywords)
        values = self.column(call.args[0])
        if function == "I":
            return values
        x = np.asarray(values, float)
        is_spline = function in ("bs", "cr", "cc")
        if self.learns:
            if function == "center":
                options["rescale"] = False
            options = _learn_knots(function, x, options) if is_spline else _learn_scaling(x, **options)
            call.func = ast.Name(function if is_spline else "scale")
            call.args = call.args[:1]
            call.keywords = [ast.keyword(name, _parse(repr(value))) for name, value in options.items()]
        return getattr(patsy, function)(x, **options) if is_spline else (x - options["center"]) / options["rescale"]

    def options(self, function: str, positional: list[ast.expr], keywords: list[ast.keyword]) -> Options:
        known = (TRANSFORMS | CONTRASTS)[function]
        if len(positional) > len(known) or any(each.arg not in known for each in keywords):
            raise ValueError(f"the options of {function} are: {', '.join(known) or 'none'}")
        given = dict(zip(known, positional, strict=False)) | {str(each.arg): each.value for each in keywords}
        return {name: self.option(name, node) for name, node in given.items()}

    def option(self, name: str, node: ast.expr) -> Any:
        import patsy

        match node:
            case ast.Name(contrast) if name == "contrast" and contrast in CONTRASTS:
                return getattr(patsy, contrast)
            case ast.Call(ast.Name(contrast), arguments, keywords) if name == "contrast" and contrast in CONTRASTS:
                return getattr(patsy, contrast)(**self.options(contrast, arguments, keywords))
            case ast.List(items) | ast.Tuple(items) if name not in ("df", "degree"):
                _check_width(len(items) - 1, self.max_columns)
                return [self.literal(item) for item in items]
        value = self.literal(node)
        if name in ("df", "degree") and value is not None:
            _check_width(value, self.max_columns)
        return value

    def literal(self, node: ast.expr) -> Any:
        if set(_columns(node)) - _CONSTANTS.keys():
            raise ValueError(f"an option must be written out, and {ast.unparse(node)!r} depends on a column")
        return _Interpreter({}, self.max_columns).value(node)


def _columns(node: ast.AST) -> Iterator[str]:
    """The names that stand where a column would. Those of functions and of a transform's options do not."""
    if (name := _column_name(node)) is not None:
        yield name
        return
    match node:
        case ast.Call(ast.Name(function), [data, *_]) if function in TRANSFORMS:
            parts: list[Any] = [data]
        case ast.Call(_, arguments):
            parts = arguments
        case ast.Attribute():
            parts = []
        case _:
            parts = list(ast.iter_child_nodes(node))
    for part in parts:
        yield from _columns(part)


@dataclass(frozen=True)
class _Factor:
    """A factor that has learnt from the data, with the methods that patsy's factor protocol asks for."""

    code: str  # As the user wrote it.
    tree: ast.expr = field(compare=False)  # With what its transforms have learnt.
    fewest_columns: int = field(compare=False)
    origin = None

    @classmethod
    def learnt(cls, code: str, data: Mapping[str, ArrayLike], max_columns: int) -> _Factor:
        tree = _parse(code)
        values, options = _Interpreter(data, max_columns, learns=True).factor(tree)
        if options is None:
            return cls(code, tree, math.prod(values.shape[1:]))
        # patsy would tell the width only after it has made a square matrix of the categories.
        levels = options.get("levels") or pd.Categorical(pd.Series(values)).categories
        return cls(code, tree, max(len(levels) - 1, 1))

    def name(self) -> str:
        return "Q('Intercept')" if self.code == "Intercept" else self.code

    def memorize_passes_needed(self, state: object, environment: object) -> int:
        return 0

    def eval(self, state: object, data: Mapping[str, ArrayLike]) -> Any:
        import patsy

        values, options = _Interpreter(data, MAX_TERMS).factor(self.tree)
        # A Series hands out Python's numbers, which patsy spells more plainly than NumPy's.
        return values if options is None else patsy.builtins.C(pd.Series(values), **options)

    def frozen(self, categories: tuple[Any, ...] | None, padding: int) -> str:
        """Its code with nothing left to learn. `padding` changes the spelling alone."""
        if categories is None:
            return "I(" * padding + ast.unparse(self.tree) + ")" * padding
        plain = [level.item() if isinstance(level, np.generic) else level for level in categories]
        levels = "(" * padding + str(plain) + ")" * padding
        arguments = [self.tree]
        match self.tree:
            case ast.Call(ast.Name("C"), [data, *options], keywords):
                arguments = [data, *options[:1], *(each.value for each in keywords if each.arg == "contrast")]
        return f"C({', '.join(map(ast.unparse, arguments))}, levels={levels})"


def _check_width(n_columns: float, max_columns: int) -> None:
    if n_columns > max_columns:
        raise ValueError(f"it makes {n_columns:,.0f} columns or more, and at most {max_columns:,} are allowed")


def _most_terms(tree: ParseNode) -> int:
    """An upper bound of the number of terms, without multiplying out."""
    match tree.type, [_most_terms(branch) for branch in tree.args]:
        case "*", [left, right]:
            count = left + right + left * right
        case ":", [left, right]:
            count = left * right
        case "**", [left, _] if str(power := tree.args[1].token.extra).isdecimal():
            count = sum(math.comb(left, order) for order in range(1, min(int(power), left) + 1))
        case _, counts:
            count = sum(counts) or 1
    if count > MAX_TERMS:
        raise ValueError(f"it has more than {MAX_TERMS:,} terms")
    return count


def _terms(formula: str) -> list[patsy.Term]:
    import patsy
    from patsy.parse_formula import parse_formula

    if len(formula) > MAX_LENGTH:
        raise ValueError(f"it is longer than {MAX_LENGTH:,} characters")
    tree = parse_formula(formula)
    _most_terms(tree)
    description = patsy.ModelDesc.from_formula(tree)
    if description.lhs_termlist:
        raise ValueError("it has a left-hand side")
    if any(len(term.factors) > MAX_ORDER for term in description.rhs_termlist):
        raise ValueError(f"it has an interaction of more than {MAX_ORDER} factors")
    return description.rhs_termlist


@contextmanager
def _explained(formula: str, advice: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # patsy passes on whatever the tokenizer, a transform or NumPy raises.
        reason = (str(error) or type(error).__name__).splitlines()[0].rstrip(".")
        raise ValueError(
            f"The formula {formula!r:.200} cannot be used: {reason:.300}. {advice} A formula may hold arithmetic, "
            f"comparisons, Q('a name'), {', '.join((*TRANSFORMS, *MATHS))}."
        ) from error


@dataclass(frozen=True)
class Design:
    """A formula whose transforms have learnt their knots, means and categories."""

    formula: str
    advice: str
    columns: frozenset[str]  # Those of the data that it uses.
    info: patsy.DesignInfo

    @property
    def names(self) -> list[str]:
        return self.info.column_names

    @property
    def categorical(self) -> list[str]:
        """The code of each factor that is taken as categories."""
        return [factor.code for factor, info in self.info.factor_infos.items() if info.type == "categorical"]

    def uses(self, column: str) -> Bools:
        """Which of its `names` belong to a term that holds this column of the data, interactions included."""
        found = np.zeros(len(self.names), bool)
        for term, places in self.info.term_slices.items():
            found[places] = any(column in _columns(factor.tree) for factor in term.factors)
        return found

    @property
    def frozen(self) -> str:
        """A formula with the same columns and nothing left to learn. Unlike patsy's objects, it can be stored."""
        codes: dict[_Factor, str] = {}
        for factor, info in self.info.factor_infos.items():  # patsy would merge two factors that are spelt alike.
            spellings = (factor.frozen(info.categories, padding) for padding in count())
            codes[factor] = next(code for code in spellings if code not in codes.values())
        return " + ".join(["0", *(":".join(codes[f] for f in term.factors) or "1" for term in self.info.terms)])

    def matrix(self, data: Mapping[str, ArrayLike], n_rows: int) -> Floats:
        """``[row, name]``. No row is dropped: a missing number stays missing."""
        import patsy

        if not self.columns:
            return np.ones((n_rows, len(self.names)))
        with _explained(self.formula, self.advice):
            used = {name: data[name] for name in self.columns}
            return np.array(patsy.build_design_matrices([self.info], used, NA_action=patsy.NAAction(NA_types=[]))[0])


def columns_in(formula: str, advice: str) -> list[str]:
    """The columns that a formula asks for, before there are any data. A constant must be written as ``np.pi``."""
    with _explained(formula, advice):
        trees = [_parse(factor.code) for term in _terms(formula) for factor in term.factors]
        return list(dict.fromkeys(name for tree in trees for name in _columns(tree)))


def factors_in(formula: str, advice: str) -> list[list[str]]:
    """For each term, the code of its factors."""
    with _explained(formula, advice):
        return [[factor.code for factor in term.factors] for term in _terms(formula)]


def design_of(formula: str, data: Mapping[str, ArrayLike], advice: str, max_columns: int = MAX_TERMS) -> Design:
    """Check a right-hand side, and let it learn from columns of numbers or of categories.

    Whatever is wrong with it raises a ValueError, which goes on with the sentence `advice`.
    """
    import patsy

    with _explained(formula, advice):
        terms = _terms(formula)
        _check_width(len(terms), max_columns)
        codes = dict.fromkeys(factor.code for term in terms for factor in term.factors)
        factors = {code: _Factor.learnt(code, data, max_columns) for code in codes}
        terms = [patsy.Term([factors[factor.code] for factor in term.factors]) for term in terms]
        _check_width(sum(math.prod(factor.fewest_columns for factor in term.factors) for term in terms), max_columns)

        used = {name: data[name] for factor in factors.values() for name in _columns(factor.tree) if name in data}
        no_names, keep_rows = patsy.EvalEnvironment([]), patsy.NAAction(NA_types=[])
        (info,) = patsy.design_matrix_builders([terms], lambda: iter([used]), no_names, keep_rows)
        _check_width(len(info.column_names), max_columns)
    return Design(formula, advice, frozenset(used), info)
