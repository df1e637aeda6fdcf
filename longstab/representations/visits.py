"""One outcome as representations see it: free of units, and indexed by its distinct times."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from longstab._typing import Bools, Floats, Ints
from longstab.kernels.sums import reduce
from longstab.models.mixed_fit import MixedFit
from longstab.panel.columns import LARGEST_VALUE, shown
from longstab.panel.model import Curves, Panel, Schema

N_GRID = 41

# Variances of a smaller range vanish when they are multiplied.
SMALLEST_RANGE = 1 / LARGEST_VALUE


@dataclass(frozen=True, eq=False)
class Visits:
    """Ranges and scales come from the `fitted` subjects alone, so that an outlier or a new subject changes nothing."""

    curves: Curves
    name: str
    schema: Schema
    fitted: Bools  # subject
    times: Floats  # The distinct times, sorted.
    index: Ints  # row: its place in `times`
    mass: Ints  # time: rows of fitted subjects
    center: bool = False
    normalize: bool = False

    @cached_property
    def fits(self) -> dict[bytes, MixedFit]:
        """Models that one representation has fitted and another may need. See `population`."""
        return {}

    def __getstate__(self) -> dict[str, Any]:
        """Without `fits`, which one thread of a Dask worker may add to while another sends the data on."""
        return vars(self) | {"fits": {}}

    @cached_property
    def seen(self) -> Floats:
        """The distinct times of the fitted subjects."""
        return self.times[self.mass > 0]

    @property
    def span(self) -> float:
        return float(self.seen[-1] - self.seen[0]) or 1.0

    def position(self, times: Floats) -> Floats:
        """Times on a scale from 0 to 1."""
        return (times - self.seen[0]) / self.span

    @cached_property
    def grid(self) -> Floats:
        """The times at which curves are reported."""
        return np.linspace(self.seen[0], self.seen[-1], N_GRID)

    @cached_property
    def complete(self) -> Bools:
        """Which subjects were seen exactly once at each time in `seen`, and at no other."""
        curves, expected = self.curves, np.flatnonzero(self.mass)
        complete = curves.n_visits == len(expected)
        complete[complete] = (self.index[self.rows(complete)] == expected).all(axis=1)
        return complete

    @property
    def balanced(self) -> bool:
        return bool(self.complete[self.fitted].all())

    def rows(self, complete: Bools) -> Ints:
        return self.curves.offsets[:-1][complete, None] + np.arange(len(self.seen))

    def table(self, y: Floats) -> Floats:
        """``y[fit, row]`` as ``[fit, subject, time in seen]``, with zeros for subjects that are not `complete`."""
        if self.complete.all():
            return y.reshape(len(y), self.curves.n_subjects, -1)
        table = np.zeros((len(y), self.curves.n_subjects, len(self.seen)))
        table[:, self.complete] = y[:, self.rows(self.complete)]
        return table

    def shaped(self, center: bool, normalize: bool) -> Visits:
        """The same visits, for a representation with these options."""
        if (center, normalize) == (self.center, self.normalize):
            return self
        return replace(self, center=center or self.center, normalize=normalize or self.normalize)

    def subject_means(self, y: Floats) -> Floats:
        """For each row of ``y[fit, row]``, its subject's mean."""
        counts = self.curves.n_visits[self.curves.n_visits > 0]
        return np.repeat(np.add.reduceat(y, np.cumsum(counts) - counts, axis=1) / counts, counts, axis=1)

    def values(self, y: Floats | None = None) -> Floats:
        """The observed values, or others in their place, centred and normalised as asked: ``[fit, row]``."""
        original = y = self.curves.y[None] if y is None else y
        if self.center:
            y = y - self.subject_means(y)
        if self.normalize:
            power = self.subject_means(y**2)
            flat = power <= 1e-26 * self.subject_means(original**2)
            y = y / np.sqrt(np.where(flat, np.inf, power))
        return y

    @cached_property
    def spread(self) -> tuple[float, float]:
        """The mean and standard deviation of the fitted subjects' values."""
        y = self.values()[0, np.repeat(self.fitted, self.curves.n_visits)]
        return float(y.mean()), float(y.std()) or 1.0

    @property
    def scale(self) -> float:
        return self.spread[1]

    def standard(self, y: Floats | None = None) -> Floats:
        """`values` less their mean, over their standard deviation."""
        return (self.values(y) - self.spread[0]) / self.scale

    def sums(self, table: Floats, y: Floats) -> Floats:
        """Per-subject sums of ``y[fit, row]`` on the design ``table[fit, time, column]``."""
        return reduce(table, self.index, y, self.curves.offsets, self.center)


def visits_of(panel: Panel, fitted: Bools) -> tuple[Visits, ...]:
    return tuple(
        _visits(curves, name, panel.schema, fitted) for curves, name in zip(panel.outcomes, panel.schema.y, strict=True)
    )


def _check_range(values: Floats, name: str) -> None:
    if 0 < (extent := np.ptp(values)) < SMALLEST_RANGE:
        raise ValueError(
            f"Column {shown(name)} has a range of only {extent:.3g}, below the limit of {SMALLEST_RANGE:g}. "
            "Rescale the column."
        )


def _visits(curves: Curves, name: str, schema: Schema, fitted: Bools) -> Visits:
    used = np.repeat(fitted, curves.n_visits)
    _check_range(curves.y[used], name)
    _check_range(curves.time[used], schema.time)
    times, index = curves.occasions(used)
    return Visits(curves, name, schema, fitted, times, index, np.bincount(index[used], minlength=len(times)))
