"""How far label vectors agree, from their cross-tabulations."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from longstab._typing import Bools, Floats, Ints
from longstab.kernels.jit import kernel
from longstab.parameters import FAILED

MAX_LABEL = np.iinfo(np.int8).max


def as_rows(labels: Ints) -> Ints:
    """Labels in the one layout that kernels take, a vector to a row; no copy if they already have it."""
    labels = np.asarray(labels)
    return np.require(labels, np.int8, ["C", "W"]).reshape(-1, labels.shape[-1])


def n_clusters(*labelings: Ints, k: int | None = None) -> int:
    """k, or else the largest label plus 1. It refuses labels out of range, since kernels check no bounds."""
    low, high = min(np.min(a) for a in labelings), max(np.max(a) for a in labelings)
    limit = MAX_LABEL if k is None else k - 1
    if low < 0 or high > limit:
        raise ValueError(f"Labels must run from 0 to {limit}, but these run from {low} to {high}. Renumber them.")
    return int(high) + 1 if k is None else k


def _mask(evaluated: Bools | None, n: int) -> Ints:
    return np.ones((1, n), np.int8) if evaluated is None else as_rows(np.asarray(evaluated, bool).view(np.int8))


@kernel
def _tabulate(first: Ints, second: Ints, mask: Ints, tables: Ints) -> None:
    """Add to ``tables[row, first label, second label]``. The others are ``[row or fewer, subject]``, and repeat."""
    for r in range(len(tables)):
        a, b, counted = r % len(first), r % len(second), r % len(mask)
        for i in range(first.shape[1]):
            tables[r, np.uint8(first[a, i]), np.uint8(second[b, i])] += mask[counted, i]


def cross_tabulate(labels: Ints, reference: Ints, evaluated: Bools | None = None, k: int | None = None) -> Ints:
    """Counts (..., reference cluster, cluster) of labels (..., subject) against one reference, or one for each."""
    k = n_clusters(labels, reference, k=k)
    shape = np.shape(labels)
    for other in (reference,) if evaluated is None else (reference, evaluated):
        if np.shape(other) != shape[-np.ndim(other) :]:
            raise ValueError(f"Labels of shape {shape} do not go with an array of shape {np.shape(other)}.")
    tables = np.zeros((*shape[:-1], k, k), np.int64)
    _tabulate(as_rows(reference), as_rows(labels), _mask(evaluated, shape[-1]), tables.reshape(-1, k, k))
    return tables


def _pair_counts(tables: Ints) -> tuple[Floats, Floats, Floats, Floats]:
    """Ordered pairs that are together in both partitions, the first only, the second only, and neither."""
    rows, columns = np.einsum("...ab->...a", tables), np.einsum("...ab->...b", tables)
    n, squares = np.einsum("...a->...", rows), np.einsum("...ab,...ab->...", tables, tables)
    first, second = (np.einsum("...a,...a->...", sizes, sizes) - squares for sizes in (rows, columns))
    return (squares - n) * 1.0, first * 1.0, second * 1.0, (n * n - squares - first - second) * 1.0


def ari_of(tables: Ints) -> Floats:
    """Adjusted Rand indices of cross-tabulations; NaN for one with fewer than two subjects."""
    both, first, second, neither = _pair_counts(tables)
    scale = (both + first) * (first + neither) + (both + second) * (second + neither)
    with np.errstate(invalid="ignore"):
        index = np.where(first + second == 0, 1.0, 2 * (both * neither - first * second) / scale)
    return np.where(both + first + second + neither > 0, index, np.nan)


def jaccard_of(tables: Ints) -> Floats:
    """Each reference cluster's best Jaccard index in cross-tabulations; NaN for an empty one."""
    rows, columns = np.einsum("...ab->...a", tables), np.einsum("...ab->...b", tables)
    union = rows[..., None] + columns[..., None, :] - tables
    return np.where(rows > 0, (tables / np.maximum(union, 1)).max(axis=-1), np.nan)


def adjusted_rand(labels: Ints, reference: Ints, evaluated: Bools | None = None) -> Floats:
    """The adjusted Rand index of each label vector (..., subject) against the reference.

    Examples
    --------
    >>> adjusted_rand([[1, 1, 0, 0], [0, 1, 0, 1]], [0, 0, 1, 1])
    array([ 1. , -0.5])
    """
    return ari_of(cross_tabulate(labels, reference, evaluated))


def jaccard(labels: Ints, reference: Ints, evaluated: Bools | None = None, k: int | None = None) -> Floats:
    """Each reference cluster's best Jaccard index (..., cluster) with a cluster of each label vector.

    Examples
    --------
    >>> jaccard([[1, 1, 1, 1, 0]], [0, 0, 0, 1, 1])
    array([[0.75, 0.5 ]])
    """
    return jaccard_of(cross_tabulate(labels, reference, evaluated, k))


def disagreement(labels: Ints, reference: Ints) -> Floats:
    """The share of pairs that are together in one partition and apart in the other: one minus the Rand index."""
    both, first, second, neither = _pair_counts(cross_tabulate(labels, reference))
    return (first + second) / (both + first + second + neither)


@kernel
def _tally(labels: Ints, mask: Ints, votes: Ints) -> None:
    """Add to ``votes[subject, cluster]`` from ``labels[replicate, subject]``, where ``mask[replicate or 1]`` is 1."""
    for b in range(len(labels)):
        counted = b % len(mask)
        for i in range(labels.shape[1]):
            votes[i, np.uint8(labels[b, i])] += mask[counted, i]


def label_frequency(labels: Ints, k: int, evaluated: Bools | None = None) -> Floats:
    """The share (subject, cluster) of aligned replicates with each label; NaN for a subject never evaluated."""
    rows = as_rows(labels)
    votes = np.zeros((rows.shape[1], n_clusters(labels, k=k)), np.int32)
    _tally(rows, _mask(evaluated if evaluated is None else np.broadcast_to(evaluated, rows.shape), len(votes)), votes)
    with np.errstate(invalid="ignore"):
        return votes / np.einsum("ic->i", votes)[:, None]


class Scores(NamedTuple):
    ari: Floats  # replicate, ...
    jaccard: Floats  # replicate, ..., cluster: NaN for one that is empty in the reference

    def mean(self) -> Scores:
        """The means over the replicates that evaluate anyone; NaN, without a warning, if none does."""
        with np.errstate(invalid="ignore"):
            return Scores(*(np.nansum(values, axis=0) / np.isfinite(values).sum(axis=0) for values in self))


def score(labels: Ints, status: Ints, reference: Ints, evaluated: Bools | None, k: int) -> Scores:
    """Score ``labels[replicate, ..., subject]`` against the reference partition.

    A failed fit scores 0. It has everyone in one cluster, which would otherwise agree well with the largest.
    """
    tables, worked = cross_tabulate(labels, reference, evaluated, k), status != FAILED
    return Scores(ari_of(tables) * worked, jaccard_of(tables) * worked[..., None])
