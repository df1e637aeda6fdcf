"""The distribution of a visit, given the same subject's earlier visits.

Within a class, a visit's linear predictor is η = mean + loading · u, where u holds the subject's random effects and
any serial process, and is standard normal before the first visit. A Kalman filter takes the visits in order, and keeps
the mean and covariance of u. That is exact where an outcome is normal on its link's scale. For other families, each
step integrates over η numerically and keeps the first two moments (assumed density filtering; Opper 1998).

Arrays lead with the *component*: a class, or under ``residual="subject"`` a class with one level of noise.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import product
from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp, softmax

from longstab._typing import Bools, Floats, Ints
from longstab.families import Family
from longstab.panel.model import Curves
from longstab.representations import Regression

# The integral over η is cut into panels, in SDs of η: around its mean, and ever finer around the value that was seen,
# where the likelihood may be far narrower than the prediction. Each panel has a Gauss-Legendre rule.
AROUND_MEAN = np.array([-7, -3.5, -1.75, 0, 1.75, 3.5, 7])
AROUND_VALUE = np.array([-1, -0.25, -0.06, -0.015, 0.015, 0.06, 0.25, 1])
NODES, WEIGHTS = np.polynomial.legendre.leggauss(3)
MOST_ROWS = 2048  # In one step, which bounds its memory.
MOST_REFINEMENTS, SETTLED = 12, 0.5  # A subject is done once its mean moves by less than so many SDs.
CLOSE = 2e-3  # A quantile is interpolated once it is known to within this probability.


def linear_predictors(view: Regression) -> Iterator[tuple[Floats, Floats]]:
    """For each outcome, the ``offset[fit, row]`` and ``design[fit, row, column]`` of its linear predictor."""
    for j, (basis, visits, columns) in enumerate(zip(view.input.bases, view.data, view.columns, strict=True)):
        (own, standard), scale = view.rows(j), basis.scale
        design = np.zeros((*own.shape[:2], len(view.degree)))
        design[..., columns] = scale.sd * own
        # What the standard values count from: their mean, or the mean curve of principal components.
        yield scale.values(visits) - scale.sd * standard + scale.family.offset(visits.curves), design


def family_at(family: Family, curves: Curves, rows: Ints) -> Family:
    """For these rows, which may each have their own number of trials."""
    if curves.covariates is None or not family.per:
        return family
    return family.at_rows(
        Curves(np.array([0, len(rows)]), curves.time[rows], curves.y[rows], curves.covariates.iloc[rows])
    )


@dataclass(frozen=True, eq=False)
class VisitDistribution:
    """Some rows of one outcome, whose linear predictors are normal within each component."""

    unbound: Family
    curves: Curves
    rows: Ints  # Of the curves.
    mean: Floats  # component, row
    variance: Floats  # component, row
    extras: Floats  # parameter, component, row

    @property
    def family(self) -> Family:
        return family_at(self.unbound, self.curves, self.rows)

    def take(self, rows: Ints) -> VisitDistribution:
        arrays = {name: getattr(self, name)[..., rows] for name in ("rows", "mean", "variance", "extras")}
        return replace(self, **arrays)

    def _nodes(self, y: Floats) -> tuple[Floats, Floats]:
        """For the integral over η: ``[node, component, row]`` in SDs from its mean, and weights that sum to 1."""
        if not self.variance.any():
            return np.zeros((1, 1, 1)), np.ones((1, 1, 1))
        seen = np.clip((self.family.working(y) - self.mean) / np.sqrt(self.variance + 1e-200), -12, 12)
        edges = np.sort([*(np.full(seen.shape, each) for each in AROUND_MEAN), *(seen + e for e in AROUND_VALUE)], 0)
        half = np.diff(edges, axis=0) / 2
        nodes = edges[:-1] + half * (1 + NODES[:, None, None, None])
        weights = half * WEIGHTS[:, None, None, None] * np.exp(-(nodes**2) / 2) + 1e-300
        return nodes.reshape(-1, *seen.shape), (weights / weights.sum(axis=(0, 1))).reshape(-1, *seen.shape)

    def _total_variance(self) -> Floats:
        """Of a working value that is normal."""
        return self.variance + np.exp(2 * self.extras[0])

    def cdf(self, y: Floats, strict: bool = False) -> Floats:
        """``[component, row]``: P(Y ≤ y), or P(Y < y) if `strict`."""
        if self.unbound.from_sums:
            return self.family.cdf(y, self.mean, np.log(self._total_variance())[None] / 2, strict)
        nodes, weights = self._nodes(y)
        chances = self.family.cdf(y, self.mean + np.sqrt(self.variance) * nodes, self.extras, strict)
        return np.sum(weights * chances, axis=0)

    def update(self, y: Floats) -> tuple[Floats, Floats, Floats]:
        """The values' log-density, its slope in the mean of η, and minus its curvature: each ``[component, row]``."""
        if self.unbound.from_sums:
            total = self._total_variance()
            log_density = self.family.log_density(y, self.mean, np.log(total)[None] / 2)
            return log_density, (self.family.working(y) - self.mean) / total, 1 / total
        (nodes, weights), sd = self._nodes(y), np.sqrt(self.variance + 1e-200)
        terms = np.log(weights) + np.maximum(self.family.log_density(y, self.mean + sd * nodes, self.extras), -1e100)
        posterior = softmax(terms, axis=0)
        shift = np.sum(posterior * nodes, axis=0)
        left = np.sum(posterior * (nodes - shift) ** 2, axis=0)
        return logsumexp(terms, axis=0), shift / sd, (1 - left) / sd**2

    def expected(self, weights: Floats) -> Floats:
        """``[row]``: the mean, under the components' ``weights[component, row]``."""
        return np.sum(weights * self.family.mean(self.mean, self.variance, self.extras), axis=0)

    def quantile(self, chance: float, weights: Floats, spread: float) -> Floats:
        """``[row]``: the least y with P(Y ≤ y) ≥ `chance`. `spread` is about the SD of all working values.

        It bisects the arsinh of a working value's distance from the prediction, so that it reaches far tails.
        """
        centre, n = np.sum(weights * self.mean, axis=0), len(self.rows)
        places, reached = np.outer([-5.0, 5.0], np.ones(n)), np.outer([0.0, 1.0], np.ones(n))

        def value(place: Floats, rows: Ints) -> Floats:
            family = self.take(rows).family
            return family.nearest(family.inverse(centre[rows] + spread * np.sinh(place)))

        todo = np.arange(n)
        ends = np.array([value(place, todo) for place in places])
        for _ in range(30):
            middle = places[:, todo].mean(axis=0)
            y = value(middle, todo)
            below = np.sum(weights[:, todo] * self.take(todo).cdf(y), axis=0)
            side = 1 * (below >= chance)
            places[side, todo], ends[side, todo], reached[side, todo] = middle, y, below
            between = self.take(todo).family.nearest(ends[:, todo].mean(axis=0))
            has_room = (ends[0, todo] < between) & (between < ends[1, todo])
            if not len(todo := todo[has_room & (reached[1, todo] - reached[0, todo] > CLOSE)]):
                break
        share = (chance - reached[0]) / (reached[1] - reached[0])
        found = np.where(self.family.is_atom(ends[1]), ends[1], ends[0] + share * (ends[1] - ends[0]))
        # The least possible value may be enough by itself, as with a pile of zeros.
        least = np.maximum(np.full(n, self.family.bounds[0]), -1e150)
        if self.family.is_atom(least).any():
            return np.where(np.sum(weights * self.cdf(least), axis=0) >= chance, least, found)
        return found


