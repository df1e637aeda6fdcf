"""The one loop over pieces of work: it spreads them over threads, and saves and resumes them."""

from __future__ import annotations

import hashlib
import os
import sys
import warnings
from collections.abc import Callable, Generator, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import islice
from numbers import Integral
from typing import Any, TypeVar

import numpy as np
from joblib import Parallel, delayed, effective_n_jobs
from joblib.parallel import get_active_backend
from threadpoolctl import ThreadpoolController
from tqdm import tqdm

from longstab._typing import Seed
from longstab.resampling.checkpoint import Checkpoint
from longstab.resampling.streams import Entropy, entropy_of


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


Key = TypeVar("Key")
Task = TypeVar("Task")
Result = TypeVar("Result")
Arrays = dict[str, Any]

# A simulation that decides, from what it has found, how much more to simulate. It yields the tasks that it needs next,
# is sent their arrays, and in the end returns its result.
Plan = Generator[Sequence[Hashable], list[Arrays], Result]


def joined(pieces: Sequence[Arrays]) -> Arrays:
    """The arrays of several tasks, concatenated along their first axes."""
    return {name: np.concatenate([piece[name] for piece in pieces]) for name in pieces[0]}


def _file_name(task: object) -> str:
    return hashlib.sha256(repr(task).encode()).hexdigest()[:20]


@dataclass(frozen=True, eq=False)
class Scheduler:
    """Performs tasks. A task is made of numbers, text and ranges, and with the seed it decides its arrays.

    So no result depends on the number of threads, or on whether a run was resumed.
    """

    seed: Entropy
    n_jobs: int | None = 1
    progress: bool | None = False
    checkpoint: Checkpoint | None = None

    @classmethod
    def start(
        cls,
        rng: Seed,
        n_jobs: int | None,
        progress: bool | None,
        folder: str | os.PathLike[str] | None,
        identity: Callable[[], dict[str, Any]],
    ) -> Scheduler:
        """From the user's options. A checkpoint in `folder` must have this identity, and may supply the seed."""
        if not folder:
            return cls(entropy_of(rng), n_jobs, progress)
        checkpoint = Checkpoint(folder, identity(), rng)
        return cls(checkpoint.seed, n_jobs, progress, checkpoint)

    def map(
        self, perform: Callable[[Task], Arrays], tasks: Sequence[Task], name: Callable[[Task], str] = _file_name
    ) -> Iterator[Arrays]:
        """Each task's arrays, in order. Those that the checkpoint holds under the task's `name` are read from it."""
        checkpoint = self.checkpoint
        if checkpoint is None:
            yield from map_tasks(perform, tasks, self.n_jobs, self.progress)
            return
        is_saved = [name(task) in checkpoint for task in tasks]
        missing = [task for task, saved in zip(tasks, is_saved, strict=True) if not saved]
        fresh = map_tasks(perform, missing, self.n_jobs, self.progress)
        for task, saved in zip(tasks, is_saved, strict=True):
            if not saved:
                checkpoint[name(task)] = next(fresh)
            yield checkpoint[name(task)]
        next(fresh, None)  # To its end, which releases the threads.

    def run(self, perform: Callable[[Any], Arrays], plans: Mapping[Key, Plan[Result]]) -> dict[Key, Result]:
        """Each plan's result. They run side by side, in rounds, until none asks for more tasks."""
        results: dict[Key, Result] = {}
        answers: dict[Key, Any] = dict.fromkeys(plans)
        while answers:
            asked = {}
            for key, pieces in answers.items():
                try:
                    asked[key] = plans[key].send(pieces)
                except StopIteration as end:
                    results[key] = end.value
            tasks = [task for own in asked.values() for task in own]
            done = iter(list(self.map(perform, tasks)) if tasks else [])
            answers = {key: list(islice(done, len(own))) for key, own in asked.items()}
        return {key: results[key] for key in plans}
