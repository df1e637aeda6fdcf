"""A representation of the values that covariates leave unexplained."""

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
    """Beside the representation's own basis where that is fixed, and else beside a spline."""
    covariates = covariates_of(visits, formula)
    if isinstance(encoder.basis, Span):
        return Adjustment.of(visits, covariates, encoder.basis, strict=True)
    scale = Scale.of(visits, *spec.reshapes)
    found = Adjustment.of(visits, covariates, spline(visits, scale, None), strict=True)
    return replace(found, constant=np.full(1, float(isinstance(encoder, Values) and not scale.center)))


def encoding_of(spec: Representation, data: Data, shares: Sequence[float] | None, formula: str | None) -> Encoding:
    """What a representation learns, given the formula of the covariates if there are any."""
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
    if all(isinstance(encoder.basis, Span) for encoder in plain.encoders):  # The values have no say in these.
        return replace(plain, adjustments=adjustments)
    left = adjusted(adjustments, fit_each(adjustments, data, data[0].weights[None]), data)
    scales = [Scale.of(visits, spec.center, spec.normalize) for visits in data]
    return replace(plain, encoders=tuple(map(spec.learn, left, scales)), adjustments=adjustments)


def without_covariates(data: Data, formula: str | None) -> tuple[Data, tuple[Floats, ...]]:
    """The data less what any covariates explain in one class of splines, and that part of each outcome's rows."""
    if not formula:
        return data, ()
    left, explained = [], []
    for visits in data:
        adjustment = Adjustment.of(visits, covariates_of(visits, formula), spline(visits, Scale.of(visits), None))
        explained.append(adjustment.explained(adjustment.fit(visits, visits.weights[None])[EFFECTS], visits)[0])
        curves = replace(visits.curves, y=visits.curves.y - explained[-1])
        left.append(replace(visits, curves=curves, y=curves.y[None], _memory={}))
    return tuple(left), tuple(explained)
