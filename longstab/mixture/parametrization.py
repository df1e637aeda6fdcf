"""Local coordinates for a model's free parameters, in which its likelihood can be differentiated."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from longstab._typing import Floats
from longstab.parameters import Parameters


class Parametrization(NamedTuple):
    """`move` takes ``steps[batch, size]`` to the arrays that they change, and zeros to the fit itself.

    A step of 1 should be about what one subject could detect, and no step may leave the model's constraints.
    """

    size: int
    move: Callable[[Floats], Parameters]
    # For a likelihood that is too rough for second differences: sets of arrays, under each of which it is smooth and
    # may be nearly the same. The cheapest comes first.
    smoothers: Sequence[Parameters] = ()


def joined(*parametrizations: Parametrization) -> Parametrization:
    """Coordinates for all these arrays at once."""
    ends = np.cumsum([parametrization.size for parametrization in parametrizations])

    def move(steps: Floats) -> Parameters:
        each = zip(parametrizations, np.split(steps, ends[:-1], axis=1), strict=True)
        return {name: values for parametrization, own in each for name, values in parametrization.move(own).items()}

    return Parametrization(int(ends[-1]), move, [own for each in parametrizations for own in each.smoothers])
