"""Class shares that depend on covariates, as a part of a mixture. `kernels.logit` has the formulas."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.special import log_softmax

from longstab._typing import Floats
from longstab.kernels import em, logit
from longstab.mixture.parametrization import Parametrization
from longstab.mixture.shares import NO_SHARE
from longstab.parameters import Parameters, Shapes

# Covariates separate the classes along a direction that keeps less than this part of the information that it would have
# under common shares.
SEPARATED = 1e-3


@dataclass(frozen=True, eq=False)
class LogitPart:
    """Its parameter is ``class_logit``. Only differences between classes have a meaning."""

    design: Floats  # subject, column: orthonormal on average, and the first is all ones

    def shapes(self, k: int) -> Shapes:
        return {"class_logit": (k, self.design.shape[1])}

    def compiled(self, parameters: Parameters, gather: em.BlockLayout) -> logit.LogitKernel:
        return logit.logit(gather(self.design[None]), parameters["class_logit"])

    def without_last(self, parameters: Parameters) -> Parameters:
        coefficients = parameters["class_logit"].copy()
        coefficients[:, -1, 0] += np.log(NO_SHARE)
        return {"class_logit": coefficients}

    def start(self, k: int) -> Parameters:
        return {"class_logit": np.zeros((1, k, self.design.shape[1]))}

    @staticmethod
    def parametrization(parameters: Parameters) -> Parametrization:
        """Log odds against the largest class."""
        coefficients = parameters["class_logit"]
        k, m = coefficients.shape[1:]
        others = np.delete(np.eye(k), coefficients[0, :, 0].argmax(), axis=1)
        return Parametrization(
            (k - 1) * m, lambda steps: {"class_logit": coefficients + others @ steps.reshape(len(steps), -1, m)}
        )

    def log_shares(self, parameters: Parameters) -> Floats:
        """``[fit, subject, class]``."""
        return log_softmax(self.design @ parameters["class_logit"].mT, axis=2)

    def runaway(self, parameters: Parameters, weights: Floats) -> Floats:
        """The part of ``class_logit`` that would grow without end, since it separates classes."""
        coefficients, shares = parameters["class_logit"], np.exp(self.log_shares(parameters))
        (n_fits, k, m), weights = coefficients.shape, weights[..., None]
        information = np.zeros((n_fits, k, m, k, m))
        for c, other in np.ndindex(k, k):
            bend = weights * shares[..., [c]] * ((c == other) - shares[..., [other]])
            information[:, c, :, other] = (bend * self.design).mT @ self.design
        roots = np.sqrt(np.sum(weights * shares, axis=1) + 1e-100).repeat(m, axis=1)[..., None]
        kept, directions = np.linalg.eigh(np.nan_to_num(information.reshape(n_fits, k * m, -1) / roots / roots.mT))
        flat = directions * (kept < SEPARATED)[:, None]
        return (flat @ (flat.mT @ (roots * coefficients.reshape(n_fits, -1, 1))) / roots).reshape(n_fits, k, m)
