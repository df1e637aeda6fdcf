"""Learns a representation together with its `Adjustment` for covariates, and takes covariates out of a panel."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from longstab._typing import Floats
from longstab.representations.adjustment import EFFECTS, Adjustment, adjusted
from longstab.representations.base import Representation
from longstab.representations.bspline import spline
from longstab.representations.covariates import covariates_of
from longstab.representations.encoder import Encoder, fit_each
from longstab.representations.encoding import Encoding
from longstab.representations.raw import Values
from longstab.representations.scale import Scale
from longstab.representations.span import Span
from longstab.representations.visits import Data, Visits


def _adjustment(spec: Representation, encoder: Encoder, visits: Visits, formula: str) -> Adjustment:
    """One outcome's adjustment. Its model has the representation's own basis if that is fixed, and else a spline."""
    covariates = covariates_of(visits, formula)
    if isinstance(encoder.basis, Span):
        return Adjustment.of(visits, covariates, encoder.basis, strict=True)
    scale = Scale.of(visits, *spec.reshapes)
    found = Adjustment.of(visits, covariates, spline(visits, scale, None), strict=True)
    return replace(found, constant=np.full(1, float(isinstance(encoder, Values) and not scale.center)))


def encoding_of(spec: Representation, data: Data, shares: Sequence[float] | None, formula: str | None) -> Encoding:
    """Learn a representation from the full sample, adjusted for the covariates in `formula` if there is one."""
    plain = spec.encoding(data, shares)
    if not formula:
        return plain
    if spec.columns:
        raise ValueError(
            f"The {spec.describe()} has covariates of its own. Name them all in covariates=, which adjusts every "
            "representation."
        )
    each = zip(plain.encoders, data, strict=True)
    adjustments = tuple(_adjustment(spec, encoder, visits, formula) for encoder, visits in each)
    if all(isinstance(encoder.basis, Span) for encoder in plain.encoders):  # A fixed basis does not depend on y.
        return replace(plain, adjustments=adjustments)
    left = adjusted(adjustments, fit_each(adjustments, data, data[0].weights[None]), data)
    scales = [Scale.of(visits, spec.center, spec.normalize) for visits in data]
    return replace(plain, encoders=tuple(map(spec.learn, left, scales)), adjustments=adjustments)


def without_covariates(data: Data, formula: str | None) -> tuple[Data, tuple[Floats, ...]]:
    """Subtract the covariates' effects, as estimated by a mixed model with one class and a spline in time.

    Returns the adjusted data, and for each outcome the amount ``[row]`` that was subtracted.
    """
    if not formula:
        return data, ()
    left, explained = [], []
    for visits in data:
        adjustment = Adjustment.of(visits, covariates_of(visits, formula), spline(visits, Scale.of(visits), None))
        explained.append(adjustment.explained(adjustment.fit(visits, visits.weights[None])[EFFECTS], visits)[0])
        curves = replace(visits.curves, y=visits.curves.y - explained[-1])
        left.append(replace(visits, curves=curves, y=curves.y[None], _memory={}))
    return tuple(left), tuple(explained)
