"""The EM driver. It knows a model only as a sum of parts, and hands parameters in and out as named arrays."""

from __future__ import annotations

import copy
import math
import time
from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any, NamedTuple, Protocol, Self, TypeVar

import numpy as np

from longstab._typing import Floats, Ints
from longstab.kernels.jit import helper, kernel
from longstab.kernels.parts import Both, MixtureKernel, step
from longstab.kernels.reference import by_reference
from longstab.kernels.samples import Drawn, by_subject
from longstab.kernels.simd import LANES, lanes, vectors, where_equal
from longstab.parameters import Layout, Parameters, Shapes, n_fits

Array = TypeVar("Array", Floats, Ints)

# Python sees Ctrl-C only between calls of a kernel. A first call takes steps over so many blocks times parameters, and
# later ones last about so many seconds. Neither affects the results.
FIRST_STINT, STINT_SECONDS = 2**22, 0.25
# On an inexact likelihood, steps may settle a little below their highest point, or may wander. A climb goes back to
# that point after so many cycles below it that each changed the objective by more than the one before.
PATIENCE = 3


class BlockLayout:
    """Lays out a part's data for the subjects to whom ``weights[fit or 1, subject]`` gives a weight."""

    def __init__(self, weights: Floats, lengths: Ints | None = None) -> None:
        self.drawn, self.n_fits = Drawn(weights, lengths), len(weights)
        self.runs = np.zeros(1, np.int64)  # How many have begun. What a part remembers between steps belongs to one.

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
    """A term of a mixture's log-density, with its data. One that works on rows gives each subject's ``lengths``."""

    def shapes(self, k: int) -> Shapes:
        """Of its parameters in one fit."""

    def compiled(self, parameters: Parameters, gather: BlockLayout) -> Any:
        """Its named tuple for `parts.step`, which reads and moves these arrays."""


@helper
def _copy(source: Floats, target: Floats) -> None:
    for j in range(len(target)):
        target[j] = source[j]


@helper
def _squarem_step(theta: Floats, one: Floats, two: Floats, reach: float, target: Floats) -> float:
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


class EarlyStopping(NamedTuple):
    """Lets climbs end early, and spares those that are not needed. The climbs keep its arrays up to date."""

    record: Floats  # fit: the greatest height so far
    finds: Floats  # fit: how many climbs have got there
    alike: float  # Heights that differ by less belong to one optimum. A climb ends within a fifth of that.
    hope: float  # A climb ends if so many cycles like its last would leave it below the record.
    enough: float  # Finds after which no other climb begins.

    @classmethod
    def new(cls, n_fits: int, alike: float = 0.0, hope: float = math.inf) -> EarlyStopping:
        """By default, every climb runs its course."""
        return cls(np.full(n_fits, -np.inf), np.zeros(n_fits), float(alike), float(hope), math.inf)


class _Plan(NamedTuple):
    fits: Ints  # The sample that each row of starts belongs to.
    labels: Floats  # row, start, block, lane
    n_held: int  # Steps with each subject held in the class of its label,
    n_plain: int  # then plain steps,
    max_cycles: int  # then cycles of three accelerated ones.
    tolerance: float
    stopping: EarlyStopping
    begun: Ints  # See `BlockLayout`.


class _Progress(NamedTuple):
    """How far each climb has got. All are ``[row, start]``."""

    first: Floats  # The objective before the first cycle.
    level: Floats
    peak: Floats  # The highest level so far,
    since: Floats  # and the restless cycles since then.
    gain: Floats
    reach: Floats  # Of the next leap. It is 0 until the climb has begun.
    cycles: Floats


