"""Every op in the table against NumPy, and each fast path against the general one."""

import itertools

import numpy as np
import pytest
from op_table.data import (
    LAYOUTS,
    WRITABLE_LAYOUTS,
    Data,
    assert_matches,
    assert_same_bits,
    case,
    special_values,
    to_numpy,
)
from op_table.dtypes import DTYPES, FLOATS, SIGNED, WEAK, rounded
from op_table.entry import Sample, find
from op_table.ops import ELEMENTWISE, NOT_OPS, OPS
from op_table.subjects.basics import REDUCTIONS

import jiffy as jf

pytestmark = pytest.mark.usefixtures("quiet_numpy")

# Each public function's parameter list, by name.
PARAMETERS = {
    f"{scope}.{name}".removeprefix("jiffy").lstrip("."): parameters
    for scope, _, signature, *_ in jf._core._definitions()
    for name, _, parameters in [signature.partition("(")]
    if scope in ("", "jiffy.linalg") and not name.startswith("_")
}
BY_NAME = {op.name: op for op in OPS}
BINARY = [op for op in ELEMENTWISE if op.arity == 2]


def each(ops):
    assert ops
    return pytest.mark.parametrize("op", ops, ids=str)


def some_dtypes(op, wanted=("bool", "int16", "uint64", "float16", "float32", "float64")):
    return [dtype for dtype in wanted if dtype in op.dtypes]


def run(op, sample, dtype=None, function=None):
    """Checks one call's result, and that it leaves its operands alone."""
    with case(op, sample):
        bases = [data.jiffy_base() for data in sample.arrays]
        before = [base.tobytes() for base in bases]
        result = sample.call(function or op.function, map(Data.view, sample.arrays, bases))
        op.check(result, sample, dtype)
        assert [base.tobytes() for base in bases] == before
    return result


def special_grid(op, *dtypes):
    """Every combination of the operands' special values, as vectors."""
    grids = np.meshgrid(*map(special_values, dtypes))
    return op.valid(*(Data(grid.ravel(), dtype) for grid, dtype in zip(grids, dtypes, strict=True)))


def test_the_table_lists_every_public_function_once():
    listed = [name for op in OPS for name in (op.name, *op.aliases)]
    assert sorted([*listed, *NOT_OPS]) == sorted(PARAMETERS)


@each(OPS)
def test_values_in_every_dtype(op):
    for dtype in [*op.dtypes, *some_dtypes(op, [WEAK])]:
        samples = op.samples(dtype)
        assert samples
        for sample in samples:
            run(op, sample, dtype)


