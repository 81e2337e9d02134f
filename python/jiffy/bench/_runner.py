"""A whole run: start the libraries, and for each case check, calibrate, then time in turns."""

import contextlib
import importlib
import statistics
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, TypeVar

import numpy as np

from ._adapters import Function
from ._libraries import Library, Settings
from ._machine import describe_machine
from ._process import Worker
from ._results import MISMATCH, Failure, Limit, Row, Run, SuiteResult, Timing
from ._suites import Case, Demand, Suite, Tolerance

_T = TypeVar("_T")
_Outcomes = dict[Worker, Timing | Failure]

Progress = Callable[[str, int, int], object]
"""Told what comes next, how many steps are done, and how many there are."""

# Wide enough for float32 sums taken in any order, and narrow enough to notice a DQN update that
# leaves out the weight decay, its smallest term. It is relative, and then absolute.
_TOLERANCE = (1e-5, 5e-6)
# Enough for a 99th percentile. Slower calls get as many as fill a few blocks.
_MOST_SINGLE_CALLS = 200
_BLOCKS_OF_SINGLE_CALLS = 3
# After this many rounds, a library's mode that has lost every time by this factor is dropped.
_TRIAL_ROUNDS = 3
_CLEAR_LOSS = 1.2
_MOST_IMPORT_ROUNDS = 5  # One round of imports takes seconds.
# Bytes or multiply-adds, for each thread in each round. Either takes 2 to 15 ms on Zen 3.
_PROBE_WORK = 2**27
_LEAST_COPY = 1 / 16  # A case that writes less than this share of what it reads is a read.


def measure(
    suites: Sequence[Suite],
    libraries: Sequence[Library],
    rounds: int,
    progress: Progress,
    settings: Settings,
    on_loaded: Callable[[list[Worker]], None] | None = None,
) -> Run:
    """Run the suites. No process outlives the call, and Ctrl-C returns the finished rows."""
    run = Run(rounds, machine=describe_machine(), settings=settings.describe())
    has_choice = not settings.threads and settings.device == "cpu" and settings.thread_count > 1
    workers: list[Worker] = []
    try:
        with contextlib.ExitStack() as cleanup:
            for done, library in enumerate(libraries):
                progress(f"loading {library.title}", done, len(libraries))
                modes = (False, True) if library.try_one_thread and has_choice else (False,)
                ours = [Worker(library, settings, one_thread) for one_thread in modes]
                for worker in ours:
                    cleanup.callback(worker.close)
                failure = _attempt(ours[0].start)
                run.libraries[library] = failure or ours[0].description
                workers += [] if failure else ours
            if on_loaded:
                on_loaded(workers)
            for suite in suites:
                if able := [each for each in workers if each.library.name in suite.libraries]:
                    _measure_suite(suite, able, run, progress)
    except KeyboardInterrupt:
        run.interrupted = True
    return run


def _attempt(step: Callable[..., _T], *arguments: object) -> _T | Failure:
    try:
        return step(*arguments)
    except Failure as failure:
        return failure


def _measure_suite(suite: Suite, workers: list[Worker], run: Run, progress: Progress) -> None:
    libraries = list(dict.fromkeys(worker.library for worker in workers))
    result = SuiteResult(suite.title, suite.unit, suite.summarise, libraries, notes=[*suite.notes])
    result.name, result.swept = suite.name, suite.swept
    run.suites.append(result)
    progress(f"{suite.title}: the expected results", 0, 1)
    cases = suite.cases()
    steps = len(cases) + suite.fixed_costs
    for done, case in enumerate(cases):
        progress(f"{suite.title}: {case.name}", done, steps)
        if able := [each for each in workers if each.library.name not in case.left_out]:
            result.rows.append(_measure_case(suite, case, able, run.rounds, result.notes))
            result.operations = case.operations
    if suite.fixed_costs:
        progress(f"{suite.title}: import", len(cases), steps)
        with contextlib.suppress(Failure):
            workers[0].start()
            workers[0].ask("prepare_empty_loop")
            calls = workers[0].ask("calibrate", block_seconds=suite.block_seconds)
            loop = statistics.median(workers[0].ask("time", calls=calls) for _ in range(run.rounds))
            result.notes.append(f"Every time includes the empty loop's {loop * 1e9:.1f} ns.")
        # The workers' own imports have warmed the file cache.
        imports = {each: each.time_import for each in workers if not each.one_thread}
        times = take_turns(imports, min(run.rounds, _MOST_IMPORT_ROUNDS)).items()
        cells = {each.library: x if isinstance(x, Failure) else Timing(x) for each, x in times}
        result.imports = Row("import", cells)


def _measure_case(
    suite: Suite, case: Case, workers: list[Worker], rounds: int, notes: list[str]
) -> Row:
    """It adds a note for each mode that failed where another served."""
    settings = workers[0].settings
    probe = case.demand and settings.device == "cpu" and Probe(case.demand, settings.thread_count)
    attempts = {worker: _attempt(_prepare, suite, case, worker) for worker in workers}
    prepared = {w: facts for w, facts in attempts.items() if not isinstance(facts, Failure)}
    outcomes: _Outcomes = {w: each for w, each in attempts.items() if isinstance(each, Failure)}
    blocks = {w: partial(w.ask, "time", calls=facts["calls"]) for w, facts in prepared.items()}
    for worker, samples in take_turns(blocks, rounds, probe.measure if probe else None).items():
        if isinstance(samples, Failure):
            outcomes[worker] = samples
        elif len(samples) == rounds:
            outcomes[worker] = _attempt(_finish, case, worker, samples, prepared[worker])
    cells = {worker.library: best_mode(worker.library, outcomes) for worker in workers}
    notes += [
        f"{worker.library.title}, {case.name}: "
        f"{'one-thread' if worker.one_thread else 'default'} mode failed: {outcome}."
        for worker, outcome in outcomes.items()
        if isinstance(outcome, Failure) and isinstance(cells[worker.library], Timing)
    ]
    return Row(case.name, cells, case.group, case.size, probe.limit() if probe else None)


