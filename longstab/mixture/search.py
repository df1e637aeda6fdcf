"""The search that mixtures share: short runs until the best optimum has been found often enough, then long ones."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain, combinations, permutations
from typing import NamedTuple, Protocol, runtime_checkable

import numpy as np

from longstab._typing import Floats, Ints
from longstab.kernels import em
from longstab.kernels.samples import uniforms
from longstab.mixture import starts
from longstab.parameters import CONVERGED, FAILED, UNCONVERGED, Parameters, renumbered, take

THOROUGH = 5  # A mixture's reference fit has this many times the `n_starts`, and the subjects that they see.
THOROUGH_IF_COSTLY = 2
START_SUBJECTS = 2048
SHORT_TOLERANCE, SHORT_STEPS = 3e-4, 60
WIDE = 32  # With more features, or half as many random effects, steps are costly.
LARGE = 1000  # Among more subjects, optima that owe their height to a few of them hardly matter.
MOST_FOR_TRIPLES = 6  # With more classes, they trade their models only in pairs.
LOOKAHEAD = 10  # A short run ends if so many cycles like its last would leave it below the best so far.


class SearchBudget(NamedTuple):
    """What a search may spend."""

    k_means: int  # The first starts, which are partitions by k-means. The others move a class of the best fit so far.
    most: int  # Starts in all.
    finds: float  # It stops once so many runs have reached the best optimum. All from k-means count as one.
    if_clear: float  # With clear classes or a large sample, it stops after so many moves unless the last round gained.
    alike: float  # Short runs whose mean log-likelihoods differ by less have found the same optimum.
    leaders: int  # The best short runs, which are finished.
    shaken: int = 0  # Further starts, drawn from the posterior of the best finished fit.

    def rounds(self) -> Iterator[Ints]:
        """The numbers of the moves. Early rounds are short, so that later moves build on what they find."""
        used = self.k_means
        while used < self.most:
            size = min(max(4, 2 * used // 3), 16, self.most - used)
            yield np.arange(size) + used - self.k_means
            used += size


BUDGETS = {  # By whether the search is thorough, and whether its steps are costly.
    (False, False): SearchBudget(6, 40, 3, 4, 1e-3, 2),
    (False, True): SearchBudget(4, 14, 3, 4, 1e-3, 1),
    (True, False): SearchBudget(16, 160, 10, 24, 3e-4, 6, shaken=12),
    (True, True): SearchBudget(6, 40, 4, 8, 3e-4, 2, shaken=4),
}


@dataclass(frozen=True, eq=False)
class Search:
    """Where a batch of fits starts, and how hard it tries."""

    seeds: Ints  # fit
    thorough: bool = False  # As for the fit on all subjects.
    labels: Ints | None = None  # fit, subject: find the parameters behind these partitions, and look nowhere else
    smaller: Parameters | None = None  # The one fit with a cluster fewer, which this one must not fall below.
    most_starts: int | None = None  # A limit, for fits that need only be rough.
    slack: float = 0.0  # For those too: EM stops once three steps add less than this to the log-likelihood.

    def budget(self, n_starts: int | None, k: int, costly: bool) -> SearchBudget:
        """A given number of starts is spent in full."""
        budget = BUDGETS[self.thorough, costly]
        if n_starts:
            most = n_starts * (1 if not self.thorough else THOROUGH_IF_COSTLY if costly else THOROUGH)
            budget = budget._replace(k_means=max(4, most // 4), most=most, finds=math.inf, if_clear=math.inf)
        most = 1 if k == 1 else min(budget.most, self.most_starts or budget.most)
        k_means, leaders = min(budget.k_means, most), min(budget.leaders, (most + 3) // 4)
        return budget._replace(k_means=k_means, most=most, leaders=leaders, shaken=budget.shaken * (k > 1))

    def last_tolerance(self, tol: float) -> float:
        return tol / 100 if self.thorough else tol

    def start_weights(self, weights: Floats, k: int) -> Floats:
        """The weights that starts see. In a large sample, they are those of a random part."""
        wanted = max(START_SUBJECTS, 200 * k) * (THOROUGH if self.thorough else 1)
        if weights.shape[1] <= wanted:
            return weights
        drawn = np.count_nonzero(weights, axis=1)[:, None]
        return weights * (uniforms(self.seeds, weights.shape[1], start=2**32) * drawn < wanted)

    def picks(self, n_starts: int, k: int) -> Floats:
        """Uniform numbers ``[fit, start, cluster]`` that seed k-means."""
        n_starts = 1 if k == 1 else n_starts
        return uniforms(self.seeds, n_starts * k).reshape(len(self.seeds), n_starts, k)


@runtime_checkable
class StartMembership(Protocol):
    def without_last(self, parameters: Parameters) -> Parameters:
        """Its parameters, changed so that the last class has next to no share."""


@runtime_checkable
class Restartable(Protocol):
    def restarts(self, parameters: Parameters) -> Iterator[Parameters]:
        """Changes to its parameters, each of which may lead to a maximum that EM cannot reach from these."""


class SearchOptions(Protocol):
    """A clusterer's options for the search."""

    @property
    def n_starts(self) -> int | None: ...
    @property
    def tol(self) -> float: ...
    @property
    def max_iter(self) -> int: ...


