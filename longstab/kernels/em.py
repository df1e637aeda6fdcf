"""The EM driver. It knows a model only as a sum of parts, and hands parameters in and out as named arrays."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any, NamedTuple, Protocol

import numpy as np

from longstab._typing import Floats
from longstab.kernels.jit import helper, kernel
from longstab.kernels.parts import Both, Mixture, step
from longstab.kernels.samples import Drawn, by_subject
from longstab.kernels.simd import LANES, lanes, vectors, where_equal
from longstab.parameters import Layout, Parameters, Shapes, n_fits


class Gather:
    """Lays out a part's data for the subjects to whom ``weights[fit or 1, subject]`` gives a weight."""

    def __init__(self, weights: Floats) -> None:
        self.drawn, self.n_fits = Drawn(weights), len(weights)

    def expect(self, n_fits: int) -> None:
        """Note that some data differ between so many fits."""
        if n_fits > 1 and self.n_fits not in (1, n_fits):
            raise ValueError(f"There are data for {n_fits} fits, and for {self.n_fits}.")
        self.n_fits = max(self.n_fits, n_fits)

    def __call__(self, values: Floats) -> Floats:
        """``values[fit or 1, subject, variable]`` as ``[fit or 1, block, variable, lane]``."""
        self.expect(len(values))
        return self.drawn.blocks(values)


class Part(Protocol):
    """A term of a mixture's log-density, with its data."""

    def shapes(self, k: int) -> Shapes:
        """Of its parameters in one fit."""

    def compiled(self, parameters: Parameters, gather: Gather) -> Any:
        """Its named tuple for `parts.step`, which reads and moves these arrays."""


@helper
def _copy(source: Floats, target: Floats) -> None:
    for j in range(len(source)):
        target[j] = source[j]


@helper
def _leap(theta: Floats, one: Floats, two: Floats, reach: float, target: Floats) -> float:
    """Extrapolate two steps, by at most `reach`: SQUAREM's third scheme (Varadhan and Roland 2008)."""
    speed, bend = 0.0, 1e-300
    for j in range(len(theta)):
        first, second = one[j] - theta[j], two[j] - 2 * one[j] + theta[j]
        speed += first * first
        bend += second * second
    length = math.sqrt(speed / bend)
    length = reach if length > reach else length if length > 1 else 1.0
    for j in range(len(theta)):
        first, second = one[j] - theta[j], two[j] - 2 * one[j] + theta[j]
        target[j] = theta[j] + length * (2 * first + length * second)
    return length


class _Plan(NamedTuple):
    labels: Floats  # fit, start, block, lane
    n_held: int  # Steps with each subject held in the class of its label,
    n_plain: int  # then plain steps,
    max_cycles: int  # then cycles of three accelerated ones.
    tolerance: float


@kernel
def _climb(mixture: Mixture, plan: _Plan, thetas: Floats, record: Floats, outputs: Floats, scratch: Floats) -> None:
    one, two, far = scratch[0], scratch[1], scratch[2]
    held, free = plan.n_held >= 0, plan.n_held < 0  # Literal True and False would each compile `step` again.
    for fit in range(thetas.shape[0]):
        subjects = outputs[fit % len(outputs)]
        for start in range(thetas.shape[1]):
            theta = thetas[fit, start]
            if plan.n_held:
                members, labels = vectors(subjects), vectors(plan.labels)
                for block in range(labels.shape[2]):
                    for c in range(len(mixture.sizes)):
                        members[block, c] = where_equal(labels[fit, start, block], c, 1.0)
            for count in range(plan.n_held + plan.n_plain):
                step(mixture, fit, subjects, held if count < plan.n_held else free, theta, theta[: len(one)])

            level = record[fit, start, 2] = step(mixture, fit, subjects, free, theta, one)
            for earlier in range(start):
                if abs(record[fit, earlier, 2] - level) < 1e-11:  # The same start again.
                    level = -math.inf
            gain, reach = math.inf, 4.0
            for _ in range(plan.max_cycles):
                if gain < plan.tolerance or not level > -math.inf:
                    break
                before = level
                level = step(mixture, fit, subjects, free, one, two)
                if not level > -math.inf:
                    break
                length = _leap(theta, one, two, reach, far)
                # A step after the leap brings it back inside the model's constraints.
                landed = step(mixture, fit, subjects, free, far, theta)
                if landed > -math.inf:
                    landed = step(mixture, fit, subjects, free, theta, one)
                if landed >= level:
                    level = landed
                    reach = 4 * reach if length == reach else reach
                else:
                    _copy(two, theta)
                    level = step(mixture, fit, subjects, free, theta, one)
                    reach = 1 + length / 4
                gain = abs(level - before)
            record[fit, start, 0] = level if level > -math.inf else -math.inf
            record[fit, start, 1] = gain


