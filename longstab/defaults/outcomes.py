"""What the options leave open about the outcomes, and what must be refused because it does not combine."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from longstab._typing import Bools
from longstab.clustering import Clusterer
from longstab.defaults.clusterer import as_clusterer, is_auto
from longstab.defaults.family import FamilyOption, choose_families
from longstab.families import Family, Normal
from longstab.growth import GrowthMixture
from longstab.panel import Panel
from longstab.representations import Representation


class Outcomes(NamedTuple):
    families: list[Family]
    clusterer: object  # As it was given, or the growth mixture that the families and the noise call for.
    reason: str | None  # For whatever the data decided.


def _refuse_misfits(
    families: list[Family], clusterer: Clusterer, specs: Collection[Representation], adds_noise: bool
) -> None:
    on_rows = [family.name for family in families if not family.from_sums]
    if adds_noise and (unusual := [family.name for family in families if family != Normal()]):
        raise ValueError(f"Added noise is normal, in the outcome's units, so it does not suit family={unusual[0]!r}.")
    linked = [family.name for family in families if family.has_link]
    if linked and (centred := [spec for spec in specs if any(spec.reshapes)]):
        raise ValueError(
            f"The {centred[0].describe()} does not keep the values' level or size, so its curves could not be taken "
            f"back through the link of family={linked[0]!r}. Transform the column yourself, or leave one of them out."
        )
    if not isinstance(clusterer, GrowthMixture):
        if unlinked := [family.name for family in families if not (family.from_sums or family.has_link)]:
            raise ValueError(
                f"family={unlinked[0]!r} is a model of the visits and has no link, so it would change nothing for the "
                f"{clusterer.describe()}. Use clusterer='growth', or leave family out."
            )
    elif on_rows and (option := clusterer.needs_normal):
        raise ValueError(
            f"{option} needs a normal or skewed outcome, not family={on_rows[0]!r}. Leave one of them out."
        )
    elif on_rows and (reshaped := [spec for spec in specs if not spec.keeps_values]):
        raise ValueError(
            f"family={on_rows[0]!r} models the values as they are, on a basis in time, and the "
            f"{reshaped[0].describe()} does not. Leave that representation out, or use family='normal'."
        )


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
    """The families. "auto" never overrides an option, so it chooses among the models that the others allow."""
    model = GrowthMixture(residual="auto") if is_auto(clusterer) else as_clusterer(clusterer)
    automatic = isinstance(model, GrowthMixture) and not adds_noise and all(spec.keeps_values for spec in specs)
    on_rows = isinstance(model, GrowthMixture) and not model.needs_normal
    panel = panel if fitted.all() else panel.take(np.flatnonzero(fitted))
    found = choose_families(panel, family, covariates, exposure, automatic, on_rows)
    families = [each.family for each in found]

    own_noise = False
    if isinstance(model, GrowthMixture) and model.residual == "auto" and all(each.from_sums for each in families):
        own_noise = any(each.own_noise for each in found)
        model = replace(model, residual="subject") if own_noise else model
    reasons = [each.reason for each in found] + [each.own_noise for each in found if own_noise]
    is_plain = not own_noise and all(each == Normal() for each in families)
    if is_auto(clusterer) and not all(spec.keeps_values for spec in specs) and all(each.from_sums for each in families):
        is_plain = True  # The link alone serves, with whichever clusterer suits these representations.
    _refuse_misfits(families, model, specs, adds_noise)
    return Outcomes(families, clusterer if is_plain else model, ", and ".join(filter(None, reasons)) or None)
