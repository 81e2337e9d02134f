"""Which dtype a result has, and how values are converted to it."""

import itertools
import operator

import numpy as np
import pytest
from op_table.data import Data, assert_matches, case, special_values, to_jiffy
from op_table.dtypes import (
    DTYPES,
    FLOATS,
    HALVES,
    INTEGERS,
    INTEGRAL,
    NUMPY_DTYPES,
    WEAK,
    promote,
    promote_with_scalar,
    rounded,
)

import jiffy as jf

pytestmark = pytest.mark.usefixtures("quiet_numpy")

every_dtype = pytest.mark.parametrize("dtype", DTYPES)
COMPARISONS = [operator.eq, operator.ne, operator.lt, operator.le, operator.gt, operator.ge]


@pytest.mark.parametrize(
    ("a", "b", "common"),
    [
        ("bool", "int8", "int8"),
        ("int8", "uint8", "int16"),
        ("uint32", "int8", "int64"),
        ("uint64", "int8", "float64"),
        ("bool", "float16", "float16"),
        ("int64", "float32", "float32"),
        ("uint64", "bfloat16", "bfloat16"),
        ("float16", "bfloat16", "float32"),
        ("bfloat16", "float64", "float64"),
    ],
)
def test_the_rules_by_example(a, b, common):
    assert promote(a, b) == common
    assert (jf.ones(2, a) + jf.ones(2, b)).dtype.name == common


@pytest.mark.parametrize(
    "combine",
    [
        jf.multiply,
        jf.matmul,
        jf.clip,
        lambda x, y: jf.where(True, x, y),
        lambda x, y: jf.concat([x, y]),
        lambda x, y: jf.stack([x, y]),
        lambda x, y: jf.array([x, y]),
        lambda x, y: jf.scatter_add(x, [0, 1], y),
        lambda x, y: x * y[0],
    ],
    ids=["multiply", "matmul", "clip", "where", "concat", "stack", "array", "scatter_add", "0-d"],
)
def test_every_pair_of_arrays(combine):
    for a, b in itertools.product([*DTYPES, WEAK], repeat=2):
        with case(a, b):
            result = combine(to_jiffy(np.ones(2), a), to_jiffy(np.ones(2), b))
            assert (result.dtype.name, result.weak_type) == (promote(a, b), promote(a, b) is WEAK)


@pytest.mark.parametrize(
    ("value", "dtype"),
    [
        (True, "bool"),
        (1, "int64"),
        (1.0, "float32"),
        ([True, 2], "int64"),
        ([[1], [2.0]], "float32"),
        ([], "float32"),
        (range(3), "int64"),
    ],
)
def test_python_values(value, dtype):
    assert_matches(jf.asarray(value), np.asarray(value), dtype)


@pytest.mark.parametrize("dtype", NUMPY_DTYPES)
def test_numpy_arrays_keep_their_dtype(dtype):
    for values in (np.ones(2, dtype), np.ones((), dtype)):
        assert_matches(jf.asarray(values), values)
        assert (jf.ones(2, "int8") * values).dtype.name == promote("int8", dtype)
        assert (values * jf.ones(2, "int8")).dtype.name == promote("int8", dtype)


def test_default_dtypes():
    floats = [jf.zeros(1), jf.ones(1), jf.empty(1), jf.eye(1), jf.full(1, 1.0), jf.linspace(0, 1)]
    assert {x.dtype for x in [*floats, jf.arange(2.0), jf.arange(0, 2, 0.5)]} == {jf.float32}
    assert jf.arange(2).dtype == jf.full(1, 1).dtype == jf.int64


@pytest.mark.parametrize(
    ("spelling", "dtype"),
    [
        (float, "float64"),
        (int, "int64"),
        (bool, "bool"),
        (np.int8, "int8"),
        (np.dtype("f2"), "float16"),
    ],
)
def test_spellings_of_a_dtype(spelling, dtype):
    assert jf.zeros(1, dtype=spelling).dtype is getattr(jf, dtype)


@every_dtype
def test_a_scalar_adopts_the_dtype_within_its_kind(dtype):
    x = jf.ones(3, dtype)
    for scalar in [True, 2, 2.0, *(np.dtype(name).type(2) for name in NUMPY_DTYPES)]:
        plain = scalar.item() if isinstance(scalar, np.generic) else scalar
        common = promote_with_scalar(dtype, plain)
        if isinstance(scalar, np.integer) and promote(dtype, scalar.dtype.name) in INTEGERS:
            common = promote(dtype, scalar.dtype.name)  # As in NumPy, it has a width of its own.
        for result in (x * scalar, scalar * x, jf.maximum(scalar, x), jf.where(False, x, scalar)):
            with case(repr(scalar)):
                assert_matches(result, np.full(3, plain), common)


def test_a_numpy_integer_widens_a_result_but_not_a_target():
    x = jf.array([200], jf.uint8)
    assert (x * np.int64(2)).tolist() == [400]
    x += np.int64(1)
    assert_matches(x, [201], "uint8")


