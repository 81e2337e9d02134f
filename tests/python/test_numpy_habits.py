"""Keywords, methods and attributes that NumPy users type, against NumPy."""

import numpy as np
import pytest
from op_table.data import assert_matches, special_values, to_jiffy, to_numpy

import jiffy as jf

pytestmark = pytest.mark.usefixtures("quiet_numpy")

HABITS = [
    "x.sum(1, where=x > 0, initial=2)",
    "xp.prod(x, 0, where=xp.array([True, False, True, True]), initial=0.5)",
    "x.mean(0, where=x > -3)",
    "x.max(1, where=x < 0, initial=-9)",
    "xp.min(x[:0], 0, initial=7)",
    "xp.all(x > 0, 1, where=x != 0)",
    "xp.any(x > 0, 1, where=x < 0)",
    "xp.stack(xp.where(x > 0))",
    "xp.clip(x, a_min=0, a_max=None)",
    "x.reshape(2, 6, order='F')",
    "x.T.ravel('F')",
    "x.flatten(order='F')",
    "x.take([-20, 3, 20], mode='wrap')",
    "xp.take(x, [-20, 1, 20], 1, mode='clip')",
    "xp.array(x, ndmin=4)",
    "xp.ones_like(x, shape=(2,))",
    "xp.linspace(x[0], x[1] * 3, 5)",
    "xp.linspace(x[0], 1, 4, endpoint=False)",
    "xp.fromiter((i * i for i in range(99)), xp.int32, 5)",
    "xp.frombuffer(bytes(range(40)), xp.uint16, 3, offset=3)",
    "xp.frombuffer(x.tobytes())",
    "x.view(xp.int64)",
    "x[::2].view(xp.uint16)",
    "x.T.flat[3:7]",
    "x.real + x.imag + x.conj()",
    "xp.array([x.item(5), x.item(1, 2), x.item((2, -1))], dtype=float)",
    "xp.array([x.flags.c_contiguous, x.T.flags.c_contiguous, x.T.flags.f_contiguous])",
    "xp.array([xp.allclose(x, x + 1e-9), xp.allclose(x, x + 1e-3), xp.allclose(1e-9, 0)])",
    "xp.array([xp.array_equal(x, x.tolist()), xp.array_equal(x, x[0]), xp.array_equal(x, -x)])",
    "xp.array([xp.array_equal(x / 0, x / 0, flag) for flag in (False, True)])",
    "xp.array([xp.may_share_memory(x, y) for y in (x[1:], x.copy(), x.view(xp.int8))])",
    "xp.nan_to_num(x / 0)",
    "xp.sinc(x / 1000)",
    "xp.take(a=x, indices=[0, 1], axis=1)",
    "xp.sort(a=xp.sum(a=xp.pad(array=x, pad_width=1), axis=0))",
    "xp.eye(N=2, M=3, dtype='<f4')",
    "xp.eye(2, k=2**70, dtype=float)",
    "xp.arange(stop=3)",
    "xp.concatenate([x, x > 0], dtype='=f4')",
    "xp.stack(arrays=[x > 0, x < 0], dtype='|u1')",
    "xp.array(x.T, order='C').copy('C') + xp.zeros(3, float, order='C')",
    "xp.divide(1, x, out=xp.ones_like(x), where=x != 0)",
    "xp.copyto(x, 2, where=x[0] < -3) or x",
    "xp.array([1700000001]) < [1700000002.0]",
    "xp.equal([1700000001.0], xp.array([1700000001]))",
    "xp.digitize(xp.array([1700000001]), [1700000000.0, 1700000002.0])",
    "xp.array([isinstance(y, xp.floating) for y in (x[0, 0], x, x.argmax())])",
    "xp.array(x.flags['C_CONTIGUOUS'])",
    "xp.array(x.dtype.type(2))",
    "xp.interp(xp.array([1700000001]), [1.7e9, 1.7e9 + 2], [0, 1])",
]


@pytest.mark.parametrize("source", HABITS)
def test_a_habit(source):
    values = np.arange(-5.0, 7).reshape(3, 4)
    expected = eval(source, {"xp": np, "x": values})
    assert_matches(eval(source, {"xp": jf, "x": jf.array(values)}), expected, ulps=2)


