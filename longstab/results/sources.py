"""Which source of doubt is the largest, and whether that rests on one representation or on the optimiser."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import xarray as xr

from longstab._typing import Bools, Floats
from longstab.engine.settings import Settings
from longstab.results.text import listed, percent
from longstab.results.verdicts import FEWEST_REPLICATES

# A mean term below this is too small to be said to dominate; the terms sum to at most 0.25.
NEGLIGIBLE = 0.005
PLAIN = {
    "sampling": "who was sampled",
    "representation": "how the curves are described",
    "clusterer": "the choice of clusterer",
    "interaction": "the pairing of clusterer and representation",
}
_DOMINATES = {
    "sampling": "Sampling",
    "representation": "The choice of representation",
    "clusterer": "The choice of clusterer",
    "interaction": "The pairing of clusterer and representation",
}
_PERTURBATIONS = {"noise": "measurement noise", "restarts": "the optimiser"}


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
    for name in PLAIN:
        mean = f"mean_{name}_variance"
        if mean in ds and (varied or name in ("sampling", "clusterer")):
            error = np.hypot(ds[f"{mean}_se"].item(), ds[f"{mean}_pair_se"].item())
            found.append(Term(name, ds[mean].item(), error, float(np.nan_to_num(ds.get(f"{mean}_bias", 0)))))
    return found


def _perturbation(settings: Settings) -> str:
    return _PERTURBATIONS.get(settings.protocol.resampling, PLAIN["sampling"])


def _dominant(found: list[Term]) -> Term | None:
    """The largest term, once Monte Carlo bias and error are allowed for."""
    first, *rest = sorted(found, key=lambda term: -term.size)
    return first if all(first.size - each.size > 2 * (first.error + each.error) for each in rest) else None


def dominant_source(ds: xr.Dataset, settings: Settings) -> str:
    found = terms(ds, settings)
    if np.isnan(found[0].mean):
        return "No pair of subjects was evaluated"
    if len(found) < 2:
        return "Representation uncertainty was not assessed"
    if ds.sizes["replicate"] < FEWEST_REPLICATES:
        return "There are too few replicates to say which source dominates"
    if max(term.mean for term in found) < NEGLIGIBLE:
        return f"{'Both' if len(found) == 2 else 'All'} sources of uncertainty are small"
    if not (largest := _dominant(found)):
        return f"{'Neither' if len(found) == 2 else 'No'} source clearly dominates"
    own = _PERTURBATIONS.get(settings.protocol.resampling) if largest.name == "sampling" else None
    return f"{own.capitalize() if own else _DOMINATES[largest.name]} dominates"


def _figure(term: Term) -> str:
    error = f" ± {term.error:.4f}" if np.isfinite(term.error) else ""
    return f"{term.mean:.4f}{error}" + (f" (of which {term.bias:.4f} is Monte Carlo bias)" if term.bias else "")


def sources(ds: xr.Dataset, settings: Settings) -> str:
    """`dominant_source` with the figures behind it."""
    verdict, found = dominant_source(ds, settings), terms(ds, settings)
    if np.isnan(found[0].mean):
        return f"{verdict}, so no source was assessed. Raise n_boot, or use evaluate='all'."
    scale = "out of at most 0.25" + ("; ± is a Monte Carlo standard error" if np.isfinite(found[0].error) else "")
    sampling = f"mean sampling variance is {_figure(found[0])}"
    if len(found) < 2:
        return f"The {sampling} ({scale}). {verdict}, since there is only one distinct representation."
    figures = [sampling, *(f"the mean {term.name} variance {_figure(term)}" for term in found[1:])]
    pairs = "sampled pairs" if ds["dominant_fraction_pair_se"] > 0 else "pairs"
    fractions = {"representation": "dominant_fraction", "clusterer": "clusterer_dominant_fraction"}
    outweighs = (
        f"The {term.name} outweighs sampling for {percent(ds[fractions[term.name]].item())} of {pairs}."
        for term in found
        if term.name in fractions
    )
    return f"{verdict}: the {listed(figures)}, {scale}. {' '.join(outweighs)}"


def in_plain_words(ds: xr.Dataset, settings: Settings) -> str:
    """`dominant_source` for a reader who knows nothing of the terms."""
    found = sorted(terms(ds, settings), key=lambda term: -term.size)
    words = PLAIN | {"sampling": _perturbation(settings)}
    if np.isnan(found[0].mean) or ds.sizes["replicate"] < FEWEST_REPLICATES:
        return "There are too few replicates to say where it comes from."
    if len(found) < 2:
        return f"Only one source was measured, {words['sampling']}. Other forms of the curves may give other clusters."
    if max(term.mean for term in found) < NEGLIGIBLE:
        return f"Next to none comes from {' or from '.join(words[term.name] for term in found)}."
    total = sum(term.size for term in found) or 1
    first, *rest = (f"{words[term.name]} ({percent(term.size / total)})" for term in found)
    if _dominant(found):
        return f"The largest source is {first}, ahead of {listed(rest)}."
    return f"No source is clearly the largest: {listed([first, *rest])}."


def _two_terms(ds: xr.Dataset, weights: Floats) -> Floats:
    """Under other weights. A variance is half the mean squared difference, and that of two values a quarter of it."""
    names, weights = ds["representation"].values, weights / weights.sum()
    between = ds["between_representation_variance"].sel(representation_i=names, representation_j=names).values
    return np.array([weights @ ds["sampling_instability"].values, 2 * weights @ between @ weights])


def odd_representation(ds: xr.Dataset, settings: Settings) -> Iterator[str]:
    """Of one clusterer: the representation without which most of the larger term would go."""
    weights, groups = ds["representation_weight"].values, distinct(ds, settings)
    if len(groups) < 3 or ds.sizes["replicate"] < FEWEST_REPLICATES:
        return
    whole = _two_terms(ds, weights)
    larger = int(whole[1] > whole[0])
    without = [_two_terms(ds, weights * ~group)[larger] for group in groups]
    if whole[larger] >= NEGLIGIBLE and min(without) < whole[larger] / 2:
        odd = listed(ds["representation"].values[groups[np.argmin(without)]])
        source = PLAIN["representation"] if larger else _perturbation(settings)
        fall = percent(1 - min(without) / whole[larger])
        yield f"That rests on one odd representation: without {odd}, the doubt from {source} falls by {fall}."


def from_optimiser(ds: xr.Dataset, settings: Settings) -> Bools:
    """For each representation: whether restarts alone give over half of its instability."""
    restart, sampling = ds["restart_instability"].values, ds["sampling_instability"].values
    judged = settings.protocol.resampling != "restarts" and ds.sizes["replicate"] >= FEWEST_REPLICATES
    return (restart > sampling / 2) & (restart > NEGLIGIBLE) & judged
