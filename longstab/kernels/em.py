"""The EM algorithm for any mixture that is a sum of parts, accelerated by SQUAREM (Varadhan and Roland 2008).

`EMSolver` takes and returns parameters as named arrays. Inside, each run's parameters are one vector, θ. A *cycle*
takes two EM steps from θ, extrapolates along them, and takes one more step from there. The *objective* is the
log-likelihood plus any log prior, over the total weight of the subjects.
"""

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
from longstab.kernels.samples import Drawn, by_subject, plain
from longstab.kernels.simd import LANES, lanes, short_loops, vectors, where_equal
from longstab.parameters import Layout, Parameters, Shapes, n_fits

Array = TypeVar("Array", Floats, Ints)

# Python sees Ctrl-C only between calls of a kernel, so long runs are split over several. That changes no result.
FIRST_CALL_WORK = 2**22  # Steps × blocks × parameters.
CALL_SECONDS = 0.25  # Of each later call.
# On an approximate likelihood, EM may settle a little below its highest point, or wander. A run returns to that point
# and ends after so many cycles below it that each changed the objective by more than the cycle before.
PATIENCE = 3


class BlockLayout:
    """Lays out each part's data in blocks, for the subjects with a positive ``weights[fit or 1, subject]``.

    `lengths` and `kinds` are as for `samples.Drawn`.
    """

    def __init__(self, weights: Floats, lengths: Ints | None = None, kinds: Ints | None = None) -> None:
        self.drawn = Drawn(weights, lengths, kinds)
        self.n_fits = len(self.drawn.weights)
        # The number of runs that have begun. When it changes, a part drops what it remembers from earlier steps.
        self.runs = np.zeros(1, np.int64)

    def expect(self, n_fits: int) -> None:
        """Record that a part has data for this many fits. All parts must agree, unless they have one for all."""
        if n_fits > 1 and self.n_fits not in (1, n_fits):
            raise ValueError(f"There are data for {n_fits} fits, and for {self.n_fits}.")
        self.n_fits = max(self.n_fits, n_fits)

    def __call__(self, values: Floats) -> Floats:
        """``values[fit or 1, subject, variable]`` as ``[fit or 1, block, variable, lane]``."""
        self.expect(len(values))
        return self.drawn.blocks(values)


class Part(Protocol):
    """A term of a mixture's log-density, with its data, as Python sees it.

    One that works on rows also has the attribute ``lengths[subject]``, the number of rows. If all parts have
    ``kinds[fit or 1, subject]``, hashes of their data, subjects who agree in those are computed once.
    """

    def shapes(self, k: int) -> Shapes:
        """The names and shapes of its parameters in one fit with k classes."""

    def compiled(self, parameters: Parameters, gather: BlockLayout) -> Any:
        """Its named tuple for `parts.step`. That must hold these very arrays, which each step updates in place."""


@helper
def _copy(source: Floats, target: Floats) -> None:
    short_loops()
    for j in range(len(target)):
        target[j] = source[j]


@helper
def _squarem_step(theta: Floats, one: Floats, two: Floats, max_length: float, target: Floats) -> float:
    """Extrapolate from θ and its next two EM steps, `one` and `two`, into `target`. This is SQUAREM's third scheme.

    Returns the step length, from 1 to `max_length`. A length of 1 gives `two`.
    """
    short_loops()
    change_norm, curvature_norm = 0.0, 1e-300
    for j in range(len(theta)):
        change = one[j] - theta[j]
        curvature = two[j] - 2 * one[j] + theta[j]
        change_norm += change * change
        curvature_norm += curvature * curvature
    length = math.sqrt(change_norm / curvature_norm)
    length = length if length > 1 else 1.0
    length = max_length if length > max_length else length
    for j in range(len(theta)):
        change = one[j] - theta[j]
        curvature = two[j] - 2 * one[j] + theta[j]
        target[j] = theta[j] + length * (2 * change + length * curvature)
    return length


class EarlyStopping(NamedTuple):
    """Ends runs that will not beat a fit's best, and skips starts once that best is certain. Runs update its arrays."""

    best: Floats  # fit: the highest objective so far
    n_found: Floats  # fit: how many runs have reached it
    same_within: float  # Objectives that differ by less are one optimum. A run ends within a fifth of this of the best.
    lookahead: float  # A run ends if so many cycles like its last would leave it below the best.
    n_wanted: float  # Once so many runs have reached the best, the remaining starts are skipped.

    @classmethod
    def new(cls, n_fits: int, same_within: float = 0.0, lookahead: float = math.inf) -> EarlyStopping:
        """Before any run. With the defaults, no run ends early."""
        return cls(np.full(n_fits, -np.inf), np.zeros(n_fits), float(same_within), float(lookahead), math.inf)


