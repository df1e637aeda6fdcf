"""One class of a linear mixed model, refitted in a few passes from a nearby fit.

A spline's G has several eigenvalues near zero. There the steps of `kernels.mixed` are short, and which eigenvalues stay
positive differs from draw to draw. One scoring step in G itself, G + M⁻¹(N − M)M⁻¹ per subject, tells them apart, and
gives the curvature with which BFGS finishes in L. The first three constants affect only the number of passes.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from longstab._typing import Bools, Floats
from longstab.kernels import em
from longstab.kernels.sufficient_statistics import n_columns
from longstab.mixture.mixed import MixedPart
from longstab.mixture.mixed_fit import MixedFit, fit_mixed
from longstab.mixture.shares import SharesPart
from longstab.parameters import CONVERGED, Layout

STRIDE = 0.6  # The scoring step takes all subjects to be alike. Where they are not, a whole one goes too far.
DOUBT = 0.3  # Over √n, the error of that step in an eigenvalue.
MOST_PASSES = 40

TOLERANCE = 1e-6  # In the mean log-likelihood.


def _dot(a: Floats, b: Floats) -> Floats:
    return np.vecdot(a, b)[:, None]


def ascend(
    evaluate: Callable[[Floats, Bools], tuple[Floats, Floats]],
    precondition: Callable[[Floats], Floats],
    x: Floats,
    tolerance: float,
    max_steps: int,
) -> tuple[Floats, Floats, Bools]:
    """Go up from ``x[fit]`` until a step promises less than `tolerance`. Returns x, its height, and which got there.

    `evaluate` gives heights and gradients, and may skip the fits that are not flagged. `precondition` multiplies by
    a first guess at the inverse of the negative Hessian. Each update sa' + as' to that guess is kept as its two
    vectors, since the matrix itself would be too large for a wide basis.
    """
    height, gradient = evaluate(x, np.ones(len(x), bool))
    direction, length = precondition(gradient), np.ones((len(x), 1))
    pairs = np.empty((2 * max_steps, *x.shape))
    for count in range(0, len(pairs), 2):
        active = np.vecdot(direction, gradient) > 2 * tolerance
        if not active.any():
            break
        step = direction * length
        new_height, new_gradient = evaluate(x + step, active)
        rose = (active & (new_height >= height))[:, None]
        step, new_gradient = step * rose, np.where(rose, new_gradient, gradient)

        # The inverse Hessian so far, times the new gradient. Each of a pair is weighted by the other's product with it.
        earlier, partners = pairs[:count].swapaxes(0, 1), np.arange(count) ^ 1
        turned = precondition(new_gradient) + ((new_gradient[:, None] @ earlier.mT).take(partners, 2) @ earlier)[:, 0]
        fall, expected = gradient - new_gradient, direction - turned
        curvature = _dot(step, fall)
        scale = 1 / np.where(curvature > 0, curvature, np.inf)
        partner = scale * (step * (1 + scale * _dot(fall, expected)) / 2 - expected)
        turned += step * _dot(partner, new_gradient) + partner * _dot(step, new_gradient)
        pairs[count], pairs[count + 1] = step, partner

        x, height, gradient = x + step, np.where(rose[:, 0], new_height, height), new_gradient
        direction, length = np.where(rose, turned, direction), np.where(rose, 1, length / 3)
    settled = np.isfinite(height) & (np.vecdot(direction, gradient) <= 2 * tolerance)
    return x + direction, height, settled


class _Surface:
    """The mean log-likelihood of each fit, as a function of a row of numbers: log σ², μ and L'."""

    def __init__(self, sums: Floats, weights: Floats) -> None:
        self.p, self.size = n_columns(sums), weights.sum(axis=1, keepdims=True)
        part = MixedPart(sums, self.p, kept_derivatives=len(weights))
        self._solver, self._layout = em.EMSolver([SharesPart(), part], 1, weights), Layout(part.shapes(1))
        self.found = self._solver.parts[1].found  # What the latest pass has left.

    def split(self, rows: Floats) -> tuple[Floats, Floats, Floats]:
        noise, mean, loadings = self._layout.unpack(rows).values()
        return noise, mean[:, 0], loadings[:, 0]

    def join(self, noise: Floats, mean: Floats, loadings: Floats) -> Floats:
        return np.concatenate([noise, mean, loadings.reshape(len(mean), -1)], axis=1)

    def __call__(self, rows: Floats, wanted: Bools) -> tuple[Floats, Floats]:
        """Heights and gradients. A class without a share costs no pass."""
        parameters = self._layout.unpack(rows[:, None]) | {"class_share": wanted[:, None, None]}
        height, found = self._solver.run_em(parameters).objective[:, 0], self.found
        log_noise, _, loadings = self.split(rows)
        noise = np.exp(np.clip(log_noise, -50, 50))
        by_noise = (found.squares / noise - found.df) / 2
        return height, self.join(by_noise, found.mean_score[:, 0] / noise, loadings @ found.score) / self.size


