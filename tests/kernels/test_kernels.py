import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from longstab.clustering.geometry import whitener
from longstab.kernels import simd
from longstab.kernels.samples import by_subject, first_largest, gather, uniforms
from longstab.kernels.sufficient_statistics import least_squares, packed, reduce, unpacked


@given(st.integers(0, 999), st.integers(1, 6), st.integers(0, 6))
def test_whitening_finds_the_rank_whatever_the_units(seed, d, rank):
    rng, rank = np.random.default_rng(seed), min(rank, d)
    x = rng.normal(size=(40, rank)) @ rng.normal(size=(rank, d)) * 10.0 ** rng.integers(-8, 8, d)
    white = x @ whitener((x.T @ x)[None])[0]
    np.testing.assert_allclose(white.T @ white, np.diag(np.arange(d) < rank), atol=1e-6)


def test_gather_keeps_the_drawn_subjects_in_order():
    values, weights = np.arange(80.0).reshape(1, 40, 2), np.array([np.arange(40) % 3, np.ones(40)])
    sample = gather(values, weights)
    assert sample.n_blocks.tolist() == [-(-count // simd.LANES) for count in (26, 40)]
    np.testing.assert_array_equal(by_subject(sample.values, 26)[0], values[0, weights[0] > 0])
    np.testing.assert_array_equal(sample.weights.sum(axis=(1, 2)), weights.sum(axis=1))


@given(st.integers(0, 1000), st.integers(1, 6))
def test_the_first_largest_is_argmax_also_among_ties(seed, k):
    values = np.random.default_rng(seed).integers(3, size=(2, 20, k)).astype(float)
    np.testing.assert_array_equal(first_largest(values), values.argmax(axis=2))


def test_uniforms_are_splitmix64():
    # The generator's first output from seed 0, as its authors publish it.
    assert uniforms(np.array([0]), 1).item() == (0xE220A8397B1DCDAF >> 11) / 2**53
    np.testing.assert_array_equal(uniforms(np.array([7]), 9)[:, 4:], uniforms(np.array([7]), 5, start=4))


@pytest.mark.parametrize("centred", [False, True])
def test_sums_and_least_squares_match_dense_algebra(centred):
    rng = np.random.default_rng(0)
    table, index, y = rng.normal(size=(1, 30, 3)), rng.permutation(30)[:20], rng.normal(size=(2, 20))
    offsets = np.array([0, 9, 18, 20])
    sums = reduce(table, index, y, offsets, centred)
    coefficients, variance = least_squares(sums)
    for fit, subject in np.ndindex(2, 2):
        rows = slice(*offsets[subject : subject + 2])
        both = np.column_stack([table[0, index[rows]], y[fit, rows]])
        both -= centred * both.mean(axis=0)
        np.testing.assert_allclose(unpacked(sums)[fit, subject], both.T @ both)
        np.testing.assert_allclose(coefficients[fit, subject], np.linalg.lstsq(both[:, :3], both[:, 3])[0])
    assert np.isinf(variance[:, 2]).all()
    np.testing.assert_array_equal(packed(unpacked(sums), np.diff(offsets) - centred), sums)
