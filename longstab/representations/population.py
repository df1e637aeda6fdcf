"""The population's mean and covariance on a span, by maximum likelihood. Penalties and sparse FPCA stand on them."""

from __future__ import annotations

import hashlib
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from longstab._typing import Floats
from longstab.kernels.samples import plain
from longstab.kernels.sums import n_columns, places
from longstab.models.mixed_fit import MixedFit, fit_mixed
from longstab.models.mixed_refit import refit_mixed
from longstab.representations.span import Span

# Where a few subjects alone inform some direction, as pbcseq's longest survivors do, the likelihood can have several
# maxima. A draw that started from the full sample's would stay near it, and look too stable.
LEAST_INFORMANTS = 30
ROUGH = 3e-2  # The tolerance at which a fit from a fixed start has chosen its maximum.


def informants(sums: Floats) -> float:
    """The effective number of subjects, (Σ w)² / Σ w², in the direction where it is least, on orthonormal axes."""
    p = n_columns(sums)
    squares = sum((row := sums[:, at]).T @ row for at in places(p)[:p, :p])  # Σ (Z'Z)²
    return float(sums[:, -1].sum() ** 2 / (np.linalg.eigvalsh(squares)[-1] or np.inf))


@dataclass(frozen=True, eq=False)
class Population:
    span: Span

    @cached_property
    def _full_sample(self) -> MixedFit | None:
        """The fit to all subjects, if draws may start from it."""
        sums = self.span.sums()[:, self.span.visits.fitted]
        return fit_mixed(sums, np.ones(sums.shape[:2])) if informants(sums[0]) >= LEAST_INFORMANTS else None

    @cached_property
    def _digest(self) -> bytes:
        return hashlib.sha256(plain(self.span.table).data).digest()

    def _refit(self, sums: Floats, weights: Floats) -> MixedFit:
        start = self._full_sample or fit_mixed(sums, weights, tolerance=ROUGH)
        return refit_mixed(start, sums, weights)

    def fit(self, sums: Floats, weights: Floats, observed: bool) -> MixedFit:
        """Fits to the `observed` sums are small, and are kept: by default, the spline and FPCA need the same ones."""
        if not observed:
            return self._refit(sums, weights)
        fits, key = self.span.visits.fits, self._digest + hashlib.sha256(plain(weights).data).digest()
        if key not in fits:
            fits[key] = self._refit(sums, weights)
        return fits[key]
