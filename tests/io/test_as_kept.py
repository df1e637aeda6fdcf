"""Files without a header, with runs of columns, with durations, and with more in them than the table."""

import datetime
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from optional import require, require_program

from longstab.io import read
from longstab.panel import make_panel

NAMES = {"id": "id", "time": "day", "y": "y"}
HOURS = pd.to_timedelta([0, 12, 36, 240.5], "h")


@pytest.fixture
def parse(tmp_path):
    def parse(text, **options):
        (tmp_path / "data.dat").write_text(text, encoding="utf-8")
        return read(tmp_path / "data.dat", **options)

    return parse


@pytest.mark.parametrize(
    ("cells", "years"),
    [
        (["15-Jun-69", "15-Jun-75", "15-Jun-78"], [1969, 1975, 1978]),
        (["15JUN75", "15JUN99", "15JUN03"], [1975, 1999, 2003]),
        (["Jun 15, 75", "15 June 76 9:30", "Tuesday, June 15, 1976"], [1975, 1976, 1976]),
        (["15/6/69", "15/6/75"], [1969, 1975]),
    ],
)
def test_two_digit_years(parse, cells, years):
    found = parse("id;day;y\n" + "".join(f"1;{cell};2\n" for cell in cells), **NAMES)["day"]
    assert [(date.year, date.month, date.day) for date in found] == [(year, 6, 15) for year in years]


@pytest.mark.parametrize("cells", [("15-Jun-65", "15-Jun-75"), ("15/6/40", "15/6/70")])
def test_an_unclear_century_is_refused(parse, cells):
    with pytest.raises(ValueError, match="century is unclear"):
        parse("id;day;y\n" + "".join(f"1;{cell};2\n" for cell in cells), **NAMES)


@pytest.mark.parametrize(
    ("kind", "format"), [("sav", "TIME8"), ("sav", "DTIME14"), ("xport", "TIME8"), ("xport", "HHMM")]
)
def test_spss_and_sas_durations(tmp_path, kind, format):
    path = tmp_path / ("data.sav" if kind == "sav" else "data.xpt")
    frame = pd.DataFrame({"id": 1, "day": [*HOURS.total_seconds(), np.nan], "y": 2})
    getattr(require("pyreadstat"), f"write_{kind}")(frame, str(path), variable_format={"day": format})
    assert read(path, **NAMES)["day"].tolist() == [*HOURS, pd.NaT]


def test_durations_in_a_workbook(tmp_path):
    book = require("openpyxl").Workbook()
    book.active.append(["id", "day", "y"])
    for row, duration in enumerate(HOURS, start=2):
        book.active.append([1, duration / datetime.timedelta(days=1), 2])
        book.active.cell(row, 2).number_format = "[h]:mm"
    book.save(tmp_path / "data.xlsx")
    assert read(tmp_path / "data.xlsx", **NAMES)["day"].tolist() == list(HOURS)


def test_an_excel_97_workbook():
    """xlwt wrote it: a title, a blank row, and the table, with `day` formatted as [h]:mm."""
    require("python_calamine")
    frame = read(Path(__file__).with_name("excel_97.xls"), **NAMES)
    assert frame["id"].tolist() == [1, 1, 2, 2]
    assert frame["day"].tolist() == list(HOURS)
    assert frame["seen"].tolist() == list(pd.date_range("2001-02-03", periods=4))
    np.testing.assert_array_equal(frame["y"], [1.234, np.nan, -2, 7])


def test_the_encoding_of_a_transport_file(tmp_path):
    path = tmp_path / "data.xpt"
    require("pyreadstat").write_xport(pd.DataFrame({"id": ["Zo#s"], "y": [1.0]}), str(path))
    path.write_bytes(path.read_bytes().replace(b"Zo#s", "Zoës".encode("cp1252")))
    assert read(path, encoding="cp1252")["id"].tolist() == ["Zoës"]
    with pytest.raises(ValueError, match="option `encoding`"):
        read(path)
    with pytest.raises(ValueError, match="Try another encoding, such as cp1252"):
        read(path, encoding="utf-8")


@pytest.mark.parametrize(
    "rows",
    [
        "1 12 5 7\n2 3 4 4\n3 9 0 1\n",
        "1 2 5 7\n2 3 4 4\n3 9 0 1\n",
        "1 2 . 7\n2 3 4 4\n3 9 0 1\n",
        "S1 2 5 7\nS2 3 4 4\nS3 9 0 1\n",
        "ann 12 5 7\nbob 3 4 4\ncy 9 0 1\n",
        "1 f 5 7\n2 m 4 4\n3 f 0 1\n",
    ],
)
def test_a_first_subject_is_no_header(parse, rows):
    for named in {}, {"id": rows.split()[0]}:
        with pytest.raises(ValueError, match=r"No header was found.*`names`"):
            parse(rows, **named)
    frame = parse(rows, names=["id", "a", "b", "c"], id="id")
    assert frame["c"].tolist() == [7, 4, 1]


@pytest.mark.parametrize(
    ("header", "named"),
    [
        ("name,0,2,12", {"id": "name"}),
        ("name,0,12,2", {}),
        ("name,12,2,0", {}),
        ("name,2,12,0", {"y": "2:0"}),
        ("name,０,2,12", {}),
        (",0,2,12", {}),
        ("0,1,2,3", {"id": "0"}),
    ],
)
def test_headers_of_numbers(parse, header, named):
    assert len(parse(f"{header}\nann,1,2,3\nbob,4,5,6\n", **named)) == 2


