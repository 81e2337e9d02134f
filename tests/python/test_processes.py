"""The thread pool, fork, spawn and exit."""

import os
import sys
import textwrap

import pytest
from subprocesses import output_of, run_python

import jiffy as jf

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc and CPU affinity")

PRELUDE = """
import os, threading, time
import jiffy as jf

def threaded_work():
    x = jf.ones((600, 600))
    return jf.tanh(x @ x).mean().item()

def other_threads():
    return [task for task in os.listdir("/proc/self/task") if int(task) != os.getpid()]

def in_child(function):
    if (pid := os.fork()) == 0:
        print(*function(), flush=True)
        os._exit(0)
    assert os.waitpid(pid, 0)[1] == 0
"""


def after_prelude(script, **variables):
    return output_of(PRELUDE + textwrap.dedent(script), **variables)


def default_thread_count():
    """A container's quota may hold it below the number of CPUs."""
    return int(*output_of("import jiffy; print(jiffy.get_num_threads())"))


@linux_only
class TestPool:
    @pytest.mark.parametrize("count", [1, 3])
    def test_the_environment_sizes_it_and_only_large_work_starts_it(self, count):
        script = """
            (jf.ones((32, 32)) @ jf.ones((32, 32))).sum()
            print(jf.get_num_threads(), len(other_threads()), threaded_work(), len(other_threads()))
        """
        output = after_prelude(script, JIFFY_NUM_THREADS=str(count))
        assert output == [str(count), "0", "1.0", str(count - 1)]

    @pytest.mark.parametrize("count", [1, 2])
    def test_cpu_affinity_sizes_it(self, count):
        cpus = sorted(os.sched_getaffinity(0))[:count]
        script = f"""
            import os
            os.sched_setaffinity(0, {cpus})
            import jiffy
            print(jiffy.get_num_threads())
        """
        assert output_of(script) == [str(min(len(cpus), default_thread_count()))]

    @pytest.mark.parametrize("text", ["0", "many", "99999999999999999999"])
    def test_a_bad_setting_is_reported_and_ignored(self, text):
        process = run_python("import jiffy; print(jiffy.get_num_threads())", JIFFY_NUM_THREADS=text)
        assert int(process.stdout) == default_thread_count()
        assert f"JIFFY_NUM_THREADS={text}" in process.stderr

    def test_idle_workers_sleep(self):
        # A worker that spins is never asleep, and one that polls keeps being switched in.
        script = """
            def status(task):
                with open(f"/proc/self/task/{task}/status") as file:
                    return [line for line in file if line.startswith("State") or "ctxt" in line]
            threaded_work()
            for _ in range(100):
                before = list(map(status, other_threads()))
                time.sleep(0.1)
                if before == list(map(status, other_threads())) and str(before).count("sleep") == 2:
                    print("asleep", threaded_work())
                    break
        """
        assert after_prelude(script, JIFFY_NUM_THREADS="3") == ["asleep", "1.0"]


def test_set_num_threads(set_num_threads):
    set_num_threads(5)
    for count in (0, -1, 2**40):
        with pytest.raises(ValueError, match="set_num_threads"):
            set_num_threads(count)
    assert jf.get_num_threads() == 5


