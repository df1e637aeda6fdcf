"""What a growth mixture asks of each term in its log-density."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from longstab._typing import Floats, Ints
from longstab.growth.predictive import StateSpace
from longstab.kernels import em
from longstab.mixture.estimates import Estimate
from longstab.mixture.parametrization import Parametrization
from longstab.mixture.search import Search
from longstab.parameters import Parameters
from longstab.representations import Curveset, Regression, Regressors

Generators = Sequence[np.random.Generator]


@dataclass(frozen=True, eq=False)
class Start:
    """A component, ready for the search."""

    part: em.Part
    initial: Parameters  # With all classes alike.
    constants: Parameters = field(default_factory=dict)  # What the search leaves alone, and the fit keeps.
    spaces: Sequence[Floats] = ()  # Points for the subjects, among which k-means proposes partitions.
    rough: em.Part | None = None  # A cheaper part for the short runs.
    fine: em.Part | None = None  # A more exact one for the last run of EM.
    costly: bool = False  # See `Landscape`, as for the next.
    other: Parameters = field(default_factory=dict)


class Component:
    """It holds options, and no data."""

    def assumptions(self) -> Iterator[str]:
        """Sentences for a methods paragraph."""
        return iter(())

    def start(self, view: Regression, weights: Floats, k: int, search: Search) -> Start:
        raise NotImplementedError

    def part(self, parameters: Parameters, view: Regression) -> em.Part:
        """For evaluating these fits on any subjects."""
        raise NotImplementedError

    def findings(self, parameters: Parameters, view: Regression, weights: Floats) -> Parameters:
        """What `estimates` needs to know of these finished fits, and only the data can tell."""
        return {}

    def log_constant(self, parameters: Parameters, view: Regression) -> Floats | float:
        """What the part leaves out of each subject's log-density, such as a Jacobian: ``[fit, subject]``."""
        return 0.0

    def n_parameters(self, parameters: Parameters) -> int:
        raise NotImplementedError

    def parametrization(self, parameters: Parameters) -> Parametrization:
        raise NotImplementedError

    def estimates(self, parameters: Parameters, input: Regressors) -> Iterator[Estimate]:
        raise NotImplementedError


class Membership(Component):
    """How likely each class is, before anything is observed."""

    def log_odds(self, parameters: Parameters, view: Regression) -> Floats:
        """``[subject, class]``: under the first fit and before any visit, up to a constant for each subject."""
        raise NotImplementedError

    def classes(self, parameters: Parameters, view: Regression, generators: Generators) -> Ints:
        """``[sample, subject]``, drawn from the first fit."""
        raise NotImplementedError


class Observed(Component):
    """Something that is observed of a subject, given its class."""

    def scatter(
        self, parameters: Parameters, input: Regressors, curves: Curveset, times: Floats
    ) -> Iterator[tuple[Floats, Floats]]:
        """For each outcome, how values scatter about the class curves at ``times[outcome, time]``.

        That is the variance of the members' own curves on the link's scale, ``[fit, cluster or 1, time]``, and the
        family's parameters, ``[parameter, fit, cluster or 1, time or 1]``.
        """
        raise NotImplementedError

    def noise_variance(self, parameters: Parameters, input: Regressors, outcome: int, times: Floats) -> Floats:
        """For normal trajectories: see `GrowthMixture.noise_variance`."""
        raise NotImplementedError

    def simulate(self, parameters: Parameters, view: Regression, classes: Ints, generators: Generators) -> Regression:
        """The view with this component's data drawn anew from the first fit, for ``classes[sample, subject]``."""
        raise NotImplementedError

    def values(
        self, parameters: Parameters, view: Regression, classes: Ints, generator: np.random.Generator
    ) -> list[Floats]:
        """For trajectories: one such sample as each outcome's values ``[row]``, in its own units."""
        return [visits.y[0] for visits in self.simulate(parameters, view, classes[None], [generator]).data]

    def state_space(self, parameters: Parameters, view: Regression) -> StateSpace:
        """For trajectories: these visits under the first fit, in the form that predicts one from the others."""
        raise NotImplementedError
