"""The values of jiffy.linalg: complex and large matrices, and hard ones."""

import itertools

import numpy as np
import pytest

import jiffy as jf
from jiffy import linalg

DTYPES = ["float32", "float64", "complex64", "complex128"]
SIDES = [1, 2, 3, 4, 5, 7, 16, 17, 32, 40]  # Our own code ends at 4 or at 16.
OBLONG = [
    (1, 1),
    (3, 3),
    (5, 2),
    (2, 5),
    (16, 9),
    (9, 16),
    (17, 3),
    (3, 17),
    (32, 32),
    (32, 16),
    (40, 33),
    (20, 70),
]

each_dtype = pytest.mark.parametrize("dtype", DTYPES)


def random(shape, dtype, seed=0):
    parts = np.random.default_rng(seed).normal(size=(2, *shape))
    return (parts[0] + 1j * parts[1] if "complex" in dtype else parts[0]).astype(dtype)


def adjoint(x):
    return np.conj(x).mT


def assert_close(actual, expected, dtype, slack=1):
    """To within rounding errors that are relative to the largest element."""
    actual, expected = np.asarray(actual), np.asarray(expected)
    assert actual.shape == expected.shape
    error = 100 * slack * np.finfo(dtype).eps * np.abs(expected).max(initial=0)
    np.testing.assert_allclose(actual, expected, rtol=0, atol=error)


def assert_orthonormal(columns, dtype):
    columns = np.asarray(columns)
    gram = adjoint(columns) @ columns
    assert_close(gram, np.broadcast_to(np.eye(gram.shape[-1]), gram.shape), dtype)


def as_numpy(results, *dtypes):
    assert [x.dtype.name for x in results] == [np.dtype(dtype).name for dtype in dtypes]
    arrays = [np.asarray(x) for x in results]
    assert all(x.flags.c_contiguous for x in arrays)
    return arrays


def real_dtype(dtype):
    return np.finfo(dtype).dtype


@each_dtype
def test_solutions_inverses_and_determinants(dtype):
    for n in SIDES:
        a = random((2, n, n), dtype, n) / n**0.5
        slack = np.linalg.cond(a).max()
        for shape in [(n,), (n, 1), (2, n, 7), (3, 1, n, 2), (n, 515)]:
            b = random(shape, dtype)
            for matrices in (a, a[0]):
                (x,) = as_numpy([linalg.solve(matrices, b)], dtype)
                assert_close(x, np.linalg.solve(matrices, b), dtype, slack)
        assert_close(linalg.inv(a), np.linalg.inv(a), dtype, slack)
        assert_close(linalg.det(a), np.linalg.det(a), dtype, slack)
        sign, logarithm = as_numpy(linalg.slogdet(a), dtype, real_dtype(dtype))
        assert_close(sign * np.exp(logarithm), np.linalg.det(a), dtype, slack)


@each_dtype
def test_triangular_solutions_read_one_triangle(dtype):
    options = [SIDES, [0, "T", 2], [False, True], [False, True]]
    for n, trans, lower, unit in itertools.product(*options):
        a = random((n, n), dtype) / n + 2 * np.eye(n, dtype=dtype)
        is_read = np.tri(n, k=-unit, dtype=bool)
        is_read = is_read if lower else is_read.T
        meant = np.where(is_read, a, np.eye(n))
        meant = {0: meant, "T": meant.T, 2: adjoint(meant)}[trans]
        for b in (random((n,), dtype), random((n, 3), dtype)):
            x = linalg.solve_triangular(np.where(is_read, a, np.nan), b, trans, lower, unit)
            assert_close(x, np.linalg.solve(meant, b), dtype)


