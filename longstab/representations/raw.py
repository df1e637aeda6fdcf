"""The values themselves, on the grid that all subjects share."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from longstab._typing import Floats
from longstab.representations.base import Representation
from longstab.representations.features import Curveset, Features
from longstab.representations.visits import Visits


def interpolated(visits: Visits, rows: Floats, times: Floats) -> Floats:
    """``rows[..., time in visits.seen]`` at other times, by straight lines between neighbours."""
    place = np.interp(times, visits.seen, np.arange(len(visits.seen)))
    left, right = np.floor(place).astype(int), np.ceil(place).astype(int)
    return rows[..., left] + (place - left) * (rows[..., right] - rows[..., left])


@dataclass(frozen=True, eq=False)
class Values:
    visits: Visits

    def _features(self, y: Floats | None) -> Features:
        visits, m = self.visits, len(self.visits.seen)
        (mean, scale), identity = visits.spread, np.eye(m)[None] * np.sqrt(m)
        axes = scale * interpolated(visits, identity, visits.grid)[:, :, None]
        return Features(
            values=visits.table(visits.standard(y)) / np.sqrt(m),
            names=tuple(f"{visits.schema.time}={time:.12g}" for time in visits.seen),
            units=scale * identity,
            offset=np.full((1, 1, m), mean),
            curves=Curveset(np.full(axes[:, 0].shape, mean), axes),
            penalised=~visits.complete,
        )

    @cached_property
    def _observed(self) -> Features:
        return self._features(None)

    def features(self, weights: Floats, y: Floats | None = None) -> Features:
        return self._observed if y is None else self._features(y)


@dataclass(frozen=True)
class Raw(Representation):
    """The values on the common grid, or an array's columns as they are: ``"raw"``. It refuses a ragged panel.

    Parameters
    ----------
    center, normalize, feature_weights
        See `longstab.Representation`.

    Examples
    --------
    >>> import longstab
    >>> sleep = longstab.datasets.sleepstudy()
    >>> longstab.represent(sleep, id="subject", time="days", y="reaction", representation=longstab.Raw()).shape
    (18, 10)
    """

    name = "raw"

    def title(self) -> str:
        return "raw values"

    def bind(self, visits: Visits) -> Values:
        if not visits.complete.all():
            raise ValueError(
                f"The representation 'raw' needs every subject to be seen once at each of the same times, but this "
                f"panel is ragged: {np.count_nonzero(~visits.complete):,} subjects do not have exactly one value of "
                f"{visits.name!r} at each of the {len(visits.seen):,} times. Use 'bspline', 'fpca', 'ols' or 'mixed', "
                "which take any visits, or keep only the complete subjects."
            )
        return Values(visits)