def refit_mixed(start: MixedFit, sums: Floats, weights: Floats) -> MixedFit:
    """The maximum-likelihood fit with random effects on all columns. `start` is one fit, or one for each draw."""
    likelihood, n_fits = _Surface(sums, weights), len(weights)
    theta = likelihood.join(np.log(start.noise)[:, None], start.mean, start.loadings).repeat(
        n_fits // len(start.noise), 0
    )
    _, gradient = likelihood(theta, np.ones(n_fits, bool))
    p, found, root_size = likelihood.p, likelihood.found, np.sqrt(likelihood.size)
    factor = found.factor

    # On these axes M is the identity per subject, and the new G is diagonal: reliabilities, or else negative numbers.
    root = factor @ found.information / root_size[..., None]
    values, vectors = np.linalg.eigh(root @ start.covariance @ root.mT + STRIDE * factor @ found.score @ factor.mT)
    axes = root_size[..., None] * vectors.mT @ factor
    kept, refused, doubt = np.maximum(values, 0), np.maximum(-values, 0) / STRIDE, DOUBT / root_size

    # The curvature in a loading grows with its component's variance, and with how firmly its axis was refused any.
    # The less reliable a component, the more subjects differ in what they say of it. L stays triangular on the axes.
    by_component = kept * (1 + (1 / STRIDE - 1) * np.maximum(1 - kept, 0))
    loading_steps = np.tri(p) / ((1 + np.eye(p)) * by_component[..., None] + (refused + doubt)[:, None])
    noise_step, mean_steps = 2 / np.maximum(found.df / likelihood.size, 0.1), axes.mT @ axes

    def precondition(gradient: Floats) -> Floats:
        noise, mean, loadings = likelihood.split(gradient)
        return likelihood.join(
            noise_step * noise, (mean[:, None] @ mean_steps)[:, 0], (loadings @ axes.mT * loading_steps) @ axes
        )

    noise, mean, _ = likelihood.split(theta)
    noise_change, mean_change, _ = likelihood.split(precondition(gradient))
    variances = np.maximum(kept, doubt**2 / (doubt + 3 * refused))  # No step leaves zero.
    theta = likelihood.join(noise + STRIDE * noise_change, mean + mean_change, np.sqrt(variances)[..., None] * axes)
    theta, height, settled = ascend(likelihood, precondition, theta, TOLERANCE, MOST_PASSES)

    log_noise, mean, loadings = likelihood.split(theta)
    log_likelihood, status = height * likelihood.size[:, 0], np.full(n_fits, CONVERGED)
    if (left := ~settled).any():  # As where there is no noise, and the maximum lies on its bound.
        again = fit_mixed(sums[left] if len(sums) > 1 else sums, weights[left], tolerance=TOLERANCE)
        log_noise[left, 0], mean[left], loadings[left] = np.log(again.noise), again.mean, again.loadings
        log_likelihood[left], status[left] = again.log_likelihood, again.status
    return MixedFit(mean, loadings, np.exp(log_noise[:, 0]), log_likelihood, status).trimmed(sums)