class _Plan(NamedTuple):
    """What each run is to do. A row is a fit of this call, which may hold only some of the solver's fits."""

    fits: Ints  # row: its fit in the parts' data
    labels: Floats  # row, start, block, lane
    n_held: int  # First come so many steps with each subject held in the class of its label,
    n_plain: int  # then steps without acceleration,
    max_cycles: int  # and then cycles.
    tolerance: float
    stopping: EarlyStopping
    runs: Ints  # See `BlockLayout`.


class _Progress(NamedTuple):
    """The state of each run, kept between calls of the kernel. All are ``[row, start]``."""

    initial: Floats  # The objective before the first cycle.
    objective: Floats
    highest: Floats  # The highest objective so far.
    n_unsettled: Floats  # The cycles since then that count against `PATIENCE`.
    gain: Floats  # The absolute change of the objective in the last cycle.
    max_length: Floats  # Of the next extrapolation. It is 0 until the run has begun.
    n_cycles: Floats


@kernel
def _run_em(
    model: MixtureKernel,
    plan: _Plan,
    thetas: Floats,
    progress: _Progress,
    outputs: Floats,
    work: Floats,
    n_done: int,
    n_steps: int,
) -> int:
    """Advance the runs after the first `n_done`, one by one, for about `n_steps` steps. Returns how many are then done.

    ``thetas[row, start, parameter]`` moves in place. ``outputs[row or 1]`` is the `subjects` of `parts.step`.
    ``work[4, parameter]`` is scratch space. If it has no parameters, the steps are E steps alone.

    It is one function because a helper that called `step` would have all of the model compiled once more.
    """
    mixture, stopping = by_reference(model), plan.stopping
    one, two = work[0], work[1]  # θ after one EM step, and after two.
    extrapolated, highest_theta = work[2], work[3]
    while n_done < progress.objective.size and n_steps > 0:
        row = n_done // thetas.shape[1]
        start = n_done % thetas.shape[1]
        run = row, start
        fit, theta = plan.fits[row], thetas[run]
        subjects = outputs[row % len(outputs)]
        objective, max_length = progress.objective[run], progress.max_length[run]
        last_gain = progress.gain[run]

        if stopping.n_found[row] >= stopping.n_wanted:  # Skip this start.
            objective = -math.inf
        elif not max_length:  # Begin the run.
            plan.runs[0] += 1
            members, labels = vectors(subjects), vectors(plan.labels)
            for block in range(labels.shape[2] if plan.n_held else 0):
                for c in range(len(model.sizes)):
                    members[block, c] = where_equal(labels[row, start, block], c, 1.0)
            for count in range(plan.n_held + plan.n_plain):
                step(mixture, fit, subjects, count < plan.n_held, theta, theta)
            objective = step(mixture, fit, subjects, False, theta, one)
            progress.initial[run] = objective
            for earlier in range(start):
                if abs(progress.initial[row, earlier] - objective) < 1e-11:  # It would repeat that run.
                    objective = -math.inf
            progress.gain[run] = math.inf
            max_length = 4.0
            n_steps -= plan.n_held + plan.n_plain + 1
        else:  # Take one cycle.
            before = objective
            objective = step(mixture, fit, subjects, False, one, two)
            if objective > -math.inf:
                length = _squarem_step(theta, one, two, max_length, extrapolated)
                # An EM step from the extrapolated point brings it back inside the model's constraints.
                accelerated = step(mixture, fit, subjects, False, extrapolated, theta)
                if accelerated > -math.inf:
                    accelerated = step(mixture, fit, subjects, False, theta, one)
                if accelerated >= objective:
                    objective = accelerated
                    if length == max_length:
                        max_length *= 4
                else:  # It overshot, so fall back on plain EM.
                    _copy(two, theta)
                    objective = step(mixture, fit, subjects, False, theta, one)
                    max_length = 1 + length / 4
                progress.gain[run] = abs(objective - before)
            progress.n_cycles[run] += 1
            n_steps -= 3
        if not objective > -math.inf:  # NaN too.
            objective = -math.inf

        progress.n_unsettled[run] += progress.gain[run] > last_gain
        if objective >= progress.highest[run] or not progress.n_cycles[run]:
            progress.highest[run] = objective
            progress.n_unsettled[run] = 0
            _copy(theta, highest_theta)
        wanders = progress.n_unsettled[run] >= PATIENCE and objective > -math.inf
        if wanders:
            objective = progress.highest[run]
            progress.gain[run] = 0.0
            _copy(highest_theta, theta)
        progress.objective[run] = objective
        progress.max_length[run] = max_length

        gain = progress.gain[run]
        shortfall = stopping.best[row] - objective
        ended = gain < plan.tolerance or progress.n_cycles[run] >= plan.max_cycles or objective == -math.inf
        hopeless = gain * stopping.lookahead < shortfall
        repeats_best = abs(shortfall) < stopping.same_within / 5
        if ended or wanders or hopeless or repeats_best:
            n_done += 1
            if shortfall < -stopping.same_within:  # A better optimum.
                stopping.n_found[row] = 1
            elif shortfall < stopping.same_within:
                stopping.n_found[row] += 1
            if shortfall < 0:
                stopping.best[row] = objective
    return n_done


