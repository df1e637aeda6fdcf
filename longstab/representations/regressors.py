"""A representation of all outcomes, as a basis for a model of the visits."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from longstab._typing import Floats, Ints
from longstab.kernels.sums import packed, unpacked
from longstab.parameters import CONVERGED, Parameters
from longstab.representations.encoder import Regressor, each_with, fit_each
from longstab.representations.features import Axes, Named
from longstab.representations.visits import Data


@dataclass(frozen=True, eq=False)
class Regression:
    """Every visit with its own noise: each subject's sums on a basis (see `kernels.sums`), for each outcome.

    The columns of all outcomes are numbered together, by ascending `degree`: 0 for a level, 1 for a line, else 2.
    """

    sums: tuple[Floats, ...]  # fit, subject, sum
    columns: tuple[Ints, ...]  # The numbers of each outcome's.
    degree: Ints  # column
    log_scale: Floats  # subject: Σ log of what each of its values was divided by
    input: Regressors  # With the next two, for a model that needs more than sums.
    learnt: Parameters
    data: Data

    @property
    def n_subjects(self) -> int:
        return self.data[0].n_subjects

    def joined(self, ratios: Floats) -> Floats:
        """One set of sums with a block for each outcome, whose noise variance is ``ratios[fit, outcome]`` times σ²."""
        if len(self.sums) == 1:
            return self.sums[0]
        p, n_fits = len(self.degree), max(len(ratios), *map(len, self.sums))
        matrices = np.zeros((n_fits, self.n_subjects, p + 1, p + 1))
        for sums, columns, ratio in zip(self.sums, self.columns, ratios.T, strict=True):
            at = np.append(columns, p)
            matrices[..., at[:, None], at] += unpacked(sums) / ratio[:, None, None, None]
        return packed(matrices, self.counts.sum(axis=0))

    @property
    def counts(self) -> Floats:
        """``[outcome, subject]``: the numbers of observations."""
        return np.array([sums[0, :, -1] for sums in self.sums])


@dataclass(frozen=True, eq=False)
class Regressors:
    """Each outcome's basis. Their columns are numbered together, by ascending degree."""

    outcomes: tuple[str, ...]
    bases: tuple[Regressor, ...]

    @property
    def _degree(self) -> Ints:
        """Outcome by outcome."""
        return np.concatenate([basis.degree for basis in self.bases])

    def fit(self, data: Data, weights: Floats) -> Parameters:
        """Any basis will do for a model, so its status is of no account."""
        return fit_each(self.bases, data, weights) | {"status": np.full(1, CONVERGED)}

    def view(self, parameters: Parameters, data: Data) -> Regression:
        each = zip(each_with(self.bases, parameters), data, strict=True)
        sums = tuple(basis.sums(own, visits) for (basis, own), visits in each)
        numbers = np.argsort(np.argsort(self._degree, kind="stable"))
        columns = np.split(numbers, np.cumsum([len(basis.degree) for basis in self.bases])[:-1])
        log_scale = np.log([basis.scale.sd for basis in self.bases]) @ np.array([own[0, :, -1] for own in sums])
        return Regression(sums, tuple(columns), np.sort(self._degree), log_scale, self, parameters, data)

    def axes(self, parameters: Parameters) -> Axes:
        parts = [basis.axes(own) for basis, own in each_with(self.bases, parameters)]
        axes = Axes.join(dict(zip(self.outcomes, parts, strict=True)))
        return axes if len(parts) == 1 else axes.of(_sorting(self._degree))

    def leading(self, parameters: Parameters, degree: int) -> Named:
        """The terms that the columns below this degree stand for."""
        parts = [
            basis.leading(own, int(np.count_nonzero(basis.degree < degree)))
            for basis, own in each_with(self.bases, parameters)
        ]
        named = Named.join(dict(zip(self.outcomes, parts, strict=True)))
        return named.of(_sorting(self._degree[self._degree < degree]))


def _sorting(degree: Ints) -> Floats:
    """The matrix that takes columns in order of degree back to their outcomes' order."""
    return np.eye(len(degree))[np.argsort(degree, kind="stable")][None]
