import html
import io
import json
import shlex
import shutil
import subprocess
import sys
from functools import wraps
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from optional import require, require_bridge

import longstab
from longstab.cli import main
from longstab.cli.console import respell
from longstab.cli.parser import make_parser
from longstab.cli.run import choose_k

CHICKS = Path(__file__).parents[2] / "data" / "chickweight.csv"
COLUMNS = {"id": "chick", "time": "day", "y": "weight"}
NAMED = ["--id", "chick", "--time", "day", "--y", "weight"]
RUN = ["run", CHICKS, *NAMED, "-k", "2", "--n-boot", "12", "--representations", "ols", "--n-jobs", "1"]
FILES = {"report.html", "result.nc", "subjects.csv", "methods.txt", "checklist.txt"}
FILES |= {f"table-{name}.csv" for name in ("k", "parameters", "classification")}
OPTIONS = {**COLUMNS, "k": 2, "n_boot": 12, "representations": ["ols"], "n_jobs": 1, "rng": 0}


def call(*arguments):
    return main(list(map(str, arguments)))


@pytest.fixture(autouse=True)
def _in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def no_figures(monkeypatch):
    monkeypatch.setattr("longstab.report.contents.pictures", lambda *_: {})


@pytest.fixture
def no_work(monkeypatch):
    monkeypatch.setattr("longstab.engine.runner.NestedFits.fit", lambda *_: pytest.fail("The work began."))


@pytest.fixture(scope="module")
def expected():
    return longstab.stability(longstab.datasets.chickweight(), **OPTIONS)


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    folder = tmp_path_factory.mktemp("run") / "new" / "folder"
    assert call(*RUN, "--out", folder, "--quiet") == 0
    return folder


def same_partitions(path, expected):
    xr.testing.assert_equal(longstab.load(path)["boot_labels"], expected["boot_labels"])


@pytest.mark.slow
def test_run_writes_the_librarys_result(finished, expected):
    assert {path.name for path in finished.iterdir()} == FILES
    same_partitions(finished / "result.nc", expected)
    assert pd.read_csv(finished / "subjects.csv")["chick"].tolist() == expected.longstab.subjects().index.tolist()


@pytest.mark.slow
def test_the_summary_goes_to_stdout_and_progress_to_stderr(no_figures, capsys):
    assert call(*RUN) == 0
    out, err = capsys.readouterr()
    assert out.startswith("50 subjects, k = 2")
    assert out.rstrip().endswith(str(Path("longstab-result", "report.html")))
    assert "Writing the report" in err
    assert call(*RUN, "--quiet", "--overwrite") == 0
    assert capsys.readouterr() == ("", "")


@pytest.mark.slow
def test_json_is_strict_and_holds_the_figures(no_figures, expected, capsys):
    assert call(*RUN, "--json") == 0
    found = json.loads(capsys.readouterr().out, parse_constant=pytest.fail)
    assert found["mean_sampling_variance"] == expected["mean_sampling_variance"].item()
    assert list(found["cluster_size"]["ols"].values()) == expected["cluster_size"].values[0].tolist()
    assert sum(found["subject_status"].values()) == found["n_subjects"] == 50
    assert all(Path(path).is_file() for path in found["files"].values())


@pytest.mark.slow
def test_options_reach_the_reader_and_the_analysis(no_figures):
    panel = longstab.simulate.classes(n=40, visits=4, sites=8, rng=0).round(3)
    panel["z"] = panel["y"].to_numpy()[::-1]
    panel.loc[0, "z"] = np.nan
    panel["time"] = pd.Categorical.from_codes(np.tile(range(4), 40), ["début", "mid", "late", "end"], ordered=True)
    saved = panel.rename(columns=str.upper)
    saved.to_csv("panel.txt", sep="\t", decimal=",", na_rep="-99", encoding="cp1252", index=False)
    command = (
        "run panel.txt --id id --time time --y y z -k 2 --n-boot 5 --seed 3 --representations ols,slope --groups site "
        "--clusterer kmeans --resampling subsample --fraction 0.7 --sep '\\t' --decimal , --na-values -99 "
        "--encoding cp1252 --time-order début mid late end --n-jobs 1 --out out -q"
    )
    assert call(*shlex.split(command)) == 0
    options = {"representations": ["ols", "slope"], "groups": "site", "resampling": "subsample", "fraction": 0.7}
    ds = longstab.stability(
        panel, id="id", time="time", y=["y", "z"], k=2, n_boot=5, rng=3, clusterer="kmeans", **options
    )
    same_partitions("out/result.nc", ds)
    np.testing.assert_array_equal(longstab.load("out/result.nc")["observed_value"], ds["observed_value"])


