"""The noise of normal outcomes about each subject's own curve: what its variance differs by, and its correlation."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from longstab._typing import Floats, Ints
from longstab.mixture.estimates import Estimate, owners
from longstab.mixture.mixed import LEAST_NOISE, NoiseStructure
from longstab.mixture.mixed_parametrization import noise_at_bound, noise_parametrization, ratios_at_bound
from longstab.mixture.noise import NoiseLevels, SerialRows, SubjectRows
from longstab.mixture.noise_ratios import NoiseByOutcome, NoiseByTime, VarianceCurve
from longstab.mixture.parametrization import Parametrization, joined
from longstab.parameters import Parameters
from longstab.representations import Regression, Regressors

# Where all subjects have one value at some time, as change scores have at baseline, the likelihood has no maximum.
# The variance at any time is at least this share of the one that a single class leaves over all times.
LEAST_TIME_NOISE = 1e-4

SENTENCES = {
    "shared": "The residual variance was the same in all classes.",
    "class": "Each class had its own residual variance.",
    "subject": "Each subject had its own residual variance, from one log-normal distribution.",
    "time": "The residual variance changed with time, and was the same in all classes.",
}


def serial_rows(view: Regression) -> SerialRows:
    (visits,), (basis,), (design, values) = view.data, view.input.bases, view.rows(0)
    times = basis.scale.position(visits.times)[visits.index]
    return SerialRows(design[..., np.argsort(view.columns[0])], values, visits.curves.offsets, times)


def _all_rows(view: Regression) -> tuple[SubjectRows, Ints]:
    """The rows of all outcomes on the model's columns, by subject. Also each one's number, outcome by outcome."""
    order = np.argsort(np.concatenate([visits.curves.subject for visits in view.data]), kind="stable")
    places = np.split(np.argsort(order), np.cumsum([len(visits.index) for visits in view.data])[:-1])
    designs, outcomes = zip(*map(view.rows, range(len(view.data))), strict=True)
    design = np.zeros((max(map(len, designs)), len(order), len(view.degree)))
    values = np.zeros((max(map(len, outcomes)), len(order)))
    for rows, columns, own_design, own_values in zip(places, view.columns, designs, outcomes, strict=True):
        design[:, rows[:, None], columns] = own_design
        values[:, rows] = own_values
    offsets = np.sum([visits.curves.offsets for visits in view.data], axis=0)
    return SubjectRows(design, values, offsets), order


def variance_curves(parameters: Parameters, input: Regressors) -> Iterator[tuple[VarianceCurve, slice]]:
    """Each outcome's, and its part of ``noise_ratio``."""
    first = 0
    for outcome, basis in enumerate(input.bases):
        curve = VarianceCurve(parameters[f"noise_waves_{outcome}"][0], basis.scale.first, basis.scale.last)
        yield curve, slice(first, first + len(curve.landmarks))
        first += len(curve.landmarks)


def _design_at(view: Regression, times: list[Floats]) -> Floats:
    """``[fit, time, column]``: the model's columns at each outcome's times in turn."""
    curves, rows = view.input.axes(view.learnt).curves, []
    for j, (own, basis) in enumerate(zip(times, view.input.bases, strict=True)):
        rows.append(curves(np.tile(own, (len(times), 1))).axes[:, :, j].mT / basis.scale.sd)
    return np.concatenate(rows, axis=1)


def _by_time(parameters: Parameters, view: Regression) -> NoiseByTime:
    cells, shares, numbers = [], list[Floats](), []
    for visits, (curve, own) in zip(view.data, variance_curves(parameters, view.input), strict=True):
        own_shares, own_numbers = curve.terms(visits.times)
        cells.append(visits.index + sum(map(len, shares)))
        shares.append(own_shares)
        numbers.append(own_numbers + own.start)
    rows, order = _all_rows(view)
    least = parameters["least_variance"]
    return NoiseByTime(rows, np.concatenate(cells)[order], np.vstack(shares), np.vstack(numbers), least)


