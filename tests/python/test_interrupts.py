"""Ctrl-C ends our long loops, and leaves nothing behind."""

import signal
import subprocess
import sys
import textwrap

import pytest
from subprocesses import output_of

# A signal is raised only at its third arrival at one instruction. A call that never looks for
# signals has at most one handled there, as it returns, and so is never interrupted.
INTERRUPTED = """
import collections, contextlib, gc, io, signal, sys
import jiffy as jf

arrivals = collections.Counter()

def handle(number, frame):
    arrivals[place := (frame.f_code, frame.f_lasti)] += 1
    if arrivals[place] == 3:
        raise KeyboardInterrupt
    signal.setitimer(signal.ITIMER_REAL, 0.0005)

def is_interrupted():
    arrivals.clear()
    signal.setitimer(signal.ITIMER_REAL, 0.0005)
    try:
        run()
    except KeyboardInterrupt:
        return True
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
    return False

def is_idle():
    # A function is replayed only outside every transform and recording.
    f = jf.compile(lambda x: x + 1)
    for _ in range(6):
        f(jf.ones(2))
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        f.explain()
    return "replayed 3 times" in printed.getvalue()

def held():
    gc.collect()
    return jf.memory_stats()["reserved_bytes"], sys.getallocatedblocks()

{case}

signal.signal(signal.SIGALRM, handle)
print(is_interrupted(), is_idle(), bool(is_right(run())))
before = held()
print(all(is_interrupted() for _ in range(4)))
print(*(new - old for new, old in zip(held(), before)))
"""

# Each defines `run`, and `is_right` for its result.
CASES = {
    "scan": """
        run = lambda: jf.scan(lambda c, x: (c + x, c), 0.0, jf.ones(50_000))
        is_right = lambda result: result[0] == 50_000
    """,
    "scan of a builtin": """
        run = lambda: jf.scan(divmod, jf.asarray(7), jf.ones(100_000, jf.int64))
        is_right = lambda result: result[0] == 7
    """,
    "scan of a compiled function": """
        step = jf.compile(lambda c, x: (c + x, c))
        jf.scan(step, 0.0, jf.ones(9))
        run = lambda: jf.scan(step, 0.0, jf.ones(50_000))
        is_right = lambda result: result[0] == 50_000
    """,
    "scan under grad": """
        total = lambda xs: jf.scan(lambda c, x: (c + x, None), 0.0, xs)[0]
        run = lambda: jf.grad(total)(jf.ones(30_000))
        is_right = lambda result: (result == 1).all()
    """,
    "scan while compile records": """
        @jf.compile
        def f(xs):
            seen = []  # Changing it keeps the loop unrolled.
            return jf.scan(lambda c, x: (c + x, seen.append(x)), 0.0, xs)[0]
        f(jf.ones(20_000))
        run = lambda: f(jf.ones(20_000))
        is_right = lambda result: result == 20_000
    """,
    "ragged scan": """
        rows = jf.Ragged.from_lengths(jf.ones(20_003), [3, 20_000])
        run = lambda: jf.vmap(lambda row: jf.scan(lambda c, x: (c + x, None), 0.0, row)[0])(rows)
        is_right = lambda result: result.tolist() == [3, 20_000]
    """,
    "vmap, row by row": """
        rows = jf.Ragged.from_lengths(jf.ones(40_000), [1] * 40_000)
        run = lambda: jf.vmap(len)(rows)
        is_right = lambda result: (result == 1).all()
    """,
    "a function that is looped over rows": """
        rows = jf.Ragged.from_lengths(jf.ones(60_000), [2] * 30_000)
        run = lambda: jf.vmap(lambda row: jf.median(row))(rows)
        is_right = lambda result: (result == 1).all()
    """,
    "a function along the rows of a Ragged": """
        rows = jf.Ragged.from_lengths(jf.ones(60_000), [2] * 30_000)
        run = lambda: jf.median(rows, axis=1)
        is_right = lambda result: (result == 1).all()
    """,
    "an op that is looped over a batch": """
        sequences = jf.zeros((200_000, 2))
        run = lambda: jf.vmap(lambda a: jf.searchsorted(a, 1.0))(sequences)
        is_right = lambda result: (result == 2).all()
    """,
    "a backward pass of small steps": """
        def chain(x):
            for _ in range(100_000):
                x = x * -1
            return x
        pull = jf.vjp(chain, jf.ones(2))[1]
        run = lambda: pull(jf.ones(2))
        is_right = lambda result: (result[0] == 1).all()
    """,
    "a backward pass of large steps": """
        w = jf.eye(400)
        def chain(x):
            for _ in range(16):
                x = x @ w
            return x
        pull = jf.vjp(chain, w)[1]
        run = lambda: pull(w)
        is_right = lambda result: (result[0] == w).all()
    """,
    "nested lists": """
        lists = [[[1] * 10] * 500] * 400
        run = lambda: jf.asarray(lists)
        is_right = lambda result: result.sum() == 2_000_000
    """,
    "a range": """
        run = lambda: jf.asarray(range(1_000_000))
        is_right = lambda result: result[-1] == 999_999
    """,
    "Ragged.from_list": """
        lists = [[1] * 100] * 20_000
        run = lambda: jf.Ragged.from_list(lists)
        is_right = lambda result: result.values.sum() == 2_000_000
    """,
    "tolist": """
        run = jf.broadcast_to(jf.asarray(0.5), (1000, 1000)).tolist
        is_right = lambda result: result[-1] == [0.5] * 1000
    """,
    "Ragged.tolist": """
        run = jf.Ragged.from_lengths(jf.ones(1_000_000), [100] * 10_000).tolist
        is_right = lambda result: result[-1] == [1] * 100
    """,
    "repr": """
        x = jf.full((2,) * 15, 0.5)  # No axis is long enough to leave anything out.
        run = lambda: repr(x)
        is_right = lambda result: result.count("0.5") == x.size
    """,
    "a tree": """
        tree = [[[0] * 100] * 100] * 40
        run = lambda: jf.tree.leaves(tree)
        is_right = lambda result: len(result) == 400_000
    """,
}


