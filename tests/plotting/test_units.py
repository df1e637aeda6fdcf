"""Whatever the family, plots are in the user's units."""

import numpy as np
from panels import COLUMNS, rising

import longstab


def fitted(frame, **options):
    return longstab.fit(frame, **COLUMNS, k=2, rng=0, **options)


def lines(ax, label):
    return [each.get_xydata() for each in ax.lines if each.get_label() == label]


def totals(frame, model, cluster, column):
    """At each time, weighted by posterior."""
    return (frame[column] * model.model_posterior.values[frame.id, cluster]).groupby(frame.time).sum()


def test_a_subjects_curve_is_its_line_on_the_links_scale_taken_back():
    frame = rising("skewed")
    model = fitted(frame, family="skewed", clusterer="gmm", representation=longstab.OLS())
    link, own = longstab.results.settings_of(model).families["y"].build(), frame[frame.id == 40]
    ax = model.longstab.plot_subject(40).flat[0]
    ((time, curve),), (visits,) = np.transpose(lines(ax, "fit"), (0, 2, 1)), lines(ax, "visits")
    line = np.polyval(np.polyfit(own.time, link.working(own.y.to_numpy()), 1), time)
    np.testing.assert_allclose(link.working(curve), line, atol=1e-6)
    np.testing.assert_allclose(visits, own[["time", "y"]])


def test_a_binary_outcome_shows_proportions_and_no_subjects():
    frame = rising("binary").assign(one=1)
    model = fitted(frame)
    for cluster, ax in enumerate(model.longstab.plot_trajectories().flat):
        assert "subject" not in [each.get_label() for each in ax.collections]
        proportions = totals(frame, model, cluster, "y") / totals(frame, model, cluster, "one")
        np.testing.assert_allclose(lines(ax, "observed")[0][:, 1], proportions)
    assert "observed proportion" in ax.figure.legends[0].get_texts()[0].get_text()
    (curve,) = lines(model.longstab.plot_subject(40).flat[0], "fit")
    assert 0 <= curve[:, 1].min() < curve[:, 1].max() <= 1


def test_a_binary_outcome_reads_as_a_proportion_whatever_its_codes():
    ax = fitted(rising("binary").eval("y = 1 + 4 * y")).longstab.plot_classes()
    assert ax.get_ylabel() == "y (proportion of 5s)"
    assert ax.yaxis.get_major_formatter().format_ticks([1, 2, 5]) == ["0", "0.25", "1"]


def test_lines_of_grades_lie_apart_and_near_their_grades():
    frame = longstab.simulate.classes(n=40, family="ordinal", rng=0)
    model = fitted(frame, family="ordinal", clusterer="group_based")
    heights = np.array(model.longstab.plot_trajectories()[0].collections[0].get_segments())[..., 1]
    shifts = heights - heights.round()
    assert np.abs(shifts).max() <= 1 / 8
    assert len(np.unique(shifts.round(9))) == len(heights)


def test_counts_with_an_exposure_show_rates():
    frame = rising("count")
    model, own = fitted(frame, family="poisson", exposure="years"), frame[frame.id == 40]
    ax = model.longstab.plot_classes()
    assert ax.get_ylabel() == "y per unit of years"
    for cluster, points in enumerate(lines(ax, "observed")):
        rates = totals(frame, model, cluster, "y") / totals(frame, model, cluster, "years")
        np.testing.assert_allclose(points[:, 1], rates)
    (visits,) = lines(model.longstab.plot_subject(40).flat[0], "visits")
    np.testing.assert_allclose(visits[:, 1], own.y / own.years)
