import re
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from made_up import made_up_run

from longstab.resampling.draws import Protocol
from longstab.results import build

RESTARTS = Protocol("restarts")


def summary(run):
    return build(run).longstab.summary(details=True)


@pytest.mark.parametrize(
    ("options", "phrase"),
    [
        ({"differ": 0}, "Sampling dominates"),
        ({"differ": 1, "noise": 0.02}, "The choice of representation dominates"),
        ({"differ": 0, "noise": 0}, "Both sources of uncertainty are small"),
        ({"m": 1}, "Representation uncertainty was not assessed"),
        ({"m": 2, "duplicates": [["ols", "bspline"]]}, "Representation uncertainty was not assessed"),
        ({"near_duplicates": [["ols", "fpca"]]}, "says little: ols and fpca"),
        ({"protocol": RESTARTS}, "No subjects were resampled"),
        ({"n_boot": 1}, "too few replicates to say"),
        ({"n_boot": 10, "evaluate": "out_of_bag"}, "of pairs were never evaluated"),
        ({"n": 2, "n_boot": 3, "evaluate": "out_of_bag"}, "No pair of subjects was evaluated"),
    ],
)
def test_the_summary_says_what_the_labels_show(options, phrase):
    text = summary(made_up_run(**options))
    assert phrase in text
    assert "does not prove classes" in text


def test_a_nearly_empty_cluster_is_never_called_stable():
    run = made_up_run(m=1)
    run.replicates.labels[:] = run.references["ols"].labels[:] = np.arange(40) == 0
    ds = build(run)
    assert ds.jaccard.min() == 1
    assert "nearly empty in ols" in ds.longstab.summary(details=True)
    text = ds.longstab.summary(details=True)
    assert text.count("stable") == text.count(" 0 stable") == 1
    assert set(ds.longstab.subjects().status) == set(ds.longstab.pairs().status) == {"nearly empty cluster"}


def test_everything_set_aside_is_counted():
    run = made_up_run()
    run.replicates.status[0, :3], run.replicates.status[2, 0], run.restarts.status[1, 0] = 2, 1, 2
    run.outlier[5] = run.references["fpca"].portrait.penalised[:4] = True
    run.references["bspline"].labels[:] = run.panel.n_visits > 2
    run.references["ols"] = replace(run.references["ols"], status=1)
    panel = replace(run.panel, left_out=pd.Series("no visits", [7, 8]), unused_rows={"missing outcome": 9})
    text = summary(replace(run, panel=panel, settings=replace(run.settings, unused_rows=panel.unused_rows)))
    for phrase in (
        "3 of 90 refits failed and count as one cluster (ols 3)",
        "1 of 90 refits did not converge",
        "1 of 15 restarts failed",
        "reference fit did not converge for ols",
        "1 outlier (id 105)",
        "4 in fpca",
        "2 subjects (no visits: 2)",
        "9 rows (missing outcome: 9)",
        "follow the number of visits in bspline (",
        "and the length of follow-up in bspline (",
    ):
        assert phrase in text


def test_text_prints_bare_and_is_escaped_in_a_notebook():
    run = made_up_run(n=4, ids=pd.Index(["<script>", "b", "c", "d"]))
    run.outlier[0] = True
    text = summary(run)
    assert repr(text) == str(text)
    assert "&lt;script&gt;" in text._repr_html_()


@pytest.mark.parametrize(
    ("options", "also"),
    [
        ({}, {}),
        ({"protocol": RESTARTS}, {"2. Perturbation protocol": ["restarts"]}),
        ({"m": 1}, {"4. Representations and individuals": ["Only one distinct representation"]}),
    ],
)
def test_the_checklist_marks_what_is_missing_and_nothing_else(options, also):
    expected = also | {
        "1. Claim": ["Density structure", "Latent classes", "longstab.select_k"],
        "3. Controls": ["longstab.controls"],
        "5. Outside evidence": ["longstab.external"],
    }
    text = build(made_up_run(**options)).longstab.checklist()
    parts = re.split(r"^(\d\. .*)$", text, flags=re.MULTILINE)[1:]
    assert len(parts) == 2 * 5
    for heading, body in zip(parts[::2], parts[1::2], strict=True):
        items = re.findall(r"^   (done|MISSING) +(.*(?:\n {12}.*)*)", body, flags=re.MULTILINE)
        missing = [" ".join(item.split()) for mark, item in items if mark == "MISSING"]
        for phrase, item in zip(expected.get(heading, []), missing, strict=True):
            assert phrase in item
    assert text.count("MISSING") == sum(map(len, expected.values()))


@pytest.mark.slow
def test_the_accessors_load_no_compiler():
    code = "import sys, longstab, xarray; xarray.Dataset().longstab; print('numba' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"
