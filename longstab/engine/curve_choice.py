"""Which of an analysis's representations have curves that fit. `defaults.curve` has the two criteria."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from longstab.defaults.comparison import Comparison
from longstab.defaults.curve import TOLERABLE, classes_bend, misfit, too_far
from longstab.engine.analysis import Analysis
from longstab.engine.records import Reference
from longstab.engine.runner import fit_references
from longstab.representations import Encoding
from longstab.representations.span import Span
from longstab.resampling.streams import Entropy


def _judged(analysis: Analysis) -> list[str]:
    """The representations whose class curves stand for the values themselves."""
    return [name for name, spec in analysis.method_set.representations.items() if spec.keeps_values]


def _is_straight(encoding: Encoding) -> bool:
    bases = [encoder.basis for encoder in encoding.encoders]
    return all(isinstance(basis, Span) and basis.degree.max() <= 1 for basis in bases)


def _too_straight(analysis: Analysis) -> list[str]:
    """The straight lines, if the classes clearly bend and some other representation can follow them.

    That is judged by growth mixtures, so it applies to those and to the mixture that "auto" takes in their place.
    """
    judged, method_set = _judged(analysis), analysis.method_set
    straight = [name for name in judged if _is_straight(method_set.encodings[name])]
    is_automatic = analysis.general.reason is not None
    if not (analysis.clusterer.models_visits or is_automatic) or not 0 < len(straight) < len(judged):
        return []
    fitted = analysis.panel.take(np.flatnonzero(~analysis.outlier))
    comparison = Comparison.of(fitted, method_set.covariates, analysis.clusterer.by_class_formula)
    families = [visits.family for visits in analysis.data]
    return straight if classes_bend(comparison, families, analysis.clusterer, analysis.k) else []


def _misfit(analysis: Analysis, reference: Reference) -> float:
    """The worst of the outcomes'."""
    membership = np.eye(analysis.k)[reference.labels] if reference.posterior is None else reference.posterior
    each = zip(analysis.data, analysis.grid, reference.class_curves.swapaxes(0, 1), strict=True)
    return max(misfit(visits, grid, curves, membership) for visits, grid, curves in each)


def poor_curves(analysis: Analysis, references: Mapping[str, Reference]) -> list[str]:
    """The representations whose class curves do not fit, given their fits on all subjects."""
    if len(judged := _judged(analysis)) < 2:
        return []
    straight = _too_straight(analysis)
    return straight + too_far({name: _misfit(analysis, references[name]) for name in judged if name not in straight})


def simplest_that_fits(analysis: Analysis, seed: Entropy) -> tuple[Analysis, Reference, list[str]]:
    """The analysis of the first representation whose curves fit, its fit on all subjects, and those before it.

    Later ones are fitted only if they are needed.
    """
    names, straight = list(analysis.methods), _too_straight(analysis)
    references, misfits = dict[str, Reference](), dict[str, float]()
    for name in (name for name in names if name not in straight):
        references |= fit_references(analysis.only(name), seed)
        misfits[name] = _misfit(analysis, references[name]) if len(names) > 1 else 0.0
        if misfits[name] <= TOLERABLE:
            break
    best = next(name for name in misfits if name not in too_far(misfits))
    return analysis.only(best), references[best], names[: names.index(best)]
