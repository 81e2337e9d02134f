"""What the op table leaves out of the statistics: special values, options, and long inputs."""

import itertools
import warnings

import numpy as np
import pytest
from op_table.data import assert_matches, case, seeded

import jiffy as jf

NAN, INF = np.nan, np.inf

METHODS = [
    "linear",
    "lower",
    "higher",
    "nearest",
    "midpoint",
    "inverted_cdf",
    "averaged_inverted_cdf",
    "closest_observation",
    "interpolated_inverted_cdf",
    "hazen",
    "weibull",
    "median_unbiased",
    "normal_unbiased",
]


@pytest.fixture(autouse=True)
def quiet_oracle():
    with warnings.catch_warnings(action="ignore"):
        yield


def assert_close(actual, expected):
    expected = np.asarray(expected)
    assert (actual.dtype.name, actual.shape) == (expected.dtype.name, expected.shape)
    np.testing.assert_allclose(np.asarray(actual), expected, 1e-12, 1e-13)


def check(name, *args, **keywords):
    actual, expected = (getattr(library, name)(*args, **keywords) for library in (jf, np))
    if not isinstance(expected, tuple):
        actual, expected = (actual,), (expected,)
    with case(name, keywords):
        for got, wanted in zip(actual, expected, strict=True):
            assert_close(got, wanted)


@pytest.mark.parametrize("method", METHODS)
def test_each_method_of_quantile(method):
    """A row of up to 16 is sorted, and so is any row for more than 32 ranks."""
    rng = seeded(method)
    for length, count in itertools.product([1, 2, 4, 5, 16, 17, 300], [1, 9, 16, 17, 41]):
        values, q = rng.standard_normal((4, length)), np.linspace(0, 1, count)
        with case(length, count):
            check("quantile", values, q, 1, method=method)
            values[rng.random(values.shape) < [[0], [0.3], [0.8], [1]]] = NAN
            check("quantile", values, q, 1, method=method)
            check("nanquantile", values, q, 1, method=method)


def test_a_method_that_picks_keeps_the_dtype():
    x = jf.array([2**62 + 1, 5, 2**62 + 3])
    assert_matches(jf.quantile(x, 0.6, method="lower"), np.int64(2**62 + 1))
    with pytest.raises(IndexError, match="empty"):
        jf.quantile(x[:0], 0.5, method="lower")
    assert_matches(jf.quantile(x[:0], [0.5]), [NAN])


def test_python_floats_in_q_are_not_rounded():
    x = jf.arange(11.0)
    assert jf.quantile(x, [0.1, 0.7], method="higher").tolist() == [1, 7]
    assert jf.quantile(x, 0.7, method="lower").item() == 7


def test_quantiles_over_several_axes():
    values = seeded().random((3, 4, 5))
    for axis, keepdims in itertools.product([None, (0, 2), (2, 1), 1], [False, True]):
        check("percentile", values, [[10, 50], [70, 100]], axis, keepdims=keepdims)
    assert jf.quantile(values, [], 1).shape == (0, 3, 5)
    assert jf.median(values[:0], 1).shape == (0, 5)


def test_quantiles_of_infinities_and_huge_values():
    q = [0, 0.25, 0.5, 1]
    assert jf.quantile([1, 2, INF], q).tolist() == [1, 1.5, 2, INF]
    assert jf.quantile([-INF, 1], q).tolist() == [-INF, -INF, -INF, 1]
    assert jf.quantile([INF, INF], q).tolist() == [INF] * 4
    assert_matches(jf.quantile([-INF, INF], q), [-INF, NAN, NAN, INF])
    huge = np.finfo(float).max
    assert jf.quantile(np.array([-huge, huge]), [0, 0.5, 1]).tolist() == [-huge, 0, huge]
    for dtype in (np.float16, np.float32, np.float64):
        assert jf.median(np.full(2, np.finfo(dtype).max)).item() == np.finfo(dtype).max
    assert jf.median(jf.array([100, 127], jf.int8)).item() == 113.5


