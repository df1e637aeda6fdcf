"""Monte Carlo errors of the variance terms, and an unbiased estimate of instability from few refits."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from longstab._typing import Bools, Floats, Ints
from longstab.statistics.agreement import disagreement, n_clusters
from longstab.statistics.factors import Factors
from longstab.statistics.pairs import Packed, PairDesign, dominates, pack_flags

N_SPLITS = 16
MAX_SUBJECTS = 20_000
MIN_PAIRS = 2_400
MIN_PARTNERS = 4


def standard_errors(
    labels: Ints, weights: Floats, evaluated: Bools | None = None, clusterer_weights: Floats | None = None
) -> Floats:
    """Monte Carlo standard errors of the `means` and then the `dominant` shares of `decompose`, on a sample of pairs.

    The halves of a random split of the replicates are independent runs, so a quarter of their squared difference
    estimates the variance of the whole run. Unlike a jackknife, that holds for a share beyond a threshold too.
    """
    factors, (n_replicates, n) = Factors.of(labels.shape[:-2], weights, clusterer_weights), labels.shape[-2:]
    labels, n_figures = labels.reshape(-1, n_replicates, n), 2 * len(factors.terms) - 1
    if n_replicates < 4:
        return np.full(n_figures, np.nan)
    size = min(n, MAX_SUBJECTS)
    design = PairDesign.circle(n, size, min(max(MIN_PAIRS // size, MIN_PARTNERS), size - 1))
    packed = Packed.of(labels, n_clusters(labels), design.subjects, evaluated)
    alternate = np.tile(np.arange(n_replicates)[:, None] % 2 == 0, N_SPLITS)
    splits = pack_flags(np.random.default_rng(0).permuted(alternate, axis=0))
    half_size = None if packed.n_replicates is None else -(-n_replicates // 2)

    totals = np.zeros((N_SPLITS, 2, n_figures + 1))
    for tile in design.tiles():
        together, counts = packed.together(tile), packed.evaluations(tile)
        for split, sums in zip(splits.T, totals, strict=True):
            half = replace(packed, seen=packed.seen & split[:, None], n_replicates=half_size)
            some, of = half.together(tile), half.evaluations(tile)
            for side, (top, bottom) in zip(sums, ((some, of), (together - some, counts - of)), strict=True):
                terms = factors.split(top / np.maximum(bottom, 1.0))
                dominant = [np.count_nonzero(dominates(terms[0], term)) for term in terms[1:]]
                side += *terms.sum(axis=(1, 2)), *dominant, np.count_nonzero(bottom)
    with np.errstate(invalid="ignore"):
        means = totals[..., :-1] / totals[..., -1:]
    return np.sqrt(np.mean((means[:, 0] - means[:, 1]) ** 2, axis=0)) / 2


def instability(labels: Ints) -> float:
    """An unbiased estimate of the mean of C (1 − C) from a few refits (refit, subject).

    Two independent refits disagree on a pair with probability 2 C (1 − C). Time grows with the square of the refits.

    Examples
    --------
    >>> instability(np.array([[0, 0, 1, 1], [0, 0, 0, 1]]))
    0.25
    """
    if len(labels) < 2:
        return np.nan
    # Restarts mostly agree, and equal rows need one comparison between them all.
    rows = [row.tobytes() for row in labels]
    distinct, repeats = np.unique([rows.index(row) for row in rows], return_counts=True)
    total = sum(
        repeats[r] * (repeats[:r] @ disagreement(labels[distinct[:r]], labels[distinct[r]]))
        for r in range(1, len(distinct))
    )
    return float(total / (len(labels) * (len(labels) - 1)))
