"""Every analysis refuses an undeclared code, and treats a declared one as a blank."""

import numpy as np
import pytest
from panels import COLUMNS

import longstab

CLEAN = longstab.simulate.classes(n=60, separation=8, rng=1)
LOST = (CLEAN.id % 10 == 0) & (CLEAN.time == 1)
CODED, BLANK = CLEAN.assign(y=CLEAN.y.mask(LOST, 999)), CLEAN.assign(y=CLEAN.y.mask(LOST))
QUICK = {"k": 2, "representations": "ols", "clusterer": "kmeans", "n_boot": 3, "rng": 0, **COLUMNS}

ANALYSES = {
    "stability": lambda data, **na: longstab.stability(data, **QUICK, **na).features,
    "represent": lambda data, **na: longstab.represent(data, **COLUMNS, **na),
    "select_k": lambda data, **na: longstab.select_k(data, **QUICK, n_lrt=0, n_panels=0, **na).labels,
    "controls": lambda data, **na: longstab.controls(data, **QUICK, n_controls=39, p_value_only=True, **na).gap,
    "estimator": lambda data, **na: longstab.StabilityClustering(**QUICK, **na).fit(data).result_.features,
    "predict": lambda data, **na: longstab.stability(CLEAN, **QUICK).longstab.predict(data, **na).n_visits,
}


@pytest.mark.parametrize("name", ANALYSES)
def test_a_code_is_refused_until_it_is_declared(name):
    with pytest.raises(ValueError, match=r"999 in 6 of its 480 values.*na_values=\[999\]"):
        ANALYSES[name](CODED)
    np.testing.assert_array_equal(ANALYSES[name](CODED, na_values=[999]), ANALYSES[name](BLANK))


def test_a_saved_result_remembers_its_codes(tmp_path):
    longstab.stability(CODED, **QUICK, na_values=[999]).longstab.save(tmp_path / "result.nc")
    assert longstab.load(tmp_path / "result.nc").longstab.predict(CODED).n_unused_rows == 6


def test_an_outside_variable_has_codes_of_its_own():
    ds, score = longstab.stability(CLEAN, **QUICK), np.random.default_rng(0).normal(size=60)
    score[:4] = -99
    with pytest.raises(ValueError, match="-99 in 4 of its 60 values"):
        longstab.external(ds, score, n_boot=1)
    assert longstab.external(ds, score, n_boot=1, na_values=[-99]).n_missing_outcome == 4
