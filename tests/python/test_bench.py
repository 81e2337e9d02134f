"""`jiffy bench`: its flags, its checks, and what it does when a library misbehaves."""

import dataclasses
import itertools
import os
import subprocess
import sys
import types

import numpy as np
import pytest
from compiled_calls import counted
from subprocesses import output_of

import jiffy
from jiffy._cli import main
from jiffy.bench import _adapters, _libraries, _process, _program, _runner, _suites
from jiffy.bench._adapters import Adapter, Hyperparameters
from jiffy.bench._libraries import LIBRARIES, Library, Settings
from jiffy.bench._program import Program
from jiffy.bench._reports import stored
from jiffy.bench._reports.tables import report
from jiffy.bench._results import Failure, Run, Timing
from jiffy.bench._runner import check
from jiffy.bench._suites import transforms
from jiffy.bench._suites.dqn import ReferenceAgent
from jiffy.bench._worker import decode, encode

ALL_SUITES = [
    "overhead",
    "dqn",
    "transforms",
    "loops",
    "irregular",
    "sequences",
    "everyday",
    "calls",
    "kernels",
]
JIFFY, NUMPY = LIBRARIES["jiffy"], LIBRARIES["numpy"]
ABSENT = Library("absent", "Absent", "no_such_library", "no_such_library")


def shortened(name, cases):
    suite = _suites.load(name)
    brief = {"block_seconds": 1e-4, "warm_up_seconds": 0}
    return dataclasses.replace(suite, plan=lambda: suite.plan()[:cases], **brief)


def run_overhead(libraries, cases, progress=lambda *_: None, **settings):
    suite = dataclasses.replace(
        shortened("overhead", cases),
        libraries=[library.name for library in libraries],
        fixed_costs=False,
    )
    return _runner.measure([suite], libraries, 2, progress, Settings(**settings))


def labels(run, library):
    return [getattr(row.cells[library], "label", "timed") for row in run.suites[0].rows]


@pytest.fixture(autouse=True)
def short_chains(monkeypatch):
    monkeypatch.setattr(transforms, "_CHAIN_LENGTH", 1000)


@pytest.fixture
def fake(tmp_path, monkeypatch):
    """Makes a library that is NumPy but for the given spellings."""

    def make(spellings, prelude="", **options):
        lines = [
            "import dataclasses",
            "from _jiffy_bench._adapters.numpy import ADAPTER",
            prelude,
            f"ADAPTER = dataclasses.replace(ADAPTER, spellings={spellings!r})",
        ]
        (tmp_path / "fake_adapter.py").write_text("\n".join(lines))
        monkeypatch.syspath_prepend(tmp_path)
        return Library("fake", "Fake", "numpy", "fake_adapter", **options)

    return make


@pytest.fixture
def requested(monkeypatch):
    """Replaces the measuring, and records what it was asked for."""
    calls = []

    def measure(suites, libraries, rounds, *_):
        calls.append(([each.name for each in suites], [each.name for each in libraries], rounds))
        return Run(rounds)

    monkeypatch.setattr(_runner, "measure", measure)
    return calls


def test_version():
    command = [sys.executable, "-m", "jiffy", "--version"]
    output = subprocess.check_output(command, text=True, env=Settings().environment())
    assert output == f"jiffy {jiffy.__version__}\n"


USUAL = ["jiffy", "jiffy-compiled", "numpy", "torch", "jax", "mlx"]


