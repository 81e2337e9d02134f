"""Derivatives at repeated eigenvalues and singular values are right, or refused."""

import contextlib

import numpy as np
import pytest

import jiffy as jf
from jiffy import linalg

DRAWS = jf.array(np.random.default_rng(7).normal(size=400))


def turn(n, seed):
    return np.linalg.qr(np.random.default_rng(seed).normal(size=(n, n)))[0]


def symmetric(values, is_turned=True, dtype="float64"):
    basis = turn(len(values), 3) if is_turned else np.eye(len(values))
    return jf.array(basis * values @ basis.T, dtype)


def oblong(shape, values, is_turned=True):
    middle = np.eye(*shape)
    np.fill_diagonal(middle, values)
    return jf.array(turn(shape[0], 1) @ middle @ turn(shape[1], 2) if is_turned else middle)


def direction(x):
    return jf.array(DRAWS[: x.size].reshape(x.shape), x.dtype)


def forward(f):
    return lambda x: jf.jvp(f, [x], [direction(x)])[1]


def reverse(f):
    return lambda x: (jf.grad(f)(x) * direction(x)).sum()


def differences(f, step=1e-5):
    return lambda x: (f(x + step * direction(x)) - f(x - step * direction(x))) / (2 * step)


each_mode = pytest.mark.parametrize("mode", [forward, reverse])
each_outer_mode = pytest.mark.parametrize("outer", [forward, reverse])
each_basis = pytest.mark.parametrize("is_turned", [False, True])


def refused():
    return pytest.raises(linalg.LinAlgError, match=r"^(eigh|eigvalsh|svd): .*Slice out")


def rebuilt(a, function=lambda values: values):
    values, vectors = linalg.eigh(a)
    return ((vectors * function(values)) @ vectors.T)[1, 0]


def rebuilt_from_svd(a):
    u, s, vh = linalg.svd(a, full_matrices=False)
    return ((u * s) @ vh).sum()


@each_mode
@each_basis
@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("values", [[1, 1, 2], [0, 0, 1], [0, 0, 0], [1] * 20], ids=str)
def test_tied_eigenvectors_are_refused(values, dtype, is_turned, mode):
    with refused():
        mode(rebuilt)(symmetric(values, is_turned, dtype))


@each_mode
@pytest.mark.parametrize("dtype", ["bfloat16", "float16"])
def test_values_that_only_half_precision_parts_are_tied(dtype, mode):
    with refused():
        mode(rebuilt)(symmetric([1, 1, 2], dtype=dtype))


@each_mode
def test_a_cotangent_of_zero_does_not_hide_a_use(mode):
    def by_rows(a):
        values, vectors = linalg.eigh(a)
        return (vectors[0, :2] * jf.log(values[:2])) @ vectors[1, :2]

    for function in (lambda a: rebuilt(a, jf.log), by_rows):
        with refused():
            mode(function)(jf.eye(3))


@each_mode
@pytest.mark.parametrize(("dtype", "error"), [("float32", 5e-3), ("float64", 1e-6)])
def test_close_values_are_right_or_refused(dtype, error, mode):
    outcomes = []
    for gap in 10.0 ** np.arange(-17, 0):
        a = symmetric([1, 1 + gap, 2], dtype=dtype)
        with contextlib.suppress(linalg.LinAlgError):
            assert mode(rebuilt)(a).item() == pytest.approx(direction(a)[1, 0].item(), abs=error)
            assert mode(rebuilt_from_svd)(a).item() == pytest.approx(
                direction(a).sum().item(), abs=error
            )
            outcomes.append(gap)
    assert min(outcomes) < (2e-3 if dtype == "float32" else 2e-8)


def whitened_by_eigh(x):
    values, vectors = linalg.eigh(x.T @ x / len(x))
    return (x @ (vectors * values**-0.5) @ vectors.T)[0].sum()


def whitened_by_svd(x):
    u, _, vh = linalg.svd(x, full_matrices=False)
    return (u @ vh)[0].sum()


@pytest.mark.parametrize("loss", [whitened_by_eigh, whitened_by_svd])
@pytest.mark.parametrize(
    "scales", [1 / np.arange(1, 65), [1000, 1, 1.5, 2, 1.2], np.arange(1, 129) ** -0.5], ids=len
)
def test_features_of_unlike_scales_are_not_tied(scales, loss):
    for seed in range(4):
        draws = np.random.default_rng(seed).standard_normal((256, len(scales)))
        x = jf.array(draws * scales, "float32")
        expected = jf.grad(loss)(x.astype("float64"))
        assert abs(jf.grad(loss)(x) - expected).max() < 3e-3 * abs(expected).max()


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("n", [3, 16, 24, 64])
def test_a_small_tie_that_rounding_parts_is_refused(n, dtype):
    values = np.r_[1e-3, 1e-3, np.linspace(0.1, 1, n - 2)]
    for seed in range(10):
        a = jf.array(turn(n, seed) * values @ turn(n, seed).T, dtype)
        for loss in (lambda a: linalg.eigh(a)[1][0, 0], lambda a: linalg.svd(a).U[0, -1]):
            with refused():
                jf.grad(loss)(a)


def top_eigenpair(a):
    values, vectors = linalg.eigh(a)
    return values[-1] * (vectors[:, -1] @ jf.array([1.0, 2, 3])) ** 2


def top_singular_triple(a):
    u, s, vh = linalg.svd(a, full_matrices=False)
    return s[0] * u[:, 0].sum() * vh[0].sum()


