"""Named tuples that kernels pass by reference.

numba copies every field of a tuple at each call and each assignment. A mixture has hundreds, and compiling those copies
takes longer than compiling the arithmetic. A reference is one address. Its fields are read by name, like the tuple's,
and a field that is a named tuple is a reference too. It cannot be indexed or unpacked.
"""

from __future__ import annotations

import hashlib
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import lower_getattr_generic, models, register_model

from longstab.kernels.simd import intrinsic, keep_loops_plain

_ADDRESS = ir.IntType(8).as_pointer()


class _Reference(types.NamedTuple):
    """The numba type of a reference to the named tuple type `target`. It inherits how fields get their types."""

    def __init__(self, target: Any) -> None:
        self.target = target
        fields = [_Reference(kind) if isinstance(kind, types.BaseNamedTuple) else kind for kind in target]
        super().__init__(fields, target.instance_class)
        self.name = f"&{self.name}"

    @property
    def mangling_args(self) -> tuple[str, tuple[()]]:
        """Its part of a helper's symbol.

        Kernels that different processes have cached share any helpers with the same symbol. numba leaves a tuple's
        class out of it, which would confuse two classes whose fields have the same types.
        """
        return f"{self.instance_class.__name__}_{hashlib.sha256(self.name.encode()).hexdigest()[:16]}", ()


register_model(_Reference)(models.OpaqueModel)


@lower_getattr_generic(_Reference)
def _read_field(context: Any, builder: Any, reference: _Reference, address: Any, name: str) -> Any:
    keep_loops_plain(builder)
    position = reference.fields.index(name)
    whole = builder.bitcast(address, context.get_value_type(reference.target).as_pointer())
    field = builder.gep(whole, [ir.IntType(32)(0), ir.IntType(32)(position)], inbounds=True)
    if isinstance(reference[position], _Reference):
        return builder.bitcast(field, _ADDRESS)
    value = builder.load(field)
    value.set_metadata("invariant.load", builder.module.add_metadata([]))  # So that it is read once for a whole loop.
    return value


@intrinsic
def by_reference(typingctx: Any, value: Any) -> Any:
    """A reference to a named tuple, to pass to a helper that is not `inlined`. It holds until the caller returns.

    Only a `jit.kernel` may call it. Reading a field takes no count of the array, which reference counting would need.
    """

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        with builder.goto_entry_block():
            copy = builder.alloca(values[0].type)
        builder.store(values[0], copy)
        return builder.bitcast(copy, _ADDRESS)

    return _Reference(value)(value), emit
