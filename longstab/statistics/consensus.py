"""One partition to stand for all replicates and representations."""

from __future__ import annotations

import numpy as np

from longstab._typing import Floats, Ints
from longstab.kernels.jit import kernel
from longstab.statistics.agreement import as_rows, cross_tabulate

MAX_STEPS = 30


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
