"""An analysis: the data, one clusterer, and every choice that stays fixed over replicates."""

from __future__ import annotations

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from longstab._checks import check_count
from longstab._typing import Bools, Floats, Ints
from longstab.clustering import Clusterer
from longstab.clustering.base import MAX_K
from longstab.clustering.given import Given
from longstab.clustering.method import BoundMethod, Method
from longstab.defaults import Choice, MethodSet
from longstab.defaults.methods import Duplicates, shared_weights
from longstab.engine.settings import Settings
from longstab.growth.continuum import Continuum, continuum_model
from longstab.mixture.standard_errors import SamplingDistribution
from longstab.panel import Curves, Panel
from longstab.parameters import Parameters
from longstab.representations import Data, Scale
from longstab.resampling import streams
from longstab.resampling.draws import Protocol
from longstab.resampling.streams import Entropy
from longstab.specs import Record

MAX_REPLICATES, MAX_LABELS = 100_000, 2 * 10**10


@dataclass(frozen=True, eq=False)
class FollowUp:
    """For one outcome, the grid points that enclose each subject's visits.

    A class has a curve only over the times at which its members were seen. Beyond them a fit merely extrapolates.
    """

    subjects: Ints  # Those with a visit.
    first: Ints
    last: Ints
    n_points: int
    complete: bool  # Every subject spans the grid.

    @classmethod
    def of(cls, curves: Curves, grid: Floats) -> FollowUp:
        subjects = np.flatnonzero(curves.n_visits)
        ends = curves.time[np.stack([curves.offsets[subjects], curves.offsets[subjects + 1] - 1])]
        # Rounded, or the units of time would decide on which side of a grid point a visit falls.
        first, last = np.interp(ends, grid, np.arange(len(grid))).round(6)
        first, last = np.floor(first).astype(int), np.ceil(last).astype(int)
        complete = np.count_nonzero(last - first == len(grid) - 1) == curves.n_subjects
        return cls(subjects, first, last, len(grid), bool(complete))

    def covered(self, labels: Ints, weights: Floats, k: int) -> Bools:
        """``[fit, cluster, grid]``: whether a point lies between the first and last visit of the drawn members."""
        shape = len(labels), k, self.n_points
        if self.complete:
            return np.ones(shape, bool)
        cells = (np.arange(len(labels))[:, None] * k + labels[:, self.subjects]) * self.n_points
        drawn = weights[:, self.subjects].ravel()
        entering, leaving = (
            np.bincount((cells + end).ravel(), drawn, np.prod(shape)).reshape(shape) for end in (self.first, self.last)
        )
        return (entering.cumsum(axis=2) > 0) & (leaving[..., ::-1].cumsum(axis=2)[..., ::-1] > 0)


