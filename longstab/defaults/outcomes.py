"""What the options leave open about the outcomes, and what must be refused because it does not combine."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from longstab._typing import Bools
from longstab.clustering import Clusterer
from longstab.defaults.clusterer import as_clusterer, is_auto
from longstab.defaults.comparison import Comparison
from longstab.defaults.family import FamilyChoice, FamilyOption, FamilySearch, Limits, asked_families
from longstab.defaults.variances import VarianceChoice, choose_variances
from longstab.families import Family, Normal
from longstab.growth import GrowthMixture
from longstab.panel import Panel
from longstab.representations import Representation, Scale, Visits, visits_of


class Outcomes(NamedTuple):
    families: list[Family]
    clusterer: object  # As it was given, or the growth mixture that the families and the noise call for.
    reason: str | None  # For whatever the data decided.
    runners_up: list[str]  # The families and options that came close.


def _refuse_conflicts(
    families: list[Family], clusterer: Clusterer, specs: Collection[Representation], adds_noise: bool
) -> None:
    on_rows = [family.name for family in families if not family.from_sums]
    if adds_noise and (unusual := [family.name for family in families if not family.is_plain]):
        raise ValueError(f"Added noise is normal, in the outcome's units, so it does not suit family={unusual[0]!r}.")
    linked = [family.name for family in families if family.has_link]
    if linked and (centred := [spec for spec in specs if any(spec.reshapes)]):
        raise ValueError(
            f"The {centred[0].describe()} does not keep the values' level or size, so its curves could not be taken "
            f"back through the link of family={linked[0]!r}. Transform the column yourself, or leave one of them out."
        )
    if not clusterer.models_visits:
        if unlinked := [family.name for family in families if not (family.from_sums or family.has_link)]:
            raise ValueError(
                f"family={unlinked[0]!r} is a model of the visits and has no link, so it would change nothing for the "
                f"{clusterer.describe()}. Use clusterer='growth', or leave family out."
            )
    elif on_rows and (option := clusterer.needs_normal):
        raise ValueError(
            f"{option} needs a normal or skewed outcome without a floor or ceiling, not family={on_rows[0]!r}. Leave "
            "the option out, or give family='normal' to take the values as they are."
        )
    elif on_rows and (reshaped := [spec for spec in specs if not spec.keeps_values]):
        raise ValueError(
            f"family={on_rows[0]!r} models the values as they are, on a basis in time, and the "
            f"{reshaped[0].describe()} does not. Leave that representation out, or use family='normal'."
        )


def _family(
    asked: str | Family, visits: Visits, comparison: Comparison, limits: Limits, is_automatic: bool
) -> FamilyChoice:
    """For one outcome."""
    if asked == "normal" or (asked == "auto" and not is_automatic):
        return FamilyChoice(Normal())
    search = FamilySearch.of(visits.curves, comparison, limits)
    if asked == "auto":
        return search.best()
    family = asked if isinstance(asked, Family) else search.named(asked).with_exposure(limits.exposure)
    family.at_rows(visits.curves).check(visits.curves.y, visits.name)
    return FamilyChoice(family)


def _with_variances(
    comparison: Comparison, families: list[Family], model: GrowthMixture, keeps_noise: bool
) -> VarianceChoice:
    """Only families that are normal on some scale have a choice."""
    if keeps_noise and model.residual == "auto":
        model = replace(model, residual="shared")
    if "auto" in (model.residual, model.covariance) and all(family.from_sums for family in families):
        return choose_variances(comparison, families, model)
    return VarianceChoice(model, [], [])


def decide_outcomes(
    panel: Panel,
    fitted: Bools,
    family: FamilyOption,
    covariates: str | None,
    exposure: str | None,
    clusterer: object,
    specs: Collection[Representation],
    adds_noise: bool,
) -> Outcomes:
    """The families, and a growth mixture's variances. "auto" chooses among the models that the other options allow."""
    model = GrowthMixture(covariance="auto", residual="auto") if is_auto(clusterer) else as_clusterer(clusterer)
    asked = asked_families(family, panel.schema.y)
    panel = panel if fitted.all() else panel.take(np.flatnonzero(fitted))
    comparison, data = Comparison.of(panel, covariates, model.by_class_formula), visits_of(panel)
    models_values = model.models_visits and all(spec.keeps_values for spec in specs)

    found = []
    for outcome, visits in enumerate(data):
        Scale.of(visits)  # It refuses units in which nothing could be computed.
        has_level = all(spec.has_level(visits) for spec in specs)
        limits = Limits(exposure, has_level, rows=not model.needs_normal, heavy_tails=len(data) == 1)
        alone = comparison.of_outcome(outcome)
        found.append(_family(asked[outcome], visits, alone, limits, models_values and not adds_noise))
    families = [each.family for each in found]
    if exposure and all(each.with_exposure(None) == each for each in families):
        raise ValueError(
            f"exposure={exposure!r} is the time at risk for a count, and no outcome is modelled as one. Give counts "
            "from 0 and family='poisson', 'negative_binomial' or 'zip', or leave it out."
        )
    _refuse_conflicts(families, model, specs, adds_noise)

    reasons = [each.reason for each in found if each.reason]
    whose = [f"{visits.name} as " if len(data) > 1 else "" for visits in data]
    runners_up = [name + each.runner_up.describe() for name, each in zip(whose, found, strict=True) if each.runner_up]
    is_plain = all(each.is_plain for each in families)
    if isinstance(model, GrowthMixture) and models_values:
        keeps_noise = adds_noise or all(name == "normal" for name in asked)
        model, own_reasons, others = _with_variances(comparison, families, model, keeps_noise)
        reasons, runners_up, is_plain = reasons + own_reasons, runners_up + others, is_plain and not own_reasons
    elif all(each.from_sums for each in families):
        is_plain = True  # The link alone serves, with whichever clusterer suits these representations.
    chosen = clusterer if is_plain and is_auto(clusterer) else model
    return Outcomes(families, chosen, ", and ".join(reasons) or None, runners_up)
