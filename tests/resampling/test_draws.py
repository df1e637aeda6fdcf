import numpy as np
import pytest
from panels import run

from longstab.results import settings
from longstab.simulate import classes

FRAME = classes(n=120, sites=12, rng=0).eval("region = site % 3")
SUBJECTS = FRAME.groupby("id").first()


def counts(**options):
    return run(FRAME, representations="ols", clusterer="kmeans", n_boot=400, **options).boot_counts.to_pandas().T


def test_the_bootstrap_is_multinomial():
    drawn = counts()
    assert (drawn.sum() == 120).all()
    assert np.mean(drawn == 0) == pytest.approx((1 - 1 / 120) ** 120, abs=0.01)
    assert np.abs(drawn.mean(axis=1) - 1).max() < 4.5 / np.sqrt(400)


@pytest.mark.slow
@pytest.mark.parametrize(("scheme", "share"), [({}, 1), ({"resampling": "subsample", "fraction": 0.5}, 0.5)])
def test_groups_are_drawn_whole_within_strata(scheme, share):
    drawn = counts(groups="site", strata="region", **scheme)
    assert (drawn.groupby(SUBJECTS.site).nunique() == 1).all().all()
    assert (drawn.groupby(SUBJECTS.region).sum() == 40 * share).all().all()
    assert np.abs(drawn.mean(axis=1) - share).max() < 4.5 / np.sqrt(400)
    assert (drawn.max().max() == 1) == bool(scheme)


def test_a_group_must_lie_in_one_stratum():
    with pytest.raises(ValueError, match="lies in several strata"):
        counts(groups="region", strata="site")


def test_restarts_and_noise_keep_everyone():
    frame = classes(separation=3.5, rng=0)
    restarts, noisy, noisier = (
        run(frame, representations="ols", clusterer="kmeans", **options)
        for options in ({"resampling": "restarts"}, {"resampling": "noise"}, {"resampling": "noise", "noise": 1})
    )
    assert (noisy.boot_counts == 1).all()
    assert restarts.mean_sampling_variance < noisy.mean_sampling_variance < noisier.mean_sampling_variance
    assert settings(noisy)["protocol"]["noise"] == pytest.approx(0.15, rel=0.15)
