"""Noise whose variance differs between outcomes, or between times. `kernels.noise_ratios` has the formulas.

The parameter is ``noise_ratio``: the variances over the class's σ², outcome by outcome. Only those products have a
meaning, so σ² and the ratios together have one free parameter fewer than they have numbers.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from longstab._typing import Floats, Ints
from longstab.kernels import em
from longstab.kernels.mixed import LinearMixed
from longstab.kernels.noise_levels import NoiseLevelsKernel
from longstab.kernels.noise_ratios import ByOutcome, ByTime, by_time, ratios
from longstab.kernels.samples import plain
from longstab.kernels.simd import lanes, running_sums
from longstab.mixture.noise import SubjectRows
from longstab.parameters import Parameters, Shapes

# Times are waves, each with a variance of its own, if there are no more than so many, and each has so many visits.
MOST_WAVES, LEAST_VISITS = 30, 10


@dataclass(frozen=True, eq=False)
class NoiseByOutcome:
    sums: Sequence[Floats]  # For each outcome: fit or 1, subject, sum
    columns: Sequence[Ints]  # For each outcome: the numbers of its columns in the whole model
    least: Floats  # fit or 1, outcome: the floor of its variance
    lengths = None

    @property
    def shapes(self) -> Shapes:
        return {"noise_ratio": (len(self.sums),)}

    def around(
        self, inner: Any, core: LinearMixed | NoiseLevelsKernel, parameters: Parameters, gather: em.BlockLayout
    ) -> ByOutcome:
        n_outcomes, p = len(self.sums), sum(map(len, self.columns))
        where, owner = [], np.zeros(p, np.int64)
        for outcome, columns in enumerate(self.columns):
            first, second = np.append(columns, p)[np.array(np.tril_indices(len(columns) + 1))]
            where.append(np.column_stack([np.full(len(first), outcome), first, second]))
            owner[columns] = outcome
        n_fits = max(map(len, self.sums))
        products = np.dstack([np.broadcast_to(own, (n_fits, *own.shape[1:]))[..., :-1] for own in self.sums])
        counts = np.dstack([own[:1, :, -1] for own in self.sums])
        if isinstance(core, NoiseLevelsKernel):
            normal, posterior, precision = core.normal, core.posterior, core.precision
        else:
            normal, posterior, precision = core, lanes(len(core.mean), 1) + 1, np.ones(1)
        cells = np.ones((n_outcomes, 1)), np.arange(n_outcomes).reshape(-1, 1)
        return ByOutcome(
            ratios(parameters["noise_ratio"], plain(self.least), *cells),
            inner,
            normal,
            core.sums,
            gather(products),
            gather(counts),
            np.concatenate(where),
            owner,
            posterior,
            precision,
            coefficients=lanes(p + 1),
            running=running_sums(2 * n_outcomes),
        )


@dataclass(frozen=True, eq=False)
class VarianceCurve:
    """How the log of one outcome's noise variance runs over time.

    With `waves`, each has its own, and a time between two lies on the line between them. Without, it is a quadratic
    from `first` to `last`, in Bernstein's form. Beyond the ends it stays level.
    """

    waves: Floats
    first: float
    last: float

    @staticmethod
    def waves_among(times: Floats, n_visits: Ints) -> Floats:
        """These distinct times, or none if they are ragged. Up to three can always have a variance each."""
        regular = len(times) <= 3 or (len(times) <= MOST_WAVES and n_visits.min() >= LEAST_VISITS)
        return times if regular else times[:0]

    @property
    def landmarks(self) -> Floats:
        """The times at which a paper would report it, one for each parameter."""
        return self.waves if len(self.waves) else np.linspace(self.first, self.last, 3)

    def terms(self, times: Floats) -> tuple[Floats, Ints]:
        """``[time, 3]``: the shares that parameters have in the log variance, and the numbers of those parameters."""
        if not len(self.waves):
            x = np.interp(times, [self.first, self.last], [0, 1])
            return np.column_stack([(1 - x) ** 2, 2 * x * (1 - x), x**2]), np.tile(np.arange(3), (len(times), 1))
        beyond, before = np.modf(np.interp(times, self.waves, np.arange(len(self.waves))))
        numbers = np.minimum(before.astype(int)[:, None] + [0, 1, 1], len(self.waves) - 1)
        return np.column_stack([1 - beyond, beyond, 0 * beyond]), numbers

    def at(self, ratio: Floats, times: Floats) -> Floats:
        """``[fit, time]``, from ``ratio[fit, parameter]``."""
        shares, numbers = self.terms(times)
        return np.exp(np.vecdot(np.log(ratio)[:, numbers], shares))


@dataclass(frozen=True, eq=False)
class NoiseByTime:
    rows: SubjectRows  # Of all outcomes.
    cells: Ints  # row
    shares: Floats  # cell, term: see `VarianceCurve.terms`
    numbers: Ints  # cell, term
    least: Floats  # fit or 1, ratio: the floor of its variance

    @property
    def lengths(self) -> Ints:
        return self.rows.lengths

    @property
    def shapes(self) -> Shapes:
        return {"noise_ratio": self.least.shape[1:]}

    def around(self, inner: Any, core: LinearMixed, parameters: Parameters, gather: em.BlockLayout) -> ByTime:
        noise = ratios(parameters["noise_ratio"], plain(self.least), self.shares, self.numbers)
        return by_time(noise, inner, core, self.rows.blocks(self.cells, gather))
