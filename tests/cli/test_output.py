import errno
import os
import subprocess
import sys
from argparse import Namespace
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from threading import Barrier
from unittest import mock

import pandas as pd
import pytest
from panels import run

import longstab
from longstab.cli import main
from longstab.cli.output import Output

NAMES = ["result.nc", "subjects.csv", "report.html"]
RUN = ["run", "panel.csv", "--id", "id", "--time", "time", "--y", "y", "-k", "2", "--n-boot", "3", "--out", "out"]
DENIED = PermissionError(errno.EACCES, "Access is denied")


@pytest.fixture(autouse=True)
def _beside_a_panel(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("longstab.report.contents.pictures", lambda *_: {})
    panel = longstab.simulate.classes(n=30, separation=6, rng=0)
    panel.assign(id="Łódź " + panel.id.astype(str)).to_csv("panel.csv", index=False)


def output(overwrite=True):
    return Output(Namespace(overwrite=overwrite), [Path("out", name) for name in NAMES])


def fill(output, text, names=NAMES, when_written=lambda: None):
    with output.staging() as folder:
        for name in names:
            (folder / name).write_text(text)
        when_written()
    return output.folder


def contents(folder):
    return {path.name: path.read_text() for path in Path(folder).iterdir() if path.is_file()}


@pytest.mark.parametrize("overwrite", [False, True])
def test_runs_that_end_together_each_keep_all_their_files(overwrite):
    if overwrite:
        fill(output(), "earlier")
    outputs, together = {str(number): output(overwrite) for number in range(6)}, Barrier(6)
    with ThreadPoolExecutor(6) as pool:
        folders = list(pool.map(lambda text: fill(outputs[text], text, when_written=together.wait), outputs))
    assert [contents(folder) for folder in folders] == [dict.fromkeys(NAMES, text) for text in outputs]
    assert folders.count(Path("out")) == 1


def test_a_run_that_finds_the_lock_taken_stays_in_its_own_folder(capsys):
    Path("out/.result.nc.lock").mkdir(parents=True)
    assert contents(fill(output(), "new")) == dict.fromkeys(NAMES, "new")
    assert contents("out") == {}
    assert "if none is, delete" in capsys.readouterr().err


@pytest.mark.parametrize("failing", range(2 * len(NAMES)))
def test_whichever_move_fails_the_folder_holds_one_run(failing):
    fill(output(), "earlier")
    later, moves, replace = output(), iter(range(99)), Path.replace

    def move(source, destination):
        if next(moves) == failing:
            raise DENIED
        return replace(source, destination)

    with mock.patch.object(Path, "replace", move), pytest.raises(OSError, match="They are unchanged") as caught:
        fill(later, "new")
    (kept,) = (path for path in Path("out").iterdir() if path.is_dir())
    assert (contents("out"), contents(kept)) == (dict.fromkeys(NAMES, "earlier"), dict.fromkeys(NAMES, "new"))
    assert str(kept) in str(caught.value)


def test_a_failure_keeps_what_was_finished_and_nothing_older():
    fill(output(), "earlier")
    with pytest.raises(KeyboardInterrupt):
        fill(output(), "new", NAMES[:1], mock.Mock(side_effect=KeyboardInterrupt))
    assert (os.listdir("out"), contents("out")) == (["result.nc"], {"result.nc": "new"})


def test_a_file_that_is_open_is_named_before_the_work():
    fill(output(), "earlier")
    with mock.patch.object(Path, "replace", side_effect=DENIED), pytest.raises(OSError, match="Close it if it is open"):
        output()


def test_a_folder_that_refuses_is_tried_once():
    """On Windows, `tempfile` would go on trying."""
    with (
        mock.patch("tempfile.TemporaryFile", side_effect=AssertionError),
        mock.patch("os.open", side_effect=DENIED) as opened,
        pytest.raises(OSError, match=r"Cannot write in .*Access is denied"),
    ):
        output()
    opened.assert_called_once()


def test_a_single_file_that_appears_meanwhile_is_kept(monkeypatch, capsys):
    def overtaken(rng):
        Path("new.csv").write_text("another run")
        return pd.DataFrame({"id": [1]})

    monkeypatch.setattr(longstab.simulate, "classes", overtaken)
    assert main(["simulate", "classes", "--out", "new.csv"]) == 0
    (own,) = Path().glob("run-*/new.csv")
    assert (Path("new.csv").read_text(), own.read_text()) == ("another run", "id\n1\n")
    assert capsys.readouterr().out.rstrip().endswith(str(own))


def test_a_full_disk_is_one_line_and_leaves_the_earlier_run(capsys):
    fill(output(), "earlier")
    with mock.patch("os.fsync", side_effect=OSError(errno.ENOSPC, "No space left on device")):
        assert main([*RUN, "--overwrite", "--quiet"]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert "No space left on device" in line
    assert (sorted(os.listdir("out")), contents("out")) == (sorted(NAMES), dict.fromkeys(NAMES, "earlier"))


@pytest.mark.slow
def test_tables_for_excel_have_a_byte_order_mark_and_those_for_r_have_none():
    assert main([*RUN, "--quiet"]) == main(["predict", "out", "panel.csv", "--quiet"]) == 0
    for table in "out/subjects.csv", "predictions.csv":
        assert Path(table).read_bytes().startswith(b"\xef\xbb\xbfid,")
        assert "Łódź 1" in set(pd.read_csv(table)["id"])
    longstab.load("out/result.nc").longstab.to_r("r")
    assert Path("r/draws.csv").read_bytes().startswith(b"subject,")


@pytest.mark.parametrize("representations", ["ols", ["ols", "bspline"]])
def test_a_result_s_texts_print_in_windows_1252(representations):
    result = run(longstab.simulate.classes(n=30, rng=0), representations=representations).longstab
    for text in result.methods(), result.summary(), result.checklist():
        assert text.encode("cp1252", "replace").decode("cp1252") == text


@pytest.mark.slow
def test_a_console_that_lacks_a_letter_stops_no_command():
    environment = os.environ | {"PYTHONIOENCODING": "cp1252"}
    command = [sys.executable, "-m", "longstab", "simulate", "classes", "--out", "Łódź.csv"]
    assert subprocess.check_output(command, env=environment).rstrip().endswith("to ?ód?.csv".encode("cp1252"))
