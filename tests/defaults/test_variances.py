"""The noise model and the covariance that the data choose."""

import numpy as np
import pandas as pd
import pytest
from panels import COLUMNS

from longstab import GrowthMixture
from longstab.engine import Options, specify

TIME, N = np.arange(6.0), 300
GROUP = np.arange(N) % 2


def frame_of(noise=0.5, sds=((1, 0.1), (1, 0.1))):
    """Two classes of lines, whose levels and slopes have these SDs in each class."""
    rng = np.random.default_rng(0)
    effects = np.outer(GROUP, [1, 0.6]) + np.array(sds)[GROUP] * rng.normal(size=(N, 2))
    y = effects[:, :1] + effects[:, 1:] * TIME + noise * rng.normal(size=(N, 6))
    long = {"id": np.arange(N).repeat(6), "time": np.tile(TIME, N), "y": y.ravel()}
    return pd.DataFrame(long | {"x": rng.normal(size=N).repeat(6)})


def model(frame, **options):
    return specify(frame, Options(**COLUMNS, **options), 2).clusterer


def test_plain_classes_share_their_covariance():
    assert model(frame_of()).covariance == "EEE"


@pytest.mark.slow
def test_classes_that_scatter_differently_get_their_own_covariance():
    frame = frame_of(sds=((1.5, 0.05), (0.3, 0.5)))
    assert model(frame).covariance == model(frame, family="normal").covariance == "class"
    assert model(frame, clusterer="growth").covariance == "shared"
    assert model(frame, clusterer=GrowthMixture(covariance="auto")).covariance == "class"


def test_noise_that_grows_with_time_is_not_taken_for_a_link():
    chosen = model(frame_of(noise=0.2 + 0.2 * TIME).eval("y = y + 2 * time"))
    assert (chosen.residual, chosen.families) == ("time", ())


@pytest.mark.parametrize(
    ("clusterer", "residual"),
    [
        (GrowthMixture(membership="x"), "time"),
        (GrowthMixture(membership="x", residual="shared"), "shared"),
        (GrowthMixture(membership="x", random="line"), "shared"),
        (GrowthMixture(), "shared"),
    ],
)
def test_membership_alone_keeps_the_defaults_noise_model(clusterer, residual):
    assert model(frame_of(noise=0.2 + 0.2 * TIME), clusterer=clusterer).residual == residual
