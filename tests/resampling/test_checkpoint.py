import numpy as np
import pytest
import xarray as xr
from panels import run

from longstab.resampling.checkpoint import MANIFEST, Checkpoint
from longstab.simulate import classes

PIECE = {"labels": np.arange(50), "error": "none"}


@pytest.fixture
def checkpoint(tmp_path):
    checkpoint = Checkpoint(tmp_path, {"data": "first"}, 0)
    checkpoint["a"] = PIECE
    return checkpoint


@pytest.mark.parametrize(
    ("data", "rng", "kept"), [("first", 0, True), ("first", 1, False), ("first", None, False), ("second", 0, False)]
)
def test_pieces_without_their_manifest_serve_only_their_own_run(checkpoint, tmp_path, data, rng, kept):
    (tmp_path / MANIFEST).unlink()
    for _ in "the run that writes a new manifest", "the next":
        assert ("a" in Checkpoint(tmp_path, {"data": data}, rng)) == kept


def test_a_piece_with_any_byte_changed_or_cut_is_absent(checkpoint, tmp_path):
    np.testing.assert_equal(checkpoint["a"], PIECE)
    content = (tmp_path / "a.npz").read_bytes()
    for at in range(len(content)):
        for damaged in content[:at], content[:at] + bytes([content[at] ^ 1]) + content[at + 1 :]:
            (tmp_path / "a.npz").write_bytes(damaged)
            assert "a" not in checkpoint
    with pytest.raises(ValueError, match="changed during this run"):
        checkpoint["a"]


def test_a_piece_under_another_name_is_absent(checkpoint, tmp_path):
    (tmp_path / "a.npz").rename(tmp_path / "b.npz")
    assert "b" not in checkpoint


@pytest.mark.parametrize("content", [b"", b'{"data": "fi', b"\xff\xfe\xfd", b"[]", b'{"data": "first"}'])
def test_a_damaged_manifest_is_named(checkpoint, tmp_path, content):
    (tmp_path / MANIFEST).write_bytes(content)
    with pytest.raises(ValueError, match=f"{MANIFEST} is damaged. Delete it"):
        Checkpoint(tmp_path, {"data": "first"}, None)


def test_a_run_computes_cut_and_foreign_pieces_again(tmp_path):
    first, second = classes(n=40, separation=1, rng=0), classes(n=40, separation=1, rng=1)
    expected = run(first, representations="ols", checkpoint=tmp_path)
    piece = next(tmp_path.glob("*.npz"))
    piece.write_bytes(piece.read_bytes()[:100])
    xr.testing.assert_identical(run(first, representations="ols", checkpoint=tmp_path), expected)
    (tmp_path / MANIFEST).unlink()
    resumed = run(second, representations="ols", checkpoint=tmp_path)
    xr.testing.assert_identical(resumed, run(second, representations="ols"))
