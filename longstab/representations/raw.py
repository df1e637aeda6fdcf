"""The values themselves, on the grid that all subjects share."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from longstab._typing import Floats
from longstab.parameters import Parameters
from longstab.representations.base import Representation
from longstab.representations.encoder import Encoder
from longstab.representations.features import Axes, Curveset, Named, interpolated
from longstab.representations.scale import Scale
from longstab.representations.visits import Visits


@dataclass(frozen=True, eq=False)
class Values(Encoder):
    scale: Scale
    times: Floats  # The common grid.
    time: str  # The user's name for it.

    def check(self, visits: Visits) -> None:
        if not (complete := visits.complete(self.times)).all():
            raise ValueError(
                f"The representation 'raw' needs every subject to be seen once at each of the same times, but this "
                f"panel is ragged: {np.count_nonzero(~complete):,} subjects do not have exactly one value of "
                f"{visits.name!r} at each of the {len(self.times):,} times. Use 'bspline', 'fpca', 'ols' or 'mixed', "
                "which take any visits, or keep only the complete subjects."
            )

    def transform(self, parameters: Parameters, visits: Visits) -> Floats:
        def compute() -> Floats:
            self.check(visits)
            return visits.table(self.scale.standard(visits), self.times) / np.sqrt(len(self.times))

        return visits.remember(self.key, compute)

    def axes(self, parameters: Parameters) -> Axes:
        m, mean = len(self.times), self.scale.mean
        units = self.scale.sd * (np.eye(m)[None] * np.sqrt(m))

        def curves(times: Floats) -> Curveset:
            return Curveset(np.full((1, *times.shape), mean), interpolated(self.times, units, times[0])[:, :, None])

        named = Named(tuple(f"{self.time}={time:.12g}" for time in self.times), units, np.full((1, 1, m), mean))
        return Axes(named, named, curves, self.scale.grid[None])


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

    def learn(self, visits: Visits, scale: Scale) -> Values:
        values = Values(scale, visits.seen, visits.schema.time)
        values.check(visits)
        return values