@pytest.mark.parametrize(
    ("flags", "suites", "libraries", "rounds"),
    [
        ("", ["overhead", "dqn", "kernels"], USUAL, 7),
        ("--suite All", ALL_SUITES, list(LIBRARIES), 7),
        ("--suite DQN --libraries jax,NumPy", ["dqn"], ["jax"], 7),
        ("--suite transforms --libraries Jiffy_Compiled", ["transforms"], ["jiffy-compiled"], 7),
        ("--suite dqn,Overhead --suite dqn --libraries jax", ["dqn", "overhead"], ["jax"], 7),
        (
            "--libraries PyTorch,jiffy --rounds 3",
            ["overhead", "dqn", "kernels"],
            ["jiffy", "torch"],
            3,
        ),
        (
            "--suite sweeps,kernels_odd --cases matmul --libraries np",
            ["sweeps", "kernels-odd"],
            ["numpy"],
            7,
        ),
        ("Sum-Axis --size 16X32 --axis 0 --cpu -f total", ["named"], ["jiffy"], 7),
        (
            "--ctx cpu -p python -w 5 -r 9 --int64-tensor OFF --libraries tf",
            ["ops"],
            ["tensorflow"],
            9,
        ),
    ],
)
def test_flags_choose_the_work(flags, suites, libraries, rounds, requested):
    main(["bench", *flags.split()])
    assert requested == [(suites, libraries, rounds)]


