"""A comparison with lme4 in words, and what all comparisons with R say."""

from __future__ import annotations

from collections.abc import Iterator

import xarray as xr

from longstab.reporting.document import Audience, Block
from longstab.results.kinds import Lme4Comparison
from longstab.results.text import counted

SAME_HEIGHT = 0.01  # Log-likelihoods that are closer count as equal.
SAME_EFFECTS = 0.01  # In standard deviations of a feature.


def describe(result: Lme4Comparison, audience: Audience) -> Iterator[Block]:
    ds, settings = result.ds, result.options
    require_both(ds)
    model, package = settings.representation.description, software(settings.r_versions, "lme4")
    yield f"{counted(ds['subject'].size, 'subject')}; {model}, by REML; longstab and {package}."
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
    yield from left_out(ds)


def require_both(ds: xr.Dataset) -> None:
    if ds.sizes.get("engine") != 2 or ds["engine"].values[0] != "longstab":
        raise ValueError("This comparison was sliced along 'engine'. Describe the whole result.")


def software(versions: dict[str, str], package: str) -> str:
    return f"{package} {versions[package]} in R {versions['R']}"


def left_out(ds: xr.Dataset) -> Iterator[str]:
    if count := ds["n_left_out"].item():
        yield f"Left out of both: {counted(count, 'subject')} with too few visits."