def test_the_gradient_of_a_median_skips_nan_and_infinity():
    x = jf.array([NAN, 4, INF, 1, 2])
    assert jf.grad(jf.nanmedian)(x).tolist() == [0, 0.5, 0, 0, 0.5]
    assert jf.grad(jf.quantile)(x[1:4], 0.5).tolist() == [1, 0, 0]


CHECKED = {
    "quantile": (lambda x: jf.quantile(x, x), [0.5, 1], [0.5, 2], "q must be"),
    "nanargmax": (jf.nanargmax, [1, NAN], [NAN, NAN], "nothing but NaN"),
    "nanargmin": (jf.nanargmin, [1, NAN], [NAN, NAN], "nothing but NaN"),
    "histogram": (lambda x: jf.histogram(x)[0], [1, 2], [1, NAN], "not finite"),
    "digitize": (lambda x: jf.digitize(0, x), [1, 2, 3], [1, 3, 2], "must ascend"),
}


@pytest.mark.parametrize("name", CHECKED)
def test_values_are_checked_in_every_row_and_every_replay(name):
    function, good, bad, complaint = CHECKED[name]
    rows = jf.array([good, bad], jf.float32)
    compiled = jf.compile(function)
    for _ in range(5):
        compiled(rows[0])
    for call in (lambda: compiled(rows[1]), lambda: jf.vmap(function)(rows)):
        with pytest.raises(ValueError, match=f"{name}: .*{complaint}"):
            call()


NAN_REDUCTIONS = ["nansum", "nanprod", "nanmean", "nanvar", "nanstd", "nanmax", "nanmin"]


@pytest.mark.parametrize("name", [*NAN_REDUCTIONS, "nanmedian", "median"])
def test_slices_with_few_numbers_or_none(name):
    values = np.array([[NAN, NAN, NAN], [NAN, 2, NAN], [1, NAN, 4], [-INF, NAN, -INF], [1, 2, 3]])
    check(name, values, 1)
    if name in ("nanvar", "nanstd"):
        check(name, values, 1, ddof=1)
    assert jf.grad(lambda x: getattr(jf, name)(x))(jf.array([NAN, 1, 3]))[0].item() == 0


def test_nanargmax_never_points_at_nan():
    assert jf.nanargmax([NAN, -INF]).item() == jf.nanargmin([NAN, INF]).item() == 1


def test_nan_reductions_with_a_dtype():
    values = np.float32([3e7, NAN, 1, 0.25])
    for name in ("nansum", "nanmean", "nanvar", "nanstd", "nancumsum"):
        expected = getattr(np, name)(values.astype(np.float64))
        assert_close(getattr(jf, name)(values, dtype=jf.float64), expected)
    assert jf.nanmean(jf.full(6000, 0.5, jf.float16)).item() == 0.5
    with pytest.raises(TypeError, match="nanmean"):
        jf.nanmean(values, dtype=jf.int32)


def test_complex_statistics():
    values = seeded().standard_normal((3, 12)).view(complex)
    for name in ("median", "ptp", "cov", "corrcoef", "trapezoid", "gradient"):
        check(name, values)
    check("average", values, 1, values[0], True)
    check("polyval", values[0], values[1])
    check("interp", [0.5, 7], np.arange(6.0), values[0], right=1j)
    check("histogram", values.real, 3, weights=values)
    values[1, 2] = complex(0, NAN)
    for name in [*NAN_REDUCTIONS, "nanmedian", "nanargmax"]:
        check(name, values, 1)
    for function in (jf.histogram, lambda x: jf.quantile(x, 0.5), lambda x: jf.digitize(x, [0])):
        with pytest.raises(TypeError, match="complex128"):
            function(values)


def test_covariance_of_large_close_values():
    assert jf.cov([30000.0, 30002, 30004, 30006], bias=True).item() == 5
    assert jf.cov(jf.array([0, 2, 4, 6]) + 2**40, bias=True).item() == 5
    assert jf.cov([1, 2], dtype=jf.float64).dtype == jf.float64
    check("cov", np.ones((2, 1)))
    check("corrcoef", np.array([[1.0, 1], [1, 2]]))


