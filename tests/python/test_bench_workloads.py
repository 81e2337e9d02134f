"""The named benchmarks, the kernels and the adapters, on Jiffy and NumPy, in this process."""

import argparse
import dataclasses
import shlex

import numpy as np
import pytest
from subprocesses import output_of
from workloads import COMPILED, JIFFY, NUMPY, SMALL, checked, only_case, suite_of

import jiffy as jf
from jiffy.bench import _suites
from jiffy.bench._adapters import Unsupported
from jiffy.bench._commands import bench
from jiffy.bench._libraries import LIBRARIES
from jiffy.bench._results import Failure
from jiffy.bench._runner import check
from jiffy.bench._suites import UsageError, digests, named
from jiffy.bench._suites.named import programs
from jiffy.bench._suites.named.jobs import BENCHMARKS, Job


def job_of(line):
    return Job(**only_case(line).inputs)


def call_once(adapter, line):
    case = only_case(line)
    program = named.NAMED.program(adapter, case.name, case.inputs)
    program.timer().timeit(1)
    return program


@pytest.fixture
def jobs(monkeypatch):
    """The jobs of a command line, without the cost of their references."""
    monkeypatch.setattr(programs, "reference", lambda job: np.zeros(1))
    return lambda line: [(Job(**case.inputs), case.size) for case in suite_of(line).cases()]


def test_every_name_has_a_sample():
    assert {line.split()[0] for line in SMALL} == set(BENCHMARKS)


@pytest.mark.parametrize("dtype", ["float32", "float16", "bfloat16", "float64"])
@pytest.mark.parametrize("line", SMALL)
def test_each_benchmark_matches_its_reference(line, dtype):
    suite = suite_of(f"{line} --dtype {dtype}")
    (case,) = suite.cases()
    for adapter in [JIFFY, COMPILED] + [NUMPY] * (dtype != "bfloat16"):
        checked(adapter, suite, case)


def _convolved(x, w):
    result = np.zeros((1, 3, 2, len(w)))
    for row, column, out in np.ndindex(result.shape[1:]):
        result[0, row, column, out] = (x[0, row : row + 2, column : column + 3] * w[out]).sum()
    return result


def _rotated(x, *ranges):
    angles = np.arange(5)[:, None] * 10000.0 ** (-np.arange(3) / 3)
    return (x.view(complex) * np.exp(1j * angles)).view(float)


@pytest.mark.parametrize(
    ("line", "formula"),
    [
        ("add --size 2x3 --size 3", lambda x, y: 100 * x + y),
        ("mul --size 2x3 --size 3x2 --transpose 1,0", lambda x, y: x.T**100 * y),
        ("scalar_mul --size 5", lambda x: x * (31 / 32) ** 100),
        ("matmul_square --size 3x3", lambda x: np.linalg.matrix_power(x, 11)),
        ("linear --size 2x3 --size 2 --size 4x3", lambda w, b, x: np.einsum("oi,ni->no", w, x) + b),
        ("sum_axis --size 2x3x4 --axis 0,2 --transpose 0,2,1", lambda x: np.einsum("ijk->k", x)),
        ("topk --size 7x2 --axis 0", lambda x: np.sort(x, axis=0)[-2:]),
        ("softmax --size 2x3 --axis 0", lambda x: np.exp(x) / np.exp(x).sum(axis=0)),
        ("logsumexp --size 2x3", lambda x: np.logaddexp.reduce(x, axis=1)),
        (
            "cross_entropy --size 4x3",
            lambda x, at: -np.log(np.exp(x[range(4), at[:, 0]]) / np.exp(x).sum(axis=1)).mean(),
        ),
        ("rope --size 2x5x6", _rotated),
        ("conv2d --size 1x4x4x2 --size 3x2x3x2", _convolved),
    ],
)
def test_the_reference_is_the_stated_operation(line, formula):
    job = job_of(f"{line} --dtype float64")
    np.testing.assert_allclose(
        programs.reference(job), formula(*programs._operands(job)), rtol=1e-9
    )


@pytest.mark.parametrize("line", ["mul", "scalar_mul", "matmul_square"])
@pytest.mark.parametrize("size", ["1x1", "2x2", "64x64"])
def test_a_chain_stays_normal_and_finite_in_float16(line, size):
    job = job_of(f"{line} {f'--size {size} ' * (1 + (line == 'mul'))} --dtype float16")
    # Magnitudes only grow or only shrink, so the ends bound the rest.
    for operations in (1, job.operations):
        values = abs(programs.reference(dataclasses.replace(job, operations=operations)))
        assert np.finfo(np.float16).tiny < values.min() <= values.max() < np.finfo(np.float16).max


@pytest.mark.parametrize("line", SMALL)
def test_a_compiler_is_called_once_for_each_operation(line):
    calls = []

    def compile(function):
        return lambda *arrays: calls.append(arrays) or function(*arrays)

    call_once(dataclasses.replace(NUMPY, compile=compile), line)
    assert len(calls) == BENCHMARKS[line.split()[0]].operations
    assert all(isinstance(each, np.ndarray) for arrays in calls for each in arrays)


