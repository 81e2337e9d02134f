"""Every differentiable op in the table against central finite differences, to second order."""

import itertools

import numpy as np
import pytest
from op_table.data import LAYOUTS, Data, assert_matches, case, draw, seeded, to_jiffy, to_numpy
from op_table.dtypes import EPSILON, FLOATS, HALVES
from op_table.entry import Sample
from op_table.ops import ELEMENTWISE, OPS

import jiffy as jf

pytestmark = pytest.mark.usefixtures("quiet_numpy")

STEP = 1e-6

differentiable = pytest.mark.parametrize("op", [op for op in OPS if op.differentiable], ids=str)
binary = pytest.mark.parametrize(
    "op", [op for op in ELEMENTWISE if op.differentiable and op.arity == 2], ids=str
)


class Problem:
    """A call as a function of the bases of its float arrays, so that it includes their views."""

    def __init__(self, op, sample):
        self.op, self.sample = op, sample
        self.inputs = [data for data in sample.arrays if data.dtype in FLOATS]
        self.point = [data.jiffy_base() for data in self.inputs]
        self.result = self.output(self.point)
        self.rng = seeded(op.name, repr(sample))
        # These are exact in every float dtype.
        self.weights = jf.asarray(draw(self.rng, "bfloat16", self.result.shape, (0.5, 2)).values)

    def has_gradient(self):
        finite = jf.isfinite(self.result).all()
        return self.inputs and self.result.dtype.name in FLOATS and finite

    def output(self, bases):
        views = map(Data.view, self.inputs, bases)
        arrays = [next(views) if x.dtype in FLOATS else x.jiffy() for x in self.sample.arrays]
        return self.sample.call(self.op.packed, arrays)

    def loss(self, bases):
        # Not linear, so that the second order also differentiates each rule by its cotangent.
        y = self.output(bases) * self.weights
        return (y + jf.sqrt(1 + y * y) / 2).sum()

    def direction(self):
        return [jf.asarray(self.rng.uniform(-1, 1, x.shape)) for x in self.point]

    def moved(self, direction, distance):
        return [x + distance * v for x, v in zip(self.point, direction, strict=True)]

    def pulled_back(self):
        result, pull = jf.vjp(self.output, self.point)
        return pull(self.weights.astype(result.dtype))[0]


def problems(op, samples):
    found = [problem for sample in samples if (problem := Problem(op, sample)).has_gradient()]
    assert found
    return found


def in_two_layouts(op):
    samples = op.samples("float64")
    views = itertools.cycle(LAYOUTS[1:])
    return problems(op, samples + [sample.laid_out(next(views), next(views)) for sample in samples])


def dot(xs, ys):
    return sum((x * y).sum() for x, y in zip(xs, ys, strict=True))


def check_first_order(problem):
    value, gradients = jf.value_and_grad(problem.loss)(problem.point)
    assert value.item() == problem.loss(problem.point).item()
    tolerance = 1e-6 + 1e-8 * abs(value.item())  # The difference of two losses cancels.
    for x, data, gradient in zip(problem.point, problem.inputs, gradients, strict=True):
        assert (gradient.dtype, gradient.shape) == (x.dtype, x.shape)
        elements, slopes = np.asarray(x).reshape(-1), np.zeros(x.size)
        # An element that the view leaves out has slope 0.
        for i in np.unique(data.view(np.arange(x.size).reshape(x.shape))):
            centre = elements[i]
            for step in (STEP, -STEP):
                elements[i] = centre + step
                slopes[i] += problem.loss(problem.point).item() / (2 * step)
            elements[i] = centre
        np.testing.assert_allclose(to_numpy(gradient).ravel(), slopes, 1e-6, tolerance, False)


def check_second_order(problem):
    gradient, direction = jf.grad(problem.loss), problem.direction()
    products = jf.grad(lambda bases: dot(gradient(bases), direction))(problem.point)
    ahead, behind = (gradient(problem.moved(direction, step)) for step in (STEP, -STEP))
    for product, a, b in zip(products, ahead, behind, strict=True):
        assert (product.dtype, product.shape) == (a.dtype, a.shape)
        a, b = to_numpy(a), to_numpy(b)
        tolerance = 1e-6 + 1e-8 * np.abs(a).max(initial=0)
        np.testing.assert_allclose(to_numpy(product), (a - b) / (2 * STEP), 1e-5, tolerance, False)


def check_against_float64(problem):
    """Each gradient has its input's dtype and shape, and the float64 gradient's values."""
    sample = problem.sample
    widened = [
        Data.of(data.values, "float64") if data.dtype in FLOATS else data for data in sample.arrays
    ]
    wide = Problem(problem.op, sample.call(Sample, widened))
    wide.weights = problem.weights
    coarsest = max(EPSILON[x.dtype.name] for x in [*problem.point, problem.result])
    for data, actual, expected in zip(
        problem.inputs, problem.pulled_back(), wide.pulled_back(), strict=True
    ):
        expected = to_numpy(expected)
        assert_matches(
            actual,
            expected,
            data.dtype,
            ulps=8 * coarsest / EPSILON[data.dtype],
            scale=np.abs(expected).max(initial=1),
            signed_zeros=False,
        )


def check_all(check, found):
    for problem in found:
        with case(problem.sample):
            check(problem)


@differentiable
def test_first_order(op):
    check_all(check_first_order, in_two_layouts(op))


@differentiable
def test_second_order(op):
    check_all(check_second_order, in_two_layouts(op))


@differentiable
def test_narrower_floats(op):
    samples = [sample for dtype in FLOATS[:-1] for sample in op.samples(dtype)]
    check_all(check_against_float64, problems(op, samples))


