"""Families for states, grades and counts."""

from __future__ import annotations

import math
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import pandas as pd
import scipy
from scipy.special import betaln, expit, gammaln, log_expit, logit, ndtr, ndtri

from longstab._typing import Bools, Floats, Ints
from longstab.families.base import LARGEST_LOG, SATURATED, Coded, Extra, Family, log_normal_between, normal_mean
from longstab.kernels import families as kernel
from longstab.panel.columns import listed, shown
from longstab.panel.model import Curves

MAX_GRADES = 100
LARGEST_COUNT = 1e9
BEYOND = 1e3  # An ordinal outcome's outer thresholds.
LATENT_SD = 1.5  # Of noise and random effects together, for a start.
STATE = 2.0  # The working value of a state, in log odds.


def _is_count(y: Floats) -> Bools:
    return (y >= 0) & (y == np.round(y)) & (y <= LARGEST_COUNT)


def _positive_column(curves: Curves, column: str, role: str, whole: bool = False) -> Floats:
    """``[row]``: a column of exposures or of trials."""
    assert curves.covariates is not None
    given = curves.covariates[column]
    values = given.to_numpy(float) if pd.api.types.is_numeric_dtype(given) else np.zeros(len(given))
    if len(wrong := given[(values <= 0) | (whole & ~_is_count(values))]):
        raise ValueError(
            f"The {role} {shown(column)} must be a {'whole ' * whole}number above 0, and is "
            f"{listed(wrong.unique().tolist(), 3)} in {len(wrong):,} rows. Where a subject was not at risk, set "
            "the outcome to missing."
        )
    return values


@dataclass(frozen=True)
class Binomial(Family):
    """One of two values, with the log odds of the greater on a curve."""

    name = "binomial"
    code = kernel.BINOMIAL
    is_binary = True
    no: float = 0.0
    yes: float = 1.0

    @classmethod
    def of(cls, curves: Curves, name: str) -> Self:
        if len(values := np.unique(curves.y)) != 2:
            raise ValueError(
                f"A binomial outcome has two values, and {shown(name)} has {listed(values.tolist(), 4)}. For successes "
                "out of so many, give trials. Otherwise recode it, or use family='ordinal'."
            )
        return cls(float(values[0]), float(values[1]))

    @classmethod
    def example(cls, curves: Floats, middle: float, noise: float) -> tuple[Family, Floats, list[float]]:
        return cls(), (curves - middle) / noise, []

    def describe(self) -> str:
        return f"binary (logit of {self.yes:g} against {self.no:g})"

    def quantity(self, name: str) -> str:
        return f"probability that {name} is 1" if self.bounds == (0, 1) else super().quantity(name)

    @property
    def bounds(self) -> tuple[float, float]:
        return self.no, self.yes

    @property
    def levels(self) -> Floats:
        return np.array(self.bounds)

    @property
    def cuts(self) -> Floats:
        return np.zeros(1)

    def allows(self, y: Floats) -> Bools:
        return (y == self.no) | (y == self.yes)

    def _value(self, chance: Floats) -> Floats:
        return self.no * (1 - chance) + self.yes * chance

    def working(self, y: Floats) -> Floats:
        return np.where(y > self.no, STATE, -STATE)

    def inverse(self, working: Floats) -> Floats:
        return self._value(np.clip((1 + working / STATE) / 2, 0, 1))

    def coded(self, y: Floats) -> list[Coded]:
        return [Coded(self.code, 1.0 * (y > self.no))]

    def saturated(self, eta: Floats, extras: Floats) -> Bools:
        return np.abs(eta) > SATURATED

    def log_density(self, y: Floats, eta: Floats, extras: Floats) -> Floats:
        return log_expit(np.where(y > self.no, eta, -eta))

    def cdf(self, y: Floats, eta: Floats, extras: Floats, strict: bool = False) -> Floats:
        n_below = np.searchsorted(self.levels, y, "left" if strict else "right")
        return np.where(n_below == 1, expit(-eta), n_below / 2)

    def sample(self, eta: Floats, extras: Floats, generator: np.random.Generator) -> Floats:
        return np.where(generator.random(eta.shape) < expit(eta), self.yes, self.no)

    def mean(self, eta: Floats, variance: Floats, extras: Floats) -> Floats:
        return self._value(normal_mean(expit, eta, variance))

    def median(self, eta: Floats, variance: Floats, extras: Floats) -> Floats:
        return np.where(eta > 0, self.yes, self.no)


