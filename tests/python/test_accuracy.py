"""The vector math functions: their error, special values, and independence of position.

Each instruction set has its own build of these functions, so run this under every JIFFY_ISA.
"""

import functools
import itertools
import math

import numpy as np
import pytest

import jiffy as jf

ULP_BOUND = 4
SAMPLE_COUNT = 4000

UNARY = {
    "exp": np.exp,
    "exp2": np.exp2,
    "expm1": np.expm1,
    "log": np.log,
    "log1p": np.log1p,
    "log2": np.log2,
    "log10": np.log10,
    "sin": np.sin,
    "cos": np.cos,
    "tan": np.tan,
    "asin": np.arcsin,
    "acos": np.arccos,
    "atan": np.arctan,
    "sinh": np.sinh,
    "cosh": np.cosh,
    "tanh": np.tanh,
    "asinh": np.arcsinh,
    "acosh": np.arccosh,
    "atanh": np.arctanh,
    "sqrt": np.sqrt,
    "cbrt": np.cbrt,
    "sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    # For float64 this oracle is no wider than the result, and its own error uses up to 1 ULP.
    "erf": lambda x: np.array([math.erf(value) for value in x.astype(float).tolist()], x.dtype),
}
BINARY = {"pow": np.power, "atan2": np.arctan2, "logaddexp": np.logaddexp, "hypot": np.hypot}
ORACLES = UNARY | BINARY

every_function = pytest.mark.parametrize("name", ORACLES)
every_dtype = pytest.mark.parametrize("dtype", [np.float32, np.float64])


@pytest.fixture(autouse=True)
def quiet_numpy():
    with np.errstate(all="ignore"):
        yield


def compute(name, *arguments):
    result = np.asarray(getattr(jf, name)(*map(jf.asarray, arguments)))
    assert result.dtype == arguments[0].dtype
    return result


def reference(name, *arguments):
    wide = np.float64 if arguments[0].dtype == np.float32 else np.longdouble
    return ORACLES[name](*(argument.astype(wide) for argument in arguments))


def bits(x):
    return x.view(f"u{x.itemsize}")


def ulp_errors(name, *arguments):
    """Each result's error. It is infinite for a wrong NaN or infinity."""
    result, exact = compute(name, *arguments), reference(name, *arguments)
    info = np.finfo(result.dtype)
    rounded = exact.astype(result.dtype)
    scale = np.maximum(np.abs(rounded), info.tiny)
    if name == "logaddexp":
        # Near log(1), the result is a cancelling sum of the larger argument and another term, each
        # with float64's precision. Float32 has 29 bits fewer, of which 27 may cancel unnoticed.
        cancelled = np.clip(-np.maximum(*arguments), 0, 1)
        scale = np.maximum(scale, cancelled * (2.0**-27 if info.bits == 32 else 1))
    unit = np.ldexp(np.ones_like(exact), np.frexp(scale)[1] - 1 - info.nmant)
    errors = np.where(
        np.isfinite(result) & np.isfinite(rounded), abs(result - exact) / unit, np.inf
    )
    same_special = (np.isinf(rounded) & (result == rounded)) | (np.isnan(exact) & np.isnan(result))
    return np.where(same_special, 0, errors)


def assert_accurate(name, *arguments):
    errors = ulp_errors(name, *arguments)
    worst = errors.argmax()
    inputs = [argument[worst] for argument in arguments]
    assert errors[worst] <= ULP_BOUND, f"{name}{inputs} is off by {errors[worst]} ULP"


def any_magnitude(rng, dtype):
    """Numbers of both signs, spread evenly over all exponents, subnormals included."""
    info = np.finfo(dtype)
    exponents = rng.integers(info.minexp - info.nmant, info.maxexp, SAMPLE_COUNT)
    signs = rng.choice([-1, 1], SAMPLE_COUNT)
    return np.ldexp(signs * rng.uniform(1, 2, SAMPLE_COUNT), exponents).astype(dtype)