def _prepare(suite: Suite, case: Case, worker: Worker) -> dict[str, Any]:
    if worker.settings.isolate and worker.has_worked:
        worker.close()
    worker.start()
    is_fresh = not worker.has_worked
    work = {"suite": suite.name, "case": case.name, "inputs": case.inputs}
    facts = worker.ask("prepare", **work, warm_up_seconds=suite.warm_up_seconds)
    check(facts.pop("results"), case.expected, case.tolerance)
    if not is_fresh:  # It may have used memory that it kept from an earlier case.
        facts["peak_bytes"] = None
    method = {"block_seconds": suite.block_seconds, "warmup": worker.settings.warmup}
    return {**facts, "calls": worker.ask("calibrate", **method)}


def check(results: dict[str, Any], expected: dict[str, Any], tolerance: Tolerance = None) -> None:
    """Raise a `Failure` that names the first value to differ."""
    for name, value in expected.items():
        if name not in results:
            raise Failure(MISMATCH, f"{name} is missing")
        got, want = np.asarray(results[name]), np.asarray(value)
        if got.shape != want.shape:
            raise Failure(MISMATCH, f"{name} has shape {got.shape}, not {want.shape}")
        # Where NumPy's default makes float64, the other libraries' make float32.
        if got.dtype != want.dtype and not (got.dtype == np.float32 and want.dtype == np.float64):
            raise Failure(MISMATCH, f"{name} has dtype {got.dtype}, not {want.dtype}")
        if not np.allclose(got, want, *(tolerance or _TOLERANCE), equal_nan=True):
            error = np.abs(got.astype(complex) - want).max()
            raise Failure(MISMATCH, f"{name} is off by {error:.2g}")


def take_turns(
    blocks: Mapping[Worker, Function], rounds: int, each_round: Function | None = None
) -> dict[Worker, list[float] | Failure]:
    """One sample from each in every round, so that a slow spell of the machine hits all alike.

    A mode that is clearly a library's slower one gets fewer samples than there are rounds.
    """
    samples: dict[Worker, list[float]] = {worker: [] for worker in blocks}
    failures: dict[Worker, Failure] = {}

    def has_lost(worker: Worker) -> bool:
        modes = [x for x in blocks if x.library == worker.library and x not in failures]
        return any(min(samples[worker]) > _CLEAR_LOSS * max(samples[mode]) for mode in modes)

    order = list(blocks)
    for done in range(rounds):
        if done == _TRIAL_ROUNDS:
            order = [worker for worker in order if worker in failures or not has_lost(worker)]
        for worker in [each for each in order if each not in failures]:
            try:
                samples[worker].append(blocks[worker]())
            except Failure as failure:
                failures[worker] = failure
        if each_round:
            each_round()
        order = order[1:] + order[:1]
    return {**samples, **failures}


def _finish(case: Case, worker: Worker, samples: list[float], facts: dict[str, Any]) -> Timing:
    calls = facts.pop("calls")
    count = min(_BLOCKS_OF_SINGLE_CALLS * calls, _MOST_SINGLE_CALLS)
    # A block of one call is a single call already.
    singles = samples if calls == 1 else worker.ask("time_single_calls", calls=count)
    if worker.settings.profiler == "native" and worker.library.family == "jiffy":
        # As a share of the median, since the profiled calls may have met a slow spell.
        share = worker.ask("kernel_share", calls=calls)
        facts["kernel_seconds"] = share * statistics.median(samples) / case.operations
    samples, singles = ([x / case.operations for x in times] for times in (samples, singles))
    return Timing(samples, worker.one_thread, calls, single_calls=singles, **facts)


def best_mode(library: Library, outcomes: _Outcomes) -> Timing | Failure:
    ours = [outcome for worker, outcome in outcomes.items() if worker.library == library]
    # Being right in another mode does not excuse a wrong result.
    wrong = [each for each in ours if isinstance(each, Failure) and each.label == MISMATCH]
    timings = sorted((each for each in ours if isinstance(each, Timing)), key=lambda x: x.median)
    return (wrong or timings or ours)[0]


class Probe:
    """Finds the least time in which this machine could meet a case's demand.

    It runs in the harness, while the libraries wait. Its threads end with each measurement.
    """

    def __init__(self, demand: Demand, threads: int) -> None:
        self._demand, self._threads = demand, threads
        # The best times so far, since a ceiling is what the machine does when nothing disturbs it.
        self._best: dict[str, Limit] = {}

    def measure(self) -> None:
        core, threads = importlib.import_module("jiffy._core"), self._threads
        read, written, count, dtype = self._demand
        kind, moved = "read" if written < _LEAST_COPY * read else "copy", read + written
        passes = max(1, _PROBE_WORK * threads // moved)
        rate = max(core._probe_memory(read, written, x, threads, passes) for x in (False, True))
        limits = [Limit(kind, moved, moved / rate)]
        if count:
            rate = core._probe_multiply_adds(dtype, threads, _PROBE_WORK)
            limits.append(Limit("multiply-add", count, count / rate))
        self._best |= {each.kind: min(each, self._best.get(each.kind, each)) for each in limits}

    def limit(self) -> Limit:
        """Whichever of memory and arithmetic takes longer. Call `measure` first."""
        return max(self._best.values(), key=lambda limit: limit.seconds)