@dataclass(frozen=True)
class Successes(Family, named=False):
    """Successes out of so many trials, with their log odds on a curve: the family "binomial" with `trials`.

    Where the trials are a column, its curves are proportions, and values can be judged only `at_rows`.
    """

    name = "binomial_trials"
    code = kernel.SUCCESSES
    is_count = True
    trials: int | str  # A number, or a column.
    row_trials: Floats | None = field(default=None, repr=False, compare=False)

    def describe(self) -> str:
        return f"binomial (logit of successes out of {self.trials})"

    def quantity(self, name: str) -> str:
        return f"proportion of {name} out of {self.trials}" if self.per else super().quantity(name)

    @property
    def per(self) -> str | None:
        return "trial" if isinstance(self.trials, str) else None

    def at_risk(self, curves: Curves) -> Floats:
        if isinstance(self.trials, str):
            return _positive_column(curves, self.trials, "number of trials", whole=True)
        return super().at_risk(curves)

    def at_rows(self, curves: Curves, rows: Ints | slice = slice(None)) -> Self:
        return replace(self, row_trials=self.at_risk(curves)[rows]) if self.per else self

    @property
    def _n(self) -> Floats:
        """The trials behind a value. A proportion is the mean of one trial."""
        if isinstance(self.trials, str):
            return np.ones(()) if self.row_trials is None else self.row_trials
        return np.array(self.trials, float)

    @property
    def bounds(self) -> tuple[float, float]:
        return 0.0, float(self._n.max(initial=1))

    def allows(self, y: Floats) -> Bools:
        return _is_count(y) & (y <= self._n)

    def working(self, y: Floats) -> Floats:
        return logit((np.clip(y, 0, self._n) + 0.5) / (self._n + 1))

    def inverse(self, working: Floats) -> Floats:
        return self._n * expit(working)

    def extras(self, noise: float) -> list[Extra]:
        return [Extra.fixed(0)]  # The kernel looks up the levels only of a family that has a parameter.

    def coded(self, y: Floats) -> list[Coded]:
        level, trials = pd.factorize(np.broadcast_to(self._n, y.shape[-1:]))
        return [Coded(self.code, y, level, trials)]

    def log_constant(self, y: Floats) -> Floats:
        return -np.log1p(self._n) - betaln(y + 1, self._n - y + 1)

    def saturated(self, eta: Floats, extras: Floats) -> Bools:
        return np.abs(eta) > SATURATED

    def law(self, eta: Floats, extras: Floats) -> Any:
        return scipy.stats.binom(self._n.astype(int), expit(np.clip(eta, -35, 35)))

    def mean(self, eta: Floats, variance: Floats, extras: Floats) -> Floats:
        return self._n * normal_mean(expit, eta, variance)

    def median(self, eta: Floats, variance: Floats, extras: Floats) -> Floats:
        """The expected value for the subject with the median chance."""
        return self.inverse(eta)