@kernel
def _run_em(
    model: MixtureKernel,
    plan: _Plan,
    thetas: Floats,
    at: _Progress,
    outputs: Floats,
    work: Floats,
    done: int,
    stint: int,
) -> int:
    """Go on after `done` climbs, for about `stint` steps. It returns how many are done then."""
    one, two, far, highest = work[0], work[1], work[2], work[3]
    mixture, stopping, k = by_reference(model), plan.stopping, len(model.sizes)
    while done < at.level.size and stint > 0:
        row, start = done // thetas.shape[1], done % thetas.shape[1]
        fit, theta, subjects = plan.fits[row], thetas[row, start], outputs[row % len(outputs)]
        level, reach, last_gain = at.level[row, start], at.reach[row, start], at.gain[row, start]
        if stopping.finds[row] >= stopping.enough:
            level = -math.inf
        elif not reach:
            plan.begun[0] += 1
            members, labels = vectors(subjects), vectors(plan.labels)
            for block in range(labels.shape[2] if plan.n_held else 0):
                for c in range(k):
                    members[block, c] = where_equal(labels[row, start, block], c, 1.0)
            for count in range(plan.n_held + plan.n_plain):
                step(mixture, fit, subjects, count < plan.n_held, theta, theta[: len(one)])
            level = at.first[row, start] = step(mixture, fit, subjects, False, theta, one)
            for earlier in range(start):
                if abs(at.first[row, earlier] - level) < 1e-11:  # The same start again.
                    level = -math.inf
            at.gain[row, start], reach = math.inf, 4.0
            stint -= plan.n_held + plan.n_plain + 1
        else:
            before = level
            level = step(mixture, fit, subjects, False, one, two)
            if level > -math.inf:
                length = _squarem_step(theta, one, two, reach, far)
                # A step after the leap brings it back inside the model's constraints.
                landed = step(mixture, fit, subjects, False, far, theta)
                if landed > -math.inf:
                    landed = step(mixture, fit, subjects, False, theta, one)
                if landed >= level:
                    level = landed
                    reach = 4 * reach if length == reach else reach
                else:
                    _copy(two, theta)
                    level = step(mixture, fit, subjects, False, theta, one)
                    reach = 1 + length / 4
                at.gain[row, start] = abs(level - before)
            at.cycles[row, start] += 1
            stint -= 3
        level = level if level > -math.inf else -math.inf
        at.since[row, start] += at.gain[row, start] > last_gain
        if level >= at.peak[row, start] or not at.cycles[row, start]:
            at.peak[row, start], at.since[row, start] = level, 0
            _copy(theta, highest)
        stalled = at.since[row, start] >= PATIENCE and level > -math.inf
        if stalled:
            level, at.gain[row, start] = at.peak[row, start], 0.0
            _copy(highest, theta)
        at.level[row, start], at.reach[row, start] = level, reach
        gain, short = at.gain[row, start], stopping.record[row] - level
        ended = gain < plan.tolerance or at.cycles[row, start] >= plan.max_cycles or level == -math.inf
        if ended or stalled or gain * stopping.hope < short or abs(short) < stopping.alike / 5:
            done += 1
            stopping.finds[row] = 1 if short < -stopping.alike else stopping.finds[row] + (short < stopping.alike)
            stopping.record[row] = level if short < 0 else stopping.record[row]
    return done


@dataclass(frozen=True)
class EMRuns:
    """Where each start of each fit ended."""

    parameters: Parameters  # fit, start, ...
    objective: Floats  # fit, start: per unit of weight; −inf where the start failed, was spared, or repeated another
    gain: Floats  # fit, start: the change of the objective over the last three steps

    def best(self, count: int = 1) -> EMRuns:
        """The highest starts. Among those that differ only by rounding, the earlier wins."""
        order = np.argsort(1e-9 * np.arange(self.objective.shape[1]) - self.objective, axis=1, kind="stable")
        return self.only((np.arange(len(order))[:, None], order[:, :count]))

    def only(self, kept: Ints | tuple[Ints, Ints]) -> EMRuns:
        """Some fits, or some of their starts."""
        parameters = {name: values[kept] for name, values in self.parameters.items()}
        return EMRuns(parameters, self.objective[kept], self.gain[kept])

    def put(self, fits: Ints, other: EMRuns) -> None:
        """Replace some fits, in place."""
        self.objective[fits], self.gain[fits] = other.objective, other.gain
        for name, values in self.parameters.items():
            values[fits] = other.parameters[name]

    def beside(self, other: EMRuns) -> EMRuns:
        """With more starts of the same fits."""
        both = {name: np.hstack([values, other.parameters[name]]) for name, values in self.parameters.items()}
        return EMRuns(both, np.hstack([self.objective, other.objective]), np.hstack([self.gain, other.gain]))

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