@pytest.mark.parametrize(
    "source",
    [
        "x.max(where=x > 0)",
        "x.sum(where=xp.ones(5, bool))",
        "x.sum(where=x)",
        "x.reshape(12, order='Z')",
        "x.take([0], mode='nearest')",
        "x.T.view(xp.int32)",
        "x[:, :3].view(xp.complex128)",
        "x.item(1, 2, 3)",
        "x.item(12)",
        "xp.sum(x, a=x)",
        "xp.arange()",
        "xp.add(x, x, out=x, where=x)",
        "x.fill([1, 2, 3, 4])",
        "xp.frombuffer(bytes(9))",
        "xp.frombuffer(bytes(8), count=2)",
        "xp.fromiter(range(2), int, 3)",
    ],
)
def test_a_mistake_raises_what_numpy_does(source):
    with pytest.raises((ValueError, TypeError, IndexError)) as theirs:
        eval(source, {"xp": np, "x": np.ones((3, 4))})
    with pytest.raises(theirs.type):
        eval(source, {"xp": jf, "x": jf.ones((3, 4), float)})


def test_fromiter_refuses_a_released_memoryview():
    with memoryview(b"ab") as view:
        assert jf.fromiter(view, int).tolist() == [97, 98]
    with pytest.raises(ValueError, match="released"):
        jf.fromiter(view, int)


def test_a_write_reaches_the_array_or_raises():
    x = jf.zeros((2, 2))
    x.flat[::3] = 1
    x.view(jf.int32)[0, 1] = 0x40000000
    x.real[1, 0] = jf.nan
    assert jf.nan_to_num(x, copy=False, nan=3) is x
    assert x.tolist() == [[1, 2], [3, 1]]
    x[0].fill(7)
    assert x.tolist() == [[7, 7], [3, 1]]
    for copy in (x.T.flat, x.imag, (x + 1j).real):
        with pytest.raises(ValueError, match="read-only"):
            copy[0] = 1


def test_a_view_of_the_bytes_loses_no_gradient():
    with pytest.raises(jf.TransformError, match="view"):
        jf.grad(lambda x: x.view(jf.int32).view(jf.float32).sum())(jf.ones(2))
    factor = jf.ones(2)
    bits = factor.view(jf.int32)
    _, pull = jf.vjp(lambda x: x * factor, jf.ones(2))
    bits[:] = 0
    assert pull(jf.ones(2))[0].tolist() == [1, 1]


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_nextafter(dtype):
    x, y = np.meshgrid(special_values(dtype), special_values(dtype))
    actual = to_numpy(jf.nextafter(to_jiffy(x, dtype), to_jiffy(y, dtype)))
    np.testing.assert_array_equal(actual, np.nextafter(x, y), strict=True)


def test_isclose_keeps_the_precision_of_integers_and_the_tolerance_of_halves():
    assert not jf.isclose(jf.array(2**30), 2**30 + 1, rtol=0)
    assert (
        jf.isclose(jf.array(0, jf.float16), jf.array(6e-8, jf.float16), atol=5e-8).item() is False
    )


def test_linspace_carries_gradients_to_its_ends():
    assert jf.grad(lambda stop: jf.linspace(0, stop, 5).sum())(2.0) == 2.5


def test_cumprod_has_the_right_gradient_at_zeros():
    gradient = jf.grad(lambda x: jf.cumprod(x).sum())
    assert gradient(jf.array([2.0, 0, 3, 0])).tolist() == [1, 8, 0, 0]


def test_filling_by_a_mask_works_under_vmap_and_compile():
    def rectified(x):
        y = x.copy()
        y[x < 0] = 0
        return y

    rows = jf.random.default_rng(0).normal(size=(6, 2, 3))
    assert jf.array_equal(jf.vmap(rectified)(rows), jf.relu(rows))
    assert jf.array_equal(jf.vmap(jf.grad(lambda x: rectified(x).sum()))(rows), rows > 0)
    compiled = jf.compile(rectified, strict=True)
    assert jf.array_equal(jf.stack([compiled(row) for row in rows]), jf.relu(rows))


def test_a_rule_for_bins_takes_a_single_number():
    counts, edges = jf.histogram(5.0, "auto")
    assert (counts.tolist(), edges.tolist()) == ([1], [4.5, 5.5])
