"""Plots of several clusterers, of rivals, and of given labels."""

import numpy as np
import pytest
from drawn import artists, clashes, points
from matplotlib.colors import to_hex
from panels import bundled, run

from longstab.plotting import heatmaps
from longstab.plotting.canvas import TERM_COLOURS

TERMS = "sampling", "representation", "clusterer", "interaction"
CHICKS = bundled("chickweight")


@pytest.fixture(scope="module")
def grid():
    ds = run(CHICKS, k=3, clusterer="all", representations=["ols", "quadratic"])
    return ds.longstab.name_clusters(["a", "b", "c"], representation="quadratic", clusterer="kmeans")


@pytest.fixture(scope="module")
def given():
    labels = CHICKS.groupby("id").y.last().gt(200).map({True: "heavy", False: "light"})
    return run(CHICKS, k=None, labels=labels, representations=["ols", "quadratic"])


@pytest.mark.slow
def test_the_budget_and_the_heatmaps_have_all_four_terms(grid):
    overall = grid.longstab.plot_budget("overall")
    assert [bars[0].get_width() for bars in overall.containers] == pytest.approx(
        [grid[f"mean_{term}_variance"].item() for term in TERMS]
    )
    assert overall.get_yticklabels()[4].get_text() == "group_based, quadratic"
    own = grid["sampling_instability"].sel(clusterer="group_based", representation="quadratic")
    assert overall.containers[0][4].get_width() == pytest.approx(own.item())
    order, *_ = heatmaps.arrange(grid)
    for ax, term in zip(grid.longstab.plot_heatmaps()[1:], TERMS, strict=True):
        expected = grid[f"{term}_variance"].values[order][:, order]
        np.testing.assert_allclose(ax.images[0].get_array(), expected, atol=1e-12)
    alone = grid.longstab.plot_heatmaps("coclustering", representation="quadratic").images[0].get_array()
    expected = grid["coclustering"].sel(representation="quadratic").mean("clusterer").values
    np.testing.assert_allclose(alone, expected[order][:, order])


@pytest.mark.slow
def test_a_colour_means_the_recommended_clusterers_cluster_in_every_plot(grid):
    own = grid.sel(clusterer="kmeans", representation="quadratic")
    assert own["matched_cluster"].values.tolist() != [0, 1, 2]
    classes = grid.longstab.plot_classes()
    np.testing.assert_allclose(points(classes, "cluster 1")[:, 1], own["class_curve"][1, 0])
    assert "kmeans on quadratic" in classes.figure.legends[0].get_title().get_text()
    flow = grid.longstab.plot_flow()
    assert [label.get_text() for label in flow.get_xticklabels()] == grid["clusterer"].values.tolist()
    assert [bar.get_height() for bar in flow.containers[2]] == own["cluster_size"].values.tolist()
    assert [text.get_text() for text in flow.figure.legends[0].get_texts()] == ["a", "b", "c"]
    jaccard = grid.longstab.plot_agreement(indices="jaccard")
    np.testing.assert_allclose(points(jaccard, "mean")[-3:, 0], own["jaccard"].mean("replicate"))


def test_rivals_flank_the_partition():
    ds = run(CHICKS, representations="ols")
    ax = ds.longstab.plot_flow(across="clusterer")
    sizes = [[bar.get_height() for bar in bars] for bars in ax.containers]
    assert sizes.pop(1) == ds["cluster_size"].values[0].tolist()
    assert sizes == ds["rival_cluster_size"].sortby(-ds["rival_ari"]).values.tolist()
    with pytest.raises(ValueError, match="no rivals"):
        ds.drop_dims("rival").longstab.plot_flow(across="clusterer")


def test_a_group_based_partition_is_not_called_growth():
    ax = run(CHICKS, clusterer="group_based", representations="ols").longstab.plot_flow(across="clusterer")
    assert ax.get_xticklabels()[1].get_text() == "group_based on ols"


def test_one_representation_leaves_the_clusterers_term_its_colour(grid):
    ax = grid.sel(representation=["ols"]).longstab.plot_budget("overall")
    drawn = {bars.get_label(): to_hex(bars[0].get_facecolor()).upper() for bars in ax.containers}
    assert drawn == {term: TERM_COLOURS[term] for term in ("sampling", "clusterer")}


@pytest.mark.slow
def test_given_labels_show_their_groups_means_and_their_support(given):
    ax = given.longstab.plot_classes()
    heavy = CHICKS[CHICKS.groupby("id").y.transform("last") > 200]
    np.testing.assert_allclose(artists(ax, "observed")[0].get_xydata(), heavy.groupby("time").y.mean().reset_index())
    words = " ".join(text.get_text() for text in ax.figure.legends[0].get_texts())
    assert "heavy" in words
    assert "posterior" not in words
    assert "pointwise" not in words
    assert all(ax.get_title().startswith("support") for ax in given.longstab.plot_agreement())
    assert given.longstab.plot_flow().get_xticklabels()[1].get_text() == "your labels"


@pytest.mark.slow
@pytest.mark.parametrize("plot", ["classes", "trajectories", "heatmaps", "budget", "agreement", "flow", "subject"])
def test_no_labels_clash(grid, given, plot):
    assert [clashes(getattr(ds.longstab, f"plot_{plot}")()) for ds in (grid, given)] == [[], []]


@pytest.mark.slow
def test_the_report_takes_them(grid, given, tmp_path):
    text = grid.longstab.report(tmp_path / "grid.html").read_text("utf-8")
    assert "From one clusterer to the next" in text
    assert "interaction</button>" in text
    text = given.longstab.report(tmp_path / "given.html").read_text("utf-8")
    assert "support the labels" in text
    assert "support</button>" in text
    assert "posterior</button>" not in text
