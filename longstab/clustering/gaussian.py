"""A Gaussian mixture on features, with mclust's covariance structures."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from longstab._checks import check_choice, check_count, check_number
from longstab._typing import Floats
from longstab.clustering import coordinates, geometry
from longstab.clustering.base import Mixture, describe_search
from longstab.clustering.coordinates import MixtureCoordinates
from longstab.clustering.terms import covariance_estimates, curve_estimates, membership_estimates
from longstab.kernels import em
from longstab.mixture.estimates import Estimate
from longstab.mixture.normal import STRUCTURES, NormalPart, symmetric
from longstab.mixture.parametrization import Parametrization, joined
from longstab.mixture.search import WIDE, Search, SearchProblem, optimise
from longstab.mixture.shares import SharesPart
from longstab.parameters import Parameters
from longstab.representations import Encoding, Features
from longstab.representations.features import deviations_from


@dataclass(frozen=True)
class NormalClasses(Mixture):
    """What a fitted Gaussian mixture can do, whether longstab or mclust fitted it. See `MixtureCoordinates`."""

    def structure(self, parameters: Parameters) -> str:
        """mclust's name for the covariance structure of the first fit."""
        raise NotImplementedError

    def part(self, parameters: Parameters, x: Floats, k: int) -> NormalPart:
        return NormalPart(x, parameters["rank"].astype(int), "VVV", np.zeros_like(parameters["total"]))

    def evaluate(self, parameters: Parameters, features: Features) -> em.Evaluation:
        x = deviations_from(parameters["origin"], features.values) @ parameters["transform"]
        k = parameters["class_share"].shape[1]
        found = em.evaluate([SharesPart(), self.part(parameters, x, k)], parameters, k, x.shape[1])
        return found._replace(log_density=found.log_density - parameters["log_jacobian"][:, None])

    def centres(self, parameters: Parameters) -> Floats:
        return parameters["origin"] + parameters["class_mean"] @ parameters["back"]

    def covariances(self, parameters: Parameters) -> Floats:
        """The classes' covariances ``[fit, cluster, feature, feature]``, in the units of `Features.values`."""
        back = parameters["back"][:, None]
        return back.mT @ symmetric(parameters["class_covariance"]) @ back

    def n_parameters(self, parameters: Parameters) -> int:
        k, rank = parameters["class_share"].shape[1], int(parameters["rank"][0])
        return SharesPart.n_parameters(k) * (rank > 0) + NormalPart.n_parameters(self.structure(parameters), k, rank)

    def parametrization(self, parameters: Parameters) -> Parametrization:
        normal = NormalPart.parametrization(parameters, self.structure(parameters), int(parameters["rank"][0]))
        return joined(SharesPart.parametrization(parameters), normal)

    def estimates(self, parameters: Parameters, input: Encoding) -> Iterator[Estimate]:
        axes, structure = input.axes(parameters), self.structure(parameters)
        yield from curve_estimates(axes, self.centres(parameters))
        yield from membership_estimates(parameters["class_share"])
        shared, diagonal = "V" not in structure, structure.endswith("I")
        yield from covariance_estimates(axes.terms, self.covariances(parameters), shared, axes.moves, diagonal=diagonal)

    def simulate(
        self, parameters: Parameters, features: Features, generators: Sequence[np.random.Generator]
    ) -> Features:
        n = features.values.shape[1]
        x = np.array(
            [NormalPart.sample(parameters, SharesPart.sample(parameters, n, each), each) for each in generators]
        )
        return replace(features, values=parameters["origin"][:1] + x @ parameters["back"][:1])


