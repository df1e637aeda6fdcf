"""R's mclust as a clusterer."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from longstab._checks import check_choice, check_count, check_number
from longstab._typing import Floats, Ints
from longstab.clustering import coordinates, geometry
from longstab.clustering.coordinates import MixtureCoordinates, log_volume, metric_axes
from longstab.clustering.gaussian import NormalClasses
from longstab.mixture.normal import STRUCTURES
from longstab.mixture.search import Search
from longstab.parameters import CONVERGED, FAILED, UNCONVERGED, Parameters
from longstab.r.process import LARGEST_INTEGER, call, versions
from longstab.representations import Features

WITHOUT_PRIOR = ("VEE", "EVE", "VVE", "EVV")  # mclust has none for these.
ONE_DIMENSION = {"E": "EII", "V": "VII"}
ONE_CLASS = {"X": "EII", "XII": "EII", "XXI": "EEI", "XXX": "EEE"}
LEAST_VARIANCE = 1e-14  # mclust takes a class with a variance under 2.2e-16, in any units, for a collapsed one.


@dataclass(frozen=True, eq=False)
class MclustFit:
    """One fitted Gaussian mixture, in the user's units."""

    structure: str
    log_likelihood: float
    n_parameters: float
    posterior: Floats  # subject, cluster
    shares: Floats  # cluster
    means: Floats  # cluster, feature
    covariances: Floats  # cluster, feature, feature
    status: int


