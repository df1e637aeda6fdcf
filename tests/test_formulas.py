from unittest import mock

import numpy as np
import pandas as pd
import patsy
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

import longstab
from longstab.formulas import columns_in, design_of, quoted

ROWS = np.arange(40)
DATA = {
    "time": 1 + ROWS / 4,
    "age": 50 + 10 * np.sin(ROWS),
    "odd name": np.cos(ROWS),
    "sex": pd.Series(list("fm") * 20, dtype="category"),
    "site": pd.Series(list("abcd") * 10, dtype="category").sample(frac=1, random_state=0, ignore_index=True),
}


def matrix(formula, data=DATA):
    return design_of(formula, data, "Mend it.", 60).matrix(data, len(data["time"]))


@pytest.mark.parametrize(
    "formula",
    [
        "time + I(time**2) + I(time ** (1 / 3))",
        "0 + np.log(time) + np.sqrt(age / 10) + np.sin(2 * np.pi * time / 12)",
        "bs(time, df=5, degree=2, include_intercept=True) - 1",
        "bs(time, knots=[3, 6.5], lower_bound=-1, upper_bound=2 * 10)",
        "cr(time, 4, constraints='center') + cc(age, df=3)",
        "center(age) * standardize(time, ddof=1) + scale(center(age) ** 2)",
        "center(bs(age, df=3)) + scale(cr(time, df=3), ddof=1)",
        "Q('odd name') + C(Q('sex')) / time",
        "C(sex, Treatment('m')) + C(site, Sum, levels=['d', 'c', 'b', 'a'])",
        "C(site, Treatment(reference='c')):age + C(time // 4, Poly)",
        "(age + sex + site) ** 2",
        "I((age > 50) & ~(sex == 'f')) + np.where(age > 55, 'old', 'young') + np.where(age > 55, sex, site)",
        "np.maximum(time - 5, 0) + np.clip(time, None, 3)\n + I(-age)",
    ],
)
def test_ordinary_formulas_are_patsy_s(formula):
    expected = patsy.dmatrix(formula, DATA)
    assert design_of(formula, DATA, "").names == expected.design_info.column_names
    np.testing.assert_allclose(matrix(formula), expected, atol=1e-12)


def test_transforms_are_learnt_once_and_no_row_is_dropped():
    design = design_of("center(time)", DATA, "")
    assert design.columns == {"time"}
    found = design.matrix({"time": np.array([0, np.nan])}, 2)
    np.testing.assert_allclose(found, [[1, -DATA["time"].mean()], [1, np.nan]])


@pytest.mark.parametrize(
    ("formula", "reason"),
    [
        ("""I([Q("__builtins__")["open"]("marker", "w"), time][1])""", "is not allowed"),
        ("Q('np')", "no column 'np'"),
        ("Q('ti' + 'me')", "is not allowed"),
        ("open('marker', 'w')", "is not allowed"),
        ("np.save('marker', time)", "is not allowed"),
        ("sex.to_csv('marker')", "is not allowed"),
        ("I((lambda: time)())", "is not allowed"),
        ("I([t for t in time])", "is not allowed"),
        ("I((age := time))", "is not allowed"),
        ("bs(time, **{'df': 4})", "the options of bs"),
        ("C(sex, Q('np'))", "must be written out"),
        ("I(C(sex) == 'f')", "inside an expression"),
        ("np.exp(time, age)", "is not allowed"),
        ("np.exp(time, out=age)", "is not allowed"),
        ("I(time * 9**9**9)", "too large"),
        ("I(time * I(9) ** I(9) ** I(9))", "needs a column"),
        ("I(time + (1 << 10**12))", "is not allowed"),
        ("I(sex == 'f' * 10**12)", "is not allowed"),
        ("bs(time, df=10**6)", "1,000,000 columns"),
        ("cr(time, 10**6)", "1,000,000 columns"),
        ("bs(time, degree=10**6)", "1,000,000 columns"),
        ("bs(time, df=age)", "must be written out"),
        (f"bs(time, knots={list(range(100))})", "columns or more"),
        ("*".join(["(time + age)"] * 30), "more than 1,000 terms"),
        ("(" + " + ".join(f"I(time + {j})" for j in range(30)) + ") ** 30", "more than 1,000 terms"),
        (":".join(f"I(time > {j})" for j in range(30)), "more than 6 factors"),
        ("time + " * 2000 + "age", "longer than"),
        ("age ~ time", "left-hand side"),
    ],
    ids=lambda text: text[:40],
)
def test_the_rest_is_refused(formula, reason):
    with pytest.raises(ValueError, match=reason):
        matrix(formula)


