"""`predict` refuses a batch in other units, and flags single subjects."""

import numpy as np
import pandas as pd
import pytest

import longstab
from longstab.cli import main

PBC = longstab.datasets.pbcseq().eval("died = status == 2")
CALL = {"id": "id", "time": "years", "y": "albumin", "k": 2, "representation": "ols", "family": "normal", "rng": 0}
OLD, NEW = PBC[PBC.id % 2 == 0], PBC[PBC.id % 2 == 1]
WRONG = {
    "years": ["years * 365.25", "years * 12", "years / 12", "years + age"],
    "albumin": ["albumin * 10", "albumin / 100", "albumin + 50", "-albumin"],
}


@pytest.fixture(scope="module", params=["growth", "kmeans", "shared"])
def model(request, tmp_path_factory):
    fitted = longstab.fit(OLD, **CALL, clusterer="kmeans" if request.param == "kmeans" else "growth")
    if request.param != "shared":
        return fitted
    fitted.longstab.save(path := tmp_path_factory.mktemp("shared") / "model.nc", data=False)
    return longstab.load(path)


@pytest.mark.slow
@pytest.mark.parametrize(("column", "change"), [(name, each) for name in WRONG for each in WRONG[name]])
def test_other_units_are_refused_by_name_unless_the_check_is_off(model, column, change):
    new = NEW.eval(f"{column} = {change}")
    with pytest.raises(ValueError, match=f"column '{column}' runs from .*check=False"):
        model.longstab.predict(new)
    assert model.longstab.predict(new, check=False).sizes["subject"] == NEW.id.nunique()


def test_parts_of_a_like_cohort_pass(model):
    level = NEW.groupby("id").albumin.transform("mean")
    parts = NEW.years == 0, NEW.years <= 1.2, NEW.years > 8, level > level.quantile(0.9), level < level.quantile(0.1)
    for rows in parts:
        assert model.longstab.predict(NEW[rows]).fits_no_class.mean() < 0.2


def test_one_subject_in_other_units_is_flagged(model):
    new = NEW[NEW.id < 40].assign(albumin=lambda f: f.albumin * np.where(f.id == 7, 10, 1))
    for batch in new, new[new.id == 7]:
        predicted = model.longstab.predict(batch)
        assert predicted.longstab.subjects().query("fits_no_class").index.tolist() == [7]
        assert "No class fits 1 subject" in predicted.longstab.summary()


@pytest.mark.slow
@pytest.mark.parametrize(
    "options", [{"clusterer": "growth", "covariates": "age"}, {"clusterer": longstab.GrowthMixture(membership="age")}]
)
def test_a_covariate_in_other_units_is_refused(options):
    with pytest.raises(ValueError, match="covariate 'age'"):
        longstab.fit(OLD, **CALL, **options).longstab.predict(NEW.eval("age = age * 12"))


def test_an_event_counts_only_when_it_is_asked_for():
    joint = longstab.fit(OLD, **CALL, clusterer=longstab.GrowthMixture(event=("futime", "died")))
    blind = joint.longstab.predict(NEW[["id", "years", "albumin"]])
    for new in NEW, NEW.assign(died=np.nan):
        np.testing.assert_array_equal(joint.longstab.predict(new).model_posterior, blind.model_posterior)
    assert np.abs(joint.longstab.predict(NEW, use_event=True).model_posterior - blind.model_posterior).max() > 0.3
    with pytest.raises(ValueError, match="futime"):
        joint.longstab.predict(NEW[["id", "years", "albumin"]], use_event=True)
    with pytest.raises(ValueError, match="models no event"):
        longstab.fit(OLD, **CALL, clusterer="growth").longstab.predict(NEW, use_event=True)


@pytest.mark.slow
def test_the_command_line_refuses_and_goes_on(model, tmp_path, capsys):
    model.longstab.save(tmp_path / "model.nc")
    NEW.eval("albumin = albumin * 10").to_csv(tmp_path / "new.csv", index=False)
    command = ["predict", str(tmp_path / "model.nc"), str(tmp_path / "new.csv"), "--out", str(tmp_path / "out.csv")]
    assert main(command)
    assert "--no-check" in capsys.readouterr().err
    assert not main([*command, "--no-check"])
    assert pd.read_csv(tmp_path / "out.csv").fits_no_class.all()


def test_a_grade_that_the_fitted_data_lack_counts_as_the_nearest_and_is_flagged():
    options = CALL | {"y": "stage", "family": "ordinal", "clusterer": "group_based"}
    graded, new = longstab.fit(OLD.assign(stage=OLD.stage.clip(upper=3)), **options), NEW[NEW.id < 30]
    found, expected = (graded.longstab.predict(each) for each in (new, new.assign(stage=new.stage.clip(upper=3))))
    np.testing.assert_array_equal(found.model_posterior, expected.model_posterior)
    assert found.fits_no_class[new.groupby("id").stage.max().values == 4].all()
