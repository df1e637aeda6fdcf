"""Renumber clusters by optimal matching, and find one partition to stand for many.

Ties are broken by the order in which clusters first appear among the subjects, so the outcome depends on the
partitions alone and never on how they were numbered. Aligning twice changes nothing.
"""

from __future__ import annotations

from itertools import permutations

import numpy as np

from longstab._typing import Floats, Ints
from longstab.kernels.jit import kernel
from longstab.statistics.agreement import as_rows, cross_tabulate

# Up to here, trying every matching on all tables at once is quicker than solving them one by one.
ENUMERATED = 4

MAX_STEPS = 30


@kernel
def _first_members(labels: Ints, first: Ints) -> None:
    """Lower ``first``, which starts at the number of subjects, to the position of each cluster's first member."""
    for r in range(len(labels)):
        missing = first.shape[1]
        for i in range(labels.shape[1]):
            if i < first[r, labels[r, i]]:
                first[r, labels[r, i]] = i
                missing -= 1
                if missing == 0:
                    break


@kernel
def _renumber(labels: Ints, new: Ints) -> None:
    for r in range(len(labels)):
        for i in range(labels.shape[1]):
            labels[r, i] = new[r, np.uint8(labels[r, i])]


def _by_appearance(labels: Ints, k: int) -> Ints:
    """For each row of ``labels[row, subject]``, the clusters' numbers in the order of their first members."""
    first = np.full((len(labels), k), labels.shape[1], np.int64)
    _first_members(labels, first)
    return np.argsort(first, axis=1, kind="stable")


def _best_columns(tables: Ints) -> Ints:
    """For each row of each table, its column in a matching with the greatest total."""
    k = tables.shape[-1]
    if k <= ENUMERATED:
        matchings = np.array(list(permutations(range(k))))
        return matchings[np.argmax(sum(tables[:, row, matchings[:, row]] for row in range(k)), axis=1)]
    from scipy.optimize import linear_sum_assignment

    return np.array([linear_sum_assignment(table, maximize=True)[1] for table in tables])


def _match(labels: Ints, reference: Ints, tables: Ints) -> Ints:
    """Renumber ``labels[row, subject]`` in place, to maximise the overlap in `tables`. Returns the former numbers."""
    k, each = tables.shape[-1], np.arange(len(labels))[:, None]
    rows, columns = _by_appearance(as_rows(reference), k)[0], _by_appearance(labels, k)
    old = np.empty_like(columns)
    old[:, rows] = columns[each, _best_columns(tables[each[..., None], rows[:, None], columns[:, None]])]
    # Empty clusters can differ in their curves or shares: they keep their order.
    empty = np.einsum("rab->rb", tables) == 0
    old[empty[each, old]] = np.nonzero(empty)[1]
    _renumber(labels, np.argsort(old, axis=1))
    return old


def align(labels: Ints, reference: Ints, k: int) -> Ints:
    """Renumber labels (replicate, subject) in place, to agree with the reference on as many subjects as possible.

    Returns the former number (replicate, cluster) of each cluster.

    Examples
    --------
    >>> labels = np.array([[1, 1, 0, 1]])
    >>> align(labels, np.array([0, 0, 1, 1]), k=2), labels
    (array([[1, 0]]), array([[0, 0, 1, 0]]))
    """
    tables, rows = cross_tabulate(labels, reference, k=k), as_rows(labels)
    old = _match(rows, reference, tables)
    if not np.may_share_memory(rows, labels):
        labels[...] = rows
    return old


def align_references(references: Ints, k: int) -> Ints:
    """Renumber partitions (representation, subject) in place, each to agree with all those before it.

    Matching against the first alone would leave two like partitions at odds where the first is unrelated to both.
    Returns the former number (representation, cluster) of each cluster.
    """
    old = np.tile(np.arange(k), (len(references), 1))
    for m in range(1, len(references)):
        overlap = cross_tabulate(references[:m], references[m], k=k).sum(axis=0).T
        row = as_rows(references[m])
        old[m] = _match(row, references[0], overlap[None])[0]
        references[m] = row[0]
    return old


@kernel
def _add_products(labels: Ints, centres: Floats, closeness: Floats) -> None:
    """Add each subject's inner product with each centre (labeling, cluster, label) to ``closeness``."""
    for r in range(len(labels)):
        for c in range(len(closeness)):
            for i in range(labels.shape[1]):
                closeness[c, i] += centres[r, c, np.uint8(labels[r, i])]


def consensus(labels: Ints, weights: Floats, starts: Ints, k: int) -> Ints:
    """Kernel k-means on the mean co-clustering C̄, from the best of the partitions ``starts`` (start, subject).

    C̄ is the inner product of the subjects' indicator-coded labels (representation, replicate, subject), so a step
    needs only their cross-tabulations with the present partition.
    """

    def centres(partition: Ints) -> tuple[Floats, Floats, Ints]:
        """The clusters' mean indicators, the squared norms of those, and the clusters' sizes."""
        sizes = np.bincount(partition, minlength=k)
        means = cross_tabulate(labels, partition, k=k) / np.maximum(sizes, 1)[:, None]
        return means, np.einsum("m,mbcl,mbcl->c", weights, means, means), sizes

    partition = max(starts, key=lambda start: np.dot(*centres(start)[1:]))
    for _ in range(MAX_STEPS):
        means, norms, sizes = centres(partition)
        closeness = np.repeat(np.where(sizes > 0, -norms / 2, -np.inf)[:, None], len(partition), axis=1)
        _add_products(as_rows(labels), (weights[:, None, None, None] * means).reshape(-1, k, k), closeness)
        previous, partition = partition, closeness.argmax(axis=0)
        if np.array_equal(previous, partition):
            break
    return partition.astype(np.int8)
