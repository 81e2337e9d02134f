"""unique and the set operations against NumPy, and under the transforms."""

import itertools

import numpy as np
import pytest
from compiled_calls import may_stay_eager
from op_table.data import LAYOUTS, assert_matches, case, draw, seeded, to_numpy
from op_table.dtypes import DTYPES

import jiffy as jf

NAN = np.nan
SHAPES = [(), (0,), (1,), (3, 0), (40,), (4, 3, 5)]


def assert_parts_match(actual, expected, dtype=None):
    """The values, and then any int64 parts."""
    if not isinstance(expected, tuple):
        actual, expected = (actual,), (expected,)
    assert len(actual) == len(expected)
    assert_matches(actual[0], expected[0], dtype, signed_zeros=False)
    for got, wanted in zip(actual[1:], expected[1:], strict=True):
        assert_matches(got, wanted, "int64")


def samples(dtype, shapes=SHAPES):
    rng, layouts = seeded(dtype), itertools.cycle(LAYOUTS)
    for shape in shapes:
        data = draw(rng, dtype, shape, (0, 2))
        data = data.of(np.floor(4 * data.values) if "float" in dtype else data.values, dtype)
        data = data.laid_out(next(layouts))
        yield data.jiffy(), data.numpy()


@pytest.mark.parametrize("dtype", DTYPES)
def test_unique_with_each_set_of_flags(dtype):
    for (x, values), flags in itertools.product(
        samples(dtype), itertools.product([False, True], repeat=3)
    ):
        with case(x.shape, flags):
            assert_parts_match(jf.unique(x, *flags), np.unique(values, *flags), dtype)


@pytest.mark.parametrize("name", ["unique_all", "unique_counts", "unique_inverse"])
def test_the_standards_functions_return_named_tuples(name):
    for x, values in samples("int16"):
        actual, expected = getattr(jf, name)(x), getattr(np, name)(values)
        assert actual._fields == expected._fields
        assert_parts_match(actual, expected)
        assert_matches(jf.unique_values(x), expected.values)


def test_unique_slices():
    rng = seeded()
    for shape in [(30,), (30, 3), (2, 30), (3, 9, 2), (0, 3), (3, 0)]:
        values = rng.integers(-1, 1, shape)
        for axis in range(-1, len(shape)):
            with case(shape, axis):
                expected = np.unique(values, True, True, True, axis)
                assert_parts_match(jf.unique(values, True, True, True, axis), expected)
    with pytest.raises(jf.AxisError, match="unique"):
        jf.unique(values, axis=2)


def test_unique_of_a_long_array():
    values = seeded().integers(0, 5000, 140000)
    assert_parts_match(jf.unique_all(values), np.unique_all(values))


def test_nan_and_zeros():
    values = np.array([NAN, 0.0, 2, -NAN, -0.0, NAN])
    for equal_nan in (False, True):
        expected = np.unique(values, True, True, True, equal_nan=equal_nan)
        assert_parts_match(jf.unique(values, True, True, True, equal_nan=equal_nan), expected)
    assert jf.unique_counts(values).counts.tolist() == [2, 1, 1, 1, 1]
    assert jf.unique([[1, NAN], [1, NAN]], axis=0).shape == (2, 2)
    assert jf.isin(values, values).tolist() == [False, True, True, False, True, False]
    assert jf.isin(values, [NAN], invert=True).all()
    assert jf.intersect1d(values, values).tolist() == [0, 2]


def test_complex_sets():
    values = np.array([1j, 1, complex(NAN, 0), 1j, complex(0, NAN), 0, 1 - 1j])
    assert jf.unique(values, return_counts=True)[1].tolist() == [1, 2, 1, 1, 2]
    assert jf.unique_values(values)[:4].tolist() == [0, 1j, 1 - 1j, 1]
    assert jf.unique_values(values).size == 6
    assert_matches(jf.isin(values, values[:3]), np.isin(values, values[:3]))
    assert_matches(jf.isin(values, [0, 1]), np.isin(values, [0, 1]))


