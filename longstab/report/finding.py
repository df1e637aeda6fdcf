"""What a reader who stops after three sentences should know."""

from __future__ import annotations

from typing import Any

import xarray as xr

from longstab.engine.settings import Settings
from longstab.results import summary
from longstab.results.frames import subject_status
from longstab.results.reporting import Evidence
from longstab.results.text import counted, listed

_PREDICATES = {
    "fit failed": "could not be fitted",
    "nearly empty cluster": "has a nearly empty cluster",
    "too few replicates": "has too few replicates to be judged",
}
# For one subject and for several.
_STATUSES: dict[Any, tuple[str, str]] = {
    "stable": ("is stable", "are stable"),
    "sampling-limited": ("is unsettled by sampling", "are unsettled by sampling"),
    "flipping": ("flips between representations", "flip between representations"),
    "nearly empty cluster": ("is affected by a nearly empty cluster", "are affected by a nearly empty cluster"),
    "borderline": ("is borderline", "are borderline"),
    "not evaluated": ("was never evaluated", "were never evaluated"),
}


def finding(ds: xr.Dataset, settings: Settings, evidence: Evidence) -> list[str]:
    """How stable the partitions are, where the uncertainty comes from, and whether anything speaks for classes."""
    by_verdict: dict[str, list[str]] = {}
    for name, verdict in zip(ds["representation"].values, summary.verdicts(ds), strict=True):
        by_verdict.setdefault(verdict, []).append(name)
    clauses = [f"{_PREDICATES.get(word, f'is {word}')} under {listed(names)}" for word, names in by_verdict.items()]
    partition = f"The partition of {summary.subjects_phrase(ds, settings)} into {settings.k} clusters"
    return [
        f"{partition} {'; it '.join(clauses)}{_other_k(settings.k, evidence)}.",
        f"{summary.dominant_source(ds, settings)}; {_counts(ds)}.",
        _classes(evidence),
    ]


def _other_k(k: int, evidence: Evidence) -> str:
    """A clause for a reader who would otherwise take k to be agreed."""
    if "select_k" not in evidence:
        return ""
    others = sorted({int(best) for best in evidence["select_k"]["best_k"].to_series().dropna()} - {k})
    return f" (some criteria prefer k = {' or '.join(map(str, others))})" if others else ""


def _counts(ds: xr.Dataset) -> str:
    counts = {status: n for status, n in subject_status(ds).value_counts().items() if n}
    return listed(
        f"{f'{n:,}' if place else counted(n, 'subject')} {_STATUSES[status][int(n > 1)]}"
        for place, (status, n) in enumerate(counts.items())
    )


def _classes(evidence: Evidence) -> str:
    if "controls" not in evidence:
        return "Stability does not show that classes exist, and no controls without classes were run."
    from longstab.evidence.controls.calibration import LEVEL

    p = evidence["controls"]["p_value"].item()
    gap = f"gap in density than simulated unimodal populations do (p = {p:.3g})"
    if p <= LEVEL:
        return f"The data have a deeper {gap}, which alone does not prove latent classes."
    return f"The data have no clearly deeper {gap}, which is no evidence of classes and no proof against them."