@binary
def test_mixed_dtypes(op):
    make = op.maker(None)
    pairs = itertools.permutations([*FLOATS, "int32", "bool"], 2)
    samples = [op.operands(make, [(2, 3), (3,)], pair) for pair in pairs]
    check_all(check_against_float64, problems(op, samples))


@binary
def test_a_scalar_on_either_side(op):
    x, y = op.operands(op.maker("float64"), [(5,), (5,)]).arrays
    samples = [Sample(x, scalar) for scalar in (2, 1, 0.5, -1, 3, 1.7)]
    found = problems(op, [*samples, Sample(2, y), Sample(0.3, y)])
    check_all(check_first_order, found)
    check_all(check_second_order, found)


@binary
def test_one_array_as_both_operands(op):
    x = op.maker("float64")((5,), (0.5, 2)).jiffy()
    apart = jf.grad(lambda a, b: op.function(a, b).sum(), argnums=(0, 1))(x, x)
    together = jf.grad(lambda a: op.function(a, a).sum())(x)
    assert_matches(together, to_numpy(apart[0] + apart[1]), ulps=4, scale=1, signed_zeros=False)


@pytest.mark.parametrize(
    "function",
    [jf.matmul, lambda *xs: jf.concat(xs), lambda x, y: jf.where(jf.eye(3), x, y)],
    ids=["matmul", "concat", "where"],
)
def test_mixed_dtypes_in_other_ops(function):
    values = np.arange(9.0).reshape(3, 3)
    gradient = jf.grad(lambda xs: function(*xs).sum())
    expected = gradient([jf.array(values), jf.array(values)])
    for pair in itertools.permutations(FLOATS, 2):
        actual = gradient([to_jiffy(values, dtype) for dtype in pair])
        for got, wanted, dtype in zip(actual, expected, pair, strict=True):
            assert_matches(got, to_numpy(wanted), dtype)


@pytest.mark.parametrize(
    "op", [op for op in OPS if not op.differentiable and "float64" in op.dtypes], ids=str
)
def test_the_other_ops_are_constants(op):
    def total(bases, sample):
        arrays = iter(bases)
        given = [next(arrays) if x.dtype in FLOATS else x.jiffy() for x in sample.arrays]
        return sample.call(op.packed, given).astype(jf.float64).sum() + sum(x.sum() for x in bases)

    for sample in op.samples("float64"):
        point = [data.jiffy() for data in sample.arrays if data.dtype in FLOATS]
        for x, gradient in zip(point, jf.grad(total)(point, sample), strict=True):
            assert_matches(gradient, np.ones(x.shape))


@pytest.mark.parametrize("dtype", HALVES)
@pytest.mark.parametrize(
    "repeat",
    [
        lambda x: x[[0] * 4096],
        lambda x: jf.take_along_axis(x, jf.zeros(4096, jf.int64), 0),
        lambda x: jf.broadcast_to(x, 4096),
        lambda x: x * jf.ones(4096, x.dtype),
    ],
    ids=["index", "take_along_axis", "broadcast_to", "multiply"],
)
def test_half_gradients_accumulate_in_float32(repeat, dtype):
    assert_matches(jf.grad(lambda x: repeat(x).sum())(jf.ones(1, dtype)), [4096], dtype)


INF = np.inf

# Points that random samples never hit: kinks, ties, and where a careless rule gives 0 * inf.
EDGES = {
    "abs at 0": (jf.abs, [0, -2], [0, -1]),
    "relu at 0": (jf.relu, [0, 2, -INF], [0, 1, 0]),
    "maximum tie": (lambda x: jf.maximum(x, 1), [0, 1, 2], [0, 0.5, 1]),
    "minimum tie": (lambda x: jf.minimum(1, x), [0, 1, 2], [1, 0.5, 0]),
    "max tie": (jf.max, [3, 1, 3, 3, 3], [0.25, 0, 0.25, 0.25, 0.25]),
    "min tie": (lambda x: x.min(1), [[1, 1], [1, 2]], [[0.5, 0.5], [1, 0]]),
    "prod of two zeros": (jf.prod, [0, 2, 0], [0, 0, 0]),
    "power 0": (lambda x: x**0, [0, 2], [0, 0]),
    "power 3 of a negative": (lambda x: x**3, [0, -2], [0, 12]),
    "powers of 0": (lambda x: 0**x, [1, 2], [0, 0]),
    "sqrt at 0": (jf.sqrt, [0, 4], [INF, 0.25]),
    "saturated sigmoid": (jf.sigmoid, [-1000, 1000, -INF, INF], [0, 0, 0, 0]),
    "saturated tanh": (jf.tanh, [-1000, 1000], [0, 0]),
    "softplus": (lambda x: jf.logaddexp(x, 0), [-1000, 0, 1000, -INF], [0, 0.5, 1, 0]),
    "large logsumexp": (jf.logsumexp, [1000, 1000, -INF], [0.5, 0.5, 0]),
    "masked softmax": (lambda x: jf.softmax(x)[0], [1, -INF, 1], [0.25, 0, -0.25]),
    "constant var": (jf.var, [2, 2], [0, 0]),
    "constant std": (lambda x: jf.std(x) ** 2, [2, 2], [0, 0]),
    "where hides a NaN": (lambda x: jf.where(jf.isnan(x), 0, x), [np.nan, 1], [0, 1]),
}


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("name", EDGES)
def test_gradients_at_the_edges(name, dtype):
    function, point, expected = EDGES[name]
    gradient = jf.grad(lambda x: function(x).sum())(jf.array(point, dtype))
    assert_matches(gradient, np.array(expected, dtype), ulps=2, signed_zeros=False)