@dataclass(frozen=True)
class Noise:
    """The options `residual` and `serial` of a growth mixture.

    Beside ``class_log_noise`` and ``noise_ratio``, its fits keep the floors ``least_variance`` of their products.
    Under "time" they keep each outcome's ``noise_waves``, and the basis at those times as ``noise_design``.
    """

    residual: str = "shared"
    serial: bool = False

    @property
    def by_class(self) -> bool:
        return self.residual == "class"

    @property
    def by_subject(self) -> bool:
        return self.residual == "subject"

    @property
    def by_time(self) -> bool:
        return self.residual == "time"

    def assumptions(self) -> Iterator[str]:
        yield SENTENCES[self.residual]
        if self.serial:
            yield "Beside the independent noise stood a process whose correlation fell exponentially with time."

    def start(self, view: Regression, ratios: Floats, variance: Floats) -> tuple[Parameters, Parameters]:
        """Its initial parameters and its constants, from one class's ``ratios[fit, outcome]`` and σ² ``[fit]``."""
        initial = NoiseLevels.start() if self.by_subject else {}
        initial |= serial_rows(view).start() if self.serial else {}
        if self.by_time:
            waves = [VarianceCurve.waves_among(visits.seen, visits.mass[visits.mass > 0]) for visits in view.data]
            constants = {f"noise_waves_{outcome}": own[None] for outcome, own in enumerate(waves)}
            landmarks = [curve.landmarks for curve, _ in variance_curves(constants, view.input)]
            constants["noise_design"] = _design_at(view, landmarks)
            ratios = ratios.repeat(list(map(len, landmarks)), axis=1)
            least = np.maximum(LEAST_TIME_NOISE * variance[:, None] * ratios, LEAST_NOISE)
            return initial | {"noise_ratio": ratios}, constants | {"least_variance": least}
        if len(view.sums) > 1:
            return initial | {"noise_ratio": ratios}, {"least_variance": np.full((1, len(view.sums)), LEAST_NOISE)}
        return initial, {"noise_ratio": ratios}

    def structure(self, parameters: Parameters, view: Regression) -> NoiseStructure | None:
        """None if the subjects' sums will do as they are. Of the parameters, it reads only the constants."""
        if self.serial:
            return serial_rows(view)
        if self.by_time:
            return _by_time(parameters, view)
        if len(view.sums) > 1:
            return NoiseByOutcome(view.sums, view.columns, np.full((1, len(view.sums)), LEAST_NOISE))
        return None

    def ratio_at(self, parameters: Parameters, input: Regressors, outcome: int, times: Floats) -> Floats:
        """``[fit, time]``: one outcome's variance over σ²."""
        if not self.by_time:
            return parameters["noise_ratio"][:, [outcome]].repeat(len(times), axis=1)
        curve, own = list(variance_curves(parameters, input))[outcome]
        return curve.at(parameters["noise_ratio"][:, own], times)

    def variance(self, parameters: Parameters, input: Regressors, outcome: int, times: Floats) -> Floats:
        """``[fit, class, time]``: see `GrowthMixture.noise_variance`."""
        standard = np.exp(parameters["class_log_noise"])[..., None]
        return standard * self.ratio_at(parameters, input, outcome, times)[:, None] * input.bases[outcome].scale.sd ** 2

    def n_parameters(self, parameters: Parameters) -> int:
        variances = parameters["class_log_noise"].shape[1] if self.by_class else 1
        return variances + parameters["noise_ratio"].shape[1] - 1 + self.by_subject + 2 * self.serial

    def parametrization(self, parameters: Parameters) -> Parametrization:
        parametrizations = [noise_parametrization(parameters, not self.by_class)]
        if self.by_subject:
            parametrizations.append(NoiseLevels.parametrization(parameters))
        if self.serial:
            parametrizations.append(SerialRows.parametrization(parameters))
        return joined(*parametrizations)

    def estimates(self, parameters: Parameters, input: Regressors) -> Iterator[Estimate]:
        yield from self._by_time(parameters, input) if self.by_time else self._by_outcome(parameters, input)
        if self.by_subject:
            whose = input.outcomes[0] if len(input.outcomes) == 1 else None
            spread = parameters["noise_spread"][:, 0]
            yield Estimate("noise", whose, None, "sd(log(sd))", spread, True, NoiseLevels.at_bound(parameters))

    def _by_time(self, parameters: Parameters, input: Regressors) -> Iterator[Estimate]:
        for j, (curve, own) in enumerate(variance_curves(parameters, input)):
            sds = np.sqrt(self.variance(parameters, input, j, curve.landmarks)[:, 0])
            for time, sd, at_bound in zip(curve.landmarks, sds.T, ratios_at_bound(parameters).T[own], strict=True):
                yield Estimate("noise", input.outcomes[j], None, f"sd(time={time:g})", sd, True, at_bound)

    def _by_outcome(self, parameters: Parameters, input: Regressors) -> Iterator[Estimate]:
        no_process, no_noise = SerialRows.vanished(parameters) if self.serial else (False, False)
        for j, (outcome, basis) in enumerate(zip(input.outcomes, input.bases, strict=True)):
            sds = np.sqrt(self.variance(parameters, input, j, np.zeros(1))[..., 0])
            at_bound = noise_at_bound(parameters) | ratios_at_bound(parameters)[:, [j]]
            for c, owner in owners(sds.shape[1], not self.by_class):
                yield Estimate("noise", outcome, owner, "sd", sds[:, c], True, at_bound[:, c] | no_noise)
                if self.serial:
                    process = sds[:, c] * np.exp(parameters["serial"][:, 0] / 2)
                    yield Estimate("noise", outcome, owner, "sd(serial)", process, True, at_bound[:, c] | no_process)
            if self.serial:
                rate = np.exp(parameters["serial"][:, 1]) / basis.scale.duration
                yield Estimate("noise", outcome, None, "rate(serial)", rate, True, no_process)
