import json
from dataclasses import asdict

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from optional import require

from longstab.panel import Schema, make_panel, subject_ids

NAMES = {"id": "id", "time": "t", "y": "y"}


@pytest.fixture
def visits():
    return pd.DataFrame(
        {
            "id": [2, 1, 1, 2, 3, 1, 10],
            "t": [4, 2, 0, 1, 3, 7, 0],
            "y": [5.0, 2, 1, 4, 6, 3, 7],
            "site": list("abbaabc"),
        }
    )


maybe = st.one_of(st.just(np.nan), st.integers(-2, 2).map(float))


@given(st.lists(st.tuples(st.integers(0, 5), maybe, maybe, maybe, maybe), max_size=40), st.integers(1, 3), st.randoms())
def test_matches_a_plain_sort_and_accounts_for_everything(rows, min_visits, random):
    rows += [(9, float(t), float(t), float(t), 0.0) for t in range(3)]
    random.shuffle(rows)
    frame = pd.DataFrame(rows, columns=["id", "t", "a", "b", "x"])
    panel = make_panel(frame, id="id", time="t", y=["a", "b"], covariates=["x"], min_visits=min_visits)

    usable = frame.dropna(subset=["t", "x"]).dropna(subset=["a", "b"], how="all")
    usable = usable[usable.groupby("id")["t"].transform("size") >= min_visits]
    for name, curves in zip("ab", panel.outcomes, strict=True):
        expected = sorted(usable[["id", "t", name, "x"]].dropna().itertuples(index=False, name=None))
        found = zip(panel.ids[curves.subject], curves.time, curves.y, curves.covariates["x"], strict=True)
        assert list(found) == expected
    assert sum(panel.unused_rows.values()) == len(frame) - len(usable)
    assert sorted([*panel.ids, *panel.left_out.index]) == sorted(set(frame["id"]))


def test_arrays_suit_the_kernels_and_are_not_the_users(visits):
    visits = visits.sort_values(["id", "t"]).astype({"t": float})
    panel = make_panel(visits, **NAMES, groups="site")
    curves = panel.outcomes[0]
    for array, dtype in [(curves.offsets, "i8"), (curves.time, "f8"), (curves.y, "f8"), (panel.groups, "i8")]:
        assert (array.dtype, array.flags.writeable, array.flags.c_contiguous) == (dtype, True, True)
    assert not np.shares_memory(curves.y, visits["y"].to_numpy())
    assert not np.shares_memory(curves.time, visits["t"].to_numpy())
    assert make_panel(panel) is panel


def test_reasons(visits):
    more = pd.DataFrame({"id": [4, 5, np.nan], "t": [0, np.nan, np.nan], "y": [np.nan, 1, np.nan]})
    panel = make_panel(pd.concat([visits, more]), **NAMES, min_visits=2)
    assert panel.left_out.to_dict() == {
        3: "fewer than 2 visits",
        4: "no observed outcome",
        5: "missing time at every visit",
        10: "fewer than 2 visits",
    }
    assert panel.unused_rows == {"missing outcome": 2, "missing time": 1, "fewer than 2 visits": 2}


@pytest.mark.parametrize(
    "dtype", ["Int32", "Float64", "float32", "uint8", "int64[pyarrow]", "category", object, "string", str]
)
@pytest.mark.parametrize("name", ["id", "t", "y"])
def test_column_types(visits, name, dtype):
    if "pyarrow" in str(dtype):
        require("pyarrow")
    visits["id"] = visits["id"].replace(10, 9)
    panel, clean = make_panel(visits.astype({name: dtype}), **NAMES), make_panel(visits, **NAMES)
    assert panel.ids.dtype in (np.int64, object)
    assert_array_equal(panel.ids.astype(int), clean.ids)
    assert_array_equal(panel.outcomes[0].time, clean.outcomes[0].time)
    assert_array_equal(panel.outcomes[0].y, clean.outcomes[0].y)


@pytest.mark.parametrize(
    ("ids", "expected", "dtype"),
    [
        ([2**62 + 1, 2**62], [2**62, 2**62 + 1], "int64"),
        (np.array([2**63 + 1, 2**63], dtype="uint64"), [2**63, 2**63 + 1], "uint64"),
        ([2**70 + 1, 2**70], [str(2**70), str(2**70 + 1)], object),
        (pd.Categorical(["b", "a"], ["z", "b", "a"], ordered=True), ["a", "b"], object),
        (["a", 1], ["1", "a"], object),
        (["1", "01"], ["01", "1"], object),
        ([1.5, 1.0], [1.0, 1.5], "float64"),
        ([True, False], [0, 1], "int64"),
        ([("b", 1), ("a", 2)], ["('a', 2)", "('b', 1)"], object),
    ],
)
def test_ids_are_plain_sorted_and_distinct(ids, expected, dtype):
    panel = make_panel(pd.DataFrame({"id": ids, "t": 0, "y": [2, 1]}), **NAMES)
    assert (panel.ids.tolist(), panel.ids.dtype) == (expected, dtype)
    assert panel.outcomes[0].y.tolist() == [1, 2]


