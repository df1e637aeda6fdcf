"""The continuum on an analysis's data."""

from __future__ import annotations

from longstab.clustering.method import BoundMethod, Method
from longstab.engine.analysis import Analysis
from longstab.growth.continuum import Continuum, continuum_model
from longstab.resampling import streams


def with_basis(analysis: Analysis) -> list[str]:
    """The representations that a continuum can be fitted on."""
    return [name for name, encoding in analysis.method_set.encodings.items() if encoding.regressors]


def bound_continuum(analysis: Analysis, name: str) -> BoundMethod:
    """The model in which classes and continua compete, on one representation of all subjects."""
    method = Method(analysis.method_set.encodings[name], continuum_model(analysis.clusterer, analysis.data))
    return method.bind(analysis.data, analysis.everyone)


def fit_continuum(analysis: Analysis, name: str, seed: streams.Entropy) -> Continuum:
    return Continuum.of(bound_continuum(analysis, name), streams.seeds(seed, streams.REFERENCE, [0]))
