"""A row whose terms are all -inf has derivatives of 0."""

import numpy as np
import pytest

import jiffy as jf


def check(function, x, is_masked):
    """Against the same function at finite input, where the masked rows are left out."""
    direction = jf.array(np.random.default_rng(0).normal(size=x.shape), x.dtype)

    def derivatives(f, x):
        def slope(x):
            return jf.jvp(f, [x], [direction])[1]

        gradient = jf.grad(f)
        return [
            gradient(x),
            jf.vmap(gradient)(x[None])[0],
            slope(x),
            jf.jvp(gradient, [x], [direction])[1],
            jf.grad(lambda x: (gradient(x) * direction).sum())(x),
            jf.grad(slope)(x),
            jf.jvp(slope, [x], [direction])[1],
        ]

    is_kept = function(jf.where(is_masked, -jf.inf, x)) > -jf.inf
    assert not is_kept.all()
    found = derivatives(lambda x: function(x).sum(), jf.where(is_masked, -jf.inf, x))
    expected = derivatives(lambda x: (function(x) * is_kept).sum(), x)
    for ours, theirs in zip(found, expected, strict=True):
        np.testing.assert_allclose(ours, theirs, 1e-4, 1e-4, equal_nan=False)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(
    ("shape", "axis"),
    [((2, 3), 1), ((2, 40_000), 1), ((2, 200, 9), 1), ((2, 200, 2), 1), ((3, 2, 4), (0, 2))],
    ids=str,
)
def test_dense(shape, axis, dtype):
    x = jf.array(np.random.default_rng(1).normal(size=shape), dtype)
    is_masked = jf.zeros(shape, "bool")
    is_masked[(0,) if axis == 1 else (slice(None), 0)] = True
    check(lambda x: jf.logsumexp(x, axis), x, is_masked)


def test_ragged():
    def by_rows(values):
        return jf.logsumexp(jf.Ragged.from_list([[0.0] * 2, [0.0] * 3]).with_values(values), axis=1)

    check(by_rows, jf.arange(5.0), jf.arange(5) < 2)


def test_logaddexp():
    check(lambda x: jf.logaddexp(x[0], x[1]), jf.array([[0.0, 1], [2, 4]]), jf.array([True, False]))


def test_other_products_of_zero_and_infinity_stay_nan():
    assert jf.isnan(jf.grad(lambda x: jf.log(x)[0])(jf.array([1.0, 0.0]))[1])
    assert jf.isnan(jf.softmax(jf.full(2, -jf.inf))).all()