def neighbours(centres, dtype, reach):
    """Every number within `reach` steps of a positive centre, with both signs."""
    words = np.array(centres, dtype).view(f"i{np.dtype(dtype).itemsize}")
    near = (words[:, None] + np.arange(-reach, reach + 1, dtype=words.dtype)).view(dtype).ravel()
    return np.concatenate([near, -near])


@functools.cache
def unary_samples(dtype):
    rng = np.random.default_rng(1)
    info = np.finfo(dtype)
    overflow = math.log(info.max)
    limits = [overflow, overflow + math.log(2), -math.log(info.tiny), info.tiny]
    limits += [math.log(2) - math.log(info.smallest_subnormal)]
    # Where the implementations change formula.
    seams = [math.log(2) / 4, math.log(2) / 2, 0.5**0.5, 2**0.5, math.pi / 4, 2**17, 2**20]
    seams += [0.5, 1, 2, 4, 6, 10, 20, 40, 86, 90, 104, 707, 711, 746]
    seams += [2**13, 2**28, info.maxexp, -info.minexp, info.nmant - info.minexp + 1]
    parts = [
        any_magnitude(rng, dtype),
        rng.uniform(-1, 1, SAMPLE_COUNT),
        rng.uniform(-8, 8, SAMPLE_COUNT),
        rng.uniform(-1.2, 1.2, SAMPLE_COUNT) * overflow,
        rng.choice([-1, 1], SAMPLE_COUNT) * 2 ** rng.uniform(-60, 24, SAMPLE_COUNT),
        neighbours(limits + seams, dtype, 40),
    ]
    return np.concatenate(parts).astype(dtype)


@functools.cache
def binary_samples(dtype):
    rng = np.random.default_rng(2)
    info = np.finfo(dtype)

    def uniform(low, high):
        return rng.uniform(low, high, SAMPLE_COUNT)

    wide = any_magnitude(rng, dtype)
    near_one = (1 + uniform(-1, 1) * 2 ** uniform(-info.nmant, 0)).astype(dtype)
    log_result = uniform(-1.2, 1.2) * math.log(info.max)
    probability = uniform(0, 1)
    pairs = [
        (wide, any_magnitude(rng, dtype)),
        (wide, wide * uniform(-3, 3)),
        (uniform(-1, 1) * info.max, uniform(-1, 1) * info.max),
        (uniform(-8, 8), uniform(-8, 8)),
        (uniform(-8, 8), np.round(uniform(-50, 50))),
        # Powers that cover the whole range of results.
        (abs(wide), log_result / np.log(abs(wide))),
        (near_one, log_result / np.log(near_one)),
        # Sums of exponentials: with two small terms in the result, and with two that cancel.
        (np.exp(-abs(log_result)) * uniform(0, 2), -abs(log_result)),
        (2 ** uniform(-info.nmant - 10, 0), uniform(-50, 0)),
        (np.log(probability), np.log1p(-probability)),
    ]
    return tuple(np.concatenate(column).astype(dtype) for column in zip(*pairs, strict=True))


def samples(name, dtype):
    return (unary_samples(dtype),) if name in UNARY else binary_samples(dtype)


def special_arguments(name, dtype):
    info = np.finfo(dtype)
    largest_odd = 2 ** (info.nmant + 1) - 1
    values = [0, info.smallest_subnormal, info.tiny, 0.5, 1, 2, 2.5, 3, 1000, largest_odd]
    values = np.array([*values, largest_odd + 1, info.max, np.inf, np.nan], dtype)
    values = np.concatenate([values, -values])
    if name in UNARY:
        return (values,)
    return np.repeat(values, values.size), np.tile(values, values.size)


@every_dtype
@every_function
def test_error_is_bounded_over_the_whole_range(name, dtype):
    assert_accurate(name, *samples(name, dtype))


@every_dtype
@pytest.mark.parametrize("name", ["sin", "cos", "tan"])
def test_error_is_bounded_near_multiples_of_half_pi(name, dtype):
    half_pi = np.arccos(np.longdouble(0))
    multiples = np.arange(1, 2**17 if dtype == np.float32 else 2**20) * half_pi
    angles = multiples.astype(dtype)
    closest = np.argpartition((abs(angles - multiples) / multiples).astype(float), 2000)[:2000]
    assert_accurate(name, neighbours(np.concatenate([angles[:200], angles[closest]]), dtype, 1))