@dataclass(frozen=True, eq=False)
class SearchProblem:
    """A mixture's likelihood on a batch of weighted samples, and where runs of EM on it begin.

    A run takes `n_held` steps from the `initial` parameters, with the subjects held in a partition. Partitions come
    from k-means in each of the `spaces` in turn, and from neighbours in the last.
    """

    parts: Sequence[em.Part]
    k: int
    weights: Floats  # fit, subject
    initial: Parameters
    spaces: Sequence[Floats]  # fit, subject, coordinate
    n_held: int = 1
    rough: Sequence[em.Part] = ()  # A cheaper likelihood, for the short runs. It need not move all parameters.
    fine: Sequence[em.Part] = ()  # A more exact one, for the last run.
    costly: bool = False  # Steps are so dear that it gets fewer starts.
    other: Parameters = field(default_factory=dict)  # In place of these `initial` ones, for half of the starts.
    unequal: str | None = None  # A constant array that gives each class a model of its own, in an order to be found.

    def solver(self, weights: Floats) -> em.EMSolver:
        return em.EMSolver(self.parts, self.k, weights)

    def run_em_from(
        self,
        labels: Floats,
        solver: em.EMSolver,
        tolerance: float,
        max_steps: int,
        stopping: em.EarlyStopping | None = None,
    ) -> em.EMRuns:
        initial, other = (em.one_start(take(each, solver.fits)) for each in (self.initial, self.other))
        turns = np.arange(labels.shape[1]) % 4 // 2
        initial |= {name: np.hstack([initial[name], values])[:, turns] for name, values in other.items()}
        end = solver.run_em(initial, tolerance, max_steps, labels, self.n_held, stopping=stopping)
        unmoved = {name: values for name, values in initial.items() if name not in end.parameters}
        for name, values in unmoved.items():
            end.parameters[name] = np.broadcast_to(values, end.objective.shape + values.shape[2:])
        return end


def _nested(problem: SearchProblem, smaller: Parameters) -> Parameters:
    """The smaller fit as a start with one more class: a copy of its first, with next to no share."""
    start = renumbered(smaller, np.append(np.arange(problem.k - 1), 0)[None])
    membership = problem.parts[0]
    assert isinstance(membership, StartMembership), "a mixture's first part gives the classes their shares"
    return em.one_start(start | membership.without_last(start))


def _reassigned(problem: SearchProblem, end: em.EMRuns) -> Parameters:
    """Starts from each fit, in which two or three of its classes have traded their models."""
    assert problem.unequal
    k, orders = problem.k, []
    for classes in chain(combinations(range(k), 2), permutations(range(k), 3) if k <= MOST_FOR_TRIPLES else ()):
        if classes[0] == min(classes):
            orders.append(np.arange(k))
            orders[-1][list(classes)] = np.roll(classes, 1)
    return end.parameters | {problem.unequal: end.first[problem.unequal][:, orders]}


