"""Large matrix products on every path. tests/cpp has the real kernels' own tests."""

import sys
from pathlib import Path

import numpy as np
import pytest
from op_table.data import case
from subprocesses import output_of, run_python

import jiffy as jf

DTYPES = ["float16", "bfloat16", "float32", "float64", "complex64", "complex128"]

# m, n and k.
SIZES = {
    "one block": (33, 17, 64),
    "several tiles and blocks": (270, 283, 541),
    "vector by matrix": (1, 1100, 301),
    "matrix by vector": (1100, 1, 301),
    "few rows": (5, 70, 2100),
    "few columns": (8300, 3, 20),
    "deep": (40, 70, 2300),
    "a long sum": (2, 3, 70_001),
    "a long dot product": (1, 1, 300_007),
}
LAYOUTS = {
    "rows": lambda a: a,
    "columns": lambda a: a.T.copy().T,
    "padded": lambda a: jf.concat([a, a[:, :1]], 1)[:, :-1],
    "reversed": lambda a: a[::-1, ::-1].copy()[::-1, ::-1],
}


def whole_numbers(rng, shape, dtype):
    """Every sum of their products is exact in float32, in whatever order."""
    values = rng.integers(-3, 4, shape).astype("float64")
    return values + 1j * rng.integers(-3, 4, shape) if "complex" in dtype else values


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("name", SIZES)
def test_exact_sums_are_rounded_once(name, dtype):
    m, n, k = SIZES[name]
    rng = np.random.default_rng(0)
    a, b = whole_numbers(rng, (m, k), dtype), whole_numbers(rng, (k, n), dtype)
    x, y, expected = (jf.asarray(v).astype(dtype) for v in (a, b, a @ b))
    for left, as_left in LAYOUTS.items():
        for right, as_right in LAYOUTS.items():
            with case(left, right):
                result = as_left(x) @ as_right(y)
                assert result.dtype == expected.dtype
                assert jf.all(result == expected)


@pytest.mark.parametrize("dtype", ["float16", "float32", "complex64"])
@pytest.mark.parametrize("name", SIZES)
def test_the_bits_do_not_depend_on_the_threads(name, dtype, set_num_threads):
    m, n, k = SIZES[name]
    rng = jf.random.default_rng(1)
    x, y = (rng.standard_normal(shape).astype(dtype) for shape in [(m, k), (n, k)])
    results = set()
    for threads in (1, 2, 3):
        set_num_threads(threads)
        results.add((x @ y.T).tobytes())
    assert len(results) == 1


@pytest.mark.parametrize("dtype", ["float32", "float64", "complex64"])
@pytest.mark.parametrize("shape", [(65, 70), (113, 131), (100, 2300), (1041, 37)])
def test_a_product_with_its_own_transpose(shape, dtype, set_num_threads):
    a = whole_numbers(np.random.default_rng(3), shape, dtype).astype(dtype)
    expected = jf.asarray(a @ a.T)
    for layout in LAYOUTS.values():
        x, inexact = layout(jf.asarray(a)), layout(jf.asarray(a) / 7)
        results = set()
        for threads in (1, 2, 3):
            set_num_threads(threads)
            results.add((inexact @ inexact.T).tobytes())  # It also spoils the next one's memory.
            assert jf.all(x @ x.T == expected)
        assert len(results) == 1


@pytest.mark.parametrize("dtype", ["float32", "complex64"])
def test_a_copy_of_the_transpose_gives_the_same_bits(dtype):
    """`compile` removes copies, so a product must not depend on where its operands lie."""
    parts = np.random.default_rng(4).standard_normal((2, 531, 40))
    a = (parts[0] + 1j * parts[1] if dtype == "complex64" else parts[0]).astype(dtype)
    for order in "CF":
        b = a.copy(order)
        x, y = jf.asarray(a.copy(order)), jf.asarray(b)
        assert (x @ y.T).tobytes() == (x @ x.T).tobytes()
        b[-1, -1] += 1
        np.testing.assert_allclose(y @ x.T, b @ a.T, atol=1e-3)
        np.testing.assert_allclose(x @ y.T, a @ b.T, atol=1e-3)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("rows", [1, 300])
def test_nan_spreads_only_along_its_column(rows, dtype):
    x, y = jf.zeros((rows, 600), dtype), jf.ones((600, 290), dtype)
    y[599, 280] = float("nan")
    assert jf.all(jf.isnan(x @ y) == (jf.arange(290) == 280))


@pytest.mark.parametrize(
    ("x_shape", "y_shape"),
    [((5000, 3, 3), (5000, 3, 1)), ((70, 1, 4, 5), (90, 5, 2)), ((3, 210, 210), (3, 210, 210))],
)
def test_batches(x_shape, y_shape, set_num_threads):
    rng = np.random.default_rng(2)
    a, b = (whole_numbers(rng, shape, "float64") for shape in (x_shape, y_shape))
    for threads in (1, 2, 3):
        set_num_threads(threads)
        np.testing.assert_array_equal(jf.asarray(a) @ jf.asarray(b), a @ b, strict=True)


def test_a_half_precision_gradient_is_summed_over_a_batch_before_it_is_rounded():
    # The batch's two terms are 2049 and -2048, and float16 cannot hold the first.
    y = jf.asarray([[[2048, 1]], [[-2048, 0]]], jf.float16)
    x = jf.ones((1, 1), jf.float16)
    assert jf.grad(lambda x: (x @ y).sum())(x).tolist() == [[1]]


@pytest.mark.parametrize("choice", ["own", "openblas"])
def test_each_library_when_it_is_forced(choice):
    arguments = [__file__, "-q", "-p", "no:cacheprovider", "-k", "not library"]
    run_python(
        f"import pytest; raise SystemExit(pytest.main({arguments}))",
        JIFFY_MATMUL=choice,
    )


@pytest.mark.skipif(sys.platform != "linux", reason="it looks into /proc")
@pytest.mark.parametrize(
    ("variables", "loaded"),
    [
        ({}, ["False", "True"]),
        ({"JIFFY_MATMUL": "own"}, ["False", "False"]),
        ({"JIFFY_MATMUL": "openblas"}, ["True", "True"]),
        ({"JIFFY_LAPACK": str(Path(__file__).with_name("missing.so"))}, ["False", "False"]),
    ],
)
def test_the_library_is_loaded_only_where_it_is_wanted_and_is_not_needed(variables, loaded):
    script = """
        import jiffy as jf
        for side, dtype in [(16, jf.float32), (100, jf.complex64)]:
            x = jf.ones((side, side), dtype)
            assert jf.all(x @ x == side)
            print("libjiffy_openblas" in open("/proc/self/maps").read())
    """
    assert output_of(script, **{"JIFFY_MATMUL": "", "JIFFY_LAPACK": ""} | variables) == loaded


def test_an_unknown_library_is_reported():
    assert "JIFFY_MATMUL=mkl" in run_python("import jiffy", JIFFY_MATMUL="mkl").stderr