class EMSolver:
    """A mixture of k classes, laid out for the subjects to whom ``weights[fit or 1, subject]`` gives a weight.

    It holds scratch space, so each thread needs its own. Arrays over subjects that it takes or gives count those
    subjects alone, in their order, and may be padded.
    """

    def __init__(self, parts: Sequence[Part], k: int, weights: Floats) -> None:
        self._layout = Layout({name: shape for part in parts for name, shape in part.shapes(k).items()})
        lengths = [own for part in parts if (own := getattr(part, "lengths", None)) is not None]
        row, blocks = np.zeros(self._layout.size), BlockLayout(weights, np.sum(lengths, axis=0) if lengths else None)
        self.parts = [part.compiled(self._layout.unpack(row), blocks) for part in parts]
        self.k, self.n_fits = k, blocks.n_fits
        sample, self._begun = blocks.drawn, blocks.runs
        membership, outcome = self.parts[0], reduce(Both, self.parts[1:])
        self._mixture = MixtureKernel(
            membership, outcome, row, sample.weights, sample.n_blocks, lanes(3, k), np.zeros(k)
        )
        self._n_blocks, self.fits, self._drawn = sample.weights.shape[1], np.arange(self.n_fits), sample

    def only(self, fits: Ints) -> Self:
        """The same for some of the fits."""
        some = copy.copy(self)
        some.n_fits, some.fits = len(fits), self.fits[fits]
        return some

    def _run(self, thetas: Floats, plan: _Plan, n_outputs: int, moving: bool) -> tuple[_Progress, Floats]:
        at, outputs = _Progress(*np.zeros((7, *thetas.shape[:2]))), lanes(n_outputs, self._n_blocks, self.k + 1)
        scratch, done = np.zeros((4, self._layout.size * moving)), 0
        stint = FIRST_STINT / (self._n_blocks * self._layout.size + 1)
        while done < at.level.size:
            began = time.perf_counter()
            done = _run_em(self._mixture, plan, thetas, at, outputs, scratch, done, 1 + int(stint))
            stint *= min(8, STINT_SECONDS / (time.perf_counter() - began + 1e-9))
        return at, outputs

    def _samples(self, thetas: Floats) -> Ints:
        if self.n_fits not in (1, len(thetas)):
            raise ValueError(f"There are parameters for {len(thetas)} fits, and data for {self.n_fits}.")
        return self.fits if self.n_fits == len(thetas) else np.arange(len(thetas))

    def run_em(
        self,
        starts: Parameters,
        tolerance: float = 0.0,
        max_steps: int = 0,
        labels: Floats | None = None,
        n_held: int = 1,
        n_plain: int = 0,
        stopping: EarlyStopping | None = None,
    ) -> EMRuns:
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
        cycles = -(-max_steps // 3)
        plan = _Plan(
            self._samples(thetas),
            self._in_lanes(labels),
            n_held,
            n_plain,
            cycles,
            float(tolerance),
            stopping or EarlyStopping.new(len(thetas)),
            self._begun,
        )
        at, _ = self._run(thetas, plan, 1, moving=True)
        return EMRuns(self._layout.unpack(thetas), at.level, at.gain)

    def _own(self, values: Array) -> Array:
        return values[self.fits] if len(values) > 1 else values

    def _in_lanes(self, labels: Floats) -> Floats:
        if padding := self._n_blocks * LANES - labels.shape[2]:
            labels = np.concatenate([labels, np.zeros((*labels.shape[:2], padding))], axis=2)
        if self._drawn.order is not None and labels.size:
            labels = np.take_along_axis(labels, self._own(self._drawn.order)[:, None], axis=2)
        return np.require(labels, np.float64, ["C", "W"]).reshape(*labels.shape[:2], self._n_blocks, LANES)

    def evaluate(self, parameters: Parameters) -> Evaluation:
        """One E step at ``parameters[name][fit]``."""
        thetas = self._layout.pack(parameters, max(self.n_fits, n_fits(parameters)))[:, None]
        plan = _Plan(
            self._samples(thetas),
            self._in_lanes(np.empty((0, 0, 0))),
            0,
            0,
            0,
            0.0,
            EarlyStopping.new(len(thetas)),
            self._begun,
        )
        at, outputs = self._run(thetas, plan, len(thetas), moving=False)
        outputs[np.isinf(at.level[:, 0]), :, -1] = np.nan
        subjects = by_subject(outputs, self._n_blocks * LANES)
        weights = self._own(self._mixture.weights).reshape(-1, subjects.shape[1])
        log_prior = at.level[:, 0] * weights.sum(axis=1) - np.vecdot(subjects[..., -1], weights)
        if self._drawn.order is not None:
            subjects = subjects[np.arange(len(subjects))[:, None], self._own(self._drawn.lane)]
        return Evaluation(subjects[..., -1], subjects[..., :-1], log_prior)


def evaluate(parts: Sequence[Part], parameters: Parameters, k: int, n_subjects: int) -> Evaluation:
    """Every subject's log-density and posterior probabilities."""
    log_density, posterior, log_prior = EMSolver(parts, k, np.ones((1, n_subjects))).evaluate(parameters)
    return Evaluation(log_density[:, :n_subjects], posterior[:, :n_subjects], log_prior)
