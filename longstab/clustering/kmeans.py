"""k-means."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from longstab._checks import check_choice, check_count
from longstab._typing import Floats, Ints
from longstab.clustering.base import Clusterer, Partitions, indicators
from longstab.clustering.geometry import METRICS, frame_of, same_distances, to_metric
from longstab.kernels.lloyd import lloyd, seed
from longstab.kernels.samples import gather
from longstab.models.search import picks, start_weights
from longstab.representations import Features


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

    def _space(self, features: Features, weights: Floats) -> Floats:
        frame = frame_of(features.values, weights)
        return frame.deviations @ to_metric(features, frame, self.metric)

    def confuses(self, first: Features, second: Features, weights: Floats) -> bool:
        return same_distances(self._space(first, weights), self._space(second, weights), weights)

    def fit(self, features: Features, weights: Floats, k: int, seeds: Ints, thorough: bool = False) -> Partitions:
        space = self._space(features, weights)
        sample = gather(space, start_weights(weights, k, seeds, thorough))
        starts = lloyd(sample, seed(sample, picks(seeds, self.n_starts, k)), self.max_iter)
        best = np.argmax(starts.inertia <= starts.inertia.min(axis=1, keepdims=True) * (1 + 1e-10), axis=1)
        # In a large sample, a few subjects on a boundary would keep moving for hundreds of passes.
        centres = starts.centres[np.arange(len(best)), best, None]
        end = lloyd(gather(space, weights), centres, self.max_iter, patience=1e-4)
        labels = lloyd(gather(space, weights, everyone=True), end.centres, 1).labels.reshape(len(weights), -1)
        unconverged = end.moved[:, 0] > 1e-4 * weights.sum(axis=1)
        return Partitions.of(
            features, weights, indicators(labels[:, : weights.shape[1]].astype(int), k), 1 * unconverged
        )
