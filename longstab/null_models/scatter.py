"""Scatter about a subject's curve that is not normal with one variance: heavy tails, uneven noise, and counts.

Each kind tells the latent model which weighted normal values stand for its rows, given what is known of their curves
so far (a variational step), and draws new rows. Everything is on the link's scale.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import roots_hermitenorm, softmax

from longstab._typing import Floats, Ints
from longstab.clustering.method import Method
from longstab.families import Family
from longstab.growth import GrowthMixture
from longstab.growth.noise import Noise
from longstab.mixture.search import Search
from longstab.parameters import Parameters
from longstab.representations import BSpline, Regressors, Scale, Visits
from longstab.representations.adjusted import encoding_of

NODES, WEIGHTS = roots_hermitenorm(31)
FEW_NODES, FEW_WEIGHTS = roots_hermitenorm(9)
FEW_WEIGHTS = FEW_WEIGHTS / FEW_WEIGHTS.sum()
LEAST_VARIANCE = 1e-4  # Of a curve, so that differences of the log-density keep their digits.
LONGEST_STEP = 5.0  # In the log of a rate. Newton's step overshoots from far below a count.


class Known(NamedTuple):
    """Of each row of a measure."""

    value: Floats  # Latent.
    recorded: Floats
    subject: Ints
    curve: Floats  # The mean, given the subject's rows.
    variance: Floats  # Of the curve, likewise.

    @property
    def squares(self) -> Floats:
        """The expected square of the noise."""
        return (self.value - self.curve) ** 2 + self.variance


@dataclass(frozen=True)
class Heavy:
    """Student's t: a normal whose variance is drawn anew for each row."""

    sd: float
    df: float

    def weighted(self, rows: Known, noise: float) -> tuple[Floats, Floats]:
        """Values, and the weights by which the variance `noise` is divided."""
        return rows.value, (self.df + 1) / (self.df + rows.squares / noise)

    def draw(self, curves: Floats, sd: Floats, level: Floats, generator: np.random.Generator) -> Floats:
        """`level` is a standard normal number that all rows of a subject share."""
        return curves + sd * generator.standard_t(self.df, len(curves))


@dataclass(frozen=True)
class Uneven:
    """Normal noise whose SD is log-normal between subjects."""

    sd: float
    spread: float

    def weighted(self, rows: Known, noise: float) -> tuple[Floats, Floats]:
        log_weights = -2 * self.spread * NODES
        counts, squares = np.bincount(rows.subject)[:, None], np.bincount(rows.subject, rows.squares / noise)[:, None]
        chances = softmax(np.log(WEIGHTS) + (counts * log_weights - squares * np.exp(log_weights)) / 2, axis=1)
        return rows.value, (chances @ np.exp(log_weights))[rows.subject]

    def draw(self, curves: Floats, sd: Floats, level: Floats, generator: np.random.Generator) -> Floats:
        return curves + sd * np.exp(self.spread * level) * generator.standard_normal(len(curves))


@dataclass(frozen=True, eq=False)
class TimeScatter:
    """Normal noise whose variance changes with time."""

    sd: float
    ratio: Floats  # row: its variance over sd²

    def weighted(self, rows: Known, noise: float) -> tuple[Floats, Floats]:
        return rows.value, 1 / self.ratio

    def draw(self, curves: Floats, sd: Floats, level: Floats, generator: np.random.Generator) -> Floats:
        return curves + sd * np.sqrt(self.ratio) * generator.standard_normal(len(curves))


@dataclass(frozen=True, eq=False)
class FamilyScatter:
    """The family's own distribution about the curve, where there is no noise to add: counts, successes and costs."""

    family: Family
    extras: Floats
    sd = 1.0

    def weighted(self, rows: Known, noise: float) -> tuple[Floats, Floats]:
        """Newton's step, with the derivatives averaged over the curve: that keeps the mean of low counts right.

        For a standard normal z, E f′ = E[z f] and E f″ = E[(z² − 1) f] (Stein's lemma), so the log-density suffices.
        """
        sd = np.sqrt(np.maximum(rows.variance, LEAST_VARIANCE))
        heights = self.family.log_density(rows.recorded, rows.curve + sd * FEW_NODES[:, None], self.extras)
        score = (FEW_WEIGHTS * FEW_NODES) @ heights / sd
        bend = (FEW_WEIGHTS * (1 - FEW_NODES**2)) @ heights / sd**2
        information = np.maximum(bend, np.abs(score) / LONGEST_STEP + 1e-12)
        return rows.curve + score / information, noise * information

    def draw(self, curves: Floats, sd: Floats, level: Floats, generator: np.random.Generator) -> Floats:
        return self.family.sample(curves, self.extras, generator)


Scatter = Heavy | Uneven | TimeScatter | FamilyScatter


def scatter_of(visits: Visits, covariates: str | None, noise_model: str | None) -> Scatter | None:
    """With the parameters of one class of splines. None for normal noise with one variance."""
    family = visits.family

    def method(random: str, residual: str = "shared") -> Method:
        model = GrowthMixture(random, residual=residual).learn((visits,))
        return Method(encoding_of(BSpline(), (visits,), None, covariates), model)

    def one_class(method: Method) -> Parameters:
        return method.bind((visits,), visits.weights[None]).fit(1, Search(np.zeros(1, int))).parameters

    if not family.has_noise and family.levels is None:
        return FamilyScatter(family, one_class(method("line"))["extra"][0, 1:] if family.extras(1) else np.zeros(0))
    if family.has_t_noise:
        df, scale = np.exp(one_class(method("line"))["extra"][0, 1:])
        return Heavy(scale, df)
    if noise_model == "subject":
        fit = one_class(method("all", "subject"))
        return Uneven(Scale.of(visits).sd * np.exp(fit["class_log_noise"].item() / 2), fit["noise_spread"].item())
    if noise_model == "time":
        own = method("all", "time")
        assert isinstance(own.input, Regressors)
        variances = Noise("time").variance(one_class(own), own.input, 0, visits.times)[0, 0, visits.index]
        return TimeScatter(np.sqrt(variances.mean()), variances / variances.mean())
    return None
