"""Families for measurements."""

from __future__ import annotations

import math
from bisect import bisect_left
from dataclasses import dataclass
from functools import cache
from itertools import groupby
from typing import Self

import numpy as np
from scipy.special import ndtr

from longstab._typing import Bools, Floats
from longstab.families.base import Coded, Extra, Family, bounded_interval, normal_mean
from longstab.families.support import piles
from longstab.families.within import Residuals
from longstab.kernels import families as kernel
from longstab.panel.columns import shown
from longstab.panel.model import Curves

POWERS = (0.5, 0.25, 0.0, -0.25, -0.5)
GAPS = np.geomspace(1e-3, 30, 26)  # From a link's origin to the nearest value, over that value's way to the median.


def _sd(term: str, noise: float) -> Extra:
    return Extra(term, math.log(noise), math.log(noise) - 9, math.log(noise) + 4, logged=True, part="noise")


@dataclass(frozen=True)
class _NormalNoise(Family):
    """Normal noise with one SD, seen through the family's `inverse`."""

    code = kernel.CENSORED
    has_density = True
    has_link = False

    def extras(self, noise: float) -> list[Extra]:
        return [_sd("sd", noise)]

    def sample(self, eta: Floats, extras: Floats, generator: np.random.Generator) -> Floats:
        return self.inverse(eta + np.exp(extras[0]) * generator.standard_normal(eta.shape))


@dataclass(frozen=True)
class Normal(_NormalNoise):
    """Normal noise."""

    name = "normal"
    from_sums = True


@dataclass(frozen=True)
class Skewed(Normal):
    """Normal noise after a power or the logarithm of the distance from an origin (Box and Cox 1964).

    The origin lies below all values for a long upper tail, and above them for a long lower one. Past the values that
    it was fitted to, the link goes on in a straight line.
    """

    name = "skewed"
    has_link = True
    n_learnt = 2
    origin: float
    power: float
    low: float
    high: float

    @classmethod
    def candidates(cls, y: Floats, powers: tuple[float, ...] = POWERS, gaps: Floats = GAPS) -> list[Self]:
        low, middle, high = map(float, np.quantile(y, [0, 0.5, 1]))
        below, above = ((each or high - low) * gaps for each in (middle - low, high - middle))
        origins = [origin for origin in (*(low - below), *(high + above)) if not low <= origin <= high]
        return [cls(float(origin), power, low, high) for power in powers for origin in origins]

    @classmethod
    def of(cls, curves: Curves, name: str, covariates: Floats | None = None) -> Self:
        """The link under which the noise within subjects is likeliest. Classes cannot sway that."""
        residuals = Residuals.of(curves, covariates)
        if not residuals.df.any():
            raise ValueError(
                f"The link of a skewed outcome is fitted within subjects, and no subject has three values of "
                f"{shown(name)}. Transform the column yourself, for instance by its logarithm."
            )
        height = cache(lambda link: round(residuals.likelihood(link), 6))

        def peak(links: list[Self]) -> Self:
            """For one power and side, the likelihood rises with the origin's distance and then falls."""
            return links[
                bisect_left(range(len(links) - 1), True, key=lambda j: height(links[j]) >= height(links[j + 1]))
            ]

        lines = groupby(cls.candidates(curves.y), lambda link: (link.power, link._side))
        return max((peak(list(links)) for _, links in lines), key=height)

    @property
    def _side(self) -> float:
        return 1.0 if self.origin < self.low else -1.0

    def describe(self) -> str:
        distance = f"y {'-+'[self.origin < 0]} {abs(self.origin):.4g}" if self._side > 0 else f"{self.origin:.4g} - y"
        factor = self._side / (self.power or 1)
        link = f"({distance})^{self.power:g}" if self.power else f"log({distance})"
        return f"normal after the link {'' if factor == 1 else '-' if factor == -1 else f'{factor:g} '}{link}"

    def _distance(self, y: Floats) -> Floats:
        return np.abs(np.clip(y, self.low, self.high) - self.origin)

    def _slope(self, y: Floats) -> Floats:
        return self._distance(y) ** (self.power - 1)

    def working(self, y: Floats) -> Floats:
        inside = np.clip(y, self.low, self.high)
        distance = np.abs(inside - self.origin)
        linked = self._side * (distance**self.power / self.power if self.power else np.log(distance))
        return linked if (inside == y).all() else linked + (y - inside) * self._slope(y)

    def inverse(self, working: Floats) -> Floats:
        inside = np.clip(working, *self.working(np.array([self.low, self.high])))
        turned = self._side * inside
        y = self.origin + self._side * ((self.power * turned) ** (1 / self.power) if self.power else np.exp(turned))
        return y + (working - inside) / self._slope(y)

    def log_constant(self, y: Floats) -> Floats:
        return (self.power - 1) * np.log(self._distance(y))

    def mean(self, eta: Floats, variance: Floats, extras: Floats) -> Floats:
        return normal_mean(self.inverse, eta, variance + np.exp(2 * extras[0]))