@pytest.mark.parametrize("dtype", ["bool", "int8", "uint32", "int64"])
def test_bincount(dtype):
    rng = seeded(dtype)
    for length, minlength in itertools.product([0, 1, 999], [0, 3, 200]):
        values = rng.integers(0, 99, 2 * length).astype(dtype)[::2]
        check("bincount", values, minlength=minlength)
        if length > 0:
            check("bincount", values, rng.random(length), minlength)


def test_bincount_sums_in_double_precision():
    sums = jf.bincount(jf.zeros(6000, jf.int64), jf.full(6000, 0.5, jf.float16))
    assert_matches(sums, np.float16([3000]))
    assert_matches(jf.bincount([1, 1], [2, 3]), [0.0, 5.0])
    assert jf.bincount([], minlength=2).tolist() == [0, 0]


@pytest.mark.parametrize(
    ("error", "arguments"),
    [
        (ValueError, ([1, -1],)),
        (ValueError, ([[1]],)),
        (ValueError, ([1], [1, 2])),
        (ValueError, ([1], None, -1)),
        (ValueError, ([2**63 - 1],)),
        (ValueError, ([2**62],)),
        (ValueError, (np.uint64([2**63]),)),
        (TypeError, ([1.0],)),
    ],
)
def test_bincount_refuses(error, arguments):
    with pytest.raises(error, match="bincount"):
        jf.bincount(*arguments)


def test_bincount_under_the_transforms():
    bins, weights = jf.array([2, 0, 2]), jf.array([1.0, 2, 4])

    def sums(weights):
        return jf.bincount(bins, weights)

    assert jf.grad(lambda w: (sums(w) ** 2).sum())(weights).tolist() == [10, 4, 10]
    assert jf.jvp(sums, [weights], [jf.ones(3)])[1].tolist() == [1, 0, 2]
    assert jf.vmap(sums)(jf.stack([weights, -weights])).tolist() == [[2, 0, 5], [-2, 0, -5]]
    with pytest.raises(jf.TransformError, match="bincount: under vmap"):
        jf.vmap(jf.bincount)(bins[None])
    compiled = jf.compile(jf.bincount)
    for row in [[1, 1]] * 5 + [[0, 3]]:
        assert_matches(compiled(jf.array(row)), np.bincount(row))


@pytest.mark.parametrize("length", [1, 2, 5000])
def test_histogram_options(length):
    rng = seeded(length)
    values, weights = rng.integers(0, 21, length) / 4, rng.random(length)
    for bins, limits in [(7, None), (8, (1, 5)), (3, (2, 2)), ([0, 1, 1.5, 4, 4.5], None)]:
        for chosen, density in itertools.product([None, weights], [False, True]):
            check("histogram", values, bins, limits, density, chosen)
    check("histogram", values, np.int32(3), weights=np.ones(length, np.int64))
    check("histogram", values, [-INF, 2, 2, INF])
    check("histogram", np.append(values, [NAN, INF]), 4, (0, 5))


def test_a_histogram_holds_every_element():
    rng = seeded()
    for values in (rng.integers(0, 9, 99) + 2**40 + 1, rng.random(99), np.full(99, 1e8)):
        for x in (jf.array(values), jf.array(values).astype(jf.bfloat16)):
            assert jf.histogram(x)[0].sum().item() == 99
    x = jf.array([0.1, 0.7])
    assert jf.histogram(x, 2, (0.1, 0.7))[0].tolist() == [1, 1]
    assert jf.histogram(x, 2, (x.min(), x.max()))[0].tolist() == [1, 1]


def test_bins_of_no_width_have_no_density():
    with pytest.raises(ValueError, match="too many bins"):
        jf.histogram(jf.array([1e8, 1e8 + 8]), 10, density=True)


def test_the_gradient_of_a_histogram_by_its_weights():
    def loss(weights):
        sums = jf.histogram([-1, 0, 1.5, 2, 3], [0, 1, 2], weights=weights)[0]
        return (sums * jf.array([1, 10])).sum()

    assert jf.grad(loss)(jf.ones(5)).tolist() == [0, 1, 10, 10, 0]


