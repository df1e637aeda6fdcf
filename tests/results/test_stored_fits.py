"""A file whose stored fits were edited is refused. Compiled code checks no index, so a slip here would be a crash."""

import copy
import json
import math
from contextlib import suppress

import numpy as np
import pytest
from panels import RAGGED, run

import longstab
from longstab.parameters import Layout
from longstab.simulate import classes

NEW = classes(n=12, keep=(1, 8), jitter=0.3, rng=1)
USES = [lambda ds: ds.longstab.predict(NEW), lambda ds: ds.longstab.parameters(), lambda ds: ds.longstab.curves()]
MODELS = [("gmm", "fpca", {}), ("growth", "bspline", RAGGED), ("kmeans", "mixed", RAGGED)]


@pytest.fixture(scope="module", params=MODELS, ids=lambda model: model[0])
def ds(request):
    clusterer, representation, design = request.param
    return run(classes(n=40, rng=0, **design), clusterer=clusterer, representations=representation, n_boot=2)


def stored(ds):
    return json.loads(ds.fit_layout.item())


def with_layout(ds, layout):
    return ds.assign(fit_layout=ds.fit_layout.copy(data=[layout if isinstance(layout, str) else json.dumps(layout)]))


def with_array(ds, name, change):
    """The layout and the numbers still match each other."""
    layout, rows = stored(ds), {}
    shapes = {each: tuple(shape) for each, shape in layout["shapes"].items()}
    for variable in "fit_parameters", "boot_parameters":
        own = ds[variable].values
        arrays = Layout(shapes).unpack(own.reshape(-1, own.shape[-1]))
        arrays[name] = np.array([change(each) for each in arrays[name]])
        packed = Layout.of(arrays).pack(arrays, len(arrays[name]))
        rows[variable] = ds[variable].dims, packed.reshape(*own.shape[:-1], -1)
    return with_layout(ds.drop_dims("parameter").assign(rows), layout | {"shapes": Layout.of(arrays).shapes})


def other_shapes(shape):
    yield (*shape, 3)
    if shape:
        yield tuple(shape[:-1])
        yield (*shape[:-1], 0)
        yield (*shape[:-1], shape[-1] + 2)
        yield (shape[0], *(length + 2 for length in shape[1:])) if shape[1:] else (shape[0] + 5,)


def is_refused_or_harmless(crafted, original):
    """Not every use reads every array. Returns the number of refusals."""
    refusals = len(USES)
    for use, expected in zip(USES, original, strict=True):
        with suppress(ValueError), np.errstate(all="ignore"):
            found = use(crafted)
            refusals -= 1
            assert dict(found.sizes) == dict(expected.sizes) if use is USES[0] else found.shape == expected.shape
    return refusals


@pytest.mark.slow
def test_a_layout_that_does_not_match_the_numbers_is_refused(ds, tmp_path):
    layout = stored(ds)
    crafted = ["{", "[]", "{}", layout | {"shapes": {}}, layout | {"shapes": 3}, layout | {"encoding": None}]
    crafted += [layout | {"encoding": layout["encoding"] | {"options": {}}}]
    for name, shape in layout["shapes"].items():
        crafted += [layout | {"shapes": layout["shapes"] | {name: [*shape, each]}} for each in (0, 2, -1, 1.5, 10**12)]
    for each in crafted:
        for use in USES:
            with pytest.raises(ValueError, match="stored fits cannot be used"):
                use(with_layout(ds, each))
    with_layout(ds, crafted[-1]).longstab.save(tmp_path / "crafted.nc")
    with pytest.raises(ValueError, match="stored fits cannot be used"):
        longstab.load(tmp_path / "crafted.nc").longstab.extend(1)


@pytest.mark.slow
def test_parameters_of_other_shapes_or_names_are_refused(ds):
    layout, original = stored(ds), [use(ds) for use in USES]
    for name, shape in layout["shapes"].items():
        renamed = {key + "x" * (key == name): value for key, value in layout["shapes"].items()}
        is_refused_or_harmless(with_layout(ds, layout | {"shapes": renamed}), original)
        for other in other_shapes(shape):
            refusals = is_refused_or_harmless(with_array(ds, name, lambda x, to=other: np.resize(x, to)), original)
            if name in ("class_mean", "class_covariance", "class_loadings", "class_centre", "transform"):
                assert refusals, (name, other)


def arrays_in(record, path=()):
    if isinstance(record, dict) and "shape" in record:
        yield path
    elif isinstance(record, dict | list):
        for key, value in record.items() if isinstance(record, dict) else enumerate(record):
            yield from arrays_in(value, (*path, key))


@pytest.mark.slow
def test_a_representation_with_arrays_of_other_shapes_is_refused(ds):
    original, paths = [use(ds) for use in USES], list(arrays_in(stored(ds)))
    assert paths
    for path in paths:
        array = layout = stored(ds)
        for key in path:
            array = array[key]
        before, kind = copy.copy(array), "floats" if "floats" in array else "integers"
        for shape in other_shapes(before["shape"]):
            array |= {"shape": shape, kind: np.resize(before[kind], math.prod(shape)).tolist()}
            is_refused_or_harmless(with_layout(ds, layout), original)


@pytest.mark.parametrize("rank", [-1, 3, 1e9])
def test_a_rank_outside_the_features_is_refused(rank):
    ds = run(classes(n=40, rng=0), representations="ols", n_boot=2)
    with pytest.raises(ValueError, match="do not suit"):
        with_array(ds, "rank", lambda _: rank).longstab.predict(NEW)


@pytest.mark.parametrize(("representation", "option"), [("ols", "degree"), ("bspline", "degree"), ("fpca", "d")])
def test_a_huge_basis_is_refused_before_it_is_built(representation, option):
    ds = run(classes(n=40, rng=0), representations=representation, n_boot=2)
    with pytest.raises(ValueError, match="must be a whole number from"):
        with_layout(ds, ds.fit_layout.item().replace(f'"{option}": ', f'"{option}": 10000000000')).longstab.predict(NEW)
