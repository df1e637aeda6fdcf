import gzip
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from optional import require, require_program
from pandas.testing import assert_frame_equal

from longstab.io import read
from longstab.panel import make_panel

NAMES = {"id": "id", "time": "day", "y": "y"}
TEXT = "id,day,y\n1,0,1234.5\n1,2,-2.25\n2,0,\n2,1500,7\n10,0,0.125\n"
CLEAN = pd.DataFrame({"id": [1, 1, 2, 2, 10], "day": [0, 2, 0, 1500, 0], "y": [1234.5, -2.25, np.nan, 7, 0.125]})
EUROPEAN = TEXT.replace(",", ";").replace(".", ",")


@pytest.fixture
def parse(tmp_path):
    def parse(text, **options):
        path = tmp_path / "data.CSV"
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return read(path, **options)

    return parse


def column(name, *cells, sep=";"):
    """A file in which one column holds these cells."""
    rows = [{"id": "1", "day": "0", "y": "1", name: cell} for cell in cells]
    return "\n".join(sep.join(row) for row in [["id", "day", "y"], *(row.values() for row in rows)])


SPELLINGS = {
    "plain": TEXT,
    "byte-order mark": "\ufeff" + TEXT,
    "Windows line ends": TEXT.replace("\n", "\r\n"),
    "Mac line ends": TEXT.replace("\n", "\r"),
    "tabs": TEXT.replace(",", "\t"),
    "bars": TEXT.replace(",", "|"),
    "spaces": TEXT.replace(",\n", ",NA\n").replace(",", "   "),
    "padding": TEXT.replace(",", " , "),
    "quotes": re.sub(r"[^,\n]+", r'"\g<0>"', TEXT),
    "trailing separator": TEXT.replace("\n", ",\n"),
    "empty first column": re.sub(r"(?m)^(?=.)", ",", TEXT),
    "empty rows": TEXT.replace("\n", "\n\n , ,\n  \n"),
    "title": "Trial 7; weights, by day\n\n" + TEXT,
    "padded title": "Trial 7,,\nExported,2024-01-02,\n,,\n" + TEXT,
    "separator line": "sep=;\n" + EUROPEAN,
    "group names": "who,measured,\n" + TEXT,
    "decimal commas": EUROPEAN,
    "quoted decimal commas": re.sub(r"-?\d+\.\d+", lambda match: f'"{match[0].replace(".", ",")}"', TEXT),
    "thousands commas": TEXT.replace("1234.5", '"1,234.5"').replace("1500", '"1,500"'),
    "thousands points": EUROPEAN.replace("1234", "1.234").replace("1500", "1.500"),
    "thousands spaces": EUROPEAN.replace("1234", "1\xa0234").replace("1500", "1 500"),
    "typographic minus": TEXT.replace("-", "−"),
    "accountants' minus": TEXT.replace("-2.25", "(2.25)"),
    "trailing minus": TEXT.replace("-2.25", "2.25-"),
    "full-width digits": TEXT.replace("0.125", "０．１２５"),
    "exponents": TEXT.replace("1234.5", "1.2345E+03"),
    **{f"missing as {na}": TEXT.replace(",\n", f",{na}\n") for na in ["NA", ".", "n/a", "#N/A", "NaN", "NULL"]},
}


@pytest.mark.parametrize("names", [NAMES, {}], ids=["named", "unnamed"])
@pytest.mark.parametrize("kind", SPELLINGS)
def test_spellings_give_the_clean_frame(parse, kind, names):
    assert_frame_equal(parse(SPELLINGS[kind], **names), CLEAN)


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        (TEXT.replace("y\n", "y\n,days,(g)\n"), "row of units"),
        (TEXT + "Total,1502,1239.375\n", "row of totals"),
        (TEXT + "\nSource: the farm\n", "note below the table"),
        (TEXT.replace("2,0,", "id,day,y\n2,0,"), "repeated header"),
    ],
)
def test_rows_without_data_are_counted(parse, text, reason):
    frame = parse(text, **NAMES)
    assert_frame_equal(frame, CLEAN)
    assert make_panel(frame, **NAMES).unused_rows == {"missing outcome": 1, reason: 1}


