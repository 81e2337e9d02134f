"""How one case is measured: check, calibrate, then time in turns."""

from __future__ import annotations

import statistics
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, TypeVar

from ._check import check
from ._libraries import Library
from ._process import Worker
from ._results import MISMATCH, Failure, Timing
from ._suites import Case, Suite

_Key = TypeVar("_Key")

# Enough for a 99th percentile. Slower calls get as many as fill a few blocks.
_MOST_SINGLE_CALLS = 200
_BLOCKS_OF_SINGLE_CALLS = 3
# After this many rounds, a library's mode that has lost every time by this factor is dropped.
_TRIAL_ROUNDS = 3
_CLEAR_LOSS = 1.2


def measure_case(
    suite: Suite, case: Case, workers: list[Worker], rounds: int, each_round: Callable[[], None]
) -> dict[Worker, Timing | Failure]:
    """A mode that is clearly a library's slower one has no entry."""
    outcomes: dict[Worker, Timing | Failure] = {}
    prepared: dict[Worker, dict[str, Any]] = {}
    for worker in workers:
        try:
            prepared[worker] = _prepare(suite, case, worker)
        except Failure as failure:
            outcomes[worker] = failure
    blocks = {w: partial(w.ask, "time", calls=facts["calls"]) for w, facts in prepared.items()}
    for worker, samples in take_turns(blocks, rounds, _has_lost, each_round).items():
        if isinstance(samples, Failure):
            outcomes[worker] = samples
        elif len(samples) == rounds:
            try:
                outcomes[worker] = _finish(case, worker, samples, prepared[worker])
            except Failure as failure:
                outcomes[worker] = failure
    return outcomes


def _prepare(suite: Suite, case: Case, worker: Worker) -> dict[str, Any]:
    if worker.settings.isolate and worker.has_worked:
        worker.stop()
    worker.start()
    is_fresh = not worker.has_worked
    facts: dict[str, Any] = worker.ask(
        "prepare", suite=suite.name, case=case.name, inputs=case.inputs
    )
    check(facts.pop("results"), case.expected, case.tolerance)
    if not is_fresh:  # It may have used memory that it kept from an earlier case.
        facts["peak_bytes"] = None
    warmup = worker.settings.warmup
    return facts | {
        "calls": worker.ask("calibrate", block_seconds=suite.block_seconds, warmup=warmup)
    }


def _finish(case: Case, worker: Worker, samples: list[float], facts: dict[str, Any]) -> Timing:
    calls = facts["calls"]
    singles = min(_BLOCKS_OF_SINGLE_CALLS * calls, _MOST_SINGLE_CALLS)
    # A block of one call is a single call already.
    single_calls = samples if calls == 1 else worker.ask("time_single_calls", calls=singles)
    profiles = worker.settings.profiler == "native" and worker.library.family == "jiffy"
    kernel_seconds = None
    if profiles:  # As a share of the median, since the profiled calls may have met a slow spell.
        share = worker.ask("kernel_share", calls=calls)
        kernel_seconds = share * statistics.median(samples) / case.operations
    return Timing(
        [seconds / case.operations for seconds in samples],
        worker.one_thread,
        calls_per_block=calls,
        first_call=facts["first_call"],
        single_calls=[seconds / case.operations for seconds in single_calls],
        peak_bytes=facts["peak_bytes"],
        kernel_seconds=kernel_seconds,
    )


def _has_lost(worker: Worker, so_far: Mapping[Worker, list[float] | Failure]) -> bool:
    ours = so_far[worker]
    return not isinstance(ours, Failure) and any(
        other.library == worker.library and min(ours) > _CLEAR_LOSS * max(theirs)
        for other, theirs in so_far.items()
        if not isinstance(theirs, Failure)
    )


def take_turns(
    blocks: Mapping[_Key, Callable[[], float]],
    rounds: int,
    has_lost: Callable[[_Key, Mapping[_Key, list[float] | Failure]], bool] = lambda key, so_far: (
        False
    ),
    each_round: Callable[[], None] = lambda: None,
) -> dict[_Key, list[float] | Failure]:
    """One sample from each in every round, so that a slow spell of the machine hits all alike."""
    outcomes: dict[_Key, list[float] | Failure] = {key: [] for key in blocks}
    keys = list(blocks)
    for done in range(rounds):
        if done == _TRIAL_ROUNDS:
            keys = [key for key in keys if not has_lost(key, outcomes)]
        for key in keys:
            samples = outcomes[key]
            if not isinstance(samples, Failure):
                try:
                    samples.append(blocks[key]())
                except Failure as failure:
                    outcomes[key] = failure
        each_round()
        keys = keys[1:] + keys[:1]
    return outcomes


def best_mode(library: Library, outcomes: Mapping[Worker, Timing | Failure]) -> Timing | Failure:
    ours = [outcome for worker, outcome in outcomes.items() if worker.library == library]
    failures = [each for each in ours if isinstance(each, Failure)]
    for failure in failures:
        if failure.label == MISMATCH:
            return failure  # Being right in another mode does not excuse it.
    timings = [each for each in ours if isinstance(each, Timing)]
    return min(timings, key=lambda timing: timing.median) if timings else failures[0]
