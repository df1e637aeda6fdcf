import base64
import csv
import gzip
import html
import json
import os
import re
import threading
import uuid
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from xml.etree import ElementTree

import matplotlib as mpl
import numpy as np
import pandas as pd
import pytest
from made_up import made_up_run
from matplotlib.figure import Figure
from optional import require, require_program

import longstab
from longstab.plotting.canvas import SMALL
from longstab.report import contents, images, subjects, write_figures
from longstab.report.figures import Plot
from longstab.report.material import gather
from longstab.results import build, write_subjects
from longstab.specs import Record

OUTSIDE = Record("outside", {}, "a clusterer that no result can build again")
AWKWARD = ["<b>x</b>", "$a_b$", "=1+1", "</script><script>alert(1)</script>", '"quoted", too', "患者一", "{{ 7 * 7 }}"]


@pytest.fixture(scope="module")
def ds():
    run = made_up_run(n=60, m=2, clusterer=OUTSIDE, ids=pd.Index([*AWKWARD, *(f"p{i}" for i in range(53))]))
    schema = replace(run.panel.schema, y=("<i>$y_1$</i>",))
    left_out = pd.Series("no observed outcome", ["<u>gone</u>"], object)
    panel = replace(run.panel, schema=schema, left_out=left_out)
    ds = build(replace(run, panel=panel, settings=replace(run.settings, schema=schema)))
    return ds.longstab.name_clusters(["<b>$low$</b>", "{{ high }}"])


@pytest.fixture(scope="module")
def page(ds, tmp_path_factory):
    return ds.longstab.report(tmp_path_factory.mktemp("report") / "report.html")


def section(text, name):
    return re.search(rf'<section id="{name}">(.*?)</section>', text, re.S)[1]


def cells(text):
    return json.loads(gzip.decompress(base64.b64decode(re.search('data-cells="(.*?)"', text)[1])))


@pytest.mark.slow
def test_the_summary_comes_first(ds, page):
    text = page.read_text("utf-8")
    sections = re.findall('<section id="(.*?)"', text)
    assert sections == ["finding", "clusters", "trust", "k", "subjects", "left-out", "methods", "checklist"]
    words = " ".join(html.unescape(re.sub("<.*?>", " ", text)).split())
    for line in ds.longstab.summary(details=True).splitlines():
        assert " ".join(re.sub(r"^(Finding|Fit|Trust|Doubt|Caution|Next): ", "", line).split()) in words


def test_a_fit_has_a_report_with_its_tables(tmp_path):
    chicks = longstab.datasets.chickweight()
    model = longstab.fit(chicks, id="chick", time="day", y="weight", k=2, clusterer="gmm", rng=0)
    baseline = model.longstab.table("baseline", data=chicks, variables=["diet"])
    text = model.longstab.report(tmp_path / "fit.html", baseline=baseline).read_text("utf-8")
    *_, parameters, last = re.findall('<table class="paper">(.*?)</table>', section(text, "clusters"), re.S)
    frame = model.longstab.table("parameters")
    printed = np.array(re.findall("<td.*?>(.*?)</td>", parameters)).reshape(frame.shape)
    assert "<table" not in section(text, "trust")
    estimates = [float(cell.replace("−", "-").replace(",", "")) for cell in printed[:, list(frame).index("estimate")]]
    np.testing.assert_array_equal(estimates, frame["estimate"])
    assert "diet" in last
    assert cells(text)[0] == model.longstab.subjects().index.astype(str).tolist()
    with pytest.raises(ValueError, match="baseline= takes the frame"):
        model.longstab.report(tmp_path / "fit.html", baseline=chicks)


def test_a_column_of_numbers_shares_its_decimals():
    frame = pd.DataFrame({"x": [1234.5, -0.25, np.nan, 0.000412, 3e-12], "n": [1, 2, 3, 4, 5000]})
    x, n = zip(*contents.table(frame, "").rows, strict=True)
    assert (x, n) == (("1,234.500", "−0.250", "", "0.000412", "3e−12"), ("1", "2", "3", "4", "5,000"))


def test_posteriors_of_0_and_1_keep_their_decimals():
    assert contents.table(pd.DataFrame({"posterior": [0.0, 1.0]}), "").rows == [("0.000",), ("1.000",)]


