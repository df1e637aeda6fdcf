"""Whether every two clusters are set apart, by the gap of `longstab.controls` against its two hardest continua.

The continua are drawn as scores and not as visits, which is quick and needs only the result. So this is a screen, and
`longstab.controls` is the test.
"""

from __future__ import annotations

from collections.abc import Iterator
from itertools import combinations

import numpy as np

from longstab._typing import Floats, Ints
from longstab.auxiliary.scores import cut_axes, principal
from longstab.null_models.curved import Curved
from longstab.null_models.gap import density_gaps
from longstab.null_models.shapes import Flat, Shape, leading
from longstab.statistics.sequential import SHALLOW

N_CONTROLS = 49  # Beating them all has the level 2 %: below 5 %, since every representation gets a try.
MOST_SUBJECTS, MOST_FOR_CURVE = 2000, 500


def has_gap(scores: Floats, labels: Ints, rng: np.random.Generator) -> bool:
    """``scores`` are components of the curves, at their own sizes."""
    order = rng.permutation(len(labels))
    pairs = [order[np.isin(labels[order], two)][:MOST_SUBJECTS] for two in combinations(np.unique(labels), 2)]
    pairs.sort(
        key=lambda pair: pair.tolist()
    )  # So that the clusters' numbers do not decide which controls a pair meets.
    return bool(pairs) and all(_apart(scores[pair], 1 * (labels[pair] == labels[pair[0]]), rng) for pair in pairs)


def _apart(scores: Floats, side: Ints, rng: np.random.Generator) -> bool:
    """The gap along the clusters' own discriminant must be deeper than any that is found in a control."""
    axis = cut_axes(scores, side, 2)
    if not axis.size or (gap := density_gaps(axis[None], 2).gap.item()) < SHALLOW:
        return False
    white = principal(scores)
    sizes = np.linalg.norm(white.T @ scores, axis=1)
    controls = (shape(lambda: rng.standard_normal((N_CONTROLS, *white.shape))) for shape in _continua(white))
    return all(gap > density_gaps(sizes * drawn, 2).gap.max() for drawn in controls)


def _continua(white: Floats) -> Iterator[Shape]:
    yield Flat(np.eye(white.shape[1], 1))
    if curved := Curved.fit(leading(white[:MOST_FOR_CURVE]), None):
        yield curved
