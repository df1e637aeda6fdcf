"""One class of a linear mixed model, refitted in a few passes from a nearby fit.

A spline's G has several eigenvalues near zero. There the steps of `mixed_model` are short, and which eigenvalues stay
positive differs from draw to draw. One scoring step in G itself, G + M⁻¹(N − M)M⁻¹ per subject, tells them apart, and
gives the curvature with which BFGS finishes in L. The first three constants affect only the number of passes.
"""

from __future__ import annotations

import numpy as np

from longstab._typing import Bools, Floats
from longstab.kernels import em
from longstab.kernels.mixed import LEAST_NOISE, MEAN, NOISE, SHARE, mixed_model
from longstab.kernels.samples import gather
from longstab.kernels.sums import n_columns
from longstab.models.mixed_fit import MixedFit, fit_mixed
from longstab.models.quasi_newton import ascend

STRIDE = 0.6  # The scoring step takes all subjects to be alike. Where they are not, a whole one goes too far.
DOUBT = 0.3  # Over √n, the error of that step in an eigenvalue.
MOST_PASSES = 40

TOLERANCE = 1e-6  # In the mean log-likelihood.


class _Surface:
    """The mean log-likelihood of each fit, as a function of its row of `theta`."""

    def __init__(self, sums: Floats, weights: Floats) -> None:
        n_fits, self.p = len(weights), n_columns(sums)
        self.sample, self.size = gather(sums, weights), weights.sum(axis=1, keepdims=True)
        model = mixed_model(self.p, self.p, np.full(n_fits, LEAST_NOISE))
        self.model = model._replace(scalars=model.scalars.repeat(n_fits, 0), matrices=model.matrices.repeat(n_fits, 0))
        # Views of what the latest pass has left.
        self.noise, _, self.squares, self.freedom = self.model.scalars.swapaxes(0, 1)
        self.information, self.factor, self.score, self.mean_score, _ = self.model.matrices.swapaxes(0, 1)

    def split(self, theta: Floats) -> tuple[Floats, Floats, Floats]:
        return (
            theta[:, NOISE, None],
            theta[:, MEAN : MEAN + self.p],
            theta[:, MEAN + self.p :].reshape(self.score.shape),
        )

    def join(self, noise: Floats, mean: Floats, loadings: Floats) -> Floats:
        return np.concatenate([np.zeros_like(noise), noise, mean, loadings.reshape(len(mean), -1)], axis=1)

    def __call__(self, theta: Floats, wanted: Bools) -> tuple[Floats, Floats]:
        """Heights and gradients."""
        theta[:, SHARE] = wanted  # A class without a share costs no pass.
        height = em.climb(self.model, self.sample, theta[:, None, None], 0, 0).objective[:, 0]
        by_noise, by_mean = (self.squares / self.noise - self.freedom) / 2, self.mean_score[:, 0] / self.noise
        return height, self.join(by_noise, by_mean, self.split(theta)[2] @ self.score) / self.size


def refit_mixed(start: MixedFit, sums: Floats, weights: Floats) -> MixedFit:
    """The maximum-likelihood fit with random effects on all columns. `start` is one fit, or one for each draw."""
    surface, n_fits = _Surface(sums, weights), len(weights)
    theta = start.theta.repeat(n_fits // len(start.noise), 0)
    _, gradient = surface(theta, np.ones(n_fits, bool))
    p, factor, root_size = surface.p, surface.factor, np.sqrt(surface.size)

    # On these axes M is the identity per subject, and the new G is diagonal: reliabilities, or else negative numbers.
    root = factor @ surface.information / root_size[..., None]
    values, vectors = np.linalg.eigh(root @ start.covariance @ root.mT + STRIDE * factor @ surface.score @ factor.mT)
    axes = root_size[..., None] * vectors.mT @ factor
    kept, refused, doubt = np.maximum(values, 0), np.maximum(-values, 0) / STRIDE, DOUBT / root_size

    # The curvature in a loading grows with its component's variance, and with how firmly its axis was refused any.
    # The less reliable a component, the more subjects differ in what they say of it. L stays triangular on the axes.
    by_component = kept * (1 + (1 / STRIDE - 1) * np.maximum(1 - kept, 0))
    loading_steps = np.tri(p) / ((1 + np.eye(p)) * by_component[..., None] + (refused + doubt)[:, None])
    noise_step, mean_steps = 2 / np.maximum(surface.freedom / surface.size, 0.1), axes.mT @ axes

    def precondition(gradient: Floats) -> Floats:
        noise, mean, loadings = surface.split(gradient)
        return surface.join(
            noise_step * noise, (mean[:, None] @ mean_steps)[:, 0], (loadings @ axes.mT * loading_steps) @ axes
        )

    noise, mean, _ = surface.split(theta)
    noise_change, mean_change, _ = surface.split(precondition(gradient))
    variances = np.maximum(kept, doubt**2 / (doubt + 3 * refused))  # No step leaves zero.
    theta = surface.join(noise + STRIDE * noise_change, mean + mean_change, np.sqrt(variances)[..., None] * axes)
    theta, height, settled = ascend(surface, precondition, theta, TOLERANCE, MOST_PASSES)

    log_likelihood, status = height * surface.size[:, 0], np.full(n_fits, em.CONVERGED)
    if (left := ~settled).any():  # As where there is no noise, and the maximum lies on its bound.
        again = fit_mixed(sums[left] if len(sums) > 1 else sums, weights[left], tolerance=TOLERANCE)
        theta[left], log_likelihood[left], status[left] = again.theta, again.log_likelihood, again.status
    return MixedFit.of(theta, p, p, log_likelihood=log_likelihood, status=status).trimmed(sums)
