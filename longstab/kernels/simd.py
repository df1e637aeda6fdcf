"""A vector of `LANES` doubles for kernels, one subject in each lane.

LLVM does not vectorise the short, nested loops of a mixture over subjects by itself, and it has no vector `exp` or
`log`. With this type a kernel reads like scalar code and handles a block of subjects at once. LLVM maps it to whatever
registers the machine has. A float mixes freely with a vector: it is copied to every lane.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.core.registry import cpu_target
from numba.core.typeconv import Conversion
from numba.extending import lower_builtin, lower_cast, models, register_model, type_callable
from numba.np.arrayobj import make_array, populate_array

from longstab._typing import Floats
from longstab.kernels.jit import inlined

# Four registers: enough to hide the wait for each result, and few enough to leave room for several vectors.
LANES = 32 if "+avx512f" in cpu_target.target_context.codegen().magic_tuple()[2] else 16
FOLDED = 8  # The lanes of a running sum that `add_product` keeps.

intrinsic: Any = extending.intrinsic  # Callers do not pass the typing context, which a type checker would ask for.

_FLOATS, _BITS = ir.VectorType(ir.DoubleType(), LANES), ir.VectorType(ir.IntType(64), LANES)
_FUSE = ("contract",)  # A multiplication and an addition may fuse. Nothing is reordered.


def lanes(*shape: int) -> Floats:
    """Zeros of the shape ``(*shape, LANES)`` that start on a cache line."""
    size = math.prod(shape) * LANES
    buffer = np.zeros(size + 8)
    start = -buffer.__array_interface__["data"][0] % 64 // 8
    return buffer[start : start + size].reshape(*shape, LANES)


class _Vector(types.Type):
    def can_convert_from(self, typingctx: Any, other: Any) -> Any:
        return Conversion.safe if isinstance(other, types.Float | types.Integer) else None


vector = _Vector("vector")
register_model(_Vector)(lambda manager, kind: models.PrimitiveModel(manager, kind, _FLOATS))


def _shuffled(builder: Any, value: Any, order: Any) -> Any:
    return builder.shuffle_vector(value, value, ir.Constant(ir.VectorType(ir.IntType(32), len(order)), list(order)))


@lower_cast(types.Integer, _Vector)
@lower_cast(types.Float, _Vector)
def _broadcast(context: Any, builder: Any, source: Any, target: Any, value: Any) -> Any:
    value = context.cast(builder, value, source, types.float64)
    return _shuffled(builder, builder.insert_element(_FLOATS(ir.Undefined), value, ir.IntType(32)(0)), [0] * LANES)


def _arithmetic(operation: Any, instruction: str) -> None:
    type_callable(operation)(lambda context: lambda a, b: vector if vector in (a, b) else None)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        a, b = (context.cast(builder, value, kind, vector) for value, kind in zip(values, signature.args, strict=True))
        return getattr(builder, instruction)(a, b, flags=_FUSE)

    for kinds in (_Vector, _Vector), (_Vector, types.Number), (types.Number, _Vector):
        lower_builtin(operation, *kinds)(emit)


for _name, _instruction in {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}.items():
    _arithmetic(getattr(operator, _name), _instruction)
    _arithmetic(getattr(operator, f"i{_name}"), _instruction)


def _emitting(emit: Callable[..., Any], n_arguments: int, result: Any = vector) -> Any:
    """What an intrinsic on vectors returns: its signature, and the function that writes its instructions."""
    return result(*[vector] * n_arguments), lambda context, builder, signature, values: emit(builder, *values)


@intrinsic
def vectors(typingctx: Any, array: Any) -> Any:
    """View a C-contiguous array whose last axis has `LANES` elements as an array of vectors."""
    if array.layout != "C" or array.dtype != types.float64:
        return None
    result = types.Array(vector, array.ndim - 1, "C", aligned=False)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        source, view = make_array(array)(context, builder, values[0]), make_array(result)(context, builder)
        shape, strides = (
            [builder.extract_value(part, axis) for axis in range(result.ndim)]
            for part in (source.shape, source.strides)
        )
        data = builder.bitcast(source.data, view.data.type)
        populate_array(view, data, shape, strides, context.get_constant(types.intp, 8 * LANES), meminfo=None)
        return view._getvalue()

    return result(array), emit


@intrinsic
def filled(typingctx: Any, value: Any) -> Any:
    """A vector with this number in every lane."""
    return _emitting(lambda builder, x: x, 1)


@intrinsic
def where_less(typingctx: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    """``np.where(a < b, then, otherwise)``."""
    return _emitting(lambda builder, a, b, x, y: builder.select(builder.fcmp_ordered("<", a, b), x, y), 4)


@intrinsic
def where_equal(typingctx: Any, a: Any, b: Any, then: Any) -> Any:
    """``np.where(a == b, then, 0)``."""
    return _emitting(lambda builder, a, b, x: builder.select(builder.fcmp_ordered("==", a, b), x, _floats(0)), 3)


def _by_halves(builder: Any, x: Any) -> Any:
    while (half := x.type.count // 2) > 0:
        x = builder.fadd(_shuffled(builder, x, range(half)), _shuffled(builder, x, range(half, 2 * half)))
    return builder.extract_element(x, ir.IntType(32)(0))


@intrinsic
def total(typingctx: Any, x: Any) -> Any:
    """The sum over lanes."""
    return _emitting(_by_halves, 1, types.float64)


def _running(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    """The address of ``sums[row]``, from a call's first two arguments."""
    data = builder.extract_value(values[0], context.data_model_manager[signature.args[0]].get_field_position("data"))
    return builder.gep(builder.bitcast(data, ir.VectorType(ir.DoubleType(), FOLDED).as_pointer()), [values[1]])