UNTOUCHED = {
    "top eigenpair": top_eigenpair,
    "top singular triple": top_singular_triple,
    "sum of eigenvalues": lambda a: jf.exp(linalg.eigh(a).eigenvalues).sum(),
    "sum of singular values": lambda a: (linalg.svd(a).S ** 2).sum(),
    "spectral norm": lambda a: linalg.norm(a, 2),
}


@each_mode
@each_basis
@pytest.mark.parametrize("values", [[1, 1, 2], [0, 0, 2]], ids=str)
@pytest.mark.parametrize("name", UNTOUCHED)
def test_losses_that_use_no_tied_vector(name, values, is_turned, mode):
    a, loss = symmetric(values, is_turned), UNTOUCHED[name]
    assert mode(loss)(a).item() == pytest.approx(differences(loss)(a).item(), 1e-6)


@each_mode
@each_basis
@pytest.mark.parametrize("shape", [(3, 3), (5, 3), (3, 5)], ids=str)
@pytest.mark.parametrize("values", [[2, 1, 1], [2, 1, 0], [2, 0, 0]], ids=str)
def test_singular_vectors(values, shape, is_turned, mode):
    a = oblong(shape, values, is_turned)
    expected = differences(top_singular_triple)(a).item()
    assert mode(top_singular_triple)(a).item() == pytest.approx(expected, 1e-6)
    if values == [2, 1, 0] and shape == (3, 3) and linalg.svd(a).S[2] > 0:
        assert mode(rebuilt_from_svd)(a).item() == pytest.approx(direction(a).sum().item())
        return
    with refused():
        mode(rebuilt_from_svd)(a)


@each_mode
@each_basis
@pytest.mark.parametrize("shape", [(3, 3), (5, 3)], ids=str)
def test_a_null_vector(shape, is_turned, mode):
    def loss(a):
        return linalg.svd(a, full_matrices=False).Vh[-1].sum() ** 2

    a = oblong(shape, [2, 1, 0], is_turned)
    assert mode(loss)(a).item() == pytest.approx(differences(loss)(a).item(), 1e-6)


@each_mode
@each_outer_mode
@each_basis
def test_second_derivatives_of_values(is_turned, outer, mode):
    a = symmetric([1, 1, 2], is_turned)
    for loss in (
        lambda a: linalg.eigvalsh(a)[-1] ** 2,
        lambda a: linalg.eigh(a).eigenvalues[-1],
        lambda a: linalg.svdvals(a)[0] ** 2,
    ):
        expected = differences(mode(loss))(a).item()
        assert outer(mode(loss))(a).item() == pytest.approx(expected, 1e-6)
    for loss in (
        lambda a: (linalg.eigvalsh(a) ** 2).sum(),
        lambda a: ((linalg.eigvalsh(a)[:2] - 1) ** 2).sum(),
        lambda a: ((linalg.svdvals(a) - 1) ** 2).sum(),
    ):
        with refused():
            outer(mode(loss))(a)


@each_outer_mode
def test_a_slope_that_is_zero_by_chance_does_not_hide_a_tie(outer):
    for seed in range(200):
        basis = turn(3, seed)
        with refused():
            outer(reverse(lambda a: ((linalg.svdvals(a) - 1) ** 2).sum()))(
                jf.array(basis * [1, 1, 2] @ basis.T)
            )


@each_mode
@each_outer_mode
def test_second_derivatives_at_a_singular_value_of_zero(outer, mode):
    a = oblong((3, 3), [2, 1, 0], is_turned=False)
    with refused():
        outer(mode(lambda a: (linalg.svdvals(a) ** 2).sum()))(a)
    with pytest.raises(linalg.LinAlgError, match="full rank"):
        outer(mode(lambda a: linalg.norm(a, "nuc")))(a)


@each_mode
def test_under_vmap_and_compile(mode):
    sound, tied = symmetric([1, 2, 3]), symmetric([0, 0, 1], is_turned=False)
    for function in (
        jf.vmap(mode(rebuilt)),
        mode(lambda stack: jf.vmap(rebuilt)(stack).sum()),
    ):
        compiled = jf.compile(function, strict=True)
        for _ in range(5):
            stack = jf.stack([sound, sound])
            assert jf.allclose(compiled(stack), function(stack))
        for each in (function, compiled):
            with refused():
                each(jf.stack([sound, tied]))
    slopes = jf.vmap(mode(top_eigenpair))(jf.stack([sound, tied]))
    assert jf.allclose(slopes[1], differences(top_eigenpair)(tied))


def test_a_tied_matrix_in_a_stack_matters_only_if_it_is_used():
    stack = jf.stack([symmetric([1, 2, 3]), symmetric([1, 1, 1], is_turned=False)])
    gradient = jf.grad(lambda a: (linalg.eigh(a).eigenvectors[0, 0, 0]) ** 2)(stack)
    assert jf.allclose(gradient[0], jf.grad(lambda a: linalg.eigh(a)[1][0, 0] ** 2)(stack[0]))
    assert not gradient[1].any()


@each_mode
@pytest.mark.parametrize("last", [[0, 0, 0, 0], [0.1, 0.2, 0.3, 0.7]], ids=str)
def test_qr_of_dependent_columns(last, mode):
    a = jf.array(np.array([[1, 2, 3, 7], [1, 0, 1, 0], last], "float64").T)
    with pytest.raises(linalg.LinAlgError, match=r"qr: .*full rank"):
        mode(lambda a: jf.matmul(*linalg.qr(a)).sum())(a)

    def first_columns(a):
        q, r = linalg.qr(a)
        return q[:, :2].sum() + r[:2].sum()

    expected = differences(first_columns)(a).item()
    assert mode(first_columns)(a).item() == pytest.approx(expected, 1e-6)
