"""The complex dtypes: every op in the table, and what is particular to them."""

import pickle

import numpy as np
import pytest
from op_table.data import LAYOUTS, Data, case, seeded
from op_table.dtypes import COMPLEXES
from op_table.ops import OPS

import jiffy as jf

pytestmark = [
    pytest.mark.usefixtures("quiet_numpy"),
    pytest.mark.filterwarnings("ignore::RuntimeWarning"),
]

every_dtype = pytest.mark.parametrize("dtype", COMPLEXES)

# The table's oracles for these are written for real numbers.
ORACLES = {
    name: getattr(np, name)
    for name in [
        "average",
        "corrcoef",
        "geomspace",
        "gradient",
        "logspace",
        "median",
        "nanmedian",
        "sinc",
        "trapezoid",
    ]
} | {"deg2rad": lambda x: x * (np.pi / 180), "rad2deg": lambda x: x * (180 / np.pi)}
# Their samples need more care than an added imaginary part, and their own tests take it.
APART = ("astype", "argpartition", "cov", "partition", "polyfit", "linalg.")


def takes_floats(sample):
    return any(data.dtype == "float64" for data in sample.arrays) and "dtype" not in sample.kwargs


CANDIDATES = [
    op
    for op in OPS
    if "float64" in op.dtypes
    and not op.name.startswith(APART)
    and any(map(takes_floats, op.samples("float64")))
]
SUPPORTED = [op for op in CANDIDATES if not op.real_only]


def complex_calls(op, dtype):
    """The op's samples, and NumPy arrays for each in which the floats have imaginary parts."""
    rng = seeded(op.name)
    for turn, sample in enumerate(filter(takes_floats, op.samples("float64"))):
        arrays = [
            Data(
                np.asarray(data.values + 1j * rng.uniform(0.2, 1, data.values.shape), dtype),
                dtype,
                LAYOUTS[turn % (len(LAYOUTS) - 1)],
            )
            if data.dtype == "float64"
            else data
            for data in sample.arrays
        ]
        yield sample, arrays


def parts(result):
    return result if isinstance(result, tuple | list) else [result]


@every_dtype
@pytest.mark.parametrize("op", SUPPORTED, ids=str)
def test_values(op, dtype):
    tolerance = 64 * np.finfo(dtype).eps
    for sample, arrays in complex_calls(op, dtype):
        with case(sample):
            actual = sample.call(op.function, [data.jiffy() for data in arrays])
            expected = sample.call(ORACLES.get(op.name, op.reference), [x.values for x in arrays])
            for got, wanted in zip(parts(actual), map(np.asarray, parts(expected)), strict=True):
                assert (got.dtype.kind, got.shape) == (wanted.dtype.kind, wanted.shape)
                assert got.dtype.kind != "c" or got.dtype == dtype
                np.testing.assert_allclose(got, wanted, tolerance, tolerance)


@pytest.mark.parametrize("op", [op for op in CANDIDATES if op.real_only], ids=str)
def test_refusals(op):
    sample, arrays = next(complex_calls(op, "complex64"))
    with pytest.raises(TypeError, match="complex"):
        sample.call(op.function, [data.jiffy() for data in arrays])


def check_derivatives(function, point):
    """jvp and grad against a difference in a random direction."""
    rng = seeded("direction")
    direction = [
        jf.array(
            rng.normal(size=x.shape) + (1j * rng.normal(size=x.shape) if jf.iscomplexobj(x) else 0),
            x.dtype,
        )
        for x in point
    ]

    def loss(*xs):
        return jf.real(jf.sum(jf.square(function(*xs) * (0.3 + 0.2j) + 1)))

    def moved(step):
        return loss(*(x + step * v for x, v in zip(point, direction, strict=True))).item()

    if not np.isfinite(moved(0)):
        return
    slope = pytest.approx((moved(1e-6) - moved(-1e-6)) / 2e-6, rel=1e-5, abs=1e-5)
    assert jf.jvp(loss, point, direction)[1].item() == slope
    gradients = jf.grad(lambda xs: loss(*xs))(point)
    assert [g.dtype for g in gradients] == [x.dtype for x in point]
    assert (
        sum(jf.sum(g * v).real.item() for g, v in zip(gradients, direction, strict=True)) == slope
    )


@pytest.mark.parametrize("op", [op for op in SUPPORTED if op.differentiable], ids=str)
def test_derivatives(op):
    for sample, arrays in complex_calls(op, "complex128"):

        def function(*given, sample=sample, arrays=arrays):
            rest = iter(given)
            return sample.call(
                op.packed, [next(rest) if x.dtype in COMPLEXES else x.jiffy() for x in arrays]
            )

        with case(sample):
            check_derivatives(function, [x.jiffy() for x in arrays if x.dtype in COMPLEXES])