@pytest.mark.parametrize("dtype", ["bool", "int8", "uint64", "bfloat16", "float64"])
@pytest.mark.parametrize("name", ["intersect1d", "union1d", "setdiff1d", "setxor1d"])
def test_set_operations(name, dtype):
    others = list(samples(dtype, [(2, 3), (0,), ()]))
    for (x, first), (y, second) in itertools.product(samples(dtype), others):
        with case(x.shape, y.shape):
            assert_parts_match(getattr(jf, name)(x, y), getattr(np, name)(first, second), dtype)


def test_options_of_the_set_operations():
    x, y = np.array([[5, 1, 9], [1, 7, 5]]), np.array([7, 7, 3, 5])
    expected = np.intersect1d(x, y, return_indices=True)
    assert_parts_match(jf.intersect1d(x, y, return_indices=True), expected)
    assert jf.setdiff1d([9, 3, 1], y, assume_unique=True).tolist() == [9, 1]
    assert_matches(jf.intersect1d(x.astype("int8"), [1.0, 1.5]), [1.0])


@pytest.mark.parametrize("spread", [1, 10**9], ids=["table", "bisection"])
@pytest.mark.parametrize("count", [5, 513, 20000])
def test_isin_of_many(spread, count):
    rng = seeded(count)
    elements, members = rng.integers(-60, 60, count) * spread, rng.integers(-30, 30, 20) * spread
    for invert in (False, True):
        assert_matches(
            jf.isin(elements, members, invert=invert), np.isin(elements, members) ^ invert
        )


def test_isin_with_scalars():
    x = jf.array([0, 44, 255], jf.uint8)
    assert jf.isin(x, 44).tolist() == [False, True, False]
    assert not jf.isin(x, 300).any()
    assert [jf.isin(v, x).item() for v in (255, -1, 44.0, 44.5)] == [True, False, True, False]
    assert jf.isin(0.1, [0.1]).item()


DATA_DEPENDENT = {
    "unique": jf.unique,
    "unique_values": jf.unique_values,
    "unique_all": lambda x: jf.unique_all(x).values,
    "unique_counts": lambda x: jf.unique_counts(x).values,
    "unique_inverse": lambda x: jf.unique_inverse(x).values,
    "union1d": lambda x: jf.union1d(x, x),
    "intersect1d": lambda x: jf.intersect1d(x, [1, 2, 3]),
    "setdiff1d": lambda x: jf.setdiff1d(x, [0]),
    "setxor1d": lambda x: jf.setxor1d(x, []),
}
each_function = pytest.mark.parametrize("name", DATA_DEPENDENT)


@each_function
def test_the_gradient_goes_to_the_first_occurrence(name):
    function, x = DATA_DEPENDENT[name], jf.array([3.0, 1, 3, 2])
    gradient = jf.grad(lambda x: (function(x) * jf.array([1, 10, 100])).sum())
    assert gradient(x).tolist() == [100, 1, 0, 10]
    assert jf.jvp(function, [x], [jf.arange(4.0)])[1].tolist() == [1, 3, 0]


@each_function
def test_vmap_refuses_by_name(name):
    with pytest.raises(jf.TransformError, match=f"{name}: under vmap"):
        jf.vmap(DATA_DEPENDENT[name])(jf.ones((2, 3)))


def test_vmap_refuses_a_second_set_that_varies():
    with pytest.raises(jf.TransformError, match="setdiff1d: under vmap"):
        jf.vmap(lambda y: jf.setdiff1d([1, 2], y))(jf.ones((2, 3)))


@each_function
@may_stay_eager
def test_a_compiled_function_stays_eager(name, capsys):
    compiled = jf.compile(DATA_DEPENDENT[name])
    for row in jf.array([[1.0, 2, 2]] * 5 + [[3, 2, 1], [1, 1, 1]]):
        assert_matches(compiled(row), np.unique(to_numpy(row)))
    compiled.explain()
    assert name in capsys.readouterr().out
