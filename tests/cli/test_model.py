import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from panels import COLUMNS, rising

import longstab
from longstab.cli import main

CHICKS = str(Path(__file__).parents[2] / "data" / "chickweight.csv")
NAMED = [CHICKS, "--id", "chick", "--time", "day", "--y", "weight"]
FIT = ["fit", *NAMED, "-k", "2", "--representation", "quadratic", "--clusterer", "group_based"]
RUN = ["run", *NAMED, "-k", "2", "--n-boot", "4", "--representations", "ols", "cubic", "--n-jobs", "1"]


@pytest.fixture(autouse=True)
def _in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("longstab.report.contents.pictures", lambda *_: {})


@pytest.fixture(scope="module")
def expected():
    options = {"representation": "quadratic", "clusterer": "group_based", "rng": 0}
    return longstab.fit(longstab.datasets.chickweight(), id="chick", time="day", y="weight", k=2, **options)


@pytest.mark.slow
def test_fit_writes_what_the_library_gives(expected, capsys):
    assert main([*FIT, "--details"]) == 0
    printed = capsys.readouterr().out
    assert f"Log-likelihood {expected.log_likelihood.item():.2f}" in printed
    assert "use longstab run -k 2 to see" in " ".join(printed.split())
    xr.testing.assert_equal(longstab.load("longstab-fit/result.nc").labels, expected.labels)
    for name, columns in ("parameters", ["estimate", "se"]), ("curves", ["time", "low"]), ("subjects", ["posterior_1"]):
        written, own = pd.read_csv(f"longstab-fit/{name}.csv"), getattr(expected.longstab, name)()
        np.testing.assert_allclose(written[columns], own[columns])
    assert Path("longstab-fit/classes.png").read_bytes().startswith(b"\x89PNG")
    assert main(FIT) == 1
    assert "exists already" in capsys.readouterr().err


def test_clusters_are_ordered_and_then_named_in_every_file(expected, capsys):
    assert main([*FIT, "--cluster-order", "1", "1"]) == 1
    assert "number once" in capsys.readouterr().err
    assert main([*FIT, "--cluster-order", "1", "0", "--cluster-names", "small", "large"]) == 0
    shares, contrasts = (pd.read_csv(f"longstab-fit/{name}.csv") for name in ("shares", "contrasts"))
    assert shares.cluster.tolist() == ["small", "large"]
    np.testing.assert_allclose(shares.high[::-1], expected.longstab.shares().high, rtol=1e-4)
    np.testing.assert_allclose(contrasts.low, -expected.longstab.contrasts().high, rtol=1e-3, atol=1e-3)


def test_one_cluster_with_groups_as_json(capsys):
    lines = "--representation", "ols"
    assert main(["fit", *NAMED, "-k", "1", "--groups", "diet", "--clusterer", "growth", *lines, "--json"]) == 0
    found = json.loads(capsys.readouterr().out)
    assert (found["k"], found["n_subjects"], found["entropy"], found["error_freedom"]) == (1, 50, None, 3)
    assert [row["cluster"] for row in found["parameters"]] == [0, 0, None, None, None, None]


@pytest.mark.slow
def test_predict_takes_a_fit_and_its_shared_model(expected):
    assert main([*FIT, "-q"]) == main(["share", "longstab-fit"]) == 0
    assert "subject" not in longstab.load("model.nc").dims
    for source in "longstab-fit", "model.nc":
        assert main(["predict", source, CHICKS, "--overwrite"]) == 0
        table = pd.read_csv("predictions.csv", index_col="chick")
        assert list(table) == ["label", "posterior_0", "posterior_1", "fits_no_class"]
        np.testing.assert_allclose(table.filter(like="posterior"), expected.model_posterior, atol=1e-9)


@pytest.mark.slow
def test_the_shared_model_of_a_run_predicts_as_the_run_does():
    assert main([*RUN, "-q"]) == main(["share", "longstab-result"]) == 0
    assert main(["predict", "longstab-result", CHICKS]) == main(["predict", "model.nc", CHICKS, "-o", "again.csv"]) == 0
    assert Path("again.csv").read_bytes() == Path("predictions.csv").read_bytes()


@pytest.mark.slow
@pytest.mark.parametrize(("first", "second"), [(FIT, RUN), (RUN, FIT)])
def test_a_folder_never_mixes_a_fit_with_a_run(first, second, capsys):
    assert main([*first, "-o", "out"]) == 0
    assert main([*second, "-o", "out", "--overwrite"]) == 1
    assert f"holds the output of longstab {first[0]}" in capsys.readouterr().err


@pytest.mark.slow
def test_a_family_and_an_exposure_reach_the_fit_and_its_predictions():
    (frame := rising("count")).to_csv("counts.csv", index=False)
    named = ["counts.csv", "--id", "id", "--time", "time", "--y", "y", "-k", "2"]
    assert main(["fit", *named, "--family", "poisson", "--exposure", "years"]) == 0
    own = longstab.fit(frame, **COLUMNS, k=2, family="poisson", exposure="years", rng=0)
    assert longstab.load("longstab-fit/result.nc").log_likelihood.item() == pytest.approx(own.log_likelihood.item())
    assert main(["predict", "longstab-fit", "counts.csv"]) == 0
    np.testing.assert_array_equal(pd.read_csv("predictions.csv").label, own.labels)


@pytest.mark.slow
def test_families_by_outcome_and_the_remedy_as_it_is_typed(capsys):
    assert main([*RUN, "--details"]) == 0
    assert "With --family normal, the values" in capsys.readouterr().out
    assert main([*RUN, "--family", "weight=normal", "--overwrite"]) == 0
    assert longstab.results.settings_of(longstab.load("longstab-result/result.nc")).families == {}


@pytest.mark.parametrize(
    ("words", "message"),
    [(["t", "weight=t"], "once for each"), (["weight=t", "weight=zip"], "once for each"), (["mass=t"], "'mass'")],
)
def test_families_that_contradict_or_miss_the_outcomes_are_refused(words, message, capsys):
    assert main([*FIT, "--family", *words]) == 1
    assert message in capsys.readouterr().err
