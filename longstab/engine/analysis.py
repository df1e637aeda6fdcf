"""An analysis: the data, and every choice that stays fixed over replicates."""

from __future__ import annotations

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from longstab._checks import check_count, check_number
from longstab._typing import Bools, Floats
from longstab.clustering import Clusterer, GrowthMixture
from longstab.clustering.base import MAX_K
from longstab.engine.follow_up import FollowUp
from longstab.engine.options import Options
from longstab.engine.outliers import find_outliers
from longstab.engine.settings import Settings
from longstab.engine.streams import Entropy
from longstab.families import Normal
from longstab.methods import Choice, Lineup, Method, as_clusterer
from longstab.methods.outcomes import decide_outcomes
from longstab.methods.weighting import Kinship, shared_weights
from longstab.models.errors import Errors
from longstab.panel import Panel
from longstab.parameters import Parameters
from longstab.representations import Data, Representation, Scale, as_representations, visits_of
from longstab.representations.adjusted import without_covariates
from longstab.representations.bspline import residual_sd
from longstab.representations.covariates import covariate_columns, covariate_formula
from longstab.representations.names import DEFAULT
from longstab.resampling import Protocol, make_protocol
from longstab.specs import Record

MAX_REPLICATES, MAX_LABELS = 100_000, 2 * 10**10


@dataclass(frozen=True, eq=False)
class Analysis:
    panel: Panel
    lineup: Lineup
    general: Choice  # The clusterer, before k has decided any of its structure.
    k: int
    protocol: Protocol
    representation_weights: list[float] | None = None
    outcome_weights: list[float] | None = None
    screen_outliers: bool = True
    family_reason: str | None = None

    @property
    def data(self) -> Data:
        return self.lineup.data

    @property
    def outlier(self) -> Bools:
        """The subjects that are kept out of all fitting, and still assigned."""
        return ~self.data[0].fitted

    @property
    def everyone(self) -> Floats:
        return self.lineup.everyone

    @cached_property
    def choice(self) -> Choice:
        return self.lineup.resolved(self.general, self.k)

    @property
    def clusterer(self) -> Clusterer:
        return self.choice.clusterer

    @cached_property
    def methods(self) -> dict[str, Method]:
        return self.lineup.methods(self.clusterer)

    def at(self, k: int) -> Analysis:
        """The analysis that the same options give with this k."""
        return replace(self, k=k).decided()

    def using(self, clusterer: Clusterer) -> Analysis:
        return replace(self, general=Choice(clusterer, None)).decided()

    def decided(self) -> Analysis:
        """Itself, once its choices are made: threads and workers must not each make them again."""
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
    def kinship(self) -> Kinship:
        return self.lineup.kinship(self.clusterer)

    @property
    def weights(self) -> Floats:
        """The representations' weights, which sum to 1."""
        given = self.representation_weights
        return np.divide(given, sum(given)) if given else shared_weights(self.methods, self.kinship.families)

    def settings(self, n_boot: int = 0, rng: Entropy = 0) -> Settings:
        return Settings(
            k=self.k,
            representations={name: Record.of(spec) for name, spec in self.lineup.representations.items()},
            clusterer=Record.of(self.clusterer),
            reason=self.choice.reason,
            covariates=self.lineup.covariates,
            families={visits.name: Record.of(visits.family) for visits in self.data if visits.family != Normal()},
            family_reason=self.family_reason,
            protocol=replace(self.protocol, given=None),
            duplicates=[family for family in self.kinship.families if len(family) > 1],
            near_duplicates=self.kinship.near,
            weights_given=self.representation_weights is not None,
            outcome_weights=self.outcome_weights,
            screen_outliers=self.screen_outliers,
            schema=self.panel.schema,
            unused_rows={reason: int(count) for reason, count in self.panel.unused_rows.items()},
            n_boot=n_boot,
            rng=rng,
        )

    def errors(self, name: str, parameters: Parameters) -> Errors | None:
        """The sampling distribution of a method's fit on all subjects, if it has a likelihood."""
        surface = self.methods[name].bind(self.data, self.everyone).surface(parameters)
        return surface.errors(self.panel.units, self.panel.strata) if surface else None

    def n_replicates(self, n_boot: int | None, default: int = 200) -> int:
        """As many as were asked for, or as the user's own draws, or else the default."""
        given = self.protocol.given
        if n_boot is None:
            n_boot = default if given is None else len(given)
        check_count("n_boot", n_boot, 1, MAX_REPLICATES)
        if given is not None and n_boot != len(given):
            raise ValueError(
                f"n_boot={n_boot}, but draws holds {len(given)} replicates. Give draws for all, and no n_boot."
            )
        if (size := int(n_boot) * self.panel.n_subjects * (len(self.methods) + 1)) > MAX_LABELS:
            raise ValueError(
                f"The labels and counts of {n_boot:,} replicates would take {size / 1e9:,.0f} GB, and the limit is "
                f"{MAX_LABELS / 1e9:.0f} GB. Lower n_boot, or use fewer subjects or representations."
            )
        return int(n_boot)

    def digest(self) -> str:
        """A fingerprint of the data, and of any draws that were given."""
        parts = [*_subject_hashes(self.panel), self.panel.groups, self.panel.strata, self.protocol.given]
        parts.append(self.panel.weights)
        parts += [
            pd.util.hash_pandas_object(c.covariates).values for c in self.panel.outcomes if c.covariates is not None
        ]
        return hashlib.sha256(b"|".join(b"" if part is None else part.tobytes() for part in parts)).hexdigest()


