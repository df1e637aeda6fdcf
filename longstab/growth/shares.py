"""Class shares: the same for every subject, or by a multinomial logit in their covariates."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.special import softmax

from longstab._typing import Floats, Ints
from longstab.clustering.terms import membership_estimates
from longstab.growth.component import Generators, Membership, Start
from longstab.growth.traits import Terms
from longstab.mixture.estimates import Estimate
from longstab.mixture.logit import LogitPart
from longstab.mixture.parametrization import Parametrization
from longstab.mixture.search import Search
from longstab.mixture.shares import SharesPart
from longstab.parameters import Parameters
from longstab.representations import Regression, Regressors


class CommonShares(Membership):
    def start(self, view: Regression, weights: Floats, k: int, search: Search) -> Start:
        return Start(SharesPart(), SharesPart.start(k))

    def part(self, parameters: Parameters, view: Regression) -> SharesPart:
        return SharesPart()

    def n_parameters(self, parameters: Parameters) -> int:
        return SharesPart.n_parameters(parameters["class_share"].shape[1])

    def parametrization(self, parameters: Parameters) -> Parametrization:
        return SharesPart.parametrization(parameters)

    def estimates(self, parameters: Parameters, input: Regressors) -> Iterator[Estimate]:
        return membership_estimates(parameters["class_share"])

    def log_odds(self, parameters: Parameters, view: Regression) -> Floats:
        return np.log(np.maximum(parameters["class_share"][:1], 1e-300)).repeat(view.n_subjects, axis=0)

    def classes(self, parameters: Parameters, view: Regression, generators: Generators) -> Ints:
        return np.array([SharesPart.sample(parameters, view.n_subjects, each) for each in generators])


@dataclass(frozen=True)
class LogitShares(Membership):
    terms: Terms

    def start(self, view: Regression, weights: Floats, k: int, search: Search) -> Start:
        part = self.part({}, view)
        return Start(part, part.start(k))

    def part(self, parameters: Parameters, view: Regression) -> LogitPart:
        return LogitPart(self.terms.design(view.data))

    def findings(self, parameters: Parameters, view: Regression, weights: Floats) -> Parameters:
        return {"class_runaway": self.part(parameters, view).runaway(parameters, weights)}

    def n_parameters(self, parameters: Parameters) -> int:
        return parameters["class_logit"][0, 1:].size

    def parametrization(self, parameters: Parameters) -> Parametrization:
        return LogitPart.parametrization(parameters)

    def estimates(self, parameters: Parameters, input: Regressors) -> Iterator[Estimate]:
        """Log odds against cluster 0."""
        odds, runaway = (
            (parameters[name] - parameters[name][:, :1]) @ self.terms.whitener.T
            for name in ("class_logit", "class_runaway")
        )
        separates = np.abs(runaway) * self.terms.ranges > 0.5  # Anything less is what an unfinished climb leaves.
        for c in range(1, odds.shape[1]):
            for j, term in enumerate(self.terms.names):
                yield Estimate("membership", None, c, term, odds[:, c, j], at_bound=separates[:, c, j])

    def log_odds(self, parameters: Parameters, view: Regression) -> Floats:
        return self.part(parameters, view).log_shares(parameters)[0]

    def classes(self, parameters: Parameters, view: Regression, generators: Generators) -> Ints:
        return drawn(self.log_odds(parameters, view), generators)


def drawn(log_odds: Floats, generators: Generators) -> Ints:
    """``[sample, subject]``: classes with the odds ``exp(log_odds[subject, class])``."""
    ends = np.cumsum(softmax(log_odds, axis=1), axis=1)[:, :-1]
    return np.array([np.sum(ends <= each.random((len(ends), 1)), axis=1) for each in generators])
