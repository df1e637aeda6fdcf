"""Whether the model fits, in one line."""

from __future__ import annotations

from longstab.api.misfit import FitCheck, Remedy
from longstab.reporting.document import Audience
from longstab.results.text import listed

MOST_SAID = 2  # The gravest misses. The figure shows all.
_IN_GENERAL = {
    "family": "another family",
    "representation": "a more flexible representation",
    "random": "more random effects",
}


def sentence(check: FitCheck, audience: Audience, name_outcomes: bool = False) -> str:
    """What the model misses and what to try, or that it misses nothing large."""
    if not check.misfits:
        *others, last = (f"the {aspect}" for aspect in check.aspects)
        return f"The residuals show no clear miss in {' or '.join(filter(None, [', '.join(others), last]))}."
    gravest, n_more = check.misfits[:MOST_SAID], len(check.misfits[MOST_SAID:])
    misses = [f"the {each.aspect}{f' of {each.outcome}' * name_outcomes} ({each.detail})" for each in gravest]
    remedies = " or ".join(dict.fromkeys(_remedy(each.remedy, audience) for each in gravest))
    more = f", and shows {n_more} smaller miss{'es' * (n_more > 1)}" if n_more else ""
    see = "" if audience.has_tables else f"See {audience.typed('ds.longstab.plot_fit()', 'the report')}. "
    advice = "" if audience.is_public else f" {see}Try {remedies}."
    return f"The model misses {listed(misses)}{more}.{advice}"


def _remedy(remedy: Remedy, audience: Audience) -> str:
    option, value = remedy
    if not value:
        return _IN_GENERAL[option]
    python = f"{option}={value!r}"
    return audience.typed(python if option == "family" else f"GrowthMixture({python})", f"--{option} {value}")
