"""Control panels: simulate them in batches, and measure their gaps or run the user's pipeline on them."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import NamedTuple

import numpy as np

from longstab._typing import Floats, Ints
from longstab.engine import Analysis, repeatability
from longstab.engine.repeatability import Candidate
from longstab.engine.runner import batch_size, even_size
from longstab.growth.event.times import risk_intervals
from longstab.null_models.gap import Gaps, density_gaps
from longstab.null_models.population import Population, Values
from longstab.null_models.rows import PanelRows
from longstab.representations import with_values
from longstab.resampling import streams
from longstab.resampling.scheduler import Arrays, Plan, joined
from longstab.resampling.streams import Entropy
from longstab.statistics import adjusted_rand

POPULATION, GAPS, STABILITY, POWER, RECOVERY = range(100, 105)  # Stages of random streams.
MAX_PANELS = 100_000
CONTROL_REPLICATES = 8
# In a panel without classes, the draw moves the clusters far more than a longer search would.
FEW_STARTS, STARTS = 4, 10

Source = str | tuple[float, float]  # A continuous control's name, or a discrete one's separation and share.


class PanelKey(NamedTuple):
    """Names a simulated panel. Each has a seed of its own, so that nothing depends on the others in its batch."""

    stage: int
    place: int  # Of its source, among those of the stage.
    source: Source
    number: int


Judge = Callable[[Sequence[PanelKey]], Plan[Sequence[bool]]]  # Whether a test rejects each of some panels.


def panel_keys(stage: int, sources: Sequence[Source], numbers: range) -> list[PanelKey]:
    """These panels of each source in turn."""
    return [PanelKey(stage, place, source, number) for place, source in enumerate(sources) for number in numbers]


def gaps_of(analysis: Analysis, values: Values | None = None) -> list[Gaps]:
    """Each representation's gaps among the fitted subjects, in the data or in these panels."""
    weights = np.repeat(analysis.everyone, len(values[0]) if values else 1, axis=0)
    data = with_values(analysis.data, values)
    features = (encoding.features(data, weights).values for encoding in analysis.method_set.encodings.values())
    return [density_gaps(each[:, ~analysis.outlier], analysis.k) for each in features]


@dataclass(frozen=True, eq=False)
class ControlSimulator:
    """A population that imitates the data. `gaps` and `fits` are steps of a plan, whose tasks go to `perform`."""

    analyses: Mapping[int, Analysis]  # By k.
    population: Population
    seed: Entropy

    @classmethod
    def of(cls, analyses: Mapping[int, Analysis], seed: Entropy) -> ControlSimulator:
        analysis = analyses[max(analyses)]
        event = analysis.clusterer.event_columns
        spells = risk_intervals(analysis.data, event) if event else None
        rows = PanelRows.of(analysis.data, analysis.method_set.covariates, analysis.clusterer.noise_model)
        population = Population.fit(rows, analysis.panel.groups, streams.generator(seed, POPULATION), spells)
        return cls(analyses, population, seed)

    @property
    def analysis(self) -> Analysis:
        return self.analyses[max(self.analyses)]

    def gaps(self, panels: Sequence[PanelKey]) -> Plan[Floats]:
        """``[panel, representation]``."""
        pieces = yield [(batch, None, 0) for batch in self.batches(panels, 1)]
        return joined(pieces)["gap"]

    def fits(self, panels: Sequence[PanelKey], candidate: Candidate, n_boot: int = CONTROL_REPLICATES) -> Plan[Arrays]:
        """ari, jaccard, recovery, n_fits and n_failed of each panel."""
        pieces = yield [(batch, candidate, n_boot) for batch in self.batches(panels, n_boot)]
        return joined(pieces)

    def batches(self, panels: Sequence[PanelKey], fits_each: int) -> list[tuple[PanelKey, ...]]:
        size = even_size(len(panels), max(batch_size(self.analysis) // fits_each, 1))
        return [tuple(panels[start : start + size]) for start in range(0, len(panels), size)]

    def perform(self, task: tuple[Sequence[PanelKey], Candidate | None, int]) -> Arrays:
        """Simulate a batch of panels. Cluster them and their replicates or, without a candidate, find their gaps."""
        panels, candidate, n_boot = task
        values, classes = self.simulated(panels)
        if candidate is None:
            return {"gap": np.stack([found.gap for found in gaps_of(self.analysis, values)], axis=1)}
        most_starts = STARTS if panels[0].stage == RECOVERY else FEW_STARTS
        found = repeatability.on_panels(
            self.analyses[candidate.k], candidate.representation, values, self.seeds(panels), n_boot, most_starts
        )
        found["recovery"] = adjusted_rand(found.pop("labels"), classes)
        return found

    def seeds(self, panels: Sequence[PanelKey]) -> list[Entropy]:
        return [streams.child(self.seed, panel.stage, panel.place, panel.number) for panel in panels]

    def simulated(self, panels: Sequence[PanelKey]) -> tuple[Values, Ints]:
        """The panels' values, and their subjects' classes."""
        values, classes = [], []
        for source, own in groupby(zip(panels, self.seeds(panels), strict=True), lambda pair: pair[0].source):
            generators = [streams.generator(seed, POPULATION) for _, seed in own]
            if isinstance(source, str):
                values.append(self.population.continuous(source, generators))
                classes.append(np.zeros((len(generators), self.analysis.panel.n_subjects), bool))
            else:
                drawn, members = self.population.discrete(source[0], source[1], generators)
                values.append(drawn)
                classes.append(members)
        return tuple(map(np.concatenate, zip(*values, strict=True))), np.concatenate(classes).astype(np.int8)
