"""The data of the article "Stability Is Not Truth"."""

from dataclasses import dataclass

import numpy as np

from longstab._typing import Floats, Ints


@dataclass(frozen=True, eq=False)
class Clouds:
    """Three clouds of 1,000 points in the plane, and the bootstrap draws that the article applies to each.

    Attributes
    ----------
    continuous : ndarray of shape (1000, 2)
        One Gaussian cloud, three times as wide as it is high.
    discrete : ndarray of shape (1000, 2)
        Two tight classes.
    reweighted : ndarray of shape (1000, 2)
        The points of ``continuous``, rescaled so that the other axis is the long one.
    group : ndarray of shape (1000,)
        The class of each row of ``discrete``.
    draws : ndarray of shape (100, 1000)
        The row numbers drawn in each replicate.
    """

    continuous: Floats
    discrete: Floats
    reweighted: Floats
    group: Ints
    draws: Ints


def stability_is_not_truth() -> Clouds:
    """The arrays of "Stability Is Not Truth", from the article's own seeds.

    k-means cuts the continuous cloud in nearly the same place in every replicate, though it has no classes.

    Returns
    -------
    Clouds
        With ``continuous``, ``discrete``, ``reweighted``, ``group`` and ``draws``.

    Examples
    --------
    >>> clouds = stability_is_not_truth()
    >>> clouds.continuous.shape, clouds.draws.shape
    ((1000, 2), (100, 1000))
    """
    n = 1000
    rng = np.random.default_rng(20260918)
    continuous = rng.normal(size=(n, 2)) * [3, 1]
    group = rng.integers(0, 2, n)
    discrete = np.column_stack([3 * (2 * group - 1) + rng.normal(0, 0.4, n), rng.normal(0, 0.4, n)])
    resampler = np.random.default_rng(4321)
    draws = np.array([resampler.integers(0, n, n) for _ in range(100)])
    return Clouds(continuous, discrete, continuous * [1 / 3, 3], group, draws)
