"""A whole run: starting the libraries, and going through the suites."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Sequence
from functools import partial

from . import _suites
from ._libraries import Library, Settings, core_count
from ._limits import Probe
from ._machine import describe_machine, describe_settings
from ._method import best_mode, measure_case, take_turns
from ._process import Worker, time_import
from ._results import Failure, Row, Run, SuiteResult, Timing

Progress = Callable[[str, int, int], None]
"""Told what comes next, how many steps are done, and how many there are."""

# One round of imports takes seconds.
_MOST_IMPORT_ROUNDS = 5


def measure(
    suites: Sequence[_suites.Suite],
    libraries: Sequence[Library],
    rounds: int,
    progress: Progress,
    settings: Settings | None = None,
    on_loaded: Callable[[list[Worker]], None] = lambda workers: None,
) -> Run:
    """Run the suites. No process outlives the call, and Ctrl-C returns the finished rows."""
    settings = settings or Settings()
    run = Run(rounds, machine=describe_machine(), settings=describe_settings(settings))
    try:
        with contextlib.ExitStack() as cleanup:
            workers: list[Worker] = []
            for done, library in enumerate(libraries):
                progress(f"loading {library.title}", done, len(libraries))
                workers += _start(library, settings, run, cleanup)
            on_loaded(workers)
            for suite in suites:
                able = [worker for worker in workers if worker.library.name in suite.libraries]
                if able:
                    _measure_suite(suite, able, run, progress)
    except KeyboardInterrupt:
        run.interrupted = True
    return run


def _start(
    library: Library, settings: Settings, run: Run, cleanup: contextlib.ExitStack
) -> list[Worker]:
    """A worker for each of the library's modes, or none if it does not load."""
    workers = [Worker(library, settings)]
    has_choice = settings.threads is None and settings.device == "cpu" and core_count() > 1
    if library.try_one_thread and has_choice:
        workers.append(Worker(library, settings, one_thread=True))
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
    result = SuiteResult(
        suite.title,
        suite.unit,
        suite.summarise,
        libraries,
        notes=[*suite.notes],
        name=suite.name,
        swept=suite.swept,
    )
    run.suites.append(result)
    progress(f"{suite.title}: the expected results", 0, 1)
    cases = suite.cases()
    steps = len(cases) + suite.fixed_costs
    for done, case in enumerate(cases):
        progress(f"{suite.title}: {case.name}", done, steps)
        able = [each for each in libraries if each.name not in case.left_out]
        if not able:
            continue
        chosen = [worker for worker in workers if worker.library in able]
        probe = _probe_for(case, workers[0].settings)
        outcomes = measure_case(
            suite, case, chosen, run.rounds, probe.measure if probe else lambda: None
        )
        cells = {library: best_mode(library, outcomes) for library in able}
        result.operations = case.operations
        limit = probe.limit() if probe else None
        result.rows.append(Row(case.name, cells, case.group, case.size, limit))
        result.notes += [
            f"{worker.library.title}, {case.name}: "
            f"{'one-thread' if worker.one_thread else 'default'} mode failed: {outcome}."
            for worker, outcome in outcomes.items()
            if isinstance(outcome, Failure) and isinstance(cells[worker.library], Timing)
        ]
    if suite.fixed_costs:
        progress(f"{suite.title}: import", len(cases), steps)
        with contextlib.suppress(Failure):
            loop = _measure_empty_loop(workers[0], suite.block_seconds, run.rounds)
            result.notes.append(f"Every time includes the empty loop's {loop * 1e9:.1f} ns.")
        rounds = min(run.rounds, _MOST_IMPORT_ROUNDS)
        result.imports = _measure_imports(libraries, workers[0].settings, rounds)


def _probe_for(case: _suites.Case, settings: Settings) -> Probe | None:
    if case.demand is None or settings.device != "cpu":
        return None
    return Probe(case.demand, settings.threads or core_count())


def _measure_empty_loop(worker: Worker, block_seconds: float, rounds: int) -> float:
    worker.start()
    worker.ask("prepare_empty_loop")
    calls = worker.ask("calibrate", block_seconds=block_seconds)
    return Timing([worker.ask("time", calls=calls) for _ in range(rounds)]).median


def _measure_imports(libraries: list[Library], settings: Settings, rounds: int) -> Row:
    # The workers' own imports have warmed the file cache.
    outcomes = take_turns(
        {each: partial(time_import, each, settings) for each in libraries}, rounds
    )
    cells = {
        library: outcome if isinstance(outcome, Failure) else Timing(outcome)
        for library, outcome in outcomes.items()
    }
    return Row("import", cells)
