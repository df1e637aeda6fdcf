"""Families for measurements. Those whose link is fitted to the data are in `families.links`."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
import pandas as pd
import scipy
from scipy.special import expit, log_expit, ndtr

from longstab._typing import Bools, Floats
from longstab.families.base import LARGEST_LOG, Coded, Extra, Family, log_normal_between, normal_mean
from longstab.families.support import Support
from longstab.kernels import families as kernel
from longstab.panel.columns import shown
from longstab.panel.model import Curves

ONLY_SD = np.array([[0, 0]])  # The family's one parameter is both a and b of its log-density.
FAR = 1e6  # In the kernel, the interval of a pile ends so many steps beyond it.
STEEPEST_ODDS = 30.0  # The bound on the two coefficients of the log odds of a zero.


def _log_scale(term: str, noise: float) -> Extra:
    return Extra(term, math.log(noise), math.log(noise) - 9, math.log(noise) + 4, logged=True, part="noise")


@dataclass(frozen=True)
class NormalOnLink(Family, named=False):
    """Working values are normal with one SD. Values at a floor or ceiling are censored on that scale (Tobin 1958).

    With a `step`, values are multiples of it, and each stands for all those that round to it.
    """

    code = kernel.CENSORED
    has_noise = True
    has_link = False
    step: float = field(default=0.0, kw_only=True)

    @property
    def piles(self) -> tuple[float | None, float | None]:
        """The floor and the ceiling, where it has them."""
        return None, None

    @property
    def _shown(self) -> tuple[float, float]:
        """The least and the greatest value that the instrument shows."""
        floor, ceiling = self.piles
        return -math.inf if floor is None else floor, math.inf if ceiling is None else ceiling

    def _describe_piles(self) -> str:
        named = zip(("floor", "ceiling"), self.piles, strict=True)
        phrases = [f"a {name} at {at:g}" for name, at in named if at is not None]
        rounding = f", in steps of {self.step:g}" if self.step else ""
        return (f" with {' and '.join(phrases)}" if phrases else "") + rounding

    @property
    def is_censored(self) -> bool:
        return self.piles != (None, None)

    @property
    def from_sums(self) -> bool:
        return not (self.is_censored or self.step)

    @property
    def bounds(self) -> tuple[float, float]:
        return self._shown

    def is_atom(self, y: Floats) -> Bools:
        floor, ceiling = self._shown
        return (y <= floor) | (y >= ceiling) | (self.step > 0)

    def inverse(self, working: Floats) -> Floats:
        return np.clip(working, *self._shown) if self.is_censored else working

    def nearest(self, y: Floats) -> Floats:
        return np.clip(self.step * np.round(y / self.step), *self._shown) if self.step else y

    def _linked(self, y: Floats) -> Floats:
        """The working values. One beyond a floor or ceiling counts as at it."""
        return self.working(np.clip(y, *self._shown))

    def _edges(self, y: Floats) -> tuple[Floats, Floats]:
        """The least and the greatest latent value behind each recorded one, on the link's scale."""
        floor, ceiling = self._shown
        y = np.clip(y, floor, ceiling)
        lower, upper = self.working(y - self.step / 2), self.working(y + self.step / 2)
        return np.where(y > floor, lower, -np.inf), np.where(y < ceiling, upper, np.inf)

    def extras(self, noise: float) -> list[Extra]:
        return [_log_scale("sd", noise)]

    def coded(self, y: Floats) -> list[Coded]:
        if self.step:
            lower, upper = self._edges(y)
            far = FAR * (self.working(y + self.step / 2) - self.working(y - self.step / 2))
            lower, upper = np.where(np.isinf(lower), upper - far, lower), np.where(np.isinf(upper), lower + far, upper)
            widths, half_widths = pd.factorize((upper - lower).ravel() / 2)
            return [Coded(kernel.INTERVAL, (lower + upper) / 2, widths.reshape(y.shape), half_widths, ONLY_SD)]
        floor, ceiling = self._shown
        code = self.code if self.is_censored else kernel.NORMAL
        level, sides = (y <= floor) + 2 * (y >= ceiling), np.array([0.0, 1, -1])
        return [Coded(code, self._linked(y), level, sides, ONLY_SD)]

    def saturated(self, eta: Floats, extras: Floats) -> Bools:
        floor, ceiling = self.working(np.array(self._shown))
        return np.maximum(floor - eta, eta - ceiling) > 4 * np.exp(extras[0])

    def log_density(self, y: Floats, eta: Floats, extras: Floats) -> Floats:
        z = (self._linked(y) - eta) / np.exp(extras[0])
        log_jacobian = self.log_constant(y)
        density = scipy.stats.norm.logpdf(z) - extras[0] + (0 if log_jacobian is None else log_jacobian)
        if not (self.is_censored or self.step):
            return density
        lower, upper = ((edge - eta) / np.exp(extras[0]) for edge in self._edges(y))
        return np.where(self.is_atom(y), log_normal_between(lower, upper), density)

    def cdf(self, y: Floats, eta: Floats, extras: Floats, strict: bool = False) -> Floats:
        floor, ceiling = self._shown
        is_below, is_above = (y <= floor, y > ceiling) if strict else (y < floor, y >= ceiling)
        if self.step:  # The edge between the multiples that count and those that do not.
            steps = np.round(y / self.step, 9)
            y = self.step * (np.ceil(steps) - 0.5 if strict else np.floor(steps) + 0.5)
        return np.where(is_below, 0, np.where(is_above, 1, ndtr((self._linked(y) - eta) / np.exp(extras[0]))))

    def sample(self, eta: Floats, extras: Floats, generator: np.random.Generator) -> Floats:
        return self.nearest(self.inverse(eta + np.exp(extras[0]) * generator.standard_normal(eta.shape)))

    def mean(self, eta: Floats, variance: Floats, extras: Floats) -> Floats:
        return normal_mean(self.inverse, eta, variance + np.exp(2 * extras[0]))

    def median(self, eta: Floats, variance: Floats, extras: Floats) -> Floats:
        return self.inverse(eta)


