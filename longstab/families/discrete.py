"""Families for states, grades and counts."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from scipy.special import expit, gammaln, ndtr, ndtri

from longstab._typing import Bools, Floats, Ints
from longstab.families.base import SATURATED, Coded, Extra, Family, bounded_interval, normal_mean
from longstab.kernels import families as kernel
from longstab.panel.columns import listed, shown
from longstab.panel.model import Curves

MAX_GRADES = 100
LARGEST_COUNT = 1e9
BEYOND = 1e3  # An ordinal outcome's outer thresholds.
LATENT_SD = 1.5  # Of noise and random effects together, for a start.
STATE = 2.0  # The working value of a state, in log odds.


@dataclass(frozen=True)
class Binomial(Family):
    """One of two values, with the log odds of the greater on a curve."""

    name = "binomial"
    code = kernel.BINOMIAL
    no: float = 0.0
    yes: float = 1.0

    @classmethod
    def of(cls, curves: Curves, name: str, covariates: Floats | None = None) -> Self:
        if len(values := np.unique(curves.y)) != 2:
            raise ValueError(
                f"A binomial outcome has two values, and {shown(name)} has {listed(values.tolist(), 4)}. Recode it, or "
                "use family='ordinal'."
            )
        return cls(float(values[0]), float(values[1]))

    def describe(self) -> str:
        return f"binary (logit of {self.yes:g} against {self.no:g})"

    def allows(self, y: Floats) -> Bools:
        return (y == self.no) | (y == self.yes)

    def _value(self, chance: Floats) -> Floats:
        return self.no * (1 - chance) + self.yes * chance

    def working(self, y: Floats) -> Floats:
        return np.where(y > self.no, STATE, -STATE)

    def inverse(self, working: Floats) -> Floats:
        return self._value(np.clip((1 + working / STATE) / 2, 0, 1))

    def coded(self, y: Floats) -> Coded:
        return super().coded(y)._replace(y=1.0 * (y > self.no))

    def mean(self, eta: Floats, variance: Floats, extras: Floats) -> Floats:
        return self._value(normal_mean(expit, eta, variance))

    def interval(self, mean: Floats, reach: Floats) -> tuple[Floats, Floats]:
        return bounded_interval(mean, reach, self.no, self.yes)

    def saturated(self, eta: Floats, extras: Floats) -> Bools:
        return np.abs(eta) > SATURATED

    def sample(self, eta: Floats, extras: Floats, generator: np.random.Generator) -> Floats:
        return np.where(generator.random(eta.shape) < expit(eta), self.yes, self.no)


@dataclass(frozen=True)
class Ordinal(Family):
    """Grades of a normal variable with unit noise, between fitted thresholds of which the first is 0."""

    name = "ordinal"
    code = kernel.ORDINAL
    grades: tuple[float, ...]
    shares: tuple[float, ...]  # In the full sample.

    @classmethod
    def of(cls, curves: Curves, name: str, covariates: Floats | None = None) -> Self:
        grades, counts = np.unique(curves.y, return_counts=True)
        if not 1 < len(grades) <= MAX_GRADES:
            raise ValueError(
                f"An ordinal outcome has from 2 to {MAX_GRADES} grades, and {shown(name)} has {len(grades):,} values. "
                "Use family='censored' or 'skewed'."
            )
        return cls(tuple(grades.tolist()), tuple((counts / counts.sum()).tolist()))

    def describe(self) -> str:
        return f"ordinal (probit, {len(self.grades)} grades from {self.grades[0]:g} to {self.grades[-1]:g})"

    def allows(self, y: Floats) -> Bools:
        return np.isin(y, self.grades)

    def _grade(self, y: Floats) -> Ints:
        return np.minimum(np.searchsorted(self.grades, y), len(self.grades) - 1)

    def _latent(self, share_below: Floats) -> Floats:
        return LATENT_SD * (ndtri(share_below) - ndtri(self.shares[0]))

    @property
    def _scores(self) -> Floats:
        return self._latent(np.cumsum(self.shares) - np.divide(self.shares, 2))

    def working(self, y: Floats) -> Floats:
        return self._scores[self._grade(y)]

    def inverse(self, working: Floats) -> Floats:
        return np.interp(working, self._scores, self.grades)

    def extras(self, noise: float) -> list[Extra]:
        cuts = zip(self.grades[1:], self._latent(np.cumsum(self.shares)[1:-1]), strict=False)
        free = [Extra(f"threshold above {grade:g}", cut, 0, BEYOND / 2, rises=True) for grade, cut in cuts]
        return [Extra.fixed(-BEYOND), Extra.fixed(0), *free, Extra.fixed(BEYOND)]

    def coded(self, y: Floats) -> Coded:
        lower = np.arange(len(self.grades))
        return Coded(y, self._grade(y), np.array(self.grades), np.column_stack([lower + 1, lower]))

    def mean(self, eta: Floats, variance: Floats, extras: Floats) -> Floats:
        rises = zip(np.diff(self.grades), extras[1:-1], strict=True)
        return self.grades[0] + np.sum(
            [rise * ndtr((eta - cut) / np.sqrt(1 + variance)) for rise, cut in rises], axis=0
        )

    def interval(self, mean: Floats, reach: Floats) -> tuple[Floats, Floats]:
        return bounded_interval(mean, reach, self.grades[0], self.grades[-1])

    def saturated(self, eta: Floats, extras: Floats) -> Bools:
        return np.maximum(-eta, eta - extras[-2]) > 4

    def sample(self, eta: Floats, extras: Floats, generator: np.random.Generator) -> Floats:
        return np.array(self.grades)[
            np.searchsorted(np.ravel(extras[1:-1]), eta + generator.standard_normal(eta.shape))
        ]


@dataclass(frozen=True)
class Poisson(Family):
    """A count, with the log of its rate on a curve."""

    name = "poisson"
    code = kernel.POISSON
    exposure: str | None = None  # The column of time at risk.

    def describe(self) -> str:
        kind = {"poisson": "Poisson", "negative_binomial": "negative binomial", "zip": "zero-inflated Poisson"}
        return f"{kind[self.name]} counts (log link{f', per unit of {self.exposure}' if self.exposure else ''})"

    def allows(self, y: Floats) -> Bools:
        return (y >= 0) & (y == np.round(y)) & (y <= LARGEST_COUNT)

    def offset(self, curves: Curves) -> Floats | float:
        if self.exposure is None:
            return 0.0
        assert curves.covariates is not None
        exposure = curves.covariates[self.exposure]
        if not pd.api.types.is_numeric_dtype(exposure) or (exposure <= 0).any():
            wrong = exposure[exposure <= 0] if pd.api.types.is_numeric_dtype(exposure) else exposure
            raise ValueError(
                f"The exposure {shown(self.exposure)} must be a number above 0, and is "
                f"{listed(wrong.unique().tolist(), 3)} in {len(wrong):,} rows. Where a subject was not at risk, set "
                "the outcome to missing."
            )
        return np.log(exposure.to_numpy(float))

    def working(self, y: Floats) -> Floats:
        return np.log(np.maximum(y, 0) + 0.5)

    def inverse(self, working: Floats) -> Floats:
        return np.maximum(np.exp(np.minimum(working, 100)) - (0 if self.exposure else 0.5), 0)

    def log_constant(self, y: Floats) -> Floats:
        return -gammaln(np.maximum(y, 0) + 1)

    def coded(self, y: Floats) -> Coded:
        return super().coded(y)._replace(y=np.maximum(y, 0))

    def mean(self, eta: Floats, variance: Floats, extras: Floats) -> Floats:
        return np.exp(np.minimum(eta + variance / 2, 100))

    def interval(self, mean: Floats, reach: Floats) -> tuple[Floats, Floats]:
        return bounded_interval(mean, reach, 0, math.inf)

    def saturated(self, eta: Floats, extras: Floats) -> Bools:
        return eta < -SATURATED

    def sample(self, eta: Floats, extras: Floats, generator: np.random.Generator) -> Floats:
        return 1.0 * generator.poisson(np.exp(np.minimum(eta, math.log(LARGEST_COUNT / 2))))


@dataclass(frozen=True)
class NegativeBinomial(Poisson):
    """A count whose variance is μ + μ²/size."""

    name = "negative_binomial"
    code = kernel.NEGATIVE_BINOMIAL

    def extras(self, noise: float) -> list[Extra]:
        return [Extra("size", math.log(3), -5, 7, logged=True), Extra.fixed(0)]

    def coded(self, y: Floats) -> Coded:
        counts = np.maximum(y, 0)
        level, values = pd.factorize(counts.ravel())
        return Coded(counts, level.reshape(y.shape), values, np.tile([0, 1], (len(values), 1)))

    def sample(self, eta: Floats, extras: Floats, generator: np.random.Generator) -> Floats:
        size = np.exp(extras[0])
        return super().sample(eta + np.log(generator.gamma(size, 1 / size, eta.shape) + 1e-300), extras, generator)


@dataclass(frozen=True)
class ZeroInflated(Poisson):
    """A Poisson count, or an extra zero (Lambert 1992)."""

    name = "zip"
    code = kernel.ZERO_INFLATED

    def extras(self, noise: float) -> list[Extra]:
        return [Extra("zero: Intercept", -1.5, -SATURATED, SATURATED), Extra.fixed(0)]

    def coded(self, y: Floats) -> Coded:
        return super().coded(y)._replace(extras=np.array([[0, 1]]))

    def mean(self, eta: Floats, variance: Floats, extras: Floats) -> Floats:
        return expit(-extras[0]) * super().mean(eta, variance, extras)

    def sample(self, eta: Floats, extras: Floats, generator: np.random.Generator) -> Floats:
        return super().sample(eta, extras, generator) * (generator.random(eta.shape) >= expit(extras[0]))
