"""A representation of all outcomes, as a basis for a model of the visits."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from longstab._typing import Bools, Floats, Ints
from longstab.kernels.sufficient_statistics import packed, unpacked
from longstab.mixture.estimates import Estimate, owners
from longstab.parameters import CONVERGED, Parameters
from longstab.representations.adjustment import Adjustment, fit_adjusted, sums_of_rows
from longstab.representations.encoder import Regressor, each_with
from longstab.representations.features import Axes, Named
from longstab.representations.visits import Data

# Covariates are numbered after the basis, as if they had these degrees.
BY_CLASS, SHARED = 3, 4


class CovariateColumns(NamedTuple):
    """One outcome's covariates.

    A coefficient of 1 adds ``basis.scale.sd * values`` to the outcome. It has its place in ``class_mean`` beside those
    of the basis, and is repeated there if the classes share it. `Regressors.axes` then puts it into the curves and
    their terms, and `Regressors.covariate_estimates` reports it.
    """

    values: Floats  # row, column: standardised
    by_class: Bools  # column
    numbers: Ints  # column: its place among the columns of all outcomes


@dataclass(frozen=True, eq=False)
class Regression:
    """The subjects as a growth mixture gets them: for each outcome, their sufficient statistics on a basis.

    The columns of all outcomes are numbered together, by ascending `degree`: 0 for a level, 1 for a line, 2 for
    the rest of a basis, then `BY_CLASS` and `SHARED` for covariates.
    """

    sums: tuple[Floats, ...]  # fit, subject, sum
    columns: tuple[Ints, ...]  # Each outcome's column numbers: those of its basis, then those of its covariates.
    degree: Ints  # column
    log_scale: Floats  # subject: Σ log of what each of its values was divided by
    input: Regressors  # With the next two, for a model that needs more than sums.
    learnt: Parameters
    data: Data
    drawn: tuple[Floats, ...] = ()  # Standard values ``[fit, row]`` that stand in for those of the data.

    @property
    def n_subjects(self) -> int:
        return self.data[0].n_subjects

    @property
    def n_basis(self) -> int:
        """The number of columns that are no covariates. They come first."""
        return int(np.count_nonzero(self.degree < BY_CLASS))

    @property
    def n_shared(self) -> int:
        """The number of columns whose coefficients all classes share. They come last."""
        return int(np.count_nonzero(self.degree == SHARED))

    def covariates(self, outcome: int) -> CovariateColumns:
        """One outcome's covariates. There are no columns if it has none."""
        visits, adjustments = self.data[outcome], self.input.adjustments
        numbers = self.columns[outcome][len(self.input.bases[outcome].degree) :]
        values = adjustments[outcome].columns(visits) if adjustments else np.empty((len(visits.index), 0))
        return CovariateColumns(values, self.degree[numbers] == BY_CLASS, numbers)

    def rows(self, outcome: int) -> tuple[Floats, Floats]:
        """What one outcome's `sums` are made of: ``[fit, row, column]``, and the standard values ``[fit, row]``."""
        (basis, own), visits = list(each_with(self.input.bases, self.learnt))[outcome], self.data[outcome]
        adjustments = self.input.adjustments
        design, values = adjustments[outcome].rows(basis, own, visits) if adjustments else basis.rows(own, visits)
        return design, self.drawn[outcome] if self.drawn else values

    def with_rows(self, drawn: Sequence[Floats]) -> Regression:
        """A copy with other standard values ``[fit, row]`` for each outcome, such as simulated ones."""
        each = enumerate(zip(drawn, self.data, self.input.bases, strict=True))
        sums = [sums_of_rows(self.rows(j)[0], y, visits, basis.scale.center) for j, (y, visits, basis) in each]
        return replace(self, sums=tuple(sums), drawn=tuple(drawn))

    def joined(self, ratios: Floats) -> Floats:
        """One set of sums with a block for each outcome, whose noise variance is ``ratios[fit, outcome]`` times σ²."""
        if len(self.sums) == 1 and np.all(np.diff(self.columns[0]) > 0):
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
    """Each outcome's basis and covariates. Their columns are numbered together, by ascending degree."""

    outcomes: tuple[str, ...]
    bases: tuple[Regressor, ...]
    adjustments: tuple[Adjustment, ...] = ()  # For each outcome, if there are covariates.
    by_class: str | None = None  # The formula of those whose effects differ between classes.

    @cached_property
    def _degrees(self) -> list[Ints]:
        """For each outcome, the degree of each of its columns."""
        degrees = [basis.degree for basis in self.bases]
        for number, each in enumerate(self.adjustments):
            own = each.covariates.among(self.by_class)[each.kept]
            degrees[number] = np.append(degrees[number], np.where(own, BY_CLASS, SHARED))
        return degrees

    @property
    def _degree(self) -> Ints:
        """The degrees of all columns, in the outcomes' order and not yet sorted."""
        return np.concatenate(self._degrees)

    @property
    def numbers(self) -> list[Ints]:
        """For each outcome, the numbers of its columns once all are sorted by degree."""
        numbers = np.argsort(np.argsort(self._degree, kind="stable"))
        return np.split(numbers, np.cumsum([len(own) for own in self._degrees])[:-1])

    def fit(self, data: Data, weights: Floats) -> Parameters:
        """Refit the bases on each draw. A basis whose own fit did not converge still serves a model, so none fails."""
        return fit_adjusted(self.bases, self.adjustments, data, weights) | {"status": np.full(1, CONVERGED)}

    def view(self, parameters: Parameters, data: Data) -> Regression:
        each = zip(each_with(self.bases, parameters), data, strict=True)
        sums = tuple(
            self.adjustments[j].sums(basis, own, visits) if self.adjustments else basis.sums(own, visits)
            for j, ((basis, own), visits) in enumerate(each)
        )
        log_scale = np.log([basis.scale.sd for basis in self.bases]) @ np.array([own[0, :, -1] for own in sums])
        return Regression(sums, tuple(self.numbers), np.sort(self._degree), log_scale, self, parameters, data)

    def axes(self, parameters: Parameters) -> Axes:
        """The axes of all columns. Curves are at the covariates' means, and their terms at covariates of zero."""
        parts = [basis.axes(own) for basis, own in each_with(self.bases, parameters)]
        for number, adjustment in enumerate(self.adjustments):
            parts[number] = adjustment.extended(parts[number])
        axes = Axes.join(dict(zip(self.outcomes, parts, strict=True)))
        return axes if np.all(np.diff(self._degree) >= 0) else axes.of(_sorting(self._degree))

    def covariate_estimates(self, means: Floats) -> Iterator[Estimate]:
        """The covariates' effects in the user's units, from the coefficients ``means[fit, class, column]``."""
        degree = np.sort(self._degree)
        for outcome, adjustment, numbers in zip(self.outcomes, self.adjustments, self.numbers, strict=False):
            for column, number in enumerate(numbers[degree[numbers] >= BY_CLASS]):
                for c, owner in owners(means.shape[1], degree[number] == SHARED):
                    yield adjustment.estimate(outcome, owner, column, means[:, c, number])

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
