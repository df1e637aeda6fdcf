"""Features that stand for no curve, as an outside transformer's and warped distances do."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from longstab._typing import Floats
from longstab.representations.features import Axes, Curveset, Named


def curveless_axes(names: Sequence[str], source: Axes, unit: float = 1.0) -> Axes:
    """A cluster's curve is then its members' mean in the coordinates of `source`."""
    d = len(names)

    def curves(times: Floats) -> Curveset:
        blank = np.full((1, d, *times.shape), np.nan)
        return Curveset(blank[:, 0], blank)

    named = Named(tuple(names), unit * np.eye(d)[None], np.zeros((1, 1, d)))
    return Axes(named, named, curves, source.grid, source.source or source, moves=True)
