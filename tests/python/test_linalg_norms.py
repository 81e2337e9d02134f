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


SCALES = [
    *[("float32", scale) for scale in (2.0**100, 2.0**-70, 2.0**-100)],
    *[("float64", scale) for scale in (2.0**900, 2.0**-530, 2.0**-900)],
    *[("complex64", scale) for scale in (2.0**100, 2.0**-100)],
    *[("complex128", scale) for scale in (2.0**900, 2.0**-900)],
    *[("bfloat16", scale) for scale in (2.0**100, 2.0**-100)],
    *[("float16", scale) for scale in (2.0**8, 2.0**-10)],
]
each_scale = pytest.mark.parametrize(("dtype", "scale"), SCALES)


def moderate(shape, dtype):
    """Numbers that every dtype holds exactly."""
    rng = np.random.default_rng(0)
    parts = rng.integers(1, 9, (2, *shape)) * rng.choice([-0.5, 0.5], (2, *shape))
    return parts[0] + 1j * parts[1] if "complex" in dtype else parts[0]


def assert_close(actual, expected, dtype, unit=1.0):
    actual = np.array(actual.tolist()) / unit
    rtol = 200 * float(jf.finfo(dtype).eps) if jf.finfo(dtype).bits > 16 else 0.01
    np.testing.assert_allclose(actual, expected, rtol, rtol / 10, equal_nan=False)


@each_scale
@pytest.mark.parametrize("order", [2, 1, 3, 1.5, 20, -2, np.inf])
def test_extreme_elements(order, dtype, scale):
    x = moderate((3, 4, 5), dtype)
    large = jf.array(x * scale, dtype)
    for axis in (None, 0, 1, (0, 2)):
        expected = np.linalg.vector_norm(x, axis=axis, ord=order)
        assert_close(norm(large, axis=axis, ord=order), expected, dtype, scale)
        expected = np.linalg.vector_norm(x.T[::-2], axis=axis, ord=order)
        assert_close(norm(large.T[::-2], axis=axis, ord=order), expected, dtype, scale)


@each_scale
def test_extreme_matrices(dtype, scale):
    x = moderate((2, 3, 3), dtype) + 9 * np.eye(3)
    large = jf.array(x * scale, dtype)
    for order in MATRIX_ORDERS:
        expected = np.linalg.matrix_norm(x, ord=order)
        assert_close(jf.linalg.matrix_norm(large, ord=order), expected, dtype, scale)
        assert_close(jf.linalg.cond(large, order), np.linalg.cond(x, order), dtype)


@each_scale
@pytest.mark.parametrize("order", [2, 3, 0.5, -1])
def test_slopes_do_not_depend_on_the_scale(order, dtype, scale):
    x = moderate((2, 3), dtype)
    sizes = np.linalg.vector_norm(x, axis=1, ord=order, keepdims=True)
    slopes = np.conj(x) / abs(x) * (abs(x) / sizes) ** (order - 1)

    def size(x):
        return norm(x, axis=-1, ord=order)

    large = jf.array(x * scale, dtype)
    gradient = jf.grad(lambda x: size(x).sum())
    for function in (gradient, jf.vmap(gradient)):
        assert_close(function(large), slopes, dtype)
    assert_close(jf.jvp(size, [large], [jf.array(x, dtype)])[1], sizes[:, 0], dtype)


@pytest.mark.parametrize(("scale", "weight"), [(1e-30, 1e20), (1e30, 1e-20)])
def test_a_cotangent_over_the_norm_may_be_out_of_range(scale, weight):
    gradient = jf.compile(jf.grad(lambda x: (norm(x, axis=0) * weight).sum()), strict=True)
    for first in (1, 1, 1, scale, 1, scale):
        x = jf.array([[3 * first, 3, 0], [4 * first, 4, 0]], "float32")
        assert_close(gradient(x), [[0.6, 0.6, 0], [0.8, 0.8, 0]], "float32", weight)


def test_a_norm_that_is_out_of_range_has_no_finite_slope():
    value, gradient = jf.value_and_grad(norm)(jf.array([3e38, 3e38]))
    assert value == np.inf
    assert jf.isnan(gradient).all()


@pytest.mark.parametrize("count", [4, 100])
def test_each_row_is_measured_alone(count):
    rows = jf.ones((count, 2)) * jf.array([3.0, 4.0])
    rows[:3] *= jf.array([[2.0**100], [0], [2.0**-100]])
    expected = [5 * 2.0**100, 0, 5 * 2.0**-100] + [5] * (count - 3)
    compiled = jf.compile(lambda x: norm(-x, axis=1), strict=True)
    for _ in range(4):
        assert compiled(jf.ones((count, 2))).tolist() == pytest.approx([2**0.5] * count)
    ragged = jf.vmap(norm)(jf.Ragged.from_list(rows.tolist()))
    for result in (compiled(rows), jf.vmap(norm)(rows), ragged):
        assert result.tolist() == expected


def test_long_vectors_and_special_values():
    assert norm(jf.full(250_000, 2.0**-80)) == 500 * 2.0**-80
    assert norm(jf.full(250_000, 2.0**60)) == 500 * 2.0**60
    assert norm(jf.array([1e30, np.inf])) == np.inf
    assert jf.isnan(norm(jf.array([1e30, np.nan])))
    assert norm(jf.array([0, 1e-30]), ord=-2) == 0
    assert norm(jf.array([2**62, 2**62]), ord=100).item() == pytest.approx(2**62.01)


def ragged_std(x, **options):
    return jf.std(jf.Ragged.from_lengths(x.ravel(), [x.shape[1]] * len(x)), **options)


@each_scale
@pytest.mark.parametrize("deviation", [jf.std, jf.nanstd, ragged_std])
def test_standard_deviations(deviation, dtype, scale):
    x = moderate((3, 4), dtype)
    large = jf.array(x * scale, dtype)
    assert_close(deviation(large, axis=1, ddof=1), x.std(1, ddof=1), dtype, scale)
    slopes = np.conj(x - x.mean()) / (x.size * x.std())
    assert_close(jf.grad(deviation)(large), slopes, dtype)


@each_scale
def test_hypot_and_abs(dtype, scale):
    x = moderate((5,), dtype)
    large = jf.array(x * scale, dtype)
    size, factor = (abs, 1) if "complex" in dtype else (lambda x: jf.hypot(x, x), 2**0.5)
    assert_close(size(large), factor * abs(x), dtype, scale)
    assert_close(jf.grad(lambda x: size(x).sum())(large), factor * np.conj(x) / abs(x), dtype)
