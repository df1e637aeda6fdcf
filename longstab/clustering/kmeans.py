"""k-means on a representation's features."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from longstab._checks import check_choice, check_count
from longstab._typing import Floats
from longstab.clustering.base import Clusterer, indicators
from longstab.clustering.geometry import METRICS, frame_of, same_distances, to_metric
from longstab.kernels.lloyd import Lloyd
from longstab.mixture.search import Search
from longstab.parameters import Parameters
from longstab.representations import Features

FAR = 1e150  # The centre of an empty cluster, so far away that no subject is assigned to it.


def _points(parameters: Parameters, features: Features) -> Floats:
    """The subjects ``[fit, subject, coordinate]``, in the coordinates of the metric."""
    return (features.values - parameters["origin"]) @ parameters["transform"]


@dataclass(frozen=True)
class KMeans(Clusterer):
    """k-means: ``"kmeans"``.

    Parameters
    ----------
    n_starts : int, default 10
        Starts by k-means++.
    metric : {"curve", "coefficients", "standardized"}
        The distance between fitted curves, which no units affect; between the features of `longstab.represent`; or
        between those features scaled to unit variance in each draw. For weights, see `longstab.Representation`.
    max_iter : int, default 300

    Examples
    --------
    >>> import longstab
    >>> cloud = longstab.simulate.stability_is_not_truth().discrete
    >>> longstab.stability(cloud, k=2, clusterer=longstab.KMeans(n_starts=20), n_boot=20, rng=0).ari.mean().item()
    1.0
    """

    name = "kmeans"
    retraces = True
    n_starts: int = 10
    metric: str = "curve"
    max_iter: int = 300

    def __post_init__(self) -> None:
        check_count("n_starts", self.n_starts, 1)
        check_choice("metric", self.metric, METRICS)
        check_count("max_iter", self.max_iter, 2)

    def describe(self) -> str:
        between = {"curve": "curves", "coefficients": "coefficients", "standardized": "standardised features"}
        return f"k-means (Euclidean distance between {between[self.metric]}, {self.n_starts} starts)"

    def search_description(self, k: int) -> Iterator[str]:
        yield "We kept the best of those starts, which came from k-means++."

    def _frame(self, features: Features, weights: Floats) -> Parameters:
        frame = frame_of(features.values, weights)
        return {"origin": frame.mean, "transform": to_metric(features, frame, self.metric)}

    def confuses(self, first: Features, second: Features, weights: Floats) -> bool:
        here, there = (_points(self._frame(each, weights), each) for each in (first, second))
        return same_distances(here, there, weights)

    def _start(self, points: Floats, weights: Floats, k: int, search: Search) -> Floats:
        """Centres ``[fit, cluster, coordinate]``: the best of the starts, or the means of ``search.labels``."""
        if search.labels is not None:
            members = indicators(search.labels, k).mT * weights[:, None]
            sizes = members.sum(axis=2, keepdims=True)
            return np.where(sizes > 0, members @ points / np.maximum(sizes, 1e-300), FAR)
        seen = Lloyd(points, search.start_weights(weights, k))
        starts = seen.iterate(seen.seed(search.picks(self.n_starts, k)), self.max_iter)
        best = np.argmax(starts.inertia <= starts.inertia.min(axis=1, keepdims=True) * (1 + 1e-10), axis=1)
        return starts.centres[np.arange(len(best)), best]

    def fit(self, features: Features, weights: Floats, k: int, search: Search) -> Parameters:
        frame = self._frame(features, weights)
        points = _points(frame, features)
        start = self._start(points, weights, k, search)
        # In a large sample, a few subjects on a boundary would keep moving for hundreds of passes.
        end = Lloyd(points, weights).iterate(start[:, None], self.max_iter, tolerance=1e-4)
        unconverged = end.moved[:, 0] > 1e-4 * weights.sum(axis=1)
        return frame | {"class_centre": end.centres[:, 0], "status": 1 * unconverged}

    def classify(self, parameters: Parameters, features: Features) -> Floats:
        points, centres = _points(parameters, features), parameters["class_centre"]
        labels = Lloyd(points, np.ones(points.shape[:2])).iterate(centres[:, None], 1).labels
        return indicators(labels[:, 0, : points.shape[1]].astype(int), centres.shape[1])
