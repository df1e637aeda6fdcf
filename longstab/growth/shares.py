"""Class shares: the same for every subject, or by a multinomial logit in their covariates.

`kernels.logit` has the logit's EM step. For covariates that must not shape the classes, see `auxiliary.logit`.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.special import log_softmax, softmax

from longstab._typing import Floats, Ints
from longstab.clustering.terms import membership_estimates
from longstab.growth.component import Generators, Membership, Start
from longstab.growth.traits import Terms
from longstab.kernels import em, logit
from longstab.mixture.estimates import Estimate
from longstab.mixture.parametrization import Parametrization
from longstab.mixture.search import Search
from longstab.mixture.shares import NO_SHARE, SharesPart
from longstab.parameters import Parameters, Shapes
from longstab.representations import Regression, Regressors

# Covariates separate the classes along a direction that keeps less than this part of the information that it would have
# under common shares.
SEPARATED = 1e-3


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


def logit_information(x: Floats, chance: Floats, counts: Floats) -> Floats:
    """A multinomial logit's information, Σ count (diag p − pp′) ⊗ xx′, as ``[level × column, level × column]``.

    From ``x[row, column]``, ``chance[row, level]`` and ``counts[row]``.
    """
    (n, n_levels), p = chance.shape, x.shape[1]
    spread = (chance[:, :, None] * x[:, None]).reshape(n, -1)
    counted, levels = counts[:, None] * spread, np.arange(n_levels)
    information = -(counted.T @ spread).reshape(n_levels, p, n_levels, p)
    information[levels, :, levels] += (counted.T @ x).reshape(n_levels, p, p)
    return information.reshape(n_levels * p, -1)


@dataclass(frozen=True, eq=False)
class LogitPart:
    """The logit as a part of a mixture. Its parameter is ``class_logit``, of which only differences have a meaning."""

    design: Floats  # subject, column: orthonormal on average, and the first is all ones

    def shapes(self, k: int) -> Shapes:
        return {"class_logit": (k, self.design.shape[1])}

    def compiled(self, parameters: Parameters, gather: em.BlockLayout) -> logit.LogitKernel:
        return logit.logit(gather(self.design[None]), parameters["class_logit"])

    def without_last(self, parameters: Parameters) -> Parameters:
        coefficients = parameters["class_logit"].copy()
        coefficients[:, -1, 0] += np.log(NO_SHARE)
        return {"class_logit": coefficients}

    def start(self, k: int) -> Parameters:
        return {"class_logit": np.zeros((1, k, self.design.shape[1]))}

    @staticmethod
    def parametrization(parameters: Parameters) -> Parametrization:
        """Log odds against the largest class."""
        coefficients = parameters["class_logit"]
        k, m = coefficients.shape[1:]
        others = np.delete(np.eye(k), coefficients[0, :, 0].argmax(), axis=1)
        return Parametrization(
            (k - 1) * m, lambda steps: {"class_logit": coefficients + others @ steps.reshape(len(steps), -1, m)}
        )

    def log_shares(self, parameters: Parameters) -> Floats:
        """``[fit, subject, class]``."""
        return log_softmax(self.design @ parameters["class_logit"].mT, axis=2)

    def runaway(self, parameters: Parameters, weights: Floats) -> Floats:
        """The part of ``class_logit`` that would grow without end, since it separates classes."""
        coefficients, shares = parameters["class_logit"], np.exp(self.log_shares(parameters))
        n_fits, k, m = coefficients.shape
        information = np.array([logit_information(self.design, *each) for each in zip(shares, weights, strict=True)])
        roots = np.sqrt(np.sum(weights[..., None] * shares, axis=1) + 1e-100).repeat(m, axis=1)[..., None]
        kept, directions = np.linalg.eigh(np.nan_to_num(information / roots / roots.mT))
        flat = directions * (kept < SEPARATED)[:, None]
        return (flat @ (flat.mT @ (roots * coefficients.reshape(n_fits, -1, 1))) / roots).reshape(n_fits, k, m)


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
        separates = np.abs(runaway) * self.terms.ranges > 0.5  # Anything less is what an unfinished run leaves.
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
