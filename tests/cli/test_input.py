"""Files as people keep them, from the command line to the panel."""

import numpy as np
import pandas as pd
import pytest

import longstab
from longstab.cli import main

QUICK = ["-k", "2", "--n-boot", "2", "--representations", "ols", "--clusterer", "kmeans", "--quiet"]
SCORES = np.random.default_rng(0).normal(20, 3, (30, 3)).round(1)


@pytest.fixture(autouse=True)
def _in_empty_folder_without_reports(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("longstab.report.contents.pictures", lambda *_: {})


def run(arguments):
    assert main(["run", "data.csv", *arguments.split(), *QUICK, "--overwrite"]) == 0
    return longstab.load("longstab-result/result.nc")


def predicted(*arguments):
    assert main(["predict", "longstab-result", "data.csv", *arguments, "--quiet"]) == 0
    return pd.read_csv("predictions.csv")["label_ols"].tolist()


@pytest.mark.slow
def test_codes_are_refused_declared_or_called_real(capsys):
    frame = pd.DataFrame(SCORES, columns=["y0", "y1", "y2"]).rename_axis("id")
    frame.iloc[:4, 2] = -99
    frame.to_csv("data.csv")
    assert main(["run", "data.csv", "--id", "id", *QUICK]) == 1
    assert "give --na-values -99. If it is real, give --na-values with nothing after it" in capsys.readouterr().err
    assert run("--id id --na-values").observed_value.min() == -99
    frame.astype(object).mask(frame == frame.iloc[9, 0], "lost").to_csv("data.csv")
    ds = run("--id id --na-values -99 lost")
    assert ds.observed_value.min() > 0
    assert predicted() == ds.labels[0].values.tolist()


@pytest.mark.slow
def test_a_file_without_a_header_or_an_id_with_times_by_hand(capsys):
    np.savetxt("data.csv", SCORES, "%6.1f")
    assert main(["run", "data.csv", *QUICK]) == 1
    assert "--names" in capsys.readouterr().err
    ds = run("--names pre post later --y pre:later --time -1 0.5 8")
    assert ds.observed_value.values.tolist() == SCORES.ravel().tolist()
    assert ds.observed_time.values.tolist() == [-1, 0.5, 8] * 30
    assert predicted("--names", "pre", "post", "later") == ds.labels[0].values.tolist()


def test_runs_of_outcomes_and_times():
    ages = np.sort(SCORES[::-1] / 2)
    pd.DataFrame(np.c_[:30, SCORES, ages], columns=["ID", "O1", "O2", "O3", "T1", "T2", "T3"]).to_csv("data.csv")
    ds = run("--id id --y o1-o3 --time t1-t3")
    assert ds.observed_time.values.tolist() == ages.ravel().tolist()
    assert predicted() == ds.labels[0].values.tolist()


def test_visits_that_are_partly_numbers():
    visits = {"id": np.repeat(range(30), 3), "visit": ["baseline", "1", "2"] * 30, "y": SCORES.ravel()}
    pd.DataFrame(visits).to_csv("data.csv", index=False)
    ds = run("--id id --time visit --y y --time-order baseline 1 2")
    assert ds.observed_time.values.tolist() == [0, 1, 2] * 30
    assert predicted() == ds.labels[0].values.tolist()


def test_an_outcome_in_words_is_refused_with_a_remedy_that_works(capsys):
    states = np.where(SCORES.ravel() > 20, "good", "poor")
    pd.DataFrame({"id": np.repeat(range(30), 3), "t": [0, 1, 2] * 30, "state": states}).to_csv("in.csv", index=False)
    command = ["run", "in.csv", "--id", "id", "--time", "t", *QUICK]
    assert main([*command, "--y", "state"]) == 1
    assert """--define "ill = state == 'poor'" or the like, and give that as --y""" in capsys.readouterr().err
    assert main([*command, "--y", "ill", "--define", "ill = state == 'poor'"]) == 0
    assert longstab.load("longstab-result/result.nc").observed_value.sum() == np.sum(states == "poor")