@dataclass(frozen=True)
class Ordinal(Family):
    """Grades of a normal variable with unit noise, between fitted thresholds of which the first is 0.

    Its `extras` are all the thresholds, with a far one at each end.
    """

    name = "ordinal"
    code = kernel.ORDINAL
    has_unit_noise = True
    grades: tuple[float, ...]
    shares: tuple[float, ...]  # In the full sample.

    @classmethod
    def of(cls, curves: Curves, name: str) -> Self:
        grades, counts = np.unique(curves.y, return_counts=True)
        if not 1 < len(grades) <= MAX_GRADES:
            raise ValueError(
                f"An ordinal outcome has from 2 to {MAX_GRADES} grades, and {shown(name)} has {len(grades):,} values. "
                "Use family='censored' or 'skewed'."
            )
        return cls(tuple(grades.tolist()), tuple((counts / counts.sum()).tolist()))

    @classmethod
    def example(cls, curves: Floats, middle: float, noise: float) -> tuple[Family, Floats, list[float]]:
        width = 0.4  # Of an inner grade, in the curves' units.
        thresholds = [-BEYOND, 0, width / noise, 2 * width / noise, BEYOND]
        return cls((0.0, 1.0, 2.0, 3.0), (0.25,) * 4), (curves - middle + width) / noise, thresholds

    def describe(self) -> str:
        return f"ordinal (probit, {len(self.grades)} grades from {self.grades[0]:g} to {self.grades[-1]:g})"

    @property
    def bounds(self) -> tuple[float, float]:
        return self.grades[0], self.grades[-1]

    @property
    def levels(self) -> Floats:
        return np.array(self.grades)

    @property
    def cuts(self) -> Floats:
        return self._latent(np.cumsum(self.shares)[:-1])

    def indicators(self) -> dict[float, Family]:
        scores = np.eye(len(self.grades)).tolist()
        return {grade: replace(self, grades=tuple(own)) for grade, own in zip(self.grades, scores, strict=True)}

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
        cuts = zip(self.grades[1:-1], self.cuts[1:], strict=True)
        free = [Extra(f"threshold above {grade:g}", cut, 0, BEYOND / 2, rises=True) for grade, cut in cuts]
        return [Extra.fixed(-BEYOND), Extra.fixed(0), *free, Extra.fixed(BEYOND)]

    def coded(self, y: Floats) -> list[Coded]:
        lower = np.arange(len(self.grades))
        return [Coded(self.code, y, self._grade(y), self.levels, np.column_stack([lower + 1, lower]))]

    def saturated(self, eta: Floats, extras: Floats) -> Bools:
        return np.maximum(-eta, eta - extras[-2]) > 4

    def log_density(self, y: Floats, eta: Floats, extras: Floats) -> Floats:
        lower, upper = (_threshold(extras, self._grade(y) + step) - eta for step in (0, 1))
        return log_normal_between(lower, upper)

    def cdf(self, y: Floats, eta: Floats, extras: Floats, strict: bool = False) -> Floats:
        n_below = np.searchsorted(self.grades, y, "left" if strict else "right")
        return ndtr(_threshold(extras, n_below) - eta)

    def _grade_at(self, latent: Floats, extras: Floats) -> Floats:
        return self.levels[sum(latent > cut for cut in extras[1:-1])]

    def sample(self, eta: Floats, extras: Floats, generator: np.random.Generator) -> Floats:
        return self._grade_at(eta + generator.standard_normal(eta.shape), extras)

    def mean(self, eta: Floats, variance: Floats, extras: Floats) -> Floats:
        rises = zip(np.diff(self.grades), extras[1:-1], strict=True)
        return self.grades[0] + np.sum(
            [rise * ndtr((eta - cut) / np.sqrt(1 + variance)) for rise, cut in rises], axis=0
        )

    def median(self, eta: Floats, variance: Floats, extras: Floats) -> Floats:
        return self._grade_at(eta, extras)


def _threshold(thresholds: Floats, number: Ints) -> Floats:
    """``thresholds[number]``, where each threshold is an array that broadcasts against the numbers."""
    return np.select([number == j for j in range(len(thresholds))], list(thresholds))


