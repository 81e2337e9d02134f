"""Each op of the table in machine code, against its kernel, bit for bit.

Starting LLVM takes longer than compiling an op, so one function holds the samples of several.
"""

import numpy as np
import pytest
from compiled_calls import explanation, is_native
from op_table.data import Data, assert_same_bits, case
from op_table.entry import Elementwise, Sample
from op_table.ops import OPS

import jiffy as jf

pytestmark = pytest.mark.usefixtures("native", "quiet_numpy")

CALLS = 5
GROUP = 6

STATIC = [op for op in OPS if op.static and op.samples(op.dtypes[-1])[-1].arrays]
ELEMENTWISE = [op for op in OPS if isinstance(op, Elementwise)]
INTEGERS = ["int64", "uint8", "int32", "bool", "uint64", "int8", "uint16", "uint32", "int16"]


def groups(ops):
    return [
        pytest.param(ops[i : i + GROUP], id=" ".join(map(str, ops[i : i + GROUP])))
        for i in range(0, len(ops), GROUP)
    ]


def check(cases):
    """Each case is an op, and a sample of it for each call."""

    def plain(given):
        return [
            versions[0].call(op.packed, x) for (op, versions), x in zip(cases, given, strict=True)
        ]

    compiled = jf.compile(plain)
    for call in range(CALLS):
        given = [[x.jiffy() for x in versions[call].arrays] for _, versions in cases]
        for (op, versions), ours, theirs in zip(cases, compiled(given), plain(given), strict=True):
            with case((op, versions[call])):
                assert_same_bits(ours, theirs)
    assert is_native(compiled), explanation(compiled)[:500]


def cases_of(op, dtype):
    if dtype not in op.dtypes:
        return []
    samples = zip(*(op.samples(dtype, call) for call in range(CALLS)), strict=True)
    return [(op, versions) for versions in samples if versions[0].arrays]


@pytest.mark.parametrize("ops", groups(STATIC))
def test_samples(ops):
    integers = INTEGERS[STATIC.index(ops[0]) // GROUP % len(INTEGERS)]
    dtypes = ["float32", "float64", integers]
    check([each for op in ops for dtype in dtypes for each in cases_of(op, dtype)])


def edges_of(dtype):
    if dtype == "bool":
        return np.array([False, True])
    if dtype in INTEGERS:
        info = np.iinfo(dtype)
        small = [0, 1, 2, 3, 7, 8, 31, 32, 63, 64, 100, -1, -2, -7]
        return np.array([info.min, info.max, *(x for x in small if x >= info.min)], dtype)
    info = np.finfo(dtype)
    sizes = [0, info.smallest_subnormal, info.tiny, 1e-9, 0.5, 1, 1.5, 2, 2.5, np.pi, 40, 100, 750]
    sizes = np.array([*sizes, 1e6, 2**31, 2**63, info.max, np.inf], dtype)
    return np.concatenate([sizes, -sizes, np.array([np.nan], dtype)])


@pytest.mark.parametrize("ops", groups(ELEMENTWISE))
def test_edge_values(ops):
    cases = []
    for op in ops:
        for dtype in sorted({"float32", "float64", *INTEGERS[:5]} & set(op.dtypes)):
            edges = edges_of(dtype)
            grids = np.meshgrid(*[edges[:: 1 + 2 * (op.arity > 2)]] * op.arity)
            sample = op.valid(*(Data.of(grid.ravel(), dtype) for grid in grids))
            cases.append((op, [sample] * CALLS))
    check(cases)


def named(name):
    return next(op for op in OPS if op.name == name)


def random_cases(op, shapes, dtype, **options):
    rng = np.random.default_rng(0)

    def array(shape):
        return Data.of(rng.normal(0, 9, shape).astype(dtype), dtype)

    return op, [Sample(*map(array, shapes), **options) for _ in range(CALLS)]


# Each kernel changes its order of adding with the length.
LENGTHS = [2, 3, 5, 7, 8, 9, 15, 16, 17, 31, 33, 64, 70, 129]


@pytest.mark.parametrize("dtype", ["float32", "float64", "int32"])
@pytest.mark.parametrize("name", ["sum", "max", "argmin", "softmax", "logsumexp"])
def test_the_order_of_a_reduction(name, dtype):
    layouts = [((n,), 0) for n in LENGTHS] + [((3, n), 1) for n in LENGTHS[::2]]
    layouts += [((n, 5), 0) for n in LENGTHS[1::2]]
    check([random_cases(named(name), [shape], dtype, axis=axis) for shape, axis in layouts])


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_the_order_of_a_product(dtype):
    rng = np.random.default_rng(0)
    sides = rng.choice([1, 2, 3, 4, 5, 8, 9, 13, 16, 33], (40, 2))
    cases = []
    for (m, n), k in zip(sides, rng.choice(LENGTHS, 40), strict=True):
        op, versions = random_cases(named("matmul"), [(m, k), (k, n)], dtype)
        layouts = rng.choice(["contiguous", "transposed"], 2)
        cases.append((op, [sample.laid_out(*layouts) for sample in versions]))
    check(cases)