@pytest.mark.parametrize(
    "function",
    [
        lambda x, z: x * z,
        lambda x, z: (-x) ** z,
        lambda x, z: z**x,
        lambda x, z: z @ x,
        lambda x, z: jf.complex(x, abs(z)),
        lambda x, z: jf.concat([x, z]),
        lambda x, z: z.astype(float) + x.astype(complex) + jf.imag(x) + jf.angle(x),
        lambda x, z: jf.linalg.vector_norm(z * x),
        lambda x, z: jf.grad(lambda w: abs(jf.sign(w) + x).sum())(z),
    ],
    ids=range(9),
)
def test_derivatives_between_real_and_complex(function):
    check_derivatives(function, [jf.array([0.5, 2], float), jf.array([1 - 2j, 0.5j], complex)])


def test_the_gradient_is_the_conjugate_of_the_steepest_ascent_as_in_jax():
    assert jf.grad(lambda z: abs(z) ** 2)(jf.array(3 + 4j)).item() == pytest.approx(6 - 8j)
    with pytest.raises(TypeError, match="complex"):
        jf.grad(lambda z: z * z)(jf.array(1j))


@pytest.mark.parametrize(
    ("left", "right", "common"),
    [
        ("int64", "complex64", "complex64"),
        ("float64", "complex64", "complex128"),
        ("bfloat16", "complex64", "complex64"),
        ("complex64", "complex128", "complex128"),
    ],
)
def test_promotion(left, right, common):
    assert (jf.ones(1, left) + jf.ones(1, right)).dtype == common


def test_python_numbers():
    assert jf.array([1, 2.5, 1j]).dtype == (jf.ones(2) * 1j).dtype == jf.complex64
    assert (jf.ones(1, float) * 0.1j).item() == jf.add(jf.zeros(1, float), [0.1j]).item() == 0.1j
    assert jf.array(1j) ** 2 == -1
    assert complex(jf.array(2)) == 2
    assert bool(jf.array(1j))
    assert jf.linspace(0, 2 + 4j, 3).tolist() == [0, 1 + 2j, 2 + 4j]
    assert (np.complex64(1j) * jf.ones(1)).tolist() == [1j]


@pytest.mark.parametrize(
    "source",
    [
        "x[0] = 1j",
        "x[:] = z",
        "x[[0, 1]] = z",
        "x += 1j",
        "x *= z",
        "jf.array([1j], float)",
        "jf.full(2, 1j, int)",
        "float(z[0])",
        "int(z[0])",
        "jf.arange(3j)",
        "jf.jvp(jf.sin, [x], [z])",
    ],
)
def test_an_imaginary_part_is_not_dropped_unasked(source):
    x = jf.ones(2)
    with pytest.raises(TypeError, match="complex"):
        exec(source, {"jf": jf, "x": x, "z": x * 1j})
    assert x.tolist() == [1, 1]


@every_dtype
@pytest.mark.parametrize("name", ["expm1", "log1p"])
def test_small_arguments_keep_their_precision(name, dtype):
    z = 1e-12 + 2e-12j
    expected = z + z * z / 2 * (1 if name == "expm1" else -1)
    actual = getattr(jf, name)(jf.array(z, dtype)).item()
    assert actual == pytest.approx(expected, rel=4 * jf.finfo(dtype).eps, abs=0)


@every_dtype
def test_sizes_and_quotients_do_not_overflow_early(dtype):
    large = jf.array(3 + 4j, dtype) * (jf.finfo(dtype).max / 16)
    assert (abs(large) / (jf.finfo(dtype).max / 16)).item() == pytest.approx(5)
    assert (large / large).item() == pytest.approx(1)


def test_polyfit():
    x, y = seeded("polyfit").normal(size=(2, 9, 2)).view(complex)[..., 0]
    np.testing.assert_allclose(jf.polyfit(x, y, 2), np.polyfit(x, y, 2), 1e-12)


def test_long_sums_do_not_drift():
    assert jf.full(2**22, 0.1 + 0.1j).sum().item() == pytest.approx(2**22 * (0.1 + 0.1j), rel=1e-6)


@every_dtype
def test_large_products_in_any_layout(dtype):
    a, b = seeded("product").normal(size=(2, 131, 131, 2)).view(complex)[..., 0].astype(dtype)
    for left, right in [(a, b), (a.T, b[::-1]), (a[:, ::2], b.T[::2]), (a[0], b), (a, b[:, 0])]:
        np.testing.assert_allclose(
            jf.asarray(left) @ right, left @ right, atol=1e3 * np.finfo(dtype).eps
        )


@every_dtype
def test_exchange(dtype):
    values = np.array([1 + 2j, -3j, np.inf], dtype)
    assert np.shares_memory(np.asarray(jf.asarray(values[::-1])), values)
    swapped = values.astype(values.dtype.newbyteorder())
    for x in (jf.asarray(swapped), pickle.loads(pickle.dumps(jf.array(values)))):
        np.testing.assert_array_equal(x, values, strict=True)


def test_compile_tells_complex_arguments_apart():
    scaled = jf.compile(lambda x, factor: jf.exp(x * factor) + abs(x))
    x = jf.array([1j, 2])
    for factor in [1j] * 5 + [2j] * 5 + [np.complex64(3j)] * 5 + [np.complex64(4j)]:
        assert jf.array_equal(scaled(x, factor), jf.exp(x * factor) + abs(x))
