"""The search that mixtures share: many short runs from k-means starts, of which the best are finished."""

from __future__ import annotations

from typing import Any

import numpy as np

from longstab._typing import Floats, Ints
from longstab.kernels import em
from longstab.kernels.lloyd import lloyd, seed
from longstab.kernels.samples import gather, uniforms

THOROUGH = 5  # A mixture's reference fit has this many times the starts, and the subjects that they see.
START_SUBJECTS = 2048
SHORT_TOLERANCE, SHORT_STEPS = 3e-4, 60


def start_weights(weights: Floats, k: int, seeds: Ints, thorough: bool) -> Floats:
    """The weights that starts see. In a large sample, they are those of a random part."""
    wanted = max(START_SUBJECTS, 200 * k) * (THOROUGH if thorough else 1)
    if weights.shape[1] <= wanted:
        return weights
    drawn = np.count_nonzero(weights, axis=1)[:, None]
    return weights * (uniforms(seeds, weights.shape[1], start=2**32) * drawn < wanted)


def picks(seeds: Ints, n_starts: int, k: int) -> Floats:
    """Uniform numbers ``[fit, start, cluster]`` that seed k-means."""
    n_starts = 1 if k == 1 else n_starts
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


def _shaken(posterior: Floats, seeds: Ints, n_starts: int) -> Floats:
    """Partitions drawn from a fit's posterior at rising temperatures: the doubtful subjects move first."""
    chance = uniforms(seeds, n_starts * posterior[0].size, start=2**48).reshape(-1, n_starts, *posterior.shape[1:])
    tempered = posterior[:, None] ** (1 / np.geomspace(1, 100, n_starts))[:, None, None, None]
    return 1.0 * np.argmax(tempered / -np.log1p(-chance), axis=3)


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

    Each start takes `n_given` steps from ``initial[fit, class, parameter]`` with its partition held fixed.
    """
    k, effort, tolerance = initial.shape[1], THOROUGH if thorough else 1, spec.tol / 100 if thorough else spec.tol
    seen = start_weights(weights, k, seeds, thorough)
    sample = gather(values, seen)

    def race(labels: Floats) -> Floats:
        theta, brief = np.repeat(initial[:, None], labels.shape[1], axis=1), min(SHORT_STEPS, spec.max_iter)
        short = em.climb(model, sample, theta, max(SHORT_TOLERANCE, tolerance), brief, labels, n_given)
        return short.best(2 * effort).theta

    leaders = race(start_labels(spaces, seen, picks(seeds, effort * spec.n_starts, k)))
    end = em.climb(model, sample, leaders, tolerance, spec.max_iter).best()
    if thorough and k > 1:  # k-means never proposes classes that overlap, or that differ in a few subjects.
        leaders = race(_shaken(em.climb(model, sample, end.theta, 0, 0).posterior, seeds, effort * spec.n_starts))
        end = em.climb(model, sample, np.concatenate([end.theta, leaders], axis=1), tolerance, spec.max_iter).best()
    # On all subjects. Even where the starts saw them all, one more climb gets past some plateaus.
    end = em.climb(model, sample if seen is weights else gather(values, weights), end.theta, tolerance, spec.max_iter)
    status = np.where(end.gain[:, 0] < spec.tol, em.CONVERGED, em.UNCONVERGED)
    return end.theta[:, 0], np.where(np.isinf(end.objective[:, 0]), em.FAILED, status)
