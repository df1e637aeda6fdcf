"""The variables that follow from the labels, and so change when a result is sliced."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from longstab._typing import Floats
from longstab.engine.settings import Settings
from longstab.panel.model import TIME_TOLERANCE
from longstab.results.pairwise import PairSource, evaluated_subjects, pairwise_arrays
from longstab.statistics import adjusted_rand, decompose, instability, label_frequency, standard_errors
from longstab.statistics.diagnostics import nearly_empty, rank_association
from longstab.statistics.scores import score

# A label, or a pair's being together or apart, is settled at this frequency.
SETTLED = 0.9


def pair_source(arrays: Mapping[Any, Any], settings: Settings) -> PairSource:
    labels, counts, weights = (np.asarray(arrays[v]) for v in ("boot_labels", "boot_counts", "representation_weight"))
    return PairSource(labels, counts, settings.protocol.evaluate, weights, settings.k)


def measures(arrays: Mapping[str, Any], settings: Settings) -> dict[str, Any]:
    """Every statistic of a result, from its other variables."""
    source = pair_source(arrays, settings)
    references, boot, k = arrays["labels"], source.labels, source.k
    evaluated = evaluated_subjects(source.counts, source.evaluate)
    terms = decompose(boot, source.weights, evaluated)
    errors = standard_errors(boot, source.weights, evaluated)
    scores = [score(*each, evaluated, k) for each in zip(boot, arrays["fit_status"], references, strict=True)]
    frequency = np.stack([label_frequency(each, k, evaluated) for each in boot])
    sizes = np.stack([np.bincount(each, minlength=k) for each in references])
    # A few replicates may carry a class on past the reference's follow-up, and would make a band by themselves.
    band = _percentiles(arrays["boot_class_curve"], 0.025, 0.975)
    low, high = np.where(np.isnan(arrays["class_curve"]), np.nan, band)
    # Rounding errors in times must not be ranked.
    follow_up = np.round(arrays["follow_up"] / (TIME_TOLERANCE * arrays["follow_up"].max() or 1) / 1000)
    return {
        "mean_sampling_variance": terms.sampling,
        "mean_representation_variance": terms.representation,
        "dominant_fraction": terms.dominant_fraction,
        **pairwise_arrays(source),
        "subject_sampling_variance": terms.subject_sampling,
        "subject_representation_variance": terms.subject_representation,
        "ari": np.stack([each.ari for each in scores]),
        "jaccard": np.stack([each.jaccard for each in scores]),
        "label_frequency": frequency,
        "ambiguous": ~np.any(frequency >= SETTLED, axis=2),
        "between_ari": np.stack([adjusted_rand(references, each) for each in references]),
        "between_sampling_variance": terms.between_sampling,
        "between_representation_variance": terms.between_representation,
        "sampling_instability": np.diag(terms.between_sampling).copy(),
        "restart_instability": np.array([instability(each) for each in arrays["restart_labels"]]),
        "mean_representation_variance_bias": terms.representation_bias,
        "mean_sampling_variance_se": errors[0],
        "mean_representation_variance_se": errors[1],
        "dominant_fraction_se": errors[2],
        "mean_sampling_variance_pair_se": terms.pair_errors[0],
        "mean_representation_variance_pair_se": terms.pair_errors[1],
        "dominant_fraction_pair_se": terms.pair_errors[2],
        "n_pairs": terms.n_pairs,
        "unevaluated_fraction": terms.unevaluated_fraction,
        "cluster_size": sizes,
        "nearly_empty": nearly_empty(sizes),
        "visits_association": rank_association(references, arrays["n_visits"]),
        "follow_up_association": rank_association(references, follow_up),
        "class_curve_low": low,
        "class_curve_high": high,
        "recovery": _recovery(references, arrays.get("truth")),
    }


def _recovery(references: Any, truth: Any) -> Floats | None:
    if truth is None:
        return None
    known = truth >= 0
    return adjusted_rand(references, np.where(known, truth, 0), known)


def _percentiles(curves: Floats, *levels: float) -> list[Floats]:
    """np.nanquantile over replicates, which would loop in Python over every point of every curve."""
    ordered = np.sort(np.moveaxis(curves, 1, -1), axis=-1)
    last = np.maximum(np.count_nonzero(~np.isnan(ordered), axis=-1, keepdims=True) - 1, 0)
    found: list[Floats] = []
    for level in levels:
        below, above = (np.take_along_axis(ordered, end(level * last).astype(int), -1) for end in (np.floor, np.ceil))
        found.append((below + (above - below) * (level * last % 1))[..., 0])
    return found
