"""A whole study from the command line."""

import argparse
import inspect
import json
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from optional import require_bridge
from panels import COLUMNS

import longstab
from longstab.cli import main
from longstab.cli.derived import add_options, entries, given_for
from longstab.cli.parser import make_parser

pytestmark = pytest.mark.slow

PANEL = longstab.simulate.classes(n=60, visits=5, separation=6, rng=0).round(4)
PANEL = PANEL.assign(
    age=PANEL.id * 7 % 31 + 5 * PANEL.group,
    arm=np.where(PANEL.id % 2, "=1+1", "drug"),
    months=13 + PANEL.id * 5 % 17,
    status=PANEL.id % 3,
)
NAMED = "panel.csv --id id --time time --y y --family normal -o out"
RUN = f"run {NAMED} --n-boot 4 --n-jobs 1"
OPTIONS = {**COLUMNS, "family": "normal", "rng": 0}


def call(command):
    return main(shlex.split(command))


def read(name):
    return pd.read_csv(Path("out", name), encoding="utf-8-sig")


@pytest.fixture(autouse=True)
def _in_a_folder_with_the_panel(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    PANEL.to_csv("panel.csv", index=False)


@pytest.fixture
def no_report(monkeypatch):
    monkeypatch.setattr("longstab.cli.study.Study.write_paper", lambda *_: None)


def test_one_command_makes_the_librarys_report_tables_and_figures():
    command = (
        f"{RUN} --representations ols -k 2 --select-k 1-2 --select-k-n-boot 3 --n-lrt 0 --select-k-n-panels 0 "
        "--define 'end = months / 12' 'died = status == 2' --event end died --random line --cluster-names =low high "
        "--predictors age --baseline age arm --title Trial --figures svg --supplement"
    )
    assert call(command) == 0
    visits = PANEL.assign(end=PANEL.months / 12, died=PANEL.status == 2)
    options = OPTIONS | {"representations": "ols", "clusterer": longstab.GrowthMixture("line", event=("end", "died"))}
    ds = longstab.stability(visits, **options, k=2, n_boot=4).longstab.name_clusters(["=low", "high"])
    evidence = {
        "select_k": longstab.select_k(visits, **options, k=[1, 2], n_boot=3, n_lrt=0, n_panels=0),
        "predictors": longstab.predictors(ds, "age", data=visits),
    }
    baseline = ds.longstab.table("baseline", data=visits, variables=["age", "arm"])
    ds.longstab.report("expected.html", **evidence, baseline=baseline, title="Trial")
    assert Path("out/report.html").read_text("utf-8") == Path("expected.html").read_text("utf-8")

    for name, source in {"parameters": ds, "classification": ds, "k": evidence["select_k"]}.items():
        numbers = source.longstab.table(name).select_dtypes("number")
        np.testing.assert_allclose(read(f"table-{name}.csv").iloc[:, -1].astype(float), numbers.iloc[:, -1])
    for path in Path("out").glob("*.csv"):
        cells = pd.read_csv(path, header=None, dtype=str, encoding="utf-8-sig").stack().dropna()
        assert not cells.str.strip().str.startswith("=").any(), path
    assert "'=low" in Path("out/table-parameters.csv").read_text("utf-8")
    assert "<svg" in Path("out/figure-classes.svg").read_text("utf-8")
    assert Path("out/supplement.html").stat().st_size < Path("out/report.html").stat().st_size
    assert "GRoLTS" in Path("out/checklist.txt").read_text("utf-8")


def test_formulas_and_several_clusterers_with_their_options(no_report):
    command = f"{RUN} -k 2 --representations ols,cubic 'cr(time, df=3)' --clusterer all --random intercept --n-starts 3"
    assert call(command) == 0
    clusterers = {
        "growth": longstab.GrowthMixture("intercept", n_starts=3),
        "group_based": longstab.GrowthMixture("none", n_starts=3),
        "kmeans": longstab.KMeans(n_starts=3),
    }
    options = {"representations": ["ols", "cubic", "cr(time, df=3)"], "clusterer": clusterers}
    expected = longstab.stability(PANEL, **OPTIONS, **options, k=2, n_boot=4)
    xr.testing.assert_equal(longstab.load("out/result.nc").boot_labels, expected.boot_labels)


def test_several_clusterers_reach_json_the_controls_and_predict(capsys):
    controls = "--controls --p-value-only --n-controls 19"
    assert call(f"{RUN} -k 2 --representations ols --clusterer kmeans gmm {controls} --json") == 0
    found, ds = json.loads(capsys.readouterr().out), longstab.load("out/result.nc")
    assert found["mean_clusterer_variance"] == ds.mean_clusterer_variance.item()
    assert found["mean_ari"]["gmm"]["ols"] == ds.ari.sel(clusterer="gmm").mean().item()
    assert call("predict out panel.csv") == 0
    np.testing.assert_array_equal(pd.read_csv("predictions.csv")["label_gmm_ols"], ds.labels.sel(clusterer="gmm")[0])


@pytest.mark.parametrize("labels", ["group", "classes.csv"])
def test_given_labels_take_the_place_of_k(labels):
    (classes := PANEL.groupby("id").group.first()).iloc[::-1].rename("class").to_csv("classes.csv", sep=";")
    assert call(f"{RUN} --representations ols --labels {labels}") == 0
    np.testing.assert_array_equal(longstab.load("out/result.nc").labels[0], classes)


def test_a_file_of_r_code_is_a_clusterer(no_report):
    require_bridge()
    Path("mine.R").write_text("function(frame, k, seed) tapply(frame$group, frame$id, max)")
    assert call(f"{RUN} -k 2 --representations ols --clusterer mine.R --truth group") == 0
    assert longstab.load("out/result.nc").recovery.item() == 1


def test_a_second_file_a_selection_and_an_outside_event(no_report):
    subjects = PANEL.groupby("id")[["age", "months", "status"]].first().astype(float)
    subjects.loc[3, "status"] = np.nan
    subjects.iloc[::-1].to_csv("subjects.csv")
    PANEL[["id", "time", "y"]].to_csv("panel.csv", index=False)
    command = (
        f"fit {NAMED} -k 2 --subject-data subjects.csv --define 'end = months / 12' 'died = status == 2' "
        "--where 'time < 0.8' --external end --external-event died --landmark 0.8 --external-covariates age"
    )
    assert call(command) == 0
    model = longstab.fit(PANEL[PANEL.time < 0.8], **OPTIONS, k=2)
    data = PANEL.assign(end=PANEL.months / 12, died=(PANEL.status == 2).astype(float).where(PANEL.id != 3))
    expected = longstab.external(model, "end", event="died", landmark=0.8, covariates="age", data=data)
    xr.testing.assert_allclose(longstab.load("out/external.nc").effect, expected.effect)
    assert longstab.results.settings_of(longstab.load("out/result.nc")).unused_rows == {"not time < 0.8": 60}


@pytest.mark.parametrize(
    ("more", "message"),
    [
        ("--cluster-names a b c", "2 different names"),
        ("--clusterer kmeans --membership age", "--membership needs --clusterer growth"),
        ("--covariance own", "covariance must be one of"),
        ("--predictors agee", "Did you mean 'age'?"),
        ("--event month status", "Did you mean 'months'?"),
        ("--define 'end = futime / 2'", "--define cannot compute 'futime / 2'"),
        ("--where 'age > 100'", "some rows meet"),
        ("--where age", "some rows meet"),
        ("--landmark 2", "is for --external"),
        ("--external months --landmark 2", "both --external-event and --landmark"),
        ("--n-lrt 9", "need a range"),
        ("--subject-data panel.csv", "Both FILE and --subject-data"),
        ("--labels absent.csv", "No such file"),
        ("-k 1-3 --select-k 1-4", "-k takes one number"),
    ],
)
def test_mistakes_are_refused_before_any_fit(more, message, capsys, monkeypatch):
    monkeypatch.setattr("longstab.engine.runner.NestedFits.fit", lambda *_: pytest.fail("The work began."))
    assert call(f"{RUN} -k 2 {more}") == 1
    assert message in capsys.readouterr().err


def test_every_option_of_the_library_is_here_and_described():
    (commands,) = make_parser()._subparsers._group_actions
    for command, function in ("run", longstab.stability), ("fit", longstab.fit):
        described = {action.dest: action.help for action in commands.choices[command]._actions}
        assert set(inspect.signature(function).parameters) - set(described) <= {"data", "draws", "progress"}
        assert {"model.membership", "model.event", "model.serial"} <= set(described)
        assert all(described.values())


def test_a_new_option_needs_no_listing():
    def step(data, *, share: "float | None" = None, way: "str" = "up", quick: "bool" = False):
        """Do it.

        Parameters
        ----------
        share : float, optional
            Up to 100 % of `data`. More detail.
        way : {"up", "down"}
            Which
            way.
        """

    parser = argparse.ArgumentParser()
    add_options(parser, step, entries(step), step="step", ambiguous=["way"])
    given = given_for(parser.parse_args(["--share", "0.5", "--step-way", "down"]), "step")
    assert given == {"share": 0.5, "way": "down"}
    shown = " ".join(parser.format_help().split())
    assert "up to 100 % of data --step-way {up,down} which way (default: up)" in shown