@every_dtype
@every_function
def test_special_values(name, dtype):
    arguments = special_arguments(name, dtype)
    assert_accurate(name, *arguments)
    result, exact = compute(name, *arguments), reference(name, *arguments)
    numbers = ~np.isnan(exact)
    np.testing.assert_array_equal(np.signbit(result[numbers]), np.signbit(exact[numbers]))
    whole = (exact == 0) | (abs(exact) == 1)
    np.testing.assert_array_equal(result[whole], exact[whole])


@every_dtype
@every_function
def test_bits_do_not_depend_on_position_or_neighbours(name, dtype):
    rng = np.random.default_rng(3)
    everything = samples(name, dtype)
    chosen = rng.choice(everything[0].size, 3000)
    arguments = [
        np.concatenate([special, sample[chosen]])
        for special, sample in zip(special_arguments(name, dtype), everything, strict=True)
    ]
    # Sixteen copies fill the widest vector, so these results saw no other value.
    expected = bits(compute(name, *(np.repeat(argument, 16) for argument in arguments)))[::16]

    shuffled = rng.permutation(expected.size)
    specials = rng.permutation(expected.size - chosen.size)
    tails = [order[:length] for order in (shuffled, specials) for length in range(1, 34)]
    for order in [shuffled, np.argsort(arguments[0]), *tails]:
        result = bits(compute(name, *(argument[order] for argument in arguments)))
        assert np.array_equal(result, expected[order]), f"{order.size} elements"


@every_dtype
def test_exact_results_are_exact(dtype):
    info = np.finfo(dtype)
    exponents = np.arange(info.minexp - info.nmant, info.maxexp)
    powers_of_two = np.ldexp(dtype(1), exponents)
    np.testing.assert_array_equal(compute("log2", powers_of_two), exponents)
    np.testing.assert_array_equal(compute("exp2", exponents.astype(dtype)), powers_of_two)
    roots = np.arange(-200, 200).astype(dtype)
    np.testing.assert_array_equal(compute("cbrt", roots**3), roots)

    exponents = range(math.ceil(math.log10(info.tiny)), math.ceil(math.log10(info.max)))
    powers_of_ten = np.array([float(f"1e{exponent}") for exponent in exponents], dtype)
    np.testing.assert_array_equal(compute("log10", powers_of_ten), exponents)

    bases, exponents = np.array(list(itertools.product(range(-10, 11), range(8)))).T
    powers = compute("pow", bases.astype(dtype), exponents.astype(dtype))
    np.testing.assert_array_equal(powers, bases**exponents)

    for name, x, turns in [("atan", 1, 0.25), ("asin", 1, 0.5), ("acos", 0, 0.5), ("acos", -1, 1)]:
        assert compute(name, np.array([x], dtype))[0] == dtype(turns * math.pi)


@every_dtype
@pytest.mark.parametrize(
    ("name", "low", "high"),
    [
        ("sin", -1, 1),
        ("cos", -1, 1),
        ("tanh", -1, 1),
        ("erf", -1, 1),
        ("sigmoid", 0, 1),
        ("cosh", 1, np.inf),
        ("expm1", -1, np.inf),
    ],
)
def test_rounding_does_not_leave_the_range(name, low, high, dtype):
    result = compute(name, unary_samples(dtype))
    assert low <= np.nanmin(result)
    assert np.nanmax(result) <= high


@pytest.mark.parametrize(
    ("name", "x", "expected"),
    [
        ("exp", 88.5, 2.72309e38),
        ("sinh", -89.25, -2.882388e38),
        ("sigmoid", -200, 0),
        ("sigmoid", 200, 1),
    ],
)
def test_float32_does_not_overflow_early(name, x, expected):
    np.testing.assert_allclose(compute(name, np.full(65, x, np.float32)), expected, rtol=2e-6)