@linux_only
class TestFork:
    def test_a_child_starts_its_own_workers(self):
        script = """
            threaded_work()
            in_child(lambda: (threaded_work(), len(other_threads())))
            print(threaded_work())
        """
        assert after_prelude(script, JIFFY_NUM_THREADS="2") == ["1.0", "1", "1.0"]

    def test_while_another_thread_is_working(self):
        script = """
            def keep_working():
                while True:
                    threaded_work()
            threading.Thread(target=keep_working, daemon=True).start()
            for _ in range(15):
                in_child(lambda: [threaded_work()])
        """
        assert after_prelude(script, JIFFY_NUM_THREADS="2") == ["1.0"] * 15

    def test_while_another_thread_differentiates_the_model(self):
        script = """
            net, inside, done = jf.nn.Linear(2, 2), threading.Event(), threading.Event()
            def loss(net):
                inside.set()
                done.wait()
                return net.weight.sum()
            thread = threading.Thread(target=jf.grad(loss), args=[net])
            thread.start()
            inside.wait()
            def overwrite():
                net.weight[...] = 2
                return [net.weight.sum().item()]
            in_child(overwrite)
            done.set()
        """
        assert after_prelude(script) == ["8.0"]

    @pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
    def test_multiprocessing_after_threaded_work(self, method):
        script = f"""
            import multiprocessing
            squares = list(jf.random.default_rng(0).normal(size=(3, 400, 400)))
            jobs = [(jf.linalg.matrix_power, [x, 2]) for x in squares]
            jobs += [(jf.linalg.inv, [x]) for x in squares]
            here = [function(*arguments).tobytes() for function, arguments in jobs]
            with multiprocessing.get_context({method!r}).Pool(2) as pool:
                pending = [pool.apply_async(*job) for job in jobs]
                print([result.get().tobytes() for result in pending] == here, threaded_work())
        """
        assert after_prelude(script, JIFFY_NUM_THREADS="2") == ["True", "1.0"]

    def test_only_unseeded_generators_differ_between_children(self):
        script = """
            generators = [jf.random, jf.random.default_rng(), jf.random.default_rng(1)]
            def draw():
                return [rng.integers(2**62).item() for rng in generators]
            draw()
            in_child(draw)
            in_child(draw)
            print(*draw())
        """
        draws = after_prelude(script)
        assert [len(set(draws[i::3])) for i in range(3)] == [3, 3, 1]


@pytest.mark.threaded
class TestExit:
    @pytest.mark.parametrize(
        "work",
        [
            "threaded_work()",
            "jf.grad(lambda x: jf.tanh(x @ x).sum())(jf.ones((600, 600)))",
            "jf.grad(lambda layer: layer(jf.ones(2)).sum())(Slow(2, 2))",
            "jf.asarray([[1.0], SlowRow()])",
            "jf.zeros((2, SlowIndex()))",
            "jf.frombuffer(SlowToFree(4), 'uint8')[1:]",
        ],
    )
    def test_with_daemon_threads_at_work(self, work):
        script = f"""
            class Slow(jf.nn.Linear):
                def forward(self, x):
                    time.sleep(0.001)
                    return super().forward(x)
            class SlowRow:
                def __len__(self):
                    return 1
                def __getitem__(self, position):
                    time.sleep(0.001)
                    return [2.0][position]
            class SlowIndex:
                def __index__(self):
                    time.sleep(0.001)
                    return 2
            class SlowToFree(bytearray):
                def __del__(self, sleep=time.sleep):
                    sleep(0.001)
            class Lingering:
                def __del__(self, sleep=time.sleep):
                    sleep(0.05)  # The threads wake while the interpreter is shutting down.
            def keep_working():
                while True:
                    {work}
                    started.release()
            started = threading.Semaphore(0)
            for _ in range(3):
                threading.Thread(target=keep_working, daemon=True).start()
            for _ in range(6):
                assert started.acquire(timeout=100)
            jf.lingering = Lingering()
            print("done")
        """
        assert after_prelude(script) == ["done"]

    def test_with_live_exports_imports_and_tapes(self):
        script = """
            import atexit, builtins, numpy as np, jiffy as jf
            exported = np.asarray(jf.arange(100_000))
            builtins.kept = [memoryview(jf.ones(3)), jf.asarray(exported)]
            kept += [jf.vjp(jf.sin, np.ones(2)), kept]
            atexit.register(lambda: print(exported[-1], kept[1].max().item()))
        """
        assert output_of(script) == ["99999", "99999"]


def test_the_import_loads_no_slow_module():
    # `typing` alone takes longer to import than Jiffy does.
    script = (
        "import sys; before = set(sys.modules); import jiffy; print(*set(sys.modules) - before)"
    )
    loaded = output_of(script)
    assert "jiffy._core" in loaded
    assert not {"typing", "dataclasses", "numpy"} & set(loaded)
