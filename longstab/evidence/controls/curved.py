"""A continuum that bends: scores = g(position) + normal scatter, with a unimodal position along the curve g.

Subjects who differ in when something happens lie along an arc, and an arc seen from the side has two modes. No
control with straight axes shows that.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import cast

import numpy as np
from numpy.polynomial.legendre import legvander

from longstab._typing import Floats
from longstab.evidence.controls.latent import Likelihood, drawn
from longstab.evidence.controls.shapes import Margin, Normal

POINTS = 40
DEGREE = 6
START_AXES = 3
TRIAL_STEPS = 15
STEPS = 40
REDRAWS = 60
PENALTY = 3  # Deviance per parameter. Straight populations seldom reach it, and one that does loses little power.


@dataclass(frozen=True, eq=False)
class Curved:
    """A curve through the scores, the scatter about it, and how subjects spread along it."""

    points: Floats  # point, axis
    lengths: Floats  # point: distance along the curve, in SDs of the scatter
    position: Margin
    scatter: Floats  # axis, axis: a root of its covariance

    @classmethod
    def fit(cls, scores: Floats, likelihood: Likelihood | None, generator: np.random.Generator) -> Curved | None:
        """The control, or None unless a curve fits clearly better than a line with any spread of subjects on it."""
        n, d = scores.shape
        if d < 2 or n < 3 * (DEGREE + d):
            return None
        points, scatter, bent, posterior = _principal_curve(scores, d)
        straight = _principal_curve(scores, 1)[2]
        if 2 * (bent - straight) <= PENALTY * (d - 1) * (DEGREE - 1):
            return None
        if likelihood is not None:
            # The scores were drawn as if the population were normal, which blurs the curve. Stochastic EM undoes that.
            for _ in range(REDRAWS):
                scores = _redrawn(points, scatter, likelihood, generator)
                points, scatter, _, posterior = _em(scores, posterior, d, 2)
        steps = np.linalg.norm(np.linalg.solve(scatter, np.diff(points, axis=0).T), axis=0)
        lengths = np.append(0, np.cumsum(steps))
        # Points are equally likely, so the curve hurries where subjects are few. Levelling that fills any gap.
        position = Margin.unimodal(np.interp(np.linspace(0, POINTS - 1, n), np.arange(POINTS), lengths))
        return cls(points, lengths, position, scatter)

    def __call__(self, normal: Normal) -> Floats:
        position, scores, d = self.position(normal()[..., 0]), normal(), len(self.scatter)
        on_curve = np.stack([np.interp(position, self.lengths, axis) for axis in self.points.T], axis=-1)
        scores[..., :d] = on_curve + scores[..., :d] @ self.scatter.T
        return scores


def _redrawn(points: Floats, scatter: Floats, likelihood: Likelihood, generator: np.random.Generator) -> Floats:
    """Each subject's leading scores, drawn given its rows and the curve."""
    d, (n, axes) = len(scatter), likelihood.evidence.shape
    precision, centres = np.eye(axes), np.pad(points, [(0, 0), (0, axes - d)])
    precision[:d, :d] = np.linalg.inv(scatter @ scatter.T)
    uncertainty = np.linalg.inv(precision + likelihood.information)
    pulls = centres @ precision + likelihood.evidence[:, None]
    means = pulls @ uncertainty
    logits = (np.vecdot(pulls, means) - np.vecdot(centres @ precision, centres)) / 2
    point = np.argmax(logits + generator.gumbel(size=logits.shape), axis=1)
    return drawn(means[np.arange(n), point], uncertainty, generator)[:, :d]


def _principal_curve(scores: Floats, rank: int) -> tuple[Floats, Floats, float, Floats]:
    """The best curve that spans ``rank`` dimensions, from orderings of the subjects along several directions."""
    first, others = scores[:, :1], scores[:, 1:START_AXES]
    trials = []
    for ordering in np.hstack([first, others, first + others, first - others]).T:
        place = (np.argsort(np.argsort(ordering)) + 0.5) / len(scores)
        nearness = np.exp(-(((place[:, None] - np.linspace(0, 1, POINTS)) / 0.05) ** 2) / 2)
        trials.append(_em(scores, nearness / nearness.sum(axis=1, keepdims=True), rank, TRIAL_STEPS))
        trials = [max(trials, key=lambda trial: trial[2])]
    return _em(scores, trials[0][3], rank, STEPS)


def _em(scores: Floats, posterior: Floats, rank: int, steps: int) -> tuple[Floats, Floats, float, Floats]:
    """EM for equally likely normal components with one covariance, whose means lie on a polynomial curve.

    Returns the curve's points, a root of the covariance, the log-likelihood and the posterior.
    """
    n = len(scores)
    basis, moments = legvander(np.linspace(-1, 1, POINTS), DEGREE), scores.T @ scores / (n - 1)
    for _ in range(steps):
        sizes = posterior.sum(axis=0)
        gram = (basis.T * sizes) @ basis + 1e-6 * np.eye(DEGREE + 1)
        points = basis @ np.linalg.solve(gram, basis.T @ posterior.T @ scores)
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
    return cast(Floats, points), scatter, log_likelihood, posterior
