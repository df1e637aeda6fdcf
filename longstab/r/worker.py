"""A process that holds R. It reads pickled calls of the functions in ``bridge.R``, and writes their results.

It is run as a file, so that it imports nothing of longstab.
"""

from __future__ import annotations

import os
import pickle
import sys
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any


@cache
def _r() -> Any:
    from rpy2 import rinterface
    from rpy2.rinterface_lib import callbacks

    callbacks.consolewrite_warnerror = lambda text: None  # Errors come back as exceptions.
    rinterface.initr()
    for name in "fit_mclust.R", "bridge.R":
        rinterface.baseenv["source"](str(Path(__file__).with_name(name)))
    return rinterface


def _to_r(value: Any) -> Any:
    import numpy as np

    r = _r()
    if value is None:
        return r.NULL
    if isinstance(value, dict):
        named = r.ListSexpVector([_to_r(item) for item in value.values()])
        named.names = r.StrSexpVector(list(value))
        return named
    array = np.asarray(value)
    if array.dtype.kind == "U":
        return r.StrSexpVector(array.ravel().tolist())
    vector = r.FloatSexpVector(array.astype(float).ravel("F"))
    return r.baseenv["array"](vector, r.IntSexpVector(array.shape)) if array.ndim > 1 else vector


def _from_r(value: Any) -> Any:
    import numpy as np

    r = _r()
    if isinstance(value, r.ListSexpVector):
        return dict(zip(value.names, map(_from_r, value), strict=True))
    if isinstance(value, r.StrSexpVector):
        return list(value)
    return None if value.typeof == r.RTYPES.NILSXP else np.array(value)


def _answer(package: str, function: str, arguments: dict[str, Any]) -> Any:
    try:
        _r().globalenv["attach_quietly"](package)
    except Exception as error:  # An rpy2 that does not fit its R raises cffi's own error.
        return ImportError(str(error).strip())
    try:
        return _from_r(_r().globalenv[function](**{name: _to_r(value) for name, value in arguments.items()}))
    except _r().embedded.RRuntimeError as error:
        return ValueError(f"{package} stopped: {str(error).strip()}")


def main() -> None:
    with suppress(EOFError, BrokenPipeError), os.fdopen(os.dup(1), "wb") as answers:
        os.dup2(2, 1)  # What R prints must not get among the answers.
        # R goes before NumPy, which would load a C++ library that is too old for conda's R. `_answer` reports errors.
        with suppress(Exception):
            _r()
        while request := pickle.load(sys.stdin.buffer):
            pickle.dump(_answer(*request), answers)
            answers.flush()


if __name__ == "__main__":
    main()