def test_python_floats_keep_their_precision_beside_float64():
    x = jf.zeros(1, jf.float64)
    for result in (x + 0.1, x + [0.1], [0.1] + x, jf.add([0.1], x), jf.full_like(x, 0.1)):  # noqa: RUF005
        assert_matches(result, [0.1])
    for result in (jf.where(False, x, [0.1]), jf.clip(x, [0.1]), jf.concat([x, [0.1]])[1:]):
        assert_matches(result, [0.1])
    assert_matches(jf.array([0.1], jf.float64), [0.1])
    assert_matches((x + 1) @ [0.1], 0.1)
    x[:] = [0.1]
    assert_matches(x, [0.1])
    assert (x == [0.1]).item()


def test_a_python_float_is_compared_in_the_dtype_of_the_array():
    for dtype in FLOATS:
        assert (jf.array([0.1], dtype) == 0.1).item()


@pytest.mark.parametrize("dtype", INTEGERS)
def test_a_python_int_never_wraps(dtype):
    info = np.iinfo(dtype)
    x = jf.zeros(2, dtype)
    for inside, outside in [(info.max, info.max + 1), (info.min, info.min - 1)]:
        assert (x + inside).tolist() == jf.array([inside] * 2, dtype).tolist() == [inside] * 2
        for call, arguments in [
            (operator.add, (x, outside)),
            (operator.imul, (x, outside)),
            (operator.setitem, (x, 0, outside)),
            (operator.setitem, (x, [0], outside)),
            (operator.setitem, (x, ..., [1, outside])),
            (jf.full_like, (x, outside)),
            (jf.array, ([outside], dtype)),
        ]:
            with case(call, outside), pytest.raises(OverflowError):
                call(*arguments)
    assert x.tolist() == [0, 0]


def test_a_python_int_outside_int64_needs_a_dtype():
    with pytest.raises(OverflowError):
        jf.array([2**63])
    assert jf.array([2**63], jf.uint64).item() == 2**63
    assert jf.array([2**80], jf.float32).item() == 2**80
    assert (jf.ones(1, jf.float64) * 2**80).item() == 2**80


@pytest.mark.parametrize("dtype", INTEGERS)
def test_comparisons_with_python_ints_are_exact(dtype):
    values = special_values(dtype)
    x = jf.array(values)
    for compare, number in itertools.product(
        COMPARISONS, [-1, 256, 2**63 - 1, 2**63, 2**64 - 1, 2**64, -(2**63), -(2**63) - 1, 10**30]
    ):
        with case(compare, number):
            assert compare(x, number).tolist() == [compare(v, number) for v in values.tolist()]


def test_integers_are_compared_with_floats_in_float64():
    x = jf.array([2**24, 2**24 + 1], jf.int32)
    for other in (2.0**24, jf.array(2.0**24, jf.float32), jf.array(2.0**24, jf.bfloat16)):
        assert (x == other).tolist() == [True, False]


@pytest.mark.parametrize("dtype", INTEGRAL)
def test_a_mask_or_a_count_never_widens_a_model(dtype):
    x = jf.ones(3, dtype)
    for result in (x, x / x, x / 2, 2 / x, x * 0.5, x.mean(), x.std(), jf.exp(x)):
        assert (result * jf.ones(3)).dtype == jf.float32


@pytest.mark.parametrize("dtype", INTEGERS)
def test_true_division_takes_any_python_int(dtype):
    x = jf.array([100], dtype)
    assert_matches(x / 1000, [0.1], WEAK)
    assert_matches(-200 / x, [-2.0], WEAK)


@pytest.mark.parametrize("dtype", HALVES)
def test_half_precision_rounds_once(dtype):
    x = to_jiffy(np.array([2048.0] + [1.0] * 32), dtype)  # Each 1 alone would be rounded away.
    assert_matches(x.sum(), 2080, dtype)
    assert_matches(x.cumsum()[-1], 2080, dtype)
    assert_matches(x @ jf.ones(33, dtype), 2080, dtype)
    assert_matches(jf.scatter_add(x[:1], [0] * 32, x[1:]), [2080], dtype)
    assert_matches(jf.full(100, 32768, dtype).mean(), 32768, dtype)


# float16 holds these, but not their sum, product, mean or variance.
LARGE_HALVES = np.array([60000, 50016, 1000], np.float16)


@pytest.mark.parametrize("name", ["sum", "prod", "mean", "var", "std", "cumsum"])
def test_a_reduction_computes_in_the_dtype_asked_for(name):
    expected = getattr(np, name)(LARGE_HALVES.astype(np.float32))
    assert_matches(getattr(jf, name)(LARGE_HALVES, dtype=jf.float32), expected, ulps=4)


@pytest.mark.parametrize("name", ["sum", "prod", "mean", "cumsum"])
def test_a_reduction_computes_in_the_dtype_of_out(name):
    expected = getattr(np, name)(LARGE_HALVES.astype(np.float32))
    assert_matches(getattr(jf, name)(LARGE_HALVES, out=jf.zeros(expected.shape)), expected, ulps=4)


