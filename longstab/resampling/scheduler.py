"""The one loop over pieces of work: it spreads them over threads, and saves and resumes them."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Callable, Generator, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any, TypeVar

import numpy as np

from longstab._typing import Seed
from longstab.resampling.checkpoint import Checkpoint
from longstab.resampling.parallel import map_tasks
from longstab.resampling.streams import Entropy, entropy_of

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
