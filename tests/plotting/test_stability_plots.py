import numpy as np
import pandas as pd
import pytest
from drawn import artists, clashes, points, texts
from hypothesis import given
from hypothesis import strategies as st
from made_up import made_up_run
from matplotlib.colors import to_hex
from matplotlib.figure import Figure

from longstab.plotting import heatmaps
from longstab.plotting.canvas import cluster_colour, plain
from longstab.results import build

PLOTS = "trajectories", "heatmaps", "budget", "agreement", "flow", "subject"
AWKWARD = ["<b>x</b>", "$a_b$", "=1+1", r"$\frac$", "_hidden", "two\nlines"]


@pytest.fixture(scope="module")
def ds():
    return build(made_up_run(k=3, m=2))


def visits(ds, subject):
    rows = ds["observed_subject"].values == subject
    return np.column_stack([ds["observed_time"].values[rows], ds["observed_value"].values[rows]])


def together(ds):
    labels = ds["boot_labels"].values
    return (labels[..., None] == labels[..., None, :]).mean(axis=1)


def test_each_panel_holds_its_clusters_visits_with_the_ambiguous_marked(ds):
    for (m, cluster), ax in np.ndenumerate(ds.longstab.plot_trajectories("all")):
        members = ds["labels"].values[m] == cluster
        for kind, flag in ("subject", False), ("ambiguous", True):
            expected = [visits(ds, i).tolist() for i in np.flatnonzero(members & (ds["ambiguous"].values[m] == flag))]
            assert sorted(path.tolist() for path in artists(ax, kind)[0].get_segments()) == sorted(expected)
        (mean,) = artists(ax, "mean curve")
        assert mean.get_ydata() == pytest.approx(np.flatnonzero(members).mean())
        assert mean.get_color() == cluster_colour(cluster)
        assert f"n = {members.sum()}" in ax.get_title()


def test_plots_of_one_partition_show_the_recommended_one(ds):
    named = ds.longstab.name_clusters(["low", "middle", "high"], representation="bspline")
    sizes = ds["cluster_size"].sel(representation="bspline").values
    assert sizes.tolist() != ds["cluster_size"].values[0].tolist()
    titles = [ax.get_title() for ax in named.longstab.plot_trajectories(clusters=["high", 0])]
    assert [title.splitlines()[:2] for title in titles] == [["high", f"n = {sizes[2]}"], ["low", f"n = {sizes[0]}"]]


@pytest.mark.parametrize("plot", sorted({*PLOTS} - {"budget"}))
def test_names_stand_for_numbers_and_stay_text(ds, plot):
    names = ["$a_b$", "_hidden", "<b>x</b>"]
    drawn = {
        text: formula
        for text, formula, *_ in texts(getattr(ds.longstab.name_clusters(names).longstab, f"plot_{plot}")())
    }
    assert [drawn[name] for name in names] == [False] * 3
    assert not any("cluster 0" in text for text in drawn)


def test_a_large_cluster_is_sampled_with_its_share_of_ambiguous_subjects():
    ds = build(made_up_run(n=600, m=1))
    ax = ds.longstab.plot_trajectories(clusters=1, max_subjects=20)
    settled, ambiguous = (len(artists(ax, kind)[0].get_segments()) for kind in ("subject", "ambiguous"))
    assert settled + ambiguous == 20
    assert ambiguous == np.ceil(20 * ds["ambiguous"].values[0, ds["labels"].values[0] == 1].mean())
    assert "A sample of 20" in ax.figure.legends[0].get_title().get_text()


def test_an_outlier_is_drawn_and_does_not_set_the_range():
    run = made_up_run(m=1)
    run.outlier[0], run.panel.outcomes[0].y[0] = True, 1e6
    ds = build(run)
    ax = ds.longstab.plot_trajectories(clusters=int(ds["labels"][0, 0]))
    assert artists(ax, "outlier")[0].get_segments()[0][0, 1] == 1e6
    assert ax.get_ylim()[1] < 100


def test_without_class_curves_the_members_mean_is_drawn():
    run = made_up_run(m=1)
    run.references["ols"].class_curves[:] = np.nan
    ds = build(run)
    rows = ds["labels"].values[0, ds["observed_subject"].values] == 0
    expected = pd.Series(ds["observed_value"].values[rows]).groupby(ds["observed_time"].values[rows]).mean()
    np.testing.assert_allclose(points(ds.longstab.plot_trajectories(clusters=0), "mean curve"), expected.reset_index())


