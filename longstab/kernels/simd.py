"""A vector of `LANES` doubles for kernels, with one subject in each lane.

LLVM does not vectorise the short, nested loops of a mixture over subjects by itself, and it has no vector `exp` or
`log`. With this type a kernel reads like scalar code and handles a block of subjects at once. LLVM maps it to whatever
registers the machine has. A float mixes freely with a vector: it is copied to every lane.

In Python, `lanes` and `running_sums` make the arrays. In a kernel, `vectors` views such an array as one of vectors.
The functions marked `intrinsic` exist only in compiled code, and are called without their first argument.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np
from llvmlite import binding, ir
from numba import extending, types
from numba.core import cgutils
from numba.extending import lower_builtin, lower_cast, make_attribute_wrapper, models, register_model, type_callable

from longstab._typing import Floats
from longstab.kernels.jit import config


def _has_wide_registers() -> bool:
    """Whether numba compiles for AVX-512."""
    if config.CPU_FEATURES is not None:
        return "+avx512f" in config.CPU_FEATURES
    with suppress(RuntimeError):  # LLVM cannot list the features of every processor.
        return bool(config.ENABLE_AVX and binding.get_host_cpu_features().get("avx512f"))
    return False


# Four registers: enough to hide the wait for each result, and few enough to leave room for several vectors.
LANES = 32 if _has_wide_registers() else 16
FOLDED = 8  # The lanes of a running sum that `add_product` keeps.

intrinsic: Any = extending.intrinsic  # Callers do not pass the typing context, which a type checker would ask for.

_FLOATS = ir.VectorType(ir.DoubleType(), LANES)
_BITS = ir.VectorType(ir.IntType(64), LANES)
_RUNNING_SUM = ir.VectorType(ir.DoubleType(), FOLDED)
_FUSE = ("contract",)  # A multiplication and an addition may fuse. Nothing is reordered.


def lanes(*shape: int) -> Floats:
    """Zeros of the shape ``(*shape, LANES)`` that start on a cache line."""
    size = math.prod(shape) * LANES
    buffer = np.zeros(size + 8)
    start = -buffer.__array_interface__["data"][0] % 64 // 8
    return buffer[start : start + size].reshape(*shape, LANES)


def keep_loops_plain(builder: Any) -> None:
    """Ask LLVM not to unroll or vectorise the loops of the function that is being written, nor to call `memset`.

    The loops of a model run over a few classes or columns, so all that would slow both them and the compiler.
    """
    builder.function.attributes.update(["optsize", '"no-builtins"'])


@intrinsic
def short_loops(typingctx: Any) -> Any:
    """Declare that this function's loops make few turns. Using vectors or a part's fields implies that."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        keep_loops_plain(builder)
        return context.get_dummy_value()

    return types.void(), emit


class _Vector(types.Type):
    """The numba type of a vector."""

    def can_convert_from(self, typingctx: Any, other: Any) -> Any:
        """A number becomes a vector as safely as a small integer becomes a float."""
        is_number = isinstance(other, types.Float | types.Integer)
        return typingctx.can_convert(types.int32, types.float64) if is_number else None


vector = _Vector("vector")
register_model(_Vector)(lambda manager, kind: models.PrimitiveModel(manager, kind, _FLOATS))


def _shuffled(builder: Any, value: Any, order: Any) -> Any:
    """The lanes of `value` whose numbers are in `order`."""
    return builder.shuffle_vector(value, value, ir.Constant(ir.VectorType(ir.IntType(32), len(order)), list(order)))


@lower_cast(types.Integer, _Vector)
@lower_cast(types.Float, _Vector)
def _broadcast(context: Any, builder: Any, source: Any, target: Any, value: Any) -> Any:
    value = context.cast(builder, value, source, types.float64)
    return _shuffled(builder, builder.insert_element(_FLOATS(ir.Undefined), value, ir.IntType(32)(0)), [0] * LANES)


def _arithmetic(operation: Any, instruction: str) -> None:
    """Define a Python operator, for two vectors or a vector and a number, as this LLVM instruction."""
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


