"""Distributions for the subjects' scores. Each keeps the data's mean and covariance, which are zero and I.

A shape is a function of ``normal``, which draws ``[panel, subject, axis]`` standard normals that are correlated
within groups as the data's scores are.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from itertools import combinations

import numpy as np
from scipy.special import ndtr, ndtri

from longstab._typing import Bools, Floats
from longstab.mixture.curve import DEGREE, POINTS, Curve, CurveFit, CurveModel, ScoreLikelihood

Normal = Callable[[], Floats]
Shape = Callable[[Normal], Floats]

SHAPED_AXES = 6  # The rest stay normal.
SUBJECTS_PER_AXIS = 10
FLAT_KURTOSIS = 2.1  # A uniform has 1.8 and a normal 3.
CHANCE_LOADING = 2.5  # In standard errors, which are about 1/√n.
NEWTON_STEPS = 15
SWEEPS = 3
ANGLES = np.linspace(-np.pi / 4, np.pi / 4, 60, endpoint=False)
KNOTS = 25

# Of the search for a curve.
EXACT = 1e4  # The precision of scores that are taken as known.
START_AXES, TRIAL_STEPS, STEPS = 3, 15, 40
ROW_AXES, ROW_STEPS = 12, 25
# Deviances per parameter that make a curve. Straight populations seldom reach them, and then lose little power.
PENALTY, ROW_PENALTY = 3, 2


def leading(scores: Floats) -> Floats:
    """The scores on as many axes as the subjects can give a shape to."""
    return scores[:, : int(np.clip(len(scores) // SUBJECTS_PER_AXIS, 2, SHAPED_AXES))]


def gaussian(normal: Normal) -> Floats:
    return normal()


@dataclass(frozen=True, eq=False)
class Margin:
    """A distribution with a stepwise constant density, given by its quantiles."""

    probabilities: Floats
    quantiles: Floats

    @classmethod
    def unimodal(cls, values: Floats) -> Margin:
        """The unimodal density of greatest likelihood with steps at fixed quantiles of the values.

        A density is unimodal if the slope of its quantile function falls and then rises. For a given mode the
        estimate is the isotonic regression of that slope on either side (Grenander's estimator).
        """
        from scipy.optimize import isotonic_regression

        probabilities = ndtr(np.linspace(-1, 1, KNOTS) * ndtri(1 - 0.5 / len(values)))
        probabilities[[0, -1]] = 0, 1
        quantiles, weights = np.quantile(values, probabilities), np.diff(probabilities)
        slopes = np.diff(quantiles) / weights + 1e-9 * np.ptp(values) + 1e-100

        def fitted(mode: int) -> Floats:
            falling = isotonic_regression(slopes[:mode], weights=weights[:mode], increasing=False).x
            return np.append(falling, isotonic_regression(slopes[mode:], weights=weights[mode:]).x)

        best = min((fitted(mode) for mode in range(1, len(slopes))), key=lambda fit: weights @ np.log(fit))
        return cls(probabilities, quantiles[0] + np.append(0, np.cumsum(best * weights)))

    def standardised(self) -> Margin:
        """The same shape with mean 0 and variance 1."""
        weights, widths = np.diff(self.probabilities), np.diff(self.quantiles)
        middles = self.quantiles[:-1] + widths / 2
        mean = weights @ middles
        sd = np.sqrt(weights @ ((middles - mean) ** 2 + widths**2 / 12))
        return Margin(self.probabilities, (self.quantiles - mean) / sd)

    def __call__(self, normal: Floats) -> Floats:
        return np.interp(ndtr(normal), self.probabilities, self.quantiles)


@dataclass(frozen=True, eq=False)
class SkewedShape:
    """Independent unimodal components with the data's skew and tails, in whatever directions those lie."""

    rotation: Floats  # axis, component
    margins: tuple[Margin, ...]

    @classmethod
    def fit(cls, scores: Floats, rotation: Floats) -> SkewedShape:
        return cls(rotation, tuple(Margin.unimodal(component).standardised() for component in (scores @ rotation).T))

    def __call__(self, normal: Normal) -> Floats:
        scores, shaped = normal(), len(self.margins)
        components = np.moveaxis(scores[..., :shaped] @ self.rotation, -1, 0)
        components = np.stack([margin(z) for margin, z in zip(self.margins, components, strict=True)], axis=-1)
        scores[..., :shaped] = components @ self.rotation.T
        return scores


@dataclass(frozen=True, eq=False)
class Flat:
    """Uniform along some directions: the unimodal shape in which chance digs the deepest valleys.

    A unimodal fit to a flat sample always slopes a little, so `SkewedShape` alone would reject such samples too often.
    """

    directions: Floats  # axis, direction

    @classmethod
    def fit(cls, scores: Floats, rotation: Floats) -> Flat:
        """Flat along every component that may be so or, if none may, along the first axis."""
        may_be = ((scores @ rotation) ** 4).mean(axis=0) < FLAT_KURTOSIS
        if not may_be.any():
            return cls(np.eye(len(rotation), 1))
        directions = np.stack([_sharpest(scores, start) for start in rotation.T[may_be]], axis=1)
        return cls(np.linalg.qr(directions)[0])

    def __call__(self, normal: Normal) -> Floats:
        scores, shaped = normal(), len(self.directions)
        along = scores[..., :shaped] @ self.directions
        scores[..., :shaped] += (np.sqrt(12) * (ndtr(along) - 0.5) - along) @ self.directions.T
        return scores


def _sharpest(scores: Floats, direction: Floats) -> Floats:
    """The nearby direction of least eighth moment, by Newton steps, without loadings that chance would give.

    A flat direction shows best at its edges. Any error in it would blur the control's edges in features that see
    only some of the axes, and so make the control less flat than the data.
    """
    for _ in range(NEWTON_STEPS):
        weights = (scores @ direction) ** 6
        target = np.linalg.lstsq((scores.T * weights) @ scores, direction)[0]
        direction = direction + (target / (target @ direction) - direction) / 7
        direction /= np.linalg.norm(direction)
    least = min(CHANCE_LOADING / np.sqrt(len(scores)), np.abs(direction).max())
    return np.where(np.abs(direction) >= least, direction, 0)


def least_normal_rotation(scores: Floats) -> Floats:
    """Independent components by plane rotations that maximise Σ skew² + (excess kurtosis)² / 4."""
    rotation = np.eye(scores.shape[1])
    cos, sin = np.cos(ANGLES), np.sin(ANGLES)
    turns = np.array([[cos, -sin], [sin, cos]])  # old axis, new axis, angle
    for _ in range(SWEEPS):
        for pair in map(list, combinations(range(len(rotation)), 2)):
            a, b = (scores @ rotation[:, pair]).T
            skew, kurtosis = (
                sum(c * np.mean(a ** (p - i) * b**i) * turns[0] ** (p - i) * turns[1] ** i for i, c in enumerate(row))
                for p, row in ((3, (1, 3, 3, 1)), (4, (1, 4, 6, 4, 1)))
            )
            rotation[:, pair] = rotation[:, pair] @ turns[..., np.argmax(np.sum(skew**2 + (kurtosis - 3) ** 2 / 4, 0))]
    return rotation


@dataclass(frozen=True, eq=False)
class Curved:
    """A continuum that bends: scores = g(position) + normal scatter, with a unimodal position along the curve g.

    Subjects who differ in when something happens lie along an arc, and an arc seen from the side has two modes. No
    control with straight axes shows that.
    """

    curve: Curve
    lengths: Floats  # point: distance along the curve, in SDs of the scatter
    position: Margin

    @classmethod
    def fit(cls, scores: Floats, likelihood: ScoreLikelihood | None) -> Curved | None:
        """The control, or None unless a curve fits clearly better than a line with any spread of subjects on it."""
        n, d = scores.shape
        if d < 2 or n < 3 * (DEGREE + d):
            return None
        model = CurveModel(ScoreLikelihood(EXACT * scores, EXACT * np.eye(d)[None]), spread=2)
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


def two_classes(normal: Floats, separation: float, share: float, uniform: Floats) -> tuple[Floats, Bools]:
    """Scores with two normal classes on the first axis, ``separation`` within-class SDs apart, and the classes.

    The mixture is drawn through its quantile function, so that classes follow groups as far as that axis does.
    """
    grid = np.linspace(-6, separation + 6, 1000)
    x = np.interp(ndtr(normal[..., 0]), (1 - share) * ndtr(grid) + share * ndtr(grid - separation), grid)
    odds = share / (1 - share) * np.exp(np.minimum(separation * (x - separation / 2), 700))
    normal[..., 0] = (x - share * separation) / np.sqrt(1 + share * (1 - share) * separation**2)
    return normal, uniform < odds / (1 + odds)