@pytest.mark.slow
def test_a_range_of_k_and_controls_reach_the_report_and_go_with_their_result(no_figures, capsys):
    assert call("simulate", "classes", "--n", 60, "--separation", 9, "--shares", 1, 1, 1, "--out", "p.csv", "-q") == 0
    command = shlex.split("run p.csv --id id --time time --y y --n-boot 10 --representations ols --n-jobs 1 --out out")
    assert call(*command, "-k", "1-4", "--controls", "--json") == 0
    found = json.loads(capsys.readouterr().out)
    assert found["k"] == found["select_k"]["best_k"]["bic"]["ols"] == 3
    assert found["controls"]["p_value"] == longstab.load("out/controls.nc")["p_value"].item() <= 0.05
    page = Path("out/report.html").read_text("utf-8")
    assert html.escape(longstab.load("out/controls.nc").attrs["verdict"][:30]) in page
    assert call("report", "out", "--out", "again.html") == 0
    assert Path("again.html").read_text("utf-8") == page
    assert call(*command, "-k", 2, "--overwrite") == 0
    assert {path.name for path in Path("out").iterdir()} == FILES


@pytest.mark.parametrize(
    ("recommended", "bic", "k", "reason"),
    [
        (3, 1.0, 3, "which BIC chose. For another"),
        (1, 1.0, 2, "one cluster may be enough"),
        (4, np.nan, 4, "relative stability chose"),
    ],
)
def test_the_choice_of_k_is_explained(recommended, bic, k, reason):
    chosen, why = choose_k(xr.Dataset({"bic": bic}, attrs={"recommended_k": recommended}), [2, 3, 4])
    assert chosen == k
    assert reason in why


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        (["--time", "dya"], "Did you mean 'day'?"),
        (["--groups", "deit"], "Did you mean 'diet'?"),
        (["--sheet", "x", "--encoding", "no-such"], "no-such"),
        (["--time-order", "0", "2"], "--time-order lacks"),
        (["--out", "taken"], "exists already"),
        (["--out", "taken/subjects.csv/below"], "Cannot write in"),
    ],
)
def test_refusals_come_before_the_work(no_work, capsys, changes, message):
    Path("taken").mkdir()
    Path("taken/subjects.csv").write_text("earlier")
    assert call(*RUN, *changes) == 1
    out, err = capsys.readouterr()
    assert (out, err.count("\n")) == ("", 1)
    assert message in err
    assert sorted(map(str, Path().rglob("*"))) == ["taken", str(Path("taken/subjects.csv"))]
    assert Path("taken/subjects.csv").read_text() == "earlier"


def test_an_input_is_never_replaced(no_work, capsys):
    shutil.copy(CHICKS, "subjects.csv")
    assert call("run", "subjects.csv", *RUN[2:], "--out", ".", "--overwrite") == 1
    assert "is an input" in capsys.readouterr().err


@pytest.mark.slow
def test_a_failed_run_leaves_the_earlier_result(finished, capsys):
    before = {path: path.read_bytes() for path in finished.iterdir()}
    assert call(*RUN, "-k", 60, "--out", finished, "--overwrite") == 1
    assert "longstab: error" in capsys.readouterr().err
    assert {path: path.read_bytes() for path in finished.iterdir()} == before


def test_a_result_that_appears_during_the_run_is_kept(no_figures, expected, monkeypatch, capsys):
    @wraps(longstab.stability)
    def overtaken(*_, **__):
        Path("result.nc").write_text("another run")
        return expected

    monkeypatch.setattr(longstab, "stability", overtaken, raising=False)
    assert call(*RUN, "--out", ".") == 0
    assert Path("result.nc").read_text() == "another run"
    same_partitions(next(Path().glob("run-*/result.nc")), expected)
    assert "another run has written" in capsys.readouterr().err


def test_ctrl_c_ends_without_a_traceback(monkeypatch, capsys):
    @wraps(longstab.stability)
    def interrupted(*_, **__):
        raise KeyboardInterrupt

    monkeypatch.setattr(longstab, "stability", interrupted, raising=False)
    assert call(*RUN, "-q") == 130
    assert capsys.readouterr().err == "longstab: interrupted\n"


@pytest.mark.parametrize("wrong", ["-k 1", "-k 4-2", "-k two", "--n-boot 0", "--seed -1", "--representations spline"])
def test_wrong_usage_names_the_option(wrong, capsys):
    with pytest.raises(SystemExit, match="2"):
        call(*RUN, *wrong.split())
    assert f"argument {wrong.split()[0]}" in capsys.readouterr().err


@pytest.mark.parametrize(("text", "ks"), [("3", [3]), ("1-3", [1, 2, 3]), ("2:3", [2, 3]), ("5,2..3", [2, 3, 5])])
def test_ranges_of_k_include_both_ends(text, ks):
    assert make_parser().parse_args(["run", "file", "--id", "id", "-k", text]).k == ks


def test_messages_name_options_as_they_are_typed():
    options = "id", "y", "na_values", "fraction"
    assert (
        respell("Use the option `na_values`, or id= and y=.", options) == "Use the option --na-values, or --id and --y."
    )
    assert respell("The text 'y= 3' and fraction=.5 stay.", options) == "The text 'y= 3' and fraction=.5 stay."


