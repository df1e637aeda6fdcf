"""Outcomes of any families: a generalised linear mixed model, fitted to the rows."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from longstab._typing import Bools, Floats, Ints
from longstab.clustering.terms import covariance_estimates, curve_estimates
from longstab.families import Extra, Family
from longstab.families.base import SATURATED
from longstab.growth.component import Generators, Observed, Start
from longstab.growth.normal import noise_ratios, one_class, start_spaces
from longstab.growth.predictive import OutcomeModel, StateSpace, linear_predictors
from longstab.kernels import em
from longstab.mixture.estimates import Estimate
from longstab.mixture.generalised import (
    GeneralisedPart,
    OutcomeRows,
    RowTable,
    loadings_parametrization,
    singular,
)
from longstab.mixture.parametrization import Parametrization, joined
from longstab.mixture.rules import DENSE, FINAL, FINE, PLAIN, ROUGH, RULES, SMOOTH, Rule
from longstab.mixture.search import Search
from longstab.mixture.shares import SharesPart
from longstab.parameters import Parameters
from longstab.representations import Axes, Curveset, Regression, Regressors, with_values
from longstab.representations.span import Span

LINE = 2  # Random effects that need quadrature stop below this degree.
MEMBERS = 2.0  # A class's members lie within so many SDs of its curve.
AT_BOUND = 1e-3
MIRROR = 3.0  # Half of the starts have one class's curve of extra zeros upside down, and so many times as steep.


def _leading(curves: Curveset, x: Floats) -> Floats:
    """The curves that coefficients of the leading columns add."""
    return replace(curves, axes=curves.axes[:, : x.shape[2]]).displacement(x)


def _variance(parameters: Parameters, curves: Curveset) -> Floats:
    """``[fit, 1, outcome, time]``: of subjects' own curves about their class's."""
    return np.sum(_leading(curves, parameters["loadings"]) ** 2, axis=1, keepdims=True)


def _parametrization(
    parameters: Parameters, name: str, n_shared: int = 0, free: Floats | None = None
) -> Parametrization:
    """For coefficients ``[1, class, column]``, of which the classes share the last. Only the `free` ones move."""
    values = parameters[name]
    k, p = values.shape[1:]
    own = (np.arange(p) < p - n_shared) * (np.ones((k, p)) if free is None else free[0])
    shared = np.eye(p)[p - n_shared :, None].repeat(k, axis=1)
    directions = np.concatenate([np.eye(k * p).reshape(k * p, k, p)[own.ravel() > 0], shared]) / 3
    return Parametrization(len(directions), lambda steps: {name: values + np.tensordot(steps, directions, 1)})


def _settled(part: GeneralisedPart, initial: Parameters, weights: Floats) -> Parameters:
    """One class, roughly fitted to the rows. Working values are off in scale, which every start would have to mend."""
    solver = em.EMSolver([SharesPart(), part], 1, weights)
    end = solver.run_em(em.one_start(initial | {"class_share": np.ones((1, 1))}), 1e-2, 30)
    failed = np.isinf(end.objective[:, 0])
    return {name: np.where(failed, values.T, end.first[name].T).T for name, values in initial.items()}


@dataclass(frozen=True)
class GeneralisedOutcomes(Observed):
    """Its fits keep the ``rule`` that they were made with, and the SDs that bound each outcome's ``noise``."""

    degree: int  # Columns of a lower one have random effects.
    families: tuple[Family, ...]

    def _q(self, degrees: Ints) -> int:
        return int(np.count_nonzero(degrees < min(self.degree, LINE)))

    def _has_zero_curves(self, input: Regressors) -> bool:
        """As in the group-based models of traj and crimCV, extra zeros then follow a curve in each class."""
        inflated = any(family.has_extra_zeros for family in self.families)
        return (
            inflated
            and not self.degree
            and len(self.families) == 1
            and isinstance(input.bases[0], Span)
            and 0 in input.bases[0].degree
        )

    def _extras(self, noise: Floats, zero_curves: bool) -> list[list[Extra]]:
        """By outcome."""
        found = [family.extras(sd) for family, sd in zip(self.families, noise, strict=True)]
        return [[Extra.fixed(extra.start) for extra in found[0]]] if zero_curves else found

    def _by_outcome(self, parameters: Parameters) -> Iterator[tuple[list[Extra], Floats]]:
        """Each outcome's own parameters, and their values ``[extra, fit]``."""
        extras = self._extras(parameters["noise"][0], parameters["class_zero"].shape[2] > 0)
        ends = 1 + np.cumsum([len(own) for own in extras])
        return ((own, parameters["extra"].T[end - len(own) : end]) for own, end in zip(extras, ends, strict=True))

    def _table(self, view: Regression, noise: Floats) -> RowTable:
        outcomes, extras = [], self._extras(noise, self._has_zero_curves(view.input))
        kinds: Ints = np.zeros((1, view.n_subjects), np.uint64)
        for basis, visits, own, (offset, design) in zip(
            view.input.bases, view.data, extras, linear_predictors(view), strict=True
        ):
            family = basis.scale.family
            factors = family.at_rows(visits.curves).coded(visits.y)
            if family.has_noise:  # A far mean would cost digits.
                factors = [each._replace(y=each.y - basis.scale.mean, origin=basis.scale.mean) for each in factors]
            outcomes.append(OutcomeRows(factors, offset, design, visits.curves.offsets, own))
            kinds = 3 * kinds + visits.remember("kinds", partial(visits.curves.hashes, visits.y, with_covariates=True))
        return RowTable.of(outcomes, all(family.has_unit_noise for family in self.families), kinds)

    def _part(self, view: Regression, table: RowTable, rule: Rule) -> GeneralisedPart:
        n_zero = view.n_basis * self._has_zero_curves(view.input)
        return GeneralisedPart(table, len(view.degree) - view.n_shared, self._q(view.degree), n_zero, rule)

    def start(self, view: Regression, weights: Floats, k: int, search: Search) -> Start:
        """From one normal class of the working values."""
        ratios, (p, q) = noise_ratios(view, weights), (view.n_basis, self._q(view.degree))
        sums = view.joined(ratios)
        full = one_class(sums, weights, p)
        one = full if q == p else one_class(sums, weights, q)
        loadings = one.loadings
        if q > 2:
            _, roots, axes = np.linalg.svd(loadings)
            loadings = (roots[..., None] * axes * np.sign(axes.sum(axis=2, keepdims=True)))[:, :2]
        sds = np.array([basis.scale.sd for basis in view.input.bases])
        table, zero_curves = self._table(view, sds), self._has_zero_curves(view.input)
        noises = sds * np.sqrt(ratios * one.noise[:, None])
        starts = [[0, *(extra.start for own in self._extras(each, zero_curves) for extra in own)] for each in noises]
        initial = {
            "class_mean": one.mean[:, None],
            "loadings": loadings,
            "extra": np.array(starts),
            "class_zero": np.zeros((1, 1, view.n_basis * zero_curves)),
        }
        rule = FINAL if search.thorough else PLAIN
        constants = {"rule": np.array([RULES.index(rule)]), "noise": sds[None], "n_shared": np.array([view.n_shared])}
        plain, rough, fine = (self._part(view, table, each) for each in (PLAIN, ROUGH, FINE))
        if k > 1:
            initial = _settled(rough, initial, search.start_weights(weights, k))
        initial |= {name: initial[name].repeat(k, axis=1) for name in ("class_mean", "class_zero")}
        spaces = start_spaces(full, sums, weights)
        # A class's many zeros may be extra ones or those of a low rate, and no EM run leads from one to the other.
        other = {"class_zero": -MIRROR * initial["class_zero"]} if zero_curves else {}
        if not q:
            return Start(plain, initial, constants, spaces, other=other)
        return Start(plain, initial, constants, spaces, rough, fine if search.thorough else None, costly=True)

    def part(self, parameters: Parameters, view: Regression) -> GeneralisedPart:
        table, rule = self._table(view, parameters["noise"][0]), RULES[int(parameters["rule"][0])]
        return self._part(view, table, rule)

    def _free(self, parameters: Parameters) -> Iterator[tuple[Extra, Floats, Bools]]:
        """Each parameter of a family, its value, and whether that is on a bound."""
        for extras, values in self._by_outcome(parameters):
            for j, (extra, value) in enumerate(zip(extras, values, strict=True)):
                low = values[j - 1] if extra.rises else extra.low
                yield extra, value, (value < low + AT_BOUND) | (value > extra.high - AT_BOUND)

    def n_parameters(self, parameters: Parameters) -> int:
        (d, q), own = parameters["loadings"].shape[1:], sum(bool(extra.term) for extra, *_ in self._free(parameters))
        repeated = (parameters["class_mean"].shape[1] - 1) * int(parameters["n_shared"][0])
        return own + d * q - (d == 2) + parameters["class_mean"][0].size - repeated + parameters["class_zero"][0].size

    def parametrization(self, parameters: Parameters) -> Parametrization:
        free = [False, *(bool(extra.term) and not bound[0] for extra, _, bound in self._free(parameters))]
        directions = np.eye(len(free))[free] / 3
        own = Parametrization(len(directions), lambda steps: {"extra": parameters["extra"] + steps @ directions})
        found = joined(
            _parametrization(parameters, "class_mean", int(parameters["n_shared"][0]), parameters.get("class_free")),
            _parametrization(parameters, "class_zero"),
            loadings_parametrization(parameters),
            own,
        )
        # Under t noise the dense rule has too many nodes for second differences.
        rules = [SMOOTH] if any(family.has_t_noise for family in self.families) else [SMOOTH, DENSE]
        return found._replace(smoothers=[{"rule": np.array([RULES.index(rule)])} for rule in rules])

    def _extras_on(self, parameters: Parameters, curves: Curveset) -> Iterator[Floats]:
        """For each outcome, its family's parameters as ``[extra, fit, cluster, time]``."""
        for _, values in self._by_outcome(parameters):
            extras = values[..., None, None]
            zero = parameters["class_zero"]
            yield extras + _leading(curves, zero)[:, :, 0] if zero.shape[2] else extras

    def scatter(
        self, parameters: Parameters, input: Regressors, curves: Curveset, times: Floats
    ) -> Iterator[tuple[Floats, Floats]]:
        variance = np.sum(_leading(curves, parameters["loadings"]) ** 2, axis=1, keepdims=True)
        for outcome, extras in enumerate(self._extras_on(parameters, curves)):
            yield variance[:, :, outcome], extras

    def estimates(self, parameters: Parameters, input: Regressors) -> Iterator[Estimate]:
        axes, loadings, zero = input.axes(parameters), parameters["loadings"], parameters["class_zero"]
        curves = axes.curves(axes.grid)
        linear = curves.at(parameters["class_mean"])
        each = enumerate(zip(input.outcomes, self.families, self._extras_on(parameters, curves), strict=True))
        # With large random effects, a curve can lie far out while many of its class's members do not.
        margins = MEMBERS * np.sqrt(_variance(parameters, curves))
        ran_out = {}
        for j, (name, family, own) in each:
            above, below = (family.saturated(linear[:, :, j] + side * margins[:, :, j], own) for side in (1, -1))
            ran_out[name] = np.mean(above & below & family.saturated(linear[:, :, j], own), axis=2) > 0.5
        for estimate in curve_estimates(axes, parameters["class_mean"]):
            yield estimate._replace(at_bound=ran_out[str(estimate.outcome)][:, estimate.cluster])
        yield from input.covariate_estimates(parameters["class_mean"])
        random, covariance = input.leading(parameters, min(self.degree, LINE)), (loadings.mT @ loadings)[:, None]
        yield from covariance_estimates(random, covariance, True, axes.moves, singular(parameters)[:, None])

        owners = (
            name for name, (extras, _) in zip(input.outcomes, self._by_outcome(parameters), strict=True) for _ in extras
        )
        for name, (extra, value, bound) in zip(owners, self._free(parameters), strict=True):
            if extra.term:
                yield Estimate(
                    extra.part, name, None, extra.term, np.exp(value) if extra.logged else value, extra.logged, bound
                )
        if zero.shape[2]:
            ((_, constant),) = self._by_outcome(parameters)
            yield from _zero_estimates(axes, curves, zero, constant[0])

    def state_space(self, parameters: Parameters, view: Regression) -> StateSpace:
        mean, loadings, zero = (parameters[name][0] for name in ("class_mean", "loadings", "class_zero"))
        outcomes = []
        for family, visits, (offset, design), (_, extras) in zip(
            self.families, view.data, linear_predictors(view), self._by_outcome(parameters), strict=True
        ):
            loading = design[0, :, : loadings.shape[1]] @ loadings.T
            own = extras[:, :1, None] + zero @ design[0, :, : zero.shape[1]].T  # Extra zeros may follow a curve.
            each_class = np.broadcast_to(loading, (len(mean), *loading.shape))
            outcomes.append(OutcomeModel(family, visits.curves, offset[0] + mean @ design[0].T, each_class, own))
        return StateSpace(outcomes, np.ones(1))

    def simulate(self, parameters: Parameters, view: Regression, classes: Ints, generators: Generators) -> Regression:
        mean, loadings, zero = (parameters[name][0] for name in ("class_mean", "loadings", "class_zero"))
        predictors, values = list(linear_predictors(view)), [list[Floats]() for _ in view.data]
        for members, generator in zip(classes, generators, strict=True):
            effects = mean[members]
            effects[:, : loadings.shape[1]] += generator.standard_normal((len(members), len(loadings))) @ loadings
            for j, (_, extras) in enumerate(self._by_outcome(parameters)):
                (offset, design), subject = predictors[j], view.data[j].curves.subject
                own = extras[:, :1] + (
                    np.vecdot(design[0, :, : zero.shape[1]], zero[members[subject]]) if zero.size else 0
                )
                eta = offset[0] + np.vecdot(design[0], effects[subject])
                values[j].append(self.families[j].at_rows(view.data[j].curves).sample(eta, own, generator))
        return view.input.view(view.learnt, with_values(view.data, [np.array(own) for own in values]))


def _zero_estimates(axes: Axes, curves: Curveset, zero: Floats, constant: Floats) -> Iterator[Estimate]:
    """The terms of each class's curve of the log odds of an extra zero. The first axis of a basis is its level."""
    level, zero = curves.axes[:, :1, 0, 0], np.pad(zero, [(0, 0), (0, 0), (0, curves.axes.shape[1] - zero.shape[2])])
    whole = zero + (constant[:, None] / level)[:, None] * (np.arange(zero.shape[2]) == 0)
    ran_out = np.mean(np.abs(curves.displacement(whole)[:, :, 0]) > SATURATED, axis=2) > 0.5
    without_mean = replace(axes, terms=replace(axes.terms, offset=0 * axes.terms.offset))
    for each in curve_estimates(without_mean, whole):
        yield each._replace(part="family", term=f"zero: {each.term}", at_bound=ran_out[:, each.cluster])