NAMES = ["Treatment", "class", "lambda", "dose_µg", "blood.pressure", "C", "Q", "np", "log", "center", "e", "Intercept"]


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("form", ["{}", "center(np.log({})):C(sex, Treatment('m'))", "log({0}) + C({0} > 50, Sum)"])
def test_a_column_may_have_any_name(name, form):
    formula, data = form.format(name), DATA | {name: DATA["age"]}
    assert name in columns_in(formula, "")
    expected = matrix(form.format("age"))
    np.testing.assert_array_equal(matrix(formula, data), expected)
    np.testing.assert_allclose(matrix(design_of(formula, data, "").frozen, data), expected)


@pytest.mark.slow
@settings(max_examples=100, deadline=None, derandomize=True)
@given(st.text(max_size=6) | st.sampled_from(["None", "a ~ b", 'it\'s "so"', "1"]))
def test_any_text_can_be_quoted_as_a_name(name):
    assert columns_in(quoted(name), "") == [name]
    np.testing.assert_array_equal(matrix(f"0 + {quoted(name)}", DATA | {name: DATA["age"]})[:, 0], DATA["age"])


@pytest.mark.slow
@pytest.mark.parametrize("name", ["Treatment", "class", "dose_µg"])
def test_every_option_that_takes_a_formula_takes_any_name(name):
    frame = longstab.simulate.classes(n=60, rng=0).assign(x=lambda f: f.id % 3)
    call = {"id": "id", "time": "time", "y": "y", "k": 2, "representation": "ols", "family": "normal", "rng": 0}

    def figures(column):
        data = frame.rename(columns={"x": column})
        models = [longstab.GrowthMixture(**{option: column}) for option in ("membership", "by_class")]
        fits = [longstab.fit(data, **call, clusterer=model) for model in models]
        fits.append(longstab.fit(data, **call, clusterer="growth", covariates=[column]))
        odds = longstab.predictors(longstab.fit(data, **call, clusterer="growth"), column, data=data)
        return [*(fit.log_likelihood.item() for fit in fits), *odds.log_odds.values.ravel()]

    np.testing.assert_allclose(figures(name), figures("x"))


@pytest.mark.parametrize("formula", ["C(time)", "C(time // 3)"])
def test_time_as_categories_gives_the_occasions_means_and_joins_them_by_lines(formula):
    times, values = np.array([0, 3, 12.0]), np.random.default_rng(0).normal(size=(30, 3))
    frame = pd.DataFrame(values, columns=times)
    model = longstab.fit(frame, k=1, representation=formula, clusterer="group_based", family="normal", rng=0)
    found = model.longstab.curves([0, 1, 3, 10, 12]).estimate
    np.testing.assert_allclose(found, np.interp([0, 1, 3, 10, 12], times, values.mean(axis=0)), atol=1e-6)


@pytest.mark.parametrize("formula", ["C(time)", "bs(time, df=50):cr(time, df=50):cc(time, df=50)"])
def test_a_wide_design_is_refused_before_it_is_built(formula):
    with mock.patch("patsy.design_matrix_builders") as build, pytest.raises(ValueError, match="at most 60"):
        matrix(formula, {"time": np.arange(1000.0)})
    build.assert_not_called()


def test_text_cannot_be_multiplied():
    with pytest.raises(ValueError, match="cannot be used"):
        matrix("I(np.where(age > 50, sex, site) * 2)")


