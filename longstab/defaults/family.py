"""Each outcome's family: list those that its support allows, and compare them by BIC.

Candidates are compared on one measure. Each value stands for an interval as wide as the step between values, so a
density counts as that width times itself, beside the probabilities of counts, grades and piles.
"""

from __future__ import annotations

import math
from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from longstab._checks import check_choice
from longstab.defaults.comparison import RANDOM_LINE, Comparison, Score
from longstab.defaults.link import LinkSearch
from longstab.families import (
    FAMILIES,
    Binomial,
    Censored,
    Family,
    NegativeBinomial,
    Normal,
    Ordinal,
    Poisson,
    Student,
    Successes,
    TwoPart,
    ZeroInflated,
)
from longstab.families.support import Support, informative
from longstab.growth import GrowthMixture
from longstab.panel import Curves
from longstab.panel.columns import listed, shown

FamilyOption = str | Mapping[Hashable, str | Family]

FEW_VALUES = 8  # With no more than these, an outcome is no measurement.
MOST_GRADES = 30
FEWEST_FOR_LINK = 4
LARGE_PILE = 0.02  # Of the values.


class FamilyChoice(NamedTuple):
    family: Family
    reason: str | None = None  # If the data decided against the plain normal family.
    runner_up: Family | None = None  # If it came close.


class Limits(NamedTuple):
    """What the user's other options leave open."""

    exposure: str | None = None
    links: bool = True  # Every curve has a level, which a link's origin needs.
    rows: bool = True  # The model can go through the rows, as all families need that are not normal on some scale.
    heavy_tails: bool = True


def asked_families(given: FamilyOption, outcomes: tuple[str, ...]) -> list[str | Family]:
    """What ``family=`` asks for, by outcome."""
    by_outcome = {str(name): each for name, each in given.items()} if isinstance(given, Mapping) else {}
    if unknown := [name for name in by_outcome if name not in outcomes]:
        raise ValueError(f"family names {shown(unknown[0])}, which is not among the outcomes {listed(outcomes)}.")
    names = [by_outcome.get(name, "auto") if isinstance(given, Mapping) else given for name in outcomes]
    names = [name.strip().lower() if isinstance(name, str) else name for name in names]
    for name in names:
        if not isinstance(name, Family):
            check_choice("family", name, ("auto", *FAMILIES))
    return names


@dataclass(frozen=True, eq=False)
class FamilySearch:
    """For one outcome."""

    curves: Curves  # Of all fitted subjects,
    comparison: Comparison  # and of those on whom candidates are compared.
    support: Support
    limits: Limits

    @classmethod
    def of(cls, curves: Curves, comparison: Comparison, limits: Limits) -> FamilySearch:
        rows = informative(comparison.panel.outcomes[0])
        return cls(curves, comparison if rows.all() else comparison.of_rows(rows), Support.of(curves), limits)

    @property
    def name(self) -> str:
        return self.comparison.panel.schema.y[0]

    def named(self, name: str) -> Family:
        """The family that the user asked for, with its link fitted if it has one to fit."""
        kind = FAMILIES[name]
        if not kind.n_learnt:
            return kind.of(self.curves, self.name)
        if self.support.n_values <= FEWEST_FOR_LINK:
            raise ValueError(f"{shown(self.name)} has too few values to fit a link to. Leave family={name!r} out.")
        search = LinkSearch(self.comparison, self.support)
        links = search.censored() if self.support.piled >= LARGE_PILE and self.limits.rows else search.plain()
        return next(link for link in links if link.name == name)

    def _counts(self) -> list[Family]:
        kinds = [Poisson, NegativeBinomial] + [ZeroInflated] * (self.support.floor == 0)
        return [kind(self.limits.exposure) for kind in kinds]

    def _measurements(self) -> Iterator[Family]:
        search = LinkSearch(self.comparison, self.support)
        tries_links = self.limits.links and search.is_promising
        yield Normal()
        # A link can stretch the scale at a large pile, until its density there stands for more than certainty.
        if tries_links and self.support.piled < LARGE_PILE:
            yield from search.plain()
        if self.support.piled:
            yield self.support.censor(Censored(None, None))
            yield from search.censored() if tries_links else ()
        if self.support.floor == 0 and not self.support.is_count:
            # Where zeros go with large amounts, one curve cannot stand for both, and the class means come out wrong.
            two_part = TwoPart.of(self.curves, self.name)
            yield from [two_part] if two_part.direction < 0 else []

    def candidates(self) -> list[Family]:
        """From plain to rich."""
        support = self.support
        if support.is_count and self.limits.exposure:
            return self._counts()
        if support.n_values == 2:
            return [Binomial.of(self.curves, self.name)]
        counts = self._counts() if support.is_count else []
        if counts and support.top_repeats:
            counts.append(Successes(int(support.greatest)))
        has_grades = support.repeats and support.n_values <= MOST_GRADES
        grades: list[Family] = [Ordinal.of(self.curves, self.name)] if has_grades else []
        if support.n_values <= FEW_VALUES:
            return grades + counts or [Normal()]
        normal, *others = self._measurements()
        # Whole numbers that reach zero are more likely counts, and others rounded measurements.
        return [normal, *counts, *others, *grades] if support.least == 0 else [normal, *others, *counts, *grades]

    def _noise(self, family: Family) -> tuple[GrowthMixture, Score]:
        """Subjects who stay at a large pile would seem to have no noise, so then all have the same."""
        if self.support.piled >= LARGE_PILE:
            return RANDOM_LINE, self.comparison.score([family], RANDOM_LINE)
        return self.comparison.best_noise([family], RANDOM_LINE)

    def _bic(self, family: Family) -> float:
        n_densities = np.count_nonzero(~family.is_atom(self.comparison.panel.outcomes[0].y))
        return self._noise(family)[1].bic - 2 * n_densities * math.log(self.support.step)

    def _has_uneven_noise(self) -> bool:
        return self._noise(Normal())[0].noise_model == "subject"

    def best(self) -> FamilyChoice:
        """What "auto" stands for."""
        support = self.support
        if support.n_values < 2:
            return FamilyChoice(Normal())
        candidates = self.candidates()
        # An option may rule out a model for measurements. It never turns states, grades or piles into measurements.
        if not self.limits.rows and support.n_values > FEW_VALUES and support.piled < LARGE_PILE:
            candidates = [family for family in candidates if family.from_sums]
        elif self.limits.rows and self.limits.heavy_tails and candidates[0].is_plain and self._has_uneven_noise():
            candidates.append(Student())  # Stray values make some subjects look noisier than others.
        if len(candidates) == 1:
            count = "two" if support.n_values == 2 else support.n_values
            reason = None if candidates[0].is_plain else f"{self.name} takes {count} values"
            return FamilyChoice(candidates[0], reason)
        best, runner_up = self.comparison.plainest({family: self._bic(family) for family in candidates})
        reason = f"it is the plainest that fits, of {len(candidates)} models that the values of {self.name} allow"
        return FamilyChoice(best, None if best.is_plain else reason, runner_up)