def test_odds_that_were_rounded_to_three_digits_gain_no_decimals():
    assert contents.table(pd.DataFrame({"odds": [96.861, 376_000, 2]}), "").rows == [
        ("96.861",),
        ("376,000",),
        ("2.000",),
    ]


@pytest.mark.slow
@pytest.mark.parametrize(("format", "start"), [("pdf", b"%PDF"), ("png", b"\x89PNG")])
def test_figures_are_written_as_files(tmp_path, format, start):
    model = longstab.fit(longstab.simulate.classes(n=30, rng=0), id="id", time="time", y="y", k=2, rng=0)
    (path,) = write_figures(model, tmp_path / "new" / "folder", format, subjects=False)
    assert (path.name, path.read_bytes()[:4]) == (f"classes.{format}", start)


def test_the_page_holds_every_subject_and_who_was_left_out(ds, page):
    text, frame = page.read_text("utf-8"), ds.longstab.subjects()
    ids, names, status, _, _, sampling, *_, label, frequency = cells(text)
    assert (ids, status) == (frame.index.tolist(), frame["status"].tolist())
    assert names == frame["label"].tolist()
    np.testing.assert_allclose(np.array(sampling, float), frame["sampling_variance"], atol=5e-4)
    np.testing.assert_array_equal(np.array(label, int), frame["label_bspline"].cat.codes)
    np.testing.assert_allclose(np.array(frequency, float), frame["frequency_bspline"], atol=5e-3)
    assert "0, <b>$low$</b>; 1, {{ high }}." in html.unescape(section(text, "subjects"))
    assert "no observed outcome:</strong> &lt;u&gt;gone&lt;/u&gt;" in section(text, "left-out")
    assert ds.longstab.methods() in html.unescape(section(text, "methods"))


def test_column_names_stay_text_in_the_figures(page):
    first = re.search(r"svg\+xml;base64,(.*?)\"", page.read_text("utf-8"))[1]
    assert "<i>$y_1$</i>" in list(ElementTree.fromstring(base64.b64decode(first)).itertext())


@pytest.mark.slow
def test_a_loaded_result_gives_the_same_page_in_any_style(ds, page, tmp_path):
    ds.longstab.save(tmp_path / "result.nc")
    with mpl.rc_context({"figure.facecolor": "black", "text.usetex": True}):
        again = longstab.load(tmp_path / "result.nc").longstab.report(tmp_path / "again.html")
    assert again.read_bytes() == page.read_bytes()


def test_reports_in_two_threads_leave_the_user_s_style_alone():
    """The second starts while the first draws, and ends after it."""
    first_draws, second_draws = threading.Event(), threading.Event()

    def draw():
        if not first_draws.is_set():
            first_draws.set()
            second_draws.wait(1)  # In vain, if reports take turns.
        else:
            second_draws.set()
            first.result()
        assert mpl.rcParams["font.size"] == mpl.rcParamsDefault["font.size"]
        return Figure(layout="constrained").subplots()

    with mpl.rc_context({"font.size": 31}), ThreadPoolExecutor(1) as pool:
        first = pool.submit(images.pictures, [Plot("", "", "", draw)])
        assert first_draws.wait(60)
        images.pictures([Plot("", "", "", draw)])
        assert (mpl.rcParams["font.size"], mpl.rcParams["svg.hashsalt"]) == (31, None)


@pytest.mark.slow
def test_a_report_on_50_000_subjects_with_long_ids_holds_all_in_under_5_mb(tmp_path):
    ids = pd.Index(sorted(str(uuid.uuid5(uuid.NAMESPACE_OID, str(i))) for i in range(50_000)))
    page = build(made_up_run(n=50_000, m=4, n_boot=20, clusterer=OUTSIDE, ids=ids)).longstab.report(
        tmp_path / "large.html"
    )
    assert page.stat().st_size < 5_000_000
    assert sorted(cells(page.read_text("utf-8"))[0]) == ids.tolist()


def test_a_table_past_its_limit_keeps_the_least_stable(ds, monkeypatch):
    monkeypatch.setattr(subjects, "MOST_BYTES", 800)
    short = subjects.subject_table(gather(ds, True, {}))
    assert len(short.packed) <= 800
    assert 0 < short.n_rows < 60
    assert cells(f'data-cells="{short.packed}"')[0] == ds.longstab.subjects().index[: short.n_rows].tolist()


