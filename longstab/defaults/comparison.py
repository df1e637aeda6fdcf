"""Compare candidate models of the visits by BIC, on a sample of the subjects.

Classes make pooled values look skewed, and a curved mean can look like a link. So each candidate is a small growth
mixture, and gets the number of classes that suits it best. No choice then depends on the k that the user asks for.
"""

from __future__ import annotations

import math
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import takewhile
from typing import Generic, NamedTuple, TypeVar, cast

import numpy as np

from longstab._typing import Bools, Floats, Ints
from longstab.clustering.method import BoundMethod, Fit, Method
from longstab.families import Family
from longstab.growth import GrowthMixture
from longstab.mixture.search import Search
from longstab.panel import Curves, Panel
from longstab.representations import BSpline, Data, Representation, visits_of
from longstab.representations.adjustment import Adjustment
from longstab.representations.covariates import covariates_of
from longstab.representations.span import Span

Candidate = TypeVar("Candidate")

MOST_SUBJECTS, MOST_ROWS = 1000, 8000
SLACK = 0.01  # A fit stops once its log-likelihood gains less than this in three steps.
SUBJECTS_PER_CLASS = 10
CLEAR = 10.0  # A difference in BIC that counts as very strong evidence (Kass and Raftery 1995).
CLEAR_PER_ROW = 0.02  # Real data depart from any model, so among many rows a gain must also be large enough to matter.

SPLINE = BSpline()  # A curve so flexible that no link can gain by straightening the mean.
RANDOM_LINE = GrowthMixture("line")  # Every family can have these random effects.
NOISE_MODELS = ("shared", "time", "subject")  # From plain to rich.


class Score(NamedTuple):
    """A candidate's BIC, at its best number of classes. It is infinite if no fit succeeded."""

    bic: float
    k: int
    labels: Ints | None = None  # 1, subject


class Verdict(NamedTuple, Generic[Candidate]):
    best: Candidate
    runner_up: Candidate | None  # Only if it came close.


