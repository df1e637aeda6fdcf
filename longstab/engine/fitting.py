"""Fit the pipeline: once on all subjects, and again on each replicate."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from longstab._typing import Floats, Ints
from longstab.clustering import Partitions
from longstab.clustering.base import by_size
from longstab.engine import streams
from longstab.engine.analysis import Analysis
from longstab.engine.checkpoint import Checkpoint
from longstab.engine.parallel import map_tasks
from longstab.engine.records import Reference, Replicates
from longstab.engine.streams import Entropy
from longstab.kernels.em import FAILED

# A batch spreads Python's overhead over many fits. It stays small enough for the cache, and for a prompt Ctrl-C.
BATCH_ROWS, BATCH_FITS = 2**17, 50


def batches(analysis: Analysis, indices: range) -> list[range]:
    size = int(np.clip(BATCH_ROWS // analysis.panel.n_visits.sum(), 1, BATCH_FITS))
    return [indices[start : start + size] for start in range(0, len(indices), size)]


def partition(
    analysis: Analysis, name: str, weights: Floats, seeds: Ints, values: Sequence[Floats] | None = None
) -> Partitions:
    """Refit one representation and the clusterer on each row of `weights`, and assign every subject."""
    alike = values is None and (weights == weights[0]).all()
    features = analysis.encoders[name].features(weights[:1] if alike else weights, values)
    return analysis.clusterer.fit(features, weights, analysis.k, seeds)


def with_noise(
    analysis: Analysis, seed: Entropy, indices: Sequence[int], values: Sequence[Floats] | None = None
) -> Sequence[Floats] | None:
    """The observed values, or these, with the protocol's noise for each replicate. Unchanged if it has none."""
    if not analysis.protocol.noise:
        return values
    noisy = []
    for outcome, (curves, sd) in enumerate(zip(analysis.panel.outcomes, analysis.protocol.noise, strict=True)):
        errors = [streams.generator(seed, streams.NOISE, b, outcome).normal(0, sd, len(curves.y)) for b in indices]
        noisy.append((curves.y if values is None else values[outcome]) + np.array(errors))
    return noisy


def _class_curves(analysis: Analysis, fit: Partitions, weights: Floats) -> Floats:
    """The fit's curves, NaN outside each class's follow-up."""
    covered = [outcome.covered(fit.labels, weights, analysis.k) for outcome in analysis.follow_up]
    return np.where(np.stack(covered, axis=2), fit.curves, np.nan)


def _reference(analysis: Analysis, seed: Entropy, name: str) -> Reference:
    features, seeds = analysis.encoders[name].features(analysis.everyone), streams.seeds(seed, streams.REFERENCE, [0])
    fit = analysis.clusterer.fit(features, analysis.everyone, analysis.k, seeds, thorough=True)
    if fit.status[0] == FAILED:
        raise ValueError(
            f"The {analysis.clusterer.describe()} could not be fitted to {name!r} with k={analysis.k}, even on all "
            "subjects. Lower k, or use a simpler clusterer, or one with a prior."
        )
    labels = fit.labels[0]
    order = by_size(labels, analysis.k)
    curves = features.coefficient_curves
    return Reference(
        labels=np.argsort(order).astype(np.int8)[labels],
        status=int(fit.status[0]),
        features=features.coefficients[0],
        feature_names=features.names,
        penalised=features.penalised,
        mean_curve=curves.origin[0],
        feature_curves=curves.axes[0],
        class_curves=_class_curves(analysis, fit, analysis.everyone)[0, order],
        class_shares=fit.shares[0, order],
        posterior=None if fit.posterior is None else fit.posterior[0][:, order],
        log_likelihood=np.nan if fit.log_likelihood is None else float(fit.log_likelihood[0]),
        n_parameters=np.nan if fit.n_parameters is None else float(fit.n_parameters[0]),
    )


def fit_references(analysis: Analysis, seed: Entropy, n_jobs: int | None = 1) -> dict[str, Reference]:
    """Each representation and the clusterer, fitted on all subjects."""
    fits = map_tasks(partial(_reference, analysis, seed), analysis.encoders, n_jobs, progress=False)
    return dict(zip(analysis.encoders, fits, strict=True))


def _refit_batch(analysis: Analysis, seed: Entropy, restarts: bool, indices: range) -> Replicates:
    panel, protocol = analysis.panel, analysis.protocol
    if restarts:
        counts: Ints = np.ones((len(indices), panel.n_subjects), np.int8)
    elif protocol.given is not None:
        counts = protocol.given[indices]
    else:
        counts = np.array([protocol.counts(panel, streams.generator(seed, streams.DRAWS, b)) for b in indices])
    weights, seeds = (
        counts * analysis.everyone,
        streams.seeds(seed, streams.RESTARTS if restarts else streams.STARTS, indices),
    )
    values = None if restarts else with_noise(analysis, seed, indices)
    # One at a time, so that only labels outlive a fit.
    fits = (partition(analysis, name, weights, seeds, values) for name in analysis.encoders)
    kept = [(fit.labels, fit.status, _class_curves(analysis, fit, weights), fit.shares) for fit in fits]
    return Replicates(counts, *map(np.array, zip(*kept, strict=True)))


def _collect(pieces: Iterator[tuple[slice, Replicates]], size: int) -> Replicates:
    """Write pieces into their places as they come, so that they are never all held twice."""
    whole: dict[str, Ints] = {}
    for place, piece in pieces:
        for name, part in vars(piece).items():
            axis = 0 if name == "counts" else 1
            if name not in whole:
                whole[name] = np.empty((*part.shape[:axis], size, *part.shape[axis + 1 :]), part.dtype)
            whole[name].swapaxes(0, axis)[place] = part.swapaxes(0, axis)
    return Replicates(**whole)  # type: ignore[arg-type]


def refit(
    analysis: Analysis,
    seed: Entropy,
    count: int,
    *,
    restarts: bool = False,
    earlier: Replicates | None = None,
    checkpoint: Checkpoint | None = None,
    n_jobs: int | None = 1,
    progress: bool | None = False,
) -> Replicates:
    """Replicates 0 to count − 1, of which the first may be `earlier` ones. With `restarts`, all subjects enter each."""
    first = 0 if earlier is None else len(earlier.counts)
    named = {f"replicates-{part.start}-{part.stop}": part for part in batches(analysis, range(first, count))}
    missing = {key: part for key, part in named.items() if checkpoint is None or key not in checkpoint}

    def pieces() -> Iterator[tuple[slice, Replicates]]:
        if earlier is not None:
            yield slice(first), earlier
        fresh = map_tasks(partial(_refit_batch, analysis, seed, restarts), missing.values(), n_jobs, progress)
        for (key, part), piece in zip(missing.items(), fresh, strict=True):
            if checkpoint is not None:
                checkpoint[key] = vars(piece)
            yield slice(part.start, part.stop), piece
        for key, part in named.items():
            if checkpoint is not None and key not in missing:
                yield slice(part.start, part.stop), Replicates(**checkpoint[key])

    return _collect(pieces(), count)
