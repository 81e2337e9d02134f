"""Values at the ends of a dtype's range, where a careless rule wraps or rounds in silence."""

import numpy as np
import pytest

import jiffy as jf

WITH_A_NUMBER = {
    "append": lambda xp, x: xp.append(x, -300),
    "block": lambda xp, x: xp.block([x, 3]),
    "diff": lambda xp, x: xp.diff(x, prepend=120, append=0),
    "dot": lambda xp, x: xp.dot(x, 300),
    "inner": lambda xp, x: xp.inner(3, x),
    "kron": lambda xp, x: xp.kron(x, -3),
    "polyval": lambda xp, x: xp.polyval(x, 3),
}


@pytest.mark.parametrize("dtype", ["bool", "int8", "uint8", "int32", "uint32"])
@pytest.mark.parametrize("name", WITH_A_NUMBER)
def test_a_number_that_counts_as_an_array_keeps_small_integers_from_wrapping(name, dtype):
    x, call = np.array([100, 2], dtype), WITH_A_NUMBER[name]
    np.testing.assert_array_equal(np.asarray(call(jf, jf.array(x))), call(np, x), strict=True)


@pytest.mark.parametrize("name", WITH_A_NUMBER)
def test_it_widens_no_floats(name):
    assert WITH_A_NUMBER[name](jf, jf.ones(2, jf.float16)).dtype == jf.float16


def test_it_keeps_every_digit_of_uint64():
    assert jf.append(jf.array([2**64 - 1], jf.uint64), 1).tolist() == [2**64 - 1, 1]


def test_geomspace_refuses_a_zero_among_its_ends():
    with pytest.raises(ValueError, match="start or end at zero"):
        jf.geomspace(jf.array([0.0, 1.0]), 10, 3)
    with pytest.raises(ValueError, match="start or end at zero"):
        jf.vmap(lambda end: jf.geomspace(1, end, 3))(jf.array([2.0, 0.0]))


@pytest.mark.parametrize("dtype", ["bool", "int8", "uint8", "int32"])
@pytest.mark.parametrize("scalar", [np.int64(2**30), np.uint8(100), np.int16(-300)])
def test_a_numpy_integer_keeps_its_width(dtype, scalar):
    x = np.array([100, 2], dtype)
    for result in (jf.array(x) * scalar, scalar * jf.array(x), jf.multiply(x, scalar)):
        np.testing.assert_array_equal(np.asarray(result), x * scalar, strict=True)


def test_the_sign_of_a_huge_or_infinite_complex_number():
    z = jf.array([3e38 + 3e38j, complex(jf.inf, 1), complex(1, -jf.inf), 0])
    np.testing.assert_allclose(jf.sign(z), [(1 + 1j) / 2**0.5, 1, -1j, 0], rtol=1e-6)


def test_rounding_past_308_decimals():
    x = jf.array([1.234e-310, 1.5, 1e308], jf.float64)
    assert jf.round(x, 312).tolist() == [1.23e-310, 1.5, 1e308]
    assert jf.round(x, -309).tolist() == [0, 0, 0]


def test_a_histograms_bins_have_a_width():
    with pytest.raises(ValueError, match="too many bins"):
        jf.histogram(jf.array([1e8, 1e8 + 8]), 10, density=True)
    edges = jf.histogram(jf.array([1_700_000_000, 1_700_000_010]), 2)[1]
    assert edges.tolist() == [1_700_000_000, 1_700_000_005, 1_700_000_010]


def test_counts_are_wide_enough_to_be_exact():
    assert jf.histogram2d(jf.zeros(3), jf.zeros(3), 1)[0].dtype == jf.float64
    assert jf.bincount([0, 0], jf.array([2**24, 1])).tolist() == [2**24 + 1]


@pytest.mark.parametrize("space", [jf.logspace, jf.geomspace])
def test_logarithmic_samples_follow_their_ends(space):
    for start, dtype in [
        (1, jf.float32),
        (1j, jf.complex64),
        (jf.sqrt(2), jf.float32),
        (jf.array(1), jf.float64),
        (jf.array(1, jf.int32), jf.float32),
        (jf.ones((), jf.float64), jf.float64),
    ]:
        assert space(start, 2, 3).dtype == dtype
