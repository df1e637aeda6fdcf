"""The one runner: fit every method to a batch of samples, be they all subjects, draws of them, or simulated panels."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain

import numpy as np
from joblib.parallel import get_active_backend

from longstab._typing import Floats, Ints
from longstab.clustering.base import Clusterer, by_size
from longstab.clustering.given import Given
from longstab.clustering.method import BoundMethod, Fit, Method
from longstab.engine.analysis import Analysis
from longstab.engine.records import Reference, Replicates, StoredFit, rows_of, side_by_side
from longstab.growth.event.findings import EventFindings
from longstab.mixture.search import Search
from longstab.parameters import FAILED, Parameters
from longstab.representations import Data, Regressors, with_values
from longstab.resampling import streams
from longstab.resampling.scheduler import Arrays, Scheduler, map_tasks
from longstab.resampling.streams import Entropy
from longstab.statistics import align

# A batch spreads Python's overhead over many fits. It stays small enough for the cache, and for a prompt Ctrl-C.
BATCH_ROWS, BATCH_FITS = 2**18, 50
ON_ROWS = 8  # A model that cannot work on sums takes far longer over a row, so each counts as this many.
SLACK = 0.02  # Of a `Search` on a simulated sample.

Key = tuple[Entropy, int]  # A panel's seed, and the number of a fit to it.


def batches(analysis: Analysis, indices: range, most: int | None = None) -> list[range]:
    """The fits with these numbers, cut into batches of at most `most` that suit the size of the panel."""
    size = batch_size(analysis, most)
    return [indices[start : start + size] for start in range(0, len(indices), size)]


def batch_size(analysis: Analysis, most: int | None = None) -> int:
    rows = analysis.panel.n_visits.sum() * (ON_ROWS if analysis.clusterer.fits_rows else 1)
    return int(np.clip(BATCH_ROWS // rows, 1, most or BATCH_FITS))


def even_size(count: int, most: int) -> int:
    """The size, up to `most`, that cuts so many into one batch or into like batches that two threads can share."""
    return most if count <= most else math.ceil(count / (2 * math.ceil(count / (2 * most))))


@dataclass(frozen=True, eq=False)
class Samples:
    """A batch of samples. Each is decided by its key alone, and not by the others in its batch."""

    counts: Ints  # fit, subject
    search: Search
    data: Data

    @classmethod
    def whole(
        cls, analysis: Analysis, stage: int, keys: Sequence[Key], values: Sequence[Floats] | None = None
    ) -> Samples:
        """All subjects, once each."""
        return cls(
            np.ones((len(keys), analysis.panel.n_subjects), np.int8),
            _search(stage, keys),
            with_values(analysis.data, values),
        )

    @classmethod
    def drawn(
        cls, analysis: Analysis, keys: Sequence[Key], values: Sequence[Floats] | None = None, counts: Ints | None = None
    ) -> Samples:
        """The protocol's replicates, of the data or of these panels. The `counts` may be known already."""
        panel, protocol = analysis.panel, analysis.protocol
        if counts is None and protocol.given is not None:
            counts = protocol.given[[b % len(protocol.given) for _, b in keys]]
        elif counts is None:
            counts = np.array([protocol.counts(panel, streams.generator(seed, streams.DRAWS, b)) for seed, b in keys])
        data = with_noise(with_values(analysis.data, values), protocol.noise, keys)
        return cls(counts, _search(streams.STARTS, keys), data)

    def shortened(self, analysis: Analysis, most_starts: int) -> Samples:
        """With the shorter search that simulated panels get."""
        return replace(self, search=shortened(self.search, analysis.clusterer, most_starts))

    def fit(self, analysis: Analysis, name: str) -> Fit:
        """Refit one representation and its clusterer on each sample, and assign every subject."""
        return self.bind(analysis, name).fit(analysis.k, self.search)

    def bind(self, analysis: Analysis, name: str) -> BoundMethod:
        """One method, with its representation refitted on each sample."""
        # Clusterers of one run may take the outcomes by different families, and then no values are replaced.
        alike = all(own.family == other.family for own, other in zip(self.data, analysis.data, strict=True))
        return analysis.methods[name].bind(self.data if alike else analysis.data, self.counts * analysis.everyone)


@dataclass(frozen=True, eq=False)
class Draws:
    """The samples of `count` replicates, which all methods share. They are made batch by batch, as they are needed.

    With `restarts`, each holds all subjects, and they differ in the clusterer's starts alone.
    """

    analysis: Analysis
    seed: Entropy
    count: int
    restarts: bool = False

    def samples(self, numbers: range) -> Samples:
        keys = [(self.seed, number) for number in numbers]
        if self.restarts:
            return Samples.whole(self.analysis, streams.RESTARTS, keys)
        return Samples.drawn(self.analysis, keys)


def _search(stage: int, keys: Sequence[Key]) -> Search:
    return Search(np.concatenate([streams.seeds(seed, stage, [index]) for seed, index in keys]))