@pytest.mark.slow
@pytest.mark.parametrize("representation", [longstab.Basis, longstab.Mixed])
def test_a_formula_written_into_a_saved_result_is_not_run(representation, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    frame, spec = longstab.simulate.classes(n=30, rng=0), representation("I(time)")
    ds = longstab.stability(frame, id="id", time="time", y="y", k=2, representations=spec, n_boot=2, rng=0)
    code = "I([Q('__builtins__')['open']('marker', 'w'), time][1])"
    layout = ds.fit_layout.copy(data=[text.replace("I(time)", code) for text in ds.fit_layout.values])
    ds = ds.assign_attrs(settings=ds.attrs["settings"].replace("I(time)", code))
    # A fit that is kept has a formula of its own. One that is not, as in format 1, is built from the settings.
    for crafted in ds.assign(fit_layout=layout), ds.assign(fit_layout=layout.copy(data=[""])):
        crafted.longstab.save("result.nc")
        result = longstab.load("result.nc").longstab
        uses = {result.predict: [frame], result.extend: [1], result.to_r: ["r"], result.curves: []}
        for use, arguments in uses.items():
            with pytest.raises(ValueError, match="is not allowed"):
                use(*arguments)
    assert not (tmp_path / "marker").exists()


def call(name, data, *positional, **options):
    """A transform with any of these options."""
    given = st.fixed_dictionaries({}, optional={key: st.sampled_from(values) for key, values in options.items()})
    texts = given.map(lambda chosen: "".join(f", {key}={value}" for key, value in chosen.items()))
    return st.builds(f"{name}({{}}{{}}{{}})".format, data, st.sampled_from(positional or [""]), texts)


def shifted(data):
    flags = [True, False, 0, 1, None, 0.0, "1 - 1"]
    named = {"center": flags, "rescale": flags, "ddof": [0, 1, "2 - 1"]}
    return st.one_of(
        call("center", data),
        call("standardize", data, **named),
        call("scale", data, **named),
        call("scale", data, ", False", ", True, False", ", True, True, 1"),
    )


TIME, BOUNDS = st.sampled_from(["time", "time + 0.5"]), {"lower_bound": [0, -1.5], "upper_bound": [12, 20.25]}
SIZES = ", df=5", ", 6", ", knots=[4, 7.5]", ", None, [5.5, 3]"
STATEFUL = st.one_of(
    shifted(TIME | st.just("np.log(time)") | shifted(TIME)),
    call("bs", TIME, *SIZES, degree=[0, 1, 2, 3], include_intercept=[True, False], **BOUNDS),
    *(call(name, TIME, *SIZES, constraints=["'center'", None], **BOUNDS) for name in ("cr", "cc")),
    call("cr", shifted(TIME), ", df=4"),
    shifted(call("bs", TIME, ", df=4")),
    shifted(TIME).map("I({} ** 2)".format),
    call("C", st.sampled_from(["time > 5", "floor(time / 4)"]), "", ", Sum", ", Poly", ", contrast=Helmert"),
    st.sampled_from(["I(time > 5)", "where(time > 5, 'late', 'early')", "C(time > 5, Treatment(1), [True, False])"]),
)


@pytest.mark.slow
@settings(max_examples=200, deadline=None, derandomize=True)
@given(st.sampled_from(["{}", "0 + {}", "{} + {}", "{}:{}", "0 + time + {}:{}"]), STATEFUL, STATEFUL)
@example("{}:{}", "center(time)", "scale(time, rescale=False)")
@example("{} + {}", "C(time > 5)", "C(time > 5, levels=[False, True])")
def test_a_frozen_formula_gives_the_same_columns_whatever_it_then_sees(form, first, second):
    formula, seen = form.format(first, second), {"time": 1 + 9 * (ROWS / 39) ** 2}
    new, other = {"time": np.linspace(1.2, 9.7, 23)}, {"time": np.array([1.0, 10.0])}
    learnt = patsy.dmatrix(formula, seen, eval_env=patsy.EvalEnvironment([vars(np), {"np": np}])).design_info
    frozen = design_of(formula, seen, "Mend it.", 200).frozen
    found = design_of(frozen, other, "Mend it.", 200).matrix(new, 23)
    np.testing.assert_allclose(found, patsy.build_design_matrices([learnt], new)[0], rtol=1e-9, atol=1e-9)


SOUND = ["time", "age", "sex", "Q('odd name')", "2", "0.5", "np.pi"]
ODD = ["9", "10**9", "1e308", "True", "None", "'f'", "'open'", "'__builtins__'", "np", "Q", "open", "Sum", "[1, 2]"]
CALLS = ["I({}+{})", "np.maximum({},{})", "where({}>1,{},1)", "bs({},df={})", "cr({},knots={})", "C({},{})"]
CALLS += ["log({})*{}", "center({})**{}", "({}=={})", "({}%{})", "power({},{})", "-{}/{}"]
ESCAPES = ["Q({})[{}]", "{}({})", "{}.__class__({})", "exp({},{})", "[{} for age in {}]", "(lambda:{})({})", "{}<<{}"]
EXPRESSIONS = st.recursive(
    st.sampled_from(3 * SOUND + ODD),
    lambda inner: st.builds(str.format, st.sampled_from(2 * CALLS + ESCAPES), inner, inner),
    max_leaves=5,
)
FORMULAS = st.one_of(
    st.builds("I({})".format, EXPRESSIONS),
    st.builds("{} {} {}".format, EXPRESSIONS, st.sampled_from(["+", "-", "*", ":", "/", "**", "~"]), EXPRESSIONS),
    st.lists(st.sampled_from([*SOUND, *ODD, *"()[]'\"\\#\r\n\0.,+ fI"]), max_size=8).map("".join),
)


@settings(max_examples=400, deadline=None, derandomize=True)
@given(FORMULAS)
def test_any_formula_is_refused_or_is_arithmetic_on_columns(formula):
    data = {name: values.copy() for name, values in DATA.items()}
    with mock.patch.object(patsy.EvalEnvironment, "eval") as run_as_python, np.errstate(all="ignore"):
        try:
            found = matrix(formula, data)
        except ValueError as error:
            found = str(error)
    assert "Mend it." in found if isinstance(found, str) else len(found) == len(ROWS)
    assert all(np.array_equal(data[name], DATA[name]) for name in DATA)
    run_as_python.assert_not_called()
