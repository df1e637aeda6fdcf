"""The test of classes against continua, by their likelihoods.

Classes must beat each of several fitted continua, by more than they do in panels that are drawn from that continuum.
The two models are not nested, so no table has that distribution (Cox 1961; Williams 1970). The data and the panels get
the same short search and the same rough integration.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from longstab._typing import Floats
from longstab.clustering.method import BoundMethod
from longstab.engine import Analysis
from longstab.engine.analysis import bound_continuum, with_basis
from longstab.engine.runner import SLACK, batch_size, batches, even_size
from longstab.growth import GrowthMixture
from longstab.growth.continuum import PATH, free_log_likelihood, simulated, tied_solver
from longstab.mixture.continuum import Path, Shape, Sheet, TiedEffort, TiedFit
from longstab.mixture.search import Search
from longstab.null_models.panels import ControlSimulator, Judge, PanelKey
from longstab.parameters import FAILED, Parameters, take
from longstab.representations import with_values
from longstab.resampling import streams
from longstab.resampling.scheduler import Arrays, Plan, Scheduler, joined
from longstab.resampling.streams import Entropy
from longstab.statistics.sequential import LEVEL, SequentialTest

CONTINUUM = 106  # The stage of this module's random streams.
SHAPES: dict[str, Shape] = {
    # A fitted density follows the sample's accidents. Chance makes the best classes where it is in truth flat.
    "corner": Path(most_turn=120, is_flat=True),
    "path": PATH,
    "triangle": Sheet(is_triangle=True),
    "square": Sheet(is_triangle=False),
    "arc": Path(n_segments=8, most_turn=45),
}
ARC_VERTICES = 2  # Its turns are so limited that it is worth about so many more vertices than the path.
STARTS, EFFORT = 6, TiedEffort(max_steps=30, tolerance=0.1)
# In log-likelihood a subject. No shape is exactly right, so a large sample would always find a smaller gain.
LEAST_GAIN = 0.005


def can_test(analysis: Analysis) -> bool:
    """Whether panels can be drawn from a continuum: subjects must be independent, and the curves need a basis."""
    return bool(with_basis(analysis)) and analysis.panel.groups is None and not analysis.clusterer.event_columns


def decides(analysis: Analysis) -> bool:
    """Whether this test gives the p-value. For plain normal values without weights, the test for a gap does."""
    model = analysis.clusterer
    is_plain = model.noise_model != "subject" and all(visits.family.is_plain for visits in analysis.data)
    return can_test(analysis) and (analysis.panel.weights is not None or (model.models_visits and not is_plain))


class _FreeClasses(NamedTuple):
    fits: list[Parameters]  # By sample.
    log_likelihood: Floats  # sample: as `TiedFit` has it
    constants: Parameters  # A fit to the whole batch.


def _classes(samples: BoundMethod, ks: Sequence[int], search: Search) -> _FreeClasses:
    """Each sample's classes, at the first of the `ks` whose BIC the next one does not improve on."""
    model, weights = samples.method.clusterer, samples.weights
    assert isinstance(model, GrowthMixture)
    fits: list[Parameters] = []
    heights, scores = np.full((2, len(weights)), -np.inf)
    is_open = np.ones(len(weights), bool)
    for k in ks:
        found = model.fit(samples.view, weights, k, search)
        height = np.where(found["status"] == FAILED, np.nan, free_log_likelihood(samples, found))
        score = height - model.n_parameters(found) * np.log(np.count_nonzero(weights[0])) / 2
        is_open &= (score > scores) | (not fits)
        fits = [take(found, [fit]) if is_better else fits[fit] for fit, is_better in enumerate(is_open)]
        heights[is_open], scores[is_open] = height[is_open], score[is_open]
        if not is_open.any():
            break
    return _FreeClasses(fits, heights, found)


def _fitted(samples: BoundMethod, classes: _FreeClasses, shape: str, bar: float | None = None) -> TiedFit:
    """With a `bar`, a fit goes on only until it is clear whether the classes gain more than that over it."""
    effort = EFFORT._replace(goal=None if bar is None else classes.log_likelihood - bar)
    return tied_solver(samples, classes.constants).fit(SHAPES[shape], classes.fits, effort)


