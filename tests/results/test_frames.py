import csv

import numpy as np
import pandas as pd
import pytest
from made_up import made_up_run

from longstab import results
from longstab.results import build, frames
from longstab.statistics import pairs


def test_subjects_and_pairs_are_classified():
    run = made_up_run(m=2, noise=0, differ=0)
    centre = run.references["ols"].labels
    run.replicates.labels[:] = run.references["bspline"].labels[:] = centre
    run.replicates.labels[:, ::2, 0] ^= 1
    run.replicates.labels[1, :, 1] ^= 1
    ds = build(run)
    subjects = ds.longstab.subjects()
    assert subjects.status.loc[[100, 101]].tolist() == ["sampling-limited", "flipping"]
    assert set(subjects.status.iloc[2:]) == {"stable"}
    assert subjects.loc[100, "frequency_ols"] == 0.5
    status = ds.longstab.pairs().set_index(["subject_i", "subject_j"]).status
    assert (status[100, 105], status[101, 105], status[104, 105]) == ("sampling-limited", "flipping", "stable")
    assert np.array_equal(ds.longstab.consensus()[2:], centre[2:])


@pytest.mark.parametrize("by", ["total", "sampling", "representation"])
@pytest.mark.parametrize("evaluate", ["all", "out_of_bag"])
def test_the_top_pairs_head_the_full_ranking(monkeypatch, by, evaluate):
    monkeypatch.setattr(pairs, "TILE", 60)
    ds = build(made_up_run(evaluate=evaluate))
    whole = ds.longstab.pairs(by=by)
    assert len(whole.drop_duplicates(["subject_i", "subject_j"])) == 780
    at = {name: whole[name].to_xarray() for name in ("subject_i", "subject_j")}
    score = (by != "sampling") * ds.representation_variance + (by != "representation") * ds.sampling_variance
    assert np.all(np.diff(score.sel(at).fillna(-1)) < 1e-11)
    np.testing.assert_allclose(whole.coclustering_fpca, ds.coclustering.sel(at).sel(representation="fpca"))
    assert (whole.status == "not evaluated").equals(whole.coclustering.isna())
    top = ds.longstab.pairs(25, by)
    pd.testing.assert_frame_equal(top, whole.head(25), check_names=False)
    assert "top 25 of 780 pairs" in repr(top)


def test_a_bounded_search_finds_the_unstable_subject(monkeypatch):
    monkeypatch.setattr(frames, "ALL_PAIRS_LIMIT", 20)
    monkeypatch.setattr(frames, "CANDIDATES", 5)
    run = made_up_run(noise=0, differ=0)
    run.replicates.labels[:, ::2, 33] ^= 1
    top = build(run).longstab.pairs(9)
    assert ((top.subject_i == 133) | (top.subject_j == 133)).all()
    assert top.attrs == {"n_pairs": 780, "n_searched": 45}


@pytest.mark.parametrize("options", [{"top": 0}, {"top": 2.5}, {"top": 10**9}, {"by": "size"}])
def test_bad_options_are_named(options):
    with pytest.raises(ValueError, match=f"{next(iter(options))}="):
        build(made_up_run()).longstab.pairs(**options)


def test_ids_stay_text_in_a_spreadsheet(tmp_path):
    ids = ["=1+1", " @x", "-2+3", "+cmd", "a\r=1", "-5", "007", "é"]
    results.write_subjects(build(made_up_run(n=8, ids=pd.Index(ids))), tmp_path / "s.csv")
    with (tmp_path / "s.csv").open(encoding="utf-8-sig", newline="") as file:
        assert {row["id"] for row in csv.DictReader(file)} == {*(f"'{each}" for each in ids[:4]), *ids[4:]}
