"""A continuum that bends: scores = g(position) + normal scatter, with a unimodal position along the curve g.

Subjects who differ in when something happens lie along an arc, and an arc seen from the side has two modes. No
control with straight axes shows that.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from longstab._typing import Floats
from longstab.mixture.curve import DEGREE, POINTS, Curve, CurveFit, CurveModel, Likelihood
from longstab.null_models.shapes import Margin, Normal

EXACT = 1e4  # The precision of scores that are taken as known.
START_AXES, TRIAL_STEPS, STEPS = 3, 15, 40
ROW_AXES, ROW_STEPS = 12, 25
# Deviances per parameter that make a curve. Straight populations seldom reach them, and then lose little power.
PENALTY, ROW_PENALTY = 3, 2


@dataclass(frozen=True, eq=False)
class Curved:
    """A curve through the scores, the scatter about it, and how subjects spread along it."""

    curve: Curve
    lengths: Floats  # point: distance along the curve, in SDs of the scatter
    position: Margin

    @classmethod
    def fit(cls, scores: Floats, likelihood: Likelihood | None) -> Curved | None:
        """The control, or None unless a curve fits clearly better than a line with any spread of subjects on it."""
        n, d = scores.shape
        if d < 2 or n < 3 * (DEGREE + d):
            return None
        model = CurveModel(Likelihood(EXACT * scores, EXACT * np.eye(d)[None]), spread=2)
        bent, penalty = _search(model, scores, straight=False), PENALTY
        # One normal is among the lines, and costs no search.
        normal = model.fit(Curve(np.zeros((POINTS, d)), np.eye(d)), np.eye(d), steps=1)
        if likelihood is None and not _beats(bent, normal, penalty, d):
            return None
        straight = _search(model, scores, straight=True)
        if likelihood is not None:  # The scores were drawn as if the population were normal, which blurs a curve.
            model, axes = CurveModel(likelihood, ridge=1), np.eye(likelihood.evidence.shape[1])
            line = np.linalg.svd(straight.curve.points)[2][:1] @ axes[:d]
            d, penalty = min(len(axes), ROW_AXES), ROW_PENALTY
            bent = model.fit(bent.curve.widened(len(axes)), axes[:d], ROW_STEPS)
            straight = model.fit(straight.curve.widened(len(axes)), line, ROW_STEPS)
        if not _beats(bent, straight, penalty, d):
            return None
        steps = np.diff(bent.curve.points, axis=0)
        lengths = np.append(0, np.cumsum(np.sqrt(np.vecdot(steps @ bent.precision, steps))))
        # Points are equally likely, so the curve hurries where subjects are few. Levelling that fills any gap.
        position = Margin.unimodal(np.interp(np.linspace(0, POINTS - 1, n), np.arange(POINTS), lengths))
        return cls(bent.curve, lengths, position)

    def __call__(self, normal: Normal) -> Floats:
        position, scores, d = self.position(normal()[..., 0]), normal(), len(self.curve.loadings)
        on_curve = np.stack([np.interp(position, self.lengths, axis) for axis in self.curve.points.T], axis=-1)
        scores[..., :d] = on_curve + scores[..., :d] @ self.curve.loadings
        return scores


def _beats(bent: CurveFit, straight: CurveFit, penalty: float, d: int) -> bool:
    return 2 * (bent.log_likelihood - straight.log_likelihood) > penalty * (d - 1) * (DEGREE - 1)


def _search(model: CurveModel, scores: Floats, straight: bool) -> CurveFit:
    """The best curve, from orderings of the subjects along several directions."""
    first, others, span = scores[:, :1], scores[:, 1:START_AXES], np.eye(scores.shape[1])
    orderings = np.hstack([first, others, first + others, first - others]).T
    trials = (model.fit(Curve.through(scores, ordering), span, TRIAL_STEPS, straight) for ordering in orderings)
    return model.fit(max(trials, key=lambda trial: trial.log_likelihood).curve, span, STEPS, straight)