class _Vectors(types.Type):
    """The numba type of a C-contiguous array of vectors. Its indices are never negative, which saves a test of each."""

    def __init__(self, ndim: int) -> None:
        self.ndim = ndim
        super().__init__(f"vectors({ndim}d)")

    def indexed_by(self, index: Any) -> Any:
        """The type of ``array[index]``, or None unless that is one or more integers."""
        indices = list(index) if isinstance(index, types.UniTuple | types.Tuple) else [index]
        if len(indices) > self.ndim or not all(isinstance(each, types.Integer) for each in indices):
            return None
        return vector if len(indices) == self.ndim else _Vectors(self.ndim - len(indices))


@register_model(_Vectors)
class _VectorsModel(models.StructModel):
    def __init__(self, manager: Any, kind: _Vectors) -> None:
        members = [("data", types.CPointer(vector)), ("shape", types.UniTuple(types.intp, kind.ndim))]
        super().__init__(manager, kind, members)


make_attribute_wrapper(_Vectors, "shape", "shape")


def _view(context: Any, builder: Any, kind: _Vectors, data: Any, shape: list[Any]) -> Any:
    """The value of an array of vectors, from its address and the lengths of its axes."""
    keep_loops_plain(builder)
    view = builder.insert_value(context.get_value_type(kind)(ir.Undefined), data, 0)
    for axis, length in enumerate(shape):
        view = builder.insert_value(view, length, [1, axis])
    return view


@intrinsic
def vectors(typingctx: Any, array: Any) -> Any:
    """View a C-contiguous array of the shape ``(*shape, LANES)`` as an array of vectors of the shape `shape`.

    The view has `len` and ``.shape``. It takes integer indices that are not negative, and no slices.
    """
    if array.layout != "C" or array.dtype != types.float64:
        return None
    result = _Vectors(array.ndim - 1)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        source = cgutils.create_struct_proxy(array)(context, builder, value=values[0])
        shape = [builder.extract_value(source.shape, axis) for axis in range(result.ndim)]
        return _view(context, builder, result, builder.bitcast(source.data, _FLOATS.as_pointer()), shape)

    return result(array), emit


def _locate(context: Any, builder: Any, signature: Any, values: Any) -> tuple[Any, list[Any]]:
    """The address of ``array[index]``, from a call's first two arguments, and the lengths of the axes that remain."""
    keep_loops_plain(builder)
    array, index = values[:2]
    array_type, index_type = signature.args[:2]
    indices = [(index, index_type)]
    if isinstance(index_type, types.UniTuple | types.Tuple):
        indices = [(builder.extract_value(index, axis), kind) for axis, kind in enumerate(index_type)]
    shape = [builder.extract_value(array, [1, axis]) for axis in range(array_type.ndim)]

    offset = shape[0].type(0)
    for axis, length in enumerate(shape):
        offset = builder.mul(offset, length, flags=["nsw"])
        if axis < len(indices):
            position = context.cast(builder, *indices[axis], types.intp)
            if config.BOUNDSCHECK:
                with builder.if_then(builder.icmp_unsigned(">=", position, length)):
                    context.call_conv.return_user_exc(builder, IndexError, ("index is out of bounds",))
            offset = builder.add(offset, position, flags=["nsw"])
    return builder.gep(builder.extract_value(array, 0), [offset], inbounds=True), shape[len(indices) :]


@type_callable(operator.getitem)
def _type_getitem(typingctx: Any) -> Any:
    return lambda array, index: array.indexed_by(index) if isinstance(array, _Vectors) else None


