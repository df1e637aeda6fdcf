"""Who was analysed, and who and what was left out."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
import xarray as xr

from longstab.engine.settings import Settings
from longstab.reporting.findings import Findings, Omitted, omitted
from longstab.results.kinds import Simulated
from longstab.results.text import by_reason, counted, listed


def subjects_phrase(found: Findings) -> str:
    n_fitted = found.settings.selected_from or found.n_subjects
    selected = f" (selected from the {n_fitted:,} fitted)" if n_fitted > found.n_subjects else ""
    return counted(found.n_subjects, "subject") + selected


def _with_reasons(n: int, noun: str, reasons: dict[str, int]) -> str:
    return counted(n, noun) + (f" ({by_reason(reasons)})" if any(reasons.values()) else "")


def omissions(left: Omitted, ids: bool = False) -> Iterator[str]:
    """As a summary lists them."""
    if left.n_subjects:
        yield f"Left out: {_with_reasons(left.n_subjects, 'subject', left.subjects)}."
    if left.n_rows:
        yield f"Not used: {_with_reasons(left.n_rows, 'row', left.rows)}."
    if left.n_outliers:
        who = f" (id {listed(left.outlier_ids, 5)})" if ids and left.outlier_ids else ""
        yield f"Kept out of all fitting, and still assigned: {counted(left.n_outliers, 'outlier')}{who}."


def exclusions(left: Omitted) -> Iterator[str]:
    """As a paper reports them."""
    if left.n_subjects:
        yield f"We excluded {_with_reasons(left.n_subjects, 'subject', left.subjects)}."
    if left.n_rows:
        yield f"We could not use {_with_reasons(left.n_rows, 'row', left.rows)}."
    if left.n_outliers:
        yield f"We kept {counted(left.n_outliers, 'outlier')} out of all fitting, and assigned all subjects afterwards."


def weighting(settings: Settings) -> Iterator[str]:
    if name := settings.schema.weights:
        yield (
            f"Every fit has the survey weights {name}, scaled to mean 1. So a likelihood is a pseudo-likelihood, and "
            "BIC tends to too many classes. Cluster sizes, entropy and agreement count the subjects of the sample."
        )


def penalised(ds: xr.Dataset) -> Iterator[str]:
    """Of a result with its subjects or without them, or of a prediction."""
    counts = ds["penalised"].sum("subject") if "penalised" in ds else ds["n_penalised"]
    each = np.atleast_1d(counts.isel(clusterer=0, missing_dims="ignore"))
    if each.any():
        names = np.atleast_1d(ds["representation"])
        who = listed(f"{n:,}" + f" in {name}" * (len(names) > 1) for name, n in zip(names, each, strict=True) if n)
        yield f"Subjects with a penalised fit, for want of visits: {who}."


def simulation_notes(result: Simulated) -> Iterator[str]:
    """Of `controls` and `select_k`: the fits, subjects and rows that did not count."""
    ds = result.ds
    yield from weighting(result.settings)
    if "n_replicates" in ds:
        fewest = ds["n_replicates"].where(ds["n_replicates"] > 0).min().item()
        if fewest < result.settings.n_boot:
            yield f"Stability rests on {fewest:g} replicates where those settle it. For more, give n_boot."
    if failed := int(ds["n_failed"].sum()):
        yield f"{failed:,} of {counted(int(ds['n_fits'].sum()), 'fit')} failed, and count as one cluster."
    yield from omissions(omitted(result))
