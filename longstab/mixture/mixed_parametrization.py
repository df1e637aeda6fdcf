"""The free parameters of a mixture of linear mixed models. A variance that has reached its bound stays there."""

from __future__ import annotations

import numpy as np

from longstab._typing import Bools, Floats, Ints
from longstab.mixture.parametrization import Parametrization
from longstab.parameters import Parameters

# An iteration only approaches a singular covariance. A variance under this share of the noise's has got there.
NO_VARIANCE = 1e-5


def noise_at_bound(parameters: Parameters) -> Bools:
    """``[fit, class]``, given the parameter ``least_noise``."""
    return parameters["class_log_noise"] < np.log(parameters["least_noise"])[:, None] + 1e-6


def _noise(parameters: Parameters) -> Floats:
    """``[fit, class]``: the variance of all that is no random effect."""
    return np.exp(parameters["class_log_noise"]) * (1 + np.exp(parameters.get("serial", np.array([[-np.inf]]))[:, :1]))


def ranks(parameters: Parameters) -> Ints:
    """``[fit, class]``: the number of directions in which the random effects have a variance."""
    roots = np.linalg.svd(parameters["class_loadings"], compute_uv=False)
    return np.sum(roots**2 >= NO_VARIANCE * _noise(parameters)[..., None], axis=2)


def singular(parameters: Parameters) -> Bools:
    """``[fit, class]``: whether there is a direction in which they have none."""
    return ranks(parameters) < parameters["class_loadings"].shape[2]


def means_parametrization(parameters: Parameters, n_shared: int) -> Parametrization:
    """All classes move together in the last `n_shared` columns."""
    mean, loadings = parameters["class_mean"], parameters["class_loadings"]
    (k, p), n_own = mean.shape[1:], mean.shape[2] - n_shared
    spread = np.sqrt(_noise(parameters)[0] + np.sum(loadings[0] ** 2, axis=(1, 2)) / p)[:, None]

    def move(steps: Floats) -> Parameters:
        own = spread * steps[:, : k * n_own].reshape(-1, k, n_own)
        shared = spread.mean() * steps[:, None, k * n_own :].repeat(k, axis=1)
        return {"class_mean": mean + np.concatenate([own, shared], axis=2)}

    return Parametrization(k * n_own + n_shared, move)


def noise_parametrization(parameters: Parameters, shared: bool) -> Parametrization:
    free = ~noise_at_bound(parameters)[0]
    noises = np.ones((int(free.all()), len(free))) if shared else np.eye(len(free))[free]
    return Parametrization(
        len(noises), lambda steps: {"class_log_noise": parameters["class_log_noise"] + steps @ noises}
    )


def loading_directions(loadings: Floats, noise: float) -> Floats:
    """Triangular steps on a covariance's principal axes, from the largest down to the last that has a variance."""
    q, (turn, roots, axes) = len(loadings), np.linalg.svd(loadings)
    directions = [
        np.sqrt(roots[j] ** 2 + noise / 10) * np.outer(turn[:, m], axes[j])
        for m in np.flatnonzero(roots**2 >= NO_VARIANCE * noise)
        for j in range(m, q)
    ]
    return np.reshape(directions, (len(directions), q, q))


def loadings_parametrization(parameters: Parameters, covariance: str) -> Parametrization:
    """Proportional covariances move with the largest, and each of the others by a factor as well."""
    loadings, noise = parameters["class_loadings"][0], _noise(parameters)[0]
    k, sizes = len(loadings), np.linalg.norm(loadings, axis=(1, 2))
    top, factors = int(sizes.argmax()), np.empty((0, k))
    # Whose directions they are, and how far each class goes along them.
    groups = list(enumerate(np.eye(k))) if covariance == "class" else [(top, sizes / (sizes[top] or 1))]
    directions = np.concatenate(
        [reach[:, None, None] * loading_directions(loadings[c], noise[c])[:, None] for c, reach in groups]
    )
    if covariance == "proportional":
        factors = np.eye(k)[(ranks(parameters)[0] > 0) & (np.arange(k) != top)]

    def move(steps: Floats) -> Parameters:
        moved = loadings + np.tensordot(steps[:, : len(directions)], directions, 1)
        return {"class_loadings": moved * np.exp(steps[:, len(directions) :] @ factors)[..., None, None]}

    return Parametrization(len(directions) + len(factors), move)
