"""Representations that are one to the clusterer share one weight."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from longstab._typing import Floats
from longstab.clustering.base import Clusterer, View
from longstab.clustering.geometry import canonical_correlations
from longstab.representations import Features

NEARLY = 0.99  # The least canonical correlation between near-duplicates, which are named but not merged.


@dataclass(frozen=True)
class Duplicates:
    families: list[list[str]]
    near: list[list[str]]


def shared_weights(names: Collection[str], families: Iterable[list[str]]) -> Floats:
    """One share for each family and for each other name, summing to 1."""
    size = {name: len(family) for family in families for name in family}
    weights = np.array([1 / size.get(name, 1) for name in names])
    return weights / weights.sum()


def families(views: Mapping[str, View], clusterer: Clusterer, weights: Floats) -> list[list[str]]:
    """The representations, in sets that are one to the clusterer."""
    found: list[list[str]] = []
    for name, own in views.items():
        same = (f for f in found if all(clusterer.confuses(views[other], own, weights) for other in f))
        if family := next(same, None):
            family.append(name)
        else:
            found.append([name])
    return found


def near_duplicates(features: Mapping[str, Features], alike: list[list[str]], weights: Floats) -> list[list[str]]:
    near = []
    for a, b in combinations(features, 2):
        if len(features[a].names) == len(features[b].names) and not any({a, b} <= set(family) for family in alike):
            correlations, *ranks = canonical_correlations(features[a].values, features[b].values, weights)
            if ranks[0] == ranks[1] and (correlations > NEARLY).all():
                near.append([a, b])
    return near
