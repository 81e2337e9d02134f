"""Machine code in a process that has errors, signals, threads and forks, and that may lack LLVM."""

import gc
import textwrap
import threading
import time
from pathlib import Path

import pytest
from compiled_calls import explanation, is_native, tiers
from subprocesses import output_of

import jiffy as jf

pytestmark = pytest.mark.usefixtures("native")

PRELUDE = f"""
import os, signal, sys, threading, time
sys.path.insert(0, {str(Path(__file__).parent)!r})
import jiffy as jf
from compiled_calls import is_native, tiers

def triangle(n):
    return jf.fori_loop(0, n, lambda i, total: total + i, 0)

def is_right(f, n=1000):
    return all(f(jf.array(n)) == n * (n - 1) // 2 for _ in range(5))

def call_until(f, has_come):
    while not has_come(tiers(f)[0] if tiers(f) else ""):
        assert is_right(f, 20_000)
"""


def run(script, **variables):
    return output_of(PRELUDE + textwrap.dedent(script), **variables)


def warmed(function, *args):
    compiled = jf.compile(function)
    for _ in range(5):
        compiled(*args)
    assert is_native(compiled), explanation(compiled)
    return compiled


def chase(links, visits):
    def step(_, at):
        visits[at] += 1
        return links[at]

    return jf.fori_loop(0, 100, step, links[0] * 0)


@pytest.mark.parametrize("size", [8, 50])
@pytest.mark.parametrize("bad", [50, -51, 2**62, -(2**63)])
def test_a_bad_index_raises_as_it_does_eagerly(size, bad):
    links = (jf.arange(size) + 1) % size
    compiled = warmed(chase, links, jf.zeros(size))
    links[6] = bad
    outcomes = []
    for function in (chase, compiled):
        visits = jf.zeros(size)
        with pytest.raises(IndexError) as error:
            function(links, visits)
        outcomes.append((str(error.value), visits.tolist()))
    assert outcomes[0] == outcomes[1]


def test_a_bad_index_in_one_row_of_many_raises():
    def follow(links, at):
        return jf.fori_loop(0, 50, lambda _, c: (links[c[0]], jf.sin(c[1])), (at, at * 1.0))

    links, starts = (jf.arange(64) + 1) % 64, jf.arange(200) % 64
    compiled = warmed(jf.vmap(follow, (None, 0)), links, starts)
    links[40] = 64
    with pytest.raises(IndexError, match="64"):
        compiled(links, starts)


def test_a_singular_matrix_raises_as_it_does_eagerly():
    def invert(a, change):
        return jf.fori_loop(0, 9, lambda i, x: x + jf.linalg.inv(a - i * change), a * 0)

    compiled = warmed(invert, 5 * jf.eye(2), -jf.eye(2))
    with pytest.raises(jf.linalg.LinAlgError):
        compiled(5 * jf.eye(2), jf.eye(2))


@pytest.mark.parametrize("rows", ["", "jf.vmap"])
def test_ctrl_c_ends_an_endless_loop(rows):
    script = f"""
        def climb(step):
            body = lambda c: (c[0] + step, jf.sin(c[1]))
            return jf.while_loop(lambda c: c[0] < 1, body, (step, step))

        f, step = jf.compile({rows}(climb)), jf.full({(300,) if rows else ()}, 0.01)
        first = [f(step)[0].tolist() for _ in range(5)][0]
        signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job ignores it.
        threading.Timer(0.1, os.kill, [os.getpid(), signal.SIGINT]).start()
        try:
            f(step * 0)
        except KeyboardInterrupt:
            print(is_native(f), f(step)[0].tolist() == first)
    """
    assert run(script) == ["True", "True"]


