"""Monte Carlo p-values for gaps, corrected for having tried several representations."""

from __future__ import annotations

import numpy as np

from longstab._typing import Floats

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
    if observed.ndim > 1:
        return np.array([p_values(panel, controls) for panel in observed])
    pool = np.vstack([observed, controls])
    at_least = len(pool) - np.stack([np.searchsorted(np.sort(gaps), gaps) for gaps in pool.T], axis=1)
    # Lower is more extreme; the fraction only breaks ties.
    extremity = at_least + len(pool) * (pool < SHALLOW) + 1 / (2 + pool)
    return (1 + (extremity[1:].min(axis=1) <= extremity[0][:, None]).sum(axis=1)) / len(pool)
