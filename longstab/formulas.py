"""The one way from a patsy formula to columns.

patsy evaluates a formula as Python, and a saved result carries its formulas. So a formula may hold only the syntax,
functions and options that are listed here, and its size is checked before anything is built.
"""

from __future__ import annotations

import ast
import math
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import count
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from longstab._typing import Floats

if TYPE_CHECKING:
    import patsy
    from patsy.infix_parser import ParseNode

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
_ARITHMETIC: dict[type[ast.AST], np.ufunc] = {
    ast.UAdd: np.positive,
    ast.USub: np.negative,
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.divide,
    ast.FloorDiv: np.floor_divide,
    ast.Mod: np.mod,
    ast.Pow: np.power,
}


def _where(condition: ArrayLike, chosen: ArrayLike, otherwise: ArrayLike) -> ArrayLike:
    """`np.where`, with text held as NumPy's, which no multiplication can lengthen."""
    values = np.where(condition, chosen, otherwise)
    return values.astype(str) if values.dtype == object else values


_NUMPY = {name: _where if name == "where" else getattr(np, name) for name in (*MATHS, "pi", "e")}
_NAMESPACE = {**_NUMPY, "np": SimpleNamespace(**_NUMPY)}


@dataclass
class _Checker:
    """Walks the Python inside a formula, notes the columns that it uses, and raises at whatever is not listed."""

    columns: Collection[str]
    max_columns: int
    used: set[str] = field(default_factory=set)

    def factor(self, code: str) -> None:
        node = ast.parse(code, mode="eval").body
        self.on_data(node, [self.value(node, outermost=True)])

    def value(self, node: ast.expr, outermost: bool = False) -> float | None:
        """The number that an expression stands for, or None if it depends on a column."""
        match node:
            case ast.Name(name) if name in self.columns:
                self.used.add(name)
            case ast.Call(ast.Name("Q"), [ast.Constant(str(name))], []):
                if name not in self.columns:
                    raise ValueError(f"there is no column {name!r}")
                self.used.add(name)
            case ast.Constant(float(number)):
                return number
            case ast.Constant(int(whole)):
                return self.computed(node, float, [whole])
            case ast.Name() | ast.Attribute() if (name := self.name(node)) in ("pi", "e"):
                return getattr(np, name)
            case ast.UnaryOp(op, operand) if type(op) in _ARITHMETIC:
                return self.computed(node, _ARITHMETIC[type(op)], [self.value(operand)])
            case ast.BinOp(left, op, right) if type(op) in _ARITHMETIC:
                return self.computed(node, _ARITHMETIC[type(op)], [self.value(left), self.value(right)])
            case ast.UnaryOp(ast.Invert(), operand):
                self.on_data(node, [self.value(operand)])
            case ast.BinOp(left, ast.BitAnd() | ast.BitOr() | ast.BitXor(), right):
                self.on_data(node, [self.value(left), self.value(right)])
            case ast.Compare(left, [ast.Eq() | ast.NotEq() | ast.Lt() | ast.LtE() | ast.Gt() | ast.GtE()], [right]):
                self.on_data(node, [self.value_or_label(left), self.value_or_label(right)])
            case ast.Call(function, [condition, *outcomes], []) if self.name(function) == "where":
                self.on_data(node, [self.value(condition)])
                for outcome in outcomes:
                    self.value_or_label(outcome)
            case ast.Call(function, [data, *limits], []) if self.name(function) == "clip" and len(limits) == 2:
                self.on_data(node, [self.value(data), *map(self.value_or_label, limits)])
            case ast.Call(function, arguments, []) if MATHS.get(name := self.name(function)) == len(arguments):
                return self.computed(node, getattr(np, name), [self.value(argument) for argument in arguments])
            case ast.Call(ast.Name("C")) if not outermost:  # It gives a marker, which would compare as one value.
                raise ValueError("C(...) cannot stand inside an expression")
            case ast.Call(ast.Name(name), [data, *options], keywords) if name in TRANSFORMS:
                self.on_data(node, [self.value(data)])
                self.options(name, options, keywords)
            case ast.Name(name):
                raise ValueError(f"there is no column {name!r}")
            case _:
                raise ValueError(f"{ast.unparse(node)!r} is not allowed")
        return None

    def value_or_label(self, node: ast.expr) -> float | None:
        is_label = isinstance(node, ast.Constant) and isinstance(node.value, str | None)
        return math.nan if is_label else self.value(node)

    def name(self, node: ast.expr) -> str:
        """The name of one of NumPy's functions or constants, with or without ``np.``. A column would hide it."""
        match node:
            case ast.Name(name) if name not in self.columns:
                return name
            case ast.Attribute(ast.Name("np"), name) if "np" not in self.columns:
                return name
        return ""

    @staticmethod
    def computed(node: ast.expr, function: Callable[..., float], operands: list[float | None]) -> float | None:
        """Constants are tried as floats first, since Python would work on the integer 9**9**9 for hours."""
        if None in operands:
            return None
        with np.errstate(all="ignore"):
            number = float(function(*operands))
        if not abs(number) < 2**63:
            raise ValueError(f"{ast.unparse(node)!r} is too large, or is no number")
        return number

    @staticmethod
    def on_data(node: ast.expr, operands: list[float | None]) -> None:
        if None not in operands:
            raise ValueError(f"{ast.unparse(node)!r} must be applied to a column")

    def options(self, function: str, positional: list[ast.expr], keywords: list[ast.keyword]) -> None:
        known = (TRANSFORMS | CONTRASTS)[function]
        if len(positional) > len(known) or any(keyword.arg not in known for keyword in keywords):
            raise ValueError(f"the options of {function} are: {', '.join(known) or 'none'}")
        for option, node in [*zip(known, positional, strict=False), *((each.arg, each.value) for each in keywords)]:
            match node:
                case ast.Name(name) if option == "contrast" and self.name(node) in CONTRASTS:
                    pass
                case ast.Call(ast.Name(name), arguments, named) if option == "contrast" and name in CONTRASTS:
                    self.options(name, arguments, named)
                case ast.List(items) | ast.Tuple(items) if option not in ("df", "degree"):
                    _check_width(len([self.literal(item) for item in items]) - 1, self.max_columns)
                case _ if option in ("df", "degree"):
                    _check_width(self.literal(node), self.max_columns)
                case _:
                    self.literal(node)

    def literal(self, node: ast.expr) -> float:
        number = self.value_or_label(node)
        if number is None:
            raise ValueError(f"an option must be written out, and {ast.unparse(node)!r} depends on a column")
        return number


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