@dataclass(frozen=True)
class Normal(NormalOnLink):
    """Normal noise."""

    name = "normal"

    @property
    def is_plain(self) -> bool:
        return not self.step

    def describe(self) -> str:
        return f"normal{self._describe_piles()}"

    def mean(self, eta: Floats, variance: Floats, extras: Floats) -> Floats:
        return eta


@dataclass(frozen=True)
class Student(Family):
    """Student's t, which gives little weight to a stray value."""

    name = "t"
    code = kernel.STUDENT
    has_noise = has_t_noise = True
    has_link = False

    @classmethod
    def example(cls, curves: Floats, middle: float, noise: float) -> tuple[Family, Floats, list[float]]:
        return cls(), curves, [math.log(3), math.log(noise)]

    def describe(self) -> str:
        return "Student's t"

    def extras(self, noise: float) -> list[Extra]:
        return [Extra("df", math.log(4), math.log(1), math.log(200), logged=True), _log_scale("scale", 0.7 * noise)]

    def law(self, eta: Floats, extras: Floats) -> Any:
        return scipy.stats.t(np.exp(extras[0]), eta, np.exp(extras[1]))

    def mean(self, eta: Floats, variance: Floats, extras: Floats) -> Floats:
        return eta

    median = mean


@dataclass(frozen=True)
class Censored(NormalOnLink):
    """A normal value that an instrument cannot show below its floor, or above its ceiling."""

    name = "censored"
    floor: float | None
    ceiling: float | None

    @classmethod
    def of(cls, curves: Curves, name: str) -> Self:
        """An extreme at which values pile up is a bound. If neither stands out, any that repeats is."""
        y = curves.y
        support = Support.of(curves)
        floor, ceiling = support.floor is not None, support.ceiling is not None
        if not (floor or ceiling):
            floor, ceiling = (bool(np.sum(y == end) > 1) for end in (y.min(), y.max()))
        if not (floor or ceiling):
            raise ValueError(
                f"No two values of {shown(name)} lie at its least or its greatest, so it shows no floor or ceiling. "
                "Choose another family."
            )
        return cls(float(y.min()) if floor else None, float(y.max()) if ceiling else None)

    @classmethod
    def example(cls, curves: Floats, middle: float, noise: float) -> tuple[Family, Floats, list[float]]:
        return cls(floor=0, ceiling=None), curves, [math.log(noise)]

    @property
    def piles(self) -> tuple[float | None, float | None]:
        return self.floor, self.ceiling

    @property
    def from_sums(self) -> bool:
        return False

    def describe(self) -> str:
        return f"normal{self._describe_piles()}"

    def mean(self, eta: Floats, variance: Floats, extras: Floats) -> Floats:
        sd = np.sqrt(variance + np.exp(2 * extras[0]))

        def excess(gap: Floats) -> Floats:
            """The mean of max(gap + noise, 0)."""
            return gap * ndtr(gap / sd) + sd * np.exp(-0.5 * (gap / sd) ** 2) / math.sqrt(2 * math.pi)

        floored = eta if self.floor is None else self.floor + excess(eta - self.floor)
        return floored if self.ceiling is None else floored - excess(eta - self.ceiling)


