"""Which source of doubt is the largest, and whether that rests on one representation or on the optimiser."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import xarray as xr

from longstab._typing import Bools, Floats
from longstab.engine.settings import Settings
from longstab.results.variables import TERMS
from longstab.results.verdicts import FEWEST_REPLICATES

# A mean term below this is too small to be said to dominate; the terms sum to at most 0.25.
NEGLIGIBLE = 0.005


class Term(NamedTuple):
    name: str
    mean: float
    error: float
    bias: float

    @property
    def size(self) -> float:
        return max(self.mean - self.bias, 0)


def distinct(ds: xr.Dataset, settings: Settings) -> list[Bools]:
    """The representations that carry weight, as a mask for each set of duplicates."""
    first = {name: group[0] for group in settings.duplicates for name in group}
    kinds = np.array([first.get(name, name) for name in ds["representation"].values])
    weighs = ds["representation_weight"].values > 0
    return [weighs & (kinds == each) for each in dict.fromkeys(kinds[weighs])]


def n_distinct(ds: xr.Dataset, settings: Settings) -> int:
    """How many representations carry weight, counting duplicates once."""
    return len(distinct(ds, settings))


def terms(ds: xr.Dataset, settings: Settings) -> list[Term]:
    """The mean terms that the run assesses."""
    varied = n_distinct(ds, settings) > 1
    found = []
    for name in TERMS:
        mean = f"mean_{name}_variance"
        if mean in ds and (varied or name in ("sampling", "clusterer")):
            error = np.hypot(ds[f"{mean}_se"].item(), ds[f"{mean}_pair_se"].item())
            found.append(Term(name, ds[mean].item(), error, float(np.nan_to_num(ds.get(f"{mean}_bias", 0)))))
    return found


def dominant(found: list[Term]) -> Term | None:
    """The largest term, once Monte Carlo bias and error are allowed for."""
    first, *rest = sorted(found, key=lambda term: -term.size)
    return first if all(first.size - each.size > 2 * (first.error + each.error) for each in rest) else None


def _two_terms(ds: xr.Dataset, weights: Floats) -> Floats:
    """Under other weights. A variance is half the mean squared difference, and that of two values a quarter of it."""
    names, weights = ds["representation"].values, weights / weights.sum()
    between = ds["between_representation_variance"].sel(representation_i=names, representation_j=names).values
    return np.array([weights @ ds["sampling_instability"].values, 2 * weights @ between @ weights])


def odd_representation(ds: xr.Dataset, settings: Settings) -> tuple[list[str], str, float] | None:
    """Of one clusterer: the duplicates without which most of the larger term would go, that term, and its fall."""
    weights, groups = ds["representation_weight"].values, distinct(ds, settings)
    if len(groups) < 3 or ds.sizes["replicate"] < FEWEST_REPLICATES:
        return None
    whole = _two_terms(ds, weights)
    larger = int(whole[1] > whole[0])
    without = [_two_terms(ds, weights * ~group)[larger] for group in groups]
    if whole[larger] < NEGLIGIBLE or not min(without) < whole[larger] / 2:
        return None
    odd = ds["representation"].values[groups[np.argmin(without)]].tolist()
    return odd, TERMS[larger], float(1 - min(without) / whole[larger])


def from_optimiser(ds: xr.Dataset, settings: Settings) -> Bools:
    """For each representation: whether restarts alone give over half of its instability."""
    restart, sampling = ds["restart_instability"].values, ds["sampling_instability"].values
    judged = settings.protocol.resampling != "restarts" and ds.sizes["replicate"] >= FEWEST_REPLICATES
    return (restart > sampling / 2) & (restart > NEGLIGIBLE) & judged
