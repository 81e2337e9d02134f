"""Faults that other array libraries have shipped, each with a small input and its right answer."""

import numpy as np
import pytest
from op_table.data import assert_matches

import jiffy as jf

NAN, INF = np.nan, np.inf


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32", "float64"])
def test_arg_reductions_find_the_first_nan_in_any_lane(dtype):
    for before in range(70):
        for after in (0, 1, 40):
            x = jf.array([0] * before + [2, 9, NAN, -4, NAN] + [0] * after, dtype)
            assert x.argmax().item() == x.argmin().item() == before + 2
            assert jf.isnan(x.max())
            assert jf.isnan(x.min())


@pytest.mark.parametrize(("shape", "axis"), [((6000,), 0), ((6000, 3), 0), ((3, 6000), 1)])
def test_a_half_accumulator_does_not_stall(shape, axis):
    x = jf.full(shape, 0.5, jf.float16)
    expected = np.full(3 if len(shape) == 2 else (), 3000, np.float16)
    assert_matches(x.sum(axis), expected)
    assert_matches(jf.take(x.cumsum(axis), -1, axis), expected)


def test_a_float32_sum_does_not_stall_on_the_slow_axis():
    assert jf.ones((2**25, 2)).mean(axis=0).tolist() == [1, 1]


def test_variance_survives_a_large_mean():
    assert jf.var(jf.array([30000.0, 30002, 30004, 30006])).item() == 5


def test_the_vector_body_and_the_tail_agree():
    (value,) = {value for n in range(1, 66) for value in jf.sinh(jf.full(n, -89.25)).tolist()}
    assert value == pytest.approx(-2.882388e38, rel=1e-6)


def test_nothing_overflows_early():
    assert jf.exp(jf.array(88.5)).item() == pytest.approx(2.72309e38, rel=2e-6)
    assert jf.sigmoid(jf.array([-200.0, 200])).tolist() == [0, 1]


def test_masked_logits():
    assert jf.softmax(jf.array([1, -INF, 1, 1, 1])).tolist() == [0.25, 0, 0.25, 0.25, 0.25]
    assert jf.logsumexp(jf.array([-INF] * 3)).item() == -INF


def test_integer_division_does_not_trap():
    assert (jf.array([-(2**63)]) // -1).tolist() == [-(2**63)]
    assert (jf.array([6]) // 0).tolist() == [0]
    assert (jf.array([6]) % 0).tolist() == [0]


def test_floor_division_rounds_down():
    assert (jf.array([-11, 11]) // [4, -4]).tolist() == [-3, -3]
    assert (jf.array([-11.0, 11]) // [4, -4]).tolist() == [-3, -3]
    assert (jf.array([2.0], jf.float64) // 0.2).tolist() == [9]


def test_a_python_int_does_not_wrap():
    u = jf.array([0, 200], jf.uint8)
    assert (u > -3).tolist() == [True, True]
    with pytest.raises(OverflowError):
        u + 300


def test_subnormals_stay_switched_on():
    assert np.float32(2.0**-126) / 4 > 0
    model = jf.nn.Linear(2, 2)
    jf.optim.AdamW(model).step(jf.grad(lambda model: model(jf.ones(2)).sum())(model))
    assert np.float32(2.0**-126) / 4 > 0
    assert (jf.full(100_000, 2.0**-126) / 4).min().item() == 2.0**-128


def test_empty_axes():
    e = jf.zeros((3, 0))
    assert e.sum(1).tolist() == [0, 0, 0]
    assert (e @ jf.zeros((0, 2))).tolist() == [[0, 0]] * 3
    assert e.cumsum(0).shape == e.cumsum(1).shape == (3, 0)
    with pytest.raises(ValueError, match=r"max.*\(3, 0\)"):
        e.max(1)


def test_a_slice_beside_an_index_array():
    a = jf.arange(6).reshape(3, 2)
    assert a[50:-9:-2, [0]].tolist() == [[4], [0]]
    with pytest.raises(IndexError):
        a[:, [2]]


def test_numpy_scalars():
    x = jf.array([1.0, 2])
    assert_matches(x[np.int64(1)], np.float32(2))
    assert_matches(np.float32(3) * x, np.float32([3, 6]))
    assert jf.grad(lambda x: (np.float32(3) * x).sum())(x).tolist() == [3, 3]


def test_overlap():
    a = jf.array([[1.0, 10], [100, 1000]])
    a -= a.T
    assert a.tolist() == [[0, -90], [90, 0]]


def test_writing_to_a_broadcast_view():
    x = jf.zeros(1)
    b = jf.broadcast_to(x, (3,))
    with pytest.raises(ValueError, match="read-only"):
        b += 1
    assert x.item() == 0


def test_sizes_are_64_bit():
    x = jf.zeros(2**31 + 9, jf.uint8)  # Pages that are only read take no memory.
    x[-2] = 1
    assert x.argmax().item() == 2**31 + 7
    with pytest.raises(ValueError, match="zeros"):
        jf.zeros((2**40, 2**40))