def test_interp_at_special_values():
    x = np.array([NAN, -INF, 0, 0.5, 1, 1.5, 2, 2.5, 3, 3.5, 4, INF])
    check("interp", x, [0, 1, 1, 2, 3, 4], [1, 2, 5, INF, INF, NAN])
    check("interp", x, [-INF, 1, INF], [1, 2, 3], -7, 7)
    check("interp", x[2:-1], [7, -1, 1], [1, 2, 3], period=-3.5)


def test_interp_of_many_points():
    rng = seeded()
    check("interp", rng.random(9000), np.sort(rng.random(300)), rng.random(300))


def test_large_integer_coordinates_stay_apart():
    times, heights = jf.array([0, 2, 4]) + 2**40, jf.array([0.0, 1, 3])
    assert_matches(jf.interp(2**40 + 1, times, heights), np.float32(0.5))
    assert_matches(jf.trapezoid(heights, times), np.float32(5))
    assert_matches(jf.gradient(heights, times), np.float32([0.5, 0.75, 1]))


def test_python_spacings_are_not_rounded():
    values = seeded().random(5)
    check("gradient", values, 0.1)
    check("gradient", values, [0.1, 0.2, 0.4, 0.7, 1.1])
    check("trapezoid", values, dx=0.1)
    check("polyval", [0.1, 0.2], values)
    check("polyval", values, 0.1)


@pytest.mark.parametrize("rule", ["auto", "fd", "rice", "scott", "sqrt", "sturges"])
def test_the_rules_for_the_number_of_bins(rule):
    normal = seeded().standard_normal(777)
    for values in (
        normal,
        normal.reshape(7, -1) ** 3,
        (normal * 2).astype(int),
        np.ones(3),
        normal[:0],
    ):
        for limits in (None, (-1, 2)):
            counts, edges = np.histogram(values, rule, limits)
            actual = jf.histogram(jf.array(values), rule, limits)
            np.testing.assert_array_equal(actual[0], counts)
            np.testing.assert_allclose(actual[1], edges, 1e-6, 1e-12)


@pytest.mark.parametrize("function", [jf.var, jf.nanvar])
@pytest.mark.parametrize("dtype", [np.float32, np.complex64])
def test_a_variance_is_as_precise_as_its_dtype_or_its_output(function, dtype):
    x = np.array([0.1, 1.3, 2.7], dtype)
    expected = pytest.approx(np.var(x.astype(np.complex128)), rel=1e-13)
    assert function(x, dtype=jf.float64).item() == expected
    assert function(x, out=jf.empty((), jf.float64)).item() == expected


@pytest.mark.parametrize("dtype", ["float16", "float32"])
@pytest.mark.parametrize("divide", [False, True])
def test_64_bits_are_centred_before_they_meet_a_narrower_float(divide, dtype):
    times, ramp = 1_700_000_000 + jf.arange(100), jf.arange(100, dtype=dtype)
    times = times / 1 if divide else times
    for name in ("cov", "corrcoef"):
        for pair in ((times, ramp), (ramp, times)):
            result = getattr(jf, name)(*pair)
            assert result.dtype == dtype
            np.testing.assert_allclose(result, getattr(np, name)(*map(np.asarray, pair)), 1e-3)


@pytest.mark.parametrize(
    ("scale", "dtype"),
    [(1e20, "float32"), (1e-25, "float32"), (1e200, "float64"), (1e-200, "float64")],
)
def test_a_correlation_does_not_depend_on_the_scale(scale, dtype):
    def correlation(x):
        return jf.corrcoef(x, jf.array([1.0, 2, 3]))[0, 1]

    x = jf.array([1, 2, 4], dtype)
    assert correlation(x * scale).item() == pytest.approx(0.98198051)
    assert jf.allclose(jf.grad(correlation)(x * scale) * scale, jf.grad(correlation)(x), 1e-4)
