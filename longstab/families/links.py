"""Families that are normal after a link which is fitted to the data. `defaults.link` fits it.

A link is saved with its model, also without the data. So none of its numbers is one subject's value, or gives one away.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from typing import Self

import numpy as np
from scipy.special import expit, logit

from longstab._typing import Floats
from longstab.families.base import Family
from longstab.families.continuous import NormalOnLink

BLUR = 2**0.25  # The ends of a link's range tell the extreme values' distances from its origin to within this factor.


@dataclass(frozen=True, kw_only=True)
class FittedLink(NormalOnLink, named=False):
    """What skewed and bounded outcomes share: a link, and perhaps a pile of values at either end."""

    has_link = True
    floor: float | None = None
    ceiling: float | None = None

    @property
    def piles(self) -> tuple[float | None, float | None]:
        return self.floor, self.ceiling


@dataclass(frozen=True)
class Skewed(FittedLink):
    """Normal noise after a power or the logarithm of the distance from an origin (Box and Cox 1964).

    The origin lies below all values for a long upper tail, and above them for a long lower one. Below `low` and above
    `high` the link goes on in a straight line, so it takes any new value, and its inverse has no pole.
    """

    name = "skewed"
    n_learnt = 1
    origin: float
    power: float
    low: float
    high: float
    statistic: str = field(default="median", kw_only=True)  # type: ignore[misc]  # Older results hold mean curves.

    @classmethod
    def around(
        cls, y: Floats, origin: float, power: float, floor: float | None = None, ceiling: float | None = None
    ) -> Self:
        """The link with this origin and power, on a range a little wider than that of the values."""
        distances = np.abs(y - origin)
        unit, side = distances.mean(), 1 if origin < y[0] else -1
        nearest = unit * BLUR ** math.floor(math.log(distances.min() / unit, BLUR))
        farthest = unit * BLUR ** math.ceil(math.log(distances.max() / unit, BLUR))
        low, high = sorted([origin + side * nearest, origin + side * farthest])
        return cls(float(origin), float(power), float(low), float(high), floor=floor, ceiling=ceiling)

    @classmethod
    def example(cls, curves: Floats, middle: float, noise: float) -> tuple[Family, Floats, list[float]]:
        return cls(origin=0, power=0, low=1e-100, high=1e100), curves, [math.log(noise)]

    @property
    def _side(self) -> float:
        return 1.0 if self.origin < self.low else -1.0

    def describe(self) -> str:
        distance = f"y {'-+'[self.origin < 0]} {abs(self.origin):.4g}" if self._side > 0 else f"{self.origin:.4g} - y"
        factor = self._side / (self.power or 1)
        link = f"({distance})^{self.power:g}" if self.power else f"log({distance})"
        sign = "" if factor == 1 else "-" if factor == -1 else f"{factor:g} "
        return f"normal after the link {sign}{link}{self._describe_piles()}"

    def _distance(self, y: Floats) -> Floats:
        return np.abs(np.clip(y, self.low, self.high) - self.origin)

    def _slope(self, y: Floats) -> Floats:
        return self._distance(y) ** (self.power - 1)

    def working(self, y: Floats) -> Floats:
        inside = np.clip(y, self.low, self.high)
        distance = np.abs(inside - self.origin)
        linked = self._side * (distance**self.power / self.power if self.power else np.log(distance))
        return linked if np.all(inside == y) else linked + (y - inside) * self._slope(y)

    def inverse(self, working: Floats) -> Floats:
        inside = np.clip(working, *self.working(np.array([self.low, self.high])))
        turned = self._side * inside
        y = self.origin + self._side * ((self.power * turned) ** (1 / self.power) if self.power else np.exp(turned))
        return super().inverse(y + (working - inside) / self._slope(y))

    def log_constant(self, y: Floats) -> Floats:
        return np.where(self.is_atom(y), 0, (self.power - 1) * np.log(self._distance(y)))


@dataclass(frozen=True)
class Bounded(FittedLink):
    """Normal noise after the logit of a value's place between two bounds, which lie beyond all values.

    Within `margin` of a bound, as a share of the range, the link goes on in a straight line, so that it takes any new
    value. No fitted value lies there. The inverse stays between the bounds.
    """

    name = "bounded"
    statistic = "median"
    n_learnt = 2
    lower: float
    upper: float
    margin: float = 1e-9

    @classmethod
    def around(
        cls, y: Floats, lower: float, upper: float, floor: float | None = None, ceiling: float | None = None
    ) -> Self:
        """The link between these bounds, with a margin well clear of the values."""
        nearest = min(y.min() - lower, upper - y.max()) / (upper - lower)
        margin = 2.0 ** math.floor(math.log2(nearest / 2))
        return cls(float(lower), float(upper), margin, floor=floor, ceiling=ceiling)

    @classmethod
    def example(cls, curves: Floats, middle: float, noise: float) -> tuple[Family, Floats, list[float]]:
        return cls(0.0, 1.0), 2 * (curves - middle), [math.log(2 * noise)]

    @property
    def bounds(self) -> tuple[float, float]:
        floor, ceiling = self._shown
        return max(floor, self.lower), min(ceiling, self.upper)

    def describe(self) -> str:
        return f"normal after the logit between {self.lower:.4g} and {self.upper:.4g}{self._describe_piles()}"

    def _place(self, y: Floats) -> tuple[Floats, Floats]:
        """From 0 at the lower bound to 1 at the upper; and the nearest place outside the margins."""
        place = (y - self.lower) / (self.upper - self.lower)
        return place, np.clip(place, self.margin, 1 - self.margin)

    def working(self, y: Floats) -> Floats:
        place, inside = self._place(y)
        return logit(inside) + (place - inside) / (inside * (1 - inside))

    def inverse(self, working: Floats) -> Floats:
        return super().inverse(self.lower + (self.upper - self.lower) * expit(working))

    def log_constant(self, y: Floats) -> Floats:
        _, inside = self._place(y)
        return np.where(self.is_atom(y), 0, -np.log(inside * (1 - inside) * (self.upper - self.lower)))
