"""`controls` and `select_k` resume from a checkpoint."""

import pytest
import xarray as xr

import longstab
from longstab import simulate
from longstab.resampling.checkpoint import Checkpoint

PANEL = simulate.classes(n=60, separation=4, jitter=0.3, keep=(3, 8), rng=0)
OPTIONS = {"id": "id", "time": "time", "y": "y", "k": 3, "representations": ["ols", "mixed"], "n_jobs": 1}
SIZES = {
    "controls": {"n_controls": 39, "n_boot": 5, "n_panels": 2, "separations": 4, "shares": 0.5},
    "select_k": {"n_lrt": 19, "n_boot": 5, "n_panels": 2},
}


def run(function, data=PANEL, **options):
    return getattr(longstab, function)(data, **OPTIONS | SIZES[function] | options)


@pytest.mark.slow
@pytest.mark.parametrize("function", SIZES)
def test_an_interrupted_run_does_only_what_is_left_and_ends_the_same(function, tmp_path, monkeypatch):
    written, write = [], Checkpoint.__setitem__

    def interrupted_once(self, key, arrays):
        write(self, key, arrays)
        written.append(key)
        if len(written) == 5:
            raise KeyboardInterrupt

    monkeypatch.setattr(Checkpoint, "__setitem__", interrupted_once)
    with pytest.raises(KeyboardInterrupt):
        run(function, rng=3, checkpoint=tmp_path)
    resumed = run(function, checkpoint=tmp_path, n_jobs=2)
    xr.testing.assert_identical(resumed, run(function, rng=3))
    assert 5 < len(written) == len(set(written))

    (tmp_path / f"{written[0]}.npz").write_bytes(b"damaged")
    xr.testing.assert_identical(run(function, checkpoint=tmp_path), resumed)
    assert len(written) == len(set(written)) + 1


@pytest.mark.slow
def test_a_checkpoint_serves_a_longer_run_but_no_other_data_or_function(tmp_path):
    run("select_k", rng=0, checkpoint=tmp_path)
    more = {"rng": 0, "n_lrt": 39, "n_boot": 8, "k": [3]}
    xr.testing.assert_identical(run("select_k", **more, checkpoint=tmp_path), run("select_k", **more))
    with pytest.raises(ValueError, match="other function"):
        run("controls", checkpoint=tmp_path)
    with pytest.raises(ValueError, match="other data"):
        run("select_k", PANEL[1:], checkpoint=tmp_path)
