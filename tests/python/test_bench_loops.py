"""The Loops suite, on Jiffy and NumPy."""

import dataclasses
import time

import numpy as np
import pytest
from workloads import COMPILED, JIFFY, NUMPY, checked

from jiffy.bench import _runner
from jiffy.bench._adapters import Unsupported
from jiffy.bench._libraries import LIBRARIES, Settings
from jiffy.bench._process import Worker
from jiffy.bench._program import WARM_UP_CALLS, Program
from jiffy.bench._results import Failure
from jiffy.bench._suites.loops import LOOPS, programs
from jiffy.bench._suites.loops.control import control_of

PLAN = {each.name: each for each in LOOPS.plan()}


@pytest.mark.parametrize("name", PLAN)
def test_jiffy_is_right_both_eagerly_and_in_a_replay(name):
    case = PLAN[name].make()
    checked(JIFFY, LOOPS, case)
    program = LOOPS.program(COMPILED, name, case.inputs)
    program.timer().timeit(WARM_UP_CALLS)
    _runner.check(program.results(), case.expected, case.tolerance)


@pytest.mark.parametrize("name", ["GARCH", "GARCH gradient", "GRU gradient", "Viterbi"])
def test_a_loop_that_stops_a_step_short_is_a_mismatch(name):
    case = PLAN[name].make()
    *others, sequence = case.inputs["arguments"]
    short = dataclasses.replace(case, inputs=case.inputs | {"arguments": [*others, sequence[:-1]]})
    with pytest.raises(Failure, match="mismatch"):
        checked(JIFFY, LOOPS, short)


def test_the_adaptive_loop_makes_as_many_steps_as_the_others_and_rejects_some():
    control, times = control_of(NUMPY), []

    def while_loop(goes_on, step, state):
        return control.while_loop(goes_on, lambda x: times.append(float(x[0])) or step(x), state)

    arguments = PLAN["adaptive ODE"].make().inputs["arguments"]
    programs.van_der_pol(np, control._replace(while_loop=while_loop), *arguments)
    assert len(set(times)) < len(times) == programs.STEPS


def test_a_library_without_gradients_or_loops_is_unsupported():
    case = PLAN["GARCH gradient"].make()
    with pytest.raises(Unsupported, match="no gradients"):
        checked(NUMPY, LOOPS, case)
    with pytest.raises(Unsupported, match="no loops"):
        checked(dataclasses.replace(NUMPY, family="other"), LOOPS, case)


def test_a_warm_up_keeps_calling_for_its_time():
    calls = []
    program = Program("calls.append(None)", lambda: {"calls": calls}, dict)
    program.run_for(0)
    assert not calls
    start = time.perf_counter()
    program.run_for(0.05)
    assert time.perf_counter() - start >= 0.05
    assert len(calls) >= WARM_UP_CALLS


def test_every_library_gets_the_same_warm_up(monkeypatch):
    given = {}

    def ask(worker, request, ask=Worker.ask, **arguments):
        if request == "prepare":
            given[worker.library.name] = arguments["warm_up_seconds"]
        return ask(worker, request, **arguments)

    monkeypatch.setattr(Worker, "ask", ask)
    brief = {"block_seconds": 1e-4, "warm_up_seconds": 0.01}
    suite = dataclasses.replace(LOOPS, plan=lambda: [PLAN["GARCH"]], **brief)
    libraries = [LIBRARIES[name] for name in ("jiffy-compiled", "numpy")]
    run = _runner.measure([suite], libraries, 1, lambda *_: None, Settings(threads=1))
    assert given == {"jiffy-compiled": 0.01, "numpy": 0.01}
    assert all(timing.first_call > 0 for _, timing in run.cells)