def _short_runs(
    problem: SearchProblem,
    search: Search,
    rough_solver: em.EMSolver,
    seen: Floats,
    budget: SearchBudget,
    short: tuple[float, int],
) -> em.EMRuns:
    """The best short runs. Each fit goes on from round to round while its best optimum is in doubt."""
    k, spaces, doubtful = problem.k, problem.spaces, np.arange(len(seen))
    stopping = em.EarlyStopping.new(len(seen), budget.alike, LOOKAHEAD)

    def leading(runs: em.EMRuns) -> em.EMRuns:
        """After a rough likelihood, finishing is dear, so a replicate finishes no optimum twice."""
        distinct = runs.without_repeats(budget.alike / 5) if problem.rough and not search.thorough else runs
        return distinct.best(budget.leaders)

    # Whitened features more often give the best optimum, and the sooner that is known, the sooner other runs end.
    labels = starts.k_means(spaces[::-1] if budget.k_means > 1 else spaces, seen, search.picks(budget.k_means, k))
    leaders = problem.run_em_from(labels, rough_solver, *short, stopping)
    if search.smaller:
        labels = starts.splits(em.evaluate(problem.parts, search.smaller, k - 1, seen.shape[1]), spaces, seen)
        leaders = leaders.beside(problem.run_em_from(labels, rough_solver, *short, stopping))
    leaders = leading(leaders)
    if budget.most == budget.k_means:
        return leaders

    moves, large = starts.Moves(spaces[-1], seen, search.seeds), seen.shape[1] > LARGE and not search.thorough
    stopping = stopping._replace(n_found=np.minimum(stopping.n_found, 1), n_wanted=float(budget.finds))
    for turns in budget.rounds():
        some, best = rough_solver.only(doubtful), leaders.only(doubtful)
        labels, clear = moves.of(some.evaluate(best.first).posterior, doubtful, turns)
        before = stopping.best.copy()
        leaders.put(doubtful, leading(best.beside(problem.run_em_from(labels, some, *short, stopping))))
        left = stopping.n_found < stopping.n_wanted
        if turns[-1] + 1 >= budget.if_clear:  # Moves seldom lead back to clear classes, but would soon beat them.
            left &= (stopping.best > before + budget.alike) | ~(large | clear)
        if not left.any():
            break
        doubtful = doubtful[left]
        stopping = stopping._replace(best=stopping.best[left], n_found=stopping.n_found[left])
    return leaders


def _with_restarts(problem: SearchProblem, end: em.EMRuns) -> Parameters:
    """Starts for the last run: the best fit so far, and then what its parts propose. The solver skips repeats."""
    parts = [part for part in problem.fine or problem.parts if isinstance(part, Restartable)]
    fits = [end.first, *(end.first | change for part in parts for change in part.restarts(end.first))]
    return {name: np.stack([fit[name] for fit in fits], axis=1) for name in end.parameters}


