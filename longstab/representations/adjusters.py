"""Covariates as standardised columns."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from numbers import Real

import numpy as np
import pandas as pd

from longstab._typing import Floats, Ints
from longstab.panel.columns import listed
from longstab.representations.span import MAX_COLUMNS
from longstab.representations.visits import Visits
from longstab.specs import Learnt


def _labels(values: pd.Series) -> pd.Series:
    """Categories as text, which can be stored. The number 1 is one category, however it is held."""
    codes, levels = pd.factorize(values)
    text = [f"{float(level):.17g}" if isinstance(level, Real) else str(level) for level in levels]
    return pd.Series(np.array(text, object)[codes])


@dataclass(frozen=True, eq=False)
class Adjusters(Learnt):
    """A column for each number, and for each category of the other covariates but the first."""

    names: tuple[str, ...]
    levels: tuple[tuple[str, ...] | None, ...]  # None for numbers.
    varying: Ints  # The columns that are not constant,
    mean: Floats  # and their moments.
    sd: Floats

    @classmethod
    def of(cls, visits: Visits, names: Sequence[str]) -> Adjusters:
        used, levels = np.repeat(visits.fitted, visits.curves.n_visits), list[tuple[str, ...] | None]()
        for name in names:
            assert visits.curves.covariates is not None
            if pd.api.types.is_numeric_dtype(values := visits.curves.covariates[name]):
                levels.append(None)
                continue
            labels = _labels(values)
            levels.append(found := tuple(pd.concat([labels[used], labels]).unique()))
            if len(found) > MAX_COLUMNS:
                raise ValueError(
                    f"The covariate {name!r} has {len(found)} categories ({listed(found, 3)}), and at most "
                    f"{MAX_COLUMNS} can be adjusted for. Merge some, or convert it to numbers."
                )
        blank = cls(tuple(names), tuple(levels), np.arange(0), np.empty(0), np.empty(0))
        columns = blank._columns(visits)[used]
        varying = np.flatnonzero(np.ptp(columns, axis=0) > 0)
        return replace(
            blank, varying=varying, mean=columns[:, varying].mean(axis=0), sd=columns[:, varying].std(axis=0)
        )

    @property
    def size(self) -> int:
        return len(self.varying)

    def _columns(self, visits: Visits) -> Floats:
        columns = []
        for name, levels in zip(self.names, self.levels, strict=True):
            assert visits.curves.covariates is not None
            values = visits.curves.covariates[name]
            if levels is None and pd.api.types.is_numeric_dtype(values):
                columns.append(values.to_numpy(float))
                continue
            labels = _labels(values)
            if len(unknown := labels[~labels.isin(levels or ())].unique()):
                raise ValueError(
                    f"The covariate {name!r} has values that the fitted data do not: {listed(unknown)}. "
                    "Recode them, or leave those subjects out."
                )
            columns += [(labels == level).to_numpy(float) for level in (levels or ())[1:]]
        return np.reshape(columns, (len(columns), len(visits.index))).T

    def design(self, visits: Visits) -> Floats:
        """``[row, column]``."""
        return visits.observed.remember(
            self.key, lambda: (self._columns(visits)[:, self.varying] - self.mean) / self.sd
        )