@each_dtype
def test_hermitian_decompositions_read_one_triangle(dtype):
    for n, upper in itertools.product(SIDES, [False, True]):
        root = random((2, n, 3 * n), dtype)
        a = root @ adjoint(root)
        half = np.where(np.tri(n, k=-1) if upper else np.tri(n, k=-1).T, np.nan, a)
        (factor,) = as_numpy([linalg.cholesky(half, upper=upper)], dtype)
        assert_close(factor, np.linalg.cholesky(a, upper=upper), dtype)
        values, vectors = as_numpy(linalg.eigh(half, "LU"[upper]), real_dtype(dtype), dtype)
        assert_close(values, np.linalg.eigvalsh(a), dtype)
        assert_close(linalg.eigvalsh(half, UPLO="LU"[upper]), values, dtype)
        assert_close(a @ vectors, vectors * values[:, None], dtype)
        assert_orthonormal(vectors, dtype)


@each_dtype
def test_general_eigenproblems(dtype):
    complex_dtype = np.result_type(dtype, np.complex64)
    for n in SIDES:
        a = random((2, n, n), dtype)
        values, vectors = as_numpy(linalg.eig(a), complex_dtype, complex_dtype)
        assert_close(a @ vectors, vectors * values[:, None], dtype)
        assert_close(np.linalg.norm(vectors, axis=-2), np.ones((2, n)), dtype)
        for found in (values, *as_numpy([linalg.eigvals(a)], complex_dtype)):
            distances = np.abs(found[:, None] - np.linalg.eigvals(a)[..., None])
            assert distances.min(-1).max() < 1000 * np.finfo(dtype).eps


@each_dtype
def test_qr_has_the_signs_of_numpy(dtype):
    for shape, mode in itertools.product([*OBLONG, (3, 0), (0, 3)], ["reduced", "complete"]):
        a = random((2, *shape), dtype)
        q, r = as_numpy(linalg.qr(a, mode), dtype, dtype)
        assert_close(q, np.linalg.qr(a, mode).Q, dtype)
        assert_close(r, np.linalg.qr(a, mode).R, dtype)
        assert not np.tril(r, -1).any()
        np.testing.assert_array_equal(np.asarray(linalg.qr(a, "r")), r[:, : min(shape)])


@each_dtype
def test_svd(dtype):
    for shape, full in itertools.product([*OBLONG, (3, 0), (0, 3)], [False, True]):
        a, k = random((2, *shape), dtype), min(shape)
        u, s, vh = as_numpy(linalg.svd(a, full), dtype, real_dtype(dtype), dtype)
        assert [x.shape for x in (u, s, vh)] == [x.shape for x in np.linalg.svd(a, full)]
        assert_close(u[..., :k] * s[:, None] @ vh[:, :k], a, dtype)
        assert_orthonormal(u, dtype)
        assert_orthonormal(adjoint(vh), dtype)
        assert_close(linalg.svdvals(a), np.linalg.svdvals(a), dtype)


@each_dtype
def test_matrices_of_low_rank(dtype):
    for rows, columns in OBLONG[1:]:
        # Whole numbers, so that the rank is exact in every dtype.
        a = np.round(4 * random((rows, 2), dtype)) @ np.round(4 * random((2, columns), dtype, 1))
        b = random((rows,), dtype, 2)
        assert linalg.matrix_rank(a) == 2
        assert_close(linalg.pinv(a), np.linalg.pinv(a, rtol=None), dtype, 10)
        x, residuals, rank, s = linalg.lstsq(a, b)
        expected = np.linalg.lstsq(a, b)
        assert (x.dtype.name, rank.item()) == (dtype, 2)
        assert_close(x, expected[0], dtype, 10)
        assert_close(s, expected[3], dtype)
        squares = [np.linalg.norm(a @ expected[0] - b) ** 2] if rows > columns else []
        assert_close(residuals, squares, dtype, 10)


def test_lstsq_keeps_small_singular_values_of_long_float32_data():
    t = np.linspace(0, 1, 50_000, dtype=np.float32)
    a, b = np.vander(t, 6), np.sin(3 * t)
    x, _, rank, _ = linalg.lstsq(a, b, rcond=None)
    assert rank == 6
    assert_close(x, np.linalg.lstsq(a, b)[0], "float32")