def test_a_long_loop_lets_other_threads_run_and_stop_it():
    def wait(stop, started):
        def step(count):
            started[count // 2**62] = count
            return count + 1

        return jf.while_loop(lambda count: (stop[0] == 0) | (count < 99), step, started[0] * 0)

    compiled = warmed(wait, jf.ones(1), jf.zeros(1, jf.int64))
    stop, started = jf.zeros(1), jf.zeros(1, jf.int64)
    thread = threading.Thread(target=compiled, args=(stop, started), daemon=True)
    thread.start()
    while started[0] < 10**6:
        time.sleep(0.001)
    stop[0] = 1
    thread.join(60)
    assert not thread.is_alive()


@pytest.mark.unsanitized
def test_running_out_of_memory_repeats_no_write():
    script = """
        import resource

        @jf.compile
        def f(calls, x, n):
            calls += 1
            return jf.grad(lambda x: jf.fori_loop(0, n, lambda i, x: x * x, x).sum())(x)

        calls = jf.zeros(1)
        for _ in range(5):
            f(calls, jf.ones(64), jf.array(9))
        mapped = int(open("/proc/self/statm").read().split()[0]) * os.sysconf("SC_PAGE_SIZE")
        resource.setrlimit(resource.RLIMIT_AS, (mapped + 2**26, -1))
        try:
            f(calls, jf.ones(64), jf.array(10**9))
        except MemoryError:
            print(is_native(f), calls.item())
    """
    assert run(script) == ["True", "6.0"]


def test_machine_code_takes_over_in_the_background():
    script = """
        f = jf.compile(triangle)
        call_until(f, lambda tier: tier.startswith("machine code"))
        print(is_right(f), "llvmlite" in sys.modules)
    """
    assert run(script, JIFFY_NATIVE="1") == ["True", "False"]


@pytest.mark.unsanitized
def test_a_fork_during_a_compilation_leaves_both_with_machine_code():
    script = """
        f = jf.compile(triangle)
        call_until(f, lambda tier: "being compiled" in tier or "machine" in tier)
        child = os.fork()
        call_until(f, lambda tier: tier.startswith("machine code"))
        if child == 0:
            os._exit(0 if is_right(f) else 1)
        print(is_right(f), os.waitpid(child, 0)[1])
    """
    assert run(script, JIFFY_NATIVE="1") == ["True", "0"]


def test_an_exit_during_a_compilation_is_clean():
    script = """
        call_until(jf.compile(triangle), lambda tier: "being compiled" in tier or "machine" in tier)
        print("done")
    """
    assert run(script, JIFFY_NATIVE="1") == ["done"]


def check_replay_serves(preparation, words, **variables):
    script = "\nf = jf.compile(triangle)\nprint(is_right(f), tiers(f)[0])"
    said = " ".join(run(textwrap.dedent(preparation) + script, **variables))
    assert said.startswith("True replay, because ")
    assert words in said


def test_without_llvm_replay_serves():
    check_replay_serves("sys.modules['llvmlite'] = None", "llvmlite is not installed")


@pytest.mark.parametrize(
    ("source", "words"),
    [
        ("raise OSError('no library')", "LLVM failed: OSError: no library"),
        ("import os; os.kill(os.getpid(), 9)", "LLVM failed"),
        ("import os; os.write(1, b'\\x7fELF' + b'?' * 999); os._exit(0)", "LLVM"),
    ],
)
def test_if_llvm_fails_replay_serves(tmp_path, source, words):
    (tmp_path / "llvmlite").mkdir()
    (tmp_path / "llvmlite" / "__init__.py").write_text(source)
    check_replay_serves(f"sys.path.insert(0, {str(tmp_path)!r})", words)


@pytest.mark.unsanitized
def test_if_executable_memory_is_forbidden_replay_serves():
    # A seccomp filter that answers EACCES to mprotect with PROT_EXEC.
    preparation = """
        import ctypes, struct
        steps = [(0x20, 0, 0, 0), (0x15, 0, 3, 10), (0x20, 0, 0, 32), (0x45, 0, 1, 4)]
        steps += [(0x06, 0, 0, 0x5000D), (0x06, 0, 0, 0x7FFF0000)]
        code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *x) for x in steps))
        prctl, word = ctypes.CDLL(None).prctl, ctypes.c_ulong
        assert prctl(38, word(1), word(0), word(0), word(0)) == 0
        assert prctl(22, word(2), struct.pack("HP", len(steps), ctypes.addressof(code))) == 0
    """
    check_replay_serves(preparation, "executable memory")


def test_it_can_be_turned_off(monkeypatch):
    check_replay_serves("", "JIFFY_NATIVE is 0", JIFFY_NATIVE="0")
    monkeypatch.setenv("JIFFY_NATIVE", "fast")
    with pytest.raises(ValueError, match="JIFFY_NATIVE must be 0, 1 or now"):
        jf.compile(abs)


def executable_bytes():
    total = 0
    for line in Path("/proc/self/maps").read_text().splitlines():
        span, permissions, _, _, _, *name = line.split()
        if "x" in permissions and not name:
            start, end = (int(x, 16) for x in span.split("-"))
            total += end - start
    return total


def test_code_is_freed_with_its_function():
    gc.collect()
    before = executable_bytes()
    compiled = warmed(chase, jf.zeros(4, jf.int64), jf.zeros(4))
    assert executable_bytes() > before
    del compiled
    gc.collect()
    assert executable_bytes() <= before


@pytest.mark.unsanitized
def test_ten_thousand_signatures_leave_memory_flat():
    script = """
        def resident():
            return int(open("/proc/self/statm").read().split()[1]) * os.sysconf("SC_PAGE_SIZE")

        f = jf.compile(lambda x, k: jf.fori_loop(0, 50, lambda i, x: x * 0.5 + k, x))
        x = jf.ones(3)
        for k in range(10_000):
            before = resident() if k == 1000 else before if k > 1000 else 0
            f(x, k), f(x, k), f(x, k)
        print(resident() - before)
    """
    assert int(*run(script, JIFFY_NATIVE="1")) < 2 * 2**20


def test_a_huge_program_is_left_in_part_to_replay():
    def long(x):
        for _ in range(6000):
            x = x[::-1] + 1
            x = jf.concat([x[1:], x[:1]])
        return x

    compiled = jf.compile(long)
    assert [compiled(jf.zeros(2, jf.int32)).tolist() for _ in range(5)] == [[6000, 6000]] * 5
    assert "replay for the rest, because it is too large" in tiers(compiled)[0]


def test_explain_prints_llvms_text_when_asked(capsys):
    compiled = warmed(lambda x: jf.sqrt(x) + 1, jf.ones(3))
    assert "define " not in explanation(compiled)
    compiled.explain(llvm=True)
    assert "@llvm.sqrt" in capsys.readouterr().out
