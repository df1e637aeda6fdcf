"""A mixture of linear mixed models, on the basis that a representation supplies."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from longstab._checks import check_choice, check_count, check_number
from longstab._typing import Floats
from longstab.clustering.base import Mixture
from longstab.clustering.geometry import frame_of, whitener
from longstab.clustering.terms import covariance_estimates, curve_estimates, membership_estimates
from longstab.kernels import em
from longstab.models.chart import Chart, joined
from longstab.models.estimates import Estimate, owners
from longstab.models.mixed import LEAST_NOISE, Mixed, Outcome, noise_at_bound, singular
from longstab.models.mixed_fit import MixedFit, fit_mixed
from longstab.models.search import Landscape, Search, optimise
from longstab.models.shares import Shares
from longstab.parameters import Parameters
from longstab.representations import Encoding, Regression, Regressors

RANDOM = {"none": 0, "intercept": 1, "line": 2, "all": 3}

# With a variance of its own, a class could fit one subject's few visits exactly. It gets at least this share of the
# variance that one class leaves.
LEAST_CLASS_NOISE = 1e-3


def _loosened(fit: MixedFit, visits: float) -> MixedFit:
    """The fit with a little variance in every direction, since no step leaves a singular covariance."""
    ridge = np.sqrt(0.1 * fit.noise / visits)[:, None, None] * np.eye(fit.loadings.shape[1])
    triangle = np.linalg.qr(np.concatenate([fit.loadings, ridge], axis=1), "r")
    return replace(fit, loadings=triangle * np.sign(np.einsum("fjj->fj", triangle))[..., None])


def noise_ratios(regression: Regression, weights: Floats) -> Floats:
    """``[fit, outcome]``: each outcome's noise variance over the least, in fits of one class to each alone."""
    if len(regression.sums) == 1:
        return np.ones((1, 1))
    noises = np.column_stack([fit_mixed(sums, weights).noise for sums in regression.sums])
    return noises / noises.min(axis=1, keepdims=True)


