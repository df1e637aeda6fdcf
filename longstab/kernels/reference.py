"""Named tuples that kernels pass by reference.

numba copies every field of a tuple at each call and each assignment. A mixture has hundreds, and compiling those copies
takes longer than compiling the arithmetic. A reference reads like the tuple, and its named tuples are references too.
"""

from __future__ import annotations

import hashlib
from typing import Any

from numba import types
from numba.core import cgutils
from numba.core.imputils import lower_getattr_generic
from numba.core.typing.templates import AttributeTemplate, infer_getattr
from numba.extending import models, register_model

from longstab.kernels.simd import intrinsic


class _Reference(types.Type):
    def __init__(self, target: Any) -> None:
        self.target, self.instance_class = target, target.instance_class
        super().__init__(f"&{target}")

    @property
    def key(self) -> Any:
        return self.target

    @property
    def mangling_args(self) -> tuple[str, tuple[()]]:
        """Kernels cached by different processes share helpers that have one name, so it must tell all types apart."""
        return f"{self.instance_class.__name__}_{hashlib.sha256(self.name.encode()).hexdigest()[:16]}", ()

    def field(self, name: str) -> Any:
        kind = self.target[self.target.fields.index(name)]
        return _Reference(kind) if isinstance(kind, types.BaseNamedTuple) else kind


register_model(_Reference)(models.OpaqueModel)


@infer_getattr
class _Fields(AttributeTemplate):
    key = _Reference

    def generic_resolve(self, reference: Any, name: str) -> Any:  # type: ignore[override]
        return reference.field(name)


@lower_getattr_generic(_Reference)
def _field(context: Any, builder: Any, reference: _Reference, address: Any, name: str) -> Any:
    whole = builder.bitcast(address, context.get_value_type(reference.target).as_pointer())
    place = cgutils.gep_inbounds(builder, whole, 0, reference.target.fields.index(name))
    if isinstance(reference.field(name), _Reference):
        return builder.bitcast(place, cgutils.voidptr_t)
    value = builder.load(place)
    value.set_metadata("invariant.load", builder.module.add_metadata([]))  # So that it is read once for a whole loop.
    return value


@intrinsic
def by_reference(typingctx: Any, value: Any) -> Any:
    """A reference to a named tuple, for helpers that are not `inlined`. It holds until this function returns."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.bitcast(cgutils.alloca_once_value(builder, values[0]), cgutils.voidptr_t)

    return _Reference(value)(value), emit
