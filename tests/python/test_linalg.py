"""Norms."""

import numpy as np
import pytest

import jiffy as jf

norm = jf.linalg.vector_norm


@pytest.mark.parametrize("order", [2, 1, 0, 3, 0.5, -1, np.inf, -np.inf])
@pytest.mark.parametrize("axis", [None, 0, -1, (0, 2)])
@pytest.mark.parametrize("keepdims", [False, True])
def test_values(order, axis, keepdims):
    x = np.random.default_rng(0).normal(size=(2, 3, 4))
    options = {"axis": axis, "keepdims": keepdims, "ord": order}
    expected = np.linalg.vector_norm(x, **options)
    np.testing.assert_allclose(np.asarray(norm(x, **options)), expected, rtol=1e-14, strict=True)


def test_gradients():
    assert jf.grad(lambda x: norm(x) ** 2)(jf.zeros(2)).tolist() == [0, 0]
    assert jf.grad(norm)(jf.array([3.0, -4.0])).tolist() == pytest.approx([0.6, -0.8])


def test_an_empty_vector_has_norm_zero():
    assert [norm(jf.zeros(0), ord=order).item() for order in (0, 1, 2, np.inf)] == [0] * 4
