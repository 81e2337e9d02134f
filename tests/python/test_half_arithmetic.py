"""A number, or a weak value, joins half precision's float32 computation unrounded."""

import operator

import numpy as np
import pytest
from op_table.data import assert_same_bits, case, to_jiffy
from op_table.dtypes import HALVES, WEAK

import jiffy as jf

pytestmark = pytest.mark.parametrize("dtype", HALVES)

# Beyond float16 at both ends, and between neighbours of both formats.
NUMBERS = [-1e9, 70000, 1e-9, 0.1, 2049, 1.001]
NAMES = "add subtract multiply divide floor_divide remainder fmod pow hypot atan2 logaddexp"


def halves(dtype):
    return jf.array([0, 2**-14, 0.125, 1, 3, 1000, 35000], dtype)


def forms_of(number):
    spread = to_jiffy(np.full(7, number, float), WEAK)
    return [number, np.float64(number), spread[0], spread, [float(number)]]


def in_float32(function, x):
    return function(x.astype(jf.float32)).astype(x.dtype)


@pytest.mark.parametrize("name", NAMES.split())
def test_functions(name, dtype):
    x, function = halves(dtype), getattr(jf, name)
    for number in NUMBERS:
        left = in_float32(lambda x, y=number: function(x, y), x)
        right = in_float32(lambda x, y=number: function(y, x), x)
        for y in forms_of(number):
            with case(y):
                assert_same_bits(function(x, y), left)
                assert_same_bits(function(y, x), right)
                assert_same_bits(function(x, y, out=jf.empty_like(x)), left)


@pytest.mark.parametrize("name", ["add", "sub", "mul", "truediv", "floordiv", "mod", "pow"])
def test_operators(name, dtype):
    x, fresh, in_place = halves(dtype), getattr(operator, name), getattr(operator, "i" + name)
    for number in NUMBERS:
        expected = in_float32(lambda x, y=number: fresh(x, y), x)
        for y in forms_of(number):
            with case(y):
                assert_same_bits(fresh(x, y), expected)
                assert_same_bits(in_place(x.copy(), y), expected)
        rows = jf.Ragged.from_lengths(x, [3, 4])
        assert_same_bits(fresh(rows, number).values, expected)
        mapped = jf.vmap(lambda row, y=number: fresh(row, y), out_axes=jf.RAGGED)
        assert_same_bits(mapped(rows).values, expected)


@pytest.mark.parametrize(
    "function",
    [
        lambda x: jf.dot(x, 70000.0),
        lambda x: jf.inner(1e-9, x),
        lambda x: jf.kron(x, 70000.0),
        lambda x: jf.outer(x, [70000.0]),
        lambda x: jf.einsum("i,->i", x, 70000.0),
        lambda x: x[:3] @ [1e9, 70000.0, 0.1],
        lambda x: jf.convolve(x, [1e-9, 70000.0]),
        lambda x: jf.polyval([70000.0, 0.1], x),
        lambda x: jf.scatter_add(x, [6], -70000.0),
        lambda x: jf.trapezoid(x[:3], dx=70000.0),
        lambda x: jf.sum(x[-1:], initial=-70000.0),
        lambda x: jf.average(x, weights=[1e9] * 7),
    ],
)
def test_composites(function, dtype):
    assert_same_bits(function(halves(dtype)), in_float32(function, halves(dtype)))


def test_masking_with_a_large_number(dtype):
    scores = jf.zeros(3, dtype) + jf.array([0, 1, 0], dtype) * -1e9
    assert jf.softmax(scores).tolist() == [0.5, 0, 0.5]


def test_transforms(dtype):
    def scaled(x):
        return x * 70000 / 1e6

    x, small = jf.array([0.125, 0.5], dtype), jf.full(2, 2**-8, dtype)
    for got in (jf.vjp(scaled, x)[1](small)[0], jf.jvp(scaled, (x,), (small,))[1]):
        assert got.dtype == dtype
        assert got.tolist() == pytest.approx([0.07 / 256] * 2, rel=2**-7)
    assert_same_bits(jf.vmap(scaled)(x), scaled(x))
    compiled = jf.compile(scaled, strict=True)
    for _ in range(5):
        assert_same_bits(compiled(x), scaled(x))


def test_comparisons_and_choices_round_the_number(dtype):
    x = jf.array([0.1], dtype)
    for tenth in (0.1, jf.divide(1, 10), [0.1]):
        assert ((x == tenth) & (x <= tenth) & (x >= tenth)).item()
        assert jf.where(False, x, tenth).item() == jf.nextafter(x, tenth).item() == x.item()
        assert jf.grad(lambda x, y=tenth: jf.maximum(x, y).sum())(x).item() == 0.5
