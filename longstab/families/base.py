"""What a family says of its outcome. Its log-density is in `kernels.families`."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar, NamedTuple, Self

import numpy as np

from longstab._typing import Bools, Floats, Ints
from longstab.panel.columns import listed, shown
from longstab.panel.model import Curves
from longstab.specs import Spec

NODES, WEIGHTS = np.polynomial.hermite_e.hermegauss(31)
WEIGHTS = WEIGHTS / WEIGHTS.sum()
SATURATED = 8.0  # On a log scale, this far out a curve stands for "never".


class Extra(NamedTuple):
    """One of a family's own parameters, on the scale on which it is fitted. One without a `term` is fixed."""

    term: str | None
    start: float
    low: float
    high: float
    logged: bool = False
    part: str = "family"
    rises: bool = False  # It must exceed the one before.

    @classmethod
    def fixed(cls, value: float) -> Extra:
        return cls(None, value, value, value)


class Coded(NamedTuple):
    """Values as the kernel takes them."""

    y: Floats  # fit, row
    level: Ints  # fit, row
    values: Floats  # level: what the family is told of it
    extras: Ints  # level, 2: which of the family's parameters are its a and b


def normal_mean(function: Callable[[Floats], Floats], mean: Floats, variance: Floats) -> Floats:
    """The mean of a function of a normal variable."""
    return function(mean[..., None] + np.sqrt(variance)[..., None] * NODES) @ WEIGHTS


@dataclass(frozen=True)
class Family(Spec):
    """With whatever it has learnt of the outcome's support.

    Methods that take ``extras[parameter, ...]`` broadcast each parameter against the curves.
    """

    code: ClassVar[int]  # In `kernels.families`.
    from_sums: ClassVar[bool] = False  # It is normal on its link's scale, so a model needs only each subject's sums.
    has_density: ClassVar[bool] = False  # Its curves are in the units of its working values.
    has_link: ClassVar[bool] = True
    n_learnt: ClassVar[int] = 0  # Parameters that it has fitted once, on the full sample.

    @classmethod
    def of(cls, curves: Curves, name: str, covariates: Floats | None = None) -> Self:
        """For an outcome of which the fitted subjects have these values, and these ``covariates[row, column]``."""
        return cls()

    def allows(self, y: Floats) -> Bools:
        return np.ones(y.shape, bool)

    def check(self, y: Floats, name: str) -> None:
        if not (allowed := self.allows(y)).all():
            raise ValueError(
                f"The outcome {shown(name)} is modelled as {self.describe()}, which cannot give the values "
                f"{listed(np.unique(y[~allowed]).tolist(), 3)}. Recode them, or choose another family."
            )

    def offset(self, curves: Curves) -> Floats | float:
        """What each row adds to its curve."""
        return 0.0

    def working(self, y: Floats) -> Floats:
        """Each value by itself, roughly on the link's scale. Features, principal components and starts are of these."""
        return y

    def inverse(self, working: Floats) -> Floats:
        """The values that a curve through working values stands for."""
        return working

    def log_constant(self, y: Floats) -> Floats | None:
        """Each value's part of the log-density that no parameter changes, such as a link's Jacobian."""
        return None

    def extras(self, noise: float) -> list[Extra]:
        """`noise` is about the SD of the working values around a subject's curve."""
        return []

    def coded(self, y: Floats) -> Coded:
        return Coded(self.working(y), np.zeros(y.shape, int), np.zeros(1), np.zeros((1, 2), int))

    def mean(self, eta: Floats, variance: Floats, extras: Floats) -> Floats:
        """Of the outcome, over subjects whose curves have this mean and variance on the link's scale."""
        return eta

    def interval(self, mean: Floats, reach: Floats) -> tuple[Floats, Floats]:
        """`mean` ± `reach`, bent so as to stay among the possible values."""
        return mean - reach, mean + reach

    def saturated(self, eta: Floats, extras: Floats) -> Bools:
        """Where a curve has run so far out that only one value is possible."""
        return np.zeros(eta.shape, bool)

    def sample(self, eta: Floats, extras: Floats, generator: np.random.Generator) -> Floats:
        raise NotImplementedError


def bounded_interval(mean: Floats, reach: Floats, low: float, high: float) -> tuple[Floats, Floats]:
    """An interval that is symmetric in the log odds between the bounds, of which one may be infinite."""
    if np.isinf(low):
        below, above = bounded_interval(-mean, reach, -high, -low)
        return -above, -below
    gap = np.maximum(mean - low, 1e-300)
    room = np.maximum(1 - gap / (high - low), 1e-300)
    factor = np.exp(np.minimum(reach / gap / room, 200))
    below, above = (low + gap * each / (room + (1 - room) * each) for each in (1 / factor, factor))
    return below, above
