"""Standard errors from the observed information, or from a sandwich, for any model that has a chart.

Derivatives are central differences of the subjects' log-densities, so a model needs no formulas of its own for them.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from longstab._typing import Bools, Floats, Ints
from longstab.kernels.em import Evaluation
from longstab.mixture.parametrization import Parametrization
from longstab.parameters import Parameters

STEP = 1e-3  # In a chart's coordinates. The errors from truncation and from rounding are then both about 1e-7.
TANGENT = 1e-4  # In standard errors.
BATCH_NUMBERS = 2**19  # Subjects times evaluations.
ALIKE = 2e-4  # The mean difference between the subjects' log-densities under a likelihood and under a stand-in for it.
SUBJECTS_FOR_SCORES = 3  # For each parameter. With fewer, the outer product of the scores says too little.
MAX_PARAMETERS = 250  # The information takes the square of this many passes over the subjects.

# The data do not determine a coordinate with less information than this, nor a direction with less than this share of
# what its coordinates have one by one.
LEAST_INFORMATION, LEAST_SHARE = 1e-3, 1e-4


@dataclass(frozen=True, eq=False)
class SamplingDistribution:
    """The sampling distribution of a fit, as independent directions in which its parameters vary."""

    axes: Parameters  # axis, ...: the change of each array for one standard error along the axis
    determined: Bools  # axis: the others are flat, and their lengths mean only that
    df: float  # Of the t distribution for intervals.

    def of(self, function: Callable[[Parameters], Floats], parameters: Parameters) -> tuple[Floats, Bools]:
        """The standard errors of ``function(parameters)[0]`` by the delta method, and which the data determine."""
        above, below = (
            function(parameters | {name: parameters[name] + sign * TANGENT * axes for name, axes in self.axes.items()})
            for sign in (1, -1)
        )
        squares = np.broadcast_to(((above - below) / (2 * TANGENT)) ** 2, (len(self.determined), *above.shape[1:]))
        variance = squares[self.determined].sum(axis=0)
        return np.sqrt(variance), squares[~self.determined].sum(axis=0) <= variance


@dataclass(frozen=True, eq=False)
class LogLikelihood:
    """A fit's objective around its maximum."""

    evaluate: Callable[[Parameters], Evaluation]
    parameters: Parameters
    parametrization: Parametrization
    weights: Floats  # subject

    def _at(self, steps: Floats) -> Evaluation:
        return self.evaluate(self.parameters | self.parametrization.move(steps))

    def _batches(self, count: int) -> list[Ints]:
        return np.array_split(np.arange(count), min(count, 1 + count * len(self.weights) // BATCH_NUMBERS))

    def scores(self) -> Floats:
        """``[subject, coordinate]``: the derivatives of each subject's log-density."""
        steps, scores = (
            STEP * np.eye(self.parametrization.size),
            np.empty((len(self.weights), self.parametrization.size)),
        )
        for batch in self._batches(len(steps)):
            scores[:, batch] = (self._at(steps[batch]).log_density - self._at(-steps[batch]).log_density).T / (2 * STEP)
        return scores

    def information(self) -> Floats:
        """Minus the Hessian of the likelihood, or of a smooth stand-in for it.

        Where no stand-in is close enough, it is the outer product of the scores (Berndt et al. 1974).
        """
        if not self.parametrization.smoothers:
            return self._curvature()
        exact = self.evaluate(self.parameters).log_density[0]
        for smoother in self.parametrization.smoothers:
            smooth = replace(self, parameters=self.parameters | smoother)
            differences = np.abs(self.evaluate(smooth.parameters).log_density[0] - exact)
            if np.average(differences, weights=self.weights) < ALIKE:
                return smooth._curvature()
        if np.count_nonzero(self.weights) < SUBJECTS_FOR_SCORES * self.parametrization.size:
            return smooth._curvature()
        scores = np.nan_to_num(self.scores())
        return scores.T @ (self.weights[:, None] * scores)

    def _curvature(self) -> Floats:
        """Minus the Hessian. With c(v) = f(v) + f(−v) − 2f(0), the term for i and j is c(i + j) − c(i) − c(j)."""
        size, (first, second) = self.parametrization.size, np.triu_indices(self.parametrization.size)
        centre, bends = self._at(np.zeros((1, size))), np.zeros((size, size))
        for batch in self._batches(len(first)):
            steps = np.zeros((len(batch), size))
            steps[np.arange(len(batch)), first[batch]] = steps[np.arange(len(batch)), second[batch]] = STEP
            for side in self._at(steps), self._at(-steps):
                change = (side.log_density - centre.log_density) @ self.weights + side.log_prior - centre.log_prior
                bends[first[batch], second[batch]] += change / STEP**2
        own = np.diag(bends)
        mixed = np.triu(bends - own - own[:, None], 1) / 2
        return -(mixed + mixed.T + np.diag(own))

    def errors(self, groups: Ints | None = None, strata: Ints | None = None) -> SamplingDistribution:
        """From the inverse of the information H, or with `groups` from the sandwich H⁻¹ (Σ s s') H⁻¹ over them."""
        information = np.nan_to_num(self.information())
        informed = np.diag(information) > LEAST_INFORMATION
        scale = np.sqrt(np.where(informed, np.diag(information), 1))
        shares, directions = np.linalg.eigh(information * np.outer(informed, informed) / np.outer(scale, scale))
        determined = shares > LEAST_SHARE
        axes = (directions / np.sqrt(np.maximum(shares, LEAST_SHARE))).T / scale
        df = np.inf
        if groups is not None:
            axes[determined], df = self._sandwich(axes[determined], groups, strata)
        above, below = self.parametrization.move(TANGENT * axes), self.parametrization.move(-TANGENT * axes)
        return SamplingDistribution(
            {name: (above[name] - below[name]) / (2 * TANGENT) for name in above}, determined, df
        )

    def _sandwich(self, axes: Floats, groups: Ints, strata: Ints | None) -> tuple[Floats, float]:
        """The G groups of a stratum vary about their own mean, with the factor G/(G − 1) and G − 1 degrees of freedom.

        A group that is alone in its stratum is compared with zero, the mean of all, which errs on the wide side.
        """
        sums, stratum = np.zeros((groups.max() + 1, len(axes))), np.zeros(groups.max() + 1, int)
        np.add.at(sums, groups, self.weights[:, None] * np.nan_to_num(self.scores()) @ axes.T)
        stratum[groups] = 0 if strata is None else strata
        used = np.bincount(groups, self.weights) > 0
        sums, (_, stratum, sizes) = sums[used], np.unique(stratum[used], return_inverse=True, return_counts=True)
        totals, size = np.zeros((len(sizes), len(axes))), sizes[stratum, None]
        np.add.at(totals, stratum, sums)
        sums = (sums - (size > 1) * totals[stratum] / size) * np.sqrt(size / np.maximum(size - 1, 1))
        variances, turn = np.linalg.eigh(sums.T @ sums)
        return (turn * np.sqrt(np.maximum(variances, 0))).T @ axes, float(len(sums) - len(sizes))