@dataclass(frozen=True)
class Climb:
    """Where each start of each fit ended."""

    parameters: Parameters  # fit, start, ...
    objective: Floats  # fit, start: per unit of weight; −inf where the start failed, or repeated an earlier one
    gain: Floats  # fit, start: the change of the objective over the last three steps

    def best(self, count: int = 1) -> Climb:
        """The highest starts. Among those that differ only by rounding, the earlier wins."""
        order = np.argsort(1e-9 * np.arange(self.objective.shape[1]) - self.objective, axis=1, kind="stable")
        kept = np.arange(len(order))[:, None], order[:, :count]
        parameters = {name: values[kept] for name, values in self.parameters.items()}
        return Climb(parameters, self.objective[kept], self.gain[kept])

    @property
    def first(self) -> Parameters:
        """The parameters of each fit's first start."""
        return {name: values[:, 0] for name, values in self.parameters.items()}


def one_start(parameters: Parameters) -> Parameters:
    """A batch of fits as the only start of each."""
    return {name: values[:, None] for name, values in parameters.items()}


class Evaluation(NamedTuple):
    log_density: Floats  # fit, subject: NaN where the parameters are no valid model
    posterior: Floats  # fit, subject, cluster
    log_prior: Floats  # fit


class Climber:
    """A mixture of k classes, laid out for the subjects to whom ``weights[fit or 1, subject]`` gives a weight.

    It holds scratch space, so each thread needs its own. Arrays over subjects that it takes or gives count those
    subjects alone, in their order, and may be padded.
    """

    def __init__(self, parts: Sequence[Part], k: int, weights: Floats) -> None:
        self._layout = Layout({name: shape for part in parts for name, shape in part.shapes(k).items()})
        row, blocks = np.zeros(self._layout.size), Gather(weights)
        self.parts = [part.compiled(self._layout.unpack(row), blocks) for part in parts]
        self.k, self.n_fits = k, blocks.n_fits
        sample = blocks.drawn
        membership, outcome = self.parts[0], reduce(Both, self.parts[1:])
        self._mixture = Mixture(membership, outcome, row, sample.weights, sample.n_blocks, lanes(3, k), np.zeros(k))
        self._n_blocks = sample.weights.shape[1]

    def _run(self, thetas: Floats, plan: _Plan, n_outputs: int, moving: bool) -> tuple[Floats, Floats]:
        if self.n_fits not in (1, len(thetas)):
            raise ValueError(f"There are parameters for {len(thetas)} fits, and data for {self.n_fits}.")
        record, outputs = np.empty((*thetas.shape[:2], 3)), lanes(n_outputs, self._n_blocks, self.k + 1)
        _climb(self._mixture, plan, thetas, record, outputs, np.zeros((3, self._layout.size * moving)))
        return record, outputs

    def climb(
        self,
        starts: Parameters,
        tolerance: float = 0.0,
        max_steps: int = 0,
        labels: Floats | None = None,
        n_held: int = 1,
        n_plain: int = 0,
    ) -> Climb:
        """Run accelerated EM from ``starts[name][fit, start]`` until three steps together gain less than `tolerance`.

        With ``labels[fit, start, subject]``, the first `n_held` steps hold each subject in its class. Then come
        `n_plain` steps without acceleration.
        """
        shapes = [starts[name].shape[:2] for name in self._layout.shapes] + [(self.n_fits, 1)]
        if labels is None:
            labels, n_held = np.empty((0, 0, 0)), 0
        else:
            shapes.append(labels.shape[:2])
        thetas = self._layout.pack(starts, *np.max(shapes, axis=0))
        plan = _Plan(self._in_lanes(labels), n_held, n_plain, -(-max_steps // 3), float(tolerance))
        record, _ = self._run(thetas, plan, 1, moving=True)
        return Climb(self._layout.unpack(thetas), record[..., 0], record[..., 1])

    def _in_lanes(self, labels: Floats) -> Floats:
        if padding := self._n_blocks * LANES - labels.shape[2]:
            labels = np.concatenate([labels, np.zeros((*labels.shape[:2], padding))], axis=2)
        return np.require(labels, np.float64, ["C", "W"]).reshape(*labels.shape[:2], self._n_blocks, LANES)

    def evaluate(self, parameters: Parameters) -> Evaluation:
        """One E step at ``parameters[name][fit]``."""
        thetas = self._layout.pack(parameters, max(self.n_fits, n_fits(parameters)))[:, None]
        plan = _Plan(self._in_lanes(np.empty((0, 0, 0))), 0, 0, 0, 0.0)
        record, outputs = self._run(thetas, plan, len(thetas), moving=False)
        outputs[np.isinf(record[:, 0, 0]), :, -1] = np.nan
        subjects = by_subject(outputs, self._n_blocks * LANES)
        weights = self._mixture.weights.reshape(len(self._mixture.weights), -1)
        log_prior = record[:, 0, 0] * weights.sum(axis=1) - np.vecdot(subjects[..., -1], weights)
        return Evaluation(subjects[..., -1], subjects[..., :-1], log_prior)


def evaluate(parts: Sequence[Part], parameters: Parameters, k: int, n_subjects: int) -> Evaluation:
    """Every subject's log-density and posterior probabilities."""
    log_density, posterior, log_prior = Climber(parts, k, np.ones((1, n_subjects))).evaluate(parameters)
    return Evaluation(log_density[:, :n_subjects], posterior[:, :n_subjects], log_prior)
