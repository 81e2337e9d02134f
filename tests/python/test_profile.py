"""jiffy.profile and `jiffy profile`. The times are tested in C++, on a fake clock."""

import json
import os
import subprocess
import sys
import textwrap
import threading
from collections import Counter
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
from subprocesses import output_of

import jiffy as jf
from jiffy import nn, optim


def profiled(function, *arguments, **options):
    with jf.profile(**options) as profile:
        function(*arguments)
    return profile


def calls_of(profile, direction=None):
    counts = Counter()
    for row in profile.rows:
        if direction in (None, row.direction):
            counts[row.op] += row.calls
    return counts


def others_of(profile):
    return {other.name: other.calls for other in profile.other_calls}


def trace_of(profile, tmp_path):
    profile.save_trace(tmp_path / "trace.json")
    return json.loads((tmp_path / "trace.json").read_text())


class TestRows:
    def test_one_for_each_op_shapes_and_dtype(self):
        a, b, wide = jf.ones((2, 3)), jf.ones(3), jf.ones(3, dtype=jf.float64)
        profile = profiled(lambda: (a + b, a + b, b + 1, wide + 1, a.sum(0), a.sum(1)))
        assert sorted((*row[:6], row.bytes) for row in profile.rows) == [
            ("add", ((2, 3), (3,)), (2, 3), "float32", "forward", 2, 48),
            ("add", ((3,), ()), (3,), "float32", "forward", 1, 12),
            ("add", ((3,), ()), (3,), "float64", "forward", 1, 24),
            ("sum", ((2, 3),), (2,), "float32", "forward", 1, 8),
            ("sum", ((2, 3),), (3,), "float32", "forward", 1, 12),
        ]

    @pytest.mark.parametrize(
        ("statement", "op"),
        [
            ("-v", "negative"),
            ("v * v", "multiply"),
            ("v += 1", "add"),
            ("v < 2", "less"),
            ("jf.exp(v, out=v)", "exp"),
            ("jf.where(mask, v, 0)", "where"),
            ("v.__add__(v)", "add"),
            ("v[1]", "index"),
            ("m[1, 2]", "index"),
            ("v[1] = 5", "assignment"),
            ("m[0] = v", "assignment"),
            ("m[:, 0] = 1", "assignment"),
            ("m @ m", "matmul"),
            ("v[:0] + m[:, :0]", "add"),
            ("jf.nonzero(m)", "nonzero"),
            ("jf.flatnonzero(m)", "nonzero"),
        ],
    )
    def test_fast_paths_are_seen_once_and_give_the_same(self, statement, op):
        def variables():
            v = jf.arange(3.0)
            return {"jf": jf, "v": v, "m": jf.arange(9.0).reshape(3, 3), "mask": v > 0}

        is_assignment = " = " in statement or " += " in statement
        code = f"{statement}; result = v, m" if is_assignment else f"result = {statement}"
        plain, watched = variables(), variables()
        exec(code, plain)
        assert calls_of(profiled(exec, code, watched)) == {op: 1}
        assert repr(watched["result"]) == repr(plain["result"])

    def test_views_and_creation_are_other_calls(self):
        m = jf.ones((2, 3))
        profile = profiled(lambda: (m[0], m[1], m.reshape(6), jf.zeros(4), m.tolist()))
        assert profile.rows == []
        assert others_of(profile) == {"getitem": 2, "reshape": 1, "zeros": 1, "tolist": 1}
        assert "No op ran" in str(profile)

    def test_the_parts_add_up(self):
        m = jf.ones((64, 64))
        p = profiled(lambda: (m @ m, jf.zeros(9), m + 1))
        assert all(row.seconds >= row.kernel_seconds >= 0 for row in p.rows)
        assert p.kernel_seconds == pytest.approx(sum(row.kernel_seconds for row in p.rows))
        inside = sum(entry.seconds for entry in (*p.rows, *p.other_calls))
        assert p.seconds == pytest.approx(inside + p.python_seconds)
        assert p.seconds == pytest.approx(p.kernel_seconds + p.overhead_seconds + p.python_seconds)

    def test_shapes_that_never_repeat_share_a_row(self):
        x = jf.ones(10_500)
        profile = profiled(lambda: [x[:n].sum() for n in range(1, 10_501)])
        assert len(profile.rows) <= 10_001
        assert calls_of(profile) == {"sum": 10_500}
        assert [row.op for row in profile.rows if row.shapes is None] == ["sum"]
        assert "other shapes" in profile.table(sort="calls", top=1)

    def test_an_op_with_many_inputs_keeps_sixteen_shapes(self):
        (row,) = profiled(jf.concat, [jf.ones(2)] * 100).rows
        assert (row.shapes, row.result_shape) == (((2,),) * 16, (200,))


