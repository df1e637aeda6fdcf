"""From the user's data and options to an analysis for each clusterer."""

from __future__ import annotations

from collections.abc import Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from longstab._checks import check_count, check_number
from longstab._typing import Bools
from longstab.clustering import Clusterer
from longstab.clustering.given import Given
from longstab.defaults import Choice, MethodSet, as_clusterer
from longstab.defaults.clusterer import ALL, is_auto, named_clusterers, suited
from longstab.defaults.family import FamilyOption
from longstab.defaults.outcomes import decide_outcomes
from longstab.engine.analysis import Analysis, check_k
from longstab.engine.given_labels import given_partition
from longstab.engine.options import Options
from longstab.engine.outliers import find_outliers
from longstab.families import FAMILIES, Family, Normal, Successes
from longstab.panel import Panel
from longstab.representations import Data, Representation, as_representations, visits_of
from longstab.representations.adjusted import without_covariates
from longstab.representations.bspline import residual_sd
from longstab.representations.covariates import covariate_columns, covariate_formula
from longstab.representations.names import DEFAULT
from longstab.resampling.draws import Protocol, make_protocol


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


def _covariates(options: Options, *clusterers: Clusterer) -> str | None:
    formula = covariate_formula(options.covariates)
    for each in clusterers:
        formula = covariate_formula(formula, each.by_class_formula)
    return formula


def _with_trials(family: FamilyOption, trials: int | str, outcomes: Sequence[str]) -> FamilyOption:
    """With successes out of `trials` for the outcomes that are named binomial, or for a lone one that is left open."""
    if not isinstance(trials, str):
        check_count("trials", trials, 1)
        trials = int(trials)
    given: dict[Hashable, str | Family] = dict.fromkeys(outcomes, "auto" if isinstance(family, Mapping) else family)
    if isinstance(family, Mapping):
        given |= {str(outcome): name for outcome, name in family.items()}
    meant = ("binomial", "auto") if len(outcomes) == 1 else ("binomial",)
    binomial = [outcome for outcome, name in given.items() if str(name).strip().lower() in meant]
    if not binomial:
        raise ValueError(
            f"trials={trials!r} is the number of trials for a binomial outcome, and no outcome is modelled as one. "
            f"Give family={{{outcomes[0]!r}: 'binomial'}} for the outcome that counts successes, or leave it out."
        )
    return {**given, **dict.fromkeys(binomial, Successes(trials))}


def _links_alone(family: FamilyOption) -> FamilyOption:
    """Without the families that have no link, and so mean something only to a model of the visits."""
    if isinstance(family, Mapping):
        return {outcome: str(_links_alone(str(name))) for outcome, name in family.items()}
    kind = FAMILIES.get(str(family).strip().lower())
    return "normal" if kind and not kind.has_link else family


