"""The user's pipeline, on the data and on batches of simulated panels."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from typing import NamedTuple

import numpy as np

from longstab._typing import Floats, Ints
from longstab.clustering import Clusterer
from longstab.engine import Analysis
from longstab.engine.runner import Samples, batches
from longstab.growth import GrowthMixture
from longstab.growth.event.component import spells_of
from longstab.growth.event.findings import event_of
from longstab.mixture.search import Search
from longstab.null_models.gap import Gaps, density_gaps
from longstab.null_models.population import Population, Values
from longstab.null_models.replicates import Cell
from longstab.null_models.rows import PanelRows
from longstab.null_models.scheduler import Arrays, Plan, joined
from longstab.parameters import FAILED
from longstab.representations import with_values
from longstab.resampling import streams
from longstab.resampling.streams import Entropy
from longstab.results.pairwise import evaluated_subjects
from longstab.statistics import adjusted_rand
from longstab.statistics.scores import score

POPULATION, GAPS, STABILITY, POWER, RECOVERY, LIKELIHOOD_RATIO = range(100, 106)  # Stages of random streams.
MAX_PANELS = 100_000
CONTROL_REPLICATES = 8
# In a panel without classes, the draw moves the clusters far more than a longer search would.
FEW_STARTS, STARTS, SLACK = 4, 10, 0.02

Source = str | tuple[float, float]  # A continuous control's name, or a discrete one's separation and share.


class Draw(NamedTuple):
    """A simulated panel. It has a seed of its own, so that nothing depends on the others in its batch."""

    stage: int
    place: int  # Of its source, among those of the stage.
    source: Source
    number: int


def draws(stage: int, sources: Sequence[Source], numbers: range) -> list[Draw]:
    """These panels of each source in turn."""
    return [Draw(stage, place, source, number) for place, source in enumerate(sources) for number in numbers]


def shortened(search: Search, clusterer: Clusterer, most_starts: int, slack: float = SLACK) -> Search:
    """The search for a simulated sample. A number of starts that the user gave is spent in full."""
    return search if getattr(clusterer, "n_starts", None) else replace(search, most_starts=most_starts, slack=slack)


def gaps_of(analysis: Analysis, values: Values | None = None) -> list[Gaps]:
    """Each representation's gaps among the fitted subjects, in the data or in these panels."""
    weights = np.repeat(analysis.everyone, len(values[0]) if values else 1, axis=0)
    data = with_values(analysis.data, values)
    features = (encoding.features(data, weights).values for encoding in analysis.method_set.encodings.values())
    return [density_gaps(each[:, ~analysis.outlier], analysis.k) for each in features]


@dataclass(frozen=True, eq=False)
class ControlPanels:
    """A population that imitates the data. `gaps` and `fits` are steps of a plan, whose tasks go to `perform`."""

    analyses: Mapping[int, Analysis]  # By k.
    population: Population
    seed: Entropy

    @classmethod
    def of(cls, analyses: Mapping[int, Analysis], seed: Entropy) -> ControlPanels:
        analysis = analyses[max(analyses)]
        event = event_of(analysis.clusterer)
        spells = spells_of(analysis.data, event) if event else None
        uneven = isinstance(analysis.clusterer, GrowthMixture) and analysis.clusterer.residual == "subject"
        rows = PanelRows.of(analysis.data, analysis.method_set.covariates, uneven)
        population = Population.fit(rows, analysis.panel.groups, streams.generator(seed, POPULATION), spells)
        return cls(analyses, population, seed)

    @property
    def analysis(self) -> Analysis:
        return self.analyses[max(self.analyses)]

    def gaps(self, panels: Sequence[Draw]) -> Plan[Floats]:
        """``[panel, representation]``."""
        pieces = yield [(batch, None, 0) for batch in self._batches(panels, 1)]
        return joined(pieces)["gap"]

    def fits(self, panels: Sequence[Draw], cell: Cell, n_boot: int = CONTROL_REPLICATES) -> Plan[Arrays]:
        """ari, jaccard, recovery, n_fits and n_failed of each panel."""
        pieces = yield [(batch, cell, n_boot) for batch in self._batches(panels, n_boot)]
        return joined(pieces)

    def _batches(self, panels: Sequence[Draw], fits_each: int) -> list[tuple[Draw, ...]]:
        size = max(len(batches(self.analysis, range(len(panels) * fits_each))[0]) // fits_each, 1)
        return [tuple(panels[start : start + size]) for start in range(0, len(panels), size)]

    def perform(self, task: tuple[Sequence[Draw], Cell | None, int]) -> Arrays:
        panels, cell, n_boot = task
        seeds = [streams.child(self.seed, panel.stage, panel.place, panel.number) for panel in panels]
        values, classes = self._simulated(panels, seeds)
        if cell is None:
            return {"gap": np.stack([found.gap for found in gaps_of(self.analysis, values)], axis=1)}
        most_starts = STARTS if panels[0].stage == RECOVERY else FEW_STARTS
        return _protocol(self.analyses[cell.k], cell.representation, n_boot, values, classes, seeds, most_starts)

    def _simulated(self, panels: Sequence[Draw], seeds: Sequence[Entropy]) -> tuple[Values, Ints]:
        """The panels' values, and their subjects' classes."""
        values, classes = [], []
        for source, own in groupby(zip(panels, seeds, strict=True), lambda pair: pair[0].source):
            generators = [streams.generator(seed, POPULATION) for _, seed in own]
            if isinstance(source, str):
                values.append(self.population.continuous(source, generators))
                classes.append(np.zeros((len(generators), self.analysis.panel.n_subjects), bool))
            else:
                drawn, members = self.population.discrete(source[0], source[1], generators)
                values.append(drawn)
                classes.append(members)
        return tuple(map(np.concatenate, zip(*values, strict=True))), np.concatenate(classes).astype(np.int8)


def _protocol(
    analysis: Analysis,
    name: str,
    n_boot: int,
    values: Values,
    classes: Ints,
    seeds: Sequence[Entropy],
    most_starts: int,
) -> Arrays:
    """On each panel of a batch: a fit on all subjects, and then the replicates."""

    def fitted(samples: Samples) -> Arrays:
        search = shortened(samples.search, analysis.clusterer, most_starts)
        fit = samples.bind(analysis, name).fit(analysis.k, search)
        return {"labels": fit.labels, "status": fit.status, "counts": samples.counts}

    def replicates(batch: range) -> Samples:
        numbers, panels = np.divmod(batch, len(seeds))
        keys = [(seeds[panel], int(number)) for number, panel in zip(numbers, panels, strict=True)]
        return Samples.drawn(analysis, keys, [outcome[panels] for outcome in values])

    whole = fitted(Samples.whole(analysis, streams.REFERENCE, [(seed, 0) for seed in seeds], values))
    boot = joined([fitted(replicates(batch)) for batch in batches(analysis, range(n_boot * len(seeds)))])
    labels, status, counts = (each.reshape(n_boot, len(seeds), *each.shape[1:]) for each in boot.values())
    evaluated = evaluated_subjects(counts, analysis.protocol.evaluate)
    ari, jaccard = score(labels, np.maximum(status, whole["status"]), whole["labels"], evaluated, analysis.k).mean()
    return {
        "ari": ari,
        "jaccard": np.fmin.reduce(jaccard, axis=-1),
        "recovery": adjusted_rand(whole["labels"], classes),
        "n_fits": np.full(len(seeds), 1 + n_boot),
        "n_failed": np.sum(status == FAILED, axis=0) + (whole["status"] == FAILED),
    }
