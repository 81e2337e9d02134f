"""The derivatives of jiffy.linalg that the op table does not reach."""

import itertools

import numpy as np
import pytest

import jiffy as jf
from jiffy import linalg

STEP = 1e-6


def random(shape, dtype, seed):
    parts = np.random.default_rng(seed).normal(size=(2, *shape))
    return jf.array(parts[0] + 1j * parts[1] if jf.complex128 == dtype else parts[0])


def assert_close(actual, expected):
    expected = np.asarray(expected)
    error = 2e-6 * np.abs(expected).max(initial=1)
    np.testing.assert_allclose(np.asarray(actual), expected, 0, error, equal_nan=False)


def check(function, x, order=2):
    """jvp against differences, vjp against jvp, and then the same for both of those."""
    direction = random(x.shape, x.dtype, order)
    value, tangent = jf.jvp(function, [x], [direction])
    ahead, behind = function(x + STEP * direction), function(x - STEP * direction)
    assert_close(tangent, (ahead - behind) / (2 * STEP))
    weights = random(value.shape, value.dtype, 10 + order)

    def pulled(x):
        return jf.vjp(function, x)[1](weights)[0]

    assert_close(jf.real((pulled(x) * direction).sum()), jf.real((weights * tangent).sum()))
    if order > 1:
        check(pulled, x, order - 1)
        check(lambda x: jf.jvp(function, [x], [direction])[1], x, order - 1)


def shifted(x):
    return x + 3 * x.shape[-1] * jf.eye(x.shape[-1])


SQUARE = {
    "solve": lambda x: linalg.solve(shifted(x), x[..., :2]),
    "solve for a stack": lambda x: linalg.solve(shifted(x), jf.stack([x, x * x, x.mT] * 3)),
    "solve_triangular": lambda x: linalg.solve_triangular(shifted(x), x[0], "C"),
    "inv": lambda x: linalg.inv(shifted(x)),
    "det": linalg.det,
    "sign": lambda x: linalg.slogdet(x).sign,
    "logabsdet": lambda x: linalg.slogdet(x).logabsdet,
    "cholesky": lambda x: linalg.cholesky(shifted(x)),
    "upper cholesky": lambda x: linalg.cholesky(shifted(x), upper=True),
    "eigvalsh": lambda x: linalg.eigvalsh(x, "U"),
}
OBLONG = {
    "q": lambda x: linalg.qr(x).Q,
    "r": lambda x: linalg.qr(x, "r"),
    "svdvals": linalg.svdvals,
    "pinv": linalg.pinv,
    "truncated pinv": lambda x: linalg.pinv(x, 0.7),
    "lstsq": lambda x: linalg.lstsq(x, x[:, 0] ** 2)[0],
    "truncated lstsq": lambda x: linalg.lstsq(x, x[:, 0] ** 2, 0.7)[0],
    "nuclear norm": lambda x: linalg.norm(x, "nuc"),
    "1-norm": lambda x: linalg.norm(x, 1),
}

each_dtype = pytest.mark.parametrize("dtype", [jf.float64, jf.complex128], ids=str)


@each_dtype
@pytest.mark.parametrize("n", [4, 18])
@pytest.mark.parametrize("name", SQUARE)
def test_square_matrices(name, n, dtype):
    check(SQUARE[name], random((n, n), dtype, 0), 3 if n == 4 else 2)


@each_dtype
@pytest.mark.parametrize("shape", [(3, 3), (5, 3), (3, 5), (20, 17)], ids=str)
@pytest.mark.parametrize("name", OBLONG)
def test_oblong_matrices(name, shape, dtype):
    check(OBLONG[name], random(shape, dtype, 0))


def test_real_vectors_from_lapack():
    check(lambda x: linalg.eigh(x).eigenvectors ** 2, random((18, 18), jf.float64, 0))
    for shape, part in itertools.product([(18, 5), (5, 18)], [0, 2]):
        check(lambda x, part=part: linalg.svd(x, False)[part] ** 2, random(shape, jf.float64, 0))


def cofactors(a):
    minors = [np.delete(np.delete(a, i, 0), j, 1) for i, j in np.ndindex(a.shape)]
    signs = (-1) ** np.indices(a.shape).sum(0)
    return signs * np.linalg.det(minors).reshape(a.shape)


