"""Long runs leave memory flat, and nothing keeps an array longer than it must."""

import gc
import sys
import textwrap
import weakref

import numpy as np
import pytest
from subprocesses import output_of

import jiffy as jf
from jiffy import nn

MEASURE = """
import gc, os, sys, threading
import numpy as np
import jiffy as jf
from jiffy import nn, optim

{workload}

def measure():
    gc.collect()
    with open("/proc/self/statm") as file:
        resident = int(file.read().split()[1]) * os.sysconf("SC_PAGE_SIZE")
    return resident, jf.memory_stats()["reserved_bytes"], sys.getallocatedblocks()

for i in range({steps} // 10):
    step(i)
before = measure()
for i in range({steps} // 10, {steps}):
    step(i)
print(*(new - old for new, old in zip(measure(), before)))
"""

# Each defines `step`, and says how often to call it.
WORKLOADS = {
    "ten million ops": (
        1_000_000,
        """
        a, b = jf.ones(8), jf.ones((8, 8))
        def step(i):
            c = jf.tanh(a + a) * 0.5
            c[i % 8] = (b.T @ c)[1:].sum() - a[0]
        """,
    ),
    "new shapes": (
        64_000,
        """
        def step(i):
            i = i * 7919 % 64_000  # Each shape once, in an order that soon meets every size class.
            x = jf.ones((i % 40, i // 40 % 40, i // 1600 % 40 + 1), jf.int8)[:, :, -1]
            jf.broadcast_to(x.sum(), (i, i + 1))[i // 2 :].T
        """,
    ),
    "training": (
        20_000,
        """
        net = nn.Sequential(nn.Linear(4, 8), nn.ReLU(), nn.Linear(8, 2))
        opt, x = optim.AdamW(net), np.ones((3, 4), np.float32)
        gradient = jf.grad(lambda net: (nn.huber_loss(net(x), 1), {"x": net(x)}), has_aux=True)
        def step(i):
            opt.step(optim.clip_grad_norm(gradient(net)[0], 1)[0])
            optim.polyak(net, net, 0.5)
        """,
    ),
    "writes and pullbacks": (
        20_000,
        """
        def loss(x):
            y = jf.zeros(4)
            y[[0, 2]] = x
            y *= y
            return y.sum()
        def step(i):
            jf.vjp(jf.grad(loss), jf.ones(2))[1](jf.ones(2))
        """,
    ),
    "conversions": (
        25_000,
        """
        def step(i):
            x = jf.asarray([[i, 0.5], np.ones(2)])
            jf.asarray(np.asarray(x.T)).tolist(), jf.asarray(memoryview(x)), repr(x[0])
            jf.random.default_rng(i).normal(), x.__reduce__(), np.float32(2) * x
        """,
    ),
    "failing calls": (
        6_000,
        """
        calls = [
            lambda x: x + jf.ones(3),
            lambda x: x[[0, 9]],
            lambda x: x.sum(5),
            lambda x: jf.asarray([x, [1, None]]),
            lambda x: jf.concat([x, np.ones(2), "text"]),
            jf.grad(lambda x: float((x * x).sum())),
        ]
        def step(i):
            for call in calls:
                try:
                    call(jf.ones(2))
                except (ValueError, IndexError, TypeError, jf.TransformError):
                    continue
                raise AssertionError(call)
        """,
    ),
    "threads that end": (
        1_000,
        """
        def step(i):
            made = []
            thread = threading.Thread(target=lambda: made.append(jf.ones(5000) + jf.ones(5000)))
            thread.start()
            thread.join()
        """,
    ),
}


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.parametrize(("steps", "workload"), WORKLOADS.values(), ids=WORKLOADS)
@pytest.mark.unsanitized
def test_memory_stays_flat(steps, workload):
    script = MEASURE.format(steps=steps, workload=textwrap.dedent(workload))
    resident, reserved, python_blocks = map(int, output_of(script))
    assert resident < 2**20
    assert reserved < 2**18
    assert python_blocks < 500


@pytest.mark.unsanitized
def test_large_buffers_are_reused_and_their_cache_is_bounded():
    script = """
        import jiffy as jf
        def megabytes():
            return jf.memory_stats()["reserved_bytes"] >> 20
        held = jf.empty(64 << 20, jf.uint8)  # Its pages are never touched.
        print(megabytes())
        del held
        before = jf.memory_stats()["system_allocations"]
        for _ in range(100):
            jf.empty(64 << 20, jf.uint8)
        print(jf.memory_stats()["system_allocations"] - before)
        for size in range(1, 300):
            jf.empty(size << 20, jf.uint8)
        print(megabytes())
    """
    held, allocations, cached = map(int, output_of(script))
    assert 64 <= held <= 80
    assert allocations <= 1
    assert cached <= 520


@pytest.mark.unsanitized
def test_large_buffers_of_any_size_share_memory_and_never_overlap():
    rng = np.random.default_rng(0)
    alive = {}
    for step in range(600):
        if step == 300:
            before = jf.memory_stats()["system_allocations"]
        slot = rng.integers(6)
        if slot in alive:
            x, value = alive.pop(slot)
            assert x.min() == x.max() == value
            del x
        alive[slot] = jf.full(int(rng.integers(70_000, 900_000)), step, jf.int32), step
    assert jf.memory_stats()["system_allocations"] - before < 10


def test_a_reused_buffer_is_cleared_for_zeros():
    for size in (8, 5000, 300_000):
        jf.ones(size)
        assert not jf.zeros(size).any()


def test_grad_keeps_only_what_derivatives_read():
    def loss(x):
        weight = jf.ones(x.size)
        for _ in range(2000):
            x = (x + 1) * weight
        reserved.append(jf.memory_stats()["reserved_bytes"])
        return x.sum()

    reserved = [jf.memory_stats()["reserved_bytes"]]
    assert (jf.grad(loss)(jf.ones(10_000)) == 1).all()
    assert reserved[1] - reserved[0] < 4 * 2**20  # Each step's value would add up to 80 MB.


def test_results_and_leaked_tracers_do_not_hold_the_tape():
    constant, leaked = np.ones(2), []
    alive = weakref.ref(constant)

    def loss(x, constant):
        leaked.append(x * constant)
        return leaked[0].sum()

    value, gradient = jf.value_and_grad(loss)(jf.ones(2), constant)
    del constant
    assert (alive(), value.item(), gradient.tolist()) == (None, 2, [1, 1])


def test_cycles_through_modules_and_pullbacks_are_collected():
    plain, with_pullback = nn.Linear(2, 2), nn.Linear(2, 2)
    plain.itself = plain
    with_pullback.pull = jf.vjp(lambda layer: layer(jf.ones(2)), with_pullback)[1]
    alive = [weakref.ref(layer.weight) for layer in (plain, with_pullback)]
    del plain, with_pullback
    gc.collect()
    assert [reference() is None for reference in alive] == [True, True]