def test_a_missing_folder_is_refused(ds, tmp_path):
    with pytest.raises(FileNotFoundError, match="no folder"):
        ds.longstab.report(tmp_path / "absent" / "report.html")


def test_no_cell_of_the_csv_starts_a_formula(ds, tmp_path):
    write_subjects(ds, tmp_path / "subjects.csv")
    with open(tmp_path / "subjects.csv", encoding="utf-8-sig", newline="") as file:
        rows = list(csv.reader(file))
    assert {"<b>x</b>", "$a_b$", "'=1+1"} <= {row[0] for row in rows}
    assert not any(cell.startswith(("=", "+", "@")) for row in rows for cell in row)


@pytest.fixture
def browser(monkeypatch):
    webdriver = require("selenium.webdriver")
    monkeypatch.setenv("SE_OFFLINE", "true")
    options = webdriver.ChromeOptions()
    options.binary_location = require_program("chromium")
    flags = ["headless", "disable-gpu", "disable-quic", "no-first-run", "disable-background-networking"]
    flags += ["disable-component-update", "disable-sync", *(["no-sandbox"] if os.geteuid() == 0 else [])]
    for flag in flags:
        options.add_argument(f"--{flag}")
    options.set_capability("goog:loggingPrefs", {"browser": "ALL", "performance": "ALL"})
    with webdriver.Chrome(options, webdriver.ChromeService(require_program("chromedriver"))) as driver:
        yield driver


@pytest.mark.slow
def test_the_table_sorts_and_searches_offline_without_errors(ds, page, browser):
    def find(selector):
        return browser.find_element("css selector", selector)

    def column(number):
        script = "return [...document.querySelectorAll(arguments[0])].map(cell => cell.textContent)"
        return browser.execute_script(script, f"#table td:nth-child({number})")

    def search(text):
        find("#search").clear()
        find("#search").send_keys(text)
        return column(1)

    browser.get_log("performance")
    browser.get(page.as_uri())
    require("selenium.webdriver.support.wait").WebDriverWait(browser, 20).until(lambda _: find("#tools").is_displayed())
    frame = ds.longstab.subjects()
    assert column(1) == frame.index[:25].tolist()
    find("#next").click()
    assert column(1) == frame.index[25:50].tolist()

    ascending = [f"{value:.3f}" for value in np.sort(frame["sampling_variance"])]
    for expected in ascending, ascending[::-1]:
        find("th[data-kind]:nth-child(6) button").click()
        assert column(6) == expected[:25]
    find("th[data-kind] button").click()
    assert search("P1") == ["p1", *(f"p{i}" for i in range(10, 20))]
    assert set(search("flipping")) == set(frame.index[frame["status"] == "flipping"])
    for id in AWKWARD:
        assert search(id) == [id]
    assert (search("nobody"), find("#count").text) == ([], "No subject matches")

    assert find("h1").text == "Clusters of <i>$y_1$</i> over time"
    assert browser.execute_script("return [document.querySelectorAll('b, i, u').length, document.scripts.length]") == [
        0,
        1,
    ]
    assert browser.execute_script("return [...document.images].map(image => image.naturalWidth > 0)") == [True] * 7
    assert browser.get_log("browser") == []
    events = [json.loads(entry["message"])["message"] for entry in browser.get_log("performance")]
    urls = {event["params"]["request"]["url"] for event in events if event["method"] == "Network.requestWillBeSent"}
    assert {url for url in urls if not url.startswith("data:")} == {page.as_uri()}


@pytest.mark.slow
@pytest.mark.parametrize("width", [390, 1280])
def test_the_page_fits_the_window_and_its_figures_stay_legible(page, browser, width):
    metrics = {"width": width, "height": 800, "deviceScaleFactor": 1, "mobile": False}
    browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", metrics)
    browser.get(page.as_uri())
    assert (
        browser.execute_script("const page = document.documentElement; return page.scrollWidth - page.clientWidth") == 0
    )
    scales = browser.execute_script("return [...document.images].map(image => image.width / image.naturalWidth)")
    assert min(scales) * SMALL * 96 / 72 > 7.9  # Points to pixels.
