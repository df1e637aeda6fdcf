"""Families that are normal after a link which is fitted to the data.

A link is saved with its model, also without the data. So none of its numbers is one subject's value, or gives one away.
"""

from __future__ import annotations

import math
from bisect import bisect_left
from dataclasses import dataclass, replace
from functools import cache
from itertools import groupby
from typing import Self

import numpy as np
from scipy.special import expit, logit

from longstab._typing import Floats
from longstab.families.base import Family
from longstab.families.continuous import NormalOnLink
from longstab.families.support import piles
from longstab.families.within import Residuals
from longstab.panel.columns import shown
from longstab.panel.model import Curves

POWERS = (0.5, 0.25, 0.0, -0.25, -0.5)
GAPS = np.geomspace(1e-3, 30, 26)  # From a link's origin to the nearest value, over that value's way to the median.
BOUND_GAPS = np.geomspace(1e-3, 3, 8)  # Likewise for the two ends of a bounded link.
BLUR = 2**0.25  # The ends of a link's range tell the extreme values' distances from its origin to within this factor.


def origins(y: Floats, gaps: Floats) -> tuple[list[float], list[float]]:
    """Places below the values and above them, at about these `gaps`.

    Each is moved outward to a grid about the mean, with steps of up to a quarter of its gap. So it follows the
    outcome's units, and the nearest value cannot be worked out from it.
    """

    def below(values: Floats) -> list[float]:
        least, middle, greatest = np.quantile(values, [0, 0.5, 1])
        distances = (middle - least or greatest - least) * gaps
        steps = values.std() * 2 ** np.floor(np.log2(distances / 4 / values.std()))
        places = values.mean() - steps * np.ceil((values.mean() - least + distances) / steps)
        return [float(place) for place in places if place < least]

    return (below(y), [-place for place in below(-y)]) if np.ptp(y) > 0 else ([], [])


def _pile_values(curves: Curves) -> tuple[float | None, float | None]:
    """The least and the greatest value, where values pile up at them."""
    floor, ceiling = piles(curves)
    return float(curves.y.min()) if floor else None, float(curves.y.max()) if ceiling else None


def _residuals_between_piles(curves: Curves, name: str, covariates: Floats | None) -> Residuals:
    """What a link is judged by. A pile has no density, so its rows are left out."""
    rows = ~np.isin(curves.y, [at for at in _pile_values(curves) if at is not None])
    offsets = np.append(0, np.cumsum(rows))[curves.offsets]
    between = Curves(offsets, curves.time[rows], curves.y[rows], None)
    residuals = Residuals.of(between, None if covariates is None else covariates[rows])
    if not residuals.df.any():
        raise ValueError(
            f"A link is fitted within subjects, and no subject has three values of {shown(name)} away from a floor or "
            "ceiling. Transform the column yourself, for instance by its logarithm."
        )
    return residuals


@dataclass(frozen=True)
class Skewed(NormalOnLink):
    """Normal noise after a power or the logarithm of the distance from an origin (Box and Cox 1964).

    The origin lies below all values for a long upper tail, and above them for a long lower one. Below `low` and above
    `high` the link goes on in a straight line, so it takes any new value, and its inverse has no pole.
    """

    name = "skewed"
    has_link = True
    statistic = "median"
    n_learnt = 2
    origin: float
    power: float
    low: float
    high: float
    floor: float | None = None
    ceiling: float | None = None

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
        return cls(float(origin), float(power), float(low), float(high), floor, ceiling)

    @classmethod
    def candidates(
        cls,
        y: Floats,
        powers: tuple[float, ...] = POWERS,
        gaps: Floats = GAPS,
        floor: float | None = None,
        ceiling: float | None = None,
    ) -> list[Self]:
        """For each power, the links with origins ever farther below the values, and then above them."""
        below, above = origins(y, gaps)
        links = [cls.around(y, origin, 0, floor, ceiling) for origin in (*below, *above)]
        return [replace(link, power=power) for power in powers for link in links]

    @classmethod
    def of(cls, curves: Curves, name: str, covariates: Floats | None = None) -> Self:
        """The link under which the noise within subjects is likeliest. Classes cannot sway that."""
        residuals, (floor, ceiling) = _residuals_between_piles(curves, name, covariates), _pile_values(curves)
        height = cache(lambda link: round(residuals.likelihood(link), 6))

        def peak(links: list[Self]) -> Self:
            """For one power and side, the likelihood rises with the origin's distance and then falls."""
            return links[
                bisect_left(range(len(links) - 1), True, key=lambda j: height(links[j]) >= height(links[j + 1]))
            ]

        candidates = cls.candidates(curves.y, floor=floor, ceiling=ceiling)
        lines = groupby(candidates, lambda link: (link.power, link._side))
        return max((peak(list(links)) for _, links in lines), key=height)

    @classmethod
    def example(cls, curves: Floats, middle: float, noise: float) -> tuple[Family, Floats, list[float]]:
        return cls(origin=0, power=0, low=1e-100, high=1e100), curves, [math.log(noise)]

    @property
    def piles(self) -> tuple[float | None, float | None]:
        return self.floor, self.ceiling

    def uncensored(self) -> Family:
        return replace(self, floor=None, ceiling=None, step=0.0)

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
class Bounded(NormalOnLink):
    """Normal noise after the logit of a value's place between two bounds, which lie beyond all values.

    Within `margin` of a bound, as a share of the range, the link goes on in a straight line, so that it takes any new
    value. No fitted value lies there. The inverse stays between the bounds.
    """

    name = "bounded"
    has_link = True
    statistic = "median"
    n_learnt = 2
    lower: float
    upper: float
    floor: float | None = None
    ceiling: float | None = None
    margin: float = 1e-9

    @classmethod
    def around(
        cls, y: Floats, lower: float, upper: float, floor: float | None = None, ceiling: float | None = None
    ) -> Self:
        """The link between these bounds, with a margin well clear of the values."""
        nearest = min(y.min() - lower, upper - y.max()) / (upper - lower)
        return cls(float(lower), float(upper), floor, ceiling, 2.0 ** math.floor(math.log2(nearest / 2)))

    @classmethod
    def candidates(
        cls, y: Floats, gaps: Floats = BOUND_GAPS, floor: float | None = None, ceiling: float | None = None
    ) -> list[Self]:
        """The links for each pair of a bound below the values and one above them."""
        below, above = origins(y, gaps)
        ends = np.array([y.min(), y.max()])
        return [cls.around(ends, lower, upper, floor, ceiling) for lower in below for upper in above]

    @classmethod
    def of(cls, curves: Curves, name: str, covariates: Floats | None = None) -> Self:
        """The link under which the noise within subjects is likeliest. Classes cannot sway that."""
        residuals, (floor, ceiling) = _residuals_between_piles(curves, name, covariates), _pile_values(curves)
        candidates = cls.candidates(curves.y, floor=floor, ceiling=ceiling)
        return max(candidates, key=lambda link: round(residuals.likelihood(link), 6))

    @classmethod
    def example(cls, curves: Floats, middle: float, noise: float) -> tuple[Family, Floats, list[float]]:
        return cls(0.0, 1.0), 2 * (curves - middle), [math.log(2 * noise)]

    @property
    def piles(self) -> tuple[float | None, float | None]:
        return self.floor, self.ceiling

    def uncensored(self) -> Family:
        return replace(self, floor=None, ceiling=None, step=0.0)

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