@dataclass(frozen=True)
class GaussianMixture(NormalClasses):
    """A Gaussian mixture on features: ``"gmm"``.

    It works in the subspace in which the features vary. The first starts come from k-means, on fitted curves and on
    whitened features. Later ones move one class of the best fit so far. Each runs briefly, and the best are finished.

    Parameters
    ----------
    covariance : str, optional
        One of mclust's 14 names, from "EII" to "VVV". By default it is chosen once, for all representations: "VVV"
        where each class has two subjects for each of its parameters, else "EEE", or "EII" on fitted curves if even that
        is too rich. "auto" takes the one with the lowest BIC on the full sample, summed over the representations.
    n_starts : int, optional
        By default, each replicate tries starts while its best optimum is in doubt, and 40 at most. A number is spent
        in full on each replicate, and five times over on the reference fit.
    prior : float, default 1
        The weight, in subjects, of a prior that draws each covariance toward the total one over k^(2/d). It has no
        units, and keeps a class from collapsing on repeated subjects. 0 gives maximum likelihood.
    tol : float, default 1e-5
        Stop when three accelerated steps change the mean log-likelihood by less. The reference fit uses a hundredth.
    max_iter : int, default 1000
    metric : {"coefficients", "curve", "standardized"}
        The coordinates in which the structure holds, as for `longstab.KMeans`. "EEE", "VEE", "EVV" and "VVV" are the
        same in all. On coefficients, as in mclust, the other ten depend on the units and the origin of time.

    Examples
    --------
    >>> import longstab
    >>> panel, shared = longstab.simulate.classes(separation=12, rng=0), longstab.GaussianMixture(covariance="EEE")
    >>> ds = longstab.stability(panel, id="id", time="time", y="y", k=2, clusterer=shared, n_boot=20, rng=0)
    >>> ds.ari.mean().item()
    1.0
    """

    name = "gmm"
    retraces = nests = True
    covariance: str | None = None
    n_starts: int | None = None
    prior: float = 1.0
    tol: float = 1e-5
    max_iter: int = 1000
    metric: str = "coefficients"

    def __post_init__(self) -> None:
        if self.covariance is not None:
            check_choice("covariance", self.covariance, ("auto", *STRUCTURES))
        object.__setattr__(self, "prior", 1.0 * self.prior if isinstance(self.prior, bool) else self.prior)
        if self.n_starts is not None:
            check_count("n_starts", self.n_starts, 1)
        check_number("prior", self.prior)
        check_number("tol", self.tol)
        check_count("max_iter", self.max_iter, 1)
        check_choice("metric", self.metric, geometry.METRICS)

    def describe(self) -> str:
        return f"Gaussian mixture ({self.covariance})" if self.covariance else "Gaussian mixture"

    @property
    def covariance_model(self) -> str | None:
        return self.covariance

    def assumptions(self) -> Iterator[str]:
        words = {"VVV": "a full covariance matrix for each class", "EEE": "one full covariance matrix for all classes"}
        yield f"The mixture had {words.get(str(self.covariance), 'the covariance structure')} ({self.covariance})."
        if self.prior:
            subjects = "one subject" if self.prior == 1 else f"{self.prior:g} subjects"
            yield f"A prior with the weight of {subjects} kept the covariances from collapsing."
        if self.metric != "coefficients":
            yield f"That structure held in the {self.metric} metric."

    def search_description(self, k: int) -> Iterator[str]:
        return describe_search(k, self.n_starts, self.tol, self.max_iter, costly=False)

    def resolve(self, features: Sequence[Features], weights: Floats, k: int) -> tuple[Self, str | None]:
        if self.covariance == "auto":
            return self._by_bic(features, weights, k)
        if self.covariance:
            return self, None
        n, d = round(weights.sum()), max(len(each.names) for each in features)
        if n >= k * d * (d + 3):
            return replace(self, covariance="VVV"), None
        reason = f"{n:,} subjects are too few for {k} covariance matrices of {d} features, so the classes share one"
        if n - k >= 2 * d:
            return replace(self, covariance="EEE"), reason
        return replace(self, covariance="EII", metric="curve"), f"{reason}, which is spherical"

    def _bic(self, features: Features, weights: Floats, k: int) -> float:
        """The BIC on the full sample. NaN if the fit fails, or has more dimensions than the features span."""
        n, space = weights.sum(), self.coordinates(features, weights)
        if space.rank[0] > np.count_nonzero(space.whitened[0].any(axis=0)) and n > len(features.names):
            return np.nan
        parameters = self.fit(features, weights, k, Search(np.zeros(1, np.uint64), thorough=True))
        log_likelihood = np.vecdot(self.evaluate(parameters, features).log_density, weights).item()
        bic = self.n_parameters(parameters) * np.log(n) - 2 * log_likelihood
        return bic if np.isfinite(bic) else np.nan

    def _by_bic(self, features: Sequence[Features], weights: Floats, k: int) -> tuple[Self, str]:
        wide = round(weights.sum()) <= max(len(each.names) for each in features)
        candidates = [replace(self, covariance=name) for name in STRUCTURES if name.endswith("I") or not wide]
        bic = np.array([sum(candidate._bic(each, weights, k) for each in features) for candidate in candidates])
        if np.isnan(bic).all():
            raise ValueError(f"No covariance structure could be fitted with k={k}. Lower k, or use a prior.")
        # Structures that coincide, as in one dimension, differ by rounding. The first of them wins.
        best = candidates[np.argmax(bic <= np.nanmin(bic) + self.tol * weights.sum())]
        summed = ", summed over the representations" if len(features) > 1 else ""
        return best, f"{best.covariance} has the lowest BIC of {np.isfinite(bic).sum()} covariance structures{summed}"

    def confuses(self, first: Features, second: Features, weights: Floats) -> bool:
        return coordinates.confuses(str(self.covariance), self.metric, first, second, weights)

    def structure(self, parameters: Parameters) -> str:
        assert self.covariance in STRUCTURES, "resolve() chooses the structure"
        return self.covariance

    def coordinates(self, features: Features, weights: Floats) -> MixtureCoordinates:
        return MixtureCoordinates.of(features, weights, self.structure({}), self.metric)

    def part(self, parameters: Parameters, x: Floats, k: int) -> NormalPart:
        """The prior is the total covariance over k^(2/d), which would be a class's if all had equal volumes."""
        rank = parameters["rank"].astype(int)
        prior = parameters["total"] / (k ** (2 / np.maximum(rank, 1)))[:, None, None]
        return NormalPart(x, rank, self.structure(parameters), prior, self.prior)

    def problem(self, features: Features, weights: Floats, k: int) -> tuple[SearchProblem, Parameters]:
        """The likelihood to maximise, and the arrays that define its coordinates."""
        space = self.coordinates(features, weights)
        stored = space.parameters(features)
        part, spaces = self.part(stored, space.x, k), [space.frame.deviations, space.whitened]
        initial, costly = SharesPart.start(k) | part.start(k), space.x.shape[2] > WIDE
        return SearchProblem([SharesPart(), part], k, weights, initial, spaces, costly=costly), stored

    def fit(self, features: Features, weights: Floats, k: int, search: Search) -> Parameters:
        problem, stored = self.problem(features, weights, k)
        return stored | optimise(problem, search, self)