def _fewest_columns(factor: patsy.EvalFactor, data: Mapping[str, ArrayLike], names: patsy.EvalEnvironment) -> int:
    """The columns of one factor. patsy would tell only after it has made a square matrix of its categories."""
    import patsy
    from patsy.categorical import CategoricalSniffer, guess_categorical

    state: dict[str, object] = {}
    for step in range(factor.memorize_passes_needed(state, names)):
        factor.memorize_chunk(state, step, data)
        factor.memorize_finish(state, step)
    values = factor.eval(state, data)
    if not guess_categorical(values):
        return math.prod(np.shape(values)[1:])
    sniffer = CategoricalSniffer(patsy.NAAction(NA_types=[]))
    sniffer.sniff(values)
    return max(len(sniffer.levels_contrast()[0]) - 1, 1)


def _constant(code: str) -> Any:
    """What patsy made of an option that has passed the `_Checker`."""
    import patsy

    return patsy.EvalEnvironment([_NAMESPACE]).eval(code)


class _Freezer(ast.NodeTransformer):
    """Writes out what each transform has learnt, as options that patsy documents."""

    def __init__(self, transforms: Mapping[str, object]) -> None:
        self.transforms = transforms

    def visit_Call(self, node: ast.Call) -> ast.expr:
        self.generic_visit(node)
        match node.func:
            case ast.Attribute(ast.Name(name), "transform"):  # As patsy spells it: _patsy_stobj0__bs__.transform
                code = self.written_out(name.split("__")[1], node, vars(self.transforms[name]))
                return ast.parse(code, mode="eval").body
        return node

    @staticmethod
    def written_out(function: str, call: ast.Call, learnt: dict[str, Any]) -> str:
        data = ast.unparse(call.args[0])
        given = [*zip(TRANSFORMS[function], call.args[1:], strict=False), *((k.arg, k.value) for k in call.keywords)]
        options = {name: ast.unparse(value) for name, value in given}
        if function == "center":
            return f"I(({data}) - {float(learnt['_sum'][0] / learnt['_count'])})"
        if function in ("standardize", "scale"):
            asked = {"center": True, "rescale": True, "ddof": 0} | {name: _constant(options[name]) for name in options}
            variance = learnt["current_M2"][0] / (learnt["current_n"] - asked["ddof"]) if asked["rescale"] else 1
            mean = learnt["current_mean"][0] if asked["center"] else 0
            return f"I((({data}) - {float(mean)}) / {math.sqrt(variance)})"
        knots, ends = learnt["_all_knots"].tolist(), learnt["_degree"] + 1 if function == "bs" else 1
        options |= {"df": "", "knots": str(knots[ends:-ends]), "lower_bound": knots[0], "upper_bound": knots[-1]}
        if learnt.get("_constraints") is not None:
            options["constraints"] = str(learnt["_constraints"].ravel().tolist())
        return f"{function}({data}, {', '.join(f'{name}={value}' for name, value in options.items() if value != '')})"


