"""From what users type to a clusterer, including the rule behind "auto"."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from longstab._checks import check_choice
from longstab._typing import Floats
from longstab.clustering.base import Clusterer
from longstab.clustering.estimator import Estimator
from longstab.clustering.gaussian import GaussianMixture
from longstab.clustering.geometry import whitener
from longstab.clustering.growth import GrowthMixture
from longstab.clustering.growth.normal import noise_ratios
from longstab.clustering.kmeans import KMeans
from longstab.kernels.sums import unpacked
from longstab.models.mixed_fit import fit_mixed
from longstab.representations import Data, Encoding, Regressors

SHORT = {"gmm": GaussianMixture(), "growth": GrowthMixture(), "group_based": GrowthMixture("none"), "kmeans": KMeans()}

# "auto" takes the growth mixture if many subjects have twice the typical variance, or any have five times it. One
# subject alone never decides. The simulations behind this are in docs/clusterers.md.
IMPRECISE_SHARE, IMPRECISE, VERY_IMPRECISE = 0.05, 2.0, 5.0
MOST_EXAMINED = 5000


def imprecise_share(basis: Regressors, data: Data, weights: Floats) -> float:
    """The share of subjects whose coefficients vary much more than is typical in some direction, or 0 if too few do.

    The variance is G + σ²(Z'Z)⁻¹. So a difference in visits counts only where noise matters beside real variation.
    """
    subjects = np.flatnonzero(weights[0])
    regression = basis.view(basis.fit(data, weights), data)
    sums = regression.joined(noise_ratios(regression, weights))[:, subjects[:: -(-len(subjects) // MOST_EXAMINED)]]
    products = unpacked(sums[0])[:, :-1, :-1]
    if np.allclose(products, products[0]):
        return 0.0
    fit = fit_mixed(sums, np.ones(sums.shape[:2]))
    information = np.linalg.solve(products @ fit.covariance + fit.noise * np.eye(products.shape[1]), products)
    white = whitener(information.mean(axis=0, keepdims=True))
    precision = np.linalg.eigvalsh(white.mT @ information @ white)[:, 0]
    many, extreme = np.count_nonzero(precision < 1 / IMPRECISE), np.count_nonzero(precision < 1 / VERY_IMPRECISE)
    return many / len(precision) if many >= max(2, IMPRECISE_SHARE * len(precision)) or extreme >= 2 else 0.0


def _automatic(encodings: Sequence[Encoding], data: Data, weights: Floats) -> tuple[Clusterer, str]:
    bases = [encoding.regressors for encoding in encodings]
    if encodings[0].adjustments:
        if all(bases):
            return SHORT["growth"], "it estimates the covariates' effects together with the classes"
        return SHORT["gmm"], "a growth mixture needs a basis in every representation"
    share = max((imprecise_share(basis, data, weights) for basis in bases if basis), default=0.0)
    if not share:
        return SHORT["gmm"], "subjects are measured about equally well"
    if share <= 0.5:
        reason = f"{float(f'{100 * share:.2g}'):g}% of the subjects are measured much less precisely than others"
    else:  # Each is imprecise in a direction of its own, as when subjects enter at different ages.
        reason = "subjects differ widely in how precisely each part of their curves is measured"
    if all(bases):
        return SHORT["growth"], reason
    return SHORT["gmm"], f"a growth mixture needs a basis in every representation, though {reason}"


def is_auto(given: object) -> bool:
    return isinstance(given, str) and given.strip().lower() == "auto"


def as_clusterer(given: object) -> Clusterer:
    """A clusterer as it is, one by its short name, and an outside estimator in its adapter."""
    if isinstance(given, str):
        check_choice("clusterer", given := given.strip().lower(), ("auto", *SHORT))
        return SHORT["gmm" if given == "auto" else given]
    return given if isinstance(given, Clusterer) else Estimator(given)


def choose(given: object, encodings: Sequence[Encoding], data: Data, weights: Floats) -> tuple[Clusterer, str | None]:
    """The clusterer for all representations and replicates, and the reason if the data chose it."""
    if is_auto(given):
        return _automatic(encodings, data, weights)
    return as_clusterer(given), None