def test_heatmaps_share_one_order(ds):
    order, *_ = heatmaps.arrange(ds)
    shares = together(ds)[:, order][:, :, order]
    assert sorted(order) == list(range(40))
    expected = shares.mean(axis=0), (shares * (1 - shares)).mean(axis=0), shares.var(axis=0)
    for ax, matrix in zip(ds.longstab.plot_heatmaps(), expected, strict=True):
        np.testing.assert_allclose(ax.images[0].get_array(), matrix, atol=1e-12)
    alone = ds.longstab.plot_heatmaps("coclustering", representation="bspline")
    np.testing.assert_allclose(alone.images[0].get_array(), shares[1])


def test_a_large_heatmap_holds_means_of_blocks_of_distinct_pairs():
    ds = build(made_up_run(n=600, m=2, n_boot=10))
    order, *_ = heatmaps.arrange(ds)
    shares = together(ds).mean(axis=0)[order][:, order]
    np.fill_diagonal(shares, np.nan)
    image = ds.longstab.plot_heatmaps("coclustering").images[0].get_array()
    np.testing.assert_allclose(image, np.nanmean(shares.reshape(200, 3, 200, 3), axis=(1, 3)))


def test_the_budget_stacks_the_two_terms(ds):
    overall, ranked, named = ds.longstab.plot_budget()
    shares, pairs = together(ds), np.triu_indices(40, 1)
    sampling, representation = ([bar.get_width() for bar in bars] for bars in overall.containers)
    each = (shares * (1 - shares))[:, *pairs].mean(axis=1)
    assert sampling == pytest.approx([each.mean(), *each])
    assert representation == pytest.approx([shares.var(axis=0)[pairs].mean(), 0, 0])
    table = ds.longstab.subjects()
    steps = artists(ranked, "representation")[0].get_data()
    np.testing.assert_allclose(steps.baseline, table["sampling_variance"])
    np.testing.assert_allclose(steps.values - steps.baseline, table["representation_variance"])
    assert [label.get_text() for label in named.get_yticklabels()] == list(map(str, table.index[:10]))


def test_agreement_shows_means_and_percentiles(ds):
    ari, jaccard = ds.longstab.plot_agreement()
    np.testing.assert_allclose(points(ari, "mean")[:, 0], ds["ari"].mean("replicate"))
    np.testing.assert_allclose(points(ari, "interval")[:4, 0], np.quantile(ds["ari"][0], [0.1, 0.9, 0.25, 0.75]))
    np.testing.assert_allclose(points(jaccard, "mean")[:, 0], ds["jaccard"].mean("replicate").values.ravel())
    assert [line.get_color() for line in artists(jaccard, "mean")] == [cluster_colour(c) for c in range(3)] * 2


def test_ribbons_carry_the_cross_tabulation_from_block_to_block(ds):
    ax = ds.longstab.plot_flow()
    found = np.zeros((3, 3))

    def block(side, height):
        return next(c for c, bar in enumerate(ax.containers[side]) if 0 < height - bar.get_y() < bar.get_height())

    for path, colour in zip(ax.collections[0].get_paths(), ax.collections[0].get_facecolors(), strict=True):
        start, end, _, other = path.vertices[[0, 24, 25, 49], 1]
        source = block(0, start + 0.5)
        found[source, block(1, end + 0.5)] += other - start
        assert to_hex(colour) == cluster_colour(source).lower()
    np.testing.assert_allclose(found, pd.crosstab(*ds["labels"].values))


def test_a_pair_up_close(ds):
    upper, lower = ds.longstab.plot_subject(103, 107)[:, 0]
    np.testing.assert_array_equal(points(upper, "visits"), np.concatenate([visits(ds, 3), visits(ds, 7)]))
    fitted = ds["features"].values[0, 3, :2] @ ds["feature_curve"].values[0, :2, 0]
    np.testing.assert_allclose(artists(upper, "fit")[0].get_ydata(), fitted)
    assert f"together in {together(ds)[0, 3, 7]:.0%}" in upper.get_title()
    frequency = ds["label_frequency"].values[0, [3, 7]]
    np.testing.assert_allclose([bar.get_width() for bar in lower.patches], frequency[frequency > 0])


def test_the_default_subject_is_the_least_stable(ds):
    legend = ds.longstab.plot_subject()[0, 0].figure.legends[0]
    assert legend.get_texts()[0].get_text() == f"A: subject {ds.longstab.subjects().index[0]}"


