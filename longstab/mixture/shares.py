"""The class shares, as a part of a mixture."""

from __future__ import annotations

import numpy as np

from longstab._typing import Floats, Ints
from longstab.kernels import em, parts
from longstab.mixture.parametrization import Parametrization
from longstab.parameters import Parameters, Shapes

NO_SHARE = 1e-15


class SharesPart:
    """Its parameter is ``class_share``."""

    kinds = np.zeros((1, 1), np.uint64)  # It tells no subjects apart. See `em.Part`.

    def shapes(self, k: int) -> Shapes:
        return {"class_share": (k,)}

    def compiled(self, parameters: Parameters, gather: em.BlockLayout) -> parts.SharesKernel:
        return parts.shares(parameters["class_share"])

    def without_last(self, parameters: Parameters) -> Parameters:
        shares = parameters["class_share"].copy()
        shares[:, -1] = NO_SHARE
        return {"class_share": shares / shares.sum(axis=1, keepdims=True)}

    @staticmethod
    def start(k: int) -> Parameters:
        return {"class_share": np.full((1, k), 1 / k)}

    @staticmethod
    def n_parameters(k: int) -> int:
        return k - 1

    @staticmethod
    def parametrization(parameters: Parameters) -> Parametrization:
        """Log odds against the largest class."""
        shares = parameters["class_share"]
        others = np.delete(np.eye(shares.shape[1]), shares.argmax(), axis=0)

        def move(steps: Floats) -> Parameters:
            odds = shares * np.exp(steps @ others)
            return {"class_share": odds / odds.sum(axis=1, keepdims=True)}

        return Parametrization(len(others), move)

    @staticmethod
    def sample(parameters: Parameters, n_subjects: int, generator: np.random.Generator) -> Ints:
        """Each subject's class, under the first fit."""
        shares = parameters["class_share"][0]
        return generator.choice(len(shares), n_subjects, p=shares / shares.sum())
