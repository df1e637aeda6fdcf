"""What the refits, and other clusterers that were fitted once, found of the recommended partition."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from longstab._typing import Floats, Ints
from longstab.parameters import FAILED, UNCONVERGED
from longstab.results import sources
from longstab.results.frames import SURE, own_frequency
from longstab.results.measures import SETTLED
from longstab.results.partition import Reported, each_clusterer
from longstab.results.verdicts import REPEATABLE, VERDICTS, verdicts
from longstab.statistics import adjusted_rand, align
from longstab.statistics.diagnostics import is_high, nearly_empty
from longstab.statistics.pairs import TIE

ALIKE = 0.5  # The least ARI of two partitions that tell the same story.
MANY = 0.1  # A rival that moves this share of the subjects disputes the partition.
FOLLOW_UP = {"visits_association": "number of visits", "follow_up_association": "length of follow-up"}


class Stability(NamedTuple):
    verdict: str
    n_refits: int  # Of each method.
    overlap: Floats  # By cluster: its mean Jaccard index.
    share_firm: float  # Of the subjects, those who keep their cluster in SETTLED of the refits. NaN without the data.
    n_unsure: int  # Of those, how many have a posterior below SURE.
    n_failed: int  # Refits of this method.
    n_failed_elsewhere: int  # Fits of the other methods.
    n_unconverged: int  # Refits of all methods.
    first_failure: str
    terms: list[sources.Term]  # The largest first.
    is_best_case: bool  # Most methods get a worse verdict, and the best of several is partly the luckiest.
    others_differ: bool  # It repeats, but no other representation finds it.
    others_repeat_worse: bool  # It repeats, and no other representation's partition does.
    from_optimiser: bool  # Refits of the very same subjects give over half of its instability.
    follows_visits: bool  # The clusters differ in how long or how often their subjects were seen.

    @property
    def repeats(self) -> bool:
        return self.verdict in REPEATABLE

    @property
    def weakest(self) -> int:
        return int(np.argmin(np.nan_to_num(self.overlap, nan=1)))


def stability_of(own: Reported, n_subjects: int) -> Stability:
    fit, whole = own.fit, own.whole
    share_firm, n_unsure = np.nan, 0
    if "subject" in fit.dims:
        is_firm = own_frequency(fit) >= SETTLED - TIE
        share_firm, n_unsure = is_firm.mean(), np.sum(is_firm & (fit["model_posterior"].values.max(axis=1) < SURE))
    n_failed = int(np.sum(fit["fit_status"].values == FAILED))
    failures = whole["first_failure"].values.flat if "first_failure" in whole else ()
    others_differ, others_repeat_worse = _against_other_representations(own)
    return Stability(
        verdict=str(own.verdict),
        n_refits=fit.sizes["replicate"],
        overlap=pd.DataFrame(fit["jaccard"].values).mean().to_numpy(),
        share_firm=float(share_firm),
        n_unsure=int(n_unsure),
        n_failed=n_failed,
        n_failed_elsewhere=int(np.sum(whole["fit_status"].values == FAILED)) - n_failed,
        n_unconverged=int(np.sum(whole["fit_status"].values == UNCONVERGED)),
        first_failure=str(next(filter(None, failures), "")),
        terms=sorted(sources.terms(whole, own.whole_settings), key=lambda term: -term.size),
        is_best_case=_is_best_case(own),
        others_differ=others_differ,
        others_repeat_worse=others_repeat_worse,
        from_optimiser=bool(sources.from_optimiser(fit, own.settings)),
        follows_visits=any(is_high(fit[name].values, n_subjects, own.settings.k) for name in FOLLOW_UP),
    )


def _is_best_case(own: Reported) -> bool:
    words = [word for _, word in VERDICTS]
    if own.verdict not in words:
        return False
    as_good = words[: words.index(own.verdict) + 1]
    weights = own.whole["representation_weight"].values
    return bool(np.mean([weights @ np.isin(verdicts(each), as_good) for _, each, _ in each_clusterer(own.whole)]) < 0.5)


def _against_other_representations(own: Reported) -> tuple[bool, bool]:
    """For a partition that repeats: whether all the others are unlike it, and whether none of them repeats."""
    member, name = own.member, own.partition.representation
    names = member["representation"].values
    others = [group for group in sources.distinct(member, own.settings) if name not in names[group]]
    if own.verdict not in REPEATABLE or not others:
        return False, False
    rest = np.any(others, axis=0)
    agreement = member["between_ari"].sel(representation_i=name, representation_j=names[rest])
    return bool((agreement < ALIKE).all()), not np.isin(np.array(verdicts(member))[rest], REPEATABLE).any()


class RivalFit(NamedTuple):
    """Another clusterer's one fit on all subjects, against the recommended partition."""

    name: str
    representation: str
    sizes: Ints
    n_moved: int
    ari: float

    @property
    def share_moved(self) -> float:
        return float(self.n_moved / self.sizes.sum())

    @property
    def has_nearly_empty(self) -> bool:
        return bool(nearly_empty(self.sizes).any())

    @property
    def disputes(self) -> bool:
        """One with a nearly empty cluster has found fewer groups, so it moves many whatever the partition is."""
        return self.share_moved >= MANY and not self.has_nearly_empty


def rival_fits(fit: xr.Dataset) -> list[RivalFit]:
    """Those that could be fitted, with those that move most subjects first."""
    if "rival_moved" not in fit:
        return []
    moved, ari = fit["rival_moved"].values, fit["rival_ari"].values
    if "rival_labels" in fit:  # The stored figures are against the first representation.
        theirs, ours = fit["rival_labels"].values.copy(), fit["labels"].values
        align(theirs, ours, fit.sizes["cluster"])
        moved, ari = np.sum(theirs != ours, axis=1), adjusted_rand(theirs, ours)
    names, on, sizes = (fit[name].values for name in ("rival", "rival_representation", "rival_cluster_size"))
    fitted = np.flatnonzero(fit["rival_status"].values != FAILED)
    rivals = [RivalFit(str(names[r]), str(on[r]), sizes[r], int(moved[r]), float(ari[r])) for r in fitted]
    return sorted(rivals, key=lambda rival: -rival.n_moved)