def shortened(search: Search, clusterer: Clusterer, most_starts: int, slack: float = SLACK) -> Search:
    """The search for a simulated sample. A number of starts that the user gave is spent in full."""
    return search if getattr(clusterer, "n_starts", None) else replace(search, most_starts=most_starts, slack=slack)


def with_noise(data: Data, sds: Sequence[float] | None, keys: Sequence[Key]) -> Data:
    """The data with each replicate's added noise, if the protocol has any."""
    if not sds:
        return data
    values = []
    for outcome, (visits, sd) in enumerate(zip(data, sds, strict=True)):
        generators = (streams.generator(seed, streams.NOISE, b, outcome) for seed, b in keys)
        values.append(visits.y + np.array([each.normal(0, sd, visits.y.shape[1]) for each in generators]))
    return with_values(data, values)


def _reads_as(method: Method, other: Method) -> bool:
    """Whether two clusterers read the same of one representation, so that it is fitted once for both."""
    here, there = method.input, other.input
    if isinstance(here, Regressors) and isinstance(there, Regressors):
        return method.encoding is other.encoding and here.by_class == there.by_class
    return here is there


def _bound(bounds: list[BoundMethod], method: Method, bind: Callable[[], BoundMethod]) -> BoundMethod:
    """The method on its fitted representation. One in `bounds` is reused if it serves; else `bind` adds one to them."""
    if not (bound := next((each for each in bounds if _reads_as(each.method, method)), None)):
        bounds.append(bound := bind())
    return bound.using(method)


def fit_all(analyses: Sequence[Analysis], samples: Samples) -> Iterator[list[Fit]]:
    """For each representation in turn, its fits under analyses that differ in k or in the clusterer alone."""
    needed_again: dict[tuple[int, str], Fit] = {}
    for name in analyses[0].methods:
        bounds, fits = list[BoundMethod](), []
        for number, each in enumerate(analyses):
            method, first = each.methods[name], each.fitted_as[name]
            if first == name:
                fits.append(_bound(bounds, method, partial(samples.bind, each, name)).fit(each.k, samples.search))
            else:
                fits.append(replace(needed_again[number, first], method=method))
            if list(each.fitted_as.values()).count(name) > 1:
                needed_again[number, name] = fits[-1]
        yield fits


class NestedFits:
    """One representation's thorough fits to all subjects, for any k and any of the clusterer's structures.

    A mixture with k classes also starts from the one with k − 1, so that within a structure more never fit worse.
    """

    def __init__(self, analysis: Analysis, name: str, seed: Entropy, bound: BoundMethod | None = None) -> None:
        self.bound = bound or analysis.methods[name].bind(analysis.data, analysis.everyone)
        self._search = Search(streams.seeds(seed, streams.REFERENCE, [0]), thorough=True)
        self._fits: dict[str, list[Fit]] = {}

    def fit(self, method: Method, k: int) -> Fit:
        """Its clusters are numbered by decreasing size, unless the user has numbered them."""
        if not method.clusterer.nests:
            return self._fit(method, k, None)
        fits = self._fits.setdefault(repr(method.clusterer), [])
        while len(fits) < k:
            smaller = fits[-1].parameters if fits and fits[-1].status[0] != FAILED else None
            fits.append(self._fit(method, len(fits) + 1, smaller))
        return fits[k - 1]

    def _fit(self, method: Method, k: int, smaller: Parameters | None) -> Fit:
        fit = self.bound.using(method).fit(k, replace(self._search, smaller=smaller))
        return fit if isinstance(method.clusterer, Given) else fit.renumbered(by_size(fit.labels[0], k)[None])


def class_curves(analysis: Analysis, fit: Fit, weights: Floats) -> Floats:
    """The fit's curves on the grid, NaN outside each class's follow-up."""
    covered = [outcome.covered(fit.labels, weights, fit.k) for outcome in analysis.follow_up]
    return np.where(np.stack(covered, axis=2), fit.method.curves(fit.parameters, analysis.grid), np.nan)


def _event(analysis: Analysis, nested_fits: NestedFits, fit: Fit) -> EventFindings | None:
    """What a joint fit says of the event, beside the fits of the trajectories alone."""
    if not analysis.clusterer.event_columns:
        return None
    alone = replace(fit.method, clusterer=analysis.clusterer.without_event())
    without = [nested_fits.fit(alone, k) for k in range(1, fit.k + 1)]
    return EventFindings.of(nested_fits.bound, fit.parameters, analysis.panel.groups, analysis.grid.shape[1], without)


def _reference(analysis: Analysis, nested_fits: NestedFits, name: str) -> Reference:
    fit = nested_fits.fit(analysis.methods[name], analysis.k)
    if fit.status[0] == FAILED:
        raise ValueError(
            f"The {analysis.clusterer.describe()} could not be fitted to {name!r} with k={analysis.k}, even on all "
            "subjects. Lower k, or use a simpler clusterer, or one with a prior."
            + (f" Its error was: {fit.failure}" if fit.failure else "")
        )
    return Reference(
        labels=fit.labels[0],
        status=int(fit.status[0]),
        portrait=analysis.method_set.portrait(name),
        class_curves=class_curves(analysis, fit, analysis.everyone)[0],
        class_shares=fit.shares[0],
        posterior=None if fit.posterior is None else fit.posterior[0],
        log_likelihood=float(fit.log_likelihood[0]),
        n_parameters=fit.n_parameters,
        kept=StoredFit.of(fit),
        event=_event(analysis, nested_fits, fit),
    )


