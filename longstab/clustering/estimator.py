"""A scikit-learn or scikit-fda estimator as a clusterer."""

from __future__ import annotations

from copy import deepcopy
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from longstab._checks import check_choice
from longstab._outside import innermost, is_functional, seeded_copy
from longstab._typing import Floats, Ints
from longstab.clustering.base import Clusterer, failure_of, indicators
from longstab.mixture.search import Search
from longstab.parameters import CONVERGED, FAILED, UNCONVERGED, Parameters
from longstab.representations import Data, Features

# In order of preference: SpectralClustering has both, and its n_components are not clusters.
_SIZE_PARAMETERS = ("n_clusters", "n_components")


def _size_parameter(estimator: Any) -> str | None:
    return next((name for name in _SIZE_PARAMETERS if getattr(estimator, name, None) is not None), None)


def _set_size(estimator: Any, k: int) -> None:
    """Give k to the step that clusters."""
    last = innermost(estimator, -1)
    if name := _size_parameter(last):
        if hasattr(inner := getattr(last, name), "fit"):  # Birch's n_clusters may be a clusterer.
            _set_size(inner, k)
        else:
            setattr(last, name, k)


def _check_searches(estimator: Any) -> None:
    """Refuse a search that would undo `_set_size`, by trying other sizes or other clusterers."""
    last = innermost(estimator, -1)
    while estimator is not last:
        if hasattr(estimator, "steps"):
            estimator = estimator.steps[-1][1]
            continue
        grids = getattr(estimator, "param_grid", None) or getattr(estimator, "param_distributions", [])
        estimator = getattr(estimator, "best_estimator_", estimator.estimator)
        parts = {"": estimator} | (estimator.get_params() if grids else {})
        for key in (key for grid in ([grids] if isinstance(grids, dict) else grids) for key in grid):
            owner, _, name = key.rpartition("__")
            if innermost(parts.get(key), -1) is last or (parts.get(owner) is last and name == _size_parameter(last)):
                raise ValueError(
                    f"The search over {key!r} would override k, which must be the same in every fit. Take it out of "
                    "the grid. longstab.select_k compares numbers of clusters."
                )


def _curves(features: Features, fit: int) -> Any:
    """One fit's curves for scikit-fda, with the follow-up running from 0 to 1."""
    from skfda import FDataGrid

    origin, axes, values = (a[fit % len(a)] for a in (features.curves.origin, features.curves.axes, features.values))
    curves = origin + np.tensordot(values, axes, 1)
    if np.isnan(curves).any():
        raise ValueError(
            "A scikit-fda clusterer needs curves, and an outside transformer's features stand for none. Leave that "
            "representation out, or use a scikit-learn clusterer."
        )
    return FDataGrid(curves.mT, np.linspace(0, 1, curves.shape[2]))


def _last_input(estimator: Any, x: Any) -> Floats:
    """The rows as the step that clusters sees them, as a table."""
    if hasattr(estimator, "best_estimator_"):
        return _last_input(estimator.best_estimator_, x)
    if hasattr(estimator, "steps"):
        return _last_input(estimator[-1], estimator[:-1].transform(x) if len(estimator) > 1 else x)
    table = np.asarray(getattr(x, "data_matrix", x))
    return table.reshape(len(table), -1)


@dataclass(frozen=True, eq=False)
class _Fitted:
    """A fitted estimator with its training rows, whose labels are passed on to rows that it cannot label."""

    estimator: Any
    predicts: bool
    by_centroid: bool
    found: Any  # Its own labels, in the order of ours.
    x: Any
    labels: Ints  # subject: −1 where it gave none
    counts: Floats

    def predict(self, x: Any) -> Ints:
        if not self.predicts:
            return self.completed(np.full(len(x), -1), x)
        own = np.asarray(self.estimator.predict(deepcopy(x)))
        return self.completed(pd.Index(self.found).get_indexer(own), x)

    def completed(self, labels: Ints, x: Any) -> Ints:
        """Give each row without a label that of the nearest row with one, or of the nearest cluster mean."""
        if (known := labels >= 0).all():
            return labels
        from scipy.spatial import KDTree

        labelled = self.labels >= 0
        anchors, classes = _last_input(self.estimator, deepcopy(self.x))[labelled], self.labels[labelled]
        if self.by_centroid:
            members = indicators(classes, classes.max() + 1).T * self.counts[labelled]
            anchors, classes = members @ anchors / members.sum(axis=1, keepdims=True), np.arange(len(members))
        labels = labels.copy()
        labels[~known] = classes[KDTree(anchors).query(_last_input(self.estimator, deepcopy(x))[~known])[1]]
        return labels