def test_a_file_for_mplus(parse):
    rows = "   1    2.500      *  -999.000 \n   2    3.250  4.125     5.000 \n  10  -999.00  1.500     2.000 \n"
    frame = parse(rows, names=["id", "y0", "y1", "y2"], id="id", y="y0-y2", na_values=["*", -999])
    panel = make_panel(frame, id="id", y="y0-y2")
    assert panel.ids.tolist() == [1, 2, 10]
    assert panel.outcomes[0].time.tolist() == [0, 0, 1, 2, 1, 2]
    assert panel.outcomes[0].y.tolist() == [2.5, 3.25, 4.125, 5, 1.5, 2]


def test_names_keep_their_places_beside_an_empty_column(parse):
    assert parse("1,,5,\n2,,6,\n", names=["id", "y0", "y1", "y2"]).count().tolist() == [2, 0, 2, 0]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("1,2,3,4\n2,3,4,5\n", "has 4 columns, but `names` has 3"),
        ("1,2\n2,3\n", "has 2 columns, but `names` has 3"),
        ("id,0,6\n1,2,3\n2,3,4\n", "is a header or a title"),
        ("1,2,3\n2,x,4\n", r"'x' \(row 2\)"),
    ],
)
def test_names_must_fit_the_file(parse, text, message):
    with pytest.raises(ValueError, match=message):
        parse(text, names=["id", "a", "b"], y=["a", "b"])


@pytest.mark.parametrize("run", ["1960:1963", "1960-1963", "1960..1963"])
def test_a_run_of_columns(parse, run):
    text = "Source,Bank,\n\nCountry,Code,1959,1960,1961,1963,Note,\nAruba,ABW,0,1,,3,x,\nChad,TCD,0,4,5,6,y,\n"
    curves = make_panel(parse(text, id="code", y=run), id="code", y=run).outcomes[0]
    assert (curves.time.tolist(), curves.y.tolist()) == ([1960, 1963, 1960, 1961, 1963], [1, 3, 4, 5, 6])


def test_a_run_matches_loosely_and_a_name_is_no_run(parse):
    assert list(parse("id,BMI0,BMI1,BMI2\n1,2,3,4\n", y="bmi0:bmi2")) == ["id", "bmi0", "BMI1", "bmi2"]
    assert parse("a,x,b,a-b\n1,text,3,4\n", y="a-b")["x"].tolist() == ["text"]


def test_dayfirst_reaches_the_column_labels(parse):
    text = "id,1/2/20,1/3/20\na,1,2\nb,3,4\n"
    with pytest.raises(ValueError, match="`dayfirst`"):
        make_panel(parse(text, id="id"), id="id")
    for dayfirst, days in (True, 29), (False, 1):
        assert make_panel(parse(text, id="id", dayfirst=dayfirst), id="id").outcomes[0].time.max() == days


@pytest.fixture(scope="module")
def from_r(tmp_path_factory):
    require("rdata")
    script = """
    m <- matrix(c(1:5, NA), 2); saveRDS(m, "bare.rds")
    dimnames(m) <- list(child = c("b", "a"), age = c(0, 2, 10)); saveRDS(m, "named.rds")
    d <- data.frame(id = c(1, 1, 2), day = c(0, 1, 0), y = c(2, 4, 6))
    d$z <- scale(d$y); d$basis <- poly(d$y, 2)
    d$s <- structure(cbind(time = c(5, 5, 7), status = c(1, 1, 0)), type = "right", class = "Surv")
    d$extras <- list(stats::sd, ecdf(1:2), function(x) x); d$series <- ts(3:1, start = 2000)
    d$when <- as.POSIXlt(as.Date("2020-01-01") + 0:2); d$words <- matrix(letters[1:6], 3)
    attr(d, "model") <- y ~ day
    plain <- function(x, ...) x + 1; compiled <- compiler::cmpfun(plain)
    typed <- eval(parse(text = "function(x) for (i in x) print(i)", keep.source = TRUE))
    fit <- lm(y ~ day, d); counts <- table(d$id, d$day); place <- new.env(); place$self <- place
    save.image("workspace.RData")
    """
    folder = tmp_path_factory.mktemp("r")
    subprocess.run([require_program("Rscript"), "-e", script], cwd=folder, check=True)
    return folder


def test_an_r_matrix_is_a_wide_frame(from_r):
    bare, named = (make_panel(read(from_r / name)) for name in ("bare.rds", "named.rds"))
    assert (bare.outcomes[0].time.tolist(), bare.outcomes[0].y.tolist()) == ([1, 2, 3, 1, 2], [1, 3, 5, 2, 4])
    assert named.ids.tolist() == ["a", "b"]
    assert (named.outcomes[0].time.tolist(), named.outcomes[0].y.tolist()) == ([0, 2, 0, 2, 10], [2, 4, 1, 3, 5])
    assert read(from_r / "workspace.RData", sheet="m").shape == (2, 3)


def test_a_workspace_with_models_functions_and_matrix_columns(from_r):
    frame = read(from_r / "workspace.RData", **NAMES)
    expected = {"y": [2, 4, 6], "z": [-1, 0, 1], "s.time": [5, 5, 7], "s.status": [1, 1, 0], "series": [3, 2, 1]}
    assert frame[list(expected)].to_dict("list") == expected
