"""Noise that differs between subjects, or is correlated in time. See `kernels.noise_levels` and `kernels.serial`."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from longstab._typing import Bools, Floats, Ints
from longstab.kernels.noise_levels import MOST_SPREAD, rule
from longstab.mixture.parametrization import Parametrization
from longstab.parameters import Parameters

N_LEVELS, ROUGH_LEVELS = 7, 3
# An iteration only approaches zero. Levels that differ by a hundredth have got there, and so has the noise or the
# serial process if its SD is a hundredth of the other's.
NEXT_TO_NOTHING = 0.01


class NoiseLevels:
    """Its parameter is ``noise_spread``: the SD between subjects of the log of their noise's SD."""

    @staticmethod
    def start() -> Parameters:
        return {"noise_spread": np.full((1, 1), 0.4)}

    @staticmethod
    def at_bound(parameters: Parameters) -> Bools:
        spread = parameters["noise_spread"][:, 0]
        return (spread < NEXT_TO_NOTHING) | (spread >= MOST_SPREAD)

    @staticmethod
    def parametrization(parameters: Parameters) -> Parametrization:
        free = np.ones((int(not NoiseLevels.at_bound(parameters)[0]), 1))
        return Parametrization(len(free), lambda steps: {"noise_spread": parameters["noise_spread"] + steps @ free})

    @staticmethod
    def sample(parameters: Parameters, n_subjects: int, generator: np.random.Generator) -> Floats:
        """Each subject's noise variance over σ², under the first fit."""
        nodes, weights = rule(N_LEVELS)
        return np.exp(2 * parameters["noise_spread"][0] * generator.choice(nodes, n_subjects, p=weights))


@dataclass(frozen=True, eq=False)
class SerialRows:
    """One outcome's rows, for a stationary process beside the noise.

    Its parameter is ``serial``: the logs of the process's variance over the noise's, and of the rate at which its
    correlation decays.
    """

    design: Floats  # fit or 1, row, column
    values: Floats  # fit or 1, row
    times: Floats  # row: in units of the whole follow-up
    offsets: Ints  # subject + 1

    @cached_property
    def visit(self) -> Ints:
        """Each row's number among its subject's."""
        return np.arange(len(self.times)) - np.repeat(self.offsets[:-1], np.diff(self.offsets))

    @cached_property
    def gaps(self) -> Floats:
        """The time since the subject's last row, or 0."""
        return np.diff(self.times, prepend=0) * (self.visit > 0)

    @property
    def extents(self) -> Floats:
        """``[1, subject, 2]``: each subject's first row, and its number of rows."""
        return 1.0 * np.column_stack([self.offsets[:-1], np.diff(self.offsets)])[None]

    def start(self) -> Parameters:
        """As much variance as the noise, and a correlation of 0.6 between typical neighbours."""
        gaps = self.gaps[self.gaps > 0]
        return {"serial": np.log([[1, 0.5 / float(np.median(gaps) if len(gaps) else 1)]])}

    @staticmethod
    def vanished(parameters: Parameters) -> tuple[Bools, Bools]:
        """``[fit]``: whether the process has no variance, and whether the noise beside it has none."""
        ratio = np.exp(parameters["serial"][:, 0] / 2)
        return ratio < NEXT_TO_NOTHING, 1 / ratio < NEXT_TO_NOTHING

    @staticmethod
    def parametrization(parameters: Parameters) -> Parametrization:
        (no_process,), (no_noise,) = SerialRows.vanished(parameters)
        free = np.eye(2)[[not (no_process or no_noise), not no_process]]
        return Parametrization(len(free), lambda steps: {"serial": parameters["serial"] + steps @ free})

    def sample(self, parameters: Parameters, effects: Floats, noise: Floats, generator: np.random.Generator) -> Floats:
        """New values ``[row]`` under the first fit, from each subject's coefficients and the variance of its noise."""
        (ratio, rate), counts = np.exp(parameters["serial"][0]), np.diff(self.offsets)
        carried = np.exp(-rate * self.gaps) * (self.visit > 0)
        process, errors = generator.standard_normal((2, len(carried)))
        process *= np.sqrt(ratio * (1 - carried**2))
        for rows in np.split(np.argsort(self.visit), np.cumsum(np.bincount(self.visit)))[1:-1]:
            process[rows] += carried[rows] * process[rows - 1]
        curves = np.vecdot(self.design[0], effects.repeat(counts, axis=0))
        return curves + np.sqrt(noise).repeat(counts) * (process + errors)
