"""Covariates beside a basis in time: their standardised columns, and their effects in a model of one class."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from longstab._typing import Floats, Ints
from longstab.kernels.sufficient_statistics import reduce
from longstab.mixture.estimates import Estimate
from longstab.mixture.mixed_fit import fit_mixed
from longstab.parameters import Parameters
from longstab.representations.covariates import Covariates
from longstab.representations.encoder import Coordinates, Regressor, each_with, fit_each
from longstab.representations.features import Axes, Curveset, Named, side_by_side
from longstab.representations.scale import N_GRID
from longstab.representations.span import Span, orthonormal
from longstab.representations.visits import Data, Visits

COLLINEAR = 1e-6  # Of a column's size. Sums of squares resolve no less.
EFFECTS = "covariate_effects"


def _unexplained(basis: Floats, columns: Floats) -> Ints:
    """The numbers of the columns that are no linear combination of the basis and the columns before them."""
    kept = np.array(orthonormal(np.column_stack([basis, columns]), COLLINEAR)[1], int) - basis.shape[1]
    return kept[kept >= 0]


def _refuse_collinear(covariates: Covariates, basis: Floats, columns: Floats, kept: Ints) -> None:
    """Raise a ValueError that names a covariate which is constant or collinear, and says with what.

    `columns` covers all subjects. One that is redundant only among the fitted subjects is dropped without an error.
    """
    if not len(lost := np.setdiff1d(np.arange(len(covariates.names)), [*kept, *covariates.margins])):
        return
    for j in np.setdiff1d(lost, _unexplained(basis, columns)):
        if not np.ptp(columns[:, j]):
            reason = "constant"
        elif not len(_unexplained(basis, columns[:, [j]])):
            reason = "collinear with the basis in time, so the class curves hold it already"
        else:
            earlier = kept[kept < j]
            weights = np.linalg.lstsq(np.column_stack([columns[:, earlier], basis]), columns[:, j])[0]
            others = [repr(covariates.names[i]) for i in earlier[np.abs(weights[: len(earlier)]) > COLLINEAR]]
            in_time = np.ptp(basis @ weights[len(earlier) :]) > COLLINEAR
            reason = f"collinear with {' and '.join(others + ['the basis in time'] * bool(in_time))}"
        raise ValueError(f"The covariate {covariates.names[j]!r} is {reason}. Leave it out.")


@dataclass(frozen=True, eq=False)
class Adjustment(Coordinates):
    """The covariates' columns for one outcome and one representation.

    A column's *effect* is its coefficient for standard values, so that it adds ``scale.sd * effect * column`` to the
    outcome. A fit has those of a mixed model with one class on the `span`, as ``covariate_effects``.
    """

    covariates: Covariates
    span: Span
    kept: Ints  # Of the covariates' columns. Centring leaves nothing of those that are constant within subjects.
    mean: Floats  # column
    sd: Floats  # column
    quantiles: Floats  # Of the visits' times, over which a centred curve has the mean 0.
    constant: Floats  # The representation's terms for the curve 1, or zeros.

    @classmethod
    def of(cls, visits: Visits, covariates: Covariates, span: Span, strict: bool = False) -> Adjustment:
        """Standardise the columns. One that the span or earlier columns explain is dropped, or if `strict` refused."""
        columns, basis = covariates.of_rows(visits), span.table(visits)[visits.index]
        used = np.repeat(visits.fitted, visits.curves.n_visits)
        # Without a level, a basis could not put the mean back.
        mean = columns[used].mean(axis=0) * (span.scale.center or span.level.any())
        sd = np.sqrt(np.mean((columns[used] - mean) ** 2, axis=0))
        sd[sd <= 1e-12 * np.abs(mean)] = np.inf
        columns = (columns - mean) / sd
        with_level = np.column_stack([np.full(len(basis), float(span.scale.center)), basis])
        kept = _unexplained(with_level[used], columns[used])
        if strict:
            everyone = np.where(np.isinf(sd), covariates.of_rows(visits) - covariates.of_rows(visits)[0], columns)
            _refuse_collinear(covariates, with_level, everyone, kept)
        if span.scale.center:
            basis, within = (each - visits.subject_means(each.T).T for each in (basis, columns[:, kept]))
            kept = kept[_unexplained(basis[used], (within * (within[used].std(axis=0) > COLLINEAR))[used])]
        quantiles = np.quantile(visits.times[visits.index[used]], (np.arange(N_GRID) + 0.5) / N_GRID)
        return cls(covariates, span, kept, mean[kept], sd[kept], quantiles, span.level @ span.units)

    @property
    def names(self) -> list[str]:
        return [self.covariates.names[j] for j in self.kept]

    def columns(self, visits: Visits) -> Floats:
        """The standardised covariates, ``[row, column]``."""
        return (self.covariates.of_rows(visits)[:, self.kept] - self.mean) / self.sd

    def rows(self, basis: Regressor, parameters: Parameters, visits: Visits) -> tuple[Floats, Floats]:
        """``[fit, row, column]`` of the basis and then the covariates, and the standard values ``[fit, row]``."""
        design, values = basis.rows(parameters, visits)
        return side_by_side([design, self.columns(visits)[None]], 2), values

    def sums(self, basis: Regressor, parameters: Parameters, visits: Visits) -> Floats:
        """Each subject's sufficient statistics for `rows`: ``[fit, subject, sum]``."""

        def compute() -> Floats:
            return sums_of_rows(*self.rows(basis, parameters, visits), visits, basis.scale.center)

        return visits.remember(("sums", self.key, basis.key), compute) if isinstance(basis, Span) else compute()

    def fit(self, visits: Visits, weights: Floats) -> Parameters:
        """Estimate the effects in each sample ``weights[fit, subject]``, by REML.

        Only the line is random. That weighs the visits well enough, and costs far less than a random spline.
        """
        q = int(np.count_nonzero(self.span.degree < 2))
        model = fit_mixed(self.sums(self.span, {}, visits), weights, q, reml=True, tolerance=1e-9)
        return {EFFECTS: model.mean[:, len(self.span.degree) :], "status": np.asarray(model.status)}

    def explained(self, effects: Floats, visits: Visits) -> Floats:
        """``[fit, row]``: what ``effects[fit, column]`` add to the values."""
        return self.span.scale.sd * (self.columns(visits) @ effects[..., None])[..., 0]

    def _curves(self, times: Floats) -> Floats:
        """``[1, column, 1, time]``: what an effect of 1 adds to a curve."""
        scale = self.span.scale
        table = self.covariates.continued(times[0], scale)[:, self.kept]
        centre = self.covariates.at(self.quantiles, scale)[:, self.kept].mean(axis=0) if scale.center else self.mean
        return (scale.sd * (table - centre) / self.sd).T[None, :, None]

    @property
    def _to_zero(self) -> Floats:
        """``[column, term]``: what an effect of 1 adds to the terms of a curve, which are for covariates of zero."""
        return -self.span.scale.sd * np.outer(self.mean / self.sd, self.constant)

    def extended(self, axes: Axes) -> Axes:
        """The axes, with the covariates' effects as further coordinates."""

        def named(own: Named) -> Named:
            more = np.broadcast_to(self._to_zero, (1, len(self.kept), len(own.names)))
            return replace(own, units=side_by_side([own.units, more], 1))

        def curves(times: Floats) -> Curveset:
            own = axes.curves(times)
            return Curveset(own.origin, side_by_side([own.axes, self._curves(times)], 1))

        return replace(axes, coefficients=named(axes.coefficients), terms=named(axes.terms), curves=curves)

    def restored(self, parameters: Parameters, axes: Axes) -> Axes:
        """The axes of adjusted values, with the fits' effects put back into curves and their terms."""
        effects = parameters[EFFECTS][:, None]

        def curves(times: Floats) -> Curveset:
            own = axes.curves(times)
            return Curveset(own.origin + effects @ self._curves(times)[:, :, 0], own.axes)

        terms = replace(axes.terms, offset=axes.terms.offset + effects @ self._to_zero)
        return replace(axes, terms=terms, curves=curves, source=axes.source and self.restored(parameters, axes.source))

    def estimate(self, outcome: str, cluster: int | None, column: int, effects: Floats) -> Estimate:
        """One column's ``effects[fit]`` in the user's units."""
        values = effects * self.span.scale.sd / self.sd[column]
        return Estimate("covariate", outcome, cluster, self.names[column], values)

    def estimates(self, outcome: str, parameters: Parameters) -> Iterator[Estimate]:
        return (self.estimate(outcome, None, j, effects) for j, effects in enumerate(parameters[EFFECTS].T))


def sums_of_rows(design: Floats, values: Floats, visits: Visits, centred: bool) -> Floats:
    return reduce(design, np.arange(design.shape[1]), values, visits.curves.offsets, centred)


def adjusted(adjustments: Sequence[Adjustment], parameters: Parameters, data: Data) -> Data:
    """Each outcome's visits with the fits' effects taken off, if there are covariates."""
    each = zip(each_with(adjustments, parameters), data, strict=False)
    return tuple(visits.less(adjustment.explained(own[EFFECTS], visits)) for (adjustment, own), visits in each) or data


def fit_adjusted(
    parts: Sequence[Coordinates], adjustments: Sequence[Adjustment], data: Data, weights: Floats
) -> Parameters:
    """As `fit_each`, on values from which each draw's own effects have been taken off."""
    if not adjustments:
        return fit_each(parts, data, weights)
    effects = fit_each(adjustments, data, weights)
    own = fit_each(parts, adjusted(adjustments, effects, data), weights)
    return effects | own | {"status": np.maximum(effects["status"], own["status"])}
