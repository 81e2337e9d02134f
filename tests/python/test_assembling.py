"""What the op table cannot say of blocks, choices, steps, fits, phases and counts."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import jiffy as jf

SPECIAL = np.array([-np.inf, -2.5, -2, -0.0, 0, 1e-300, 3, 2.0**60, np.inf, np.nan])


def test_numbers_among_blocks_and_choices():
    x = jf.ones((1, 2), jf.int8)
    joined = jf.block([[x, 2], [3, x]])
    assert (joined.tolist(), joined.dtype) == ([[1, 1, 2], [3, 1, 1]], jf.int64)
    assert jf.block([jf.ones(1, jf.float64), 0.1]).tolist() == [1, 0.1]
    assert jf.choose([0, 1], [x, 5]).dtype == jf.int8
    assert jf.array([1, 0]).choose([[1, 2], [3, 4]]).tolist() == [3, 2]
    assert not jf.may_share_memory(jf.block(x), x)
    assert not jf.may_share_memory(jf.resize(x, 2), x)
    assert not jf.may_share_memory(jf.resize(x, 1), x)


def test_bad_blocks_and_choices():
    endless = []
    endless.append(endless)
    for blocks in [[], [[1], []], [[1], 2], [1, [2]], [[1, 2], [3]], endless]:
        with pytest.raises(ValueError, match="block"):
            jf.block(blocks)
    with pytest.raises(TypeError, match="tuples"):
        jf.block([(1, 2)])
    for numbers, choices in [([2], [1, 2]), ([-1], [1, 2]), ([0], []), ([0, 1], [[1, 2, 3]])]:
        with pytest.raises(ValueError, match="choose"):
            jf.choose(numbers, choices)
    with pytest.raises(TypeError, match="choose"):
        jf.choose([0.5], [1])


def test_steps_at_special_values():
    assert_array_equal(jf.heaviside(SPECIAL, 0.1), np.heaviside(SPECIAL, 0.1))
    assert jf.heaviside(1e-300, 0).item() == 1
    for got, expected in zip(jf.modf(SPECIAL), np.modf(SPECIAL), strict=True):
        assert_array_equal(got, expected)
        assert_array_equal(np.signbit(got)[:-1], np.signbit(expected)[:-1])
    assert jf.grad(lambda x: jf.modf(x)[0].sum())(jf.array([-2.0, 0, 3])).tolist() == [1, 1, 1]


@pytest.mark.parametrize("period", [4, 5, 360, 4.0])
def test_unwrap_with_steps_of_half_a_period(period):
    x = np.random.default_rng(0).integers(-9, 9, 200) * (30 if period == 360 else 1)
    got, expected = jf.unwrap(x, period=period), np.unwrap(x, period=period)
    assert_array_equal(got, expected)
    assert got.dtype == (jf.int64 if isinstance(period, int) else jf.float64)


def test_polyfit_in_full_and_with_small_singular_values_dropped():
    x, y = np.arange(1990.0, 2020), np.random.default_rng(0).normal(size=30)
    for got, expected in zip(
        jf.polyfit(x, y, 2, full=True), np.polyfit(x, y, 2, full=True), strict=True
    ):
        assert_allclose(got, expected, rtol=1e-7)
    got, expected = jf.polyfit(x, y, 3, 1e-4, True), np.polyfit(x, y, 3, 1e-4, True)
    assert got[2] == expected[2] == 2
    assert_allclose(got[0], expected[0], rtol=1e-7)
    assert_allclose(jf.polyfit(x.astype("f"), y.astype("f"), 3), np.polyfit(x, y, 3), rtol=1e-4)
    assert_allclose(jf.polyfit(x + 1j, y * 1j, 1), np.polyfit(x + 1j, y * 1j, 1))


def test_vander_at_zero():
    assert jf.vander([0, 2], 3).tolist() == [[0, 0, 1], [4, 2, 1]]
    assert jf.grad(lambda x: jf.vander(x, 3).sum())(jf.array([0.0, 2])).tolist() == [1, 5]


EDGES = [-1, -0.1, 0.3, 2]


@pytest.mark.parametrize(
    "bins", [4, np.int32(4), (2, 5), np.array([2, 5]), EDGES, (EDGES, 3), ([0, 1], EDGES)]
)
@pytest.mark.parametrize("ends", [None, [(-1, 0.3), None], np.array([[-1, 1], [0, 2]])])
def test_histogram2d(bins, ends):
    x, y, weights = np.random.default_rng(0).normal(size=(3, 300)).round(1)
    for more in [{}, {"density": True}, {"weights": weights}]:
        got, expected = (
            jf.histogram2d(x, y, bins, ends, **more),
            np.histogram2d(x, y, bins, ends, **more),
        )
        for ours, theirs in zip(got, expected, strict=True):
            assert_allclose(ours, theirs, atol=1e-12)


@pytest.mark.parametrize("size", [1, 128, 129])
def test_bincount_finds_its_length_and_any_negative_element(size):
    values = np.arange(size)[::-1] % 7
    assert jf.bincount(values).tolist() == np.bincount(values).tolist()
    values[size // 2] = -3
    with pytest.raises(ValueError, match="negative element, -3"):
        jf.bincount(values)
    with pytest.raises(ValueError, match=f"{2**64 - 3} is too big"):
        jf.bincount(values.astype(np.uint64))


def test_bincount_of_a_given_length_works_under_transforms():
    rows = np.random.default_rng(0).integers(0, 6, (5, 9), np.int8)
    expected = [np.bincount(row, minlength=6)[:4].tolist() for row in rows]

    def count(x):
        return jf.bincount(x, length=4)

    assert jf.vmap(count)(jf.array(rows)).tolist() == expected
    compiled = jf.compile(count, strict=True)
    assert [compiled(jf.array(row)).tolist() for row in rows] == expected
    for function in (count, compiled):
        with pytest.raises(ValueError, match="negative"):
            function(jf.full(9, -1, jf.int8))
    total = jf.grad(lambda w: jf.bincount(jf.array([0, 7], jf.int8), w, length=4).sum())
    assert total(jf.ones(2)).tolist() == [1, 0]
    assert jf.bincount([], length=2).tolist() == [0, 0]
    with pytest.raises(ValueError, match="length"):
        jf.bincount([1], length=-1)


def test_histogram2d_counts_integers_between_edges_as_they_were_written():
    x = np.array([1700000000, 1700000001, 1700000001])
    edges = [1699999999.5, 1700000000.5, 1700000001.5]
    assert jf.histogram2d(x, x, edges)[0].tolist() == [[1, 0], [0, 2]]
