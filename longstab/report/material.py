"""What a report is made from, checked to belong together."""

from __future__ import annotations

from dataclasses import dataclass

import xarray as xr

from longstab.results import settings_of, with_subjects
from longstab.results.names import cluster_names
from longstab.results.partition import Partition, recommended
from longstab.results.reporting import Evidence, given_evidence
from longstab.results.text import counted

# The mean of one subject is its value, and in a mean of two each can work out the other's.
FEWEST_PUBLISHED = 3


@dataclass(frozen=True)
class ReportInputs:
    ds: xr.Dataset
    evidence: Evidence
    subjects: bool  # Whether ids and individual trajectories may be shown.
    partition: Partition

    @property
    def has_replicates(self) -> bool:
        return "replicate" in self.ds.dims

    @property
    def has_given_labels(self) -> bool:
        return bool(settings_of(self.ds).given_labels)


def gather(ds: xr.Dataset, subjects: bool, evidence: dict[str, xr.Dataset | None]) -> ReportInputs:
    """``evidence`` holds other results, each under the name of its kind."""
    if not isinstance(subjects, bool):
        raise ValueError(f"subjects is True or False, not {subjects!r:.80}. To report on some, use ds.longstab.select.")
    ds = with_subjects(ds)
    given, partition = given_evidence(ds, **evidence), recommended(ds)
    if not subjects:
        _refuse_small_clusters(ds.sel(partition.index))
    return ReportInputs(ds, given, subjects, partition)


def _refuse_small_clusters(one: xr.Dataset) -> None:
    fitted = one["labels"].values[~one["outlier"].values]
    for cluster, name in enumerate(cluster_names(one, "cluster {}")):
        if 0 < (size := int((fitted == cluster).sum())) < FEWEST_PUBLISHED:
            raise ValueError(
                f"A report without subjects cannot describe {name}: it has {counted(size, 'subject')}, whose values "
                "its curve and parameters would give away. Use a smaller k or another clusterer."
            )