@dataclass(frozen=True)
class GrowthMixture(Mixture):
    """A mixture of linear mixed models on each representation's basis: ``"growth"``.

    It uses every visit with its own noise, so a subject seen twice counts as imprecise, not as different. Each class
    has its own mean curve.

    Parameters
    ----------
    random : {"all", "line", "intercept", "none"}
        Which part of the basis has random effects. "none" is the group-based trajectory model, ``"group_based"``. For
        principal components, "intercept" and "line" mean the first and the first two.
    covariance : {"shared", "class"}
        Whether the classes share the covariance of the random effects.
    residual : {"shared", "class"}
        Whether they share the residual variance.
    n_starts, tol, max_iter
        As for `longstab.GaussianMixture`.

    Examples
    --------
    >>> import longstab
    >>> chicks, groups = longstab.datasets.chickweight(), longstab.GrowthMixture(random="none", residual="class")
    >>> ds = longstab.stability(chicks, id="chick", time="day", y="weight", k=2, clusterer=groups, n_boot=20, rng=0)
    >>> ds.class_curve.dims
    ('representation', 'cluster', 'outcome', 'grid')
    """

    name = "growth"
    retraces = nests = True
    random: str = "all"
    covariance: str = "shared"
    residual: str = "shared"
    n_starts: int = 10
    tol: float = 1e-5
    max_iter: int = 1000

    def __post_init__(self) -> None:
        check_choice("random", self.random, RANDOM)
        check_choice("covariance", self.covariance, ("shared", "class"))
        check_choice("residual", self.residual, ("shared", "class"))
        check_count("n_starts", self.n_starts, 1)
        check_number("tol", self.tol)
        check_count("max_iter", self.max_iter, 1)

    def describe(self) -> str:
        where = {"all": "the whole basis", "line": "the line", "intercept": "the intercept"}.get(self.random)
        by = {"shared": "shared", "class": "class-specific"}
        effects = f"random effects on {where}, {by[self.covariance]} covariance" if where else "no random effects"
        return f"growth mixture ({effects}, {by[self.residual]} residual variance)"

    @property
    def _shared(self) -> tuple[bool, bool]:
        return self.covariance == "shared", self.residual == "shared"

    def input(self, encoding: Encoding) -> Regressors:
        if encoding.regressors is None:
            raise ValueError(
                "A growth mixture needs a basis in time, which 'raw', outside transformers and features with "
                "feature_weights do not have. Leave those representations out, or use clusterer='gmm'."
            )
        return encoding.regressors

    def confuses(self, first: Regression, second: Regression, weights: Floats) -> bool:
        """On two bases with the same span, a fit of one class takes the same steps to the same likelihood."""
        if not np.array_equal(first.degree, second.degree):
            return False
        here, there = (
            fit_mixed(each.joined(noise_ratios(each, weights)), weights, tolerance=1e-3).log_likelihood
            for each in (first, second)
        )
        return bool(np.abs(here - there) < 1e-9 * weights.sum())

    def fit(self, features: Regression, weights: Floats, k: int, search: Search) -> Parameters:
        ratios = noise_ratios(features, weights)
        sums, p = features.joined(ratios), len(features.degree)
        q, visits = int(np.count_nonzero(features.degree < RANDOM[self.random])), sums[0, :, -1].max()

        # Start from one class, and from k-means on its predicted effects, which shrink imprecise subjects.
        full = _loosened(fit_mixed(sums, weights, tolerance=1e-4), visits)
        one = full if q == p else _loosened(fit_mixed(sums, weights, q, tolerance=1e-4), visits)
        frame = frame_of(full.effects(sums), weights)
        spaces = [frame.deviations, frame.deviations @ whitener(frame.covariance)]
        least_noise = np.maximum(LEAST_NOISE, (self.residual == "class") * LEAST_CLASS_NOISE * full.noise)
        parts = Shares(), Mixed(sums, q, *self._shared, least_noise)
        landscape = Landscape(parts, k, weights, one.as_classes(k), spaces, n_held=3)
        return optimise(landscape, search, self) | {"least_noise": least_noise, "noise_ratio": ratios}

    def evaluate(self, parameters: Parameters, features: Regression) -> em.Evaluation:
        ratios, (k, q) = parameters["noise_ratio"], parameters["class_loadings"].shape[1:3]
        parts = Shares(), Mixed(features.joined(ratios), q, *self._shared)
        found = em.evaluate(parts, parameters, k, len(features.log_scale))
        log_scale = features.log_scale + (np.log(ratios) @ features.counts / 2 if ratios.shape[1] > 1 else 0)
        return found._replace(log_density=found.log_density - log_scale)

    def centres(self, parameters: Parameters) -> Floats:
        return parameters["class_mean"]

    def n_parameters(self, parameters: Parameters) -> int:
        (k, p), q = parameters["class_mean"].shape[1:], parameters["class_loadings"].shape[2]
        n_ratios = parameters["noise_ratio"].shape[1] - 1
        return Shares.n_parameters(k) + Mixed.n_parameters(k, p, q, *self._shared) + n_ratios

    def chart(self, parameters: Parameters) -> Chart:
        charts, ratios = [Shares.chart(parameters), Mixed.chart(parameters, *self._shared)], parameters["noise_ratio"]
        if len(others := np.eye(ratios.shape[1])[1:]):
            charts.append(Chart(len(others), lambda steps: {"noise_ratio": ratios * np.exp(steps @ others)}))
        return joined(*charts)

    def estimates(self, parameters: Parameters, input: Regressors) -> Iterator[Estimate]:
        axes, loadings = input.axes(parameters), parameters["class_loadings"]
        shared_covariance, shared_noise = self._shared
        yield from curve_estimates(axes, parameters["class_mean"])
        yield from membership_estimates(parameters["class_share"])
        random = input.leading(parameters, RANDOM[self.random])
        covariances = loadings.mT @ loadings
        yield from covariance_estimates(random, covariances, shared_covariance, axes.moves, singular(parameters))
        noise, at_bound = np.exp(parameters["class_log_noise"]), noise_at_bound(parameters)
        for outcome, basis, ratio in zip(input.outcomes, input.bases, parameters["noise_ratio"].T, strict=True):
            for c, owner in owners(noise.shape[1], shared_noise):
                sd = basis.scale.sd * np.sqrt(ratio * noise[:, c])
                yield Estimate("noise", outcome, owner, "sd", sd, positive=True, at_bound=at_bound[:, c])

    def simulate(
        self, parameters: Parameters, features: Regression, generators: Sequence[np.random.Generator]
    ) -> Regression:
        each = zip(features.sums, features.columns, parameters["noise_ratio"][0], strict=True)
        outcomes, n = [Outcome(sums[0], columns, ratio) for sums, columns, ratio in each], len(features.log_scale)
        samples = [Mixed.sample(parameters, Shares.sample(parameters, n, own), outcomes, own) for own in generators]
        return replace(features, sums=tuple(map(np.array, zip(*samples, strict=True))))
