"""A mixture of linear mixed models, on the basis that a representation supplies."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from longstab._checks import check_choice, check_count, check_number
from longstab._typing import Floats, Ints
from longstab.clustering.base import Clusterer, Partitions
from longstab.clustering.geometry import frame_of, whitener
from longstab.kernels import em
from longstab.kernels.mixed import LEAST_NOISE, MEAN, SHARE, mixed_model
from longstab.kernels.sums import packed, unpacked
from longstab.models.mixed_fit import MixedFit, fit_mixed
from longstab.models.search import search
from longstab.representations import Features

RANDOM = {"none": 0, "intercept": 1, "line": 2, "all": 3}

# With a variance of its own, a class could fit one subject's few visits exactly. It gets at least this share of the
# variance that one class leaves.
LEAST_CLASS_NOISE = 1e-3


def _loosened(fit: MixedFit, visits: float) -> MixedFit:
    """The fit with a little variance in every direction, since no step leaves a singular covariance."""
    ridge = np.sqrt(0.1 * fit.noise / visits)[:, None, None] * np.eye(fit.loadings.shape[1])
    triangle = np.linalg.qr(np.concatenate([fit.loadings, ridge], axis=1), "r")
    return replace(fit, loadings=triangle * np.sign(np.einsum("fjj->fj", triangle))[..., None])


def _simulated(sums: Floats, classes: MixedFit, members: Ints, generator: np.random.Generator) -> Floats:
    """Sums of new values at the same visits, for ``members[sample, subject]`` of the classes.

    With Z'Z = RR', the part of y in the span of Z is R'β + e, and the squared length of the rest is σ² χ².
    """
    products, counts, q = unpacked(sums), sums[:, -1], classes.loadings.shape[1]
    values, axes = np.linalg.eigh(products[:, :-1, :-1])
    spanned = values > 1e-10 * values[:, -1:]
    root, noise = axes * np.sqrt(values * spanned)[:, None], classes.noise[members]
    effects = classes.mean[members]
    effects[..., :q] += (generator.normal(size=(*members.shape, 1, q)) @ classes.loadings[members])[..., 0, :]
    errors = spanned * np.sqrt(noise)[..., None] * generator.normal(size=effects.shape)
    inside = (effects[..., None, :] @ root)[..., 0, :] + errors
    rest = noise * generator.gamma(np.maximum(counts - spanned.sum(axis=1), 0) / 2, 2, members.shape)
    simulated = np.tile(products, (len(members), 1, 1, 1))
    simulated[..., -1, :-1] = (root @ inside[..., None])[..., 0]
    simulated[..., -1, -1] = np.sum(inside**2, axis=-1) + rest
    return packed(simulated, counts)


@dataclass(frozen=True)
class GrowthMixture(Clusterer):
    """A mixture of linear mixed models on each representation's basis: ``"growth"``.

    It uses every visit with its own noise, so a subject seen twice counts as imprecise, not as different. Each class
    has its own mean curve.

    Parameters
    ----------
    random : {"all", "line", "intercept", "none"}
        Which part of the basis has random effects. "none" is the group-based trajectory model. For principal
        components, "intercept" and "line" mean the first and the first two.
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

    def confuses(self, first: Features, second: Features, weights: Floats) -> bool:
        """On two bases with the same span, a fit of one class takes the same steps to the same likelihood."""
        a, b = first.regression, second.regression
        if not np.array_equal(a.degree, b.degree):
            return False
        here, there = (fit_mixed(each.sums, weights, tolerance=1e-3).log_likelihood for each in (a, b))
        return bool(np.abs(here - there) < 1e-9 * weights.sum())

    def fit(self, features: Features, weights: Floats, k: int, seeds: Ints, thorough: bool = False) -> Partitions:
        regression = features.regression
        sums, p = regression.sums, len(regression.degree)
        q, visits = int(np.count_nonzero(regression.degree < RANDOM[self.random])), sums[0, :, -1].max()
        shared_covariance, shared_noise = self.covariance == "shared", self.residual == "shared"

        # Start from one class, and from k-means on its predicted effects, which shrink imprecise subjects.
        full = _loosened(fit_mixed(sums, weights, tolerance=1e-4), visits)
        one = full if q == p else _loosened(fit_mixed(sums, weights, q, tolerance=1e-4), visits)
        frame = frame_of(full.effects(sums), weights)
        spaces = [frame.deviations, frame.deviations @ whitener(frame.covariance)]
        least_noise = np.maximum(LEAST_NOISE, (not shared_noise) * LEAST_CLASS_NOISE * full.noise)
        model = mixed_model(p, q, least_noise, k, False, shared_covariance, shared_noise)
        initial = np.repeat(one.theta[:, None], k, axis=1)
        initial[..., SHARE] /= k
        theta, status = search(model, sums, weights, spaces, initial, seeds, self, thorough, n_given=3)
        log_likelihood, posterior = em.evaluate(model, sums, weights, theta)

        def simulate(generator: np.random.Generator, size: int) -> Features:
            shares = theta[0, :, SHARE]
            members = generator.choice(k, (size, weights.shape[1]), p=shares / shares.sum())
            simulated = replace(regression, sums=_simulated(sums[0], MixedFit.of(theta[0], p, q), members, generator))
            return replace(features, regress=lambda: simulated)

        count = k - 1 + k * p + (1 if shared_covariance else k) * q * (q + 1) / 2 + (1 if shared_noise else k)
        return Partitions.of(
            replace(features, status=0),  # Only the basis was used.
            weights,
            posterior,
            status,
            regression.curves.at(theta[..., MEAN : MEAN + p]),
            log_likelihood=log_likelihood - np.sum(weights * regression.log_scale, axis=1),
            n_parameters=np.full(len(weights), count),
            simulate=simulate,
        )
