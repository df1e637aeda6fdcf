"""Monte Carlo p-values for gaps, corrected for having tried several representations."""

from __future__ import annotations

import numpy as np

from longstab._typing import Floats, Ints

LEVEL = 0.05
SHALLOW = 1.0  # A gap below this is no evidence, however rare, and should use up none of the level.


def p_values(observed: Floats, controls: Floats) -> Floats:
    """Single-step min-p adjusted p-values (Westfall and Young), one for each representation.

    ``observed[..., representation]`` is pooled with ``controls[panel, representation]``. Each gap is ranked within
    its representation, whose null distribution is its own, with equal ranks ordered by the gap itself and
    shallow gaps ranked after all others; a panel counts by its best-ranked gap. With b of the m controls at least as
    extreme, p = (b + 1)/(m + 1). The rule treats all m + 1 panels alike, so the least p-value is exact if the data
    come from the controls' population.
    """
    size = len(controls) + 1
    ordered = np.sort(controls, axis=0).T

    def exceeding(gaps: Floats) -> Ints:
        """How many controls reach each gap."""
        places = [np.searchsorted(own, gaps[..., column]) for column, own in enumerate(ordered)]
        return len(controls) - np.stack(places, axis=-1)

    def extremity(gaps: Floats, rank: Ints) -> Floats:
        """Lower is more extreme; the fraction only breaks ties."""
        return rank + size * (gaps < SHALLOW) + 1 / (2 + gaps)

    own = extremity(observed, exceeding(observed) + 1)
    others = extremity(controls, exceeding(controls) + (observed[..., None, :] >= controls)).min(axis=-1)
    return (1 + np.sum(others[..., None, :] <= own[..., None], axis=-1)) / size
