"""A model that is saved without its data holds no subject's own time or value, and answers as before."""

import re

import numpy as np
import pytest
import xarray as xr

import longstab
from longstab import GrowthMixture

_rng = np.random.default_rng(0)
PBC = longstab.datasets.pbcseq().query("id <= 150").eval("died = status == 2")
_jitter = _rng.uniform(0, 0.01, 151)[PBC.id]  # Now no two subjects share a number.
PBC = PBC.assign(age=PBC.age + _jitter, log_bili=PBC.log_bili + _rng.normal(0, 0.01, len(PBC)))
PBC = PBC.assign(at=PBC.age + PBC.years, end=PBC.age + PBC.futime / 365.25)
CALL = {"id": "id", "time": "at", "y": "log_bili", "k": 2, "family": "normal", "rng": 0}
LEVELS = GrowthMixture(random="intercept")

# With the largest change in a posterior or a curve. Moving an end is exact, and moving a knot is not.
MODELS = {
    "line": ({"representation": "ols", "clusterer": "growth"}, 1e-8),
    "serial": ({"representation": "ols", "clusterer": GrowthMixture(random="intercept", serial="ar")}, 1e-8),
    "noise by time": ({"representation": "ols", "clusterer": GrowthMixture(residual="time")}, 1e-8),
    "hazard": (
        {"representation": "ols", "clusterer": GrowthMixture(event=("end", "died"), hazard="bs(age, df=4)")},
        1e-8,
    ),
    "default": ({"family": "auto"}, 1e-2),
    "slope": ({"representation": "slope", "clusterer": "gmm"}, 1e-8),
    "event": ({"representation": "ols", "clusterer": GrowthMixture(event=("age", "end", "died"))}, 1e-8),
    "spline": ({"representation": longstab.BSpline(df=5), "clusterer": LEVELS}, 1e-3),
    "centred spline": ({"representation": longstab.BSpline(df=5, center=True), "clusterer": "gmm"}, 1e-2),
    "fpca": ({"representation": longstab.FPCA(2, df=5), "clusterer": "gmm"}, 1e-2),
    "formula": ({"representation": "bs(time, df=4)", "clusterer": LEVELS}, 1e-3),
    "covariate": ({"representation": "ols", "clusterer": LEVELS, "covariates": "bs(age, df=4) + sex"}, 1e-2),
    "membership": ({"representation": "ols", "clusterer": GrowthMixture(membership="bs(age, df=4)")}, 1e-2),
}


def numbers_in(path):
    raw = xr.load_dataset(path, engine="h5netcdf")
    text = " ".join([str(raw.attrs), *(str(each.values.tolist()) for each in raw.values() if each.dtype.kind in "OUS")])
    arrays = [each.values.ravel() for each in raw.variables.values() if each.dtype.kind == "f"]
    return np.unique(np.concatenate([*arrays, np.array(re.findall(r"-?\d+\.\d+(?:e-?\d+)?", text), float)]))


@pytest.mark.slow
@pytest.mark.parametrize(("options", "tolerance"), MODELS.values(), ids=MODELS)
def test_no_number_is_a_subjects_own_and_the_answers_stay(options, tolerance, tmp_path):
    full = longstab.fit(PBC, **CALL | options)
    full.longstab.save(path := tmp_path / "model.nc", data=False)
    private = np.unique(PBC[["at", "age", "end", "log_bili"]])
    assert not np.isclose(private[:, None], numbers_in(path), rtol=1e-10, atol=0).any()

    shared = longstab.load(path)
    np.testing.assert_allclose(
        shared.longstab.predict(PBC).model_posterior, full.longstab.predict(PBC).model_posterior, atol=tolerance
    )
    ours, theirs = (each.longstab.curves([45, 50, 60]) for each in (shared, full))
    np.testing.assert_allclose(ours, theirs, atol=tolerance)


def test_a_spline_does_not_keep_ages_as_shares_of_its_range(tmp_path):
    longstab.fit(PBC, **CALL, **MODELS["spline"][0]).longstab.save(path := tmp_path / "model.nc", data=False)
    first, last = longstab.load(path).grid_time.values[0, [0, -1]]
    assert not np.isclose(PBC["at"].values[:, None], first + (last - first) * numbers_in(path), rtol=1e-10).any()


def test_times_that_many_subjects_share_stay_exact(tmp_path):
    frame = longstab.simulate.classes(n=40, rng=0).eval("time = time * 1.2345")
    full = longstab.fit(frame, id="id", time="time", y="y", k=2, representation="ols", clusterer="gmm", rng=0)
    full.longstab.save(path := tmp_path / "model.nc", data=False)
    xr.testing.assert_equal(longstab.load(path).class_curve, full.class_curve)