@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_a_long_loop_ends_and_can_run_again(case):
    script = INTERRUPTED.format(case=textwrap.dedent(case))
    *flags, reserved, python_blocks = output_of(script, JIFFY_NUM_THREADS="1")
    assert flags == ["True"] * 4
    assert int(reserved) < 2**20
    assert int(python_blocks) < 500


def test_ctrl_c_ends_an_endless_scan():
    script = """
import signal, jiffy as jf
signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job starts without it.
step = jf.compile(lambda carry, _: (jf.tanh(carry @ carry), None))
carry = jf.scan(step, jf.ones((200, 200)), length=9)[0]
try:
    print("running", flush=True)
    jf.scan(step, carry, length=2**62)
except KeyboardInterrupt:
    print(jf.scan(step, carry, length=9)[0].mean().item())
"""
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE) as child:
        try:
            assert child.stdout.readline() == b"running\n"
            with pytest.raises(subprocess.TimeoutExpired):
                child.wait(0.1)
            child.send_signal(signal.SIGINT)
            assert (child.wait(120), child.stdout.read()) == (0, b"1.0\n")
        finally:
            child.kill()


def test_a_handler_may_change_the_print_options_under_repr():
    script = """
        import signal, jiffy as jf
        x = jf.arange(100_000)
        jf.set_printoptions(edgeitems=20_000)
        expected = str(x)
        def handle(number, frame):
            jf.set_printoptions(edgeitems=40_000)
        signal.signal(signal.SIGALRM, handle)
        signal.setitimer(signal.ITIMER_REAL, 0.0005)
        print(str(x) in (expected, str(x)))
    """
    assert output_of(script) == ["True"]
