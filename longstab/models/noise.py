"""Noise that differs between subjects, beside a linear mixed model. `kernels.levels` has the formulas."""

from __future__ import annotations

import numpy as np

from longstab._typing import Bools, Floats
from longstab.kernels.levels import MOST_SPREAD, rule
from longstab.models.chart import Chart
from longstab.parameters import Parameters

N_LEVELS, ROUGH_LEVELS = 7, 3
NO_SPREAD = 0.01  # An iteration only approaches zero. Levels that differ by a hundredth have got there.


class NoiseLevels:
    """Its parameter is ``noise_spread``: the SD between subjects of the log of their noise's SD."""

    @staticmethod
    def start() -> Parameters:
        return {"noise_spread": np.full((1, 1), 0.4)}

    @staticmethod
    def at_bound(parameters: Parameters) -> Bools:
        spread = parameters["noise_spread"][:, 0]
        return (spread < NO_SPREAD) | (spread >= MOST_SPREAD)

    @staticmethod
    def chart(parameters: Parameters) -> Chart:
        free = np.ones((int(not NoiseLevels.at_bound(parameters)[0]), 1))
        return Chart(len(free), lambda steps: {"noise_spread": parameters["noise_spread"] + steps @ free})

    @staticmethod
    def sample(parameters: Parameters, n_subjects: int, generator: np.random.Generator) -> Floats:
        """Each subject's noise variance over σ², under the first fit."""
        nodes, weights = rule(N_LEVELS)
        return np.exp(2 * parameters["noise_spread"][0] * generator.choice(nodes, n_subjects, p=weights))
