"""Methods and their fits: all that the engine knows of representations and clusterers."""

from longstab.methods.choice import as_clusterer
from longstab.methods.lineup import Choice, Lineup
from longstab.methods.method import Bound, Fit, Method
from longstab.models.search import Search

__all__ = ["Bound", "Choice", "Fit", "Lineup", "Method", "Search", "as_clusterer"]
