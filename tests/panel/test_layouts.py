import numpy as np
import pandas as pd
import pytest
import xarray as xr
from optional import require

from longstab.panel import make_panel

VALUES = np.array([[4.0, np.nan, 6], [1, 2, 3]])
IDS, TIMES = ["b", "a"], [0, 2, 10]
LONG = pd.DataFrame({"id": np.repeat(IDS, 3), "t": TIMES * 2, "y": VALUES.ravel()})


def assert_clean(panel):
    curves = panel.outcomes[0]
    assert panel.ids.tolist() == ["a", "b"]
    assert curves.offsets.tolist() == [0, 3, 5]
    assert curves.time.tolist() == [0, 2, 10, 0, 10]
    assert curves.y.tolist() == [1, 2, 3, 4, 6]


def check(data, **options):
    """The data give the clean panel, and do so again as new data."""
    panel = make_panel(data, **options)
    assert_clean(panel)
    assert_clean(make_panel(data, like=panel.schema))
    return panel


@pytest.mark.parametrize(
    "data",
    [VALUES, VALUES.tolist(), np.asfortranarray(VALUES, "f4"), np.ma.masked_equal([[4, -9, 6], [1, 2, 3]], -9)],
)
def test_arrays(data):
    panel = make_panel(data, groups=["y", "x"])
    assert (panel.ids.tolist(), panel.groups.tolist(), panel.schema.time_kind) == ([0, 1], [1, 0], "position")
    assert (panel.outcomes[0].time.tolist(), panel.outcomes[0].y.tolist()) == ([0, 2, 0, 1, 2], [4, 6, 1, 2, 3])


def test_index_levels_series_and_other_tables():
    indexed = LONG.set_index(["id", "t"])
    for data in [indexed, indexed["y"], LONG.set_index("id"), LONG.to_dict("list"), LONG.to_records()]:
        check(data, id="id", time="t", y="y")
    check(indexed["y"], id="id", time="t")
    check(LONG.set_axis([0, 1, 2], axis=1), id=0, time=1, y=2)
    check(LONG.set_axis(["n° sujet", "âge (ans)", "poids"], axis=1), id="n° sujet", time="âge (ans)", y="poids")


@pytest.mark.parametrize(
    "header",
    [
        TIMES,
        ["0", "2", "10"],
        ["week 0", "week 2", "week 10"],
        ["bmi_0m", "bmi_2m", "bmi_10m"],
        pd.to_datetime(["2020-01-01", "2020-01-03", "2020-01-11"]),
        ["2020-01-01", "2020-01-03", "2020-01-11"],
        pd.to_timedelta(TIMES, "D"),
    ],
)
def test_wide_frames(header):
    wide = pd.DataFrame(VALUES, IDS, header)
    check(wide)
    check(wide.iloc[:, ::-1])
    more = wide.rename_axis("id").reset_index().assign(site=["n", "m"])
    assert check(more, id="id", groups="site").groups.tolist() == [0, 1]
    assert check(more, id="id", y=list(header), groups=more["site"]).groups.tolist() == [0, 1]


def test_pivoted_frames():
    assert check(LONG.pivot(index="id", columns="t", values="y")).schema.time == "t"
    check(LONG.set_index(["id", "t"]).unstack())


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (LONG, {}, "id=, time= and y="),
        (LONG, {"id": "id"}, "id=, time= and y="),
        (LONG, {"id": "id", "y": "y"}, "also needs time="),
        (LONG.assign(y1=1, y2=2), {"id": "id", "y": ["y1", "y2"]}, "subject 'a' has several"),
        (pd.DataFrame(VALUES, columns=["bmi0", "bmi1", "sbp0"]), {}, "pick its time columns"),
        (VALUES, {"y": "y"}, "name the columns of a frame"),
        (VALUES[0], {}, "2-D array"),
        ([[1, 2], [3]], {}, "differ in length"),
        (xr.DataArray(VALUES, dims=["p", "q"]), {}, "which of the dimensions 'p', 'q'"),
        (xr.DataArray(VALUES, dims=["p", "day"]), {"time": "days"}, "Did you mean 'day'"),
    ],
)
def test_no_layout_is_guessed(data, options, message):
    with pytest.raises(ValueError, match=message):
        make_panel(data, **options)


def test_an_array_is_no_new_data_for_a_timed_panel():
    with pytest.raises(ValueError, match="An array has no times"):
        make_panel(VALUES, like=make_panel(LONG, id="id", time="t", y="y").schema)


def test_xarray():
    array = xr.DataArray(VALUES, {"who": IDS, "time": TIMES, "site": ("who", ["n", "m"])}, ["who", "time"])
    for groups in ["site", array["site"], ["n", "m"]]:
        assert check(array, groups=groups).groups.tolist() == [0, 1]
    check(array.T)
    check(array.rename(time="day"), id="who")
    check(array.to_dataset(name="bmi").assign(other=-array), y="bmi")
    both = xr.concat([array, -array], pd.Index(["up", "down"], name="outcome"))
    panel = check(both, id="who", time="time")
    assert panel.schema.y == ("up", "down")
    assert panel.outcomes[1].y.tolist() == [-1, -2, -3, -4, -6]


def test_polars():
    pl = require("polars")
    frame = pl.DataFrame(LONG.to_dict("list")).fill_nan(None)
    day = pl.datetime(2020, 1, 1, time_zone="Asia/Tokyo") + pl.duration(days="t")
    names = [f"visit {i}" for i in range(11)]
    for data in [
        frame,
        frame.lazy(),
        frame.cast({"id": pl.Categorical, "y": pl.Int32}),
        frame.with_columns(t=day),
        frame.with_columns(t=day.dt.date(), notes=pl.concat_list("t", "t")),
        frame.with_columns(t=pl.format("visit {}", "t").cast(pl.Enum(names))),
    ]:
        check(data, id="id", time="t", y="y")


def test_scikit_fda():
    skfda = require("skfda")
    check(skfda.FDataGrid(VALUES, TIMES, sample_names=IDS))
    irregular = skfda.representation.FDataIrregular([0, 2], [0, 10, 0, 2, 10], [4, 6, 1, 2, 3], sample_names=IDS)
    assert check(irregular, groups=["n", "m"]).groups.tolist() == [0, 1]
    both = make_panel(skfda.FDataGrid(np.stack([VALUES, -VALUES], axis=-1), TIMES))
    assert (both.ids.tolist(), both.outcomes[1].y.tolist()) == ([0, 1], [-4, -6, -1, -2, -3])
