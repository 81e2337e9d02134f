"""The segment ops and the recurrent layers, on the test devices.

Each must give the CPU's bits. Offsets stay on the host, and go to the device as they are needed.
"""

import numpy as np
import pytest
from devices import DEVICES, counts, to
from op_table.data import assert_same_bits

import jiffy as jf
from jiffy import nn

LENGTHS = jf.array([3, 0, 1, 7, 2])
TOTAL = int(LENGTHS.sum())

on_each_device = pytest.mark.parametrize("device", DEVICES)


def floats(*shape, seed=0):
    return jf.array(np.random.default_rng(seed).normal(size=shape), dtype=jf.float32)


def ragged(values):
    return jf.Ragged.from_lengths(values, LENGTHS)


def check(function, arguments, device):
    expected = jf.tree.leaves(function(*arguments))
    actual = jf.tree.leaves(function(*to(device, arguments)))
    assert expected
    for got, wanted in zip(actual, expected, strict=True):
        assert got.device == device
        assert_same_bits(to("cpu", got), wanted)


def loss_of(function):
    return lambda x: sum((y * y).sum() for y in jf.tree.leaves(function(x)))


def with_derivatives(function):
    """The value, the gradient, and both of theirs in forward mode."""
    both = jf.value_and_grad(loss_of(function))
    return lambda x: (function(x), both(x), jf.jvp(both, (x,), (x,)))


def attend(row):
    return jf.softmax(row @ row.sum(0)) @ row


def running_product(row):
    return jf.scan(lambda carry, x: (carry * x, carry + x), row.sum(0), row)


SEGMENT_OPS = {
    "sum": lambda x: ragged(x).sum(1),
    "cumsum": lambda x: jf.cumsum(ragged(x), 1).values,
    "softmax": lambda x: jf.softmax(ragged(x), 1).values,
    "max": lambda x: ragged(x).max((0, 1)),
    "flip": lambda x: jf.flip(ragged(x), 1).values,
    "broadcast": lambda x: (ragged(x) * x[: len(LENGTHS), None]).values,
    "products": lambda x: jf.vmap(attend)(ragged(x)),
    "permute": lambda x: jf.vmap(running_product, out_axes=(0, jf.RAGGED))(ragged(x))[1].values,
}


@on_each_device
@pytest.mark.parametrize("name", SEGMENT_OPS)
def test_segment_ops(name, device):
    check(with_derivatives(SEGMENT_OPS[name]), [floats(TOTAL, 3)], device)


@pytest.mark.parametrize("name", SEGMENT_OPS)
def test_a_gradient_in_segments_reads_nothing_back(name):
    x = to("sealed", floats(TOTAL, 3))
    before = counts().downloads
    jf.grad(loss_of(SEGMENT_OPS[name]))(x)
    assert counts().downloads == before


@on_each_device
@pytest.mark.parametrize("name", ["sum", "cumsum", "flip"])
def test_segment_ops_under_vmap(name, device):
    check(jf.vmap(SEGMENT_OPS[name]), [floats(2, TOTAL, 3)], device)


def on_rows(layer, x):
    outputs, state = layer(ragged(x))
    return outputs.values, state


def layer_of(kind, **options):
    return kind(3, 4, 2, bidirectional=True, rng=jf.random.default_rng(0), **options)


@on_each_device
@pytest.mark.parametrize("kind", [nn.RNN, nn.GRU, nn.LSTM])
def test_a_recurrent_layer_on_ragged_rows(kind, device):
    function = with_derivatives(lambda pair: on_rows(*pair))
    check(function, [(layer_of(kind), floats(TOTAL, 3))], device)


@on_each_device
def test_a_dense_layer_without_bias_under_vmap(device):
    def gradients(layer, batches):
        return jf.grad(loss_of(lambda layer: jf.vmap(layer)(batches)))(layer)

    check(gradients, [layer_of(nn.LSTM, bias=False), floats(2, 3, 5, 3)], device)


def test_the_gradient_of_a_layer_reads_nothing_back():
    layer, x = to("sealed", (layer_of(nn.LSTM), floats(TOTAL, 3)))
    before = counts().downloads
    jf.grad(loss_of(lambda layer: on_rows(layer, x)))(layer)
    assert counts().downloads == before
