"""A panel's rows as the controls see them: value = mean curve + the subject's own curve + noise, then recorded."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from longstab._typing import Bools, Floats, Ints
from longstab.evidence.controls.instrument import TIE_TOLERANCE, Instrument
from longstab.representations import Data, Visits
from longstab.splines import b_splines, breaks_of

SUBJECT_DF = 10  # With fewer, a steep rise is taken for noise, and the curved control comes out too smooth.
MEAN_DF = 12
LEAST_FIXED = 10  # Equal values at one time that make it a constant, such as a change from baseline at baseline.


@dataclass(frozen=True, eq=False)
class Rows:
    """The rows of all outcomes, one outcome after another.

    A *measure* has one instrument and one noise variance: an outcome, or a column of a plain array. Rows at which every
    subject has the same value are ``fixed``; they belong to no measure and their rows of the bases are zero.
    """

    y: Floats
    subject: Ints
    ends: Ints  # outcome: one past its last row
    kept: Bools  # subject: those that the controls imitate
    unit: Floats  # row: the SD of its outcome
    fixed: Bools
    measures: tuple[Ints, ...]  # the rows of each
    instruments: tuple[Instrument, ...]  # measure
    basis: sparse.csr_array  # row, coefficient
    mean_basis: sparse.csr_array  # row, coefficient
    complete: bool  # The basis has one indicator per time, and everyone was seen at each.

    @classmethod
    def of(cls, data: Data) -> Rows:
        """Lay out the outcomes. Only the fitted subjects say what their instruments are."""
        kept, columns = data[0].fitted, data[0].schema.time_kind == "position"
        complete = all(visits.curves.grid is not None for visits in data)
        y = np.concatenate([visits.curves.y for visits in data])
        subject = np.concatenate([visits.curves.subject for visits in data])
        ends = np.cumsum([len(visits.index) for visits in data])
        used, fixed = kept[subject], np.concatenate([_constant(visits) for visits in data])
        unit, measures = np.empty(len(y)), []
        for visits, rows in zip(data, np.split(np.arange(len(y)), ends[:-1]), strict=True):
            unit[rows] = y[rows[used[rows]]].std() or 1.0
            measure = np.where(fixed[rows], -1, visits.index if columns else 0)
            measures += [rows[measure == code] for code in np.unique(measure[used[rows] & (measure >= 0)])]
        varying = sparse.diags_array((~fixed).astype(float))
        basis, mean_basis = (
            sparse.csr_array(varying @ sparse.block_diag([_basis(visits, df) for visits in data]))
            for df in ((len(y), 1) if complete or columns else (SUBJECT_DF, MEAN_DF))
        )
        instruments = tuple(Instrument.of(y[rows[used[rows]]]) for rows in measures)
        return cls(y, subject, ends, kept, unit, fixed, tuple(measures), instruments, basis, mean_basis, complete)

    @cached_property
    def design(self) -> sparse.csr_array:
        """The matrix that takes all subjects' coefficients, one subject after another, to their rows."""
        basis = self.basis
        rows, q = basis.shape
        columns = basis.indices + q * np.repeat(self.subject.astype(np.int64), np.diff(basis.indptr))
        return sparse.csr_array((basis.data, columns, basis.indptr), shape=(rows, len(self.kept) * q))

    def intervals(self) -> tuple[Floats, Floats]:
        """The least and the greatest latent value of each row."""
        low, high = self.y.copy(), self.y.copy()
        for rows, instrument in zip(self.measures, self.instruments, strict=True):
            low[rows], high[rows] = instrument.intervals(self.y[rows])
        return low, high

    def record(self, latent: Floats) -> tuple[Floats, ...]:
        """Turn ``latent[panel, row]``, in place, into recorded values, and split them by outcome."""
        for rows, instrument in zip(self.measures, self.instruments, strict=True):
            if np.isfinite([instrument.floor, instrument.ceiling]).any():
                latent[:, rows] = instrument.record(latent[:, rows])
        latent[:, self.fixed] = self.y[self.fixed]
        return tuple(np.ascontiguousarray(part) for part in np.split(latent, self.ends[:-1], axis=1))


def _constant(visits: Visits) -> Bools:
    """For each row, whether everyone has one value at its time."""
    y, used = visits.curves.y, visits.fitted[visits.curves.subject]
    low, high = np.full(len(visits.times), np.inf), np.full(len(visits.times), -np.inf)
    np.minimum.at(low, visits.index[used], y[used])
    np.maximum.at(high, visits.index[used], y[used])
    return ((visits.mass >= LEAST_FIXED) & (high - low <= TIE_TOLERANCE * np.ptp(y)))[visits.index]


def _basis(visits: Visits, df: int) -> sparse.csr_array:
    """An indicator for each distinct time if ``df`` columns allow it, or else B-splines."""
    times = visits.times
    if len(times) <= df:
        return sparse.eye_array(len(times), format="csr")[visits.index]
    share, degree = (times - times[0]) / np.ptp(times), min(3, df - 1)
    return sparse.csr_array(b_splines(breaks_of(share, df, degree), degree, share))[visits.index]