@dataclass(frozen=True, eq=False)
class Preparation:
    """What all clusterers of a run share. Those that take the outcomes in the same way share one `MethodSet` too."""

    data: object  # As the user gave them.
    options: Options
    panel: Panel
    specs: dict[str, Representation]
    outlier: Bools
    k: int
    partition: Given | None = None  # If the user brought one.
    _method_sets: list[MethodSet] = field(default_factory=list)

    @classmethod
    def of(
        cls,
        data: object,
        options: Options,
        k: int | None,
        labels: object = None,
        least_k: int = 2,
        default: Sequence[str] = DEFAULT,
    ) -> Preparation:
        """Read the data, and check the options against them."""
        if k is None and labels is None:
            raise ValueError("Give k, the number of clusters. longstab.select_k helps to choose it.")
        specs = {} if options.representations is None else as_representations(options.representations)
        # Whichever clusterers "all" will stand for, they need no columns.
        named = [as_clusterer(each) for each in named_clusterers(options.clusterer, ["gmm"]).values()]
        if not specs and (wanted := [name for each in named if (name := each.default_representation)]):
            specs = as_representations(wanted[0])
        columns = covariate_columns(_covariates(options, *named), options.time)
        columns = [*columns, *columns_of([*specs.values(), *named]), *([options.exposure] if options.exposure else [])]
        columns += [options.trials] if isinstance(options.trials, str) else []
        traits = [trait for each in named for trait in each.traits]
        design = {"groups": options.groups, "strata": options.strata, "weights": options.weights}
        panel = options.panel(data, list(dict.fromkeys(columns)), list(dict.fromkeys(traits)), **design)
        partition = None
        if labels is not None:
            panel, partition = given_partition(labels, data, panel, k)
            k = len(partition.names)
        specs = specs or as_representations("raw" if panel.schema.layout == "array" else default)
        outlier = find_outliers(panel) if options.screen_outliers else np.zeros(panel.n_subjects, bool)
        return cls(data, options, panel, specs, outlier, check_k(k, panel, outlier, least_k), partition)

    @property
    def suited(self) -> list[str]:
        """The clusterers that "all" stands for."""
        return suited(self.specs.values(), bool(self.options.exposure) and self.options.family == "auto")

    @property
    def clusterers(self) -> dict[str, object]:
        return named_clusterers(self.options.clusterer, self.suited)

    @cached_property
    def shares(self) -> list[float] | None:
        return one_for_each(self.options.outcome_weights, self.panel.schema.y, "outcome_weights", positive=True)

    @cached_property
    def _plain(self) -> Data:
        return visits_of(self.panel, ~self.outlier)

    @cached_property
    def protocol(self) -> Protocol:
        options = self.options
        sds = one_for_each(options.noise, self.panel.schema.y, "noise")
        if sds is None and options.resampling == "noise":
            covariates = _covariates(options, *map(as_clusterer, self.clusterers.values()))
            sds = [residual_sd(visits) for visits in without_covariates(self._plain, covariates)[0]]
        noise = tuple(sds) if sds else None
        return make_protocol(self.panel, options.resampling, options.evaluate, options.fraction, noise, options.draws)

    def method_set(
        self, families: Sequence[Family] = (), covariates: str | None = None, only: Collection[str] = ()
    ) -> MethodSet:
        """All representations or `only` some, learnt from outcomes of these families. The default is normal."""
        families = list(families) or [Normal()] * len(self.panel.outcomes)
        covariates, others = covariates or _covariates(self.options), set(self.specs) - set(only or self.specs)
        for made in self._method_sets:
            if made.covariates == covariates and [visits.family for visits in made.data] == families:
                return made.without(others) if others else made
        is_plain = all(family.is_plain for family in families)
        data = self._plain if is_plain else visits_of(self.panel, ~self.outlier, families)
        method_set = MethodSet.of(
            data, {n: s for n, s in self.specs.items() if n not in others}, self.shares, covariates
        )
        self._method_sets.extend([] if others else [method_set])
        return method_set

    def analysis(self, given: object, beside_a_model: bool = False) -> Analysis:
        """Make the choices that the full sample decides for one clusterer.

        Beside a growth mixture, another clusterer passes over a family that it cannot use. Alone, it refuses that.
        """
        options, named = self.options, as_clusterer(given).reading(self.data, self.panel)
        covariates, adds_noise = _covariates(options, named), options.noise is not None or options.resampling == "noise"
        family = _links_alone(options.family) if beside_a_model and not _takes_any_family(given) else options.family
        family = family if options.trials is None else _with_trials(family, options.trials, self.panel.schema.y)
        asked = given if is_auto(given) else named
        families, clusterer, reason, runners_up = decide_outcomes(
            self.panel, ~self.outlier, family, covariates, options.exposure, asked, self.specs.values(), adds_noise
        )
        protocol = self.protocol
        weights = one_for_each(options.representation_weights, list(self.specs), "representation_weights")
        method_set = self.method_set(families, covariates)
        return Analysis(
            self.panel,
            method_set,
            method_set.clusterer(clusterer),
            self.k,
            protocol,
            weights,
            self.shares,
            bool(options.screen_outliers),
            reason,
            self._described,
            runners_up,
        ).decided()

    def analyses(self) -> dict[str, Analysis]:
        """For each clusterer that the user named, the analysis that it would have alone."""
        has_model = any(map(_takes_any_family, self.clusterers.values()))
        return {name: self.analysis(given, has_model) for name, given in self.clusterers.items()}

    @cached_property
    def _described(self) -> Analysis | None:
        """The user's partition as an analysis, on the values as they are."""
        if self.partition is None:
            return None
        return Analysis(self.panel, self.method_set(), Choice(self.partition, None), self.k, self.protocol).decided()


def _takes_any_family(given: object) -> bool:
    return is_auto(given) or as_clusterer(given).models_visits


def specify(data: object, options: Options, k: int, least_k: int = 2, default: Sequence[str] = DEFAULT) -> Analysis:
    """The analysis for a call that takes one clusterer."""
    if len(named := named_clusterers(options.clusterer, ALL)) > 1:
        raise ValueError(
            f"Only longstab.stability and longstab.study compare several clusterers. Call this once for each of "
            f"{list(named)}."
        )
    (analysis,) = Preparation.of(data, options, k, None, least_k, default).analyses().values()
    return analysis