def _subject_hashes(panel: Panel) -> list[Any]:
    """For each outcome, a number per subject that is equal where trajectories are."""
    hashes = []
    for curves in panel.outcomes:
        rows = pd.util.hash_array(pd.util.hash_array(curves.time + 0.0) ^ (curves.y + 0.0).view(np.uint64))
        hashes.append(np.diff(np.append(np.uint64(0), np.cumsum(rows))[curves.offsets]))
    return hashes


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


def one_for_each(given: Any, names: Sequence[str], option: str, positive: bool = False) -> list[float] | None:
    """A mapping or a sequence of numbers, as a list in the order of `names`."""
    if given is None:
        return None
    values = [given] * len(names) if isinstance(given, Real | str) else list(given)
    if isinstance(given, Mapping | pd.Series):
        by_name = {str(name): value for name, value in given.items()}
        values = [by_name[name] for name in names] if set(by_name) == set(names) else []
    if len(values) != len(names):
        raise ValueError(f"{option} needs one number for each of {list(names)}, not {given!r}.")
    for value in values:
        check_number(f"Each of {option}", value)
    if not (all(values) if positive else any(values)):
        raise ValueError(f"{option} must be above zero, not {given!r}.")
    return [float(value) for value in values]


def columns_of(specs: Sequence[Representation | Clusterer]) -> list[str]:
    return list(dict.fromkeys(column for spec in specs for column in spec.columns))


def specify(data: object, options: Options, k: int, least_k: int = 2, default: Sequence[str] = DEFAULT) -> Analysis:
    """Check the options against the data, and make the choices that the full sample decides."""
    specs = {} if options.representations is None else as_representations(options.representations)
    named = as_clusterer(options.clusterer)
    design = {"groups": options.groups, "strata": options.strata, "weights": options.weights}
    covariates = covariate_formula(options.covariates, named.by_class if isinstance(named, GrowthMixture) else None)
    columns = [*covariate_columns(covariates, options.time), *columns_of([*specs.values(), named])]
    columns += [options.exposure] if options.exposure else []
    panel = options.panel(data, list(dict.fromkeys(columns)), named.traits, **design)
    specs = specs or as_representations("raw" if panel.schema.layout == "array" else default)
    outlier = find_outliers(panel) if options.screen_outliers else np.zeros(panel.n_subjects, bool)
    k, adds_noise = check_k(k, panel, outlier, least_k), options.noise is not None or options.resampling == "noise"
    families, clusterer, reason = decide_outcomes(
        panel, ~outlier, options.family, covariates, options.exposure, options.clusterer, specs.values(), adds_noise
    )
    outcomes = visits_of(panel, ~outlier, families)

    sds = one_for_each(options.noise, panel.schema.y, "noise")
    if sds is None and options.resampling == "noise":
        sds = [residual_sd(visits) for visits in without_covariates(outcomes, covariates)[0]]
    noise = tuple(sds) if sds else None
    protocol = make_protocol(panel, options.resampling, options.evaluate, options.fraction, noise, options.draws)
    given = one_for_each(options.representation_weights, list(specs), "representation_weights")
    shares = one_for_each(options.outcome_weights, panel.schema.y, "outcome_weights", positive=True)

    lineup = Lineup.of(outcomes, specs, shares, covariates)
    general = lineup.clusterer(clusterer)
    return Analysis(panel, lineup, general, k, protocol, given, shares, bool(options.screen_outliers), reason).decided()
