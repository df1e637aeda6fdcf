"""How far to trust clusters of trajectories."""

from importlib import import_module
from typing import Any

__version__ = "0.3.0"

# Names load on first use, so that importing the package starts no compiler.
_HOMES = {
    "longstab.api": ["stability", "fit", "represent", "replicate"],
    "longstab.io": ["read"],
    "longstab.results": ["load"],
    "longstab.null_models": ["controls"],
    "longstab.auxiliary.external": ["external"],
    "longstab.auxiliary.predictors": ["predictors"],
    "longstab.selection": ["select_k"],
    "longstab.studies": ["study"],
    "longstab.estimator": ["StabilityClustering"],
    "longstab.representations": [
        "Representation",
        "OLS",
        "BSpline",
        "FPCA",
        "Mixed",
        "Raw",
        "DTW",
        "Slope",
        "Basis",
        "Transformer",
    ],
    "longstab.clustering": ["Clusterer", "GaussianMixture", "KMeans", "Estimator", "Function"],
    "longstab.growth": ["GrowthMixture"],
}
_SUBPACKAGES = ["datasets", "simulate", "r"]
__all__ = [*(name for names in _HOMES.values() for name in names), *_SUBPACKAGES]


def __getattr__(name: str) -> Any:
    if name in _SUBPACKAGES:
        return import_module(f"{__name__}.{name}")
    for home, names in _HOMES.items():
        if name in names:
            return getattr(import_module(home), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted(__all__)


from longstab import accessor  # noqa: E402, F401  (registers .longstab on Datasets and frames)