def test_several_id_columns_never_collide():
    frame = pd.DataFrame({"a": ["x/y", "x", "x"], "b": ["z", "y/z", "y"], "t": 0, "y": [1, 2, 3]})
    panel = make_panel(frame.set_index(["a", "t"]), id=["a", "b"], time="t", y="y")
    ids = subject_ids(frame, ["a", "b"])
    assert ids.tolist() == [r"x\/y/z", r"x/y\/z", "x/y"]
    assert panel.outcomes[0].y[panel.ids.get_indexer(ids)].tolist() == [1, 2, 3]


def dates(t):
    return pd.Timestamp("2021-03-25") + pd.to_timedelta(t, "D")


VISIT_NAMES = list("hgfedcba")
TIMES = {
    "datetime": (dates, "t (days since 2021-03-25)"),
    "seconds": (lambda t: dates(t).astype("datetime64[s]"), "t (days since 2021-03-25)"),
    "zoned": (
        lambda t: dates(t).dt.tz_localize("UTC").dt.tz_convert("Europe/Oslo"),
        "t (days since 2021-03-25T01:00:00+01:00)",
    ),
    "date objects": (lambda t: dates(t).dt.date, "t (days since 2021-03-25)"),
    "date categories": (lambda t: dates(t).astype("category"), "t (days since 2021-03-25)"),
    "ISO text": (lambda t: dates(t).dt.strftime("%Y-%m-%d"), "t (days since 2021-03-25)"),
    "ISO with offsets": (
        lambda t: dates(t).dt.tz_localize("UTC").dt.tz_convert("Europe/Oslo").map(pd.Timestamp.isoformat),
        "t (days since 2021-03-25T00:00:00+00:00)",
    ),
    "timedelta": (lambda t: pd.to_timedelta(t, "D"), "t (days)"),
    "timedelta objects": (lambda t: pd.to_timedelta(t, "D").astype(object), "t (days)"),
    "months": (lambda t: t.map(lambda i: pd.Period("2020-11", "M") + i), "t (months since 2020-11)"),
    "quarter objects": (lambda t: t.map(lambda i: pd.Period("2020Q3") + i).astype(object), "t (quarters since 2020Q3)"),
    "ordered names": (lambda t: pd.Categorical.from_codes(t, VISIT_NAMES, ordered=True), "t (steps since h)"),
    "ordered numbers": (lambda t: pd.Categorical(t, ordered=True), "t"),
}


@pytest.mark.parametrize("kind", TIMES)
def test_time_types_and_new_data_on_the_same_scale(visits, kind):
    convert, label = TIMES[kind]
    visits["t"] = convert(visits["t"])
    visits = visits.reindex([*visits.index, 7]).fillna({"id": 1, "y": 9})
    panel = make_panel(visits, **NAMES)
    assert panel.outcomes[0].time.tolist() == [0, 2, 7, 1, 4, 3, 0]
    assert panel.unused_rows == {"missing time": 1}
    assert panel.schema.time_label == label
    saved = Schema(**json.loads(json.dumps(asdict(panel.schema))))
    assert make_panel(visits[visits["id"] == 3], like=saved).outcomes[0].time.tolist() == [3]
    since = make_panel(visits, **NAMES, since_first_visit=True)
    assert_allclose(since.outcomes[0].time, [0, 2, 7, 0, 3, 0, 0])
    assert since.schema.time_label.endswith("since first visit)")


@pytest.mark.parametrize("dtype", ["timestamp[us][pyarrow]", "date32[pyarrow]", "duration[s][pyarrow]"])
def test_arrow_times(visits, dtype):
    require("pyarrow")
    visits["t"] = (pd.to_timedelta(visits["t"], "D") if "duration" in dtype else dates(visits["t"])).astype(dtype)
    assert make_panel(visits, **NAMES).outcomes[0].time.tolist() == [0, 2, 7, 1, 4, 3, 0]


@pytest.mark.parametrize(
    ("kind", "new", "message"),
    [
        ("datetime", [3], "holds numbers, but .* had dates"),
        ("zoned", [pd.Timestamp("2021-01-01")], "had a time zone"),
        ("months", [pd.Period("2021Q1")], "frequency M"),
        ("ordered names", ["z"], "'z' of subject 1 is none of those"),
    ],
)
def test_new_times_must_match(visits, kind, new, message):
    schema = make_panel(visits.assign(t=TIMES[kind][0](visits["t"])), **NAMES).schema
    with pytest.raises(ValueError, match=message):
        make_panel(pd.DataFrame({"id": 1, "t": new, "y": 1}), like=schema)


def test_new_data_may_name_other_columns(visits):
    schema = make_panel(visits, **NAMES, groups="site").schema
    panel = make_panel(pd.DataFrame({"who": ["n", "n"], "t": [1, 0], "z": 3}), id="who", y="z", like=schema)
    assert (panel.ids.tolist(), panel.outcomes[0].y.tolist(), panel.groups) == (["n"], [3, 3], None)


