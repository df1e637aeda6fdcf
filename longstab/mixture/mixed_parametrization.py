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


def _mean_directions(parameters: Parameters, c: int, columns: Ints, spread: float) -> Floats:
    """``[direction, column]``: steps of one class's mean in these columns, as long as one subject's error in it."""
    if "noise_design" not in parameters:
        return spread * np.eye(len(columns))
    # A time with little noise pins the curve there. Steps along the columns would all move it, and look alike.
    design = parameters["noise_design"][0][:, columns]
    variances = _noise(parameters)[0, c] * parameters["noise_ratio"][0]
    precision = design.T / variances @ design + np.eye(len(columns)) / variances.max()
    loadings = parameters["class_loadings"][0, c]
    random = loadings @ np.eye(len(loadings), parameters["class_mean"].shape[2])[:, columns]
    return np.linalg.cholesky(random.T @ random + np.linalg.inv(precision)).T


def means_parametrization(parameters: Parameters, n_shared: int) -> Parametrization:
    """All classes move together in the last `n_shared` columns. A mean that is held at zero stays there."""
    mean, loadings = parameters["class_mean"], parameters["class_loadings"]
    k, p = mean.shape[1:]
    spread = np.sqrt(_noise(parameters)[0] + np.sum(loadings[0] ** 2, axis=(1, 2)) / p)
    free, blocks = parameters.get("class_free", np.ones(mean.shape))[0, :, : p - n_shared], []
    for c in range(k):
        columns = np.flatnonzero(free[c])
        blocks.append(np.zeros((len(columns), k, p)))
        blocks[-1][:, c, columns] = _mean_directions(parameters, c, columns, spread[c])
    shared = spread.mean() * np.eye(p)[p - n_shared :, None].repeat(k, axis=1)
    directions = np.concatenate([*blocks, shared])
    return Parametrization(len(directions), lambda steps: {"class_mean": mean + np.tensordot(steps, directions, 1)})


def ratios_at_bound(parameters: Parameters) -> Bools:
    """``[fit, ratio]``: whether the variance of an outcome, or of an outcome at some time, has reached its floor."""
    variances = np.exp(parameters["class_log_noise"].min(axis=1, keepdims=True)) * parameters["noise_ratio"]
    return variances < 1.01 * parameters.get("least_variance", 0.0)


def noise_parametrization(parameters: Parameters, shared: bool) -> Parametrization:
    """Only the products of σ² and a ratio count, so one of these stands still: σ² if it is shared."""
    free, ratio = ~noise_at_bound(parameters)[0], parameters["noise_ratio"]
    noises = np.ones((int(free.all()), len(free))) if shared else np.eye(len(free))[free]
    ratios = np.eye(ratio.shape[1])[~ratios_at_bound(parameters)[0]]
    if shared and ratio.shape[1] > 1:
        noises = noises[:0]
    else:
        ratios = ratios[1:]

    def move(steps: Floats) -> Parameters:
        moved = {"class_log_noise": parameters["class_log_noise"] + steps[:, : len(noises)] @ noises}
        return moved | ({"noise_ratio": ratio * np.exp(steps[:, len(noises) :] @ ratios)} if len(ratios) else {})

    return Parametrization(len(noises) + len(ratios), move)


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
