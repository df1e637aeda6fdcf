"""The event as a term in a growth mixture's log-density."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from longstab._typing import Floats, Ints
from longstab.growth.component import Generators, Membership, Start
from longstab.growth.event import weibull
from longstab.growth.event.times import RiskIntervals, has_event, refuse_other_causes, risk_intervals
from longstab.growth.event.weibull import Hazards, WeibullPart
from longstab.growth.shares import LogitShares, drawn
from longstab.growth.traits import Terms
from longstab.mixture.estimates import Estimate
from longstab.mixture.parametrization import Parametrization, joined
from longstab.mixture.search import Search
from longstab.parameters import Parameters
from longstab.representations import Data, Regression, Regressors


@dataclass(frozen=True)
class SharesAndEvent(Membership):
    """All that speaks for a class beside the trajectory. Delayed entry ties the two, so they are one component."""

    shares: LogitShares
    columns: tuple[str, ...]  # (entry,) end, status
    causes: tuple[int, ...]  # Their codes.
    terms: Terms  # Of the hazard.

    def assumptions(self) -> Iterator[str]:
        *entry, end, status = self.columns
        where = f"{status}, at {end}" + (f", with delayed entry at {entry[0]}" if entry else "")
        if len(self.causes) == 1:
            what = f"The time to the event ({where}) had a Weibull distribution"
        else:
            what = f"Each of {len(self.causes)} competing events ({where}) had a Weibull hazard"
        yield f"{what} in each class, and was fitted jointly with the trajectories (a joint latent class model)."

    def intervals(self, data: Data) -> RiskIntervals:
        return risk_intervals(data, self.columns)

    def hazards(self, parameters: Parameters, data: Data) -> Hazards:
        """Of these subjects, with their own covariates."""
        hazards = Hazards.of(parameters, self.terms.design(data)[:, 1:])
        n_fits, _, k, n_causes = hazards.level.shape
        return replace(hazards, level=np.broadcast_to(hazards.level, (n_fits, data[0].n_subjects, k, n_causes)))

    def start(self, view: Regression, weights: Floats, k: int, search: Search) -> Start:
        one = weibull.one_class(self.intervals(view.data).take(view.data[0].fitted))
        part = self.part(one, view)
        return Start(part, part.start(k, one), {"event_axis": one["event_axis"]})

    def part(self, parameters: Parameters, view: Regression) -> WeibullPart:
        data = view.data
        design: Floats = np.zeros((view.n_subjects, len(self.terms.names) - 1))
        if has_event(data, self.columns):  # Otherwise nobody was at risk, and the covariates need not be known.
            refuse_other_causes(data, self.columns, self.causes)
            design = self.terms.design(data)[:, 1:]
        shares = self.shares.part(parameters, view)
        return WeibullPart(shares, self.intervals(data), self.causes, design, parameters["event_axis"][0])

    def findings(self, parameters: Parameters, view: Regression, weights: Floats) -> Parameters:
        settled = weibull.without_early_deaths(parameters, self.part(parameters, view), weights)
        return settled | self.shares.findings(parameters | settled, view, weights)

    def log_constant(self, parameters: Parameters, view: Regression) -> Floats:
        return weibull.log_jacobian(parameters, self.intervals(view.data))

    def n_parameters(self, parameters: Parameters) -> int:
        each_cause = 2 * parameters["class_event_level"].shape[1] + len(self.terms.names) - 1
        return self.shares.n_parameters(parameters) + len(self.causes) * each_cause

    def parametrization(self, parameters: Parameters) -> Parametrization:
        return joined(self.shares.parametrization(parameters), weibull.parametrization(parameters))

    def estimates(self, parameters: Parameters, input: Regressors) -> Iterator[Estimate]:
        """Scales are for covariates of zero, as in R's survreg. A class without events has no scale and no shape."""
        yield from self.shares.estimates(parameters, input)
        eventless, extreme = weibull.at_bounds(parameters)
        at_zero = Hazards.of(parameters, self.terms.whitener[:1, 1:]).scale_and_shape()
        scale, shape = (np.where(eventless, np.nan, each[:, 0]) for each in at_zero)
        for j, cause in enumerate(self.causes):
            name = f"{self.columns[-1]} = {cause}" if len(self.causes) > 1 else None
            for c in range(scale.shape[1]):
                no_shape = eventless[:, c, j] | extreme[:, c, j]
                no_scale = no_shape & ~(shape[:, c, j] > 1)  # The steepest shape still says when the events fall.
                yield Estimate("event", name, c, "scale", np.where(no_scale, np.nan, scale[:, c, j]), True, no_scale)
                yield Estimate("event", name, c, "shape", shape[:, c, j], True, no_shape)
            for term, row in zip(self.terms.names[1:], self.terms.whitener[1:, 1:], strict=True):
                yield Estimate("hazard", name, None, term, parameters["event_effects"][:, j] @ row)

    def log_odds(self, parameters: Parameters, view: Regression) -> Floats:
        """Given each subject's own event, where the data have its columns."""
        hazards, intervals = self.hazards(parameters, view.data), self.intervals(view.data)
        events = intervals.events_of(self.causes)[:, None]
        each_cause = events * hazards.log_hazard(intervals.end)[0] - hazards.cumulative(intervals.end)[0]
        return self.shares.log_odds(parameters, view) + each_cause.sum(axis=2)

    def classes(self, parameters: Parameters, view: Regression, generators: Generators) -> Ints:
        """A simulated subject keeps its event, together with the visits that it ends."""
        return drawn(self.log_odds(parameters, view), generators)
