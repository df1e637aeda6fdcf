"""The test of classes against fitted continua, through `controls` and `select_k`."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import longstab

pytestmark = pytest.mark.slow

TIMES = np.linspace(0, 1, 8)
CALL = {"id": "id", "time": "time", "y": "y", "representations": "ols", "family": "poisson", "rng": 0}
QUICK = {"k": 3, "n_controls": 19, "p_value_only": True}


def counts(ends, seed=0):
    """About lines in the log rate from ``ends[subject, 0]`` to ``ends[subject, 1]``."""
    rng = np.random.default_rng(seed)
    y = rng.poisson(np.exp(3 * ends @ [1 - TIMES, TIMES] + 0.5 * rng.normal(size=(len(ends), 1))))
    return pd.DataFrame({"id": np.arange(len(y)).repeat(len(TIMES)), "time": np.tile(TIMES, len(y)), "y": y.ravel()})


def bent(seed):
    return counts(np.maximum(np.random.default_rng([seed, 1]).uniform(-1, 1, (150, 1)) * [-1, 1], 0), seed)


@pytest.fixture(scope="module")
def classes():
    return counts(np.array([[0, 0], [0, 1], [1, 0]])[np.arange(150) % 3])


def test_three_classes_beat_every_continuum(classes):
    ds = longstab.controls(classes, **CALL, **QUICK)
    assert ds.p_value == 0.05
    assert ds.continuum_drawn.to_series().to_dict() == {"corner": 19, "path": 19, "triangle": 19}
    assert "by the likelihood of the classes" in ds.longstab.summary()
    xr.testing.assert_allclose(longstab.controls(classes.sample(frac=1), **CALL, **QUICK, n_jobs=2), ds, atol=1e-6)


def test_a_bent_line_is_seldom_taken_for_classes_though_bic_prefers_them():
    # At the level of 5 %, four rejections in twenty have a chance of 1.6 %.
    assert sum(longstab.controls(bent(seed), **CALL, **QUICK).p_value <= 0.05 for seed in range(20)) < 4
    ds = longstab.select_k(bent(0), **CALL, k=3, n_boot=2, n_lrt=0, n_panels=1)
    assert ds.attrs["recommended_k"] == 3
    assert ds.continuum_log_likelihood > ds.log_likelihood.max()
    assert "no evidence that they are more than cuts of a continuum" in ds.longstab.summary()


def test_select_k_gives_one_answer_and_the_continuum_as_a_row(classes, tmp_path):
    ds = longstab.select_k(classes, **CALL, k=4, n_boot=2, n_lrt=0, n_panels=1)
    assert (ds.attrs["recommended_k"], ds.attrs["recommended_representation"], ds.p_value.item()) == (3, "ols", 0.01)
    options = {name.removesuffix("s"): value for name, value in CALL.items()}
    assert ds.continuum_bic.item() == pytest.approx(longstab.fit(classes, **options, k="continuum").bic.item())
    assert "continuum" in ds.longstab.table("k").to_string()

    ds.longstab.save(tmp_path / "k.nc")
    assert longstab.load(tmp_path / "k.nc").longstab.summary().startswith("As groups, report k = 3 on ols. They are")
    model = longstab.fit(classes, **options, k=3)
    for text in model.longstab.summary(select_k=ds), model.longstab.methods(select_k=ds):
        assert "continu" in text
