import io

import numpy as np
import pytest
from matplotlib.figure import Figure

import longstab
from longstab.plotting.study import plot_study


@pytest.fixture(scope="module")
def ds():
    def generator(cost, rng, **options):
        return longstab.simulate.hidden_curvature(rng=rng, **options)

    grid = {"separation": [3, 0.1], "n": [20, 30], "noise": [0.1, 0.3], "cost": ["$x^$", "free"]}
    options = {"representations": ["ols", "bspline"], "clusterer": "kmeans", "seeds": 2, "n_boot": 5, "n_jobs": 1}
    return longstab.study(generator, grid, k=2, rng=0, **options)


@pytest.mark.slow
def test_four_parameters_make_a_map_in_panels(ds):
    axes = plot_study(ds)
    assert axes.shape == (2, 2)
    expected = ds.representation_excess.sel(noise=0.3, cost="$x^$").transpose("n", "separation")
    np.testing.assert_allclose(axes[1, 0].images[0].get_array(), expected)
    assert axes[1, 0].images[0].norm(0) == 0.5
    axes[0, 0].figure.savefig(io.BytesIO())


@pytest.mark.slow
def test_curves_run_along_the_sorted_parameter(ds):
    part = ds.sel(n=20, noise=0.1, cost=["free"])
    ax = plot_study(part, "recovery", ax=Figure().subplots())
    curve, _, (bars,) = ax.containers[1]
    spline = part.sel(representation="bspline", cost="free").sortby("separation")
    np.testing.assert_allclose(np.array(curve.get_data(), float), [spline.separation, spline.recovery])
    np.testing.assert_allclose(np.ptp(bars.get_segments(), axis=1)[:, 1], 4 * spline.recovery_se, atol=1e-12)


def test_other_layouts(ds):
    plot_study(ds.sel(n=20), x="cost")[0, 0].figure.savefig(io.BytesIO())
    assert plot_study(ds.sel(n=20, cost="free"), "recovery", y="separation").shape == (2,)
    assert plot_study(ds.sel(n=20, cost="free", representation=["ols"]), "ari", y="noise").get_xlabel() == "separation"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"measures": "recovery"}, "Slice the study"),
        ({"measures": "power"}, "must be taken from"),
        ({"measures": ["ari", "jaccard"]}, "one measure"),
        ({"x": "n", "y": "n"}, "must be taken from"),
    ],
)
def test_what_cannot_be_drawn_is_refused(ds, options, message):
    with pytest.raises(ValueError, match=message):
        plot_study(ds, **options)


def test_several_clusterers_have_four_terms_and_a_line_for_each_method():
    options = {"representations": ["ols", "bspline"], "clusterer": ["kmeans", "gmm"], "seeds": 2, "n_boot": 5}
    ds = longstab.study(longstab.simulate.classes, {"separation": [1, 4], "n": [30]}, k=2, rng=0, n_jobs=1, **options)
    assert len(plot_study(ds).containers) == 4
    last = plot_study(ds, "recovery").containers[-1]
    assert last.get_label() == "gmm on bspline"
    expected = ds.recovery.sel(clusterer="gmm", representation="bspline").squeeze()
    np.testing.assert_allclose(last.lines[0].get_ydata().astype(float), expected)
    assert plot_study(ds, "recovery", x="separation", y="n").shape == (2, 2)