@intrinsic
def add_product(typingctx: Any, sums: Any, row: Any, a: Any, b: Any) -> Any:
    """Add a · b to ``sums[row]``, which has `FOLDED` lanes. Stores are the bottleneck, and this needs fewer."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        place = _running(context, builder, signature, values)
        value = builder.load(place, align=8)
        for first in range(0, LANES, FOLDED):
            x, y = (_shuffled(builder, factor, range(first, first + FOLDED)) for factor in values[2:])
            value = _multiply_add(builder, x, y, value)
        builder.store(value, place, align=8)
        return context.get_dummy_value()

    return types.void(sums, types.intp, vector, vector), emit


def running_sums(count: int) -> Floats:
    """Room for this many sums of products."""
    return lanes(count).reshape(-1, FOLDED)[:count]


@intrinsic
def summed(typingctx: Any, sums: Any, row: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _by_halves(builder, builder.load(_running(context, builder, signature, values), align=8))

    return types.float64(sums, types.intp), emit


@intrinsic
def _reset(typingctx: Any, sums: Any, row: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        zeros = ir.VectorType(ir.DoubleType(), FOLDED)(None)
        builder.store(zeros, _running(context, builder, signature, values), align=8)
        return context.get_dummy_value()

    return types.void(sums, types.intp), emit


@inlined
def clear(sums: Floats) -> None:
    for row in range(len(sums)):
        _reset(sums, row)


def _floats(value: float) -> Any:
    return _FLOATS([float(value)] * LANES)


def _bits(value: int) -> Any:
    return _BITS([value] * LANES)


def _pattern(value: float) -> int:
    return int(np.float64(value).view(np.int64))


def _multiply_add(builder: Any, a: Any, b: Any, c: Any) -> Any:
    return builder.fadd(builder.fmul(a, b, flags=_FUSE), c, flags=_FUSE)


def _polynomial(builder: Any, x: Any, function: Any, degree: int, low: float, high: float) -> Any:
    """A function's Chebyshev interpolant. Its even and odd terms form two chains, which the processor overlaps."""
    coefficients = (
        np.polynomial.Chebyshev.interpolate(function, degree, [low, high]).convert(kind=np.polynomial.Polynomial).coef
    )
    square, halves = builder.fmul(x, x), []
    for terms in coefficients[1::2], coefficients[::2]:
        value = _floats(terms[-1])
        for term in terms[-2::-1]:
            value = _multiply_add(builder, value, square, _floats(term))
        halves.append(value)
    return _multiply_add(builder, halves[0], x, halves[1])


