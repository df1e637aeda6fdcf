"""Normal outcomes: a linear mixed model, fitted from each subject's sums."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from longstab._typing import Floats, Ints
from longstab.clustering.geometry import frame_of, whitener
from longstab.clustering.growth.component import Generators, Observed, Start
from longstab.clustering.terms import covariance_estimates, curve_estimates
from longstab.models.chart import Chart, joined
from longstab.models.estimates import Estimate, owners
from longstab.models.mixed import LEAST_NOISE, Mixed, Outcome, noise_at_bound, singular
from longstab.models.mixed_fit import MixedFit, fit_mixed
from longstab.models.noise import N_LEVELS, ROUGH_LEVELS, NoiseLevels
from longstab.models.search import Search
from longstab.parameters import Parameters
from longstab.representations import Regression, Regressors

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
    noises = np.column_stack([fit_mixed(sums, weights).noise for sums in view.sums])
    return noises / noises.min(axis=1, keepdims=True)


@dataclass(frozen=True)
class NormalOutcomes(Observed):
    degree: int  # Columns of a lower one have random effects.
    covariance: str
    residual: str

    @property
    def _shared(self) -> tuple[bool, bool]:
        return self.covariance == "shared", self.residual != "class"

    @property
    def _n_levels(self) -> int:
        return N_LEVELS if self.residual == "subject" else 0

    def start(self, view: Regression, weights: Floats, k: int, search: Search) -> Start:
        ratios = noise_ratios(view, weights)
        sums, q = view.joined(ratios), int(np.count_nonzero(view.degree < self.degree))
        full = one_class(sums, weights)
        one = full if q == len(view.degree) else one_class(sums, weights, q)
        least_noise = np.maximum(LEAST_NOISE, (self.residual == "class") * LEAST_CLASS_NOISE * full.noise)
        part = Mixed(sums, q, *self._shared, least_noise, n_levels=self._n_levels)
        initial = one.as_classes(k) | (NoiseLevels.start() if part.n_levels else {})
        rough = replace(part, n_levels=ROUGH_LEVELS) if part.n_levels else None
        constants = {"least_noise": least_noise, "noise_ratio": ratios}
        return Start(part, initial, constants, start_spaces(full, sums, weights), rough)

    def part(self, parameters: Parameters, view: Regression) -> Mixed:
        sums, q = view.joined(parameters["noise_ratio"]), parameters["class_loadings"].shape[2]
        return Mixed(sums, q, *self._shared, n_levels=self._n_levels)

    def log_constant(self, parameters: Parameters, view: Regression) -> Floats:
        ratios = parameters["noise_ratio"]
        return -view.log_scale - (np.log(ratios) @ view.counts / 2 if ratios.shape[1] > 1 else 0)

    def n_parameters(self, parameters: Parameters) -> int:
        (k, p), q = parameters["class_mean"].shape[1:], parameters["class_loadings"].shape[2]
        return (
            Mixed.n_parameters(k, p, q, *self._shared) + parameters["noise_ratio"].shape[1] - 1 + bool(self._n_levels)
        )

    def chart(self, parameters: Parameters) -> Chart:
        chart, ratios = Mixed.chart(parameters, *self._shared), parameters["noise_ratio"]
        if self._n_levels:
            chart = joined(chart, NoiseLevels.chart(parameters))
        if not len(others := np.eye(ratios.shape[1])[1:]):
            return chart
        return joined(chart, Chart(len(others), lambda steps: {"noise_ratio": ratios * np.exp(steps @ others)}))

    def estimates(self, parameters: Parameters, input: Regressors) -> Iterator[Estimate]:
        axes, loadings = input.axes(parameters), parameters["class_loadings"]
        shared_covariance, shared_noise = self._shared
        yield from curve_estimates(axes, parameters["class_mean"])
        random, covariances = input.leading(parameters, self.degree), loadings.mT @ loadings
        yield from covariance_estimates(random, covariances, shared_covariance, axes.moves, singular(parameters))
        noise, at_bound = np.exp(parameters["class_log_noise"]), noise_at_bound(parameters)
        for outcome, basis, ratio in zip(input.outcomes, input.bases, parameters["noise_ratio"].T, strict=True):
            for c, owner in owners(noise.shape[1], shared_noise):
                sd = basis.scale.sd * np.sqrt(ratio * noise[:, c])
                yield Estimate("noise", outcome, owner, "sd", sd, positive=True, at_bound=at_bound[:, c])
        if self._n_levels:
            whose, spread = input.outcomes[0] if len(input.outcomes) == 1 else None, parameters["noise_spread"][:, 0]
            yield Estimate("noise", whose, None, "sd(log(sd))", spread, True, NoiseLevels.at_bound(parameters))

    def simulate(self, parameters: Parameters, view: Regression, classes: Ints, generators: Generators) -> Regression:
        each = zip(view.sums, view.columns, parameters["noise_ratio"][0], strict=True)
        outcomes = [Outcome(sums[0], columns, ratio) for sums, columns, ratio in each]
        samples = [Mixed.sample(parameters, own, outcomes, rng) for own, rng in zip(classes, generators, strict=True)]
        return replace(view, sums=tuple(map(np.array, zip(*samples, strict=True))))