def _searched(problem: SearchProblem, search: Search, effort: SearchOptions, tol: float) -> em.EMRuns:
    """Each fit's best run: short runs from many starts, long ones from the best of those, and one on all subjects."""
    k, weights, tolerance = problem.k, problem.weights, search.last_tolerance(tol)
    budget, seen = search.budget(effort.n_starts, k, problem.costly), search.start_weights(weights, k)
    solver = problem.solver(seen)
    rough_solver = em.EMSolver(problem.rough, k, seen) if problem.rough else solver
    if problem.rough and not problem.costly and budget.leaders > 1:  # It ranks the optima less surely.
        budget = budget._replace(leaders=2 * budget.leaders)
    short = max(SHORT_TOLERANCE, tolerance), min(SHORT_STEPS, effort.max_iter)  # A short run's tolerance and steps.

    def finish(leaders: em.EMRuns) -> em.EMRuns:
        # With a finer likelihood to come, this one is too rough for the last digits.
        steps = short[1] if problem.fine else effort.max_iter
        stopping = em.EarlyStopping.new(len(seen), tol, LOOKAHEAD**2)
        leaders = solver.run_em(leaders.parameters, tol, steps, stopping=stopping)
        if search.thorough and not problem.fine:  # Of so many, only the best need the last digits.
            leaders = solver.run_em(leaders.best(2).parameters, tolerance, steps)
        return leaders.best()

    end = finish(_short_runs(problem, search, rough_solver, seen, budget, short))
    if budget.shaken:  # No move proposes classes that differ in a few subjects.
        labels = starts.shaken(solver.evaluate(end.first).posterior, search.seeds, budget.shaken)
        runs = problem.run_em_from(
            labels, rough_solver, *short, em.EarlyStopping.new(len(seen), budget.alike, LOOKAHEAD)
        )
        end = finish(end.beside(runs.best(budget.leaders // 2)))
    for _ in range(max(k - 2, 1) if problem.unequal else 0):  # No step of EM gives a class another's model.
        end = finish(end.beside(solver.run_em(_reassigned(problem, end), *short).best(2)))
    # On all subjects. Even where the starts saw them all, one more run gets past some plateaus.
    if search.thorough or seen is not weights or not (problem.costly or search.slack):
        if problem.fine or seen is not weights:
            solver = em.EMSolver(problem.fine or problem.parts, k, weights)
        last_starts = _with_restarts(problem, end) if search.thorough else end.parameters
        end = solver.run_em(last_starts, tolerance, effort.max_iter).best()
    if search.smaller:
        nested = solver.run_em(_nested(problem, search.smaller))
        if nested.objective[0, 0] > end.objective[0, 0]:  # No start has found a use for another class.
            return replace(nested, gain=np.zeros((1, 1)))
    return end


def _of_drawn(values: Floats | Ints, weights: Floats) -> Floats:
    """``values[fit, subject]`` of the subjects with a weight, padded with zeros."""
    order = np.argsort(weights == 0, axis=1, kind="stable")[:, : np.count_nonzero(weights, axis=1).max()]
    return np.take_along_axis(values * (weights > 0), order, axis=1).astype(float)


def _from_labels(problem: SearchProblem, search: Search, effort: SearchOptions, tol: float) -> em.EMRuns:
    """The parameters behind the search's `labels`, by EM from those partitions.

    The fit that made them may have stopped on a plateau. So unless the search has `slack`, it keeps the stage of the
    run whose labels are most alike.
    """
    assert search.labels is not None
    labels, tolerance = search.labels, search.last_tolerance(tol)
    solver, held = problem.solver(problem.weights), _of_drawn(labels, problem.weights)[:, None]
    if search.slack:
        return problem.run_em_from(held, solver, tolerance, effort.max_iter)
    stages = [problem.run_em_from(held, solver, tolerance, steps) for steps in (effort.max_iter, 24, 12, 6, 3, 0)]
    if problem.unequal:
        stages.append(solver.run_em(_reassigned(problem, stages[0]), tolerance, effort.max_iter).best())
    moved = []
    for stage in stages:
        found = em.evaluate(problem.parts, stage.first, problem.k, labels.shape[1]).posterior.argmax(axis=2)
        moved.append(np.where(np.isinf(stage.objective[:, 0]), np.inf, np.sum(found != labels, axis=1)))
    parameters = {name: np.hstack([stage.parameters[name] for stage in stages]) for name in stages[0].parameters}
    return em.EMRuns(parameters, -np.transpose(moved), np.zeros((len(labels), len(stages)))).best()


def optimise(problem: SearchProblem, search: Search, effort: SearchOptions) -> Parameters:
    """The best parameters that the search finds, with their ``status``."""
    tol = max(effort.tol, search.slack / problem.weights.shape[1])
    end = (_searched if search.labels is None else _from_labels)(problem, search, effort, tol)
    status = np.where(end.gain[:, 0] < tol, CONVERGED, UNCONVERGED)
    return end.first | {"status": np.where(np.isinf(end.objective[:, 0]), FAILED, status)}
