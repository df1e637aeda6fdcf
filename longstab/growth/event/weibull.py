"""Weibull hazards for each class and cause, and what follows from them. `kernels.weibull` has the EM step.

The parameters are ``class_event_level`` and ``class_event_slope``, as ``[fit, class, cause]``, and with covariates
``event_effects[fit, cause, column]``. With one cause, the first two have no axis for it. The constant ``event_axis``
defines z = unit · (log t − centre): it holds the centre, the unit, and the z of the first event and of the last time.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit, softmax

from longstab._typing import Bools, Floats
from longstab.growth.event.times import RiskIntervals
from longstab.growth.shares import LogitPart
from longstab.kernels import em, parts
from longstab.kernels.weibull import LEAST_SLOPE, MOST_EXPONENT, MOST_SLOPE, weibull
from longstab.mixture.parametrization import Parametrization
from longstab.parameters import Parameters, Shapes

NO_HAZARD = 1e-4  # A class has no events if it expects fewer than this of a member who is followed to the very end.
FEWEST_EVENTS = 0.2  # Under a shape of zero, it has none if it expects fewer than this of all its members.

# The tanh-sinh rule on (0, 1) (Takahasi and Mori 1974), which a hazard that is infinite at time zero does not disturb.
_STEPS = np.linspace(-3, 3, 61)
NODES = expit(np.pi * np.sinh(_STEPS))
WEIGHTS = NODES * (1 - NODES) * np.cosh(_STEPS)


def _by_cause(values: Floats) -> Floats:
    """``[fit, class, cause]``, also where there is one cause."""
    return values.reshape(*values.shape[:2], -1)


def _on_axis(axis: Floats, times: Floats) -> Floats:
    """z, or 0 for a time of zero."""
    centre, unit = axis[:2]
    return unit * (np.log(times, out=np.full(times.shape, centre), where=times > 0) - centre)


@dataclass(frozen=True, eq=False)
class Hazards:
    """The hazards of a batch of fits, for some subjects.

    Its methods take a time for each subject, or one for all, and return ``[fit, subject, class, cause]``.
    """

    axis: Floats
    level: Floats  # fit, subject or 1, class, cause: with what the subject's covariates add
    slope: Floats  # fit, 1, class, cause

    @classmethod
    def of(cls, parameters: Parameters, design: Floats | None = None) -> Hazards:
        """For subjects with the covariates ``design[subject, column]``, or else at the covariates' means."""
        level, slope = (_by_cause(parameters[f"class_event_{name}"])[:, None] for name in ("level", "slope"))
        if design is not None and design.shape[1]:
            level = level + (design @ parameters["event_effects"].mT)[:, :, None]
        return cls(parameters["event_axis"][0], level, slope)

    def _exponent(self, z: Floats) -> Floats:
        return np.minimum(self.level + self.slope * z, MOST_EXPONENT)

    def cumulative(self, times: ArrayLike) -> Floats:
        at = np.asarray(times, float).reshape(-1, 1, 1)
        return np.exp(self._exponent(_on_axis(self.axis, at))) * (at > 0)

    def between(self, start: ArrayLike, end: ArrayLike) -> Floats:
        """The cumulative hazard from `start` to `end`."""
        return self.cumulative(end) - self.cumulative(start)

    def log_hazard(self, times: Floats) -> Floats:
        """Per unit of z."""
        return self._exponent(_on_axis(self.axis, times[:, None, None])) + np.log(self.slope)

    def incidence(self, start: ArrayLike, end: ArrayLike) -> Floats:
        """The chance of an event of each cause by `end`, for someone who has had none at `start`.

        For one cause it is the integral, over that cause's own distribution, of the chance of escaping the others.
        """
        before, spent = self.cumulative(start), np.maximum(self.between(start, end), 0)
        alone, any_cause = -np.expm1(-spent), -np.expm1(-spent.sum(axis=-1, keepdims=True))
        if spent.shape[-1] == 1:
            return alone
        integrals = np.zeros(spent.shape)
        for node, weight in zip(NODES, WEIGHTS, strict=True):
            own = -np.log1p(-node * alone)
            z = (np.log(before + own + 1e-300) - self.level) / self.slope
            for cause in range(spent.shape[-1]):
                each = np.exp(self._exponent(z[..., [cause]])) - before
                others = np.delete(each, cause, axis=-1).sum(axis=-1)
                integrals[..., cause] += weight * alone[..., cause] * np.exp(-np.maximum(others, 0))
        return any_cause * integrals / (integrals.sum(axis=-1, keepdims=True) + 1e-300)

    def scale_and_shape(self) -> tuple[Floats, Floats]:
        """Such that H(t) = (t / scale) ** shape."""
        centre, unit = self.axis[:2]
        shape = self.slope * unit
        return np.exp(np.clip(centre - self.level / shape, -300, 300)), shape


def one_class(intervals: RiskIntervals) -> Parameters:
    """The axis, and a fit of one class to all causes together, whose shape maximises the profile likelihood."""
    logs, last = np.log(intervals.end[intervals.cause > 0]), intervals.end.max()

    def exposure(shape: float) -> float:
        return float(np.sum((intervals.end / last) ** shape - (intervals.entry / last) ** shape)) + 1e-300

    def loss(log_shape: float) -> float:
        return np.log(exposure(np.exp(log_shape))) - log_shape - np.exp(log_shape) * (logs.mean() - np.log(last))

    from scipy.optimize import minimize_scalar  # Slow to load, and few models need it.

    shape = np.exp(minimize_scalar(loss, bounds=(-3, 7), method="bounded").x)
    centre, unit = logs.mean(), max(shape, 1.0)
    level = np.log(len(logs) / exposure(shape)) + shape * (centre - np.log(last))
    return {
        "event_axis": np.array([[centre, unit, unit * (logs.min() - centre), unit * (np.log(last) - centre)]]),
        "class_event_level": np.array([[level]]),
        "class_event_slope": np.array([[shape / unit]]),
    }


