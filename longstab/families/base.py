"""What a family says of its outcome. The log-density that fits it is in `kernels.families`."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from scipy.special import log_ndtr

from longstab._typing import Bools, Floats, Ints
from longstab.panel.columns import listed, shown
from longstab.panel.model import Curves
from longstab.specs import Spec

FAMILIES: dict[str, type[Family]] = {}  # By the name that `family=` takes. Each class enters itself.

# An even grid for means over a normal variable. Unlike Gauss and Hermite's nodes, it copes with kinks and steep steps.
GRID = np.linspace(-6, 6, 61)
GRID_WEIGHTS = np.exp(-(GRID**2) / 2) / np.exp(-(GRID**2) / 2).sum()
SATURATED = 8.0  # On a log scale, this far out a curve stands for "never".
LARGEST_LOG = 100.0  # Of any mean, so that a wild curve does not overflow.


class Extra(NamedTuple):
    """One of a family's own parameters, with its start and bounds on the scale on which it is fitted."""

    term: str | None  # Its name among the estimates. One without a name is fixed.
    start: float
    low: float
    high: float
    logged: bool = False  # It is fitted as its logarithm.
    part: str = "family"
    rises: bool = False  # It must exceed the one before.

    @classmethod
    def fixed(cls, value: float) -> Extra:
        return cls(None, value, value, value)


class Coded(NamedTuple):
    """One factor of the rows' likelihood, as the kernel takes it. Most families have only one.

    Rows are sorted into levels, such as an ordinal outcome's grades. A level has a value that the log-density is
    told, and takes two of the family's parameters as its a and b.
    """

    code: int  # Of the log-density, in `kernels.families`.
    y: Floats  # fit, row
    level: Ints | int = 0  # fit, row
    values: Floats = np.zeros(1)  # level
    extras: Ints = np.array([[0, 1]])  # level or 1, 2: the places of a and b among the family's parameters
    present: Bools | bool = True  # fit, row: whether the row has this factor
    origin: float = 0.0  # The log-density gets the linear predictor less this.


def log_normal_between(lower: Floats, upper: Floats) -> Floats:
    """log P(lower < Z ≤ upper) for a standard normal Z. It is taken in the lower tail, where it keeps its digits."""
    is_high = lower > -upper
    far, near = log_ndtr(np.where(is_high, -upper, lower)), log_ndtr(np.where(is_high, -lower, upper))
    return near + np.log(np.maximum(-np.expm1(far - near), 1e-300))


def normal_mean(function: Callable[[Floats], Floats], mean: Floats, variance: Floats) -> Floats:
    """The mean of a function of a normal variable. The function gets its values along a new last axis."""
    return function(np.asarray(mean)[..., None] + np.sqrt(variance)[..., None] * GRID) @ GRID_WEIGHTS


