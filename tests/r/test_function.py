"""R code as the clusterer."""

import json
from functools import partial

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from optional import require_r
from panels import COLUMNS

import longstab
from longstab.r import Function
from longstab.simulate import classes

pytestmark = [pytest.mark.usefixtures("bridge"), pytest.mark.slow]
PANEL = classes(n=40, separation=12, differ="level", rng=0)
run = partial(longstab.stability, PANEL, **COLUMNS, k=2, n_boot=4, rng=0, representations="ols")
FLEXMIX = """
library(flexmix)
function(frame, k, seed) tapply(clusters(flexmix(y ~ time | id, data = frame, k = k)), frame$id, unique)
"""
LEVEL = "level <- tapply(frame$y, frame$id, mean); high <- level > median(level); "


def test_flexmix_gives_the_labels_that_it_gives_in_an_r_of_its_own(rscript, tmp_path):
    require_r("flexmix")
    panel = classes(n=40, separation=2, rng=0)
    panel.to_csv(tmp_path / "panel.csv", index=False)
    direct = f"f <- {{{FLEXMIX}}}; set.seed(7); cat(f(read.csv('panel.csv'), 3, 7))"
    (tmp_path / "direct.R").write_text(direct)
    expected = np.array(rscript("direct.R", cwd=tmp_path).split())
    assert pd.factorize(Function(FLEXMIX)(panel, 3, 7))[0].tolist() == pd.factorize(expected)[0].tolist()


def test_flexmix_runs_on_every_draw_with_any_number_of_threads():
    require_r("flexmix")
    one, two = (run(clusterer=Function(FLEXMIX), truth="group", n_jobs=n_jobs) for n_jobs in (1, 2))
    assert one.recovery.item() == 1
    assert not one.fit_status.any()
    xr.testing.assert_equal(one.boot_labels, two.boot_labels)


@pytest.mark.parametrize(
    "value", ["high", "rev(high)", "unname(c(high))", "data.frame(names(high), ifelse(high, 'a', 'b'))[40:1, ]"]
)
def test_forms_of_labels(value):
    level = PANEL.groupby("id").y.mean()
    labels = pd.Series(Function(LEVEL + value)(PANEL, 2, 0)).sort_index()
    assert pd.factorize(labels)[0].tolist() == pd.factorize(level > level.median())[0].tolist()


def test_columns_keep_their_kind_and_text_stays_text(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text = '"); stop("ran é'
    frame = pd.DataFrame(
        {
            "an id": [1, 2],
            "text": [text, None],
            "grade": pd.Categorical(["low", None], ["low", "high"], ordered=True),
            "flag": [True, False],
            "large": [2**40, 1],
            "day": pd.to_datetime(["2020-02-03", None]),
            "empty": [None, None],
        }
    )
    code = """
    stopifnot(identical(frame[["an id"]], 1:2), is.na(frame$text[2]), frame$grade[1] < "high", is.na(frame$grade[2]),
              identical(frame$flag, c(TRUE, FALSE)), frame$large[1] == 2^40, format(frame$day[1]) == "2020-02-03",
              is.na(frame$empty))
    writeLines(frame$text[1], "text.txt", useBytes = TRUE)
    c(5, NA)
    """
    np.testing.assert_array_equal(Function(code)(frame, 2, 0), [5, np.nan])
    assert (tmp_path / "text.txt").read_text("utf-8").strip() == text


@pytest.mark.parametrize(
    ("code", "message"),
    [("library(absent)", "no package called"), ("function(", "unexpected end"), ("list(1)", "not a list")],
)
def test_r_s_own_message_is_given(code, message):
    with pytest.raises(ValueError, match=f"failed on all subjects. R stopped: .*{message}"):
        run(clusterer=Function(code))


def test_a_result_neither_holds_code_nor_can_ask_for_it(tmp_path):
    ds = run(clusterer=Function(LEVEL + "high"))
    assert "tapply" not in json.dumps(ds.attrs, default=str)
    with pytest.raises(ValueError, match="Pass the same function"):
        ds.longstab.extend(1)
    assert ds.longstab.extend(1, clusterer=Function(LEVEL + "high")).sizes["replicate"] == 5
