"""A representation with a clusterer, in the three stages of fitting it.

A `Method` holds no data. `Method.bind` fits its representation to a batch of weighted samples, which gives a
`BoundMethod`. `BoundMethod.fit` clusters them, which gives a `Fit`.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from longstab._typing import Bools, Floats, Ints
from longstab.clustering.base import Clusterer, Input, Mixture, View
from longstab.kernels.samples import first_largest
from longstab.mixture.estimates import Estimate
from longstab.mixture.search import Search
from longstab.mixture.standard_errors import MAX_PARAMETERS, LogLikelihood
from longstab.parameters import CONVERGED, FAILED, Parameters, renumbered
from longstab.representations import Data, Encoding, Features

EMPTY = 1e-6  # A cluster of fewer subjects has no curve.


@dataclass(frozen=True, eq=False)
class Method:
    """A representation with a clusterer. It holds what no draw changes, and no subject's data."""

    encoding: Encoding
    clusterer: Clusterer

    @cached_property
    def input(self) -> Input:
        return self.clusterer.input(self.encoding)

    def bind(self, data: Data, weights: Floats) -> BoundMethod:
        """Refit the representation on each row of ``weights[fit, subject]``."""
        alike = all(len(visits.y) == 1 for visits in data) and (weights == weights[0]).all()
        learnt = self.input.fit(data, weights[:1] if alike else weights)
        return BoundMethod(self, weights, learnt, self.input.view(learnt, data), data)

    def assign(self, parameters: Parameters, data: Data) -> Floats:
        """Assign any subjects under each fit. Returns their membership, ``[fit, subject, cluster]``."""
        return _unless_failed(self.clusterer.classify(parameters, self.input.view(parameters, data)), parameters)

    def curves(self, parameters: Parameters, times: Floats, statistic: str | None = None) -> Floats:
        """The clusters' curves ``[fit, cluster, outcome, time]`` at ``times[outcome, time]``.

        They are NaN for an empty cluster or a failed fit.
        """
        axes = self.input.axes(parameters)
        centres = parameters["class_source"] if axes.source else self.clusterer.centres(parameters)
        basis = (axes.source or axes).curves(times)
        curves = self.clusterer.responses(parameters, self, basis, basis.at(centres), times, statistic)
        return np.where(absent(parameters)[..., None, None], np.nan, curves)

    def has_errors(self, parameters: Parameters) -> bool:
        """Whether the first fit has a likelihood, and few enough parameters for its information to be computed."""
        return isinstance(self.clusterer, Mixture) and self.clusterer.n_parameters(parameters) <= MAX_PARAMETERS

    def estimates(self, parameters: Parameters) -> list[Estimate]:
        return list(self.clusterer.estimates(parameters, self.input))


def absent(parameters: Parameters) -> Bools:
    """``[fit, cluster]``: whether the cluster is empty, or its fit failed."""
    return (parameters["class_size"] < EMPTY) | parameters["class_failed"].any(axis=1, keepdims=True)


def _unless_failed(membership: Floats, parameters: Parameters) -> Floats:
    """The membership, changed in place so that a failed fit puts every subject in one cluster."""
    failed = parameters["class_failed"].any(axis=1)
    if failed.any():
        membership[failed] = parameters["class_failed"][failed, None]
    return membership