@dataclass(frozen=True, eq=False)
class OutcomeModel:
    """One outcome's rows under one fit."""

    family: Family
    curves: Curves
    mean: Floats  # component, row
    loading: Floats  # component, row, latent variable
    extras: Floats  # parameter, component, row: the family's own


class Placed(NamedTuple):
    """Where each of one outcome's values lies in its prediction from the subject's earlier visits."""

    below: Floats  # class, row: P(Y < y | earlier visits, class)
    up_to: Floats  # class, row: P(Y ≤ y | earlier visits, class)
    weight: Floats  # class, row: P(class | earlier visits)
    predicted: Floats  # class, row: the mean of η


@dataclass(frozen=True, eq=False)
class StateSpace:
    """Some subjects' visits under one fit."""

    outcomes: list[OutcomeModel]
    levels: Floats  # The shares of a class's components, which follow one another.
    rate: float | None = None  # Of the decay of a serial process, per unit of time. That is the last latent variable.

    def steps(self) -> Iterator[tuple[int, Ints, Ints]]:
        """An outcome, some of its rows and their subjects: all first visits, then all second ones, and so on."""
        sizes = [len(each.curves.y) for each in self.outcomes]
        outcome, row = np.repeat(np.arange(len(sizes)), sizes), np.concatenate([np.arange(size) for size in sizes])
        subject = np.concatenate([each.curves.subject for each in self.outcomes])
        in_time = np.lexsort((np.concatenate([each.curves.time for each in self.outcomes]), subject))
        visit = np.arange(len(subject)) - np.searchsorted(subject[in_time], subject[in_time])
        step = visit * len(sizes) + outcome[in_time]
        for whole in np.split(in_time[np.argsort(step, kind="stable")], np.cumsum(np.bincount(step))):
            for start in range(0, len(whole), MOST_ROWS):
                some = whole[start : start + MOST_ROWS]
                yield int(outcome[some[0]]), row[some], subject[some]