@each(OPS)
def test_values_in_every_layout(op):
    # Each dtype meets each layout, and each sample does, without the cost of all three at once.
    for turn, dtype in enumerate(op.dtypes):
        for i, sample in enumerate(op.samples(dtype), turn):
            first, rest = LAYOUTS[i % len(LAYOUTS)], LAYOUTS[(i + turn // 2) % len(LAYOUTS)]
            run(op, sample.laid_out(first, rest), dtype)


@each([op for op in OPS if op.dtypes != DTYPES])
def test_other_dtypes_are_refused(op):
    for dtype in set(DTYPES) - set(op.dtypes):
        for sample in op.samples(dtype):
            with case(sample), pytest.raises(TypeError, match=dtype):
                sample.call(op.function)


@each([op for op in OPS if op.refuse])
def test_bad_input_raises_and_changes_nothing(op):
    for error, sample in op.bad_inputs():
        arrays = [data.jiffy() for data in sample.arrays]
        with case(sample), pytest.raises(error):
            sample.call(op.function, arrays)
        for array, data in zip(arrays, sample.arrays, strict=True):
            assert_matches(array, data.values, data.dtype)


def spellings(op):
    found = [find(alias) for alias in op.aliases]
    method = op.has_method and getattr(jf.Array, op.name, None)
    return found + [way for way in (op.operator, method) if way]


@each([op for op in OPS if spellings(op)])
def test_aliases_methods_and_operators(op):
    for function, dtype in itertools.product(spellings(op), some_dtypes(op, ["int32", "float32"])):
        for sample in op.samples(dtype):
            run(op, sample, dtype, function)


@each([op for op in OPS if "out=" in PARAMETERS.get(op.name, "")])
def test_out_is_filled_and_returned(op):
    layouts = itertools.cycle(WRITABLE_LAYOUTS)
    for dtype in some_dtypes(op, ["int16", "float16", "float32"]):
        for sample in op.samples(dtype):
            expected = sample.call(op.function)
            target = Data.of(np.ones(expected.shape), expected.dtype.name).laid_out(next(layouts))
            base = target.jiffy_base()
            out = target.view(base)
            with case(sample, target):
                assert sample.call(op.function, out=out) is out
                # The whole base, since nothing around the view may change.
                filled = Data(to_numpy(expected), target.dtype, target.layout)
                assert_matches(base, filled.base(), target.dtype)


@each(ELEMENTWISE)
def test_out_may_be_wider_and_larger_but_not_of_a_lower_kind(op):
    dtype = some_dtypes(op, ["float32", "int32"])[0]
    sample = op.operands(op.maker(dtype), [(5,)] * op.arity)
    expected = to_numpy(sample.call(op.function))
    out = sample.call(op.function, out=jf.zeros((2, 5), jf.float64))
    assert_matches(out, np.broadcast_to(expected, (2, 5)), "float64")
    if expected.dtype != bool:
        out = jf.zeros(5, jf.int64 if dtype in FLOATS else jf.bool)
        with pytest.raises(TypeError):
            sample.call(op.function, out=out)
        assert not out.any()


@each(ELEMENTWISE)
def test_special_values(op):
    for dtype in op.dtypes:
        run(op, special_grid(op, *[dtype] * op.arity))


@each(BINARY)
def test_mixed_dtypes(op):
    make = op.maker(None)
    for pair in itertools.permutations(DTYPES, 2):
        sample = op.operands(make, [(2, 9), (9,)], pair)
        if op.common_dtype(sample) not in op.dtypes:
            with case(sample), pytest.raises(TypeError):
                sample.call(op.function)
            continue
        run(op, sample)
        run(op, special_grid(op, *pair))


@each(BINARY)
def test_a_scalar_on_either_side(op):
    for dtype, scalar in itertools.product(DTYPES, [True, 0, 2, 3, 0.1, 2.0, -1.0, np.nan]):
        data = Data(special_values(dtype), dtype)
        for sample in (op.valid(data, scalar), op.valid(scalar, data)):
            if op.common_dtype(sample) in op.dtypes:
                run(op, sample, function=op.operator)
            else:
                with case(sample), pytest.raises(TypeError):
                    sample.call(op.function)


@each(ELEMENTWISE)
def test_the_fast_path_gives_the_bits_of_the_general_one(op):
    for dtype in op.dtypes:
        for sample in (
            special_grid(op, *[dtype] * op.arity),
            op.operands(op.maker(dtype), [(67,)] * op.arity),
        ):
            fast = sample.call(op.function)
            for layout in ("reversed", "sliced"):
                with case(sample, layout):
                    assert_same_bits(sample.laid_out(layout).call(op.function), fast)


@each(BINARY)
def test_a_0d_operand_gives_the_bits_of_a_full_one(op):
    for dtype in some_dtypes(op):
        sample = op.operands(op.maker(dtype), [(67,), (67,)])
        x, y = (data.jiffy() for data in sample.arrays)
        with case(dtype):
            assert_same_bits(op.function(x, y[0]), op.function(x, jf.full(67, y[0])))
            assert_same_bits(op.function(x[0], y), op.function(jf.full(67, x[0]), y))


@each(ELEMENTWISE)
def test_sizes_around_the_thresholds(op, set_num_threads):
    """Tiles hold 512 elements, the fast path ends at 8192, and a thread's share is 32768."""
    sizes = [511, 512, 513, 1025, 8192, 8193, 32768, 32769, 65537]
    period = 251  # A prime, so that no tile repeats another.
    threads = itertools.cycle([1, 2, 3])
    for dtype in some_dtypes(op, ["int16", "float16", "float32"]):
        sample = op.operands(op.maker(dtype), [(period,)] * op.arity)
        short = run(op, sample)
        expected = np.resize(to_numpy(short), sizes[-1])
        long = [Data(np.resize(data.values, sizes[-1]), dtype) for data in sample.arrays]
        for layout in ("contiguous", "reversed"):
            arrays = [data.laid_out(layout).jiffy() for data in long]
            for size in sizes:
                set_num_threads(next(threads))
                with case(dtype, layout, size):
                    result = op.function(*(x[:size] for x in arrays))
                    assert result.dtype == short.dtype
                    assert result.tobytes() == expected[:size].tobytes()


@each([BY_NAME[name] for name in ("subtract", "less", "atan2")])
@pytest.mark.parametrize("shape", [(9400, 7), (8200, 8), (129, 513), (2, 32769), (41, 40, 41)])
def test_large_broadcasts_whatever_the_thread_count(op, shape, set_num_threads):
    make = op.maker("float32")
    for other, layout in zip([shape[-1:], (*shape[:-1], 1), shape] * 2, LAYOUTS, strict=True):
        sample = op.operands(make, [shape, other]).laid_out(layout, "contiguous")
        set_num_threads(1)
        alone = run(op, sample)
        for count in (2, 3):
            set_num_threads(count)
            assert sample.call(op.function).tobytes() == alone.tobytes()


@each([op for op in OPS if op.generate_large])
def test_large_samples_whatever_the_thread_count(op, set_num_threads):
    layouts = itertools.cycle(["contiguous", "transposed", "reversed"])
    for dtype in some_dtypes(op, ["int16", "float32", "float64"]):
        for sample in op.large_samples(dtype):
            sample = sample.laid_out(next(layouts))
            set_num_threads(1)
            run(op, sample, dtype)
            alone = sample.call(op.packed)
            arrays = [data.jiffy() for data in sample.arrays]
            for count in (2, 3):
                set_num_threads(count)
                with case(sample, count):
                    assert sample.call(op.packed, arrays).tobytes() == alone.tobytes()


@each([op for op in REDUCTIONS if "soft" not in op.name and "float32" in op.dtypes])
def test_reductions_meet_a_special_value_in_any_position(op):
    for dtype, value in itertools.product(["float32", "float64"], [np.nan, np.inf, -np.inf, 0]):
        for length in (1, 7, 16, 37, 70):
            values = op.maker(dtype)((length, length), (0.75, 1.25)).values
            np.fill_diagonal(values, value)
            for axis in (0, 1):
                run(op, Sample(Data(values, dtype), axis=axis), dtype)


@each([op for op in REDUCTIONS if "int64" in op.dtypes and op.result("int64") == "int64"])
def test_integer_reductions_at_the_limits(op):
    for dtype in set(op.dtypes) - set(FLOATS):
        values = op.maker(dtype).rng.choice(special_values(dtype), (37, 41))
        for axis in (0, 1, None):
            run(op, Sample(Data(values, dtype), axis=axis), dtype)


@each([op for op in BINARY if op.in_place])
def test_in_place_operators(op):
    layouts = itertools.cycle(WRITABLE_LAYOUTS)
    for pair in itertools.product(some_dtypes(op), repeat=2):
        sample = op.operands(op.maker(None), [(3, 9), (9,)], pair).laid_out(next(layouts))
        x, y = (data.jiffy() for data in sample.arrays)
        result = op.result(op.common_dtype(sample))
        with case(sample):
            if op.common_dtype(sample) in op.dtypes and np.can_cast(result, pair[0], "same_kind"):
                expected = op.function(x, y).astype(x.dtype)
                assert op.in_place(x, y) is x
                assert_same_bits(x, expected)
            else:
                with pytest.raises(TypeError):
                    op.in_place(x, y)
                assert_matches(x, sample.arrays[0].values)


# From a square matrix: the output, and an input that shares memory with it.
OVERLAPS = {
    "itself": lambda a: (a, a),
    "transposed": lambda a: (a, a.T),
    "reversed": lambda a: (a, a[::-1, ::-1]),
    "ahead": lambda a: (a.ravel()[:-1], a.ravel()[1:]),
    "behind": lambda a: (a.ravel()[1:], a.ravel()[:-1]),
    "row": lambda a: (a, a[1]),
    "column": lambda a: (a, a[:, 1:2]),
    "element": lambda a: (a, a[0, 1, ...]),
    "second import": lambda a: (a[1:], jf.asarray(np.asarray(a)[:-1])),
}


@each([op for op in ELEMENTWISE if op.result("int32") != "bool"])
def test_overlapping_operands_act_as_if_copied_first(op):
    dtype = some_dtypes(op, ["float32", "int32"])[0]
    for side in (5, 190):
        data = op.maker(dtype)((side, side), (0.25, 0.9))
        for name, split in OVERLAPS.items():
            out, source = split(data.jiffy())
            operands = [out, source][-op.arity :]
            expected = jf.broadcast_to(op.function(*operands), out.shape)
            if op.in_place:
                op.in_place(out, source)
            else:
                op.function(*operands, out=out)
            with case(side, name):
                assert_same_bits(out, expected)


@pytest.mark.parametrize(
    "call",
    [
        lambda xp, a, out: xp.matmul(a, a.T, out=out(a)),
        lambda xp, a, out: xp.cumsum(a, 0, out=out(a[::-1])),
        lambda xp, a, out: xp.sum(a, 1, out=out(a[-1])),
        lambda xp, a, out: xp.concat([a[2:], a[:2]], out=out(a)),
        lambda xp, a, out: xp.take(a, [3, 2, 0, 1], 0, out=out(a)),
        lambda xp, a, out: xp.clip(a.T, 2, 9, out=out(a)),
    ],
    ids=["matmul", "cumsum", "sum", "concat", "take", "clip"],
)
def test_out_may_overlap_the_input_of_other_ops(call):
    values = np.arange(16.0).reshape(4, 4)
    expected = call(np, values, lambda _: None)
    assert_matches(call(jf, jf.array(values), lambda view: view), expected)


def test_in_place_matmul():
    values = np.arange(9.0).reshape(3, 3)
    x = original = jf.array(values)
    x @= x
    assert x is original
    assert_matches(x, values @ values)


@pytest.mark.parametrize("dtype", ["int32", "float64"])
def test_divmod(dtype):
    x, y = np.meshgrid(special_values(dtype), special_values(dtype))
    for function in (divmod, jf.divmod):
        quotient, remainder = function(jf.array(x), jf.array(y))
        assert_matches(quotient, BY_NAME["floor_divide"].reference(x, y))
        assert_matches(remainder, x % y)


@pytest.mark.parametrize("dtype", SIGNED)
def test_a_negative_integer_power_raises_and_changes_nothing(dtype):
    x = jf.full(40000, 2, dtype)
    exponents = jf.full(40000, 3, dtype)
    exponents[-1] = -1
    for exponent in (exponents, -1):
        with pytest.raises(ValueError, match="negative"):
            x **= exponent
        assert (x == 2).all()


@pytest.mark.parametrize("exponent", [2, 1, 0.5, -1])
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_the_fast_paths_for_common_exponents(dtype, exponent):
    values = special_values(dtype)
    assert_matches(jf.array(values) ** exponent, values**exponent)


@pytest.mark.parametrize("dtype", DTYPES)
def test_empty_has_the_shape_and_dtype_asked_for(dtype):
    for x in (jf.empty((2, 3), dtype), jf.empty_like(jf.zeros((3, 2), dtype).T)):
        x[...] = 1
        assert_matches(x, rounded(np.ones((2, 3)), dtype), dtype)
