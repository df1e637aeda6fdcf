"""Normal outcomes: a linear mixed model, fitted from each subject's sums."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from longstab._typing import Floats, Ints
from longstab.clustering.geometry import frame_of, whitener
from longstab.clustering.terms import covariance_estimates, curve_estimates
from longstab.growth.component import Generators, Observed, Start
from longstab.growth.noise import Noise, serial_rows
from longstab.growth.predictive import OutcomeModel, StateSpace, linear_predictors
from longstab.kernels.noise_levels import rule
from longstab.mixture.estimates import Estimate
from longstab.mixture.mixed import LEAST_NOISE, MixedPart, OutcomeStatistics
from longstab.mixture.mixed_fit import MixedFit, fit_mixed, levelled
from longstab.mixture.mixed_parametrization import (
    loadings_parametrization,
    means_parametrization,
    ranks,
    singular,
)
from longstab.mixture.noise import N_LEVELS, ROUGH_LEVELS
from longstab.mixture.parametrization import Parametrization, joined
from longstab.mixture.search import WIDE, Search
from longstab.parameters import Parameters
from longstab.representations import Curveset, Regression, Regressors

# With a variance of its own, a class could fit one subject's few visits exactly. It gets at least this share of the
# variance that one class leaves.
LEAST_CLASS_NOISE = 1e-3


def one_class(sums: Floats, weights: Floats, q: int | None = None) -> MixedFit:
    """A rough fit with a little variance in every direction, since no step leaves a singular covariance."""
    fit = fit_mixed(sums, weights, q, tolerance=1e-4)
    ridge = np.sqrt(0.1 * fit.noise / sums[0, :, -1].max())[:, None, None] * np.eye(fit.loadings.shape[1])
    triangle = np.linalg.qr(np.concatenate([fit.loadings, ridge], axis=1), "r")
    return replace(fit, loadings=triangle * np.sign(np.einsum("fjj->fj", triangle))[..., None])


def start_spaces(full: MixedFit, sums: Floats, weights: Floats) -> list[Floats]:
    """One class's predicted effects, which shrink imprecise subjects: as they are, and whitened."""
    frame = frame_of(full.effects(sums), weights)
    return [frame.deviations, frame.deviations @ whitener(frame.covariance)]


def noise_ratios(view: Regression, weights: Floats) -> Floats:
    """``[fit, outcome]``: each outcome's noise variance over the least, in fits of one class to each alone."""
    if len(view.sums) == 1:
        return np.ones((1, 1))
    each = zip(view.sums, view.input.bases, strict=True)
    noises = np.column_stack([fit_mixed(sums, weights, len(basis.degree)).noise for sums, basis in each])
    return noises / noises.min(axis=1, keepdims=True)


