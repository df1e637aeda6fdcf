"""Subjects along a polynomial curve: a growth mixture whose classes are equally likely points on it."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.polynomial.legendre import legvander

from longstab._typing import Floats
from longstab.kernels import em
from longstab.kernels.sufficient_statistics import packed
from longstab.mixture.mixed import MixedPart
from longstab.mixture.shares import SharesPart

POINTS, DEGREE = 40, 6
BLUR = 0.05  # Of the curve's length.
BASIS = legvander(np.linspace(-1, 1, POINTS), DEGREE)
PRODUCTS = (BASIS[:, :, None] * BASIS[:, None]).reshape(POINTS, -1)


class ScoreLikelihood(NamedTuple):
    """What its data say about a subject's scores z: exp(evidence′z − z′ information z / 2)."""

    evidence: Floats  # subject, axis
    information: Floats  # subject or 1, axis, axis


class Curve(NamedTuple):
    """Scores are one of the points, plus normal scatter."""

    points: Floats  # point, axis
    loadings: Floats  # component, axis: L′, where LL′ is the covariance of the scatter

    @classmethod
    def through(cls, scores: Floats, ordering: Floats) -> Curve:
        """A start that spreads subjects along the curve by their ranks in an ordering.

        Each is shared among nearby points. Otherwise there would be no scatter along the curve, and EM would creep.
        """
        n, d = scores.shape
        places = (np.argsort(np.argsort(ordering)) + 0.5) / n
        members = np.exp(-(((places[:, None] - np.linspace(0, 1, POINTS)) / BLUR) ** 2) / 2)
        members /= members.sum(axis=1, keepdims=True)
        sizes, totals = members.sum(axis=0), members.T @ scores
        points = BASIS @ np.linalg.solve((BASIS.T * sizes) @ BASIS, BASIS.T @ totals)
        scatter = (scores.T @ scores - points.T @ totals + np.eye(d)) / n
        return cls(points, np.linalg.cholesky(scatter).T)

    def widened(self, axes: int) -> Curve:
        """With standard normal scatter along further axes."""
        d, loadings = len(self.loadings), np.eye(axes)
        loadings[:d, :d] = self.loadings
        return Curve(np.pad(self.points, [(0, 0), (0, axes - d)]), loadings)


class CurveFit(NamedTuple):
    curve: Curve
    precision: Floats  # axis, axis: what a subject's data say about its point, on average
    log_likelihood: float  # Before the last step, and without the terms that no curve changes.


class CurveModel:
    """EM for a curve through scores of unit variance.

    Two priors are counted in subjects. `ridge` steadies the curve where data say little, and `spread` keeps the scatter
    from vanishing where they are exact.
    """

    def __init__(self, likelihood: ScoreLikelihood, ridge: float = 1e-6, spread: float = 0.0) -> None:
        self._ridge, self._spread = ridge, spread
        self._n, axes = likelihood.evidence.shape
        # The likelihood is that of a mixed model with these sums and unit noise.
        products = np.zeros((1, self._n, axes + 1, axes + 1))
        products[0, :, :-1, :-1] = likelihood.information
        products[0, :, -1, :-1] = likelihood.evidence
        part = MixedPart(packed(products, np.zeros(self._n)), axes, least_noise=np.ones(1))
        self._solver = em.EMSolver([SharesPart(), part], POINTS, np.ones((1, self._n)))

    def fit(self, start: Curve, span: Floats, steps: int, straight: bool = False) -> CurveFit:
        """Within ``span[direction, axis]`` and, if `straight`, on one line there."""
        (points, loadings), part = start, self._solver.parts[1]
        fixed = SharesPart.start(POINTS) | {"class_log_noise": np.zeros((1, 1))}
        prior = self._spread / self._n * np.eye(len(loadings))
        for _ in range(steps):
            moving = {"class_mean": points[None], "class_loadings": loadings[None, None]}
            height = self._solver.run_em(em.one_start(fixed | moving)).objective.item()
            # The step has moved the scatter. It has also let each point go its own way, which the curve does not.
            loadings = part.loadings[0].copy()
            if self._spread:
                loadings = np.linalg.cholesky(loadings.T @ loadings + prior).T
            points = _polynomial(part.class_products(), span, self._ridge)
            if straight:
                line = np.linalg.eigh(points.T @ points)[1][:, -1:]
                points = points @ line @ line.T
        return CurveFit(Curve(points, loadings), part.found.information[0] / self._n, self._n * height)


def _polynomial(totals: Floats, span: Floats, ridge: float) -> Floats:
    """Its points, by generalised least squares."""
    d, size = len(span), len(span) * (DEGREE + 1)
    gram = PRODUCTS.T @ (span @ totals[:, :-1, :-1] @ span.T).reshape(POINTS, -1)
    gram = gram.reshape(DEGREE + 1, DEGREE + 1, d, d).swapaxes(1, 2).reshape(size, size)
    moments = BASIS.T @ totals[:, -1, :-1] @ span.T
    return BASIS @ np.linalg.solve(gram + ridge * np.eye(size), moments.ravel()).reshape(moments.shape) @ span
