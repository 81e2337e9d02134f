"""A Ragged whose values are on a second device, against the CPU, bit for bit."""

import pytest
from devices import DEVICES, counts, to
from op_table.data import assert_same_bits
from ragged_samples import dense, ragged

import jiffy as jf

LENGTHS = [3, 0, 5, 1]

# Of x (4, None, 3) and w (3, 3). These read nothing back.
STATIC = [
    "jf.tanh(x @ w) - x.sum(1, keepdims=True)",
    "x.max(1, initial=0) + x.prod(1) + x.sum()",
    "x[::2].std(1) + x[::2].mean((0, 1)) + x[::2].argmax(1)",
    "x.sum(1) * x.lengths[:, None]",
    "jf.softmax(x, 1) + jf.flip(x.cumsum(1), 1) + x.cumprod(1)",
    "jf.concat([x[:, 1:], x[:, ::-2]], 1)",
    "x[[3, 0]].last() + x[[0, 2], [1, -1]]",
    "x.to_padded(-1)",
    "jf.diff(x[::2], axis=1)",
    "jf.diff(x[:0], axis=1)",
]
READING = [
    "x[x[..., 0] > 0]",
    "w[x.argmax(-1)]",
    "jf.Ragged.from_padded(x.to_padded()[:, ::-1], x.lengths)",
]
# The same, where x is a row.
OF_ROWS = [
    "jf.softmax(x @ w[0]) @ x",
    "x / x.shape[0] + jf.tile(w, (2, 1))[: x.shape[0]]",
    "x[(x[:, 0] > 9).astype(jf.int64)]",
    "recur(x, w, x.sum(0))",
    "x.T @ x",
    "x * len(x)",
]


def recur(x, w, own):
    return jf.scan(lambda h, t: (jf.tanh(t + h @ w) * own, h), own, x)[1]


def arguments_on(device):
    x = ragged(LENGTHS, 3)
    return x.with_values(to(device, x.values)), to(device, dense(3, 3))


def values_of(x):
    return x.values if isinstance(x, jf.Ragged) else x


def check(function, device):
    def loss(x, w):
        y = values_of(function(x, w))
        return jf.sin(y).sum(), y

    def results(device):
        (_, y), (by_x, by_w) = jf.value_and_grad(loss, (0, 1), has_aux=True)(*arguments_on(device))
        return y, by_x.values, by_w

    for got, wanted in zip(results(device), results("cpu"), strict=True):
        assert got.device == device
        assert_same_bits(to("cpu", got), wanted)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("source", STATIC + READING)
def test_a_whole_ragged(source, device):
    check(eval(f"lambda x, w: {source}"), device)


@pytest.mark.parametrize("source", OF_ROWS)
def test_rows(source):
    mapped = jf.vmap(eval(f"lambda x, w: {source}"), (0, None), jf.RAGGED)
    check(mapped, "sealed")


def test_mask():
    totals = jf.vmap(jf.mask(lambda x, w: (x @ w).sum(0)), (0, 0, None))
    check(lambda x, w: totals(x.to_padded(), x.lengths, w), "sealed")


@pytest.mark.parametrize("source", STATIC)
def test_offsets_are_known_without_asking_the_device(source):
    x, w = arguments_on("sealed")
    before = counts().downloads
    eval(source, {"jf": jf, "x": x, "w": w})
    assert counts().downloads == before
    assert (x.device, x.offsets.device) == ("sealed", "cpu")
