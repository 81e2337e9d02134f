"""Every op in the table on a second device, against the CPU, bit for bit.

The host cannot read that device's memory, so code that goes round the back end ends the process.
"""

import itertools

import pytest
from devices import DEVICES, counts, to
from op_table.data import LAYOUTS, assert_same_bits, case
from op_table.dtypes import FLOATS
from op_table.ops import OPS

import jiffy as jf

pytestmark = pytest.mark.usefixtures("quiet_numpy")

WITH_ARRAYS = [op for op in OPS if any(sample.arrays for sample in op.samples(op.dtypes[-1]))]
STATIC = [op for op in WITH_ARRAYS if op.static]


def each(ops):
    assert ops
    return pytest.mark.parametrize("op", ops, ids=str)


def samples(op, *wanted):
    """In all the layouts by turns."""
    layouts = itertools.cycle(LAYOUTS)
    for dtype in [dtype for dtype in wanted if dtype in op.dtypes] or op.dtypes[-1:]:
        for sample in op.samples(dtype):
            if sample.arrays:
                yield sample.laid_out(next(layouts))


def arrays_on(device, sample):
    """The views are taken on the device, since a transfer would make them contiguous."""
    return [data.view(to(device, data.jiffy_base())) for data in sample.arrays]


def check(function, sample, device="sealed"):
    with case(sample):
        expected = jf.tree.leaves(function(*arrays_on("cpu", sample)))
        actual = jf.tree.leaves(function(*arrays_on(device, sample)))
        for got, wanted in zip(actual, expected, strict=True):
            assert got.device == device
            assert_same_bits(to("cpu", got), wanted)


def packed(op, sample):
    return lambda *arrays: sample.call(op.packed, arrays)


@each(WITH_ARRAYS)
@pytest.mark.parametrize("device", DEVICES)
def test_values(op, device):
    for sample in samples(op, "bool", "int32", "float16", "float32", "float64"):
        check(lambda *arrays, sample=sample: sample.call(op.function, arrays), sample, device)


def derivatives(function, sample):
    """A function of the sample's arrays that gives derivatives of both modes, to second order."""
    floats = [i for i, data in enumerate(sample.arrays) if data.dtype in FLOATS]

    def of_all(*arrays):
        def loss(point):
            given = dict(zip(floats, point, strict=True))
            y = function(*(given.get(i, x) for i, x in enumerate(arrays)))
            return (y * y).sum().astype(jf.float64)

        point = [arrays[i] for i in floats]
        return jf.jvp(jf.value_and_grad(loss), (point,), (point,))

    return of_all


@each([op for op in WITH_ARRAYS if op.differentiable])
def test_derivatives(op):
    found = [s for s in samples(op, "float64") if any(x.dtype in FLOATS for x in s.arrays)]
    assert found
    for sample in found:
        check(derivatives(packed(op, sample), sample), sample)


@each(STATIC)
def test_vmap(op):
    for sample in samples(op, "float32"):
        mapped = jf.vmap(packed(op, sample))
        check(lambda *arrays, mapped=mapped: mapped(*(jf.stack([x, x]) for x in arrays)), sample)


@each(STATIC)
def test_a_static_op_reads_nothing_back(op):
    for sample in samples(op, "float32"):
        arrays = arrays_on("sealed", sample)
        before = counts().downloads
        sample.call(op.function, arrays)
        assert counts().downloads == before, sample
