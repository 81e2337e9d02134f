"""The seam between Jiffy and a back end: transfers, mixed devices, and the detour by the host."""

import copy
import gc
import io
import pickle
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from devices import DEVICES, counts, to

import jiffy as jf

on_each_device = pytest.mark.parametrize("device", DEVICES)


def matrix(device):
    return to(device, jf.arange(12.0).reshape(3, 4))


@pytest.mark.unsanitized
def test_the_host_cannot_read_the_device():
    program = """
import ctypes
from devices import jf, library, to
library().last_allocation.restype = ctypes.c_void_p
x = to("sealed", jf.ones(3))
print("made", flush=True)
ctypes.string_at(library().last_allocation(), 1)
"""
    done = subprocess.run(
        [sys.executable, "-c", program], cwd=Path(__file__).parent, capture_output=True, text=True
    )
    assert (done.stdout, done.returncode) == ("made\n", -signal.SIGSEGV)


def test_only_the_bare_device_goes_by_way_of_the_host():
    for device, calls, downloads in [("sealed", 1, 0), ("bare", 0, 1)]:
        x = matrix(device)
        before = counts().calls, counts().downloads
        y = jf.exp(x)
        assert counts().calls - before[0] == calls
        assert min(counts().downloads - before[1], 1) == downloads
        assert y.device == device


@on_each_device
def test_values_are_read_by_a_transfer(device):
    x, expected = matrix(device).T[::2], np.arange(12.0).reshape(3, 4).T[::2]
    assert x.tolist() == expected.tolist()
    assert x.tobytes() == expected.astype("float32").tobytes()
    assert (x[1, 2].item(), float(x[1, 2]), int(x[1, 2]), bool(x[0, 0])) == (10, 10, 10, False)
    assert copy.deepcopy(x).device == device
    for protocol in (2, 5):
        assert pickle.loads(pickle.dumps(x, protocol)).tolist() == expected.tolist()
    file = io.BytesIO()
    jf.save(file, x)
    assert np.load(io.BytesIO(file.getvalue())).tolist() == expected.tolist()


@pytest.mark.parametrize(
    "lend", [np.asarray, np.from_dlpack, memoryview, jf.Array.__dlpack_device__]
)
def test_its_memory_is_not_lent(lend):
    with pytest.raises((ValueError, BufferError), match="is on sealed"):
        lend(matrix("sealed"))


@pytest.mark.parametrize("other", ["cpu", "bare"])
def test_devices_do_not_mix(other):
    x, y = matrix("sealed"), matrix(other)
    for call in (jf.add, lambda a, b: a @ b.T, jf.copyto, lambda a, b: a.__iadd__(b)):
        for pair in [(x, y), (y, x)]:
            with pytest.raises(ValueError, match=f"on {other}.*on sealed|on sealed.*on {other}"):
                call(*pair)
    assert x.tolist() == y.tolist() == matrix("cpu").tolist()


@on_each_device
def test_a_scalar_on_the_host_is_a_number_anywhere(device):
    x, scale = matrix(device), jf.asarray(2.0)
    assert (x * scale).device == (x * jf.ones(3)[1]).device == device
    assert (x * jf.broadcast_to(jf.ones(3)[1, ...], (3, 4))).tolist() == x.tolist()
    by_x, by_scale = jf.grad(lambda x, scale: (x * scale).sum(), (0, 1))(x, scale)
    assert (by_x.device, by_x.tolist()) == (device, [[2] * 4] * 3)
    assert (by_scale.device, by_scale.item()) == ("cpu", 66)


@on_each_device
def test_transforms_go_through_transfers(device):
    def there_and_back(x):
        return to("cpu", to("bare", jf.square(to(device, x)) * 3))

    x = jf.arange(3.0)
    assert jf.grad(lambda x: there_and_back(x).sum())(x).tolist() == [0, 6, 12]
    assert jf.jvp(there_and_back, (x,), (x,))[1].tolist() == [0, 6, 24]
    assert jf.vmap(there_and_back)(x).tolist() == [0, 3, 12]


def running_sums(x, rows=slice(None)):
    return jf.scan(lambda total, row: (total + row, jf.tanh(total)), x[0], x[rows])


TRANSFORMED = {
    "scan": running_sums,
    "scan of no steps": lambda x: running_sums(x, slice(0)),
    "scan from a number": lambda x: jf.scan(lambda c, y: (c + y, c), 0.0, x[1]),
    "grad of scan": jf.grad(lambda x: running_sums(x)[1].sum()),
    "wide jacobian": jf.jacobian(lambda x: jf.sin(x).sum(1)),
    "tall jacobian": lambda x: jf.jacobian(lambda row: jf.sin(jf.outer(x, row)))(x[0]),
    "jacobian in chunks": lambda x: jf.jacobian(lambda y: jf.tile(y, 30000).sum(1)[:, None] * y)(x),
    "hessian": jf.hessian(lambda x: jf.sin(x).prod()),
}


@on_each_device
@pytest.mark.parametrize("name", TRANSFORMED)
def test_a_transform_makes_its_arrays_on_the_device(name, device):
    actual, expected = (jf.tree.leaves(TRANSFORMED[name](matrix(d))) for d in (device, "cpu"))
    assert [x.device for x in actual] == [device] * len(expected)
    assert [x.tolist() for x in actual] == [x.tolist() for x in expected]


@pytest.mark.parametrize(
    ("part", "runs"),
    [(np.s_[:, :2], 3), (np.s_[::-1, ::-1], 1), (np.s_[::-2, ::3], 4), (np.s_[1:, None], 1)],
)
def test_the_detour_writes_nothing_between_its_elements(part, runs):
    x, expected = matrix("bare"), matrix("cpu")
    before = counts().uploads
    jf.negative(x[part], out=x[part])
    assert counts().uploads - before == runs
    jf.negative(expected[part], out=expected[part])
    assert x.tolist() == expected.tolist()


@on_each_device
def test_writes_through_views_that_overlap(device):
    def program(x):
        x[1:] += x[:-1]
        x[:, ::2] = x[:, ::-2]
        x.T[1] *= 2
        jf.subtract(x[0], x[2], out=x[1, ::-1])
        return x

    assert program(matrix(device)).tolist() == program(matrix("cpu")).tolist()


@on_each_device
def test_a_failed_call_changes_nothing(device):
    x = to(device, jf.arange(4))
    with pytest.raises(ValueError, match="negative"):
        x **= to(device, jf.array([2, 2, 2, -1]))
    assert x.tolist() == [0, 1, 2, 3]


@on_each_device
def test_memory_goes_back_to_the_back_end(device):
    gc.collect()
    before = counts().bytes_in_use
    x = matrix(device)
    row = jf.grad(lambda x: jf.tanh(x).sum())(x)[1]
    del x
    assert counts().bytes_in_use - before == 48
    del row
    assert counts().bytes_in_use == before