@dataclass(frozen=True, eq=False)
class Comparison:
    """The subjects on whom candidates are compared, and the covariates that all of them adjust for."""

    panel: Panel
    covariates: str | None = None
    by_class: str | None = None
    _data: dict[tuple[Family, ...], Data] = field(default_factory=dict, init=False)
    _bound: dict[Hashable, BoundMethod] = field(default_factory=dict, init=False)
    _scores: dict[Hashable, Score] = field(default_factory=dict, init=False)

    @classmethod
    def of(cls, panel: Panel, covariates: str | None = None, by_class: str | None = None) -> Comparison:
        """On a random sample of a large panel's subjects, which is the same for every `rng`."""
        size = min(MOST_SUBJECTS, max(round(MOST_ROWS / panel.n_visits.mean()), 10 * SUBJECTS_PER_CLASS))
        if size < panel.n_subjects:
            panel = panel.take(np.sort(np.random.default_rng(0).choice(panel.n_subjects, size, replace=False)))
        return cls(replace(panel, weights=None), covariates, by_class)

    def of_outcome(self, outcome: int) -> Comparison:
        """The same for one of the outcomes, and the subjects in whom it was observed."""
        if len(self.panel.outcomes) == 1:
            return self
        curves, schema = self.panel.outcomes[outcome], replace(self.panel.schema, y=(self.panel.schema.y[outcome],))
        single = replace(self.panel, outcomes=(curves,), schema=schema)
        return replace(self, panel=single.take(np.flatnonzero(curves.n_visits)))

    def of_rows(self, rows: Bools) -> Comparison:
        """The same for these rows of a single outcome, and the subjects who have any."""
        (curves,) = self.panel.outcomes
        offsets = np.append(0, np.cumsum(rows))[curves.offsets]
        covariates = None if curves.covariates is None else curves.covariates[rows].reset_index(drop=True)
        kept = Curves(offsets, curves.time[rows], curves.y[rows], covariates)
        return replace(self, panel=replace(self.panel, outcomes=(kept,)).take(np.flatnonzero(kept.n_visits)))

    def class_counts(self, most: int = 3) -> range:
        """The numbers of classes to try."""
        return range(1, 1 + int(np.clip(self.panel.n_subjects // SUBJECTS_PER_CLASS, 1, most)))

    def data(self, families: Sequence[Family]) -> Data:
        if (key := tuple(families)) not in self._data:
            self._data[key] = visits_of(self.panel, None, key)
        return self._data[key]

    def method(self, families: Sequence[Family], curve: Representation, model: GrowthMixture) -> Method:
        data = self.data(families)
        encoding = curve.encoding(data)
        if self.covariates:  # A rare category may be missing from the sample, so collinear terms are dropped.
            adjustments = [
                Adjustment.of(visits, covariates_of(visits, self.covariates), cast(Span, encoder.basis))
                for visits, encoder in zip(data, encoding.encoders, strict=True)
            ]
            encoding = replace(encoding, adjustments=tuple(adjustments))
        return Method(encoding, replace(model, by_class=self.by_class).learn(data))

    def bound(self, families: Sequence[Family], model: GrowthMixture, curve: Representation = SPLINE) -> BoundMethod:
        if (key := (*families, curve, model)) not in self._bound:
            everyone = np.ones((1, self.panel.n_subjects))
            self._bound[key] = self.method(families, curve, model).bind(self.data(families), everyone)
        return self._bound[key]

    def bic(self, fit: Fit) -> Floats:
        """``[fit]``, infinite where a fit failed."""
        bic = fit.n_parameters * math.log(self.panel.n_subjects) - 2 * fit.log_likelihood
        return np.where(np.isfinite(bic), bic, np.inf)

    def score(
        self, families: Sequence[Family], model: GrowthMixture, ks: Iterable[int] = (), curve: Representation = SPLINE
    ) -> Score:
        """The best BIC over `ks`, by default from one class to three. It stops where another class does not help."""
        best = Score(math.inf, 1)
        for k in ks or self.class_counts():
            if (key := (*families, curve, model, k)) not in self._scores:
                fit = rough_fit(self.bound(families, model, curve), k)
                self._scores[key] = Score(float(self.bic(fit)[0]), k, fit.labels)
            if self._scores[key].bic >= best.bic:
                break
            best = self._scores[key]
        return best

    def noise_scores(self, families: Sequence[Family], model: GrowthMixture) -> dict[GrowthMixture, Score]:
        """The model under each noise model that the families allow, with the classes that shared noise asks for."""
        shared = self.score(families, model)
        others = [replace(model, residual=noise) for noise in NOISE_MODELS[1:]]
        if not all(family.from_sums for family in families):
            return {model: shared}
        return {model: shared} | {other: self.score(families, other, [shared.k]) for other in others}

    def best_noise(self, families: Sequence[Family], model: GrowthMixture) -> tuple[GrowthMixture, Score]:
        """The plainest of `noise_scores` that suffices."""
        scores = self.noise_scores(families, model)
        best = self.plainest({model: score.bic for model, score in scores.items()}).best
        return best, scores[best]

    def plainest(self, bics: Mapping[Candidate, float]) -> Verdict[Candidate]:
        """Of candidates in order from plain to rich, the first that is not clearly worse than any other."""
        margin = CLEAR + CLEAR_PER_ROW * self.panel.n_visits.sum()
        best = next(candidate for candidate, bic in bics.items() if bic <= min(bics.values()) + margin)
        # Close are a richer candidate that did a little better, and a plainer one that only just lost.
        plainer = set(takewhile(lambda other: other != best, bics))
        close = {other: bic for other, bic in bics.items() if bic < bics[best] + (margin + CLEAR) * (other in plainer)}
        return Verdict(best, min(close, key=close.__getitem__, default=None))


def rough_fit(bound: BoundMethod, k: int, labels: Ints | None = None) -> Fit:
    """By a replicate's search from the same seed for every candidate, or by one run from the partition `labels`."""
    return bound.fit(k, Search(np.zeros(len(bound.weights), np.uint64), labels=labels, slack=SLACK))
