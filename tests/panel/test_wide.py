import json
from dataclasses import asdict

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import longstab
from longstab.panel import Schema, make_panel


def wide(labels):
    """Two subjects, whose values number the columns."""
    return pd.DataFrame([range(len(labels))] * 2, columns=labels)


def times_of(panel):
    curves = panel.take(np.array([0])).outcomes[0]
    return curves.time[curves.y.argsort()].tolist()


def stored(panel):
    return Schema(**json.loads(json.dumps(asdict(panel.schema))))


@pytest.mark.parametrize(
    ("labels", "times"),
    [
        (["hba1c_0", "hba1c_6", "hba1c_12"], [0, 6, 12]),
        (["1960 [YR1960]", "1962 [YR1962]"], [1960, 1962]),
        (["week-1", "week-2"], [1, 2]),
        (["t1_sf36", "t2_sf36"], [1, 2]),
        (["phq9_m0.5", "phq9_m1", "phq9_m1.5"], [0.5, 1, 1.5]),
        (["y.0.5", "y.1", "y.1.5"], [0.5, 1, 1.5]),
        (["m0.25", "m0.5", "m0.75"], [0.25, 0.5, 0.75]),
        (["1/30/20", "1/31/20", "2/2/20"], [0, 1, 3]),
        (["30.01.2020", "02.02.2020"], [0, 3]),
        (["Dec 2019", "Jan 2020", "Feb 2020"], [0, 31, 62]),
        (["30-Dec-99", "2-Jan-00"], [0, 3]),
        (["bmi92", "bmi96", "bmi98"], [92, 96, 98]),
        (["day00", "day07", "day90"], [0, 7, 90]),
        (["y0", "y7", "y90"], [0, 7, 90]),
        (["y00", "y24", "y48", "y96"], [0, 24, 48, 96]),
    ],
)
def test_labels(labels, times):
    panel = make_panel(wide(labels))
    assert times_of(panel) == times
    assert times_of(make_panel(wide(labels[-1:]), like=stored(panel))) == times[-1:]


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        (["bmi98", "bmi00"], "'bmi98' and 'bmi00' may be two-digit years"),
        (["bmi00", "bmi02", "bmi96", "bmi98"], "two-digit years"),
        (["96", "98", "00"], "two-digit years"),
        ([96, 98, 0, 2], "two-digit years"),
        (["inc98", "inc2000"], "two-digit years"),
        ([f"inc{year % 100:02}" for year in range(1969, 2023, 2)], "two-digit years"),
        (["1/1/20", "2/1/20", "3/1/20"], "which part is the day"),
        (["X1.30.20", "X1.31.20", "X2.2.20"], "pick its time columns"),
        (["cd4.0", "cd4.6", "cd4.12"], "pick its time columns"),
        (["day-7", "day-1"], "pick its time columns"),
        (["1998-99", "1999-00"], "give each column's time"),
        (["a1_t1", "a2_t3"], "pick its time columns"),
    ],
)
def test_ambiguous_labels_need_their_times(labels, message):
    with pytest.raises(ValueError, match=message):
        make_panel(wide(labels))
    times = list(range(10, 10 + len(labels)))
    assert times_of(make_panel(wide(labels), y=labels, time=times)) == times


def test_the_summary_states_inferred_times():
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(30, 3)), columns=["a1c_0", "a1c_6", "a1c_12"])
    summary = longstab.stability(frame, k=2, representations="ols", clusterer="kmeans", n_boot=2).longstab.summary()
    assert "Times read from the column labels: a1c_0 = 0, a1c_6 = 6, a1c_12 = 12." in summary
    assert make_panel(frame, time=[0, 1, 2]).schema.notes == []
    assert make_panel(wide([str(year) for year in range(1960, 2017)])).schema.notes[0].endswith("1969, ..., 2016.")
    assert "1/30/20 = 2020-01-30," in make_panel(wide(["1/30/20", "2/2/20"])).schema.notes[0]


cell = st.one_of(st.just(np.nan), st.integers(0, 5).map(float))


@given(st.lists(st.tuples(cell, cell, cell, cell, cell), max_size=8))
def test_columns_of_times_match_a_long_frame(rows):
    frame = pd.DataFrame([(1, 2, 3, 4, 5), *rows], columns=["o1", "o2", "o3", "t2", "t3"])
    parts = [pd.DataFrame({"t": frame.get(f"t{j}", -1), "y": frame[f"o{j}"]}) for j in (1, 2, 3)]
    expected = make_panel(pd.concat(parts).rename_axis("id"), id="id", time="t", y="y")
    panel = make_panel(frame, y=["o1", "o2", "o3"], time=[-1, "t2", "t3"])
    again = make_panel(frame.iloc[:, ::-1], like=stored(panel))
    for found in panel, again, make_panel(frame, y="o1:o3", time=[-1, "t2:t3"]):
        assert (found.ids.tolist(), found.unused_rows) == (expected.ids.tolist(), expected.unused_rows)
        for name in "offsets", "time", "y":
            np.testing.assert_array_equal(getattr(found.outcomes[0], name), getattr(expected.outcomes[0], name))


def test_columns_of_dates():
    dates = {"d1": pd.to_datetime(["2020-01-01", "2020-01-05"]), "d2": pd.to_datetime(["2020-01-03", None])}
    panel = make_panel(wide(["a", "b"]).assign(**dates), time=["d1", "d2"])
    assert (panel.outcomes[0].time.tolist(), panel.unused_rows) == ([0, 2, 4], {"missing time": 1})


def test_new_data_with_times_given_by_hand():
    like = stored(make_panel(wide(["pre", "post", "later"]), time=np.array([0, 2, 8])))
    assert times_of(make_panel(wide(["later", "pre"]), like=like)) == [8, 0]
    assert times_of(make_panel(wide(["a", "b", "c"]), y=["a", "b", "c"], like=like)) == [0, 2, 8]
    assert times_of(make_panel(wide(["a", "b"]), y=["a", "b"], time=[1, 3], like=like)) == [1, 3]
    with pytest.raises(ValueError, match="were given for the columns 'pre'"):
        make_panel(wide(["w1", "w2", "w3"]), like=like)


def test_an_array_with_times():
    panel = make_panel(wide(range(3)).to_numpy(), time=(0, 2, 8))
    assert times_of(panel) == times_of(make_panel(np.array([[1, 2, 3]]), like=stored(panel))) == [0, 2, 8]


def test_an_array_with_outcomes_last():
    values = np.arange(12.0).reshape(2, 3, 2)
    one, both = make_panel(values[:, :, :1]), make_panel(values)
    assert one.schema == make_panel(values[:, :, 0]).schema
    assert [curves.y.tolist() for curves in both.outcomes] == [[0, 2, 4, 6, 8, 10], [1, 3, 5, 7, 9, 11]]
    with pytest.raises(ValueError, match="swapaxes"):
        make_panel(values[:, :1])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"y": ["pre", "post"]}, r"do not show the times.*add time=\[\.\.\.\]"),
        ({"y": ["pre", "post"], "time": [0, 1, 2]}, "time= has 3 entries"),
        ({"y": ["pre", "post"], "time": [0, "when"]}, "no column 'when'"),
        ({"y": ["pre", "post"], "time": [0, "post"]}, "given twice"),
        ({"y": "post:pre"}, "Swap them"),
        ({"id": "pre", "y": ["post", "later"], "time": [0, 1]}, "With several times.* has several"),
    ],
)
def test_errors_advise_something_new(options, message):
    with pytest.raises(ValueError, match=message):
        make_panel(wide(["pre", "post", "later"]), **options)
