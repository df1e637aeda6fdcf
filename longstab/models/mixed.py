"""A linear mixed model on each subject's sums, as a part of a mixture. `kernels.mixed` has the formulas."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from longstab._typing import Bools, Floats, Ints
from longstab.kernels import em
from longstab.kernels.levels import Levels, levels
from longstab.kernels.mixed import LinearMixed, linear_mixed
from longstab.kernels.simd import lanes
from longstab.kernels.sums import n_columns, packed, unpacked
from longstab.models.chart import Chart, joined
from longstab.models.noise import NoiseLevels
from longstab.parameters import Parameters, Shapes

# The outcome comes scaled to unit variance. Below this, rounding in the sums would swamp the residuals.
LEAST_NOISE = 1e-8
# An iteration only approaches a singular covariance. A variance under this share of the noise's has got there.
NO_VARIANCE = 1e-5


@dataclass(frozen=True, eq=False)
class Mixed:
    """Its parameters are ``class_log_noise``, ``class_mean`` and ``class_loadings``. A shared one is repeated."""

    sums: Floats  # fit or 1, subject, sum
    q: int  # The leading columns that have random effects.
    shared_covariance: bool = True
    shared_noise: bool = True
    least_noise: Floats = field(default_factory=lambda: np.full(1, LEAST_NOISE))  # fit or 1
    reml: bool = False  # For one class. It adds the parameter ``mean_covariance``.
    kept_derivatives: int = 1  # For how many fits the kernel keeps these, and the subjects' scores.
    kept_scores: int = 0
    n_levels: int = 0  # Of the subjects' own noise. It adds the parameter ``noise_spread``.

    def shapes(self, k: int) -> Shapes:
        p = n_columns(self.sums)
        shapes: Shapes = {"class_log_noise": (k,), "class_mean": (k, p), "class_loadings": (k, self.q, self.q)}
        if self.reml:
            shapes["mean_covariance"] = (p, p)
        if self.n_levels:
            shapes["noise_spread"] = (1,)
        return shapes

    def compiled(self, parameters: Parameters, gather: em.Gather) -> LinearMixed | Levels:
        sums = gather(self.sums)
        normal = linear_mixed(
            lanes(1, self.n_levels, self.sums.shape[2]) if self.n_levels else sums,
            parameters["class_log_noise"],
            parameters["class_mean"],
            parameters["class_loadings"],
            parameters.get("mean_covariance", np.empty((0, 0))),
            self.shared_covariance,
            self.shared_noise,
            self.least_noise,
            self.kept_derivatives,
            self.kept_scores,
            blocks_apart=self.n_levels > 0,
        )
        return levels(sums, normal, parameters["noise_spread"]) if self.n_levels else normal

    @staticmethod
    def n_parameters(k: int, p: int, q: int, shared_covariance: bool, shared_noise: bool) -> int:
        return k * p + (1 if shared_covariance else k) * q * (q + 1) // 2 + (1 if shared_noise else k)

    @staticmethod
    def chart(parameters: Parameters, shared_covariance: bool, shared_noise: bool) -> Chart:
        """A variance that has reached its bound stays there."""
        mean, log_noise, loadings = (parameters[f"class_{name}"] for name in ("mean", "log_noise", "loadings"))
        (k, p), noise = mean.shape[1:], np.exp(log_noise[0])
        spread = np.sqrt(noise + np.sum(loadings[0] ** 2, axis=(1, 2)) / p)[:, None]
        free = ~noise_at_bound(parameters)[0]
        noises = np.ones((int(free.all()), k)) if shared_noise else np.eye(k)[free]
        return joined(
            Chart(k * p, lambda steps: {"class_mean": mean + spread * steps.reshape(-1, k, p)}),
            Chart(len(noises), lambda steps: {"class_log_noise": log_noise + steps @ noises}),
            _loadings_chart(loadings[0], noise, shared_covariance),
        )

    @staticmethod
    def sample(
        parameters: Parameters, classes: Ints, outcomes: Sequence[Outcome], generator: np.random.Generator
    ) -> list[Floats]:
        """Each outcome's ``sums[subject]`` of new values at the same visits, under the first fit."""
        loadings, effects = parameters["class_loadings"][0, classes], parameters["class_mean"][0, classes]
        q, noise = loadings.shape[1], np.exp(parameters["class_log_noise"][0, classes])
        effects[:, :q] += (generator.standard_normal((len(classes), 1, q)) @ loadings)[:, 0]
        if "noise_spread" in parameters:
            noise *= NoiseLevels.sample(parameters, len(classes), generator)
        return [outcome.sample(effects[:, outcome.columns], noise, generator) for outcome in outcomes]


class Outcome:
    """One outcome's visits, from its ``sums[subject]``, with its `columns` in the model and its noise's `ratio`."""

    def __init__(self, sums: Floats, columns: Ints, ratio: float) -> None:
        self.columns, self._ratio = columns, ratio
        self._products, self._counts = unpacked(sums), sums[:, -1]
        values, axes = np.linalg.eigh(self._products[:, :-1, :-1])
        spanned = values > 1e-10 * values[:, -1:]
        self._root = (axes * np.sqrt(values * spanned)[:, None]) @ axes.mT
        self._projection = (axes * spanned[:, None]) @ axes.mT
        self._freedom = np.maximum(self._counts - spanned.sum(axis=1), 0)

    def sample(self, effects: Floats, noise: Floats, generator: np.random.Generator) -> Floats:
        """With Z'Z = RR, the part of y in the span of Z is Rβ + e, and the squared length of the rest is σ² χ²."""
        noise = self._ratio * noise
        errors = np.sqrt(noise)[:, None] * generator.standard_normal(effects.shape)
        inside = np.vecdot(self._root, effects[:, None]) + np.vecdot(self._projection, errors[:, None])
        products = self._products.copy()
        products[:, -1, :-1] = np.vecdot(self._root, inside[:, None])
        products[:, -1, -1] = np.vecdot(inside, inside) + noise * generator.gamma(self._freedom / 2, 2)
        return packed(products, self._counts)


def noise_at_bound(parameters: Parameters) -> Bools:
    """``[fit, class]``, given the parameter ``least_noise``."""
    return parameters["class_log_noise"] < np.log(parameters["least_noise"])[:, None] + 1e-6


def singular(parameters: Parameters) -> Bools:
    """``[fit, class]``: whether the random effects have no variance in some direction."""
    roots = np.linalg.svd(parameters["class_loadings"], compute_uv=False)
    return np.any(roots**2 < NO_VARIANCE * np.exp(parameters["class_log_noise"])[..., None], axis=2)


def _loadings_chart(loadings: Floats, noise: Floats, shared: bool) -> Chart:
    """Triangular steps on each covariance's principal axes, from the largest down to the last that has a variance."""
    k, q = loadings.shape[:2]
    turns, roots, axes = np.linalg.svd(loadings)
    directions = []
    for c in range(1 if shared else k):
        for m in np.flatnonzero(roots[c] ** 2 >= NO_VARIANCE * noise[c]):
            for j in range(m, q):
                direction = np.zeros((k, q, q))
                direction[slice(None) if shared else c, m] = np.sqrt(roots[c, j] ** 2 + noise[c] / 10) * axes[c, j]
                directions.append(direction)
    turned = turns @ np.reshape(directions, (len(directions), k, q, q))
    return Chart(len(turned), lambda steps: {"class_loadings": loadings + np.tensordot(steps, turned, 1)})
