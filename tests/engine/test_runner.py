"""Every analysis runs its fits through one runner, and scores them alike."""

import numpy as np
import pytest
import xarray as xr
from panels import COLUMNS
from sklearn.cluster import KMeans
from sklearn.metrics import adjusted_rand_score

import longstab
from longstab.engine import runner
from longstab.simulate import classes

FRAME = classes(n=40, separation=3, rng=0)
OPTIONS = COLUMNS | {"k": 2, "representations": "ols", "n_boot": 16, "rng": 0, "n_jobs": 1}
CONTROLS = {"n_controls": 39, "n_panels": 4, "separations": [3], "shares": [0.5]}


class Fussy(KMeans):
    """It fails on about half the bootstrap samples of 40 subjects."""

    def fit(self, x):
        if len(np.unique(x, axis=0)) < 26:
            raise ValueError("too few")
        return super().fit(x)


def test_controls_select_k_and_stability_agree_where_fits_fail():
    options = OPTIONS | {"clusterer": Fussy(n_init=1)}
    ds = longstab.stability(FRAME, **options).isel(representation=0)
    worked = (ds.boot_counts > 0).sum("subject").values >= 26
    assert 4 <= worked.sum() <= 12
    np.testing.assert_array_equal(ds.fit_status, 2 * ~worked)

    reference, refits = ds.labels.values, ds.boot_labels.values[worked]
    ari = sum(adjusted_rand_score(reference, labels) for labels in refits) / 16
    members, others = reference == np.arange(2)[:, None, None, None], refits[:, None] == np.arange(2)[:, None]
    jaccard = ((members & others).sum(axis=3) / (members | others).sum(axis=3)).max(axis=2).sum(axis=1) / 16

    controls = longstab.controls(FRAME, **options, **CONTROLS | {"n_panels": 1})
    table = longstab.select_k(FRAME, **options, n_panels=0).sel(representation="ols", k=2)
    np.testing.assert_allclose([ds.ari.mean(), controls.ari.item(), table.ari], ari)
    np.testing.assert_allclose([ds.jaccard.mean("replicate"), table.jaccard], [jaccard] * 2)
    assert controls.jaccard.item() == pytest.approx(jaccard.min())
    assert table.n_failed == np.sum(~worked)


@pytest.mark.slow
@pytest.mark.parametrize("options", [{}, {"clusterer": "growth", "resampling": "noise"}], ids=["gmm", "growth"])
@pytest.mark.parametrize(
    ("analysis", "sizes"),
    [("stability", {}), ("controls", CONTROLS), ("select_k", {"k": 3, "n_lrt": 19, "n_panels": 4})],
    ids=["stability", "controls", "select_k"],
)
def test_no_figure_moves_with_the_size_of_a_batch(analysis, sizes, options, monkeypatch):
    usual = getattr(longstab, analysis)(FRAME, **OPTIONS | sizes | options)
    monkeypatch.setattr(runner, "BATCH_FITS", 3)
    small = getattr(longstab, analysis)(FRAME, **OPTIONS | sizes | options)
    # NumPy adds up a batch of one panel in another order, which can change the last bit of a mean.
    means = [name for name in ("control_ari", "control_jaccard", "relative_stability") if name in usual]
    xr.testing.assert_allclose(small[means], usual[means], rtol=0, atol=1e-15)
    xr.testing.assert_identical(small.drop_vars(means), usual.drop_vars(means))
