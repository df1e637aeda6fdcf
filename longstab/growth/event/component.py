"""A time to an event, such as death or dropout, whose hazard depends on the class."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from longstab._typing import Bools, Floats, Ints
from longstab.growth.component import Generators, Membership, Start
from longstab.growth.event import weibull
from longstab.growth.event.weibull import RiskIntervals, WeibullPart
from longstab.growth.shares import LogitShares, drawn
from longstab.growth.traits import traits_of
from longstab.mixture.estimates import Estimate
from longstab.mixture.parametrization import Parametrization, joined
from longstab.mixture.search import Search
from longstab.panel.columns import shown
from longstab.parameters import Parameters, renumbered
from longstab.representations import Data, Regression, Regressors


def event_columns(given: object) -> tuple[str, ...]:
    names = tuple(given) if isinstance(given, list | tuple) else ()
    if not all(isinstance(name, str) for name in names) or not 2 <= len(set(names)) == len(names) <= 3:
        raise ValueError(
            f"event must name different columns, as ('end', 'died') or ('entry', 'end', 'died'), not {given!r:.200}."
        )
    return names


def _refuse(bad: Bools, values: pd.Series, remedy: str) -> None:
    if bad.any():
        first, others = int(bad.argmax()), int(bad.sum()) - 1
        value = shown(values.iloc[first]).removesuffix(".0")
        more = f", and {others} more subjects have such a value" if others else ""
        who = shown(values.index[first])
        raise ValueError(f"Column {shown(values.name)} of event is {value} for subject {who}{more}. {remedy}")


def _checked(traits: pd.DataFrame) -> RiskIntervals:
    *times, died = (traits[name].astype(object).infer_objects() for name in traits)
    if died.dtype.kind not in "fiub":  # As a text file holds them.
        died = died.map(lambda value: {"true": 1, "false": 0}.get(str(value).lower(), value))
    coding = "It must be 1 (or True) for the event, and 0 for censoring. Make such a column, as with status == 2."
    _refuse(~died.isin([0, 1]).to_numpy(), died, coding)
    for each in times:
        _refuse(np.full(len(each), each.dtype.kind not in "fiu"), each, "Times must be numbers, not text.")
        _refuse(each.to_numpy() < 0, each, "The time of a Weibull model runs from zero, and cannot be negative.")
    end, event = times[-1].to_numpy(float), died.to_numpy(float)
    entry = times[0].to_numpy(float) if len(times) > 1 else np.zeros(len(end))
    _refuse(end < entry, times[-1], f"That is before entry, in {shown(times[0].name)}. The order is entry, end, event.")
    _refuse((end == 0) & (event > 0), times[-1], "An event needs a time above zero. Give it a small one, or censor it.")
    return RiskIntervals(entry, end, event)


def spells_of(data: Data, columns: Sequence[str]) -> RiskIntervals:
    """New subjects who come without these columns have been followed for no time."""
    if not set(columns) <= set(data[0].schema.covariates):
        return RiskIntervals(*np.zeros((3, data[0].n_subjects)))
    return data[0].observed.remember(("spells", *columns), lambda: _checked(traits_of(data, columns)))


def check_event(data: Data, columns: Sequence[str]) -> None:
    """Whether there is anything to fit."""
    entry, end, event = spells_of(data, columns).take(data[0].fitted)
    if not event.any():
        raise ValueError(f"Column {columns[-1]!r} of event is 0 for all subjects, so there is no hazard to estimate.")
    if not (end > entry).any():
        raise ValueError(f"Column {columns[-2]!r} of event equals {columns[0]!r} for all subjects: none was followed.")
    if (end[event > 0] == end.max()).all():
        raise ValueError(
            f"Every event falls on the last time in column {columns[-2]!r}, {end.max():g}, so a hazard has no shape to "
            "estimate. Give the times of the events, or relate the classes to this outcome with longstab.external."
        )


@dataclass(frozen=True)
class SharesAndEvent(Membership):
    """All that speaks for a class beside the trajectory. Delayed entry ties the two, so they are one component."""

    shares: LogitShares
    columns: tuple[str, ...]

    def assumptions(self) -> Iterator[str]:
        *entry, end, died = self.columns
        delayed = f", with delayed entry at {entry[0]}" if entry else ""
        yield (
            f"The time to the event ({died}, at {end}{delayed}) had a Weibull distribution in each class, and was "
            "fitted jointly with the trajectories (a joint latent class model)."
        )

    def start(self, view: Regression, weights: Floats, k: int, search: Search) -> Start:
        shares, spells = self.shares.part({}, view), spells_of(view.data, self.columns)
        constants, one = weibull.one_class(spells.take(view.data[0].fitted))
        initial = shares.start(k) | renumbered(one, np.zeros((1, k), int))
        return Start(WeibullPart(shares, spells, constants), initial, constants)

    def part(self, parameters: Parameters, view: Regression) -> WeibullPart:
        return WeibullPart(self.shares.part(parameters, view), spells_of(view.data, self.columns), parameters)

    def findings(self, parameters: Parameters, view: Regression, weights: Floats) -> Parameters:
        return self.shares.findings(parameters, view, weights)

    def log_constant(self, parameters: Parameters, view: Regression) -> Floats:
        return weibull.log_jacobian(parameters, spells_of(view.data, self.columns))

    def n_parameters(self, parameters: Parameters) -> int:
        return self.shares.n_parameters(parameters) + 2 * parameters["class_event_level"].shape[1]

    def parametrization(self, parameters: Parameters) -> Parametrization:
        return joined(self.shares.parametrization(parameters), weibull.parametrization(parameters))

    def estimates(self, parameters: Parameters, input: Regressors) -> Iterator[Estimate]:
        yield from self.shares.estimates(parameters, input)
        (scale, shape), (eventless, extreme) = weibull.scale_and_shape(parameters), weibull.at_bounds(parameters)
        for c in range(scale.shape[1]):
            yield Estimate("event", None, c, "scale", scale[:, c], True, eventless[:, c])
            yield Estimate("event", None, c, "shape", shape[:, c], True, eventless[:, c] | extreme[:, c])

    def classes(self, parameters: Parameters, view: Regression, generators: Generators) -> Ints:
        """Given each subject's own event, which a simulated subject keeps, together with the visits that it ends."""
        part = self.part(parameters, view)
        return drawn(
            part.shares.log_shares(parameters)[0] + weibull.log_densities(parameters, part.spells)[0].T, generators
        )
