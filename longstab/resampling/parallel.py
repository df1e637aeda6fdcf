"""Run tasks on threads, or on whichever backend joblib has been given."""

from __future__ import annotations

import sys
import warnings
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from numbers import Integral
from typing import Any, TypeVar

from joblib import Parallel, delayed, effective_n_jobs
from joblib.parallel import get_active_backend
from threadpoolctl import ThreadpoolController
from tqdm import tqdm

Task = TypeVar("Task")
Result = TypeVar("Result")


@lru_cache(1)
def _thread_pools(n_modules: int) -> ThreadpoolController:
    """The search for BLAS and OpenMP libraries takes as long as several fits. Only an import can add to them."""
    return ThreadpoolController()


def _on_one_thread(function: Callable[[Task], Result], task: Task) -> Result:
    """OpenMP's limit belongs to the thread that set it, so the caller's does not reach the pool."""
    with _thread_pools(len(sys.modules)).select(user_api="openmp").limit(limits=1):
        return function(task)


def _shipped(function: Any) -> Any:
    """On Dask, the function and the data that it holds as a future, which each worker fetches once.

    Scattered data would be lost with the worker that held them. The scheduler can compute a future again.
    """
    client = getattr(get_active_backend(prefer="threads")[0], "client", None)
    return function if client is None else client.submit(lambda: function, pure=False)


def _in_parallel(function: Callable[[Task], Result], tasks: list[Task], n_jobs: int) -> Iterator[Result]:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sending large graph")
        warnings.filterwarnings("ignore", r"\d+ tasks", module="joblib")  # After Ctrl-C, it lists what was cancelled.
        shipped, pool = _shipped(function), Parallel(n_jobs, prefer="threads", return_as="generator", batch_size=1)
        yield from pool(delayed(_on_one_thread)(shipped, task) for task in tasks)


def map_tasks(
    function: Callable[[Task], Result], tasks: Iterable[Task], n_jobs: int | None = None, progress: bool | None = None
) -> Iterator[Result]:
    """The function's results, in order, as they come. Bind large arguments to it with `functools.partial`.

    By default it uses the `n_jobs` of `joblib.parallel_config`, or else all cores, and shows a progress bar after two
    seconds in a terminal or a notebook.
    """
    if n_jobs is not None and (not isinstance(n_jobs, Integral) or n_jobs == 0):
        raise ValueError(f"n_jobs must be a number of threads, or None or -1 for all cores, not {n_jobs!r}.")
    tasks = list(tasks)
    # Given a preference for threads, joblib would answer 1 whatever was configured.
    n_jobs = n_jobs or get_active_backend(prefer=None, require=None)[1] or -1
    shown = "ipykernel" in sys.modules or bool(sys.stderr and sys.stderr.isatty()) if progress is None else progress
    bar_format = "longstab {percentage:3.0f}%|{bar}| {elapsed}<{remaining}"
    # Under Dask, joblib would send even one job to the cluster, also from inside a task.
    serial = n_jobs == 1 or effective_n_jobs(n_jobs) == 1
    results = map(function, tasks) if serial else _in_parallel(function, tasks, n_jobs)
    with _thread_pools(len(sys.modules)).limit(limits=1):
        delay = 0 if progress else 2
        yield from tqdm(results, total=len(tasks), disable=not shown, delay=delay, leave=False, bar_format=bar_format)