def loss(w):
    return jf.sin(w).sum()


class TestTransforms:
    def test_backward_is_apart(self):
        profile = profiled(jf.grad(loss), jf.ones(3))
        assert calls_of(profile, "forward") == {"sin": 1, "sum": 1}
        assert calls_of(profile, "backward")["cos"] == 1

    def test_a_pullback_from_before_the_profile(self):
        _, pullback = jf.vjp(jf.sin, jf.ones(3))
        profile = profiled(pullback, jf.ones(3))
        assert {row.direction for row in profile.rows} == {"backward"}

    def test_vmap_shows_the_batch_and_jvp_is_forward(self):
        x = jf.ones((5, 3))
        assert [(r.op, r.shapes) for r in profiled(jf.vmap(jf.sin), x).rows] == [("sin", ((5, 3),))]
        assert calls_of(profiled(jf.jvp, jf.sin, (x,), (x,)), "forward")["cos"] == 1

    def test_inside_a_transform(self):
        profiles = []

        def function(w):
            with jf.profile() as profile:
                profiles.append(profile)
                return loss(w)

        assert jf.grad(function)(jf.zeros(2)).tolist() == [1, 1]
        assert calls_of(profiles[0]) == {"sin": 1, "sum": 1}

    def test_the_optimiser(self):
        model = nn.Linear(3, 2)
        optimiser = optim.AdamW(model)
        gradients = jf.grad(lambda m: m(jf.ones((4, 3))).sum())(model)
        assert calls_of(profiled(optimiser.step, gradients))["AdamW.step"] == 2


def explained(compiled, capsys):
    compiled.explain()
    return capsys.readouterr().out


class TestCompile:
    def test_a_fused_chain_is_one_row(self):
        compiled, x, y = jf.compile(lambda x, y: jf.tanh(x * y + x)), jf.ones(8), jf.ones(8)
        for _ in range(4):
            compiled(x, y)
        (row,) = profiled(compiled, x, y).rows
        assert row[:6] == (
            "fused(multiply, add, tanh)",
            ((8,), (8,)),
            (8,),
            "float32",
            "forward",
            1,
        )
        assert row.bytes == 32

    def test_it_records_and_replays_as_it_would(self, capsys):
        def history():
            compiled = jf.compile(jf.grad(lambda w: (jf.tanh(w @ w) * w[0, 1]).sum()))
            results = [compiled(jf.eye(3) + i).tolist() for i in range(6)]
            return results, explained(compiled, capsys)

        expected = history()
        with jf.profile():
            assert history() == expected
        assert "replayed 3 times" in expected[1]

    def test_a_replay_remembers_which_ops_were_backward(self):
        compiled, w = jf.compile(jf.value_and_grad(lambda w: jf.tanh(w @ w).sum())), jf.eye(4)
        for _ in range(4):
            compiled(w)
        profile = profiled(compiled, w)
        assert calls_of(profile, "forward")["matmul"] == 1
        assert calls_of(profile, "backward")["matmul"] == 2

    def test_the_zeros_of_a_cotangent_are_backward_too(self):
        compiled, w = jf.compile(jf.grad(lambda w: (w[:2] * w[1:]).sum())), jf.ones(3)
        for _ in range(4):
            compiled(w)
        profile = profiled(compiled, w)
        assert {row.direction for row in profile.rows} == {"backward"}