@dataclass(frozen=True)
class Estimator(Clusterer):
    """Any scikit-learn or scikit-fda clusterer. A bare estimator as ``clusterer=`` stands for ``Estimator(estimator)``.

    It is copied for each fit, and given the features of `longstab.represent`, with a row for each time that a subject
    was drawn; scikit-fda gets their curves. Its ``n_clusters`` or ``n_components`` is set to k, also inside pipelines
    and searches, and a ``random_state`` that is None is seeded from ``rng``. A fit that raises a ValueError, or finds
    more than k clusters, is counted as failed.

    Parameters
    ----------
    estimator : object with ``fit`` and ``predict``, or with ``fit_predict``
    assign : {"nearest", "centroid"}
        The rule for an estimator without ``predict``, and for rows that it calls noise. A subject that it did not
        label gets the label of the nearest one that it did, or of the nearest cluster mean.

    Examples
    --------
    >>> import longstab
    >>> from sklearn.cluster import AgglomerativeClustering
    >>> cloud, ward = longstab.simulate.stability_is_not_truth().discrete, longstab.Estimator(AgglomerativeClustering())
    >>> longstab.stability(cloud[:100], k=2, clusterer=ward, n_boot=10, rng=0).ari.mean().item()
    1.0
    """

    name = "estimator"
    estimator: Any
    assign: str = "nearest"

    def __post_init__(self) -> None:
        check_choice("assign", self.assign, ("nearest", "centroid"))
        if isinstance(self.estimator, type) or not (self._predicts or hasattr(self.estimator, "fit_predict")):
            raise ValueError(
                f"{self.estimator!r} is no clusterer. Give a name such as 'gmm' or 'growth', an object such as "
                "longstab.KMeans(), or an instance with fit and predict methods, or with fit_predict."
            )
        _check_searches(self.estimator)

    @property
    def _predicts(self) -> bool:
        return hasattr(self.estimator, "fit") and hasattr(self.estimator, "predict")

    def describe(self) -> str:
        rule = {"nearest": "their nearest drawn neighbour", "centroid": "the nearest cluster mean"}[self.assign]
        return type(self.estimator).__name__ + ("" if self._predicts else f" (undrawn subjects follow {rule})")

    def learn(self, data: Data) -> Self:
        remedy = "It is fitted on repeated rows. Use clusterer='gmm', 'growth' or 'kmeans'."
        data[0].schema.refuse_weights(type(self.estimator).__name__, remedy)
        return self

    def _fitted(self, x: Any, counts: Floats, k: int, seed: int, thorough: bool) -> _Fitted:
        estimator, drawn = seeded_copy(self.estimator, seed), np.repeat(np.arange(len(x)), counts.astype(int))
        _set_size(estimator, k)
        if self._predicts:
            estimator.fit(x[drawn])
            labels = np.array(estimator.predict(deepcopy(x)))  # A step may work in place.
        else:
            labels = np.full(len(x), -1)
            labels[drawn] = estimator.fit_predict(x[drawn])
        known = labels != -1
        found, labels[known] = np.unique(labels[known], return_inverse=True)
        last = innermost(estimator, -1)
        # One cluster from an estimator that was never told k would pass for a perfectly stable partition.
        fewest = min(k, 2) if thorough and not _size_parameter(last) else 1
        if not fewest <= len(found) <= k:
            clusters = "1 cluster" if len(found) == 1 else f"{len(found)} clusters"
            raise ValueError(f"{self.describe()} found {clusters}, with k={k}. Change k or its settings.")
        return _Fitted(estimator, self._predicts, self.assign == "centroid", found, x, labels.astype(int), counts)

    def _rows(self, features: Features, fit: int) -> Any:
        if is_functional(self.estimator):
            return _curves(features, fit)
        return features.coefficients[fit % len(features.coefficients)]

    def fit(self, features: Features, weights: Floats, k: int, search: Search) -> Parameters:
        """A fit holds the ``estimator`` itself, or None where it failed."""
        labels, status = np.zeros(weights.shape, int), np.full(len(weights), FAILED)
        estimators, failures = np.full(len(weights), None), [""] * len(weights)
        for fit, (counts, seed) in enumerate(zip(weights, search.seeds, strict=True)):
            x = self._rows(features, fit)
            try:
                fitted = self._fitted(x, counts, k, seed, search.thorough)
                labels[fit], estimators[fit] = fitted.completed(fitted.labels, x), fitted
                converged = getattr(innermost(fitted.estimator, -1), "converged_", True)
                status[fit] = CONVERGED if converged else UNCONVERGED
            except (ValueError, ArithmeticError) as error:
                if search.thorough:  # On the full sample, the estimator's own message is the most useful.
                    raise
                failures[fit] = failure_of(error)
        found = {"membership": indicators(labels, k), "status": status, "failure": np.array(failures)}
        return {"estimator": estimators, "class_label": np.arange(k)[None], **found}

    def classify(self, parameters: Parameters, features: Features) -> Floats:
        labels = np.zeros((len(parameters["estimator"]), features.values.shape[1]), int)
        for fit, fitted in enumerate(parameters["estimator"]):
            if fitted is not None:
                labels[fit] = fitted.predict(self._rows(features, fit))
        return 1.0 * (labels[..., None] == parameters["class_label"][:, None])