def test_every_way_to_give_groups(visits):
    sites = {10: "c", 3: "a", 2: "a", 1: "b", 99: "unused"}
    for groups in ["site", visits["site"], visits["site"].to_numpy(), sites, pd.Series(sites)]:
        panel = make_panel(visits, **NAMES, groups=groups, strata=groups)
        assert panel.groups.tolist() == panel.strata.tolist() == [1, 0, 0, 2]
    assert make_panel(visits[::-1], **NAMES, groups=visits["site"]).groups.tolist() == [1, 0, 0, 2]
    with pytest.raises(ValueError, match="row labels or subject ids"):
        make_panel(visits[:-1], **NAMES, groups=visits["site"])
    pairs = {("a", 2): 5, ("a", 3): 4, ("b", 1): 5, ("c", 10): 4}
    assert make_panel(visits, id=["site", "id"], time="t", y="y", groups=pairs).groups.tolist() == [1, 0, 1, 0]


def first_is(name, value):
    return lambda frame: frame.assign(**{name: [value, *frame[name][1:]]})


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (None, {"time": "Site "}, "no column 'Site ' .* Did you mean 'site'"),
        (None, {"id": None}, "also needs id="),
        (None, {"y": "t"}, "given twice"),
        (None, {"y": pd.Series([1], name="y")}, "by its name"),
        (None, {"y": np.arange(7.0)}, "no column|given twice"),
        (None, {"time": ["t", "site"]}, "one column"),
        (None, {"min_visits": 0}, "at least 1"),
        (None, {"min_visits": 9}, "Lower min_visits"),
        (None, {"groups": "t"}, "constant within a subject, but subject 1 has 0, 2, 7"),
        (None, {"groups": {1: "a"}}, "no value for subject 2, 3, 10"),
        (None, {"strata": [1, 2]}, "one label per row"),
        (first_is("y", "<5"), {}, "text '<5' for subject 2"),
        (first_is("y", "1_0"), {}, "text '1_0'"),
        (first_is("y", 1j), {}, "must be numeric"),
        (first_is("y", [1, 2]), {}, "lists in its cells"),
        (first_is("y", -np.inf), {}, "infinite value for subject 2"),
        (first_is("y", 1e300), {}, "beyond the limit"),
        (first_is("t", np.inf), {}, "infinite value for subject 2"),
        (first_is("t", "late"), {}, "'late' for subject 2"),
        (first_is("id", None), {}, "id 'id' is missing in 1"),
        (first_is("id", " "), {}, "id 'id' is missing in 1"),
        (first_is("id", "2"), {}, "both as text and"),
        (first_is("id", 2.0**60), {}, "may have merged"),
        (lambda frame: frame.assign(t="01/02/2024"), {}, "pd.to_datetime"),
        (lambda frame: frame.assign(t=frame["site"].astype("category")), {}, "ordered=True"),
        (lambda frame: frame.assign(t=["2020-01-01T10:00Z", *["2020-01-02"] * 6]), {}, "has a time zone"),
        (lambda frame: frame.assign(y=dates(frame["t"])), {}, "must be numeric"),
        (lambda frame: frame.assign(y=frame["site"]), {}, "Code the states or grades as numbers"),
        (lambda frame: frame.assign(y=3), {}, "constant: every value is 3"),
        (lambda frame: frame.assign(y=np.nan), {}, "missing outcome: 7"),
        (lambda frame: frame.iloc[:0], {}, "no rows"),
        (lambda frame: frame.rename(columns={"site": "y"}), {}, "2 columns are named 'y'"),
        (lambda frame: "visits.csv", {}, "longstab.read"),
    ],
)
def test_errors_name_the_cause(visits, change, options, message):
    with pytest.raises(ValueError, match=message):
        make_panel(change(visits) if change else visits, **NAMES | options)


def measured(kind, seed):
    """Forty subjects at five times. Each seed measures the same subjects again."""
    level = np.repeat(np.random.default_rng(0).normal(size=40), 5)
    values = level + np.random.default_rng(seed).normal(size=200)
    y = {"continuous": values, "rounded": values.round(), "binary": 1 * (values > 1)}[kind]
    return pd.DataFrame({"id": np.repeat(np.arange(40), 5), "t": np.tile(np.arange(5), 40), "y": y})


@pytest.mark.parametrize("kind", ["continuous", "rounded", "binary"])
def test_copies_of_the_data_are_refused_and_replicate_measurements_are_not(kind):
    frame = measured(kind, 1)
    missing = np.random.default_rng(0).random(200) < 0.3
    imputed = [frame.assign(y=frame.y.mask(missing, measured(kind, seed).y)) for seed in range(2, 7)]
    for parts in [frame, frame], [frame, frame.head(80)], imputed:
        stacked = pd.concat(parts)
        with pytest.raises(ValueError, match=r"stacked imputations.*allow_repeats=True"):
            make_panel(stacked, **NAMES)
        allowed = make_panel(stacked, **NAMES, allow_repeats=True)
        assert make_panel(stacked, like=allowed.schema).n_visits.sum() == len(stacked)
    assert make_panel(pd.concat([frame, measured(kind, 2)]), **NAMES).n_visits.sum() == 400
