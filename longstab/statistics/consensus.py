"""One partition to stand for all replicates and representations."""

from __future__ import annotations

import numpy as np

from longstab._typing import Floats, Ints
from longstab.statistics.agreement import cross_tabulate

MAX_STEPS = 30


def consensus(labels: Ints, weights: Floats, starts: Ints, k: int) -> Ints:
    """Kernel k-means on the mean co-clustering C̄, from the best of the partitions ``starts`` (start, subject).

    C̄ is the inner product of the subjects' indicator-coded labels (representation, replicate, subject), so a step
    needs only their cross-tabulations with the present partition.
    """

    def centres(partition: Ints) -> tuple[Floats, Floats, Ints]:
        sizes = np.bincount(partition, minlength=k)
        means = cross_tabulate(labels, partition, k=k) / np.maximum(sizes, 1)[:, None]
        return means, np.einsum("m,mbcl,mbcl->c", weights, means, means), sizes

    partition = max(starts, key=lambda start: np.dot(*centres(start)[1:]))
    for _ in range(MAX_STEPS):
        means, norms, sizes = centres(partition)
        closeness = np.tile(np.where(sizes > 0, -norms / 2, -np.inf), (len(partition), 1))
        for m, b in np.ndindex(labels.shape[:2]):
            closeness += (weights[m] * means[m, b].T).take(labels[m, b], axis=0)
        previous, partition = partition, closeness.argmax(axis=1)
        if np.array_equal(previous, partition):
            break
    return partition.astype(np.int8)
