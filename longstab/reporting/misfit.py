"""Whether the model fits, in one line."""

from __future__ import annotations

from longstab.api.misfit import FitCheck
from longstab.results.text import listed

MOST_REMEDIES = 2


def sentence(check: FitCheck, name_outcomes: bool = False) -> str:
    """What the model misses and what to try, or that it misses nothing large."""
    subject = "The curves miss" if check.only_level else "The model misses"
    if not check.misfits and check.only_level:
        return "The curves follow their members' values, as far as this sample shows."
    if not check.misfits:
        return "The residuals show no clear miss in the level, the spread, the tails or the serial pattern."
    misses = [f"the {each.aspect}{f' of {each.outcome}' * name_outcomes} ({each.detail})" for each in check.misfits]
    remedies = list(dict.fromkeys(each.remedy for each in check.misfits))[:MOST_REMEDIES]
    return f"{subject} {listed(misses)}. See ds.longstab.plot_fit(), and try {' or '.join(remedies)}."
