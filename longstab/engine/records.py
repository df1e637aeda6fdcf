"""What a run hands to the statistics: arrays only, with clusters numbered as each fit left them."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from longstab._typing import Bools, Floats, Ints
from longstab.panel.model import Panel


@dataclass(frozen=True, eq=False)
class Reference:
    """One representation and the clusterer, fitted on all subjects. Clusters are numbered by decreasing size.

    A subject's fitted curve is ``mean_curve + features @ feature_curves``, on the run's grid. Curves are NaN where
    features do not stand for a curve (an outside transformer), and the last three fields are NaN, or None, for a
    clusterer without a likelihood.
    """

    labels: Ints  # subject
    status: int
    features: Floats  # subject, feature
    feature_names: tuple[str, ...]
    penalised: Bools  # subject: its visits do not determine its coefficients
    mean_curve: Floats  # outcome, grid
    feature_curves: Floats  # feature, outcome, grid
    class_curves: Floats  # cluster, outcome, grid (NaN outside the class's follow-up)
    class_shares: Floats  # cluster
    posterior: Floats | None  # subject, cluster
    log_likelihood: float
    n_parameters: float


@dataclass(frozen=True, eq=False)
class Replicates:
    """Refits of every representation and the clusterer. A failed fit puts every subject in one cluster."""

    counts: Ints  # replicate, subject
    labels: Ints  # representation, replicate, subject (int8)
    status: Ints  # representation, replicate: 0 converged, 1 unconverged, 2 failed
    class_curves: Floats  # representation, replicate, cluster, outcome, grid (NaN outside the class's follow-up)
    class_shares: Floats  # representation, replicate, cluster


@dataclass(frozen=True, eq=False)
class Run:
    """A finished run. ``restarts`` are refits on all subjects that differ in the clusterer's starts alone."""

    panel: Panel
    outlier: Bools  # subject: kept out of all fitting, and still assigned
    grid: Floats  # outcome, grid: the times at which curves are given
    references: dict[str, Reference]
    weights: Floats  # representation
    replicates: Replicates
    restarts: Replicates
    settings: dict[str, Any]