@lower_builtin(operator.getitem, _Vectors, types.Any)
def _getitem(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    address, shape = _locate(context, builder, signature, values)
    return _view(context, builder, signature.return_type, address, shape) if shape else builder.load(address, align=8)


@type_callable(operator.setitem)
def _type_setitem(typingctx: Any) -> Any:
    def typer(array: Any, index: Any, value: Any) -> Any:
        is_element = isinstance(array, _Vectors) and array.indexed_by(index) == vector
        return types.void(array, index, vector) if is_element else None

    return typer


@lower_builtin(operator.setitem, _Vectors, types.Any, _Vector)
def _setitem(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    address, _ = _locate(context, builder, signature, values)
    builder.store(values[2], address, align=8)
    return context.get_dummy_value()


@type_callable(len)
def _type_len(typingctx: Any) -> Any:
    return lambda array: types.intp if isinstance(array, _Vectors) else None


@lower_builtin(len, _Vectors)
def _len(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    return builder.extract_value(values[0], [1, 0])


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
    """The sum of the lanes, by adding one half to the other until one lane is left."""
    while (half := x.type.count // 2) > 0:
        x = builder.fadd(_shuffled(builder, x, range(half)), _shuffled(builder, x, range(half, 2 * half)))
    return builder.extract_element(x, ir.IntType(32)(0))


@intrinsic
def total(typingctx: Any, x: Any) -> Any:
    """The sum over lanes."""
    return _emitting(_by_halves, 1, types.float64)


def _running(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    """The address of ``sums[row]``, from a call's first two arguments."""
    keep_loops_plain(builder)
    sums = cgutils.create_struct_proxy(signature.args[0])(context, builder, value=values[0])
    return builder.gep(builder.bitcast(sums.data, _RUNNING_SUM.as_pointer()), [values[1]])


@intrinsic
def add_product(typingctx: Any, sums: Any, row: Any, a: Any, b: Any) -> Any:
    """Add the product of the vectors a and b to the running sum ``sums[row]``.

    A running sum has only `FOLDED` lanes, since storing to memory is what limits the speed here.
    """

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
    """Zeros ``[count, FOLDED]``: so many sums for `add_product`, `summed` and `clear`."""
    return lanes(count).reshape(-1, FOLDED)[:count]


@intrinsic
def summed(typingctx: Any, sums: Any, row: Any) -> Any:
    """The value of the running sum ``sums[row]``, as a float."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _by_halves(builder, builder.load(_running(context, builder, signature, values), align=8))

    return types.float64(sums, types.intp), emit


@intrinsic
def clear(typingctx: Any, sums: Any) -> Any:
    """Set all the running sums to zero."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        array = cgutils.create_struct_proxy(sums)(context, builder, value=values[0])
        start = builder.bitcast(array.data, ir.IntType(8).as_pointer())
        n_bytes = builder.mul(array.nitems, array.itemsize)
        memset = builder.module.declare_intrinsic("llvm.memset", [start.type, n_bytes.type])
        builder.call(memset, [start, ir.IntType(8)(0), n_bytes, ir.IntType(1)(0)])
        return context.get_dummy_value()

    return types.void(sums), emit


def _floats(value: float) -> Any:
    return _FLOATS([float(value)] * LANES)


def _bits(value: int) -> Any:
    return _BITS([value] * LANES)


def _pattern(value: float) -> int:
    """The bits of a double, as an integer."""
    return int(np.float64(value).view(np.int64))


def _multiply_add(builder: Any, a: Any, b: Any, c: Any) -> Any:
    return builder.fadd(builder.fmul(a, b, flags=_FUSE), c, flags=_FUSE)


def _polynomial(builder: Any, x: Any, function: Any, degree: int, low: float, high: float) -> Any:
    """The value at x of the Chebyshev interpolant of a NumPy function on [low, high].

    Horner's rule runs over the even and the odd terms separately, so that the processor can overlap the two.
    """
    coefficients = (
        np.polynomial.Chebyshev.interpolate(function, degree, [low, high]).convert(kind=np.polynomial.Polynomial).coef
    )
    square = builder.fmul(x, x)
    halves = []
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
    """The square root in each lane."""

    def emit(builder: Any, x: Any) -> Any:
        kind = ir.FunctionType(_FLOATS, [_FLOATS])
        return builder.call(builder.module.declare_intrinsic(f"llvm.sqrt.v{LANES}f64", fnty=kind), [x])

    return _emitting(emit, 1)


@intrinsic
def tail_ratio(typingctx: Any, x: Any) -> Any:
    """Φ(−x) exp(x²/2) for x ≥ 0, to 1e-9. It is the normal tail probability, scaled so as not to underflow."""

    def emit(builder: Any, x: Any) -> Any:
        from scipy.special import erfcx

        # Divided by t = 4/(4 + x), it is a smooth function of u = 2t − 1, which lies in [−1, 1].
        def over_t(u: Floats) -> Floats:
            return erfcx(4 * (1 - u) / (1 + u) / math.sqrt(2)) / (1 + u)

        t = builder.fdiv(_floats(4), builder.fadd(x, _floats(4)))
        u = _multiply_add(builder, t, _floats(2), _floats(-1))
        return builder.fmul(t, _polynomial(builder, u, over_t, 13, -1, 1))

    return _emitting(emit, 1)
