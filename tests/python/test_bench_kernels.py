"""The suites of large kernels: their cases, choosing among them, limits and cliffs."""

import csv
import dataclasses
import io
import json

import numpy as np
import pytest
from bench_runs import JIFFY, NUMPY, full_run, run_of, steady, texts
from workloads import checked, shrunk

import jiffy as jf
from jiffy._cli import main
from jiffy.bench import _adapters, _reports
from jiffy.bench._adapters import Unsupported
from jiffy.bench._reports import analysis, stored, tables
from jiffy.bench._results import Failure, Limit, Row, Timing
from jiffy.bench._runner import Probe
from jiffy.bench._suites import Demand, kernels, load, select
from jiffy.bench._suites.named import programs
from jiffy.bench._suites.named.jobs import Job


@pytest.mark.parametrize("groups", [kernels.FAMILIES, kernels.EXTRAS, {"": kernels.COMPOSITIONS}])
def test_the_cases_are_right_on_smaller_arrays(groups):
    for case in shrunk(groups):
        assert case.operations == 1
        for adapter in (_adapters.load(".jiffy"), _adapters.load(".jiffy:COMPILED")):
            checked(adapter, kernels.KERNELS, case)
        if "bfloat16" in case.name or "gradients" in case.name:
            with pytest.raises(Unsupported):
                checked(_adapters.load(".numpy"), kernels.KERNELS, case)
        else:
            checked(_adapters.load(".numpy"), kernels.KERNELS, case)


@pytest.mark.parametrize(
    ("job", "functions"),
    [
        (Job("argsort", [(30, 30)], [1]), {"argsort": lambda x, axis: jf.argsort(-x, axis=axis)}),
        (Job("scatter_add", [(9,), (30,), (30,)], [0]), {"scatter_add": lambda x, *_, axis: x}),
        (Job("conv1d_gradients", [(2, 30, 4), (5, 3, 4)]), {"square": lambda y: y * y * 1.01}),
    ],
)
def test_other_work_is_a_mismatch(job, functions):
    adapter = dataclasses.replace(_adapters.load(".jiffy"), functions=functions)
    with pytest.raises(Failure, match="mismatch"):
        checked(adapter, kernels.KERNELS, programs.case(job, job.name))


def test_every_case_has_odd_sizes_under_a_true_name():
    assert [len(jobs) for jobs in kernels.ODD_FAMILIES.values()] == [7, 10, 5, 7] * 2
    usual = {name for jobs in kernels.FAMILIES.values() for name in jobs}
    for jobs in kernels.ODD_FAMILIES.values():
        for name, job in jobs.items():
            assert name not in usual
            assert "x".join(map(str, job.sizes[0])) in name
    assert kernels.ODD_FAMILIES["order at 1031"]["top 343 of 1031x1031, axis 1"].count == 343


def test_the_sweeps_double_from_one_element_to_16m(monkeypatch):
    monkeypatch.setattr(programs, "reference", lambda job: np.zeros(1))
    assert [case.size for case in kernels.SWEEPS.cases()] == [2**power for power in range(25)] * 4
    sides = np.cbrt([case.size for case in kernels.MATMUL_SWEEP.cases()]).round()
    assert (sides[0], sides[-1], max(sides[1:] / sides[:-1])) == (2, 2048, 1.5)


@pytest.mark.parametrize(
    ("suite", "texts", "count"),
    [
        ("kernels", ["Order"], 5),
        ("kernels", ["sum"], 4),
        ("kernels", ["exp, order", "relu"], 7),
        ("kernels", ["sum 1024\N{MULTIPLICATION SIGN}1024,  axis 0"], 1),
        ("kernels", ["axes 0,2"], 1),
        ("kernels-odd", ["at 1031"], 29),
        ("kernels-extra", ["float16"], 8),
        ("overhead", ["m[i]"], 1),
    ],
)
def test_cases_are_chosen_by_name_or_group(suite, texts, count):
    (chosen,) = select([load("calls"), load(suite)], texts)
    assert len(chosen.plan()) == count


