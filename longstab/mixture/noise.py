"""Noise that differs between subjects, or is correlated in time. See `kernels.noise_levels` and `kernels.serial`."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from longstab._typing import Bools, Floats, Ints
from longstab.kernels import em
from longstab.kernels.mixed import LinearMixed
from longstab.kernels.noise_levels import MOST_SPREAD, NoiseLevelsKernel, rule
from longstab.kernels.rows import RowBlocks, row_blocks
from longstab.kernels.samples import plain
from longstab.kernels.serial import Serial, serial
from longstab.mixture.parametrization import Parametrization
from longstab.parameters import Parameters, Shapes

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
class SubjectRows:
    """The rows that each subject's sums are made of."""

    design: Floats  # fit or 1, row, column
    values: Floats  # fit or 1, row
    offsets: Ints  # subject + 1: where its rows begin

    @property
    def lengths(self) -> Ints:
        return np.diff(self.offsets)

    def blocks(self, tags: Floats | Ints, gather: em.BlockLayout) -> RowBlocks:
        """For a kernel, with one more number ``tags[row]``."""
        gather.expect(max(len(self.design), len(self.values)))
        extents = gather(1.0 * np.column_stack([self.offsets[:-1], self.lengths])[None])
        return row_blocks(plain(self.design), plain(self.values), plain(1.0 * tags), extents)


@dataclass(frozen=True, eq=False)
class SerialRows(SubjectRows):
    """One outcome's rows, for a stationary process beside the noise.

    Its parameter is ``serial``: the logs of the process's variance over the noise's, and of the rate at which its
    correlation decays.
    """

    times: Floats  # row: in units of the whole follow-up

    @cached_property
    def visit(self) -> Ints:
        """Each row's number among its subject's."""
        return np.arange(len(self.times)) - np.repeat(self.offsets[:-1], self.lengths)

    @cached_property
    def gaps(self) -> Floats:
        """The time since the subject's last row, or 0."""
        return np.diff(self.times, prepend=0) * (self.visit > 0)

    @property
    def shapes(self) -> Shapes:
        return {"serial": (2,)}

    def around(
        self, inner: Any, core: LinearMixed | NoiseLevelsKernel, parameters: Parameters, gather: em.BlockLayout
    ) -> Serial:
        normal = core.normal if isinstance(core, NoiseLevelsKernel) else core
        return serial(self.blocks(self.gaps, gather), inner, core.sums, normal, parameters["serial"])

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
