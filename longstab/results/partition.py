"""The one partition to report, of those that a result holds."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import xarray as xr

from longstab._checks import check_choice
from longstab.results.names import NAMES, is_named
from longstab.results.selection import with_fits
from longstab.results.verdicts import FAILED, NEARLY_EMPTY, TOO_FEW, VERDICTS, verdicts

_BEST_FIRST = [*(word for _, word in VERDICTS), TOO_FEW, NEARLY_EMPTY, FAILED]
# Representations whose mean ARI with all of them is this close to the highest are equally typical.
AS_TYPICAL = 0.1


class Partition(NamedTuple):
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
    # The steps of the rule, in order. The lowest wins.
    unweighted: bool
    unusable: int
    lacks_likelihood: bool
    verdict: int
    atypicality: float


_STEPS = {
    "unweighted": "the others have no weight",
    "unusable": "the others failed or have a nearly empty cluster",
    "lacks_likelihood": "no other with a likelihood is usable",
    "verdict": "it repeats best",
    "atypicality": "no other repeats better, and it agrees best with the rest",
}


def _candidates(ds: xr.Dataset) -> list[_Candidate]:
    found = []
    for clusterer in ds["clusterer"].values.tolist() if "clusterer" in ds.dims else [None]:
        own = ds if clusterer is None else ds.sel(clusterer=clusterer)
        weights = own["representation_weight"].values
        names = own["representation"].values  # A slice of a saved model keeps the pairs of the whole.
        agreement = np.nan_to_num(own["between_ari"].sel(representation_i=names, representation_j=names)) @ weights
        for m, word in enumerate(verdicts(own)):
            candidate = _Candidate(
                representation=str(names[m]),
                clusterer=clusterer,
                unweighted=bool(weights[m] == 0 or own.get("clusterer_weight", 1) == 0),
                unusable={NEARLY_EMPTY: 1, FAILED: 2}.get(word, 0),
                lacks_likelihood=bool(np.isnan(own["log_likelihood"].values[m])),
                verdict=_BEST_FIRST.index(word),
                atypicality=agreement.max() - agreement[m],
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

    left = _candidates(ds)
    reasons = ["it is the only one"] if len(left) == 1 else []
    for wanted, reason in (asked, "you chose it"), (ds[NAMES].attrs if is_named(ds) else {}, "you named its clusters"):
        left = among(left, wanted)
        reasons += [reason] * (len(left) == 1)
    for step, reason in _STEPS.items():
        best = min(getattr(each, step) for each in left)
        left = [each for each in left if getattr(each, step) <= best + AS_TYPICAL]
        reasons += [reason] * (len(left) == 1)
    reasons.append("no other repeats better, and it is listed first")
    return Partition(left[0].representation, left[0].clusterer, reasons[0])


def focus(ds: xr.Dataset, representation: str | None = None, clusterer: str | None = None) -> tuple[xr.Dataset, str]:
    """The result at the `recommended` partition's clusterer, and the name of its representation."""
    partition = recommended(ds, representation, clusterer)
    return (ds.sel(clusterer=partition.clusterer) if "clusterer" in ds.dims else ds), partition.representation
