"""When memory runs out, a call raises MemoryError, and the process goes on."""

import textwrap

import pytest
from subprocesses import output_of

import jiffy as jf

pytestmark = pytest.mark.unsanitized  # A sanitizer's allocator ends the process at the limit.

PRELUDE = """
import contextlib, resource, threading
import jiffy as jf
from jiffy import nn, optim

@contextlib.contextmanager
def spare(megabytes):
    with open("/proc/self/statm") as file:
        used = int(file.read().split()[0]) * resource.getpagesize()
    hard = resource.getrlimit(resource.RLIMIT_AS)[1]
    resource.setrlimit(resource.RLIMIT_AS, (used + int(megabytes * 2**20), hard))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_AS, (hard, hard))

x = jf.random.default_rng(0).normal(size=(512, 512))
"""


def run(script):
    # Each further arena of malloc reserves 64 MiB, which would be there for the taking.
    return output_of(PRELUDE + textwrap.dedent(script), MALLOC_ARENA_MAX="1", JIFFY_NUM_THREADS="2")


@pytest.mark.parametrize(
    "call",
    [
        "x @ x @ x",
        "jf.argsort(x, axis=0)",
        "jf.unique(x)",
        "jf.linalg.inv(x)",
        "jf.asarray(x.tolist())",
        "jf.grad(lambda x: jf.tanh(x @ x).var())(x)",
        "jf.vmap(jf.grad(lambda row: jf.logsumexp(row * row)))(x)",
        "jf.scan(lambda h, row: (h + row, h * x[:8]), x[0], x)[1]",
        "jf.Ragged.from_list([row[i:] for i, row in enumerate(x)] * 8).cumsum(1).values",
    ],
)
def test_with_ever_more_room_a_call_fails_and_then_is_right(call):
    script = f"""
        failures, megabytes = 0, 0.1
        while True:
            try:
                with spare(megabytes):
                    result = {call}
                break
            except MemoryError:
                failures += 1
                megabytes *= 1.2
        print(failures > 0, result.tobytes() == ({call}).tobytes())
    """
    assert run(script) == ["True", "True"]


def test_small_arrays_may_fill_all_memory_on_any_thread():
    script = """
        def fill():
            kept = [None] * 1_000_000
            with spare(20), contextlib.suppress(MemoryError):
                for i in range(len(kept)):
                    kept[i] = jf.ones(100)
            print(kept[1000] is not None, kept[-1] is None, jf.ones(100).sum().item())
        thread = threading.Thread(target=fill)
        thread.start()
        thread.join()
        fill()
    """
    assert run(script) == ["True", "True", "100.0"] * 2


def test_python_gets_the_memory_that_a_failed_call_held():
    script = """
        with spare(100):
            with contextlib.suppress(MemoryError):
                jf.scan(lambda kept, _: (kept, x + 1), 0, None, length=1000)
            print(len(bytearray(60 << 20)) >> 20)
    """
    assert run(script) == ["60"]


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_a_step_changes_every_parameter_or_none(dtype):
    script = f"""
        def make():
            params = [jf.ones(3), jf.ones((2000, 1000), {dtype!r}).T]
            opt = optim.SGD(params, lr=0.5)
            return params, opt, [jf.ones(3), jf.ones((1000, 2000), {dtype!r})]
        params, opt, grads = make()
        with spare(0.5), contextlib.suppress(MemoryError):
            opt.step(grads)
        print(len({{extreme(p).item() for p in params for extreme in (jf.min, jf.max)}}))
    """
    assert run(script) == ["1"]


def test_the_error_names_the_op_and_the_shape():
    with pytest.raises(MemoryError) as error:
        jf.ones((2**23, 1)) + jf.ones(2**23)
    assert str(error.value) == (
        f"add: cannot allocate {2**48} bytes for an array of shape (8388608, 8388608) "
        "and dtype float32"
    )