def test_a_subject_called_total_stays(parse):
    assert parse(column("id", "a", "Total", "Total"), **NAMES)["id"].tolist() == ["a", "Total", "Total"]


def test_names_match_loosely(parse):
    frame = parse("ID ,Day, Body Weight,Site\n1,0,2,a\n", id="id", time="day", y="body_weight", columns="site")
    assert list(frame) == ["id", "day", "body_weight", "site"]
    assert parse("id,T,t\n1,5,0\n", id="id", time="t", y="T").iloc[0].tolist() == [1, 5, 0]


def test_wide_files(parse):
    assert make_panel(parse("id,0,2\na,1,2\nb,3,4\n", id="id"), id="id").outcomes[0].time.tolist() == [0, 2, 0, 2]
    with pytest.raises(ValueError, match="`decimal`"):
        parse("id;0;2\na;987;1.234\n", id="id")


@pytest.mark.parametrize("names", [NAMES, {}], ids=["named", "unnamed"])
@pytest.mark.parametrize("header", ['"id" "day" "y"', '"" "id" "day" "y"'])
@pytest.mark.parametrize("sep", " ,\t")
def test_row_names_do_not_shift_the_columns(parse, header, sep, names):
    frame = parse(f'{header}\n"1" 7 0 1.5\n"2" 7 2 2.5\n'.replace(" ", sep), **names)
    assert frame[["id", "day", "y"]].to_numpy().tolist() == [[7, 0, 1.5], [7, 2, 2.5]]


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["007", "07", "7"], ["007", "07", "7"]),
        (["1.1", "1.10"], ["1.1", "1.10"]),
        (["1E2", "100"], ["1E2", "100"]),
        (["1.0", "2.0", "1.2e+1"], [1, 2, 12]),
        ([str(2**62), str(2**62 + 1)], [2**62, 2**62 + 1]),
        (["NA", "ZA", "BW"], ["NA", "ZA", "BW"]),
        (["Zoë 1", " Zoe\u0308\xa01 "], ["Zoë 1", "Zoë 1"]),
    ],
)
def test_ids(parse, cells, expected):
    assert parse(column("id", *cells), **NAMES)["id"].tolist() == expected


def test_ids_keep_their_digits_unnamed_or_with_gaps(parse):
    assert parse(column("id", "007", "7"))["id"].tolist() == ["007", "7"]
    assert parse(column("id", str(2**62 + 1), ""))["id"][0] == 2**62 + 1


@pytest.mark.parametrize(
    ("cells", "options"),
    [
        (["2024-02-01", "2024-02-13"], {}),
        (["2024/2/1", "2024/2/13"], {}),
        (["01/02/2024", "13/02/2024"], {}),
        (["2/1/24", "2/13/24"], {}),
        (["1.2.2024 00:00", "13.2.2024 0:00"], {}),
        (["2/1/2024 12:00 AM", "2/13/2024 12:00 AM"], {}),
        (["01-02-24", "13-02-24"], {"dayfirst": True}),
        (["01FEB2024", "13FEB2024"], {}),
        (["1-Feb-24", "13-Feb-24"], {}),
        (["February 1, 2024", "13 Feb 2024"], {}),
    ],
)
def test_dates(parse, cells, options):
    found = parse(column("day", *cells, "NA"), **NAMES, **options)["day"]
    assert found.tolist() == [pd.Timestamp("2024-02-01"), pd.Timestamp("2024-02-13"), pd.NaT]


def test_durations(parse):
    found = parse(column("day", "0 days", "1 days 12:00:00", "36:00:00"), **NAMES)["day"]
    assert (found / pd.Timedelta(days=1)).tolist() == [0, 1.5, 1.5]


