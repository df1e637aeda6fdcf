"""The EM driver. It knows a model only as a named tuple with a `step`, and parameters only as a table of numbers."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from longstab._typing import Floats
from longstab.kernels.jit import helper, kernel
from longstab.kernels.samples import Sample, by_subject, gather
from longstab.kernels.simd import LANES, exp, filled, lanes, log, vectors, where_equal, where_less

CONVERGED, UNCONVERGED, FAILED = 0, 1, 2


def step(model: Any, fit: int, sample: Sample, posterior: Floats, given: bool, theta: Floats, new: Floats) -> float:
    """One E and M step from ``theta[class, parameter]`` to `new`. Models supply it through `jit.method`.

    It returns the objective at `theta` per unit of weight, or −inf where `theta` is no valid model, and writes
    ``posterior[block, class, lane]``. If that is `given`, the step reads it instead, and its value means nothing.
    """
    raise NotImplementedError


@helper
def normalise(log_joint: Any, posterior: Any, block: int) -> Any:
    """Write a block's posterior probabilities, and return the log of the mixture's density. Overwrites `log_joint`."""
    top, k = log_joint[0], len(log_joint)
    if k == 1:
        posterior[block, 0] = filled(1.0)
        return top
    # The largest term is exp(0), so only the loser of each comparison needs an exp. The way back sorts them out.
    for c in range(1, k):
        term = log_joint[c]
        posterior[block, c] = top - term
        log_joint[c], top = where_less(top, term, top, term), where_less(top, term, term, top)
    density = filled(1.0)
    for c in range(1, k):
        log_joint[c] = exp(log_joint[c] - top)
        density += log_joint[c]
    leader = scale = 1.0 / density
    for c in range(k - 1, 0, -1):
        lead, loser = posterior[block, c], log_joint[c] * scale
        posterior[block, c], leader = where_less(lead, 0.0, leader, loser), where_less(lead, 0.0, loser, leader)
    posterior[block, 0] = leader
    return top + log(density)


@helper
def _copy(source: Floats, target: Floats) -> None:
    for c in range(source.shape[0]):
        for j in range(source.shape[1]):
            target[c, j] = source[c, j]


@helper
def _leap(theta: Floats, one: Floats, two: Floats, reach: float, target: Floats) -> float:
    """Extrapolate two steps, by at most `reach`: SQUAREM's third scheme (Varadhan and Roland 2008)."""
    speed, bend = 0.0, 1e-300
    for c in range(theta.shape[0]):
        for j in range(theta.shape[1]):
            first, second = one[c, j] - theta[c, j], two[c, j] - 2 * one[c, j] + theta[c, j]
            speed += first * first
            bend += second * second
    length = math.sqrt(speed / bend)
    length = reach if length > reach else length if length > 1 else 1.0
    for c in range(theta.shape[0]):
        for j in range(theta.shape[1]):
            first, second = one[c, j] - theta[c, j], two[c, j] - 2 * one[c, j] + theta[c, j]
            target[c, j] = theta[c, j] + length * (2 * first + length * second)
    return length


@kernel
def _climb(
    model: Any,
    sample: Sample,
    labels: Floats,
    n_given: int,
    tolerance: float,
    max_cycles: int,
    thetas: Floats,
    record: Floats,
    posteriors: Floats,
    scratch: Floats,
) -> None:
    one, two, far = scratch[0], scratch[1], scratch[2]
    given, free = n_given >= 0, n_given < 0  # Literal True and False would each compile `step` again.
    for fit in range(thetas.shape[0]):
        posterior = posteriors[fit % len(posteriors)]
        for start in range(thetas.shape[1]):
            theta = thetas[fit, start]
            for spare in range(len(scratch)):  # A step need not write every parameter.
                _copy(theta, scratch[spare])
            if n_given:
                members, classes = vectors(posterior), vectors(labels)
                for block in range(sample.n_blocks[fit]):
                    for c in range(len(theta)):
                        members[block, c] = where_equal(classes[fit, start, block], c, 1.0)
            for _ in range(n_given):
                step(model, fit, sample, posterior, given, theta, one)
                _copy(one, theta)

            level = record[fit, start, 2] = step(model, fit, sample, posterior, free, theta, one)
            for earlier in range(start):
                if abs(record[fit, earlier, 2] - level) < 1e-11:  # The same start again.
                    level = -math.inf
            gain, reach = math.inf, 4.0
            for _ in range(max_cycles):
                if gain < tolerance or not level > -math.inf:
                    break
                before = level
                level = step(model, fit, sample, posterior, free, one, two)
                if not level > -math.inf:
                    break
                length = _leap(theta, one, two, reach, far)
                # A step after the leap brings it back inside the model's constraints.
                landed = step(model, fit, sample, posterior, free, far, theta)
                if landed > -math.inf:
                    landed = step(model, fit, sample, posterior, free, theta, one)
                if landed >= level:
                    level, reach = landed, 4 * reach if length == reach else reach
                else:
                    _copy(two, theta)
                    level, reach = step(model, fit, sample, posterior, free, theta, one), 1 + length / 4
                gain = abs(level - before)
            record[fit, start, 0], record[fit, start, 1] = level if level > -math.inf else -math.inf, gain


@dataclass(frozen=True)
class Climb:
    """Where each start of each fit ended."""

    theta: Floats  # fit, start, class, parameter
    objective: Floats  # fit, start: −inf where the start failed, or repeated an earlier one
    gain: Floats  # fit, start: the change of the objective over the last three steps
    posterior: Floats  # fit or 1, block, class, lane

    def best(self, count: int = 1) -> Climb:
        """The highest starts. Among those that differ only by rounding, the earlier wins."""
        order = np.argsort(1e-9 * np.arange(self.objective.shape[1]) - self.objective, axis=1, kind="stable")
        kept = np.arange(len(order))[:, None], order[:, :count]
        return Climb(self.theta[kept], self.objective[kept], self.gain[kept], self.posterior)


def climb(
    model: Any,
    sample: Sample,
    theta: Floats,
    tolerance: float,
    max_steps: int,
    labels: Floats | None = None,
    n_given: int = 0,
) -> Climb:
    """Run accelerated EM from ``theta[fit, start]`` until three steps together gain less than `tolerance`.

    The first `n_given` steps hold each subject in its class, ``labels[fit, start, block, lane]``.
    """
    theta = np.array(theta, np.float64, order="C")
    record = np.empty((*theta.shape[:2], 3))
    posterior = lanes(1 if max_steps else len(theta), sample.weights.shape[1], theta.shape[2])
    labels = np.empty((0, 0, 0, LANES)) if labels is None else labels
    scratch = np.zeros((3, *theta.shape[2:]))
    _climb(model, sample, labels, n_given, float(tolerance), -(-max_steps // 3), theta, record, posterior, scratch)
    return Climb(theta, record[..., 0], record[..., 1], posterior)


def evaluate(model: Any, values: Floats, weights: Floats, theta: Floats) -> tuple[Floats, Floats]:
    """The weighted sum of the objective at ``theta[fit]``, and every subject's posterior probabilities."""
    result = climb(model, gather(values, weights, everyone=True), theta[:, None], 0, 0)
    return result.objective[:, 0] * weights.sum(axis=1), by_subject(result.posterior, weights.shape[1])