@dataclass(frozen=True, eq=False)
class ContinuumTest:
    """The continua that were fitted to the data, and how much log-likelihood the classes gain over each."""

    analysis: Analysis
    representation: str
    bound: BoundMethod
    ks: tuple[int, ...]  # With several, every panel chooses among them, as the data do.
    seed: Entropy
    continua: dict[str, TiedFit]
    gains: dict[str, float]

    @classmethod
    def of(cls, analysis: Analysis, representation: str, ks: Sequence[int], seed: Entropy) -> ContinuumTest:
        """On this representation or, if it has no basis, on the first that has one."""
        name = representation if representation in with_basis(analysis) else with_basis(analysis)[0]
        bound, seed = bound_continuum(analysis, name), streams.child(seed, CONTINUUM)
        classes = _classes(bound, ks, _search(seed, range(1)))
        (own,) = classes.fits
        k = own["class_mean"].shape[1]
        # It takes three classes to tile a triangle or follow an arc, and four for a square.
        names = ["corner", "path", *["triangle", "arc"] * (k > 2), *["square"] * (k > 3)]
        fits = {name: _fitted(bound, classes, name) for name in names}
        if k == 3:  # An arc is supple enough to hide a gap between so few, so it counts only if BIC prefers it.
            penalty = ARC_VERTICES * own["class_mean"].shape[2] * np.log(np.count_nonzero(bound.weights)) / 2
            if not fits["arc"].log_likelihood > fits["path"].log_likelihood + penalty:
                del fits["arc"]
        gains = {name: (classes.log_likelihood - fit.log_likelihood).item() for name, fit in fits.items()}
        continua = {name: fit._replace(parameters=own | fit.parameters) for name, fit in fits.items()}
        return cls(analysis, name, bound, tuple(ks), seed, continua, gains)

    @property
    def least_gain(self) -> float:
        return float(LEAST_GAIN * self.bound.weights.sum())

    def gains_in(self, samples: BoundMethod, shape: str, search: Search, bar: float | None) -> Floats:
        """``[sample]``: the log-likelihood of the classes, less that of a shape. See `_fitted` for `bar`."""
        classes = _classes(samples, self.ks, search)
        return classes.log_likelihood - _fitted(samples, classes, shape, bar).log_likelihood

    def perform(self, task: tuple[str, range, bool, tuple[int, ...], str]) -> Arrays:
        """The gains in the panels with these numbers, drawn from one continuum. The rest names it for a checkpoint."""
        shape, numbers, in_full, *_ = task
        seed = streams.child(self.seed, list(SHAPES).index(shape))
        generators = [streams.generator(seed, streams.DRAWS, number) for number in numbers]
        samples = simulated(self.bound, SHAPES[shape], self.continua[shape], generators)
        return {"gain": self.gains_in(samples, shape, _search(seed, numbers), None if in_full else self.gains[shape])}

    def drawn(self, shape: str, numbers: range, in_full: bool = False) -> Plan[Floats]:
        """``[panel]``: the gains in panels of a continuum. Unless `in_full`, only their side of the data's is sure."""
        parts = batches(self.analysis, numbers, even_size(len(numbers), batch_size(self.analysis, 25)))
        pieces = yield [(shape, batch, in_full, self.ks, self.representation) for batch in parts]
        return joined(pieces)["gain"]

    def judge(self, simulator: ControlSimulator, scheduler: Scheduler) -> tuple[Judge, Callable[[Any], Arrays]]:
        """This test on the simulator's panels of two classes, and what performs its tasks.

        To save time, it is against the path alone, which such classes beat least, at a threshold from the data's own.
        """
        null = scheduler.run(self.perform, {0: self.drawn("path", range(round(1 / LEVEL) - 1), in_full=True)})[0]
        threshold = np.fmax.reduce(null, initial=self.least_gain)

        def perform(task: tuple[Sequence[PanelKey], str]) -> Arrays:
            panels, bound = task[0], self.bound
            view = bound.method.input.view(bound.learnt, with_values(bound.data, simulator.simulated(panels)[0]))
            samples = replace(bound, view=view, weights=bound.weights.repeat(len(panels), axis=0))
            seeds = np.concatenate([_search(seed, range(1)).seeds for seed in simulator.seeds(panels)])
            return {"gain": self.gains_in(samples, "path", Search(seeds, most_starts=STARTS, slack=SLACK), threshold)}

        def judge(panels: Sequence[PanelKey]) -> Plan[Sequence[bool]]:
            pieces = yield [(batch, self.representation) for batch in simulator.batches(panels, 1)]
            return list(joined(pieces)["gain"] > threshold)

        return judge, perform

    def _against(self, shape: str, most: int) -> Plan[SequentialTest]:
        tally, gains = SequentialTest(most), np.empty(0)
        while (size := tally.next_size()) > len(gains):
            gains = np.append(gains, (yield from self.drawn(shape, range(len(gains), size))))
            tally.counts = list(np.cumsum(~(gains < self.gains[shape])))  # A failed fit counts as reaching.
        return tally

    def run(self, most: int, scheduler: Scheduler) -> Arrays:
        """``p_value``, and each continuum's figures. It takes the closest first, and stops at one that stands."""
        gains = np.array(list(self.gains.values()))
        p_values, n_drawn = np.full(len(gains), np.nan), np.zeros(len(gains), int)
        is_close = ~(np.isfinite(gains) & (gains > self.least_gain))
        p_values[is_close] = 1
        for place in np.argsort(gains):
            if np.any(p_values > LEVEL):
                break
            (tally,) = scheduler.run(self.perform, {0: self._against(list(self.gains)[place], most)}).values()
            p_values[place], n_drawn[place] = tally.p_value, tally.n_samples
        each = {"continuum_gain": gains, "continuum_p_value": p_values, "continuum_drawn": n_drawn}
        return {"p_value": np.nanmax(p_values), **each}


def _search(seed: Entropy, numbers: range) -> Search:
    return Search(streams.seeds(seed, streams.STARTS, numbers), most_starts=STARTS, slack=SLACK)
