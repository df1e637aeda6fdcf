"""Columns that describe a subject, not a visit, and the terms that a formula makes of them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from longstab._typing import Floats
from longstab.formulas import columns_in, design_of
from longstab.panel.columns import listed
from longstab.representations import Data
from longstab.specs import Learnt

MAX_COLUMNS = 50
ADVICE = "Each of membership and hazard takes a formula in columns that describe subjects, such as 'age + sex'."


def traits_of(data: Data, names: Sequence[str]) -> pd.DataFrame:
    """A row for each subject by its id, from its first visit with any outcome."""
    firsts = []
    for visits in data:
        assert visits.curves.covariates is not None
        seen = np.flatnonzero(visits.curves.n_visits)
        firsts.append(visits.curves.covariates[list(names)].iloc[visits.curves.offsets[seen]].set_axis(seen))
    rows = pd.concat(firsts)
    return rows[~rows.index.duplicated()].sort_index().set_axis(data[0].ids)


@dataclass(frozen=True, eq=False)
class Terms(Learnt):
    """A formula's columns, made orthonormal over the fitted subjects. The first stays all ones."""

    name = "membership_terms"
    frozen: str
    names: tuple[str, ...]
    whitener: Floats  # name, column
    ranges: Floats  # name: of its values, and 1 for the intercept
    option: str = "membership"  # The one that gave the formula.

    @classmethod
    def of(cls, formula: str, data: Data, option: str) -> Terms:
        if not (columns := columns_in(formula, ADVICE)):
            return INTERCEPT
        traits, fitted = traits_of(data, columns), data[0].fitted
        for name in columns:
            if traits[name][fitted].nunique() == 1:
                raise ValueError(f"The covariate {name!r} in {option} is the same for all subjects. Leave it out.")
        with np.errstate(all="ignore"):
            design = design_of(formula, dict(traits), ADVICE, MAX_COLUMNS)
        if design.names[:1] != ["Intercept"]:
            raise ValueError(f"{option}={formula!r} needs its intercept. Leave out the '0 +' or the '- 1'.")
        size = len(design.names)
        raw = cls(design.frozen, tuple(design.names), np.eye(size), np.ones(size), option)
        return raw._whitened(raw.design(data)[fitted])

    def _whitened(self, values: Floats) -> Terms:
        centring = np.eye(len(self.names))
        centring[0, 1:] = -values[:, 1:].mean(axis=0)
        centred = np.pad(values @ centring, ((0, len(self.names)), (0, 0)))  # There may be fewer subjects than terms.
        root = np.linalg.qr(centred, "r")
        least = 1e-7 * np.linalg.norm(centred, axis=0) + 1e-12 * np.linalg.norm(values, axis=0)
        for name, own, limit in zip(self.names, np.abs(np.diag(root)), least, strict=True):
            if own <= limit:
                raise ValueError(
                    f"The term {name!r} in {self.option} is constant, or collinear with the terms before it "
                    f"({', '.join(self.names[: self.names.index(name)])}). Leave it out, or merge categories."
                )
        whitener = centring @ np.linalg.inv(root * np.sign(np.diag(root))[:, None] / np.sqrt(len(values)))
        return replace(self, whitener=whitener, ranges=np.append(1, np.ptp(values[:, 1:], axis=0)))

    def are_in(self, data: Data) -> bool:
        """Whether the data hold the formula's columns."""
        return set(columns_in(self.frozen, ADVICE)) <= set(data[0].schema.covariates)

    def design(self, data: Data) -> Floats:
        """``[subject, column]``."""
        if len(self.names) == 1:
            return np.ones((data[0].n_subjects, 1))
        names = columns_in(self.frozen, ADVICE)
        return data[0].observed.remember(self.frozen, lambda: self._values(traits_of(data, names))) @ self.whitener

    def at(self, values: Mapping[str, object]) -> Floats:
        """``[1, column]``, for a subject with these values of the formula's columns."""
        names = columns_in(self.frozen, ADVICE)
        if not isinstance(values, Mapping) or set(values) != set(names):
            raise ValueError(
                f"covariates takes one value for each column in {self.option}= ({', '.join(names) or 'there are none'})"
                f", not {values!r:.200}."
            )
        return self._values(pd.DataFrame([values], index=["with these covariates"])) @ self.whitener

    def _values(self, traits: pd.DataFrame) -> Floats:
        with np.errstate(all="ignore"):
            values = design_of(self.frozen, dict(traits), ADVICE, MAX_COLUMNS).matrix(dict(traits), len(traits))
        for name, lost in zip(self.names, ~np.isfinite(values).T, strict=True):
            if lost.any():
                raise ValueError(
                    f"The term {name!r} in {self.option} is no finite number for subject "
                    f"{listed(traits.index[lost], 5)}. Change the formula, or their values."
                )
        return values


INTERCEPT = Terms("1", ("Intercept",), np.ones((1, 1)), np.ones(1))