def _frozen(factor: patsy.FactorInfo, padding: int) -> str:
    """`padding` changes the spelling alone."""
    tree = _Freezer(factor.state["transforms"]).visit(ast.parse(factor.state["eval_code"], mode="eval")).body
    if factor.categories is None:
        return "I(" * padding + ast.unparse(tree) + ")" * padding
    plain = [level.item() if isinstance(level, np.generic) else level for level in factor.categories]
    levels = "(" * padding + str(plain) + ")" * padding
    match tree:
        case ast.Call(ast.Name("C"), [data, *options], keywords):
            contrast = [*options[:1], *(keyword.value for keyword in keywords if keyword.arg == "contrast")]
            return f"C({', '.join(map(ast.unparse, [data, *contrast]))}, levels={levels})"
    return f"C({ast.unparse(tree)}, levels={levels})"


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
    def frozen(self) -> str:
        """A formula with the same columns and nothing left to learn. Unlike patsy's objects, it can be stored."""
        codes: dict[patsy.EvalFactor, str] = {}
        for factor, info in self.info.factor_infos.items():  # patsy would merge two factors that are spelt alike.
            spellings = (_frozen(info, padding) for padding in count())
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


def _names(node: ast.AST) -> Iterator[str]:
    match node:
        case ast.Name(name) if name not in CONTRASTS:
            yield name
        case ast.Call(ast.Name("Q"), [ast.Constant(str(name))]):
            yield name
        case ast.Call(_, arguments, keywords):
            yield from (name for each in (*arguments, *keywords) for name in _names(each))
        case ast.Attribute():
            pass
        case _:
            yield from (name for each in ast.iter_child_nodes(node) for name in _names(each))


def columns_in(formula: str, advice: str) -> list[str]:
    """The columns that a formula asks for, before there are any data. A constant must be written as ``np.pi``."""
    with _explained(formula, advice):
        trees = [ast.parse(factor.code, mode="eval") for term in _terms(formula) for factor in term.factors]
        return list(dict.fromkeys(name for tree in trees for name in _names(tree)))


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
        factors = dict.fromkeys(factor for term in terms for factor in term.factors)
        checker = _Checker(data.keys(), max_columns)
        for factor in factors:
            checker.factor(factor.code)

        used, names = {name: data[name] for name in checker.used}, patsy.EvalEnvironment([_NAMESPACE])
        widths = {factor: _fewest_columns(factor, used, names) for factor in factors}
        _check_width(sum(math.prod(widths[factor] for factor in term.factors) for term in terms), max_columns)
        (info,) = patsy.design_matrix_builders([terms], lambda: iter([used]), names, patsy.NAAction(NA_types=[]))
        _check_width(len(info.column_names), max_columns)
    return Design(formula, advice, frozenset(used), info)
