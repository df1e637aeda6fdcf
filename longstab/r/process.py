"""Call R from any thread. R allows only its main thread, so each caller borrows a child process that holds one.

That also leaves alone the seed, options and attached packages of an R that the user has running.
"""

from __future__ import annotations

import atexit
import os
import pickle
import subprocess
import sys
from collections import defaultdict
from contextlib import suppress
from pathlib import Path
from typing import Any

INSTALL = """longstab.r needs R, an rpy2 that fits that R, and for the cross-checks mclust and lme4. These work:
  Debian 12 (R 4.2):    apt install r-base-core r-cran-mclust r-cran-lme4; pip install rpy2==3.5.17
  conda-forge (R 4.5):  conda install -c conda-forge r-base r-mclust r-lme4; pip install 'longstab[r]'
R must be on the PATH, or named by R_HOME. In an R that you have, run install.packages(c("mclust", "lme4"))."""

LARGEST_INTEGER = 2**31 - 1
OWN_CODE = "clustered_by"  # The function of ``bridge.R`` that runs a user's code.

# By the id of the owning process, since a fork must not write to its parent's pipes, and by whether they run users'
# code, whose packages and options must not reach a cross-check.
_idle: defaultdict[tuple[int, bool], list[subprocess.Popen[bytes]]] = defaultdict(list)


def _borrow(own_code: bool = False) -> subprocess.Popen[bytes]:
    with suppress(IndexError):
        return _idle[os.getpid(), own_code].pop()
    script = Path(__file__).absolute().with_name("worker.py")
    environment = os.environ | dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"], "1")
    return subprocess.Popen(
        [sys.executable, "-P", script],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        # R runs the .RData, .Rprofile and .Renviron of the folder that it starts in. Its options cannot prevent that:
        # rpy2 also starts an Rscript of its own, and on Windows always restores the workspace.
        cwd=script.parent,
        env=environment | {"R_PROFILE_USER": os.devnull, "PWD": str(script.parent)},
        # In a session of its own, or on Windows a process group, an idle worker outlives a Ctrl-C.
        start_new_session=True,
        creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
    )


def _stop(worker: subprocess.Popen[bytes]) -> None:
    with suppress(OSError), worker:
        worker.terminate()


@atexit.register
def close() -> None:
    """Ask the idle workers to end, so that R tidies up. Closing a pipe would not do, since a fork may hold it too."""
    for own_code in False, True:
        for worker in _idle.pop((os.getpid(), own_code), []):
            worker.communicate(pickle.dumps(None))


def call(package: str, function: str, **arguments: Any) -> Any:
    """Attach a package and run a function of ``bridge.R``. Numbers, arrays, strings and dicts go in as R objects.

    A named list comes back as a dict, NULL as None, strings as a list, and numbers as an array.
    """
    try:
        import rpy2  # noqa: F401  (this does not start R)
    except ImportError as error:
        raise ImportError(f"{INSTALL}\nHere: {error}") from None
    worker = _borrow(function == OWN_CODE)
    assert worker.stdin
    assert worker.stdout
    try:
        pickle.dump((package, function, arguments), worker.stdin)
        worker.stdin.flush()
        answer = pickle.load(worker.stdout)
    except (EOFError, OSError):  # On Windows, a broken pipe is an invalid argument.
        _stop(worker)
        raise RuntimeError(f"R ended while running {package}, with the exit code {worker.returncode}.") from None
    except BaseException:
        _stop(worker)
        raise
    if isinstance(answer, ImportError):
        _stop(worker)
        raise ImportError(f"{INSTALL}\nHere: {answer}")
    _idle[os.getpid(), function == OWN_CODE].append(worker)
    if isinstance(answer, Exception):
        raise answer
    return answer


def versions(package: str) -> dict[str, str]:
    """Of R and one of its packages. Raises ImportError, with what to install, if either is missing."""
    try:
        return dict(zip(("R", package), call(package, "versions", name=package), strict=True))
    except RuntimeError as error:  # An rpy2 that was built for another R dies as it starts.
        raise ImportError(f"{INSTALL}\nHere: {error}") from None
