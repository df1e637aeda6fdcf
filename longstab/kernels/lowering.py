"""Plainer machine code for loops and indexing than numba's own, from fewer of its passes.

Most loops in the kernels make a few turns, so what surrounds the arithmetic takes as long as the arithmetic, and longer
to compile. numba lets any index be negative and counts each loop twice. Here only a literal index may be negative.
With NUMBA_BOUNDSCHECK=1 and an empty cache, any other one raises an IndexError.
"""

from __future__ import annotations

from functools import reduce
from typing import Any

from numba.core import cgutils, compiler, ir, lowering, typed_passes, types, untyped_passes
from numba.core.compiler_machinery import PassManager, register_pass


class _Lower(lowering.Lower):
    """What it does not know, it leaves to numba."""

    def _field(self, variable: Any, name: str, *axis: int) -> Any:
        place = self.context.data_model_manager[self.typeof(variable.name)].get_field_position(name)
        return self.builder.extract_value(self.loadvar(variable.name), [place, *axis])

    def _record(self, kind: Any, **fields: Any) -> Any:
        record, model = self.context.get_constant_null(kind), self.context.data_model_manager[kind]
        for name, value in fields.items():
            record = self.builder.insert_value(record, value, model.get_field_position(name))
        return record

    def _as(self, variable: Any, kind: Any) -> Any:
        return self.context.cast(self.builder, self.loadvar(variable.name), self.typeof(variable.name), kind)

    def _indices(self, array: Any, index: Any) -> list[Any]:
        """The integers that index a C-contiguous array, counted from the front. Any other indexing has none."""
        whole, kind, value = self.typeof(array.name), self.typeof(index.name), self.loadvar(index.name)
        is_tuple = isinstance(kind, types.BaseTuple)
        kinds = list(kind) if is_tuple else [kind]
        if getattr(whole, "layout", None) != "C" or not all(isinstance(each, types.Integer) for each in kinds):
            return []
        source = self.func_ir._definitions[index.name][0]
        literals = [getattr(each, "literal_value", 0) for each in kinds]
        literals = source.value if is_tuple and isinstance(source, ir.Const) else literals
        found = []
        for axis, own in enumerate(cgutils.unpack_tuple(self.builder, value) if is_tuple else [value]):
            own = self.context.cast(self.builder, own, kinds[axis], types.intp)
            size = self._field(array, "shape", axis)
            found.append(self.builder.add(own, size) if literals[axis] < 0 else own)
            if self.context.enable_boundscheck:
                cgutils.do_boundscheck(self.context, self.builder, found[-1], size, axis)
        return found

    def _address(self, array: Any, indices: list[Any]) -> Any:
        builder, address = self.builder, self._field(array, "data")
        for axis, index in enumerate(indices):
            if axis == self.typeof(array.name).ndim - 1:
                return builder.gep(address, [index], inbounds=True)
            offset = builder.mul(index, self._field(array, "strides", axis), flags=["nsw"])
            moved = builder.gep(builder.bitcast(address, cgutils.voidptr_t), [offset], inbounds=True)
            address = builder.bitcast(moved, address.type)
        return address

    def lower_getitem(self, resty: Any, expr: Any, value: Any, index: Any, signature: Any) -> Any:
        if not (indices := self._indices(value, index)):
            return super().lower_getitem(resty, expr, value, index, signature)
        builder, kind, address = self.builder, self.typeof(value.name), self._address(value, indices)
        if len(indices) == kind.ndim:
            item = self.context.unpack_value(builder, kind.dtype, address, align=None if kind.aligned else 1)
            return self.context.cast(builder, item, kind.dtype, resty)
        shape, strides = (
            [self._field(value, name, axis) for axis in range(len(indices), kind.ndim)] for name in ("shape", "strides")
        )
        return self._record(
            resty,
            data=address,
            shape=cgutils.pack_array(builder, shape),
            strides=cgutils.pack_array(builder, strides),
            nitems=reduce(builder.mul, shape),
            itemsize=self._field(value, "itemsize"),
        )

    def lower_setitem(self, target_var: Any, index_var: Any, value_var: Any, signature: Any) -> Any:
        kind, indices = self.typeof(target_var.name), self._indices(target_var, index_var)
        if len(indices) != kind.ndim:
            return super().lower_setitem(target_var, index_var, value_var, signature)
        item, address = self._as(value_var, kind.dtype), self._address(target_var, indices)
        return self.context.pack_value(self.builder, kind.dtype, item, address, align=None if kind.aligned else 1)

    def _range(self, resty: Any, arguments: list[Any]) -> Any:
        given = [self._as(each, resty.dtype) for each in arguments]
        start, stop, *step = given if len(given) > 1 else [given[0].type(0), *given]
        return self._record(resty, start=start, stop=stop, step=step[0] if step else stop.type(1))

    def _next(self, resty: Any, counter: Any) -> Any:
        builder = self.builder
        address, stop, step = (self._field(counter, name) for name in ("iter", "stop", "step"))
        value, rises = builder.load(address), builder.icmp_signed(">", step, step.type(0))
        builder.store(builder.add(value, step, flags=["nsw"]), address)
        left = builder.select(rises, builder.icmp_signed("<", value, stop), builder.icmp_signed(">", value, stop))
        return self._record(resty, first=value, second=left)

    def lower_expr(self, resty: Any, expr: Any) -> Any:
        if expr.op == "call":
            called = getattr(self.typeof(expr.func.name), "typing_key", None)
            if called is range:
                return self._range(resty, expr.args)
            if called is len and isinstance(self.typeof(expr.args[0].name), types.Array):
                return self._field(expr.args[0], "shape", 0)
        elif expr.op in ("getattr", "getiter", "iternext"):
            kind = self.typeof(expr.value.name)
            if expr.op == "getattr" and isinstance(kind, types.Array) and expr.attr == "shape":
                return self._field(expr.value, "shape")
            if expr.op == "getiter" and isinstance(kind, types.RangeType):
                start, stop, step = (self._field(expr.value, name) for name in ("start", "stop", "step"))
                return self._record(resty, iter=cgutils.alloca_once_value(self.builder, start), stop=stop, step=step)
            if expr.op == "iternext" and isinstance(kind, types.RangeIteratorType):
                return self._next(resty, expr.value)
        return super().lower_expr(resty, expr)


@register_pass(mutates_CFG=True, analysis_only=False)
class _Lowering(typed_passes.NativeLowering):
    _name = "longstab_lowering"
    lowering_class = _Lower


class Compiler(compiler.CompilerBase):
    """Kernels have no closures, generators, exceptions or array expressions, so the passes for those are left out."""

    def define_pipelines(self) -> list[PassManager]:
        manager = PassManager("longstab")
        for each in (
            untyped_passes.TranslateByteCode,
            untyped_passes.FixupArgs,
            untyped_passes.IRProcessing,
            untyped_passes.GenericRewrites,
            untyped_passes.ReconstructSSA,
            typed_passes.NopythonTypeInference,
            typed_passes.PreLowerStripPhis,
            typed_passes.IRLegalization,
            typed_passes.AnnotateTypes,
            _Lowering,
            typed_passes.NoPythonBackend,
        ):
            manager.add_pass(each, each.name())
        manager.finalize()
        return [manager]
