"""The search that mixtures share: many short runs from k-means starts, of which the best are finished."""

from __future__ import annotations

from typing import Any

import numpy as np

from longstab._typing import Floats, Ints
from longstab.clustering.lloyd import lloyd, seed
from longstab.numerics import em
from longstab.numerics.samples import gather, uniforms

THOROUGH = 5  # The reference fit has this many times the starts, and the subjects that they see.
START_SUBJECTS = 2048
SHORT_TOLERANCE, SHORT_STEPS = 3e-4, 60


def start_weights(weights: Floats, k: int, seeds: Ints, thorough: bool) -> Floats:
    """The weights that starts see. In a large sample, they are those of a random part."""
    wanted = max(START_SUBJECTS, 200 * k) * (THOROUGH if thorough else 1)
    drawn = np.count_nonzero(weights, axis=1)[:, None]
    if drawn.max() <= wanted:
        return weights
    return weights * (uniforms(seeds, weights.shape[1], start=2**32) * drawn < wanted)


def picks(seeds: Ints, n_starts: int, k: int, thorough: bool) -> Floats:
    """Uniform numbers ``[fit, start, cluster]`` that seed k-means."""
    n_starts = 1 if k == 1 else n_starts * (THOROUGH if thorough else 1)
    return uniforms(seeds, n_starts * k).reshape(len(seeds), n_starts, k)


def start_labels(spaces: list[Floats], weights: Floats, uniform: Floats) -> Floats:
    """Partitions ``[fit, start, block, lane]`` by k-means, in each of the spaces in turn.

    Between fitted curves k-means follows the widest direction. On whitened features it finds differences in shape.
    """
    samples = [gather(space, weights) for space in spaces[: uniform.shape[1]]]
    labels = np.empty((*uniform.shape[:2], *samples[0].weights.shape[1:]))
    for turn, sample in enumerate(samples):
        own = np.s_[:, turn :: len(samples)]
        labels[own] = lloyd(sample, seed(sample, uniform[own]), 10, patience=0.01).labels
    return labels


def search(
    model: Any,
    values: Floats,
    weights: Floats,
    spaces: list[Floats],
    initial: Floats,
    seeds: Ints,
    spec: Any,
    thorough: bool,
    n_given: int = 1,
) -> tuple[Floats, Ints]:
    """The best parameters and their status, by the ``n_starts``, ``tol`` and ``max_iter`` of `spec`.

    Each start takes `n_given` steps from ``initial[fit, class, parameter]`` with its k-means partition held fixed.
    """
    k, tolerance = initial.shape[1], spec.tol / 100 if thorough else spec.tol
    seen = start_weights(weights, k, seeds, thorough)
    labels = start_labels(spaces, seen, picks(seeds, spec.n_starts, k, thorough))
    sample, theta = gather(values, seen), np.repeat(initial[:, None], labels.shape[1], axis=1)
    short = em.climb(
        model, sample, theta, max(SHORT_TOLERANCE, tolerance), min(SHORT_STEPS, spec.max_iter), labels, n_given
    )
    end = em.climb(model, sample, short.best(2 * THOROUGH if thorough else 2), tolerance, spec.max_iter)
    whole = sample if seen is weights else gather(values, weights)
    end = em.climb(model, whole, end.best(), tolerance, spec.max_iter)
    status = np.where(end.gain[:, 0] < spec.tol, em.CONVERGED, em.UNCONVERGED)
    return end.theta[:, 0], np.where(np.isinf(end.objective[:, 0]), em.FAILED, status)
