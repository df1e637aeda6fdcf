"""Ways to partition subjects. Each is a frozen `Clusterer` that fits a batch of weighted samples."""

from longstab.clustering.base import Clusterer, Mixture
from longstab.clustering.estimator import Estimator
from longstab.clustering.function import Function
from longstab.clustering.gaussian import GaussianMixture
from longstab.clustering.kmeans import KMeans

__all__ = ["Clusterer", "Estimator", "Function", "GaussianMixture", "KMeans", "Mixture"]
