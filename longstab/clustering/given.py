"""A partition that was made elsewhere, in the place of a clusterer."""

from __future__ import annotations

from dataclasses import dataclass, field

from longstab._typing import Floats, Ints
from longstab.clustering.base import Clusterer, indicators
from longstab.mixture.search import Search
from longstab.parameters import Parameters
from longstab.representations import Features


@dataclass(frozen=True)
class Given(Clusterer):
    """Every fit has the same members, so its curves are their means. It has no rule for other subjects."""

    name = "given"
    retraces = True
    labels: Ints = field(repr=False, compare=False)  # subject
    names: tuple[str, ...]  # cluster: what the user calls it

    def fit(self, features: Features, weights: Floats, k: int, search: Search) -> Parameters:
        return {"membership": indicators(self.labels, k)[None].repeat(len(weights), axis=0)}
