"""A comparison with mclust, in words."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
import xarray as xr

from longstab.reporting.document import Audience, Block, Table
from longstab.reporting.summaries.compare_lme4 import SAME_HEIGHT, left_out, require_both, software
from longstab.results.kinds import MclustComparison
from longstab.results.options import MclustSettings
from longstab.results.text import counted, listed

VVE = ". For VVE, mclust turns the axes as if the volumes were equal, and so stops below the maximum"
NO_FIT_REMEDY = (
    "Lower k, choose a simpler covariance, or use priors (mclust_prior=True for mclust's). If time is far from "
    "zero, centre it: mclust cannot fit an intercept and a slope that are nearly collinear."
)


def describe(result: MclustComparison, audience: Audience) -> Iterator[Block]:
    require_both(result.ds)
    yield from _comparison(result.ds, result.options)
    yield from left_out(result.ds)


def _causes(one: xr.Dataset, structure: str) -> Iterator[str]:
    """Why one representation's reference fits differ."""
    cause, arithmetic, optimum = (
        one[v].item() for v in ("disagreement", "arithmetic_difference", "optimum_difference")
    )
    if cause == "arithmetic":
        higher, known = "longstab" if arithmetic > 0 else "mclust", VVE if structure == "VVE" and arithmetic > 0 else ""
        yield f"from one start and without a prior, {higher}'s EM ends {abs(arithmetic):.3g} higher{known}"
    if abs(optimum) > SAME_HEIGHT:
        higher = "longstab" if optimum > 0 else "mclust"
        doubt = ", but is degenerate" if one["degenerate"].sel(engine=higher) else ""
        yield f"the searches found different optima. Without a prior, {higher}'s is higher by {abs(optimum):.2f}{doubt}"
    if cause in ("prior", "stopping") and np.isnan(optimum):
        yield "the prior keeps a class from collapsing" if cause == "prior" else "if EM is run on, a class collapses"
    elif cause == "prior":
        yield "both found one optimum, and the prior moves some subjects across a border"
    elif cause == "stopping":
        yield "both found one optimum, and EM was stopped short of its top"


def _comparison(ds: xr.Dataset, settings: MclustSettings) -> Iterator[Block]:
    each = (
        [ds.isel(representation=m) for m in range(ds["representation"].size)] if "representation" in ds.dims else [ds]
    )
    unfitted = settings.unfitted
    each = [one for one in each if one["representation"].item() not in unfitted]
    names = [one["representation"].item() for one in each]
    priors = ["with" if record.options["prior"] else "without" for record in (settings.clusterer, settings.mclust)]
    yield (
        f"{counted(ds['subject'].size, 'subject')}, k = {settings.k}; {settings.clusterer.description}; "
        f"longstab {priors[0]} its prior, and {software(settings.r_versions, 'mclust')} {priors[1]} its own."
    )
    if unfitted:
        yield " ".join([f"Not compared: {listed(unfitted)}.", *unfitted.values(), NO_FIT_REMEDY])
    if not each:
        return
    same = [name for name, one in zip(names, each, strict=True) if one["ari"] == 1]
    yield f"The reference partitions {f'are the same for {listed(same)}' if same else 'differ'}."
    columns = {
        "representation": names,
        "ARI": [f"{one['ari'].item():.3f}" for one in each],
        "log L longstab": [f"{one['loglik'].values[0]:.2f}" for one in each],
        "log L mclust": [f"{one['loglik'].values[1]:.2f}" for one in each],
        "higher": [one["higher"].item() for one in each],
        "disagreement": [one["disagreement"].item() for one in each],
        "co-clustering (RMS)": [f"{one['coclustering_difference'].item():.3f}" for one in each],
        "mclust's choice": [one["mclust_choice"].item() for one in each],
    }
    yield Table(columns)
    for name, one in zip(names, each, strict=True):
        yield from (f"{name}: {cause}." for cause in _causes(one, settings.mclust.options["covariance"]))
    if not any(one["disagreement"] == "arithmetic" for one in each):
        gaps = np.abs([one["arithmetic_difference"].item() for one in each])
        if np.isfinite(gaps).any():
            yield f"The arithmetic agrees: from one start, without a prior, log L is within {np.nanmax(gaps):.1g}."
    sampling, representation = ds["mean_sampling_variance"].values, ds["mean_representation_variance"].values
    compared = [name for name in settings.representations if name not in unfitted]
    yield (
        f"Over the same {counted(settings.n_boot, 'draw')} of {listed(compared)}, the sampling "
        f"term is {sampling[0]:.4f} (mclust: {sampling[1]:.4f}) and the representation term {representation[0]:.4f} "
        f"({representation[1]:.4f})."
    )
    for engine, remedy in ("longstab", "a prior"), ("mclust", "mclust_prior=True"):
        failed = {name: one["n_failed"].sel(engine=engine).item() for name, one in zip(names, each, strict=True)}
        if any(failed.values()):
            yield (
                f"Draws without a fit by {engine}: {listed(f'{n} for {name}' for name, n in failed.items() if n)}. "
                f"Each counts as one cluster, which distorts the terms. Try {remedy}."
            )
    if n_outliers := ds["outlier"].sum().item():
        yield f"Kept out of both fits, and still assigned: {counted(n_outliers, 'subject')} with gross outliers."