def test_options_settle_what_is_ambiguous(parse):
    assert parse(column("day", "01/02/2024"), dayfirst=True)["day"][0].month == 2
    assert parse(column("day", "01/02/2024"), dayfirst=False)["day"][0].month == 1
    assert parse(column("y", "1,234"), decimal=",")["y"][0] == 1.234
    assert parse(column("y", "1,234"), decimal=".")["y"][0] == 1234
    assert parse(column("y", "-99", "lost", "3"), na_values=["-99", "lost"])["y"].count() == 1
    assert parse(column("id", "Zoë").encode("cp1252"), encoding="cp1252")["id"][0] == "Zoë"
    assert_frame_equal(parse(TEXT.replace(",", "\t").encode("utf-16"), encoding="utf-16"), CLEAN)
    assert_frame_equal(parse(TEXT.replace(",", ":"), sep=":"), CLEAN)


def test_an_unused_column_cannot_refuse_a_file(parse):
    assert parse("id,day,y,born\n1,0,2,01/02/2024\n", **NAMES)["born"][0] == "01/02/2024"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (column("y", "987", "1,234"), r"'1,234' \(row 3\), which may be 1.234 or 1234.*`decimal`"),
        (column("y", "987", "1.234"), "may be 1.234 or 1234"),
        (column("y", "987", "1.234", sep="\t"), "may be 1.234 or 1234"),
        (column("y", '"1,234"', sep=","), "may be 1.234 or 1234"),
        (column("y", "2,5", *(f"1.{i}" for i in range(100, 130))), "may be 1.100 or 1100"),
        (column("y", "1.5", "2.5", "3,5"), r"'3,5' \(row 4\), with a decimal comma"),
        (column("y", "1", "2,5", sep=","), "Row 3 has more cells"),
        (column("y", *["1"] * 300, "2,5,5", sep=","), "Row 302 .* more cells"),
        (column("y", "1", "", sep=" "), "Row 3 has too few cells"),
        (column("y", "1", '"2'), "Row 3 .* never closed"),
        (column("y", "1", "#DIV/0!"), r"'#DIV/0!' \(row 3\), which is text"),
        (column("y", "<5", "1"), r"'<5' \(row 2\), which is text"),
        (column("day", "1", "late"), "'late'"),
        (column("day", "01/02/2024", "03/04/2024"), "`dayfirst`"),
        (column("day", "24-01-02", "24-01-13"), "Use one order|`dayfirst`"),
        (column("day", "13/02/2024", "02/14/2024"), "Use one order"),
        (column("day", "13/02/2024", "31/02/2024"), "'31/02/2024' .* no valid time"),
        (column("day", "2024-01-02", "03/04/2024"), "no valid time"),
        (column("day", "13/02/68", "13/02/70"), "century"),
        (column("id", "1.23457E+15"), "has rounded"),
        (column("id", "1", "#REF!"), "not an id"),
        ("id,days,y\n1,2,3\n", "no column 'day' .* Did you mean 'days'"),
        ("id,day,y,y\n1,2,3,4\n", "could be any of"),
        ("1,0,42\n1,2,51\n", "No header"),
        ("id,day,y\n", "no rows of data"),
        (",,\n,,\n", "only empty cells"),
        ("", "is empty"),
        (column("id", "Zoë").encode("cp1252"), "`encoding`"),
        (TEXT.encode("utf-16-le"), "`encoding`"),
    ],
)
def test_refusals_name_the_cause(parse, text, message):
    with pytest.raises(ValueError, match=message):
        parse(text, **NAMES)


@given(st.lists(st.integers(-(10**9), 10**9), min_size=1, max_size=6), st.integers(0, 4), st.booleans(), st.booleans())
def test_a_number_is_read_right_or_refused(tmp_path_factory, integers, digits, grouped, european):
    values = [integer / 10**digits for integer in integers]
    cells = [f"{value:{',' * grouped}.{digits}f}" for value in values]
    path = tmp_path_factory.mktemp("numbers") / "data.csv"
    path.write_text(column("y", *(cell.translate(str.maketrans(".,", ",.")) if european else cell for cell in cells)))
    assert read(path, **NAMES, decimal="," if european else ".")["y"].tolist() == values
    try:
        found = read(path, **NAMES)["y"].tolist()
    except ValueError as error:
        found = values if "`decimal`" in str(error) else error
    assert found == values


