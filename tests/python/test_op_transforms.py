"""Every op in the table: vmap against a loop, jvp against vjp, and compile against eager."""

import functools
import itertools

import numpy as np
import pytest
from compiled_calls import counted, may_stay_eager
from op_table.data import LAYOUTS, Data, assert_matches, assert_same_bits, case, seeded, to_numpy
from op_table.dtypes import FLOATS
from op_table.ops import OPS

import jiffy as jf

pytestmark = pytest.mark.usefixtures("quiet_numpy")

ROWS = 6
CALLS_BEFORE_REPLAY = 3  # One runs eagerly and two are recorded.

STATIC = [op for op in OPS if op.static]
MAPPABLE = [op for op in STATIC if op.samples(op.dtypes[-1])[-1].arrays]


def each(ops):
    assert ops
    return pytest.mark.parametrize("op", ops, ids=str)


def some_dtypes(op, *wanted):
    return [dtype for dtype in wanted if dtype in op.dtypes] or ["int32"]


class Call:
    """One of an op's samples as a function of its arrays, with several rows of values for them."""

    def __init__(self, op, versions):
        self.op, self.versions, self.sample = op, versions, versions[0]
        self.arity = len(self.sample.arrays)
        self.rows = [[data.jiffy() for data in version.arrays] for version in versions]

    def __call__(self, *arrays):
        return self.sample.call(self.op.packed, arrays)

    def batch(self, position, shape, axis=0, layout="contiguous"):
        """An argument's first rows, arranged in `shape`, whose first axis is moved to `axis`."""
        each = [version.arrays[position] for version in self.versions]
        values = np.stack([data.values for data in each])[: np.prod(shape)]
        values = np.moveaxis(values.reshape(shape + values.shape[1:]), 0, axis)
        return Data(values, each[0].dtype, layout).jiffy()

    def looped(self, rows, shape):
        """The results in NumPy, where `rows` has the row of each argument for each result."""
        like = self(*self.rows[0])
        results = [self(*(self.rows[row][i] for i, row in enumerate(picks))) for picks in rows]
        return np.reshape([to_numpy(y) for y in results], shape + like.shape), like.dtype.name

    def check(self, actual, expected, dtype):
        # A batch may be summed in another order than a row is.
        ulps = min(self.op.ulps, 32) if not self.op.signed_zeros else 0
        scale = np.max(np.abs(expected), where=np.isfinite(expected), initial=1) if ulps else 0
        ulps = min(ulps, 1) if dtype in FLOATS[:2] else ulps
        assert_matches(
            actual, expected, dtype, ulps=ulps, scale=scale, signed_zeros=self.op.signed_zeros
        )

    def subsets(self):
        """Which arguments are mapped: every way, or a few if there are many arguments."""
        if self.arity > 3:
            return [[i % n == n - 1 for i in range(self.arity)] for n in (1, 2, self.arity)]
        return list(itertools.product([False, True], repeat=self.arity))[1:]


@functools.cache
def calls(op, dtype):
    found = zip(*(op.samples(dtype, row) for row in range(ROWS)), strict=True)
    return [Call(op, versions) for versions in found]


def calls_with_arrays(op, *dtypes):
    found = [call for dtype in some_dtypes(op, *dtypes) for call in calls(op, dtype) if call.arity]
    assert found
    return found


def check_vmap(call, mapped, size, axes=None, out_axis=0, layout="contiguous"):
    axes = [axis if flag else None for flag, axis in zip(mapped, axes or [0] * 9, strict=False)]
    arguments = [
        call.rows[0][i] if axis is None else call.batch(i, (size,), axis, layout)
        for i, axis in enumerate(axes)
    ]
    with case(call.sample, axes, size, out_axis, layout):
        expected, dtype = call.looped([[row * m for m in mapped] for row in range(size)], (size,))
        actual = jf.vmap(call, axes, out_axis)(*arguments)
        call.check(actual, np.moveaxis(expected, 0, out_axis), dtype)


@each(MAPPABLE)
def test_vmap_over_each_subset_of_the_arguments(op):
    for call in calls_with_arrays(op, "float32", "int32", "float16"):
        for mapped in call.subsets():
            check_vmap(call, mapped, 3)


