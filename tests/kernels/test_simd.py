"""Vectors, and arrays of them, do in kernels what NumPy's arrays do."""

import numba
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import erfcx

from longstab.kernels import simd
from longstab.kernels.jit import kernel


@kernel
def functions(values):
    x = simd.vectors(values)
    for block in range(x.shape[1]):
        x[0, block] = simd.exp(x[0, block])
        x[1, block] = simd.log(x[1, block])
        x[2, block] = simd.sqrt(x[2, block])
        x[3, block] = simd.tail_ratio(x[3, block])


@kernel
def indexed(table, i, j, out):
    x, found = simd.vectors(table), simd.vectors(out)
    row = x[i]
    found[0] = x[i, j, 4]
    found[1] = row[j][1] + x[2, 0][3]
    found[2] = len(row)
    found[3] = row.shape[1] + 0.5
    row[j, 2] += 0.5


@kernel
def weighted_sums(values, sums, out):
    x = simd.vectors(values)
    simd.clear(sums)
    for row in range(len(sums)):
        for block in range(x.shape[1]):
            simd.add_product(sums, row, x[0, block], x[row, block])
        out[row] = simd.summed(sums, row)


def test_the_functions_of_vectors_agree_with_numpy():
    small, any_size = np.geomspace(1e-9, 199, 1600), np.geomspace(1e-200, 1e200, 1600)
    values = np.array([-small, any_size, any_size, small])
    functions(values.reshape(4, -1, simd.LANES))
    np.testing.assert_allclose(values[:3], [np.exp(-small), np.log(any_size), np.sqrt(any_size)], rtol=5e-14)
    np.testing.assert_allclose(values[3], erfcx(small / np.sqrt(2)) / 2, rtol=0, atol=1e-9)


@given(st.integers(0, 2), st.integers(0, 3))
def test_indices_read_and_write_what_numpy_does(i, j):
    table, found = np.arange(60.0 * simd.LANES).reshape(3, 4, 5, simd.LANES), simd.lanes(4)
    expected = table.copy()
    indexed(table, i, j, found)
    np.testing.assert_array_equal(found[:2], [expected[i, j, 4], expected[i, j, 1] + expected[2, 0, 3]])
    assert (found[2:].T == [4, 5.5]).all()
    expected[i, j, 2] += 0.5
    np.testing.assert_array_equal(table, expected)


def test_running_sums_start_afresh_and_add_products():
    values = np.random.default_rng(0).normal(size=(3, 2, simd.LANES))
    sums, found = simd.running_sums(4), np.zeros(3)
    sums[:] = 7
    weighted_sums(values, sums[:3], found)
    np.testing.assert_allclose(found, (values[0] * values).sum(axis=(1, 2)))
    assert (sums[3] == 7).all()


def element(values, i):
    return simd.total(simd.vectors(values)[i])


def test_indices_of_vectors_are_checked_on_request(monkeypatch):
    monkeypatch.setattr(numba.config, "BOUNDSCHECK", 1)
    checked = numba.njit(element)
    assert checked(simd.lanes(2) + 1, 1) == simd.LANES
    for i in -1, 2:
        with pytest.raises(IndexError):
            checked(simd.lanes(2), i)
