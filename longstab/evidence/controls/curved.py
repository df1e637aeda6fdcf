"""A continuum that bends: scores = g(position) + normal scatter, with a unimodal position along the curve g.

Subjects who differ in when something happens lie along an arc, and an arc seen from the side has two modes. No
control with straight axes shows that.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.polynomial.legendre import legvander

from longstab._typing import Floats
from longstab.evidence.controls.latent import Likelihood
from longstab.evidence.controls.shapes import Margin, Normal
from longstab.kernels import em
from longstab.kernels.sums import packed
from longstab.models.mixed import Mixed
from longstab.models.shares import Shares

POINTS, DEGREE = 40, 6
BASIS = legvander(np.linspace(-1, 1, POINTS), DEGREE)
START_AXES, TRIAL_STEPS, STEPS = 3, 15, 40
ROW_AXES, ROW_STEPS = 12, 25
# Deviances per parameter that make a curve. Straight populations seldom reach them, and then lose little power.
PENALTY, ROW_PENALTY = 3, 2


class _Fit(NamedTuple):
    """Equally likely points on a curve, with normal scatter about them."""

    points: Floats  # point, axis
    scatter: Floats  # axis, axis: a root of its covariance
    precision: Floats  # axis, axis: what a subject's data say about its point, on average
    log_likelihood: float


@dataclass(frozen=True, eq=False)
class Curved:
    """A curve through the scores, the scatter about it, and how subjects spread along it."""

    points: Floats  # point, axis
    lengths: Floats  # point: distance along the curve, in SDs of the scatter
    position: Margin
    scatter: Floats  # axis, axis: a root of its covariance

    @classmethod
    def fit(cls, scores: Floats, likelihood: Likelihood | None) -> Curved | None:
        """The control, or None unless a curve fits clearly better than a line with any spread of subjects on it."""
        n, d = scores.shape
        if d < 2 or n < 3 * (DEGREE + d):
            return None
        bent, straight, penalty = _principal_curve(scores, d), _principal_curve(scores, 1), PENALTY
        if likelihood is not None:  # The scores were drawn as if the population were normal, which blurs a curve.
            axes = np.eye(likelihood.evidence.shape[1])
            line, d = np.linalg.svd(straight.points)[2][:1] @ axes[:d], min(len(axes), ROW_AXES)
            sums = _as_sums(likelihood)
            bent, straight = _on_rows(bent, axes[:d], sums), _on_rows(straight, line, sums)
            penalty = ROW_PENALTY
        if 2 * (bent.log_likelihood - straight.log_likelihood) <= penalty * (d - 1) * (DEGREE - 1):
            return None
        steps = np.diff(bent.points, axis=0)
        lengths = np.append(0, np.cumsum(np.sqrt(np.vecdot(steps @ bent.precision, steps))))
        # Points are equally likely, so the curve hurries where subjects are few. Levelling that fills any gap.
        position = Margin.unimodal(np.interp(np.linspace(0, POINTS - 1, n), np.arange(POINTS), lengths))
        return cls(bent.points, lengths, position, bent.scatter)

    def __call__(self, normal: Normal) -> Floats:
        position, scores, d = self.position(normal()[..., 0]), normal(), len(self.scatter)
        on_curve = np.stack([np.interp(position, self.lengths, axis) for axis in self.points.T], axis=-1)
        scores[..., :d] = on_curve + scores[..., :d] @ self.scatter.T
        return scores


def _as_sums(likelihood: Likelihood) -> Floats:
    """The likelihood as a mixed model's sums, with unit noise and without the terms that no curve changes."""
    n, axes = likelihood.evidence.shape
    products = np.zeros((1, n, axes + 1, axes + 1))
    products[0, :, :-1, :-1], products[0, :, -1, :-1] = likelihood.information, likelihood.evidence
    return packed(products, np.zeros(n))


def _on_rows(start: _Fit, span: Floats, sums: Floats) -> _Fit:
    """The curve within ``span[direction, axis]``, by EM for a growth mixture whose classes are the curve's points."""
    n, axes, d = sums.shape[1], span.shape[1], len(start.scatter)
    climber = em.Climber([Shares(), Mixed(sums, axes, least_noise=np.ones(1))], POINTS, np.ones((1, n)))
    part = climber.parts[1]
    information, score = part.found.information[0], part.found.score[0]
    points, loadings = np.pad(start.points, [(0, 0), (0, axes - d)]), np.eye(axes)
    loadings[:d, :d] = start.scatter.T
    for _ in range(ROW_STEPS):
        own = {"class_mean": points[None], "class_loadings": loadings[None, None], "class_log_noise": np.zeros((1, 1))}
        height = climber.climb(em.one_start(Shares.start(POINTS) | own)).objective.item()
        # Generalised least squares for the polynomial. One more subject keeps it, and the scatter, from running wild.
        totals = part.class_products()
        gram = np.einsum("pa,pb,pij->aibj", BASIS, BASIS, span @ totals[:, :-1, :-1] @ span.T, optimize=True)
        moments = (BASIS.T @ totals[:, -1, :-1] @ span.T).ravel()
        coefficients = np.linalg.solve(gram.reshape(len(moments), -1) + np.eye(len(moments)), moments)
        points = BASIS @ coefficients.reshape(DEGREE + 1, -1) @ span
        loadings += loadings @ score @ np.linalg.inv(information + np.eye(axes)) / 2
    return _Fit(points, loadings.T, information / n, n * height)


def _principal_curve(scores: Floats, rank: int) -> _Fit:
    """The best curve that spans ``rank`` dimensions, from orderings of the subjects along several directions."""
    first, others = scores[:, :1], scores[:, 1:START_AXES]
    trials = []
    for ordering in np.hstack([first, others, first + others, first - others]).T:
        place = (np.argsort(np.argsort(ordering)) + 0.5) / len(scores)
        nearness = np.exp(-(((place[:, None] - np.linspace(0, 1, POINTS)) / 0.05) ** 2) / 2)
        trials.append(_em(scores, nearness / nearness.sum(axis=1, keepdims=True), rank, TRIAL_STEPS))
        trials = [max(trials, key=lambda trial: trial[0].log_likelihood)]
    return _em(scores, trials[0][1], rank, STEPS)[0]


def _em(scores: Floats, posterior: Floats, rank: int, steps: int) -> tuple[_Fit, Floats]:
    """EM for a polynomial curve through the scores. Also returns the posterior of its points."""
    n = len(scores)
    moments = scores.T @ scores / (n - 1)
    for _ in range(steps):
        sizes = posterior.sum(axis=0)
        gram = (BASIS.T * sizes) @ BASIS + 1e-6 * np.eye(DEGREE + 1)
        points = BASIS @ np.linalg.solve(gram, BASIS.T @ posterior.T @ scores)
        # For white scores, the best curve of lower rank is a projection on its own principal axes.
        span = np.linalg.eigh((points.T * sizes) @ points)[1][:, -rank:]
        points = points @ span @ span.T
        scatter = np.linalg.cholesky(moments - (points.T * sizes) @ points / (n + 1))
        inverse = np.linalg.inv(scatter)
        white, centres = scores @ inverse.T, points @ inverse.T
        logits = white @ centres.T - (centres**2).sum(axis=1) / 2
        largest = logits.max(axis=1, keepdims=True)
        posterior = np.exp(logits - largest)
        total = posterior.sum(axis=1, keepdims=True)
        posterior /= total
    log_likelihood = (largest + np.log(total)).sum() - (white**2).sum() / 2 - n * np.log(np.diag(scatter)).sum()
    return _Fit(points, scatter, inverse.T @ inverse, log_likelihood), posterior