class TestLifetime:
    def test_nested_profiles_both_see_an_op(self):
        x = jf.ones(2)
        with jf.profile() as outer:
            jf.sin(x)
            inner = profiled(jf.cos, x)
            jf.tan(x)
        assert calls_of(outer) == {"sin": 1, "cos": 1, "tan": 1}
        assert (calls_of(inner), inner.other_calls) == ({"cos": 1}, [])

    @pytest.mark.threaded
    def test_each_thread_has_its_own(self):
        x, found = jf.ones(2), []
        thread = threading.Thread(target=lambda: found.append((jf.tan(x), profiled(jf.cos, x))))
        with jf.profile() as profile:
            thread.start()
            thread.join()
            x.reshape(1, 2)
        assert (profile.rows, others_of(profile)) == ([], {"reshape": 1})
        assert calls_of(found[0][1]) == {"cos": 1}

    def test_an_exception_passes_and_the_rows_stay(self):
        x = jf.ones(2)
        with pytest.raises(IndexError), jf.profile() as profile:
            jf.take(jf.sin(x), np.array([7]))
        assert (calls_of(profile), others_of(profile)) == ({"sin": 1}, {"take": 1})

    def test_misuse(self):
        with pytest.raises(ValueError, match="max_events must be at least 0"):
            jf.profile(max_events=-1)
        with jf.profile() as profile, pytest.raises(RuntimeError, match="block has ended"):
            _ = profile.rows
        with pytest.raises(RuntimeError, match="used already"), profile:
            pass
        with pytest.raises(ValueError, match="one of time, kernel"):
            profile.table(sort="speed")

    def test_its_types_are_public(self):
        from jiffy import profiling

        with jf.profile() as p:
            jf.sin(jf.ones(2))
        assert isinstance(p, profiling.Profile)
        assert isinstance(p.rows[0], profiling.Row)
        assert isinstance(p.other_calls[0], profiling.OtherCall)

    def test_functions_keep_their_hashes(self):
        names = {jf.sum: "sum"}
        with jf.profile():
            assert names[jf.sum] == "sum"

    def test_import_fork_and_exit_while_running(self):
        script = """
            import os, sys, jiffy as jf
            print("jiffy._profile" in sys.modules, flush=True)
            x = jf.ones(2)
            with jf.profile() as p:
                jf.sin(x)
                child = os.fork()
                os.wait() if child else jf.cos(x)
            print(*sorted(row.op for row in p.rows), flush=True)
            left_open = jf.profile().__enter__()
        """
        assert output_of(script) == ["False", "cos", "sin", "sin"]


class TestOutput:
    def test_table(self):
        x = jf.ones((2, 3))
        profile = profiled(lambda: (jf.sin(x), jf.cos(x), jf.cos(x)))
        lines = profile.table(sort="calls", top=1).splitlines()
        assert lines[1].split()[:7] == ["cos", "2x3", "->", "2x3", "float32", "forward", "2"]
        assert lines[1].endswith("48 B")
        assert lines[2].startswith("... and 1 more")
        assert str(profile) == profile.table()

    def test_trace(self, tmp_path, monkeypatch):
        name = 'a "quoted" \\ </script> thread\n\u00e9'
        monkeypatch.setattr(threading.current_thread(), "name", name)
        naming, *events = trace_of(profiled(jf.grad(loss), jf.ones(3)), tmp_path)["traceEvents"]
        assert (naming["ph"], naming["args"]) == ("M", {"name": name})
        assert all(event["ph"] == "X" and event["pid"] == os.getpid() for event in events)
        ops = [(event["name"], event["cat"]) for event in events if event["cat"] != "other"]
        assert ops[:3] == [("sin", "forward"), ("sum", "forward"), ("cos", "backward")]
        for before, after in pairwise(events):
            assert before["ts"] <= before["ts"] + before["dur"] <= after["ts"] + 1e-6

    def test_a_full_trace_says_so(self, tmp_path):
        x = jf.ones(2)
        profile = profiled(lambda: [-x for _ in range(10)], max_events=4)
        trace = trace_of(profile, tmp_path)
        assert [event["ph"] for event in trace["traceEvents"]] == list("MXXXXi")
        assert profile.dropped_events == trace["otherData"]["dropped_events"] == 6
        assert calls_of(profile) == {"negative": 10}