@dataclass(frozen=True, eq=False)
class Fit:
    """A batch of fits, with every subject's membership under each."""

    method: Method
    parameters: Parameters
    status: Ints  # fit
    membership: Floats  # fit, subject, cluster
    log_likelihood: Floats  # fit: NaN without a likelihood, and for a failed fit
    failure: str = ""  # The first message of an outside method that failed.

    @cached_property
    def labels(self) -> Ints:
        return first_largest(self.membership)

    @property
    def k(self) -> int:
        return self.membership.shape[2]

    @property
    def shares(self) -> Floats:
        sizes = self.parameters["class_size"]
        return sizes / sizes.sum(axis=1, keepdims=True)

    @property
    def posterior(self) -> Floats | None:
        return self.membership if isinstance(self.method.clusterer, Mixture) else None

    @property
    def n_parameters(self) -> float:
        """The number of free parameters in the first fit, or NaN without a likelihood.

        Likelihoods of the visits compare across bases, so what a basis has learnt from the values counts too.
        """
        clusterer, regressors = self.method.clusterer, self.method.encoding.regressors
        if not isinstance(clusterer, Mixture):
            return np.nan
        bases = regressors.bases if regressors and clusterer.models_visits else ()
        return float(clusterer.n_parameters(self.parameters) + sum(basis.n_learnt for basis in bases))

    def renumbered(self, former: Ints) -> Fit:
        """Cluster c becomes the one that had the number ``former[fit, c]``."""
        membership = np.take_along_axis(self.membership, former[:, None], axis=2)
        return replace(self, parameters=renumbered(self.parameters, former), membership=membership)


@dataclass(frozen=True, eq=False)
class BoundMethod:
    """A method whose representation has been fitted to a batch of weighted samples. It serves any k."""

    method: Method
    weights: Floats  # fit, subject
    learnt: Parameters  # The representation's fitted parameters.
    view: View
    data: Data

    def using(self, method: Method) -> BoundMethod:
        """A copy with another method, which must read the same of the same representation."""
        return replace(self, method=method)

    def fit(self, k: int, search: Search) -> Fit:
        """Fit k clusters to each sample, and assign every subject, whatever its weight."""
        clusterer, weights = self.method.clusterer, self.weights
        own = clusterer.fit(clusterer.shown(self.view, self.data), weights, k, search)
        failure = str(next(filter(None, own.pop("failure", ())), ""))
        status = np.maximum(own.pop("status", CONVERGED), self.learnt["status"] + np.zeros(len(weights), int))
        membership, reported = own.pop("membership", None), own.pop("log_likelihood", None)
        parameters = {name: values for name, values in self.learnt.items() if name != "status"} | own
        parameters["class_failed"] = 1.0 * np.outer(status == FAILED, np.arange(k) == 0)

        log_likelihood = np.full(len(weights), np.nan)
        if isinstance(clusterer, Mixture):
            log_density, membership, _ = clusterer.evaluate(parameters, self.view)
            found = np.vecdot(log_density, weights) if reported is None else reported
            log_likelihood = np.where(status == FAILED, np.nan, found)
        elif membership is None:
            membership = clusterer.classify(parameters, self.view)
        membership = _unless_failed(membership, parameters)
        parameters |= self._members(membership)
        return Fit(self.method, parameters, status.astype(np.int8), membership, log_likelihood, failure)

    def _members(self, membership: Floats) -> Parameters:
        """The clusters' sizes, and their members' means where no model gives a cluster its curve."""
        found: Parameters = {"class_size": (self.weights[:, None] @ membership)[:, 0]}

        def means(features: Features) -> Floats:
            sizes = np.maximum(found["class_size"], 1e-300)[..., None]
            return (membership.mT * self.weights[:, None]) @ features.values / sizes

        if not isinstance(self.method.clusterer, Mixture):
            found["class_members"] = means(self.view)
        if isinstance(self.view, Features) and self.view.source:
            found["class_source"] = means(self.view.source)
        return found

    def simulated(self, parameters: Parameters, generators: Sequence[np.random.Generator]) -> BoundMethod:
        """A sample from the first of these fits for each generator, under the first sample's weights."""
        assert isinstance(self.method.clusterer, Mixture), "only a model can be simulated"
        view = self.method.clusterer.simulate(parameters, self.view, generators)
        return replace(self, view=view, weights=self.weights[:1].repeat(len(generators), axis=0))

    def likelihood(self, parameters: Parameters) -> LogLikelihood | None:
        """The likelihood around one fit to the first sample, if there is a likelihood."""
        clusterer = self.method.clusterer
        if not isinstance(clusterer, Mixture):
            return None
        evaluate = partial(clusterer.evaluate, features=self.view)
        return LogLikelihood(evaluate, parameters, clusterer.parametrization(parameters), self.weights[0])
