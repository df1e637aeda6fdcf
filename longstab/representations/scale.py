"""Standardises one outcome and its times, so that no result depends on their units."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from longstab._typing import Floats
from longstab.families import Family, Normal
from longstab.kernels.sufficient_statistics import reduce
from longstab.panel.columns import LARGEST_VALUE, shown
from longstab.representations.visits import Visits
from longstab.specs import Learnt

N_GRID = 41
SMALLEST_RANGE = 1 / LARGEST_VALUE  # Variances of a smaller range vanish when they are multiplied.


def _check_range(values: Floats, name: str) -> None:
    if 0 < (extent := np.ptp(values)) < SMALLEST_RANGE:
        raise ValueError(
            f"Column {shown(name)} has a range of only {extent:.3g}, below the limit of {SMALLEST_RANGE:g}. "
            "Rescale the column."
        )


@dataclass(frozen=True, eq=False)
class Scale(Learnt):
    """The fitted subjects' first and last time, and the mean and SD of their `values`.

    `center` takes off each subject's own mean, and `normalize` divides by its own root mean square. The *standard
    values* are what is left, less `mean` and over `sd`.
    """

    center: bool
    normalize: bool
    first: float
    last: float
    mean: float = 0.0
    sd: float = 1.0
    family: Family = field(default_factory=Normal)

    @classmethod
    def of(cls, visits: Visits, center: bool = False, normalize: bool = False) -> Scale:
        def compute() -> Scale:
            used = np.repeat(visits.fitted, visits.curves.n_visits)
            _check_range(visits.curves.y[used], visits.name)
            _check_range(visits.seen, visits.schema.time)
            scale = cls(
                bool(center), bool(normalize), float(visits.seen[0]), float(visits.seen[-1]), family=visits.family
            )
            y = scale.values(visits)[0, used]
            return replace(scale, mean=float(y.mean()), sd=float(y.std()) or 1.0)

        return visits.remember(("scale", center, normalize), compute)

    @property
    def duration(self) -> float:
        return self.last - self.first or 1.0

    @cached_property
    def grid(self) -> Floats:
        """The times at which curves are reported."""
        return np.linspace(self.first, self.last, N_GRID)

    def position(self, times: Floats) -> Floats:
        """Times on a scale from 0 to 1."""
        return (times - self.first) / self.duration

    def values(self, visits: Visits) -> Floats:
        """``[fit, row]``, on the link's scale, centred and normalised as asked."""
        y = linked = visits.y
        if self.family.has_link:
            y = linked = self.family.at_rows(visits.curves).working(y) - self.family.offset(visits.curves)
        if self.center:
            y = y - visits.subject_means(y)
        if self.normalize:
            power = visits.subject_means(y**2)
            flat = power <= 1e-26 * visits.subject_means(linked**2)
            y = y / np.sqrt(np.where(flat, np.inf, power))
        if (explained := visits.explained) is not None:
            y = y - (explained - visits.subject_means(explained) if self.center else explained)
        return y

    def standard(self, visits: Visits) -> Floats:
        """`values` less their mean, over their standard deviation."""
        return (self.values(visits) - self.mean) / self.sd

    def sums(self, visits: Visits, table: Floats, y: Floats) -> Floats:
        """Each subject's sufficient statistics for ``y[fit, row]`` on ``table[fit, distinct time, column]``."""
        return reduce(table, visits.index, y, visits.curves.offsets, self.center)
