"""A panel's rows as the controls see them: value = mean curve + the subject's own curve + noise, then recorded."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from longstab._typing import Bools, Floats, Ints
from longstab.evidence.controls.scale import TIE_TOLERANCE, Scale
from longstab.panel.model import Panel
from longstab.splines import b_splines, breaks_of

SUBJECT_DF = 10  # With fewer, a steep rise is taken for noise, and the curved control comes out too smooth.
MEAN_DF = 12
LEAST_FIXED = 10  # Equal values at one time that make it a constant, such as a change from baseline at baseline.


@dataclass(frozen=True, eq=False)
class Visits:
    """The rows of all outcomes, one outcome after another.

    A *measure* has one scale and one noise variance: an outcome, or a column of a plain array. Rows at which every
    subject has the same value are ``fixed``; they belong to no measure and their rows of the bases are zero.
    """

    y: Floats
    subject: Ints
    ends: Ints  # outcome: one past its last row
    unit: Floats  # row: the SD of its outcome
    fixed: Bools
    measures: tuple[Ints, ...]  # the rows of each
    scales: tuple[Scale, ...]  # measure
    basis: sparse.csr_array  # row, coefficient
    mean_basis: sparse.csr_array  # row, coefficient
    complete: bool  # The basis has one indicator per time, and everyone was seen at each.

    @classmethod
    def of(cls, panel: Panel, kept: Bools) -> Visits:
        """Lay out a panel. Only the ``kept`` subjects say what its scales are."""
        outcomes = panel.outcomes
        columns = panel.schema.time_kind == "position"
        complete = all(curves.grid is not None for curves in outcomes)
        y = np.concatenate([curves.y for curves in outcomes])
        subject = np.concatenate([curves.subject for curves in outcomes])
        ends = np.cumsum([len(curves.y) for curves in outcomes])
        unit, fixed = np.empty(len(y)), np.empty(len(y), bool)
        measures, bases, mean_bases = [], [], []
        for curves, rows in zip(outcomes, np.split(np.arange(len(y)), ends[:-1]), strict=True):
            used = kept[curves.subject]
            times, occasion = curves.occasions(used)
            unit[rows] = curves.y[used].std() or 1.0
            fixed[rows] = _constant(curves.y, occasion, used)[occasion]
            measure = np.where(fixed[rows], -1, occasion if columns else 0)
            measures += [rows[measure == code] for code in np.unique(measure[used & (measure >= 0)])]
            saturated = complete or columns
            bases.append(_basis(times, occasion, len(y) if saturated else SUBJECT_DF))
            mean_bases.append(_basis(times, occasion, 1 if saturated else MEAN_DF))
        scales = tuple(Scale.of(y[rows[kept[subject[rows]]]]) for rows in measures)
        varying = sparse.diags_array((~fixed).astype(float))
        basis, mean_basis = (sparse.csr_array(varying @ sparse.block_diag(parts)) for parts in (bases, mean_bases))
        return cls(y, subject, ends, unit, fixed, tuple(measures), scales, basis, mean_basis, complete)

    def design(self, n_subjects: int) -> sparse.csr_array:
        """The matrix that takes all subjects' coefficients, one subject after another, to their rows."""
        basis = self.basis
        rows, q = basis.shape
        columns = basis.indices + q * np.repeat(self.subject.astype(np.int64), np.diff(basis.indptr))
        return sparse.csr_array((basis.data, columns, basis.indptr), shape=(rows, n_subjects * q))

    def intervals(self) -> tuple[Floats, Floats]:
        """The least and the greatest latent value of each row."""
        low, high = self.y.copy(), self.y.copy()
        for rows, scale in zip(self.measures, self.scales, strict=True):
            low[rows], high[rows] = scale.intervals(self.y[rows])
        return low, high

    def record(self, latent: Floats) -> tuple[Floats, ...]:
        """Turn ``latent[panel, row]``, in place, into recorded values, and split them by outcome."""
        for rows, scale in zip(self.measures, self.scales, strict=True):
            if np.isfinite([scale.floor, scale.ceiling]).any():
                latent[:, rows] = scale.record(latent[:, rows])
        latent[:, self.fixed] = self.y[self.fixed]
        return tuple(np.ascontiguousarray(part) for part in np.split(latent, self.ends[:-1], axis=1))


def _constant(y: Floats, occasion: Ints, used: Bools) -> Bools:
    """Whether each occasion has one value for everyone."""
    size = occasion.max() + 1
    low, high = np.full(size, np.inf), np.full(size, -np.inf)
    np.minimum.at(low, occasion[used], y[used])
    np.maximum.at(high, occasion[used], y[used])
    return (np.bincount(occasion[used], minlength=size) >= LEAST_FIXED) & (high - low <= TIE_TOLERANCE * np.ptp(y))


def _basis(times: Floats, occasion: Ints, df: int) -> sparse.csr_array:
    """An indicator for each of the distinct ``times`` if ``df`` columns allow it, or else B-splines."""
    if len(times) <= df:
        return sparse.csr_array((np.ones(len(occasion)), occasion, np.arange(len(occasion) + 1)))
    share, degree = (times - times[0]) / np.ptp(times), min(3, df - 1)
    return sparse.csr_array(b_splines(breaks_of(share, df, degree), degree, share))[occasion]
