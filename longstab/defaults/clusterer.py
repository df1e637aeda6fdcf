"""From what users type to a clusterer, including the rule behind "auto"."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence

import numpy as np

from longstab._checks import check_choice
from longstab._typing import Floats
from longstab.clustering.base import Clusterer
from longstab.clustering.estimator import Estimator
from longstab.clustering.function import Function
from longstab.clustering.gaussian import GaussianMixture
from longstab.clustering.geometry import whitener
from longstab.clustering.kmeans import KMeans
from longstab.growth import GrowthMixture
from longstab.growth.normal import noise_ratios
from longstab.kernels.sufficient_statistics import unpacked
from longstab.mixture.mixed_fit import fit_mixed
from longstab.representations import Data, Encoding, Regressors, Representation

SHORT = {"gmm": GaussianMixture(), "growth": GrowthMixture(), "group_based": GrowthMixture("none"), "kmeans": KMeans()}
ALL = ("growth", "group_based", "kmeans")  # With random effects, without them, and by distance.

# "auto" takes the growth mixture if many subjects have twice the typical variance, or any have five times it. One
# subject alone never decides. The simulations behind this are in docs/validation/recovery.md.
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


def _automatic(encodings: Sequence[Encoding], data: Data, weights: Floats, shared: bool) -> tuple[Clusterer, str]:
    """For plain normal outcomes. With `shared`, the data have shown no need for a covariance in each class."""
    bases = [encoding.regressors for encoding in encodings]
    if encodings[0].adjustments:
        if all(bases):
            return SHORT["growth"], "it estimates the covariates' effects together with the classes"
        return SHORT["gmm"], "a growth mixture needs a basis in every representation"
    share = max((imprecise_share(basis, data, weights) for basis in bases if basis), default=0.0)
    if not share:
        # With fewer subjects, the mixture's own rule shares the covariance or simplifies it further.
        n_features = max((sum(len(own.degree) for own in basis.bases) for basis in bases if basis), default=0)
        mixture = GaussianMixture("EEE") if shared and weights.sum() >= 4 * n_features else SHORT["gmm"]
        return mixture, "subjects are measured about equally well"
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
    """A clusterer as it is, one by its short name, and an outside estimator or a function in its adapter."""
    if isinstance(given, str):
        check_choice("clusterer", given := given.strip().lower(), ("auto", *SHORT, "all"))
        if given == "all":
            raise ValueError("This takes one clusterer, and 'all' stands for several. Name one of them.")
        return SHORT["gmm" if given == "auto" else given]
    if isinstance(given, Clusterer):
        return given
    is_function = callable(given) and not isinstance(given, type) and not hasattr(given, "fit")
    return Function(given) if is_function else Estimator(given)  # type: ignore[arg-type]


def suited(representations: Collection[Representation], needs_model: bool) -> list[str]:
    """The members of "all" that apply. Without a basis in time, a mixture on features stands in for the models."""
    if not all(spec.has_basis and not spec.feature_weights for spec in representations):
        return ["gmm", "kmeans"]
    return [name for name in ALL if SHORT[name].models_visits or not needs_model]


def short_name(clusterer: Clusterer) -> str:
    if isinstance(clusterer, Estimator):
        return type(clusterer.estimator).__name__
    return clusterer.label if isinstance(clusterer, Function) else clusterer.short_name


def named_clusterers(given: object, everything: Sequence[str]) -> dict[str, object]:
    """One clusterer, a list, or a mapping from names, in which "all" stands for `everything`.

    In a list, an object whose name is taken gets a number.
    """
    named: dict[str, object] = {}
    if isinstance(given, Mapping):
        named = {str(name): item for name, item in given.items()}
    else:
        items = given if isinstance(given, list | tuple) else [given]
        words = [item.strip().lower() if isinstance(item, str) else None for item in items]
        reserved = {*words, *(everything if "all" in words else ())}
        for item, word in zip(items, words, strict=True):
            if word is not None:
                named |= {name: name for name in (everything if word == "all" else [word])}
                continue
            stem = short_name(as_clusterer(item))
            candidates = (stem, *(f"{stem}_{number}" for number in range(2, len(items) + 2)))
            named[next(name for name in candidates if name not in named and name not in reserved)] = item
    if not named:
        raise ValueError("clusterer is empty. Give at least one, or leave it out for 'auto'.")
    return named


def choose(
    given: object, encodings: Sequence[Encoding], data: Data, weights: Floats, shared: bool
) -> tuple[Clusterer, str | None]:
    """The clusterer for all representations and replicates, and the reason if the data chose it."""
    if is_auto(given):
        return _automatic(encodings, data, weights, shared)
    return as_clusterer(given), None
