"""Whitened features under one covariance, as a part of a mixture: a quick `Normal` for the structure EEE."""

from __future__ import annotations

from dataclasses import dataclass

from longstab._typing import Floats
from longstab.kernels import em
from longstab.kernels.whitened import WhiteFeatures, white_features
from longstab.mixture.normal import FromLabels
from longstab.parameters import Parameters, Shapes


@dataclass(frozen=True, eq=False)
class Whitened(FromLabels):
    """Its parameter is ``class_mean``. The discriminants ``class_slope`` and ``class_intercept`` follow from it."""

    x: Floats  # fit or 1, subject, coordinate: with mean zero, and each uncorrelated with variance 1, or else zero

    def shapes(self, k: int) -> Shapes:
        d = self.x.shape[2]
        return {"class_mean": (k, d), "class_slope": (k, d), "class_intercept": (k,)}

    def compiled(self, parameters: Parameters, gather: em.BlockLayout) -> WhiteFeatures:
        mean, slope, intercept = (parameters[f"class_{name}"] for name in ("mean", "slope", "intercept"))
        return white_features(gather(self.x), mean, slope, intercept)
