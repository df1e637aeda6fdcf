"""The user's pipeline, on the data and on batches of simulated panels."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from longstab._typing import Bools, Floats, Ints
from longstab.api.main import checked_n_boot
from longstab.engine import Analysis, streams
from longstab.engine.fitting import batches, with_noise
from longstab.engine.parallel import map_tasks
from longstab.engine.streams import Entropy
from longstab.evidence.controls.gap import Gaps, density_gaps
from longstab.evidence.controls.population import Population, Values
from longstab.kernels.em import FAILED
from longstab.results.pairwise import evaluated_subjects
from longstab.statistics import adjusted_rand, cross_tabulate
from longstab.statistics.agreement import ari_of, jaccard_of

POPULATION, GAPS, STABILITY, POWER, RECOVERY, LIKELIHOOD_RATIO = range(100, 106)  # Stages of random streams.
MAX_PANELS = 100_000
N_BOOT, CONTROL_REPLICATES = 100, 8

Source = str | tuple[float, float]  # A continuous control's name, or a discrete one's separation and share.


def n_replicates(n_boot: int | None, analysis: Analysis) -> int:
    """The data's replicates: as asked, as many as the user's own draws, or half as many as `stability` takes."""
    return checked_n_boot(N_BOOT if n_boot is None and analysis.protocol.given is None else n_boot, analysis)


class Agreement(NamedTuple):
    """Means over replicates."""

    ari: Floats
    jaccard: Floats  # ..., cluster: NaN for one that is empty in the reference


def agreement(labels: Ints, status: Ints, reference: Ints, evaluated: Bools | None, k: int) -> Agreement:
    """Of ``labels[replicate, ..., subject]`` with the reference. A failed fit agrees with nothing."""
    tables, worked = cross_tabulate(labels, reference, evaluated, k), status != FAILED
    return Agreement(_mean(ari_of(tables) * worked), _mean(jaccard_of(tables) * worked[..., None]))


def _mean(values: Floats) -> Floats:
    """Over the replicates that evaluate anyone; NaN, without a warning, if none does."""
    with np.errstate(invalid="ignore"):
        return np.nansum(values, axis=0) / np.isfinite(values).sum(axis=0)


def gaps_of(analysis: Analysis, values: Values | None = None) -> list[Gaps]:
    """Each representation's gaps among the fitted subjects, in the data or in these panels."""
    weights = np.repeat(analysis.everyone, len(values[0]) if values else 1, axis=0)
    features = (encoder.features(weights, values).values for encoder in analysis.encoders.values())
    return [density_gaps(each[:, ~analysis.outlier], analysis.k) for each in features]


@dataclass(frozen=True, eq=False)
class Trials:
    """A population that imitates the data. What is measured on its panels comes as arrays that lead with the panel."""

    analysis: Analysis
    population: Population
    seed: Entropy
    n_jobs: int | None
    progress: bool | None

    @classmethod
    def of(cls, analysis: Analysis, seed: Entropy, n_jobs: int | None, progress: bool | None) -> Trials:
        population = Population.fit(analysis.panel, ~analysis.outlier, streams.generator(seed, POPULATION))
        return cls(analysis, population, seed, n_jobs, progress)

    def gaps(self, stage: int, sources: Sequence[Source], n_panels: int) -> Floats:
        """``[source, panel, representation]``."""
        return self._run(_gaps, stage, sources, n_panels)["gap"]

    def fits(
        self, stage: int, sources: Sequence[Source], n_panels: int, ks: Sequence[int], n_boot: int = CONTROL_REPLICATES
    ) -> dict[str, Any]:
        """ari, jaccard, n_fits, n_failed and any recovery, each ``[source, panel, representation, k]``."""
        return self._run(partial(_fits, ks, n_boot), stage, sources, n_panels)

    def _run(self, measure: Callable[..., Any], stage: int, sources: Sequence[Source], n_panels: int) -> dict[str, Any]:
        tasks = [(*source, batch) for source in enumerate(sources) for batch in batches(self.analysis, range(n_panels))]
        parts = list(map_tasks(partial(self._batch, measure, stage), tasks, self.n_jobs, self.progress))
        joined = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
        return {name: values.reshape(len(sources), n_panels, *values.shape[1:]) for name, values in joined.items()}

    def _batch(self, measure: Callable[..., Any], stage: int, task: tuple[int, Source, range]) -> Any:
        number, source, batch = task
        generator = streams.generator(self.seed, stage, number, batch.start)
        if isinstance(source, str):
            return measure(self.analysis, self.population.continuous(source, len(batch), generator), None, generator)
        return measure(self.analysis, *self.population.discrete(*source, len(batch), generator), generator)


def _gaps(analysis: Analysis, values: Values, *_: Any) -> dict[str, Floats]:
    return {"gap": np.stack([found.gap for found in gaps_of(analysis, values)], axis=1)}


def _fits(
    ks: Sequence[int], n_boot: int, analysis: Analysis, values: Values, classes: Bools | None, generator: Any
) -> dict[str, Any]:
    """The protocol on each panel of a batch: a fit on all subjects, and then the replicates."""
    protocol, size, n = analysis.protocol, len(values[0]), analysis.panel.n_subjects
    counts = np.ones((1 + n_boot, size, n), int)
    for drawn in counts[1:].reshape(-1, n):
        given = protocol.given
        drawn[:] = protocol.counts(analysis.panel, generator) if given is None else generator.choice(given)
    labels = np.empty((1 + n_boot, size, len(analysis.encoders), len(ks), n), np.int8)
    status = np.empty(labels.shape[:-1], np.int8)
    for b, weights in enumerate(counts * analysis.everyone):
        seeds = generator.integers(2**64, size=size, dtype=np.uint64)
        perturbed = with_noise(analysis, int(seeds[0]), range(size), values) if b else values
        for m, encoder in enumerate(analysis.encoders.values()):
            features = encoder.features(weights, perturbed)
            for j, k in enumerate(ks):
                fit = analysis.clusterer.fit(features, weights, k, seeds)
                labels[b, :, m, j], status[b, :, m, j] = fit.labels, fit.status

    evaluated = evaluated_subjects(np.broadcast_to(counts[1:, :, None, None], labels[1:].shape), protocol.evaluate)
    ari, jaccard = agreement(labels[1:], np.maximum(status[1:], status[0]), labels[0], evaluated, max(ks))
    measures = {"ari": ari, "jaccard": np.fmin.reduce(jaccard, axis=-1)}
    measures |= {"n_fits": np.full(ari.shape, 1 + n_boot), "n_failed": np.sum(status == FAILED, axis=0)}
    if classes is not None:
        measures["recovery"] = adjusted_rand(labels[0], np.broadcast_to(classes[:, None, None], labels[0].shape) * 1)
    return measures
