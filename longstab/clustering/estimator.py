"""Outside clusterers."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from longstab._checks import check_choice
from longstab._typing import Floats, Ints
from longstab.clustering.base import Clusterer, Partitions, indicators
from longstab.numerics.em import FAILED, UNCONVERGED
from longstab.representations import Features
from longstab.specs import seeded_copy

# In order of preference: SpectralClustering has both, and its n_components are not clusters.
_SIZE_PARAMETERS = ("n_clusters", "n_components")


@dataclass(frozen=True)
class Estimator(Clusterer):
    """Any scikit-learn clusterer or pipeline. A bare estimator as ``clusterer=`` stands for ``Estimator(estimator)``.

    It is copied for each fit, and given the features of `longstab.represent`, with a row for each time that a subject
    was drawn. Its ``n_clusters`` or ``n_components`` is set to k, and a ``random_state`` that is None is seeded from
    ``rng``. A fit that raises a ValueError, or finds more than k clusters, is counted as failed.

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
                f"{self.estimator!r} is no clusterer. Give 'auto', 'gmm', 'growth', 'kmeans', an object such as "
                "longstab.KMeans(), or an instance with fit and predict methods, or with fit_predict."
            )

    @property
    def _predicts(self) -> bool:
        return hasattr(self.estimator, "fit") and hasattr(self.estimator, "predict")

    def describe(self) -> str:
        rule = {"nearest": "their nearest drawn neighbour", "centroid": "the nearest cluster mean"}[self.assign]
        return type(self.estimator).__name__ + ("" if self._predicts else f" (undrawn subjects follow {rule})")

    def _labels(self, x: Floats, counts: Floats, k: int, seed: int) -> tuple[Ints, int]:
        estimator, drawn = seeded_copy(self.estimator, seed), np.repeat(np.arange(len(x)), counts.astype(int))
        last = estimator.steps[-1][1] if hasattr(estimator, "steps") else estimator
        if size := next((name for name in _SIZE_PARAMETERS if getattr(last, name, None) is not None), None):
            setattr(last, size, k)
        if self._predicts:
            estimator.fit(x[drawn])
            labels = np.array(estimator.predict(x))
        else:
            labels = np.full(len(x), -1)
            labels[drawn] = estimator.fit_predict(x[drawn])
        known = labels != -1
        found, labels[known] = np.unique(labels[known], return_inverse=True)
        if not 0 < len(found) <= k:
            raise ValueError(f"{self.describe()} found {len(found)} clusters, with k={k}. Change k or its settings.")
        labels = labels.astype(int)
        if not known.all():
            space = estimator[:-1].transform(x) if len(getattr(estimator, "steps", ())) > 1 else x
            labels[~known] = self._assigned(np.asarray(space), labels, counts)
        return labels, 0 if getattr(last, "converged_", True) else UNCONVERGED

    def _assigned(self, x: Floats, labels: Ints, counts: Floats) -> Ints:
        from scipy.spatial import KDTree

        anchors, classes = x[labels >= 0], labels[labels >= 0]
        if self.assign == "centroid":
            members = indicators(classes, classes.max() + 1).T * counts[labels >= 0]
            anchors, classes = members @ anchors / members.sum(axis=1, keepdims=True), np.arange(len(members))
        return classes[KDTree(anchors).query(x[labels < 0])[1]]

    def fit(self, features: Features, weights: Floats, k: int, seeds: Ints, thorough: bool = False) -> Partitions:
        labels, status = np.zeros(weights.shape, int), np.full(len(weights), FAILED)
        for fit, (counts, seed) in enumerate(zip(weights, seeds, strict=True)):
            x = features.coefficients[fit % len(features.coefficients)]
            try:
                labels[fit], status[fit] = self._labels(x, counts, k, seed)
            except (ValueError, ArithmeticError):
                if thorough:  # On the full sample, the estimator's own message is the most useful.
                    raise
        return Partitions.of(features, weights, indicators(labels, k), status)
