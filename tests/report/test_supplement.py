"""The form of the report that can be published."""

import base64
import re

import numpy as np
import pandas as pd
import pytest

import longstab
from longstab.plotting.canvas import offscreen
from longstab.report import write_figures
from longstab.report.figures import plots
from longstab.report.material import gather
from longstab.reporting.paper import grolts

pytestmark = pytest.mark.slow

COLUMNS = {"id": "id", "time": "time", "y": "y", "rng": 0}
PIPELINE = COLUMNS | {"representations": ["ols", "quadratic"], "clusterer": "gmm", "n_jobs": 1}


@pytest.fixture(scope="module")
def visits():
    """With an outlier, a subject who is left out, and a visit that only one subject makes."""
    frame = longstab.simulate.classes(n=60, separation=6, rng=0)
    frame.loc[frame.id == 0, "y"] += 40
    frame.loc[frame.id == 1, "y"] = np.nan
    frame = pd.concat([frame, frame[frame.id == 2].tail(1).eval("time = 1.1").eval("y = y + 0.01")])
    age = np.random.default_rng(0).uniform(5000, 9000, 60)
    return frame.assign(id="zq" + frame.id.astype(str) + "qz", y=5000 + 1000 * frame.y, age=age[frame.id])


@pytest.fixture(scope="module", params=["stability", "fit"])
def study(request, visits):
    if request.param == "fit":
        return longstab.fit(visits, k=2, clusterer="gmm", **COLUMNS), {}
    ds = longstab.stability(visits, k=2, n_boot=10, **PIPELINE)
    return ds, {
        "select_k": longstab.select_k(visits, k=6, n_boot=4, n_lrt=0, n_panels=0, **PIPELINE),
        "controls": longstab.controls(visits, k=2, n_controls=19, n_boot=4, n_panels=1, separations=[6], **PIPELINE),
        "external": longstab.external(ds, "age", data=visits, baseline="age"),
        "predictors": longstab.predictors(ds, "age", data=visits),
    }


def unpacked(path):
    text = path.read_text("utf-8")
    images = [base64.b64decode(image).decode() for image in re.findall(r'base64,(.*?)"', text)]
    return re.sub(r'base64,.*?"', "", text), images


def test_no_id_and_no_subjects_value_is_anywhere_in_the_page(study, visits, tmp_path):
    ds, evidence = study
    assert ds["outlier"].any()
    assert ds.sizes["left_out"]
    full, _ = unpacked(ds.longstab.report(tmp_path / "full.html", **evidence))
    assert {"zq0qz", "zq1qz"} <= set(re.findall(r"zq\d+qz", full))

    text, images = unpacked(ds.longstab.report(tmp_path / "supplement.html", subjects=False, **evidence))
    assert images
    assert "data-cells" not in text
    assert "<script" not in text
    assert "no observed outcome:</strong> 1 subject" in text
    words = " ".join([text, *(word for image in images for word in re.findall(r">([^<]+)<", image))])
    assert not re.search(r"zq\d|\dqz", " ".join([text, *images]))
    printed = np.array(re.findall(r"\d+\.\d\d+", words.replace(",", "")), float)
    values = visits[["y", "age"]].stack().dropna().to_numpy()
    assert np.abs(printed[:, None] - values).min() > 0.005


def test_no_subjects_value_is_drawn(study, visits):
    def drawn(subjects):
        with offscreen():
            figures = [np.ravel(plot.draw())[0].figure for plot in plots(gather(study[0], subjects, study[1]))]
        axes = [ax for figure in figures for ax in figure.axes]
        paths = [path.vertices for ax in axes for each in ax.collections for path in each.get_paths()]
        return np.concatenate([*paths, *(line.get_xydata() for ax in axes for line in ax.lines)])

    assert np.isin(drawn(True)[:, 1], visits.y).any()
    assert not (np.abs(drawn(False)[:, 1, None] - visits.y.to_numpy()) < 1e-4).any()


def test_a_cluster_of_two_is_refused_and_nothing_is_written(visits, tmp_path):
    ordinary = visits[visits.id != "zq0qz"]
    apart = ordinary.assign(y=ordinary.y + 20_000 * ordinary.id.isin(["zq3qz", "zq4qz"]))
    model = longstab.fit(apart, k=2, clusterer="kmeans", screen_outliers=False, **COLUMNS)
    for write in model.longstab.report, lambda path, **options: write_figures(model, path, **options):
        with pytest.raises(ValueError, match="cluster 1: it has 2 subjects"):
            write(tmp_path / "out", subjects=False)
    assert not list(tmp_path.iterdir())


def test_no_error_message_is_quoted(visits, tmp_path):
    def fragile(frame, k, seed):
        if frame.y.duplicated().any():
            raise KeyError("zq7qz")
        level = frame.groupby("id").y.mean()
        return 1 * (level > level.median())

    ds = longstab.stability(visits, k=2, n_boot=4, **PIPELINE | {"clusterer": fragile, "representations": "ols"})
    assert "zq7qz" in ds.longstab.summary()
    assert "zq7qz" not in ds.longstab.report(tmp_path / "supplement.html", subjects=False).read_text("utf-8")


@pytest.mark.parametrize("way", ["rounded", "exact", "external"])
def test_a_baseline_cell_of_one_subject_is_withheld(visits, way, tmp_path):
    model = longstab.fit(visits, k=2, clusterer="gmm", **COLUMNS)
    labels = visits.id.map(model.labels.to_series())
    lone = visits.id[labels == 1].iloc[-1]
    data = visits.assign(dose=(visits.age / 1000).where(labels == 0).mask(visits.id == lone, 987.0))
    if way == "external":
        given = {"external": longstab.external(model, "age", data=data, baseline="dose")}
    else:
        digits = 3 if way == "rounded" else None
        given = {"baseline": model.longstab.table("baseline", data=data, variables="dose", digits=digits)}
    for subjects in True, False:
        text, _ = unpacked(model.longstab.report(tmp_path / "page.html", subjects=subjects, **given))
        assert (">987" in text) == subjects


def test_item_14c_is_answered_only_by_a_figure_of_individuals(visits):
    def status(model, subjects):
        material = gather(model, subjects, {})
        return {item.number: item.status for item in grolts(material.found, material.audience)}["14c"]

    model = longstab.fit(visits, k=2, clusterer="gmm", **COLUMNS)
    binary = visits.dropna().assign(y=lambda frame: 1 * (frame.y > frame.y.median()))
    binary = longstab.fit(binary, k=2, clusterer="group_based", **COLUMNS)
    assert [status(model, True), status(model, False), status(binary, True)] == ["answered", *["yours to write"] * 2]
