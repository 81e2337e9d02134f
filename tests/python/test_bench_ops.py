"""The ops suite, and the functions of opperf."""

import dataclasses
import itertools
import json

import numpy as np
import pytest
from workloads import COMPILED, JIFFY, NUMPY, checked

import jiffy as jf
from jiffy.bench import (
    _opperf,
    _runner,
    run_benchmark_operator,
    run_op_benchmarks,
    run_performance_test,
)
from jiffy.bench._adapters import Unsupported
from jiffy.bench._libraries import LIBRARIES
from jiffy.bench._results import Failure, Row, Run, SuiteResult, Timing
from jiffy.bench._suites import UsageError, ops
from jiffy.bench._suites.ops import listing, programs
from jiffy.bench._suites.ops.inputs import DEFAULTS

MEMORY = "max_storage_mem_alloc_cpu/0"
QUICK = {"warmup": 1, "runs": 2}


def verify(case, adapter):
    checked(adapter, ops.OPS, case)


def jiffy_with(**functions):
    return dataclasses.replace(JIFFY, functions=functions)


def cases(name, dtype="float32", size=(6, 8), **options):
    return ops.cases_of(listing.find(name), dtype, size, **options)


@pytest.mark.parametrize("category", dict.fromkeys(op.category for op in listing.listed()))
def test_every_op_agrees_with_numpy_forward_and_backward(category):
    for op in listing.select([category]):
        call = op.bind(op.filled((6, 8)), (6, 8), "float32")
        ops.reference_in("numpy", call)(call.arrays)  # So Jiffy is not its own reference.
        for case in cases(op.name, size=(48, 48) if category == "Random" else (6, 8)):
            assert case.group == category
            verify(case, JIFFY)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float64", "int32", "int64"])
@pytest.mark.parametrize("adapter", [JIFFY, COMPILED], ids=["eager", "compiled"])
def test_other_dtypes(adapter, dtype):
    for case in ops.suite_for(dtype, only=["add,max", "argsort", "zeros"]).cases():
        assert case.inputs["call"]["dtype"] == dtype
        verify(case, adapter)


@pytest.mark.parametrize("size", [(7,), (3, 4, 5)])
def test_other_ranks(size):
    for name in ("split", "matmul", "linalg.solve", "conv2d", "take"):
        for case in cases(name, size=size):
            verify(case, JIFFY)


def test_each_listed_op_is_timed_or_named_in_the_closing_note(monkeypatch):
    names = {op.name for op in listing.listed()}
    assert set(DEFAULTS) <= names
    assert ops.suite_for().notes[-1].startswith("Not covered: ")
    assert set(ops.suite_for().notes[-1][13:-1].split(", ")) == names - set(DEFAULTS)
    monkeypatch.delitem(DEFAULTS, "tanh")
    assert " tanh," in ops.suite_for().notes[-1]


def test_only_what_has_a_gradient_has_a_backward_row():
    suite = ops.suite_for(only=["floor", "exp", "argmax", "put", "normal"])
    names = [case.name for case in suite.cases()]
    assert names == ["exp", "exp backward", "floor", "argmax", "put", "random.normal"]


def test_a_wrong_value_gradient_or_distribution_is_a_mismatch():
    forward, backward = cases("exp")
    with pytest.raises(Failure, match="mismatch"):
        verify(forward, jiffy_with(exp=jf.exp2))
    steep = jiffy_with(exp=lambda x: jf.exp(x) + 0.05 * (x - jf.stop_gradient(x)))
    verify(forward, steep)
    with pytest.raises(Failure, match="the gradient for x"):
        verify(backward, steep)
    [draws] = cases("normal", size=(128, 128))
    with pytest.raises(Failure, match="a moment of the draws"):
        verify(draws, jiffy_with(**{"random.normal": jf.random.gumbel}))


def test_what_an_op_leaves_open_is_no_mismatch():
    def eigh(x):
        values, vectors = jf.linalg.eigh(x)
        return values, -vectors

    for case in cases("eigh"):
        verify(case, jiffy_with(**{"linalg.eigh": eigh}))
    verify(cases("partition")[0], jiffy_with(partition=lambda x, kth, axis: jf.sort(x, axis)))
    verify(cases("argmax")[0], jiffy_with(argmax=lambda x, axis: x.argmax(axis).astype("int32")))


def test_a_missing_op_or_another_precision_is_unsupported_but_a_fault_is_not():
    with pytest.raises(Unsupported, match="it has no erf"):
        verify(cases("erf")[0], NUMPY)
    with pytest.raises(Unsupported, match="it gives float64, not float32"):
        verify(cases("interp")[0], NUMPY)
    with pytest.raises(ZeroDivisionError):
        verify(cases("exp")[0], jiffy_with(exp=lambda x: 1 // 0))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"only": ["sofmax"]}, "Did you mean softmax"),
        ({"only": ["qqq"]}, "The categories are creation, elementwise"),
        ({"only": ["fromiter"]}, "no default inputs"),
        ({"only": ["inv"], "dtype": "int32"}, "Not covered in int32: linalg.inv"),
        ({"dtype": "float8"}, "choose from float16"),
    ],
)
def test_refusals(arguments, message):
    with pytest.raises(UsageError, match=message):
        ops.suite_for(**arguments)


