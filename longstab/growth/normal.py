"""Normal outcomes: a linear mixed model, fitted from each subject's sums."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from longstab._typing import Floats, Ints
from longstab.clustering.geometry import frame_of, whitener
from longstab.clustering.terms import covariance_estimates, curve_estimates
from longstab.growth.component import Generators, Observed, Start
from longstab.mixture.estimates import Estimate, owners
from longstab.mixture.mixed import LEAST_NOISE, MixedPart, OutcomeStatistics
from longstab.mixture.mixed_fit import MixedFit, fit_mixed, levelled
from longstab.mixture.mixed_parametrization import (
    loadings_parametrization,
    means_parametrization,
    noise_at_bound,
    noise_parametrization,
    ranks,
    singular,
)
from longstab.mixture.noise import N_LEVELS, ROUGH_LEVELS, NoiseLevels, SerialRows
from longstab.mixture.parametrization import Parametrization, joined
from longstab.mixture.search import WIDE, Search
from longstab.parameters import Parameters
from longstab.representations import Curveset, Regression, Regressors

# With a variance of its own, a class could fit one subject's few visits exactly. It gets at least this share of the
# variance that one class leaves.
LEAST_CLASS_NOISE = 1e-3

RESIDUAL_SENTENCES = {
    "shared": "The residual variance was the same in all classes.",
    "class": "Each class had its own residual variance.",
    "subject": "Each subject had its own residual variance, from one log-normal distribution.",
}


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


def _serial_rows(view: Regression) -> SerialRows:
    (visits,), (basis,), (design, values) = view.data, view.input.bases, view.rows(0)
    times = basis.scale.position(visits.times)[visits.index]
    return SerialRows(design[..., np.argsort(view.columns[0])], values, times, visits.curves.offsets)


@dataclass(frozen=True)
class NormalOutcomes(Observed):
    """With covariates, its fits keep ``n_shared``: the number of columns whose means all classes share."""

    degree: int  # Columns of a lower one have random effects.
    covariance: str
    residual: str
    serial: bool = False

    def assumptions(self) -> Iterator[str]:
        yield RESIDUAL_SENTENCES[self.residual]
        if self.serial:
            yield "Beside the independent noise stood a process whose correlation fell exponentially with time."

    def _part(self, view: Regression, ratios: Floats, q: int) -> MixedPart:
        return MixedPart(
            view.joined(ratios),
            q,
            shared_covariance=self.covariance == "shared",
            shared_noise=self.residual != "class",
            n_levels=N_LEVELS if self.residual == "subject" else 0,
            n_shared=view.n_shared,
            proportional=self.covariance == "proportional",
            rows=_serial_rows(view) if self.serial else None,
        )

    def start(self, view: Regression, weights: Floats, k: int, search: Search) -> Start:
        ratios, q = noise_ratios(view, weights), int(np.count_nonzero(view.degree < self.degree))
        part = self._part(view, ratios, q)
        full = one_class(part.sums, weights, view.n_basis)
        one = full if q == view.n_basis else one_class(part.sums, weights, q)
        spaces = start_spaces(full, part.sums, weights)
        if (n_own := len(view.degree) - view.n_shared) > view.n_basis:  # Classes may differ in these effects alone.
            spaces += start_spaces(one_class(part.sums, weights, n_own), part.sums, weights)

        least_noise = np.maximum(LEAST_NOISE, (self.residual == "class") * LEAST_CLASS_NOISE * full.noise)
        part, initial = replace(part, least_noise=least_noise), one.as_classes(k)
        initial |= NoiseLevels.start() if part.n_levels else {}
        initial |= part.rows.start() if part.rows else {}
        constants = {"least_noise": least_noise, "noise_ratio": ratios}
        constants |= {"n_shared": np.full(1, 1.0 * view.n_shared)} if view.n_shared else {}
        coarse = replace(part, n_levels=ROUGH_LEVELS) if part.n_levels else None
        costly = self.serial or q > WIDE // 2
        if not coarse or k == 1 or self.serial or search.labels is not None:
            return Start(part, initial, constants, spaces, coarse, costly=costly)
        # A subject's noise hardly depends on its class, so short runs take it as known.
        sums, initial["noise_spread"] = levelled(part.sums, weights, one)
        rough = replace(part, sums=sums, n_levels=0)
        if costly:
            return Start(part, initial, constants, spaces, rough, costly=True)
        return Start(coarse, initial, constants, spaces, rough, fine=part)

    def part(self, parameters: Parameters, view: Regression) -> MixedPart:
        return self._part(view, parameters["noise_ratio"], parameters["class_loadings"].shape[2])

    def log_constant(self, parameters: Parameters, view: Regression) -> Floats:
        ratios = parameters["noise_ratio"]
        return -view.log_scale - (np.log(ratios) @ view.counts / 2 if ratios.shape[1] > 1 else 0)

    def n_parameters(self, parameters: Parameters) -> int:
        (k, p), q = parameters["class_mean"].shape[1:], parameters["class_loadings"].shape[2]
        one, factors = q * (q + 1) // 2, k - 1 if q else 0
        covariances = {"shared": one, "class": k * one, "proportional": one + factors}[self.covariance]
        noises = {"shared": 1, "class": k, "subject": 2}[self.residual] + parameters["noise_ratio"].shape[1] - 1
        return k * p - (k - 1) * _n_shared(parameters) + covariances + noises + 2 * self.serial

    def parametrization(self, parameters: Parameters) -> Parametrization:
        parametrizations = [
            means_parametrization(parameters, _n_shared(parameters)),
            noise_parametrization(parameters, self.residual != "class"),
            loadings_parametrization(parameters, self.covariance),
        ]
        if self.residual == "subject":
            parametrizations.append(NoiseLevels.parametrization(parameters))
        if self.serial:
            parametrizations.append(SerialRows.parametrization(parameters))
        ratios = parameters["noise_ratio"]
        if len(others := np.eye(ratios.shape[1])[1:]):
            parametrizations.append(
                Parametrization(len(others), lambda steps: {"noise_ratio": ratios * np.exp(steps @ others)})
            )
        return joined(*parametrizations)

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
        yield from self._noise_estimates(parameters, input)
        if self.residual == "subject":
            spread = parameters["noise_spread"][:, 0]
            yield Estimate("noise", whose, None, "sd(log(sd))", spread, True, NoiseLevels.at_bound(parameters))

    def _noise_estimates(self, parameters: Parameters, input: Regressors) -> Iterator[Estimate]:
        noise, at_bound = np.exp(parameters["class_log_noise"]), noise_at_bound(parameters)
        no_process, no_noise = SerialRows.vanished(parameters) if self.serial else (False, False)
        for outcome, basis, ratio in zip(input.outcomes, input.bases, parameters["noise_ratio"].T, strict=True):
            for c, owner in owners(noise.shape[1], self.residual != "class"):
                sd = basis.scale.sd * np.sqrt(ratio * noise[:, c])
                yield Estimate("noise", outcome, owner, "sd", sd, True, at_bound[:, c] | no_noise)
                if self.serial:
                    process = sd * np.exp(parameters["serial"][:, 0] / 2)
                    yield Estimate("noise", outcome, owner, "sd(serial)", process, True, at_bound[:, c] | no_process)
            if self.serial:
                rate = np.exp(parameters["serial"][:, 1]) / basis.scale.duration
                yield Estimate("noise", outcome, None, "rate(serial)", rate, True, no_process)

    def responses(self, parameters: Parameters, input: Regressors, curves: Curveset, linear: Floats) -> Floats:
        loadings, means = parameters["class_loadings"], []
        spread = np.einsum("fcmj,fjot->fcmot", loadings, curves.axes[:, : loadings.shape[2]])
        for j, basis in enumerate(input.bases):
            log_noise = parameters["class_log_noise"] + np.log(parameters["noise_ratio"][:, [j]] * basis.scale.sd**2)
            variance = np.sum(spread[:, :, :, j] ** 2, axis=2)
            means.append(basis.scale.family.mean(linear[:, :, j], variance, log_noise[None, ..., None] / 2))
        return np.stack(means, axis=2)

    def simulate(self, parameters: Parameters, view: Regression, classes: Ints, generators: Generators) -> Regression:
        samples = zip(classes, generators, strict=True)
        if self.serial:
            rows = _serial_rows(view)
            values = [rows.sample(parameters, *MixedPart.subjects(parameters, own, rng), rng) for own, rng in samples]
            return view.with_rows([np.array(values)])
        each = zip(view.sums, view.columns, parameters["noise_ratio"][0], strict=True)
        outcomes = [OutcomeStatistics(sums[0], columns, ratio) for sums, columns, ratio in each]
        sums = [MixedPart.sample(parameters, own, outcomes, rng) for own, rng in samples]
        return replace(view, sums=tuple(map(np.array, zip(*sums, strict=True))))


def _n_shared(parameters: Parameters) -> int:
    return int(parameters["n_shared"][0]) if "n_shared" in parameters else 0
