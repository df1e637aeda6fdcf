"""The user's pipeline, on the data and on batches of simulated panels."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from longstab._typing import Bools, Floats
from longstab.clustering import GrowthMixture
from longstab.clustering.growth.event import spells_of
from longstab.engine import Analysis, streams
from longstab.engine.event import event_of
from longstab.engine.parallel import map_tasks
from longstab.engine.runner import Samples, batches, fit_all
from longstab.engine.streams import Entropy
from longstab.evidence.controls.gap import Gaps, density_gaps
from longstab.evidence.controls.population import Population, Values
from longstab.evidence.controls.rows import Rows
from longstab.parameters import FAILED
from longstab.representations import with_values
from longstab.results.pairwise import evaluated_subjects
from longstab.statistics import adjusted_rand
from longstab.statistics.scores import score

POPULATION, GAPS, STABILITY, POWER, RECOVERY, LIKELIHOOD_RATIO = range(100, 106)  # Stages of random streams.
MAX_PANELS = 100_000
N_BOOT, CONTROL_REPLICATES = 100, 8

Source = str | tuple[float, float]  # A continuous control's name, or a discrete one's separation and share.


def gaps_of(analysis: Analysis, values: Values | None = None) -> list[Gaps]:
    """Each representation's gaps among the fitted subjects, in the data or in these panels."""
    weights = np.repeat(analysis.everyone, len(values[0]) if values else 1, axis=0)
    data = with_values(analysis.data, values)
    features = (encoding.features(data, weights).values for encoding in analysis.lineup.encodings.values())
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
        event = event_of(analysis.clusterer)
        spells = spells_of(analysis.data, event) if event else None
        uneven = isinstance(analysis.clusterer, GrowthMixture) and analysis.clusterer.residual == "subject"
        rows = Rows.of(analysis.data, analysis.lineup.covariates, uneven)
        population = Population.fit(rows, analysis.panel.groups, streams.generator(seed, POPULATION), spells)
        return cls(analysis, population, seed, n_jobs, progress)

    def gaps(self, stage: int, sources: Sequence[Source], n_panels: int) -> Floats:
        """``[source, panel, representation]``."""
        return self._run(partial(_gaps, self.analysis), stage, sources, n_panels)["gap"]

    def fits(
        self,
        stage: int,
        sources: Sequence[Source],
        n_panels: int,
        analyses: Sequence[Analysis],
        n_boot: int = CONTROL_REPLICATES,
    ) -> dict[str, Any]:
        """ari, jaccard, n_fits, n_failed and any recovery, each ``[source, panel, representation, k]``."""
        return self._run(partial(_fits, analyses, n_boot), stage, sources, n_panels)

    def _run(self, measure: Callable[..., Any], stage: int, sources: Sequence[Source], n_panels: int) -> dict[str, Any]:
        tasks = [(*source, batch) for source in enumerate(sources) for batch in batches(self.analysis, range(n_panels))]
        parts = list(map_tasks(partial(self._batch, measure, stage), tasks, self.n_jobs, self.progress))
        joined = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
        return {name: values.reshape(len(sources), n_panels, *values.shape[1:]) for name, values in joined.items()}

    def _batch(self, measure: Callable[..., Any], stage: int, task: tuple[int, Source, range]) -> Any:
        """Each panel has a seed of its own, so that nothing depends on the size of a batch."""
        number, source, batch = task
        seeds = [streams.child(self.seed, stage, number, panel) for panel in batch]
        generators = [streams.generator(seed, POPULATION) for seed in seeds]
        if isinstance(source, str):
            values, classes = self.population.continuous(source, generators), None
        else:
            values, classes = self.population.discrete(*source, generators)
        return measure(values, classes, seeds)


def _gaps(analysis: Analysis, values: Values, *_: Any) -> dict[str, Floats]:
    return {"gap": np.stack([found.gap for found in gaps_of(analysis, values)], axis=1)}


def _fits(
    analyses: Sequence[Analysis], n_boot: int, values: Values, classes: Bools | None, seeds: Sequence[Entropy]
) -> dict[str, Any]:
    """The protocol on each panel of a batch: a fit on all subjects, and then the replicates."""
    first = analyses[0]
    labels = np.empty((1 + n_boot, len(seeds), len(first.methods), len(analyses), first.panel.n_subjects), np.int8)
    status, counts = (
        np.empty(labels.shape[:-1], np.int8),
        np.empty((1 + n_boot, len(seeds), 1, 1, labels.shape[-1]), int),
    )
    for b in range(1 + n_boot):
        if b:
            samples = Samples.drawn(first, [(seed, b - 1) for seed in seeds], values)
        else:
            samples = Samples.whole(first, streams.REFERENCE, [(seed, 0) for seed in seeds], values)
        counts[b, :, 0, 0] = samples.counts
        for m, fits in enumerate(fit_all(analyses, samples)):
            for j, fit in enumerate(fits):
                labels[b, :, m, j], status[b, :, m, j] = fit.labels, fit.status

    evaluated = evaluated_subjects(np.broadcast_to(counts[1:], labels[1:].shape), first.protocol.evaluate)
    largest = max(each.k for each in analyses)
    ari, jaccard = score(labels[1:], np.maximum(status[1:], status[0]), labels[0], evaluated, largest).mean()
    measures = {"ari": ari, "jaccard": np.fmin.reduce(jaccard, axis=-1)}
    measures |= {"n_fits": np.full(ari.shape, 1 + n_boot), "n_failed": np.sum(status == FAILED, axis=0)}
    if classes is not None:
        measures["recovery"] = adjusted_rand(labels[0], np.broadcast_to(classes[:, None, None], labels[0].shape) * 1)
    return measures
