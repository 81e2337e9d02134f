"""Each adapter against its real library, in a worker. Those that are not installed are skipped."""

import contextlib
import dataclasses
import importlib.util

import pytest
from subprocesses import output_of, run_python
from workloads import SMALL, only_case, shrunk

from jiffy.bench import _suites
from jiffy.bench._libraries import LIBRARIES, Settings
from jiffy.bench._process import Worker
from jiffy.bench._results import UNSUPPORTED, Failure
from jiffy.bench._runner import check
from jiffy.bench._suites import kernels
from jiffy.bench._suites.named import programs
from jiffy.bench._suites.named.jobs import Job

PEERS = [each for each in LIBRARIES.values() if each.family not in ("jiffy", "numpy")]


def require(library):
    if not importlib.util.find_spec(library.module.partition(".")[0]):
        pytest.skip(f"{library.title} is not installed")


@pytest.fixture(scope="module", params=PEERS, ids=lambda library: library.name)
def worker(request):
    require(request.param)
    with contextlib.ExitStack() as cleanup:
        worker = Worker(request.param, Settings(threads=1))
        cleanup.callback(worker.close)
        worker.start()
        yield worker


def run(worker, suite, cases):
    if worker.library.name not in _suites.load(suite).libraries:
        pytest.skip(f"{suite} leaves it out")
    for case in cases:
        try:
            reply = worker.ask("prepare", suite=suite, case=case.name, inputs=case.inputs)
            check(reply["results"], case.expected, case.tolerance)
        except Failure as failure:
            # MXNet has no agent, and the others need a C++ compiler.
            excused = worker.library.name in ("mxnet", "mlx-compiled", "tvm-ffi")
            if excused and failure.label == UNSUPPORTED:
                pytest.skip(failure.detail)
            pytest.fail(f"{case.name}: {failure}")


def test_the_named_benchmarks(worker):
    ranked = [programs.case(Job("ranked", [(9, 30)], [axis]), "ranked") for axis in (0, 1)]
    run(worker, "named", [*map(only_case, SMALL), *ranked])


def test_the_extra_kernels(worker):
    groups = {name: jobs for name, jobs in kernels.EXTRAS.items() if "float" not in name}
    run(worker, "kernels-extra", shrunk(groups))


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_narrow_dtypes(worker, dtype):
    lines = ["add --size 30x40 --size 40", "rope --size 50x16", "argmax --size 30x40"]
    run(worker, "named", [only_case(f"{line} --dtype {dtype}") for line in lines])


@pytest.mark.parametrize("suite", ["calls", "overhead", "dqn"])
def test_the_small_suites(worker, suite):
    run(worker, suite, _suites.load(suite).cases())


def test_transforms(worker, monkeypatch):
    monkeypatch.setattr("jiffy.bench._suites.transforms._CHAIN_LENGTH", 100)
    cases = _suites.load("transforms").cases()
    wanted = [case for case in cases if case.name.startswith(("chain", "vmap"))]
    assert len(wanted) == 2
    run(worker, "transforms", wanted)


@pytest.mark.parametrize("planned", _suites.load("loops").plan(), ids=lambda each: each.name)
def test_loops(worker, planned):
    if worker.library.name == "numba" and planned.group == "gradients":
        with pytest.raises(Failure, match="no gradients"):
            worker.ask("prepare", suite="loops", case=planned.name, inputs={})
    else:
        run(worker, "loops", (each.make() for each in [planned]))


def test_irregular_shapes(worker):
    case = _suites.load("irregular").cases()[1]
    inputs = {**case.inputs, "shapes": case.inputs["shapes"][:3]}
    run(worker, "irregular", [dataclasses.replace(case, inputs=inputs)])


@pytest.mark.parametrize(("name", "counts"), [("torch", ["2", "3"]), ("jax", ["1", "1"])])
def test_every_mode_of_the_sequence_models(name, counts):
    require(LIBRARIES[name])
    source = f"""
        from jiffy.bench._adapters.{name} import ADAPTER as adapter
        from jiffy.bench._runner import check
        from jiffy.bench._suites import sequences
        for planned in sequences.SEQUENCES.plan()[:2]:
            case = planned.make()
            modes = sequences.modes_of(adapter, case.name, case.inputs)
            for mode in modes:
                check(sequences.results_of(adapter, *mode), case.expected, case.tolerance)
            print(len(modes))
    """
    assert output_of(source) == counts


@pytest.mark.parametrize("name", ["torch", "jax", "mlx", "tensorflow", "mxnet"])
def test_gradients(name):
    require(LIBRARIES[name])
    source = f"""
        import numpy as np
        from jiffy.bench._adapters.{name} import ADAPTER as adapter
        adapter.set_training(True)
        x, y = (adapter.array_as(np.array(each), "float32") for each in ([1, 2], [3, 4]))
        for positions in ([1], [0, 1]):
            gradient = adapter.compile(adapter.gradient(lambda x, y: x * y, positions))
            gradient(x, y)  # A second call must not add to the first.
            results = gradient(x, y)
            adapter.finish(results)
            print([adapter.to_numpy(each).tolist() for each in results])
    """
    assert run_python(source).stdout.splitlines() == ["[[1.0, 2.0]]", "[[3.0, 4.0], [1.0, 2.0]]"]


@pytest.mark.parametrize("line", ["sum_all --size 4x4", "add --size 4 --size 4"])
def test_jit_is_given_one_operation_and_runs_it_a_hundred_times(line):
    source = f"""
        import dataclasses, jax
        from jiffy.bench._adapters.jax import ADAPTER
        from jiffy.bench._suites import named
        equations = []
        def compile(function):
            jitted = ADAPTER.compile(function)
            def call(*arrays):
                equations.append(len(jax.make_jaxpr(function)(*arrays).eqns))
                return jitted(*arrays)
            return call
        adapter = dataclasses.replace(ADAPTER, compile=compile)
        program = named.NAMED.program(adapter, "", {only_case(line).inputs!r})
        program.timer().timeit(1)
        print(equations == [1] * 100)
    """
    assert output_of(source) == ["True"]
