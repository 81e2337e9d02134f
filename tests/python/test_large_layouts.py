"""Copies and elementwise ops on arrays large enough for tiles, buffers and threads."""

import itertools

import numpy as np
import pytest
from random_layouts import random_shape, random_view

import jiffy as jf

DTYPES = ["uint8", "float16", "float32", "float64", "int32", "int64", "complex128"]


@pytest.mark.parametrize("seed", range(6))
def test_copies_and_casts(seed):
    rng = np.random.default_rng(seed)
    for _ in range(60):
        shape = random_shape(rng)
        first = rng.choice(DTYPES[:-1]) if rng.random() < 0.9 else DTYPES[-1]
        second = first if rng.random() < 0.5 or first == DTYPES[-1] else rng.choice(DTYPES)
        source, target = random_view(rng, shape, first, True), random_view(rng, shape, second)
        jf.asarray(target)[...] = jf.asarray(source)
        assert np.array_equal(target, np.broadcast_to(source, shape)), (shape, first, second)


@pytest.mark.parametrize("seed", range(8))
def test_elementwise_ops(seed):
    rng = np.random.default_rng(seed)
    for _ in range(40):
        shape = random_shape(rng)
        dtype = rng.choice(DTYPES)
        x = random_view(rng, shape, dtype, True)
        y = random_view(rng, shape, dtype if rng.random() < 0.7 else "uint8", True)
        mask = random_view(rng, shape, "bool", True)
        a, b = jf.asarray(x), jf.asarray(y)
        assert np.array_equal(a * b, x * y), shape
        assert np.array_equal(a == b, x == y), shape
        assert np.array_equal(jf.where(jf.asarray(mask), a, b), np.where(mask, x, y)), shape
        out = random_view(rng, shape, dtype)
        expected = out + y
        jf.add(jf.asarray(out), b, out=jf.asarray(out))
        assert np.array_equal(out, expected), shape


@pytest.mark.parametrize("widths", [(1, 1), (3, 0, 2), (128, 127), (5000, 1)])
@pytest.mark.parametrize("dtypes", [["float32"], ["float16", "float32"]])
def test_joining_side_by_side(widths, dtypes):
    rng = np.random.default_rng(0)
    rows = 90_001 // sum(widths)
    parts = [rng.random((2, rows, n)).astype(d) for n, d in zip(widths, itertools.cycle(dtypes))]
    assert np.array_equal(jf.concat([jf.asarray(x) for x in parts], 2), np.concatenate(parts, 2))


@pytest.mark.usefixtures("quiet_numpy")
@pytest.mark.parametrize("wide", ["float32", "float64"])
def test_narrowing_rounds_once_at_every_tie(wide):
    halves = np.arange(0x7C01, dtype=np.uint16).view(np.float16).astype(wide)
    ties = (halves[:-1] + np.minimum(halves[1:], 65536)) / 2
    values = np.concatenate([ties, np.nextafter(ties, 0), -np.nextafter(ties, np.inf), [np.nan]])
    values = values.astype(wide)
    for step in (1, -1, 3):
        narrowed = np.asarray(jf.asarray(values)[::step].astype(jf.float16))
        assert np.array_equal(narrowed, values[::step].astype(np.float16), equal_nan=True)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("outlier", [2**31, -(2**31), -(2**31) - 256, 2**40 + 2**20])
def test_a_wide_integer_among_narrow_ones_converts_exactly(dtype, outlier):
    whole = np.arange(-300, 300)
    whole[200] = outlier
    assert np.array_equal(jf.asarray(whole).astype(dtype), whole)
    assert np.array_equal(jf.asarray(whole.astype(dtype)).astype(jf.int64), whole)
