"""What a run hands to the statistics, with clusters numbered as each fit left them."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from longstab._typing import Bools, Floats, Ints
from longstab.clustering.method import Fit
from longstab.defaults.methods import FittedCurves
from longstab.engine.settings import Settings
from longstab.growth.event.findings import EventFindings
from longstab.panel.model import Panel
from longstab.parameters import FAILED, Layout, Parameters
from longstab.representations import Encoding

# A replicate with more parameters than this, as of a mixture on hundreds of raw values, keeps only its labels. Its
# parameters are found again from those when they are needed.
MOST_KEPT = 50_000


class StoredFit(NamedTuple):
    """A fit that can be stored, and can assign new subjects without the old ones."""

    encoding: Encoding
    parameters: Parameters

    @classmethod
    def of(cls, fit: Fit) -> StoredFit | None:
        """None for a fit that holds objects of an outside library."""
        kept = cls(fit.method.encoding, fit.parameters)
        return kept if kept.is_numbers else None

    @property
    def is_numbers(self) -> bool:
        return all(values.dtype != object for values in self.parameters.values())


def rows_of(fit: Fit) -> Floats:
    """A batch's parameters as ``[fit, number]``, with no numbers if they are not kept."""
    layout, size = Layout.of(fit.parameters), len(fit.status)
    return layout.pack(fit.parameters, size) if StoredFit.of(fit) and layout.size <= MOST_KEPT else np.empty((size, 0))


def side_by_side(rows: Sequence[Floats], width: int = 0) -> Floats:
    """Stack arrays whose last axes differ in length, padded with NaN."""
    stacked = np.full((len(rows), *rows[0].shape[:-1], max(width, *(each.shape[-1] for each in rows))), np.nan)
    for target, each in zip(stacked, rows, strict=True):
        target[..., : each.shape[-1]] = each
    return stacked


@dataclass(frozen=True, eq=False)
class Reference:
    """One method, fitted on all subjects. Clusters are numbered by decreasing size."""

    labels: Ints  # subject
    status: int
    portrait: FittedCurves
    class_curves: Floats  # cluster, outcome, grid (NaN outside the class's follow-up)
    class_shares: Floats  # cluster
    posterior: Floats | None  # subject, cluster
    log_likelihood: float  # NaN without a likelihood
    n_parameters: float
    kept: StoredFit | None = None
    event: EventFindings | None = None


class Rival(NamedTuple):
    """Another clusterer's one fit on all subjects."""

    labels: Ints  # subject
    status: int
    representation: str

    @classmethod
    def failed(cls, n_subjects: int, representation: str) -> Rival:
        return cls(np.zeros(n_subjects, np.int8), FAILED, representation)


@dataclass(frozen=True, eq=False)
class Replicates:
    """Refits of every method. A failed fit puts every subject in one cluster.

    The methods of several clusterers follow one another on the axis of the representations.
    """

    counts: Ints  # replicate, subject
    labels: Ints  # representation, replicate, subject (int8)
    status: Ints  # representation, replicate: 0 converged, 1 unconverged, 2 failed
    class_curves: Floats  # representation, replicate, cluster, outcome, grid (NaN outside the class's follow-up)
    class_shares: Floats  # representation, replicate, cluster
    parameters: Floats  # representation, replicate, number: laid out as the reference's, and all NaN if not kept
    failures: NDArray[np.str_]  # representation: the first message of an outside method that failed, or ""

    @classmethod
    def collect(cls, pieces: Iterable[Replicates], size: int) -> Replicates:
        """Join pieces with `size` replicates in all. Each is copied as it comes, so they are never all held twice."""
        whole: dict[str, Any] = {}
        start = 0
        for piece in pieces:
            stop = start + len(piece.counts)
            for name, part in vars(piece).items():
                if name == "failures":
                    so_far = whole.get(name, part)
                    whole[name] = np.where(so_far == "", part, so_far)
                    continue
                axis = 0 if name == "counts" else 1
                if name not in whole:
                    whole[name] = np.empty((*part.shape[:axis], size, *part.shape[axis + 1 :]), part.dtype)
                whole[name].swapaxes(0, axis)[start:stop] = part.swapaxes(0, axis)
            start = stop
        return cls(**whole)

    def split(self, n_clusterers: int) -> list[Replicates]:
        """Views of each clusterer's own."""
        parts = {name: np.split(values, n_clusterers) for name, values in vars(self).items() if name != "counts"}
        return [replace(self, **{name: each[c] for name, each in parts.items()}) for c in range(n_clusterers)]

    def stored_like(self, earlier: Replicates) -> Replicates:
        """With parameters only where the earlier replicates have theirs."""
        kept = [not np.isnan(rows).all() for rows in earlier.parameters]
        width = earlier.parameters.shape[2]
        rows = [own[:, : width * is_kept] for own, is_kept in zip(self.parameters, kept, strict=True)]
        return replace(self, parameters=side_by_side(rows, width))


@dataclass(frozen=True, eq=False)
class Run:
    """One clusterer's finished run. ``restarts`` are refits on all subjects that differ in its starts alone."""

    panel: Panel
    outlier: Bools  # subject: kept out of all fitting, and still assigned
    grid: Floats  # outcome, grid: the times at which curves are given
    references: dict[str, Reference]
    weights: Floats  # representation
    replicates: Replicates
    restarts: Replicates
    settings: Settings
    rivals: dict[str, Rival] = field(default_factory=dict)
