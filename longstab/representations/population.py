"""The population's mean and covariance on a span, by maximum likelihood, for penalised fits and sparse FPCA."""

from __future__ import annotations

import hashlib

import numpy as np

from longstab._typing import Floats
from longstab.kernels.samples import plain
from longstab.kernels.sufficient_statistics import n_columns, places
from longstab.mixture.mixed_fit import MixedFit, fit_mixed
from longstab.mixture.mixed_refit import refit_mixed
from longstab.representations.span import Span
from longstab.representations.visits import Visits

# Where a few subjects alone inform some direction, as pbcseq's longest survivors do, the likelihood can have several
# maxima. A draw that started from the full sample's would stay near it, and look too stable.
LEAST_INFORMANTS = 30
ROUGH = 3e-2  # The tolerance at which a fit from a fixed start has chosen its maximum.


def informants(sums: Floats) -> float:
    """The effective number of subjects, (Σ w)² / Σ w², in the direction where it is least, on orthonormal axes."""
    p = n_columns(sums)
    squares = sum((row := sums[:, at]).T @ row for at in places(p)[:p, :p])  # Σ (Z'Z)²
    return float(sums[:, -1].sum() ** 2 / (np.linalg.eigvalsh(squares)[-1] or np.inf))


def fit_population(span: Span, visits: Visits, weights: Floats) -> MixedFit:
    """The mixed model in each draw ``weights[fit, subject]``. It is cached, since the spline and FPCA both need it."""

    def full_sample() -> MixedFit | None:
        """The fit to all subjects, if draws may start from it."""
        sums = span.sums_of(visits.observed)[:, visits.fitted]
        return fit_mixed(sums, visits.weights[None, visits.fitted]) if informants(sums[0]) >= LEAST_INFORMANTS else None

    def refit() -> MixedFit:
        sums, start = span.sums_of(visits), visits.observed.remember(("population", span.key), full_sample)
        return refit_mixed(start or fit_mixed(sums, weights, tolerance=ROUGH), sums, weights)

    return visits.remember(("population", span.key, hashlib.sha256(plain(weights).data).digest()), refit)
