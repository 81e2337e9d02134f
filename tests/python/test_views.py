"""Which results share memory with their source, and what a write through them does."""

import copy
import gc
import math

import numpy as np
import pytest
from op_table.data import LAYOUTS, Data, assert_matches, case, seeded
from op_table.subjects.basics import OPS, VIEWS

import jiffy as jf
from jiffy import _core


def shares(x, y):
    return np.shares_memory(np.asarray(x), np.asarray(y))


def steps(x):
    """The strides that matter: an axis of length 1 never takes a step."""
    return [stride for stride, extent in zip(x.strides, x.shape, strict=True) if extent > 1]


def assert_same_view(actual, source, expected, numpy_source):
    assert_matches(actual, expected)
    is_view = np.shares_memory(expected, numpy_source)
    assert shares(actual, source) == is_view
    if is_view:
        assert steps(actual) == steps(expected)
        assert np.asarray(actual).flags.writeable == expected.flags.writeable
    return is_view


def random_shape(rng, size):
    shape = [1] * rng.integers(1, 5)
    for factor in (2, 3, 5):
        while size % factor == 0:
            shape[rng.integers(len(shape))] *= factor
            size //= factor
    shape[-1] *= size
    return tuple(shape)


def random_step(rng, shape):
    """A function from a library and an array of this shape to a view or a copy."""
    order = tuple(rng.permutation(len(shape)).tolist())
    axis = int(rng.integers(len(shape)))
    cut = slice(int(rng.integers((shape[axis] + 1) // 2)), None, int(rng.choice([1, 2, -1])))
    new_shape = random_shape(rng, math.prod(shape))
    options = [
        lambda xp, x: xp.transpose(x, order),
        lambda xp, x: x[(*[slice(None)] * axis, cut)],
        lambda xp, x: xp.flip(x, axis),
        lambda xp, x: xp.expand_dims(x, axis),
        lambda xp, x: xp.broadcast_to(x, (2, *shape)),
        lambda xp, x: xp.ravel(x),
        lambda xp, x: xp.reshape(x, new_shape),
        lambda xp, x: x.reshape(-1, *new_shape[1:]),
    ]
    return options[rng.integers(len(options))]


def random_chains(rng, count):
    """Yields the bases, the arrays before a step and those after it, as (Jiffy, NumPy) pairs."""
    for _ in range(count):
        values = np.arange(120, dtype=np.int32).reshape(random_shape(rng, 120))
        bases = before = jf.array(values), values
        for _ in range(5):
            step = random_step(rng, before[1].shape)
            after = step(jf, before[0]), step(np, before[1])
            yield bases, before, after
            before = after


@pytest.mark.parametrize("op", VIEWS, ids=str)
def test_a_view_op_gives_a_view_when_numpy_does(op):
    views = 0
    for layout in LAYOUTS:
        for sample in op.samples("float32"):
            sample = sample.laid_out(layout)
            x, values = sample.arrays[0].jiffy(), sample.arrays[0].numpy()
            actual, expected = sample.call(op.function, [x]), sample.call(op.reference, [values])
            if values.ndim > 0:  # NumPy may turn a 0-d array into a scalar.
                with case(sample):
                    views += assert_same_view(actual, x, expected, values)
    assert views


@pytest.mark.parametrize(
    "op", [op for op in OPS if op not in VIEWS and op.name != "asarray"], ids=str
)
def test_any_other_op_gives_fresh_writable_memory(op):
    for dtype in {"bool", "int64", "float32"} & set(op.dtypes):
        for sample in op.samples(dtype):
            arrays = [data.jiffy() for data in sample.arrays]
            result = sample.call(op.function, arrays)
            for part in result if isinstance(result, tuple) else [result]:
                with case(sample):
                    if jf.isscalar(part):  # It never changes, unless it serves as a parameter.
                        _core._make_parameters(part)
                    part[...] = 1
                    part[...] = 0
                    for x, data in zip(arrays, sample.arrays, strict=True):
                        assert x is not part
                        assert_matches(x, data.values, data.dtype)


@pytest.mark.parametrize("seed", range(3))
def test_chains_of_views(seed):
    outcomes = set()
    for _, before, after in random_chains(seeded("chains", seed), 300):
        with case(before[1].shape, before[1].strides, after[1].shape):
            outcomes.add(assert_same_view(after[0], before[0], after[1], before[1]))
    assert outcomes == {True, False}


def test_a_write_through_a_chain_reaches_the_base():
    refusals = 0
    for bases, _, (x, values) in random_chains(seeded("writes"), 200):
        if values.flags.writeable:
            x += 1
            values += 1
        else:
            refusals += 1
            with pytest.raises(ValueError, match="read-only"):
                x += 1
        assert_matches(*bases)
    assert refusals


def test_reshape_copies_always_or_never_when_told_to():
    rng = seeded("copy")
    outcomes = set()
    for _, _, (x, values) in random_chains(rng, 200):
        shape = random_shape(rng, values.size)
        assert not shares(jf.reshape(x, shape, copy=True), x)
        is_view = np.shares_memory(values.reshape(shape), values)
        outcomes.add(is_view)
        if is_view:
            assert shares(jf.reshape(x, shape, copy=False), x)
        else:
            with pytest.raises(ValueError, match="copy"):
                jf.reshape(x, shape, copy=False)
    assert outcomes == {True, False}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_methods_and_attributes(layout):
    data = Data.of(np.arange(24).reshape(2, 3, 4), "int16").laid_out(layout)
    x, values = data.jiffy(), data.numpy()
    for name in ("shape", "ndim", "size", "itemsize", "nbytes", "strides"):
        assert getattr(x, name) == getattr(values, name)
    assert (x.tolist(), x.tobytes()) == (values.tolist(), values.tobytes())
    for method in [
        lambda a: a.T,
        lambda a: a.mT,
        lambda a: a.transpose(1, 0, 2),
        lambda a: a.reshape(6, 4),
        lambda a: a.reshape([4, -1]),
        lambda a: a.flatten(),
        lambda a: a.copy(),
        lambda a: a.astype("int16"),
        lambda a: a.astype("int16", copy=False),
        lambda a: a.astype("int32", copy=False),
        copy.copy,
        copy.deepcopy,
    ]:
        assert_same_view(method(x), x, method(values), values)


def test_asarray_of_an_array_copies_only_if_it_must():
    x = jf.arange(6)[::2]
    assert shares(jf.asarray(x), x)
    assert shares(jf.array(x, copy=False), x)
    assert not shares(jf.asarray(x, copy=True), x)
    with pytest.raises(ValueError, match="copy"):
        jf.asarray(x, jf.int8, copy=False)


@pytest.mark.parametrize(
    "write",
    [
        lambda b: b.__setitem__(0, 1),
        lambda b: b.__setitem__([0], 1),
        lambda b: b[0].__setitem__(..., 1),
        lambda b: b.T.__imul__(2),
        lambda b: jf.copyto(b, 1),
        lambda b: jf.exp(b, out=b),
        lambda b: jf.cumsum(b, 0, out=b),
    ],
)
@pytest.mark.parametrize("rows", [1, 2])
def test_a_broadcast_view_is_read_only(write, rows):
    x = jf.full(3, 5.0)
    with pytest.raises(ValueError, match="read-only"):
        write(jf.broadcast_to(x, (rows, 3)))
    assert x.tolist() == [5, 5, 5]


def test_a_broadcast_view_follows_its_source():
    x = jf.zeros(2)
    repeated = jf.broadcast_to(x, (2, 2))
    x[1] = 4
    assert repeated.tolist() == [[0, 4], [0, 4]]


@pytest.mark.parametrize("size", [4, 100_000])
def test_a_view_keeps_its_memory_alive(size):
    view = jf.arange(size)[::-1][:2]
    gc.collect()
    others = [jf.full(size, -1) for _ in range(8)]  # These would reuse a freed buffer.
    assert view.tolist() == [size - 1, size - 2]
    assert not any(shares(view, other) for other in others)


def test_copyto_broadcasts_and_allows_overlap():
    x = jf.arange(6).reshape(2, 3)
    jf.copyto(x, x[0, ::-1])
    assert x.tolist() == [[2, 1, 0], [2, 1, 0]]
    with pytest.raises(ValueError, match=r"\(2,\).*\(2, 3\)"):
        jf.copyto(x, jf.arange(2))