def test_large_tensors(monkeypatch):
    monkeypatch.setattr(programs, "available_bytes", lambda: 20 << 30)
    with pytest.raises(UsageError, match="need 96 GiB for each library, and 20 GiB are available"):
        ops.suite_for(large=True)
    with pytest.raises(UsageError, match="96 GiB"):
        run_op_benchmarks("add", "float32", "cpu", "native", "ON", 1, 1)

    monkeypatch.setattr(programs, "LARGE_ELEMENTS", 3 * 128 * 128)
    suite = ops.suite_for(large=True, only=["add,sum,matmul,hstack,zeros,normal,det,tril"])
    assert suite.notes[-1] == "Not covered on large tensors: tril, linalg.det."
    for case in suite.cases():
        verify(case, JIFFY)

    def overflowing(x1, x2):
        assert x1.shape == (384, 128)
        return jf.concat([(x1 + x2)[:256], x1[256:]])

    with pytest.raises(Failure, match="mismatch"):
        verify(suite.cases()[1], jiffy_with(add=overflowing))
    [result] = run_op_benchmarks("add", "float32", "cpu", "native", "on", 1, 1)["add"]
    assert result["inputs"] == {"x1": (384, 128), "x2": (384, 128)}
    assert result[MEMORY] >= 384 * 128 * 4 / 1000


def test_large_tensors_are_refused_in_a_worker_that_lacks_the_memory(monkeypatch):
    monkeypatch.setattr(programs, "lack_of_memory", lambda dtype: "too little")
    with pytest.raises(Unsupported, match="too little"):
        verify(cases("add", size=(128, 128), large=True)[0], JIFFY)


def test_results_have_the_keys_of_opperf():
    inputs = [{"lhs": (10, 100), "rhs": (10, 100)}, {"x1": [1, 2, 3], "x2": np.ones(3)}]
    added, multiplied = run_performance_test([jf.add, "multiply"], inputs, **QUICK)
    assert [each["inputs"] for each in added["add"]] == [inputs[0], {"x1": (3,), "x2": (3,)}]
    first = multiplied["multiply"][0]
    times = {
        f"avg_{what}_{direction}_multiply"
        for what in ("time", "kernel_time")
        for direction in ("forward", "backward")
    }
    assert set(first) == {"inputs", MEMORY, *times}
    assert first[MEMORY] == 12.0  # The product and two gradients.
    json.dumps(multiplied)


def test_the_python_profiler_gives_milliseconds_and_percentiles(monkeypatch):
    now, costs = [0.0], itertools.chain([9.0] * 4, (0.001 * each for each in range(1, 999)))

    def op(x):
        now[0] += next(costs)
        return x

    monkeypatch.setattr(_opperf.time, "perf_counter", lambda: now[0])
    [found] = run_performance_test(op, [{"x": (2,)}], False, profiler="python", warmup=2, runs=101)
    [result] = found["op"]
    keys = ("avg_time_forward", "avg_time", "p50_time", "p90_time", "p99_time")
    assert [result[f"{key}_op"] for key in keys] == pytest.approx([51, 51, 51, 91, 100])


def test_a_tuple_is_a_shape_only_where_an_array_belongs():
    seen = []

    def op(x, w, axis, scale=1):
        seen.append((x.shape, x.dtype, w, axis, scale))
        return x.sum(axis) * scale

    own = jf.ones((2, 3)).T
    inputs = [{"x": (2, 3), "w": own, "axis": (0, 1), "scale": 2}]
    run_performance_test(op, inputs, False, dtype=np.float64, **QUICK)
    assert seen[0][2] is own
    assert seen[0][:2] + seen[0][3:] == ((2, 3), jf.float64, (0, 1), 2)
    for name, given in {
        "reshape": {"x": (4, 6), "shape": (3, 8)},
        "pad": {"x": (4, 6), "pad_width": (1, 2)},
        "concatenate": {"arrays": [(2, 3), (4, 3)]},
        "take": {"x": (4, 6), "indices": (3,), "axis": 0},
        "linalg.cholesky": {"x": (5, 5)},
        "einsum": {"operands": ["ij,j->i", (2, 3), (3,)]},
    }.items():
        [result] = run_performance_test(name, [given], **QUICK)[0][name]
        assert result["inputs"] == given
        assert f"avg_time_backward_{name}" in result


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"ctx": "gpu(1)"}, "CPU alone"),
        ({"ctx": "tpu"}, "'cpu' or 'gpu'"),
        ({"profiler": "cpp"}, "'native' or 'python'"),
        ({"runs": 0}, "at least 1"),
        ({"warmup": 1.5}, "an integer"),
        ({"dtype": "f32"}, "choose from"),
        ({"ops": ["add", "subtrct"]}, "Did you mean subtract"),
        ({"ops": 3}, "a name or a function"),
        ({"inputs": []}, "one or more dicts"),
        ({"inputs": [{"x1": (2,)}]}, "needs an input for its parameter 'x2'"),
        ({"inputs": [{"x1": (2,), "x3": 1}]}, "it has x1, x2"),
        ({"inputs": [{"x1": (-2,), "x2": 1}]}, "negative extent"),
        ({"inputs": [{"x1": 1, "x2": 1}, {"x1": (2,), "x2": (3,)}]}, "broadcast"),
    ],
)
def test_bad_arguments_raise_before_any_timing(monkeypatch, arguments, message):
    monkeypatch.delattr(_opperf._Trial, "time")
    with pytest.raises(ValueError, match=message):
        run_performance_test(**{"ops": "add", "inputs": [{"x1": (2,), "x2": (2,)}], **arguments})


