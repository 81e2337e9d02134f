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
    for order in ("fro", "nuc", 1, 2, np.inf):
        assert jf.linalg.matrix_norm(jf.zeros((2, 0, 3)), ord=order).tolist() == [0, 0]
    with pytest.raises(ValueError, match="matrix_norm"):
        jf.linalg.matrix_norm(jf.zeros((0, 3)), ord=-2)


MATRIX_ORDERS = ["fro", "nuc", 1, -1, 2, -2, np.inf, -np.inf]


@pytest.mark.parametrize("order", [None, *MATRIX_ORDERS])
@pytest.mark.parametrize("axis", [(0, 1), (2, 0), (-1, -2)])
def test_norms_of_complex_matrices_along_any_axes(order, axis):
    x = np.random.default_rng(0).normal(size=(2, 3, 4, 2)) @ [1, 1j]
    for keepdims in (False, True):
        actual = np.asarray(jf.linalg.norm(x, order, axis, keepdims))
        np.testing.assert_allclose(actual, np.linalg.norm(x, order, axis, keepdims), strict=True)


@pytest.mark.parametrize("order", MATRIX_ORDERS)
def test_a_matrix_norm_has_no_slope_at_the_origin(order):
    def size(x):
        return jf.linalg.norm(x, order)

    assert not jf.grad(size)(jf.zeros((2, 3))).any()
    assert jf.jvp(size, [jf.zeros((2, 3))], [jf.ones((2, 3))])[1] == 0


@pytest.mark.parametrize("order", [None, "fro", "nuc", 1, -1, np.inf])
def test_a_singular_matrix_has_an_infinite_condition_number(order):
    stack = jf.array([[[1.0, 0], [0, 0]], [[0, 0], [0, 0]], [[1, 0], [0, 2]]])
    expected = [np.inf, np.inf, np.linalg.cond(np.diag([1, 2]), order)]
    assert jf.linalg.cond(stack, order).tolist() == pytest.approx(expected)
