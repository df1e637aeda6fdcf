"""Whether the model fits, in one line."""

from __future__ import annotations

from longstab.api.misfit import FitCheck
from longstab.results.text import listed

MOST_REMEDIES = 2


def sentence(check: FitCheck, name_outcomes: bool = False) -> str:
    """What the model misses and what to try, or that it misses nothing large."""
    if not check.misfits:
        judged = listed([f"the {aspect}" for aspect in check.aspects]).replace(" and ", " or ")
        return f"The residuals show no clear miss in {judged}."
    misses = [f"the {each.aspect}{f' of {each.outcome}' * name_outcomes} ({each.detail})" for each in check.misfits]
    remedies = list(dict.fromkeys(each.remedy for each in check.misfits))[:MOST_REMEDIES]
    return f"The model misses {listed(misses)}. See ds.longstab.plot_fit(), and try {' or '.join(remedies)}."
