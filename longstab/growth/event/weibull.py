"""A Weibull time to an event for each class, as a part of a mixture. `kernels.weibull` has the formulas."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from longstab._typing import Bools, Floats
from longstab.kernels import em, parts
from longstab.kernels.weibull import LEAST_SLOPE, MOST_EXPONENT, MOST_SLOPE, weibull
from longstab.mixture.logit import LogitPart
from longstab.mixture.parametrization import Parametrization
from longstab.parameters import Parameters, Shapes

NO_HAZARD = 1e-4  # A class has no events if it expects fewer than this of a member who is followed to the very end.


class RiskIntervals(NamedTuple):
    """Each subject's time at risk, and whether an event ended it."""

    entry: Floats
    end: Floats
    event: Floats

    def take(self, subjects: Bools) -> RiskIntervals:
        return RiskIntervals(*(each[subjects] for each in self))


def one_class(spells: RiskIntervals) -> tuple[Parameters, Parameters]:
    """The constant ``event_axis``, and a fit of one class on it, whose shape maximises the profile likelihood.

    The axis is z = unit · (log t − centre). Its numbers are the centre, the unit, and the events' first and the last z.
    """
    logs, last = np.log(spells.end[spells.event > 0]), spells.end.max()

    def exposure(shape: float) -> float:
        return float(np.sum((spells.end / last) ** shape - (spells.entry / last) ** shape)) + 1e-300

    def loss(log_shape: float) -> float:
        return np.log(exposure(np.exp(log_shape))) - log_shape - np.exp(log_shape) * (logs.mean() - np.log(last))

    from scipy.optimize import minimize_scalar  # Slow to load, and few models need it.

    shape = np.exp(minimize_scalar(loss, bounds=(-3, 7), method="bounded").x)
    centre, unit = logs.mean(), max(shape, 1.0)
    level = np.log(len(logs) / exposure(shape)) + shape * (centre - np.log(last))
    axis = [centre, unit, unit * (logs.min() - centre), unit * (np.log(last) - centre)]
    fit = {"class_event_level": np.array([[level]]), "class_event_slope": np.array([[shape / unit]])}
    return {"event_axis": np.array([axis])}, fit


def _on_axis(parameters: Parameters, times: Floats) -> Floats:
    """z, or 0 for a time of zero."""
    centre, unit = parameters["event_axis"][0, :2]
    return unit * (np.log(times, out=np.full(times.shape, centre), where=times > 0) - centre)


def _exponent(parameters: Parameters, times: Floats) -> Floats:
    level, slope = parameters["class_event_level"][..., None], parameters["class_event_slope"][..., None]
    return np.minimum(level + slope * _on_axis(parameters, times), MOST_EXPONENT)


def cumulative_hazard(parameters: Parameters, times: Floats) -> Floats:
    """``[fit, class, time]``."""
    return np.exp(_exponent(parameters, times)) * (times > 0)


def hazard_since(parameters: Parameters, start: Floats, times: Floats) -> Floats:
    """``[fit, class, time]``: the cumulative hazard from `start` on."""
    return cumulative_hazard(parameters, times) - cumulative_hazard(parameters, start)


def log_hazard(parameters: Parameters, times: Floats) -> Floats:
    """``[fit, class, time]``, on the axis."""
    return _exponent(parameters, times) + np.log(parameters["class_event_slope"])[..., None]


def log_densities(parameters: Parameters, spells: RiskIntervals) -> Floats:
    """``[fit, class, subject]``, up to a term that all classes share."""
    return spells.event * log_hazard(parameters, spells.end) - cumulative_hazard(parameters, spells.end)


def log_jacobian(parameters: Parameters, spells: RiskIntervals) -> Floats:
    """``[subject]``: what takes a density on the axis to one in time."""
    return np.log(parameters["event_axis"][0, 1] / np.where(spells.event > 0, spells.end, 1)) * spells.event


def scale_and_shape(parameters: Parameters) -> tuple[Floats, Floats]:
    """``[fit, class]``, such that H(t) = (t / scale) ** shape."""
    centre, unit = parameters["event_axis"][0, :2]
    shape = parameters["class_event_slope"] * unit
    return np.exp(np.clip(centre - parameters["class_event_level"] / shape, -300, 300)), shape


def at_bounds(parameters: Parameters) -> tuple[Bools, Bools]:
    """``[fit, class]``: whether a class has no events, and whether its shape has reached a limit."""
    level, slope = parameters["class_event_level"], parameters["class_event_slope"]
    eventless = level + slope * parameters["event_axis"][0, 3] < np.log(NO_HAZARD)
    return eventless, (slope < 1.01 * LEAST_SLOPE) | (slope > MOST_SLOPE / 1.01)


def parametrization(parameters: Parameters) -> Parametrization:
    """What has reached a bound stays there."""
    level, slope = parameters["class_event_level"], parameters["class_event_slope"]
    (eventless,), (extreme,) = at_bounds(parameters)
    levels, slopes = np.eye(len(extreme))[~eventless], np.eye(len(extreme))[~eventless & ~extreme]

    def move(steps: Floats) -> Parameters:
        # A curve turns about its own scale, or about the last time if it comes first. Its events lie near there.
        turned = slope * np.exp(steps[:, len(levels) :] @ slopes)
        pivot = np.minimum(-level / slope, parameters["event_axis"][0, 3])
        moved = level + steps[:, : len(levels)] @ levels - (turned - slope) * pivot
        return {"class_event_level": moved, "class_event_slope": turned}

    return Parametrization(len(levels) + len(slopes), move)


@dataclass(frozen=True, eq=False)
class WeibullPart:
    """With the class shares, since delayed entry ties the two. It adds ``class_event_level`` and ``_slope``."""

    shares: LogitPart
    spells: RiskIntervals
    constants: Parameters

    def shapes(self, k: int) -> Shapes:
        return self.shares.shapes(k) | {"class_event_level": (k,), "class_event_slope": (k,)}

    def compiled(self, parameters: Parameters, gather: em.BlockLayout) -> parts.Both:
        entry, end, event = self.spells
        data = [_on_axis(self.constants, end), end > 0, event, _on_axis(self.constants, entry), entry > 0]
        earliest, latest = map(float, self.constants["event_axis"][0, 2:])
        level, slope = parameters["class_event_level"], parameters["class_event_slope"]
        shares = self.shares.compiled(parameters, gather)
        return weibull(gather(np.column_stack(data)[None]), level, slope, earliest, latest, shares)

    def without_last(self, parameters: Parameters) -> Parameters:
        return self.shares.without_last(parameters)
