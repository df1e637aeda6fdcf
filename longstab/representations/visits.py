"""One outcome's rows as representations see them: indexed by their distinct times, with a batch of values."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import repeat
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from longstab._typing import Bools, Floats, Ints
from longstab.families import Family, Normal
from longstab.panel.model import TIME_TOLERANCE, Curves, Panel, Schema

Result = TypeVar("Result")


@dataclass(frozen=True, eq=False)
class Visits:
    """One outcome's rows for all subjects, with a cache of what has been computed from them.

    Ranges and scales come from the `fitted` subjects alone, so that an outlier changes nothing.
    """

    curves: Curves
    name: str
    schema: Schema
    ids: pd.Index  # subject
    fitted: Bools  # subject
    weights: Floats  # subject: survey weights with mean 1 among the fitted, and 0 for the others
    times: Floats  # The distinct times, sorted.
    index: Ints  # row: its place in `times`
    mass: Ints  # time: the number of fitted subjects' rows
    y: Floats  # fit or 1, row
    family: Family = field(default_factory=Normal)  # What representations will learn to take the values as.
    original: Visits | None = None  # With the observed values, if `y` holds others.
    explained: Floats | None = None  # fit or 1, row: what covariates add to the values, once those are reshaped
    _memory: dict[Hashable, Any] = field(default_factory=dict)

    @property
    def observed(self) -> Visits:
        return self.original or self

    def with_values(self, y: Floats) -> Visits:
        """The same visits, with ``y[fit, row]`` in place of the observed values."""
        return replace(self, y=y, original=self.observed, _memory={})

    def less(self, explained: Floats) -> Visits:
        """The same visits, with ``explained[fit, row]`` to be taken off their values."""
        return replace(self, explained=explained, original=self.observed, _memory={})

    def remember(self, key: Hashable, compute: Callable[[], Result]) -> Result:
        """``compute()``, cached under `key`, for work on these values that several fits or representations need."""
        if key not in self._memory:
            self._memory[key] = compute()
        return self._memory[key]

    def __getstate__(self) -> dict[str, Any]:
        """Leave out the cache, which one thread of a Dask worker may add to while another sends the data on."""
        return vars(self) | {"_memory": {}}

    @property
    def n_subjects(self) -> int:
        return self.curves.n_subjects

    @cached_property
    def seen(self) -> Floats:
        """The distinct times of the fitted subjects."""
        return self.times[self.mass > 0]

    def complete(self, grid: Floats) -> Bools:
        """Which subjects were seen exactly once at each time of the grid, and at no other."""

        def compute() -> Bools:
            complete = self.curves.n_visits == len(grid)
            gaps = np.abs(self.times[self.index[self._rows(complete, len(grid))]] - grid)
            complete[complete] = (gaps <= TIME_TOLERANCE * np.ptp(grid)).all(axis=1)
            return complete

        return self.observed.remember(("complete", grid.tobytes()), compute)

    @property
    def balanced(self) -> bool:
        return bool(self.complete(self.seen)[self.fitted].all())

    def _rows(self, subjects: Bools, count: int) -> Ints:
        return self.curves.offsets[:-1][subjects, None] + np.arange(count)

    def table(self, y: Floats, grid: Floats) -> Floats:
        """``y[fit, row]`` as ``[fit, subject, time of the grid]``, with zeros for subjects that are not `complete`."""
        complete = self.complete(grid)
        if complete.all():
            return y.reshape(len(y), self.n_subjects, -1)
        table = np.zeros((len(y), self.n_subjects, len(grid)))
        table[:, complete] = y[:, self._rows(complete, len(grid))]
        return table

    def subject_means(self, y: Floats) -> Floats:
        """For each row of ``y[fit, row]``, its subject's mean."""
        counts = self.curves.n_visits[self.curves.n_visits > 0]
        return np.repeat(np.add.reduceat(y, np.cumsum(counts) - counts, axis=1) / counts, counts, axis=1)


Data = tuple[Visits, ...]  # By outcome.


def visits_of(panel: Panel, fitted: Bools | None = None, families: Sequence[Family] = ()) -> Data:
    """A panel's outcomes. By default, all subjects are fitted, and all outcomes are normal."""
    fitted = np.ones(panel.n_subjects, bool) if fitted is None else fitted
    weights = 1.0 * fitted
    if panel.weights is not None:
        weights *= panel.weights / panel.weights[fitted].mean()
    outcomes = []
    for curves, name, family in zip(panel.outcomes, panel.schema.y, families or repeat(Normal()), strict=False):
        used = np.repeat(fitted, curves.n_visits)
        times, index = curves.occasions(used) if used.any() else (curves.time, np.arange(len(used)))
        mass = np.bincount(index[used], minlength=len(times))
        outcomes.append(
            Visits(curves, name, panel.schema, panel.ids, fitted, weights, times, index, mass, curves.y[None], family)
        )
    return tuple(outcomes)


def with_values(data: Data, values: Sequence[Floats] | None) -> Data:
    """The same visits with an array ``[fit, row]`` for each outcome in place of the observed values, if given."""
    return data if values is None else tuple(visits.with_values(y) for visits, y in zip(data, values, strict=True))