@dataclass(frozen=True)
class Poisson(Family):
    """A count, with the log of its rate on a curve."""

    name = "poisson"
    code = kernel.POISSON
    is_count = True
    exposure: str | None = None  # The column of time at risk.

    @classmethod
    def example(cls, curves: Floats, middle: float, noise: float) -> tuple[Family, Floats, list[float]]:
        return cls(), 1 + curves, []

    def _describe(self, kind: str) -> str:
        return f"{kind} counts (log link{f', per {self.per}' if self.per else ''})"

    def describe(self) -> str:
        return self._describe("Poisson")

    @property
    def bounds(self) -> tuple[float, float]:
        return 0.0, math.inf

    def allows(self, y: Floats) -> Bools:
        return _is_count(y)

    def with_exposure(self, column: str | None) -> Self:
        return replace(self, exposure=column)

    @property
    def per(self) -> str | None:
        return f"unit of {self.exposure}" if self.exposure else None

    def offset(self, curves: Curves) -> Floats | float:
        return 0.0 if self.exposure is None else np.log(_positive_column(curves, self.exposure, "exposure"))

    def working(self, y: Floats) -> Floats:
        return np.log(np.maximum(y, 0) + 0.5)

    def inverse(self, working: Floats) -> Floats:
        return np.maximum(np.exp(np.minimum(working, LARGEST_LOG)) - (0 if self.exposure else 0.5), 0)

    def coded(self, y: Floats) -> list[Coded]:
        return [Coded(self.code, np.maximum(y, 0))]

    def log_constant(self, y: Floats) -> Floats:
        return -gammaln(np.maximum(y, 0) + 1)

    def saturated(self, eta: Floats, extras: Floats) -> Bools:
        return eta < -SATURATED

    def law(self, eta: Floats, extras: Floats) -> Any:
        return scipy.stats.poisson(np.exp(np.clip(eta, -LARGEST_LOG, LARGEST_LOG)))

    def sample(self, eta: Floats, extras: Floats, generator: np.random.Generator) -> Floats:
        return 1.0 * generator.poisson(np.exp(np.minimum(eta, math.log(LARGEST_COUNT / 2))))

    def mean(self, eta: Floats, variance: Floats, extras: Floats) -> Floats:
        return np.exp(np.minimum(eta + variance / 2, LARGEST_LOG))


@dataclass(frozen=True)
class NegativeBinomial(Poisson):
    """A count whose variance is μ + μ²/size."""

    name = "negative_binomial"
    code = kernel.NEGATIVE_BINOMIAL

    @classmethod
    def example(cls, curves: Floats, middle: float, noise: float) -> tuple[Family, Floats, list[float]]:
        return cls(), 1 + curves, [math.log(2)]

    def describe(self) -> str:
        return self._describe("negative binomial")

    def extras(self, noise: float) -> list[Extra]:
        return [Extra("size", math.log(3), -5, 7, logged=True), Extra.fixed(0)]

    def coded(self, y: Floats) -> list[Coded]:
        counts = np.maximum(y, 0)
        level, values = pd.factorize(counts.ravel())
        return [Coded(self.code, counts, level.reshape(y.shape), values)]

    def law(self, eta: Floats, extras: Floats) -> Any:
        return scipy.stats.nbinom(np.exp(extras[0]), expit(np.clip(extras[0] - eta, -LARGEST_LOG, 35)))

    def sample(self, eta: Floats, extras: Floats, generator: np.random.Generator) -> Floats:
        size = np.exp(extras[0])
        return super().sample(eta + np.log(generator.gamma(size, 1 / size, eta.shape) + 1e-300), extras, generator)


@dataclass(frozen=True)
class ZeroInflated(Poisson):
    """A Poisson count, or an extra zero (Lambert 1992). Its `law` is that of the count alone."""

    name = "zip"
    code = kernel.ZERO_INFLATED
    has_extra_zeros = True

    @classmethod
    def example(cls, curves: Floats, middle: float, noise: float) -> tuple[Family, Floats, list[float]]:
        return cls(), 1 + curves, [math.log(1 / 3)]

    def describe(self) -> str:
        return self._describe("zero-inflated Poisson")

    def extras(self, noise: float) -> list[Extra]:
        return [Extra("zero: Intercept", -1.5, -SATURATED, SATURATED), Extra.fixed(0)]

    def log_density(self, y: Floats, eta: Floats, extras: Floats) -> Floats:
        counted = log_expit(-extras[0]) + super().log_density(y, eta, extras)
        return np.where(y == 0, np.logaddexp(log_expit(extras[0]), counted), counted)

    def cdf(self, y: Floats, eta: Floats, extras: Floats, strict: bool = False) -> Floats:
        extra = expit(extras[0])
        return extra * (y > 0 if strict else y >= 0) + (1 - extra) * super().cdf(y, eta, extras, strict)

    def sample(self, eta: Floats, extras: Floats, generator: np.random.Generator) -> Floats:
        return super().sample(eta, extras, generator) * (generator.random(eta.shape) >= expit(extras[0]))

    def mean(self, eta: Floats, variance: Floats, extras: Floats) -> Floats:
        return expit(-extras[0]) * super().mean(eta, variance, extras)