@pytest.mark.parametrize(
    ("flags", "advice"),
    [
        ("--suite overhead,nope", "overhead, dqn"),
        ("--suite ,", "overhead, dqn"),
        ("--libraries cupy", "jiffy, jiffy-compiled, numpy, torch, jax"),
        ("--suite dqn --libraries numpy", "jiffy, jiffy-compiled, torch, jax"),
        ("--suite overhead --libraries jiffy-compiled", "jiffy, numpy"),
        ("--rounds 0", "1 or more"),
        ("--rounds 2.5", "1 or more"),
        ("-f pdf", "markdown"),
        ("sofmax", "did you mean softmax"),
        ("sort --size 10xten", "1024x1024"),
        ("sort --size 8x8 --axis 2", "axis"),
        ("--size 8x8", "matmul"),
        ("--suite dqn --dtype float16", "--suite ops"),
        ("--suite dqn --ops exp", "--suite ops"),
        ("--suite dqn -f total", "one benchmark"),
        ("relu -f total --libraries numpy,jiffy", "one library"),
        ("--suite kernels --cases reduce,fft", "'fft' is in no case's name or group"),
        ("--suite kernels --cases ,", "elementwise; reduce"),
        ("--ctx tpu", "cpu or gpu"),
        ("--timeout nan", "seconds"),
        ("--python mxnet", "LIBRARY=PATH"),
        ("--python mxnet=/no/such/python", "not a program"),
        ("-o /no/such/folder/run.json", "/no/such/folder"),
        ("-o run.pdf", ".json"),
    ],
)
def test_bad_flags_are_refused_before_any_timing(
    flags, advice, requested, capsys, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    assert main(["bench", *flags.split()]) == 2
    assert advice in capsys.readouterr().err.splitlines()[-1]
    assert not requested
    assert not list(tmp_path.iterdir())


def test_a_category_may_have_spaces(requested):
    main(["bench", "--ops", "Linear algebra, exp", "--ops", "add", "--libraries", "jiffy"])
    assert requested == [(["ops"], ["jiffy"], 7)]


def test_one_run_goes_to_several_files_and_equals_itself(tmp_path, capsys):
    files = [tmp_path / name for name in ("run.JSON", "run.csv", "run.html")]
    flags = "add --size 4,4 --size 4,4 --libraries jiffy,numpy -p native"
    assert main(["bench", *flags.split(), *(f"--output={path}" for path in files)]) == 0
    assert "NumPy" in capsys.readouterr().out
    assert all(
        "NumPy" in path.read_text("utf-8") or "numpy" in path.read_text("utf-8") for path in files
    )
    timing = stored.load(files[0]).suites[0].rows[0].cells[JIFFY]
    assert len(timing.samples) == 7
    assert 0 <= timing.kernel_seconds <= timing.median
    assert main(["compare", str(files[0]), str(files[0])]) == 0


def test_ctrl_c_before_any_row_leaves_an_earlier_file_alone(tmp_path, monkeypatch):
    monkeypatch.setattr(_runner, "measure", lambda *_: Run(7, interrupted=True))
    path = tmp_path / "run.json"
    path.write_text("earlier")
    assert main(["bench", "-o", str(path)]) == 130
    assert path.read_text() == "earlier"


def test_print_pid_names_the_worker_and_waits(monkeypatch, capsys):
    def answer():
        pid, title = capsys.readouterr().err.splitlines()[0].split()
        os.kill(int(pid), 0)  # It is running.
        answered.append(title)

    answered = []
    monkeypatch.setattr(sys, "stdin", types.SimpleNamespace(readline=answer))
    assert main(["bench", "relu", "--size", "4", "--print-pid", "-r", "1", "-f", "total"]) == 0
    assert answered == ["Jiffy"]
    assert float(capsys.readouterr().out) > 0


def test_without_numpy_it_says_what_to_install():
    script = "import sys; sys.modules['numpy'] = None; import jiffy.__main__ as m; "
    command = [sys.executable, "-c", script + "sys.exit(m.main(['bench']))"]
    done = subprocess.run(
        command, capture_output=True, text=True, env=Settings().environment(), check=False
    )
    assert done.returncode == 1
    assert "pip install numpy" in done.stderr


@pytest.mark.parametrize("package", ["matplotlib", "jinja2"])
@pytest.mark.parametrize("flags", ["-f svg", "-o run.json -o run.html"])
def test_a_format_that_lacks_a_package_is_refused_before_any_timing(
    package, flags, requested, capsys, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(sys.modules, package, None)
    assert main(["bench", *flags.split()]) == 2
    assert "bench extra" in capsys.readouterr().err
    assert not requested


def test_only_the_page_and_the_chart_import_their_packages():
    script = """
        import sys
        from jiffy._cli import main
        main(["bench", "relu", "--size", "4", "-r", "1", "--libraries", "numpy"])
        print({"matplotlib", "jinja2"} & set(sys.modules))
    """
    assert output_of(script)[-1] == "set()"


@pytest.mark.unsanitized  # Its arrays are large.
def test_jiffy_passes_every_case(monkeypatch, capsys):
    suites = {
        name: shortened(name, 3 if name in ("kernels", "loops", "sequences") else None)
        for name in ALL_SUITES
    }
    monkeypatch.setattr(_suites, "load", suites.get)
    assert (
        main(["bench", "--suite=all", "--libraries=jiffy,jiffy-compiled,numpy", "--rounds=1"]) == 0
    )
    output = capsys.readouterr().out
    for wanted in ("17 of 17", "Geometric mean", "import, in ms", "empty loop", "act, H 128"):
        assert wanted in output
    for wanted in ("DQN: compiled Jiffy's", "Transforms: compiled Jiffy's", "new shapes"):
        assert wanted in output
    for unwanted in ("error", "crashed", "timed out"):
        assert unwanted not in output


def test_a_fault_costs_one_cell(fake, monkeypatch):
    def impatient_with_the_sleeper(worker, request, timeout, exchange=_process.Worker._exchange):
        """A limit short enough to wait for would also catch honest work on a busy machine."""
        sleeps = worker.library == faulty and request.get("case") == "maximum(a, b)"
        return exchange(worker, request, timeout / 1000 if sleeps else timeout)

    monkeypatch.setattr(_process.Worker, "_exchange", impatient_with_the_sleeper)
    faulty = fake(
        {
            "a + b": "a - b",
            "a * 2.0": "__import__('os')._exit(3)",
            "exp(a)": "xp.no_such_function(a)",
            "maximum(a, b)": "__import__('time').sleep(60)",
            "where(a > b, a, b)": "print('chatter', flush=True) or xp.maximum(a, b)",
        }
    )
    run = run_overhead([NUMPY, ABSENT, faulty], cases=5, timeout=200)
    assert labels(run, faulty) == ["mismatch", "crashed", "error", "timed out", "timed"]
    assert labels(run, NUMPY) == ["timed"] * 5
    assert not run.succeeded
    lines = [line for block in report(run) for line in getattr(block, "lines", [])]
    assert "Absent: not installed (pip install absent)" in lines
    assert "Fake, a * 2.0: crashed (exit status 3)." in lines
    assert "Fake, maximum(a, b): timed out (no answer in 0.2 s)." in lines


def test_a_peers_process_is_clean(fake, monkeypatch):
    monkeypatch.setenv("OPENBLAS_L2_SIZE", "1024")
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    monkeypatch.setattr(_libraries, "core_count", lambda: 2)
    library = fake(
        {"a + b": "a + b if __import__('os').environ['OMP_NUM_THREADS'] == '1' else 1 / 0"},
        "import os, sys; assert 'jiffy' not in sys.modules; "
        "assert 'OPENBLAS_L2_SIZE' not in os.environ",
        try_one_thread=True,
    )
    run = run_overhead([library], cases=1)
    assert run.succeeded
    assert run.suites[0].rows[0].cells[library].one_thread
    assert "default mode failed" in run.suites[0].notes[-1]


def test_ctrl_c_keeps_the_finished_rows_and_ends_the_workers(fake, tmp_path):
    def progress(step, done, total):
        if done == 2:
            raise KeyboardInterrupt

    record = tmp_path / "pid"
    library = fake({}, f"import os; print(os.getpid(), file=open({str(record)!r}, 'w'))")
    run = run_overhead([library], cases=5, progress=progress)
    assert run.interrupted
    assert labels(run, library) == ["timed"] * 2
    with pytest.raises(ProcessLookupError):
        os.kill(int(record.read_text()), 0)


def test_turns_rotate():
    order = []
    _runner.take_turns({key: lambda key=key: order.append(key) for key in "abc"}, 3)
    assert "".join(order) == "abcbcacab"


def test_the_best_mode_is_kept_unless_one_is_wrong():
    default, single = (
        _process.Worker(NUMPY, Settings(), one_thread=flag) for flag in (False, True)
    )
    slow, fast, wrong = Timing([2.0]), Timing([1.0]), Failure("mismatch")
    assert _runner.best_mode(NUMPY, {default: slow, single: fast}) is fast
    assert _runner.best_mode(NUMPY, {default: fast, single: slow}) is fast
    assert _runner.best_mode(NUMPY, {default: fast, single: wrong}) is wrong


@pytest.mark.parametrize(("times", "rounds"), [([2, 2, 2], 3), ([2, 1.1, 2], 7)])
def test_a_mode_is_dropped_only_if_it_always_loses(times, rounds):
    default, single = (
        _process.Worker(NUMPY, Settings(), one_thread=flag) for flag in (False, True)
    )
    other = _process.Worker(ABSENT, Settings())
    blocks = {default: lambda: 1, single: itertools.cycle(times).__next__, other: lambda: 9}
    samples = _runner.take_turns(blocks, 7)
    assert [len(each) for each in samples.values()] == [7, rounds, 7]


LAZY = """
import time
class Promise:
    computed = 0
    def __init__(self, value): self.value = value
    def __add__(self, other): return Promise(self.value + other.value)
    def wait(self):
        Promise.computed += 1
        time.sleep(0.05 if Promise.computed == 1 else 0.003)
        return numpy.ones(2**23)  # 64 MiB
import numpy
ADAPTER = dataclasses.replace(
    ADAPTER, array=Promise, to_numpy=lambda x: x.value, force="({}).wait()"
)
"""


def test_a_lazy_library_is_timed_at_its_true_cost(fake):
    # Sleeping takes at least as long as asked, so these bounds hold on any machine.
    library = fake({}, LAZY)
    timing = run_overhead([library], cases=1).suites[0].rows[0].cells[library]
    assert min(timing.samples + timing.single_calls) >= 0.003
    assert timing.first_call >= 0.05
    assert 60 << 20 < timing.peak_bytes < 80 << 20


def test_each_library_gets_the_threads_and_the_device_asked_for(fake):
    prelude = (
        "import os; assert os.environ['OMP_NUM_THREADS'] == os.environ['JIFFY_NUM_THREADS'] == '3'"
    )
    library = fake({}, prelude, try_one_thread=True)
    run = run_overhead([JIFFY, library], cases=1, threads=3)
    assert labels(run, library) == ["timed"]
    assert run.settings["threads"] == 3
    assert "threads: 3" in run.libraries[JIFFY]
    assert run_overhead([NUMPY], cases=1, device="gpu").libraries[NUMPY].label == "unsupported"


def test_another_interpreter_keeps_its_own_packages(tmp_path):
    python = tmp_path / "python"
    python.write_text(f'#!/bin/sh\necho "$PYTHONPATH" > "$0.path"\nexec {sys.executable} "$@"\n')
    python.chmod(0o755)
    run = run_overhead([NUMPY], cases=1, interpreters={"numpy": str(python)})
    assert labels(run, NUMPY) == ["timed"]
    assert (tmp_path / "python.path").read_text().strip() == os.environ.get("PYTHONPATH", "")
    for answer in ("I am no Python", "42"):
        python.write_text(f"#!/bin/sh\necho {answer}\n")
        run = run_overhead([NUMPY], cases=1, interpreters={"numpy": str(python)})
        assert isinstance(run.libraries[NUMPY], Failure)


@pytest.mark.parametrize(("isolate", "processes"), [(False, 1), (True, 3)])
def test_isolated_cases_get_new_processes(isolate, processes, fake, tmp_path):
    record = tmp_path / "pids"
    library = fake({}, f"import os; print(os.getpid(), file=open({str(record)!r}, 'a'))")
    rows = run_overhead([library], cases=3, isolate=isolate).suites[0].rows
    assert sum(row.cells[library].peak_bytes is not None for row in rows) == processes
    assert len(set(record.read_text().split())) == processes


def test_the_interval_holds_the_median_as_often_as_it_says():
    assert Timing([1, 2, 3, 4, 5]).interval is None
    assert Timing([3, 1, 2, 6, 5, 4, 7]).interval == (1, 7)
    samples = np.random.default_rng(0).lognormal(size=(2000, 20)).tolist()
    covered = np.mean([low < 1 < high for low, high in (Timing(each).interval for each in samples)])
    assert 0.95 <= covered < 0.98


def test_a_percentile_needs_enough_calls():
    timing = Timing([1], single_calls=list(range(50, 0, -1)))
    assert timing.percentiles == {"p50": 25, "p90": 45, "p99": None}


def test_a_variable_may_have_the_name_of_a_built_in():
    program = Program("range[0]", lambda: {"range": (0, 1)}, dict)
    assert len(program.time_single_calls(3)) == 3


def test_state_is_made_afresh_between_runs():
    runs = []

    def variables():
        runs.append([])
        return {"calls": runs[-1]}

    Program("calls.append(0)", variables, dict, longest_run=100).time_block(250)
    assert [len(calls) for calls in runs] == [111, 111, 56]  # Each with its untimed lead-in.


@pytest.mark.parametrize(
    ("seconds", "options", "made"), [(1, {}, 1), (0.01, {}, 2), (1, {"shortest_lead_in": 4}, 5)]
)
def test_only_a_long_call_without_state_goes_without_a_lead_in(seconds, options, made):
    calls = []
    program = Program("calls.append(0)", lambda: {"calls": calls}, dict, **options)
    program.knowing(seconds).time_block(1)
    assert len(calls) == made


@pytest.mark.parametrize(
    "results",
    [
        {},
        {"x": np.float32([1, 2.001])},
        {"x": np.float32([1, np.nan])},
        {"x": np.float32([[1, 2]])},
        {"x": np.float64([1, 2])},
    ],
)
def test_a_different_result_is_a_mismatch(results):
    with pytest.raises(Failure, match="mismatch"):
        check(results, {"x": np.float32([1, 2])})


@pytest.mark.parametrize("change", [{"weight_decay": 0}, {"tau": 0}, {"gamma": 1}, {"lr": 2e-3}])
def test_an_update_that_skips_work_is_a_mismatch(change):
    def agent(weights, hyper):
        return ReferenceAgent(weights, dataclasses.replace(hyper, **change))

    suite = _suites.load("dqn")
    adapter = Adapter("", np, np.array, np.asarray, agent=agent)
    for case in suite.cases()[:2]:
        with pytest.raises(Failure, match="mismatch"):
            check(suite.program(adapter, case.name, case.inputs).results(), case.expected)


def test_a_constant_action_is_a_mismatch():
    for case in _suites.load("dqn").cases()[2:]:
        assert set(case.expected["the action"]) == {0, 1}


def test_a_run_of_updates_stays_clear_of_subnormals():
    suite = _suites.load("dqn")
    for case in suite.cases()[:2]:
        run = suite.program(None, case.name, case.inputs).longest_run
        agent = ReferenceAgent(case.inputs["weights"], Hyperparameters())
        for batch in itertools.islice(itertools.cycle(case.inputs["batches"]), run + run // 10 + 1):
            agent.update(*batch)
        for moment in agent.means + agent.squares:
            assert abs(moment[moment != 0]).min() > np.finfo(np.float32).tiny


@pytest.mark.parametrize(
    ("name", "index"),
    [
        ("dqn", 0),
        ("dqn", 2),
        ("transforms", 0),
        ("transforms", 2),
        ("transforms", 4),
    ],
)
def test_compiled_jiffy_is_timed_on_replays_alone(name, index, monkeypatch):
    events = []
    compile, timeit = jiffy.compile, _program.timeit.Timer.timeit

    def watched(function):
        return counted(function, compile, events)[0]

    def timed(timer, calls):
        events.clear()
        return timeit(timer, calls)

    monkeypatch.setattr(jiffy, "compile", watched)
    monkeypatch.setattr(_program.timeit.Timer, "timeit", timed)
    suite = _suites.load(name)
    case = suite.cases()[index]
    adapter = dataclasses.replace(_adapters.load(".jiffy:COMPILED"), compile=watched)
    program = suite.program(adapter, case.name, case.inputs)
    program.results()
    assert events
    for calls in (1, 20):
        program.time_block(calls)
        assert not events


def test_no_function_meets_a_shape_twice():
    lives = []

    def compile(function):
        shapes = []
        lives.append(shapes)
        return lambda x, y: shapes.append(x.shape)

    suite = _suites.load("transforms")
    case = suite.cases()[-1]
    adapter = Adapter("", np, np.array, np.asarray, compile=compile)
    suite.program(adapter, case.name, case.inputs).time_block(10_000)
    assert sum(map(len, lives)) > 10_000
    assert all(len(set(shapes)) == len(shapes) for shapes in lives)


def test_a_replay_that_ignores_its_arguments_is_a_mismatch():
    def compile(function):
        results = []
        return lambda *arguments: results.append(function(*arguments)) or results[0]

    suite = _suites.load("transforms")
    adapter = Adapter("", np, np.array, np.asarray, compile=compile)
    for case in suite.cases()[:4]:
        with pytest.raises(Failure, match="mismatch"):
            check(suite.program(adapter, case.name, case.inputs).results(), case.expected)


@pytest.mark.parametrize("value", [np.float32(2), np.arange(6).reshape(2, 3).T, np.zeros((0, 2))])
def test_arrays_cross_the_pipe_unchanged(value):
    received = decode(encode({"x": [value]}))["x"][0]
    np.testing.assert_array_equal(received, value, strict=True)