@dataclass(frozen=True)
class Family(Spec):
    """The distribution of an outcome about its curve, with whatever it has learnt of the outcome's support.

    `eta` is the linear predictor: the curve on the link's scale, plus the `offset`. ``extras[parameter, ...]`` are the
    family's own parameters as `extras` lists them, and each broadcasts against `eta`. A subclass needs a `name`, a
    `code` and a `law`. The other methods have defaults that follow from those.
    """

    code: ClassVar[int]  # Of its log-density, in `kernels.families`.
    has_link: ClassVar[bool] = True
    has_noise: ClassVar[bool] = False  # A working value is the curve plus noise, whose scale is the last parameter.
    has_t_noise: ClassVar[bool] = False  # That noise is a t, and not normal. Its first parameter is log df.
    has_unit_noise: ClassVar[bool] = False  # Only a latent noise of SD 1 fixes the scale of curves and parameters.
    has_extra_zeros: ClassVar[bool] = False  # Its first parameter is their log odds, which may follow a curve.
    is_count: ClassVar[bool] = False  # Its values are whole numbers, and its `law` is discrete.
    is_binary: ClassVar[bool] = False
    statistic: ClassVar[str] = "mean"  # What describes a class's members best: "mean" or "median".
    n_learnt: ClassVar[int] = 0  # Parameters that it has fitted once, on the full sample.

    def __init_subclass__(cls, named: bool = True) -> None:
        super().__init_subclass__()
        if named:
            FAMILIES[cls.name] = cls

    @classmethod
    def of(cls, curves: Curves, name: str) -> Self:
        """For an outcome of which the fitted subjects have these values."""
        return cls()

    @classmethod
    def example(cls, curves: Floats, middle: float, noise: float) -> tuple[Family, Floats, list[float]]:
        """For simulation: a family, its `eta` and its parameters, from normal curves that lie about `middle`."""
        return cls(), curves, [extra.start for extra in cls().extras(noise)]

    # Which values the outcome takes.

    @property
    def is_plain(self) -> bool:
        """Whether the values are normal as they are."""
        return False

    @property
    def from_sums(self) -> bool:
        """Whether it is normal on its link's scale, so that a model needs only each subject's sufficient statistics."""
        return False

    @property
    def is_censored(self) -> bool:
        """Whether a value at one of the `bounds` stands for any latent value beyond."""
        return False

    @property
    def bounds(self) -> tuple[float, float]:
        """The least and the greatest value that a class's curve can have."""
        return -math.inf, math.inf

    @property
    def levels(self) -> Floats | None:
        """The possible values of a state or a grade."""
        return None

    def indicators(self) -> dict[float, Family]:
        """For each grade of an ordinal outcome, the family whose `mean` is the probability of that grade."""
        return {}

    @property
    def cuts(self) -> Floats | None:
        """The working values at which one of the `levels` gives way to the next."""
        return None

    def allows(self, y: Floats) -> Bools:
        return np.ones(y.shape, bool)

    def nearest(self, y: Floats) -> Floats:
        """The possible values that lie nearest to these, which are within the `bounds`."""
        if (levels := self.levels) is not None:
            return levels[np.searchsorted((levels[1:] + levels[:-1]) / 2, y)]
        return np.round(y) if self.is_count else y

    def check(self, y: Floats, name: str) -> None:
        if not (allowed := self.allows(y)).all():
            raise ValueError(
                f"The outcome {shown(name)} is modelled as {self.describe()}, which cannot give the values "
                f"{listed(np.unique(y[~allowed]).tolist(), 3)}. Recode them, or choose another family."
            )

    # What a row has besides its value: an exposure, or a number of trials.

    def at_rows(self, curves: Curves, rows: Ints | slice = slice(None)) -> Self:
        """The family for the values of these rows, which lie along the last axis. Most are the same for all rows."""
        return self

    def with_exposure(self, column: str | None) -> Self:
        """For counts over the time at risk in this column. Other families ignore it."""
        return self

    def offset(self, curves: Curves) -> Floats | float:
        """What each row adds to its curve."""
        return 0.0

    def at_risk(self, curves: Curves) -> Floats:
        """``[row]``: what a value is divided by, to set it beside a class's curve."""
        return np.exp(np.broadcast_to(self.offset(curves), curves.y.shape))

    @property
    def per(self) -> str | None:
        """What `at_risk` counts, in words, unless it is 1."""
        return None

    def quantity(self, name: str) -> str:
        """What a class's curve of the outcome with this name shows, in words."""
        return f"{self.statistic} of {name}" + (f" per {self.per}" if self.per else "")

    # The link.

    def working(self, y: Floats) -> Floats:
        """Each value by itself, roughly on the link's scale. Features, principal components and starts are of these."""
        return y

    def inverse(self, working: Floats) -> Floats:
        """The values that a curve through working values stands for."""
        return working

    # What the kernel needs.

    def extras(self, noise: float) -> list[Extra]:
        """Its own parameters. `noise` is about the SD of the working values around a subject's curve."""
        return []

    def coded(self, y: Floats) -> list[Coded]:
        """The values ``y[fit, row]`` as the factors of their likelihood."""
        return [Coded(self.code, y)]

    def log_constant(self, y: Floats) -> Floats | None:
        """Each value's part of the log-density that the kernel leaves out, such as a link's Jacobian."""
        return None

    def saturated(self, eta: Floats, extras: Floats) -> Bools:
        """Where a curve has run so far out that only one value is possible."""
        return np.zeros(eta.shape, bool)

    # The distribution of a value.

    def law(self, eta: Floats, extras: Floats) -> Any:
        """The outcome's distribution, frozen, from `scipy.stats`. Without one, write the next four methods."""
        raise NotImplementedError

    def log_density(self, y: Floats, eta: Floats, extras: Floats) -> Floats:
        """The log of a value's probability where it `is_atom`, and elsewhere of its density in the outcome's units."""
        law = self.law(eta, extras)
        return law.logpmf(y) if self.is_count else law.logpdf(y)

    def cdf(self, y: Floats, eta: Floats, extras: Floats, strict: bool = False) -> Floats:
        """P(Y ≤ y), or P(Y < y) if `strict`."""
        if self.is_count:
            y = np.ceil(y) - 1 if strict else np.floor(y)
        return self.law(eta, extras).cdf(y)

    def sample(self, eta: Floats, extras: Floats, generator: np.random.Generator) -> Floats:
        return 1.0 * self.law(eta, extras).rvs(eta.shape, random_state=generator)

    def mean(self, eta: Floats, variance: Floats, extras: Floats) -> Floats:
        """Of the outcome, over subjects whose linear predictors are normal with this mean and variance."""
        return normal_mean(lambda each: self.law(each, extras[..., None]).mean(), eta, variance)

    def is_atom(self, y: Floats) -> Bools:
        """Which values have a probability, and not a density."""
        return np.full(np.shape(y), self.is_count or self.levels is not None)

    def median(self, eta: Floats, variance: Floats, extras: Floats) -> Floats:
        """Over the same subjects as `mean`: the least y with P(Y ≤ y) ≥ ½, by bisection in arsinh y."""

        def is_reached(y: Floats) -> Bools:
            return normal_mean(lambda each: self.cdf(y[..., None], each, extras[..., None]), eta, variance) >= 0.5

        above, width = np.full(np.shape(eta), LARGEST_LOG), 2 * LARGEST_LOG
        while width > 1e-14:
            width /= 2
            above = np.where(is_reached(np.sinh(above - width)), above - width, above)
        found = np.round(np.sinh(above)) if self.is_count else np.sinh(above)
        least = np.full(found.shape, self.bounds[0])
        return np.where(is_reached(least), least, found)

    def curve(self, statistic: str | None, eta: Floats, variance: Floats, extras: Floats) -> Floats:
        """The `mean` or the `median`, and by default the family's own `statistic`."""
        return {"mean": self.mean, "median": self.median}[statistic or self.statistic](eta, variance, extras)

    def interval(self, estimate: Floats, margin: Floats) -> tuple[Floats, Floats]:
        """`estimate` ± `margin`, bent so as to stay within the `bounds`."""
        if np.isinf(self.bounds).all():
            return estimate - margin, estimate + margin
        return _bounded_interval(estimate, margin, *self.bounds)


def _bounded_interval(estimate: Floats, margin: Floats, low: float, high: float) -> tuple[Floats, Floats]:
    """An interval that is symmetric in the log odds between the bounds, of which one may be infinite."""
    if np.isinf(low):
        below, above = _bounded_interval(-estimate, margin, -high, -low)
        return -above, -below
    gap = np.maximum(estimate - low, 1e-150)
    room = np.maximum(1 - gap / (high - low), 1e-150)
    factor = np.exp(np.minimum(margin, 200 * gap * room) / (gap * room))
    below, above = (low + gap * each / (room + (1 - room) * each) for each in (1 / factor, factor))
    return below, above