@dataclass(frozen=True)
class NormalOutcomes(Observed):
    """With covariates, its fits keep ``n_shared``: the number of columns whose means all classes share."""

    degree: int  # Columns of a lower one have random effects.
    covariance: str
    noise: Noise

    def assumptions(self) -> Iterator[str]:
        return self.noise.assumptions()

    def _part(self, constants: Parameters, view: Regression, q: int) -> MixedPart:
        return MixedPart(
            view.joined(np.ones((1, len(view.sums)))),
            q,
            shared_covariance=self.covariance == "shared",
            shared_noise=not self.noise.by_class,
            n_levels=N_LEVELS if self.noise.by_subject else 0,
            n_shared=view.n_shared,
            proportional=self.covariance == "proportional",
            structure=self.noise.structure(constants, view),
        )

    def start(self, view: Regression, weights: Floats, k: int, search: Search) -> Start:
        ratios, q = noise_ratios(view, weights), int(np.count_nonzero(view.degree < self.degree))
        sums = view.joined(ratios)
        full = one_class(sums, weights, view.n_basis)
        one = full if q == view.n_basis else one_class(sums, weights, q)
        spaces = start_spaces(full, sums, weights)
        if (n_own := len(view.degree) - view.n_shared) > view.n_basis:  # Classes may differ in these effects alone.
            spaces += start_spaces(one_class(sums, weights, n_own), sums, weights)

        initial, constants = self.noise.start(view, ratios, full.noise)
        initial |= one.as_classes(k)
        constants["least_noise"] = np.maximum(LEAST_NOISE, self.noise.by_class * LEAST_CLASS_NOISE * full.noise)
        constants |= {"n_shared": np.full(1, 1.0 * view.n_shared)} if view.n_shared else {}
        part = replace(self._part(constants, view, q), least_noise=constants["least_noise"])
        coarse = replace(part, n_levels=ROUGH_LEVELS) if part.n_levels else None
        costly = self.noise.serial or q > WIDE // 2
        if not coarse or k == 1 or self.noise.serial or search.labels is not None:
            return Start(part, initial, constants, spaces, coarse, costly=costly)
        # A subject's noise hardly depends on its class, so short runs take it as known, and the outcomes' ratios too.
        known, initial["noise_spread"] = levelled(sums, weights, one)
        rough = replace(part, sums=known, n_levels=0, structure=None)
        if costly:
            return Start(part, initial, constants, spaces, rough, costly=True)
        return Start(coarse, initial, constants, spaces, rough, fine=part)

    def part(self, parameters: Parameters, view: Regression) -> MixedPart:
        return self._part(parameters, view, parameters["class_loadings"].shape[2])

    def log_constant(self, parameters: Parameters, view: Regression) -> Floats:
        return -view.log_scale

    def n_parameters(self, parameters: Parameters) -> int:
        (k, p), q = parameters["class_mean"].shape[1:], parameters["class_loadings"].shape[2]
        one, factors = q * (q + 1) // 2, k - 1 if q else 0
        covariances = {"shared": one, "class": k * one, "proportional": one + factors}[self.covariance]
        return k * p - (k - 1) * _n_shared(parameters) + covariances + self.noise.n_parameters(parameters)

    def parametrization(self, parameters: Parameters) -> Parametrization:
        return joined(
            means_parametrization(parameters, _n_shared(parameters)),
            self.noise.parametrization(parameters),
            loadings_parametrization(parameters, self.covariance),
        )

    def estimates(self, parameters: Parameters, input: Regressors) -> Iterator[Estimate]:
        axes, loadings = input.axes(parameters), parameters["class_loadings"]
        yield from curve_estimates(axes, parameters["class_mean"])
        yield from input.covariate_estimates(parameters["class_mean"])
        random, covariances = input.leading(parameters, self.degree), loadings.mT @ loadings
        yield from covariance_estimates(
            random, covariances, self.covariance == "shared", axes.moves, singular(parameters)
        )
        whose = input.outcomes[0] if len(input.outcomes) == 1 else None
        if self.covariance == "proportional" and loadings.size:
            sizes, vanished = np.sum(loadings**2, axis=(2, 3)) + 1e-300, ranks(parameters) == 0
            for c in range(1, sizes.shape[1]):
                factor = sizes[:, c] / sizes[:, 0]
                yield Estimate("random", whose, c, "factor", factor, True, vanished[:, 0] | vanished[:, c])
        yield from self.noise.estimates(parameters, input)

    def noise_variance(self, parameters: Parameters, input: Regressors, outcome: int, times: Floats) -> Floats:
        return self.noise.variance(parameters, input, outcome, times)

    def scatter(
        self, parameters: Parameters, input: Regressors, curves: Curveset, times: Floats
    ) -> Iterator[tuple[Floats, Floats]]:
        loadings = parameters["class_loadings"]
        spread = np.einsum("fcmj,fjot->fcmot", loadings, curves.axes[:, : loadings.shape[2]])
        for outcome, own_times in enumerate(times):
            log_variance = np.log(self.noise.variance(parameters, input, outcome, own_times))
            yield np.sum(spread[:, :, :, outcome] ** 2, axis=2), log_variance[None] / 2

    def simulate(self, parameters: Parameters, view: Regression, classes: Ints, generators: Generators) -> Regression:
        samples = zip(classes, generators, strict=True)
        if self.noise.by_time or self.noise.serial:
            drawn = [self._drawn_rows(parameters, view, own, rng) for own, rng in samples]
            return view.with_rows([np.array(outcome) for outcome in zip(*drawn, strict=True)])
        each = zip(view.sums, view.columns, parameters["noise_ratio"][0], strict=True)
        outcomes = [OutcomeStatistics(sums[0], columns, ratio) for sums, columns, ratio in each]
        sums = [MixedPart.sample(parameters, own, outcomes, rng) for own, rng in samples]
        return replace(view, sums=tuple(map(np.array, zip(*sums, strict=True))))

    def _drawn_rows(
        self, parameters: Parameters, view: Regression, classes: Ints, generator: np.random.Generator
    ) -> Iterator[Floats]:
        """Each outcome's standard values ``[row]``."""
        effects, noise = MixedPart.subjects(parameters, classes, generator)
        if self.noise.serial:
            yield serial_rows(view).sample(parameters, effects, noise, generator)
            return
        for j, (visits, columns) in enumerate(zip(view.data, view.columns, strict=True)):
            subject, design = visits.curves.subject, view.rows(j)[0][0]
            ratio = self.noise.ratio_at(parameters, view.input, j, visits.times)[0, visits.index]
            yield generator.normal(np.vecdot(design, effects[:, columns][subject]), np.sqrt(noise[subject] * ratio))

    def values(
        self, parameters: Parameters, view: Regression, classes: Ints, generator: np.random.Generator
    ) -> list[Floats]:
        drawn = self._drawn_rows(parameters, view, classes, generator)
        each = zip(view.input.bases, linear_predictors(view), drawn, strict=True)
        return [basis.scale.family.inverse(offset[0] + basis.scale.sd * y) for basis, (offset, _), y in each]

    def state_space(self, parameters: Parameters, view: Regression) -> StateSpace:
        nodes, shares = rule(N_LEVELS) if self.noise.by_subject else (np.zeros(1), np.ones(1))
        mean, loadings = (parameters[name][0].repeat(len(nodes), axis=0) for name in ("class_mean", "class_loadings"))
        log_levels = np.resize(nodes * parameters.get("noise_spread", np.zeros((1, 1)))[0], len(mean))
        outcomes, rate = [], None
        for j, (offset, design) in enumerate(linear_predictors(view)):
            curves, scale = view.data[j].curves, view.input.bases[j].scale
            variance = self.noise.variance(parameters, view.input, j, curves.time)[0].repeat(len(nodes), axis=0)
            log_sd = np.log(variance) / 2 + log_levels[:, None]
            loading = design[0, :, : loadings.shape[2]] @ loadings.mT
            if self.noise.serial:
                log_ratio, log_rate = parameters["serial"][0]
                loading, rate = np.dstack([loading, np.exp(log_sd + log_ratio / 2)]), np.exp(log_rate) / scale.duration
            outcomes.append(OutcomeModel(scale.family, curves, offset[0] + mean @ design[0].T, loading, log_sd[None]))
        return StateSpace(outcomes, shares, rate)


def _n_shared(parameters: Parameters) -> int:
    return int(parameters["n_shared"][0]) if "n_shared" in parameters else 0