@dataclass(frozen=True)
class EMRuns:
    """Where EM ended, from each start of each fit."""

    parameters: Parameters  # fit, start, ...
    objective: Floats  # fit, start: −inf where the run failed, was skipped, or would have repeated another
    gain: Floats  # fit, start: the change of the objective in the last cycle

    def best(self, count: int = 1) -> EMRuns:
        """Each fit's `count` highest runs, best first. Of two that differ only by rounding, the earlier wins."""
        order = np.argsort(1e-9 * np.arange(self.objective.shape[1]) - self.objective, axis=1, kind="stable")
        return self.only((np.arange(len(order))[:, None], order[:, :count]))

    def without_repeats(self, within: float) -> EMRuns:
        """The same, but a run that ended `within` so much below another counts as failed, and cannot be continued."""
        runs = self.best(self.objective.shape[1])
        is_repeat = np.zeros(runs.objective.shape, bool)
        is_repeat[:, 1:] = runs.objective[:, 1:] >= runs.objective[:, :-1] - within
        runs.objective[is_repeat] = -np.inf
        for values in runs.parameters.values():
            values[is_repeat] = np.nan
        return runs

    def only(self, index: Ints | tuple[Ints, Ints]) -> EMRuns:
        """The runs at an index of fits, or at a pair of indices of fits and starts."""
        parameters = {name: values[index] for name, values in self.parameters.items()}
        return EMRuns(parameters, self.objective[index], self.gain[index])

    def put(self, fits: Ints, other: EMRuns) -> None:
        """Replace the runs of these fits by `other`, in place."""
        self.objective[fits] = other.objective
        self.gain[fits] = other.gain
        for name, values in self.parameters.items():
            values[fits] = other.parameters[name]

    def beside(self, other: EMRuns) -> EMRuns:
        """These runs, followed by other runs of the same fits."""
        both = {name: np.hstack([values, other.parameters[name]]) for name, values in self.parameters.items()}
        return EMRuns(both, np.hstack([self.objective, other.objective]), np.hstack([self.gain, other.gain]))

    @property
    def first(self) -> Parameters:
        """The parameters of each fit's first start."""
        return {name: values[:, 0] for name, values in self.parameters.items()}


def one_start(parameters: Parameters) -> Parameters:
    """``parameters[name][fit, ...]`` as ``[fit, 1, ...]``, the only start of each fit."""
    return {name: values[:, None] for name, values in parameters.items()}


class Evaluation(NamedTuple):
    """The result of an E step."""

    log_density: Floats  # fit, subject: NaN where the parameters are no valid model
    posterior: Floats  # fit, subject, cluster
    log_prior: Floats  # fit


