"""The choices that the data decide, each made once on the full sample: the family, the clusterer and the methods."""

from longstab.defaults.clusterer import as_clusterer
from longstab.defaults.methods import Choice, MethodSet

__all__ = ["Choice", "MethodSet", "as_clusterer"]
