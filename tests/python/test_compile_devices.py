"""Compiled functions on the test devices, against the plain ones on the CPU, bit for bit."""

import contextlib
import copy
import gc

import numpy as np
import pytest
from compiled_calls import counted, explanation
from devices import DEVICES, counts, to
from op_table.data import assert_same_bits, case
from op_table.ops import OPS

import jiffy as jf

pytestmark = pytest.mark.usefixtures("compiling", "quiet_numpy")

RECORDED_CALLS = 3
CALLS = 5

STATIC = [op for op in OPS if op.static and op.samples(op.dtypes[-1])[-1].arrays]

on_each_device = pytest.mark.parametrize("device", DEVICES)


@contextlib.contextmanager
def counting():
    """Gives an object that ends up with what the devices did meanwhile."""
    done = copy.copy(counts())
    yield done
    for name, _ in done._fields_:
        setattr(done, name, getattr(counts(), name) - getattr(done, name))


def check_replays(function, rows, device, plain=None, downloads=0):
    """`rows` makes the arguments of each call. Returns what `explain` says."""
    compiled, runs = counted(function)
    seen = []
    for call in range(CALLS):
        arguments = to(device, rows(call))
        with counting() as done:
            seen.append((compiled(*arguments), arguments))
        if call >= RECORDED_CALLS:
            assert done.plans == 0
            assert device == "bare" or done.downloads == downloads
    assert len(runs) == RECORDED_CALLS, explanation(compiled)
    # Compared at the end, since a later call must not change an earlier result.
    for call, actual in enumerate(seen):
        arguments = rows(call)
        jf.tree.map(
            assert_same_bits, to("cpu", actual), ((plain or function)(*arguments), arguments)
        )
    devices = [[x.device for x in jf.tree.leaves(results)] for results, _ in seen]
    assert devices == devices[:1] * CALLS
    return explanation(compiled)


@pytest.mark.parametrize("op", STATIC, ids=str)
@on_each_device
def test_static_ops(op, device):
    dtype = "float32" if "float32" in op.dtypes else op.dtypes[-1]
    for versions in zip(*(op.samples(dtype, row) for row in range(CALLS)), strict=True):
        sample = versions[0]
        if not sample.arrays:
            continue
        with case(sample):
            check_replays(
                lambda *arrays, sample=sample: sample.call(op.packed, arrays),
                lambda call, versions=versions: [x.jiffy().copy() for x in versions[call].arrays],
                device,
            )


def matrices(call):
    rng = np.random.default_rng(call)
    return [jf.array(rng.normal(size=(8, 16)), jf.float32) for _ in range(2)]


def softmax(x, y):
    weights = jf.exp(x * 0.5 + y - x.max(axis=1, keepdims=True))
    return weights / weights.sum(axis=1, keepdims=True)


def writes(x, y):
    old = x.copy()
    x += y * 2
    x[1:] -= x[:-1]
    total = jf.zeros_like(y)
    total[::2] = old[1::2]
    return total, x


def views(x, y):
    product = x.T[::-1] * y.T
    return product[2:, 1], product.T, y[3], x[:0] + 1


def constants(x, y):
    return x + jf.exp(jf.ones_like(y) * 2), jf.full_like(x, 3)


def gradients(x, y):
    return jf.value_and_grad(lambda w: (jf.tanh(w @ y.T)[1:] ** 2).mean())(x)


@pytest.mark.parametrize("function", [softmax, writes, views, constants, gradients])
@on_each_device
def test_programs(function, device):
    check_replays(function, matrices, device)


def test_only_a_back_end_that_implements_groups_is_given_them():
    assert "8 ops in 1 steps" in check_replays(lambda *x: -softmax(*x), matrices, "sealed")
    assert "8 ops in 8 steps" in check_replays(lambda *x: -softmax(*x), matrices, "bare")


@on_each_device
def test_captured_arrays_are_read_and_updated(device):
    def accumulating(total):
        def function(x, y):
            total[...] += x * y
            return total * 2

        return function

    here, there = jf.ones((8, 16)), to(device, jf.ones((8, 16)))
    check_replays(accumulating(there), matrices, device, accumulating(here))
    assert_same_bits(to("cpu", there), here)


@on_each_device
def test_a_host_scalar_is_read_at_each_replay(device):
    scale = jf.ones(())
    compiled, runs = counted(lambda x, shift: jf.tanh(x * (scale + 1) + shift))
    for call in range(CALLS):
        scale[...] = call
        x, shift = matrices(call)[0], jf.asarray(call / 2, jf.float32)
        actual = compiled(to(device, x), shift)
        assert_same_bits(to("cpu", actual), jf.tanh(x * (scale + 1) + shift))
    assert len(runs) == RECORDED_CALLS


@on_each_device
def test_transfers_are_replayed(device):
    move = jf._core._to_device

    def there_and_back(x, y):
        on_host = jf.exp(move(x * y, "cpu")) + 1
        return move(on_host.T, device) * move(jf.arange(8.0), device), on_host

    def plain(x, y):
        on_host = jf.exp(x * y) + 1
        return on_host.T * jf.arange(8.0), on_host

    text = check_replays(there_and_back, matrices, device, plain, downloads=1)
    assert text.count("transfer") == 2  # The constant is on the device already.


def test_each_device_has_its_own_signature():
    compiled, runs = counted(softmax)
    for call in range(CALLS):
        for device in ["cpu", *DEVICES]:
            actual = compiled(*to(device, matrices(call)))
            assert actual.device == device
            assert_same_bits(to("cpu", actual), softmax(*matrices(call)))
    assert len(runs) == 3 * RECORDED_CALLS


@on_each_device
def test_a_replay_that_fails_raises_as_the_function_does(device):
    compiled = jf.compile(lambda x, n: (x + 1) ** n)
    for _ in range(CALLS):
        compiled(*to(device, [jf.arange(3), jf.arange(3)]))
    with pytest.raises(ValueError, match="negative"):
        compiled(*to(device, [jf.arange(3), jf.arange(3) - 1]))


def test_a_function_gives_its_memory_back():
    gc.collect()
    with counting() as done:
        check_replays(lambda x, y: (constants(x, y), gradients(x, y)), matrices, "sealed")
        gc.collect()
    assert done.bytes_in_use == 0
