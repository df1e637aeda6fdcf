"""Names as long as a paper's are drawn whole, and clear of one another."""

import numpy as np
import pytest
from drawn import clashes, texts
from hypothesis import given
from hypothesis import strategies as st

import longstab
from longstab.plotting.canvas import plain

pytestmark = pytest.mark.slow

TIME, OUTCOME = "months since the first dose of study treatment", "Montgomery-Asberg depression rating scale, total"
OUTSIDE = "Sheehan disability scale at the end of follow-up"
REPRESENTATIONS = {
    "straight line by ordinary least squares": "ols",
    "cubic B-spline with knots at quartiles": "bspline",
}
NAMES = [f"persistently high, with a late and steep decline {c}" for c in range(6)]


@pytest.fixture(scope="module")
def results():
    panel = longstab.simulate.classes(n=90, rng=0).rename(columns={"time": TIME, "y": OUTCOME})
    panel[OUTSIDE] = np.sin(panel["id"])
    call = {"id": "id", "time": TIME, "y": OUTCOME, "representations": REPRESENTATIONS, "k": 6, "n_boot": 10}
    call |= {"clusterer": "kmeans", "rng": 0, "n_jobs": 1}
    ds = longstab.stability(panel, **call).longstab.name_clusters(NAMES)
    return {
        "stability": ds,
        "select_k": longstab.select_k(panel, n_panels=0, **call),
        "controls": longstab.controls(panel, n_controls=19, n_panels=1, separations=[4], **call),
        "external": longstab.external(ds, OUTSIDE, data=panel),
    }


@pytest.mark.parametrize(
    ("result", "plot"),
    [
        *(("stability", plot) for plot in ("classes", "trajectories", "subject", "agreement", "budget", "flow")),
        ("select_k", "classes"),
        ("select_k", "select_k"),
        ("controls", "gap"),
        ("controls", "power"),
        ("external", "external"),
    ],
)
def test_names_are_whole_and_do_not_clash(results, result, plot):
    axes = getattr(results[result].longstab, f"plot_{plot}")()
    assert [text for text, *_ in texts(axes) if "…" in text] == []
    assert clashes(axes) == []


def test_long_titles_do_not_flatten_the_panels(results):
    heights = []
    for ds in results["stability"], results["stability"].longstab.name_clusters(list("abcdef")):
        ax, *_ = ds.longstab.plot_trajectories()
        ax.figure.draw_without_rendering()
        heights.append(ax.bbox.height)
    assert heights[0] == pytest.approx(heights[1], rel=0.03)


def test_a_columns_name_wraps_between_its_words():
    assert plain("MADRS_TOTAL_CHANGE at follow-up", width=14).splitlines() == ["MADRS_TOTAL_", "CHANGE at", "follow-up"]


@given(st.text("ab _-", max_size=60), st.integers(2, 20))
def test_wrapping_loses_no_letter(text, width):
    lines = plain(text, width=width).splitlines()
    assert "".join(lines).replace(" ", "") == text.replace(" ", "")
    assert all(len(line) <= width for line in lines)