@intrinsic
def exp(typingctx: Any, x: Any) -> Any:
    """exp(x) for x up to 700, to 5e-14. Below −200 it gives exp(−200), which keeps products clear of subnormals."""

    def emit(builder: Any, x: Any) -> Any:
        # exp(x) = 2^n exp(r) with |r| ≤ ½ log 2. Adding 1.5 · 2^52 rounds n into the low bits.
        x = builder.select(builder.fcmp_ordered(">", x, _floats(-200)), x, _floats(-200))
        rounded = _multiply_add(builder, x, _floats(1 / math.log(2)), _floats(1.5 * 2**52))
        r = _multiply_add(builder, builder.fsub(rounded, _floats(1.5 * 2**52)), _floats(-math.log(2)), x)
        series = _polynomial(builder, r, np.exp, 9, -math.log(2) / 2, math.log(2) / 2)
        exponent = builder.shl(builder.bitcast(rounded, _BITS), _bits(52))
        return builder.bitcast(builder.add(builder.bitcast(series, _BITS), exponent), _FLOATS)

    return _emitting(emit, 1)


@intrinsic
def log(typingctx: Any, x: Any) -> Any:
    """log(x) for positive, finite x, to 1e-14."""

    def emit(builder: Any, x: Any) -> Any:
        # x = 2^n m with m between √½ and √2, and log m = 2 artanh s with s = (m − 1)/(m + 1).
        low = _pattern(math.sqrt(0.5))
        shifted = builder.add(builder.bitcast(x, _BITS), _bits(_pattern(1) - low))
        biased = builder.or_(builder.lshr(shifted, _bits(52)), _bits(_pattern(2**52)))
        n = builder.fsub(builder.bitcast(biased, _FLOATS), _floats(2**52 + 1023))
        m = builder.bitcast(builder.add(builder.and_(shifted, _bits(2**52 - 1)), _bits(low)), _FLOATS)
        s = builder.fdiv(builder.fsub(m, _floats(1)), builder.fadd(m, _floats(1)))
        series = _polynomial(builder, builder.fmul(s, s), lambda z: 2 * np.arctanh(z**0.5) / z**0.5, 6, 0, 0.02944)
        return _multiply_add(builder, s, series, builder.fmul(n, _floats(math.log(2))))

    return _emitting(emit, 1)


@intrinsic
def sqrt(typingctx: Any, x: Any) -> Any:
    def emit(builder: Any, x: Any) -> Any:
        kind = ir.FunctionType(_FLOATS, [_FLOATS])
        return builder.call(cgutils.get_or_insert_function(builder.module, kind, f"llvm.sqrt.v{LANES}f64"), [x])

    return _emitting(emit, 1)


@intrinsic
def tail_ratio(typingctx: Any, x: Any) -> Any:
    """Φ(−x) exp(x²/2) for x ≥ 0, to 1e-9."""

    def emit(builder: Any, x: Any) -> Any:
        from scipy.special import erfcx

        # Over t = 4/(4 + x), it is a gentle function of 2t − 1.
        def over_t(u: Floats) -> Floats:
            return erfcx(4 * (1 - u) / (1 + u) / math.sqrt(2)) / (1 + u)

        t = builder.fdiv(_floats(4), builder.fadd(x, _floats(4)))
        return builder.fmul(
            t, _polynomial(builder, _multiply_add(builder, t, _floats(2), _floats(-1)), over_t, 13, -1, 1)
        )

    return _emitting(emit, 1)
