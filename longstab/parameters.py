"""A batch of fits as named arrays.

The first axis of each array is the fit, or has length 1 where all fits share the array. In an array whose name begins
with ``class_``, the second is the cluster.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from longstab._typing import Floats, Ints

Parameters = dict[str, NDArray[Any]]
Shapes = dict[str, tuple[int, ...]]

CONVERGED, UNCONVERGED, FAILED = 0, 1, 2  # A fit's status.


def n_fits(parameters: Parameters) -> int:
    return max(map(len, parameters.values()), default=1)


def take(parameters: Parameters, fits: Ints | slice | list[int]) -> Parameters:
    """Some fits of the batch."""
    return {name: values if len(values) == 1 else values[fits] for name, values in parameters.items()}


def renumbered(parameters: Parameters, former: Ints) -> Parameters:
    """The same fits, in which cluster c is the one that had the number ``former[fit, c]``."""
    fits = np.arange(len(former))[:, None]
    return {
        name: values[fits % len(values), former] if name.startswith("class_") else values
        for name, values in parameters.items()
    }


def prefixed(prefix: str, parameters: Parameters) -> Parameters:
    return {prefix + name: values for name, values in parameters.items()}


def within(prefix: str, parameters: Parameters) -> Parameters:
    """Those that were `prefixed` so, under their own names again."""
    return {name.removeprefix(prefix): values for name, values in parameters.items() if name.startswith(prefix)}


@dataclass(frozen=True)
class Layout:
    """How one fit's arrays lie end to end in a row of numbers."""

    shapes: Shapes

    @classmethod
    def of(cls, parameters: Parameters) -> Layout:
        return cls({name: values.shape[1:] for name, values in parameters.items()})

    @cached_property
    def size(self) -> int:
        return sum(map(math.prod, self.shapes.values()))

    @cached_property
    def _places(self) -> list[tuple[str, slice, tuple[int, ...]]]:
        ends = pairwise(accumulate(map(math.prod, self.shapes.values()), initial=0))
        return [(name, slice(*own), shape) for (name, shape), own in zip(self.shapes.items(), ends, strict=True)]

    def unpack(self, rows: Floats) -> Parameters:
        """Views of ``rows[..., number]``."""
        batch = rows.shape[:-1]
        return {name: rows[..., place].reshape(batch + shape) for name, place, shape in self._places}

    def pack(self, parameters: Parameters, *batch: int) -> Floats:
        """Rows ``[*batch, number]``. An array is repeated where it is shared."""
        rows = np.empty((*batch, self.size))
        for name, view in self.unpack(rows).items():
            view[...] = parameters[name]
        return rows
