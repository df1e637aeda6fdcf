"""The one partition to report, of those that a result holds."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from longstab._checks import check_choice
from longstab.engine.settings import Settings
from longstab.results.kinds import settings_of
from longstab.results.names import NAMES, is_named
from longstab.results.slicing import with_fits
from longstab.results.verdicts import FAILED, NEARLY_EMPTY, verdicts

CHOSEN, NAMED = "you chose it", "you named its clusters"


@dataclass(frozen=True)
class Partition:
    representation: str
    clusterer: str | None  # None where the result has only one.
    reason: str  # Follows "because".

    @property
    def index(self) -> dict[str, str]:
        """For ``ds.sel``."""
        return {"representation": self.representation} | ({"clusterer": self.clusterer} if self.clusterer else {})

    @property
    def name(self) -> str:
        return f"{self.clusterer} on {self.representation}" if self.clusterer else self.representation


class _Candidate(NamedTuple):
    representation: str
    clusterer: str | None
    unweighted: bool
    failed: bool
    fits_poorly: bool
    nearly_empty: bool
    lacks_likelihood: bool
    jaccard: float  # Of its weakest cluster.
    jaccard_se: float
    agreement: float  # Mean ARI with its clusterer's representations, less the highest of those.


# A step of the rule keeps those whose score, with its allowance, reaches the best score. Smaller differences than
# these are no reason to pass over the representation that the user listed first, and would turn on the seed.
_STEPS: list[tuple[str, Callable[[_Candidate], tuple[float, float]]]] = [
    ("the others have no weight", lambda each: (-each.unweighted, 0)),
    ("the others could not be fitted", lambda each: (-each.failed, 0)),
    ("the others' curves do not fit the data", lambda each: (-each.fits_poorly, 0)),
    ("the others fit less well or have a nearly empty cluster", lambda each: (-each.nearly_empty, 0)),
    ("no other with a likelihood is usable", lambda each: (-each.lacks_likelihood, 0)),
    ("it repeats clearly best", lambda each: (each.jaccard, 0.05 + 2 * each.jaccard_se)),
    ("no other repeats clearly better, and it agrees best with the rest", lambda each: (each.agreement, 0.1)),
]


# By the id of a result, which is kept so that no other can take that id.
_judged = ContextVar[dict[int, tuple[xr.Dataset, list[_Candidate]]]]("the candidates of results")


@contextmanager
def judged_once() -> Iterator[None]:
    """Within this, a result's partitions are scored only once. A Dataset is mutable, so that can last no longer."""
    token = _judged.set(_judged.get({}))
    try:
        yield
    finally:
        _judged.reset(token)


def each_clusterer(ds: xr.Dataset) -> list[tuple[str | None, xr.Dataset, Settings]]:
    """Each clusterer's name, variables and settings. Figures over all methods stay those of the whole."""
    if "clusterer" not in ds.dims:
        return [(None, ds, settings_of(ds))]
    slices = {name: ds.sel(clusterer=name) for name in ds["clusterer"].values.tolist()}
    return [(name, each, settings_of(each)) for name, each in slices.items()]


def _candidates(ds: xr.Dataset) -> list[_Candidate]:
    found = []
    for clusterer, own, settings in each_clusterer(ds):
        weights = own["representation_weight"].values
        names = own["representation"].values  # A slice of a saved model keeps the pairs of the whole.
        agreement = np.nan_to_num(own["between_ari"].sel(representation_i=names, representation_j=names)) @ weights
        for m, word in enumerate(verdicts(own)):
            jaccard = pd.DataFrame(own["jaccard"].values[m])
            weakest = jaccard[jaccard.mean().fillna(0).idxmin()]
            candidate = _Candidate(
                representation=str(names[m]),
                clusterer=clusterer,
                unweighted=bool(weights[m] == 0 or own.get("clusterer_weight", 1) == 0),
                failed=word == FAILED,
                fits_poorly=names[m] in settings.poor_curves,
                nearly_empty=word == NEARLY_EMPTY,
                lacks_likelihood=bool(np.isnan(own["log_likelihood"].values[m])),
                jaccard=np.nan_to_num(weakest.mean()),
                jaccard_se=weakest.std() / np.sqrt(weakest.count()) if weakest.count() > 1 else 1.0,
                agreement=agreement[m] - agreement.max(),
            )
            found.append(candidate)
    return found


def recommended(ds: xr.Dataset, representation: str | None = None, clusterer: str | None = None) -> Partition:
    """Of a result of `stability` or `fit`, among the partitions with this representation or clusterer if one is given.

    ``ds.longstab.recommended`` states the rule.
    """
    ds = with_fits(ds)
    asked = {"representation": representation, "clusterer": clusterer if "clusterer" in ds.dims else None}
    asked = {dimension: name for dimension, name in asked.items() if name is not None}
    for dimension, name in asked.items():
        check_choice(dimension, name, ds[dimension].values.tolist())
    if "replicate" not in ds.dims:
        return Partition(str(ds["representation"].values[0]), None, "it is the only one")

    def among(candidates: list[_Candidate], wanted: dict[str, str | None]) -> list[_Candidate]:
        for dimension in "clusterer", "representation":
            matching = [each for each in candidates if getattr(each, dimension) == wanted.get(dimension)]
            candidates = matching or candidates
        return candidates

    if id(ds) not in (judged := _judged.get({})):
        judged[id(ds)] = ds, _candidates(ds)
    every = judged[id(ds)][1]
    left = among(every, asked)
    if len(left) == 1:
        return Partition(left[0].representation, left[0].clusterer, CHOSEN if len(every) > 1 else "it is the only one")
    by_rule = _by_rule(left)
    named = _by_rule(among(left, ds[NAMES].attrs)) if is_named(ds) else by_rule
    # To name the clusters of the partition that the rule gives is not to choose it.
    return by_rule if named.index == by_rule.index else replace(named, reason=NAMED)


def _by_rule(left: list[_Candidate]) -> Partition:
    reasons = []
    for reason, score in _STEPS:
        best = max(score(each)[0] for each in left)
        left = [each for each in left if sum(score(each)) >= best]
        reasons += [reason] * (len(left) == 1)
    reasons.append("no other repeats clearly better, and it is listed first")
    return Partition(left[0].representation, left[0].clusterer, reasons[0])


def focus(ds: xr.Dataset, representation: str | None = None, clusterer: str | None = None) -> tuple[xr.Dataset, str]:
    """The result at the `recommended` partition's clusterer, and the name of its representation."""
    partition = recommended(ds, representation, clusterer)
    return (ds.sel(clusterer=partition.clusterer) if "clusterer" in ds.dims else ds), partition.representation


class Reported(NamedTuple):
    """The recommended partition, with all that a description of it reads."""

    partition: Partition
    whole: xr.Dataset
    whole_settings: Settings
    member: xr.Dataset  # At its clusterer.
    settings: Settings
    fit: xr.Dataset  # And at its representation.
    verdict: str | None  # None without replicates.


def reported(ds: xr.Dataset, representation: str | None = None, clusterer: str | None = None) -> Reported:
    whole = with_fits(ds)
    partition = recommended(whole, representation, clusterer)
    member, settings = next(each[1:] for each in each_clusterer(whole) if each[0] == partition.clusterer)
    m = member["representation"].values.tolist().index(partition.representation)
    verdict = verdicts(member)[m] if "replicate" in whole.dims else None
    return Reported(partition, whole, settings_of(whole), member, settings, member.isel(representation=m), verdict)