@pytest.mark.parametrize("line", ["add --size 4x4 --size 4x4", "sum_all --size 4x4"])
def test_compiled_jiffy_replays_one_op_a_hundred_times(line, capsys):
    compiled = []

    def compile(function):
        compiled.append(jf.compile(function))
        return compiled[-1]

    call_once(dataclasses.replace(COMPILED, compile=compile), line)
    compiled[0].explain()
    assert "replayed 97 times, as 1 op" in capsys.readouterr().out


def test_every_repeat_is_forced_together():
    forced = []
    call_once(dataclasses.replace(NUMPY, finish=forced.append), "sort --size 4x4")
    (results,) = forced
    assert len(set(map(id, results))) == 10


@pytest.mark.parametrize(("has_views", "transposes"), [(True, 1), (False, 10)])
def test_a_library_without_views_transposes_in_each_operation(has_views, transposes):
    made = []
    functions = {"transpose": lambda x, order: made.append(order) or x.transpose(order)}
    adapter = dataclasses.replace(NUMPY, has_views=has_views, functions=functions)
    line = "cumsum --size 4x5 --transpose 1,0"
    program, case = call_once(adapter, line), only_case(line)
    assert len(made) == transposes
    check(program.results(), case.expected, case.tolerance)


@pytest.mark.parametrize(
    ("line", "change"),
    [
        ("add --size 40x40 --size 40x40", {"operations": 99}),
        ("scalar_mul --size 40x40 --dtype bfloat16", {"operations": 99}),
        ("matmul_square --size 40x40", {"operations": 9}),
        ("matmul_square --size 40x40", {"transposes": [[1, 0]]}),
        ("softmax --size 40x40 --dtype bfloat16", {"axes": [0]}),
        ("argmax --size 40x40", {"axes": [0]}),
        ("relu --size 40x40", {"dtype": "float64"}),
        ("relu --size 40x40", {"sizes": [[20, 80]]}),
    ],
)
def test_other_work_is_a_mismatch(line, change):
    case = only_case(line)
    with pytest.raises(Failure, match="mismatch"):
        checked(JIFFY, named.NAMED, dataclasses.replace(case, inputs=case.inputs | change))


def test_a_digest_is_small_and_notices_any_one_wrong_element():
    values = digests.draw(0, (300, 301))
    expected = digests.digest(values, "float32")
    assert sum(np.size(each) for each in expected.values()) < 1000
    for position in (0, 12345, 54321, values.size - 2):
        wrong = values.copy()
        wrong.flat[position] += 0.1
        with pytest.raises(Failure, match="mismatch"):
            check(digests.digest(wrong, "float32"), expected, digests.tolerance(values, "float32"))


def test_drawn_values_are_fixed_and_exact_in_their_dtype():
    assert digests.draw(0, [2]).tolist() == [1.764052391052246, 0.40015721321105957]
    values = digests.draw(1, [5000])
    converted = JIFFY.to_numpy(JIFFY.array_as(values, "bfloat16"))
    assert np.array_equal(digests.rounded(values, "bfloat16"), converted)
    assert set(digests.draw(0, [100], "int8", (-1, 2)).tolist()) == {-1, 0, 1}


@pytest.mark.parametrize(
    "text", ["8x16", "8X16", "8,16", "8\N{MULTIPLICATION SIGN}16", "8 16", " 8 x 16 ", "(8, 16)"]
)
def test_sizes_as_people_type_them(text):
    assert only_case(f"relu --size {shlex.quote(text)}").name == "relu 8x16"


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("matmull", "choose from matmul, matmul_square"),
        *(
            (f"relu --size={size}", "expected whole numbers")
            for size in ("", "8x", "0x8", "-8", "1.5", "1,024", "2,500x8", "8xx8", "9" * 5000)
        ),
        ("relu --size 1x1x1x1x1x1x1x1x1", "at most 8 dimensions"),
        ("relu --size 1000000x1000000", "are available"),
        ("add --size 1000000x1 --size 1x1000000", "are available"),
        ("add --size 4x4", "add has 2 operands"),
        ("relu --size 4 --size 4", "relu has 1 operand:"),
        ("add --size 4x3 --size 4", "3 and 4 do not broadcast"),
        ("matmul --size 4x3 --size 4x3", "3 != 4"),
        ("matmul --size 2x4x4 --size 3x4x4", "2 and 3 do not broadcast"),
        ("matmul_square --size 4x3", "must be equal"),
        ("linear --size 4x3 --size 4 --size 2x4", "w, b and x"),
        ("linear --size 4x3 --size 3 --size 2x3", "do not broadcast"),
        ("concatenate --size 4x3 --size 5x3", "only along axis 1"),
        ("cross_entropy --size 2x3x4", "EXAMPLESxCLASSES"),
        ("rope --size 4x3", "even number"),
        ("conv1d --size 1x8x3 --size 2x3x4", "BATCHxLENGTHxCHANNELS"),
        ("conv2d --size 1x2x8x3 --size 2x3x3x3", "larger than the input"),
        ("sum_axis --axis 2", "choose from -2, -1, 0, 1"),
        ("sum_axis --axis 1,-1", "repeated"),
        ("sum_axis --axis one", "as in 1 or 0,2"),
        ("sum_axis --axis 0 --axis 1", "give it once"),
        ("sort --axis 0,1", "one --axis"),
        ("softmax --fused --axis 0,1", "one --axis"),
        ("relu --transpose 0,0", "each of 0,1 once"),
        ("relu --transpose 0,2,1", "each of 0,1 once"),
        ("relu --transpose 1,0 --transpose 1,0", "at most once"),
        ("relu --dtype int32", "choose from float32"),
        ("relu --sweep --size 4", "leave out --size"),
    ],
    ids=lambda value: value[:40],
)
def test_what_cannot_be_timed_is_refused(line, message):
    with pytest.raises(UsageError, match=message):
        suite_of(line)


