"""Simulations that decide, from what they have found, how much more to simulate."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Callable, Generator, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any, TypeVar

import numpy as np

from longstab._typing import Seed
from longstab.engine import Analysis
from longstab.engine.runner import jobs
from longstab.resampling.checkpoint import Checkpoint
from longstab.resampling.parallel import map_tasks
from longstab.resampling.streams import Entropy, entropy_of
from longstab.results import identity

Key = TypeVar("Key")
Result = TypeVar("Result")
Arrays = dict[str, Any]

# A plan yields the tasks that it needs next, is sent their arrays, and in the end returns its result. A task is made of
# numbers, text and ranges, and with the analysis and the seed it decides its arrays.
Plan = Generator[Sequence[Hashable], list[Arrays], Result]


def joined(pieces: Sequence[Arrays]) -> Arrays:
    return {name: np.concatenate([piece[name] for piece in pieces]) for name in pieces[0]}


@dataclass(frozen=True, eq=False)
class Scheduler:
    """Runs plans side by side. None sees another's tasks, so no result depends on threads or on a resumed run."""

    seed: Entropy
    n_jobs: int | None = 1
    progress: bool | None = False
    checkpoint: Checkpoint | None = None

    @classmethod
    def of(
        cls,
        function: str,
        analysis: Analysis,
        rng: Seed,
        n_jobs: int | None,
        progress: bool | None,
        folder: str | os.PathLike[str] | None,
    ) -> Scheduler:
        checkpoint = Checkpoint(folder, identity(analysis) | {"function": function}, rng) if folder else None
        seed = entropy_of(rng) if checkpoint is None else checkpoint.seed
        return cls(seed, jobs([analysis], n_jobs), progress, checkpoint)

    def run(self, perform: Callable[[Any], Arrays], plans: Mapping[Key, Plan[Result]]) -> dict[Key, Result]:
        """Each plan's result. Rounds of tasks go on until no plan asks for more."""
        wanted: dict[Key, Sequence[Hashable]] = {}
        results: dict[Key, Result] = {}

        def advance(key: Key, pieces: Any) -> None:
            try:
                wanted[key] = plans[key].send(pieces)
            except StopIteration as end:
                results[key] = end.value

        for key in plans:
            advance(key, None)
        while asked := dict(wanted):
            wanted.clear()
            pieces = self._pieces(perform, [task for tasks in asked.values() for task in tasks])
            for key, tasks in asked.items():
                advance(key, list(islice(pieces, len(tasks))))
            next(pieces, None)  # To its end, which releases the threads.
        return {key: results[key] for key in plans}

    def _pieces(self, perform: Callable[[Any], Arrays], tasks: list[Hashable]) -> Iterator[Arrays]:
        if self.checkpoint is None:
            yield from map_tasks(perform, tasks, self.n_jobs, self.progress)
            return
        names = {task: hashlib.sha256(repr(task).encode()).hexdigest()[:20] for task in tasks}
        missing = [task for task in tasks if names[task] not in self.checkpoint]
        for task, piece in zip(missing, map_tasks(perform, missing, self.n_jobs, self.progress), strict=True):
            self.checkpoint[names[task]] = piece
        yield from (self.checkpoint[names[task]] for task in tasks)
