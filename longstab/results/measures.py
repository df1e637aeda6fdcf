"""The variables that follow from the labels, and so change when a result is sliced."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from longstab._typing import Bools, Floats, Ints
from longstab.engine.settings import Settings
from longstab.panel.model import TIME_TOLERANCE
from longstab.resampling.draws import evaluated_subjects
from longstab.results.pairwise import PairSource, pairwise_arrays
from longstab.results.variables import DOMINANT, is_by_method
from longstab.statistics import (
    Decomposition,
    adjusted_rand,
    align,
    align_references,
    decompose,
    instability,
    label_frequency,
    standard_errors,
)
from longstab.statistics.agreement import score
from longstab.statistics.diagnostics import nearly_empty, rank_association
from longstab.statistics.factors import Factors

# A label, or a pair's being together or apart, is settled at this frequency.
SETTLED = 0.9


def by_method(values: Any, grid: tuple[int, ...]) -> Any:
    """With one axis for the methods, in place of one for each factor."""
    return np.reshape(values, (math.prod(grid), *np.shape(values)[len(grid) :]))


def pair_source(arrays: Mapping[Any, Any], settings: Settings) -> PairSource:
    labels, counts, weights = (np.asarray(arrays[v]) for v in ("boot_labels", "boot_counts", "representation_weight"))
    factors = Factors.of(labels.shape[:-2], weights, arrays.get("clusterer_weight"))
    return PairSource(by_method(labels, factors.shape), counts, settings.protocol.evaluate, factors, settings.k)


def measures(arrays: Mapping[str, Any], settings: Settings) -> dict[str, Any]:
    """Every statistic of a result, from its other variables."""
    source = pair_source(arrays, settings)
    grid, evaluated = source.factors.shape, evaluated_subjects(source.counts, source.evaluate)
    design = arrays["boot_labels"], arrays["representation_weight"], evaluated, arrays.get("clusterer_weight")
    terms = decompose(*design)
    present = {name: values for name, values in arrays.items() if values is not None}
    flat = present | {name: by_method(values, grid) for name, values in present.items() if is_by_method(name)}
    each = _of_each_method(flat, evaluated, settings.k)
    each["sampling_instability"] = np.diag(terms.between_sampling).copy()
    return {
        **_of_the_terms(terms, standard_errors(*design)),
        **pairwise_arrays(source),
        **{name: values.reshape(*grid, *values.shape[1:]) for name, values in each.items()},
        **_between(arrays["labels"], terms, settings.k),
        **_of_rivals(arrays.get("rival_labels"), flat["labels"][0], settings.k),
    }


def _of_the_terms(terms: Decomposition, errors: Floats) -> dict[str, Any]:
    means = [f"mean_{term}_variance" for term in terms.terms]
    names, values = [*means, *map(DOMINANT.get, terms.terms[1:])], [*terms.means, *terms.dominant]
    found: dict[str, Any] = {}
    for suffix, figures in ("", values), ("_se", errors), ("_pair_se", terms.pair_errors):
        found |= {name + suffix: figure for name, figure in zip(names, figures, strict=True) if name}
    found |= {f"{name}_bias": bias for name, bias in zip(means[1:], terms.bias, strict=True)}
    found |= {f"subject_{term}_variance": each for term, each in zip(terms.terms, terms.by_subject, strict=True)}
    return found | {"n_pairs": terms.n_pairs, "unevaluated_fraction": terms.unevaluated_fraction}


def _of_each_method(arrays: Mapping[str, Any], evaluated: Bools | None, k: int) -> dict[str, Any]:
    references, boot = arrays["labels"], arrays["boot_labels"]
    scores = [score(*each, evaluated, k) for each in zip(boot, arrays["fit_status"], references, strict=True)]
    frequency = np.stack([label_frequency(each, k, evaluated) for each in boot])
    sizes = np.stack([np.bincount(each, minlength=k) for each in references])
    # A few replicates may carry a class on past the reference's follow-up, and would make a band by themselves.
    band = percentiles(arrays["boot_class_curve"], 0.025, 0.975)
    low, high = np.where(np.isnan(arrays["class_curve"]), np.nan, band)
    # Rounding errors in times must not be ranked.
    follow_up = np.round(arrays["follow_up"] / (TIME_TOLERANCE * arrays["follow_up"].max() or 1) / 1000)
    return {
        "ari": np.stack([each.ari for each in scores]),
        "jaccard": np.stack([each.jaccard for each in scores]),
        "label_frequency": frequency,
        "ambiguous": ~np.any(frequency >= SETTLED, axis=2),
        "restart_instability": np.array([instability(each) for each in arrays["restart_labels"]]),
        "cluster_size": sizes,
        "nearly_empty": nearly_empty(sizes),
        "visits_association": rank_association(references, arrays["n_visits"]),
        "follow_up_association": rank_association(references, follow_up),
        "class_curve_low": low,
        "class_curve_high": high,
        **({"recovery": _recovery(references, arrays["truth"])} if "truth" in arrays else {}),
    }


def _between(references: Ints, terms: Decomposition, k: int) -> dict[str, Any]:
    """Each two representations under one clusterer, and each two clusterers on one representation."""
    grid, flat = references.shape[:-1], references.reshape(-1, references.shape[-1])
    couples = {
        "between_ari": np.stack([adjusted_rand(flat, each) for each in flat]),
        "between_sampling_variance": terms.between_sampling,
        "between_representation_variance": terms.between_methods,
    }
    if len(grid) == 1:
        return couples
    return {name: np.einsum("cacb->cab", values.reshape(2 * grid)).copy() for name, values in couples.items()} | {
        "between_clusterer_ari": np.einsum("cada->acd", couples["between_ari"].reshape(2 * grid)).copy(),
        # With a clusterer's representations end to end, all of them have a say in the matching.
        "matched_cluster": align_references(references.reshape(grid[0], -1).copy(), k).argsort(axis=1),
    }


def _of_rivals(labels: Ints | None, reference: Ints, k: int) -> dict[str, Any]:
    if labels is None or not len(labels):
        return {}
    align(labels := labels.copy(), reference, k)
    return {
        "rival_labels": labels,
        "rival_moved": np.count_nonzero(labels != reference, axis=1),
        "rival_ari": adjusted_rand(labels, reference),
        "rival_cluster_size": np.stack([np.bincount(each, minlength=k) for each in labels]),
    }


def _recovery(references: Ints, truth: Ints) -> Floats:
    known = truth >= 0
    return adjusted_rand(references, np.where(known, truth, 0), known)


def percentiles(curves: Floats, *levels: float) -> list[Floats]:
    """np.nanquantile over replicates, which would loop in Python over every point of every curve."""
    ordered = np.sort(np.moveaxis(curves, 1, -1), axis=-1)
    last = np.maximum(np.count_nonzero(~np.isnan(ordered), axis=-1, keepdims=True) - 1, 0)
    found: list[Floats] = []
    for level in levels:
        below, above = (np.take_along_axis(ordered, end(level * last).astype(int), -1) for end in (np.floor, np.ceil))
        found.append((below + (above - below) * (level * last % 1))[..., 0])
    return found
