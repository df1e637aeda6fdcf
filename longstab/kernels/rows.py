"""Subjects' rows side by side in blocks, for the kinds of noise that sufficient statistics cannot describe."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from longstab._typing import Floats, Ints
from longstab.kernels.jit import inlined
from longstab.kernels.simd import LANES, lanes

# Where these stand in a laid-out visit, counted from the design's p columns.
VALUE, TAG, SPARE, SEEN = range(4)


class RowBlocks(NamedTuple):
    """It lays out one fit's rows at a time. Each block is as long as its longest subject, which keeps memory linear."""

    design: Floats  # fit or 1, row, column
    values: Floats  # fit or 1, row
    tags: Floats  # row: whatever else the model needs to know of it
    extents: Floats  # fit or 1, block, 2, lane: each subject's first row, and its number of rows
    bounds: Ints  # fit or 1, block + 1: where each block begins in `visits`
    visits: Floats  # visit of each block, column + 4, lane: Z, y, the tag, scratch space, and 1 where there is a visit
    loaded: Ints  # 1: the sample whose rows these are


def row_blocks(design: Floats, values: Floats, tags: Floats, extents: Floats) -> RowBlocks:
    lengths = extents[:, :, 1].max(axis=2).astype(int)
    bounds = np.pad(lengths.cumsum(axis=1), ((0, 0), (1, 0)))
    return RowBlocks(design, values, tags, extents, bounds, lanes(bounds.max(), design.shape[2] + 4), np.full(1, -1))


@inlined
def of_block(rows: RowBlocks, fit: int, block: int) -> slice:
    """The block's part of ``rows.visits``."""
    bounds = rows.bounds[fit % len(rows.bounds)]
    return slice(bounds[block], bounds[block + 1])


@inlined
def load(rows: RowBlocks, fit: int) -> None:
    """Lay out this fit's rows, unless they are there already."""
    sample = fit % max(len(rows.design), len(rows.values), len(rows.extents))
    if rows.loaded[0] == sample:
        return
    design, values = rows.design[sample % len(rows.design)], rows.values[sample % len(rows.values)]
    extents, p = rows.extents[sample % len(rows.extents)], design.shape[1]
    for block in range(len(extents)):
        visits = rows.visits[of_block(rows, sample, block)]
        for lane in range(LANES):
            for visit in range(len(visits)):
                row, seen = int(extents[block, 0, lane]) + visit, visit < extents[block, 1, lane]
                for i in range(p):
                    visits[visit, i, lane] = design[row, i] if seen else 0.0
                visits[visit, p + VALUE, lane] = values[row] if seen else 0.0
                visits[visit, p + TAG, lane] = rows.tags[row] if seen else 0.0
                visits[visit, p + SEEN, lane] = seen
    rows.loaded[0] = sample