@pytest.mark.parametrize(
    ("job", "demand"),
    [
        (Job("add", [(10, 5), (1, 5)]), Demand(220, 200)),
        (Job("argmax", [(10, 5)], [1], dtype="float16"), Demand(100, 80)),
        (Job("ranked", [(10, 6)], [1]), Demand(240, 240)),
        (Job("to_float64", [(10,)]), Demand(40, 80)),
        (Job("take", [(100, 5), (3,)], [0]), Demand(60 + 24, 60)),
        (Job("matmul", [(2, 3), (3, 5)], dtype="float64"), Demand(168, 80, 30, "float64")),
        (Job("conv1d_gradients", [(1, 6, 2), (3, 2, 2)]), Demand(96, 96, 3 * 15 * 4)),
    ],
)
def test_what_a_job_asks_of_the_machine(job, demand):
    assert programs.demand(job) == demand


@pytest.mark.parametrize(
    ("demand", "limit"),
    [
        (Demand(600, 200), Limit("copy", 800, 8)),
        (Demand(792, 8, 70), Limit("read", 800, 8)),
        (Demand(600, 200, 90), Limit("multiply-add", 90, 9)),
    ],
)
def test_the_limit_is_the_slower_part_at_its_best_rate(demand, limit, monkeypatch):
    bandwidths, rates = iter([50, 100, 80, 20]), iter([10, 5])
    monkeypatch.setattr(jf._core, "_probe_memory", lambda *_: next(bandwidths))
    monkeypatch.setattr(jf._core, "_probe_multiply_adds", lambda *_: next(rates))
    probe = Probe(demand, 2)
    probe.measure()
    probe.measure()
    assert probe.limit() == limit


@pytest.mark.parametrize("arguments", [(0, 0, 1, 1), (8, -1, 1, 1), (8, 8, 0, 1), (2**62, 8, 1, 1)])
def test_a_probe_refuses_what_it_cannot_do(arguments):
    with pytest.raises(ValueError, match="probe"):
        jf._core._probe_memory(*arguments[:2], False, *arguments[2:])


def test_a_run_measures_and_stores_its_limits(tmp_path, capsys):
    flags = "--suite kernels --libraries numpy --threads 3 -r 1 --cases relu --cases"
    path = tmp_path / "run.json"
    assert main(["bench", *flags.split(), "matmul 128x", "-o", str(path)]) == 0
    assert "share of the machine's limit" in capsys.readouterr().out
    relu, matmul = (row.limit for row in stored.load(path).suites[0].rows)
    assert (relu.kind, relu.work) == ("copy", 2**22)
    assert matmul.work in (128**3, 3 * 4 * 128**2)


def test_each_format_shows_the_fraction_of_the_limit():
    run = full_run()
    (table,) = tables.limits(run.suites[0])
    assert texts(table)[0][1:] == ["copy", "16.0 GB/s", "500 ns", "25%", "7%"]
    assert all("16.0 GB/s" in _reports.render(run, each) for each in ("table", "md", "html"))
    timed, failed, *_ = csv.DictReader(io.StringIO(_reports.render(run, "csv")))
    assert [timed["limit"], timed["fraction_of_limit"]] == ["copy", "0.25"]
    assert [failed["limit_seconds"], failed["fraction_of_limit"]] == ["5e-07", ""]
    case = json.loads(_reports.render(run, "json"))["suites"][0]["cases"][0]
    assert case["limit"] == {"kind": "copy", "work": 8000, "time": 5e-7}
    assert case["results"]["jiffy"]["derived"]["fraction_of_limit"] == 0.25


def test_a_sweep_names_its_worst_size_and_its_cliffs():
    each = {1000: 1, 2000: 1.2, 4000: 2.4, 8000: 1, 16000: 1}
    rows = [
        Row(str(n), {JIFFY: steady(n * cost * 1e-9), NUMPY: steady(n * 1.2e-9)}, size=n)
        for n, cost in each.items()
    ]
    worst, cliffs, *_ = tables.sweep(run_of(rows, swept="element").suites[0])
    assert texts(worst) == [["Suite", "0.50x", "4,000", "1 of 5", "1"]]
    assert texts(cliffs) == [["2,000", "4,000", "2.00x", "?1.00x"]]


def test_noise_is_no_cliff():
    times = {1: [1, 1, 1, 1, 3, 3, 3], 2: [2, 2, 2, 6, 6, 6, 6]}
    rows = [Row("", {JIFFY: Timing(samples)}, size=size) for size, samples in times.items()]
    assert not list(analysis.cliffs(rows, JIFFY))
