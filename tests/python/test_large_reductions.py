"""Reductions, scans and softmax on lanes long enough to be cut into pieces, strips and tasks."""

import numpy as np
import pytest
from random_layouts import random_shape, random_view

import jiffy as jf

pytestmark = pytest.mark.usefixtures("quiet_numpy")

# (outer, length, inner), on both sides of each limit of a piece, a strip or a fold.
LANES = [
    *[(1, 70_001, 1), (3, 4097, 1), (9, 32_769, 1), (1031, 129, 1), (5003, 7, 1), (700, 9, 1)],
    *[(1, 9001, 3), (2, 2049, 31), (2, 129, 32), (1, 1031, 1031), (3, 128, 2050), (500, 5, 9)],
]


def random_axes(rng, ndim):
    return tuple(int(axis) for axis in np.flatnonzero(rng.random(ndim) < 0.5))


@pytest.mark.parametrize("seed", range(8))
def test_any_axes_of_any_layout(seed):
    rng = np.random.default_rng(seed)
    for _ in range(40):
        shape = random_shape(rng)
        dtype = rng.choice(["bool", "int8", "int64", "float16", "float32", "float64", "complex64"])
        x = np.broadcast_to(random_view(rng, shape, dtype, rng.random() < 0.2), shape)
        axes, axis = random_axes(rng, x.ndim), int(rng.integers(x.ndim))
        a, case = jf.asarray(x), (dtype, shape, x.strides, axes, axis)
        exact = x.astype("float64") if dtype == "float16" else x
        back = (lambda y: y.astype("float16")) if dtype == "float16" else np.asarray
        assert np.array_equal(a.sum(axes), back(exact.sum(axes))), case
        assert np.array_equal(a.max(axes), x.max(axes)), case
        assert np.array_equal(a.argmin(axis), x.argmin(axis)), case
        assert a.argmax().item() == x.argmax(), case
        assert np.array_equal(a.cumsum(axis), back(exact.cumsum(axis))), case
        norms = np.sqrt(np.square(np.abs(x).astype("float64")).sum(axes))
        ours = np.asarray(jf.linalg.vector_norm(a, axis=axes))
        assert np.allclose(ours, norms, rtol=1e-3 if dtype == "float16" else 1e-6), case


@pytest.mark.parametrize("shape", LANES)
@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_extremes_and_the_first_nan(shape, dtype):
    rng = np.random.default_rng(0)
    x = rng.standard_normal(shape).astype(dtype)
    for _ in range(2):
        a = jf.asarray(x)
        for name in ("max", "min", "argmax", "argmin"):
            assert np.array_equal(getattr(a, name)(1), getattr(x, name)(1), equal_nan=True), name
        x[rng.random(shape) < 1 / shape[1]] = np.nan


@pytest.mark.parametrize("shape", LANES)
def test_scans_add_in_order(shape):
    x = np.random.default_rng(0).standard_normal(shape)
    x[:, 0] = -0.0
    assert np.asarray(jf.asarray(x).cumsum(1)).tobytes() == x.cumsum(1).tobytes()
    single = x.astype("float32")
    expected = single.cumsum(1, "float64").astype("float32")
    assert np.asarray(jf.asarray(single).cumsum(1)).tobytes() == expected.tobytes()
    assert np.array_equal(jf.asarray(1 + x / 999).cumprod(1), (1 + x / 999).cumprod(1))


@pytest.mark.parametrize("shape", LANES)
@pytest.mark.parametrize(("dtype", "tolerance"), [("float32", 3e-6), ("float64", 1e-13)])
@pytest.mark.parametrize("special", [None, -np.inf, np.inf, np.nan])
def test_softmax_and_its_kin(shape, dtype, tolerance, special):
    rng = np.random.default_rng(0)
    x = (rng.standard_normal(shape) * 2 + 300).astype(dtype)
    if special == -np.inf:
        x[rng.random(shape) < 0.3] = special
        x[-1, :, -1] = special
    elif special is not None:
        x[-1, -1, -1] = special
    largest = x.max(1, keepdims=True).astype("float64")
    shifted = x - largest
    logs = np.log(np.exp(shifted).sum(1, keepdims=True))
    total = np.where(np.isfinite(largest), logs + largest, largest)
    a, close = jf.asarray(x), {"rtol": tolerance, "equal_nan": True}
    assert np.allclose(jf.softmax(a, 1), np.exp(shifted - logs), atol=0, **close)
    assert np.allclose(jf.log_softmax(a, 1), shifted - logs, atol=tolerance, **close)
    assert np.allclose(jf.logsumexp(a, 1, True), total, atol=0, **close)


@pytest.mark.parametrize("shape", LANES)
def test_same_bits_for_any_thread_count(shape, set_num_threads):
    x = jf.random.default_rng(0).standard_normal(shape)

    def results(threads):
        set_num_threads(threads)
        parts = [x.sum(1), x.T.sum(1), x.var(1), jf.softmax(x, 1), jf.logsumexp(x, 1), x.cumsum(1)]
        return [np.asarray(part).tobytes() for part in parts]

    assert results(1) == results(2) == results(3)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("shape", [(3, 37), (70, 9), (300, 1031)])
def test_an_extreme_of_nan_is_one_nan_in_every_column(shape, dtype):
    x = jf.ones(shape, dtype)
    x[1] = np.nan
    assert x.max(0).tobytes() == x.min(0).tobytes() == x[1].tobytes()


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
@pytest.mark.parametrize("shape", [(2, 5, 1), (2, 40_001, 1), (2, 300, 19), (2, 300, 3)])
def test_beside_infinity_logsumexp_has_no_gradient(shape, dtype):
    x = np.zeros(shape, dtype)
    x[1, 2, -1] = np.inf
    expected = np.full(shape, 1 / shape[1])
    expected[1, :, -1] = 0
    expected[1, 2, -1] = np.nan
    gradient = jf.grad(lambda x: jf.logsumexp(x, -2).sum())
    for function in (gradient, jf.vmap(gradient)):
        np.testing.assert_allclose(function(jf.asarray(x)), expected, rtol=2e-3)
    x[1, 3, -1] = np.nan
    assert jf.isnan(gradient(jf.asarray(x))[1, :, -1]).all()