def singular_matrices():
    rng = np.random.default_rng(0)
    yield np.arange(1.0, 10).reshape(3, 3)
    yield np.zeros((1, 1))
    yield np.diag([1.0, 1], 1)
    for n, lost in itertools.product([2, 3, 5, 18], [1, 2]):
        yield rng.normal(size=(n, n - lost)) @ rng.normal(size=(n - lost, n)) / n
        for axis in (0, 1):
            a = rng.normal(size=(n, n, 2)) @ [1, 1j] if axis else rng.normal(size=(n, n))
            np.moveaxis(a, axis, 0)[rng.permutation(n)[:lost]] = 0
            yield a / n**0.5


def test_the_determinant_at_singular_matrices():
    for a in singular_matrices():
        one = jf.ones((), a.dtype)
        gradient = jf.vjp(linalg.det, jf.array(a))[1](one)[0]
        np.testing.assert_allclose(np.asarray(gradient), cofactors(a), 1e-9, 1e-13)
        check(linalg.det, jf.array(a), 3 if len(a) < 6 else 2)


def test_a_determinant_that_underflows_has_a_gradient():
    gradient = jf.grad(linalg.det)(jf.array(np.diag([1e-200, 2e-200])))
    np.testing.assert_allclose(np.asarray(gradient), np.diag([2e-200, 1e-200]))


def test_a_singular_matrix_spoils_only_its_own_gradient_of_slogdet():
    gradient = jf.grad(lambda x: linalg.slogdet(x).logabsdet.sum())(jf.array([[[0.0]], [[4.0]]]))
    np.testing.assert_array_equal(np.asarray(gradient).ravel(), [np.nan, 0.25])


@pytest.mark.parametrize(
    "log_determinant",
    [
        lambda a: 2 * jf.log(linalg.cholesky(a)[[0, 1], [0, 1]]).sum(),
        lambda a: jf.log(linalg.eigh(a).eigenvalues).sum(),
    ],
    ids=["cholesky", "eigh"],
)
def test_the_gradient_of_a_symmetric_input_is_in_the_triangle_that_is_read(log_determinant):
    a = jf.array([[2.0, 1], [1, 1]])
    assert_close(jf.grad(log_determinant)(a), [[1, 0], [-2, 2]])
    assert_close(jf.grad(lambda a: log_determinant((a + a.mT) / 2))(a), linalg.inv(a))


def test_writing_to_one_result_does_not_change_the_derivative_of_another():
    def doubled_in_place(x):
        values, vectors = linalg.eigh(x)
        vectors *= 2
        return values * vectors**2

    check(doubled_in_place, random((3, 3), jf.float64, 0))


def test_vectors_that_go_unused_do_not_spoil_a_gradient():
    identity = jf.eye(3)
    assert_close(jf.grad(lambda a: linalg.eigh(a).eigenvalues.sum())(identity), identity)
    assert_close(jf.grad(lambda a: linalg.svd(a).S.sum())(identity[:2]), identity[:2])


@each_dtype
@pytest.mark.parametrize("shape", [(3, 3), (4, 2), (2, 4)], ids=str)
@pytest.mark.parametrize("name", ["pinv", "truncated pinv", "truncated lstsq", "nuclear norm"])
def test_smooth_functions_at_repeated_singular_values(name, shape, dtype):
    turn = linalg.qr(random((shape[0], shape[0]), dtype, 0)).Q
    for x in (jf.eye(*shape, dtype=dtype), turn @ jf.eye(*shape)):
        check(OBLONG[name], x)


def test_pinv_at_repeated_singular_values_and_at_low_rank():
    for rtol in (None, 1e-6):
        check(lambda x, rtol=rtol: linalg.pinv(x, rtol), jf.eye(3, 2, dtype=jf.float64), 1)
    check(lambda x: linalg.pinv(x @ x.T), random((4, 2), jf.float64, 0))


@pytest.mark.parametrize(
    ("function", "shape", "message"),
    [
        (lambda x: linalg.eig(x).eigenvectors, (2, 2), "eig: .*stop_gradient"),
        (linalg.eigvals, (2, 2), "eigvals: .*stop_gradient"),
        (lambda x: linalg.svd(x).U, (3, 2), "svd: .*full_matrices=False"),
        (lambda x: linalg.qr(x, "complete").Q, (3, 2), "qr: .*mode='reduced'"),
        (lambda x: linalg.eigh(x * 1j).eigenvectors, (2, 2), "eigh: .*phases"),
        (lambda x: linalg.svd(x * 1j).Vh, (2, 2), "svd: .*phases"),
    ],
)
def test_a_missing_rule_raises_by_name(function, shape, message):
    x = random(shape, jf.float64, 0)
    with pytest.raises(jf.TransformError, match=message):
        jf.grad(lambda x: abs(function(x)).sum())(x)
    with pytest.raises(jf.TransformError, match=message):
        jf.jvp(function, [x], [x])
