"""How kernels are compiled: serial, without the GIL, and cached on disk where that is possible.

Kernels allocate nothing. Their callers hand them results and scratch space, which lets numba leave out reference
counting: that halves the compile time and keeps atomic operations out of the inner loops.
"""

from __future__ import annotations

import gc
import hashlib
import logging
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from llvmlite import ir
from numba.core import caching, codegen, compiler, types
from numba.core.registry import cpu_target
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import lower_builtin

from longstab._files import check_writable
from longstab.kernels.lowering import Compiler

if numba.config.DISABLE_JIT:  # type: ignore[attr-defined]
    raise ImportError(
        "longstab cannot run with NUMBA_DISABLE_JIT set: its kernels use vector instructions that only the compiler "
        "has. Unset it, or set it to 0."
    )

Function = TypeVar("Function", bound=Callable[..., Any])

OPTIONS: Any = {"nogil": True, "error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}


@cache
def _source_digest() -> str:
    """A digest of every file that holds compiled code."""
    here = Path(__file__)
    sources = (path.read_bytes() for path in sorted(here.parents[1].rglob("*.py")))
    compiled = (text for text in sources if b"kernels.jit" in text or b"from numba" in text)
    return hashlib.sha256(b"".join(compiled)).hexdigest()


def _ensure_folder(locator: caching._CacheLocator) -> None:
    folder = Path(locator.get_cache_path())
    folder.mkdir(parents=True, exist_ok=True)
    check_writable(folder)


class _Places(caching.CompileResultCacheImpl):
    """numba's places for a cache. It tries them with `tempfile`, which on Windows hangs where it may not write."""

    _locator_classes = tuple(  # type: ignore[assignment]
        type(place.__name__, (place,), {"ensure_cache_path": _ensure_folder})
        for place in caching.CompileResultCacheImpl._locator_classes
    )


class _Cache(caching.FunctionCache):
    _impl_class = _Places

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        # numba looks only at the kernel's own file, and would keep code whose callee has changed elsewhere.
        self._cache_file._source_stamp = (self._cache_file._source_stamp, _source_digest())

    def save_overload(self, sig: object, data: object) -> None:
        with suppress(OSError):  # A full disk is no reason to stop an analysis.
            super().save_overload(sig, data)


class _Code(codegen.JITCodeLibrary):
    """A kernel's code. It is optimised once, whole, but for the long wrapper that unpacks its arguments."""

    marks: tuple[str, ...] = ()

    def add_ir_module(self, ir_module: ir.Module) -> None:
        for function in (each for each in ir_module.functions if not each.is_declaration):
            for mark in ("optnone", "noinline") if function.name.startswith("_ZN7cpython") else self.marks:
                set.add(function.attributes, mark)  # llvmlite's own `add` knows none of those in quotes.
        super().add_ir_module(ir_module)

    def _optimize_functions(self, ll_module: Any) -> None:
        ll_module.data_layout = self._codegen._data_layout


class _Piece(_Code):
    """A helper's code, which exists only to be linked into kernels."""

    # Most of its loops make a few turns. Unrolling slows them and the compiler, and so does a call of `memset`.
    marks = ("optsize", '"no-builtins"')

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


@cache
def _announce() -> None:
    """Through `logging`, which writes to stderr unless it is told otherwise."""
    logging.getLogger("longstab").warning(
        "longstab is compiling, which takes some seconds once for each kind of model."
    )


class _KernelCompiler(Compiler):
    def compile_extra(self, func: Callable[..., Any]) -> Any:
        _announce()
        self.state.library = _Code(self.state.targetctx.codegen(), func.__qualname__)
        self.state.library.enable_object_caching()
        collecting = gc.isenabled()
        gc.disable()  # The compiler makes millions of objects, and looking through them takes an eighth of its time.
        try:
            return super().compile_extra(func)
        finally:
            if collecting:
                gc.enable()


def kernel(function: Function) -> Function:
    """Compile a function that Python calls."""
    dispatcher = numba.njit(**OPTIONS, pipeline_class=_KernelCompiler)(function)
    with suppress(RuntimeError):  # No folder is writable: compile in each process.
        dispatcher._cache = _Cache(function)
    return cast(Function, dispatcher)


@cache
def _piece(function: Callable[..., Any], arguments: tuple[Any, ...], inline: bool) -> Any:
    flags: Any = compiler.Flags()
    target = cpu_target.target_context
    cpu_target.options.parse_as_flags(flags, OPTIONS | {"no_cpython_wrapper": True, "forceinline": inline})
    flags.enable_pyobject, flags.no_compile = False, True
    library = _Piece(target.codegen(), function.__qualname__)
    typing = cpu_target.typing_context
    return compiler.compile_extra(typing, target, function, arguments, None, flags, {}, library, Compiler)


def _define(name: Callable[..., Any], choose: Callable[..., Any], inline: bool) -> None:
    """Make a call of `name` inside kernels run the function that `choose` gives for the types of its arguments.

    numba's own ways compile a function again for each literal and each kind of caller, and each to machine code.
    """

    class Template(AbstractTemplate):
        key = name

        def generic(self, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
            arguments = tuple(map(types.unliteral, arguments))
            return _piece(choose(*arguments), arguments, inline).signature

    infer_global(name, types.Function(Template))

    @lower_builtin(name, types.VarArg(types.Any))
    def call(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        piece = _piece(choose(*signature.args), signature.args, inline)
        context.add_linking_libs([piece.library])
        return context.call_internal(builder, piece.fndesc, signature, values)


def helper(function: Function) -> Function:
    """A function that only kernels call, with all its arguments by position. It cannot return an array."""
    _define(function, lambda *_: function, inline=False)
    return function


def inlined(function: Function) -> Function:
    """A helper that becomes part of its caller, as methods do."""
    _define(function, lambda *_: function, inline=True)
    return function


@cache
def _methods(generic: Callable[..., Any]) -> dict[type, Callable[..., Any]]:
    methods: dict[type, Callable[..., Any]] = {}
    _define(generic, lambda owner, *_: methods[owner.instance_class], inline=True)
    return methods


def method(generic: Callable[..., Any], *owners: type) -> Callable[[Function], Function]:
    """Make a function what `generic` means, inside kernels, when its first argument is one of these named tuples.

    A kernel is compiled for each kind of tuple when it first meets one, so a model that is not used costs no time.
    """

    def register(function: Function) -> Function:
        _methods(generic).update(dict.fromkeys(owners, function))
        return function

    return register