@pytest.mark.slow
def test_a_checkpoint_resumes_to_the_same_result(no_figures, expected, capsys):
    for out in "first", "second":
        assert call(*RUN, "--checkpoint", "saved", "--out", out) == 0
        same_partitions(f"{out}/result.nc", expected)
    assert call(*RUN, "--checkpoint", "saved", "--seed", 1) == 1
    assert "checkpoint" in capsys.readouterr().err


@pytest.mark.slow
def test_a_scheduler_runs_the_replicates(no_figures, expected):
    distributed = require("distributed")
    local = {"n_workers": 1, "processes": False, "protocol": "tcp", "host": "127.0.0.1", "dashboard_address": None}
    with distributed.LocalCluster(**local) as cluster:
        assert call(*RUN[:-2], "--scheduler", cluster.scheduler_address) == 0
        assert cluster.workers[0].state.executed_count > 0
    same_partitions("longstab-result/result.nc", expected)


def test_a_scheduler_without_dask_names_the_extra(no_work, monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "distributed", None)
    assert call(*RUN, "--scheduler", "unused") == 1
    assert "longstab[dask]" in capsys.readouterr().err


def test_report_replaces_nothing_unasked(no_figures, finished, capsys):
    assert call("report", finished) == 1
    assert "--overwrite" in capsys.readouterr().err
    assert call("report", finished / "result.nc", "--title", "Chicks & co", "--out", "pages/chicks.html") == 0
    assert "<h1>Chicks &amp; co</h1>" in Path("pages/chicks.html").read_text("utf-8")
    assert call("report", CHICKS, "--out", "other.html") == 1
    assert "not a netCDF file" in capsys.readouterr().err


def test_predict_labels_new_subjects_and_counts_those_left_out(finished, expected, capsys):
    new = longstab.datasets.chickweight().query("chick <= 6").rename(columns={"chick": "animal"})
    new["weight"] = new["weight"].where(new["animal"] < 6)
    new.assign(animal="=" + new["animal"].astype(str)).to_csv("new.csv", index=False)
    assert call("predict", finished, "new.csv", "--id", "animal") == 0
    assert "Left out 1 subject" in capsys.readouterr().out
    found, fitted = pd.read_csv("predictions.csv"), expected.sel(representation="ols", subject=range(1, 6))
    assert found["animal"].tolist() == [f"'={i}" for i in range(1, 6)]
    np.testing.assert_array_equal(found["label_ols"], fitted["labels"])
    np.testing.assert_allclose(found[["frequency_ols_0", "frequency_ols_1"]], fitted["label_frequency"])


@pytest.mark.slow
def test_a_wide_file_is_analysed_and_predicted(no_figures, expected):
    longstab.datasets.chickweight().pivot(index="chick", columns="day", values="weight").to_csv("wide.csv")
    assert call("run", "wide.csv", "--id", "chick", *RUN[8:], "--out", "out") == 0
    same_partitions("out/result.nc", expected)
    assert call("predict", "out", "wide.csv") == 0
    np.testing.assert_array_equal(pd.read_csv("predictions.csv")["label_ols"], expected["labels"][0])


def test_simulate_writes_the_librarys_panel(capsys):
    assert call("simulate", "continuum", "--kind", "lognormal", "--n", 9, "--keep", 2, 5, "--seed", 4) == 0
    panel = longstab.simulate.continuum("lognormal", n=9, keep=(2, 5), rng=4)
    pd.testing.assert_frame_equal(pd.read_csv(io.StringIO(capsys.readouterr().out)), panel, check_dtype=False)
    assert call("simulate", "continuum", "--separation", 3) == 1
    assert "--separation does not apply to continuum" in capsys.readouterr().err


def test_compare_r_saves_the_comparison(capsys):
    require_bridge()
    assert call("compare-r", *RUN[1:-2], "--out", "mclust.nc", "--json") == 0
    found = json.loads(capsys.readouterr().out)
    assert found["ari"]["ols"] == longstab.load("mclust.nc")["ari"].item()
    assert "mclust" in found["summary"]


@pytest.mark.parametrize("command", ["run", "fit", "report", "predict", "simulate", "compare-r"])
def test_the_examples_in_the_help_parse(command, capsys):
    with pytest.raises(SystemExit, match="0"):
        call(command, "--help")
    examples = capsys.readouterr().out.split("examples:\n")[1].splitlines()
    assert len(examples) >= 2
    for example in examples:
        assert make_parser().parse_args(shlex.split(example.split(" > ")[0])[1:]).command == command


def test_version(capsys):
    with pytest.raises(SystemExit, match="0"):
        call("--version")
    assert capsys.readouterr().out == f"longstab {longstab.__version__}\n"


def test_help_loads_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "longstab", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    loaded = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "longstab.accessor" in loaded
    assert not loaded & {"numba", "sklearn", "statsmodels", "matplotlib"}
    assert "compare-r" in done.stdout