@pytest.mark.parametrize(("dtype", "offset"), [("float32", 2e3), ("float64", 1e11)])
@pytest.mark.parametrize("rows", [8000, 100_000])
def test_the_default_cutoff_keeps_a_sound_column(rows, dtype, offset):
    a = np.stack([np.ones(rows), offset * (1 + random((rows,), "float64") / 9)], 1).astype(dtype)
    expected = np.linalg.pinv(a.astype("float64"))
    for x, inverse in ((a, expected), (a.T, expected.T)):
        assert_close(linalg.pinv(x), inverse, "float32")
        assert_close(linalg.pinv(x, rtol=None), np.linalg.pinv(x, rtol=None), "float32", 1000)


@each_dtype
@pytest.mark.parametrize(("rows", "columns"), [(50, 20), (256, 3), (256, 256), (30_000, 3)])
def test_the_default_cutoff_drops_rounding(rows, columns, dtype):
    categories = np.eye(columns - 1)[np.arange(rows) % (columns - 1)]
    for a, rank in (
        (np.full((rows, columns), 0.1), 1),
        (np.c_[categories, np.ones(rows)], columns - 1),
        (random((rows, 2), dtype) @ random((2, columns), dtype, 1), 2),
    ):
        for x in (a.astype(dtype), a.T.astype(dtype)):
            assert linalg.matrix_rank(x) == rank
            assert (linalg.pinv(x) * x.T).sum().item() == pytest.approx(rank, abs=0.01)


def test_the_rank_of_centred_columns_with_a_dependent_one():
    x = np.random.default_rng(0).standard_normal((1000, 3)) + 100
    x = np.c_[x, x.sum(1)].astype("float32")
    x -= x.mean(0)
    assert linalg.matrix_rank(x) == np.linalg.matrix_rank(x) == 3


def test_tolerances():
    a = jf.array([np.diag([1, 1e-3, 1e-6])] * 2)
    assert linalg.matrix_rank(a, rtol=[1e-2, 1e-4]).tolist() == [1, 2]
    assert linalg.matrix_rank(1e-60 * a, 1e-64).tolist() == [2, 2]
    assert linalg.pinv(a, jf.array([1e-2, 1e-4])).sum((1, 2)).tolist() == pytest.approx([1, 1001])
    assert [linalg.lstsq(a[0], [1, 1, 1], rcond)[2] for rcond in (1e-4, -1)] == [2, 3]
    assert [linalg.matrix_rank(x).item() for x in (0, [0, 2], jf.zeros((0, 2)))] == [0, 1, 0]
    with pytest.raises(ValueError, match=r"pinv: tolerances of shape \(3,\)"):
        linalg.pinv(a, jf.ones(3))
    with pytest.raises(ValueError, match=r"pinv: rtol must be .*'auto'"):
        linalg.pinv(a, rtol="small")


@pytest.mark.parametrize("dtype", ["float64", "complex128"])
def test_a_matrix_declared_hermitian_is_read_from_its_lower_triangle(dtype):
    a = random((4, 4), dtype)
    assert_close(linalg.pinv(a, hermitian=True), np.linalg.pinv(a, hermitian=True), dtype, 10)
    assert_close(linalg.svd(a, hermitian=True).S, np.linalg.svd(a, hermitian=True).S, dtype)
    assert linalg.matrix_rank(np.tril(np.ones((3, 3), dtype)), hermitian=True) == 1


@pytest.mark.parametrize("dtype", ["float64", "complex128"])
def test_our_own_code_agrees_with_lapack(dtype):
    """The same matrix goes to LAPACK as the first block of a larger one."""
    functions = [linalg.inv, linalg.cholesky, lambda x: linalg.qr(x).Q, lambda x: linalg.qr(x).R]
    for n in range(1, 17):
        root = random((n, 3 * n), dtype, n) / n**0.5
        small, large = root @ adjoint(root), np.eye(20, dtype=dtype)
        large[:n, :n] = small
        for function in functions:
            assert_close(function(small), function(large)[:n, :n], dtype, 10)
        assert_close(linalg.det(small), linalg.det(large), dtype, 10)
        large[n:, n:] *= 100
        assert_close(linalg.eigvalsh(small), linalg.eigvalsh(large)[:n], dtype, 10)