@dataclass(frozen=True)
class Student(Family):
    """Student's t, which gives little weight to a stray value."""

    name = "t"
    code = kernel.STUDENT
    has_density = True
    has_link = False

    def describe(self) -> str:
        return "Student's t"

    def extras(self, noise: float) -> list[Extra]:
        return [Extra("df", math.log(4), math.log(1), math.log(200), logged=True), _sd("scale", 0.7 * noise)]

    def coded(self, y: Floats) -> Coded:
        return super().coded(y)._replace(extras=np.array([[0, 1]]))

    def sample(self, eta: Floats, extras: Floats, generator: np.random.Generator) -> Floats:
        return eta + np.exp(extras[1]) * generator.standard_t(np.exp(extras[0]), eta.shape)


@dataclass(frozen=True)
class Censored(_NormalNoise):
    """A normal value that an instrument cannot show below its floor, or above its ceiling (Tobin 1958)."""

    name = "censored"
    floor: float | None
    ceiling: float | None

    @classmethod
    def of(cls, curves: Curves, name: str, covariates: Floats | None = None) -> Self:
        """An extreme at which values pile up is a bound. If neither stands out, any that repeats is."""
        y = curves.y
        floor, ceiling = piles(curves)
        if not (floor or ceiling):
            floor, ceiling = (bool(np.sum(y == end) > 1) for end in (y.min(), y.max()))
        if not (floor or ceiling):
            raise ValueError(
                f"No two values of {shown(name)} lie at its least or its greatest, so it shows no floor or ceiling. "
                "Choose another family."
            )
        return cls(float(y.min()) if floor else None, float(y.max()) if ceiling else None)

    @property
    def _bounds(self) -> tuple[float, float]:
        return -math.inf if self.floor is None else self.floor, math.inf if self.ceiling is None else self.ceiling

    def describe(self) -> str:
        bounds = [f"a {name} at {at:g}" for name, at in vars(self).items() if at is not None]
        return f"normal with {' and '.join(bounds)}"

    def inverse(self, working: Floats) -> Floats:
        return np.clip(working, *self._bounds)

    def coded(self, y: Floats) -> Coded:
        low, high = self._bounds
        return Coded(self.inverse(y), (y <= low) + 2 * (y >= high), np.array([0.0, 1, -1]), np.zeros((3, 2), int))

    def mean(self, eta: Floats, variance: Floats, extras: Floats) -> Floats:
        sd = np.sqrt(variance + np.exp(2 * extras[0]))

        def excess(gap: Floats) -> Floats:
            """The mean of max(gap + noise, 0)."""
            return gap * ndtr(gap / sd) + sd * np.exp(-0.5 * (gap / sd) ** 2) / math.sqrt(2 * math.pi)

        if self.floor is None:
            return self._bounds[1] - excess(self._bounds[1] - eta)
        return self.floor + excess(eta - self.floor) - (0 if self.ceiling is None else excess(eta - self.ceiling))

    def interval(self, mean: Floats, reach: Floats) -> tuple[Floats, Floats]:
        return bounded_interval(mean, reach, *self._bounds)

    def saturated(self, eta: Floats, extras: Floats) -> Bools:
        low, high = self._bounds
        return np.maximum(low - eta, eta - high) > 4 * np.exp(extras[0])