class TestCommand:
    @pytest.fixture(autouse=True)
    def folder(self, tmp_path, monkeypatch):
        monkeypatch.chdir(tmp_path)
        monkeypatch.setenv("PYTHONPATH", str(Path(jf.__file__).parents[1]), prepend=os.pathsep)
        Path("app").mkdir()

    def write(self, source, name="app/main.py"):
        Path(name).write_text("import os, sys, jiffy\n-jiffy.ones(2)\n" + textwrap.dedent(source))

    def python(self, *words):
        return subprocess.run([sys.executable, *words], capture_output=True, text=True, timeout=120)

    def profile(self, *words):
        return self.python("-m", "jiffy", "profile", *words)

    @pytest.mark.parametrize("program", [["app/__main__.py"], ["-m", "app"], ["app"]])
    def test_the_program_sees_what_python_shows_it(self, program):
        source = """
            import atexit, pickle
            class Point: pass
            atexit.register(lambda: print(type(pickle.loads(pickle.dumps(Point())))))
            print(sys.argv, sys.path, __name__, __file__, __package__, sorted(globals()))
            1 / 0
        """
        self.write(source, "app/__main__.py")
        words = [*program, "--top", "x", "--", "-h"]
        ours, theirs = self.profile(*words), self.python(*words)
        assert (ours.returncode, ours.stdout) == (1, theirs.stdout)
        assert ours.stderr.startswith(theirs.stderr)
        assert "negative" in ours.stderr
        assert "--top went to the program" in ours.stderr

    @pytest.mark.parametrize(
        ("ending", "status", "message"),
        [
            ("os.chdir('app'); sys.stdout.close(); sys.stderr.close()", 0, ""),
            ("sys.exit(3)", 3, ""),
            ("sys.exit('no luck')", 1, "no luck"),
            ("import signal; signal.default_int_handler(2, None)", 130, "KeyboardInterrupt"),
            ("os.fork() and os.wait()", 0, ""),
            ("import threading; threading.Thread().start()", 0, "Only the main thread"),
        ],
    )
    def test_it_reports_once_however_the_program_ends(self, ending, status, message):
        self.write(ending)
        Path("t.json").write_text("old" * 1000)
        done = self.profile("-o", "t.json", "--sort", "Calls", "--top=all", "app/main.py")
        assert (done.returncode, done.stdout, done.stderr.count("negative")) == (status, "", 1)
        assert message in done.stderr
        events = json.loads(Path("t.json").read_text())["traceEvents"]
        assert [event["name"] for event in events[1:]] == ["ones", "negative"]

    def test_a_full_disk_leaves_an_earlier_trace_whole(self):
        self.write("import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))")
        Path("t.json").write_text("old")
        done = self.python("-B", "-m", "jiffy", "profile", "-o", "t.json", "app/main.py")
        assert (done.returncode, "cannot write t.json: File too large" in done.stderr) == (1, True)
        assert (Path("t.json").read_text(), sorted(os.listdir())) == ("old", ["app", "t.json"])

    def test_the_trace_can_go_down_a_pipe(self):
        self.write("")
        done = self.profile("-o", "/dev/stdout", "app/main.py")
        assert json.loads(done.stdout)["traceEvents"][-1]["name"] == "negative"

    @pytest.mark.parametrize(
        ("words", "message"),
        [
            ("-o nowhere/t.json app/main.py", "cannot write nowhere/t.json"),
            ("-o app/main.py app/main.py", "would overwrite the script"),
            ("-o other.py app/main.py", "names the Python file"),
            ("-o t.json missing.py", "cannot open missing.py"),
            ("--sort speed app/main.py", "kernel"),
            ("--top -1 app/main.py", "expected a whole number"),
            ("-o t.json -m missing.part", "no module named 'missing.part'"),
            ("-m", "name a script"),
        ],
    )
    def test_refusals_come_first(self, words, message, capsys):
        from jiffy._cli import main

        self.write("print('ran')")
        assert main(["profile", *words.split()]) == 2
        out, errors = capsys.readouterr()
        assert (out, os.listdir()) == ("", ["app"])
        assert message in errors
