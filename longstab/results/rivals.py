"""What other clusterers, each fitted once, make of the same subjects."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
import xarray as xr

from longstab.parameters import FAILED
from longstab.results.text import counted, listed, percent, sizes_of, table

MANY = 0.1  # Of the subjects: a rival that moves this share disputes the partition.
FEW = 0.1  # A partition that leaves no more than this share outside its largest cluster only peels subjects off.


def _fitted(ds: xr.Dataset) -> list[xr.Dataset]:
    """Those that move most come first."""
    if "rival_moved" not in ds:
        return []
    own = ds[[name for name, variable in ds.items() if "rival" in variable.dims]]
    order = np.argsort(-own["rival_moved"].values, kind="stable")
    return [own.isel(rival=r) for r in order if own["rival_status"].values[r] != FAILED]


def _share(rival: xr.Dataset) -> float:
    return float(rival["rival_moved"] / rival["rival_cluster_size"].sum())


def peels(fit: xr.Dataset) -> bool:
    sizes = fit["cluster_size"].values
    return len(sizes) > 1 and sizes.max() >= (1 - FEW) * sizes.sum()


def disputing(ds: xr.Dataset) -> list[xr.Dataset]:
    return [rival for rival in _fitted(ds) if _share(rival) >= MANY]


def dispute(fit: xr.Dataset) -> Iterator[str]:
    """How many subjects the rivals would move, if they are many, and what they find where the fit only peels."""
    if not (rivals := disputing(fit)):
        return
    n = counted(int(rivals[0]["rival_cluster_size"].sum()), "subject")
    each = [f"{rival['rival'].item()} would move {rival['rival_moved'].item():,}" for rival in rivals]
    text = f"Other clusterers disagree: of {n}, {listed(each)}."
    if peels(fit) or fit["nearly_empty"].any():
        text += f" They split them {listed(sizes_of(rival['rival_cluster_size'].values) for rival in rivals)}."
    yield f'{text} clusterer="all" measures that doubt.'


def compared(ds: xr.Dataset) -> Iterator[str]:
    for rival in _fitted(ds):
        sizes = sizes_of(rival["rival_cluster_size"].values)
        yield f"Fitted once, {rival['rival'].item()} gave clusters of {sizes} and moved {percent(_share(rival))}."


def closest(ds: xr.Dataset) -> Iterator[str]:
    """To a partition that the user gave."""
    for rival in sorted(_fitted(ds), key=lambda each: -each["rival_ari"].item())[:1]:
        yield (
            f"The built-in method that comes closest is {rival['rival'].item()} on "
            f"{rival['rival_representation'].item()}, which places {percent(1 - _share(rival))} of the subjects as you "
            f"do (ARI {rival['rival_ari'].item():z.2f})."
        )


def rival_lines(ds: xr.Dataset, against: str) -> Iterator[str]:
    if rivals := _fitted(ds):
        columns = {
            "clusterer": [rival["rival"].item() for rival in rivals],
            "representation": [rival["rival_representation"].item() for rival in rivals],
            "sizes": [sizes_of(rival["rival_cluster_size"].values) for rival in rivals],
            "subjects moved": [f"{rival['rival_moved'].item():,} ({percent(_share(rival))})" for rival in rivals],
            "ARI": [f"{rival['rival_ari'].item():z.2f}" for rival in rivals],
        }
        yield from [f"Fitted once on all subjects, against {against}:", "", *table(columns), ""]
    if "rival_status" in ds and (failed := ds["rival"].values[ds["rival_status"].values == FAILED]).size:
        yield f"For comparison, {listed(failed)} could not be fitted."