def test_many_ops_are_merged_and_go_backward_where_they_can():
    chosen = ["exp", jf.floor, "argmax", "eig", "losses", jf.cross, jf.linalg.cross]
    found = run_op_benchmarks(chosen, "float32", "cpu", "python", "off", 0, 1)
    backward = {name: f"avg_time_backward_{name}" in result for name, [result] in found.items()}
    assert backward == {
        **dict.fromkeys(["exp", "nn.huber_loss", "nn.mse_loss", "cross", "linalg.cross"], True),
        **dict.fromkeys(["floor", "argmax", "eig"], False),
    }


def test_one_op_runs_in_each_librarys_own_process(monkeypatch, capsys):
    monkeypatch.setattr(ops, "OPS", dataclasses.replace(ops.OPS, libraries=("jiffy", "numpy")))
    found = run_benchmark_operator("sum", (4, 6), {"axis": (0, 1)}, run_backward=True, **QUICK)
    [ours], [theirs] = found["jiffy"]["sum"], found["numpy"]["sum"]
    assert ours["inputs"] == theirs["inputs"] == {"x": (4, 6), "axis": (0, 1)}
    assert {"avg_time_backward_sum", "avg_kernel_time_forward_sum"} <= set(ours)
    assert "avg_time_forward_sum" in theirs
    assert theirs["failure_backward_sum"].startswith("unsupported")
    assert "NumPy: {'sum'" in capsys.readouterr().out
    [ours] = run_benchmark_operator("add", ctx="gpu", **QUICK)["jiffy"]["add"]
    assert ours["failure_forward_add"].startswith("unsupported")


def test_the_backward_time_across_libraries_is_a_difference(monkeypatch):
    torch, mlx = LIBRARIES["torch"], LIBRARIES["mlx"]
    rows = [
        Row("exp", {torch: Timing([0.001, 0.003])}),
        Row("exp backward", {torch: Timing([0.005], single_calls=[0.006], peak_bytes=2000)}),
    ]
    libraries = {torch: "2", mlx: Failure("not installed")}
    run = Run(2, libraries, [SuiteResult("Ops", "", False, [torch], rows)])
    monkeypatch.setattr(_runner, "measure", lambda *arguments: run)
    found = run_benchmark_operator(jf.exp, run_backward=True, profiler="python")
    [result] = found.pop("torch")["exp"]
    assert not found
    keys = ("avg_time_forward_exp", "avg_time_backward_exp", "p99_time_exp", MEMORY)
    assert [result[key] for key in keys] == pytest.approx([2, 3, 6, 2])


def test_an_argument_that_numpy_lacks_is_checked_against_jiffy_in_float64():
    for case in cases("conv2d", chosen={"stride": 2}):
        verify(case, JIFFY)
    with pytest.raises(Unsupported, match="stride"):
        verify(cases("conv2d", chosen={"stride": 2})[0], NUMPY)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"size": "128x128"}, "size must be a shape"),
        ({"size": (0, 3)}, "size must be a shape"),
        ({"size": (2**30, 2**30)}, "do not fit"),
        ({"additional_inputs": {"axis": 2}}, "axis 2"),
        ({"additional_inputs": [1]}, "must be a dict"),
        ({"name": len}, "no default inputs"),
    ],
)
def test_bad_arguments_start_no_process(monkeypatch, arguments, message):
    monkeypatch.delattr(_runner, "measure")
    with pytest.raises(ValueError, match=message):
        run_benchmark_operator(**{"name": "sum", **arguments})


@pytest.mark.parametrize(
    ("name", "inputs", "kilobytes"),
    [("ones", {"shape": (50, 50)}, 10), ("flip", {"x": (50, 50)}, 0)],
)
def test_memory_counts_new_arrays_and_not_views(name, inputs, kilobytes):
    [results] = run_performance_test(name, [inputs], run_backward=False, runs=1)
    assert results[name][0]["max_storage_mem_alloc_cpu/0"] == kilobytes
