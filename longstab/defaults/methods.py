"""The methods of an analysis, with the choices that the full sample decides."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from typing import NamedTuple

import numpy as np

from longstab._typing import Bools, Floats
from longstab.clustering.base import Clusterer, View
from longstab.clustering.geometry import canonical_correlations
from longstab.clustering.method import Method
from longstab.defaults.clusterer import choose
from longstab.representations import Data, Encoding, Features, Regressors, Representation
from longstab.representations.adjusted import encoding_of
from longstab.representations.span import Span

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


class Choice(NamedTuple):
    """The clusterer for one k, and the reasons for whatever the data decided of it."""

    clusterer: Clusterer
    reason: str | None


class FittedCurves(NamedTuple):
    """The subjects under one representation. A subject's fitted curve is ``mean_curve + features @ feature_curves``."""

    features: Floats  # subject, feature
    feature_names: tuple[str, ...]
    penalised: Bools  # subject: its visits do not determine its features
    mean_curve: Floats  # outcome, grid: NaN where features stand for no curve
    feature_curves: Floats  # feature, outcome, grid


@dataclass(frozen=True, eq=False)
class MethodSet:
    """Representations that have learnt from the full sample."""

    data: Data
    representations: dict[str, Representation]  # With the choices that they made filled in.
    encodings: dict[str, Encoding]
    covariates: str | None = None  # The formula for which all are adjusted.

    @classmethod
    def of(
        cls,
        data: Data,
        specs: Mapping[str, Representation],
        shares: Sequence[float] | None = None,
        covariates: str | None = None,
    ) -> MethodSet:
        encodings = {name: encoding_of(spec, data, shares, covariates) for name, spec in specs.items()}
        resolved = {name: spec.resolve(encodings[name].encoders) for name, spec in specs.items()}
        return cls(data, resolved, encodings, covariates)

    def without(self, names: Collection[str]) -> MethodSet:
        kept = [name for name in self.encodings if name not in names]
        return MethodSet(
            self.data, {n: self.representations[n] for n in kept}, {n: self.encodings[n] for n in kept}, self.covariates
        )

    @property
    def everyone(self) -> Floats:
        """The weights of the fit on all subjects, as a batch of one."""
        return self.data[0].weights[None]

    @cached_property
    def features(self) -> dict[str, Features]:
        """On the full sample."""
        return {name: encoding.features(self.data, self.everyone) for name, encoding in self.encodings.items()}

    def __getstate__(self) -> dict[str, object]:
        return {name: value for name, value in vars(self).items() if name != "features"}

    def clusterer(self, given: object) -> Choice:
        """What the user's `clusterer` stands for, whatever k is."""
        compared = all(spec.keeps_values for spec in self.representations.values())  # See `decide_outcomes`.
        clusterer, reason = choose(given, list(self.encodings.values()), self.data, self.everyone, compared)
        return Choice(clusterer.learn(self.data), reason)

    def resolved(self, general: Choice, k: int) -> Choice:
        """The same with its structure for this k."""
        clusterer, detail = general.clusterer.resolve(list(self.features.values()), self.everyone, k)
        return Choice(clusterer, "; ".join(filter(None, [general.reason, detail])) or None)

    def methods(self, clusterer: Clusterer) -> dict[str, Method]:
        return {name: Method(encoding, clusterer) for name, encoding in self.encodings.items()}

    def fitted_as(self, clusterer: Clusterer) -> dict[str, str]:
        """For each representation, the first that shows this clusterer the same numbers in every draw."""
        methods, first = self.methods(clusterer), dict[str, str]()
        for name, method in methods.items():
            first[name] = next((other for other in first if self._same_sums(methods[other], method)), name)
        return first

    def _same_sums(self, *methods: Method) -> bool:
        """A model of the visits sees only its basis, and no draw changes a span."""
        spans = [each.input.bases if isinstance(each.input, Regressors) else (None,) for each in methods]
        if not all(isinstance(span, Span) for own in spans for span in own):
            return False
        if len({tuple(tuple(span.degree) for span in own if span) for own in spans}) > 1:
            return False
        here, there = (each.bind(self.data, self.everyone).view.sums for each in methods)
        return all(a.shape == b.shape and np.allclose(a, b, 1e-12, 1e-12) for a, b in zip(here, there, strict=True))

    def duplicates(self, clusterer: Clusterer) -> Duplicates:
        views = {
            name: self.features[name] if method.input is method.encoding else method.bind(self.data, self.everyone).view
            for name, method in self.methods(clusterer).items()
        }
        alike = families(views, clusterer, self.everyone)
        return Duplicates(alike, near_duplicates(self.features, alike, self.everyone))

    def portrait(self, name: str) -> FittedCurves:
        features, penalised = self.features[name], self.encodings[name].penalised(self.data)
        curves = features.coefficient_curves
        return FittedCurves(features.coefficients[0], features.names, penalised, curves.origin[0], curves.axes[0])