def log_jacobian(parameters: Parameters, intervals: RiskIntervals) -> Floats:
    """``[subject]``: what takes a density on the axis to one in time."""
    return np.log(parameters["event_axis"][0, 1] / np.where(intervals.cause > 0, intervals.end, 1)) * intervals.event


def at_bounds(parameters: Parameters) -> tuple[Bools, Bools]:
    """``[fit, class, cause]``: whether a class has no such events, and whether its shape has reached a limit."""
    level, slope = _by_cause(parameters["class_event_level"]), _by_cause(parameters["class_event_slope"])
    eventless = level + slope * parameters["event_axis"][0, 3] < np.log(NO_HAZARD)
    return eventless, (slope < 1.01 * LEAST_SLOPE) | (slope > MOST_SLOPE / 1.01)


def without_early_deaths(parameters: Parameters, part: WeibullPart, weights: Floats) -> Parameters:
    """The same fits, with no hazard at all in the classes that have no events. It returns what that changes.

    Where everyone entered late, such a class can also escape its events by a shape of zero: some die at once, before
    anyone could enter, and the others never. That is the same likelihood as a smaller class at time zero in which
    nobody dies, unless covariates choose who dies at once.
    """
    hazards, (entry, end, _) = Hazards.of(parameters), part.intervals
    at_once = hazards.slope[:, 0] < 1.01 * LEAST_SLOPE
    if not (at_once.any() and entry.all()) or part.design.size:
        return {}
    entering = softmax(part.shares.log_shares(parameters) - hazards.cumulative(entry).sum(axis=3), axis=2)
    at_once &= np.einsum("fi,fic,ficj->fcj", weights, entering, hazards.between(entry, end)) < FEWEST_EVENTS
    logit = parameters["class_logit"].copy()
    logit[..., 0] -= np.sum(np.exp(np.where(at_once, hazards.level[:, 0], -np.inf)), axis=2)
    level = np.where(at_once, -MOST_EXPONENT, hazards.level[:, 0])
    return {"class_logit": logit, "class_event_level": level.reshape(parameters["class_event_level"].shape)}


def parametrization(parameters: Parameters) -> Parametrization:
    """What has reached a bound stays there."""
    shape, effects = parameters["class_event_level"].shape[1:], parameters.get("event_effects", np.empty((1, 0, 0)))
    level, slope = parameters["class_event_level"].reshape(1, -1), parameters["class_event_slope"].reshape(1, -1)
    eventless, extreme = (each.ravel() for each in at_bounds(parameters))
    levels, slopes = np.eye(len(extreme))[~eventless], np.eye(len(extreme))[~eventless & ~extreme]

    def move(steps: Floats) -> Parameters:
        of_levels, of_slopes, of_effects = np.split(steps, [len(levels), len(levels) + len(slopes)], axis=1)
        # A curve turns about its own scale, or about the last time if it comes first. Its events lie near there.
        turned = slope * np.exp(of_slopes @ slopes)
        pivot = np.minimum(-level / slope, parameters["event_axis"][0, 3])
        moved = level + of_levels @ levels - (turned - slope) * pivot
        found = {"class_event_level": moved.reshape(-1, *shape), "class_event_slope": turned.reshape(-1, *shape)}
        if effects.size:
            found["event_effects"] = effects + of_effects.reshape(-1, *effects.shape[1:])
        return found

    return Parametrization(len(levels) + len(slopes) + effects.size, move)


@dataclass(frozen=True, eq=False)
class WeibullPart:
    """The hazards together with the class shares, since delayed entry ties the two."""

    shares: LogitPart
    intervals: RiskIntervals
    causes: Sequence[int]
    design: Floats  # subject, column: the hazard's covariates, centred and orthonormal on average
    axis: Floats

    def shapes(self, k: int) -> Shapes:
        n_causes, m = len(self.causes), self.design.shape[1]
        own: Shapes = dict.fromkeys(["class_event_level", "class_event_slope"], (k, n_causes) if n_causes > 1 else (k,))
        return self.shares.shapes(k) | own | ({"event_effects": (n_causes, m)} if m else {})

    def start(self, k: int, one: Parameters) -> Parameters:
        """From `one_class`, whose hazard the causes share as they share the events."""
        counts = self.intervals.events_of(self.causes).sum(axis=0)
        level = one["class_event_level"].item() + np.log(counts / counts.sum())
        values = {"class_event_level": level, "class_event_slope": one["class_event_slope"].item()}
        return {name: np.full((1, *shape), values.get(name, 0.0)) for name, shape in self.shapes(k).items()}

    def compiled(self, parameters: Parameters, gather: em.BlockLayout) -> parts.Both:
        entry, end, _ = self.intervals
        times = [_on_axis(self.axis, end), end > 0, _on_axis(self.axis, entry), entry > 0]
        subjects = gather(np.column_stack([*times, self.intervals.events_of(self.causes), self.design])[None])
        level, slope = (parameters[f"class_event_{name}"].reshape(-1, len(self.causes)) for name in ("level", "slope"))
        effects = parameters.get("event_effects", np.empty((len(self.causes), 0)))
        largest = np.abs(self.design).max(axis=0, initial=0)
        return weibull(
            subjects, level, slope, effects, self.axis[2:], largest, self.shares.compiled(parameters, gather)
        )

    def without_last(self, parameters: Parameters) -> Parameters:
        return self.shares.without_last(parameters)
