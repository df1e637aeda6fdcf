"""What a report is made from, checked to belong together."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import xarray as xr

from longstab.auxiliary.dataset import shown
from longstab.auxiliary.external.comparison import in_shape
from longstab.reporting.document import Audience
from longstab.reporting.findings import Findings, find
from longstab.reporting.paper.outside_tables import FEWEST_PUBLISHED
from longstab.results import with_subjects
from longstab.results.evidence import Evidence, given_evidence
from longstab.results.partition import Partition
from longstab.results.text import counted


@dataclass(frozen=True)
class ReportInputs:
    found: Findings
    subjects: bool  # Whether ids and individual trajectories may be shown.

    @property
    def ds(self) -> xr.Dataset:
        return self.found.reported.whole

    @property
    def evidence(self) -> Evidence:
        return self.found.evidence

    @property
    def partition(self) -> Partition:
        return self.found.reported.partition

    @property
    def audience(self) -> Audience:
        return Audience(ids=self.subjects, has_tables=True, done=frozenset(self.evidence))


def gather(ds: xr.Dataset, subjects: bool, evidence: dict[str, xr.Dataset | None]) -> ReportInputs:
    """``evidence`` holds other results, each under the name of its argument."""
    if not isinstance(subjects, bool):
        raise ValueError(f"subjects is True or False, not {subjects!r:.80}. To report on some, use ds.longstab.select.")
    ds = with_subjects(ds)
    found = find(ds, given_evidence(ds, **evidence))
    if not subjects:
        _refuse_small_clusters(found)
    return ReportInputs(found, subjects)


def _refuse_small_clusters(found: Findings) -> None:
    fit, names = found.reported.fit, found.clusters.in_prose
    fitted = np.bincount(fit["labels"].values[~fit["outlier"].values], minlength=len(names))
    cases = [(fitted, "whose values its curve and parameters would give away. Use a smaller k or another clusterer")]
    if external := found.evidence.get("external"):
        compared = in_shape(external)["cluster_size"].sel(representation=shown(external)).values
        cases.append((compared, "of those compared, whose outside values its mean would give away. Omit external="))
    for sizes, why in cases:
        for name, size in zip(names, sizes, strict=True):
            if 0 < size < FEWEST_PUBLISHED:
                few = counted(size, "subject")
                raise ValueError(f"A report without subjects cannot describe {name}: it has {few}, {why}.")
