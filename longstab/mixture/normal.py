"""Normal features with one of mclust's 14 covariance structures, as a part of a mixture.

The letters say whether volume, shape and orientation are equal across classes (E), variable (V) or fixed (I).
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from longstab._typing import Floats, Ints
from longstab.kernels import em
from longstab.kernels.gaussian import ClosedForm, Gaussian, gaussian
from longstab.kernels.spectral import spectral
from longstab.kernels.whitened import WhiteFeatures, white_features
from longstab.mixture.parametrization import Parametrization, joined
from longstab.parameters import Parameters, Shapes

STRUCTURES = ("EII", "VII", "EEI", "VEI", "EVI", "VVI", "EEE", "VEE", "EVE", "VVE", "EEV", "VEV", "EVV", "VVV")
CLOSED_FORM = ("EII", "VII", "EEI", "VVI", "EEE", "VVV")
AFFINE = ("EEE", "VEE", "EVV", "VVV")  # The fit follows any affine map of the features.
ON_AXES = ("EEI", "VEI", "EVI", "VVI")  # It does not even follow a rotation.


def symmetric(lower: Floats) -> Floats:
    return np.tril(lower) + np.tril(lower, -1).mT


def _counts(structure: str, k: int, d: int) -> tuple[list[int], list[int]]:
    """How many volumes, shapes and orientations there are, and the free parameters in one of each."""
    return [{"I": 0, "E": 1, "V": k}[letter] for letter in structure], [min(d, 1), max(d - 1, 0), d * (d - 1) // 2]


class FromLabels:
    """A part whose first step holds the subjects in given classes, and so needs no parameters."""

    def shapes(self, k: int) -> Shapes:
        raise NotImplementedError

    def start(self, k: int) -> Parameters:
        return {name: np.zeros((1, *shape)) for name, shape in self.shapes(k).items()}


@dataclass(frozen=True, eq=False)
class NormalPart(FromLabels):
    """Its parameters are ``class_mean`` and the lower triangles of ``class_covariance``. Both are 0 past the `rank`."""

    x: Floats  # fit or 1, subject, coordinate
    rank: Ints  # fit or 1
    structure: str
    prior: Floats  # fit or 1, coordinate, coordinate: the covariance that each class's is drawn toward
    prior_weight: float = 0.0  # In subjects.

    def shapes(self, k: int) -> Shapes:
        d = self.x.shape[2]
        return {"class_mean": (k, d), "class_covariance": (k, d, d)}

    def compiled(self, parameters: Parameters, gather: em.BlockLayout) -> Gaussian:
        mean, covariance, name = parameters["class_mean"], parameters["class_covariance"], self.structure
        structure = ClosedForm(name[0] == "E", name[1] == "I") if name in CLOSED_FORM else spectral(name, *mean.shape)
        prior, diagonal = (self.prior_weight, self.prior), name.endswith("I")
        return gaussian(gather(self.x), mean, covariance, structure, diagonal, *prior, self.rank, gather.runs)

    @staticmethod
    def n_parameters(structure: str, k: int, rank: int) -> int:
        return k * rank + int(np.dot(*_counts(structure, k, rank)))

    @staticmethod
    def parametrization(parameters: Parameters, structure: str, rank: int) -> Parametrization:
        """Means in each class's standard deviations, and covariances within the structure."""
        mean, covariance = parameters["class_mean"], symmetric(parameters["class_covariance"][0, :, :rank, :rank])
        roots, unused = np.linalg.cholesky(covariance), mean.shape[2] - rank

        def move(steps: Floats) -> Parameters:
            shifts = (roots @ steps.reshape(len(steps), len(roots), rank, 1))[..., 0]
            return {"class_mean": mean + np.pad(shifts, [(0, 0), (0, 0), (0, unused)])}

        return joined(
            Parametrization(len(roots) * rank, move), _covariance_parametrization(covariance, structure, unused)
        )

    @staticmethod
    def sample(parameters: Parameters, classes: Ints, generator: np.random.Generator) -> Floats:
        """``[subject, coordinate]``, under the first fit."""
        variances, axes = np.linalg.eigh(parameters["class_covariance"][0])
        x = generator.standard_normal((len(classes), variances.shape[1]))
        for c, mean in enumerate(parameters["class_mean"][0]):
            # The symmetric root, which does not hang on the signs of the axes.
            x[classes == c] = mean + x[classes == c] @ (axes[c] * np.sqrt(np.maximum(variances[c], 0))) @ axes[c].T
        return x


def _exponential(small: Floats) -> Floats:
    """Of matrices, to the second order, which is all that a Hessian sees."""
    return np.eye(small.shape[-1]) + small + small @ small / 2


def _axes(covariance: Floats, structure: str) -> Floats:
    """Each class's eigenvectors, or those that all have in common."""
    if structure.endswith("I"):
        return np.eye(covariance.shape[1])[None]
    if structure.endswith("E"):  # Unequal weights keep apart the axes of classes that mirror each other.
        covariance = np.tensordot(np.sqrt(np.arange(len(covariance)) + 2), covariance, 1)[None]
    return np.linalg.eigh(covariance)[1]


def _covariance_parametrization(covariance: Floats, structure: str, unused: int) -> Parametrization:
    """Log volumes, log shapes and angles. Angles vanish between equal variances, so affine structures shear instead."""
    k, d = covariance.shape[:2]
    axes = _axes(covariance, structure)
    variances = np.sum(axes * (covariance @ axes), axis=1)
    copies, sizes = _counts(structure, k, d)
    contrasts, (rows, columns) = np.eye(d)[1:] - np.eye(d)[:1], np.tril_indices(d, -1)
    ratios = np.sqrt(variances[:, rows] / variances[:, columns])
    stiffness = 1 + np.abs(ratios - 1 / ratios).max(axis=0)

    def move(steps: Floats) -> Parameters:
        pieces = np.split(steps, np.cumsum(np.multiply(copies, sizes))[:-1], axis=1)
        volume, shape, angle = (
            piece.reshape(len(steps), count, size) if count else np.zeros((len(steps), 1, size))
            for piece, count, size in zip(pieces, copies, sizes, strict=True)
        )
        stretch = (volume + shape @ contrasts)[..., None] * np.eye(d)
        turn = np.zeros((*angle.shape[:2], d, d))
        turn[..., rows, columns] = angle
        if structure in AFFINE:
            stretch, turned = stretch + turn + turn.mT, axes
        else:
            turn[..., rows, columns] /= stiffness
            turned = axes @ _exponential(turn - turn.mT)
        roots = turned * np.sqrt(variances)[:, None]
        moved = roots @ _exponential(stretch) @ roots.mT
        return {"class_covariance": np.pad(moved, [(0, 0), (0, 0), (0, unused), (0, unused)])}

    return Parametrization(int(np.dot(copies, sizes)), move)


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