@every_dtype
def test_astype_to_every_dtype(dtype):
    for target in DTYPES:
        values = special_values(dtype)
        if dtype in FLOATS and target in INTEGERS:  # Beyond the range, NumPy defines no result.
            info, wide = np.iinfo(target), values.astype(np.float64)
            values = values[(np.trunc(wide) >= info.min) & (wide < info.max)]
        for layout in ("contiguous", "sliced"):
            data = Data(np.tile(values, 5), dtype, layout)
            with case(data, target):
                assert_matches(data.jiffy().astype(target), rounded(data.values, target), target)


@pytest.mark.parametrize("dtype", HALVES)
def test_rounding_to_half_precision_at_every_tie(dtype):
    if dtype == "float16":
        exact = np.arange(0x7C00, dtype=np.uint16).view(np.float16).astype(np.float64)
    else:
        exact = (np.arange(0x7F80, dtype=np.uint32) << 16).view(np.float32).astype(np.float64)
    ties = (exact[1:] + exact[:-1]) / 2
    for source in (np.float32, np.float64):
        middle = ties.astype(source)
        around = [np.nextafter(middle, source(end)) for end in (0, np.inf)]
        values = np.concatenate([exact.astype(source), middle, -middle, *around])
        assert_matches(jf.asarray(values).astype(dtype), rounded(values, dtype), dtype)


def test_copyto_and_out_keep_within_a_kind_but_assignment_converts():
    for source, target in itertools.product(NUMPY_DTYPES, repeat=2):
        ones = jf.ones(2, source)
        for write in (jf.copyto, lambda out, x: jf.maximum(x, x, out=out)):
            out = jf.zeros(2, target)
            with case(source, target):
                if np.can_cast(source, target, "same_kind"):
                    write(out, ones)
                    assert out.tolist() == [1, 1]
                else:
                    with pytest.raises(TypeError, match=target):
                        write(out, ones)
                    assert out.tolist() == [0, 0]
        out[:] = ones
        assert_matches(out, np.ones(2, target))


@pytest.mark.parametrize("dtype", [float, "float64", np.float64, np.dtype("float64")])
@pytest.mark.parametrize(
    "call",
    [
        lambda xp, dtype: xp.sum([0.1], dtype=dtype),
        lambda xp, dtype: xp.hstack([[0.3], [0.1]], dtype=dtype),
        lambda xp, dtype: xp.vstack([[0.3], [0.1]], dtype=dtype),
        lambda xp, dtype: xp.einsum("i,i", [0.1], [0.3], dtype=dtype),
    ],
)
def test_lists_are_not_rounded_on_their_way_to_float64(call, dtype):
    assert call(jf, dtype).tolist() == call(np, dtype).tolist()


@pytest.mark.parametrize(
    "call",
    [
        lambda xp, times: xp.isin(times, [1.7e9 + 1]),
        lambda xp, times: xp.isin([1.7e9 + 1, 1.7e9 + 1.5], times),
        lambda xp, times: xp.searchsorted(times, [1.7e9 + 1.5]),
        lambda xp, times: xp.searchsorted([1.7e9 + 1.5], times),
        lambda xp, times: xp.digitize(times, [1.7e9 + 0.5, 1.7e9 + 2.5]),
        lambda xp, times: xp.digitize(times.tolist(), [1.7e9 + 0.5, 1.7e9 + 2.5]),
        lambda xp, times: xp.histogram(times, [1.7e9, 1.7e9 + 0.5, 1.7e9 + 2.5])[0],
        lambda xp, times: xp.insert(times, 0, [1.7e9 + 1]),
        lambda xp, times: xp.pad(times, 1, constant_values=(1.7e9 + 1, 1.7e9 + 2)),
        lambda xp, times: xp.full_like(times, [1.7e9 + 1]),
        lambda xp, times: xp.full(2, [1.7e9 + 1], times.dtype),
        lambda xp, times: xp.put(times, [0], [1.7e9 + 1]) or times,
        lambda xp, times: times.put([0], [1.7e9 + 1]) or times,
        lambda xp, times: xp.put_along_axis(times, xp.arange(1), [1.7e9 + 1], 0) or times,
        lambda xp, times: xp.fill_diagonal(times.reshape(2, 2), [1.7e9 + 1]) or times,
    ],
)
def test_a_list_of_floats_meets_integers_unrounded(call):
    times = np.arange(4) + 1_700_000_000
    assert call(jf, jf.array(times)).tolist() == call(np, times).tolist()


def test_unrounded_lists_neither_widen_results_nor_miss_float32():
    density, edges = jf.histogram(jf.arange(4), [0.0, 0.5, 4.5], density=True)
    assert density.weak_type and edges.weak_type
    assert density.tolist() == [0.5, 0.1875]
    assert jf.isin(jf.asarray([0.1]), [0.1]).item()
    assert jf.isin([0.1], jf.asarray([0.1])).item()
    assert jf.isin([0.1], 0.1).item()
