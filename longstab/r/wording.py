"""Comparisons with R, in words."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
import xarray as xr

from longstab.r.optima import SAME_HEIGHT
from longstab.results import Text, kind, own_settings
from longstab.results.options import Lme4Settings, MclustSettings
from longstab.results.text import counted, listed, table

SAME_EFFECTS = 0.01  # In standard deviations of a feature.
VVE = ". For VVE, mclust turns the axes as if the volumes were equal, and so stops below the maximum"
NO_FIT_REMEDY = (
    "Lower k, choose a simpler covariance, or use priors (mclust_prior=True for mclust's). If time is far from "
    "zero, centre it: mclust cannot fit an intercept and a slope that are nearly collinear."
)


def describe(ds: xr.Dataset) -> Text:
    """A few lines on a result of `compare_mclust` or `compare_lme4`, as ``ds.longstab.summary()`` gives them.

    Examples
    --------
    >>> import longstab
    >>> both = longstab.r.compare_lme4(longstab.datasets.sleepstudy(), id="subject", time="days", y="reaction")
    >>> describe(both).splitlines()[1][:24]
    'longstab and lme4 agree:'
    """
    if kind(ds) not in ("compare_mclust", "compare_lme4"):
        raise ValueError(f"This describes comparisons with R, but the Dataset is from {kind(ds)}.")
    if ds.sizes.get("engine") != 2 or ds["engine"].values[0] != "longstab":
        raise ValueError("This comparison was sliced along 'engine'. Describe the whole result.")
    lines = list((_mclust if kind(ds) == "compare_mclust" else _lme4)(ds))
    if left_out := ds["n_left_out"].item():
        lines.append(f"Left out of both: {counted(left_out, 'subject')} with too few visits.")
    return Text("\n".join(lines))


def _software(versions: dict[str, str], package: str) -> str:
    return f"{package} {versions[package]} in R {versions['R']}"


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


def _mclust(ds: xr.Dataset) -> Iterator[str]:
    settings = own_settings(ds, MclustSettings)
    each = (
        [ds.isel(representation=m) for m in range(ds["representation"].size)] if "representation" in ds.dims else [ds]
    )
    unfitted = settings.unfitted
    each = [one for one in each if one["representation"].item() not in unfitted]
    names = [one["representation"].item() for one in each]
    priors = ["with" if record.options["prior"] else "without" for record in (settings.clusterer, settings.mclust)]
    yield (
        f"{counted(ds['subject'].size, 'subject')}, k = {settings.k}; {settings.clusterer.description}; "
        f"longstab {priors[0]} its prior, and {_software(settings.r_versions, 'mclust')} {priors[1]} its own."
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
    yield from ["", *table(columns), ""]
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


def _lme4(ds: xr.Dataset) -> Iterator[str]:
    settings = own_settings(ds, Lme4Settings)
    model, software = settings.representation.description, _software(settings.r_versions, "lme4")
    yield f"{counted(ds['subject'].size, 'subject')}; {model}, by REML; longstab and {software}."
    difference, (ours, theirs) = ds["difference"].max().item(), ds["loglik"].values
    verdict = "agree" if difference < SAME_EFFECTS else "differ"
    yield f"longstab and lme4 {verdict}: a subject's random effects are up to {difference:.2g} SD apart."
    if abs(ours - theirs) < SAME_HEIGHT:
        yield f"Both have a restricted log-likelihood of {ours:.2f}."
    elif ours > theirs:
        yield (
            f"longstab's fit has the higher restricted log-likelihood, {ours:.2f} against {theirs:.2f}. lme4 often "
            "stops short where time is far from zero: try it with time centred."
        )
    else:
        yield f"lme4's fit has the higher restricted log-likelihood, {theirs:.2f} against {ours:.2f}."
    for note in settings.lme4_notes:
        yield f"lme4 says: {' '.join(note.split())}"
