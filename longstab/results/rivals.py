"""What other clusterers, each fitted once, make of the same subjects."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
import xarray as xr

from longstab.defaults.clusterer import ALL, SHORT
from longstab.engine.settings import Settings
from longstab.parameters import FAILED
from longstab.results.text import counted, listed, percent, sizes_of, table
from longstab.specs import Record
from longstab.statistics import adjusted_rand, align
from longstab.statistics.diagnostics import nearly_empty

MANY = 0.1  # Of the subjects: a rival that moves this share disputes the partition.
FEW = 0.1  # A partition that leaves no more than this share outside its largest cluster only peels subjects off.


def _fitted(fit: xr.Dataset) -> list[xr.Dataset]:
    """Against one partition, with those that move most first."""
    if "rival_moved" not in fit:
        return []
    own = fit[[name for name, variable in fit.items() if "rival" in variable.dims]]
    if "rival_labels" in fit:  # The stored figures are against the first representation.
        theirs, ours, k = fit["rival_labels"].values.copy(), fit["labels"].values, fit.sizes["cluster"]
        align(theirs, ours, k)
        own["rival_moved"] = "rival", np.sum(theirs != ours, axis=1)
        own["rival_ari"] = "rival", adjusted_rand(theirs, ours)
    order = np.argsort(-own["rival_moved"].values, kind="stable")
    return [own.isel(rival=r) for r in order if own["rival_status"].values[r] != FAILED]


def _share(rival: xr.Dataset) -> float:
    return float(rival["rival_moved"] / rival["rival_cluster_size"].sum())


def peels(fit: xr.Dataset) -> bool:
    sizes = fit["cluster_size"].values
    return len(sizes) > 1 and sizes.max() >= (1 - FEW) * sizes.sum()


def _strays(rival: xr.Dataset) -> int | None:
    """How many subjects are in its nearly empty clusters, if it has any."""
    sizes = rival["rival_cluster_size"].values
    tiny = nearly_empty(sizes)
    return int(sizes[tiny].sum()) if tiny.any() else None


def disputing(fit: xr.Dataset) -> list[xr.Dataset]:
    """A rival with a nearly empty cluster has found fewer groups, so it moves many whatever the partition is."""
    return [rival for rival in _fitted(fit) if _share(rival) >= MANY and _strays(rival) is None]


def peeling(fit: xr.Dataset) -> Iterator[str]:
    """The rivals that move many subjects, and yet are not `disputing`."""
    for rival in _fitted(fit):
        if _share(rival) >= MANY and (n := _strays(rival)) is not None:
            what = f"only peels off {counted(n, 'subject')}" if n else "leaves a cluster empty"
            sizes = sizes_of(rival["rival_cluster_size"].values)
            yield f"Fitted once, {rival['rival'].item()} {what} ({sizes}), which does not count as disagreement."


def beside_all(settings: Settings) -> str:
    """The `clusterer` argument, as typed, that runs the rivals together with the run's own."""
    record = settings.clusterer
    chosen = {name: value for name, value in record.options.items() if name not in ("families", "membership_terms")}
    members = (Record.of(SHORT[name]) for name in ALL)
    if any(each.type == record.type and chosen.items() <= each.options.items() for each in members):
        return '"all"'
    is_automatic = settings.reason or (settings.family_reason and chosen.get("residual") == "subject")
    return '["auto", "all"]' if is_automatic else '[your_clusterer, "all"]'


def dispute(fit: xr.Dataset, settings: Settings) -> Iterator[str]:
    """How many subjects the rivals would move, if they are many, and what they find where the fit only peels."""
    if not (rivals := disputing(fit)):
        return
    n = counted(int(rivals[0]["rival_cluster_size"].sum()), "subject")
    each = [f"{rival['rival'].item()} would move {rival['rival_moved'].item():,}" for rival in rivals]
    text = f"Other clusterers disagree: of {n}, {listed(each)}."
    if peels(fit) or fit["nearly_empty"].any():
        text += f" They split them {listed(sizes_of(rival['rival_cluster_size'].values) for rival in rivals)}."
    yield f"{text} clusterer={beside_all(settings)} measures that doubt."


def compared(fit: xr.Dataset) -> Iterator[str]:
    for rival in _fitted(fit):
        sizes = sizes_of(rival["rival_cluster_size"].values)
        yield f"Fitted once, {rival['rival'].item()} gave clusters of {sizes} and moved {percent(_share(rival))}."


def closest(fit: xr.Dataset) -> Iterator[str]:
    """To a partition that the user gave."""
    for rival in sorted(_fitted(fit), key=lambda each: -each["rival_ari"].item())[:1]:
        yield (
            f"The built-in method that comes closest is {rival['rival'].item()} on "
            f"{rival['rival_representation'].item()}, which places {percent(1 - _share(rival))} of the subjects as you "
            f"do (ARI {rival['rival_ari'].item():z.2f})."
        )


def rival_lines(fit: xr.Dataset, against: str) -> Iterator[str]:
    if rivals := _fitted(fit):
        columns = {
            "clusterer": [rival["rival"].item() for rival in rivals],
            "representation": [rival["rival_representation"].item() for rival in rivals],
            "sizes": [sizes_of(rival["rival_cluster_size"].values) for rival in rivals],
            "subjects moved": [f"{rival['rival_moved'].item():,} ({percent(_share(rival))})" for rival in rivals],
            "ARI": [f"{rival['rival_ari'].item():z.2f}" for rival in rivals],
        }
        yield from [f"Fitted once on all subjects, against {against}:", "", *table(columns), ""]
    if "rival_status" in fit and (failed := fit["rival"].values[fit["rival_status"].values == FAILED]).size:
        yield f"For comparison, {listed(failed)} could not be fitted."
