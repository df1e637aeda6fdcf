"""How kernels are compiled: serial, without the GIL, and cached on disk where that is possible.

Kernels allocate nothing. Their callers hand them results and scratch space, which lets numba leave out reference
counting: that halves the compile time and keeps atomic operations out of the inner loops.
"""

from __future__ import annotations

import hashlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from llvmlite import ir
from numba.core import caching, codegen, compiler
from numba.extending import overload

from longstab._files import check_writable

if numba.config.DISABLE_JIT:  # type: ignore[attr-defined]
    raise ImportError(
        "longstab cannot run with NUMBA_DISABLE_JIT set: its kernels use vector instructions that only the compiler "
        "has. Unset it, or set it to 0."
    )

Function = TypeVar("Function", bound=Callable[..., Any])

# A function inherits its first caller's `forceinline` unless it has its own.
OPTIONS: Any = {"nogil": True, "error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True, "forceinline": False}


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


class _Compact(codegen.JITCodeLibrary):
    """Code whose loops LLVM leaves as they are. Most make a few turns, so unrolling slows them and the compiler."""

    def add_ir_module(self, ir_module: ir.Module) -> None:
        for function in ir_module.functions:
            if not function.is_declaration:
                function.attributes.add("optsize")
        super().add_ir_module(ir_module)


class _CompactCompiler(compiler.Compiler):
    def compile_extra(self, func: Callable[..., Any]) -> Any:
        self.state.library = _Compact(self.state.targetctx.codegen(), func.__qualname__)
        return super().compile_extra(func)


INNER: Any = OPTIONS | {"no_cpython_wrapper": True, "pipeline_class": _CompactCompiler}


def kernel(function: Function) -> Function:
    """Compile a function that Python calls."""
    dispatcher = numba.njit(**OPTIONS)(function)
    with suppress(RuntimeError):  # No folder is writable: compile in each process.
        dispatcher._cache = _Cache(function)
    return cast(Function, dispatcher)


def helper(function: Function) -> Function:
    """Compile a function that only kernels call."""
    return cast(Function, numba.njit(**INNER)(function))


def inlined(function: Function) -> Function:
    """A long helper with one caller. As part of that caller it is compiled once, not twice."""
    return cast(Function, numba.njit(inline="always")(function))


def method(generic: Callable[..., Any], *owners: type) -> Callable[[Function], Function]:
    """Make a function what `generic` means, inside kernels, when its first argument is one of these named tuples.

    A kernel is compiled for each kind of tuple when it first meets one, so a model that is not used costs no time.
    """

    def register(function: Function) -> Function:
        # A call would copy every field of the tuple, which costs as much as the work on a block of subjects.
        @overload(generic, jit_options=INNER | {"forceinline": True}, strict=False)
        def choose(owner: Any, *others: Any) -> Any:
            return function if getattr(owner, "instance_class", None) in owners else None

        return function

    return register