class Filter:
    """What is known of each subject, from the classes' ``log_odds[subject, class]`` and then from the visits."""

    def __init__(self, model: StateSpace, log_odds: Floats) -> None:
        self.model, (self.n_subjects, self.k) = model, log_odds.shape
        n_components, _, q = model.outcomes[0].loading.shape
        self._log_prior = np.log(np.kron(softmax(log_odds, axis=1), model.levels).T + 1e-300)
        self.log_weight = self._log_prior.copy()  # component, subject
        self.mean = np.zeros((n_components, self.n_subjects, q))
        self.covariance = np.tile(np.eye(q), (n_components, self.n_subjects, 1, 1))
        self.time = np.full(self.n_subjects, -np.inf)  # Of the last visit.

    def _state(self, subjects: Ints, times: Floats) -> tuple[Floats, Floats]:
        """The mean and covariance of u at these times. Only a serial process moves."""
        mean, covariance = self.mean[:, subjects], self.covariance[:, subjects]
        if self.model.rate is not None:
            carried = np.exp(-self.model.rate * (times - self.time[subjects]))
            mean[..., -1] *= carried
            covariance[..., -1, :] *= carried[:, None]
            covariance[..., :, -1] *= carried[:, None]
            covariance[..., -1, -1] += 1 - carried**2
        return mean, covariance

    def predict(self, outcome: OutcomeModel, rows: Ints, subjects: Ints) -> tuple[VisitDistribution, Floats]:
        """These rows' distribution in each component, and the components' ``weights[component, row]``."""
        mean, covariance = self._state(subjects, outcome.curves.time[rows])
        loading = outcome.loading[:, rows]
        eta = outcome.mean[:, rows] + np.vecdot(loading, mean)
        variance = np.maximum(np.einsum("cri,crij,crj->cr", loading, covariance, loading), 0)
        prediction = VisitDistribution(outcome.family, outcome.curves, rows, eta, variance, outcome.extras[..., rows])
        return prediction, softmax(self.log_weight[:, subjects], axis=0)

    def _observe(self, outcome: OutcomeModel, subjects: Ints, prediction: VisitDistribution) -> None:
        times = outcome.curves.time[prediction.rows]
        log_density, slope, curvature = prediction.update(outcome.curves.y[prediction.rows])
        mean, covariance = self._state(subjects, times)
        gain = np.einsum("crij,crj->cri", covariance, outcome.loading[:, prediction.rows])
        self.mean[:, subjects] = mean + gain * slope[..., None]
        self.covariance[:, subjects] = covariance - curvature[..., None, None] * gain[..., None] * gain[..., None, :]
        self.log_weight[:, subjects] += log_density
        self.time[subjects] = times

    def observe_all(self) -> Filter:
        """Take in every visit."""
        for j, rows, subjects in self.model.steps():
            outcome = self.model.outcomes[j]
            self._observe(outcome, subjects, self.predict(outcome, rows, subjects)[0])
        if all(each.family.from_sums for each in self.model.outcomes) or not self.mean.shape[2]:
            return self
        # The filter sums up early visits before it has seen the later ones, and errs if those contradict them.
        proposal, todo = self.covariance, np.ones(self.n_subjects, bool)
        for _ in range(MOST_REFINEMENTS):
            log_weight, mean, covariance = self._integrated(proposal, todo)
            shift = mean - self.mean
            has_moved = np.any(shift**2 > SETTLED**2 * np.einsum("csii->csi", covariance), axis=2)
            self.log_weight[:, todo], self.mean[:, todo] = log_weight[:, todo], mean[:, todo]
            self.covariance[:, todo] = covariance[:, todo]
            todo &= np.sum(softmax(log_weight, axis=0) * has_moved, axis=0) > 1e-3
            if not todo.any():
                break
            proposal = self.covariance + shift[..., None] * shift[..., None, :]
        return self

    def _integrated(self, proposal: Floats, wanted: Bools) -> tuple[Floats, Floats, Floats]:
        """The `wanted` subjects' log weights, mean and covariance, by a Gauss-Hermite rule of this covariance."""
        q = self.mean.shape[2]
        nodes, weights = (np.array(list(product(each, repeat=q))) for each in np.polynomial.hermite_e.hermegauss(5))
        root = np.linalg.cholesky(proposal + 1e-12 * np.eye(q))
        latent = self.mean + np.einsum("csij,nj->ncsi", root, nodes)
        terms = np.sum(np.log(weights / np.sqrt(2 * np.pi)) + nodes**2 / 2, axis=1)[:, None, None]
        terms = terms + np.linalg.slogdet(root).logabsdet - np.sum(latent**2, axis=3) / 2
        for j, every_row, everyone in self.model.steps():
            outcome, rows, subjects = self.model.outcomes[j], every_row[wanted[everyone]], everyone[wanted[everyone]]
            if not len(rows):
                continue
            eta = outcome.mean[:, rows] + np.einsum("ncri,cri->ncr", latent[:, :, subjects], outcome.loading[:, rows])
            family = family_at(outcome.family, outcome.curves, rows)
            log_density = family.log_density(outcome.curves.y[rows], eta, outcome.extras[..., rows])
            terms[..., subjects] += np.maximum(log_density, -1e100)
        posterior = softmax(terms, axis=0)[..., None]
        mean = np.sum(posterior * latent, axis=0)
        covariance = np.einsum("ncsi,ncsj->csij", posterior * (latent - mean), latent - mean)
        return self._log_prior + logsumexp(terms, axis=0), mean, covariance

    def place_all(self) -> list[Placed]:
        """The same, while noting for each outcome where its values fall in their predictions."""
        placed = [np.empty((4, self.k, len(each.curves.y))) for each in self.model.outcomes]
        for j, rows, subjects in self.model.steps():
            outcome = self.model.outcomes[j]
            prediction, weights = self.predict(outcome, rows, subjects)
            y = outcome.curves.y[rows]
            up_to = prediction.cdf(y)
            below, atoms = up_to.copy(), np.flatnonzero(prediction.family.is_atom(y))
            if len(atoms):
                below[:, atoms] = prediction.take(atoms).cdf(y[atoms], strict=True)
            within = softmax(self._by_class(self.log_weight[:, subjects]), axis=1)
            below, up_to, eta = (np.sum(within * self._by_class(x), axis=1) for x in (below, up_to, prediction.mean))
            placed[j][..., rows] = Placed(below, up_to, self._by_class(weights).sum(axis=1), eta)
            self._observe(outcome, subjects, prediction)
        return [Placed(*each) for each in placed]

    def _by_class(self, values: Floats) -> Floats:
        """``[component, row]`` as ``[class, level, row]``."""
        return values.reshape(self.k, len(self.model.levels), -1)

    @property
    def posterior(self) -> Floats:
        """``[subject, class]``, given the visits so far."""
        return self._by_class(softmax(self.log_weight, axis=0)).sum(axis=1).T