@pytest.mark.parametrize("scale", [1e-310, 1e-200, 1e200, 1e307])
@pytest.mark.parametrize("n", [2, 4, 9])
def test_extreme_scales(n, scale):
    a = random((n, n), "float64") / n
    slack = 1000 if scale < 1e-308 else 1  # Subnormal numbers have fewer digits.
    q, r = linalg.qr(a * scale)
    assert_orthonormal(q, "float64")
    assert_close(r, np.linalg.qr(a).R * scale, "float64", slack)
    assert_close(linalg.eigvalsh(a * scale), np.linalg.eigvalsh(a) * scale, "float64", slack)
    expected = np.linalg.slogdet(a).logabsdet + n * np.log(scale)
    assert linalg.slogdet(a * scale).logabsdet.item() == pytest.approx(expected, rel=1e-12)


def test_small_eigenproblems_with_ties_zeros_and_graded_elements():
    rng = np.random.default_rng(0)
    for n in (2, 3, 4):
        a = rng.choice([0, 0, 1, -1, 2, 1e-9, 1e-170, 1e-320], (3000, n, n))
        a = np.tril(a) + np.tril(a, -1).mT
        values, vectors = map(np.asarray, linalg.eigh(a))
        assert_close(vectors * values[:, None] @ vectors.mT, a, "float64")
        assert_orthonormal(vectors, "float64")
        assert (np.diff(values) >= 0).all()


def test_a_determinant_does_not_overflow_on_the_way():
    assert linalg.det(np.diag([1e300, 1e300, 1e-300, 1e-300])).item() == pytest.approx(1)
    assert linalg.det(np.diag(np.float32([1e30] * 10 + [1e-30] * 10))).item() == pytest.approx(1)


@pytest.mark.parametrize("n", [3, 20])
def test_a_singular_matrix_in_a_stack(n):
    stack = np.array([np.eye(n)] * 500)
    stack[-1, 1] = stack[-1, 0]
    for function in (linalg.inv, lambda a: linalg.solve(a, jf.ones(n))):
        with pytest.raises(np.linalg.LinAlgError, match=r"a matrix in the stack .* is singular"):
            function(stack)
    with pytest.raises(linalg.LinAlgError, match=r"cholesky: .* not positive definite"):
        linalg.cholesky(stack)
    assert str(linalg.det(stack[-1]).item()) == "0.0"
    assert [x.item() for x in linalg.slogdet(stack[-1])] == [0, -np.inf]


@each_dtype
@pytest.mark.parametrize("n", [2, 6, 30])
def test_elements_that_are_not_finite(dtype, n):
    iterating = [linalg.eig, linalg.eigvals, linalg.eigh, linalg.eigvalsh, linalg.svd]
    iterating += [linalg.svdvals, linalg.pinv, linalg.matrix_rank, linalg.cond]
    direct = [linalg.inv, linalg.det, lambda a: linalg.slogdet(a)[1], lambda a: linalg.qr(a).R]
    for value, place in itertools.product([np.nan, np.inf, -np.inf], [(0, 0), (-1, 0), ...]):
        a = random((n, n), dtype)
        a[place] = value
        for function in iterating:
            with pytest.raises(linalg.LinAlgError, match="NaN or an infinity"):
                function(a)
        for function in direct:
            assert jf.isnan(function(a)).any() or not np.isnan(value)


@each_dtype
@pytest.mark.parametrize("n", [3, 30])
def test_the_largest_finite_elements_give_a_result_or_an_error(dtype, n, capfd):
    a = np.sign(random((n, n), dtype).view(real_dtype(dtype))) * np.finfo(dtype).max
    for function in (linalg.eig, linalg.eigh, linalg.svd, linalg.qr, linalg.slogdet):
        try:
            assert len(function(a.view(dtype))) > 1
        except linalg.LinAlgError as error:
            assert "converging" in str(error)
    assert capfd.readouterr() == ("", "")  # LAPACK prints its complaints.