def test_a_dtype_may_be_repeated_but_not_changed(capsys):
    assert job_of("add --size 2 --size 2 --dtype float16 --dtype Float16").dtype == "float16"
    parser = argparse.ArgumentParser()
    bench.configure(parser)
    assert parser.parse_args([]).dtype is None
    with pytest.raises(SystemExit):
        parser.parse_args(["--dtype", "float16", "--dtype", "float32"])
    assert "share one" in capsys.readouterr().err


def test_flags_that_do_nothing_are_accepted_with_a_note():
    notes = suite_of("relu --axis 0 --fused").notes
    assert {"--axis has no effect on relu.", "--fused has no effect on relu."} <= set(notes)


@pytest.mark.parametrize("name", BENCHMARKS)
def test_each_name_works_without_flags_and_sweeps(name, jobs):
    ((job, size),) = jobs(name)
    assert (job.operations, size) == (BENCHMARKS[name].operations, None)
    sizes = [size for _, size in jobs(f"{name} --sweep")]
    assert sizes == sorted(set(sizes))
    assert sizes[0] <= 64
    assert (sizes[-1], suite_of(f"{name} --sweep").swept) in [
        (2**24, "element"),
        (2048**3, "multiply-add"),
    ]


@pytest.mark.parametrize("name", BENCHMARKS)
def test_the_smallest_cases_of_a_sweep_are_right(name, monkeypatch):
    smallest = named._sweep(name)[:2]
    monkeypatch.setattr(named, "_sweep", lambda name: smallest)
    suite = suite_of(f"{name} --sweep")
    for case in suite.cases():
        for adapter in (JIFFY, COMPILED, NUMPY):
            checked(adapter, suite, case)


def test_a_huge_case_makes_fewer_operations_and_says_so(jobs):
    line = "softmax --size 4096x4096"
    assert jobs(line)[0][0].operations == 10
    assert "10 of the usual 100" in suite_of(line).notes[0]


def test_reading_the_flags_does_not_import_numpy():
    source = """
        import argparse, sys
        from jiffy.bench._commands import bench
        from jiffy.bench._suites import named
        parser = argparse.ArgumentParser()
        bench.configure(parser)
        named.suite_for("add", parser.parse_args([]))
        print("numpy" in sys.modules)
    """
    assert output_of(source) == ["False"]


def test_the_calls_are_right():
    suite = _suites.load("calls")
    for case in suite.cases():
        for adapter in (JIFFY, NUMPY):
            checked(adapter, suite, case)


def test_every_library_is_in_a_suite_that_it_can_run():
    suites = [named.NAMED, *map(_suites.load, ("calls", "loops"))]
    assert {name for suite in suites for name in suite.libraries} == set(LIBRARIES)


def test_a_function_is_the_librarys_own_unless_overridden():
    assert JIFFY.function("exp") is jf.exp
    assert NUMPY.function("linalg.inv") is np.linalg.inv
    assert dataclasses.replace(NUMPY, functions={"exp": abs}).function("exp") is abs
    assert (NUMPY.finishing("x"), dataclasses.replace(NUMPY, finish=id).finishing("x")) == (
        "x",
        "finish(x)",
    )


def test_what_a_library_lacks_is_unsupported():
    dqn = _suites.load("dqn")
    narrowing = dataclasses.replace(NUMPY, array=np.float32, cast=lambda array, dtype: array)
    for attempt in (
        lambda: NUMPY.function("linalg.nothing"),
        lambda: NUMPY.function("pi"),
        lambda: dataclasses.replace(NUMPY, functions={"exp": None}).function("exp"),
        lambda: NUMPY.gradient(np.exp),
        lambda: narrowing.array_as(np.ones(2), "float64"),
        lambda: call_once(NUMPY, "relu --size 4 --dtype bfloat16"),
        lambda: call_once(dataclasses.replace(NUMPY, lacks={"float32": ["relu"]}), "relu --size 4"),
        lambda: checked(NUMPY, dqn, dqn.cases()[0]),
    ):
        with pytest.raises(Unsupported):
            attempt()


def test_a_gradient_is_of_the_sum():
    x, y = jf.array([1.0, 2.0]), jf.array([3.0, 4.0])
    assert [each.tolist() for each in JIFFY.gradient(jf.multiply, [1])(x, y)] == [[1, 2]]
