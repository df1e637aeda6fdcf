"""Loops and indexing in kernels do what Python's do."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from longstab.kernels.jit import kernel
from longstab.kernels.samples import first_largest


@kernel
def visited(start, stop, step, out):
    count = 0
    for value in range(start, stop, step):
        out[count] = value
        count += 1
    for value in range(start, stop):
        out[count] = value
        count += 1
    for value in range(stop):
        out[count] = value
        count += 1
    return count


@kernel
def indexed(table, i, j, out):
    row = table[i]
    out[0], out[1], out[2], out[3] = table[i, j, -1], table[-1, j, 0], table[-1, -2, 1], row[j][-2]
    out[4], out[5], out[6], out[-1] = len(row), row.shape[1], row.size, table[i, 1:][0, 1]
    row[j, -1] += 0.5


@given(st.integers(-6, 6), st.integers(-6, 6), st.sampled_from([-3, -1, 1, 2]))
def test_loops_visit_what_range_gives(start, stop, step):
    out = np.zeros(40, int)
    count = visited(start, stop, step, out)
    assert out[:count].tolist() == [*range(start, stop, step), *range(start, stop), *range(stop)]


@given(st.integers(0, 2), st.integers(0, 3), st.booleans())
def test_indices_read_and_write_what_numpy_does(i, j, strided):
    ours, theirs = (np.arange(72.0).reshape(3, 4, 6)[..., :: 1 + strided] for _ in range(2))
    found, expected = np.zeros((2, 8))
    indexed(ours, i, j, found)
    indexed.py_func(theirs, i, j, expected)
    np.testing.assert_array_equal(found, expected)
    np.testing.assert_array_equal(ours, theirs)


@given(st.integers(0, 1000), st.integers(1, 6))
def test_the_first_largest_is_argmax_also_among_ties(seed, k):
    values = np.random.default_rng(seed).integers(3, size=(2, 20, k)).astype(float)
    np.testing.assert_array_equal(first_largest(values), values.argmax(axis=2))
