"""BFGS on a batch of problems at once, for starts that are already near a maximum."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from longstab._typing import Bools, Floats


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