@dataclass(frozen=True, eq=False)
class Analysis:
    """One clusterer on every representation of a panel, with k and the resampling protocol."""

    panel: Panel
    method_set: MethodSet
    general: Choice  # The clusterer, before k has decided any of its structure.
    k: int
    protocol: Protocol
    representation_weights: list[float] | None = None
    outcome_weights: list[float] | None = None
    screen_outliers: bool = True
    family_reason: str | None = None
    partition: Analysis | None = None  # One that the user brought, which the replicates are then held against.
    runners_up: Sequence[str] = ()  # The families and options that came close to the chosen ones.

    @property
    def data(self) -> Data:
        return self.method_set.data

    @property
    def outlier(self) -> Bools:
        """The subjects that are kept out of all fitting, and still assigned."""
        return ~self.data[0].fitted

    @property
    def everyone(self) -> Floats:
        """``[1, subject]``: the weights of the fit on all subjects. Outliers have 0."""
        return self.method_set.everyone

    @cached_property
    def choice(self) -> Choice:
        return self.method_set.resolved(self.general, self.k)

    @property
    def clusterer(self) -> Clusterer:
        return self.choice.clusterer

    @cached_property
    def methods(self) -> dict[str, Method]:
        return self.method_set.methods(self.clusterer)

    @cached_property
    def fitted_as(self) -> dict[str, str]:
        """For each representation, the first one that poses the same problem. Its fits stand for both."""
        return self.method_set.fitted_as(self.clusterer)

    @property
    def described(self) -> Analysis:
        """The analysis whose clusters a result describes."""
        return self.partition or self

    @property
    def given(self) -> Given | None:
        return self.described.clusterer if isinstance(self.described.clusterer, Given) else None

    def at(self, k: int) -> Analysis:
        """The analysis that the same options give with this k."""
        return replace(self, k=k).decided()

    def only(self, name: str) -> Analysis:
        """The same clusterer on one of the representations."""
        others = set(self.methods) - {name}
        return (
            replace(self, method_set=self.method_set.without(others), general=self.choice).decided() if others else self
        )

    def using(self, clusterer: Clusterer) -> Analysis:
        return replace(self, general=Choice(clusterer, None)).decided()

    def decided(self) -> Analysis:
        """Fill the cached choices now, so that threads and workers do not each make them again."""
        assert self.fitted_as
        assert self.methods
        return self

    @cached_property
    def grid(self) -> Floats:
        """``[outcome, point]``: the times at which curves are reported."""
        return np.array([Scale.of(visits).grid for visits in self.data])

    @cached_property
    def follow_up(self) -> list[FollowUp]:
        return [FollowUp.of(curves, grid) for curves, grid in zip(self.panel.outcomes, self.grid, strict=True)]

    @cached_property
    def duplicates(self) -> Duplicates:
        return self.method_set.duplicates(self.clusterer)

    @property
    def weights(self) -> Floats:
        """The representations' weights, which sum to 1."""
        given = self.representation_weights
        return np.divide(given, sum(given)) if given else shared_weights(self.methods, self.duplicates.families)

    def settings(self, n_boot: int = 0, rng: Entropy = 0, poor_curves: Sequence[str] = ()) -> Settings:
        return Settings(
            k=self.k,
            representations={name: Record.of(spec) for name, spec in self.method_set.representations.items()},
            clusterer=Record.of(self.clusterer),
            reason=self.choice.reason,
            covariates=self.method_set.covariates,
            families={visits.name: Record.of(visits.family) for visits in self.data if not visits.family.is_plain},
            family_reason=self.family_reason,
            runners_up=list(self.runners_up),
            poor_curves=list(poor_curves),
            protocol=replace(self.protocol, given=None),
            duplicates=[family for family in self.duplicates.families if len(family) > 1],
            near_duplicates=self.duplicates.near,
            weights_given=self.representation_weights is not None,
            outcome_weights=self.outcome_weights,
            screen_outliers=self.screen_outliers,
            schema=self.panel.schema,
            unused_rows={reason: int(count) for reason, count in self.panel.unused_rows.items()},
            n_boot=n_boot,
            rng=rng,
            given_labels=list(self.given.names) if self.given else None,
        )

    def errors(self, name: str, parameters: Parameters) -> SamplingDistribution | None:
        """The sampling distribution of a method's fit on all subjects, if it `has_errors`."""
        if not self.methods[name].has_errors(parameters):
            return None
        likelihood = self.methods[name].bind(self.data, self.everyone).likelihood(parameters)
        return likelihood.errors(self.panel.units, self.panel.strata) if likelihood else None

    def n_replicates(self, n_boot: int | None, default: int = 200, n_clusterers: int = 1) -> int:
        """As many as were asked for, or as the user's own draws, or else the default."""
        given = self.protocol.given
        if n_boot is None:
            n_boot = default if given is None else len(given)
        check_count("n_boot", n_boot, 1, MAX_REPLICATES)
        if given is not None and n_boot != len(given):
            raise ValueError(
                f"n_boot={n_boot}, but draws holds {len(given)} replicates. Give draws for all, and no n_boot."
            )
        if (size := int(n_boot) * self.panel.n_subjects * (n_clusterers * len(self.methods) + 1)) > MAX_LABELS:
            raise ValueError(
                f"The labels and counts of {n_boot:,} replicates would take {size / 1e9:,.0f} GB, and the limit is "
                f"{MAX_LABELS / 1e9:.0f} GB. Lower n_boot, or use fewer subjects or methods."
            )
        return int(n_boot)

    def digest(self) -> str:
        """A fingerprint of the data, and of any draws or labels that were given."""
        parts = [*_subject_hashes(self.panel), self.panel.groups, self.panel.strata, self.protocol.given]
        parts += [self.panel.weights, *([self.given.labels] if self.given else [])]
        parts += [
            pd.util.hash_pandas_object(c.covariates).values for c in self.panel.outcomes if c.covariates is not None
        ]
        return hashlib.sha256(b"|".join(b"" if part is None else part.tobytes() for part in parts)).hexdigest()


def _subject_hashes(panel: Panel) -> list[Any]:
    """For each outcome, a number per subject that is equal where trajectories are."""
    return [curves.hashes(curves.y[None])[0] for curves in panel.outcomes]


def check_k(k: Any, panel: Panel, outlier: Bools, least: int = 2) -> int:
    """k as an int, if the fitted subjects have that many distinct trajectories."""
    check_count("k, the number of clusters,", k, least, MAX_K)
    hashes = sum((2 * number + 1) * part for number, part in enumerate(_subject_hashes(panel)))
    if k > (distinct := len(pd.unique(np.asarray(hashes)[~outlier]))):
        screened = f", leaving aside {outlier.sum()} with gross outliers" if outlier.any() else ""
        raise ValueError(
            f"k={k} is more than the {distinct} distinct trajectories among the {panel.n_subjects} subjects{screened}. "
            "Lower k, or check that id names the subject."
        )
    return int(k)


def with_basis(analysis: Analysis) -> list[str]:
    """The representations that a continuum can be fitted on."""
    return [name for name, encoding in analysis.method_set.encodings.items() if encoding.regressors]


def bound_continuum(analysis: Analysis, name: str) -> BoundMethod:
    """The model in which classes and continua compete, on one representation of all subjects."""
    method = Method(analysis.method_set.encodings[name], continuum_model(analysis.clusterer, analysis.data))
    return method.bind(analysis.data, analysis.everyone)


def fit_continuum(analysis: Analysis, name: str, seed: streams.Entropy) -> Continuum:
    return Continuum.of(bound_continuum(analysis, name), streams.seeds(seed, streams.REFERENCE, [0]))