def _references(analyses: Sequence[Analysis], seed: Entropy, name: str) -> dict[tuple[int, str], Reference]:
    """The fits of one representation and of its duplicates, by the place of the analysis and the representation."""
    bounds, found = list[BoundMethod](), {}
    for number, each in enumerate(analyses):
        if each.fitted_as[name] != name:
            continue
        method = each.methods[name]
        bound = _bound(bounds, method, partial(method.bind, each.data, each.everyone))
        found[number, name] = reference = _reference(each, NestedFits(each, name, seed, bound), name)
        for other in (other for other, first in each.fitted_as.items() if first == name != other):
            kept = reference.kept and reference.kept._replace(encoding=each.methods[other].encoding)
            found[number, other] = replace(reference, portrait=each.method_set.portrait(other), kept=kept)
    return found


def jobs(analyses: Sequence[Analysis], n_jobs: int | None) -> int | None:
    """The number of jobs. A clusterer that is not safe on threads gets one, unless the user asks for more."""
    if n_jobs is not None or all(each.clusterer.threadsafe for each in analyses):
        return n_jobs
    return get_active_backend(prefer=None, require=None)[1] or 1


def fit_references_of_each(
    analyses: Sequence[Analysis], seed: Entropy, n_jobs: int | None = 1
) -> list[dict[str, Reference]]:
    """For analyses that differ in the clusterer alone: each method, fitted on all subjects."""
    names = list(analyses[0].methods)
    parts = map_tasks(partial(_references, analyses, seed), names, jobs(analyses, n_jobs), progress=False)
    found = {key: reference for part in parts for key, reference in part.items()}
    return [{name: found[number, name] for name in names} for number in range(len(analyses))]


def fit_references(analysis: Analysis, seed: Entropy, n_jobs: int | None = 1) -> dict[str, Reference]:
    """Each method, fitted on all subjects."""
    return fit_references_of_each([analysis], seed, n_jobs)[0]


def _recorded(analysis: Analysis, fit: Fit, partition: Fit | None, weights: Floats) -> Arrays:
    """One method's part of `Replicates`. Curves and shares are those of the user's `partition`, if there is one."""
    labels, described = fit.labels, partition or fit
    if partition:
        labels = labels.copy()
        align(labels, partition.labels[0], fit.k)
    return {
        "labels": labels,
        "status": fit.status,
        "class_curves": class_curves(analysis, described, weights),
        "class_shares": described.shares,
        "parameters": rows_of(described),
        "failures": fit.failure,
    }


def _refit_batch(analyses: Sequence[Analysis], draws: Draws, numbers: range) -> Arrays:
    """The fields of `Replicates` for the replicates with these numbers."""
    samples, partition = draws.samples(numbers), analyses[0].partition
    weights = samples.counts * analyses[0].everyone
    by_clusterer: list[list[Arrays]] = [[] for _ in analyses]
    # One representation at a time, so that no memberships outlive their fits.
    for fits in fit_all([*analyses, partition] if partition else analyses, samples):
        for own, analysis, fit in zip(by_clusterer, analyses, fits, strict=False):
            own.append(_recorded(analysis, fit, fits[-1] if partition else None, weights))
    methods = [method for own in by_clusterer for method in own]
    parameters = side_by_side([method.pop("parameters") for method in methods])
    stacked = {name: np.array([method[name] for method in methods]) for name in methods[0]}
    return stacked | {"counts": samples.counts, "parameters": parameters}


def refit(
    analyses: Sequence[Analysis], draws: Draws, scheduler: Scheduler, earlier: Replicates | None = None
) -> Replicates:
    """Refit every method on each draw, from fresh starts, and assign every subject, drawn or not.

    The analyses differ in the clusterer alone. The first replicates may be `earlier` ones, which are not fitted again.
    """
    scheduler = replace(scheduler, n_jobs=jobs(analyses, scheduler.n_jobs))
    numbers = range(0 if earlier is None else len(earlier.counts), draws.count)
    most = None
    if scheduler.checkpoint is None:  # One thread can take larger batches, and several need at least two.
        most = 2 * BATCH_FITS if scheduler.n_jobs == 1 else min(BATCH_FITS, -(-len(numbers) // 2))
    parts = max((batches(each, numbers, most) for each in analyses), key=len)
    done = scheduler.map(partial(_refit_batch, analyses, draws), parts, "replicates-{0.start}-{0.stop}".format)
    pieces = (Replicates(**arrays) for arrays in done)
    if earlier is None:
        return Replicates.collect(pieces, draws.count)
    return Replicates.collect(chain([earlier], (piece.stored_like(earlier) for piece in pieces)), draws.count)
