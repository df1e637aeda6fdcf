"""The decorators that compile kernels with numba, and the cache that keeps their machine code.

=========  ================================================================================
`kernel`   a function that Python calls
`helper`   a function that only compiled code calls
`inlined`  a helper that becomes part of its caller
`method`   an inlined helper that is chosen by the type of its first argument
=========  ================================================================================

Compiled code is serial, releases the GIL and allocates nothing: callers hand in the results and the scratch space.
numba can therefore leave out reference counting (the option ``_nrt``), which is slow to compile and to run.
"""

from __future__ import annotations

import gc
import hashlib
import inspect
import logging
import pickle
import shutil
from collections.abc import Callable
from contextlib import suppress
from functools import cache, wraps
from pathlib import Path
from typing import Any, TypeVar, cast
from weakref import WeakSet

import llvmlite
import numba
import platformdirs
from numba.core import event
from numba.extending import overload

from longstab._files import check_writable

Function = TypeVar("Function", bound=Callable[..., Any])

config: Any = numba.config  # Its settings are made at run time, where a type checker cannot see them.

if config.DISABLE_JIT:
    raise ImportError(
        "longstab cannot run with NUMBA_DISABLE_JIT set: its kernels use vector instructions that only the compiler "
        "has. Unset it, or set it to 0."
    )

OPTIONS: Any = {"nogil": True, "error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}
KERNELS = Path(__file__).parent
# What numba raises when it cannot write a cache file, or finds one cut short. Kernels raise none of these.
CACHE_ERRORS = (OSError, EOFError, pickle.UnpicklingError)


def kernel(function: Function) -> Function:
    """Compile a function that Python calls, on its first call with each combination of types.

    It takes its arguments by position. It can call helpers from this folder and from its own file, but no kernel.
    """
    compiled, folder = _cached(function) or (numba.njit(**OPTIONS)(function), None)
    _listener.kernels.add(compiled)
    if folder is None:
        return cast(Function, compiled)

    @wraps(function)
    def call(*arguments: Any) -> Any:
        # A damaged file may be followed by a failed write. After that, the code is in memory and the call succeeds.
        for _ in range(3):
            try:
                return compiled(*arguments)
            except CACHE_ERRORS as error:
                # numba writes its index before the code, so the index may now point to the wrong file.
                shutil.rmtree(folder, ignore_errors=True)
                cause = error
        raise OSError(f"longstab cannot use its compiled code ({cause!r}). Delete the folder {folder}.") from cause

    return cast(Function, call)


def helper(function: Function) -> Function:
    """Let compiled code call a function, with its arguments by position. It cannot return an array."""
    _register(function, lambda *_: function, inline=False)
    return function


def inlined(function: Function) -> Function:
    """A helper that becomes part of its caller.

    Its machine code is made again for each function above it, so a long chain of these is slow to compile.
    """
    _register(function, lambda *_: function, inline=True)
    return function


def method(generic: Callable[..., Any], *owners: type) -> Callable[[Function], Function]:
    """Make a function what `generic` means in compiled code, when its first argument is one of these named tuples.

    A kernel is compiled for each kind of tuple when it first meets one, so a model that is not used costs no time.
    """

    def register(function: Function) -> Function:
        _methods(generic).update(dict.fromkeys(owners, function))
        return function

    return register


@cache
def _methods(generic: Callable[..., Any]) -> dict[type, Callable[..., Any]]:
    """The table of a generic function's methods, by class of named tuple."""
    methods: dict[type, Callable[..., Any]] = {}
    _register(generic, lambda owner, *_: methods[owner.instance_class], inline=True)
    return methods


def _register(name: Callable[..., Any], choose: Callable[..., Any], inline: bool) -> None:
    """Make a call of `name` in compiled code run the function that `choose` returns for the types of its arguments."""
    overload(name, jit_options=OPTIONS | {"forceinline": inline}, strict=False)(choose)


def _cached(function: Callable[..., Any]) -> tuple[Any, Path] | None:
    """The function with a cache in the first place that can be written, and that cache's folder. None if there is none.

    numba would choose a folder itself, but it looks for changes only in the kernel's own file, and reuses the names of
    outdated files. In a folder that is named after all the sources, there is no outdated code to load.
    """
    chosen_by_user = config.CACHE_DIR
    for place in filter(None, [chosen_by_user, KERNELS / "__pycache__", platformdirs.user_cache_dir("longstab")]):
        try:
            with suppress(OSError, RuntimeError):
                folder = Path(place, _digest(inspect.getfile(function))).absolute()
                folder.mkdir(parents=True, exist_ok=True)
                check_writable(folder)  # numba's own check uses `tempfile`, which on Windows hangs if it is refused.
                config.CACHE_DIR = str(folder)
                compiled = numba.njit(**OPTIONS, cache=True)(function)
                if Path(compiled.stats.cache_path).is_relative_to(folder):
                    return compiled, folder
        finally:
            config.CACHE_DIR = chosen_by_user
    return None


@cache
def _digest(file: str) -> str:
    """A name that changes with anything that the machine code of this file's kernels depends on."""
    digest = hashlib.sha256(f"{numba.__version__} {llvmlite.__version__} {config.BOUNDSCHECK}".encode())
    for path in sorted({*KERNELS.glob("*.py"), Path(file)}):
        digest.update(path.read_bytes())
    return digest.hexdigest()[:16]


class _CompileListener(event.Listener):
    """Says once that kernels are compiling, and pauses the garbage collector while they do.

    The compiler makes millions of objects, and looking through them would take an eighth of its time.
    """

    def __init__(self) -> None:
        self.kernels: WeakSet[Any] = WeakSet()
        self.has_announced = self.was_collecting = False

    def on_start(self, event: Any) -> None:
        if event.data["dispatcher"] not in self.kernels:
            return
        if not self.has_announced:
            message = "longstab is compiling, which takes some seconds once for each kind of model."
            logging.getLogger("longstab").warning(message)
            self.has_announced = True
        self.was_collecting = gc.isenabled()
        gc.disable()

    def on_end(self, event: Any) -> None:
        if event.data["dispatcher"] in self.kernels and self.was_collecting:
            gc.enable()


_listener = _CompileListener()
event.register("numba:compile", _listener)
