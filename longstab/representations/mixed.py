"""Predicted random effects of a linear mixed model, refitted on every draw."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from longstab._typing import Floats
from longstab.kernels.sums import reduce
from longstab.models.mixed_fit import MixedFit, fit_mixed
from longstab.panel.columns import as_names, listed
from longstab.representations.base import Representation
from longstab.representations.basis import formula_span
from longstab.representations.features import Features, Regression
from longstab.representations.span import MAX_COLUMNS, Span
from longstab.representations.visits import Visits


@dataclass(frozen=True, eq=False)
class RandomEffects:
    span: Span
    adjusters: Floats  # row, column

    def _sums(self, y: Floats | None) -> Floats:
        span, visits = self.span, self.span.visits
        if not self.adjusters.size:
            return span.sums(y)
        design = np.column_stack([span.table[visits.index], self.adjusters])
        return reduce(design[None], np.arange(len(design)), span.standard(y), visits.curves.offsets, visits.center)

    @cached_property
    def _observed(self) -> Floats:
        return self._sums(None)

    def fit(self, weights: Floats, y: Floats | None = None) -> tuple[MixedFit, Floats]:
        """The model, on the span's axes, and the sums that it was fitted to."""
        sums = self._observed if y is None else self._sums(y)
        return fit_mixed(sums, weights, len(self.span.names), reml=True, tolerance=1e-11), sums

    def features(self, weights: Floats, y: Floats | None = None) -> Features:
        span, q = self.span, len(self.span.names)
        model, sums = self.fit(weights, y)

        def regress() -> Regression:
            if not self.adjusters.size:
                return span.regression(sums)
            adjusted = span.standard(y) - (self.adjusters @ model.mean[:, q:, None])[..., 0]
            return span.regression(span.visits.sums(span.table[None], adjusted))

        return Features(
            values=model.effects(sums),
            names=span.names,
            units=span.visits.scale * span.units[None],
            offset=np.zeros((1, 1, q)),
            curves=span.curves(model.mean[:, :q]),
            penalised=np.zeros(weights.shape[1], bool),
            status=model.status,
            regress=regress,
        )


def _adjusters(visits: Visits, names: Sequence[str]) -> Floats:
    """Standardised columns for numbers, and for each category of the other covariates but the first."""
    used, columns = np.repeat(visits.fitted, visits.curves.n_visits), []
    for name in names:
        assert visits.curves.covariates is not None
        values = visits.curves.covariates[name]
        if pd.api.types.is_numeric_dtype(values):
            columns.append(values.to_numpy(float))
            continue
        levels = values[used].unique()
        if len(levels) > MAX_COLUMNS:
            raise ValueError(
                f"The covariate {name!r} has {len(levels)} categories ({listed(levels, 3)}), and at most "
                f"{MAX_COLUMNS} can be adjusted for. Merge some, or convert it to numbers."
            )
        columns += [(values == level).to_numpy(float) for level in levels[1:]]
    design = np.array([column for column in columns if np.ptp(column[used]) > 0]).reshape(-1, len(used)).T
    return (design - design[used].mean(axis=0)) / design[used].std(axis=0)


@dataclass(frozen=True)
class Mixed(Representation):
    """Predicted random effects by REML: ``"mixed"``. By default, lme4's ``ranef`` of ``y ~ time + (time | id)``.

    Parameters
    ----------
    formula : str, default "time"
        The terms that are both fixed and random, as for `longstab.Basis`.
    covariates : str or list of str, optional
        Columns to adjust for, as fixed effects. Numbers enter as they are, so convert codes to categories first.
    center, normalize, feature_weights
        See `longstab.Representation`.

    Examples
    --------
    >>> import longstab
    >>> sleep = longstab.datasets.sleepstudy()
    >>> effects = longstab.represent(sleep, id="subject", time="days", y="reaction", representation=longstab.Mixed())
    >>> effects.loc[308].round(2).to_dict()
    {'intercept': 2.26, 'slope': 9.2}
    """

    name = "mixed"
    formula: str = "time"
    covariates: Sequence[str] = ()

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "covariates", tuple(map(str, as_names(self.covariates))))

    @property
    def columns(self) -> Sequence[str]:
        return self.covariates

    def title(self) -> str:
        terms = "intercept and slope" if self.formula == "time" else f"effects of {self.formula}"
        return f"predicted random {terms}" + (f", adjusted for {', '.join(self.covariates)}" if self.covariates else "")

    def bind(self, visits: Visits) -> RandomEffects:
        return RandomEffects(formula_span(visits, self.formula), _adjusters(visits, self.covariates))