class EMSolver:
    """EM for a mixture of k classes, on the subjects with a positive ``weights[fit or 1, subject]``.

    The first of the `parts` gives the classes' prior probabilities, and the others the density of what is observed.
    Arrays over subjects that its methods take or return count only the subjects with a weight, in their order, and may
    be padded at the end. A solver holds scratch space, so each thread needs its own.
    """

    def __init__(self, parts: Sequence[Part], k: int, weights: Floats) -> None:
        self._layout = Layout({name: shape for part in parts for name, shape in part.shapes(k).items()})
        theta = np.zeros(self._layout.size)
        lengths = [own for part in parts if (own := getattr(part, "lengths", None)) is not None]
        kinds = [own for part in parts if (own := getattr(part, "kinds", None)) is not None]
        all_kinds = reduce(np.add, kinds) if len(kinds) == len(parts) else None
        blocks = BlockLayout(weights, np.sum(lengths, axis=0) if lengths else None, all_kinds)
        self.parts = [part.compiled(self._layout.unpack(theta), blocks) for part in parts]
        self.k = k
        self.n_fits = blocks.n_fits
        self.fits = np.arange(self.n_fits)
        self._drawn = blocks.drawn
        self._runs = blocks.runs
        self._n_blocks = self._drawn.weights.shape[1]
        self._mixture = MixtureKernel(
            membership=self.parts[0],
            outcome=reduce(Both, self.parts[1:]),
            parameters=theta,
            weights=self._drawn.weights,
            n_blocks=self._drawn.n_blocks,
            work=lanes(3, k),
            sizes=np.zeros(k),
        )

    def only(self, fits: Ints) -> Self:
        """A solver for some of the fits. It shares this one's data and scratch space."""
        some = copy.copy(self)
        some.n_fits = len(fits)
        some.fits = self.fits[fits]
        return some

    def _run(self, thetas: Floats, plan: _Plan, n_outputs: int, updating: bool) -> tuple[_Progress, Floats]:
        """Call the kernel until all runs are done. Returns their state, and ``[n_outputs, block, k + 1, lane]``."""
        progress = _Progress(*np.zeros((len(_Progress._fields), *thetas.shape[:2])))
        outputs = lanes(n_outputs, self._n_blocks, self.k + 1)
        work = np.zeros((4, self._layout.size if updating else 0))
        n_steps = FIRST_CALL_WORK / (self._n_blocks * self._layout.size + 1)
        n_done = 0
        while n_done < progress.objective.size:
            began = time.perf_counter()
            n_done = _run_em(self._mixture, plan, thetas, progress, outputs, work, n_done, 1 + int(n_steps))
            n_steps *= min(8, CALL_SECONDS / (time.perf_counter() - began + 1e-9))
        return progress, outputs

    def _fits_of(self, thetas: Floats) -> Ints:
        """The fit in the parts' data that each row of `thetas` belongs to."""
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
        """Run accelerated EM from ``starts[name][fit, start]`` until a cycle gains less than `tolerance`.

        With ``labels[fit, start, subject]``, the first `n_held` steps hold each subject in its class. Then come
        `n_plain` steps without acceleration. `max_steps` counts the steps after those, at three to a cycle.
        """
        shapes = [starts[name].shape[:2] for name in self._layout.shapes] + [(self.n_fits, 1)]
        if labels is None:
            labels, n_held = np.empty((0, 0, 0)), 0
        else:
            shapes.append(labels.shape[:2])
        thetas = self._layout.pack(starts, *np.max(shapes, axis=0))
        plan = _Plan(
            fits=self._fits_of(thetas),
            labels=self._in_blocks(labels),
            n_held=n_held,
            n_plain=n_plain,
            max_cycles=math.ceil(max_steps / 3),
            tolerance=float(tolerance),
            stopping=stopping or EarlyStopping.new(len(thetas)),
            runs=self._runs,
        )
        progress, _ = self._run(thetas, plan, 1, updating=True)
        return EMRuns(self._layout.unpack(thetas), progress.objective, progress.gain)

    def _own(self, values: Array) -> Array:
        """This solver's rows of ``values[fit or 1]``."""
        return values[self.fits] if len(values) > 1 else values

    def _in_blocks(self, labels: Floats) -> Floats:
        """``labels[fit, start, subject]`` as ``[fit, start, block, lane]``."""
        if (padding := self._n_blocks * LANES - labels.shape[2]) > 0:
            labels = np.concatenate([labels, np.zeros((*labels.shape[:2], padding))], axis=2)
        if self._drawn.order is not None and labels.size:
            labels = np.take_along_axis(labels, self._own(self._drawn.order)[:, None], axis=2)
        return plain(labels).reshape(*labels.shape[:2], self._n_blocks, LANES)

    def evaluate(self, parameters: Parameters) -> Evaluation:
        """One E step at ``parameters[name][fit]``."""
        thetas = self._layout.pack(parameters, max(self.n_fits, n_fits(parameters)))[:, None]
        plan = _Plan(
            fits=self._fits_of(thetas),
            labels=self._in_blocks(np.empty((0, 0, 0))),
            n_held=0,
            n_plain=0,
            max_cycles=0,
            tolerance=0.0,
            stopping=EarlyStopping.new(len(thetas)),
            runs=self._runs,
        )
        progress, outputs = self._run(thetas, plan, len(thetas), updating=False)
        objective = progress.objective[:, 0]
        outputs[np.isinf(objective), :, -1] = np.nan
        weights = self._own(self._mixture.weights)
        log_prior = objective * weights.sum(axis=(1, 2)) - np.sum(outputs[:, :, -1] * weights, axis=(1, 2))
        subjects = self.by_subject(outputs)
        return Evaluation(subjects[..., -1], subjects[..., :-1], log_prior)

    def by_subject(self, blocks: Floats) -> Floats:
        """A kernel's ``[fit, block, variable, lane]`` as ``[fit, subject, variable]``."""
        values = by_subject(blocks, self._n_blocks * LANES)
        if self._drawn.lane is None:
            return values
        return values[np.arange(len(values))[:, None], self._own(self._drawn.lane)]


def evaluate(parts: Sequence[Part], parameters: Parameters, k: int, n_subjects: int) -> Evaluation:
    """One E step for all subjects at ``parameters[name][fit]``, without padding."""
    log_density, posterior, log_prior = EMSolver(parts, k, np.ones((1, n_subjects))).evaluate(parameters)
    return Evaluation(log_density[:, :n_subjects], posterior[:, :n_subjects], log_prior)
