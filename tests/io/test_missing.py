"""What stands for a missing value in a file."""

import subprocess

import numpy as np
import pandas as pd
import pytest
from optional import require, require_program

from longstab.io import read
from longstab.panel import make_panel

NAMES = {"id": "id", "time": "day", "y": "y"}
WRITERS = {
    "csv": ("pandas", lambda _, frame, path: frame.to_csv(path, index=False)),
    "xlsx": ("openpyxl", lambda _, frame, path: frame.to_excel(path, index=False)),
    "parquet": ("pyarrow", lambda _, frame, path: frame.to_parquet(path)),
    "dta": ("pandas", lambda _, frame, path: frame.to_stata(path, write_index=False)),
    "sav": ("pyreadstat", lambda library, frame, path: library.write_sav(frame, str(path))),
    "xpt": ("pyreadstat", lambda library, frame, path: library.write_xport(frame, str(path))),
}


@pytest.fixture(params=WRITERS)
def saved(request, tmp_path):
    def save(frame):
        library, write = WRITERS[request.param]
        write(require(library), frame, path := tmp_path / f"data.{request.param}")
        return path

    return save


@pytest.fixture
def text(tmp_path):
    def save(content):
        (path := tmp_path / "data.txt").write_text(content, encoding="utf-8")
        return path

    return save


@pytest.mark.parametrize("code", [-99, "-99", "-99.0", "-99,0", np.float32(-99)])
@pytest.mark.parametrize("cell", ["-99", "-99,0", "-99.00", "−99", "(99)", "-9,9E+01", "-99,000"])
def test_a_code_matches_every_spelling(text, cell, code):
    frame = read(text(f"id;day;y\n1;0;2,5\n1;1;{cell}\n"), **NAMES, na_values=[code])
    np.testing.assert_array_equal(frame["y"], [2.5, np.nan])


def test_thousands_are_no_code(text):
    assert read(text("id;day;y\n1;0;2,5\n1;1;99.000\n"), **NAMES, na_values=[99])["y"].tolist() == [2.5, 99000]


def test_a_code_among_dates(text):
    frame = read(text("id,day,y\n1,2024-01-02,1\n1,999.0,2\n"), **NAMES, na_values=[999])
    assert frame["day"].tolist() == [pd.Timestamp("2024-01-02"), pd.NaT]


@pytest.mark.parametrize("names", [{**NAMES, "columns": ["age", "sex"]}, {"id": "id"}], ids=["named", "unnamed"])
def test_codes_and_blanks_in_every_format_and_column(saved, names):
    table = {
        "id": [1, 2, 3, 4],
        "day": [0, -99, 1, 2],
        "y": np.float32([99.9, 1.5, 2, -99]),
        "age": [30, 40, -99, 50],
        "sex": ["-99", "", "lost", "f"],
    }
    frame = read(saved(pd.DataFrame(table)), **names, na_values=[-99, 99.9, "lost"])
    missing = {name: np.flatnonzero(values.isna()).tolist() for name, values in frame.items()}
    assert missing == {"id": [], "day": [1], "y": [0, 3], "age": [2], "sex": [0, 1, 2]}


def test_empty_text_is_missing_undeclared(saved):
    frame = read(saved(pd.DataFrame({"id": ["a", "", "b"], "sex": ["", "f", " "], "y": 1})), id="id")
    assert frame[["id", "sex"]].isna().to_numpy().tolist() == [[False, True], [True, False], [False, True]]


def test_subject_9_and_week_9_are_no_codes(saved):
    steps = np.arange(1, 10)
    frame = read(saved(pd.DataFrame({"id": steps, "day": steps, "y": steps})), **NAMES, na_values=[9])
    assert frame.count().to_dict() == {"id": 9, "day": 9, "y": 8}


def test_spss_codes_that_haven_kept(tmp_path):
    require("rdata")
    script = """
    spss <- function(x, ...) structure(x, ..., class = c("haven_labelled_spss", "haven_labelled", "vctrs_vctr"))
    d <- data.frame(id = 1:4)
    d$listed <- spss(c(1, -9, -8, NA), na_values = c(-9, -8), labels = c(refused = -9))
    d$ranged <- spss(c(97L, 1L, 99L, -1L), na_range = c(97, Inf), na_values = -1L)
    d$text <- spss(c("a", "X", "b", "c"), na_values = "X")
    saveRDS(d, "haven.rds")
    """
    subprocess.run([require_program("Rscript"), "-e", script], cwd=tmp_path, check=True)
    kept = {name: values.dropna().tolist() for name, values in read(tmp_path / "haven.rds").items()}
    assert kept == {"id": [1, 2, 3, 4], "listed": [1], "ranged": [1], "text": ["a", "b", "c"]}


def test_a_declaration_reaches_the_analysis(text):
    path = text("id,day,y\n" + "".join(f"{i},0,{-99 if i < 3 else i}\n" for i in range(30)))
    with pytest.raises(ValueError, match="-99 in 3 of"):
        make_panel(read(path, **NAMES), **NAMES)
    assert make_panel(read(path, **NAMES, na_values=[]).query("id < 20"), **NAMES).n_subjects == 20
    frame = read(path, **NAMES, na_values=[-99])
    assert make_panel(frame, **NAMES).schema.na_values == (-99,)
    # Subject 3 now has a real -99.
    assert make_panel(frame.assign(y=frame["y"] - 102), **NAMES).n_subjects == 27