def test_subjects_with_ids_of_several_columns_are_found():
    ids = pd.MultiIndex.from_product([["north", "south"], range(6)], names=["site", "number"])
    ds = build(made_up_run(n=12, m=1, ids=ids))
    np.testing.assert_array_equal(points(ds.longstab.plot_subject(("south", 1))[0], "visits"), visits(ds, 7))


def test_a_slice_is_plotted_as_the_slice(ds):
    ax = ds.sel(representation="bspline").longstab.plot_budget("overall")
    (bars,) = ax.containers
    assert [bar.get_width() for bar in bars] == pytest.approx([ds["sampling_instability"].values[1]] * 2)


@pytest.mark.slow
def test_a_term_that_was_not_assessed_is_not_drawn_as_zero(ds):
    one = ds.sel(representation=["ols"])
    assert [ax.get_title() for ax in one.longstab.plot_heatmaps()] == ["co-clustering", "sampling variance"]
    assert "representation" not in [text for text, *_ in texts(one.longstab.plot_budget())]


def test_the_budgets_errors_are_the_summarys_and_within_its_axis():
    ds = build(made_up_run(n=12, m=2, n_boot=20))
    ax = ds.longstab.plot_budget("overall")
    low, high = points(ax, "error")[:, 0].reshape(-1, 2).T
    assert all(f"± {error:.4f}" in ds.longstab.summary(details=True) for error in (high - low) / 2)
    assert high.max() < ax.get_xlim()[1]


def test_plots_draw_on_given_axes(ds):
    figure = Figure()
    one, *three = figure.subplots(1, 4)
    assert ds.longstab.plot_flow(ax=one) is one
    assert list(ds.longstab.plot_heatmaps(ax=three)) == three
    assert not figure.legends


@pytest.mark.parametrize(
    ("plot", "options", "message"),
    [
        ("trajectories", {"representations": "olss"}, r"no representation \['olss'\].*'ols'"),
        ("trajectories", {"outcome": "z"}, "no outcome"),
        ("trajectories", {"max_subjects": 0}, "max_subjects"),
        ("subject", {"subject": "103"}, "no subject"),
        ("heatmaps", {"terms": "total"}, "must be taken from"),
        ("budget", {"ax": Figure().subplots()}, r"plt.subplots\(1, 3\)"),
        ("survival", {}, "models no event"),
        ("classes", {"k": 2}, "k= chooses among"),
        ("flow", {"across": "k"}, "across"),
        ("power", {}, "needs a result of longstab.controls"),
    ],
)
def test_bad_requests_are_named(ds, plot, options, message):
    with pytest.raises(ValueError, match=message):
        getattr(ds.longstab, f"plot_{plot}")(**options)


def test_ids_stay_text():
    ds = build(made_up_run(n=6, m=1, ids=pd.Index(AWKWARD)))
    for axes in ds.longstab.plot_budget("least_stable"), ds.longstab.plot_heatmaps("sampling"):
        drawn = {text: formula for text, formula, *_ in texts(axes)}
        assert [drawn[id.replace("\n", " ")] for id in AWKWARD] == [False] * 6
    drawn = [text for text, *_ in texts(ds.longstab.plot_subject("$a_b$", "_hidden"))]
    assert {"A: subject $a_b$", "B: subject _hidden"} <= set(drawn)


@given(st.text("$\\_ab{}\n\x00", max_size=30), st.integers(6, 20))
def test_a_label_is_never_a_formula_and_never_too_long(text, most):
    label = Figure().text(0, 0, "")
    drawn, formula = label._preprocess_math(plain(text, most))
    assert not formula
    assert len(drawn) <= most
    assert drawn == text or len(text) > most or not text.isprintable()


@pytest.mark.slow
@pytest.mark.parametrize("plot", PLOTS)
def test_no_labels_clash_with_six_clusters_and_long_names(plot):
    ids = pd.Index([f"university-hospital-of-the-north/ward-7/patient-{i:06}" for i in range(90)])
    ds = build(made_up_run(n=90, k=6, m=4, ids=ids))
    ds = ds.longstab.name_clusters([f"persistently high, with a late and steep decline {c}" for c in range(6)])
    assert clashes(getattr(ds.longstab, f"plot_{plot}")()) == []


@pytest.mark.parametrize("plot", PLOTS)
def test_pairs_and_subjects_that_were_never_evaluated_can_be_plotted(plot):
    ds = build(made_up_run(n=12, m=1, n_boot=1, evaluate="out_of_bag"))
    assert clashes(getattr(ds.longstab, f"plot_{plot}")()) == []
