"""Outcomes of each family, drawn about latent curves."""

import math

import numpy as np

from longstab._checks import check_choice
from longstab._typing import Floats
from longstab.families import (
    FAMILIES,
    Binomial,
    Censored,
    Family,
    NegativeBinomial,
    Normal,
    Ordinal,
    Poisson,
    Skewed,
    Student,
    ZeroInflated,
)
from longstab.simulate.design import TREND

MIDDLE = TREND / 2  # Of the population's curves.
GRADE = 0.4  # The width of an inner grade, in the curves' units.
FREEDOM, SIZE, EXTRA_ZEROS = 3, 2, 0.25


def outcomes(family: str, curves: Floats, noise: float, rng: np.random.Generator) -> Floats:
    """A value about each point of the curves. `noise` is the scale of its error, unless it is a count."""
    check_choice("family", family, list(FAMILIES))
    log_noise, log_rate, cuts = math.log(noise), 1 + curves, [-np.inf, 0, GRADE / noise, 2 * GRADE / noise, np.inf]
    models: list[tuple[Family, Floats, list[float]]] = [
        (Normal(), curves, [log_noise]),
        (Student(), curves, [math.log(FREEDOM), log_noise]),
        (Skewed(origin=0, power=0, low=1e-100, high=1e100), curves, [log_noise]),
        (Censored(floor=0, ceiling=None), curves, [log_noise]),
        (Binomial(), (curves - MIDDLE) / noise, []),
        (Ordinal(grades=(0.0, 1.0, 2.0, 3.0), shares=(0.25,) * 4), (curves - MIDDLE + GRADE) / noise, cuts),
        (Poisson(), log_rate, []),
        (NegativeBinomial(), log_rate, [math.log(SIZE)]),
        (ZeroInflated(), log_rate, [math.log(EXTRA_ZEROS / (1 - EXTRA_ZEROS))]),
    ]
    model, predictor, extras = next(each for each in models if each[0].name == family)
    return model.sample(predictor, np.array(extras), rng)
