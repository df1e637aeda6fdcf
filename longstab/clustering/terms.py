"""Class means and covariances under the names that a paper gives them."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from longstab._typing import Bools, Floats
from longstab.mixture.estimates import Estimate, owners
from longstab.representations import Axes, Named


def curve_estimates(axes: Axes, centres: Floats) -> Iterator[Estimate]:
    """Each coefficient of each cluster's curve, from ``centres[fit, cluster, coordinate]``."""
    terms = axes.terms
    values = terms.at(centres)
    for c, j in np.ndindex(values.shape[1:]):
        yield Estimate("curve", terms.outcomes[j], c, terms.names[j], values[:, c, j], comparable=not axes.moves)


def covariance_estimates(
    terms: Named, covariances: Floats, shared: bool, moves: bool, at_bound: Bools | None = None, diagonal: bool = False
) -> Iterator[Estimate]:
    """Each variance and covariance in lcmm's order, from ``covariances[fit, cluster, coordinate, coordinate]``."""
    units, d = terms.units[:, None], len(terms.names)
    values = units.mT @ covariances @ units
    pairs = list(zip(*(np.diag_indices(d) if diagonal else np.tril_indices(d)), strict=True))
    for c, owner in owners(values.shape[1], shared):
        bound = False if at_bound is None else at_bound[:, c]
        for i, j in pairs:
            within = terms.outcomes[i] == terms.outcomes[j]
            names = terms.names if within else terms.labels
            term = f"var({names[i]})" if i == j else f"cov({names[j]}, {names[i]})"
            outcome = terms.outcomes[i] if within else None
            yield Estimate("random", outcome, owner, term, values[:, c, i, j], i == j, bound, not moves)


def membership_estimates(shares: Floats) -> Iterator[Estimate]:
    """Log odds against cluster 0, from ``shares[fit, cluster]``."""
    logs = np.log(np.maximum(shares, 1e-300))
    for c in range(1, shares.shape[1]):
        yield Estimate("membership", None, c, "Intercept", logs[:, c] - logs[:, 0])
