"""The method: check, calibrate, then time in turns."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import TypeVar

from . import _suites
from ._check import check
from ._libraries import Library, cpu_count
from ._process import Worker, time_import
from ._results import MISMATCH, Failure, Row, Run, SuiteResult, Timing

Progress = Callable[[str, int, int], None]
"""Told what comes next, how many steps are done, and how many there are."""

_Key = TypeVar("_Key")

# One round of imports takes seconds.
_MOST_IMPORT_ROUNDS = 5


def measure(
    suites: Sequence[_suites.Suite], libraries: Sequence[Library], rounds: int, progress: Progress
) -> Run:
    """Run the suites. No process outlives the call, and Ctrl-C returns the finished rows."""
    run = Run(rounds)
    try:
        with contextlib.ExitStack() as cleanup:
            workers: list[Worker] = []
            for done, library in enumerate(libraries):
                progress(f"loading {library.title}", done, len(libraries))
                workers += _start(library, run, cleanup)
            for suite in suites:
                able = [worker for worker in workers if worker.library.name in suite.libraries]
                if able:
                    _measure_suite(suite, able, run, progress)
    except KeyboardInterrupt:
        run.interrupted = True
    return run


def _start(library: Library, run: Run, cleanup: contextlib.ExitStack) -> list[Worker]:
    """A worker for each of the library's modes, or none if it does not load."""
    workers = [Worker(library)]
    if library.try_one_thread and cpu_count() > 1:
        workers.append(Worker(library, one_thread=True))
    for worker in workers:
        cleanup.callback(worker.stop)
    try:
        workers[0].start()
    except Failure as failure:
        run.libraries[library] = failure
        return []
    run.libraries[library] = workers[0].description
    return workers


def _measure_suite(
    suite: _suites.Suite, workers: list[Worker], run: Run, progress: Progress
) -> None:
    libraries = list(dict.fromkeys(worker.library for worker in workers))
    result = SuiteResult(suite.title, suite.unit, suite.summarise, libraries, notes=[*suite.notes])
    run.suites.append(result)
    cases = suite.cases()
    steps = len(cases) + suite.fixed_costs
    for done, case in enumerate(cases):
        progress(f"{suite.name}: {case.name}", done, steps)
        able = [each for each in libraries if each.name not in case.left_out]
        if not able:
            continue
        chosen = [worker for worker in workers if worker.library in able]
        outcomes = _measure_case(suite, case, chosen, run.rounds)
        cells = {library: _best_mode(library, outcomes) for library in able}
        result.rows.append(Row(case.name, cells))
        result.notes += [
            f"{worker.library.title}, {case.name}: one-thread mode failed: {outcome}."
            if worker.one_thread
            else f"{worker.library.title}, {case.name}: default mode failed: {outcome}."
            for worker, outcome in outcomes.items()
            if isinstance(outcome, Failure) and isinstance(cells[worker.library], Timing)
        ]
    if suite.fixed_costs:
        progress(f"{suite.name}: import", len(cases), steps)
        with contextlib.suppress(Failure):
            loop = _measure_empty_loop(workers[0], suite.block_seconds, run.rounds)
            result.notes.append(f"Every time includes the empty loop's {loop * 1e9:.1f} ns.")
        result.imports = _measure_imports(libraries, min(run.rounds, _MOST_IMPORT_ROUNDS))


def _measure_case(
    suite: _suites.Suite, case: _suites.Case, workers: list[Worker], rounds: int
) -> dict[Worker, list[float] | Failure]:
    failures: dict[Worker, Failure] = {}
    blocks: dict[Worker, Callable[[], float]] = {}
    for worker in workers:
        try:
            worker.start()
            results = worker.ask("prepare", suite=suite.name, case=case.name, inputs=case.inputs)
            check(results, case.expected)
            calls = worker.ask("calibrate", block_seconds=suite.block_seconds)
            blocks[worker] = partial(worker.ask, "time", calls=calls)
        except Failure as failure:
            failures[worker] = failure
    return {**failures, **_take_turns(blocks, rounds)}


def _measure_empty_loop(worker: Worker, block_seconds: float, rounds: int) -> float:
    worker.start()
    worker.ask("prepare_empty_loop")
    calls = worker.ask("calibrate", block_seconds=block_seconds)
    return Timing([worker.ask("time", calls=calls) for _ in range(rounds)]).median


def _measure_imports(libraries: list[Library], rounds: int) -> Row:
    # The workers' own imports have warmed the file cache.
    outcomes = _take_turns({each: partial(time_import, each) for each in libraries}, rounds)
    cells = {
        library: outcome if isinstance(outcome, Failure) else Timing(outcome)
        for library, outcome in outcomes.items()
    }
    return Row("import", cells)


def _take_turns(
    blocks: dict[_Key, Callable[[], float]], rounds: int
) -> dict[_Key, list[float] | Failure]:
    """One sample from each in every round, so that a slow spell of the machine hits all alike."""
    outcomes: dict[_Key, list[float] | Failure] = {key: [] for key in blocks}
    for key in _rotations(list(blocks), rounds):
        samples = outcomes[key]
        if not isinstance(samples, Failure):
            try:
                samples.append(blocks[key]())
            except Failure as failure:
                outcomes[key] = failure
    return outcomes


def _rotations(keys: list[_Key], rounds: int) -> Iterator[_Key]:
    for _ in range(rounds):
        yield from keys
        keys = keys[1:] + keys[:1]


def _best_mode(library: Library, outcomes: dict[Worker, list[float] | Failure]) -> Timing | Failure:
    timings: list[Timing] = []
    failures: list[Failure] = []
    for worker, outcome in outcomes.items():
        if worker.library != library:
            continue
        if not isinstance(outcome, Failure):
            timings.append(Timing(outcome, worker.one_thread))
        elif outcome.label == MISMATCH:
            return outcome  # Being right in another mode does not excuse it.
        else:
            failures.append(outcome)
    return min(timings, key=lambda timing: timing.median) if timings else failures[0]
