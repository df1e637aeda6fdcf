"""The one scorer: how well refits agree with the fit on all subjects."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from longstab._typing import Bools, Floats, Ints
from longstab.parameters import FAILED
from longstab.statistics.agreement import ari_of, cross_tabulate, jaccard_of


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