@pytest.mark.parametrize("name", ["chickweight", "pbcseq"])
def test_bundled_files_match_pandas(tmp_path, name):
    path = Path(__file__).parents[2] / "data" / f"{name}.csv"
    expected = pd.read_csv(path)
    assert_frame_equal(read(path), expected, rtol=1e-12, atol=0)
    expected.to_csv(tmp_path / "saved.csv", sep=";", decimal=",", index=False, encoding="utf-8-sig", na_rep=".")
    assert_frame_equal(read(tmp_path / "saved.csv"), expected, check_dtype=False, check_exact=True)


WRITERS = {
    "csv.gz": ("gzip", lambda _, frame, path: path.write_bytes(gzip.compress(frame.to_csv(index=False).encode()))),
    "xlsx": ("openpyxl", lambda _, frame, path: frame.to_excel(path, index=False, startrow=2, startcol=1)),
    "parquet": ("pyarrow", lambda _, frame, path: frame.set_index("ID").to_parquet(path)),
    "feather": ("pyarrow", lambda _, frame, path: frame.to_feather(path)),
    "dta": ("pandas", lambda _, frame, path: frame.to_stata(path, write_index=False)),
    "sav": ("pyreadstat", lambda library, frame, path: library.write_sav(frame, str(path))),
    "xpt": ("pyreadstat", lambda library, frame, path: library.write_xport(frame, str(path))),
}


def assert_same_panel(frame, clean):
    found, expected = make_panel(frame, **NAMES), make_panel(clean, **NAMES)
    assert found.ids.tolist() == expected.ids.tolist()
    for name in ["offsets", "time", "y"]:
        assert getattr(found.outcomes[0], name).tolist() == getattr(expected.outcomes[0], name).tolist()
    assert found.schema.time_kind == expected.schema.time_kind


DATED = CLEAN.assign(id=["01", "01", "1", "1", "001"], day=pd.Timestamp("2020-01-01") + pd.to_timedelta(CLEAN.day, "D"))


@pytest.mark.parametrize("clean", [CLEAN, DATED], ids=["numbers", "dates"])
@pytest.mark.parametrize("suffix", WRITERS)
def test_formats(tmp_path, suffix, clean):
    library, write = WRITERS[suffix]
    write(require(library), clean.rename(columns=str.upper), tmp_path / f"data.{suffix}")
    assert_same_panel(read(tmp_path / f"data.{suffix}", **NAMES), clean)


def test_value_labels_do_not_replace_times(tmp_path):
    CLEAN.to_stata(tmp_path / "data.dta", value_labels={"day": {0: "start", 2: "soon", 1500: "late"}})
    assert_same_panel(read(tmp_path / "data.dta", **NAMES), CLEAN)


def test_files_written_by_r(tmp_path):
    require("rdata")
    script = """
    d <- data.frame(id = c(1L, 1L, 2L, 2L, 10L), day = c(0, 2, 0, 1500, 0), y = c(1234.5, -2.25, NA, 7, 0.125))
    other <- data.frame(x = 1); save(other, d, file = "both.RData"); saveRDS(1:3, "vector.rds")
    saveRDS(structure(d, class = c("tbl_df", "tbl", "data.frame")), "tibble.rds"); saveRDS(ChickWeight, "chicks.rds")
    d$id <- factor(c("01", "01", "1", "1", "001")); d$day <- as.Date("2020-01-01") + d$day; saveRDS(d, "dates.rds")
    d$day <- as.POSIXct(d$day); saveRDS(d, "times.rds")
    d$day <- difftime(d$day, min(d$day), units = "hours"); saveRDS(d, "durations.rds")
    """
    subprocess.run([require_program("Rscript"), "-e", script], cwd=tmp_path, check=True)
    durations = DATED.assign(day=pd.to_timedelta(CLEAN.day, "D"))
    files = {"both.RData": CLEAN, "tibble.rds": CLEAN, "dates.rds": DATED, "times.rds": DATED}
    for name, clean in {**files, "durations.rds": durations}.items():
        assert_same_panel(read(tmp_path / name, **NAMES), clean)
    assert read(tmp_path / "chicks.rds").shape == (578, 4)
    with pytest.raises(ValueError, match="holds no table"):
        read(tmp_path / "vector.rds")


