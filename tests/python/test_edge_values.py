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
