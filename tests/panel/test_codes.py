from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from longstab import datasets, simulate
from longstab.panel import make_panel
from longstab.panel.codes import likely_codes

NAMES = {"id": "id", "time": "time", "y": "y"}
SCALES = {
    "normal": lambda rng, n: rng.normal(size=n),
    "binary": lambda rng, n: rng.random(n) < 0.1,
    "Likert": lambda rng, n: rng.integers(1, 6, n),
    "counts": lambda rng, n: rng.poisson(2, n),
    "floored": lambda rng, n: np.maximum(rng.normal(size=n), 0),
    "lognormal": lambda rng, n: rng.lognormal(size=n) / 4,
}
REAL = {
    "digits": lambda rng, n: rng.integers(0, 10, n),
    "percentiles": lambda rng, n: rng.integers(1, 100, n),
    "ceiling": lambda rng, n: np.minimum(rng.normal(90, 10, n), 99),
    "top-coded": lambda rng, n: np.minimum(rng.lognormal(5, 1.5, n).round(), 999),
    "floor": lambda rng, n: np.maximum(rng.normal(-5, 4, n), -9),
    "heaped": lambda rng, n: rng.choice([0, 10, 25, 50, 75, 90, 95, 99], n),
    "changes": lambda rng, n: rng.normal(0, 3, n).round(),
    "signs": lambda rng, n: rng.choice([-1, 0, 1], n),
    "no neutral answer": lambda rng, n: rng.choice([-2, -1, 1, 2], n),
    "two values": lambda rng, n: rng.choice([0, 99], n),
    "overdispersed": lambda rng, n: rng.negative_binomial(0.3, 0.05, n),
    "logs of counts": lambda rng, n: np.log10(rng.poisson(3, n) + 0.1),
}


def frame_of(values):
    rows = np.arange(len(values))
    return pd.DataFrame({"id": rows // 4, "time": rows % 4, "y": values})


@pytest.mark.parametrize("scale", [*SCALES, *REAL])
def test_real_values_pass(scale):
    rng = np.random.default_rng(0)
    for n in [40, 400, 4000] * 30:
        assert likely_codes((SCALES | REAL)[scale](rng, n).astype(float)) == []


def test_bundled_and_simulated_panels_pass():
    panels = [datasets.chickweight(), datasets.sleepstudy(), datasets.pbcseq()]
    for seed in range(10):
        panels += [simulate.classes(rng=seed), simulate.continuum("lognormal", max_score=9, floor=0.3, rng=seed)]
        panels += [simulate.continuum("heavy_tailed", max_score=99, rng=seed)]
    for panel in panels:
        for _, values in panel.select_dtypes("number").items():
            assert likely_codes(values.to_numpy(float)) == []


@pytest.mark.parametrize("codes", [[-99], [-9], [999], [99.9], [-9999], [99, 98], [-9, -8, -1], [-99, 888]])
@pytest.mark.parametrize("scale", list(SCALES)[1:])
def test_planted_codes_are_found(scale, codes):
    values = np.append(SCALES[scale](np.random.default_rng(0), 400), np.repeat(codes, 4))
    found = likely_codes(values.astype(float))
    assert set(codes) - {-1} <= set(found) <= set(codes)


@pytest.mark.parametrize(
    ("values", "codes"),
    [
        ([1, 2, 3, 4, 5] * 40 + [9, 9, 9, 8], [9, 8]),
        ([0, 1] * 50 + [9] * 5, [9]),
        ([*range(40, 300), -1, -1], [-1]),
        ([1.5, 2, 999], [999]),
        ([1.5, 2, float(np.float32(99.9))], [float(np.float32(99.9))]),
        ([1.5, 2, 1000], []),
        ([], []),
    ],
)
def test_small_cases(values, codes):
    assert likely_codes(np.array(values, dtype=float)) == codes


@given(st.lists(st.sampled_from([-99, -9, -1, 0, 1, 2, 3.5, 8, 9, 40, 99, 999]), max_size=60), st.randoms())
def test_order_does_not_matter_and_codes_lie_outside_the_rest(values, random):
    found = likely_codes(np.array(values, dtype=float))
    assert likely_codes(np.array(random.sample(values, len(values)), dtype=float)) == found
    rest = [value for value in values if value not in found]
    assert all(not min(rest) <= code <= max(rest) for code in found)


CODED = frame_of([*np.linspace(0, 3, 94), -99, -99, -99, -99, 999, 999])


def test_the_refusal_names_each_code_its_count_and_the_remedy():
    with pytest.raises(ValueError, match=r"'y' is -99 in 4 and 999 in 2 of its 100 .* 0 to 3.*=\[-99, 999\]"):
        make_panel(CODED, **NAMES)
    with pytest.raises(ValueError, match=r"is 999 in 2 of its 96 .*na_values=\[-99, 999\]"):
        make_panel(CODED, **NAMES, na_values=[-99])
    assert make_panel(CODED, **NAMES, na_values=[]).unused_rows == {}


@pytest.mark.parametrize("dtype", [float, "float32", "Float64", object, str, "category"])
def test_declared_codes_are_counted_as_missing(dtype):
    panel = make_panel(CODED.astype({"y": dtype}), **NAMES, na_values=["-99", 999])
    assert panel.unused_rows == {"missing outcome": 6}
    assert panel.left_out.to_dict() == {24: "no observed outcome"}


def test_text_codes_and_arrays():
    assert make_panel(frame_of([1, "lost", "2", 3]), **NAMES, na_values="lost").outcomes[0].y.tolist() == [1, 2, 3]
    assert make_panel(np.array([[1, -9], [2, 3]]), na_values=-9).outcomes[0].y.tolist() == [1, 2, 3]


@pytest.mark.parametrize("wrong", [{"y": [-99]}, False, [None], [[-99]]])
def test_other_declarations_are_refused(wrong):
    with pytest.raises(ValueError, match="na_values must be a list"):
        make_panel(CODED, **NAMES, na_values=wrong)


def test_new_data_are_judged_by_the_analysed_values():
    like = make_panel(CODED, **NAMES, na_values=[-99, 999]).schema
    assert make_panel(frame_of([1, -99, 2]), like=like).outcomes[0].y.tolist() == [1, 2]
    with pytest.raises(ValueError, match="is 99 in 1 of its 1 values"):
        make_panel(frame_of([99]), like=like)
    assert make_panel(frame_of([99]), like=like, na_values=[]).n_subjects == 1
    assert make_panel(CODED, like=make_panel(CODED, **NAMES, na_values=[]).schema).unused_rows == {}
    broad = make_panel(frame_of(np.arange(200.0)), **NAMES).schema
    assert make_panel(frame_of([1, 2, 1, 99]), like=broad).unused_rows == {}


def test_a_schema_of_format_1_judges_new_data_by_themselves():
    like = replace(make_panel(CODED[:90], **NAMES).schema, y_low=(), y_high=())
    assert make_panel(CODED[:4], like=like).n_subjects == 1
    with pytest.raises(ValueError, match="-99 in 4"):
        make_panel(CODED, like=like)