def test_workbooks(tmp_path):
    require("openpyxl")
    path = tmp_path / "book.xlsx"
    with pd.ExcelWriter(path) as book:
        pd.DataFrame({"Read me": ["Weights in grams"]}).to_excel(book, sheet_name="notes", index=False)
        CLEAN.to_excel(book, sheet_name="2023", index=False)
        pd.DataFrame({"id": 1, "week": [0, 1], "y": [1.234, "2,5"]}).to_excel(book, sheet_name="2024", index=False)
    assert_frame_equal(read(path, **NAMES), CLEAN)
    assert read(path, y="y", sheet="2024")["y"].tolist() == [1.234, 2.5]
    with pytest.raises(ValueError, match="any of '2023', '2024'"):
        read(path, id="id", y="y")
    with pytest.raises(ValueError, match="no sheet 'data'"):
        read(path, sheet="data")


@pytest.mark.parametrize("suffix", [*WRITERS, "sas7bdat", "rds"])
def test_damaged_files(tmp_path, suffix):
    require({"sas7bdat": "pyreadstat", "rds": "rdata"}.get(suffix) or WRITERS[suffix][0])
    (tmp_path / f"data.{suffix}").write_text(TEXT)
    with pytest.raises(ValueError, match="file is whole"):
        read(tmp_path / f"data.{suffix}")


@pytest.mark.parametrize(("suffix", "library", "extra"), [("sav", "pyreadstat", "spss"), ("rds", "rdata", "rds")])
def test_a_missing_library_names_its_extra(tmp_path, monkeypatch, suffix, library, extra):
    monkeypatch.setitem(sys.modules, library, None)
    (tmp_path / f"data.{suffix}").touch()
    with pytest.raises(ImportError, match=rf"longstab\[{extra}\]"):
        read(tmp_path / f"data.{suffix}")


def test_a_header_may_leave_several_names_blank(parse):
    rows = "1,2.5,3,7,8,a\n2,4.5,5,9,6,b\n3,1.5,2,4,4,a\n"
    found = parse("id,y1,y2,,,arm\n" + rows)
    assert list(found) == ["id", "y1", "y2", "Unnamed: 3", "Unnamed: 4", "arm"]
    assert found.y1.tolist() == [2.5, 4.5, 1.5]
    headed = parse("who,first,second,,,how\nid,y1,y2,y3,y4,arm\n" + rows)
    assert list(headed) == ["id", "y1", "y2", "y3", "y4", "arm"]


def test_r_frames_keep_their_row_names_and_odd_columns(tmp_path):
    require("rdata")
    script = """
    wide <- data.frame(y1 = c(3, 1, 2), y2 = 4:6)
    saveRDS(wide[c(2, 3, 1), ], "sorted.rds")
    rownames(wide) <- c("c", "a", "b"); saveRDS(wide, "named.rds")
    day <- as.Date("2024-01-01") + c(0, Inf, -Inf)
    odd <- data.frame(level = addNA(factor(c("no", NA, "yes"))), none = factor(NA), day, moment = as.POSIXct(day))
    odd$wait <- day - day[1]; odd$grade <- addNA(ordered(c(2, NA, 1))); saveRDS(odd, "odd.rds")
    """
    subprocess.run([require_program("Rscript"), "-e", script], cwd=tmp_path, check=True)
    for name, first_values in {"sorted.rds": {1: 3, 2: 1, 3: 2}, "named.rds": {"a": 1, "b": 2, "c": 3}}.items():
        panel = make_panel(read(tmp_path / name))
        assert dict(zip(panel.ids, panel.outcomes[0].y[::2], strict=True)) == first_values
    odd = read(tmp_path / "odd.rds")
    assert odd.count().to_dict() == {"level": 2, "none": 0, "day": 1, "moment": 1, "wait": 1, "grade": 2}
    assert odd.level.dropna().tolist() == ["no", "yes"]