@dataclass(frozen=True)
class TwoPart(Family):
    """Zero, or else log-normal about the curve η. The log odds of a zero are a + b(η − centre)."""

    name = "two_part"
    centre: float  # The mean of the logarithms of the values above zero,
    spread: float  # and their SD.
    # The likely sign of b. Zeros go with small costs, but with high rates, since small populations have both.
    direction: float = -1.0

    @classmethod
    def of(cls, curves: Curves, name: str) -> Self:
        positive = curves.y[curves.y > 0]
        if len(positive) == len(curves.y) or len(np.unique(positive)) < 2:
            raise ValueError(
                f"A two-part outcome has zeros, and amounts above zero that vary. {shown(name)} does not. Use "
                "family='skewed' for amounts alone, or 'binomial' for two values."
            )
        logs, zero_shares = (
            np.log(positive),
            np.bincount(curves.subject, curves.y <= 0, curves.n_subjects) / curves.n_visits.clip(1),
        )
        covariance = (logs - logs.mean()) @ zero_shares[curves.subject[curves.y > 0]]
        return cls(float(logs.mean()), float(logs.std()), 1.0 if covariance > 0 else -1.0)

    @classmethod
    def example(cls, curves: Floats, middle: float, noise: float) -> tuple[Family, Floats, list[float]]:
        return cls(middle, 1.0), curves, [-1.0, -1.0, math.log(noise)]

    def describe(self) -> str:
        return "zero or else log-normal (two parts, on one curve)"

    @property
    def bounds(self) -> tuple[float, float]:
        return 0.0, math.inf

    def allows(self, y: Floats) -> Bools:
        return y >= 0

    def is_atom(self, y: Floats) -> Bools:
        return y <= 0

    def working(self, y: Floats) -> Floats:
        """A zero stands for an amount at that end of the scale where zeros are likeliest."""
        return np.where(y > 0, np.log(np.where(y > 0, y, 1)), self.centre + 2 * self.direction * self.spread)

    def inverse(self, working: Floats) -> Floats:
        return np.exp(np.minimum(working, self.centre + LARGEST_LOG))

    def extras(self, noise: float) -> list[Extra]:
        starts = {"zero: Intercept": -1.0, "zero: curve": self.direction}
        odds = [Extra(term, start, -STEEPEST_ODDS, STEEPEST_ODDS) for term, start in starts.items()]
        return [*odds, _log_scale("sd", noise)]

    def coded(self, y: Floats) -> list[Coded]:
        whether = Coded(kernel.ZERO_ODDS, 1.0 * (y <= 0), origin=self.centre)
        logs = self.working(y) - self.centre
        amount = Coded(kernel.NORMAL, logs, extras=np.array([[2, 2]]), present=y > 0, origin=self.centre)
        return [whether, amount]

    def log_constant(self, y: Floats) -> Floats:
        return np.where(y > 0, -self.working(y), 0)

    def _log_odds(self, eta: Floats, extras: Floats) -> Floats:
        return extras[0] + extras[1] * (eta - self.centre)

    def log_density(self, y: Floats, eta: Floats, extras: Floats) -> Floats:
        odds = self._log_odds(eta, extras)
        amount = scipy.stats.norm.logpdf(self.working(y), eta, np.exp(extras[2])) + self.log_constant(y)
        return np.where(y > 0, log_expit(-odds) + amount, log_expit(odds))

    def cdf(self, y: Floats, eta: Floats, extras: Floats, strict: bool = False) -> Floats:
        zero = expit(self._log_odds(eta, extras))
        amount = ndtr((self.working(y) - eta) / np.exp(extras[2]))
        return zero * (y > 0 if strict else y >= 0) + (1 - zero) * amount * (y > 0)

    def sample(self, eta: Floats, extras: Floats, generator: np.random.Generator) -> Floats:
        amount = self.inverse(eta + np.exp(extras[2]) * generator.standard_normal(eta.shape))
        return amount * (generator.random(eta.shape) >= expit(self._log_odds(eta, extras)))

    def mean(self, eta: Floats, variance: Floats, extras: Floats) -> Floats:
        """For a normal η with the variance v, E[exp(η) p(η)] = E[exp(η)] E[p(η + v)]."""
        chance = normal_mean(lambda each: expit(-self._log_odds(each, extras[..., None])), eta + variance, variance)
        return chance * self.inverse(eta + (variance + np.exp(2 * extras[2])) / 2)