@each(MAPPABLE)
def test_vmap_over_other_axes_and_layouts(op):
    rng, layouts = seeded(op.name), itertools.cycle(LAYOUTS[:-1])
    for call in calls_with_arrays(op, "float64"):
        for mapped in call.subsets():
            axes = [int(rng.integers(-x.ndim - 1, x.ndim + 1)) for x in call.rows[0]]
            check_vmap(call, mapped, 2, axes, -1, next(layouts))


@each(MAPPABLE)
def test_vmap_over_no_rows_and_one(op):
    for call in calls_with_arrays(op, "float32"):
        for mapped, size in itertools.product(call.subsets(), [0, 1]):
            check_vmap(call, mapped, size)


@each(MAPPABLE)
def test_nested_vmaps(op):
    shapes = {(True, True): (2, 3), (True, False): (2,), (False, True): (3,)}
    for call in calls_with_arrays(op, "float32"):
        for outer in call.subsets():
            # Together on every argument, or else crossed, as in an outer product.
            inner = outer if all(outer) else [not flag for flag in outer]
            flags = list(zip(outer, inner, strict=True))
            rows = [
                [3 * i + j if a and b else i if a else j for a, b in flags]
                for i, j in np.ndindex(2, 3)
            ]
            mapped = call
            for level in (inner, outer):
                mapped = jf.vmap(mapped, [0 if flag else None for flag in level])
            with case(call.sample, flags):
                actual = mapped(*(call.batch(i, shapes[pair]) for i, pair in enumerate(flags)))
                call.check(actual, *call.looped(rows, (2, 3)))


@each(STATIC)
def test_vmap_repeats_a_result_that_no_row_affects(op):
    for call in calls(op, some_dtypes(op, "float32")[0]):
        with case(call.sample):
            actual = jf.vmap(call, None, axis_size=2)(*call.rows[0])
            call.check(actual, *call.looped([[0] * call.arity] * 2, (2,)))


def floats_of(call):
    return [i for i, data in enumerate(call.sample.arrays) if data.dtype in FLOATS]


def by_some(call, positions):
    """The call as a function of the arguments at `positions`, with the others fixed."""

    def function(*given):
        chosen = dict(zip(positions, given, strict=True))
        return call(*(chosen.get(i, x) for i, x in enumerate(call.rows[0])))

    return function


def smooth_calls(op, dtype="float64"):
    found = [
        call
        for call in calls(op, dtype)
        if floats_of(call)
        and (y := call(*call.rows[0])).dtype.name in FLOATS
        and jf.isfinite(y).all()
    ]
    assert found
    return found


def random_like(rng, x):
    return jf.array(rng.uniform(-1, 1, x.shape)).astype(x.dtype)


def dot(xs, ys):
    return sum(np.vdot(to_numpy(x), to_numpy(y)) for x, y in zip(xs, ys, strict=True))


differentiable = each([op for op in OPS if op.differentiable])


@differentiable
def test_jvp_is_the_transpose_of_vjp(op):
    rng, layouts = seeded(op.name), itertools.cycle(LAYOUTS)
    for call in smooth_calls(op):
        floats = floats_of(call)
        for positions in {tuple(floats), *((i,) for i in floats)}:
            function = by_some(call, positions)
            primals = [call.rows[0][i] for i in positions]
            directions = [
                Data.of(rng.uniform(-1, 1, x.shape), "float64").laid_out(next(layouts)).jiffy()
                for x in primals
            ]
            with case(call.sample, positions):
                value, tangent = jf.jvp(function, primals, directions)
                assert_same_bits(value, function(*primals))
                assert (tangent.shape, tangent.dtype) == (value.shape, value.dtype)
                weights = random_like(rng, value)
                pulled = jf.vjp(function, *primals)[1](weights)
                expected = pytest.approx(dot(pulled, directions), rel=1e-10, abs=1e-10)
                assert dot([weights], [tangent]) == expected


@differentiable
def test_jvp_keeps_a_narrow_dtype(op):
    for call in smooth_calls(op, "float32") + smooth_calls(op, "float16"):
        primals = [call.rows[0][i] for i in floats_of(call)]
        with case(call.sample):
            value, tangent = jf.jvp(by_some(call, floats_of(call)), primals, primals)
            assert_same_bits(value, call(*call.rows[0]))
            assert (tangent.shape, tangent.dtype) == (value.shape, value.dtype)


