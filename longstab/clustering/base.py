"""What every clusterer takes and gives."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from longstab._typing import Floats, Ints
from longstab.clustering.geometry import same_features
from longstab.kernels.em import FAILED
from longstab.representations import Features
from longstab.specs import Spec

MAX_K = 100


@dataclass(frozen=True, eq=False)
class Partitions:
    """Every subject's cluster under each fit of a batch. A failed fit puts all in cluster 0.

    The last four fields are for clusterers with a likelihood. ``simulate(generator, size)`` draws that many samples of
    all subjects from the first fit, as features for the same clusterer.
    """

    labels: Ints  # fit, subject
    status: Ints  # fit
    shares: Floats  # fit, cluster
    curves: Floats  # fit, cluster, outcome, grid
    posterior: Floats | None = None  # fit, subject, cluster
    log_likelihood: Floats | None = None  # fit
    n_parameters: Floats | None = None  # fit
    simulate: Callable[[np.random.Generator, int], Features] | None = None

    @classmethod
    def of(
        cls, features: Features, weights: Floats, membership: Floats, status: Ints, curves: Any = None, **model: Any
    ) -> Partitions:
        """From ``membership[fit, subject, cluster]``. By default, a cluster's curve is its members' mean."""
        status = np.maximum(status, features.status).astype(np.int8)
        failed = status == FAILED
        membership[failed] = np.arange(membership.shape[2]) == 0
        weighted = membership.mT * weights[:, None]
        sizes = weighted.sum(axis=2)
        if curves is None:
            source = features.source or features
            curves = source.curves.at(weighted @ source.values / np.maximum(sizes, 1e-300)[..., None])
        curves[(sizes < 1e-6) | failed[:, None]] = np.nan
        labels = membership.argmax(axis=2).astype(np.int8)
        partitions = cls(labels, status, sizes / sizes.sum(axis=1, keepdims=True), curves, **model)
        if partitions.log_likelihood is None:
            return partitions
        return replace(
            partitions, posterior=membership, log_likelihood=np.where(failed, np.nan, model["log_likelihood"])
        )


def by_size(labels: Ints, k: int) -> Ints:
    """The clusters from the largest down. Equal ones go by their first member, not by the number that a fit gave."""
    return np.lexsort((np.argmax(labels == np.arange(k)[:, None], axis=1), -np.bincount(labels, minlength=k)))


def indicators(labels: Ints, k: int) -> Floats:
    """Hard labels as memberships."""
    return np.eye(k)[labels]


@dataclass(frozen=True)
class Clusterer(Spec):
    """The base class of clusterers. A subclass supplies `fit`.

    To use an ordinary estimator, pass it as ``clusterer=`` instead: see `longstab.Estimator`.

    Examples
    --------
    >>> import longstab
    >>> isinstance(longstab.KMeans(), longstab.Clusterer)
    True
    """

    def fit(self, features: Features, weights: Floats, k: int, seeds: Ints, thorough: bool = False) -> Partitions:
        """Fit k clusters to each row of ``weights[fit, subject]``, and assign every subject, whatever its weight.

        A fit depends on its own row and seed alone. A `thorough` one, for the reference, may search harder.
        """
        raise NotImplementedError

    def resolve(self, features: Sequence[Features], weights: Floats, k: int) -> tuple[Self, str | None]:
        """Make the choices that hold for all representations and replicates, on the full sample. Also gives why."""
        return self, None

    def confuses(self, first: Features, second: Features, weights: Floats) -> bool:
        """Whether two representations, fitted on the full sample, are one to this clusterer."""
        return same_features(first.coefficients, second.coefficients, weights)