@dataclass(frozen=True)
class Mclust(NormalClasses):
    """``mclust::Mclust`` in R, with its own hierarchical start. It needs R, mclust and rpy2.

    R gets the features of `longstab.represent`, with a row for each time that a subject was drawn. Constant or
    collinear features are first reduced to the directions in which they vary. A replicate for which mclust finds no fit
    is counted as failed. R runs in child processes, so any ``n_jobs`` is safe.

    Parameters
    ----------
    covariance : str or list of str, default "auto"
        mclust's ``modelNames``: one of its 14, or several to choose from. With "auto" it chooses among all. As in a
        bootstrap in R, each fit makes its own choice by BIC.
    prior : bool, default False
        Use ``priorControl()``. mclust has no prior for "VEE", "EVE", "VVE" and "EVV".
    shrinkage : float, default 0.01
        The prior's weight on the means.
    tol : float, default 1e-5
        Stop when a step changes the log-likelihood by less than this share.
    max_iter : int, optional
        By default there is no limit.
    metric : {"coefficients", "curve", "standardized"}
        The coordinates that R gets, as for `longstab.GaussianMixture`.

    Examples
    --------
    >>> import longstab
    >>> panel, mclust = longstab.simulate.classes(separation=12, rng=0), longstab.r.Mclust("EEE")
    >>> call = {"id": "id", "time": "time", "y": "y", "k": 2, "truth": "group", "n_boot": 5, "rng": 0}
    >>> longstab.stability(panel, **call, representations="ols", clusterer=mclust).recovery.item()
    1.0
    """

    name = "mclust"
    covariance: str | Sequence[str] = "auto"
    prior: bool = False
    shrinkage: float = 0.01
    tol: float = 1e-5
    max_iter: int | None = None
    metric: str = "coefficients"

    def __post_init__(self) -> None:
        if isinstance(self.covariance, list | tuple) and self.covariance:
            object.__setattr__(self, "covariance", tuple(self.covariance))
            for name in self.covariance:
                check_choice("Each of covariance", name, STRUCTURES)
        else:
            check_choice("covariance", self.covariance, ("auto", *STRUCTURES))
        if not isinstance(self.prior, bool | np.bool_):
            raise ValueError(f"prior must be True, for mclust's priorControl(), or False, not {self.prior!r}.")
        if self.prior and (lacking := [name for name in self.models if name in WITHOUT_PRIOR]):
            raise ValueError(f"mclust has no prior for {lacking[0]!r}. Choose another structure, or prior=False.")
        check_number("shrinkage", self.shrinkage)
        check_number("tol", self.tol, 0.1)
        if not (self.tol or self.max_iter):
            raise ValueError("With tol=0, mclust might never stop. Raise tol, or give max_iter.")
        if self.max_iter is not None:
            check_count("max_iter", self.max_iter, 1, LARGEST_INTEGER)
        check_choice("metric", self.metric, geometry.METRICS)

    @property
    def models(self) -> tuple[str, ...]:
        """The structures that were named."""
        if isinstance(self.covariance, str):
            return () if self.covariance == "auto" else (self.covariance,)
        return tuple(self.covariance)

    def describe(self) -> str:
        choice = "" if len(self.models) == 1 else " chosen by BIC in each fit"
        prior = ", with its prior" if self.prior else ""
        return f"Gaussian mixture in R's mclust ({' or '.join(self.models) or 'structure'}{choice}{prior})"

    def arguments(self, k: int) -> dict[str, Any]:
        """The options of ``fit_mclust`` in R."""
        return {
            "k": k,
            "models": self.models or None,
            "shrinkage": self.shrinkage if self.prior else None,
            "tol": self.tol,
            "max_iter": self.max_iter or LARGEST_INTEGER,
        }

    def resolve(self, features: Sequence[Features], weights: Floats, k: int) -> tuple[Self, str | None]:
        versions("mclust")
        for each in features:
            variances = metric_axes(each, geometry.frame_of(each.values, weights), self.metric)[1][0]
            if len(tiny := np.flatnonzero((variances > 0) & (variances < LEAST_VARIANCE))):
                raise ValueError(
                    f"The feature {each.names[tiny[0]]!r} has a variance of {variances[tiny[0]]:.1g}, which mclust "
                    "cannot tell from zero. Change the units of the outcome or of time, or use metric='standardized'."
                )
        return self, None

    def confuses(self, first: Features, second: Features, weights: Floats) -> bool:
        models = self.models or STRUCTURES
        return all(coordinates.confuses(name, self.metric, first, second, weights) for name in models)

    def coordinates(self, features: Features, weights: Floats) -> Iterator[tuple[Floats, Floats]]:
        """For each fit, the rows that R gets, and the matrix that takes them to the coefficients."""
        axes = metric_axes(features, geometry.frame_of(features.values, weights), self.metric)[0]
        for fit, to_coefficients in enumerate(np.linalg.solve(axes, features.units)):
            x = features.coefficients[fit % len(features.coefficients)]
            if self.metric == "coefficients":
                yield x, np.eye(x.shape[1])
            else:
                yield x @ np.linalg.inv(to_coefficients), to_coefficients

    def mixtures(
        self, features: Features, weights: Floats, k: int, seeds: Ints, strict: bool = False
    ) -> Iterator[MclustFit | None]:
        """mclust's fit to each row of `weights`, or None where it has none. If `strict`, its errors are raised."""
        each = zip(self.coordinates(features, weights), weights, seeds % LARGEST_INTEGER, strict=True)
        for (x, to_coefficients), counts, seed in each:
            try:
                fit = call("mclust", "mclust_mixture", x=x, counts=counts, seed=seed, **self.arguments(k))
            except ValueError:
                if strict:
                    raise
                fit = None
            if fit is None:
                yield None
                continue
            centre, back = np.average(x, axis=0, weights=counts), fit["basis"].T @ to_coefficients
            yield MclustFit(
                structure=fit["model"][0],
                log_likelihood=fit["loglik"].item() - counts.sum() * log_volume(back, len(back)),
                n_parameters=fit["n_parameters"].item(),
                posterior=fit["posterior"],
                shares=fit["shares"],
                means=centre @ to_coefficients + (fit["means"].T - centre @ fit["basis"]) @ back,
                covariances=back.T @ fit["covariances"].T @ back,
                status=UNCONVERGED if fit["code"].item() else CONVERGED,
            )

    def structure(self, parameters: Parameters) -> str:
        return STRUCTURES[int(parameters["structure"][0])]

    def fit(self, features: Features, weights: Floats, k: int, search: Search) -> Parameters:
        """mclust's parameters, in longstab's coordinates. So new subjects are assigned without R."""
        space, d = MixtureCoordinates.of(features, weights, "VEV", self.metric), len(features.names)
        share, structure = np.full((len(weights), k), 1 / k), np.zeros(len(weights))
        means, covariances = np.zeros((len(weights), k, d)), np.zeros((len(weights), k, d, d))
        status, log_likelihood = np.full(len(weights), FAILED), np.full(len(weights), np.nan)
        for fit, found in enumerate(self.mixtures(features, weights, k, search.seeds, strict=search.thorough)):
            x = features.coefficients[fit % len(features.coefficients)]
            if not np.ptp(x, axis=0).any():
                # As after a mixed fit without any variance. mclust has no answer; the other mixtures give one cluster.
                means[fit], status[fit] = x[0], CONVERGED
            elif found:
                share[fit], means[fit], covariances[fit] = found.shares, found.means, found.covariances
                structure[fit] = STRUCTURES.index((ONE_DIMENSION | ONE_CLASS).get(found.structure, found.structure))
                status[fit], log_likelihood[fit] = found.status, found.log_likelihood
        to_space = np.linalg.solve(features.units, space.transform)
        return space.parameters(features) | {
            "class_share": share,
            "class_mean": (means - features.axes.coefficients.at(space.frame.mean)) @ to_space,
            "class_covariance": to_space.mT[:, None] @ covariances @ to_space[:, None],
            "structure": structure,
            "status": status,
            "log_likelihood": log_likelihood,  # As R prints it. Its parameters may be one M step further on.
        }
