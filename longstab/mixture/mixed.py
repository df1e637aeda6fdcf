"""A linear mixed model on each subject's sums, as a part of a mixture. `kernels.mixed` has the formulas."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np

from longstab._typing import Floats, Ints
from longstab.kernels import em, ties
from longstab.kernels.mixed import LinearMixed, linear_mixed
from longstab.kernels.noise_levels import NoiseLevelsKernel, levels
from longstab.kernels.parts import Both
from longstab.kernels.simd import lanes
from longstab.kernels.sufficient_statistics import n_columns, packed, unpacked
from longstab.mixture.noise import NoiseLevels
from longstab.parameters import Parameters, Shapes

# The outcome comes scaled to unit variance. Below this, rounding in the sums would swamp the residuals.
LEAST_NOISE = 1e-8


class NoiseStructure(Protocol):
    """Noise that is not independent with one variance. Its kernel writes sums on which the plain model holds."""

    @property
    def lengths(self) -> Ints | None:
        """Each subject's number of rows, if it works on rows."""

    @property
    def shapes(self) -> Shapes:
        """Of its parameters."""

    def around(self, inner: Any, core: Any, parameters: Parameters, gather: em.BlockLayout) -> Any:
        """Its kernel, around the part `inner`. That is `core`, whose sums it writes, with any ties between classes."""


@dataclass(frozen=True, eq=False)
class MixedPart:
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
    n_shared: int = 0  # The last columns, whose means all classes share.
    proportional: bool = False  # The classes' covariances, which are not shared, differ by a factor alone.
    structure: NoiseStructure | None = None  # It holds the data, and of `sums` only the width counts then.
    masked: bool = False  # It adds the constant parameter ``class_free``: 0 where a class's mean is held at zero.

    @property
    def lengths(self) -> Ints | None:
        return self.structure.lengths if self.structure else None

    def shapes(self, k: int) -> Shapes:
        p = n_columns(self.sums)
        shapes: Shapes = {"class_log_noise": (k,), "class_mean": (k, p), "class_loadings": (k, self.q, self.q)}
        if self.reml:
            shapes["mean_covariance"] = (p, p)
        if self.n_levels:
            shapes["noise_spread"] = (1,)
        if self.masked:
            shapes["class_free"] = (k, p)
        return shapes | (self.structure.shapes if self.structure else {})

    def compiled(self, parameters: Parameters, gather: em.BlockLayout) -> Any:
        """Each kind of noise writes sums for the part inside it."""
        n_sums = self.sums.shape[2]
        sums = lanes(1, 1, n_sums) if self.structure else gather(self.sums)
        normal = linear_mixed(
            lanes(1, self.n_levels, n_sums) if self.n_levels else sums,
            parameters["class_log_noise"],
            parameters["class_mean"],
            parameters["class_loadings"],
            parameters.get("mean_covariance", np.empty((0, 0))),
            self.shared_covariance,
            self.shared_noise,
            self.least_noise,
            self.kept_derivatives,
            self.kept_scores,
            self.n_shared,
            blocks_apart=self.n_levels > 0,
            free=parameters.get("class_free"),
        )
        core = levels(sums, normal, parameters["noise_spread"]) if self.n_levels else normal
        part: LinearMixed | NoiseLevelsKernel | Both = core
        if self.n_shared:
            part = Both(part, ties.shared_means(normal))
        if self.proportional:
            part = Both(part, ties.proportional(normal))
        return self.structure.around(part, core, parameters, gather) if self.structure else part

    @staticmethod
    def subjects(parameters: Parameters, classes: Ints, generator: np.random.Generator) -> tuple[Floats, Floats]:
        """Draw each subject's coefficients, and the variance of its noise, under the first fit."""
        loadings, effects = parameters["class_loadings"][0, classes], parameters["class_mean"][0, classes]
        q, noise = loadings.shape[1], np.exp(parameters["class_log_noise"][0, classes])
        effects[:, :q] += (generator.standard_normal((len(classes), 1, q)) @ loadings)[:, 0]
        if "noise_spread" in parameters:
            noise *= NoiseLevels.sample(parameters, len(classes), generator)
        return effects, noise

    @staticmethod
    def sample(
        parameters: Parameters, classes: Ints, outcomes: Sequence[OutcomeStatistics], generator: np.random.Generator
    ) -> list[Floats]:
        """Each outcome's ``sums[subject]`` of new values at the same visits, under the first fit."""
        effects, noise = MixedPart.subjects(parameters, classes, generator)
        return [outcome.sample(effects[:, outcome.columns], noise, generator) for outcome in outcomes]


class OutcomeStatistics:
    """One outcome's visits, from its ``sums[subject]``, with its `columns` in the model and its noise's `ratio`."""

    def __init__(self, sums: Floats, columns: Ints, ratio: float) -> None:
        self.columns, self._ratio = columns, ratio
        self._products, self._counts = unpacked(sums), sums[:, -1]
        values, axes = np.linalg.eigh(self._products[:, :-1, :-1])
        spanned = values > 1e-10 * values[:, -1:]
        self._root = (axes * np.sqrt(values * spanned)[:, None]) @ axes.mT
        self._projection = (axes * spanned[:, None]) @ axes.mT
        self._df = np.maximum(self._counts - spanned.sum(axis=1), 0)

    def sample(self, effects: Floats, noise: Floats, generator: np.random.Generator) -> Floats:
        """With Z'Z = RR, the part of y in the span of Z is Rβ + e, and the squared length of the rest is σ² χ²."""
        noise = self._ratio * noise
        errors = np.sqrt(noise)[:, None] * generator.standard_normal(effects.shape)
        inside = np.vecdot(self._root, effects[:, None]) + np.vecdot(self._projection, errors[:, None])
        products = self._products.copy()
        products[:, -1, :-1] = np.vecdot(self._root, inside[:, None])
        products[:, -1, -1] = np.vecdot(inside, inside) + noise * generator.gamma(self._df / 2, 2)
        return packed(products, self._counts)