@each([op for op in MAPPABLE if not op.differentiable and "float64" in op.dtypes])
def test_the_other_ops_have_no_tangent(op):
    for call in calls(op, "float64"):
        with case(call.sample):
            value, tangent = jf.jvp(call, call.rows[0], call.rows[1])
            assert_same_bits(value, call(*call.rows[0]))
            assert tangent.shape == value.shape
            assert not tangent.any()


@differentiable
def test_derivatives_commute_with_vmap(op):
    for call in smooth_calls(op):
        floats = floats_of(call)
        function = by_some(call, floats)

        def derivatives(f, *primals):
            value, pull = jf.vjp(f, *primals)
            return *pull(jf.cos(value)), jf.jvp(f, primals, [jf.sin(x) for x in primals])[1]

        batches = [call.batch(i, (2,)) for i in floats]
        with case(call.sample):
            rows = [derivatives(function, *(call.rows[row][i] for i in floats)) for row in (0, 1)]
            inside = jf.vmap(functools.partial(derivatives, function))(*batches)
            outside = derivatives(jf.vmap(function), *batches)
            for a, b, *expected in zip(inside, outside, *rows, strict=True):
                expected = np.stack([to_numpy(row) for row in expected])
                for actual in (a, b):
                    assert_matches(actual, expected, ulps=2**14, scale=1, signed_zeros=False)


def check_replays(function, rows):
    compiled, runs = counted(function)
    # Compared at the end, since a later call must not change an earlier result.
    results = [compiled(*row) for row in rows]
    assert len(runs) == CALLS_BEFORE_REPLAY < len(rows), compiled.explain()
    for result, row in zip(results, rows, strict=True):
        jf.tree.map(assert_same_bits, result, function(*row))


@each(STATIC)
def test_compile_gives_the_bits_of_eager(op):
    for dtype in some_dtypes(op, "float32", "int32", "float16"):
        for call in calls(op, dtype):
            with case(call.sample):
                check_replays(call, call.rows)


@each(MAPPABLE)
def test_compile_on_views_and_between_other_ops(op):
    layouts = itertools.cycle(LAYOUTS)
    for call in calls_with_arrays(op, "float64"):
        chosen = next(layouts), next(layouts), next(layouts)

        # The neighbours invite fusion.
        def between(*arrays, call=call):
            y = call(*(jf.maximum(x, x) for x in arrays))
            return jf.where(y > 0, y, y * y), call(*arrays)

        rows = [[x.jiffy() for x in version.laid_out(*chosen).arrays] for version in call.versions]
        with case(call.sample, chosen):
            check_replays(between, rows[:5])


@differentiable
def test_compiled_derivatives_give_the_bits_of_eager(op):
    for call in smooth_calls(op, "float32"):
        floats = floats_of(call)
        function = by_some(call, floats)

        def derivatives(*primals, function=function):
            value, pull = jf.vjp(function, *primals)
            return pull(value), jf.jvp(function, primals, primals)

        with case(call.sample):
            check_replays(derivatives, [[row[i] for i in floats] for row in call.rows[:5]])


def assigned_through_mask(x):
    y = x.copy()
    y[x > 0] = x[x > 0] * 2
    return y


data_dependent = pytest.mark.parametrize(
    "function",
    [lambda x: jf.nonzero(x > 0)[0], lambda x: x[x > 0], assigned_through_mask],
    ids=["nonzero", "mask", "assignment"],
)


@data_dependent
def test_vmap_refuses_a_shape_that_depends_on_the_row(function):
    rows = jf.array([[1.0, -2, 3], [4, 5, -6]])
    with pytest.raises(jf.TransformError, match="vmap"):
        jf.vmap(function)(rows)
    shared = jf.vmap(lambda x: x[0] * function(rows[0]))(rows)
    assert_same_bits(shared, rows[:, :1] * function(rows[0]))


@may_stay_eager
@data_dependent
def test_compile_stays_eager_when_a_shape_depends_on_the_data(function):
    compiled, runs = counted(function)
    # The recordings agree on the count, and only later calls differ.
    rows = jf.array([[1.0, -2, 3]] * 4 + [[-1, 2, 3], [1, 2, 3], [-1, -2, -3]])
    for row in rows:
        assert_same_bits(compiled(row), function(row))
    assert len(runs) == len(rows)