def test_sizes_beyond_lapack_are_refused_before_any_allocation():
    square, tall = jf.broadcast_to(1.0, (50_000, 50_000)), jf.broadcast_to(1.0, (50_000, 1))
    for function in (linalg.det, linalg.inv, linalg.eigvalsh, linalg.eigvals, linalg.svdvals):
        with pytest.raises(ValueError, match="too big"):
            function(square)
    for x in (tall, jf.zeros((2**40, 0))):
        with pytest.raises(ValueError, match="too big"):
            linalg.svd(x)


def test_dtypes():
    whole = [[2**26 + 1, 2**26], [1, 1]]
    assert linalg.det(whole).weak_type
    assert linalg.det(whole).item() == pytest.approx(1)
    assert linalg.eigvals(jf.eye(2, dtype=jf.float16)).dtype == jf.complex64
    assert linalg.solve(jf.eye(2), jf.ones(2, jf.complex128)).dtype == jf.complex128
    assert linalg.matrix_power([[1, 1], [1, 0]], 90)[0, 1] == 2880067194370816120
    assert linalg.matrix_power([[2, 0], [0, 1]], -2).tolist() == [[0.25, 0], [0, 1]]
    assert linalg.matrix_power(jf.eye(2), -(2**63)).tolist() == [[1, 0], [0, 1]]


def test_multi_dot_chooses_an_order():
    # From the left, the first product alone would take terabytes.
    column = jf.ones((10**6, 1))
    assert (linalg.multi_dot([column, column.T, column]) == 10**6).all()
    steps = [jf.array([[1, 1], [0, 1]])] * 300
    assert linalg.multi_dot([[1, 0], *steps, [0, 1]]).item() == 300


def test_the_bits_do_not_depend_on_the_thread_count(set_num_threads):
    stack, large = random((9, 40, 40), "float32"), random((600, 600), "float32")
    results = set()
    for count in (1, 2, 3):
        set_num_threads(count)
        parts = [*linalg.svd(stack), *linalg.eigh(stack), linalg.inv(stack), linalg.inv(large)]
        results.add(tuple(x.tobytes() for x in parts))
    assert len(results) == 1


@pytest.mark.parametrize(
    "function", [linalg.inv, linalg.cholesky, linalg.eigvals, linalg.svdvals, linalg.eigvalsh]
)
def test_a_compiled_function_raises_even_if_it_drops_the_result(function):
    compiled = jf.compile(lambda a: (function(a), a + 1)[1])
    for _ in range(5):
        compiled(jf.eye(2))
    with pytest.raises(linalg.LinAlgError):
        compiled(jf.full((2, 2), 0.0 if function in (linalg.inv, linalg.cholesky) else np.nan))


@pytest.mark.parametrize(
    ("function", "shape"),
    [
        (linalg.inv, (2**20, 2**20)),
        (linalg.slogdet, (2**20, 2**20)),
        (linalg.svdvals, (2**20, 2**20)),
        (lambda a: linalg.solve(a, a), (2**20, 2**20)),
        (linalg.eigh, (2**20, 40_000, 40_000)),  # Only the workspace is too big.
        (linalg.svd, (2**20, 2)),  # Only U is.
        (lambda a: linalg.qr(a, "complete"), (2**20, 2)),
    ],
)
def test_what_lapack_cannot_count_is_refused_before_it_is_allocated(function, shape):
    with pytest.raises(ValueError, match="too big for LAPACK's 32-bit sizes"):
        function(jf.broadcast_to(jf.ones(()), shape))


def test_eig_under_vmap_and_compile():
    stack = jf.array(random((5, 3, 3), "float32"))
    expected = [x.tolist() for x in linalg.eig(stack)]
    assert [x.tolist() for x in jf.vmap(linalg.eig)(stack)] == expected
    compiled = jf.compile(linalg.eig)
    assert [compiled(a).eigenvectors.tolist() for a in stack] == expected[1]
